//! Runs a command, and gives back all that its user would see.

use std::cell::{Cell, RefCell};
use std::io;

use clap::FromArgMatches;
use jweft_session::Request;
use jweft_snapshot::Snapshot;
use jweft_target::Observer;

use crate::context::Target;
use crate::failure::Result;
use crate::output::Output;
use crate::{Command, Console, Status, debugger_grammar};

/// Standard output and standard error, in the order in which they were written.
#[derive(Default)]
struct Terminal(RefCell<String>);

impl Observer for Terminal {
    fn cancelled(&self) -> bool {
        false
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

impl Console for Terminal {
    fn write(&self, text: &str) -> io::Result<()> {
        self.0.borrow_mut().push_str(text);
        Ok(())
    }

    fn warn(&self, line: &str) {
        *self.0.borrow_mut() += &format!("stderr: {line}\n");
    }

    fn colour(&self) -> bool {
        false
    }
}

/// Runs a command line on a snapshot. The last line gives the exit status, unless that is 0.
pub fn run(line: &str, snapshot: impl Into<Snapshot>) -> String {
    let matches = debugger_grammar().try_get_matches_from(shlex::split(line).unwrap());
    let command = Command::from_arg_matches(&matches.unwrap()).unwrap();
    let (terminal, snapshot) = (Terminal::default(), Cell::new(Some(snapshot.into())));
    let read = |request: &Request| {
        let snapshot = snapshot.take().expect("a command reads its target once");
        Ok(as_requested(snapshot, request))
    };
    let status = crate::run::answer(&command, &terminal, Target::Saved(&read));
    let status = status.unwrap_or_else(|failure| {
        terminal.warn(&failure.to_string());
        failure.status()
    });
    match (terminal.0.take(), status) {
        (text, Status::Complete) => text,
        (text, status) => format!("{text}exit status {}\n", status as u8),
    }
}

/// A JVM gives only the parts that a command asks for.
fn as_requested(mut snapshot: Snapshot, request: &Request) -> Snapshot {
    let columns = request.columns;
    snapshot.waits.take_if(|_| !columns.waits);
    snapshot.containers.take_if(|_| !columns.containers);
    snapshot.locks.take_if(|_| !columns.locks);
    snapshot.crash.take_if(|_| !columns.crash);
    snapshot.details.retain(|_, _| columns.details);
    if !columns.tasks {
        snapshot.tasks = Default::default();
    }
    snapshot
}

/// The text that `print` writes, for a command that reads something other than a snapshot.
pub fn printed(print: impl FnOnce(&mut Output) -> Result<()>) -> String {
    let terminal = Terminal::default();
    let mut out = Output::to_console(&terminal, false);
    print(&mut out).unwrap();
    out.finish().unwrap();
    terminal.0.take()
}
