//! The hangs that a dump could hide. Each is a gap, so that finding no hang is then no all-clear.

use jweft_analysis::{diagnose, timed_waiters_in_cycles};
use jweft_model::text::Plural;
use jweft_model::{Method, State, Thread, frames, memo};
use jweft_snapshot::{Fact, ResourceKind, Snapshot, Supply, Wait, WaitGraph};

/// One of these runs in every JVM, so a dump without any is a selection of threads.
const ALWAYS_THERE: [&str; 4] = [
    "Reference Handler",
    "Finalizer",
    "Signal Dispatcher",
    "JIT ",
];
/// In these releases no platform thread need show that there are virtual ones.
const SILENT_RELEASES: std::ops::RangeInclusive<u32> = 21..=23;

/// What one stack's frames show.
#[derive(Clone, Copy, Default)]
struct Signs {
    /// It takes a lock of `java.util.concurrent`, and is parked.
    locks: bool,
    /// It waits for a thread or a task to end.
    joins: bool,
    initializes: bool,
    is_cut: bool,
    serves_virtual_threads: bool,
}

struct Look<'a> {
    graph: &'a WaitGraph,
    snapshot: &'a Snapshot,
    /// One for each thread.
    signs: Vec<Signs>,
}

/// `names_class_waits` tells whether the format shows that a thread waits for a class's initialiser.
pub fn report(graph: &WaitGraph, snapshot: &Snapshot, names_class_waits: bool) {
    let look = Look {
        graph,
        snapshot,
        signs: signs(snapshot),
    };
    look.unknown_owners();
    look.unnamed_locks();
    look.unfollowed_waits();
    if !names_class_waits {
        look.class_waits();
    }
    look.missing_threads();
    snapshot.warnings.note(
        "a thread dump shows cycles of locks alone: not starvation, joins, futures, abandoned locks or lost wake-ups",
    );
}

/// A cycle that is no finding may be a hang all the same. `is_reported` tells whether the JVM has reported a deadlock.
pub fn report_cycles(graph: &WaitGraph, snapshot: &Snapshot, is_reported: bool) {
    if !timed_waiters_in_cycles(graph).is_empty() {
        snapshot.warnings.gap(
            "threads wait in a cycle with a time limit, and a dump doesn't say how long that is; --core and --pid do",
        );
    } else if is_reported && diagnose(graph).findings.is_empty() {
        snapshot.warnings.gap(
            "the dump reports a deadlock that its threads' locks don't prove; read its own report",
        );
    }
}

fn signs(snapshot: &Snapshot) -> Vec<Signs> {
    let (stacks, mut known) = (&*snapshot.stacks, Vec::new());
    let of_stack = |stack| {
        let methods = Vec::from_iter(stacks.frames(stack).map(|frame| stacks.method_of(frame)));
        let top = || methods.iter().take_while(|it| frames::is_jdk(&it.class));
        Signs {
            locks: top().any(|it| it.name.starts_with("park")) && top().any(|it| takes_lock(it)),
            joins: top().any(|it| awaits_end(it)),
            initializes: methods.iter().any(|it| &*it.name == "<clinit>"),
            is_cut: stacks.end(stack).error().is_some(),
            serves_virtual_threads: methods.iter().any(|it| it.class.ends_with("VirtualThread")),
        }
    };
    let of_thread = |thread: &Thread| {
        let signs =
            |stack: jweft_model::StackId| *memo(&mut known, stack.index(), || of_stack(stack));
        thread.stack.map(signs).unwrap_or_default()
    };
    snapshot.threads.iter().map(of_thread).collect()
}

fn takes_lock(method: &Method) -> bool {
    let class = method.class.strip_prefix("java.util.concurrent.locks.");
    class.is_some_and(|it| it.starts_with("Reentrant") || it == "StampedLock")
}

fn awaits_end(method: &Method) -> bool {
    let name = &*method.name;
    matches!(
        name,
        "join" | "awaitDone" | "waitingGet" | "awaitAll" | "awaitTermination"
    ) && (method.class.starts_with("java.") || method.class.starts_with("jdk.internal.misc."))
}

impl Look<'_> {
    fn count(&self, test: impl Fn(usize, &Thread) -> bool) -> usize {
        let threads = self.snapshot.threads.iter().enumerate();
        threads
            .filter(|&(index, thread)| test(index, thread))
            .count()
    }

    fn gap_if_any(&self, count: usize, noun: &'static str, message: impl Fn(&str) -> String) {
        if count > 0 {
            (self.snapshot.warnings).gap(message(&Plural(count, noun).to_string()));
        }
    }

    fn unknown_owners(&self) {
        let resources = self.graph.resources.iter();
        let (monitors, locks): (Vec<_>, Vec<_>) = resources
            .filter(|it| it.held_by_unknown && it.supply != Supply::Free)
            .partition(|it| matches!(it.kind, ResourceKind::Monitor | ResourceKind::ClassInit));
        self.gap_if_any(monitors.len(), "monitor", |monitors| {
            format!("the dump names no owner for {monitors} that threads wait for, so a hang through one would be missed")
        });
        self.gap_if_any(locks.len(), "lock", |locks| {
            format!(
                "the dump names no owner for {locks} of java.util.concurrent that threads wait for, so a hang through \
                 one would be missed. `jstack -l` names the owners of exclusive ones, and --core and --pid all"
            )
        });
    }

    fn unnamed_locks(&self) {
        let count = self.count(|index, thread| {
            let waits = match thread.state {
                Some(State::Blocked) | None => true,
                Some(State::Waiting) => self.signs[index].locks,
                _ => false,
            };
            waits && self.graph.edge(index).is_none()
        });
        self.gap_if_any(count, "thread", |threads| {
            format!("for {threads} the dump doesn't say which lock is awaited, if any, so a hang through one would be missed")
        });
    }

    /// A dump doesn't name the thread behind a join, a future or a signal, so a cycle through one stays open.
    fn unfollowed_waits(&self) {
        let mut is_awaited = vec![false; self.graph.thread_count()];
        let holders = self.graph.resources.iter().flat_map(|it| it.blockers());
        holders.for_each(|thread| is_awaited[thread] = true);
        let count = self.count(|index, thread| {
            let is_open = match self.graph.waits[index] {
                Wait::On(edge) => self.graph.resources[edge.resource].supply == Supply::Signal,
                Wait::Unknown => true,
                _ => false,
            };
            // Healthy programs leave `main` in a join, and a cycle through it needs a second such wait.
            let joins = self.signs[index].joins && thread.name != "main";
            is_open && thread.state == Some(State::Waiting) && (is_awaited[index] || joins)
        });
        self.gap_if_any(count, "thread", |threads| {
            format!(
                "the dump doesn't say who must wake {threads}, each in a join, on a future, or asleep with a lock \
                 that others want, so a hang through one would be missed; --core and --pid follow such waits"
            )
        });
    }

    fn class_waits(&self) {
        let count =
            self.count(|index, _| self.signs[index].initializes || self.signs[index].is_cut);
        self.gap_if_any(count, "stack", |stacks| {
            format!(
                "this format doesn't show who waits for a class's initialiser, and one runs, or may be cut off, in \
                 {stacks}, so a hang through it would be missed; `jstack` from JDK 17 on, --core and --pid show it"
            )
        });
    }

    fn missing_threads(&self) {
        let (source, warnings) = (&self.snapshot.source, &self.snapshot.warnings);
        let is_always_there = |name: &str| ALWAYS_THERE.iter().any(|it| name.starts_with(it));
        if self.count(|_, thread| is_always_there(&thread.name)) == 0 {
            warnings
                .gap("the dump lacks the JVM's own threads, so it has only some of the threads");
        }
        let serving = self.count(|index, thread| {
            thread.carries().is_some() || self.signs[index].serves_virtual_threads
        });
        // OpenJ9's JMX names no release, and lists no carrier that is at work.
        let is_openj9 = || self.count(|_, thread| thread.name.starts_with("JIT ")) > 0;
        let is_silent = (source.release).map_or_else(is_openj9, |it| SILENT_RELEASES.contains(&it));
        if !source.tells(Fact::VirtualThreads) && (serving > 0 || is_silent) {
            warnings.gap(format!(
                "this JVM {} virtual threads, and the dump leaves out the unmounted ones; --core and --pid find them",
                if serving > 0 { "has" } else { "may have" }
            ));
        }
        let queued = self.count(|_, thread| {
            thread.is_virtual && thread.state == Some(State::Runnable) && !thread.is_mounted()
        });
        if queued > 0 {
            warnings.gap(
                "virtual threads may wait for a carrier, and starvation can't be judged from a thread dump",
            );
        }
    }
}
