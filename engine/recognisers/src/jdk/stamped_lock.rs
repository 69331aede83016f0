//! `StampedLock`, which records no owner.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::ResourceKind;

use crate::recogniser::{Found, Holders, Recogniser, Waiter};

/// The bits of its state that count readers and mark a writer.
const HELD: i64 = 0xff;

pub struct StampedLock;

impl Recogniser for StampedLock {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == "java.util.concurrent.locks.StampedLock"
            && method.name.starts_with("acquire")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .blocker
            .map(|lock| Found::Object(ResourceKind::StampedLock, lock, None)))
    }

    fn holders(&self, lock: ObjectRef) -> Result<Holders> {
        let is_held = lock.field("state")?.int()? & HELD != 0;
        Ok(if is_held {
            Holders::Unknown
        } else {
            Holders::Nobody
        })
    }
}
