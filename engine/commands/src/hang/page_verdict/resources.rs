//! The pools, peers and locks that the page lists.

use std::cmp::Reverse;

use jweft_model::text::Safe;
use jweft_snapshot::{Resource, ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::executors::Executors;
use super::links::Targets;
use crate::hang::phrases;

/// Resources that are listed besides those that the verdict names, and holders of one that have a link.
const MOST_LISTED: usize = 1000;
const MOST_HOLDERS: usize = 1000;

#[derive(Serialize)]
pub struct PageResource {
    /// "pool", "peer", "lock" or "other".
    family: &'static str,
    name: String,
    /// Its figures and remarks, in `why`'s words.
    figures: String,
    capacity: Option<usize>,
    in_use: Option<usize>,
    /// The threads that wait for it, or for one of its tasks. Idle workers don't count.
    waiting: usize,
    holding: &'static str,
    holder_count: usize,
    /// The rows of the first holders.
    holders: Vec<usize>,
    /// The row of each borrower that runs a statement, and that statement.
    statements: Vec<(usize, String)>,
    unheld: Option<usize>,
}

fn family(resource: &Resource) -> &'static str {
    match resource.kind {
        ResourceKind::Pool | ResourceKind::Executor | ResourceKind::Carriers => "pool",
        kind if kind.is_outside() => "peer",
        kind if kind.is_lock() => "lock",
        _ => "other",
    }
}

/// One for each of the `targets`, to which the most awaited are added; and how many more there are.
pub fn list(
    graph: &WaitGraph,
    executors: &Executors,
    targets: &mut Targets,
) -> (Vec<PageResource>, usize) {
    let mut waiting = FxHashMap::<usize, usize>::default();
    for edge in (0..graph.thread_count()).filter_map(|it| graph.edge(it)) {
        for index in executors
            .behind(graph, edge.resource)
            .into_iter()
            .chain([edge.resource])
        {
            *waiting.entry(index).or_default() += 1;
        }
    }
    let waiting = |index: usize| waiting.get(&index).copied().unwrap_or(0);
    let mut notable = Vec::from_iter((0..graph.resources.len()).filter(|&index| {
        // A future or a latch with one waiter says no more than that thread's own line.
        let least = match family(&graph.resources[index]) {
            "pool" => 0,
            "other" => 2,
            _ => 1,
        };
        waiting(index) >= least && targets.resources.get(&index).is_none()
    }));
    notable.sort_by_key(|&index| Reverse(waiting(index)));
    for &index in notable.iter().take(MOST_LISTED) {
        targets.resources.number(index);
    }
    let Targets { threads, resources } = targets;
    let listed = resources.values.iter().map(|&index| {
        let resource = &graph.resources[index];
        let (facts, name) = (resource.facts(), phrases::resource(graph, resource));
        let figures = phrases::with_figures(graph, resource);
        let statements = facts
            .loans
            .iter()
            .filter_map(|it| Some((it.thread, it.sql.as_ref()?)));
        let listed = PageResource {
            family: family(resource),
            figures: figures[name.len()..].trim_start_matches(", ").into(),
            name,
            capacity: facts.capacity,
            in_use: facts.in_use,
            waiting: waiting(index),
            holding: phrases::holding(resource),
            holder_count: resource.holders.len(),
            holders: Vec::from_iter(
                resource
                    .holders
                    .iter()
                    .take(MOST_HOLDERS)
                    .map(|&it| threads.number(it)),
            ),
            statements: Vec::from_iter(
                statements.map(|(thread, sql)| (threads.number(thread), Safe(sql).to_string())),
            ),
            unheld: facts.unheld,
        };
        match resource.kind {
            ResourceKind::Carriers => PageResource {
                name: "the carriers of virtual threads".into(),
                figures: phrases::scheduler(graph, resource).unwrap_or_default(),
                capacity: resource
                    .pool
                    .as_ref()
                    .map(|it| it.parallelism.max(it.workers)),
                in_use: Some(resource.holders.len()),
                holding: "taken by",
                ..listed
            },
            ResourceKind::Executor => PageResource {
                holding: "worked by",
                ..listed
            },
            _ => listed,
        }
    });
    (listed.collect(), notable.len().saturating_sub(MOST_LISTED))
}
