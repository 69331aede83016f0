//! The contents of queues. They are read by their shape, a list or an array, which libraries' queues have too.

use jweft_model::{Error, Result};

use crate::{CycleCheck, ObjectRef};

/// The most elements that are read of one queue.
const MOST: usize = 200_000;
/// The fields in which queues keep an array of their elements.
const ARRAYS: [&str; 7] = [
    "items",
    "elements",
    "queue",
    "array",
    "_elements",
    "consumerBuffer",
    "buffer",
];
/// The fields in which they keep their first node, or a node before it.
const HEADS: [&str; 2] = ["head", "first"];
/// The fields in which they count their elements, as a number or an `AtomicInteger`.
const COUNTS: [&str; 3] = ["count", "size", "_size"];

/// A queue or a deque, blocking or not.
#[derive(Clone, Copy)]
pub struct Queue<'a>(pub ObjectRef<'a>);

/// What is in a queue.
#[derive(Default)]
pub struct Contents<'a> {
    /// The elements, in no particular order.
    pub elements: Vec<ObjectRef<'a>>,
    /// Whether there are more than were read.
    pub is_cut: bool,
    /// Why the reading ended early.
    pub damage: Option<Error>,
}

impl<'a> Queue<'a> {
    /// How many elements it holds, if it counts them. [`Queue::contents`] reports a count that can't be true.
    pub fn len(self) -> Result<Option<usize>> {
        if self.miscount()?.is_some() {
            return Ok(None);
        }
        Ok(self.count()?.and_then(|it| usize::try_from(it).ok()))
    }

    fn count(self) -> Result<Option<i64>> {
        for name in COUNTS {
            if let Some(count) = self.inner()?.try_field(name)? {
                return count.number().map(Some);
            }
        }
        Ok(None)
    }

    /// The damage, if it keeps its elements in a fixed array and its count doesn't fit that.
    pub fn miscount(self) -> Result<Option<Error>> {
        let slots = self.0.get("items")?.and_then(|it| it.length().ok());
        Ok(match slots.zip(self.count()?) {
            Some((slots, count)) if !(0..=slots.into()).contains(&count) => Some(Error::corrupt(
                "the queue",
                self.0.object().address(),
                format!("it counts {count} elements in {slots} slots"),
            )),
            _ => None,
        })
    }

    /// How many elements it has room for, if there is a limit.
    pub fn capacity(self) -> Result<Option<usize>> {
        let capacity = match (self.0.get("items")?, self.0.try_field("capacity")?) {
            (Some(items), _) => items.length()?.into(),
            (_, Some(capacity)) => capacity.int()?,
            _ => return Ok(None),
        };
        Ok(usize::try_from(capacity)
            .ok()
            .filter(|&it| it < i32::MAX as usize))
    }

    /// Its elements. Damage ends the reading, and is no error.
    pub fn contents(self) -> Result<Contents<'a>> {
        self.first(MOST)
    }

    /// [`Queue::contents`], up to `most` elements.
    pub fn first(self, most: usize) -> Result<Contents<'a>> {
        let mut contents = Contents::default();
        match self.read(most, &mut contents) {
            Err(error) if error.is_cancelled() => return Err(error),
            read => contents.damage = read.err(),
        }
        Ok(contents)
    }

    /// A `DelayQueue` wraps a `PriorityQueue`.
    fn inner(self) -> Result<ObjectRef<'a>> {
        let inner = self.0.get("q")?;
        Ok(inner.unwrap_or(self.0))
    }

    fn read(self, most: usize, contents: &mut Contents<'a>) -> Result<()> {
        let queue = self.inner()?;
        for name in ARRAYS {
            if let Some(array) = queue.get(name)?.filter(|it| it.length().is_ok()) {
                for element in array.elements()? {
                    contents.is_cut = contents.elements.len() == most;
                    if contents.is_cut {
                        break;
                    }
                    contents.elements.extend(element?);
                }
                return self.miscount()?.map_or(Ok(()), Err);
            }
        }
        let (mut next, mut cycle) = (
            queue.get(HEADS[0])?.or(queue.get(HEADS[1])?),
            CycleCheck::default(),
        );
        let first = next;
        while let Some(node) = next {
            contents.is_cut = contents.elements.len() == most;
            if contents.is_cut {
                break;
            }
            if cycle.has_returned(node.object()) {
                return Err(Error::corrupt(
                    "the queue",
                    self.0.object().address(),
                    "its links form a cycle",
                ));
            }
            contents.elements.extend(node.get("item")?);
            // A node that is being taken off the front links to itself.
            next = node
                .get("next")?
                .filter(|&it| it != node || Some(node) != first);
        }
        Ok(())
    }
}
