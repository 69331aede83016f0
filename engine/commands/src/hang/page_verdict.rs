//! The verdict and its wait-for graphs, as the HTML export shows them.

use jweft_analysis::{Outcome, diagnose};
use jweft_model::Stacks;
use jweft_model::text::Plural;
use jweft_snapshot::{ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::bottleneck_text::BottleneckText;
use super::chain::{ChainText, USUAL_LINKS};
use super::finding_text::FindingText;
use super::phrases;
use crate::failure::Result;
use crate::palette::Palette;

/// Findings in a page, and links of a chain in its drawing. More can't be taken in at a glance.
const FINDINGS: usize = 100;
const LINKS: usize = 24;
const BOTTLENECKS: usize = 10;

/// The verdict, as the HTML export shows it.
#[derive(Default, Serialize)]
pub struct PageVerdict {
    pub findings: Vec<Finding>,
    /// Findings beyond those.
    pub left_out: usize,
    /// Whether nothing is worth a look.
    pub is_clear: bool,
    /// What `why` prints for the largest bottlenecks.
    pub bottlenecks: Vec<String>,
}

/// One finding with its part of the wait-for graph.
#[derive(Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub proven: bool,
    /// What `why` prints for it, without colour.
    pub text: String,
    /// Threads, locks and pools of carriers.
    pub nodes: Vec<Node>,
    /// From a node, to a node, and the verb between them.
    pub edges: Vec<(usize, usize, String)>,
}

#[derive(Serialize)]
pub struct Node {
    pub label: String,
    pub is_thread: bool,
}

impl PageVerdict {
    pub fn new(graph: &WaitGraph, stacks: &Stacks, is_partial: bool) -> Result<Self> {
        let diagnosis = diagnose(graph);
        let found = &diagnosis.findings;
        let chain = ChainText {
            graph,
            stacks,
            context: None,
            are_in_tasks: false,
            most_links: USUAL_LINKS,
        };
        let drawn = found
            .iter()
            .take(FINDINGS)
            .map(|finding| draw(&FindingText { chain, finding }));
        let bottlenecks = diagnosis
            .bottlenecks
            .iter()
            .take(BOTTLENECKS)
            .map(|bottleneck| {
                let mut text = Vec::new();
                BottleneckText { chain, bottleneck }.write(&mut text, Palette { colour: false })?;
                Ok(String::from_utf8_lossy(&text).into_owned())
            });
        Ok(Self {
            is_clear: diagnosis.outcome(is_partial) == Outcome::Clear,
            bottlenecks: bottlenecks.collect::<Result<_>>()?,
            findings: drawn.collect::<Result<_>>()?,
            left_out: found.len().saturating_sub(FINDINGS),
        })
    }
}

fn draw(text: &FindingText) -> Result<Finding> {
    let (graph, finding) = (text.chain.graph, text.finding);
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    let mut add = |label, is_thread| {
        nodes.push(Node { label, is_thread });
        nodes.len() - 1
    };
    let (mut of_thread, mut drawn) = (FxHashMap::default(), Vec::<(usize, usize)>::new());
    let mut waits = Vec::new();
    for link in text.chain.links(&finding.threads).iter().take(LINKS) {
        let node = add(phrases::brief(graph, &link.threads), true);
        of_thread.extend(link.threads.iter().map(|&thread| (thread, node)));
        let awaited = link
            .resource
            .into_iter()
            .chain(graph.carriers_needed(link.threads[0]));
        waits.extend(awaited.map(|resource| (Some(node), resource)));
    }
    if let Some(edge) = finding
        .behind
        .first()
        .and_then(|&thread| graph.edge(thread))
    {
        let crowd = Plural(finding.behind.len(), "other thread").to_string();
        let known = waits
            .iter()
            .map(|wait| wait.1)
            .chain(finding.resources.iter().copied());
        let resource = known
            .clone()
            .find(|&index| index == edge.resource)
            .or(known.clone().next());
        waits.extend(resource.map(|resource| (Some(add(crowd, true)), resource)));
    }
    waits.extend(finding.resources.iter().map(|&resource| (None, resource)));
    for (waiter, index) in waits {
        let known = drawn
            .iter()
            .find(|&&(resource, _)| resource == index)
            .map(|&(_, node)| node);
        let node = known.unwrap_or_else(|| {
            let resource = &graph.resources[index];
            let is_carriers = resource.kind == ResourceKind::Carriers;
            let label = if is_carriers {
                Plural(resource.holders.len(), "carrier").to_string()
            } else {
                phrases::resource(graph, resource)
            };
            let node = add(label, false);
            let holders = resource.holders.iter().map(|holder| {
                (
                    holder,
                    if is_carriers {
                        "pinned by"
                    } else {
                        phrases::holding(resource)
                    },
                )
            });
            let taker = resource.taker();
            for (thread, verb) in holders.chain(taker.iter().map(|taker| (taker, "next taker"))) {
                edges.extend(
                    of_thread
                        .get(thread)
                        .map(|&holder| (node, holder, verb.to_owned())),
                );
            }
            drawn.push((index, node));
            node
        });
        edges.extend(waiter.map(|waiter| (waiter, node, "waits for".to_owned())));
    }
    edges.sort_unstable();
    edges.dedup();
    let mut written = Vec::new();
    text.write(&mut written, Palette { colour: false })?;
    Ok(Finding {
        kind: finding.kind.name(),
        proven: finding.proven,
        text: String::from_utf8_lossy(&written).into_owned(),
        nodes,
        edges,
    })
}
