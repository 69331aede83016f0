//! Where a snapshot came from, and what that source can tell.

use std::fmt;
use std::time::SystemTime;

/// Something that a JVM always tells, and a thread dump may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// `Thread.getState()`.
    States,
    /// The virtual threads, mounted or not.
    VirtualThreads,
    /// Which virtual thread is on which carrier.
    Carriers,
    /// The monitors that threads hold, and what they wait for.
    Locks,
    /// The executors and scopes that threads were started in.
    Containers,
    /// What keeps a virtual thread on its carrier.
    Pins,
    /// The bytes that stacks take.
    StackSizes,
    /// The addresses of threads, and the VM's own records of them.
    Addresses,
    /// Thread-locals, scoped values and the peers of sockets.
    Context,
    /// Coroutines, chains of futures and bare continuations.
    Tasks,
    /// All threads are shown at one instant, so a cycle among them is real.
    OneInstant,
}

impl Fact {
    /// What a source lacks if it doesn't tell this.
    pub fn noun(self) -> &'static str {
        match self {
            Self::States => "states",
            Self::VirtualThreads => "unmounted virtual threads",
            Self::Carriers => "carriers",
            Self::Locks => "locks",
            Self::Containers => "executors or scopes",
            Self::Pins => "record of pinning",
            Self::StackSizes => "stack sizes",
            Self::Addresses => "addresses or records of the VM",
            Self::Context => "thread-locals or peers",
            Self::Tasks => "coroutines or futures",
            Self::OneInstant => "common instant",
        }
    }
}

/// What kind of thing was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// A live JVM or a core, which tells every [`Fact`].
    Jvm {
        /// As in "HotSpot".
        name: &'static str,
        /// As in "G1".
        collector: Option<&'static str>,
    },
    /// A thread dump.
    Dump {
        /// What it tells.
        facts: Vec<Fact>,
    },
}

/// When the threads were as a snapshot shows them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Time {
    /// The moment of a stop, or at which a core was written.
    Exact(SystemTime),
    /// A dump's own words, which may lack a time zone. Untrusted text.
    Text(String),
}

/// RFC 3339 with nanoseconds, or in the alternate form with seconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exact(time) if f.alternate() => humantime::format_rfc3339_seconds(time).fmt(f),
            Self::Exact(time) => humantime::format_rfc3339_nanos(time).fmt(f),
            Self::Text(ref text) => f.write_str(text),
        }
    }
}

/// Where a snapshot came from. It displays as `HotSpot 25.0.2, G1`, which is untrusted text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// A JVM or a dump.
    pub kind: SourceKind,
    /// The runtime's version string, as in "21.0.10+7".
    pub version: Option<String>,
    /// The Java release, as in 21.
    pub release: Option<u32>,
    /// The process.
    pub pid: Option<i64>,
    /// When it was read.
    pub time: Option<Time>,
}

impl Source {
    /// Whether the snapshot has this fact wherever it applies. If not, its absence means nothing.
    pub fn tells(&self, fact: Fact) -> bool {
        match &self.kind {
            SourceKind::Jvm { .. } => true,
            SourceKind::Dump { facts } => facts.contains(&fact),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kind, &self.version) {
            (SourceKind::Jvm { name, collector }, version) => {
                write!(f, "{name} {}", version.as_deref().unwrap_or("?"))?;
                collector.map_or(Ok(()), |collector| write!(f, ", {collector}"))
            }
            (SourceKind::Dump { .. }, Some(version)) => write!(f, "thread dump of Java {version}"),
            (SourceKind::Dump { .. }, None) => f.write_str("thread dump"),
        }
    }
}
