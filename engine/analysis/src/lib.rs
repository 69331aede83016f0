//! Pure functions of snapshots: filters, order, groups, changes, the tree of containers, and the findings in a wait-for graph.
//!
//! Nothing here reads a target or prints. The crate depends on `jweft-snapshot` and `jweft-model`.

mod bottlenecks;
mod changes;
mod diagnose;
mod filter;
mod finding;
mod groups;
mod observations;
mod order;
mod progress;
mod selection;
mod stopped;
mod tree;
mod unexplained;
mod watch;

pub use changes::{Change, Comparison, Kinship, compare};
pub use diagnose::{diagnose, timed_waiters_in_cycles};
pub use filter::{Criteria, Filter, FilterError, regex_of};
pub use finding::{
    Bottleneck, Diagnosis, Finding, FindingKind, Observation, ObservationKind, Outcome,
};
pub use groups::{Group, Shapes, groups};
pub use progress::may_go_on;
pub use selection::{Counts, Selection, report_incomplete};
pub use tree::{Branch, Item, task_tree, tree};
pub use watch::{ProcessorUse, add_spins, processor_use, turns_taken};
