//! What looks like a hang in one snapshot, and is seen in healthy JVMs too.

use jweft_model::State;
use rustc_hash::FxHashSet;

use crate::{Finding, Graph, ResourceKind, Supply};

/// The kinds of [`Observation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObservationKind {
    /// Threads wait for one another in a cycle, which a time limit will soon break.
    TimedCycle,
    /// Threads wait in a cycle through a synchronizer or task of the application's own, which another may release.
    OpenCycle,
    /// The lock with this index may have been left by a thread that has ended.
    PossiblyAbandoned(usize),
    /// Threads queue for the carriers with this index, all of which are blocked on something that may come.
    CarriersBlocked(usize),
    /// A lock is free and the first in its queue sleeps, but a running thread may be about to wake it.
    WakeupPending,
}

impl ObservationKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::TimedCycle => "timed-cycle",
            Self::OpenCycle => "open-cycle",
            Self::PossiblyAbandoned(_) => "possibly-abandoned",
            Self::CarriersBlocked(_) => "carriers-blocked",
            Self::WakeupPending => "wakeup-pending",
        }
    }
}

/// Something that is a hang only if a later snapshot shows it too.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Its kind.
    pub kind: ObservationKind,
    /// The threads in the cycle, on the carriers, or first in the queue.
    pub threads: Vec<usize>,
}

/// The observations about resources that none of the `findings` explains.
pub fn observe(graph: &Graph, findings: &[Finding]) -> Vec<Observation> {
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
