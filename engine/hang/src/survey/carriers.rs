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
            let mounted = resource.holders.len();
            let is_exhausted =
                mounted > 0 && resource.pool.is_some_and(|pool| pool.is_exhausted(mounted));
            resource.supply = if is_exhausted {
                Supply::AnyHolder
            } else {
                Supply::Free
            };
            exhausted |= is_exhausted;
        }
        if exhausted {
            self.read_bare_parks(bare_parks)?;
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
