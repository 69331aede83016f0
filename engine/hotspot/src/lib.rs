//! The hotspot crate.
