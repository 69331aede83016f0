//! A guess at who will count down a latch or complete a future, for which nothing keeps a record.

use std::collections::hash_map::Entry;

use jweft_model::{Class, Heap, Kind, Object, Result};
use jweft_snapshot::{Key, ResourceKind, Supply};
use rustc_hash::FxHashMap;

use super::GraphBuilder;

/// Objects that are looked at around one thread's task, nearest first.
const NEIGHBOURS: usize = 32;

impl GraphBuilder<'_> {
    /// If a pinned thread waits for a latch or a future, and the task of just one queued thread refers to that,
    /// then that thread is the likely signaller.
    pub fn guess_signallers(&mut self) -> Result<()> {
        let graph = &self.graph;
        let schedulers = (graph.resources.iter()).filter(|it| it.kind == ResourceKind::Carriers);
        let mut wanted = FxHashMap::default();
        for edge in (schedulers.flat_map(|it| &it.holders)).filter_map(|&thread| graph.edge(thread))
        {
            let resource = &graph.resources[edge.resource];
            if let (
                ResourceKind::Latch | ResourceKind::Future,
                Supply::Signal,
                Key::Object(object),
            ) = (resource.kind, resource.supply, resource.key)
            {
                wanted.insert(object, (edge.resource, None));
            }
        }
        let mut references = FxHashMap::default();
        for thread in 0..graph.thread_count() {
            let wait = graph.awaited(thread).map(|it| it.kind);
            if let (Some(ResourceKind::Carriers), Some(continuation), false) =
                (wait, graph.thread(thread).continuation, wanted.is_empty())
            {
                for object in neighbours(self.objects.heap, continuation, &mut references)? {
                    if let Some((_, signaller)) = wanted.get_mut(&object)
                        && signaller.replace(thread).is_some()
                    {
                        wanted.remove(&object);
                    }
                }
            }
        }
        for (index, signaller) in wanted.into_values() {
            if let Some(signaller) = signaller {
                let resource = &mut self.graph.resources[index];
                (resource.supply, resource.holders) = (Supply::LikelyHolder, vec![signaller]);
            }
        }
        Ok(())
    }
}

/// The objects nearest to `start` through fields. `references` keeps the offsets that each class is followed by.
fn neighbours(
    heap: &dyn Heap,
    start: Object,
    references: &mut FxHashMap<Class, Vec<u32>>,
) -> Result<Vec<Object>> {
    let (mut found, mut done) = (vec![start], 0);
    while let Some(&object) = found.get(done).filter(|_| found.len() < NEIGHBOURS) {
        done += 1;
        let offsets = match references.entry(heap.class_of(object)?) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let offsets = reference_offsets(heap, *new.key())?;
                new.insert(offsets)
            }
        };
        for &offset in &*offsets {
            let next = heap.reference(object, offset)?;
            found.extend(next.filter(|next| !found.contains(next)));
        }
    }
    Ok(found)
}

/// None for a thread or a class, which lead to everything.
fn reference_offsets(heap: &dyn Heap, class: Class) -> Result<Vec<u32>> {
    let ancestry = heap.ancestry(class)?;
    if (ancestry.iter())
        .any(|(_, info)| matches!(&*info.name, "java.lang.Thread" | "java.lang.Class"))
    {
        return Ok(Vec::new());
    }
    let fields = ancestry.iter().flat_map(|(_, info)| &info.fields);
    let references = fields.filter(|field| field.kind == Kind::Reference && !field.is_static);
    Ok(references.map(|field| field.offset).collect())
}
