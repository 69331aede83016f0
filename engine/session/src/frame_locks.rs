//! The locks that the frames of one stack hold and wait for.

use std::rc::Rc;

use jweft_classlib::CompletableFuture;
use jweft_model::{Object, Owner, Result, SlotKind, Thread, Walk};
use jweft_snapshot::{Facts, ResourceKind};

use crate::Session;
use crate::awaited::{WaitReader, Wanted};
use crate::waits::future_awaited;

/// How a frame stands to a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockRelation {
    /// It has entered the monitor.
    Holds,
    /// It waits for it.
    WaitsFor,
    /// It has entered the monitor, and `Object.wait` has given that up for now.
    Released,
}

/// A lock that a frame holds or waits for.
#[derive(Clone)]
pub struct FrameLock {
    /// Which of those.
    pub relation: LockRelation,
    /// What kind of lock it is.
    pub kind: ResourceKind,
    /// The object, or why it is unknown.
    pub object: std::result::Result<Object, String>,
    /// Its class, as a resource has it.
    pub class: Option<Rc<str>>,
    /// What else is known of one that is waited for.
    pub facts: Option<Rc<Facts>>,
    /// The id of its owner, where it records one.
    pub owner: Option<i64>,
}

/// Each lock with the index of its activation, in their order. The walk has at least its monitors.
pub(crate) fn read(
    session: &Session,
    thread: &Thread,
    walk: &Walk,
) -> Result<Vec<(usize, FrameLock)>> {
    let (stacks, warnings) = (session.vm().stacks(), session.warnings());
    let awaited = warnings.survive(
        "what the thread waits for is missing",
        awaited(session, thread),
    )?;
    let awaited = awaited.flatten();
    let is_monitor =
        |it: &&FrameLock| matches!(it.kind, ResourceKind::Monitor | ResourceKind::Notification);
    let released = awaited
        .as_ref()
        .filter(is_monitor)
        .and_then(|it| it.object.clone().ok());
    let top = walk
        .activations
        .iter()
        .position(|it| !stacks.frame(it.frame).hidden);
    let mut locks = Vec::from_iter(top.zip(awaited));
    for (frame, activation) in walk.activations.iter().enumerate() {
        for slot in activation
            .slots
            .iter()
            .filter(|it| it.kind == SlotKind::Monitor)
        {
            let value = slot.value.as_ref().map_err(|why| why.to_string());
            let Some(object) = value.map(|value| value.object()).transpose() else {
                continue;
            };
            let known = object.as_ref().ok().copied();
            let class = known.map(|object| session.objects().at(object).class_name());
            let is_released = known.is_some() && known == released;
            let lock = FrameLock {
                relation: if is_released {
                    LockRelation::Released
                } else {
                    LockRelation::Holds
                },
                kind: ResourceKind::Monitor,
                object,
                class: warnings
                    .survive("a monitor's class is missing", class.transpose())?
                    .flatten(),
                facts: None,
                owner: thread.id.filter(|_| !is_released),
            };
            locks.push((frame, lock));
        }
    }
    locks.sort_by_key(|&(frame, _)| frame);
    Ok(locks)
}

fn awaited(session: &Session, thread: &Thread) -> Result<Option<FrameLock>> {
    let reader = WaitReader::new(session.vm(), session.objects());
    let wanted = reader.blocked(thread)?.map(|it| reader.wanted(thread, it));
    let Some(Wanted::Object(mut awaited)) = wanted.transpose()? else {
        return Ok(None);
    };
    if CompletableFuture::is_waiter_node(&awaited.object.class_name()?)
        && let Some((future, _)) = future_awaited(&reader, thread, awaited.object.object())?
    {
        awaited.object = session.objects().at(future);
    }
    let described = reader.describe(awaited)?;
    Ok(Some(FrameLock {
        relation: LockRelation::WaitsFor,
        kind: awaited.kind,
        object: Ok(awaited.object.object()),
        class: Some(described.class),
        facts: described.facts,
        owner: match reader.owner(awaited)? {
            Owner::Thread(id) => Some(id),
            Owner::Nobody | Owner::Unknown => None,
        },
    }))
}
