//! Reads a JVM at one stop: into a [`Snapshot`](jweft_snapshot::Snapshot), or a piece at a time for stacks in detail,
//! objects, checks and searches.
//!
//! It asks the `Vm` trait and never which VM it has; only [`Session::open`] names the back ends. It prints nothing. It
//! asks `jweft-analysis` which threads a command is about, so as to read no more than that.

mod attach;
mod awaited;
mod awaited_column;
mod check;
mod containers;
mod crash;
mod cut_core;
mod exceptions;
mod expression;
mod frame_locks;
mod full_stack;
mod heap;
mod identify;
mod info;
mod jni;
mod lambdas;
mod listing;
mod mixed_stack;
mod no_block;
mod object_tree;
mod os_threads;
mod parallel;
mod preview;
mod process_info;
mod request_context;
mod sample;
mod search;
mod selected_frame;
mod session;
mod small_core;
mod snapshot;
mod sources;
mod stack_memory;
mod tasks;
mod thread_locks;
mod timed_parks;
mod values;
mod waits;

pub use attach::LiveJvm;
pub use check::{Checked, Problem, ProblemKind};
pub use exceptions::{Exception, Tie};
pub use expression::{COLLECTED, Expression, Mistake, STALE, Scope, Subscript};
pub use frame_locks::{FrameLock, LockRelation};
pub use full_stack::{FullStack, JavaRow, Row, RowFrame, StackOptions};
pub use heap::{
    ClassUse, FrozenStacks, Histogram, Kept, Link, Path, Reachability, Retainer, Retainers, Root,
};
pub use info::Info;
pub use mixed_stack::UnwoundFrame;
pub use object_tree::{BYTES_IN_A_ROW, Declaration, Member, ObjectTree, OpenedObject, Place, View};
pub use parallel::without_signals;
pub use preview::as_text;
pub use request_context::ContextReader;
pub use search::{Match, MatchedFrame, Relation, Searched};
pub use selected_frame::{SelectedFrame, ShownFrames, Variables};
pub use session::{Layouts, Session};
pub use snapshot::{Request, StacksWanted};
pub use values::{Brief, Content, DamagedSlots, SlotValue};
