//! What fills the heap, and what keeps it alive.

mod abandoned;
mod dominators;
mod graph;
mod histogram;
mod object_index;
mod paths;
mod references;
mod retainers;
mod roots;
mod sums;
mod trace;
mod work_pool;

pub use histogram::{ClassUse, FrozenStacks, Histogram};
pub(crate) use object_index::ObjectIndex;
pub use paths::{Link, Path, Reachability, Root};
pub use retainers::{Kept, Retainer, Retainers};
