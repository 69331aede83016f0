//! What was read of a JVM at one stop, or of a thread dump: plain data that needs no target.
//!
//! `jweft-session` and the dump parsers build a [`Snapshot`]; analyses, exports and text only read it. The crate depends
//! on `jweft-model`, `jweft-target` and `jweft-unwind`.

mod awaited;
mod containers;
mod crash;
mod dump_form;
mod facts;
mod frame_waits;
mod known_stacks;
mod locks;
mod process_info;
mod resource;
mod sample;
mod snapshot;
mod source;
mod stack_memory;
mod tasks;
mod wait_graph;

pub use awaited::{Awaited, AwaitedColumn};
pub use containers::{Container, ContainerKind, Containers};
pub use crash::{Crash, NativeFrame};
pub use dump_form::DumpForm;
pub use facts::{Action, Facts, Loan, Remark};
pub use known_stacks::KnownWait;
pub use locks::{Identity, RareLocks, ThreadLocks};
pub use process_info::ProcessInfo;
pub use resource::{Key, Resource, ResourceKind, Supply};
pub use sample::{ProcessorUser, Sample};
pub use snapshot::{Columns, Context, Details, Snapshot};
pub use source::{Fact, Source, SourceKind, Time};
pub use stack_memory::{OsStackUse, Role, Sizes, StackMemory, VirtualStacks};
pub use tasks::Tasks;
pub use wait_graph::{Edge, Recheck, Wait, WaitGraph};
