//! What usually ends each kind of hang.

use jweft_analysis::{Bottleneck, Finding, FindingKind};
use jweft_model::PinReason;
use jweft_model::{FullHeap, FullHeapSign};
use jweft_snapshot::{Action, Facts, Key, Remark, Resource, ResourceKind, Wait, WaitGraph};

const OWN_QUEUE: &str =
    "don't let a consumer block on its own queue: have it offer, or handle that element at once.";

pub const LOST_SIGNAL: &str = "look in the log for a failure of the code that should complete or signal it, and have that code do so on every path. If a reply should bring it, look at that peer.";

/// Whether a thread waits without limit for a signal that the code of no thread or queued task would give.
pub fn may_be_lost(graph: &WaitGraph, thread: usize) -> bool {
    use ResourceKind::{Condition, Future, Latch, Notification};
    graph.edge(thread).is_some_and(|edge| {
        let resource = &graph.resources[edge.resource];
        !edge.timed
            && resource.facts().remark == Some(Remark::NoUser)
            && matches!(resource.kind, Future | Latch | Condition | Notification)
    })
}

/// The one resource that all these threads wait for, or the executor that all their futures are behind.
pub fn own_resource<'a>(graph: &'a WaitGraph, threads: &[usize]) -> Option<&'a Resource> {
    let mut awaited = threads.iter().map(|&thread| {
        let index = graph.edge(thread)?.resource;
        Some(graph.resources[index].behind.unwrap_or(index))
    });
    let first = awaited.next()??;
    awaited
        .all(|it| it == Some(first))
        .then(|| &graph.resources[first])
}

/// Whether a thread waits for the coroutine of its `runBlocking`.
pub fn is_in_run_blocking(graph: &WaitGraph, thread: usize) -> bool {
    !graph.is_task(thread)
        && graph
            .awaited(thread)
            .is_some_and(|it| it.kind == ResourceKind::Join && it.is_of_coroutines())
}

/// The executor that a coroutine among these needs, if its workers are all among them too.
pub fn starved_dispatcher<'a>(graph: &'a WaitGraph, threads: &[usize]) -> Option<&'a Resource> {
    let tasks = threads.iter().filter(|&&it| graph.is_task(it));
    let needed = tasks.flat_map(|&it| {
        graph
            .edge(it)
            .map(|it| it.resource)
            .into_iter()
            .chain(graph.carriers_needed(it))
    });
    let executor = needed
        .map(|it| &graph.resources[it])
        .find(|it| it.kind == ResourceKind::Executor)?;
    let workers = threads.iter().filter(|&&it| !graph.is_task(it));
    (workers.count() == executor.holders.len()
        && executor.holders.iter().all(|it| threads.contains(it)))
    .then_some(executor)
}

pub fn of_finding(graph: &WaitGraph, finding: &Finding) -> &'static str {
    let pinned_by = |reason| {
        finding.threads.iter().any(|&it| {
            graph
                .thread(it)
                .pin()
                .is_some_and(|pin| pin.reason == reason)
        })
    };
    let awaited = || {
        finding
            .threads
            .iter()
            .filter_map(|&thread| graph.awaited(thread))
    };
    let waits_for = |kind| awaited().any(|it| it.kind == kind);
    match finding.kind {
        FindingKind::Spin => {
            "block in place of spinning, or call Thread.yield() in the loop. Run long computations on platform threads."
        }
        FindingKind::Stopped => "continue it with kill -CONT, or with fg in its shell.",
        FindingKind::Crashed => {
            "read the JVM's hs_err or javacore file, and `cstack --native` on the core."
        }
        FindingKind::Suspended => {
            "resume in the Java debugger, or disconnect it. A JVM started with suspend=y waits until one attaches."
        }
        FindingKind::AbandonedLock
            if graph.resources[finding.resources[0]].kind == ResourceKind::NativeMutex =>
        {
            "unlock it on every path of the native code that locks it."
        }
        FindingKind::AbandonedLock => "unlock in a finally block, on every path that locks.",
        FindingKind::LostWakeup => {
            "look for a tryRelease that frees the lock but returns false, or for an error thrown inside unlock()."
        }
        FindingKind::Orphaned
            if graph.resources[finding.resources[0]].kind == ResourceKind::Future =>
        {
            "have the code that should complete it do so on every path, failures included, and give the wait a time limit."
        }
        FindingKind::Orphaned if graph.resources[finding.resources[0]].is_of_coroutines() => {
            match graph.resources[finding.resources[0]].facts().action {
                Some(Action::Take) => {
                    "close the channel when its last sender ends, as produce does."
                }
                _ => {
                    "cancel the channel when its receiver ends, as consumeEach does, or launch senders and receiver in one scope."
                }
            }
        }
        FindingKind::Orphaned
            if graph.resources[finding.resources[0]].facts().action == Some(Action::Put) =>
        {
            "look in the log for what ended the consumer. Have it catch Throwable, and have producers offer with a time limit."
        }
        FindingKind::Orphaned => "give it back in a finally block, on every path that takes it.",
        FindingKind::Deadlock => of_deadlock(graph, &finding.threads),
        FindingKind::Starvation
            if waits_for(ResourceKind::ClassInit) || pinned_by(PinReason::ClassInitializer) =>
        {
            "don't block in a static initializer, or initialize the class on a platform thread at start-up."
        }
        FindingKind::Starvation
            if pinned_by(PinReason::Monitor) && waits_for(ResourceKind::Notification) =>
        {
            "replace wait and notify with a Condition or a Semaphore, or run on JDK 24 or later. Raising jdk.virtualThreadScheduler.maxPoolSize only buys time."
        }
        FindingKind::Starvation if pinned_by(PinReason::Monitor) => {
            "replace the synchronized that pins with a ReentrantLock, or run on JDK 24 or later, where monitors don't pin."
        }
        FindingKind::Starvation => {
            "don't block under the frame that pins, or run that code on a platform thread."
        }
    }
}

fn of_deadlock(graph: &WaitGraph, threads: &[usize]) -> &'static str {
    let awaited = || threads.iter().filter_map(|&thread| graph.awaited(thread));
    let waits_for = |kind| awaited().any(|it| it.kind == kind);
    let upgrades = |thread: &usize| {
        graph
            .awaited(*thread)
            .is_some_and(|lock| lock.read_locked && lock.holders.contains(thread))
    };
    let own = own_resource(graph, threads).map(|it| (it.kind, it.facts().action));
    let is_flow = |it: &Resource| it.is_empty_queue() && it.is_of_coroutines();
    match own {
        _ if awaited().any(|it| it.facts().remark == Some(Remark::InOwnMailbox)) => {
            "have the actor call its own code directly, or await the reply in another coroutine."
        }
        _ if awaited().any(is_flow) => {
            "don't hold a lock while collecting a flow whose producer takes it: collect first, or lock for each value."
        }
        _ if waits_for(ResourceKind::Exit) => {
            "don't call System.exit from a shutdown hook, or while holding what a hook needs."
        }
        _ if starved_dispatcher(graph, threads).is_some() => {
            "don't block a dispatcher's thread, with runBlocking or otherwise: make the caller a suspend function."
        }
        Some((ResourceKind::Lock, _)) if threads.iter().all(|&it| graph.is_task(it)) => {
            "a Mutex is not reentrant: don't call code that locks it while holding it."
        }
        _ if awaited().all(|it| it.kind == ResourceKind::ClassInit) => {
            "move the static field that makes the other class into a class of its own, or initialize both on one thread at start-up."
        }
        _ if waits_for(ResourceKind::ClassInit) => {
            "don't wait for other threads in a static initializer: compute the value on its own thread, or later."
        }
        Some((ResourceKind::Queue, Some(Action::Put))) => OWN_QUEUE,
        Some((ResourceKind::Semaphore | ResourceKind::Pool | ResourceKind::Queue, _)) => {
            "don't ask for a second while holding one: pass the first down, or give it back before."
        }
        Some((ResourceKind::StampedLock, _)) => "release it first, or use tryConvertToWriteLock.",
        Some((ResourceKind::Subtasks, _)) => {
            "shut an executor down, and wait for its end, from outside it."
        }
        _ if awaited().any(|it| it.behind.is_some()) => {
            "don't block a worker on work for its own pool: chain the futures, or use another pool for that work."
        }
        _ if threads.iter().any(upgrades) => "release the read lock before taking the write lock.",
        _ if awaited().all(|it| {
            it.class
                .starts_with("java.util.concurrent.ConcurrentHashMap$")
        }) =>
        {
            "don't use a map inside its own compute function: compute the value first, and then call putIfAbsent."
        }
        _ if awaited().any(|it| !it.kind.is_lock() && it.is_of_coroutines()) => {
            "don't wait for another coroutine's work while holding what that work needs."
        }
        _ if awaited().any(|it| !it.kind.is_lock()) => {
            "don't wait for another thread's work while holding what that work needs."
        }
        _ if threads.iter().any(|&it| graph.long_wait(it).is_some()) => {
            "take these locks in the same order everywhere, or give tryLock a short time limit."
        }
        _ => "take these locks in the same order everywhere, or back off with tryLock.",
    }
}

/// The cure lies at the head of the chain.
pub fn of_full_heap(heap: FullHeap) -> &'static str {
    match heap.sign {
        FullHeapSign::Outrun(_) => {
            "allocate less, or give the collector room with -Xmx or -XX:ConcGCThreads."
        }
        _ => "let go of what `jheap --retainers` names, or raise -Xmx.",
    }
}

pub fn of_bottleneck(graph: &WaitGraph, bottleneck: &Bottleneck) -> &'static str {
    let head = &graph.resources[bottleneck.head];
    let first = bottleneck.threads.first().copied();
    let awaited = first.and_then(|it| graph.awaited(it));
    let outside = awaited.filter(|it| it.kind.is_outside()).unwrap_or(head);
    let waits_again = !head.holders.is_empty() && awaited.is_some_and(|it| std::ptr::eq(it, head));
    match outside.kind {
        ResourceKind::Socket => "look at that peer, and give the call a time limit.",
        ResourceKind::File => of_file(outside.facts()),
        ResourceKind::Process if outside.facts().remark == Some(Remark::OutputUnread) => {
            "if the child has filled its pipe, it is blocked: read or redirect its output before waitFor. If it is only slow, look at that process, and give waitFor a time limit."
        }
        ResourceKind::Process => "look at that process, and give waitFor a time limit.",
        ResourceKind::Safepoint if head.holders.is_empty() => {
            "if a later look shows the same, read the collector's log."
        }
        ResourceKind::Safepoint => {
            "if a later look shows the same, break up that loop, or run with -XX:+UseCountedLoopSafepoints."
        }
        ResourceKind::CriticalRegion => {
            "don't block between GetPrimitiveArrayCritical and its release, or use G1 on JDK 22 or later."
        }
        ResourceKind::Exit if head.key == Key::Unnamed => {
            "shut its executor down, or make the thread a daemon."
        }
        ResourceKind::Exit => "give the hook's wait a time limit.",
        ResourceKind::Carriers if first.is_some_and(|it| graph.waits[it] != Wait::None) => {
            "don't block under the frame that pins, or run that code on a platform thread."
        }
        ResourceKind::Carriers => {
            "don't spin or compute for long on a virtual thread, which is never preempted: park, yield or use a platform thread."
        }
        ResourceKind::Pool if head.facts().unheld > Some(0) => {
            "close what is borrowed on every path, with try-with-resources."
        }
        _ if waits_again && head.facts().action == Some(Action::Put) => OWN_QUEUE,
        _ if waits_again => {
            "don't ask for a second while holding one: pass the first down, or give it back before."
        }
        _ if first.is_none() && graph.shows_only_locks => {
            "find its owner, which this dump doesn't name: --pid and --core do."
        }
        _ if first.is_none() && head.kind.is_lock() && head.is_of_coroutines() => {
            "find its holder: `vthreads --async --stacks` shows the coroutines, and `cstack --slots` what each has."
        }
        _ if first.is_none() && head.behind.is_some() => {
            "look at when that task is due: its executor has a worker free."
        }
        ResourceKind::Queue
            if head.holders.is_empty() && head.facts().action == Some(Action::Put) =>
        {
            "find what should take from it, and why that has stopped or fallen behind. Have producers offer with a time limit."
        }
        _ if first.is_none() => {
            "find the path that takes it and never gives it back, or raise its limit."
        }
        ResourceKind::Executor if first.is_some_and(|it| graph.is_idle(it)) => {
            "a task that loops for more work keeps its worker: look at what should feed it, and give such loops threads of their own."
        }
        _ if first.is_some_and(|it| may_be_lost(graph, it)) => LOST_SIGNAL,
        _ if first.is_some_and(|it| {
            matches!(graph.waits[it], Wait::On(_) | Wait::Unknown | Wait::Idle(_))
        }) =>
        {
            "find out why that wait doesn't end: `cstack --slots` shows the thread's variables."
        }
        _ if head.kind.is_lock() && head.kind != ResourceKind::Semaphore => {
            "do that work outside the lock. If a later look shows the same thread there, it is stuck."
        }
        _ => {
            "make that work faster, or allow more of it at once. If a later look shows the same threads there, they are stuck."
        }
    }
}

fn of_file(facts: &Facts) -> &'static str {
    match facts.action {
        Some(Action::Read) if facts.name.as_deref() == Some("standard input") => {
            "give the process its input, and don't read standard input while holding what others need."
        }
        Some(Action::Read) if facts.descriptors.len() == 1 => {
            "look at whoever writes to it. A child process blocks once one of its two outputs is full, so read both."
        }
        Some(Action::Read) => {
            "look at the disk, or at whoever should write to the other end of the pipe."
        }
        Some(Action::Write) => {
            "look at the disk, or at whoever should read the other end of the pipe."
        }
        Some(Action::Lock) => "look at the process that holds the file's lock.",
        _ => "look at the disk, or at whoever has the other end of the pipe.",
    }
}
