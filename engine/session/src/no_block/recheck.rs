//! Tries the findings of a graph that was read while the JVM ran, by building one of their threads in a stop.

use std::rc::Rc;

use jweft_analysis::{Finding, diagnose};
use jweft_model::Object;
use jweft_snapshot::{Columns, Recheck, WaitGraph};
use rustc_hash::FxHashSet;

use super::{InEpoch, Look, Setback, Tried, with_those_on_os};
use crate::waits;

/// The virtual threads that one stop reads, unless a finding blames more. A JVM with no more is read whole.
const MOST_THREADS: usize = 1000;
/// The threads behind a finding that stand for all of them.
const SOME_BEHIND: usize = 16;

/// The threads that make a finding what it is: those it names, and whoever holds what they wait for.
fn cast(graph: &WaitGraph, finding: &Finding) -> FxHashSet<usize> {
    let mut pending = Vec::from_iter(
        finding
            .threads
            .iter()
            .chain(finding.behind.iter().take(SOME_BEHIND))
            .copied(),
    );
    let (mut threads, mut resources, mut next) = (
        FxHashSet::default(),
        FxHashSet::default(),
        finding.resources.clone(),
    );
    loop {
        for index in next.drain(..).filter(|&it| resources.insert(it)) {
            let resource = &graph.resources[index];
            let waiters = resource.waiters.iter().take(SOME_BEHIND);
            pending.extend(
                resource
                    .holders
                    .iter()
                    .chain(waiters)
                    .chain(&resource.front),
            );
            pending.extend(resource.blockers());
        }
        let Some(thread) = pending.pop() else {
            return threads;
        };
        if threads.insert(thread) {
            next.extend(graph.edge(thread).map(|it| it.resource));
        }
    }
}

/// The ids of the threads that a finding blames or, without any, holds up.
fn ids(graph: &WaitGraph, finding: &Finding) -> FxHashSet<i64> {
    let named = if finding.threads.is_empty() {
        &finding.behind
    } else {
        &finding.threads
    };
    named.iter().filter_map(|&it| graph.thread(it).id).collect()
}

impl Look<'_> {
    pub(super) fn recheck(&self, running: &InEpoch, graph: &WaitGraph) -> Tried<Vec<Recheck>> {
        let findings = diagnose(graph).findings;
        let (mut rechecks, mut rest) = (Vec::new(), &findings[..]);
        while !rest.is_empty() {
            let (mut threads, mut count) = (FxHashSet::default(), 0);
            while count < rest.len() && threads.len() < MOST_THREADS {
                threads.extend(cast(graph, &rest[count]));
                count += 1;
            }
            if graph.thread_count() <= MOST_THREADS {
                threads.extend(0..graph.thread_count());
            }
            let still = self.graph_in_stop(running, graph, threads)?;
            let found = diagnose(&still).findings;
            let found = Vec::from_iter(found.iter().map(|it| (it, ids(&still, it))));
            for finding in &rest[..count] {
                let ours = ids(graph, finding);
                let others = found
                    .iter()
                    .filter(|it| ours == it.1 || !ours.is_disjoint(&it.1));
                let best = others
                    .map(|it| it.0)
                    .max_by_key(|it| (it.kind == finding.kind, it.proven));
                rechecks.push(match best {
                    None => Recheck::Refuted,
                    Some(other) if other.kind != finding.kind => {
                        let why =
                            "some threads seem hung, but a stop gives another cause each time";
                        return Err(Setback::Torn(why.into()));
                    }
                    Some(other) if other.proven => Recheck::Proven,
                    Some(_) => Recheck::Suspected,
                });
            }
            rest = &rest[count..];
        }
        Ok(rechecks)
    }

    fn graph_in_stop(
        &self,
        running: &InEpoch,
        graph: &WaitGraph,
        threads: FxHashSet<usize>,
    ) -> Tried<WaitGraph> {
        let threads = threads
            .into_iter()
            .filter(|&it| graph.is_alive(it))
            .map(|it| graph.thread(it));
        let mut objects: Vec<Object> = threads
            .filter(|it| it.is_virtual)
            .filter_map(|it| it.object)
            .collect();
        objects.sort_unstable();
        let (_, still) = self.stop(running, |session| {
            let threads = Rc::new(with_those_on_os(session, &objects)?);
            let mut still = waits::read(
                session,
                &threads,
                None,
                Columns {
                    values: false,
                    ..self.request.columns
                },
            )?;
            still.process_crashed = graph.process_crashed;
            Ok(still)
        })?;
        Ok(still)
    }
}
