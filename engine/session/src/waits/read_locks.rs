//! Finds who holds a `ReentrantReadWriteLock` for reading.
//!
//! A thread that ends loses its thread-locals, so its holds show only as a surplus in the lock's total.

use jweft_classlib::ReadWriteLock;
use jweft_model::{Object, Result, State, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;

/// A lock that is held for reading.
struct ReadLock<'a> {
    lock: ReadWriteLock<'a>,
    resource: usize,
    /// The holds that no thread has been found to have.
    unclaimed: i64,
}

impl<'a> GraphBuilder<'a> {
    pub fn find_readers(&mut self) -> Result<()> {
        // Each lock, by the thread-local that counts its readers' holds.
        let mut locks = FxHashMap::default();
        for index in 0..self.graph.resources.len() {
            let resource = &self.graph.resources[index];
            if let Some(object) = resource.key.object().filter(|_| resource.read_locked) {
                self.attempt("a lock's readers are missing", |it| {
                    let read = it.read_lock(ReadWriteLock(it.objects.at(object)), index)?;
                    locks.extend(read.lock.hold_counters()?.map(|counters| (counters, read)));
                    Ok(())
                })?;
            }
        }
        if locks.is_empty() {
            return Ok(());
        }
        for thread in 0..self.graph.thread_count() {
            self.attempt("a lock's readers may be missing", |it| {
                it.find_read_holds(thread, &mut locks)
            })?;
        }
        let mut locks = Vec::from_iter(locks.into_values());
        locks.sort_by_key(|lock| lock.resource);
        self.attempt("a reader that has ended may be missing", |it| {
            it.find_ended_readers(&locks)
        })?;
        for lock in locks {
            let resource = &mut self.graph.resources[lock.resource];
            resource.held_by_unknown = resource.holders.is_empty();
        }
        Ok(())
    }

    fn read_lock(&mut self, lock: ReadWriteLock<'a>, resource: usize) -> Result<ReadLock<'a>> {
        let mut unclaimed = lock.read_holds()?;
        if let Some((first, holds)) = lock.first_reader()? {
            let first = self.thread_index(first)?;
            self.graph.resources[resource].holders.push(first);
            unclaimed -= holds;
        }
        Ok(ReadLock {
            lock,
            resource,
            unclaimed,
        })
    }

    fn find_read_holds(
        &mut self,
        thread: usize,
        locks: &mut FxHashMap<Object, ReadLock>,
    ) -> Result<()> {
        for (local, counter) in self.objects.locals_of(self.graph.thread(thread))? {
            if let Some(lock) = locks.get_mut(&local)
                && let count @ 1.. = ReadWriteLock::holds_in(counter)?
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
        if locks.iter().all(|lock| lock.unclaimed <= 0) || self.warnings.has_gaps() {
            return Ok(());
        }
        // The total and a thread's own count change one after the other, so each thread inside a lock's code may
        // account for one hold.
        let threads = 0..self.graph.thread_count();
        let in_transit =
            (threads.clone().filter(|&it| self.may_be_in_lock_code(it))).count() as i64;
        let alive = threads.filter(|&it| self.graph.is_alive(it));
        let alive = FxHashSet::from_iter(alive.filter_map(|it| self.graph.thread(it).id));
        for read in locks.iter().filter(|lock| lock.unclaimed > 0) {
            let id = read.lock.last_reader()?.filter(|id| !alive.contains(id));
            if id.is_none() && read.unclaimed <= in_transit {
                self.graph.resources[read.resource].may_be_leaked = true;
                continue;
            }
            let ended = self.graph.add_thread(Thread {
                id,
                state: Some(State::Terminated),
                ..Thread::default()
            });
            self.graph.resources[read.resource].holders.push(ended);
        }
        Ok(())
    }
}
