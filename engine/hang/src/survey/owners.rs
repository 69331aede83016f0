//! Finds the holders that a resource doesn't name itself.

use jweft_model::{Detail, Object, Owner, Result, SlotKind, Value};
use rustc_hash::FxHashMap;

use super::Survey;
use crate::{ResourceKind, Supply};

const FLOCK: &str = "jdk.internal.misc.ThreadFlock";

impl Survey<'_> {
    /// `bare_parks` are the threads that may be waiting for a scope.
    pub fn find_owners(&mut self, bare_parks: &[usize]) -> Result<()> {
        self.find_vm_owners()?;
        self.find_readers()?;
        self.find_joined(bare_parks)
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

    /// A read-write lock names its first reader, and counts the holds of the others in a thread-local.
    fn find_readers(&mut self) -> Result<()> {
        let mut counters = FxHashMap::default();
        for index in 0..self.graph.resources.len() {
            let resource = &self.graph.resources[index];
            let Some(lock) = resource.object.filter(|_| resource.read_locked) else {
                continue;
            };
            self.attempt("a lock's readers are missing", |survey| {
                counters.extend(
                    survey
                        .reader
                        .object(lock, "readHolds")?
                        .map(|local| (local, index)),
                );
                if let Some(first) = survey.reader.object(lock, "firstReader")? {
                    let first = survey.thread_index(first)?;
                    survey.graph.resources[index].holders.push(first);
                }
                Ok(())
            })?;
        }
        if counters.is_empty() {
            return Ok(());
        }
        for thread in 0..self.graph.thread_count() {
            self.attempt("a lock's readers may be missing", |survey| {
                survey.find_read_holds(thread, &counters)
            })?;
        }
        for index in counters.into_values() {
            let resource = &mut self.graph.resources[index];
            resource.held_by_unknown = resource.holders.is_empty();
        }
        Ok(())
    }

    fn find_read_holds(
        &mut self,
        thread: usize,
        counters: &FxHashMap<Object, usize>,
    ) -> Result<()> {
        let (reader, heap) = (&self.reader, self.reader.heap);
        let locals = self.graph.thread(thread).object.map(|object| {
            reader
                .library
                .follow(heap, object, &["threadLocals", "table"])
        });
        let Some(table) = locals.transpose()?.flatten() else {
            return Ok(());
        };
        for slot in 0..heap.array(table)?.length {
            if let Some(entry) = heap.element(table, slot)?
                && let Some(&lock) = reader
                    .object(entry, "referent")?
                    .and_then(|local| counters.get(&local))
                && let Some(counter) = reader.object(entry, "value")?
                && reader.number(counter, "count")? > 0
                && self.graph.resources[lock].holders.first() != Some(&thread)
            {
                self.graph.resources[lock].holders.push(thread);
            }
        }
        Ok(())
    }

    /// Joining a virtual thread and closing an executor wait on a private latch; joining a scope parks on nothing.
    fn find_joined(&mut self, bare_parks: &[usize]) -> Result<()> {
        for &thread in bare_parks {
            self.attempt("a wait for a scope may be missing", |survey| {
                survey.link_to_scope(thread)
            })?;
        }
        if !self
            .graph
            .resources
            .iter()
            .any(|resource| matches!(resource.kind, ResourceKind::Latch | ResourceKind::Subtasks))
        {
            return Ok(());
        }
        let mut members: FxHashMap<Object, Vec<usize>> = FxHashMap::default();
        for thread in 0..self.graph.thread_count() {
            let Some(object) = self.graph.thread(thread).object else {
                continue;
            };
            self.attempt("a join may be missing", |survey| {
                if let Some(container) = survey
                    .reader
                    .library
                    .container_of(survey.reader.heap, object)?
                {
                    members.entry(container).or_default().push(thread);
                }
                if survey.graph.thread(thread).is_virtual {
                    survey.explain_latch(object, "termination", ResourceKind::Join, &[thread])?;
                }
                Ok(())
            })?;
        }
        for (container, threads) in members {
            match self.known_resource(container, ResourceKind::Subtasks) {
                // The end of any one subtask may cancel the scope.
                Some(scope) => self.await_ends(scope, Supply::AnyHolder, &threads),
                None => self.attempt("a wait for an executor may be missing", |survey| {
                    survey.explain_latch(
                        container,
                        "terminationSignal",
                        ResourceKind::Subtasks,
                        &threads,
                    )
                })?,
            }
        }
        Ok(())
    }

    /// Links a thread to its innermost scope if it waits for that.
    fn link_to_scope(&mut self, thread: usize) -> Result<()> {
        let scope = self
            .graph
            .thread(thread)
            .object
            .map(|object| self.reader.object(object, "headStackableScopes"));
        let Some(scope) = scope.transpose()?.flatten() else {
            return Ok(());
        };
        let Some(flock) = self.reader.object(scope, "flock")? else {
            return Ok(());
        };
        let joins =
            |class: &str, method: &str| class == FLOCK && matches!(method, "awaitAll" | "close");
        if !self
            .reader
            .is_in(self.graph.trace(self.reader.vm, thread)?, joins)
            || self.reader.optional(flock, "permit")? == Some(Value::Boolean(true))
        {
            return Ok(());
        }
        let (resource, _) = self.resource(scope, ResourceKind::Subtasks)?;
        self.graph.resources[resource].supply = Supply::Free;
        self.link(thread, resource);
        Ok(())
    }

    /// If threads wait on the latch in `keeper`'s field, makes that a wait for the end of `threads`.
    fn explain_latch(
        &mut self,
        keeper: Object,
        field: &'static str,
        kind: ResourceKind,
        threads: &[usize],
    ) -> Result<()> {
        if let Some(latch) = self.reader.object(keeper, field)?
            && let Some(synchronizer) = self.reader.object(latch, "sync")?
            && let Some(index) = self.known_resource(synchronizer, ResourceKind::Latch)
            && self.graph.resources[index].supply == Supply::Signal
        {
            let resource = &mut self.graph.resources[index];
            (resource.kind, resource.object, resource.class) =
                (kind, Some(keeper), self.reader.class_name(keeper)?);
            self.await_ends(index, Supply::AllHolders, threads);
        }
        Ok(())
    }
}
