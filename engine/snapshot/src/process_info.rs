//! Which process a snapshot is of.

use std::time::SystemTime;

/// Each fact is `None` if it was not recorded or could not be read. The texts are untrusted.
#[derive(Default)]
pub struct ProcessInfo {
    /// Whether it was read from a core.
    pub is_core: bool,
    /// The name of its machine or container.
    pub host: Option<String>,
    /// The main class or jar, and the program's arguments, with secrets masked.
    pub command: Option<String>,
    /// When the JVM began.
    pub started: Option<SystemTime>,
    /// The bytes of the heap that hold objects.
    pub heap_used: Option<u64>,
    /// The most that the heap may grow to.
    pub heap_limit: Option<u64>,
}
