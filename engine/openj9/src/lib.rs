//! The openj9 crate.
