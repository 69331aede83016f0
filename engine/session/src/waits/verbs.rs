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
    /// A mutex or a semaphore for coroutines.
    Permit,
    Channel,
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
        matches!(self, Self::Semaphore | Self::StampedLock | Self::Permit)
    }
}

/// The family of a resource, and the verb that frees its waiters.
pub fn needed_by(resource: &Resource) -> Option<(Family, Verb)> {
    let family = match resource.kind {
        ResourceKind::Lock | ResourceKind::Semaphore if resource.is_of_coroutines() => {
            Family::Permit
        }
        // Whoever handles the next request may send, so a guess at a channel's producers would show nothing.
        ResourceKind::Queue if resource.is_of_coroutines() => {
            let is_full = resource.facts().action == Some(Action::Put);
            return is_full.then_some((Family::Channel, Verb::Take));
        }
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

/// For each family: how the names of its classes end, and how those of the calls that take and that give begin.
const CALLS: [(Family, &str, &str, &str); 10] = [
    (
        Family::Permit,
        ".sync.Mutex .sync.Mutex$DefaultImpls .sync.Semaphore",
        "lock tryLock acquire tryAcquire",
        "unlock release",
    ),
    (
        Family::Channel,
        "channels.Channel channels.ReceiveChannel channels.ChannelIterator channels.ActorScope channels.ChannelsKt flow.FlowKt",
        "receive tryReceive iterator hasNext getOnReceive consume toList",
        "",
    ),
    (
        Family::Semaphore,
        ".Semaphore",
        "acquire tryAcquire",
        "release",
    ),
    (
        Family::StampedLock,
        ".StampedLock",
        "readLock writeLock tryRead tryWrite",
        "unlock tryUnlock",
    ),
    (Family::Latch, ".CountDownLatch", "await", "countDown"),
    (
        Family::Barrier,
        ".CyclicBarrier .Phaser",
        "awaitAdvance",
        "await arrive forceTermination reset",
    ),
    (Family::Condition, ".Condition", "await", "signal"),
    (
        Family::Queue,
        "Queue Deque .LinkedList",
        "take poll drainTo remove clear",
        "put offer add transfer",
    ),
    (
        Family::Queue,
        ".PipedInputStream .PipedReader",
        "read transferTo",
        "",
    ),
    (
        Family::Future,
        "Future Promise FutureTask .CompletableDeferred",
        "",
        "complete obtrude set trySuccess tryFailure run",
    ),
];

fn begins_with_any(name: &str, starts: &str) -> bool {
    starts.split_whitespace().any(|it| name.starts_with(it))
}

/// Whether a method of this name takes or gives in some family.
pub fn may_be_verb(name: &str) -> bool {
    CALLS
        .iter()
        .any(|it| begins_with_any(name, it.2) || begins_with_any(name, it.3))
}

/// What a call does, by the names in it.
pub fn of_call(call: &Mention) -> Option<(Family, Verb)> {
    let (family, _, takes, gives) = match &*call.name {
        "wait" => return Some((Family::Monitor, Verb::Take)),
        "notify" | "notifyAll" => return Some((Family::Monitor, Verb::Give)),
        // These are static, and make a new future.
        "completedFuture" | "completedStage" | "runAsync" => return None,
        _ => *CALLS
            .iter()
            .find(|it| it.1.split(' ').any(|end| call.class.ends_with(end)))?,
    };
    let verbs = [(takes, Verb::Take), (gives, Verb::Give)];
    let verb = verbs
        .into_iter()
        .find(|it| begins_with_any(&call.name, it.0))?;
    Some((family, verb.1))
}

/// Whether a call may give something back, although it goes through an interface whose code is unknown.
pub fn may_give_back(call: &Mention) -> bool {
    [
        "close", "release", "return", "free", "recycle", "giveBack", "unlock",
    ]
    .iter()
    .any(|it| call.name.starts_with(it))
}

/// Whether a call takes an element from one of the JDK's maps or queues.
pub fn is_lookup(call: &Mention) -> bool {
    let is_collection = ["Map", "Queue", "Deque", "List"]
        .iter()
        .any(|it| call.class.ends_with(it));
    is_collection
        && call.class.starts_with("java.util.")
        && begins_with_any(&call.name, "get remove poll peek take")
}

/// Whether a call waits in a `Selector`.
pub fn is_select(call: &Mention) -> bool {
    call.class.ends_with(".Selector") && &*call.name == "select"
}

/// Whether a call fails a future, as its own waiter may do after a timeout.
pub fn is_failure(call: &Mention) -> bool {
    call.name.contains("Exception") || call.name.contains("Failure")
}
