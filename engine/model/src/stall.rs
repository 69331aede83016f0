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
    /// How often full collections have run of late, where the VM logs that.
    pub full_collections_a_second: Option<f64>,
}
