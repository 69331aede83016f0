//! The shell's console: standard output and error, and the signals that a terminal sends.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use jweft_commands::{Command, Console, Failure, Status, run_in_shell};
use jweft_target::Observer;
use nix::libc;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::Progress;

struct Terminal {
    progress: Progress,
    listening: Cell<bool>,
    /// The signal that asked the command to stop, or zero.
    signal: Arc<AtomicUsize>,
    /// Why the target was lost. That ends the command as a signal does, so that no file or answer is left half made.
    loss: RefCell<Option<String>>,
}

/// Runs a target command, and reports its failure.
pub(crate) fn run(command: &Command) -> Status {
    let terminal = Rc::new(Terminal {
        progress: Progress::new(true),
        listening: Cell::new(false),
        signal: Arc::default(),
        loss: RefCell::default(),
    });
    let answered = run_in_shell(command, terminal.clone());
    terminal.progress.erase();
    if let signal @ 1.. = terminal.signal.load(Ordering::Relaxed) {
        // Dying of the signal, now that all is tidied up, also stops the script or loop that ran jweft.
        let _ = low_level::emulate_default_handler(signal as i32);
    }
    let answered = match terminal.take_loss() {
        Some(cause) => Err(Failure::NoAnswer(cause)),
        None => answered,
    };
    answered.unwrap_or_else(|failure| {
        complain(&failure);
        failure.status()
    })
}

/// Prints why there is no answer. If standard error is closed too, the exit status still tells.
pub(crate) fn complain(message: impl Display) {
    let _ = writeln!(io::stderr(), "jweft: {message}");
}

/// Whether jweft was started with this signal ignored, as by `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reports the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}

impl Terminal {
    /// Lets the first Ctrl-C ask for a tidy stop, and the second kill.
    fn listen(&self) -> io::Result<()> {
        let asked = Arc::new(AtomicBool::new(false));
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            flag::register_conditional_default(signal, asked.clone())?;
            flag::register(signal, asked.clone())?;
            flag::register_usize(signal, self.signal.clone(), signal as usize)?;
        }
        Ok(())
    }
}

impl Observer for Terminal {
    fn cancelled(&self) -> bool {
        // Until the first poll nothing would notice the request, as while a core is decompressed, so Ctrl-C kills.
        // That is safe at any time: the tracer lets the JVM go when jweft dies.
        if !self.listening.replace(true) {
            let _ = self.listen();
        }
        self.signal.load(Ordering::Relaxed) != 0 || self.loss.borrow().is_some()
    }

    fn target_lost(&self, cause: &str) {
        self.loss
            .borrow_mut()
            .get_or_insert_with(|| cause.to_owned());
    }

    fn progress(&self, what: &'static str, done: u64, total: u64) {
        self.progress.show(what, done, total);
    }
}

impl Console for Terminal {
    fn take_loss(&self) -> Option<String> {
        self.loss.take()
    }

    fn write(&self, text: &str) -> io::Result<()> {
        if self.cancelled() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        self.progress.erase();
        io::stdout().write_all(text.as_bytes())
    }

    fn warn(&self, line: &str) {
        self.progress.erase();
        let _ = writeln!(io::stderr(), "{line}");
    }

    fn colour(&self) -> bool {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        io::stdout().is_terminal()
            && set("NO_COLOR").is_none()
            && set("TERM").is_some_and(|name| name != "dumb")
    }
}
