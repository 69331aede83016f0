//! The things that threads wait for.

use std::rc::Rc;

use jweft_model::{Object, PoolCounts};
use jweft_target::Address;

use crate::facts::NO_FACTS;
use crate::{Action, Facts};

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
    /// The workers of a thread pool or an event loop.
    Executor,
    /// A pool of connections or other objects.
    Pool,
    /// Room in a blocking queue, or an element of one.
    Queue,
    /// The other parties of a `CyclicBarrier` or a `Phaser`.
    Barrier,
    /// The other end of a socket.
    Socket,
    /// A file or a pipe.
    File,
    /// The end of a child process.
    Process,
    /// A `pthread_mutex_t`.
    NativeMutex,
    /// An operation for which the VM stops all threads.
    Safepoint,
    /// A collection, which threads in a JNI critical region hold off.
    CriticalRegion,
    /// The JVM's end, which waits for a shutdown hook or for threads that are no daemons.
    Exit,
    /// The end of a coroutine's `delay`.
    Delay,
}

impl ResourceKind {
    /// What a thread waits for if it is parked on an object of this very class.
    pub fn of_blocker(class: &str) -> Self {
        let class = class.strip_prefix("java.util.concurrent.").unwrap_or("");
        match class.split_once('$').unwrap_or((class, "")) {
            ("locks.ReentrantLock", _) => Self::Lock,
            ("locks.ReentrantReadWriteLock", _) => Self::ReadWriteLock,
            ("locks.StampedLock", _) => Self::StampedLock,
            (_, "ConditionObject") => Self::Condition,
            ("Semaphore", _) => Self::Semaphore,
            ("CountDownLatch", _) => Self::Latch,
            ("FutureTask", _) | (_, "Signaller" | "ThreadBoundFuture") => Self::Future,
            _ => Self::Park,
        }
    }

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
            Self::Executor => "executor",
            Self::Pool => "pool",
            Self::Queue => "queue",
            Self::Barrier => "barrier",
            Self::Socket => "socket",
            Self::File => "file",
            Self::Process => "process",
            Self::NativeMutex => "native-mutex",
            Self::Safepoint => "safepoint",
            Self::CriticalRegion => "critical-region",
            Self::Exit => "exit",
            Self::Delay => "delay",
        }
    }

    /// Whether it lies outside the process.
    pub fn is_outside(self) -> bool {
        matches!(self, Self::Socket | Self::File | Self::Process)
    }

    /// Whether threads contend for it, as opposed to waiting for something to happen.
    pub fn is_lock(self) -> bool {
        use ResourceKind::{
            ClassInit, Lock, Monitor, NativeMutex, ReadWriteLock, Semaphore, StampedLock,
        };
        matches!(
            self,
            Monitor | Lock | ReadWriteLock | StampedLock | Semaphore | ClassInit | NativeMutex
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
    /// Some thread must signal, and its holders, or the executor that it is behind, are a guess at which. Any will do.
    LikelyHolder,
    /// Some thread must signal, and none that is alive runs code that would.
    Nobody,
    /// Something outside the program must act: a peer, a device, a child process or the VM.
    Outside,
    /// It names a holder, but its class is the application's own, whose rules may let any thread release it.
    NominalHolder,
    /// It is free, yet the first in its queue sleeps, and no thread is about to wake it.
    Forgotten,
}

/// What tells one resource from another of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// The object that stands for it: as `jstack` shows it, or the class, thread, scope or scheduler.
    Object(Object),
    /// The identity hash of such an object, from a dump that has no addresses.
    Hash(u32),
    /// The address of a structure outside the heap.
    Native(Address),
    /// Nothing but its class and facts, or nothing at all, as for a bare `LockSupport.park`.
    Unnamed,
}

impl Key {
    /// Its address, in the heap or outside.
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Native(address) => Some(address),
            _ => self.object().map(Object::address),
        }
    }

    /// The object, where its address is known.
    pub fn object(self) -> Option<Object> {
        match self {
            Self::Object(object) => Some(object),
            Self::Hash(_) | Self::Native(_) | Self::Unnamed => None,
        }
    }
}

/// Something that threads wait for. Threads are named by their index in the graph.
#[derive(Clone, Debug)]
pub struct Resource {
    /// What it is.
    pub kind: ResourceKind,
    /// Which one it is.
    pub key: Key,
    /// Its object's class; for class initialisation, the class that is initialised.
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
    pub pool: Option<Box<PoolCounts>>,
    /// The executor that must run a task before its waiters go on. It counts as one more holder.
    pub behind: Option<usize>,
    /// What else is known.
    pub facts: Option<Rc<Facts>>,
}

impl Resource {
    /// One that nobody is known to hold or wait for.
    pub fn new(kind: ResourceKind, key: Key, class: Rc<str>) -> Self {
        Self {
            kind,
            key,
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
            behind: None,
            facts: None,
        }
    }

    /// Its facts, which may all be absent.
    pub fn facts(&self) -> &Facts {
        self.facts.as_deref().unwrap_or(&NO_FACTS)
    }

    /// Its facts, to be added to.
    pub fn facts_mut(&mut self) -> &mut Facts {
        Rc::make_mut(self.facts.get_or_insert_default())
    }

    /// Whether it is one of the things of kotlinx.coroutines that coroutines suspend on.
    pub fn is_of_coroutines(&self) -> bool {
        self.class.contains("kotlinx.coroutines.")
    }

    /// Whether it is an element of a queue or a channel that is wanted.
    pub fn is_empty_queue(&self) -> bool {
        self.kind == ResourceKind::Queue && self.facts().action == Some(Action::Take)
    }

    /// Whether it needs a signal, and nobody has been found who would give that.
    pub fn is_open(&self) -> bool {
        self.supply == Supply::Signal && self.holders.is_empty() && self.behind.is_none()
    }

    /// The thread that has been woken to take it.
    pub fn taker(&self) -> Option<usize> {
        self.front.filter(|_| self.front_woken)
    }

    /// For carriers, whether a queued thread must wait for a mounted one to leave.
    pub fn is_exhausted(&self) -> bool {
        let mounted = self.holders.len();
        mounted > 0
            && self
                .pool
                .as_ref()
                .is_some_and(|pool| pool.is_exhausted(mounted))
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
