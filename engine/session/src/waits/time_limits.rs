//! How long a wait with a time limit lasts.

use std::time::Duration;

use jweft_model::{Result, State, Thread, Value, VmState};
use jweft_target::Process;
use rustc_hash::FxHashMap;

use super::GraphBuilder;
use crate::timed_parks::{Local, park_local};

/// A cycle whose time limits are all longer than this is a hang, and not a way of backing off.
pub const LONG_WAIT: Duration = Duration::from_secs(60);

impl GraphBuilder<'_> {
    /// Marks the long waits. A limit may cost a detailed walk, so only those in a cycle are read.
    pub fn read_time_limits(&mut self, process: &Process) -> Result<()> {
        let waiters = jweft_analysis::timed_waiters_in_cycles(&self.graph);
        if waiters.is_empty() {
            return Ok(());
        }
        let deadlines = FxHashMap::from_iter(process.futex_deadlines());
        // A core has no clock. A JVM's housekeeping threads sleep for seconds, so the next deadline stands for the present.
        let now = deadlines.values().min().copied();
        for index in waiters {
            let thread = self.graph.thread(index);
            // The limit of a future's `orTimeout` is kept by a timer, and not by the thread.
            if thread.state == Some(State::Waiting) || self.graph.is_task(index) {
                continue;
            }
            let missing = "a cycle may be a deadlock, since a time limit in it is unknown";
            let length = match thread.os_tid() {
                // An OS thread without a deadline is on its way into or out of its sleep.
                Some(tid) => Ok(now.map(|now| *deadlines.get(&tid).unwrap_or(&now) - now)),
                None => self.unmounted_limit(thread),
            };
            match self.warnings.survive(missing, length)? {
                Some(Some(length)) if length > LONG_WAIT => {
                    self.graph.long_waits.insert(index, length);
                }
                Some(None) => self.warnings.gap(format!(
                    "{missing}: no deadline was found for thread #{}",
                    thread.id.unwrap_or_default()
                )),
                _ => {}
            }
        }
        Ok(())
    }

    /// The time limit with which a virtual thread left its carrier.
    fn unmounted_limit(&self, thread: &Thread) -> Result<Option<Duration>> {
        let Some(object) = thread.object else {
            return Ok(None);
        };
        // Since JDK 24 one field has the limit of a park, in nanoseconds, or of Object.wait, in milliseconds.
        let (value, unit): (_, fn(u64) -> Duration) =
            match self.objects.at(object).try_field("timeout")? {
                Some(it) if thread.vm_state == Some(VmState::TimedWait) => {
                    (Some(it.value()), Duration::from_millis)
                }
                Some(it) => (Some(it.value()), Duration::from_nanos),
                None => (
                    park_local(self.vm, thread, Local::Nanos)?,
                    Duration::from_nanos,
                ),
            };
        Ok(match value {
            Some(Value::Long(count)) => u64::try_from(count).ok().map(unit),
            _ => None,
        })
    }
}
