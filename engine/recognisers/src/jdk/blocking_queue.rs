//! The blocking queues of `java.util.concurrent`.

use jweft_classlib::{ObjectRef, Queue};
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind};

use crate::recogniser::{Found, Recogniser, Waiter};

const CLASSES: [&str; 7] = [
    "java.util.concurrent.ArrayBlockingQueue",
    "java.util.concurrent.DelayQueue",
    "java.util.concurrent.LinkedBlockingDeque",
    "java.util.concurrent.LinkedBlockingQueue",
    "java.util.concurrent.LinkedTransferQueue",
    "java.util.concurrent.PriorityBlockingQueue",
    "java.util.concurrent.SynchronousQueue",
];

pub struct BlockingQueue;

fn action(method: &Method) -> Option<Action> {
    let is = |names: &[&str]| names.iter().any(|name| method.name.starts_with(name));
    if !CLASSES.contains(&&*method.class) {
        None
    } else if is(&["put", "offer", "transfer", "tryTransfer"]) {
        Some(Action::Put)
    } else {
        is(&["take", "poll"]).then_some(Action::Take)
    }
}

/// Whether a thread waits for room in one of these queues.
pub fn is_putting(waiter: &Waiter) -> bool {
    waiter
        .methods()
        .any(|method| action(&method) == Some(Action::Put))
}

/// Adds a queue's figures.
pub fn count_elements(queue: ObjectRef, facts: &mut Facts) -> Result<()> {
    (facts.queued, facts.capacity) = (Queue(queue).len()?, Queue(queue).capacity()?);
    Queue(queue).miscount()?.map_or(Ok(()), Err)
}

impl Recogniser for BlockingQueue {
    fn knows(&self, method: &Method) -> bool {
        action(method).is_some()
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let action = waiter.method().and_then(|method| action(&method));
        Ok(waiter
            .find(&CLASSES)?
            .map(|queue| Found::Object(ResourceKind::Queue, queue, action)))
    }

    fn facts(&self, queue: ObjectRef, facts: &mut Facts) -> Result<()> {
        count_elements(queue, facts)
    }
}
