//! The memory that stacks take.

use std::ops::Range;

use jweft_model::{Name, StackPool, ThreadRole};
use jweft_target::{Address, Evidence};

/// What the stacks of one JVM cost.
pub struct StackMemory {
    /// The OS threads' stacks, largest first.
    pub stacks: Vec<OsStackUse>,
    /// The virtual threads' frames.
    pub virtual_stacks: VirtualStacks,
    /// Stack memory that belongs to no thread.
    pub pools: Vec<StackPool>,
}

/// One OS thread's stack.
pub struct OsStackUse {
    /// The thread.
    pub os_tid: u32,
    /// The VM's name for it, or else the OS's.
    pub name: Option<Name>,
    /// What it does.
    pub role: Role,
    /// Where the stack lies.
    pub range: Option<Range<Address>>,
    /// Its figures.
    pub sizes: Sizes,
    /// Whether those are the kernel's own.
    pub exact: bool,
    /// How they were measured.
    pub evidence: Option<Evidence>,
    /// Why native memory tracking, though on, gives no figure.
    pub untracked: Option<&'static str>,
}

/// What an OS thread does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The VM knows it.
    Known(ThreadRole),
    /// A library started it.
    Other,
    /// It is the process's first thread, which runs the launcher.
    Primordial,
}

impl Role {
    /// Every role, in the order of the text.
    pub const ALL: [Self; 6] = [
        Self::Known(ThreadRole::Java),
        Self::Known(ThreadRole::Compiler),
        Self::Known(ThreadRole::Collector),
        Self::Known(ThreadRole::Vm),
        Self::Other,
        Self::Primordial,
    ];

    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Known(ThreadRole::Java) => "java",
            Self::Known(ThreadRole::Compiler) => "compiler",
            Self::Known(ThreadRole::Collector) => "collector",
            Self::Known(ThreadRole::Vm) => "vm",
            Self::Other => "other",
            Self::Primordial => "primordial",
        }
    }
}

/// The figures of one stack or of several, in bytes. `docs/stack-memory.md` defines each.
#[derive(Clone, Copy, Default, serde::Serialize)]
#[allow(missing_docs, reason = "each is the column of that name")]
pub struct Sizes {
    pub reserved: Option<u64>,
    pub guard: Option<u64>,
    pub committed: Option<u64>,
    pub resident: Option<u64>,
    pub used: Option<u64>,
    pub swapped: Option<u64>,
    pub huge: Option<u64>,
    pub nmt_committed: Option<u64>,
    pub java_stack: Option<u64>,
    pub java_stack_used: Option<u64>,
}

impl Sizes {
    /// The sums of the figures that are known.
    pub fn sum<'a>(stacks: impl Iterator<Item = &'a OsStackUse> + Clone) -> Self {
        let sum = |field: fn(&Self) -> Option<u64>| {
            (stacks.clone().filter_map(|it| field(&it.sizes))).reduce(u64::saturating_add)
        };
        Self {
            reserved: sum(|it| it.reserved),
            guard: sum(|it| it.guard),
            committed: sum(|it| it.committed),
            resident: sum(|it| it.resident),
            used: sum(|it| it.used),
            swapped: sum(|it| it.swapped),
            huge: sum(|it| it.huge),
            nmt_committed: sum(|it| it.nmt_committed),
            java_stack: sum(|it| it.java_stack),
            java_stack_used: sum(|it| it.java_stack_used),
        }
    }
}

/// The memory that holds virtual threads' frames, apart from any OS stack.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct VirtualStacks {
    /// How many have frames. Unknown if none was found and some could not be read.
    pub count: Option<usize>,
    /// Their sum.
    pub bytes: Option<u64>,
    /// Whether they are objects in the Java heap.
    pub in_heap: bool,
}
