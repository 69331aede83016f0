//! A finding in plain words: what happened, the chain, who is held up, and the usual cure.

use std::io::{self, Write};

use jweft_analysis::{Finding, FindingKind, Observation, ObservationKind};
use jweft_model::Thread;
use jweft_model::text::Plural;
use jweft_snapshot::{Action, Remark, Resource, ResourceKind, Supply, WaitGraph};

use super::chain::ChainText;
use super::cures;
use super::phrases::{self, agree};
use crate::palette::{Palette, Style};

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
            (FindingKind::Spin, Some(carriers)) => format!(
                "{guilty} kept every carrier for the whole watch, without once letting go, and {} cannot run.",
                Plural(carriers.waiters.len(), "queued thread")
            ),
            (FindingKind::Stopped, _) => {
                "a signal such as SIGSTOP has stopped the process, so no thread runs.".into()
            }
            (FindingKind::Suspended, _) => {
                format!("a debugger or another agent has suspended {guilty}.")
            }
            (FindingKind::AbandonedLock, _) if self.threads().all(|it| it.id.is_none()) => {
                match self.ended_native_owner() {
                    Some(tid) => {
                        format!("the owner, OS thread {tid}, ended without releasing {locks}.")
                    }
                    None => format!(
                        "a reader ended without releasing {locks}, which keeps no record of who."
                    ),
                }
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
            (FindingKind::Crashed, _) => "the JVM crashed, or ended itself on an error.".into(),
            (FindingKind::Orphaned, _) => self.explain_orphan(),
            _ if self.waits_for(ResourceKind::Exit) => {
                format!("the JVM is exiting, and {}", self.explain_cycle())
            }
            _ => self.explain_cycle(),
        }
    }

    fn explain_orphan(&self) -> String {
        let resource = &self.chain.graph.resources[self.finding.resources[0]];
        let name = phrases::bare(self.chain.graph, resource);
        match (resource.kind, resource.facts().action) {
            (ResourceKind::Future, _) => {
                format!(
                    "nothing can complete {name}, since only those who wait for it refer to it."
                )
            }
            (ResourceKind::Queue, Some(Action::Take)) if resource.is_of_coroutines() => {
                format!(
                    "nothing can send to or close {name}, since only its receivers refer to it."
                )
            }
            (ResourceKind::Queue, _) if resource.is_of_coroutines() => {
                format!("nobody alive receives from {name}.")
            }
            (ResourceKind::Queue, Some(Action::Put)) => {
                format!("nobody alive takes from {name}, which is full.")
            }
            (ResourceKind::Queue, _) => {
                format!("nobody alive has an element to give back to {name}, which is empty.")
            }
            (ResourceKind::Semaphore, _) => {
                format!("nobody alive holds a permit of {name}, and none is left.")
            }
            _ => format!("nobody alive holds {name}, which is locked."),
        }
    }

    fn explain_cycle(&self) -> String {
        let (graph, threads) = (self.chain.graph, &self.finding.threads);
        let guilty = phrases::list(graph, threads);
        let is_all = |resource: &Resource| resource.holders.len() == threads.len();
        let only = agree(threads.len(), "the only", "every");
        if let Some(dispatcher) = cures::starved_dispatcher(graph, threads) {
            let how = match threads
                .iter()
                .any(|&it| cures::is_in_run_blocking(graph, it))
            {
                true => "waits in runBlocking",
                false => "is blocked",
            };
            return format!(
                "{} worker of {} {how}, for a coroutine that needs that very dispatcher.",
                agree(dispatcher.holders.len(), "the only", "every"),
                phrases::resource(graph, dispatcher)
            );
        }
        match cures::own_resource(graph, threads).map(|it| (it, it.kind, phrases::bare(graph, it)))
        {
            Some((it, ResourceKind::Executor, name)) if is_all(it) => {
                format!("{only} worker of {name} waits for work that is in its own queue.")
            }
            Some((it, ResourceKind::Queue, name)) if it.facts().action == Some(Action::Put) => {
                format!("{only} consumer of {name} is blocked putting into it.")
            }
            Some((it, ..)) if it.facts().remark == Some(Remark::InOwnMailbox) => {
                format!("{guilty} awaits the reply to a message that is in its own mailbox.")
            }
            Some((_, ResourceKind::Semaphore, name)) => {
                format!("{only} holder of a permit of {name} waits for another.")
            }
            Some((_, ResourceKind::Pool | ResourceKind::Queue, name)) => {
                format!("{only} borrower from {name} waits to borrow again.")
            }
            Some((_, ResourceKind::StampedLock, name)) => {
                format!(
                    "{guilty} {} {name} again, which is not reentrant.",
                    agree(threads.len(), "holds and waits for", "hold and wait for")
                )
            }
            Some((_, ResourceKind::Subtasks, _)) => {
                format!(
                    "{guilty} {} own executor.",
                    agree(
                        threads.len(),
                        "waits for the end of its",
                        "wait for the end of their"
                    )
                )
            }
            _ if threads.len() == 1 => format!("{guilty} waits for itself."),
            _ => format!("{guilty} wait for one another."),
        }
    }

    /// A native mutex records its owner's tid, which is all that is left of a thread that has ended.
    fn ended_native_owner(&self) -> Option<u32> {
        let owner = self.threads().next()?;
        owner.os_tid().filter(|_| self.owner_has_ended())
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
        let awaited = edges.by_ref().map(|edge| &graph.resources[edge.resource]);
        let with_executors = awaited
            .flat_map(|it| [Some(it), it.behind.map(|it| &graph.resources[it])])
            .flatten();
        let guess = with_executors
            .filter(|it| it.supply == Supply::LikelyHolder)
            .map(|it| it.kind)
            .next();
        let is_timed = |&thread: &usize| graph.long_wait(thread).is_some();
        (!self.finding.proven).then_some(match self.finding.kind {
            FindingKind::Stopped | FindingKind::Suspended | FindingKind::Crashed => return None,
            FindingKind::Spin => "a long computation looks the same until it ends",
            FindingKind::Orphaned
                if self
                    .resources()
                    .any(|it| it.facts().remark == Some(Remark::Unreachable)) =>
            {
                "the wait may be meant to last until it is cancelled or interrupted"
            }
            FindingKind::Orphaned => "code that no thread is running now may yet free it",
            _ if !graph.is_instant => "the dump took each thread at a different instant",
            FindingKind::Starvation => {
                "a time limit or a platform thread may yet end one of these waits"
            }
            FindingKind::Deadlock if guess == Some(ResourceKind::Future) => {
                "another thread or a timeout may yet complete the future"
            }
            FindingKind::Deadlock if guess == Some(ResourceKind::Executor) => {
                "the pool may add a worker when more tasks come"
            }
            FindingKind::Deadlock if guess.is_some() => {
                "nothing records who will free it, so that was told from the threads' code"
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

    pub fn write(&self, out: &mut impl Write, palette: Palette) -> io::Result<()> {
        let title = match self.finding.kind {
            FindingKind::Deadlock => "Deadlock",
            FindingKind::Starvation => "Starvation",
            FindingKind::Spin => "Spin",
            FindingKind::AbandonedLock => "Abandoned lock",
            FindingKind::LostWakeup => "Lost wake-up",
            FindingKind::Orphaned => "Orphaned",
            FindingKind::Crashed => "Crashed",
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
        let graph = self.chain.graph;
        if self.finding.kind != FindingKind::AbandonedLock {
            self.chain.write(out, &self.finding.threads)?;
        }
        if let Some(own) = cures::own_resource(graph, &self.finding.threads)
            .filter(|it| it.kind == ResourceKind::Executor)
        {
            writeln!(out, "  The pool: {}", phrases::with_figures(graph, own))?;
        }
        let mut pools = Vec::from_iter(
            self.finding
                .threads
                .iter()
                .filter_map(|&it| graph.edge(it))
                .map(|it| it.resource),
        );
        pools.sort_unstable();
        pools.dedup();
        pools
            .into_iter()
            .try_for_each(|pool| self.chain.write_loans(out, pool, 2))?;
        if let Some(figures) = self
            .carriers()
            .and_then(|carriers| phrases::scheduler(graph, carriers))
        {
            writeln!(out, "  Scheduler: {figures}")?;
        }
        self.chain.write_crowd(out, &self.finding.behind)?;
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
            cures::of_finding(graph, self.finding)
        )
    }
}

/// What an observation says.
pub fn observed(graph: &WaitGraph, observation: &Observation) -> String {
    let threads = phrases::list(graph, &observation.threads);
    match observation.kind {
        ObservationKind::TimedCycle => {
            let limit = match graph.shows_only_locks {
                true => "of unknown length will",
                false => "will soon",
            };
            let wait = agree(observation.threads.len(), "waits", "wait");
            format!("{threads} {wait} in a cycle, which a time limit {limit} break.")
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
