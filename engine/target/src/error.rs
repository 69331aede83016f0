//! Why memory can't be read, and why a target can't be opened.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Address;

/// The class of a failed read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// The process had no readable memory there.
    Unmapped,
    /// The process had memory there, but the core doesn't hold it.
    NotDumped,
    /// The command can't go on: the user interrupted it, or the target is lost, as the fault's detail then says.
    Cancelled,
}

/// A failed read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    /// The first address that could not be read.
    pub address: Address,
    /// The class of failure.
    pub kind: FaultKind,
    /// The cause and the cure, where there is more to say than the kind.
    pub detail: Option<Arc<str>>,
}

impl Fault {
    /// No memory at `address`.
    pub fn unmapped(address: Address) -> Self {
        Self {
            address,
            kind: FaultKind::Unmapped,
            detail: None,
        }
    }

    /// The core lacks `address`, for the reason given.
    pub fn not_dumped(address: Address, detail: impl Into<Arc<str>>) -> Self {
        Self {
            address,
            kind: FaultKind::NotDumped,
            detail: Some(detail.into()),
        }
    }

    /// The user interrupted the command.
    pub fn cancelled() -> Self {
        Self {
            address: Address::NULL,
            kind: FaultKind::Cancelled,
            detail: None,
        }
    }

    /// Nothing more can be read from the target, for the reason given.
    pub fn lost(cause: impl Into<Arc<str>>) -> Self {
        Self {
            detail: Some(cause.into()),
            ..Self::cancelled()
        }
    }

    pub(crate) fn died() -> Self {
        Self::lost("the process died while it was being read")
    }

    /// Why the target is lost, if that is the fault.
    pub fn cause_of_loss(&self) -> Option<&str> {
        self.detail.as_deref().filter(|_| self.is_cancelled())
    }

    /// Whether the whole command should stop, rather than go on to the next entry.
    pub fn is_cancelled(&self) -> bool {
        self.kind == FaultKind::Cancelled
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.kind {
            FaultKind::Cancelled => {
                return f.write_str(self.cause_of_loss().unwrap_or("interrupted"));
            }
            FaultKind::Unmapped => "no memory is mapped there",
            FaultKind::NotDumped => "the core leaves it out",
        };
        write!(
            f,
            "cannot read {}: {}",
            self.address,
            self.detail.as_deref().unwrap_or(cause)
        )
    }
}

impl std::error::Error for Fault {}

/// A target that can't be opened. Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The file is unreadable, or is no usable core.
    #[error("cannot open the core {}: {reason}", path.display())]
    Core {
        /// The file as the user named it.
        path: PathBuf,
        /// The cause and the cure.
        reason: String,
    },
    /// The process can't be stopped and read.
    #[error("cannot attach to process {pid}: {reason}")]
    Attach {
        /// The process as the user named it.
        pid: u32,
        /// The cause and the cure.
        reason: String,
    },
    /// Another jweft, or a tracer that can't be seen from here, has the process. It may soon be free.
    #[error(
        "cannot attach to process {pid}: another jweft is still reading it, or a debugger outside this container is attached. Try again later"
    )]
    Busy {
        /// The process as the user named it.
        pid: u32,
    },
    /// `--jdk` or `--sysroot` names something other than a directory.
    #[error("{flag} {}: no such directory", path.display())]
    Search {
        /// The flag at fault.
        flag: &'static str,
        /// Its value.
        path: PathBuf,
    },
}
