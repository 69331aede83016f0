//! Why something could not be read.

use std::fmt;

use jweft_target::{Address, Fault, FaultKind};

/// The result of reading a JVM's structures.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, with its address and cause. One pointer wide, since hot paths return it.
#[derive(Clone, Debug)]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    /// The innermost thing that was being read, as in "the method".
    reading: Option<(&'static str, Address)>,
    cause: Cause,
}

/// The kinds of [`Error`].
#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    /// The target has no bytes there, or the user cancelled.
    #[error(transparent)]
    Fault(Fault),
    /// The bytes are there and make no sense: damage, or a structure caught in mid-change.
    #[error("{0}")]
    Corrupt(String),
    /// This JVM lacks the thing, or lays it out in a way that jweft doesn't know.
    #[error("{0}")]
    Unsupported(String),
    /// The user named something that isn't there.
    #[error("{0}")]
    NotFound(String),
}

impl Error {
    #[cold]
    fn new(reading: Option<(&'static str, Address)>, cause: Cause) -> Self {
        Self(Box::new(Inner { reading, cause }))
    }

    /// `what` (as in "the method") at `address` holds nonsense, which `detail` describes.
    pub fn corrupt(what: &'static str, address: Address, detail: impl Into<String>) -> Self {
        Self::new(Some((what, address)), Cause::Corrupt(detail.into()))
    }

    /// See [`Cause::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(None, Cause::Unsupported(message.into()))
    }

    /// See [`Cause::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(None, Cause::NotFound(message.into()))
    }

    /// What kind of failure this is.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// Whether the user pressed Ctrl-C. A loop that survives other errors must stop for this one.
    pub fn is_cancelled(&self) -> bool {
        matches!(&self.0.cause, Cause::Fault(fault) if matches!(fault.kind, FaultKind::Cancelled))
    }
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self::new(None, Cause::Fault(fault))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.reading {
            Some((what, address)) if !self.is_cancelled() => {
                write!(f, "cannot read {what} at {address}: {}", self.0.cause)
            }
            _ => self.0.cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

/// Names what was being read when an error arose.
pub trait Context<T> {
    /// Attributes a failure to `what` (as in "the method") at `address`, unless it names something closer.
    fn reading(self, what: &'static str, address: Address) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for std::result::Result<T, E> {
    #[inline]
    fn reading(self, what: &'static str, address: Address) -> Result<T> {
        self.map_err(|error| {
            let mut error = error.into();
            error.0.reading.get_or_insert((what, address));
            error
        })
    }
}
