//! The ways in which a VM itself keeps Java threads from running.

/// Why threads stand still inside the VM. Threads are named by their OS thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    /// An operation needs every thread to stop.
    Safepoint {
        /// The VM's name for it.
        operation: Option<String>,
        /// Those that have yet to stop. With none, the operation is running.
        laggards: Vec<u32>,
    },
    /// No collection can start while these are in a JNI critical region.
    CriticalRegion(Vec<u32>),
}

/// A heap in which collections no longer make room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FullHeap {
    /// The bytes in use.
    pub used: u64,
    /// `-Xmx`.
    pub most: u64,
    /// How that shows.
    pub sign: FullHeapSign,
}

/// How a heap shows that it is full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FullHeapSign {
    /// Full collections have run so many times a second of late.
    FullCollections(f64),
    /// Hardly any of it is free, and nothing collects it.
    NoRoom,
    /// The same under a concurrent collector, for which threads then wait.
    NoRoomYet,
    /// The same, although only so many bytes are alive.
    Outrun(u64),
    /// The last collection left hardly any free, however long ago that was.
    LastCollection,
    /// A thread is throwing the error that says so. The bytes in use are those of the last collection.
    Error,
}

impl FullHeap {
    /// What is left of this once it is known how many bytes are `alive`.
    pub fn given(self, alive: u64) -> Option<Self> {
        match self.sign {
            _ if alive >= self.used / 2 => Some(self),
            FullHeapSign::LastCollection => None,
            FullHeapSign::NoRoomYet => Some(Self {
                sign: FullHeapSign::Outrun(alive),
                ..self
            }),
            _ => Some(self),
        }
    }
}
