//! Stopping a live JVM at an instant when it can be read.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jweft_model::{Error, Result, Stacks};
use jweft_target::{Fault, Observer, OpenError, Process, Search};

use crate::{Layouts, Session};

/// How long to wait for a full collection to end. A JVM that is out of memory may do nothing else.
const COLLECTION_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for other runs of jweft to let go of the JVM.
const TURN_PATIENCE: Duration = Duration::from_secs(60);
/// The time between two tries for a turn, in which the JVM gets to run.
const TURN_NAP: Duration = Duration::from_millis(100);
/// The library by which a process is known to be a JVM without stopping it. OpenJ9 has one of this name too.
const JVM_LIBRARY: &str = "libjvm.so";
const STARTING: &str = "the JVM has not finished starting";

/// A JVM on this machine, which may be stopped any number of times.
pub struct LiveJvm {
    pid: u32,
    search: Search,
    pub(crate) observer: Rc<dyn Observer>,
    layouts: Layouts,
    pauses: RefCell<Vec<Duration>>,
}

impl LiveJvm {
    /// Reads what never changes, so that no stop has to.
    pub fn new(pid: u32, search: &Search, observer: Rc<dyn Observer>) -> Self {
        let jvm = Self {
            pid,
            search: search.clone(),
            observer,
            layouts: Layouts::default(),
            pauses: RefCell::default(),
        };
        // A stop explains a failure better.
        let _ = jvm.observe(&Rc::default());
        jvm
    }

    /// Opens it while it runs.
    pub(crate) fn observe(&self, stacks: &Rc<Stacks>) -> Result<Session> {
        let process = Process::observe(self.pid, &self.search)
            .map_err(|error| Error::not_found(error.to_string()))?;
        let session = Session::find_vm(process.clone(), &self.layouts, stacks)?;
        process.memory().set_observer(Some(self.observer.clone()));
        Ok(session)
    }

    /// Stops it. If it is caught compacting its heap it is let go, and stopped again a little later.
    pub fn stop(&self) -> Result<Session> {
        let (pid, observer) = (self.pid, &self.observer);
        let mut compacting_since = None;
        let mut nap = Duration::from_millis(2);
        loop {
            let process = in_turn(&**observer, |idle| Process::attach(pid, &self.search, idle))?;
            process.memory().set_observer(Some(observer.clone()));
            let session = Session::open(process.clone(), &self.layouts)
                .map_err(|error| explain(pid, &process, error))?;
            let waited = compacting_since.get_or_insert_with(Instant::now).elapsed();
            if !session.vm().is_compacting()
                || process.was_stopped()
                || waited > COLLECTION_PATIENCE
            {
                warn_if_starting(&session);
                return Ok(session);
            }
            process.resume();
            self.count_pause(&process);
            observer.progress(
                "waiting for a full collection to end",
                waited.as_secs(),
                COLLECTION_PATIENCE.as_secs(),
            );
            observer.sleep(nap);
            nap = (nap * 3 / 2).min(Duration::from_millis(250));
        }
    }

    /// Notes a stop that has ended.
    pub fn count_pause(&self, process: &Process) {
        self.pauses.borrow_mut().extend(process.pause());
    }

    /// The stops that were noted.
    pub fn pauses(&self) -> Vec<Duration> {
        self.pauses.borrow().clone()
    }
}

pub(crate) fn warn_if_starting(session: &Session) {
    if is_starting(session.process()) {
        (session.warnings()).gap(format!(
            "{STARTING}, so the program's threads do not exist yet"
        ));
    }
}

/// A process has one tracer at a time, so runs that overlap wait for each other.
pub(crate) fn in_turn<T>(
    observer: &dyn Observer,
    stop: impl Fn(Duration) -> std::result::Result<T, OpenError>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match stop(observer.max_idle()) {
            Err(OpenError::Busy { .. }) if started.elapsed() < TURN_PATIENCE => {}
            attached => return attached.map_err(|error| Error::not_found(error.to_string())),
        }
        observer.progress(
            "waiting for another jweft to finish",
            started.elapsed().as_secs(),
            TURN_PATIENCE.as_secs(),
        );
        observer.sleep(TURN_NAP);
        if observer.cancelled() {
            return Err(Fault::cancelled().into());
        }
    }
}

fn has_library(process: &Process, name: &str) -> bool {
    (process.mappings().iter()).any(|it| it.path.as_ref().is_some_and(|path| path.ends_with(name)))
}

/// Whether the launcher or a VM is loaded, and has yet to start the Java threads that every JVM has.
fn is_starting(process: &Process) -> bool {
    /// How their names start. The kernel keeps 15 bytes.
    const SERVICE_THREADS: [&str; 3] = ["Reference Handl", "Finalizer", "Signal Dispatch"];
    /// The threads that come before those. Early updates of JDK 8 name none, so missing names alone prove nothing.
    const EARLY_THREADS: [&str; 7] = [
        "VM Thread",
        "GC Thread",
        "ParGC",
        "ZWorker",
        "XWorker",
        "Shenandoah",
        "Signal Reporter",
    ];
    /// A JVM that has started has more.
    const FEW_THREADS: usize = 4;
    let has_any = |prefixes: &[&str]| {
        let mut names = (process.threads().iter()).filter_map(|it| process.thread_name(it.tid));
        names.any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    };
    !has_any(&SERVICE_THREADS)
        && (process.threads().len() <= FEW_THREADS || has_any(&EARLY_THREADS))
        && (has_library(process, JVM_LIBRARY) || has_library(process, "libjli.so"))
}

/// Improves on `failure` where the JVM is still starting, or the process is a wrapper around it.
fn explain(pid: u32, process: &Process, failure: Error) -> Error {
    let is_lost = process.memory().check_not_interrupted().is_err();
    let was_starting = is_starting(process);
    process.resume();
    if is_lost {
        return failure;
    } else if was_starting {
        return Error::not_found(format!("{STARTING}; try again in a moment"));
    } else if has_library(process, JVM_LIBRARY) {
        return failure;
    }
    let jvms = Process::descendants_with_module(pid, JVM_LIBRARY);
    let jvms: Vec<_> = jvms.iter().map(u32::to_string).collect();
    Error::not_found(match &jvms[..] {
        [] => return failure,
        [jvm] => {
            format!("process {pid} is no JVM, but it started one: process {jvm}. Give that id")
        }
        several => format!(
            "process {pid} is no JVM, but it started several: processes {}. Give one of those ids",
            several.join(", ")
        ),
    })
}
