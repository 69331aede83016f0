//! The snapshot, and the parts of it that a command may ask for.

use std::rc::Rc;
use std::time::Duration;

use jweft_model::{MethodId, Stacks, Thread, Warnings};
use rustc_hash::FxHashMap;

use crate::{
    AwaitedColumn, Containers, Crash, ProcessInfo, Source, StackMemory, Tasks, ThreadLocks,
    WaitGraph,
};

/// The threads of one JVM, and what else was asked of it. A part is `None` if it was not asked for, or if the source
/// has none.
pub struct Snapshot {
    /// Where it came from.
    pub source: Source,
    /// The methods, frames and stacks that the threads refer to.
    pub stacks: Rc<Stacks>,
    /// Every thread that was found. Only those that the reader was asked about need have a stack.
    pub threads: Rc<Vec<Thread>>,
    /// What each thread waits for, and who holds that.
    pub waits: Option<WaitGraph>,
    /// What the selected threads wait for.
    pub awaited: AwaitedColumn,
    /// For how long the oldest thread of a stack has waited, by its index, where the JVM knows that.
    pub waited: FxHashMap<usize, Duration>,
    /// Which request each of the selected threads serves, by its index.
    pub context: FxHashMap<usize, Context>,
    /// The executors and scopes that the threads were started in.
    pub containers: Option<Containers>,
    /// For each thread, what the JDK's thread dumps say of its locks.
    pub locks: Option<Vec<ThreadLocks>>,
    /// The loader and module before a method's class, as in `java.base/`. Read with `locks`.
    pub origins: FxHashMap<MethodId, Box<str>>,
    /// The VM's own records of some threads, by their indexes.
    pub details: FxHashMap<usize, Details>,
    /// The work that has a stack and no thread.
    pub tasks: Tasks,
    /// The host, the command and the heap's use.
    pub process: Option<ProcessInfo>,
    /// The fault that ended the process, if one did.
    pub crash: Option<Crash>,
    /// What the stacks cost.
    pub stack_memory: Option<StackMemory>,
    /// What it lacks, and what else its reader should know.
    pub warnings: Warnings,
}

impl Snapshot {
    /// A snapshot of threads alone.
    pub fn new(source: Source, stacks: Rc<Stacks>, threads: Rc<Vec<Thread>>) -> Self {
        Self {
            source,
            stacks,
            threads,
            waits: None,
            awaited: AwaitedColumn::default(),
            waited: FxHashMap::default(),
            context: FxHashMap::default(),
            containers: None,
            locks: None,
            origins: FxHashMap::default(),
            details: FxHashMap::default(),
            tasks: Tasks::default(),
            process: None,
            crash: None,
            stack_memory: None,
            warnings: Warnings::default(),
        }
    }

    /// Puts the tasks in place of the threads, so that whatever lists, groups or exports threads does so for them.
    pub fn list_tasks(&mut self) {
        self.threads = self.tasks.all.clone();
        self.awaited = std::mem::take(&mut self.tasks.awaited);
        (self.containers, self.locks, self.waits) = (None, None, None);
        self.context.clear();
        self.details.clear();
    }
}

/// Which optional parts of a [`Snapshot`] to fill. Each costs time while the JVM stands still.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "each is the snapshot's field of that name")]
pub struct Columns {
    pub waits: bool,
    /// With `waits`: the facts that are the application's data, such as SQL and the keys of maps.
    pub values: bool,
    /// With `waits`: the SQL, even without `values`.
    pub statements: bool,
    pub awaited: bool,
    /// With `awaited`: read only [`AwaitedColumn::SAMPLE`] threads of each stack. With `waits`: let the futures that
    /// were not traced share one resource.
    pub sampled: bool,
    pub waited: bool,
    pub context: bool,
    /// With `context` and `waits`: that of every selected thread, and not only of those that a verdict names.
    pub every_context: bool,
    pub containers: bool,
    pub locks: bool,
    pub details: bool,
    /// All that the filter asks for. With `waits`: those that are worth a search in any case, which join the graph.
    pub tasks: bool,
    /// With `tasks` and `waits`: search no large heap.
    pub is_brief: bool,
    pub process: bool,
    pub crash: bool,
    pub stack_memory: bool,
}

/// Named facts about a thread that are particular to its VM.
pub type Details = Vec<(&'static str, String)>;

/// A thread's thread-locals, scoped values and logging context, each as a name and a text. Both are untrusted.
pub type Context = Vec<(String, String)>;
