//! Cycles through a channel whose other end is known: the buffer of a flow, and the mailbox of an actor.

use jweft_model::{Object, Result, TaskKind, searches};
use jweft_snapshot::{Edge, Remark, Resource, ResourceKind, Supply, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::code_index::CodeIndex;
use super::tasks::TaskNodes;

/// The actors whose mailboxes are searched.
const MOST_ACTORS: usize = 2000;

impl<'a> GraphBuilder<'a> {
    /// The buffer that a task fills, if it is the producer of a flow, with the task that collects from that.
    fn collector_of(&self, tasks: TaskNodes, task: usize) -> Result<Option<(usize, usize)>> {
        let (found, reader) = (tasks.found, tasks.reader);
        let parent = found.parents[task].and_then(|it| found.of_job.get(&it));
        let Some(parent) = parent.map(|&it| it as usize) else {
            return Ok(None);
        };
        let index = match self.graph.waits[tasks.first + parent] {
            Wait::Idle(Some(index)) => index as usize,
            Wait::On(edge) => edge.resource,
            _ => return Ok(None),
        };
        let resource = &self.graph.resources[index];
        if resource.is_empty_queue()
            && let Some(job) = found.all[task].continuation
            && let Some(outermost) = reader.frame_objects(found, task)?.pop()
            && reader.parts.buffer_of_flow(job, outermost)? == resource.key.object()
        {
            return Ok(Some((index, parent)));
        }
        Ok(None)
    }

    /// A collector is idle while its flow has no value, but not while the producer of that waits for a lock whose
    /// holder is more than a guess.
    pub fn link_flow_producers(&mut self, tasks: TaskNodes) -> Result<()> {
        let is_held = |it: &&Resource| {
            it.kind.is_lock() && !it.holders.is_empty() && it.supply != Supply::LikelyHolder
        };
        for first in 0..tasks.found.all.len() {
            let awaited = self.graph.awaited(tasks.first + first);
            let mut next = awaited.filter(is_held).map(|_| first);
            // The collector may be the producer for another buffer.
            while let Some(producer) = next.take()
                && let Some((resource, collector)) = self.collector_of(tasks, producer)?
                && self.graph.resources[resource].is_open()
            {
                self.await_ends(resource, Supply::AllHolders, &[tasks.first + producer]);
                self.graph.waits[tasks.first + collector] = Wait::On(Edge {
                    resource,
                    timed: tasks.found.links[collector].time_limit.is_some(),
                    shared: false,
                });
                next = Some(collector);
            }
        }
        Ok(())
    }

    /// The actors that await a reply whose message is in their own mailbox, each with that reply, the mailbox and the
    /// cell there.
    fn actors_that_ask(&self, tasks: TaskNodes) -> Result<Vec<(usize, [Object; 3])>> {
        let (parts, mut found, mut searched) = (&tasks.reader.parts, Vec::new(), 0);
        for (task, thread) in tasks.found.all.iter().enumerate() {
            let node = tasks.first + task;
            if thread.library_task == Some(TaskKind::Coroutine)
                && searched < MOST_ACTORS
                && self.graph.edge(node).is_some_and(|it| !it.timed)
                && let Some(awaited) = self.graph.awaited(node)
                && awaited.kind == ResourceKind::Future
                && awaited.is_open()
                && let (Some(reply), Some(job)) = (awaited.key.object(), thread.continuation)
                && let Some(mailbox) = parts.mailbox(job)?
            {
                searched += 1;
                let cell = parts.cell_with(mailbox, reply)?;
                found.extend(cell.map(|cell| (node, [reply, mailbox, cell])));
            }
        }
        Ok(found)
    }

    /// An actor waits for itself if only a message in its mailbox leads to the reply, and nobody else receives.
    pub fn find_actors_that_ask_themselves(&mut self, code: &CodeIndex<'a>) -> Result<()> {
        let Some(tasks) = self.tasks.filter(|it| it.found.is_searched) else {
            return Ok(());
        };
        let mut actors = self.actors_that_ask(tasks)?;
        if actors.is_empty() || self.has_unexplained_receiver(tasks, code)? || !code.is_whole() {
            return Ok(());
        }
        // An actor may share its mailbox with a helper: a child, or whoever iterates over it.
        let parents = FxHashSet::from_iter(tasks.found.parents.iter().flatten().copied());
        actors.retain(|it| {
            (self.graph.thread(it.0).continuation).is_none_or(|it| !parents.contains(&it))
        });
        let mut owners = FxHashMap::from_iter(actors.iter().map(|&(node, it)| (it[1], node)));
        for node in
            (tasks.first..tasks.first + tasks.found.all.len()).filter(|_| !actors.is_empty())
        {
            for channel in self.iterated_by(tasks, node)? {
                if owners.get(&channel) != Some(&node) {
                    owners.remove(&channel);
                }
            }
        }
        let mut waited = Vec::new();
        for &(node, [reply, _, cell]) in actors.iter().filter(|it| owners.contains_key(&it.1[1])) {
            let mut still = self.objects_that_wait(tasks, node)?;
            still.push(cell);
            waited.push((reply, still));
        }
        if waited.is_empty() {
            return Ok(());
        }
        let search = || {
            let found = self.session.abandoned(&waited)?.into_iter();
            Ok(Vec::from_iter(found.map(|it| it.address().0)))
        };
        let name = || "replies in their waiters' mailboxes".into();
        let unanswered = searches::searched(self.objects.heap, name, search)?;
        for (node, [reply, ..]) in actors {
            if let Some(edge) = self.graph.edge(node)
                && unanswered.contains(&reply.address().0)
            {
                self.add_likely_holder(edge.resource, node);
                self.graph.resources[edge.resource].facts_mut().remark = Some(Remark::InOwnMailbox);
            }
        }
        Ok(())
    }
}
