//! What one thread waits for, without the cost of the whole graph.

use std::rc::Rc;

use jweft_model::{Object, Owner, Result, Thread, Vm, Wait};

use crate::ResourceKind;
use crate::completable::is_waiter_node;
use crate::reader::{Reader, is_parked};

/// What a thread waits for.
#[derive(Clone, Debug)]
pub struct Awaited {
    /// What it is.
    pub kind: ResourceKind,
    /// As [`Resource::object`](crate::Resource::object).
    pub object: Option<Object>,
    /// As [`Resource::class`](crate::Resource::class).
    pub class: Rc<str>,
    /// The id of its owner, where it records one.
    pub owner: Option<i64>,
}

/// What `thread` waits for, in the VM or parked on an object.
pub fn awaited(vm: &dyn Vm, thread: &Thread) -> Result<Option<Awaited>> {
    let reader = Reader::new(vm);
    let id = |owner| match owner {
        Owner::Thread(id) => Some(id),
        Owner::Nobody | Owner::Unknown => None,
    };
    let (kind, object, owner) = match vm.wait(thread)? {
        Some(Wait::ClassInit { class, initializer }) => {
            return Ok(Some(Awaited {
                kind: ResourceKind::ClassInit,
                object: reader.heap.mirror(class)?,
                class: reader.heap.class(class)?.name.clone(),
                owner: id(initializer),
            }));
        }
        Some(Wait::Enter(object)) => (ResourceKind::Monitor, object, id(vm.monitor(object)?.owner)),
        Some(Wait::Notify(object)) => (ResourceKind::Notification, object, None),
        None => {
            let parked = thread.object.filter(|_| is_parked(thread));
            let blocker = parked.map(|object| reader.library.park_blocker(reader.heap, object));
            let Some(blocker) = blocker.transpose()?.flatten() else {
                return Ok(None);
            };
            let owner = reader.object(blocker, "exclusiveOwnerThread")?;
            let owner = owner.map(|owner| reader.library.thread_id(reader.heap, owner));
            let mut object = blocker;
            if is_waiter_node(&reader.class_name(blocker)?)
                && let Some((future, _)) = reader.future_awaited(thread, blocker)?
            {
                object = future;
            }
            (reader.blocker(blocker)?.kind, object, owner.transpose()?)
        }
    };
    Ok(Some(Awaited {
        kind,
        object: Some(object),
        class: reader.class_name(object)?,
        owner,
    }))
}
