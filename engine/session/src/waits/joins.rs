//! Waits for the end of threads: of one thread, of an executor's, or of a scope's.

use jweft_classlib::{ObjectRef, Objects};
use jweft_model::{Method, Object, Result, Value};
use jweft_snapshot::{Edge, Key, ResourceKind, Supply, Wait};
use rustc_hash::FxHashMap;

use super::GraphBuilder;

const FLOCK: &str = "jdk.internal.misc.ThreadFlock";
const EXECUTORS: [&str; 2] = [
    "java.util.concurrent.ThreadPerTaskExecutor",
    "java.util.concurrent.ExecutorService",
];

impl GraphBuilder<'_> {
    /// Links a thread in `Object.wait` to the thread that it joins, and tells whether it joins one. Programs wait on a
    /// `Thread` for ends of their own too.
    pub fn link_to_platform_thread(&mut self, waiter: usize, monitor: Object) -> Result<bool> {
        let joins = |method: &Method| method.is("java.lang.Thread", "join");
        let Some(target) = self
            .threads
            .get(monitor)
            .filter(|_| self.is_in(waiter, joins))
        else {
            return Ok(false);
        };
        let (resource, _) = self.resource(monitor, ResourceKind::Join)?;
        self.await_ends(resource, Supply::AllHolders, &[target]);
        self.link(waiter, resource);
        Ok(true)
    }

    /// Joining a virtual thread and closing an executor wait on a private latch; joining a scope parks on nothing.
    pub fn find_joined(&mut self, bare_parks: &[usize]) -> Result<()> {
        for &thread in bare_parks {
            self.attempt("a wait for a scope may be missing", |it| {
                it.link_to_scope(thread)
            })?;
        }
        let mut kinds = self.graph.resources.iter().map(|resource| resource.kind);
        if !kinds.any(|kind| matches!(kind, ResourceKind::Latch | ResourceKind::Subtasks)) {
            return Ok(());
        }
        let objects @ Objects { library, heap } = self.objects;
        let mut members: FxHashMap<Object, Vec<usize>> = FxHashMap::default();
        for index in 0..self.graph.thread_count() {
            self.attempt("a join may be missing", |it| {
                let thread = it.graph.thread(index);
                let (Some(object), Some(_)) = (thread.object, thread.state) else {
                    return Ok(());
                };
                if let Some(container) = library.container_of(heap, object)? {
                    members.entry(container).or_default().push(index);
                }
                let latch = objects.termination_of(thread)?;
                it.explain_latch(latch, object, ResourceKind::Join, &[index])
            })?;
        }
        for (container, threads) in members {
            match self.known_resource(container, ResourceKind::Subtasks) {
                // The end of any one subtask may cancel the scope.
                Some(scope) => self.await_ends(scope, Supply::AnyHolder, &threads),
                None => self.attempt("a wait for an executor may be missing", |it| {
                    let latch = objects.at(container).get("terminationSignal")?;
                    it.explain_latch(latch, container, ResourceKind::Subtasks, &threads)
                })?,
            }
        }
        self.find_closers();
        Ok(())
    }

    /// An executor's `close` waits a day at a time, for ever.
    fn find_closers(&mut self) {
        for thread in 0..self.graph.thread_count() {
            if let Some(edge) = self.graph.edge(thread).filter(|edge| edge.timed)
                && self.graph.resources[edge.resource].kind == ResourceKind::Subtasks
                && self.is_in(thread, |method| {
                    EXECUTORS.iter().any(|it| method.is(it, "close"))
                })
            {
                self.graph.waits[thread] = Wait::On(Edge {
                    timed: false,
                    ..edge
                });
            }
        }
    }

    /// Links a thread to its innermost scope if it waits for that.
    fn link_to_scope(&mut self, thread: usize) -> Result<()> {
        let Some(scope) = self.objects.innermost_scope_of(self.graph.thread(thread))? else {
            return Ok(());
        };
        let joins = |method: &Method| method.is(FLOCK, "awaitAll") || method.is(FLOCK, "close");
        let Some(flock) = scope.get("flock")?.filter(|_| self.is_in(thread, joins)) else {
            return Ok(());
        };
        if flock.try_field("permit")?.map(|it| it.value()) == Some(Value::Boolean(true)) {
            self.graph.waits[thread] = Wait::None;
            return Ok(());
        }
        let (resource, _) = self.resource(scope.object(), ResourceKind::Subtasks)?;
        self.graph.resources[resource].supply = Supply::Free;
        self.link(thread, resource);
        Ok(())
    }

    /// If threads wait on the latch that `keeper` has, makes that a wait for the end of `threads`.
    fn explain_latch(
        &mut self,
        latch: Option<ObjectRef>,
        keeper: Object,
        kind: ResourceKind,
        threads: &[usize],
    ) -> Result<()> {
        if let Some(latch) = latch
            && let Some(synchronizer) = latch.get("sync")?
            && let Some(index) = self.known_resource(synchronizer.object(), ResourceKind::Latch)
            && self.graph.resources[index].supply == Supply::Signal
        {
            let resource = &mut self.graph.resources[index];
            resource.class = self.objects.at(keeper).class_name()?;
            (resource.kind, resource.key, resource.facts) = (kind, Key::Object(keeper), None);
            self.await_ends(index, Supply::AllHolders, threads);
        }
        Ok(())
    }
}
