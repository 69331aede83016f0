//! Finds the holders that a resource doesn't name itself.

use jweft_model::{Detail, Object, Owner, Result, SlotKind};
use rustc_hash::FxHashMap;

use super::Survey;
use crate::{ResourceKind, Supply};

impl Survey<'_> {
    pub fn find_owners(&mut self) -> Result<()> {
        self.find_vm_owners()?;
        self.find_readers()?;
        self.find_off_duty()
    }

    fn find_vm_owners(&mut self) -> Result<()> {
        let owners = std::mem::take(&mut self.vm_owners);
        let mut by_id: FxHashMap<i64, Vec<usize>> = FxHashMap::default();
        let mut anonymous = FxHashMap::default();
        for (index, owner) in owners {
            let resource = &mut self.graph.resources[index];
            (resource.supply, resource.held_by_unknown) = (Supply::Free, owner != Owner::Nobody);
            match (owner, resource.object) {
                (Owner::Thread(id), _) => by_id.entry(id).or_default().push(index),
                (Owner::Unknown, Some(object)) if resource.kind == ResourceKind::Monitor => {
                    anonymous.insert(object, index);
                }
                _ => {}
            }
        }
        for thread in 0..self.graph.thread_count() {
            let owned = self
                .graph
                .thread(thread)
                .id
                .and_then(|id| by_id.remove(&id));
            owned
                .into_iter()
                .flatten()
                .for_each(|resource| self.grant(resource, thread));
        }
        self.search_frames(anonymous)?;
        for resource in &self.graph.resources {
            if let (ResourceKind::Monitor | ResourceKind::ClassInit, true, Some(object)) =
                (resource.kind, resource.held_by_unknown, resource.object)
            {
                self.reader.heap.warnings().gap(format!(
                    "no thread was found to hold the {} at {object}, so a hang through it would be missed",
                    resource.kind.name()
                ));
            }
        }
        Ok(())
    }

    fn grant(&mut self, index: usize, owner: usize) {
        // A thread that has just won a monitor still looks as if it waited for it.
        self.graph.edges[owner].take_if(|edge| edge.resource == index);
        let resource = &mut self.graph.resources[index];
        (resource.supply, resource.held_by_unknown) = (Supply::AllHolders, false);
        resource.holders.push(owner);
    }

    /// Looks through the stacks for monitors whose owner the VM doesn't record.
    ///
    /// A detailed walk is dear, so the likely owners go first: those that don't wait in a crowd.
    fn search_frames(&mut self, mut wanted: FxHashMap<Object, usize>) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let mut crowds = vec![0_usize; self.graph.resources.len()];
        self.graph
            .edges
            .iter()
            .flatten()
            .for_each(|edge| crowds[edge.resource] += 1);
        let mut candidates = Vec::from_iter(0..self.graph.thread_count());
        candidates.sort_by_cached_key(|&thread| {
            self.graph
                .edge(thread)
                .map_or(1, |edge| crowds[edge.resource])
        });
        for thread in candidates {
            self.reader.heap.memory().check_cancelled()?;
            let walk = self
                .reader
                .vm
                .walk(self.graph.thread(thread), Detail::Monitors);
            let slots = walk
                .activations
                .iter()
                .flat_map(|activation| &activation.slots);
            let held = slots.filter(|slot| slot.kind == SlotKind::Monitor);
            // Object.wait gives up the monitor that the frames still list.
            let awaited = self
                .graph
                .edge(thread)
                .and_then(|edge| self.graph.resources[edge.resource].object);
            for object in held.filter_map(|slot| slot.value.as_ref().ok()?.object()) {
                if Some(object) != awaited
                    && let Some(resource) = wanted.remove(&object)
                {
                    self.grant(resource, thread);
                }
            }
            if wanted.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// A pool's worker outlives the task that forgot to unlock, so its lock never shows an ended owner.
    fn find_off_duty(&mut self) -> Result<()> {
        let locks = self.graph.resources.iter().filter(|resource| {
            matches!(
                resource.kind,
                ResourceKind::Lock | ResourceKind::ReadWriteLock
            )
        });
        let awaits_task = |class: &str, method: &str| {
            matches!(
                (class.strip_prefix("java.util.concurrent."), method),
                (Some("ThreadPoolExecutor"), "getTask") | (Some("ForkJoinPool"), "awaitWork")
            )
        };
        for owner in Vec::from_iter(locks.flat_map(|lock| &lock.holders).copied()) {
            let wait = self
                .graph
                .edge(owner)
                .map(|edge| &self.graph.resources[edge.resource]);
            if !self.graph.thread(owner).is_virtual
                && wait.is_some_and(|wait| !wait.kind.is_lock())
                && self
                    .reader
                    .is_in(self.graph.trace(self.reader.vm, owner)?, awaits_task)
            {
                self.graph.edges[owner] = None;
                self.graph.off_duty.insert(owner);
            }
        }
        Ok(())
    }
}
