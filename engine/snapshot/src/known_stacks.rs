//! What frames alone tell of a wait. A JVM and a thread dump are judged by the same tables.

use jweft_model::{Frame, Method, StackId, Stacks, frames};

use crate::ResourceKind;

/// What a waiting thread's frames say that it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownWait {
    /// A worker waits for its next task.
    Work,
    /// A server waits for its next client, or an event loop for its next event.
    Clients,
    /// It sleeps.
    Time,
    /// It waits for a socket or a file.
    InputOutput(ResourceKind),
}

/// The methods in which workers wait for their next task.
const WAITS_FOR_WORK: [(&str, &str); 31] = [
    ("java.util.concurrent.ThreadPoolExecutor", "getTask"),
    ("java.util.concurrent.ForkJoinPool", "awaitWork"),
    ("java.util.concurrent.DelayScheduler", "loop"),
    ("java.util.TimerThread", "mainLoop"),
    ("java.lang.ref.Finalizer$FinalizerThread", "run"),
    ("jdk.internal.ref.CleanerImpl", "run"),
    ("java.lang.ref.Reference", "waitForReferencePendingList"),
    ("java.lang.ref.Reference", "tryHandlePending"),
    ("java.lang.ref.Reference$ReferenceHandler", "run"),
    ("java.lang.ref.ReferenceQueue", "remove"),
    ("java.lang.VirtualThread", "takeVirtualThreadListToUnblock"),
    ("java.lang.ProcessHandleImpl", "waitForProcessExit0"),
    ("java.lang.UNIXProcess", "waitForProcessExit"),
    ("sun.nio.ch.Poller", "pollLoop"),
    ("sun.nio.ch.Poller", "pollerLoop"),
    ("sun.nio.ch.Poller", "subPollerLoop"),
    ("sun.nio.ch.Poller", "updateLoop"),
    ("sun.nio.fs.LinuxWatchService$Poller", "run"),
    ("sun.nio.fs.AbstractWatchService", "take"),
    ("com.lmax.disruptor.ProcessingSequenceBarrier", "waitFor"),
    ("io.netty.util.concurrent.GlobalEventExecutor", "takeTask"),
    (
        "io.netty.util.concurrent.SingleThreadEventExecutor",
        "takeTask",
    ),
    ("kotlinx.coroutines.DefaultExecutor", "run"),
    (
        "kotlinx.coroutines.scheduling.CoroutineScheduler$Worker",
        "park",
    ),
    ("okhttp3.internal.concurrent.TaskRunner", "awaitTaskToRun"),
    (
        "org.apache.tomcat.util.threads.ThreadPoolExecutor",
        "getTask",
    ),
    ("org.apache.tomcat.util.threads.TaskQueue", "take"),
    ("org.apache.tomcat.util.threads.TaskQueue", "poll"),
    (
        "org.eclipse.jetty.util.thread.QueuedThreadPool$Runner",
        "idleJobPoll",
    ),
    (
        "org.eclipse.jetty.util.thread.ReservedThreadExecutor$ReservedThread",
        "reservedWait",
    ),
    (
        "org.eclipse.jetty.util.thread.ReservedThreadExecutor$ReservedThread",
        "waitForTask",
    ),
];

/// The methods in which servers and event loops wait.
const WAITS_FOR_CLIENTS: [(&str, &str); 10] = [
    ("java.net.ServerSocket", "implAccept"),
    ("sun.nio.ch.ServerSocketChannelImpl", "accept"),
    ("sun.nio.ch.ServerSocketChannelImpl", "blockingAccept"),
    ("sun.nio.ch.SelectorImpl", "lockAndDoSelect"),
    ("sun.nio.ch.EPollPort$EventHandlerTask", "poll"),
    ("io.netty.channel.epoll.Native", "epollWait"),
    ("io.netty.channel.epoll.Native", "epollWait0"),
    ("io.netty.channel.uring.Native", "ioUringEnter"),
    ("org.apache.catalina.core.StandardServer", "await"),
    ("org.eclipse.jetty.util.thread.QueuedThreadPool", "join"),
];

/// The packages and classes whose native methods block on a file descriptor, the more particular first.
const INPUT_OUTPUT: [(&str, ResourceKind); 7] = [
    ("java.io.File", ResourceKind::File),
    ("java.io.RandomAccessFile", ResourceKind::File),
    ("sun.nio.fs.", ResourceKind::File),
    ("sun.nio.ch.File", ResourceKind::File),
    ("sun.nio.ch.UnixFile", ResourceKind::File),
    ("sun.nio.ch.", ResourceKind::Socket),
    ("java.net.", ResourceKind::Socket),
];

/// Frames of libraries, beneath the JDK's, among which the method of a wait is sought.
const LIBRARY_FRAMES: usize = 3;

impl KnownWait {
    /// Judges a thread that is known to wait, by the JDK's frames at the top of its stack and a few of libraries'
    /// beneath. The outermost of them that is known decides.
    pub fn of_waiting(stacks: &Stacks, stack: StackId) -> Option<Self> {
        let methods = || stacks.frames(stack).map(|frame| stacks.method_of(frame));
        let in_jdk = methods()
            .take_while(|method| frames::is_jdk(&method.class))
            .count();
        let beneath = methods().skip(in_jdk).take(LIBRARY_FRAMES);
        let beneath =
            beneath.take_while(|it| frames::is_library(&it.class) && !frames::is_jdk(&it.class));
        let known = methods().take(in_jdk).chain(beneath);
        known.filter_map(|method| Self::of_method(&method)).last()
    }

    /// Judges a thread that Java calls runnable, which may be blocked in a native method.
    pub fn of_running(stacks: &Stacks, stack: StackId) -> Option<Self> {
        let top = frames::shown(stacks, stack, false).next()?;
        if stacks.frame(top).line != Frame::NATIVE_LINE {
            return None;
        }
        let method = stacks.method_of(top);
        let blocks = INPUT_OUTPUT
            .iter()
            .find(|it| method.class.starts_with(it.0));
        // A worker that is on its way into or out of a sleep is not idle.
        let known = Self::of_waiting(stacks, stack).filter(|_| blocks.is_some());
        (known.or(Self::of_method(&method))).or(blocks.map(|it| Self::InputOutput(it.1)))
    }

    /// Whether the thread has nothing to do.
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Work | Self::Clients)
    }

    fn of_method(method: &Method) -> Option<Self> {
        let (class, name) = (&*method.class, &*method.name);
        if WAITS_FOR_WORK.contains(&(class, name)) {
            Some(Self::Work)
        } else if WAITS_FOR_CLIENTS.contains(&(class, name)) {
            Some(Self::Clients)
        } else if class == "java.lang.Thread" && name.starts_with("sleep") {
            Some(Self::Time)
        } else if class == "sun.nio.ch.Poller" {
            Some(Self::InputOutput(ResourceKind::Socket))
        } else {
            None
        }
    }
}
