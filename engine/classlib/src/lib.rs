//! The classlib crate.
