//! The wait-for graph. Threads and resources are named by their index in it.

use std::rc::Rc;
use std::time::Duration;

use jweft_model::{FullHeap, StackId, State, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Resource, ResourceKind, Supply};

/// A wait on a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    /// What it waits for.
    pub resource: usize,
    /// Whether a time limit will end the wait.
    pub timed: bool,
    /// Whether it wants a lock for reading.
    pub shared: bool,
}

/// What one thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Nothing: it runs, is about to, or is not alive.
    None,
    /// A resource.
    On(Edge),
    /// Its next task, for which it may sleep on the resource with this index.
    Idle(Option<u32>),
    /// The clock. Input and output are resources.
    Outside,
    /// It waits, and neither an object nor its frames say for what.
    Unknown,
}

impl Wait {
    /// The wait, if it is on a resource.
    pub fn edge(self) -> Option<Edge> {
        match self {
            Self::On(edge) => Some(edge),
            _ => None,
        }
    }
}

/// What a second look made of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recheck {
    /// It was not there.
    Refuted,
    /// It was there, and not proven.
    Suspected,
    /// It was there, and proven.
    Proven,
}

/// Who waits for what, and who holds it. A thread has the same index here as in its snapshot.
pub struct WaitGraph {
    listed: Rc<Vec<Thread>>,
    /// Tasks, and owners that the snapshot doesn't list since they have ended. Their indexes follow those of the listed.
    unlisted: Vec<Thread>,
    /// One for each thread.
    pub waits: Vec<Wait>,
    /// Everything that is waited for, and the schedulers that are in use.
    pub resources: Vec<Resource>,
    /// See [`WaitGraph::carriers_needed`].
    pub unmounted: FxHashMap<usize, usize>,
    /// The threads that a debugger or another agent has suspended.
    pub suspended: FxHashSet<usize>,
    /// See [`WaitGraph::long_wait`].
    pub long_waits: FxHashMap<usize, Duration>,
    /// The coroutines and chains of futures that each thread is running.
    pub running_tasks: FxHashMap<usize, Vec<usize>>,
    /// Whether the JVM may have coroutines that it lacks.
    pub lacks_tasks: bool,
    /// The stacks of sleepers that wait in a loop for something to change.
    pub pollers: FxHashSet<StackId>,
    /// Whether a signal had stopped the process.
    pub process_stopped: bool,
    /// Whether the process had crashed, or was ending itself on an error.
    pub process_crashed: bool,
    /// Whether a thread waits for clients or for events, as a server's does.
    pub has_listener: bool,
    /// The threads that keep the JVM alive, if `main` has ended.
    pub keep_alive: Vec<usize>,
    /// The heap's figures, if it is full.
    pub full_heap: Option<FullHeap>,
    /// Whether all threads were read at one instant. If not, the graph proves nothing.
    pub is_instant: bool,
    /// If it was read while the JVM ran, what a stop made of each of its findings, in their order.
    pub rechecks: Vec<Recheck>,
    /// Whether it knows only of locks, and nothing of schedulers, joins, futures or threads that have ended.
    pub shows_only_locks: bool,
}

impl WaitGraph {
    /// A graph in which none of these threads waits.
    pub fn new(threads: Rc<Vec<Thread>>) -> Self {
        Self {
            waits: vec![Wait::None; threads.len()],
            listed: threads,
            unlisted: Vec::new(),
            resources: Vec::new(),
            unmounted: FxHashMap::default(),
            suspended: FxHashSet::default(),
            long_waits: FxHashMap::default(),
            running_tasks: FxHashMap::default(),
            lacks_tasks: false,
            pollers: FxHashSet::default(),
            process_stopped: false,
            process_crashed: false,
            has_listener: false,
            keep_alive: Vec::new(),
            full_heap: None,
            is_instant: true,
            rechecks: Vec::new(),
            shows_only_locks: false,
        }
    }

    /// Adds a thread that the snapshot doesn't list, and returns its index.
    pub fn add_thread(&mut self, thread: Thread) -> usize {
        self.unlisted.push(thread);
        self.waits.push(Wait::None);
        self.waits.len() - 1
    }

    /// Completes a graph whose waits are all entered, by filling in each resource's waiters.
    pub fn finish(&mut self) {
        for (thread, wait) in self.waits.iter().enumerate() {
            let resource = match *wait {
                Wait::Idle(resource) => resource.map(|it| it as usize),
                wait => wait.edge().map(|edge| edge.resource),
            };
            if let Some(waiters) = resource.map(|it| &mut self.resources[it].waiters) {
                // There may be a million resources with one waiter each.
                waiters.reserve_exact(usize::from(waiters.is_empty()));
                waiters.push(thread);
            }
        }
    }

    /// How many threads there are, the tasks and the ended owners included.
    pub fn thread_count(&self) -> usize {
        self.waits.len()
    }

    /// A thread.
    pub fn thread(&self, index: usize) -> &Thread {
        (self.listed.get(index)).unwrap_or_else(|| &self.unlisted[index - self.listed.len()])
    }

    /// Whether an index is a task's.
    pub fn is_task(&self, index: usize) -> bool {
        index >= self.listed.len() && self.thread(index).library_task.is_some()
    }

    /// How many tasks there are.
    pub fn task_count(&self) -> usize {
        self.unlisted
            .iter()
            .filter(|it| it.library_task.is_some())
            .count()
    }

    /// A thread's wait, if it is on a resource.
    pub fn edge(&self, thread: usize) -> Option<Edge> {
        self.waits[thread].edge()
    }

    /// The resource that a thread waits for.
    pub fn awaited(&self, thread: usize) -> Option<&Resource> {
        self.edge(thread).map(|edge| &self.resources[edge.resource])
    }

    /// How many threads have started and not ended.
    pub fn alive(&self) -> usize {
        (0..self.listed.len())
            .filter(|&it| self.is_alive(it))
            .count()
    }

    /// Whether a thread has started and not ended.
    pub fn is_alive(&self, thread: usize) -> bool {
        !matches!(
            self.thread(thread).state,
            Some(State::New | State::Terminated)
        )
    }

    /// Whether a thread has terminated.
    pub fn has_ended(&self, thread: usize) -> bool {
        self.thread(thread).state == Some(State::Terminated)
    }

    /// Whether a thread waits for its next task.
    pub fn is_idle(&self, thread: usize) -> bool {
        matches!(self.waits[thread], Wait::Idle(_))
    }

    /// Whether a lock's owner has ended, or has gone back to its pool. A worker outlives the task that forgot to unlock.
    pub fn has_left(&self, owner: usize) -> bool {
        self.has_ended(owner) || self.is_idle(owner)
    }

    /// Whether a debugger or another agent has suspended a thread.
    pub fn is_suspended(&self, thread: usize) -> bool {
        self.suspended.contains(&thread)
    }

    /// The least that a thread's timed wait lasts, if it is in a cycle and too long to be a way of backing off.
    pub fn long_wait(&self, thread: usize) -> Option<Duration> {
        self.long_waits.get(&thread).copied()
    }

    /// Whether a thread waits for something whose rules are the application's own.
    pub fn waits_by_unknown_rules(&self, thread: usize) -> bool {
        (self.awaited(thread)).is_some_and(|it| it.supply == Supply::NominalHolder)
    }

    /// The carriers that a thread will need once its wait ends, if none is free and others wait for the thread. For a
    /// coroutine, it is the executor of its dispatcher.
    pub fn carriers_needed(&self, thread: usize) -> Option<usize> {
        self.unmounted.get(&thread).copied()
    }

    /// Whether these carriers have reached their ceiling through `Object.wait`, each call of which adds one.
    pub fn is_at_ceiling(&self, carriers: &Resource) -> bool {
        let mut awaited = carriers.holders.iter().filter_map(|&it| self.awaited(it));
        carriers
            .pool
            .as_ref()
            .is_some_and(|pool| pool.is_at_ceiling())
            && awaited.any(|resource| resource.kind == ResourceKind::Notification)
    }
}
