//! What a synchronizer's waiters depend on: its owner, and the first in its queue.

use jweft_model::{FrameKind, Object, Result, State};

use super::Survey;
use crate::synchronizer::Place;
use crate::{ResourceKind, Supply};

/// The first thread in a queue.
#[derive(Clone, Copy)]
struct Front {
    /// Whether it would share the synchronizer, as a reader does.
    shares: bool,
    /// Whether it sleeps, with or without a time limit.
    sleeps: bool,
    /// Whether it sleeps until a release wakes it.
    is_patient: bool,
}

impl Survey<'_> {
    pub fn read_synchronizer(&mut self, synchronizer: Object, has_conditions: bool) -> Result<()> {
        let kind = self.reader.blocker(synchronizer)?.kind;
        let queue = self.reader.queue(synchronizer)?;
        if let Some(damage) = &queue.damage {
            self.reader.heap.warnings().gap(format!(
                "the order of a lock's waiters is unknown: {damage}"
            ));
        }
        if queue.places.is_empty() && self.known_resource(synchronizer, kind).is_none() {
            return Ok(());
        }
        let (index, _) = self.resource(synchronizer, kind)?;
        // Until its owner has been read.
        self.graph.resources[index].held_by_unknown = kind.is_lock();
        if has_conditions || kind == ResourceKind::ReadWriteLock {
            self.attempt("some of a lock's waiters are missing", |survey| {
                queue
                    .places
                    .iter()
                    .try_for_each(|&place| survey.enqueue(place, index, kind))
            })?;
        }
        let front = queue.places.last().filter(|_| queue.damage.is_none());
        let front = front
            .map(|&place| self.read_front(place, index))
            .transpose();
        let front = self
            .reader
            .heap
            .warnings()
            .survive("the first in a lock's queue is unknown", front)?
            .flatten();
        let (front_shares, front_is_patient) =
            front.map_or((false, false), |front| (front.shares, front.is_patient));

        let is_clear = self.reader.number(synchronizer, "state")? == 0;
        let owner = self.reader.object(synchronizer, "exclusiveOwnerThread")?;
        let owner = owner.map(|owner| self.thread_index(owner)).transpose()?;
        let resource = &mut self.graph.resources[index];
        resource.held_by_unknown = false;
        // Of an application's own synchronizer, only the way in which it is taken tells that it is a lock.
        if kind == ResourceKind::Park && (owner.is_some() || front.is_some() && !front_shares) {
            resource.kind = ResourceKind::Lock;
        }
        let has_owners = matches!(
            resource.kind,
            ResourceKind::Lock | ResourceKind::ReadWriteLock
        );
        resource.supply = match owner {
            _ if is_clear && (has_owners || kind == ResourceKind::Latch) => {
                if front_is_patient {
                    Supply::Forgotten
                } else {
                    Supply::Free
                }
            }
            Some(owner) => {
                resource.holders.push(owner);
                if kind == ResourceKind::Park {
                    Supply::NominalHolder
                } else {
                    Supply::AllHolders
                }
            }
            None if kind == ResourceKind::ReadWriteLock => {
                resource.read_locked = true;
                // Readers wait only behind a writer, so all go on if the front is a reader or is awake.
                if front.is_some_and(|front| front.sleeps && !front.shares) {
                    Supply::AllHolders
                } else {
                    Supply::Free
                }
            }
            None => {
                resource.held_by_unknown = has_owners;
                // A ReentrantLock is without its owner only for an instant, while it changes hands.
                if resource.front_woken || kind == ResourceKind::Lock {
                    Supply::Free
                } else {
                    Supply::Signal
                }
            }
        };
        Ok(())
    }

    fn read_front(&mut self, place: Place, lock: usize) -> Result<Front> {
        let thread = self.thread_index(place.thread)?;
        let woken = self.is_woken(thread, place)?;
        let resource = &mut self.graph.resources[lock];
        (resource.front, resource.front_woken) = (Some(thread), woken);
        let edge = &mut self.graph.edges[thread];
        edge.take_if(|edge| woken && edge.resource == lock);
        Ok(Front {
            shares: self.reader.is_shared(place)?,
            sleeps: edge.is_some_and(|edge| edge.resource == lock),
            is_patient: edge.is_some_and(|edge| edge.resource == lock && !edge.timed),
        })
    }

    /// A signalled thread has moved to the lock's queue, though its blocker is still the condition.
    fn enqueue(&mut self, place: Place, lock: usize, kind: ResourceKind) -> Result<()> {
        let thread = self.thread_index(place.thread)?;
        let Some(edge) = &mut self.graph.edges[thread] else {
            return Ok(());
        };
        if self.graph.resources[edge.resource].kind == ResourceKind::Condition {
            edge.resource = lock;
        }
        edge.shared = kind == ResourceKind::ReadWriteLock && self.reader.is_shared(place)?;
        Ok(())
    }

    /// A platform thread's permit lies in the VM, so its node has to tell.
    fn is_woken(&self, thread: usize, place: Place) -> Result<bool> {
        let thread = self.graph.thread(thread);
        Ok(!self.reader.sleeps(thread)?
            || thread.continuation.is_none() && self.reader.is_signalled(place)?)
    }

    /// A lock is free for a moment before its next taker is woken, so no thread may be in the middle of that.
    pub fn excuse_late_wakeups(&mut self) -> Result<()> {
        if self
            .graph
            .resources
            .iter()
            .all(|resource| resource.supply != Supply::Forgotten)
        {
            return Ok(());
        }
        for index in 0..self.graph.thread_count() {
            if self.may_be_in_lock_code(index)? {
                let resources = self.graph.resources.iter_mut();
                resources
                    .filter(|resource| resource.supply == Supply::Forgotten)
                    .for_each(|resource| resource.supply = Supply::Free);
                break;
            }
        }
        Ok(())
    }

    /// Whether a thread may be in the middle of taking or releasing a lock.
    pub fn may_be_in_lock_code(&mut self, index: usize) -> Result<bool> {
        let thread = self.graph.thread(index);
        let at_work = matches!(thread.state, Some(State::Runnable | State::Blocked));
        if !at_work || thread.on_os.is_none() {
            return Ok(false);
        }
        let (thread, stacks) = (
            self.graph.trace(self.reader.vm, index)?,
            self.reader.vm.stacks(),
        );
        // A release may be inlined into compiled code whose exact place is unknown.
        let is_vague = thread.stack.is_none_or(|stack| {
            let top = stacks.frames(stack).next().map(|frame| stacks.frame(frame));
            stacks.end(stack).error().is_some()
                || top.is_some_and(|top| top.approximate && top.kind != FrameKind::Interpreted)
        });
        Ok(is_vague
            || self.reader.is_in(thread, |class, _| {
                class.starts_with("java.util.concurrent.locks.")
            }))
    }
}
