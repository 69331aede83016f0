//! `JavaThreadState`: whose code a `JavaThread` is running.

use jweft_model::Result;
use jweft_model::VmState;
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
    Transition(VmState),
}

/// The tables' name for each state.
const CONSTANTS: [(&str, ThreadState); 11] = [
    ("_thread_uninitialized", ThreadState::Uninitialized),
    ("_thread_new", ThreadState::New),
    ("_thread_in_native", ThreadState::InNative),
    ("_thread_in_vm", ThreadState::InVm),
    ("_thread_in_Java", ThreadState::InJava),
    ("_thread_blocked", ThreadState::Blocked),
    (
        "_thread_new_trans",
        ThreadState::Transition(VmState::NewTrans),
    ),
    (
        "_thread_in_native_trans",
        ThreadState::Transition(VmState::InNativeTrans),
    ),
    (
        "_thread_in_vm_trans",
        ThreadState::Transition(VmState::InVmTrans),
    ),
    (
        "_thread_in_Java_trans",
        ThreadState::Transition(VmState::InJavaTrans),
    ),
    (
        "_thread_blocked_trans",
        ThreadState::Transition(VmState::BlockedTrans),
    ),
];

impl ThreadState {
    /// The state as the model has it.
    pub fn vm_state(self) -> VmState {
        match self {
            Self::Uninitialized => VmState::Uninitialized,
            Self::New => VmState::New,
            Self::InNative => VmState::InNative,
            Self::InVm => VmState::InVm,
            Self::InJava => VmState::InJava,
            Self::Blocked => VmState::Blocked,
            Self::Transition(state) => state,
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
