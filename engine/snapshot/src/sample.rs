//! A glance at a live JVM: who has used the processor since the last one.

use std::time::Duration;

use jweft_model::Name;

/// What the OS threads were doing at one instant.
#[derive(Default)]
pub struct Sample {
    /// The ids of the mounted virtual threads.
    pub mounted: Vec<i64>,
    /// One for each OS thread that has run since the last sample.
    pub users: Vec<ProcessorUser>,
}

/// The thread that an OS thread runs now, which is charged with all the time that the OS thread has used.
pub struct ProcessorUser {
    /// Its Java id. The VM's own threads have none, nor has a virtual thread that has left its carrier or sleeps on it.
    pub id: Option<i64>,
    /// Untrusted text.
    pub name: Name,
    /// The OS thread, as the target numbers it.
    pub os_tid: u32,
    /// Whether the OS thread is a carrier.
    pub is_virtual: bool,
    /// The innermost method of the application's that it is in, unless it waits there. Untrusted text.
    pub method: Option<String>,
    /// In user code and in the kernel.
    pub time: Duration,
}
