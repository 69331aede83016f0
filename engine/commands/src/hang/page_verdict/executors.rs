//! The executor whose task a thread waits for.

use jweft_snapshot::{ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;

/// The executor of each worker. The page counts a task's waiters with it, as `why` does, whether or not the task has started.
#[derive(Default)]
pub struct Executors(FxHashMap<usize, usize>);

impl Executors {
    pub fn new(graph: &WaitGraph) -> Self {
        let all =
            (graph.resources.iter().enumerate()).filter(|it| it.1.kind == ResourceKind::Executor);
        Self(
            all.flat_map(|(index, it)| it.holders.iter().map(move |&worker| (worker, index)))
                .collect(),
        )
    }

    /// The executor that has queued, or runs, the task that would free a resource.
    pub fn behind(&self, graph: &WaitGraph, resource: usize) -> Option<usize> {
        let resource = &graph.resources[resource];
        match (resource.kind, &resource.holders[..]) {
            (ResourceKind::Future, [worker]) => resource.behind.or(self.0.get(worker).copied()),
            _ => resource.behind,
        }
    }
}
