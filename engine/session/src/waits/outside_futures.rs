//! Has those who wait for a chain of futures wait for what will start it: a peer, a child process or the clock.

use std::rc::Rc;

use jweft_classlib::CompletableFuture;
use jweft_model::{Result, TaskKind};
use jweft_recognisers::{is_of_http_client, outside_cause};
use jweft_snapshot::{Facts, Resource, ResourceKind, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::tasks::TaskNodes;
use crate::tasks::Activity;

/// The stages that are followed from all heads together. The waits beyond stay not understood.
const MOST_STEPS: usize = 2_000_000;

/// Something outside the process. `None` stands for the clock.
type Cause = Option<(ResourceKind, Rc<Facts>)>;

impl GraphBuilder<'_> {
    /// The futures that nothing in the process was found to complete, and that can't complete before such a cause.
    fn outside_futures(&self, tasks: TaskNodes) -> Result<FxHashMap<usize, Cause>> {
        let (found, mut causes) = (tasks.found, FxHashMap::default());
        let (mut starts, mut steps) = (FxHashSet::default(), 0);
        let is_chain = |&it: &usize| found.all[it].library_task == Some(TaskKind::Future);
        for task in (0..found.all.len()).filter(is_chain) {
            let links = &found.links[task];
            let Activity::Waits(wait) = links.activity else {
                continue;
            };
            let Some(start) = wait.object.or(links.top).map(|it| self.objects.at(it)) else {
                continue;
            };
            let cause = match (wait.kind, wait.object) {
                (ResourceKind::Delay, _) => None,
                (_, Some(_)) => {
                    let functions = tasks.reader.frame_objects(found, task)?.into_iter();
                    let functions = Vec::from_iter(functions.map(|it| self.objects.at(it)));
                    match outside_cause(start, &functions)? {
                        Some((kind, facts)) => Some((kind, Rc::new(facts))),
                        None => continue,
                    }
                }
                _ => continue,
            };
            if steps < MOST_STEPS && starts.insert(start.object()) {
                for future in CompletableFuture::with_later_stages(vec![CompletableFuture(start)])?
                {
                    steps += 1;
                    let index = self.known_resource(future, ResourceKind::Future);
                    causes.extend(index.map(|it| (it, cause.clone())));
                }
            }
        }
        causes.retain(|&it, _| self.graph.resources[it].is_open());
        Ok(causes)
    }

    /// The likely holders must be known.
    pub fn link_outside_futures(&mut self) -> Result<()> {
        let Some(tasks) = self.tasks.filter(|it| it.found.is_searched) else {
            // Only its chain tells what a future follows, but one of the client's is seldom a lost signal.
            let is_clients = |it: &&mut Resource| is_of_http_client(&it.class);
            (self.graph.resources.iter_mut().filter(is_clients))
                .for_each(|it| it.facts_mut().remark = None);
            return Ok(());
        };
        let causes = self.outside_futures(tasks)?;
        for node in (0..self.graph.thread_count()).filter(|_| !causes.is_empty()) {
            let Some(edge) = self.graph.edge(node) else {
                continue;
            };
            match causes.get(&edge.resource) {
                Some(Some((kind, facts))) => {
                    self.wait_outside(node, *kind, facts.clone());
                    if let Wait::On(new) = &mut self.graph.waits[node] {
                        new.timed = edge.timed;
                    }
                }
                Some(None) => self.graph.waits[node] = Wait::Outside,
                None => {}
            }
        }
        Ok(())
    }
}
