//! The unwind crate.
