//! The target crate.
