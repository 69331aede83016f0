//! `CompletableFuture`s. A thread that waits for one parks on a private node, which doesn't name its future, and
//! nothing names the thread that computes one. Only frames tell.

use jweft_model::{Detail, Object, Result, Thread};
use rustc_hash::FxHashSet;

use crate::reader::Reader;

const FUTURE: &str = "java.util.concurrent.CompletableFuture";

/// Whether this class is that of the node on which a thread parks.
pub fn is_waiter_node(class: &str) -> bool {
    class.strip_prefix(FUTURE) == Some("$Signaller")
}

/// Whether this class is that of a task of `supplyAsync` or `runAsync`.
pub fn is_async_task(class: &str) -> bool {
    matches!(
        class.strip_prefix(FUTURE),
        Some("$AsyncSupply" | "$AsyncRun")
    )
}

impl Reader<'_> {
    /// The future for which `thread` is parked on `node`, with all the nodes that depend on it.
    pub fn future_awaited(
        &self,
        thread: &Thread,
        node: Object,
    ) -> Result<Option<(Object, FxHashSet<Object>)>> {
        for future in self.futures_in_frames(thread, |class| class == FUTURE)? {
            let nodes = self.dependents(future)?;
            if nodes.contains(&node) {
                return Ok(Some((future, nodes)));
            }
        }
        Ok(None)
    }

    /// The future that `thread` computes, and the later stages that can't complete without it.
    pub fn futures_computed(&self, thread: &Thread) -> Result<FxHashSet<Object>> {
        let mut pending = self.futures_in_frames(thread, is_async_task)?;
        let mut found = FxHashSet::default();
        while let Some(future) = pending.pop() {
            if self.object(future, "result")?.is_some() || !found.insert(future) {
                continue;
            }
            for node in self.dependents(future)? {
                // The second source of a stage that has two holds a stand-in for the stage's node.
                let node = self.object(node, "base")?.unwrap_or(node);
                let class = self.class_name(node)?;
                // The other kinds of stage make do with any one of their sources.
                let name = class.strip_prefix(FUTURE).unwrap_or_default();
                if name.starts_with("$Uni") || name.starts_with("$Bi") {
                    pending.extend(self.object(node, "dep")?);
                }
            }
        }
        Ok(found)
    }

    /// The futures in the innermost frame whose class is `wanted`.
    fn futures_in_frames(
        &self,
        thread: &Thread,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Object>> {
        let (stacks, walk) = (self.vm.stacks(), self.vm.walk(thread, Detail::Slots));
        self.heap.memory().check_cancelled()?;
        let innermost = walk
            .activations
            .iter()
            .find(|it| wanted(&stacks.method(stacks.frame(it.frame).method).class));
        let slots = innermost.into_iter().flat_map(|it| &it.slots);
        let mut futures = Vec::new();
        for object in slots.filter_map(|slot| slot.value.as_ref().ok()?.object()) {
            let ancestry = self.heap.ancestry(self.heap.class_of(object)?)?;
            if ancestry.iter().any(|(_, class)| &*class.name == FUTURE) {
                futures.push(object);
            }
        }
        Ok(futures)
    }

    /// The nodes of the threads and stages that wait for a future.
    fn dependents(&self, future: Object) -> Result<FxHashSet<Object>> {
        let mut nodes = FxHashSet::default();
        let mut next = self.object(future, "stack")?;
        while let Some(node) = next.filter(|&node| nodes.insert(node)) {
            next = self.object(node, "next")?;
        }
        Ok(nodes)
    }
}
