//! The phrases that name threads and resources. Everything here is safe for a terminal.

use std::fmt::Display;
use std::time::Duration;

use jweft_hang::{Graph, Resource, ResourceKind, Supply, is_waiter_node};
use jweft_model::{FrameId, Kind, MethodId, Object, Stacks, State, Thread};

use crate::frames;
use crate::style::{Count, Label, Plural, Safe};

/// Threads named in one phrase.
const NAMED: usize = 3;

/// `#31 "a", #32 "b" and 7 more`.
pub fn list(graph: &Graph, threads: &[usize]) -> String {
    join(
        threads
            .iter()
            .map(|&thread| Label::of(graph.thread(thread))),
        NAMED,
    )
}

/// `#31, #32 and 7 more`. A server's thread names are long, so a line names its subject only.
pub fn ids(graph: &Graph, threads: &[usize]) -> String {
    join(
        threads
            .iter()
            .map(|&thread| Label(graph.thread(thread).id, "")),
        2 * NAMED,
    )
}

/// `#31 "a" and 8 more`.
pub fn brief(graph: &Graph, threads: &[usize]) -> String {
    join(
        threads
            .iter()
            .map(|&thread| Label::of(graph.thread(thread))),
        1,
    )
}

/// `a, b and c`, with a count for those beyond the first `named`.
pub fn join(mut items: impl Iterator<Item = impl Display>, named: usize) -> String {
    let mut parts = Vec::from_iter(items.by_ref().take(named).map(|item| item.to_string()));
    if let more @ 1.. = items.count() {
        parts.push(format!("{} more", Count(more as u64)));
    }
    match parts.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}

/// The form of a word that goes with a count.
pub fn agree<'a>(count: usize, one: &'a str, many: &'a str) -> &'a str {
    if count == 1 { one } else { many }
}

/// `at least 3 hours`, in the largest unit that fits.
pub fn at_least(length: Duration) -> String {
    let minutes = length.as_secs() / 60;
    let units = [(365 * 24 * 60, "year"), (24 * 60, "day"), (60, "hour")];
    let fitting = units.into_iter().find(|&(size, _)| minutes >= size);
    let (size, unit) = fitting.unwrap_or((1, "minute"));
    format!("at least {}", Plural((minutes / size) as usize, unit))
}

/// `monitor 0x7f… (java.lang.Object)`, and the like.
pub fn name(kind: ResourceKind, object: Option<Object>, class: &str) -> String {
    let Some(object) = object else {
        return "an unpark or for input".into();
    };
    // The application holds the lock or latch, and its synchronizer is a nested class of that.
    let short = match class.strip_prefix("java.util.concurrent.") {
        Some(rest) => rest
            .trim_start_matches("locks.")
            .split('$')
            .next()
            .unwrap_or(rest),
        None => class,
    };
    let spelled = class.starts_with('[').then(|| Kind::spell(class));
    let short = spelled.as_deref().unwrap_or(short);
    let noun = match kind {
        ResourceKind::ClassInit => return format!("the initializer of class {}", Safe(class)),
        ResourceKind::Carriers => return "a carrier".into(),
        ResourceKind::Future if is_waiter_node(class) => {
            return format!("a CompletableFuture, through node {object}");
        }
        ResourceKind::Condition | ResourceKind::Future => {
            return format!("{} {object}", kind.name());
        }
        ResourceKind::Subtasks if class.contains("ThreadFlock") => {
            return format!("the threads of scope {object}");
        }
        ResourceKind::Subtasks => return format!("the threads of executor {object}"),
        ResourceKind::Lock | ResourceKind::ReadWriteLock | ResourceKind::StampedLock => "lock",
        ResourceKind::Notification => "a notify on monitor",
        ResourceKind::Park => "a signal from",
        ResourceKind::Join => "the end of thread",
        ResourceKind::Monitor | ResourceKind::Semaphore | ResourceKind::Latch => kind.name(),
    };
    format!("{noun} {object} ({})", Safe(short))
}

/// A resource by itself.
pub fn resource(graph: &Graph, resource: &Resource) -> String {
    match (resource.kind, &resource.holders[..]) {
        (ResourceKind::Join, target @ [_]) => format!("the end of {}", ids(graph, target)),
        _ => name(resource.kind, resource.object, &resource.class),
    }
}

/// What its holders do to a resource: it is "held by" them.
pub fn holding(resource: &Resource) -> &'static str {
    match resource.kind {
        _ if resource.supply == Supply::LikelyHolder => "probably to be signalled by",
        _ if resource.read_locked => "held for reading by",
        ResourceKind::ClassInit | ResourceKind::Future => "run by",
        ResourceKind::Subtasks | ResourceKind::Join => "namely",
        _ => "held by",
    }
}

/// A resource with who has it and who is next: `lock …, held by #31`, `lock …, which is free; #32 was woken…`.
pub fn with_standing(graph: &Graph, resource: &Resource) -> String {
    let is_free = matches!(resource.supply, Supply::Free | Supply::Forgotten);
    let held = match &resource.holders[..] {
        _ if matches!(resource.kind, ResourceKind::Join | ResourceKind::Carriers) => None,
        [] if resource.held_by_unknown => Some("whose owner is unknown".into()),
        [] => (is_free && resource.kind.is_lock()).then(|| "which is free".into()),
        holders => Some(format!("{} {}", holding(resource), ids(graph, holders))),
    };
    let mut text = self::resource(graph, resource);
    text.extend(held.map(|held| format!(", {held}")));
    text.extend(
        resource
            .taker()
            .map(|taker| format!("; {} was woken to take it", ids(graph, &[taker]))),
    );
    text
}

/// A scheduler in figures. Its mounted threads must be traced.
pub fn scheduler(graph: &Graph, carriers: &Resource) -> Option<String> {
    let pool = carriers.pool?;
    Some(format!(
        "{} ({} pinned, {} idle), {} queued; parallelism {}, ceiling {}",
        Plural(pool.workers, "carrier"),
        pinned(graph, carriers),
        pool.idle,
        Plural(carriers.waiters.len(), "thread"),
        pool.parallelism,
        pool.ceiling,
    ))
}

pub fn pinned(graph: &Graph, carriers: &Resource) -> usize {
    carriers
        .holders
        .iter()
        .filter(|&&thread| graph.thread(thread).pin().is_some())
        .count()
}

/// Where a traced thread waits, in the application's terms.
pub fn place(stacks: &Stacks, thread: &Thread) -> Option<FrameId> {
    frames::top_of_application(stacks, thread.stack?)
}

/// ` at ` and a traced thread's [`place`], or nothing.
pub fn at(stacks: &Stacks, thread: &Thread) -> String {
    let text = place(stacks, thread).map(|frame| format!(" at {}", frames::Text(stacks, frame)));
    text.unwrap_or_default()
}

/// What makes two frames read alike, however they are run.
pub fn line(stacks: &Stacks, frame: FrameId) -> (MethodId, i32) {
    let frame = stacks.frame(frame);
    (frame.method, frame.line)
}

pub fn state(thread: &Thread) -> &'static str {
    thread.state.map_or("unreadable", State::name)
}
