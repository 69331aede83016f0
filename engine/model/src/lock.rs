//! The waits that the VM implements itself. Those of `java.util.concurrent` are plain objects.

use crate::{Class, Object};

/// What a thread waits for inside the VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// To enter this object's monitor, for the first time or again after `Object.wait`.
    Enter(Object),
    /// To be notified, in `Object.wait`.
    Notify(Object),
    /// For another thread to finish initialising a class.
    ClassInit {
        /// The class.
        class: Class,
        /// The thread that runs its initialiser.
        initializer: Owner,
    },
}

/// The thread that holds something. A mounted virtual thread is named, never its carrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// It is free.
    Nobody,
    /// The thread with this `Thread.threadId()`.
    Thread(i64),
    /// It is held, and the VM doesn't record by whom. The owner has it among its monitor slots.
    Unknown,
}

/// An object's monitor.
#[derive(Clone, Copy, Debug)]
pub struct Monitor {
    /// Who holds it.
    pub owner: Owner,
}
