//! `vthreads why`: the verdict on a hang.

use std::io::Write;

use jweft_hang::{Diagnosis, FindingKind, Graph, Resource, ResourceKind};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::chain::{TOLD, Teller};
use super::records::{self, Link, ResourceRecord};
use super::story::{self, Story};
use super::{Limit, words};
use crate::Session;
use crate::context::Context;
use crate::failure::Result;
use crate::filter::Filter;
use crate::output::Output;
use crate::style::{Plural, Style};

const USUAL_LIMIT: usize = 10;

#[derive(clap::Args)]
#[group(skip)]
pub struct WhyArgs {
    #[command(flatten)]
    limit: Limit,
}

pub fn why(args: &WhyArgs, filter: &Filter, cx: &mut Context) -> Result<()> {
    let limit = &args.limit;
    let session = cx.session()?;
    let stacks = session.vm().stacks();
    let mut graph = super::graph(&session, filter)?;
    let mut diagnosis = diagnose(&session, &mut graph)?;
    cx.resume();

    let found = diagnosis.findings.len();
    let matches = |thread: &usize| filter.matches(graph.thread(*thread), stacks);
    diagnosis.findings.retain(|finding| {
        finding.kind == FindingKind::Stopped
            || finding.threads.iter().chain(&finding.behind).any(matches)
    });
    diagnosis
        .observations
        .retain(|observation| observation.threads.iter().any(matches));
    let hidden = found - diagnosis.findings.len();
    if hidden > 0 {
        cx.warnings.note(format!(
            "the filters leave out {}",
            Plural(hidden, "finding")
        ));
    }
    let teller = Teller {
        graph: &graph,
        stacks,
        told: if limit.all { usize::MAX } else { TOLD },
    };
    if cx.out.json {
        return write_records(&mut cx.out, teller, &diagnosis);
    }
    if diagnosis.findings.is_empty() && hidden > 0 {
        writeln!(cx.out, "No hang involves the threads that match.")?;
    } else if diagnosis.findings.is_empty() {
        let is_partial = cx.is_partial();
        write_all_clear(&mut cx.out, teller, &diagnosis, is_partial)?;
    }
    write_text(&mut cx.out, teller, &diagnosis, limit.or(USUAL_LIMIT))
}

/// The diagnosis, with a stack for each thread whose place or pin is told.
pub fn diagnose(session: &Session, graph: &mut Graph) -> Result<Diagnosis> {
    let (vm, process) = (session.vm(), session.process());
    graph.process_stopped = process.was_stopped();
    let mut diagnosis = jweft_hang::diagnose(graph);
    let deadlines = || process.futex_deadlines().collect();
    if jweft_hang::read_time_limits(vm, graph, &diagnosis, deadlines)? {
        diagnosis = jweft_hang::diagnose(graph);
    }
    let blamed = diagnosis
        .findings
        .iter()
        .flat_map(|finding| finding.threads.iter().chain(finding.behind.first()));
    let observed = diagnosis
        .observations
        .iter()
        .flat_map(|observation| &observation.threads);
    let mounted = schedulers(graph).flat_map(|carriers| &carriers.holders);
    let owner = most_contended(graph).and_then(|lock| lock.holders.first());
    for thread in Vec::from_iter(blamed.chain(observed).chain(mounted).chain(owner).copied()) {
        graph.trace(vm, thread)?;
    }
    Ok(diagnosis)
}

fn schedulers(graph: &Graph) -> impl Iterator<Item = &Resource> {
    graph
        .resources
        .iter()
        .filter(|resource| resource.kind == ResourceKind::Carriers)
}

fn most_contended(graph: &Graph) -> Option<&Resource> {
    let locks = graph
        .resources
        .iter()
        .filter(|resource| resource.kind.is_lock() && !resource.waiters.is_empty());
    locks.max_by_key(|lock| lock.waiters.len())
}

fn write_text(out: &mut Output, teller: Teller, diagnosis: &Diagnosis, limit: usize) -> Result<()> {
    let palette = out.palette;
    for (index, finding) in diagnosis.findings.iter().take(limit).enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        Story { teller, finding }.write(out, palette)?;
    }
    super::write_left_out(out, diagnosis.findings.len(), limit)?;
    for observation in diagnosis.observations.iter().take(limit) {
        let title = palette.paint(Style::Notice, "Worth a second look:");
        writeln!(
            out,
            "\n{title} {}",
            story::observed(teller.graph, observation)
        )?;
        teller.write(out, &observation.threads)?;
    }
    super::write_left_out(out, diagnosis.observations.len(), limit)
}

fn write_all_clear(
    out: &mut Output,
    teller: Teller,
    diagnosis: &Diagnosis,
    is_partial: bool,
) -> Result<()> {
    let graph = teller.graph;
    let title = if is_partial {
        out.palette
            .paint(Style::Notice, "No hang found in what could be read:")
    } else if !diagnosis.observations.is_empty() {
        out.palette.paint(
            Style::Notice,
            "No hang found, but take a second look below:",
        )
    } else {
        out.palette.paint(Style::Good, "No hang found:")
    };
    let threads = Plural(graph.alive(), "thread");
    writeln!(
        out,
        "{title} no deadlock, starvation, abandoned lock or lost wake-up among {threads}."
    )?;
    for figures in schedulers(graph).filter_map(|carriers| words::scheduler(graph, carriers)) {
        writeln!(out, "  Scheduler: {figures}")?;
    }
    if let Some(lock) = most_contended(graph) {
        let waiters = Plural(lock.waiters.len(), "waiter");
        writeln!(
            out,
            "  Most contended: {waiters} for {}",
            words::with_standing(graph, lock)
        )?;
        if let Some(&owner) = lock.holders.first() {
            writeln!(out, "      {}", teller.whereabouts(owner))?;
        }
    }
    Ok(writeln!(
        out,
        "  `vthreads locks` shows who waits for what, and `vthreads --group` where the threads are."
    )?)
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "finding")]
struct FindingRecord<'a> {
    kind: &'static str,
    threads: Vec<Option<i64>>,
    explanation: String,
    proven: bool,
    cure: &'static str,
    stuck: Vec<Option<i64>>,
    chain: Vec<Link<'a>>,
    resources: Vec<ResourceRecord>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "scheduler")]
struct SchedulerRecord {
    address: Option<String>,
    parallelism: Option<usize>,
    ceiling: Option<usize>,
    carriers: Option<usize>,
    idle: Option<usize>,
    mounted: usize,
    pinned: usize,
    queued: usize,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "observation")]
struct ObservationRecord {
    kind: &'static str,
    threads: Vec<Option<i64>>,
    explanation: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "verdict")]
struct VerdictRecord {
    findings: usize,
    threads: usize,
}

fn write_records(out: &mut Output, teller: Teller, diagnosis: &Diagnosis) -> Result<()> {
    let Teller { graph, stacks, .. } = teller;
    for finding in &diagnosis.findings {
        let story = Story { teller, finding };
        let (mut resources, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |index: usize| {
            *numbers.entry(index).or_insert_with(|| {
                let resource = &graph.resources[index];
                resources.push(ResourceRecord::new(graph, resource, &resource.waiters));
                resources.len() - 1
            })
        };
        let link = |&thread: &usize| {
            Link::new(
                graph,
                stacks,
                thread,
                graph.edge(thread).map(|edge| number(edge.resource)),
            )
        };
        let chain = finding.threads.iter().map(link).collect();
        for &index in &finding.resources {
            number(index);
        }
        out.record(&FindingRecord {
            kind: finding.kind.name(),
            threads: records::ids(graph, &finding.threads),
            explanation: story.explanation(),
            proven: finding.proven,
            cure: story.cure(),
            stuck: records::ids(graph, &finding.behind),
            chain,
            resources,
        })?;
    }
    for observation in &diagnosis.observations {
        out.record(&ObservationRecord {
            kind: observation.kind.name(),
            threads: records::ids(graph, &observation.threads),
            explanation: story::observed(graph, observation),
        })?;
    }
    for carriers in schedulers(graph) {
        out.record(&SchedulerRecord {
            address: records::address(carriers.object),
            parallelism: carriers.pool.map(|pool| pool.parallelism),
            ceiling: carriers.pool.map(|pool| pool.ceiling),
            carriers: carriers.pool.map(|pool| pool.workers),
            idle: carriers.pool.map(|pool| pool.idle),
            mounted: carriers.holders.len(),
            pinned: words::pinned(graph, carriers),
            queued: carriers.waiters.len(),
        })?;
    }
    out.record(&VerdictRecord {
        findings: diagnosis.findings.len(),
        threads: graph.alive(),
    })
}
