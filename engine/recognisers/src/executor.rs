//! The seam between a family of executors and the wait-for graph.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Object, Result};

use crate::Waiter;

/// Knows one family of thread pools or event loops.
pub trait ExecutorFamily: Sync {
    /// Whether a worker has this method beneath its task. It is asked once for each distinct stack.
    fn works_in(&self, method: &Method) -> bool;

    /// The executor that such a thread works for.
    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>>;

    /// Fills in what is known of that. An error costs what comes after it.
    fn read<'a>(&self, executor: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()>;
}

/// Whether an executor whose workers are all busy can run another task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Room {
    /// It is about to add a worker, or nothing is known.
    #[default]
    Spare,
    /// It may add one when more tasks come.
    MayGrow,
    /// It can't.
    Full,
}

/// An executor.
#[derive(Default)]
pub struct Executor<'a> {
    /// What the application calls it. Untrusted text.
    pub name: Option<String>,
    /// The `java.lang.Thread`s of its workers, if it lists them.
    pub workers: Vec<Object>,
    /// The most tasks that it runs at once.
    pub capacity: Option<usize>,
    /// See [`Room`].
    pub room: Room,
    /// The queues of the tasks that wait for a worker.
    pub queues: Vec<ObjectRef<'a>>,
    /// Waiting tasks that are in none of those.
    pub next: Vec<ObjectRef<'a>>,
    /// Whether it is [`Room::Full`] if as many workers are found as its capacity.
    pub is_full_when_all_work: bool,
    /// The queue of the tasks that wait for their time.
    pub timed: Option<ObjectRef<'a>>,
}
