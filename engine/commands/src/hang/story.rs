//! A finding in plain words: what happened, the chain, who is held up, and the usual cure.

use std::io::{self, Write};

use jweft_hang::{Finding, FindingKind, Graph, Observation, Resource, ResourceKind};
use jweft_model::{FrameId, PinReason, Stacks, State, Thread};
use rustc_hash::FxHashMap;

use super::words::{self, agree};
use crate::frames;
use crate::records::pinning_frame;
use crate::style::{Count, Label, Palette, Plural, Quoted, Style};

/// Links of one chain, and pinned carriers of one link, that are told before the rest are counted.
const TOLD: usize = 12;

/// Threads of a chain that wait for the same thing at the same place.
pub struct Link {
    pub threads: Vec<usize>,
    pub resource: Option<usize>,
    pub place: Option<FrameId>,
}

/// A finding whose threads are traced.
pub struct Story<'a> {
    pub graph: &'a Graph,
    pub stacks: &'a Stacks,
    pub finding: &'a Finding,
}

impl Story<'_> {
    fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.finding
            .threads
            .iter()
            .map(|&thread| self.graph.thread(thread))
    }

    fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.finding
            .resources
            .iter()
            .map(|&index| &self.graph.resources[index])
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
            .filter_map(|&thread| self.graph.edge(thread));
        edges.any(|edge| self.graph.resources[edge.resource].kind == kind)
    }

    pub fn links(&self) -> Vec<Link> {
        let (mut links, mut known) = (Vec::new(), FxHashMap::default());
        for &thread in &self.finding.threads {
            let resource = self.graph.edge(thread).map(|edge| edge.resource);
            let place = words::place(self.stacks, self.graph.thread(thread));
            let line = place
                .map(|frame| self.stacks.frame(frame))
                .map(|frame| (frame.method, frame.line));
            let index = *known.entry((resource, line)).or_insert_with(|| {
                links.push(Link {
                    threads: Vec::new(),
                    resource,
                    place,
                });
                links.len() - 1
            });
            links[index].threads.push(thread);
        }
        links
    }

    pub fn explanation(&self) -> String {
        let guilty = words::list(self.graph, &self.finding.threads);
        match (self.finding.kind, self.carriers()) {
            (FindingKind::Starvation, Some(carriers)) => {
                let queued = carriers.waiters.len();
                let held = match carriers.pool.filter(|pool| pool.is_at_ceiling()) {
                    Some(pool) => format!(
                        "the scheduler is at its ceiling of {}, each",
                        Plural(pool.ceiling, "carrier")
                    ),
                    None => "every carrier is".into(),
                };
                let them = agree(queued, "it", "one of them");
                let wait = if self.finding.proven {
                    format!("waits for {them}")
                } else {
                    format!("may be waiting for {them}")
                };
                let ready = format!(
                    "{} {} ready to run",
                    Plural(queued, "virtual thread"),
                    agree(queued, "is", "are")
                );
                format!("{ready}, but {held} held by a thread that {wait}.")
            }
            (FindingKind::AbandonedLock, _) => {
                format!("{guilty} ended without releasing a lock that others wait for.")
            }
            (FindingKind::LostWakeup, _) => {
                format!(
                    "{guilty} sleeps first in the queue of something that is free, and no thread is about to wake it."
                )
            }
            _ if self.finding.threads.len() == 1 => format!("{guilty} waits for itself."),
            _ => format!("{guilty} wait for one another."),
        }
    }

    /// Why one snapshot can't prove it.
    fn doubt(&self) -> Option<&'static str> {
        (!self.finding.proven).then_some(match self.finding.kind {
            FindingKind::Starvation => {
                "a time limit or a platform thread may yet end one of these waits"
            }
            FindingKind::Deadlock => "another subtask may yet end and cancel the scope",
            FindingKind::AbandonedLock => "this kind of lock may let another thread release it",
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
                .graph
                .edge(*thread)
                .map(|edge| &self.graph.resources[edge.resource]);
            lock.is_some_and(|lock| lock.read_locked && lock.holders.contains(thread))
        });
        let awaits_work = [
            ResourceKind::Join,
            ResourceKind::Future,
            ResourceKind::Subtasks,
        ];
        match self.finding.kind {
            FindingKind::AbandonedLock => "unlock in a finally block, on every path that locks.",
            FindingKind::LostWakeup => {
                "look for a tryRelease that frees the lock but returns false, or for an error thrown inside unlock()."
            }
            _ if self.waits_for(ResourceKind::ClassInit) => {
                "don't block in a static initializer, or initialize the class on a platform thread at start-up."
            }
            FindingKind::Deadlock if upgrades => {
                "release the read lock before taking the write lock."
            }
            FindingKind::Deadlock if awaits_work.into_iter().any(|kind| self.waits_for(kind)) => {
                "don't wait for another thread's work while holding what that work needs."
            }
            FindingKind::Deadlock => {
                "take these locks in the same order everywhere, or back off with tryLock."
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
        let links = self.links();
        for link in links
            .iter()
            .take(TOLD)
            .filter(|link| link.resource.is_some())
        {
            self.write_link(out, link)?;
        }
        if links.len() > TOLD {
            writeln!(
                out,
                "  The chain has {} more links; --json gives them all.",
                Count((links.len() - TOLD) as u64)
            )?;
        }
        for resource in self.resources() {
            match words::scheduler(self.graph, resource) {
                Some(figures) => writeln!(out, "  Scheduler: {figures}")?,
                None => writeln!(
                    out,
                    "  Left locked: {}",
                    words::resource(self.graph, resource)
                )?,
            }
        }
        if let Some(&first) = self.finding.behind.first() {
            let behind = &self.finding.behind;
            writeln!(
                out,
                "  Stuck behind it: {} ({})",
                Plural(behind.len(), "thread"),
                words::list(self.graph, behind)
            )?;
            if let Some(frame) = words::place(self.stacks, self.graph.thread(first)) {
                writeln!(
                    out,
                    "      the first at {}",
                    frames::Text(self.stacks, frame)
                )?;
            }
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

    fn write_link(&self, out: &mut impl Write, link: &Link) -> io::Result<()> {
        let count = link.threads.len();
        write!(out, "  {} ", words::list(self.graph, &link.threads))?;
        match link.resource.map(|index| &self.graph.resources[index]) {
            Some(resource) if resource.kind != ResourceKind::Carriers => {
                let timed = link
                    .threads
                    .iter()
                    .all(|&thread| self.graph.thread(thread).state == Some(State::TimedWaiting));
                let limit = if timed { ", with a time limit," } else { "" };
                write!(
                    out,
                    "{}{limit} for {}",
                    agree(count, "waits", "wait"),
                    words::resource(self.graph, resource)
                )?;
                let standing = words::standing(self.graph, resource);
                writeln!(
                    out,
                    "{}",
                    standing.map(|text| format!(": {text}")).unwrap_or_default()
                )?;
            }
            _ => writeln!(
                out,
                "{} ready to run, and {} no carrier",
                agree(count, "is", "are"),
                agree(count, "has", "have")
            )?,
        }
        if let Some(frame) = link.place {
            writeln!(out, "      at {}", frames::Text(self.stacks, frame))?;
        }
        let threads = link.threads.iter().map(|&thread| self.graph.thread(thread));
        let mounted =
            Vec::from_iter(threads.filter_map(|thread| Some((thread, thread.carrier()?))));
        for &(thread, carrier) in mounted.iter().take(TOLD) {
            let who = if count == 1 {
                String::new()
            } else {
                format!("{} ", Label(thread.id, ""))
            };
            write!(out, "      {who}pins {}", Quoted(&carrier.name))?;
            if let Some(pin) = thread.pin() {
                write!(out, ": {}", pin.reason)?;
            }
            if let Some((_, frame)) = pinning_frame(thread, self.stacks, false) {
                write!(out, " in {}", frames::Text(self.stacks, frame))?;
            }
            writeln!(out)?;
        }
        if mounted.len() > TOLD {
            writeln!(
                out,
                "      and {} more pinned carriers",
                Count((mounted.len() - TOLD) as u64)
            )?;
        }
        Ok(())
    }
}

/// An observation's word in records, its threads, and what it says.
pub fn observed<'a>(
    graph: &'a Graph,
    observation: &'a Observation,
) -> (&'static str, &'a [usize], String) {
    match observation {
        Observation::TimedCycle(threads) => {
            let text = format!(
                "{} wait in a cycle, which a time limit will break.",
                words::list(graph, threads)
            );
            ("timed-cycle", threads, text)
        }
        Observation::CarriersBlocked(index) => {
            let Resource {
                holders, waiters, ..
            } = &graph.resources[*index];
            let text = format!(
                "Every carrier is blocked, by {}, with {} queued. Those waits can end without a carrier; `vthreads --mounted --stacks` shows them.",
                words::list(graph, holders),
                Plural(waiters.len(), "virtual thread")
            );
            ("carriers-blocked", holders, text)
        }
        Observation::WakeupPending(index) => {
            let lock = &graph.resources[*index];
            let text = format!(
                "{} sleeps in the queue of {}, which is free. A running thread may be about to wake it.",
                words::list(graph, lock.front.as_slice()),
                words::resource(graph, lock)
            );
            ("wakeup-pending", lock.front.as_slice(), text)
        }
    }
}
