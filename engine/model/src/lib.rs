//! What every JVM has: threads, stacks, frames, slots, locks and objects, and the [`Vm`] and [`Heap`] traits
//! through which the commands ask for them.
//!
//! This crate knows no JVM's layout. It depends on `jweft-target` alone.

mod annotation;
mod class_cache;
mod code;
mod error;
mod field_tracer;
mod frame;
pub mod frames;
mod handles;
mod heap;
mod ids;
mod layout_cache;
pub mod limits;
mod lock;
mod memo;
mod mixed_stack;
mod object_set;
mod os_stack;
mod pointers;
mod pool;
mod regions;
pub mod searches;
mod settings;
mod source_map;
mod stacks;
mod stall;
pub mod text;
mod thread;
mod value;
mod vm;
mod vm_state;
mod walk;
mod warnings;

pub use annotation::{Annotation, Constants};
pub use class_cache::ClassCache;
pub use code::{Code, Instruction, Loop, Mention};
pub use error::{Cause, Context, Error, Result};
pub use field_tracer::{FieldTracer, Referring};
pub use frame::{Frame, FrameKind, Method, java_name, modified_utf8};
pub use handles::{Class, Object};
pub use heap::{Array, ClassInfo, Field, Heap, RootKind, STACK_CHUNK};
pub use ids::{FrameId, MethodId, StackId};
pub use layout_cache::LayoutCache;
pub use lock::{Monitor, Owner, Wait};
pub use memo::memo;
pub use mixed_stack::{GeneratedFrame, JavaFrames};
pub use object_set::{Adder, ObjectPage, ObjectSet};
pub use os_stack::{JavaStack, OsStack, StackPool, ThreadRole};
pub use pointers::{Identity, IdentityKind, JniField, JniReference, Lifetime, Pointers};
pub use pool::PoolCounts;
pub use regions::{Measured, Region, RegionKind, RegionWalk, Regions, VisitBatch};
pub use settings::{Collections, Settings, Use};
pub use source_map::{Inlined, SourceMap};
pub use stacks::{End, Stacks};
pub use stall::{FullHeap, FullHeapSign, Stall};
pub use thread::{Name, OnOs, Peer, Pin, PinReason, State, TaskKind, Thread};
pub use value::{Kind, Value};
pub use vm::{Description, Found, Reach, Step, Vm};
pub use vm_state::VmState;
pub use walk::{Activation, Detail, Location, Slot, SlotKind, Unallocated, Walk};
pub use warnings::{Severity, Topic, Warning, Warnings};
