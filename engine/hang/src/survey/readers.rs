//! Finds who holds a `ReentrantReadWriteLock` for reading.
//!
//! The lock names its first reader, and counts the holds of each other one in a thread-local. A thread that ends loses
//! its thread-locals, so its holds show only as a surplus in the lock's total.

use jweft_model::{Object, Result, Severity, State, Thread, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Survey;

/// A lock that is held for reading.
struct ReadLock {
    object: Object,
    resource: usize,
    /// The holds that no thread has been found to have.
    unclaimed: i64,
}

impl Survey<'_> {
    pub fn find_readers(&mut self) -> Result<()> {
        // Each lock, by the thread-local that counts its readers' holds.
        let mut locks = FxHashMap::default();
        for index in 0..self.graph.resources.len() {
            let resource = &self.graph.resources[index];
            if let Some(object) = resource.object.filter(|_| resource.read_locked) {
                self.attempt("a lock's readers are missing", |survey| {
                    let lock = survey.read_lock(object, index)?;
                    let counter = survey.reader.object(object, "readHolds")?;
                    locks.extend(counter.map(|counter| (counter, lock)));
                    Ok(())
                })?;
            }
        }
        if locks.is_empty() {
            return Ok(());
        }
        for thread in 0..self.graph.thread_count() {
            self.attempt("a lock's readers may be missing", |survey| {
                survey.find_read_holds(thread, &mut locks)
            })?;
        }
        let mut locks = Vec::from_iter(locks.into_values());
        locks.sort_by_key(|lock| lock.resource);
        self.attempt("a reader that has ended may be missing", |survey| {
            survey.find_ended_readers(&locks)
        })?;
        for lock in locks {
            let resource = &mut self.graph.resources[lock.resource];
            resource.held_by_unknown = resource.holders.is_empty();
        }
        Ok(())
    }

    fn read_lock(&mut self, object: Object, resource: usize) -> Result<ReadLock> {
        // The upper half of the state counts the read holds. The state is a long since JDK 25.
        let mut unclaimed = match self.reader.optional(object, "state")? {
            Some(Value::Int(state)) => i64::from(state as u32 >> 16),
            _ => self.reader.number(object, "state")? >> 32,
        };
        if let Some(first) = self.reader.object(object, "firstReader")? {
            let first = self.thread_index(first)?;
            self.graph.resources[resource].holders.push(first);
            unclaimed -= self.reader.number(object, "firstReaderHoldCount")?;
        }
        Ok(ReadLock {
            object,
            resource,
            unclaimed,
        })
    }

    fn find_read_holds(
        &mut self,
        thread: usize,
        locks: &mut FxHashMap<Object, ReadLock>,
    ) -> Result<()> {
        let (reader, heap) = (&self.reader, self.reader.heap);
        let locals = reader.of_thread(self.graph.thread(thread), |fields| fields.locals)?;
        let table = locals.map(|locals| reader.object(locals, "table"));
        let Some(table) = table.transpose()?.flatten() else {
            return Ok(());
        };
        for slot in 0..heap.array(table)?.length {
            if let Some(entry) = heap.element(table, slot)?
                && let Some(local) = reader.object(entry, "referent")?
                && let Some(lock) = locks.get_mut(&local)
                && let Some(counter) = reader.object(entry, "value")?
                && let count @ 1.. = reader.number(counter, "count")?
            {
                lock.unclaimed = lock.unclaimed.saturating_sub(count);
                let holders = &mut self.graph.resources[lock.resource].holders;
                if holders.first() != Some(&thread) {
                    holders.push(thread);
                }
            }
        }
        Ok(())
    }

    /// Gives each lock with a surplus of holds a holder that stands for the threads that ended with them.
    fn find_ended_readers(&mut self, locks: &[ReadLock]) -> Result<()> {
        // The surplus may belong to a thread that could not be read.
        if locks.iter().all(|lock| lock.unclaimed <= 0) || self.has_gaps() {
            return Ok(());
        }
        // The total and a thread's own count change one after the other, so each thread inside a lock's code may
        // account for one hold.
        let mut in_transit = 0;
        let mut alive = FxHashSet::default();
        for index in 0..self.graph.thread_count() {
            in_transit += i64::from(self.may_be_in_lock_code(index)?);
            if self.graph.is_alive(index) {
                alive.extend(self.graph.thread(index).id);
            }
        }
        for lock in locks.iter().filter(|lock| lock.unclaimed > 0) {
            let id = self.last_reader(lock.object)?;
            let id = id.filter(|id| !alive.contains(id));
            if id.is_none() && lock.unclaimed <= in_transit {
                self.graph.resources[lock.resource].may_be_leaked = true;
                continue;
            }
            let ended = self.graph.add_thread(Thread {
                id,
                state: Some(State::Terminated),
                ..Thread::default()
            });
            self.graph.resources[lock.resource].holders.push(ended);
        }
        Ok(())
    }

    /// The id of the last reader to arrive, if that still has a hold.
    fn last_reader(&self, lock: Object) -> Result<Option<i64>> {
        match self.reader.object(lock, "cachedHoldCounter")? {
            Some(counter) if self.reader.number(counter, "count")? > 0 => {
                self.reader.number(counter, "tid").map(Some)
            }
            _ => Ok(None),
        }
    }

    fn has_gaps(&self) -> bool {
        let warnings = self.reader.heap.warnings();
        let all = warnings.take();
        let has_gaps = all.iter().any(|it| it.severity == Severity::Gap);
        all.into_iter().for_each(|warning| warnings.push(warning));
        has_gaps
    }
}
