//! Why a JVM hangs: one wait-for graph over its threads, locks and carriers, and the findings in it.
//!
//! Waits inside the VM come from the [`Vm`](jweft_model::Vm) trait. Those of `java.util.concurrent` are read as
//! plain objects, so this crate knows no JVM. It prints nothing. It depends on `jweft-classlib` and `jweft-model`.

mod awaited;
mod completable;
mod findings;
mod graph;
mod halts;
mod observations;
mod outlook;
mod reader;
mod scheduler;
mod survey;
mod synchronizer;
mod time_limits;
mod tree;

pub use awaited::{Awaited, awaited};
pub use completable::is_waiter_node;
pub use findings::{Diagnosis, Finding, FindingKind, diagnose};
pub use graph::{Edge, Graph, Resource, ResourceKind, Supply};
pub use observations::{Observation, ObservationKind};
pub use scheduler::Pool;
pub use survey::survey;
pub use time_limits::read_time_limits;
pub use tree::{Branch, Group, GroupKind, Item, tree};
