//! The futures and channels that nothing can ever signal, since only those who wait for them refer to them.

use jweft_model::{Object, Result, StackId, TaskKind, frames, memo, searches};
use jweft_snapshot::{Remark, Resource, ResourceKind, Supply, Wait};
use rustc_hash::FxHashSet;

use super::GraphBuilder;
use super::cancellations::Waiters;
use super::code_index::CodeIndex;
use super::tasks::TaskNodes;

/// The searches for abandoned objects in one look. A waiter that will be cancelled may then signal, and it takes another to see what.
const MOST_TRACES: usize = 3;

/// Whether only a reference to it lets anybody end the wait, and no such thread or task was found.
fn is_suspect(resource: &Resource) -> bool {
    let is_signalled_by_reference = match resource.kind {
        ResourceKind::Future => ["CompletableFuture", "CompletableDeferredImpl"]
            .iter()
            .any(|it| resource.class.ends_with(it)),
        ResourceKind::Queue => resource.is_of_coroutines(),
        _ => false,
    };
    is_signalled_by_reference && resource.is_open()
}

impl<'a> GraphBuilder<'a> {
    /// Whether a wait is the application's, and is meant to end. To wait for a future or a channel that was made for
    /// nothing else is a way to wait for ever.
    fn is_meant_to_end(&self, code: &CodeIndex<'a>, stack: StackId) -> Result<bool> {
        let stacks = self.vm.stacks();
        let is_own = |depth: usize| {
            stacks
                .frames(stack)
                .nth(depth)
                .filter(|&it| !frames::is_library(&stacks.method_of(it).class))
        };
        let Some((site, frame)) = code
            .sites(stack, 8)?
            .into_iter()
            .find_map(|it| is_own(it.depth).map(|frame| (it, frame)))
        else {
            return Ok(false);
        };
        let calls = Vec::from_iter(
            site.body
                .code
                .calls()
                .filter(|it| !it.class.starts_with("kotlin.")),
        );
        Ok(!calls.windows(2).any(|pair| {
            let is_made = pair[0].name.starts_with("CompletableDeferred")
                || pair[0].name.starts_with("Channel")
                || &*pair[0].name == "<init>" && pair[0].class.ends_with("CompletableFuture");
            is_made
                && pair[1].line == stacks.frame(frame).line
                && matches!(&*pair[1].name, "await" | "get" | "join" | "receive")
        }))
    }

    /// The resource that a thread or a task waits for, unless a time limit will let it go on, and perhaps signal.
    fn awaited_for_good(&self, tasks: TaskNodes, node: usize) -> Option<usize> {
        match self.graph.waits[node] {
            Wait::On(edge) if !edge.timed => Some(edge.resource),
            Wait::Idle(Some(index)) if self.graph.resources[index as usize].is_empty_queue() => {
                let time_limit = tasks.found.links[tasks.task(node)?].time_limit;
                time_limit.is_none().then_some(index as usize)
            }
            _ => None,
        }
    }

    fn suspects(&self, tasks: TaskNodes, code: &CodeIndex<'a>) -> Result<Waiters> {
        // Every healthy service has receivers, so they are worth no long trace.
        let takes_receivers = tasks.reader.is_heap_small();
        let (mut waiters, mut by_stack) = (Waiters::new(), Vec::new());
        for node in 0..self.graph.thread_count() {
            if let Some(index) = self.awaited_for_good(tasks, node)
                && let resource = &self.graph.resources[index]
                && is_suspect(resource)
                && (takes_receivers || !resource.is_empty_queue())
                && let Some(stack) = self.graph.thread(node).stack
                && memo(&mut by_stack, stack.index(), || {
                    self.is_meant_to_end(code, stack)
                })
                .clone()?
            {
                waiters.entry(index).or_default().push(node);
            }
        }
        Ok(waiters)
    }

    /// The objects through which a thread or a coroutine has its variables.
    pub fn objects_that_wait(&self, tasks: TaskNodes, node: usize) -> Result<Vec<Object>> {
        let thread = self.graph.thread(node);
        let mut objects = Vec::from_iter(thread.object);
        if let (Some(task), Some(TaskKind::Coroutine)) = (tasks.task(node), thread.library_task) {
            objects.extend(tasks.found.links[task].top);
            objects.extend(tasks.reader.frame_objects(tasks.found, task)?);
        }
        Ok(objects)
    }

    /// Leaves the resources that only these waiters refer to. `trace` counts the traces before this one.
    fn keep_unreachable(
        &self,
        tasks: TaskNodes,
        waiters: &mut Waiters,
        trace: usize,
    ) -> Result<()> {
        let object_of = |index: usize| self.graph.resources[index].key.object();
        let mut waited = Vec::new();
        for (&index, nodes) in &*waiters {
            let mut still = Vec::new();
            for &node in nodes {
                still.extend(self.objects_that_wait(tasks, node)?);
            }
            waited.extend(object_of(index).map(|it| (it, still)));
        }
        if waited.is_empty() {
            waiters.clear();
            return Ok(());
        }
        let name = || format!("abandoned futures and channels{}", ", again".repeat(trace));
        let search = || {
            Ok(Vec::from_iter(
                self.session
                    .abandoned(&waited)?
                    .into_iter()
                    .map(|it| it.address().0),
            ))
        };
        let abandoned = FxHashSet::from_iter(searches::searched(self.objects.heap, name, search)?);
        waiters
            .retain(|&it, _| object_of(it).is_some_and(|it| abandoned.contains(&it.address().0)));
        Ok(())
    }

    /// The threads and tasks whose end somebody waits for without a time limit.
    fn needed_by_others(&self) -> FxHashSet<usize> {
        let edges = (0..self.graph.thread_count()).filter_map(|it| self.graph.edge(it));
        let awaited = FxHashSet::from_iter(edges.filter(|it| !it.timed).map(|it| it.resource));
        let resources = awaited.into_iter().map(|it| &self.graph.resources[it]);
        resources
            .filter(|it| it.supply == Supply::AllHolders)
            .flat_map(|it| it.holders.iter().copied())
            .collect()
    }

    fn mark_abandoned(&mut self, waiters: &Waiters) {
        let needed = self.needed_by_others();
        for (&index, nodes) in waiters {
            self.link_untimed(nodes, index);
            let resource = &mut self.graph.resources[index];
            // A receiver that nobody waits for has leaked, and holds up nothing.
            if resource.is_empty_queue() && !nodes.iter().any(|it| needed.contains(it)) {
                resource.facts_mut().remark = Some(Remark::NoUser);
            } else {
                (resource.supply, resource.facts_mut().remark) =
                    (Supply::Nobody, Some(Remark::Unreachable));
            }
        }
    }

    pub fn find_abandoned(&mut self, code: &CodeIndex<'a>) -> Result<()> {
        let Some(tasks) = self.tasks.filter(|it| it.found.is_searched) else {
            return Ok(());
        };
        let mut waiters = self.suspects(tasks, code)?;
        for trace in 0..MOST_TRACES {
            self.keep_unreachable(tasks, &mut waiters, trace)?;
            let name = format!("waiters{}", ", again".repeat(trace));
            let cancelled = self.find_cancelled(tasks, code, &waiters, &name)?;
            waiters.retain(|_, nodes| !nodes.iter().any(|it| cancelled.contains(it)));
            if waiters.is_empty() {
                return Ok(());
            }
            if cancelled.is_empty() {
                self.mark_abandoned(&waiters);
                return Ok(());
            }
        }
        self.warnings.note(
            "an orphan may be missed: too many waits depend on coroutines that have yet to be cancelled",
        );
        Ok(())
    }
}
