//! The queue of an `AbstractQueuedSynchronizer`, in the form that it has had since JDK 14 and in the older one.

use jweft_model::{Class, Error, Object, Result, limits};

use crate::reader::Reader;

/// Set in a node's `status` until the thread is signalled.
const WAITING: i64 = 1;
/// Before JDK 14, the `waitStatus` of the node in front until the thread is signalled.
const SIGNAL: i64 = -1;

/// A thread's place in a queue.
#[derive(Clone, Copy)]
pub struct Place {
    pub node: Object,
    pub thread: Object,
}

/// The threads that wait for a synchronizer.
#[derive(Default)]
pub struct Queue {
    /// The last to arrive comes first.
    pub places: Vec<Place>,
    /// Why the walk didn't reach the head.
    pub damage: Option<Error>,
}

/// Where one class of node keeps its thread and its backward link.
#[derive(Clone, Copy)]
struct NodeLayout {
    class: Class,
    thread: u32,
    previous: u32,
}

impl Reader<'_> {
    /// Walks from the tail, as the synchronizer does: only the backward links are always whole.
    pub fn queue(&self, synchronizer: Object) -> Result<Queue> {
        let mut places = Vec::new();
        match self.walk_queue(synchronizer, &mut places) {
            Err(error) if error.is_cancelled() => Err(error),
            walked => Ok(Queue {
                places,
                damage: walked.err(),
            }),
        }
    }

    fn walk_queue(&self, synchronizer: Object, places: &mut Vec<Place>) -> Result<()> {
        let corrupt =
            |detail| Error::corrupt("the queue of the lock", synchronizer.address(), detail);
        let head = self.object(synchronizer, "head")?;
        let mut next = self.object(synchronizer, "tail")?;
        let mut layouts = Vec::new();
        // A node is kept at each power of two, so a cycle comes back to one without a set of them all.
        let (mut kept, mut steps) = (None, 0_usize);
        while let Some(node) = next.filter(|&node| Some(node) != head) {
            steps += 1;
            if kept == Some(node) || steps > limits::LIST_LENGTH {
                return Err(corrupt("its links form a cycle"));
            } else if steps.is_power_of_two() {
                kept = Some(node);
            }
            let layout = self.node_layout(node, &mut layouts)?;
            let waiter = self.heap.reference(node, layout.thread)?;
            next = self.heap.reference(node, layout.previous)?;
            // A thread that has won cuts its backward link just before it becomes the head.
            let has_won = || {
                Ok::<_, Error>(
                    head.map(|head| self.object(head, "next")).transpose()? == Some(Some(node)),
                )
            };
            if next.is_none() && !has_won()? {
                return Err(corrupt("its links end before its head"));
            }
            // A cancelled node has no thread.
            places.extend(waiter.map(|thread| Place { node, thread }));
        }
        Ok(())
    }

    fn node_layout(&self, node: Object, known: &mut Vec<NodeLayout>) -> Result<NodeLayout> {
        let class = self.heap.class_of(node)?;
        if let Some(&layout) = known.iter().find(|layout| layout.class == class) {
            return Ok(layout);
        }
        let name = self.class_name(node)?;
        let offset = |field| self.offset(Some(class), field);
        match (offset("waiter")?.or(offset("thread")?), offset("prev")?) {
            (Some(thread), Some(previous)) if name.starts_with("java.util.concurrent.locks.") => {
                known.push(NodeLayout {
                    class,
                    thread,
                    previous,
                });
                Ok(NodeLayout {
                    class,
                    thread,
                    previous,
                })
            }
            _ => Err(Error::corrupt(
                "the queue's node",
                node.address(),
                format!("it is a {name}"),
            )),
        }
    }

    /// Whether the thread would share the synchronizer, as a reader does.
    pub fn is_shared(&self, place: Place) -> Result<bool> {
        Ok(match self.optional(place.node, "waitStatus")? {
            Some(_) => self.object(place.node, "nextWaiter")?.is_some(),
            None => self.class_name(place.node)?.ends_with("$SharedNode"),
        })
    }

    /// Whether a release has picked this thread to wake.
    pub fn is_signalled(&self, place: Place) -> Result<bool> {
        if self.optional(place.node, "status")?.is_some() {
            return Ok(self.number(place.node, "status")? & WAITING == 0);
        }
        match self.object(place.node, "prev")? {
            Some(ahead) => Ok(self.number(ahead, "waitStatus")? != SIGNAL),
            None => Ok(true),
        }
    }
}
