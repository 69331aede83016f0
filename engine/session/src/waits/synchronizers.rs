//! What a synchronizer's waiters depend on: its owner, and the first in its queue.

use jweft_classlib::{QueueNode, Synchronizer};
use jweft_model::{FrameKind, Result, State};
use jweft_snapshot::{ResourceKind, Supply, Wait};

use super::GraphBuilder;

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

impl GraphBuilder<'_> {
    pub fn read_synchronizer(
        &mut self,
        synchronizer: Synchronizer,
        has_conditions: bool,
    ) -> Result<()> {
        let object = synchronizer.0.object();
        let (kind, _) = self.reader.kind_of_blocker(object)?;
        let queue = synchronizer.queue()?;
        if let Some(damage) = &queue.damage {
            (self.warnings).gap(format!(
                "the order of a lock's waiters is unknown: {damage}"
            ));
        }
        if queue.nodes.is_empty() && self.known_resource(object, kind).is_none() {
            return Ok(());
        }
        let (index, _) = self.resource(object, kind)?;
        // Until its owner has been read.
        self.graph.resources[index].held_by_unknown = kind.is_lock();
        if has_conditions || kind == ResourceKind::ReadWriteLock {
            self.attempt("some of a lock's waiters are missing", |it| {
                (queue.nodes.iter()).try_for_each(|&node| it.enqueue(node, index, kind))
            })?;
        }
        let front = queue.nodes.last().filter(|_| queue.damage.is_none());
        let front = front.map(|&node| self.read_front(node, index)).transpose();
        let front = (self
            .warnings
            .survive("the first in a lock's queue is unknown", front)?)
        .flatten();

        let is_clear = synchronizer.state()? == 0;
        let owner = synchronizer
            .owner()?
            .map(|owner| self.thread_index(owner))
            .transpose()?;
        let resource = &mut self.graph.resources[index];
        resource.held_by_unknown = false;
        if kind == ResourceKind::Latch {
            resource.facts_mut().remaining = usize::try_from(synchronizer.state()?).ok();
        }
        // Of an application's own synchronizer, only the way in which it is taken tells that it is a lock.
        if kind == ResourceKind::Park && (owner.is_some() || front.is_some_and(|it| !it.shares)) {
            resource.kind = ResourceKind::Lock;
        }
        let has_owners = matches!(
            resource.kind,
            ResourceKind::Lock | ResourceKind::ReadWriteLock
        );
        resource.supply = match owner {
            _ if is_clear && (has_owners || kind == ResourceKind::Latch) => {
                if front.is_some_and(|front| front.is_patient) {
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

    fn read_front(&mut self, node: QueueNode, lock: usize) -> Result<Front> {
        let index = self.thread_index(node.thread)?;
        let thread = self.graph.thread(index);
        // A platform thread's permit lies in the VM, so its node has to tell.
        let woken = !self.objects.is_asleep(thread)?
            || thread.continuation.is_none() && node.is_signalled()?;
        let resource = &mut self.graph.resources[lock];
        (resource.front, resource.front_woken) = (Some(index), woken);
        if woken {
            self.unlink(index, lock);
        }
        let edge = self.graph.edge(index).filter(|edge| edge.resource == lock);
        Ok(Front {
            shares: node.is_shared()?,
            sleeps: edge.is_some(),
            is_patient: edge.is_some_and(|edge| !edge.timed),
        })
    }

    /// A signalled thread has moved to the lock's queue, though its blocker is still the condition.
    fn enqueue(&mut self, node: QueueNode, lock: usize, kind: ResourceKind) -> Result<()> {
        let thread = self.thread_index(node.thread)?;
        let Wait::On(edge) = &mut self.graph.waits[thread] else {
            return Ok(());
        };
        if self.graph.resources[edge.resource].kind != ResourceKind::Carriers {
            edge.resource = lock;
        }
        edge.shared = kind == ResourceKind::ReadWriteLock && node.is_shared()?;
        Ok(())
    }

    /// A lock is free for a moment before its next taker is woken, so no thread may be in the middle of that.
    pub fn excuse_late_wakeups(&mut self) {
        if (self.graph.resources.iter()).any(|resource| resource.supply == Supply::Forgotten)
            && (0..self.graph.thread_count()).any(|thread| self.may_be_in_lock_code(thread))
        {
            (self.graph.resources.iter_mut())
                .filter(|resource| resource.supply == Supply::Forgotten)
                .for_each(|resource| resource.supply = Supply::Free);
        }
    }

    /// Whether a thread may be in the middle of taking or releasing a lock.
    pub fn may_be_in_lock_code(&self, index: usize) -> bool {
        let (thread, stacks) = (self.graph.thread(index), self.vm.stacks());
        if !matches!(thread.state, Some(State::Runnable | State::Blocked)) || thread.on_os.is_none()
        {
            return false;
        }
        // A release may be inlined into compiled code whose exact place is unknown.
        let is_vague = thread.stack.is_none_or(|stack| {
            let top = stacks.frames(stack).next().map(|frame| stacks.frame(frame));
            stacks.end(stack).error().is_some()
                || top.is_some_and(|top| top.approximate && top.kind != FrameKind::Interpreted)
        });
        is_vague
            || self.is_in(index, |method| {
                method.class.starts_with("java.util.concurrent.locks.")
            })
    }
}
