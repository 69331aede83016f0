//! The wait-for graph. Threads and resources are named by their index in it.

use std::rc::Rc;
use std::time::Duration;

use jweft_model::{Object, Result, State, Thread, Vm};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Pool;

/// What a thread can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResourceKind {
    /// An object's monitor.
    Monitor,
    /// A `ReentrantLock`, or another synchronizer that is taken by one thread at a time.
    Lock,
    /// A `ReentrantReadWriteLock`.
    ReadWriteLock,
    /// A `StampedLock`, which records no owner.
    StampedLock,
    /// A `Semaphore`.
    Semaphore,
    /// The end of a class's initialiser.
    ClassInit,
    /// `notify`, in `Object.wait`.
    Notification,
    /// A lock's `Condition`.
    Condition,
    /// A `CountDownLatch`.
    Latch,
    /// A `FutureTask` or a `CompletableFuture`.
    Future,
    /// The end of a thread.
    Join,
    /// The threads of an executor that is being closed, or of a structured-concurrency scope.
    Subtasks,
    /// Anything else that is parked on, or a bare `LockSupport.park`.
    Park,
    /// A scheduler's carriers.
    Carriers,
}

impl ResourceKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Monitor => "monitor",
            Self::Lock => "lock",
            Self::ReadWriteLock => "read-write-lock",
            Self::StampedLock => "stamped-lock",
            Self::Semaphore => "semaphore",
            Self::ClassInit => "class-initialization",
            Self::Notification => "notification",
            Self::Condition => "condition",
            Self::Latch => "latch",
            Self::Future => "future",
            Self::Join => "join",
            Self::Subtasks => "subtasks",
            Self::Park => "park",
            Self::Carriers => "carriers",
        }
    }

    /// Whether threads contend for it, as opposed to waiting for something to happen.
    pub fn is_lock(self) -> bool {
        use ResourceKind::{ClassInit, Lock, Monitor, ReadWriteLock, Semaphore, StampedLock};
        matches!(
            self,
            Monitor | Lock | ReadWriteLock | StampedLock | Semaphore | ClassInit
        )
    }
}

/// What must happen before a resource's waiters go on, besides its taker running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// Nothing: it is free, or about to be.
    Free,
    /// Every holder must go on.
    AllHolders,
    /// One holder must go on.
    AnyHolder,
    /// Some thread must signal, and nothing records which.
    Signal,
    /// Some thread must signal, and its holder is a guess at which.
    LikelyHolder,
    /// It names a holder, but its class is the application's own, whose rules may let any thread release it.
    NominalHolder,
    /// It is free, yet the first in its queue sleeps, and no thread is about to wake it.
    Forgotten,
}

/// Something that threads wait for.
#[derive(Clone, Debug)]
pub struct Resource {
    /// What it is.
    pub kind: ResourceKind,
    /// The object that stands for it: as `jstack` shows it, or the class, thread, scope or scheduler.
    pub object: Option<Object>,
    /// That object's class; for class initialisation, the class that is initialised.
    pub class: Rc<str>,
    /// What its waiters depend on.
    pub supply: Supply,
    /// Its owners, or the threads whose end is awaited, or those on the carriers.
    pub holders: Vec<usize>,
    /// Whether it is held by threads that are not among `holders`.
    pub held_by_unknown: bool,
    /// Whether the holders hold it for reading.
    pub read_locked: bool,
    /// Whether it has read holds that no thread accounts for, and that a running thread may be changing.
    pub may_be_leaked: bool,
    /// The first in its queue.
    pub front: Option<usize>,
    /// Whether `front` has been woken. Nobody behind it is woken until it has run.
    pub front_woken: bool,
    /// The threads that wait for it.
    pub waiters: Vec<usize>,
    /// For carriers, the scheduler's figures, if it is a `ForkJoinPool`.
    pub pool: Option<Pool>,
}

impl Resource {
    pub(crate) fn new(kind: ResourceKind, object: Option<Object>, class: Rc<str>) -> Self {
        Self {
            kind,
            object,
            class,
            supply: Supply::Signal,
            holders: Vec::new(),
            held_by_unknown: false,
            read_locked: false,
            may_be_leaked: false,
            front: None,
            front_woken: false,
            waiters: Vec::new(),
            pool: None,
        }
    }

    /// The thread that has been woken to take it.
    pub fn taker(&self) -> Option<usize> {
        self.front.filter(|_| self.front_woken)
    }

    /// For carriers, whether a queued thread must wait for a mounted one to leave.
    pub(crate) fn is_exhausted(&self) -> bool {
        let mounted = self.holders.len();
        mounted > 0 && self.pool.is_some_and(|pool| pool.is_exhausted(mounted))
    }

    /// The threads that its waiters depend on.
    pub fn blockers(&self) -> impl Iterator<Item = usize> + '_ {
        let held = matches!(
            self.supply,
            Supply::AllHolders | Supply::AnyHolder | Supply::LikelyHolder | Supply::NominalHolder
        );
        self.holders
            .iter()
            .copied()
            .filter(move |_| held)
            .chain(self.taker())
    }
}

/// One thread's wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    /// What it waits for.
    pub resource: usize,
    /// Whether a time limit will end the wait.
    pub timed: bool,
    /// Whether it wants a lock for reading.
    pub shared: bool,
}

/// Who waits for what, and who holds it. It holds no reference to the target, so it outlives a resume.
pub struct Graph {
    listing: Rc<Vec<Thread>>,
    /// Threads traced since the listing, and ended owners, whose indices lie beyond it.
    own: FxHashMap<usize, Thread>,
    pub(crate) edges: Vec<Option<Edge>>,
    /// See [`Graph::carriers_needed`].
    pub(crate) unmounted: FxHashMap<usize, usize>,
    /// Pool workers that hold a lock while they wait for their next task.
    pub(crate) off_duty: FxHashSet<usize>,
    /// See [`Graph::is_suspended`].
    pub(crate) suspended: FxHashSet<usize>,
    /// See [`Graph::long_wait`].
    pub(crate) long_waits: FxHashMap<usize, Duration>,
    /// Whether a signal had stopped the process. The JVM's memory doesn't show that, so the caller sets it.
    pub process_stopped: bool,
    /// Everything that is waited for, and the schedulers that are in use.
    pub resources: Vec<Resource>,
}

impl Graph {
    pub(crate) fn new(listing: Rc<Vec<Thread>>) -> Self {
        let edges = vec![None; listing.len()];
        Self {
            listing,
            own: FxHashMap::default(),
            edges,
            unmounted: FxHashMap::default(),
            off_duty: FxHashSet::default(),
            suspended: FxHashSet::default(),
            long_waits: FxHashMap::default(),
            process_stopped: false,
            resources: Vec::new(),
        }
    }

    /// How many threads have started and not ended.
    pub fn alive(&self) -> usize {
        let listed = 0..self.listing.len();
        listed.filter(|&thread| self.is_alive(thread)).count()
    }

    pub(crate) fn is_alive(&self, thread: usize) -> bool {
        let state = self.thread(thread).state;
        !matches!(state, Some(State::New | State::Terminated))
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
    pub(crate) fn waits_by_unknown_rules(&self, thread: usize) -> bool {
        self.edge(thread)
            .is_some_and(|edge| self.resources[edge.resource].supply == Supply::NominalHolder)
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.edges.len()
    }

    /// A thread.
    pub fn thread(&self, index: usize) -> &Thread {
        self.own.get(&index).unwrap_or_else(|| &self.listing[index])
    }

    /// What a thread waits for; `None` if it runs, sleeps or waits for input or output.
    pub fn edge(&self, thread: usize) -> Option<Edge> {
        self.edges[thread]
    }

    /// The carriers that a thread will need once its wait ends, if none is free and others wait for the thread.
    pub fn carriers_needed(&self, thread: usize) -> Option<usize> {
        self.unmounted.get(&thread).copied()
    }

    /// Whether these carriers have reached their ceiling through `Object.wait`, each call of which adds one.
    pub fn is_at_ceiling(&self, carriers: &Resource) -> bool {
        let mut edges = carriers
            .holders
            .iter()
            .filter_map(|&thread| self.edge(thread));
        carriers.pool.is_some_and(|pool| pool.is_at_ceiling())
            && edges.any(|edge| self.resources[edge.resource].kind == ResourceKind::Notification)
    }

    /// Gives a thread its stack and its pin. Most threads need neither, so the graph starts without.
    pub fn trace(&mut self, vm: &dyn Vm, index: usize) -> Result<&Thread> {
        let thread = self.thread(index);
        // Of a reader that has ended, not even the object may be left.
        if thread.stack.is_none() && (thread.object.is_some() || !self.has_ended(index)) {
            let mut thread = thread.clone();
            vm.trace(&mut thread);
            vm.heap().memory().check_cancelled()?;
            self.own.insert(index, thread);
        }
        Ok(self.thread(index))
    }

    pub(crate) fn add_thread(&mut self, thread: Thread) -> usize {
        self.own.insert(self.edges.len(), thread);
        self.edges.push(None);
        self.edges.len() - 1
    }

    /// Whether a thread has terminated.
    pub fn has_ended(&self, thread: usize) -> bool {
        self.thread(thread).state == Some(State::Terminated)
    }

    /// Whether a lock's owner has ended, or has gone back to its pool.
    pub(crate) fn has_left(&self, owner: usize) -> bool {
        self.has_ended(owner) || self.off_duty.contains(&owner)
    }

    /// Fills in each resource's waiters from the edges.
    pub(crate) fn gather_waiters(&mut self) {
        for (thread, edge) in self.edges.iter().enumerate() {
            if let Some(edge) = edge {
                self.resources[edge.resource].waiters.push(thread);
            }
        }
    }
}
