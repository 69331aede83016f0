//! Stopping a live JVM at an instant when it can be read.

use std::rc::Rc;
use std::time::{Duration, Instant};

use jweft_model::{Error, Result};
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

/// Stops the JVM. One that is caught compacting its heap is let go, and stopped again a little later.
pub fn attach(pid: u32, search: &Search, observer: Rc<dyn Observer>) -> Result<Session> {
    let layouts = Layouts::default();
    let mut compacting_since = None;
    let mut nap = Duration::from_millis(2);
    loop {
        let process = stop_in_turn(pid, search, &*observer)?;
        process.memory().set_observer(Some(observer.clone()));
        let session = Session::open(process.clone(), &layouts)
            .map_err(|error| explain(pid, &process, error))?;
        let waited = compacting_since.get_or_insert_with(Instant::now).elapsed();
        if !session.vm().is_compacting() || process.was_stopped() || waited > COLLECTION_PATIENCE {
            if is_starting(&process) {
                (session.warnings()).gap(format!(
                    "{STARTING}, so the program's threads do not exist yet"
                ));
            }
            return Ok(session);
        }
        process.resume();
        observer.progress(
            "waiting for a full collection to end",
            waited.as_secs(),
            COLLECTION_PATIENCE.as_secs(),
        );
        observer.sleep(nap);
        nap = (nap * 3 / 2).min(Duration::from_millis(250));
    }
}

/// A process has one tracer at a time, so runs that overlap wait for each other.
fn stop_in_turn(pid: u32, search: &Search, observer: &dyn Observer) -> Result<Rc<Process>> {
    let started = Instant::now();
    loop {
        match Process::attach(pid, search, observer.max_idle()) {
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
