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
mod cut_core;
mod frame_locks;
mod full_stack;
mod listing;
mod mixed_stack;
mod object_tree;
mod os_threads;
mod parallel;
mod request_context;
mod search;
mod session;
mod snapshot;
mod stack_memory;
mod tasks;
mod thread_locks;
mod values;
mod waits;

pub use attach::attach;
pub use check::{Checked, Problem, ProblemKind};
pub use frame_locks::{FrameLock, LockRelation};
pub use full_stack::{FullStack, JavaRow, Row, RowFrame, StackOptions};
pub use object_tree::{Declaration, Member, OpenedObject};
pub use parallel::without_signals;
pub use search::{Match, MatchedFrame, Relation, Searched};
pub use session::{Layouts, Session};
pub use snapshot::{Request, StacksWanted};
pub use values::{Brief, Content, DamagedSlots, SlotValue};
