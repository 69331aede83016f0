//! What the JDK's thread dumps say of one thread's locks.

use std::fmt;
use std::sync::Arc;

use jweft_model::Object;

/// An object as `Objects.toIdentityString` names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Behind a thin pointer, since there may be one for each of a million threads. Untrusted text.
    pub class: Arc<String>,
    /// Its identity hash.
    pub hash: u32,
}

impl Identity {
    /// The hash for an object that has none. The JVM would give it one; jweft writes nothing, so the address stands
    /// in, with the bit set that HotSpot's own hashes lack.
    pub fn hash_for(object: Object) -> u32 {
        (object.address().0 >> 3) as u32 | 1 << 31
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:x}", self.class, self.hash)
    }
}

/// One thread's locks.
#[derive(Clone, Debug, Default)]
pub struct ThreadLocks {
    /// `LockSupport.getBlocker`, which may be left over from an earlier park.
    pub park_blocker: Option<Identity>,
    /// Few threads have any, so the rest pay for a pointer only.
    pub rest: Option<Box<RareLocks>>,
}

/// The part of [`ThreadLocks`] that few threads have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RareLocks {
    /// The id of the thread that owns the park blocker.
    pub park_blocker_owner: Option<i64>,
    /// The monitor that it waits to enter.
    pub blocked_on: Option<Identity>,
    /// The monitor on which it waits for a `notify`.
    pub waiting_on: Option<Identity>,
    /// Each monitor with the index of the frame that holds it, hidden frames counted. `None` is a lock that the
    /// compiler eliminated.
    pub owned: Vec<(usize, Option<Identity>)>,
}

impl RareLocks {
    /// The value for [`ThreadLocks::rest`].
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}
