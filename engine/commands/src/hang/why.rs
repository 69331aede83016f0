//! `vthreads why`: the verdict on a hang.

use std::io::Write;

use jweft_analysis::{Diagnosis, Filter, FindingKind, diagnose};
use jweft_formats::AsText;
use jweft_model::Object;
use jweft_model::text::Plural;
use jweft_snapshot::{Resource, ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::chain::{ChainText, USUAL_LINKS};
use super::finding_text::{self, FindingText};
use super::phrases;
use super::records::{self, Link, ResourceRecord};
use super::snapshot::read_graph;
use crate::context::Context;
use crate::failure::Result;
use crate::limit::{Limit, end_part};
use crate::output::Output;
use crate::palette::Style;

const USUAL_LIMIT: usize = 10;

#[derive(clap::Args)]
#[group(skip)]
pub struct WhyArgs {
    #[command(flatten)]
    limit: Limit,
    /// Exit with status 4 on this outcome, as a health probe
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    fail_on: Option<FailOn>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// There is a finding, whether or not the filters show it
    Hung,
}

pub fn why(args: &WhyArgs, filter: &Filter, cx: &mut Context) -> Result<()> {
    let limit = &args.limit;
    let (graph, stacks) = read_graph(filter, cx)?;
    let (stacks, mut diagnosis) = (&*stacks, diagnose(&graph));
    let found = diagnosis.findings.len();
    cx.fails = args.fail_on == Some(FailOn::Hung) && found > 0;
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
    let chain = ChainText {
        graph: &graph,
        stacks,
        most_links: if limit.all { usize::MAX } else { USUAL_LINKS },
    };
    if cx.out.json {
        return write_records(&mut cx.out, chain, &diagnosis);
    }
    if diagnosis.findings.is_empty() && hidden > 0 {
        writeln!(cx.out, "No hang involves the threads that match.")?;
    } else if diagnosis.findings.is_empty() {
        let is_partial = cx.warnings.has_gaps();
        write_all_clear(&mut cx.out, chain, &diagnosis, is_partial)?;
    }
    write_text(&mut cx.out, chain, &diagnosis, limit.or(USUAL_LIMIT))
}

fn schedulers(graph: &WaitGraph) -> impl Iterator<Item = &Resource> {
    graph
        .resources
        .iter()
        .filter(|resource| resource.kind == ResourceKind::Carriers)
}

fn most_contended(graph: &WaitGraph) -> Option<&Resource> {
    let locks = graph
        .resources
        .iter()
        .filter(|resource| resource.kind.is_lock() && !resource.waiters.is_empty());
    locks.max_by_key(|lock| lock.waiters.len())
}

fn write_text(
    out: &mut Output,
    chain: ChainText,
    diagnosis: &Diagnosis,
    limit: usize,
) -> Result<()> {
    let palette = out.palette;
    for (index, finding) in diagnosis.findings.iter().take(limit).enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        FindingText { chain, finding }.write(out, palette)?;
    }
    end_part(diagnosis.findings.len(), limit, out)?;
    for observation in diagnosis.observations.iter().take(limit) {
        let title = palette.paint(Style::Notice, "Worth a second look:");
        writeln!(
            out,
            "\n{title} {}",
            finding_text::observed(chain.graph, observation)
        )?;
        chain.write(out, &observation.threads)?;
    }
    end_part(diagnosis.observations.len(), limit, out)
}

fn write_all_clear(
    out: &mut Output,
    chain: ChainText,
    diagnosis: &Diagnosis,
    is_partial: bool,
) -> Result<()> {
    let graph = chain.graph;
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
    let sought = if graph.shows_only_locks {
        "deadlock"
    } else {
        "deadlock, starvation, abandoned lock or lost wake-up"
    };
    writeln!(out, "{title} no {sought} among {threads}.")?;
    for figures in schedulers(graph).filter_map(|carriers| phrases::scheduler(graph, carriers)) {
        writeln!(out, "  Scheduler: {figures}")?;
    }
    if let Some(lock) = most_contended(graph) {
        let waiters = Plural(lock.waiters.len(), "waiter");
        writeln!(
            out,
            "  Most contended: {waiters} for {}",
            phrases::with_standing(graph, lock)
        )?;
        if let Some(&owner) = lock.holders.first() {
            writeln!(out, "      {}", chain.whereabouts(owner))?;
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
    address: Option<AsText<Object>>,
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

fn write_records(out: &mut Output, chain: ChainText, diagnosis: &Diagnosis) -> Result<()> {
    let ChainText { graph, stacks, .. } = chain;
    for finding in &diagnosis.findings {
        let text = FindingText { chain, finding };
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
        let links = finding.threads.iter().map(link).collect();
        for &index in &finding.resources {
            number(index);
        }
        out.record(&FindingRecord {
            kind: finding.kind.name(),
            threads: records::ids(graph, &finding.threads),
            explanation: text.explanation(),
            proven: finding.proven,
            cure: text.cure(),
            stuck: records::ids(graph, &finding.behind),
            chain: links,
            resources,
        })?;
    }
    for observation in &diagnosis.observations {
        out.record(&ObservationRecord {
            kind: observation.kind.name(),
            threads: records::ids(graph, &observation.threads),
            explanation: finding_text::observed(graph, observation),
        })?;
    }
    for carriers in schedulers(graph) {
        out.record(&SchedulerRecord {
            address: carriers.key.object().map(AsText),
            parallelism: carriers.pool.map(|pool| pool.parallelism),
            ceiling: carriers.pool.map(|pool| pool.ceiling),
            carriers: carriers.pool.map(|pool| pool.workers),
            idle: carriers.pool.map(|pool| pool.idle),
            mounted: carriers.holders.len(),
            pinned: phrases::pinned(graph, carriers),
            queued: carriers.waiters.len(),
        })?;
    }
    out.record(&VerdictRecord {
        findings: diagnosis.findings.len(),
        threads: graph.alive(),
    })
}
