//! The hang crate.
