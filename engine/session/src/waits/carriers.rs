//! Carriers as a resource.

use jweft_classlib::{ForkJoinPool, Objects, Queue};
use jweft_model::{Object, Result, State, VmState};
use jweft_snapshot::{Edge, Key, Resource, ResourceKind, Supply, Wait};
use rustc_hash::FxHashSet;

use super::GraphBuilder;

/// From JDK 25 on, the task that ends a virtual thread's timed wait.
const TIMEOUT_TASK: &str = "java.util.concurrent.DelayScheduler$ScheduledForkJoinTask";

/// The virtual threads whose time is up. From JDK 25 on the task that wakes one needs a carrier itself, so the thread
/// still shows as waiting.
pub(crate) fn overdue_sleepers(objects: Objects) -> Result<FxHashSet<Object>> {
    let mut overdue = FxHashSet::default();
    if objects.heap.boot_class(TIMEOUT_TASK)?.is_none() {
        return Ok(overdue);
    }
    let scheduler = objects.static_object("java.lang.VirtualThread", "DEFAULT_SCHEDULER")?;
    let Some(pool) = scheduler.map(ForkJoinPool::of).transpose()?.flatten() else {
        return Ok(overdue);
    };
    // Timeouts are submitted from outside, to the queues that no worker owns.
    for queue in pool.queues()? {
        if queue.get("owner")?.is_some() {
            continue;
        }
        for task in Queue(queue).contents()?.elements {
            if &*task.class_name()? == TIMEOUT_TASK && task.field("status")?.int()? >= 0 {
                let thread = task
                    .get("runnable")?
                    .map(|wake| wake.get("arg$1"))
                    .transpose()?;
                overdue.extend(thread.flatten().map(|it| it.object()));
            }
        }
    }
    Ok(overdue)
}

impl GraphBuilder<'_> {
    pub fn link_overdue_sleepers(&mut self) -> Result<()> {
        for thread in overdue_sleepers(self.objects)? {
            let index = self
                .threads
                .get(thread)
                .filter(|&it| self.graph.thread(it).state == Some(State::TimedWaiting));
            if let Some(index) = index.filter(|&it| self.graph.thread(it).on_os.is_none())
                && let Some(scheduler) = self.objects.scheduler_of(self.graph.thread(index))?
            {
                let (resource, _) = self.resource(scheduler.object(), ResourceKind::Carriers)?;
                self.graph.waits[index] = Wait::On(Edge {
                    resource,
                    timed: false,
                    shared: false,
                });
            }
        }
        Ok(())
    }

    pub fn read_schedulers(&mut self, bare_parks: &[usize]) -> Result<()> {
        let mut exhausted = false;
        for index in 0..self.graph.resources.len() {
            let resource = &mut self.graph.resources[index];
            let (ResourceKind::Carriers, Key::Object(scheduler)) = (resource.kind, resource.key)
            else {
                continue;
            };
            let pool = ForkJoinPool::of(self.objects.at(scheduler));
            let pool = pool.and_then(|pool| pool.map(ForkJoinPool::counts).transpose());
            let pool = self.warnings.survive("starvation can't be judged", pool)?;
            if pool == Some(None) {
                let class = &resource.class;
                self.warnings.gap(format!(
                    "starvation can't be judged: the scheduler at {scheduler} is a {class}, not a ForkJoinPool"
                ));
            }
            (resource.pool, resource.supply) = (pool.flatten().map(Box::new), Supply::Free);
            if resource.is_exhausted() && !self.has_unpinned_holder(index) {
                self.graph.resources[index].supply = Supply::AnyHolder;
                exhausted = true;
            }
        }
        if exhausted {
            self.link_bare_parks(bare_parks)?;
            self.find_unmounted_blockers()?;
        }
        Ok(())
    }

    /// Whether a mounted thread is free to leave. One that is about to unmount already shows what it will wait for.
    fn has_unpinned_holder(&self, carriers: usize) -> bool {
        let mut found = false;
        for &index in &self.graph.resources[carriers].holders {
            let thread = self.graph.thread(index);
            let parks_pinned = matches!(
                thread.vm_state,
                Some(VmState::Pinned | VmState::TimedPinned)
            );
            if thread.pin().is_none() && !parks_pinned {
                found = true;
                let is_whole =
                    (thread.stack).is_some_and(|it| self.vm.stacks().end(it).error().is_none());
                if !is_whole && thread.state != Some(State::Runnable) {
                    (self.warnings).gap(
                        "starvation can't be judged: the stack of a mounted thread is incomplete",
                    );
                }
            }
        }
        found
    }

    /// A thread that sleeps off its carrier needs one again before it can release anything.
    fn find_unmounted_blockers(&mut self) -> Result<()> {
        for index in Vec::from_iter(self.graph.resources.iter().flat_map(Resource::blockers)) {
            let thread = self.graph.thread(index);
            let sleeps = matches!(
                thread.state,
                Some(State::Blocked | State::Waiting | State::TimedWaiting)
            );
            if !sleeps || thread.continuation.is_none() || thread.on_os.is_some() {
                continue;
            }
            let scheduler = self.objects.scheduler_of(thread);
            let scheduler = self
                .warnings
                .survive("a thread's scheduler is missing", scheduler)?;
            let carriers = (scheduler.flatten())
                .and_then(|scheduler| {
                    self.known_resource(scheduler.object(), ResourceKind::Carriers)
                })
                .filter(|&carriers| self.graph.resources[carriers].supply == Supply::AnyHolder);
            (self.graph.unmounted).extend(carriers.map(|carriers| (index, carriers)));
        }
        Ok(())
    }

    /// A thread that others wait for, and that is parked on nothing, waits for an `unpark`. So does one that waits for
    /// input while the pollers have no carrier.
    fn link_bare_parks(&mut self, bare_parks: &[usize]) -> Result<()> {
        let blockers =
            FxHashSet::from_iter(self.graph.resources.iter().flat_map(Resource::blockers));
        // Since JDK 22 the pollers are virtual threads, so input arrives only if they get a carrier.
        let pollers = self
            .warnings
            .survive(
                "a wait for input may be misjudged",
                self.objects.poller_executor(),
            )?
            .flatten();
        let pollers_wait = pollers.is_some()
            && (0..self.graph.thread_count()).any(|index| {
                self.graph.thread(index).container == pollers
                    && (self.graph.awaited(index))
                        .is_some_and(|it| it.kind == ResourceKind::Carriers)
            });
        for &index in blockers.iter().filter(|_| pollers_wait) {
            let edge = self
                .graph
                .edge(index)
                .filter(|_| self.graph.thread(index).is_virtual);
            let socket = edge.map(|edge| &mut self.graph.resources[edge.resource]);
            if let Some(socket) = socket.filter(|it| it.kind == ResourceKind::Socket) {
                socket.supply = Supply::Signal;
            }
        }
        for &index in bare_parks {
            if blockers.contains(&index) && self.graph.waits[index] == Wait::Unknown {
                (self.graph.resources).push(Resource::new(
                    ResourceKind::Park,
                    Key::Unnamed,
                    "".into(),
                ));
                self.link(index, self.graph.resources.len() - 1);
            }
        }
        Ok(())
    }
}
