//! The phrases that name threads and resources. Everything here is safe for a terminal.

use jweft_hang::{Graph, Resource, ResourceKind, Supply};
use jweft_model::{FrameId, Object, Stacks, State, Thread};

use crate::frames;
use crate::style::{Count, Label, Plural, Safe};

/// Threads named in one phrase.
const NAMED: usize = 5;

/// `#31 "a", #32 "b" and 7 more`.
pub fn list(graph: &Graph, threads: &[usize]) -> String {
    list_of(graph, threads, NAMED)
}

/// `#31 "a" and 8 more`.
pub fn brief(graph: &Graph, threads: &[usize]) -> String {
    list_of(graph, threads, 1)
}

fn list_of(graph: &Graph, threads: &[usize], named: usize) -> String {
    let labels = threads
        .iter()
        .take(named)
        .map(|&thread| Label::of(graph.thread(thread)).to_string());
    let mut parts = Vec::from_iter(labels);
    if threads.len() > named {
        parts.push(format!("{} more", Count((threads.len() - named) as u64)));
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
    let noun = match kind {
        ResourceKind::ClassInit => return format!("the initializer of class {}", Safe(class)),
        ResourceKind::Carriers => return "a carrier".into(),
        ResourceKind::Condition => return format!("condition {object}"),
        ResourceKind::Subtasks if class.contains("ThreadFlock") => {
            return format!("the threads of scope {object}");
        }
        ResourceKind::Subtasks => return format!("the threads of executor {object}"),
        ResourceKind::Lock | ResourceKind::ReadWriteLock | ResourceKind::StampedLock => "lock",
        ResourceKind::Notification => "a notify on monitor",
        ResourceKind::Park => "a signal from",
        ResourceKind::Join => "the end of thread",
        ResourceKind::Monitor
        | ResourceKind::Semaphore
        | ResourceKind::Latch
        | ResourceKind::Future => kind.name(),
    };
    format!("{noun} {object} ({})", Safe(short))
}

/// A resource by itself.
pub fn resource(graph: &Graph, resource: &Resource) -> String {
    match (resource.kind, &resource.holders[..]) {
        (ResourceKind::Join, [target]) => {
            format!("the end of {}", Label::of(graph.thread(*target)))
        }
        _ => name(resource.kind, resource.object, &resource.class),
    }
}

/// What its holders do to a resource: it is "held by" them.
pub fn holding(resource: &Resource) -> &'static str {
    match resource.kind {
        _ if resource.read_locked => "held for reading by",
        ResourceKind::ClassInit | ResourceKind::Future => "run by",
        ResourceKind::Subtasks | ResourceKind::Join => "namely",
        _ => "held by",
    }
}

/// Who has a resource and who is next: `held by #31`, `free; woken to take it: #32`.
pub fn standing(graph: &Graph, resource: &Resource) -> Option<String> {
    let is_free = matches!(resource.supply, Supply::Free | Supply::Forgotten);
    let held = match &resource.holders[..] {
        _ if matches!(resource.kind, ResourceKind::Join | ResourceKind::Carriers) => None,
        [] if resource.held_by_unknown => Some("held by a thread that is not recorded".into()),
        [] => (is_free && resource.kind.is_lock()).then(|| "free".into()),
        &[owner] if graph.thread(owner).state == Some(State::Terminated) => Some(format!(
            "{} {}, which has ended",
            holding(resource),
            list(graph, &[owner])
        )),
        holders => Some(format!("{} {}", holding(resource), list(graph, holders))),
    };
    let next = resource
        .taker()
        .map(|taker| format!("{} was woken to take it", list(graph, &[taker])));
    Some(Vec::from_iter(held.into_iter().chain(next)).join("; ")).filter(|text| !text.is_empty())
}

/// A scheduler in figures. Its mounted threads must be traced.
pub fn scheduler(graph: &Graph, carriers: &Resource) -> Option<String> {
    let pool = carriers.pool?;
    Some(format!(
        "parallelism {}, ceiling {}; {}: {} pinned, {} idle; {} queued",
        pool.parallelism,
        pool.ceiling,
        Plural(pool.workers, "carrier"),
        pinned(graph, carriers),
        pool.idle,
        Plural(carriers.waiters.len(), "thread")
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
