//! Links the threads that wait for a `CompletableFuture` to it, and it to the thread that computes it. Only their
//! frames name the future.

use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::{Method, Object, Result, Thread};
use jweft_snapshot::{ResourceKind, Supply};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use crate::awaited::WaitReader;

/// Detailed walks that are spent on finding futures, and again on finding who computes them.
const WALKS: usize = 256;

/// The futures in a thread's innermost frame whose class is `wanted`.
fn futures_in_frame<'a>(
    reader: &'a WaitReader,
    thread: &'a Thread,
    wanted: fn(&str) -> bool,
) -> Result<Vec<CompletableFuture<'a>>> {
    let objects = (reader.waiter(thread, None)).objects_in_frame(|method| wanted(&method.class))?;
    (objects
        .into_iter()
        .filter_map(|it| CompletableFuture::of(it).transpose()))
    .collect()
}

/// The future for which `thread` is parked on `node`, with all the nodes that depend on it.
pub(crate) fn future_awaited(
    reader: &WaitReader,
    thread: &Thread,
    node: Object,
) -> Result<Option<(Object, Vec<Object>)>> {
    for future in futures_in_frame(reader, thread, |class| class == CompletableFuture::CLASS)? {
        let nodes = Vec::from_iter(future.dependents()?.into_iter().map(ObjectRef::object));
        if nodes.contains(&node) {
            return Ok(Some((future.0.object(), nodes)));
        }
    }
    Ok(None)
}

impl GraphBuilder<'_> {
    /// The holders of all else must be known.
    pub fn link_futures(&mut self) -> Result<()> {
        let mut waits = std::mem::take(&mut self.future_waits);
        if waits.is_empty() {
            return Ok(());
        }
        let held = (self.graph.resources.iter()).filter(|it| it.kind != ResourceKind::Carriers);
        let holders = FxHashSet::from_iter(held.flat_map(|resource| &resource.holders).copied());
        // Only a thread that others wait for can be in a cycle.
        waits.sort_by_key(|(thread, _)| !holders.contains(thread));
        let (mut futures, mut walks) = (FxHashMap::default(), 0);
        for &(thread, node) in &waits {
            if !futures.contains_key(&node) && walks < WALKS {
                walks += 1;
                let found = future_awaited(&self.reader, self.graph.thread(thread), node);
                if let Some(Some((future, nodes))) = self
                    .warnings
                    .survive("a thread's future is missing", found)?
                {
                    futures.extend(nodes.into_iter().map(|node| (node, future)));
                }
            }
            self.attempt("a thread's wait is missing", |it| {
                let object = futures.get(&node).copied().unwrap_or(node);
                let (resource, _) = it.resource(object, ResourceKind::Future)?;
                it.link(thread, resource);
                Ok(())
            })?;
        }
        if holders.contains(&waits[0].0) {
            self.find_computing_threads()?;
        }
        Ok(())
    }

    /// Any thread may complete a future, so the one that computes it is only the likely one.
    fn find_computing_threads(&mut self) -> Result<()> {
        let is_task = |method: &Method| CompletableFuture::is_async_task(&method.class);
        let (mut by_stack, mut walks) = (FxHashMap::default(), 0);
        for index in 0..self.graph.thread_count() {
            let thread = self.graph.thread(index);
            if self.graph.edge(index).is_none()
                || !*by_stack
                    .entry(thread.stack)
                    .or_insert_with(|| self.is_in(index, is_task))
            {
                continue;
            }
            if walks == WALKS {
                self.warnings.note(format!(
                    "only {WALKS} of the waiting tasks of CompletableFutures were traced to their futures, so a \
                     cycle through another would be missed"
                ));
                break;
            }
            walks += 1;
            let computed = futures_in_frame(&self.reader, thread, CompletableFuture::is_async_task)
                .and_then(CompletableFuture::with_later_stages);
            let missing = "the thread that computes a future is missing";
            for future in self
                .warnings
                .survive(missing, computed)?
                .into_iter()
                .flatten()
            {
                if let Some(resource) = self.known_resource(future, ResourceKind::Future) {
                    let resource = &mut self.graph.resources[resource];
                    resource.supply = Supply::LikelyHolder;
                    resource.holders.push(index);
                }
            }
        }
        Ok(())
    }
}
