//! What the analysis of a wait-for graph gives.

/// The kinds of hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    /// Threads wait for one another in a cycle.
    Deadlock,
    /// Virtual threads could run, and the carriers are held by threads that wait for them.
    Starvation,
    /// A lock's owner has ended, or has gone back to its pool.
    AbandonedLock,
    /// A lock is free, and the first in its queue sleeps on.
    LostWakeup,
    /// A signal has stopped the whole process.
    Stopped,
    /// A debugger or another agent has suspended threads.
    Suspended,
}

impl FindingKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deadlock => "deadlock",
            Self::Starvation => "starvation",
            Self::AbandonedLock => "abandoned-lock",
            Self::LostWakeup => "lost-wakeup",
            Self::Stopped => "stopped",
            Self::Suspended => "suspended",
        }
    }
}

/// One hang.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// Whether the snapshot shows that it can't end by itself.
    pub proven: bool,
    /// The threads to blame, in the order of the chain. A stopped process has none.
    pub threads: Vec<usize>,
    /// The other threads that it holds up.
    pub behind: Vec<usize>,
    /// The locks that were abandoned or forgotten, and the carriers that the hang has used up.
    pub resources: Vec<usize>,
}

impl Finding {
    pub(crate) fn new(
        kind: FindingKind,
        proven: bool,
        threads: Vec<usize>,
        resources: Vec<usize>,
    ) -> Self {
        Self {
            kind,
            proven,
            threads,
            behind: Vec::new(),
            resources,
        }
    }
}

/// What a graph shows.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// A stop or a suspension first; then the proven; then those that use up the carriers; then those that hold up the most threads.
    pub findings: Vec<Finding>,
    /// What is worth a second snapshot.
    pub observations: Vec<Observation>,
}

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
