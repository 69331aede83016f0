//! Findings whose cause lies outside the program's waits: it has crashed, a signal has stopped it, or a debugger has suspended threads.

use jweft_model::State;
use jweft_snapshot::{ResourceKind, Supply, WaitGraph};
use rustc_hash::FxHashMap;

use crate::finding::{Finding, FindingKind};

pub fn outside_causes(graph: &WaitGraph) -> impl Iterator<Item = Finding> {
    let crashed = graph
        .process_crashed
        .then(|| Finding::new(FindingKind::Crashed, true, Vec::new(), Vec::new()));
    crashed
        .into_iter()
        .chain(stopped(graph))
        .chain(suspended(graph))
}

fn stopped(graph: &WaitGraph) -> Option<Finding> {
    graph.process_stopped.then(|| Finding {
        behind: Vec::from_iter((0..graph.thread_count()).filter(|&it| graph.is_alive(it))),
        ..Finding::new(FindingKind::Stopped, true, Vec::new(), Vec::new())
    })
}

fn suspended(graph: &WaitGraph) -> Option<Finding> {
    let mut threads = Vec::from_iter(graph.suspended.iter().copied());
    // A thread at a breakpoint counts as runnable, and is newer than the JVM's own runnable threads.
    threads.sort_by_key(|&index| {
        let thread = graph.thread(index);
        let waits = thread.state != Some(State::Runnable);
        (waits, std::cmp::Reverse(thread.id))
    });
    (!threads.is_empty()).then(|| Finding {
        behind: waiting_behind(graph, &threads),
        ..Finding::new(FindingKind::Suspended, true, threads, Vec::new())
    })
}

/// The other threads that can't go on before some of `suspended` do.
fn waiting_behind(graph: &WaitGraph, suspended: &[usize]) -> Vec<usize> {
    let mut holds: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    // How many more of a resource's holders must be held up before its waiters are.
    let mut spare = vec![0; graph.resources.len()];
    for (index, resource) in graph.resources.iter().enumerate() {
        let is_full = resource.kind == ResourceKind::Carriers && resource.is_exhausted();
        let holders = if is_full {
            resource.holders.clone()
        } else {
            Vec::from_iter(resource.blockers())
        };
        if is_full || resource.supply == Supply::AnyHolder {
            spare[index] = holders.len().saturating_sub(1);
        }
        for holder in holders {
            holds.entry(holder).or_default().push(index);
        }
    }
    let (mut pending, mut behind) = (suspended.to_vec(), Vec::new());
    while let Some(thread) = pending.pop() {
        for index in holds.remove(&thread).unwrap_or_default() {
            let was_last = spare[index] == 0;
            spare[index] = spare[index].wrapping_sub(1);
            if was_last {
                let waiters = graph.resources[index].waiters.iter().copied();
                let waiters = waiters.filter(|&waiter| !graph.is_suspended(waiter));
                pending.extend(waiters.inspect(|&waiter| behind.push(waiter)));
            }
        }
    }
    behind
}
