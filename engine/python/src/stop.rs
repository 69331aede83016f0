//! A target at one stop: what the commands and the Python API have read from it so far.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use jweft_commands::{Failure, complete_expression, jni_text, run_in_debugger};
use jweft_model::text::{Label, Shortened};
use jweft_model::{Reach, State, Thread};
use jweft_session::{Layouts, Session};
use jweft_target::{Address, Observer, Process, Search, Shared};
use pyo3::prelude::*;

use crate::callback::{call, enter};
use crate::console::DebuggerConsole;
use crate::{Error, error, target};

/// A thread's id, name, whether it is virtual, its state and its address.
type Summary = (Option<i64>, String, bool, Option<&'static str>, Option<u64>);

enum Source {
    /// A `_host.Target`.
    Debugger(Py<PyAny>),
    Own(Rc<Process>),
    Closed,
}

/// A target at one stop. Its owner drops it when the target runs or changes.
#[pyclass(unsendable, frozen)]
pub(crate) struct Stop {
    source: RefCell<Source>,
    session: RefCell<Option<(Search, Rc<Session>)>>,
    /// What the Python API's indexes refer to.
    listed: RefCell<Rc<Vec<Thread>>>,
}

/// Lets Ctrl-C stop a script's long call.
struct Signals;

impl Observer for Signals {
    fn cancelled(&self) -> bool {
        call(|py| py.check_signals()).is_none()
    }

    fn progress(&self, _what: &'static str, _done: u64, _total: u64) {}
}

/// [`Signals`] for a script that is attaching.
struct Attaching {
    max_idle: Duration,
}

impl Observer for Attaching {
    fn cancelled(&self) -> bool {
        Signals.cancelled()
    }

    fn progress(&self, _what: &'static str, _done: u64, _total: u64) {}

    fn max_idle(&self) -> Duration {
        self.max_idle
    }

    /// Another Python thread may be the one that has the JVM, and must get to finish.
    fn sleep(&self, time: Duration) {
        Python::attach(|py| py.detach(|| thread::sleep(time)));
    }
}

/// Lets a live process run on. Unlike its [`Stop`], any Python thread may use it.
#[pyclass(frozen)]
struct Resumer(Mutex<Option<Shared>>);

#[pymethods]
impl Resumer {
    fn resume(&self) {
        if let Some(shared) = self.0.lock().ok().and_then(|mut it| it.take()) {
            shared.resume();
        }
    }
}

#[pymethods]
impl Stop {
    #[new]
    fn new(target: Py<PyAny>) -> Self {
        Self::of(Source::Debugger(target))
    }

    #[staticmethod]
    fn of_core(path: PathBuf, jdk: Option<PathBuf>, sysroot: Option<PathBuf>) -> PyResult<Self> {
        let process =
            enter(|| Process::open_core(path, &Search { jdk, sysroot }))?.map_err(error)?;
        Ok(Self::of(Source::Own(process)))
    }

    #[staticmethod]
    fn of_process(pid: i64, max_idle: f64) -> PyResult<Self> {
        let pid = u32::try_from(pid).map_err(|_| error(format!("{pid} is no process id")))?;
        let max_idle = (Duration::try_from_secs_f64(max_idle).ok())
            .filter(|time| time.as_secs() >= 1)
            .ok_or_else(|| {
                error(format!(
                    "max_idle is {max_idle}. Give a finite number of seconds, at least 1"
                ))
            })?;
        let observer = Rc::new(Attaching { max_idle });
        let session =
            enter(|| jweft_session::LiveJvm::new(pid, &Search::default(), observer).stop())?
                .map_err(error)?;
        let stop = Self::of(Source::Own(session.process().clone()));
        stop.session
            .replace(Some((Search::default(), Rc::new(session))));
        Ok(stop)
    }

    /// Runs a command as the user typed it.
    fn run(&self, name: &str, line: &str, console: Bound<'_, PyAny>) -> PyResult<()> {
        let target = match &*self.source.borrow() {
            Source::Debugger(target) => Some(target.clone_ref(console.py())),
            Source::Own(_) | Source::Closed => None,
        };
        let console = Rc::new(DebuggerConsole::new(console, target)?);
        let session = |search: &Search| self.session(search);
        let answered = self.enter(|| run_in_debugger(name, line, console.clone(), &session));
        console.progress.erase();
        answered?
            .map(drop)
            .map_err(|failure| Error::new_err(failure.to_string()))
    }

    /// Each text that the start of a Java expression may grow into.
    fn complete_expression(&self, text: &str, console: Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        let console = DebuggerConsole::new(console, None)?;
        self.ask(|session| Ok(complete_expression(text, &console, session)))
    }

    /// The Java ids of the threads that OS threads run.
    fn running_ids(&self) -> PyResult<Vec<i64>> {
        let threads = self.ask(|session| Ok(session.vm().platform_threads()?))?;
        let ids = threads
            .iter()
            .flat_map(|it| [it.id, it.carries().and_then(|it| it.id)]);
        Ok(ids.flatten().collect())
    }

    /// Each OS thread that runs Java, by the debugger's number, with the names of the threads on it.
    fn thread_names(&self) -> PyResult<Vec<(u32, String)>> {
        self.ask(|session| {
            let named = |thread: &Thread| {
                let own = Shortened {
                    name: &thread.name,
                    quoted: false,
                };
                let name = match thread.carries() {
                    Some(mounted) => format!("{own} carries {}", Label(mounted.id, &mounted.name)),
                    None => own.to_string(),
                };
                Some((session.outer_tid(thread.os_tid()?)?, name))
            };
            Ok(session
                .vm()
                .platform_threads()?
                .iter()
                .filter_map(named)
                .collect())
        })
    }

    /// What a value of one of JNI's types stands for.
    fn jni_text(&self, pointee: &str, word: u64, tid: Option<u32>) -> PyResult<String> {
        self.ask(|session| Ok(jni_text(session, pointee, Address(word), tid)))
    }

    /// Lists the threads that have not ended, and returns how many there are.
    fn list_threads(&self) -> PyResult<usize> {
        // Only once, so that an index stays true when a command goes on to find more threads.
        if self.listed.borrow().is_empty() {
            let listed = self.ask(|session| Ok(session.threads(Reach::Alive, &|_| false)?))?;
            self.listed.replace(listed);
        }
        Ok(self.listed.borrow().len())
    }

    fn summary(&self, index: usize) -> PyResult<Summary> {
        // This reads nothing, but a script that goes through a long list is not idle.
        if let Source::Own(process) = &*self.source.borrow() {
            (self.enter(|| process.memory().check_cancelled())?).map_err(error)?;
        }
        let thread = self.thread(index)?;
        let address = thread.object.map(|object| object.address().0);
        let state = thread.state.map(State::name);
        Ok((
            thread.id,
            thread.name.into(),
            thread.is_virtual,
            state,
            address,
        ))
    }

    /// The warnings since the last call, and those that hold for the whole stop.
    fn take_warnings(&self) -> PyResult<Vec<String>> {
        let warnings = self.ask(|session| Ok(session.take_warnings()))?;
        Ok(warnings.list().into_iter().map(|it| it.message).collect())
    }

    fn resumer(&self) -> Resumer {
        Resumer(Mutex::new(match &*self.source.borrow() {
            Source::Own(process) => process.share(),
            Source::Debugger(_) | Source::Closed => None,
        }))
    }

    /// Forgets everything, and lets a process that we stopped run again.
    fn close(&self) {
        self.session.take();
        self.listed.take();
        if let Source::Own(process) = self.source.replace(Source::Closed) {
            process.resume();
        }
    }
}

impl Stop {
    fn of(source: Source) -> Self {
        Self {
            source: source.into(),
            session: RefCell::default(),
            listed: RefCell::default(),
        }
    }

    fn enter<T>(&self, work: impl FnOnce() -> T) -> PyResult<T> {
        enter(work).inspect_err(|_| drop(self.session.take()))
    }

    /// Answers one call of the Python API.
    pub(crate) fn ask<T>(&self, work: impl FnOnce(&Session) -> Result<T, Failure>) -> PyResult<T> {
        let answered = self.enter(|| {
            let session = self.session(&Search::default())?;
            let memory = session.process().memory();
            memory.set_observer(Some(Rc::new(Signals)));
            memory.check_still_stopped()?;
            let answer = work(&session)?;
            // The work may have taken the loss of the target for one unreadable entry.
            memory.check_still_stopped()?;
            Ok(answer)
        });
        answered?.map_err(|failure: Failure| Error::new_err(failure.to_string()))
    }

    /// A listed thread, without the stack that another session may have interned for it.
    pub(crate) fn thread(&self, index: usize) -> PyResult<Thread> {
        let thread = self.listed.borrow().get(index).cloned();
        let thread = thread.ok_or_else(|| error(CLOSED))?;
        Ok(Thread {
            stack: None,
            ..thread
        })
    }

    fn session(&self, search: &Search) -> Result<Rc<Session>, Failure> {
        if let Some((_, session)) = self.session.borrow().as_ref().filter(|it| it.0 == *search) {
            return Ok(session.clone());
        }
        let process = match &*self.source.borrow() {
            Source::Debugger(host) => call(|py| target::open(host.bind(py), search, None)),
            Source::Own(process) => Some(process.clone()),
            Source::Closed => return Err(Failure::NoAnswer(CLOSED.into())),
        };
        let session = Rc::new(open_session(process.ok_or(Failure::Cancelled)?)?);
        self.session
            .replace(Some((search.clone(), session.clone())));
        Ok(session)
    }
}

/// Opens a stop's session, with the layouts that an earlier stop of the same process has read.
pub fn open_session(process: Rc<Process>) -> jweft_model::Result<Session> {
    thread_local!(static LAYOUTS: Layouts = Layouts::default());
    LAYOUTS.with(|layouts| Session::open(process, layouts))
}

const CLOSED: &str = "the target is closed, or has run since it was opened. Open it again";
