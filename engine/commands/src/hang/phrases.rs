//! The phrases that name threads and resources. Everything here is safe for a terminal.

use std::fmt::Display;
use std::time::Duration;

use jweft_model::text::{Count, Label, Plural};
use jweft_snapshot::{Resource, ResourceKind, Supply, WaitGraph};

use crate::resource_names;

/// Threads named in one phrase.
const NAMED: usize = 3;

/// `#31 "a", #32 "b" and 7 more`.
pub fn list(graph: &WaitGraph, threads: &[usize]) -> String {
    join(
        threads
            .iter()
            .map(|&thread| Label::of(graph.thread(thread))),
        NAMED,
    )
}

/// `#31, #32 and 7 more`. A server's thread names are long, so a line names its subject only.
pub fn ids(graph: &WaitGraph, threads: &[usize]) -> String {
    join(
        threads
            .iter()
            .map(|&thread| Label(graph.thread(thread).id, "")),
        2 * NAMED,
    )
}

/// `#31 "a" and 8 more`.
pub fn brief(graph: &WaitGraph, threads: &[usize]) -> String {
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

/// A resource by itself.
pub fn resource(graph: &WaitGraph, resource: &Resource) -> String {
    match (resource.kind, &resource.holders[..]) {
        (ResourceKind::Join, target @ [_]) => format!("the end of {}", ids(graph, target)),
        _ => resource_names::name(resource.kind, resource.key, &resource.class),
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
pub fn with_standing(graph: &WaitGraph, resource: &Resource) -> String {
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

/// A scheduler in figures.
pub fn scheduler(graph: &WaitGraph, carriers: &Resource) -> Option<String> {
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

pub fn pinned(graph: &WaitGraph, carriers: &Resource) -> usize {
    carriers
        .holders
        .iter()
        .filter(|&&thread| graph.thread(thread).pin().is_some())
        .count()
}
