//! An `AbstractQueuedSynchronizer`, in the form that it has had since JDK 14 and in the older one.

use jweft_model::{Class, Error, Object, Result, Value};

use crate::{CycleCheck, ObjectRef, offset};

/// Set in a node's `status` until the thread is signalled.
const WAITING: i64 = 1;
/// Before JDK 14, the `waitStatus` of the node in front until the thread is signalled.
const SIGNAL: i64 = -1;

/// The synchronizer of a lock, a semaphore or a latch.
#[derive(Clone, Copy)]
pub struct Synchronizer<'a>(pub ObjectRef<'a>);

/// A thread's place in a synchronizer's queue.
#[derive(Clone, Copy)]
pub struct QueueNode<'a> {
    node: ObjectRef<'a>,
    /// The `java.lang.Thread` that waits.
    pub thread: Object,
}

/// The threads that wait for a synchronizer.
pub struct WaitQueue<'a> {
    /// The last to arrive comes first.
    pub nodes: Vec<QueueNode<'a>>,
    /// Why the walk didn't reach the head.
    pub damage: Option<Error>,
}

/// Where one class of node keeps its thread and its backward link. A queue may have a million nodes.
#[derive(Clone, Copy)]
struct NodeLayout {
    class: Class,
    thread: u32,
    previous: u32,
}

impl<'a> Synchronizer<'a> {
    /// The class that all synchronizers extend.
    pub const CLASS: &'static str = "java.util.concurrent.locks.AbstractOwnableSynchronizer";

    /// The synchronizer of the lock that a `Condition` belongs to.
    pub fn of_condition(condition: ObjectRef<'a>) -> Result<Option<Self>> {
        Ok(condition.get("this$0")?.map(Self))
    }

    /// Its state: zero for a free lock or an open latch, and a semaphore's permits.
    pub fn state(self) -> Result<i64> {
        self.0.field("state")?.int()
    }

    /// The thread that holds it exclusively.
    pub fn owner(self) -> Result<Option<Object>> {
        Ok(self.0.get("exclusiveOwnerThread")?.map(ObjectRef::object))
    }

    /// Walks from the tail, as the synchronizer does: only the backward links are always whole.
    pub fn queue(self) -> Result<WaitQueue<'a>> {
        let mut nodes = Vec::new();
        match self.walk_queue(&mut nodes) {
            Err(error) if error.is_cancelled() => Err(error),
            walked => Ok(WaitQueue {
                nodes,
                damage: walked.err(),
            }),
        }
    }

    fn walk_queue(self, nodes: &mut Vec<QueueNode<'a>>) -> Result<()> {
        let corrupt = |why| Error::corrupt("the queue of the lock", self.0.object().address(), why);
        let (objects, head) = (self.0.objects(), self.0.get("head")?);
        let (mut next, mut layouts, mut cycle) =
            (self.0.get("tail")?, Vec::new(), CycleCheck::default());
        while let Some(node) = next.filter(|&node| Some(node) != head) {
            if cycle.has_returned(node.object()) {
                return Err(corrupt("its links form a cycle"));
            }
            let layout = NodeLayout::of(node, &mut layouts)?;
            let waiter = objects.heap.reference(node.object(), layout.thread)?;
            let previous = objects.heap.reference(node.object(), layout.previous)?;
            next = previous.map(|previous| objects.at(previous));
            // A thread that has won cuts its backward link just before it becomes the head.
            if next.is_none() && head.map(|head| head.get("next")).transpose()? != Some(Some(node))
            {
                return Err(corrupt("its links end before its head"));
            }
            // A cancelled node has no thread.
            nodes.extend(waiter.map(|thread| QueueNode { node, thread }));
        }
        Ok(())
    }
}

impl NodeLayout {
    fn of(node: ObjectRef, known: &mut Vec<Self>) -> Result<Self> {
        let class = node.class()?;
        if let Some(&layout) = known.iter().find(|layout| layout.class == class) {
            return Ok(layout);
        }
        let name = node.class_name()?;
        let offset = |field| offset(node.objects().heap, class, field);
        match (offset("waiter")?.or(offset("thread")?), offset("prev")?) {
            (Some(thread), Some(previous)) if name.starts_with("java.util.concurrent.locks.") => {
                let layout = Self {
                    class,
                    thread,
                    previous,
                };
                known.push(layout);
                Ok(layout)
            }
            _ => Err(Error::corrupt(
                "the queue's node",
                node.object().address(),
                format!("it is a {name}"),
            )),
        }
    }
}

impl QueueNode<'_> {
    /// Whether the thread would share the synchronizer, as a reader does.
    pub fn is_shared(self) -> Result<bool> {
        Ok(match self.node.try_field("waitStatus")? {
            Some(_) => self.node.get("nextWaiter")?.is_some(),
            None => self.node.class_name()?.ends_with("$SharedNode"),
        })
    }

    /// Whether a release has picked this thread to wake.
    pub fn is_signalled(self) -> Result<bool> {
        if let Some(status) = self.node.try_field("status")? {
            return Ok(status.int()? & WAITING == 0);
        }
        match self.node.get("prev")? {
            Some(ahead) => Ok(ahead.field("waitStatus")?.int()? != SIGNAL),
            None => Ok(true),
        }
    }
}

/// The synchronizer of a `ReentrantReadWriteLock`.
///
/// It names its first reader, and counts the holds of each other one in a thread-local.
#[derive(Clone, Copy)]
pub struct ReadWriteLock<'a>(pub ObjectRef<'a>);

impl ReadWriteLock<'_> {
    /// The read holds of all threads together.
    pub fn read_holds(self) -> Result<i64> {
        // The upper half of the state counts them. The state is a long since JDK 25.
        let state = self.0.field("state")?;
        match state.value() {
            Value::Int(state) => Ok(i64::from(state as u32 >> 16)),
            _ => Ok(state.int()? >> 32),
        }
    }

    /// The first reader, with its holds.
    pub fn first_reader(self) -> Result<Option<(Object, i64)>> {
        let holds = self.0.field("firstReaderHoldCount")?.int()?;
        Ok(self.0.get("firstReader")?.map(|it| (it.object(), holds)))
    }

    /// The id of the last reader to arrive, if that still has a hold.
    pub fn last_reader(self) -> Result<Option<i64>> {
        match self.0.get("cachedHoldCounter")? {
            Some(counter) if Self::holds_in(counter)? > 0 => counter.field("tid")?.int().map(Some),
            _ => Ok(None),
        }
    }

    /// The `ThreadLocal` in which the other readers count their holds.
    pub fn hold_counters(self) -> Result<Option<Object>> {
        Ok(self.0.get("readHolds")?.map(ObjectRef::object))
    }

    /// The holds in one thread's value of that `ThreadLocal`.
    pub fn holds_in(counter: ObjectRef) -> Result<i64> {
        counter.field("count")?.int()
    }
}
