//! What a stack counts for in a profile.

use jweft_analysis::Group;

/// What a stack counts for in a profile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// The threads that have it.
    Threads,
    /// The bytes that those virtual threads' stacks hold.
    Bytes,
}

impl Weight {
    pub(crate) fn of(self, group: &Group) -> u64 {
        match self {
            Self::Threads => group.count as u64,
            Self::Bytes => group.stack_bytes,
        }
    }
}
