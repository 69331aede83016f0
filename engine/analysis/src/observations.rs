//! What looks like a hang in one snapshot, and is seen in healthy JVMs too.

use jweft_model::State;
use jweft_snapshot::{ResourceKind, Supply, WaitGraph};
use rustc_hash::FxHashSet;

use crate::finding::{Finding, Observation, ObservationKind};

/// The observations about resources that none of the `findings` explains.
pub fn observe(graph: &WaitGraph, findings: &[Finding]) -> Vec<Observation> {
    let explained = FxHashSet::from_iter(findings.iter().flat_map(|finding| &finding.resources));
    let is_blocked = |&thread: &usize| {
        graph.edge(thread).is_some() || graph.thread(thread).state != Some(State::Runnable)
    };
    let mut observations = Vec::new();
    for (index, resource) in graph.resources.iter().enumerate() {
        if resource.waiters.is_empty() || explained.contains(&index) {
            continue;
        }
        let front_sleeps = resource
            .front
            .and_then(|front| graph.edge(front))
            .is_some_and(|edge| edge.resource == index && !edge.timed);
        let (kind, threads) = match (resource.kind, resource.supply) {
            (ResourceKind::Carriers, _)
                if resource.is_exhausted() && resource.holders.iter().all(is_blocked) =>
            {
                (
                    ObservationKind::CarriersBlocked(index),
                    resource.holders.clone(),
                )
            }
            (ResourceKind::Lock, Supply::NominalHolder)
                if resource.holders.iter().all(|&owner| graph.has_left(owner)) =>
            {
                (
                    ObservationKind::PossiblyAbandoned(index),
                    Vec::from_iter(resource.front.or(resource.waiters.first().copied())),
                )
            }
            (ResourceKind::ReadWriteLock, Supply::AllHolders) if resource.may_be_leaked => (
                ObservationKind::PossiblyAbandoned(index),
                Vec::from_iter(resource.front),
            ),
            (ResourceKind::Lock | ResourceKind::ReadWriteLock, Supply::Free)
                if front_sleeps && !resource.read_locked && !resource.held_by_unknown =>
            {
                (
                    ObservationKind::WakeupPending,
                    Vec::from_iter(resource.front),
                )
            }
            _ => continue,
        };
        observations.push(Observation { kind, threads });
    }
    observations
}
