//! A finding in plain words: what happened, the chain, who is held up, and the usual cure.

use std::io::{self, Write};

use jweft_analysis::{Finding, FindingKind, Observation, ObservationKind};
use jweft_model::text::Plural;
use jweft_model::{PinReason, Thread};
use jweft_snapshot::{Resource, ResourceKind, Supply, WaitGraph};

use super::chain::ChainText;
use super::phrases::{self, agree};
use crate::palette::{Palette, Style};
use crate::thread_place;

/// Words one finding.
pub struct FindingText<'a> {
    pub chain: ChainText<'a>,
    pub finding: &'a Finding,
}

impl FindingText<'_> {
    fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.finding
            .threads
            .iter()
            .map(|&thread| self.chain.graph.thread(thread))
    }

    fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.finding
            .resources
            .iter()
            .map(|&index| &self.chain.graph.resources[index])
    }

    fn carriers(&self) -> Option<&Resource> {
        self.resources()
            .find(|resource| resource.kind == ResourceKind::Carriers)
    }

    fn waits_for(&self, kind: ResourceKind) -> bool {
        let mut edges = self
            .finding
            .threads
            .iter()
            .filter_map(|&thread| self.chain.graph.edge(thread));
        edges.any(|edge| self.chain.graph.resources[edge.resource].kind == kind)
    }

    pub fn explanation(&self) -> String {
        let (graph, threads) = (self.chain.graph, &self.finding.threads);
        let guilty = phrases::list(graph, threads);
        let locks = self
            .resources()
            .filter(|resource| resource.kind != ResourceKind::Carriers);
        let locks = phrases::join(locks.map(|lock| phrases::resource(graph, lock)), 3);
        match (self.finding.kind, self.carriers()) {
            (FindingKind::Starvation, Some(carriers)) => self.explain_starvation(carriers),
            (FindingKind::Stopped, _) => {
                "a signal such as SIGSTOP has stopped the process, so no thread runs.".into()
            }
            (FindingKind::Suspended, _) => {
                format!("a debugger or another agent has suspended {guilty}.")
            }
            (FindingKind::AbandonedLock, _) if self.threads().all(|it| it.id.is_none()) => {
                format!("a reader ended without releasing {locks}, which keeps no record of who.")
            }
            (FindingKind::AbandonedLock, _) if self.owner_has_ended() => {
                format!("{guilty} ended without releasing {locks}.")
            }
            (FindingKind::AbandonedLock, _) => {
                format!("{guilty} went back to its pool without releasing {locks}.")
            }
            (FindingKind::LostWakeup, _) => {
                format!(
                    "{guilty} sleeps on although {locks} is free, and nobody is about to wake it."
                )
            }
            _ if threads.len() == 1 => format!("{guilty} waits for itself."),
            _ => format!("{guilty} wait for one another."),
        }
    }

    fn owner_has_ended(&self) -> bool {
        self.finding
            .threads
            .iter()
            .all(|&owner| self.chain.graph.has_ended(owner))
    }

    fn explain_starvation(&self, carriers: &Resource) -> String {
        let graph = self.chain.graph;
        let mut starved = self.finding.threads.clone();
        starved.retain(|&thread| {
            let wait = graph
                .edge(thread)
                .map(|edge| graph.resources[edge.resource].kind);
            wait == Some(ResourceKind::Carriers) || graph.carriers_needed(thread).is_some()
        });
        let pinned = if graph.is_at_ceiling(carriers) {
            format!(
                "the scheduler is at its ceiling of {}, all pinned",
                Plural(carriers.holders.len(), "carrier")
            )
        } else {
            "every carrier is pinned".into()
        };
        if starved.is_empty() {
            let queued = Plural(carriers.waiters.len(), "queued thread");
            return format!(
                "{pinned}, waiting for a signal that may have to come from the {queued}."
            );
        }
        let need = agree(starved.len(), "needs", "need");
        format!(
            "{pinned}, waiting for {}, which {need} a carrier.",
            phrases::list(graph, &starved)
        )
    }

    /// Why one snapshot can't prove it.
    fn doubt(&self) -> Option<&'static str> {
        let graph = self.chain.graph;
        let mut edges = self
            .finding
            .threads
            .iter()
            .filter_map(|&thread| graph.edge(thread));
        let is_guess =
            edges.any(|edge| graph.resources[edge.resource].supply == Supply::LikelyHolder);
        let is_timed = |&thread: &usize| graph.long_wait(thread).is_some();
        (!self.finding.proven).then_some(match self.finding.kind {
            FindingKind::Stopped | FindingKind::Suspended => return None,
            _ if !graph.is_instant => "the dump took each thread at a different instant",
            FindingKind::Starvation => {
                "a time limit or a platform thread may yet end one of these waits"
            }
            FindingKind::Deadlock if is_guess => {
                "another thread or a timeout may yet complete the future"
            }
            FindingKind::Deadlock if self.finding.threads.iter().any(is_timed) => {
                "a time limit will break the cycle in the end"
            }
            FindingKind::Deadlock if self.waits_for(ResourceKind::Subtasks) => {
                "another subtask may yet end and cancel the scope"
            }
            FindingKind::Deadlock => "a writer ahead in a lock's queue may yet give up",
            FindingKind::AbandonedLock => "a later task on the same worker may release it",
            FindingKind::LostWakeup => "the next release of the lock would wake it",
        })
    }

    pub fn cure(&self) -> &'static str {
        let pinned_by = |reason| {
            self.threads()
                .any(|thread| thread.pin().is_some_and(|pin| pin.reason == reason))
        };
        let upgrades = self.finding.threads.iter().any(|thread| {
            let lock = self
                .chain
                .graph
                .edge(*thread)
                .map(|edge| &self.chain.graph.resources[edge.resource]);
            lock.is_some_and(|lock| lock.read_locked && lock.holders.contains(thread))
        });
        let is_timed = |&thread: &usize| self.chain.graph.long_wait(thread).is_some();
        let awaits_work = [
            ResourceKind::Join,
            ResourceKind::Future,
            ResourceKind::Subtasks,
        ];
        match self.finding.kind {
            FindingKind::Stopped => "continue it with kill -CONT, or with fg in its shell.",
            FindingKind::Suspended => {
                "resume in the Java debugger, or disconnect it. A JVM started with suspend=y waits until one attaches."
            }
            FindingKind::AbandonedLock => "unlock in a finally block, on every path that locks.",
            FindingKind::LostWakeup => {
                "look for a tryRelease that frees the lock but returns false, or for an error thrown inside unlock()."
            }
            _ if self.waits_for(ResourceKind::ClassInit)
                || pinned_by(PinReason::ClassInitializer) =>
            {
                "don't block in a static initializer, or initialize the class on a platform thread at start-up."
            }
            FindingKind::Deadlock if upgrades => {
                "release the read lock before taking the write lock."
            }
            FindingKind::Deadlock if awaits_work.into_iter().any(|kind| self.waits_for(kind)) => {
                "don't wait for another thread's work while holding what that work needs."
            }
            FindingKind::Deadlock if self.finding.threads.iter().any(is_timed) => {
                "take these locks in the same order everywhere, or give tryLock a short time limit."
            }
            FindingKind::Deadlock => {
                "take these locks in the same order everywhere, or back off with tryLock."
            }
            FindingKind::Starvation
                if pinned_by(PinReason::Monitor) && self.waits_for(ResourceKind::Notification) =>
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

    pub fn write(&self, out: &mut impl Write, palette: Palette) -> io::Result<()> {
        let title = match self.finding.kind {
            FindingKind::Deadlock => "Deadlock",
            FindingKind::Starvation => "Starvation",
            FindingKind::AbandonedLock => "Abandoned lock",
            FindingKind::LostWakeup => "Lost wake-up",
            FindingKind::Stopped => "Stopped",
            FindingKind::Suspended => "Suspended",
        };
        let (style, certainty) = if self.finding.proven {
            (Style::Bad, "proven")
        } else {
            (Style::Notice, "suspected")
        };
        writeln!(
            out,
            "{} {}",
            palette.paint(style, format!("{title} ({certainty}):")),
            self.explanation()
        )?;
        let ChainText { graph, stacks, .. } = self.chain;
        if self.finding.kind != FindingKind::AbandonedLock {
            self.chain.write(out, &self.finding.threads)?;
        }
        if let Some(figures) = self
            .carriers()
            .and_then(|carriers| phrases::scheduler(graph, carriers))
        {
            writeln!(out, "  Scheduler: {figures}")?;
        }
        if let behind @ [first, ..] = &self.finding.behind[..] {
            writeln!(
                out,
                "  Stuck behind it: {}, {}{}{}",
                Plural(behind.len(), "thread"),
                agree(behind.len(), "", "such as "),
                phrases::list(graph, &[*first]),
                thread_place::at(stacks, graph.thread(*first))
            )?;
        }
        if let Some(doubt) = self.doubt() {
            writeln!(
                out,
                "  Not proven: {doubt}. If a later snapshot shows the same, it is real."
            )?;
        }
        writeln!(
            out,
            "  {} {}",
            palette.paint(Style::Heading, "Usual cure:"),
            self.cure()
        )
    }
}

/// What an observation says.
pub fn observed(graph: &WaitGraph, observation: &Observation) -> String {
    let threads = phrases::list(graph, &observation.threads);
    match observation.kind {
        ObservationKind::TimedCycle => {
            format!("{threads} wait in a cycle, which a time limit will soon break.")
        }
        ObservationKind::OpenCycle => format!(
            "the wait of {threads} forms a cycle through a class of the application's own, which another thread may release. If a later snapshot shows the same, it may be a deadlock."
        ),
        ObservationKind::PossiblyAbandoned(lock) => format!(
            "{threads} waits for {}, whose holder may have left it for good. If a later snapshot shows the same, it may be abandoned.",
            phrases::resource(graph, &graph.resources[lock])
        ),
        ObservationKind::CarriersBlocked(carriers) => format!(
            "every carrier is blocked, with {} queued. If a later snapshot shows the same, it is starvation.",
            Plural(graph.resources[carriers].waiters.len(), "thread")
        ),
        ObservationKind::WakeupPending => format!(
            "{threads} sleeps although its lock is free. If a later snapshot shows the same, it is a lost wake-up."
        ),
    }
}
