//! Links the threads that wait for a `CompletableFuture` to it. Only their frames name the future.

use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::{Object, Result, Thread};
use jweft_recognisers::Waiter;
use jweft_snapshot::{Key, Resource, ResourceKind, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use crate::awaited::WaitReader;

/// Walks that are spent on finding futures.
const WALKS: usize = 4096;

/// The future for which `thread` is parked on `node`, with all the nodes that depend on it.
pub(crate) fn future_awaited(
    reader: &WaitReader,
    thread: &Thread,
    node: Object,
) -> Result<Option<(Object, Vec<Object>)>> {
    let stacks = reader.vm.stacks();
    let mut frames = thread
        .stack
        .into_iter()
        .flat_map(|stack| stacks.frames(stack));
    let Some(depth) =
        frames.position(|it| &*stacks.method_of(it).class == CompletableFuture::CLASS)
    else {
        return Ok(None);
    };
    for &object in Waiter::beneath(reader.vm, reader.objects, thread, depth).slots()? {
        let dependents = CompletableFuture::of(object)?
            .map(CompletableFuture::dependents)
            .transpose()?;
        let nodes = Vec::from_iter(dependents.into_iter().flatten().map(ObjectRef::object));
        if nodes.contains(&node) {
            return Ok(Some((object.object(), nodes)));
        }
    }
    Ok(None)
}

impl GraphBuilder<'_> {
    /// The holders of all else must be known. If it `folds`, the futures that are not traced share one resource.
    pub fn link_futures(&mut self, folds: bool) -> Result<()> {
        let mut waits = std::mem::take(&mut self.future_waits);
        if waits.is_empty() {
            return Ok(());
        }
        // Only a thread that others wait for can be in a cycle.
        let holds = self.holders();
        waits.sort_by_key(|&(thread, _)| !holds[thread]);
        let (mut futures, mut walks) = (FxHashMap::default(), 0);
        let (mut untraced_class, mut untraced) = (None, None);
        let mut timed = FxHashSet::default();
        for &(thread, node) in &waits {
            if !futures.contains_key(&node) && walks < WALKS {
                walks += 1;
                let found = future_awaited(&self.reader, self.graph.thread(thread), node);
                if let Some(Some((future, nodes))) = self
                    .warnings
                    .survive("a thread's future is missing", found)?
                {
                    for &node in &nodes {
                        if CompletableFuture::is_time_limit(self.objects.at(node))? {
                            timed.insert(future);
                        }
                    }
                    futures.extend(nodes.into_iter().map(|node| (node, future)));
                }
            }
            self.attempt("a thread's wait is missing", |it| {
                let resource = match futures.get(&node) {
                    Some(&future) => it.resource(future, ResourceKind::Future)?.0,
                    None => {
                        let class = match &untraced_class {
                            Some(class) => class,
                            None => untraced_class.insert(it.objects.at(node).class_name()?),
                        };
                        let mut add = |key| {
                            it.add_resource(Resource::new(ResourceKind::Future, key, class.clone()))
                        };
                        match folds && !holds[thread] {
                            true => *untraced.get_or_insert_with(|| add(Key::Unnamed)),
                            false => add(Key::Object(node)),
                        }
                    }
                };
                it.link(thread, resource);
                if let Wait::On(edge) = &mut it.graph.waits[thread] {
                    edge.timed |= futures.get(&node).is_some_and(|it| timed.contains(it));
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
