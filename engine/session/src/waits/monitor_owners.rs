//! Finds the threads that hold monitors and initialise classes.

use jweft_model::{Detail, Object, Owner, Result, SlotKind};
use jweft_snapshot::{Key, ResourceKind, Supply};
use rustc_hash::FxHashMap;

use super::GraphBuilder;

impl GraphBuilder<'_> {
    pub fn find_monitor_owners(&mut self) -> Result<()> {
        let mut by_id: FxHashMap<i64, Vec<usize>> = FxHashMap::default();
        let mut anonymous = FxHashMap::default();
        for (index, owner) in std::mem::take(&mut self.vm_owners) {
            let resource = &mut self.graph.resources[index];
            (resource.supply, resource.held_by_unknown) = (Supply::Free, owner != Owner::Nobody);
            match (owner, resource.key) {
                (Owner::Thread(id), _) => by_id.entry(id).or_default().push(index),
                (Owner::Unknown, Key::Object(object)) if resource.kind == ResourceKind::Monitor => {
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
            (owned.into_iter().flatten()).for_each(|resource| self.grant(resource, thread));
        }
        self.search_frames(anonymous)?;
        for resource in &self.graph.resources {
            if let (ResourceKind::Monitor | ResourceKind::ClassInit, true, Key::Object(object)) =
                (resource.kind, resource.held_by_unknown, resource.key)
            {
                self.warnings.gap(format!(
                    "no thread was found to hold the {} at {object}, so a hang through it would be missed",
                    resource.kind.name()
                ));
            }
        }
        Ok(())
    }

    fn grant(&mut self, index: usize, owner: usize) {
        // A thread that has just won a monitor still looks as if it waited for it.
        self.unlink(owner, index);
        let resource = &mut self.graph.resources[index];
        (resource.supply, resource.held_by_unknown) = (Supply::AllHolders, false);
        resource.holders.push(owner);
    }

    /// Looks through the stacks for monitors whose owner the VM doesn't record.
    ///
    /// A detailed walk is costly, so the likely owners go first: those that don't wait in a crowd.
    fn search_frames(&mut self, mut wanted: FxHashMap<Object, usize>) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let mut crowds = vec![0_usize; self.graph.resources.len()];
        let edges = self.graph.waits.iter().filter_map(|wait| wait.edge());
        edges.for_each(|edge| crowds[edge.resource] += 1);
        let mut candidates = Vec::from_iter(0..self.graph.thread_count());
        candidates
            .sort_by_cached_key(|&it| self.graph.edge(it).map_or(1, |edge| crowds[edge.resource]));
        for thread in candidates {
            self.objects.heap.memory().check_cancelled()?;
            let walk = self.vm.walk(self.graph.thread(thread), Detail::Monitors);
            let slots = walk.activations.iter().flat_map(|it| &it.slots);
            let held = slots.filter(|slot| slot.kind == SlotKind::Monitor);
            // Object.wait gives up the monitor that the frames still list.
            let awaited = self.graph.awaited(thread).and_then(|it| it.key.object());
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
}
