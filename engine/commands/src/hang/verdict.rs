//! The verdict and its wait-for graphs, as the HTML export shows them.

use jweft_hang::ResourceKind;
use jweft_model::Reach;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::chain::{TOLD, Teller};
use super::story::Story;
use super::{why, words};
use crate::Session;
use crate::failure::Result;
use crate::style::{Palette, Plural};

/// Findings in a page, and links of a chain in its drawing. More can't be taken in at a glance.
const FINDINGS: usize = 100;
const LINKS: usize = 24;

/// The verdict, as the HTML export shows it.
#[derive(Default, Serialize)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// Findings beyond those.
    pub left_out: usize,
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

pub fn verdict(session: &Session) -> Result<Verdict> {
    let mut graph = jweft_hang::survey(session.vm(), session.threads(Reach::Alive, &|_| false)?)?;
    let found = why::diagnose(session, &mut graph)?.findings;
    let teller = Teller {
        graph: &graph,
        stacks: session.vm().stacks(),
        told: TOLD,
    };
    let stories = found
        .iter()
        .take(FINDINGS)
        .map(|finding| Story { teller, finding });
    Ok(Verdict {
        findings: stories.map(|story| draw(&story)).collect::<Result<_>>()?,
        left_out: found.len().saturating_sub(FINDINGS),
    })
}

fn draw(story: &Story) -> Result<Finding> {
    let (graph, finding) = (story.teller.graph, story.finding);
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    let mut add = |label, is_thread| {
        nodes.push(Node { label, is_thread });
        nodes.len() - 1
    };
    let (mut of_thread, mut drawn) = (FxHashMap::default(), Vec::<(usize, usize)>::new());
    let mut waits = Vec::new();
    for link in story.teller.links(&finding.threads).iter().take(LINKS) {
        let node = add(words::brief(graph, &link.threads), true);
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
                words::resource(graph, resource)
            };
            let node = add(label, false);
            let holders = resource.holders.iter().map(|holder| {
                (
                    holder,
                    if is_carriers {
                        "pinned by"
                    } else {
                        words::holding(resource)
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
    let mut text = Vec::new();
    story.write(&mut text, Palette { colour: false })?;
    Ok(Finding {
        kind: finding.kind.name(),
        proven: finding.proven,
        text: String::from_utf8_lossy(&text).into_owned(),
        nodes,
        edges,
    })
}
