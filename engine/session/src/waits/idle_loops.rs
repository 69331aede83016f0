//! Tells the idle workers of pools that jweft doesn't know, and threads that poll, by the loops that they wait in.

use jweft_model::{Loop, Mention, Result, StackId, frames};
use jweft_snapshot::{Action, ResourceKind, Wait};
use rustc_hash::FxHashMap;

use super::GraphBuilder;
use super::code_index::{CodeIndex, Site};
use super::verbs::{self, Family, Verb};

/// A worker's loop is within this many frames of its wait, the JDK's aside.
const FRAMES: usize = 4;
/// The distinct stacks that are judged.
const MOST_STACKS: usize = 2000;

/// The kinds of wait that a worker may be idle in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Manner {
    /// For an element of a queue.
    Takes,
    /// For a signal.
    Awaits,
    /// For a signal, with a time limit.
    Naps,
    Sleeps,
    /// For a latch, or for a thread's end.
    Stays,
}

/// What a stack's code shows.
#[derive(Clone, Copy, Default)]
struct Judgement {
    /// It waits at the head of a loop that has no end in sight, and that does work.
    is_worker: bool,
    /// It waits in a loop that only tests something.
    polls: bool,
    /// A frame has yet to unlock a lock.
    will_unlock: bool,
}

/// Whether a call only passes the time, logs or locks.
fn is_idle_talk(call: &Mention) -> bool {
    let starts = [
        "sleep",
        "park",
        "yield",
        "onSpinWait",
        "interrupt",
        "print",
        "log",
        "debug",
        "trace",
        "info",
        "warn",
        "<init>",
        "lock",
        "unlock",
    ];
    starts.iter().any(|it| call.name.starts_with(it))
}

/// Whether a call in a loop is its work. A test returns something, and a log line is no work.
fn is_work(call: &Mention) -> bool {
    (call.descriptor.ends_with(")V") || matches!(&*call.name, "call" | "submit"))
        && !is_idle_talk(call)
        && !matches!(
            verbs::of_call(call),
            Some((_, Verb::Take) | (Family::Condition | Family::Monitor, _))
        )
}

impl Site {
    /// What a loop mentions beside the frame's own call.
    fn others_in<'s>(&'s self, within: &'s Loop) -> impl Iterator<Item = &'s Mention> {
        self.body
            .code
            .mentions
            .iter()
            .filter(|it| within.range.contains(&it.bci) && Some(it.bci) != self.bci)
    }

    /// Whether it is in `currentThread().join()` or `new CountDownLatch(1).await()`, by which a server's `main` stays.
    fn waits_on_purpose(&self) -> bool {
        let mentions = &self.body.code.mentions;
        mentions.windows(2).any(|pair| {
            // An invocation takes three bytes, so the one's result is the other's receiver.
            Some(pair[1].bci) == self.bci
                && pair[1].bci - pair[0].bci == 3
                && matches!(&*pair[0].name, "currentThread" | "<init>")
        })
    }

    /// Whether this round of a loop has already taken its work from a queue.
    fn has_taken_in(&self, within: &Loop) -> bool {
        let takes_work = |call: &Mention| {
            matches!(&*call.name, "take" | "takeFirst") && verbs::of_call(call).is_some()
        };
        // Of two calls on one line, the frame may be at either.
        let here = self.body.code.calls().find(|it| Some(it.bci) == self.bci);
        let mut before = self.others_in(within).filter(|it| {
            it.is_call()
                && (Some(it.bci) < self.bci || here.is_some_and(|here| here.line == it.line))
        });
        before.any(takes_work)
    }

    /// Whether it takes something here that it gives back later, as the user of a pool does.
    fn borrows(&self, is_innermost: bool) -> bool {
        let mut here = self
            .body
            .acts
            .iter()
            .filter(|(bci, act)| Some(*bci) == self.bci && act.verb == Verb::Take);
        here.any(|(bci, act)| {
            let is_signal = matches!(act.family, Family::Monitor | Family::Condition);
            let gives = self.body.places(act, Verb::Give).filter(|at| at > bci);
            // A worker's loop may say that it is done with a task, though not in `finally`, which is written twice.
            let by_worker = usize::from(self.loops().next().is_some());
            self.body.is_balanced(act) || is_signal && !is_innermost && gives.count() > by_worker
        })
    }
}

impl GraphBuilder<'_> {
    fn judge(&self, code: &CodeIndex, stack: StackId, manner: Manner) -> Result<Judgement> {
        code.admit(stack);
        let (stacks, sites) = (self.vm.stacks(), code.sites(stack, FRAMES)?);
        let mut judgement = Judgement::default();
        let outermost = frames::shown(stacks, stack, false).last();
        let is_main = outermost.is_some_and(|frame| &*stacks.method_of(frame).name == "main");
        if manner == Manner::Stays {
            judgement.is_worker = is_main && sites.first().is_some_and(Site::waits_on_purpose);
            return Ok(judgement);
        }
        for (position, site) in sites.iter().enumerate() {
            if site.borrows(position == 0) || site.loops().any(|it| site.has_taken_in(it)) {
                return Ok(Judgement::default());
            }
            let unlocks = |call: &Mention| &*call.name == "unlock" && site.will_reach(call.bci);
            judgement.will_unlock |=
                site.body.code.calls().any(unlocks) && (position > 0 || manner == Manner::Takes);
            // A consumer gets something from the call that it waits in. A producer that waits for room doesn't.
            let call = site
                .body
                .code
                .calls()
                .find(|call| Some(call.bci) == site.bci);
            let gives = call.is_some_and(|it| {
                ["write", "put", "send", "flush"]
                    .iter()
                    .any(|verb| it.name.starts_with(verb))
            });
            let gets = !gives
                && (position == 0
                    || manner != Manner::Awaits
                    || call.is_some_and(|it| !it.descriptor.ends_with(")V")));
            for around in site.loops() {
                let works = site.others_in(around).any(|it| it.is_call() && is_work(it));
                let awaits_result = site.others_in(around).any(|it| &*it.name == "isDone");
                // A borrower tries again until it has its element, and then leaves the loop.
                let retries = !around.exits.is_empty()
                    && (site.others_in(around)).all(|it| !it.is_call() || is_idle_talk(it));
                let is_outermost = site
                    .loops()
                    .next()
                    .is_some_and(|it| it.range == around.range);
                judgement.is_worker |= is_outermost
                    && !around.counts
                    && !awaits_result
                    && gets
                    && (works || manner == Manner::Takes && !retries);
                judgement.polls |= position < 2
                    && !works
                    && !around.exits.is_empty()
                    && site
                        .others_in(around)
                        .any(|it| !it.class.ends_with("TimeUnit"));
                judgement.polls &= !works;
            }
        }
        // The JDK's streams lock themselves while they read.
        let mut methods = stacks.frames(stack).map(|frame| stacks.method_of(frame));
        judgement.will_unlock |= methods.any(|it| it.class.starts_with("java.io."));
        // `main` waits for results, and not for work.
        judgement.is_worker &= !is_main;
        // The JDK's own threads have no code but the JDK's.
        judgement.is_worker |= stacks
            .frames(stack)
            .all(|frame| frames::is_jdk(&stacks.method_of(frame).class));
        Ok(judgement)
    }

    fn manner_of(&self, thread: usize) -> Option<Manner> {
        let awaits = match self.graph.thread(thread).state {
            Some(jweft_model::State::TimedWaiting) => Manner::Naps,
            _ => Manner::Awaits,
        };
        match self.graph.waits[thread] {
            Wait::Outside => Some(Manner::Sleeps),
            Wait::Unknown
                if self.graph.thread(thread).state != Some(jweft_model::State::Runnable) =>
            {
                Some(awaits)
            }
            Wait::On(edge) => match &self.graph.resources[edge.resource] {
                it if it.kind == ResourceKind::Queue => {
                    (it.facts().action == Some(Action::Take)).then_some(Manner::Takes)
                }
                it if matches!(it.kind, ResourceKind::Latch | ResourceKind::Join) => {
                    (!self.graph.thread(thread).is_virtual).then_some(Manner::Stays)
                }
                it => matches!(
                    it.kind,
                    ResourceKind::Notification | ResourceKind::Condition | ResourceKind::Park
                )
                .then_some(awaits),
            },
            _ => None,
        }
    }

    /// The executors must have been read, since a task that loops keeps its worker busy.
    pub fn find_idle_loops(&mut self, code: &CodeIndex) -> Result<()> {
        // What a thread holds that others want: true for a monitor, which its frames must leave.
        let mut holds = FxHashMap::default();
        for lock in self.graph.resources.iter().filter(|it| it.kind.is_lock()) {
            for &holder in &lock.holders {
                *holds.entry(holder).or_default() |=
                    matches!(lock.kind, ResourceKind::Monitor | ResourceKind::ClassInit);
            }
        }
        let (mut known, mut last) = (FxHashMap::default(), None);
        for index in 0..self.graph.thread_count() {
            let thread = self.graph.thread(index);
            let (Some(stack), Some(manner), None) =
                (thread.stack, self.manner_of(index), thread.pin())
            else {
                continue;
            };
            let judgement: Judgement = match last {
                Some((key, judgement)) if key == (stack, manner) => judgement,
                _ => match known.get(&(stack, manner)) {
                    Some(&judgement) => judgement,
                    None if known.len() == MOST_STACKS => continue,
                    None => *known
                        .entry((stack, manner))
                        .or_insert(self.judge(code, stack, manner)?),
                },
            };
            last = Some(((stack, manner), judgement));
            let is_at_work = holds.get(&index).is_some_and(|&monitor: &bool| {
                monitor || judgement.will_unlock || manner != Manner::Takes
            });
            let naps = manner == Manner::Naps && self.graph.waits[index] == Wait::Unknown;
            if judgement.polls && (manner == Manner::Sleeps || naps) {
                self.graph.pollers.insert(stack);
            }
            if manner != Manner::Sleeps && judgement.is_worker && !is_at_work {
                self.graph.waits[index] =
                    Wait::Idle(self.graph.edge(index).map(|edge| edge.resource as u32));
            }
        }
        Ok(())
    }
}
