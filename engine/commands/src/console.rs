//! What a command needs from the terminal or debugger that runs it.

use std::io;
use std::path::PathBuf;

use jweft_target::{Address, Observer};

/// The files of a debugger's target.
#[derive(Default)]
pub struct DebuggerFiles {
    /// The core, if the target is one.
    pub core: Option<PathBuf>,
    /// The executable, the libraries and their debug files, where the debugger found them.
    pub libraries: Vec<PathBuf>,
}

/// The user's side of a command. As an [`Observer`] it shows progress and polls for Ctrl-C.
pub trait Console: Observer {
    /// Shows part of the answer, in whole lines. [`io::ErrorKind::BrokenPipe`] says that the reader has seen enough,
    /// and [`io::ErrorKind::ConnectionAborted`] that the user pressed Ctrl-C.
    fn write(&self, text: &str) -> io::Result<()>;

    /// Shows one line, given without its newline, on standard error.
    fn warn(&self, line: &str);

    /// Whether the answer goes to a terminal that shows colour.
    fn colour(&self) -> bool;

    /// A debugger's value for an expression, or its complaint. `None` where there is no debugger.
    fn evaluate(&self, _expression: &str) -> Option<Result<Address, String>> {
        None
    }

    /// The files that a debugger has open for its target.
    fn debugger_files(&self) -> DebuggerFiles {
        DebuggerFiles::default()
    }

    /// The OS thread that a debugger has selected.
    fn selected_thread(&self) -> Option<u32> {
        None
    }
}
