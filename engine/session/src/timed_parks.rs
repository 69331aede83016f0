//! What the frame of `VirtualThread.parkNanos` says of a wait. No other wait records when it began.

use std::time::Duration;

use jweft_analysis::Filter;
use jweft_model::{Detail, Result, SlotKind, State, Thread, Value, Vm};
use rustc_hash::FxHashMap;

use crate::Session;

/// Its local variables. Compiled code keeps both, because a park that fails to unmount needs them again.
#[derive(Clone, Copy)]
pub(crate) enum Local {
    Nanos = 1,
    StartTime = 3,
}

pub(crate) fn park_local(vm: &dyn Vm, thread: &Thread, local: Local) -> Result<Option<Value>> {
    let walk = vm.walk(thread, Detail::Slots);
    vm.heap().memory().check_cancelled()?;
    let mut frames = walk.activations.iter();
    let park = frames
        .find(|it| (vm.stacks().method_of(it.frame)).is("java.lang.VirtualThread", "parkNanos"));
    let mut slots = park.into_iter().flat_map(|park| &park.slots);
    let found = slots.find(|slot| (slot.kind, slot.index) == (SlotKind::Local, local as u32));
    Ok(found.and_then(|slot| slot.value.clone().ok()))
}

/// For how long the oldest thread of each stack has been in a timed park, by its index.
pub(crate) fn waited(
    session: &Session,
    threads: &[Thread],
    filter: &Filter,
) -> Result<FxHashMap<usize, Duration>> {
    let (vm, mut oldest, mut waited) = (session.vm(), FxHashMap::default(), FxHashMap::default());
    let Some(now) = session.process().monotonic_time() else {
        return Ok(waited);
    };
    for (index, thread) in threads.iter().enumerate() {
        if thread.is_virtual
            && thread.state == Some(State::TimedWaiting)
            && filter.matches(thread, vm.stacks())
        {
            let known = oldest.entry(thread.stack).or_insert((thread.id, index));
            *known = (thread.id, index).min(*known);
        }
    }
    for (_, index) in oldest.into_values() {
        if let Some(Value::Long(start @ 1..)) = park_local(vm, &threads[index], Local::StartTime)? {
            waited.extend(
                now.checked_sub(Duration::from_nanos(start as u64))
                    .map(|it| (index, it)),
            );
        }
    }
    Ok(waited)
}
