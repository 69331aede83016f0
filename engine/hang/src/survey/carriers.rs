//! Carriers as a resource.

use jweft_model::{Result, State};
use rustc_hash::FxHashSet;

use super::Survey;
use crate::{Resource, ResourceKind, Supply};

impl Survey<'_> {
    pub fn read_schedulers(&mut self, bare_parks: &[usize]) -> Result<()> {
        let mut exhausted = false;
        for index in 0..self.graph.resources.len() {
            let resource = &mut self.graph.resources[index];
            let (ResourceKind::Carriers, Some(scheduler)) = (resource.kind, resource.object) else {
                continue;
            };
            let pool = self.reader.pool(scheduler);
            let pool = self
                .reader
                .heap
                .warnings()
                .survive("starvation can't be judged", pool)?;
            if pool == Some(None) {
                let class = &resource.class;
                self.reader.heap.warnings().gap(format!(
                    "starvation can't be judged: the scheduler at {scheduler} is a {class}, not a ForkJoinPool"
                ));
            }
            resource.pool = pool.flatten();
            resource.supply = Supply::Free;
            if resource.is_exhausted() && !self.has_leaver(index)? {
                self.graph.resources[index].supply = Supply::AnyHolder;
                exhausted = true;
            }
        }
        if exhausted {
            self.read_bare_parks(bare_parks)?;
            self.attempt(
                "a thread that must signal may be missing",
                Self::guess_signallers,
            )?;
            self.find_unmounted_blockers()?;
        }
        Ok(())
    }

    /// Whether a mounted thread is free to leave. One that is about to unmount already shows what it will wait for.
    fn has_leaver(&mut self, carriers: usize) -> Result<bool> {
        let (vm, mut has_leaver) = (self.reader.vm, false);
        for index in self.graph.resources[carriers].holders.clone() {
            let thread = self.graph.trace(vm, index)?;
            let is_whole = thread
                .stack
                .is_some_and(|stack| vm.stacks().end(stack).error().is_none());
            let parks_pinned = matches!(thread.vm_state, Some("PINNED" | "TIMED_PINNED"));
            if thread.pin().is_none() && !parks_pinned {
                has_leaver = true;
                if !is_whole && thread.state != Some(State::Runnable) {
                    self.reader.heap.warnings().gap(
                        "starvation can't be judged: the stack of a mounted thread is incomplete",
                    );
                }
            }
        }
        Ok(has_leaver)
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
            let scheduler = self.reader.of_thread(thread, |fields| fields.scheduler);
            let scheduler = self
                .reader
                .heap
                .warnings()
                .survive("a thread's scheduler is missing", scheduler)?;
            let carriers = scheduler
                .flatten()
                .and_then(|scheduler| self.known_resource(scheduler, ResourceKind::Carriers))
                .filter(|&carriers| self.graph.resources[carriers].supply == Supply::AnyHolder);
            self.graph
                .unmounted
                .extend(carriers.map(|carriers| (index, carriers)));
        }
        Ok(())
    }

    /// Tells a wait for input or output from a wait for `unpark`. It matters only for a thread that others wait for.
    fn read_bare_parks(&mut self, bare_parks: &[usize]) -> Result<()> {
        let blockers =
            FxHashSet::from_iter(self.graph.resources.iter().flat_map(Resource::blockers));
        // Since JDK 22 the pollers are virtual threads, so input arrives only if they get a carrier.
        let pollers_wait = (0..self.graph.thread_count()).any(|index| {
            let thread = self.graph.thread(index);
            thread.is_virtual
                && thread.name.starts_with("SubPoller-")
                && thread.state == Some(State::Runnable)
                && thread.on_os.is_none()
        });
        for &index in bare_parks {
            if !blockers.contains(&index) || self.graph.edge(index).is_some() {
                continue;
            }
            let thread = self.graph.trace(self.reader.vm, index)?;
            if pollers_wait
                || !self
                    .reader
                    .is_in(thread, |class, _| class == "sun.nio.ch.Poller")
            {
                self.graph
                    .resources
                    .push(Resource::new(ResourceKind::Park, None, "".into()));
                self.link(index, self.graph.resources.len() - 1);
            }
        }
        Ok(())
    }
}
