//! The phrases that name threads and resources. Everything here is safe for a terminal.

use std::fmt::Display;
use std::time::Duration;

use jweft_model::text::{Count, Label, Plural, Safe};
use jweft_snapshot::{Action, Key, Remark, Resource, ResourceKind, Supply, WaitGraph};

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

/// `#31, #32 and 7 more`. A server's thread names are long, so a line names its subject only, unless a thread has no id.
pub fn ids(graph: &WaitGraph, threads: &[usize]) -> String {
    let label = |&thread: &usize| match graph.thread(thread) {
        it if it.id.is_none() => Label::of(it).to_string(),
        it => Label(it.id, "").to_string(),
    };
    let named = threads.iter().take(2 * NAMED).map(label);
    let rest = std::iter::repeat_n(String::new(), threads.len().saturating_sub(2 * NAMED));
    join(named.chain(rest), 2 * NAMED)
}

/// `3 threads`, `40 tasks`, or `3 threads and 40 tasks`. With an `adjective`, `3 waiting threads`.
pub fn crowd<'a>(
    graph: &WaitGraph,
    all: impl IntoIterator<Item = &'a usize>,
    adjective: &str,
) -> String {
    let mut counts = [0, 0];
    all.into_iter()
        .for_each(|&it| counts[usize::from(graph.is_task(it))] += 1);
    counted(counts, adjective)
}

/// The same for so many threads and so many tasks.
pub fn counted([threads, tasks]: [usize; 2], adjective: &str) -> String {
    let part = |count, noun| Plural(count, &format!("{adjective}{noun}")).to_string();
    match (threads, tasks) {
        (_, 0) => part(threads, "thread"),
        (0, _) => part(tasks, "task"),
        _ => format!("{} and {}", part(threads, "thread"), part(tasks, "task")),
    }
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

/// `about 5,000 s`, to two digits, or `at least 3 days`.
pub fn time_limit(length: Duration) -> String {
    const DAY: u64 = 24 * 60 * 60;
    match length.as_secs() {
        seconds @ ..DAY => {
            let step = 10_u64.pow(seconds.max(10).ilog10() - 1);
            format!("about {} s", Count((seconds + step / 2) / step * step))
        }
        seconds if seconds < 365 * DAY => {
            format!("at least {}", Plural((seconds / DAY) as usize, "day"))
        }
        seconds => format!(
            "at least {}",
            Plural((seconds / (365 * DAY)) as usize, "year")
        ),
    }
}

/// A resource by itself.
pub fn resource(graph: &WaitGraph, resource: &Resource) -> String {
    match (resource.kind, &resource.holders[..]) {
        (ResourceKind::Future, target @ [_]) if resource.class.ends_with("Coroutine") => {
            format!("the result of {}", ids(graph, target))
        }
        (ResourceKind::Join, target @ [_]) => format!("the end of {}", ids(graph, target)),
        (ResourceKind::Exit, hook) if resource.key != Key::Unnamed => {
            format!("the shutdown hook {}", ids(graph, hook))
        }
        _ => resource_names::name(&resource.awaited()),
    }
}

/// A queue without what is wanted of it.
pub fn bare(graph: &WaitGraph, resource: &Resource) -> String {
    let name = self::resource(graph, resource);
    name.trim_start_matches("room in ")
        .trim_start_matches("an element of ")
        .to_owned()
}

/// A resource with how full it is, and what else may explain the wait.
pub fn with_figures(graph: &WaitGraph, resource: &Resource) -> String {
    let (facts, count) = (resource.facts(), |it: usize| Count(it as u64));
    let of = |used: usize| {
        facts.capacity.map_or(count(used).to_string(), |most| {
            format!("{} of {}", count(used), count(most))
        })
    };
    let queued = facts.queued.filter(|&it| it > 0);
    let figures = match resource.kind {
        ResourceKind::Executor => [
            facts.in_use.map(|busy| {
                format!(
                    "{} {} busy",
                    of(busy),
                    agree(facts.capacity.unwrap_or(busy), "worker", "workers")
                )
            }),
            queued.map(|it| format!("{} queued", Plural(it, "task"))),
        ],
        ResourceKind::Queue => [queued.map(|it| format!("with {} elements", of(it))), None],
        ResourceKind::Barrier => [
            facts
                .remaining
                .map(|it| format!("{} parties yet to arrive", of(it))),
            None,
        ],
        _ => [
            facts.in_use.map(|it| format!("{} in use", of(it))),
            facts
                .remaining
                .filter(|&it| it > 1)
                .map(|it| format!("count {}", count(it))),
        ],
    };
    let remark = facts
        .remark
        .and_then(|remark| match (remark, resource.kind) {
            (Remark::OutputUnread, _) => Some("whose output nobody reads"),
            (Remark::NotShutDown, _) => Some("which has not been shut down"),
            (Remark::NeverQueued, _) => Some("whose task has not started and is in no known queue"),
            (Remark::Unreachable | Remark::InOwnMailbox, _) => None,
            (Remark::NoUser, _) if resource.supply == Supply::Nobody => None,
            (Remark::NoUser, ResourceKind::Semaphore | ResourceKind::StampedLock) => {
                Some("of which no holder was found")
            }
            (Remark::NoUser, ResourceKind::Queue) if facts.action == Some(Action::Put) => {
                Some("of which no consumer was found")
            }
            (Remark::NoUser, ResourceKind::Queue) => Some("of which no producer was found"),
            (Remark::NoUser, _) => Some("which no thread was found to signal"),
        });
    let parts = figures
        .into_iter()
        .flatten()
        .chain(remark.map(|remark| match &facts.freed_in {
            Some(method) => format!("{remark} (look at {})", Safe(method)),
            None => remark.into(),
        }));
    parts.fold(self::resource(graph, resource), |text, part| {
        format!("{text}, {part}")
    })
}

/// What its holders do to a resource: it is "held by" them.
pub fn holding(resource: &Resource) -> &'static str {
    let is_guess = resource.supply != Supply::AllHolders;
    match resource.kind {
        ResourceKind::Executor => "namely",
        ResourceKind::Pool => "held by",
        _ if resource.kind.is_lock() && resource.is_of_coroutines() => match resource.supply {
            Supply::LikelyHolder => "probably held by",
            _ => "held by",
        },
        ResourceKind::Semaphore | ResourceKind::StampedLock => "probably held by",
        ResourceKind::Queue if resource.facts().action == Some(Action::Put) => {
            agree(usize::from(is_guess), "probably drained by", "drained by")
        }
        ResourceKind::Queue if !is_guess && resource.is_of_coroutines() => "filled only by",
        ResourceKind::Safepoint => "which waits for",
        ResourceKind::CriticalRegion => "held off by the JNI critical region of",
        _ if matches!(resource.supply, Supply::LikelyHolder | Supply::Signal) => {
            "probably to be signalled by"
        }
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
        _ if matches!(
            resource.kind,
            ResourceKind::Join | ResourceKind::Carriers | ResourceKind::Exit
        ) =>
        {
            None
        }
        _ if resource.class.ends_with("Coroutine") && resource.kind == ResourceKind::Future => None,
        [] if resource.held_by_unknown
            && resource.kind.is_lock()
            && resource.facts().remark.is_none() =>
        {
            Some("whose owner is unknown".into())
        }
        [] => (is_free && resource.kind.is_lock()).then(|| "which is free".into()),
        holders => Some(format!("{} {}", holding(resource), ids(graph, holders))),
    };
    let mut text = with_figures(graph, resource);
    text.extend(held.map(|held| format!(", {held}")));
    text.extend(resource.behind.map(|executor| {
        let link = match resource.kind {
            ResourceKind::Future if resource.supply == Supply::AllHolders => {
                "whose task is queued in"
            }
            _ => "which probably needs a worker of",
        };
        format!(
            ", {link} {}",
            self::resource(graph, &graph.resources[executor])
        )
    }));
    text.extend(
        resource
            .taker()
            .map(|taker| format!("; {} was woken to take it", ids(graph, &[taker]))),
    );
    text
}

/// The schedulers that have a mounted or a queued thread.
pub fn schedulers(graph: &WaitGraph) -> impl Iterator<Item = &Resource> {
    graph
        .resources
        .iter()
        .filter(|resource| resource.kind == ResourceKind::Carriers)
}

/// A scheduler in figures.
pub fn scheduler(graph: &WaitGraph, carriers: &Resource) -> Option<String> {
    let pool = carriers.pool.as_deref()?;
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
