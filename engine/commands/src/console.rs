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

/// What is selected in a debugger.
#[derive(Default)]
pub struct Selection {
    /// The debugger's own thread.
    pub os_tid: Option<u32>,
    /// The stack pointer of its own frame, unless that is the innermost.
    pub sp: Option<Address>,
    /// If that frame shows Java frames, the index of the first among all of the OS thread's, hidden ones counted.
    pub activation: Option<usize>,
    /// The Java thread that was [chosen](Console::select), unless the debugger's selection has moved since.
    pub thread_id: Option<i64>,
    /// The Java frame that was chosen with it, unless the target has run since.
    pub frame: Option<usize>,
}

/// A Java frame that the user has selected.
pub struct Chosen {
    /// Its thread's Java id.
    pub thread_id: i64,
    /// Its number.
    pub frame: usize,
    /// The OS thread that runs it, as the debugger knows that.
    pub os_tid: Option<u32>,
    /// As in [`Selection`], if the debugger's own frame is to follow.
    pub activation: Option<usize>,
    /// Whether the user named the thread, which then stays selected when the target runs.
    pub names_thread: bool,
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

    /// Why the target was lost, if it was. That no longer ends the command, which has an answer without it.
    fn take_loss(&self) -> Option<String> {
        None
    }

    /// A debugger's value for an expression, or its complaint. `None` where there is no debugger.
    fn evaluate(&self, _expression: &str) -> Option<Result<Address, String>> {
        None
    }

    /// The files that a debugger has open for its target.
    fn debugger_files(&self) -> DebuggerFiles {
        DebuggerFiles::default()
    }

    /// What a debugger has selected. `None` where there is no debugger.
    fn selection(&self) -> Option<Selection> {
        None
    }

    /// The OS thread that a debugger has selected.
    fn selected_thread(&self) -> Option<u32> {
        self.selection()?.os_tid
    }

    /// Keeps a Java frame as the selected one, and moves the debugger's own selection to it if it can.
    fn select(&self, _chosen: &Chosen) {}

    /// A debugger's `$register`, or its C variable of that name that is a JNI reference; and whether it is a local.
    fn variable(&self, _name: &str) -> Option<(Address, bool)> {
        None
    }

    /// Where a debugger looks for sources.
    fn source_path(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
