//! What frames alone tell of a wait. A JVM and a thread dump are judged by the same tables.

use jweft_model::{Frame, Method, StackId, Stacks, frames};

/// What a waiting thread's frames say that it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownWait {
    /// A worker waits for its next task.
    Work,
    /// It sleeps.
    Time,
    /// It waits for input, or for room to write.
    InputOutput,
}

/// The methods in which the JDK's workers wait for their next task.
const WAITS_FOR_WORK: [(&str, &str); 9] = [
    ("java.util.concurrent.ThreadPoolExecutor", "getTask"),
    ("java.util.concurrent.ForkJoinPool", "awaitWork"),
    ("java.util.concurrent.DelayScheduler", "loop"),
    ("java.util.TimerThread", "mainLoop"),
    ("java.lang.ref.Finalizer$FinalizerThread", "run"),
    ("jdk.internal.ref.CleanerImpl", "run"),
    ("java.lang.ref.Reference", "waitForReferencePendingList"),
    ("java.lang.VirtualThread", "takeVirtualThreadListToUnblock"),
    ("sun.nio.ch.Poller", "pollLoop"),
];

/// The packages and classes whose native methods block on a file descriptor.
const INPUT_OUTPUT: [&str; 6] = [
    "sun.nio.ch.",
    "java.net.",
    "java.io.FileInputStream",
    "java.io.FileOutputStream",
    "java.io.RandomAccessFile",
    "sun.nio.fs.",
];

impl KnownWait {
    /// Judges a thread that is known to wait, by the JDK's frames at the top of its stack. The outermost of them that
    /// is known decides.
    pub fn of_waiting(stacks: &Stacks, stack: StackId) -> Option<Self> {
        let methods = stacks.frames(stack).map(|frame| stacks.method_of(frame));
        let top = methods.take_while(|method| frames::is_library(&method.class));
        top.filter_map(|method| Self::of_method(&method)).last()
    }

    /// Judges a thread that Java calls runnable, which may be blocked in a native method.
    pub fn of_running(stacks: &Stacks, stack: StackId) -> Option<Self> {
        let top = frames::shown(stacks, stack, false).next()?;
        if stacks.frame(top).line != Frame::NATIVE_LINE {
            return None;
        }
        let method = stacks.method_of(top);
        let blocks = INPUT_OUTPUT.iter().any(|it| method.class.starts_with(it));
        Self::of_method(&method).or(blocks.then_some(Self::InputOutput))
    }

    fn of_method(method: &Method) -> Option<Self> {
        let (class, name) = (&*method.class, &*method.name);
        if WAITS_FOR_WORK.contains(&(class, name)) {
            Some(Self::Work)
        } else if class == "java.lang.Thread" && name.starts_with("sleep") {
            Some(Self::Time)
        } else if class == "sun.nio.ch.Poller" {
            Some(Self::InputOutput)
        } else {
            None
        }
    }
}
