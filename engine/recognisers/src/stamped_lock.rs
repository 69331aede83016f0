//! `StampedLock`, which records no owner.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::ResourceKind;

use crate::recogniser::{Holders, Recogniser, Waiter};

pub struct StampedLock;

impl Recogniser for StampedLock {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == "java.util.concurrent.locks.StampedLock"
            && method.name.starts_with("acquire")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<(ResourceKind, ObjectRef<'a>)>> {
        Ok(waiter.blocker.map(|lock| (ResourceKind::StampedLock, lock)))
    }

    fn holders(&self, _lock: ObjectRef) -> Result<Holders> {
        Ok(Holders::Unknown)
    }
}
