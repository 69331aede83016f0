//! The queue of an `AbstractQueuedSynchronizer`, in the form that it has had since JDK 14 and in the older one.

use jweft_model::{Error, Object, Result, limits};
use rustc_hash::FxHashSet;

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
        let mut seen = FxHashSet::default();
        while let Some(node) = next.filter(|&node| Some(node) != head) {
            if !seen.insert(node) || seen.len() > limits::LIST_LENGTH {
                return Err(corrupt("its links form a cycle"));
            }
            let waiter = match self.optional(node, "waiter")? {
                Some(waiter) => waiter,
                None => self.library.get(self.heap, node, "thread")?,
            };
            next = self.library.get(self.heap, node, "prev")?.object();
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
            places.extend(waiter.object().map(|thread| Place { node, thread }));
        }
        Ok(())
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
