//! Work that has a stack and no thread: coroutines, chains of futures and bare continuations.

use std::rc::Rc;

use jweft_model::{Object, Thread};
use rustc_hash::FxHashMap;

use crate::AwaitedColumn;

/// The tasks of one JVM. Each is a [`Thread`] with a [kind](Thread::task_kind), so filters, groups and the wait-for
/// graph take it as they take a thread.
#[derive(Default)]
pub struct Tasks {
    /// All that were found, each with its stack, whether or not it passes the filters.
    pub all: Rc<Vec<Thread>>,
    /// For each, the address of the task that started it or that it runs inside.
    pub parents: Vec<Option<Object>>,
    /// What each waits for.
    pub awaited: AwaitedColumn,
    /// Whether the JVM may have coroutines that were not sought.
    pub is_partial: bool,
    /// Whether that is because the look had to be [brief](crate::Columns::is_brief).
    pub needs_long_search: bool,
    /// Whether a small heap was searched for coroutines.
    pub was_search_brief: bool,
}

impl Tasks {
    /// The addresses of the children of each task that has any.
    pub fn children(&self) -> FxHashMap<Object, Vec<Object>> {
        let mut children = FxHashMap::<_, Vec<_>>::default();
        for (task, parent) in self.all.iter().zip(&self.parents) {
            if let Some(parent) = *parent {
                children
                    .entry(parent)
                    .or_default()
                    .extend(task.continuation);
            }
        }
        children
    }
}
