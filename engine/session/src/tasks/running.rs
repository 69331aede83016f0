//! The tasks that threads are running.

use jweft_model::text::Count;
use jweft_model::{Method, Object, OnOs, Peer, Result, Slot, StackId, Thread, memo};
use jweft_recognisers::kotlin::{Part, is_lock_variable, library_name};

use super::TaskReader;

/// The frames whose slots are read.
const MOST_WALKS: usize = 50_000;

/// A frame beneath a task's own.
pub struct Entry {
    /// The index of its thread.
    pub thread: u32,
    /// Its index in the stack, which is how many frames are the task's.
    pub depth: u32,
    /// The object through which it runs the task.
    pub object: Object,
}

impl TaskReader<'_> {
    /// Each frame whose method, with its callee's, `enters` a task and whose slots give an object to `choose`. Those of
    /// one thread come innermost first.
    pub(super) fn entries(
        &self,
        enters: fn(&Method, Option<&Method>) -> bool,
        choose: &dyn Fn(&[Slot]) -> Result<Option<Object>>,
    ) -> Result<Vec<Entry>> {
        let (vm, warnings) = (self.session.vm(), self.session.warnings());
        let depths = |stack: StackId| {
            let methods = Vec::from_iter(
                vm.stacks()
                    .frames(stack)
                    .map(|it| vm.stacks().method_of(it)),
            );
            let callee = |depth: usize| depth.checked_sub(1).map(|it| &*methods[it]);
            Vec::from_iter((0..methods.len()).filter(|&it| enters(&methods[it], callee(it))))
        };
        let (mut by_stack, mut entries, mut walks) = (Vec::new(), Vec::new(), 0);
        for (index, thread) in (0..).zip(self.threads.iter()) {
            let Some(stack) = thread.stack else { continue };
            for &depth in memo(&mut by_stack, stack.index(), || depths(stack)).iter() {
                walks += 1;
                if walks > MOST_WALKS {
                    warnings.gap(format!(
                        "only {} running tasks were traced to their threads",
                        Count(MOST_WALKS as u64)
                    ));
                    return Ok(entries);
                }
                let walk = vm.walk_slots(thread, depth..depth + 1);
                vm.heap().memory().check_cancelled()?;
                let chosen = walk
                    .activations
                    .get(depth)
                    .map(|it| choose(&it.slots))
                    .transpose();
                let chosen = warnings
                    .survive("a running task is missing", chosen)?
                    .flatten()
                    .flatten();
                entries.extend(chosen.map(|object| Entry {
                    thread: index,
                    depth: depth as u32,
                    object,
                }));
            }
        }
        Ok(entries)
    }

    /// The frames that run coroutines, each with the object that the coroutine's own frames return to.
    pub(super) fn running_coroutines(&self) -> Result<Vec<Entry>> {
        let enters = |method: &Method, callee: Option<&Method>| match &*method.name {
            "resumeWith" => {
                method.class.ends_with("BaseContinuationImpl")
                    && callee.is_some_and(|it| &*it.name == "invokeSuspend")
            }
            "startCoroutineUndispatched" => {
                library_name(&method.class).is_some()
                    && callee.is_some_and(|it| {
                        it.name.starts_with("invoke") || it.name.starts_with("wrap")
                    })
            }
            _ => false,
        };
        let choose = |slots: &[Slot]| {
            let named = |name| {
                slots
                    .iter()
                    .find(|it| it.name.as_deref() == Some(name))
                    .and_then(object_in)
            };
            if let Some(caller) = named("actualCompletion").or(named("completion")) {
                return Ok(Some(caller));
            }
            // Without names, the last frame or job is the caller, since the variables were declared in that order.
            for object in slots.iter().rev().filter_map(object_in) {
                if matches!(
                    *self.parts.of(object)?,
                    Part::Frame(_) | Part::Job(_) | Part::Relay(_)
                ) {
                    return Ok(Some(object));
                }
            }
            Ok(None)
        };
        self.entries(enters, &choose)
    }

    /// What makes a task one that the thread with this index runs.
    pub(super) fn place_on(&self, thread: u32) -> Option<Box<OnOs>> {
        let thread: &Thread = &self.threads[thread as usize];
        Some(Box::new(OnOs {
            os_tid: thread.os_tid(),
            carrier: Peer::of(thread),
            ..OnOs::default()
        }))
    }

    /// The mutexes and semaphores that the first `frames` of a thread are in the `withLock` or `withPermit` of.
    pub(super) fn locks_on(&self, thread: u32, frames: u32) -> Vec<Object> {
        let walk = self
            .session
            .vm()
            .walk_slots(&self.threads[thread as usize], 0..frames as usize);
        let slots = walk
            .activations
            .iter()
            .take(frames as usize)
            .flat_map(|it| &it.slots);
        let mut locks = Vec::from_iter(
            slots
                .filter(|it| it.name.as_deref().is_some_and(is_lock_variable))
                .filter_map(object_in),
        );
        locks.dedup();
        locks
    }
}

/// The object in a slot.
pub fn object_in(slot: &Slot) -> Option<Object> {
    slot.value.as_ref().ok()?.object()
}
