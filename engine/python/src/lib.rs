//! The python crate.
