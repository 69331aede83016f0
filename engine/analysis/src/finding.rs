//! What the analysis of a wait-for graph gives.

/// The kinds of hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    /// Threads wait for one another in a cycle.
    Deadlock,
    /// Virtual threads could run, and the carriers are held by threads that wait for them.
    Starvation,
    /// Virtual threads could run, and all the while that they were watched, the same running threads kept the carriers.
    Spin,
    /// A lock's owner has ended, or has gone back to its pool.
    AbandonedLock,
    /// A lock is free, and the first in its queue sleeps on.
    LostWakeup,
    /// No live thread would take from a full queue, give back a permit, or complete a future.
    Orphaned,
    /// The process had crashed, or was ending itself on an error.
    Crashed,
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
            Self::Spin => "spin",
            Self::AbandonedLock => "abandoned-lock",
            Self::LostWakeup => "lost-wakeup",
            Self::Orphaned => "orphaned",
            Self::Crashed => "crashed",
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
    /// Those that hold up the most threads first.
    pub bottlenecks: Vec<Bottleneck>,
    /// The waiting threads whose wait was not understood, by their stacks, the largest group first.
    pub unexplained: Vec<Vec<usize>>,
    /// Whether collections have stopped making room.
    pub heap_is_full: bool,
    /// Whether there may be coroutines that were not looked at.
    pub lacks_tasks: bool,
}

impl Diagnosis {
    /// The verdict in one word. `is_partial` tells whether part of the target was unreadable.
    pub fn outcome(&self, is_partial: bool) -> Outcome {
        let is_quiet = self.observations.is_empty()
            && self.bottlenecks.is_empty()
            && self.unexplained.is_empty();
        match () {
            () if !self.findings.is_empty() => Outcome::Hung,
            () if is_quiet && !self.heap_is_full && !self.lacks_tasks && !is_partial => {
                Outcome::Clear
            }
            () => Outcome::HeldUp,
        }
    }

    /// The threads that a verdict names: those to blame, and the first of each crowd.
    pub fn named_threads(&self) -> impl Iterator<Item = usize> {
        let findings = self
            .findings
            .iter()
            .flat_map(|it| it.threads.iter().chain(it.behind.first()));
        let bottlenecks = self
            .bottlenecks
            .iter()
            .flat_map(|it| it.threads.iter().chain(it.behind.first()));
        findings
            .chain(bottlenecks)
            .chain(self.unexplained.iter().filter_map(|it| it.first()))
            .copied()
    }
}

/// The three verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There is a finding.
    Hung,
    /// There is none, but something is worth a look, or could not be read.
    HeldUp,
    /// Every thread runs, sleeps or is idle.
    Clear,
}

impl Outcome {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hung => "hung",
            Self::HeldUp => "held-up",
            Self::Clear => "clear",
        }
    }
}

/// Threads that wait behind others, or for input, which may yet come.
#[derive(Clone, Debug)]
pub struct Bottleneck {
    /// The resource that the most of them wait for.
    pub resource: usize,
    /// The last resource of the chain that threads hold. It is `resource` unless the chain is longer.
    pub head: usize,
    /// The holders of `head` or, for input, those that wait for it.
    pub threads: Vec<usize>,
    /// The other threads that they hold up, one that waits for `resource` first.
    pub behind: Vec<usize>,
    /// How many resources of one kind, such as the futures of a crowd, are told as this one.
    pub alike: usize,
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
