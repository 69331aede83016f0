//! What a thread waits for when it is inside a class that jweft knows: one small file for each family of classes.
//!
//! A recogniser reads objects. It knows nothing of the wait-for graph or of text. The crate depends on
//! `jweft-classlib`, `jweft-snapshot` and `jweft-model`.

mod future_task;
mod recogniser;
mod stamped_lock;

use jweft_model::{StackId, Stacks, frames};

pub use recogniser::{Holders, Recogniser, Waiter};

/// Every recogniser.
const ALL: &[&dyn Recogniser] = &[&future_task::FutureTask, &stamped_lock::StampedLock];

/// The recogniser for the threads that wait with this stack: the one that knows the outermost frame above the
/// application's own.
pub fn choose(stacks: &Stacks, stack: StackId) -> Option<&'static dyn Recogniser> {
    let methods = stacks.frames(stack).map(|frame| stacks.method_of(frame));
    let top = methods.take_while(|method| frames::is_library(&method.class));
    top.filter_map(|method| ALL.iter().copied().find(|it| it.knows(&method)))
        .last()
}
