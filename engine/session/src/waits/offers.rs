//! A thread that offers to a full queue again and again, with a nap between, waits for room as one in `put` does.

use jweft_classlib::{ObjectRef, Queue};
use jweft_model::{Result, StackId};
use jweft_snapshot::{Action, Edge, ResourceKind, Wait};
use rustc_hash::FxHashMap;

use super::GraphBuilder;
use super::code_index::{CodeIndex, Receiver};
use super::verbs::{Family, Verb};
use crate::awaited::{Keeper, Subject};

/// The threads whose frames are searched for their queue.
const WALKS: usize = 2000;
/// The loop is within this many frames of the nap, the JDK's aside.
const FRAMES: usize = 2;
/// The distinct stacks whose code is read.
const MOST_STACKS: usize = 2000;
/// The bytes of an `invokeinterface`.
const LONGEST_CALL: u32 = 5;

/// The index of the frame whose loop ends once an offer is taken, and what it offers to.
fn offer_in(code: &CodeIndex, stack: StackId) -> Result<Option<(usize, Receiver)>> {
    Ok(code.sites(stack, FRAMES)?.into_iter().find_map(|site| {
        let around = site.loops().last().filter(|it| !it.counts)?;
        let mut acts = site.body.acts.iter().filter(|it| {
            around
                .exits
                .iter()
                .any(|exit| (it.0..=it.0 + LONGEST_CALL).contains(exit))
        });
        let (_, act) = acts.find(|it| (it.1.family, it.1.verb) == (Family::Queue, Verb::Give))?;
        Some((site.depth, act.receiver.clone()))
    }))
}

impl<'a> GraphBuilder<'a> {
    fn queues_of(
        &self,
        thread: usize,
        depth: usize,
        receiver: &Receiver,
    ) -> Result<Vec<ObjectRef<'a>>> {
        let slots = || self.objects_in(thread, depth..depth + 1);
        match receiver {
            Receiver::Static(queue) => Ok(vec![self.objects.at(*queue)]),
            Receiver::Field(name) => {
                let values = slots()?
                    .into_iter()
                    .filter_map(|it| it.get(name).transpose());
                values.map(|it| Ok(self.objects.at(it?.object()))).collect()
            }
            Receiver::Unknown => slots(),
        }
    }

    pub fn link_repeated_offers(&mut self, code: &CodeIndex) -> Result<()> {
        let (mut offers, mut walks) = (FxHashMap::default(), 0);
        for thread in 0..self.graph.thread_count() {
            let naps = matches!(self.graph.waits[thread], Wait::Outside | Wait::Unknown);
            let Some(stack) = self.graph.thread(thread).stack.filter(|_| naps) else {
                continue;
            };
            if offers.len() < MOST_STACKS && !offers.contains_key(&stack) {
                offers.insert(stack, offer_in(code, stack)?);
            }
            let Some(Some((depth, receiver))) = offers.get(&stack).filter(|_| walks < WALKS) else {
                continue;
            };
            walks += 1;
            for object in self.queues_of(thread, *depth, receiver)? {
                if object.is_a("java.util.AbstractQueue")?
                    && let Some(capacity) = Queue(object).capacity()?
                    && Queue(object).len()? == Some(capacity)
                {
                    let (resource, _) = self.resource_for(Subject {
                        kind: ResourceKind::Queue,
                        object,
                        keeper: Keeper::Nobody,
                        action: Some(Action::Put),
                    })?;
                    let facts = self.graph.resources[resource].facts_mut();
                    (facts.queued, facts.capacity) = (Some(capacity), Some(capacity));
                    self.graph.waits[thread] = Wait::On(Edge {
                        resource,
                        timed: false,
                        shared: false,
                    });
                }
            }
        }
        Ok(())
    }
}
