//! How a JVM was started, and what its collectors have done.

use std::time::{Duration, SystemTime};

/// What only the VM can say of itself. A fact that it doesn't keep is `None`. The texts are untrusted.
#[derive(Default)]
pub struct Settings {
    /// When it began.
    pub started: Option<SystemTime>,
    /// Its own options, wherever they came from.
    pub options: Vec<String>,
    /// The main class or jar, and the program's arguments.
    pub command: Option<String>,
    /// The flags that don't have their default: the name, the value, and who set it.
    pub flags: Vec<(String, String, &'static str)>,
    /// The bytes of the heap that hold objects, garbage included.
    pub heap_used: Option<Use>,
    /// The most that the heap may grow to.
    pub heap_limit: Option<u64>,
    /// The bytes of class metadata.
    pub metaspace_used: Option<Use>,
    /// Each kind of collection.
    pub collections: Vec<Collections>,
}

/// Bytes in use.
#[derive(Clone, Copy)]
pub enum Use {
    /// At this stop.
    Now(u64),
    /// After the last collection.
    Collected(u64),
}

impl Use {
    /// How many.
    pub fn bytes(self) -> u64 {
        let (Self::Now(bytes) | Self::Collected(bytes)) = self;
        bytes
    }
}

/// The collections of one kind.
pub struct Collections {
    /// The VM's name for them.
    pub name: String,
    /// How many there have been.
    pub count: u64,
    /// How long they took.
    pub time: Option<Duration>,
}
