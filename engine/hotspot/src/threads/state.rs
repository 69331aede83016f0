//! `JavaThreadState`: whose code a `JavaThread` is running.

use jweft_model::Result;
use jweft_target::{Address, Memory};

use crate::tables::{Field, Tables};

/// A `JavaThreadState`. JDK 28 has none of the transitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThreadState {
    Uninitialized,
    New,
    InNative,
    InVm,
    InJava,
    Blocked,
    /// On its way out of a state, with the name that is shown for that.
    Transition(&'static str),
}

/// The tables' name for each state.
const CONSTANTS: [(&str, ThreadState); 11] = [
    ("_thread_uninitialized", ThreadState::Uninitialized),
    ("_thread_new", ThreadState::New),
    ("_thread_in_native", ThreadState::InNative),
    ("_thread_in_vm", ThreadState::InVm),
    ("_thread_in_Java", ThreadState::InJava),
    ("_thread_blocked", ThreadState::Blocked),
    ("_thread_new_trans", ThreadState::Transition("NEW_TRANS")),
    (
        "_thread_in_native_trans",
        ThreadState::Transition("IN_NATIVE_TRANS"),
    ),
    (
        "_thread_in_vm_trans",
        ThreadState::Transition("IN_VM_TRANS"),
    ),
    (
        "_thread_in_Java_trans",
        ThreadState::Transition("IN_JAVA_TRANS"),
    ),
    (
        "_thread_blocked_trans",
        ThreadState::Transition("BLOCKED_TRANS"),
    ),
];

impl ThreadState {
    /// The name that is shown.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uninitialized => "UNINITIALIZED",
            Self::New => "NEW",
            Self::InNative => "IN_NATIVE",
            Self::InVm => "IN_VM",
            Self::InJava => "IN_JAVA",
            Self::Blocked => "BLOCKED",
            Self::Transition(name) => name,
        }
    }
}

/// How one VM numbers the states.
pub struct ThreadStates {
    field: Field,
    numbers: Vec<(i64, ThreadState)>,
}

impl ThreadStates {
    pub fn new(tables: &Tables) -> Result<Self> {
        let mut numbers = Vec::new();
        for (name, state) in CONSTANTS {
            let number = match state {
                // These two decide where a walk starts. The others may be absent.
                ThreadState::InJava | ThreadState::Blocked => Some(tables.constant(name)?),
                _ => tables.find_constant(name),
            };
            numbers.extend(number.map(|number| (number, state)));
        }
        Ok(Self {
            field: Field::unlisted(tables.field("JavaThread::_thread_state")?.offset, 4),
            numbers,
        })
    }

    /// The state of the `JavaThread` at `thread`; `None` for one that the tables don't name.
    pub fn of(&self, memory: &Memory, thread: Address) -> Result<Option<ThreadState>> {
        let number = self.field.signed(memory, thread)?;
        let known = self.numbers.iter().find(|known| known.0 == number);
        Ok(known.map(|known| known.1))
    }
}
