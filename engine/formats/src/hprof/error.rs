//! Why a heap dump could not be written.

use std::io;

pub type Result<T> = std::result::Result<T, HprofError>;

/// A heap dump reads and writes by turns, and either may fail.
#[derive(Debug, thiserror::Error)]
pub enum HprofError {
    /// The heap could not be read.
    #[error(transparent)]
    Read(#[from] jweft_model::Error),
    /// The file could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
}
