//! A guess at who will count down a latch or complete a future, for which nothing keeps a record.

use std::collections::hash_map::Entry;

use jweft_model::{Class, Kind, Object, Result};
use rustc_hash::FxHashMap;

use super::Survey;
use crate::reader::Reader;
use crate::{ResourceKind, Supply};

/// Objects that are looked at around one thread's task, nearest first.
const NEIGHBOURS: usize = 32;

impl Survey<'_> {
    /// If a pinned thread waits for a latch or a future, and the task of just one queued thread refers to that,
    /// then that thread is the likely signaller.
    pub fn guess_signallers(&mut self) -> Result<()> {
        let graph = &self.graph;
        let schedulers = graph
            .resources
            .iter()
            .filter(|it| it.kind == ResourceKind::Carriers);
        let mut wanted = FxHashMap::default();
        for edge in schedulers
            .flat_map(|it| &it.holders)
            .filter_map(|&thread| graph.edge(thread))
        {
            let resource = &graph.resources[edge.resource];
            if let (ResourceKind::Latch | ResourceKind::Future, Supply::Signal, Some(object)) =
                (resource.kind, resource.supply, resource.object)
            {
                wanted.insert(object, (edge.resource, None));
            }
        }
        let mut references = FxHashMap::default();
        for thread in 0..graph.thread_count() {
            let wait = graph
                .edge(thread)
                .map(|edge| graph.resources[edge.resource].kind);
            if let (Some(ResourceKind::Carriers), Some(continuation), false) =
                (wait, graph.thread(thread).continuation, wanted.is_empty())
            {
                for object in self.reader.neighbours(continuation, &mut references)? {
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

impl Reader<'_> {
    /// The objects nearest to `start` through fields. `references` keeps the offsets that each class is followed by.
    fn neighbours(
        &self,
        start: Object,
        references: &mut FxHashMap<Class, Vec<u32>>,
    ) -> Result<Vec<Object>> {
        let (mut found, mut done) = (vec![start], 0);
        while let Some(&object) = found.get(done).filter(|_| found.len() < NEIGHBOURS) {
            done += 1;
            let offsets = match references.entry(self.heap.class_of(object)?) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let offsets = self.reference_offsets(*new.key())?;
                    new.insert(offsets)
                }
            };
            for &offset in &*offsets {
                let next = self.heap.reference(object, offset)?;
                found.extend(next.filter(|next| !found.contains(next)));
            }
        }
        Ok(found)
    }

    /// None for a thread or a class, which lead to everything.
    fn reference_offsets(&self, class: Class) -> Result<Vec<u32>> {
        let ancestry = self.heap.ancestry(class)?;
        if ancestry
            .iter()
            .any(|(_, info)| matches!(&*info.name, "java.lang.Thread" | "java.lang.Class"))
        {
            return Ok(Vec::new());
        }
        let fields = ancestry.iter().flat_map(|(_, info)| &info.fields);
        let references = fields.filter(|field| field.kind == Kind::Reference && !field.is_static);
        Ok(references.map(|field| field.offset).collect())
    }
}
