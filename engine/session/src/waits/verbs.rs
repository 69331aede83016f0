//! The calls by which code takes from, and gives to, the things that record no holder.

use jweft_model::Mention;
use jweft_snapshot::{Action, Resource, ResourceKind};

/// A family of classes that share their calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Semaphore,
    StampedLock,
    Queue,
    Latch,
    Barrier,
    Future,
    Monitor,
    Condition,
}

/// The two ways of using one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    /// Acquires a permit, removes an element, or waits for a signal.
    Take,
    /// Releases a permit, adds an element, or signals.
    Give,
}

impl Family {
    /// Whether a thread that has taken holds something until it gives.
    pub fn is_held(self) -> bool {
        matches!(self, Self::Semaphore | Self::StampedLock)
    }
}

/// The family of a resource, and the verb that frees its waiters.
pub fn needed_by(resource: &Resource) -> Option<(Family, Verb)> {
    let family = match resource.kind {
        ResourceKind::Queue if resource.facts().action == Some(Action::Put) => {
            return Some((Family::Queue, Verb::Take));
        }
        ResourceKind::Queue => Family::Queue,
        ResourceKind::Semaphore => Family::Semaphore,
        ResourceKind::StampedLock => Family::StampedLock,
        ResourceKind::Latch => Family::Latch,
        ResourceKind::Barrier => Family::Barrier,
        ResourceKind::Future if !resource.class.ends_with("$Signaller") => Family::Future,
        ResourceKind::Park if resource.class.contains("Future") => Family::Future,
        ResourceKind::Notification => Family::Monitor,
        ResourceKind::Condition => Family::Condition,
        _ => return None,
    };
    Some((family, Verb::Give))
}

/// What a call does, by the names in it.
pub fn of_call(call: &Mention) -> Option<(Family, Verb)> {
    let class = call.class.rsplit('.').next().unwrap_or_default();
    let (family, takes, gives): (_, &[&str], &[&str]) = match class {
        _ if matches!(&*call.name, "wait" | "notify" | "notifyAll") => {
            (Family::Monitor, &["wait"], &["notify"])
        }
        "Semaphore" => (Family::Semaphore, &["acquire", "tryAcquire"], &["release"]),
        "StampedLock" => (
            Family::StampedLock,
            &["readLock", "writeLock", "tryRead", "tryWrite"],
            &["unlock", "tryUnlock"],
        ),
        "CountDownLatch" => (Family::Latch, &["await"], &["countDown"]),
        "CyclicBarrier" | "Phaser" => (Family::Barrier, &["awaitAdvance"], &["await", "arrive"]),
        "Condition" => (Family::Condition, &["await"], &["signal"]),
        _ if class.ends_with("Queue") || class.ends_with("Deque") => (
            Family::Queue,
            &["take", "poll", "drainTo", "remove", "clear"],
            &["put", "offer", "add", "transfer"],
        ),
        _ if class.contains("Future") || class.contains("Promise") => (
            Family::Future,
            &[],
            &[
                "complete",
                "obtrude",
                "set",
                "trySuccess",
                "tryFailure",
                "run",
            ],
        ),
        _ => return None,
    };
    // The static `completedFuture` and `runAsync` make a new one.
    let is = |names: &[&str]| names.iter().any(|it| call.name.starts_with(it));
    match () {
        () if is(takes) => Some((family, Verb::Take)),
        () if is(gives) && !is(&["completed", "runA"]) => Some((family, Verb::Give)),
        () => None,
    }
}

/// Whether a call may give something back, although it goes through an interface whose code is unknown.
pub fn may_give_back(call: &Mention) -> bool {
    [
        "close", "release", "return", "free", "recycle", "giveBack", "unlock",
    ]
    .iter()
    .any(|it| call.name.starts_with(it))
}
