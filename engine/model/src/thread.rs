//! A Java thread, virtual or not.

use std::fmt;

use jweft_target::Address;

use crate::{End, Object, StackId, Stacks, VmState};

/// What `Thread.getState()` would return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// Not yet started.
    New,
    /// Running, or ready to.
    Runnable,
    /// Waiting to enter a monitor.
    Blocked,
    /// Waiting without a time limit.
    Waiting,
    /// Waiting with a time limit.
    TimedWaiting,
    /// Ended.
    Terminated,
}

impl State {
    /// Every state, in Java's order.
    pub const ALL: [Self; 6] = [
        Self::New,
        Self::Runnable,
        Self::Blocked,
        Self::Waiting,
        Self::TimedWaiting,
        Self::Terminated,
    ];

    /// The state with Java's name `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    /// Java's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::Runnable => "RUNNABLE",
            Self::Blocked => "BLOCKED",
            Self::Waiting => "WAITING",
            Self::TimedWaiting => "TIMED_WAITING",
            Self::Terminated => "TERMINATED",
        }
    }

    /// What it is called in a task.
    pub fn name_for_task(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::Runnable => "RUNNING",
            Self::Blocked | Self::Waiting | Self::TimedWaiting => "SUSPENDED",
            Self::Terminated => "DONE",
        }
    }
}

/// The kinds of work that have a stack and no thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaskKind {
    /// One of Kotlin's.
    Coroutine,
    /// A chain of `CompletableFuture`s.
    Future,
    /// A pipeline of Reactor or RxJava that a thread blocks on.
    Subscription,
    /// A continuation that belongs to no virtual thread.
    Continuation,
}

impl TaskKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Coroutine => "coroutine",
            Self::Future => "future",
            Self::Subscription => "subscription",
            Self::Continuation => "continuation",
        }
    }
}

/// A thread's name. The usual short ones need no allocation, and copies of a long one share its text.
pub type Name = smol_str::SmolStr;

/// One thread, or one [task](Thread::task_kind). There may be millions, so what few of them have is boxed.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// `Thread.threadId()`.
    pub id: Option<i64>,
    /// `Thread.getName()`: empty for an unnamed virtual thread. Untrusted text.
    pub name: Name,
    /// `Thread.isVirtual()`.
    pub is_virtual: bool,
    /// Set for a task that the VM knows nothing of, and so can't walk.
    pub library_task: Option<TaskKind>,
    /// `Thread.getState()`.
    pub state: Option<State>,
    /// The VM's finer state, such as `PARKED` or `IN_NATIVE`.
    pub vm_state: Option<VmState>,
    /// The `java.lang.Thread`.
    pub object: Option<Object>,
    /// A virtual thread's `Continuation`, or the object that stands for a task.
    pub continuation: Option<Object>,
    /// The container that a virtual thread was started in, where that was read with the thread. This and the next
    /// field spare a command another pass through the heap. For a coroutine, the job of the scope at its root.
    pub container: Option<Object>,
    /// `LockSupport.getBlocker`, if `knows_park_blocker`.
    pub park_blocker: Option<Object>,
    /// Whether that was read with the thread.
    pub knows_park_blocker: bool,
    /// `Thread.isDaemon()`.
    pub is_daemon: Option<bool>,
    /// The VM's own structure for this thread or continuation, where it keeps one outside the heap.
    pub structure: Option<Address>,
    /// Set by [`Vm::trace`](crate::Vm::trace).
    pub stack: Option<StackId>,
    /// The heap or native bytes that hold a virtual thread's frames, apart from any OS stack. Set with `stack`.
    pub stack_bytes: u64,
    /// For platform threads and mounted virtual threads.
    pub on_os: Option<Box<OnOs>>,
    /// What could not be read of the thread itself. The stack's own gap is in its [`End`](crate::End).
    pub error: Option<Box<String>>,
}

// A larger value is moved by a call to `memcpy`, and a listing moves each thread several times.
const _: () = assert!(size_of::<Thread>() <= 128);

impl Thread {
    /// Whether this is a continuation that belongs to no virtual thread, and so no thread at all. One that is
    /// running has the thread that runs it as its carrier.
    pub fn is_bare_continuation(&self) -> bool {
        self.object.is_none()
            && self.continuation.is_some()
            && self.error.is_none()
            && self.library_task.is_none()
    }

    /// What it is, if it is no thread. A task that is running has the thread that runs it as its carrier.
    #[inline]
    pub fn task_kind(&self) -> Option<TaskKind> {
        (self.library_task).or(self
            .is_bare_continuation()
            .then_some(TaskKind::Continuation))
    }

    /// The name of its state. A task's are not a thread's.
    pub fn state_name(&self) -> Option<&'static str> {
        Some(match (self.task_kind(), self.state?) {
            (None, state) => state.name(),
            (_, state) => state.name_for_task(),
        })
    }

    /// An OS thread that the VM doesn't know as a Java thread.
    pub fn of_os(os_tid: u32, name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            on_os: Some(Box::new(OnOs {
                os_tid: Some(os_tid),
                ..OnOs::default()
            })),
            ..Self::default()
        }
    }

    /// Whether this is a virtual thread that an OS thread runs.
    #[inline]
    pub fn is_mounted(&self) -> bool {
        self.is_virtual && self.on_os.is_some()
    }

    /// The address by which `cstack` finds it.
    pub fn address(&self) -> Option<Address> {
        (self.object.or(self.continuation).map(Object::address)).or(self.structure)
    }

    /// The VM's state, unless it has the name of one of Java's, where it can mean something else: to HotSpot, every
    /// platform thread that waits is BLOCKED.
    pub fn finer_state(&self) -> Option<VmState> {
        self.vm_state.filter(|it| State::named(it.name()).is_none())
    }

    /// What could not be read of it or of its interned stack.
    pub fn error_in(&self, stacks: &Stacks) -> Option<String> {
        self.error_with(&self.stack.map_or(End::Bottom, |stack| stacks.end(stack)))
    }

    /// Its own error and that of a walk of its stack, as one.
    pub fn error_with(&self, end: &End) -> Option<String> {
        match (self.error.as_deref().map(String::as_str), end.error()) {
            (Some(own), Some(walk)) if own != walk => Some(format!("{own}; {walk}")),
            (own, walk) => own.or(walk).map(String::from),
        }
    }

    /// The OS thread that runs it.
    pub fn os_tid(&self) -> Option<u32> {
        self.on_os.as_ref()?.os_tid
    }

    /// The carrier of a mounted virtual thread.
    pub fn carrier(&self) -> Option<&Peer> {
        self.on_os.as_ref()?.carrier.as_ref()
    }

    /// The virtual thread that a carrier runs.
    pub fn carries(&self) -> Option<&Peer> {
        self.on_os.as_ref()?.carries.as_ref()
    }

    /// Why a mounted virtual thread can't leave its carrier. Known after [`Vm::trace`](crate::Vm::trace).
    pub fn pin(&self) -> Option<&Pin> {
        self.on_os.as_ref()?.pin.as_ref()
    }
}

/// What a thread has while an OS thread runs it.
#[derive(Clone, Debug, Default)]
pub struct OnOs {
    /// The OS thread, as the target numbers it.
    pub os_tid: Option<u32>,
    /// See [`Thread::carrier`].
    pub carrier: Option<Peer>,
    /// See [`Thread::carries`].
    pub carries: Option<Peer>,
    /// See [`Thread::pin`].
    pub pin: Option<Pin>,
    /// It has the name of a thread that the VM hides from Java code, such as a compiler's.
    pub internal: bool,
}

/// The other half of a mounted pair. [`Vm::thread_at`](crate::Vm::thread_at) gives the whole of it.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Its thread id.
    pub id: Option<i64>,
    /// Its name.
    pub name: Name,
    /// Its `java.lang.Thread`, which a thread dump doesn't give.
    pub object: Option<Object>,
}

impl Peer {
    /// How the other half of a pair refers to `thread`.
    pub fn of(thread: &Thread) -> Option<Self> {
        Some(Self {
            id: thread.id,
            name: thread.name.clone(),
            object: Some(thread.object?),
        })
    }
}

/// What holds a virtual thread on its carrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin {
    /// The kind of hold.
    pub reason: PinReason,
    /// The frame that is to blame, as an index into the stack's frames, hidden ones counted.
    pub frame: Option<usize>,
}

/// The kinds of [`Pin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PinReason {
    /// Native code is on the stack.
    NativeCall,
    /// It holds, enters or waits on a monitor, in a VM that can't unmount it then.
    Monitor,
    /// It runs a class initialiser, or waits for one.
    ClassInitializer,
    /// The class library pinned it on purpose.
    CriticalSection,
}

impl fmt::Display for PinReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NativeCall => "native call",
            Self::Monitor => "monitor",
            Self::ClassInitializer => "class initializer",
            Self::CriticalSection => "critical section",
        })
    }
}
