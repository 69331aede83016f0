//! Waits for the end of threads: of one virtual thread, of an executor's, or of a scope's.

use jweft_model::{Object, Result, Value};
use rustc_hash::FxHashMap;

use super::Survey;
use crate::{Edge, ResourceKind, Supply};

const FLOCK: &str = "jdk.internal.misc.ThreadFlock";
const EXECUTOR: &str = "java.util.concurrent.ThreadPerTaskExecutor";

impl Survey<'_> {
    /// Joining a virtual thread and closing an executor wait on a private latch; joining a scope parks on nothing.
    pub fn find_joined(&mut self, bare_parks: &[usize]) -> Result<()> {
        for &thread in bare_parks {
            self.attempt("a wait for a scope may be missing", |survey| {
                survey.link_to_scope(thread)
            })?;
        }
        if !self
            .graph
            .resources
            .iter()
            .any(|resource| matches!(resource.kind, ResourceKind::Latch | ResourceKind::Subtasks))
        {
            return Ok(());
        }
        let mut members: FxHashMap<Object, Vec<usize>> = FxHashMap::default();
        for index in 0..self.graph.thread_count() {
            self.attempt("a join may be missing", |survey| {
                let (reader, thread) = (&survey.reader, survey.graph.thread(index));
                let (Some(object), Some(_)) = (thread.object, thread.state) else {
                    return Ok(());
                };
                if let Some(container) = reader.library.container_of(reader.heap, object)? {
                    members.entry(container).or_default().push(index);
                }
                let latch = reader
                    .of_thread(thread, |fields| thread.continuation.and(fields.termination))?;
                survey.explain_latch(latch, object, ResourceKind::Join, &[index])
            })?;
        }
        for (container, threads) in members {
            match self.known_resource(container, ResourceKind::Subtasks) {
                // The end of any one subtask may cancel the scope.
                Some(scope) => self.await_ends(scope, Supply::AnyHolder, &threads),
                None => self.attempt("a wait for an executor may be missing", |survey| {
                    let latch = survey.reader.object(container, "terminationSignal")?;
                    survey.explain_latch(latch, container, ResourceKind::Subtasks, &threads)
                })?,
            }
        }
        self.find_closers()
    }

    /// An executor's `close` waits a day at a time, for ever.
    fn find_closers(&mut self) -> Result<()> {
        let closes = |class: &str, method: &str| class == EXECUTOR && method == "close";
        for thread in 0..self.graph.thread_count() {
            if let Some(edge) = self.graph.edge(thread).filter(|edge| edge.timed)
                && self.graph.resources[edge.resource].kind == ResourceKind::Subtasks
                && self
                    .reader
                    .is_in(self.graph.trace(self.reader.vm, thread)?, closes)
            {
                self.graph.edges[thread] = Some(Edge {
                    timed: false,
                    ..edge
                });
            }
        }
        Ok(())
    }

    /// Links a thread to its innermost scope if it waits for that.
    fn link_to_scope(&mut self, thread: usize) -> Result<()> {
        let Some(scope) = self
            .reader
            .of_thread(self.graph.thread(thread), |fields| fields.scopes)?
        else {
            return Ok(());
        };
        let Some(flock) = self.reader.object(scope, "flock")? else {
            return Ok(());
        };
        let joins =
            |class: &str, method: &str| class == FLOCK && matches!(method, "awaitAll" | "close");
        if !self
            .reader
            .is_in(self.graph.trace(self.reader.vm, thread)?, joins)
            || self.reader.optional(flock, "permit")? == Some(Value::Boolean(true))
        {
            return Ok(());
        }
        let (resource, _) = self.resource(scope, ResourceKind::Subtasks)?;
        self.graph.resources[resource].supply = Supply::Free;
        self.link(thread, resource);
        Ok(())
    }

    /// If threads wait on `keeper`'s latch, makes that a wait for the end of `threads`.
    fn explain_latch(
        &mut self,
        latch: Option<Object>,
        keeper: Object,
        kind: ResourceKind,
        threads: &[usize],
    ) -> Result<()> {
        if let Some(latch) = latch
            && let Some(synchronizer) = self.reader.object(latch, "sync")?
            && let Some(index) = self.known_resource(synchronizer, ResourceKind::Latch)
            && self.graph.resources[index].supply == Supply::Signal
        {
            let resource = &mut self.graph.resources[index];
            (resource.kind, resource.object, resource.class) =
                (kind, Some(keeper), self.reader.class_name(keeper)?);
            self.await_ends(index, Supply::AllHolders, threads);
        }
        Ok(())
    }
}
