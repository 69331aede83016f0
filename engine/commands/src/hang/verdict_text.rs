//! The text of `why`: findings, bottlenecks, what is worth a second look, and what was not understood.

use std::cmp::Reverse;
use std::io::Write;

use jweft_analysis::{
    Bottleneck, Diagnosis, Finding, FindingKind, Observation, ObservationKind, Outcome,
};
use jweft_model::text::{Bytes, Count};
use jweft_model::{FullHeap, FullHeapSign, StackId, frames};
use jweft_snapshot::{KnownWait, ResourceKind, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bottleneck_text::BottleneckText;
use super::chain::ChainText;
use super::cures;
use super::finding_text::{self, FindingText};
use super::phrases::{self, agree};
use crate::failure::Result;
use crate::limit::{Limit, end_part};
use crate::output::Output;
use crate::palette::Style;
use crate::thread_place;

/// How many findings and observations, and how many bottlenecks and groups of threads, are shown unless more are asked for.
const FINDINGS: usize = 10;
const OTHERS: usize = 3;

/// All that `why` has to say.
pub struct Verdict<'a> {
    pub chain: ChainText<'a>,
    /// What the filters leave of it.
    pub diagnosis: &'a Diagnosis,
    /// These two are of all threads, whatever the filters.
    pub outcome: Outcome,
    pub unexplained: usize,
    pub is_partial: bool,
}

/// One paragraph of a verdict.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Heading,
    Finding(&'a Finding),
    Observation(&'a Observation),
    FullHeap,
    Bottleneck(&'a Bottleneck),
    Unexplained(&'a [&'a Vec<usize>]),
    /// The threads that run, and the schedulers.
    Rest,
}

/// What a full heap means.
pub fn heap_text(heap: FullHeap) -> String {
    let (used, most) = (Bytes(heap.used), Bytes(heap.most));
    let full = format!("the heap is full: {used} of {most} are in use");
    match heap.sign {
        FullHeapSign::NoRoom | FullHeapSign::NoRoomYet => format!("{full}."),
        FullHeapSign::FullCollections(rate) if rate >= 1.0 => {
            format!("{full}, and full collections run {rate:.0} times a second.")
        }
        FullHeapSign::FullCollections(rate) => {
            format!(
                "{full}, and a full collection runs every {:.0} seconds.",
                1.0 / rate
            )
        }
        FullHeapSign::Outrun(alive) => format!(
            "the program allocates faster than the collector frees: {used} of {most} are in use, and {} are alive.",
            Bytes(alive)
        ),
        FullHeapSign::LastCollection => {
            format!("the heap is full: the last collection left {used} of {most} in use.")
        }
        FullHeapSign::Error => format!(
            "a thread is throwing an OutOfMemoryError for the heap: the last collection left {used} of {most} in use."
        ),
    }
}

/// Whether an observation tells of the same waits as a bottleneck, and says more.
pub fn is_about(observation: &Observation, bottleneck: &Bottleneck) -> bool {
    match observation.kind {
        ObservationKind::PossiblyAbandoned(it) | ObservationKind::CarriersBlocked(it) => {
            it == bottleneck.head
        }
        _ => matches!(bottleneck.threads[..], [only] if observation.threads.contains(&only)),
    }
}

impl Verdict<'_> {
    pub fn write(&self, limit: &Limit, out: &mut Output) -> Result<()> {
        let mut is_first = true;
        self.write_parts(limit, out, |part, out| {
            if !std::mem::take(&mut is_first) || matches!(part, Part::Rest) {
                writeln!(out)?;
            }
            Ok(())
        })?;
        if self.outcome != Outcome::Hung {
            writeln!(
                out,
                "  `vthreads locks` shows who waits for what, and `vthreads --group --platform` where the threads are."
            )?;
        }
        Ok(())
    }

    /// Calls `begin` before each paragraph.
    pub fn write_parts(
        &self,
        limit: &Limit,
        out: &mut Output,
        mut begin: impl FnMut(Part, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let (chain, diagnosis, palette) = (self.chain, self.diagnosis, out.palette);
        let (findings, others) = (limit.or(FINDINGS), limit.or(OTHERS));
        let observed = || diagnosis.observations.iter().take(findings);
        let is_new = |bottleneck: &&Bottleneck| !observed().any(|it| is_about(it, bottleneck));
        let bottlenecks = Vec::from_iter(diagnosis.bottlenecks.iter().filter(is_new));
        if diagnosis.findings.is_empty()
            && (bottlenecks.is_empty() && !diagnosis.heap_is_full
                || !diagnosis.observations.is_empty()
                || self.is_partial && bottlenecks.iter().all(|it| it.behind.is_empty())
                || self.outcome == Outcome::Hung)
        {
            begin(Part::Heading, out)?;
            self.write_heading(out)?;
        }
        // The crash has opened the answer.
        for finding in diagnosis
            .findings
            .iter()
            .take(findings)
            .filter(|it| it.kind != FindingKind::Crashed)
        {
            begin(Part::Finding(finding), out)?;
            FindingText { chain, finding }.write(out, palette)?;
        }
        end_part(diagnosis.findings.len(), findings, out)?;
        for observation in observed() {
            begin(Part::Observation(observation), out)?;
            let title = palette.paint(Style::Notice, "Worth a second look:");
            writeln!(
                out,
                "{title} {}",
                finding_text::observed(chain.graph, observation)
            )?;
            chain.write(out, &observation.threads)?;
            if let Some(bottleneck) = diagnosis
                .bottlenecks
                .iter()
                .find(|it| is_about(observation, it))
            {
                let own = FxHashSet::from_iter(&observation.threads);
                let behind = bottleneck.behind.iter().filter(|it| !own.contains(it));
                chain.write_crowd(out, &Vec::from_iter(behind.copied()))?;
            }
        }
        end_part(diagnosis.observations.len(), findings, out)?;
        if let Some(heap) = chain.graph.full_heap {
            begin(Part::FullHeap, out)?;
            writeln!(
                out,
                "{} {}",
                palette.paint(Style::Notice, "Held up:"),
                heap_text(heap)
            )?;
            writeln!(
                out,
                "  {} {}",
                palette.paint(Style::Heading, "Usual cure:"),
                cures::of_full_heap(heap)
            )?;
        }
        for bottleneck in bottlenecks.iter().take(others) {
            begin(Part::Bottleneck(bottleneck), out)?;
            BottleneckText { chain, bottleneck }.write(out, palette)?;
        }
        end_part(bottlenecks.len(), others, out)?;
        // The wait of a thread that is blamed above has been told there.
        let shown = bottlenecks.iter().take(others);
        let blamed = FxHashSet::from_iter(shown.flat_map(|it| &it.threads));
        let untold = diagnosis
            .unexplained
            .iter()
            .filter(|it| !it.iter().all(|it| blamed.contains(it)));
        let (lost, unknown): (Vec<_>, Vec<_>) =
            untold.partition(|it| cures::may_be_lost(chain.graph, it[0]));
        if !lost.is_empty() {
            begin(Part::Unexplained(&lost), out)?;
            let words = (
                "Perhaps a lost signal:",
                "no thread or queued task has code left to run that would wake",
            );
            self.write_unexplained(words, &lost, others, out)?;
            let title = palette.paint(Style::Heading, "Usual cure:");
            writeln!(out, "  {title} {}", cures::LOST_SIGNAL)?;
        }
        if !unknown.is_empty() {
            begin(Part::Unexplained(&unknown), out)?;
            let words = ("Not understood:", "nothing shows who would wake");
            self.write_unexplained(words, &unknown, others, out)?;
        }
        if self.outcome != Outcome::Hung {
            begin(Part::Rest, out)?;
            self.write_rest(others, out)?;
        }
        Ok(())
    }

    /// The first line of a verdict that has no finding or bottleneck to open it.
    fn write_heading(&self, out: &mut Output) -> Result<()> {
        let (graph, diagnosis) = (self.chain.graph, self.diagnosis);
        let threads = phrases::counted([graph.alive(), graph.task_count()], "");
        let (style, title, rest) = match self.outcome {
            Outcome::Hung => return Ok(writeln!(out, "No hang involves the threads that match.")?),
            Outcome::Clear if graph.shows_only_locks => (
                Style::Good,
                "No hang found:",
                format!("no deadlock among {threads}."),
            ),
            Outcome::Clear => (
                Style::Good,
                "No hang found:",
                format!("each of {threads} runs, sleeps or is idle."),
            ),
            _ if self.is_partial => (
                Style::Notice,
                "Not clear:",
                format!("no hang was found in what could be read of {threads}."),
            ),
            _ if !diagnosis.observations.is_empty() => (
                Style::Notice,
                "Not clear:",
                format!("no hang is proven among {threads}, but take a second look."),
            ),
            _ if !diagnosis.unexplained.is_empty() => (
                Style::Notice,
                "Not clear:",
                format!(
                    "no hang is proven among {threads}, but some wait for what may never come."
                ),
            ),
            _ if diagnosis.lacks_tasks => (
                Style::Notice,
                "Not clear:",
                format!("no hang was found among {threads}, but not all coroutines were sought."),
            ),
            _ => (
                Style::Notice,
                "Not clear:",
                "the threads that match are not held up, but others are.".into(),
            ),
        };
        Ok(writeln!(out, "{} {rest}", out.palette.paint(style, title))?)
    }

    fn write_unexplained(
        &self,
        (title, words): (&str, &str),
        groups: &[&Vec<usize>],
        limit: usize,
        out: &mut Output,
    ) -> Result<()> {
        let crowd = phrases::crowd(
            self.chain.graph,
            groups.iter().copied().flatten(),
            "waiting ",
        );
        let title = out.palette.paint(Style::Notice, title);
        writeln!(out, "{title} {words} {crowd}.")?;
        for group in groups.iter().take(limit) {
            self.chain.write_alike(out, group)?;
        }
        end_part(groups.len(), limit, out)
    }

    /// What one look can't judge: the threads that run, and those that only their code shows to be idle.
    fn write_rest(&self, limit: usize, out: &mut Output) -> Result<()> {
        let ChainText { graph, stacks, .. } = self.chain;
        let mut groups = FxHashMap::<(bool, StackId), (usize, usize)>::default();
        // A worker that keeps queued tasks from starting counts as busy, whatever its loop looks like.
        let backlogged = graph
            .resources
            .iter()
            .filter(|it| it.kind == ResourceKind::Executor && it.facts().queued > Some(0));
        let busy = FxHashSet::from_iter(backlogged.flat_map(|it| &it.holders));
        for index in 0..graph.thread_count() {
            let (thread, is_idle) = (
                graph.thread(index),
                graph.is_idle(index) && !busy.contains(&index),
            );
            let runs = graph.waits[index] == Wait::None
                && thread.on_os.is_some()
                && thread.carries().is_none();
            if let Some(stack) = thread
                .stack
                .filter(|_| is_idle && !graph.is_task(index) || runs)
            {
                groups.entry((is_idle, stack)).or_insert((0, index)).0 += 1;
            }
        }
        groups.retain(|&(is_idle, stack), _| {
            let is_own = frames::shown(stacks, stack, false)
                .any(|it| !frames::is_jdk(&stacks.method_of(it).class));
            is_own
                && (!is_idle
                    || KnownWait::of_waiting(stacks, stack).is_none()
                        && frames::shown(stacks, stack, false)
                            .all(|it| !stacks.method_of(it).class.starts_with("java.io.")))
        });
        for (is_idle, title) in [
            (false, "Running"),
            (true, "Idle, by the look of their loops"),
        ] {
            let mut alike =
                Vec::from_iter(groups.iter().filter(|it| it.0.0 == is_idle).map(|it| *it.1));
            alike.sort_by_key(|&(count, first)| (Reverse(count), first));
            let places = alike.iter().map(|&(count, first)| {
                format!(
                    "{}{}",
                    Count(count as u64),
                    thread_place::at(stacks, graph.thread(first))
                )
            });
            if !alike.is_empty() {
                writeln!(out, "  {title}: {}", phrases::join(places, limit))?;
            }
        }
        for figures in
            phrases::schedulers(graph).filter_map(|carriers| phrases::scheduler(graph, carriers))
        {
            writeln!(out, "  Scheduler: {figures}")?;
        }
        let is_told = self
            .diagnosis
            .bottlenecks
            .iter()
            .any(|it| it.threads == graph.keep_alive);
        if let (keepers @ [_, ..], false) = (&graph.keep_alive[..], is_told) {
            let keep = agree(keepers.len(), "keeps", "keep");
            writeln!(
                out,
                "  `main` has ended, and {} {keep} the JVM alive.",
                phrases::list(graph, keepers)
            )?;
        }
        Ok(())
    }
}
