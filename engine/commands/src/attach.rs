//! Stopping a live JVM at an instant when it can be read.

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use jweft_target::{Observer, Process, Search};

use crate::Session;
use crate::failure::{Failure, Result};

/// How long to wait for a full collection to end. A JVM that is out of memory may do nothing else.
const PATIENCE: Duration = Duration::from_secs(10);

/// Stops the JVM. One that is caught compacting its heap is let go, and stopped again a little later.
pub fn attach(pid: u32, search: &Search, observer: Rc<dyn Observer>) -> Result<Session> {
    let (started, can_run) = (Instant::now(), !jweft_target::is_suspended(pid));
    let mut nap = Duration::from_millis(2);
    loop {
        let process =
            Process::attach(pid, search).map_err(|error| Failure::NoAnswer(error.to_string()))?;
        process.memory().set_observer(Some(observer.clone()));
        let session = Session::open(process)?;
        if !(session.vm().is_compacting() && can_run && started.elapsed() < PATIENCE) {
            return Ok(session);
        }
        session.process().resume();
        observer.progress(
            "waiting for a full collection to end",
            started.elapsed().as_secs(),
            PATIENCE.as_secs(),
        );
        thread::sleep(nap);
        nap = (nap * 3 / 2).min(Duration::from_millis(250));
    }
}
