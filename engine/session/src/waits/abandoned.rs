//! The futures and channels that nothing can ever signal, since only those who wait for them refer to them.

use jweft_model::{Result, StackId, TaskKind, frames, memo, searches};
use jweft_snapshot::{Action, Remark, Resource, ResourceKind, Supply};
use rustc_hash::FxHashSet;

use super::GraphBuilder;
use super::code_index::CodeIndex;

/// Whether only a reference to it lets anybody end the wait, and no such thread or task was found.
fn is_suspect(resource: &Resource) -> bool {
    let is_signalled_by_reference = match resource.kind {
        ResourceKind::Future => ["CompletableFuture", "CompletableDeferredImpl"]
            .iter()
            .any(|it| resource.class.ends_with(it)),
        ResourceKind::Queue => {
            resource.is_of_coroutines() && resource.facts().action == Some(Action::Put)
        }
        _ => false,
    };
    is_signalled_by_reference
        && resource.supply == Supply::Signal
        && resource.holders.is_empty()
        && resource.behind.is_none()
}

impl<'a> GraphBuilder<'a> {
    /// Whether a wait is the application's, and is meant to end. To wait for a future that was made for nothing else is
    /// a way to wait for ever.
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
                || &*pair[0].name == "<init>" && pair[0].class.ends_with("CompletableFuture");
            is_made
                && pair[1].line == stacks.frame(frame).line
                && matches!(&*pair[1].name, "await" | "get" | "join")
        }))
    }

    pub fn find_abandoned(&mut self, code: &CodeIndex<'a>) -> Result<()> {
        let Some(tasks) = self.tasks.filter(|it| it.found.is_searched) else {
            return Ok(());
        };
        let (mut waiters, mut by_stack) = (
            std::collections::BTreeMap::<usize, Vec<usize>>::new(),
            Vec::new(),
        );
        for node in 0..self.graph.thread_count() {
            // A waiter with a time limit will go on, and may then signal.
            if let Some(edge) = self
                .graph
                .edge(node)
                .filter(|it| !it.timed && is_suspect(&self.graph.resources[it.resource]))
                && let Some(stack) = self.graph.thread(node).stack
                && memo(&mut by_stack, stack.index(), || {
                    self.is_meant_to_end(code, stack)
                })
                .clone()?
            {
                waiters.entry(edge.resource).or_default().push(node);
            }
        }
        let mut waited = Vec::new();
        for (&index, nodes) in &waiters {
            let mut still =
                Vec::from_iter(nodes.iter().filter_map(|&it| self.graph.thread(it).object));
            for task in nodes
                .iter()
                .filter_map(|&it| tasks.task(it))
                .filter(|&it| tasks.found.all[it].library_task == Some(TaskKind::Coroutine))
            {
                still.extend(tasks.found.links[task].top);
                still.extend(tasks.reader.frame_objects(tasks.found, task)?);
            }
            waited.extend(
                self.graph.resources[index]
                    .key
                    .object()
                    .map(|it| (it, still)),
            );
        }
        if waited.is_empty() {
            return Ok(());
        }
        let name = || "abandoned futures and channels".into();
        let search = || {
            Ok(Vec::from_iter(
                self.session
                    .abandoned(&waited)?
                    .into_iter()
                    .map(|it| it.address().0),
            ))
        };
        let abandoned = FxHashSet::from_iter(searches::searched(self.objects.heap, name, search)?);
        for &index in waiters.keys() {
            let resource = &mut self.graph.resources[index];
            if resource
                .key
                .object()
                .is_some_and(|it| abandoned.contains(&it.address().0))
            {
                (resource.supply, resource.facts_mut().remark) =
                    (Supply::Nobody, Some(Remark::Unreachable));
            }
        }
        Ok(())
    }
}
