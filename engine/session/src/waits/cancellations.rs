//! The coroutines that somebody has yet to cancel. Their waits end although nothing signals them.

use jweft_model::{Mention, Result, StackId, TaskKind, memo};
use jweft_snapshot::{Edge, Supply, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::code_index::CodeIndex;
use super::tasks::TaskNodes;
use crate::tasks::Found;

/// Resources, each with the threads and tasks that wait for it without a time limit.
pub type Waiters = std::collections::BTreeMap<usize, Vec<usize>>;

/// Whether a stack has code left to run that cancels something.
fn will_cancel(code: &CodeIndex, stack: StackId) -> Result<bool> {
    let cancels = |call: &Mention| call.name.starts_with("cancel");
    for site in code.sites(stack, usize::MAX)? {
        let ahead = site.body.code.calls().filter(|it| site.will_reach(it.bci));
        if code.leads_to(ahead, cancels)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a task is cancelled, or its nearest ancestor of which that is `known`.
fn inherit(found: &Found, task: usize, known: &mut FxHashMap<usize, bool>) -> bool {
    let (mut path, mut next) = (Vec::new(), Some(task));
    while let Some(at) = next.filter(|it| !known.contains_key(it)) {
        known.insert(at, false);
        path.push(at);
        next = found.parents[at].and_then(|it| Some(*found.of_job.get(&it)? as usize));
    }
    let is_cancelled = next.is_some_and(|it| known[&it]);
    known.extend(path.into_iter().map(|it| (it, is_cancelled)));
    is_cancelled
}

impl<'a> GraphBuilder<'a> {
    /// Those of the waiters that may yet be cancelled, even if nothing ever signals any of these resources. A chain
    /// of futures counts as cancelled with a coroutine that awaits its end.
    pub fn find_cancelled(
        &mut self,
        tasks: TaskNodes<'a>,
        code: &CodeIndex<'a>,
        orphans: &Waiters,
    ) -> Result<FxHashSet<usize>> {
        let mut pairs = self.with_coroutines(tasks, orphans);
        if pairs.is_empty() {
            return Ok(FxHashSet::default());
        }
        let (mut known, mut by_stack) = (FxHashMap::default(), Vec::new());
        let may_go_on = self.may_go_on_without(orphans);
        for node in 0..self.graph.thread_count() {
            let task = tasks.task(node);
            if may_go_on[task.map_or(node, |it| tasks.node(it))]
                && let Some(stack) = self.graph.thread(node).stack
                && memo(&mut by_stack, stack.index(), || will_cancel(code, stack)).clone()?
            {
                // It may cancel its own children, and any job in its variables.
                let jobs = self.objects_in(node, 0..usize::MAX)?.into_iter();
                let others = jobs.filter_map(|it| tasks.found.of_job.get(&it.object()));
                known.extend(
                    others
                        .map(|&it| it as usize)
                        .chain(task)
                        .map(|it| (it, true)),
                );
            }
        }
        // Code that could not be read may cancel any of them.
        pairs.retain(|it| !code.is_whole() || inherit(tasks.found, it.1, &mut known));
        Ok(pairs.into_iter().map(|it| it.0).collect())
    }

    /// Pairs each waiter with the tasks whose cancellation makes its wait needless.
    fn with_coroutines(&self, tasks: TaskNodes, orphans: &Waiters) -> Vec<(usize, usize)> {
        let (mut pairs, mut chains) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
        for &node in orphans.values().flatten() {
            let thread = self.graph.thread(node);
            match (thread.library_task, thread.continuation) {
                (Some(TaskKind::Future), Some(last)) => chains.entry(last).or_default().push(node),
                _ => pairs.extend(tasks.task(node).map(|task| (node, task))),
            }
        }
        for node in (tasks.first..self.graph.thread_count()).filter(|_| !chains.is_empty()) {
            if let Some(task) = tasks.task(node)
                && let Some(last) = self.graph.awaited(node).and_then(|it| it.key.object())
            {
                pairs.extend((chains.get(&last).into_iter().flatten()).map(|&it| (it, task)));
            }
        }
        pairs
    }

    /// Whether each thread and task may go on if nothing signals these resources. The graph is left as it was.
    fn may_go_on_without(&mut self, orphans: &Waiters) -> Vec<bool> {
        let (waits, mut supplies) = (self.graph.waits.clone(), Vec::new());
        for (&resource, nodes) in orphans {
            let supply = &mut self.graph.resources[resource].supply;
            supplies.push((resource, std::mem::replace(supply, Supply::Nobody)));
            self.link_untimed(nodes, resource);
        }
        let may_go_on = jweft_analysis::may_go_on(&self.graph);
        self.graph.waits = waits;
        for (resource, supply) in supplies {
            self.graph.resources[resource].supply = supply;
        }
        may_go_on
    }

    /// Has these wait for a resource without a time limit, even those that were taken for idle.
    pub fn link_untimed(&mut self, nodes: &[usize], resource: usize) {
        for &node in nodes {
            self.graph.waits[node] = Wait::On(Edge {
                resource,
                timed: false,
                shared: false,
            });
        }
    }
}
