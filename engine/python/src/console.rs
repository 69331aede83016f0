//! A debugger's console.

use std::io;
use std::path::PathBuf;

use jweft_cli::Progress;
use jweft_commands::{Chosen, Console, DebuggerFiles, Selection};
use jweft_target::{Address, Observer};
use pyo3::prelude::*;

use crate::Error;
use crate::callback::call;

/// The engine's side of a `_host.Console`, for one command.
pub(crate) struct DebuggerConsole {
    host: Py<PyAny>,
    /// A `_host.Target`.
    target: Option<Py<PyAny>>,
    colour: bool,
    pub(crate) progress: Progress,
}

impl DebuggerConsole {
    pub(crate) fn new(host: Bound<'_, PyAny>, target: Option<Py<PyAny>>) -> PyResult<Self> {
        Ok(Self {
            colour: host.call_method0("has_colour")?.extract()?,
            progress: Progress::new(host.call_method0("is_terminal")?.extract()?),
            host: host.unbind(),
            target,
        })
    }
}

impl Observer for DebuggerConsole {
    fn cancelled(&self) -> bool {
        call(|py| self.host.call_method0(py, "check_interrupt")).is_none()
    }

    fn progress(&self, what: &'static str, done: u64, total: u64) {
        self.progress.show(what, done, total);
    }
}

impl Console for DebuggerConsole {
    fn write(&self, text: &str) -> io::Result<()> {
        self.progress.erase();
        call(|py| self.host.call_method1(py, "write", (text,)).map(drop))
            .ok_or_else(|| io::ErrorKind::ConnectionAborted.into())
    }

    fn warn(&self, line: &str) {
        self.progress.erase();
        call(|py| self.host.call_method1(py, "warn", (line,)));
    }

    fn colour(&self) -> bool {
        self.colour
    }

    fn evaluate(&self, expression: &str) -> Option<Result<Address, String>> {
        call(
            |py| match self.host.call_method1(py, "evaluate", (expression,)) {
                Ok(value) => Ok(Ok(Address(value.extract(py)?))),
                Err(raised) if raised.is_instance_of::<Error>(py) => {
                    Ok(Err(raised.value(py).to_string()))
                }
                Err(raised) => Err(raised),
            },
        )
    }

    fn debugger_files(&self) -> DebuggerFiles {
        let ask = |py: Python<'_>, target: &Py<PyAny>| match target.call_method0(py, "describe") {
            Ok(described) => Ok(DebuggerFiles {
                core: described.getattr(py, "core")?.extract(py)?,
                libraries: described.getattr(py, "libraries")?.extract(py)?,
            }),
            // A command that needs a target reports its absence when it opens one.
            Err(raised) if raised.is_instance_of::<Error>(py) => Ok(DebuggerFiles::default()),
            Err(raised) => Err(raised),
        };
        let target = self.target.as_ref();
        (target.and_then(|target| call(|py| ask(py, target)))).unwrap_or_default()
    }

    fn selection(&self) -> Option<Selection> {
        let (os_tid, sp, activation, thread_id, frame) = call(|py| {
            self.host
                .call_method0(py, "selection")?
                .extract::<(_, Option<u64>, _, _, _)>(py)
        })?;
        Some(Selection {
            os_tid,
            sp: sp.map(Address),
            activation,
            thread_id,
            frame,
        })
    }

    fn select(&self, it: &Chosen) {
        let chosen = (
            it.thread_id,
            it.frame,
            it.os_tid,
            it.activation,
            it.names_thread,
        );
        call(|py| self.host.call_method1(py, "select", (chosen,)));
    }

    fn variable(&self, name: &str) -> Option<(Address, bool)> {
        let found: Option<_> =
            call(|py| self.host.call_method1(py, "variable", (name,))?.extract(py))?;
        found.map(|(word, is_local)| (Address(word), is_local))
    }

    fn source_path(&self) -> Vec<PathBuf> {
        call(|py| self.host.call_method0(py, "source_path")?.extract(py)).unwrap_or_default()
    }
}
