//! How long a wait with a time limit lasts.

use std::time::Duration;

use jweft_model::{Detail, Result, SlotKind, Thread, Value, Vm};
use rustc_hash::FxHashMap;

use crate::reader::Reader;
use crate::{Diagnosis, Graph, ObservationKind};

/// A cycle whose time limits are all longer than this is a hang, and not a way of backing off.
pub const LONG_WAIT: Duration = Duration::from_secs(60);

/// The local variable of `VirtualThread.parkNanos` that holds its argument.
const NANOS_SLOT: u32 = 1;

/// Marks the long waits in the timed cycles of `diagnosis`, and tells whether there are any. The graph must then be
/// diagnosed again.
///
/// `os_deadlines` gives, for each OS thread in a timed sleep, the time at which the kernel will wake it.
pub fn read_time_limits(
    vm: &dyn Vm,
    graph: &mut Graph,
    diagnosis: &Diagnosis,
    os_deadlines: impl FnOnce() -> FxHashMap<u32, Duration>,
) -> Result<bool> {
    let observations = diagnosis.observations.iter();
    let cycles = observations.filter(|it| it.kind == ObservationKind::TimedCycle);
    let mut waiters = Vec::from_iter(cycles.flat_map(|cycle| &cycle.threads).copied());
    waiters.retain(|&thread| graph.edge(thread).is_some_and(|edge| edge.timed));
    if waiters.is_empty() {
        return Ok(false);
    }
    let (reader, deadlines) = (Reader::new(vm), os_deadlines());
    // A core has no clock. A JVM's housekeeping threads sleep for seconds, so the next deadline stands for the present.
    let now = deadlines.values().min().copied();
    for index in waiters {
        let thread = graph.thread(index);
        let missing = "a cycle may be a deadlock, since a time limit in it is unknown";
        let length = match thread.os_tid() {
            // An OS thread without a deadline is on its way into or out of its sleep.
            Some(tid) => Ok(now.map(|now| *deadlines.get(&tid).unwrap_or(&now) - now)),
            None => reader.unmounted_limit(thread),
        };
        match reader.heap.warnings().survive(missing, length)? {
            Some(Some(length)) if length > LONG_WAIT => {
                graph.long_waits.insert(index, length);
            }
            Some(None) => reader.heap.warnings().gap(format!(
                "{missing}: no deadline was found for thread #{}",
                thread.id.unwrap_or_default()
            )),
            _ => {}
        }
    }
    Ok(!graph.long_waits.is_empty())
}

impl Reader<'_> {
    /// The time limit with which a virtual thread left its carrier.
    fn unmounted_limit(&self, thread: &Thread) -> Result<Option<Duration>> {
        let Some(object) = thread.object else {
            return Ok(None);
        };
        // Since JDK 24 one field has the limit of a park, in nanoseconds, or of Object.wait, in milliseconds.
        let (value, unit): (_, fn(u64) -> Duration) = match self.optional(object, "timeout")? {
            Some(value) if thread.vm_state == Some("TIMED_WAIT") => {
                (Some(value), Duration::from_millis)
            }
            Some(value) => (Some(value), Duration::from_nanos),
            None => (self.park_argument(thread)?, Duration::from_nanos),
        };
        Ok(match value {
            Some(Value::Long(count)) => u64::try_from(count).ok().map(unit),
            _ => None,
        })
    }

    /// Compiled code keeps this argument too, because a park that fails to unmount needs it again.
    fn park_argument(&self, thread: &Thread) -> Result<Option<Value>> {
        let (stacks, walk) = (self.vm.stacks(), self.vm.walk(thread, Detail::Slots));
        self.heap.memory().check_cancelled()?;
        let park = walk.activations.iter().find(|activation| {
            let method = stacks.method(stacks.frame(activation.frame).method);
            (&*method.class, &*method.name) == ("java.lang.VirtualThread", "parkNanos")
        });
        let mut slots = park.into_iter().flat_map(|park| &park.slots);
        let nanos = slots.find(|slot| (slot.kind, slot.index) == (SlotKind::Local, NANOS_SLOT));
        Ok(nanos.and_then(|slot| slot.value.clone().ok()))
    }
}
