//! How text names the things that threads wait for. Everything here is safe for a terminal.

use jweft_model::Kind;
use jweft_model::text::{Quoted, Safe, Shortened};
use jweft_snapshot::{Action, Awaited, Facts, Key, ResourceKind};

/// A class by the name that its users know. They hold the lock or the latch, and not its nested synchronizer.
fn short_class(class: &str) -> String {
    match class.strip_prefix("java.util.concurrent.") {
        Some(rest) => rest
            .trim_start_matches("locks.")
            .split('$')
            .next()
            .unwrap_or(rest)
            .into(),
        None if class.starts_with('[') => Kind::spell(class),
        None => class.into(),
    }
}

/// The other end of a socket, or a file.
pub fn place(kind: ResourceKind, facts: &Facts) -> String {
    let known = facts
        .peer
        .as_ref()
        .or(facts.path.as_ref())
        .or(facts.name.as_ref());
    let unknown = if kind == ResourceKind::File {
        "a file or a pipe"
    } else {
        "a socket"
    };
    let place = Safe(known.map_or(unknown, String::as_str));
    match facts.name.as_ref().filter(|_| facts.peer.is_some()) {
        Some(host) => format!("{place} ({})", Safe(host)),
        None => place.to_string(),
    }
}

fn outside(kind: ResourceKind, facts: &Facts) -> String {
    let what = match facts.action {
        Some(Action::Read) => "input from ",
        Some(Action::Write) => "a write to ",
        Some(Action::Connect) => "a connection to ",
        Some(Action::Resolve) => "the address of ",
        Some(Action::Open) => "the opening of ",
        Some(Action::Lock) => "a lock on ",
        _ => "",
    };
    format!("{what}{}", place(kind, facts))
}

/// One of the things of kotlinx.coroutines, by the words that its users know.
fn of_coroutines(awaited: &Awaited) -> Option<String> {
    let (class, facts) = (
        awaited.class.split_once("kotlinx.coroutines.")?.1,
        awaited.facts(),
    );
    let noun = match awaited.kind {
        ResourceKind::Lock => "mutex",
        ResourceKind::Semaphore => "semaphore",
        ResourceKind::Queue if facts.action == Some(Action::Put) => "room in channel",
        ResourceKind::Queue => "an element of channel",
        ResourceKind::Join if class.ends_with("Coroutine") => "the end of coroutine",
        ResourceKind::Join => "the end of job",
        ResourceKind::Future if class.ends_with("Coroutine") => "the result of coroutine",
        ResourceKind::Future => "deferred value",
        ResourceKind::Subtasks if class == "AwaitAll" => "all results of awaitAll",
        ResourceKind::Subtasks => "the children of job",
        ResourceKind::Park if class.starts_with("selects.") => "a clause of select",
        ResourceKind::Park if facts.action == Some(Action::Put) => "the collectors of shared flow",
        ResourceKind::Executor if facts.name.is_none() && class.ends_with("EventLoop") => {
            "event loop"
        }
        ResourceKind::Executor if facts.name.is_none() => "dispatcher",
        ResourceKind::Executor => {
            return Some(format!("dispatcher {}", Quoted(facts.name.as_deref()?)));
        }
        _ => return None,
    };
    let mut text = format!("{noun} {}", awaited.key.object()?);
    text.extend(
        facts
            .field
            .iter()
            .map(|field| format!(" (in {})", Safe(field))),
    );
    if let Some((holder, name)) = &facts.holder {
        text.extend(
            (awaited.kind == ResourceKind::Lock).then(|| format!(", held by coroutine {holder}")),
        );
        text.extend((!name.is_empty()).then(|| format!(" {}", Shortened { name, quoted: true })));
    }
    Some(text)
}

/// What follows "waits for": `monitor 0x7f… (java.lang.Object in shop.Till.lock)`, and the like.
pub fn name(awaited: &Awaited) -> String {
    let (kind, class, facts) = (awaited.kind, &*awaited.class, awaited.facts());
    let given = facts.name.as_deref();
    if let Some(name) = of_coroutines(awaited) {
        return name;
    }
    let object = match (awaited.key, kind) {
        (_, ResourceKind::ClassInit) => return format!("the initializer of class {}", Safe(class)),
        (_, ResourceKind::Carriers) => return "a carrier".into(),
        (_, ResourceKind::Socket | ResourceKind::File) => return outside(kind, facts),
        (_, ResourceKind::Process) => {
            return format!("the end of child process {}", Safe(given.unwrap_or("?")));
        }
        (_, ResourceKind::Safepoint) => {
            return format!(
                "the VM operation {}",
                Safe(given.unwrap_or("at a safepoint"))
            );
        }
        (_, ResourceKind::CriticalRegion) => return "a collection".into(),
        (_, ResourceKind::Delay) => return "the end of a delay".into(),
        (Key::Unnamed, ResourceKind::Executor) => return "a worker".into(),
        (Key::Unnamed, ResourceKind::Semaphore) => return "a semaphore".into(),
        (Key::Unnamed, ResourceKind::Queue) => return "room in a channel".into(),
        (_, ResourceKind::Exit) => return "the JVM's exit".into(),
        (Key::Object(object), _) => object.to_string(),
        (Key::Native(address), _) => address.to_string(),
        (Key::Hash(hash), _) => format!("@{hash:x}"),
        (Key::Unnamed, ResourceKind::Future) => return "a CompletableFuture".into(),
        (Key::Unnamed, ResourceKind::Join) => return "the end of a thread".into(),
        (Key::Unnamed, ResourceKind::Subtasks) => {
            return "the threads of an executor or a scope".into();
        }
        (Key::Unnamed, _) => return "an unpark".into(),
    };
    let noun = match kind {
        ResourceKind::Future if class.ends_with("$Signaller") => {
            return format!("a CompletableFuture, through node {object}");
        }
        ResourceKind::Subtasks if class.contains("ThreadFlock") => "the threads of scope",
        ResourceKind::Subtasks => "the threads of executor",
        ResourceKind::Lock | ResourceKind::ReadWriteLock | ResourceKind::StampedLock => "lock",
        ResourceKind::Notification => "a notify on monitor",
        ResourceKind::Park => "a signal from",
        ResourceKind::Join => "the end of thread",
        ResourceKind::NativeMutex => "pthread mutex",
        ResourceKind::Queue if facts.action == Some(Action::Put) => "room in queue",
        ResourceKind::Queue if facts.action == Some(Action::Take) => "an element of queue",
        _ => kind.name(),
    };
    // The name that a pool or an appender was given says more than its address. That of a monitor describes it.
    let is_titled = matches!(
        kind,
        ResourceKind::Pool | ResourceKind::Executor | ResourceKind::Queue
    );
    let title = match (given.filter(|_| is_titled), &facts.peer) {
        (Some(name), _) => Quoted(name).to_string(),
        (_, Some(peer)) => format!("for {}", Safe(peer)),
        _ => object,
    };
    let is_plain = matches!(
        kind,
        ResourceKind::Condition
            | ResourceKind::Future
            | ResourceKind::Subtasks
            | ResourceKind::NativeMutex
    );
    let class = match given.filter(|_| !is_titled) {
        Some(name) => Some(name.to_owned()),
        None if is_titled => short_class(class).rsplit('.').next().map(String::from),
        None => (!is_plain).then(|| short_class(class)),
    };
    let about = match (class, &facts.field) {
        (Some(class), Some(field)) => format!("{class} in {field}"),
        (None, Some(field)) => format!("in {field}"),
        (Some(class), None) => class,
        (None, None) => return format!("{noun} {title}"),
    };
    format!("{noun} {title} ({})", Safe(&about))
}

/// What a thread does that waits for this, after its name. `count` threads may be meant.
pub fn doing(awaited: &Awaited, count: usize) -> String {
    let (is, waits) = if count == 1 {
        ("is", "waits")
    } else {
        ("are", "wait")
    };
    match awaited.facts().action {
        Some(Action::Write) => format!("{is} writing to {}", place(awaited.kind, awaited.facts())),
        _ => format!("{waits} for {}", name(awaited)),
    }
}
