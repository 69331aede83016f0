//! Links the threads that wait for a `CompletableFuture` to it, and it to the thread that computes it.

use jweft_model::{Object, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Survey;
use crate::completable::is_async_task;
use crate::{ResourceKind, Supply};

/// Detailed walks that are spent on finding futures, and again on finding who computes them.
const WALKS: usize = 256;

impl Survey<'_> {
    /// `waits` has each thread with the node that it is parked on. The holders of all else must be known.
    pub fn link_futures(&mut self, mut waits: Vec<(usize, Object)>) -> Result<()> {
        if waits.is_empty() {
            return Ok(());
        }
        let held = self
            .graph
            .resources
            .iter()
            .filter(|resource| resource.kind != ResourceKind::Carriers);
        let holders = FxHashSet::from_iter(held.flat_map(|resource| &resource.holders).copied());
        // Only a thread that others wait for can be in a cycle.
        waits.sort_by_key(|(thread, _)| !holders.contains(thread));
        let mut futures = FxHashMap::default();
        let mut walks = 0;
        for &(thread, node) in &waits {
            if !futures.contains_key(&node) && walks < WALKS {
                walks += 1;
                self.attempt("a thread's future is missing", |survey| {
                    let waiter = survey.graph.thread(thread);
                    if let Some((future, nodes)) = survey.reader.future_awaited(waiter, node)? {
                        futures.extend(nodes.into_iter().map(|node| (node, future)));
                    }
                    Ok(())
                })?;
            }
            self.attempt("a thread's wait is missing", |survey| {
                let object = futures.get(&node).copied().unwrap_or(node);
                let (resource, _) = survey.resource(object, ResourceKind::Future)?;
                survey.link(thread, resource);
                Ok(())
            })?;
        }
        if holders.contains(&waits[0].0) {
            self.find_computers()?;
        }
        Ok(())
    }

    /// Any thread may complete a future, so the one that computes it is only the likely one.
    fn find_computers(&mut self) -> Result<()> {
        let mut computes = FxHashMap::default();
        let mut walks = 0;
        for index in 0..self.graph.thread_count() {
            if self.graph.edge(index).is_none() {
                continue;
            }
            let mut thread = self.graph.thread(index).clone();
            self.reader.vm.trace(&mut thread);
            self.reader.heap.memory().check_cancelled()?;
            if !*computes
                .entry(thread.stack)
                .or_insert_with(|| self.reader.is_in(&thread, |class, _| is_async_task(class)))
            {
                continue;
            }
            if walks == WALKS {
                self.reader.heap.warnings().note(format!(
                    "only {WALKS} of the waiting tasks of CompletableFutures were traced to their futures, so a \
                     cycle through another would be missed"
                ));
                break;
            }
            walks += 1;
            self.attempt("the thread that computes a future is missing", |survey| {
                for future in survey.reader.futures_computed(&thread)? {
                    if let Some(resource) = survey.known_resource(future, ResourceKind::Future) {
                        let resource = &mut survey.graph.resources[resource];
                        resource.supply = Supply::LikelyHolder;
                        resource.holders.push(index);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
