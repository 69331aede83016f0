//! The records of `why`.

use jweft_formats::AsText;
use jweft_model::Object;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::bottleneck_text::BottleneckText;
use super::chain::ChainText;
use super::finding_text::{self, FindingText};
use super::records::{self, Link, ResourceRecord};
use super::verdict_text::{Verdict, heap_text};
use super::{cures, phrases};
use crate::failure::Result;
use crate::output::Output;

/// The ids that an `unexplained` record has.
const SAMPLES: usize = 5;

/// A `finding` or a `bottleneck`.
#[derive(Serialize)]
struct CauseRecord<'a> {
    r#type: &'static str,
    kind: &'static str,
    threads: Vec<Option<i64>>,
    explanation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    proven: Option<bool>,
    cure: &'static str,
    stuck: Vec<Option<i64>>,
    tasks: Vec<AsText<Object>>,
    stuck_tasks: Vec<AsText<Object>>,
    chain: Vec<Link<'a>>,
    resources: Vec<ResourceRecord<'a>>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<AsText<Object>>,
    explanation: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "unexplained")]
struct UnexplainedRecord<'a> {
    count: usize,
    sample_ids: Vec<Option<i64>>,
    chain: Vec<Link<'a>>,
    resources: Vec<ResourceRecord<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "verdict")]
struct VerdictRecord {
    findings: usize,
    threads: usize,
    tasks: usize,
    outcome: &'static str,
    unexplained: usize,
}

/// The links of `threads`, and the resources that they name: `first` before theirs, and `last` after.
fn links<'a>(
    chain: ChainText<'a>,
    first: &[usize],
    threads: &[usize],
    last: &[usize],
) -> (Vec<Link<'a>>, Vec<ResourceRecord<'a>>) {
    let (graph, mut order, mut numbers) = (chain.graph, Vec::new(), FxHashMap::default());
    let mut number = |index: usize| {
        *numbers.entry(index).or_insert_with(|| {
            order.push(index);
            order.len() - 1
        })
    };
    first.iter().for_each(|&index| _ = number(index));
    let link = |&thread: &usize| {
        Link::new(
            chain,
            thread,
            graph.edge(thread).map(|edge| number(edge.resource)),
        )
    };
    let links = threads.iter().map(link).collect();
    let executors = threads
        .iter()
        .filter_map(|&thread| graph.awaited(thread)?.behind);
    last.iter()
        .copied()
        .chain(executors)
        .for_each(|index| _ = number(index));
    let record = |&index: &usize| {
        ResourceRecord::new(
            graph,
            &graph.resources[index],
            &graph.resources[index].waiters,
        )
    };
    (links, order.iter().map(record).collect())
}

pub fn write(verdict: &Verdict, out: &mut Output) -> Result<()> {
    let (chain, graph, diagnosis) = (verdict.chain, verdict.chain.graph, verdict.diagnosis);
    for finding in &diagnosis.findings {
        let (text, (links, resources)) = (
            FindingText { chain, finding },
            links(chain, &[], &finding.threads, &finding.resources),
        );
        out.record(&CauseRecord {
            r#type: "finding",
            kind: finding.kind.name(),
            threads: records::ids(graph, &finding.threads),
            explanation: text.explanation(),
            proven: Some(finding.proven),
            cure: cures::of_finding(graph, finding),
            stuck: records::ids(graph, &finding.behind),
            tasks: records::tasks(graph, &finding.threads),
            stuck_tasks: records::tasks(graph, &finding.behind),
            chain: links,
            resources,
        })?;
    }
    if let Some(heap) = graph.full_heap {
        out.record(&CauseRecord {
            r#type: "bottleneck",
            kind: "heap",
            threads: Vec::new(),
            explanation: heap_text(heap),
            proven: None,
            cure: cures::of_full_heap(heap),
            stuck: Vec::new(),
            tasks: Vec::new(),
            stuck_tasks: Vec::new(),
            chain: Vec::new(),
            resources: Vec::new(),
        })?;
    }
    for bottleneck in &diagnosis.bottlenecks {
        let (links, resources) = links(
            chain,
            &[bottleneck.resource, bottleneck.head],
            &bottleneck.threads,
            &[],
        );
        out.record(&CauseRecord {
            r#type: "bottleneck",
            kind: graph.resources[bottleneck.resource].kind.name(),
            threads: records::ids(graph, &bottleneck.threads),
            explanation: BottleneckText { chain, bottleneck }.explanation(),
            proven: None,
            cure: cures::of_bottleneck(graph, bottleneck),
            stuck: records::ids(graph, &bottleneck.behind),
            tasks: records::tasks(graph, &bottleneck.threads),
            stuck_tasks: records::tasks(graph, &bottleneck.behind),
            chain: links,
            resources,
        })?;
    }
    for observation in &diagnosis.observations {
        out.record(&ObservationRecord {
            kind: observation.kind.name(),
            threads: records::ids(graph, &observation.threads),
            tasks: records::tasks(graph, &observation.threads),
            explanation: finding_text::observed(graph, observation),
        })?;
    }
    for group in &diagnosis.unexplained {
        let (chain, resources) = links(chain, &[], &group[..1], &[]);
        let sample_ids = records::ids(graph, &group[..group.len().min(SAMPLES)]);
        out.record(&UnexplainedRecord {
            count: group.len(),
            sample_ids,
            chain,
            resources,
        })?;
    }
    for carriers in phrases::schedulers(graph) {
        let pool = carriers.pool.as_deref();
        out.record(&SchedulerRecord {
            address: carriers.key.object().map(AsText),
            parallelism: pool.map(|pool| pool.parallelism),
            ceiling: pool.map(|pool| pool.ceiling),
            carriers: pool.map(|pool| pool.workers),
            idle: pool.map(|pool| pool.idle),
            mounted: carriers.holders.len(),
            pinned: phrases::pinned(graph, carriers),
            queued: carriers.waiters.len(),
        })?;
    }
    out.record(&VerdictRecord {
        findings: diagnosis.findings.len(),
        threads: graph.alive(),
        tasks: graph.task_count(),
        outcome: verdict.outcome.name(),
        unexplained: verdict.unexplained,
    })
}
