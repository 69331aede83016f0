//! A paragraph's part of the wait-for graph.

use jweft_model::frames;
use jweft_model::text::Count;
use jweft_snapshot::{ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::executors::Executors;
use super::links::{Cast, Link, Targets};
use crate::hang::chain::ChainText;
use crate::hang::phrases::{self, agree};
use crate::page::Numbering;

/// Links of a chain that are drawn. A longer one would seem to end where the drawing does, so it gets none.
const MOST_DRAWN: usize = 12;

#[derive(Default, Serialize)]
pub struct Drawing {
    nodes: Vec<Node>,
    /// From a node, to a node, and the verb between them.
    edges: Vec<(usize, usize, &'static str)>,
    /// The threads that are held up by way of something that is not drawn.
    further_behind: Option<String>,
}

#[derive(Serialize)]
struct Node {
    /// "resource", "threads" or "crowd".
    kind: &'static str,
    label: String,
    place: Option<String>,
    link: Link,
}

impl Drawing {
    /// The resources are the first nodes, in the order of their numbers.
    pub fn new(
        chain: ChainText,
        executors: &Executors,
        cast: &Cast,
        card: usize,
        targets: &mut Targets,
    ) -> Option<Self> {
        let ([(role, threads), (crowd_role, behind)], true) = (&cast.roles[..], cast.is_chain)
        else {
            return None;
        };
        let (graph, links) = (chain.graph, chain.links(threads));
        let awaited = links.iter().flat_map(|it| {
            it.resource
                .into_iter()
                .chain(graph.carriers_needed(it.threads[0]))
        });
        let mut resources = Numbering::default();
        for index in cast.resources.iter().copied().chain(awaited) {
            resources.number(index);
            graph.resources[index].behind.map(|it| resources.number(it));
        }
        if resources.values.is_empty() || links.len() > MOST_DRAWN {
            return None;
        }
        let mut drawing = Self::default();
        for &index in &resources.values {
            let resource = &graph.resources[index];
            let label = match resource.kind {
                ResourceKind::Carriers => format!(
                    "a carrier, with {} in use",
                    Count(resource.holders.len() as u64)
                ),
                _ => phrases::with_figures(graph, resource),
            };
            drawing.add("resource", label, None, targets.resource(index));
        }
        let of_role = |role, resource| Link {
            card: Some(card),
            role: Some(role),
            resource,
            thread: None,
        };
        let mut node_of = FxHashMap::default();
        for link in &links {
            let (first, count) = (link.threads[0], link.threads.len());
            let place = crate::thread_place::place(chain.stacks, graph.thread(first));
            let node = drawing.add(
                "threads",
                phrases::brief(graph, &link.threads),
                place.map(|it| frames::Text(chain.stacks, it).to_string()),
                if count == 1 {
                    targets.thread(first)
                } else {
                    of_role(role, None)
                },
            );
            node_of.extend(link.threads.iter().map(|&thread| (thread, node)));
            let is_one = link
                .threads
                .iter()
                .all(|&it| graph.edge(it).map(|it| it.resource) == link.resource);
            let verb = if is_one {
                agree(count, "waits for", "wait for")
            } else {
                "each wait for one like"
            };
            let waits = [
                (link.resource, verb),
                (graph.carriers_needed(first), "will then need"),
            ];
            for (resource, verb) in waits {
                drawing.edges.extend(
                    resource
                        .and_then(|it| resources.get(&it))
                        .map(|to| (node, to, verb)),
                );
            }
        }
        for (node, &index) in resources.values.iter().enumerate() {
            let resource = &graph.resources[index];
            let verb = match resource.kind {
                ResourceKind::Carriers => "taken by",
                ResourceKind::Executor => "its workers",
                _ => phrases::holding(resource),
            };
            let holders = resource.holders.iter().map(|&it| (it, verb));
            for (thread, verb) in
                holders.chain(resource.taker().map(|it| (it, "next to be taken by")))
            {
                drawing
                    .edges
                    .extend(node_of.get(&thread).map(|&to| (node, to, verb)));
            }
            let executor = resource.behind.and_then(|it| resources.get(&it));
            drawing
                .edges
                .extend(executor.map(|to| (node, to, "needs a worker of")));
        }
        if let Some((first, last)) = cast.leads_to {
            drawing.edges.push((
                resources.number(first),
                resources.number(last),
                "leads, through other waits, to",
            ));
        }
        let (crowds, rest) = crowds(graph, executors, behind, &resources);
        drawing.further_behind = (!rest.is_empty()).then(|| phrases::crowd(graph, &rest, ""));
        for ((to, is_direct), crowd) in crowds {
            let count = crowd.len();
            let link = of_role(crowd_role, targets.resource(resources.values[to]).resource);
            let node = drawing.add("crowd", phrases::crowd(graph, &crowd, ""), None, link);
            let verb = match is_direct {
                true => agree(count, "waits for", "wait for"),
                false => agree(count, "waits for a task of", "wait for tasks of"),
            };
            drawing.edges.push((node, to, verb));
        }
        drawing.edges.sort_unstable();
        drawing.edges.dedup();
        (!drawing.edges.is_empty()).then_some(drawing)
    }

    fn add(
        &mut self,
        kind: &'static str,
        label: String,
        place: Option<String>,
        link: Link,
    ) -> usize {
        self.nodes.push(Node {
            kind,
            label,
            place,
            link,
        });
        self.nodes.len() - 1
    }
}

/// A resource that is drawn, whether they wait for it or only for a task of it, and the threads.
type Crowd = ((usize, bool), Vec<usize>);

/// The threads by what they wait for, the most first; and those that wait for nothing that is drawn.
fn crowds(
    graph: &WaitGraph,
    executors: &Executors,
    threads: &[usize],
    drawn: &Numbering<usize>,
) -> (Vec<Crowd>, Vec<usize>) {
    let (mut crowds, mut rest) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
    for &thread in threads {
        let key = graph.edge(thread).and_then(|edge| {
            let executor = || Some((drawn.get(&executors.behind(graph, edge.resource)?)?, false));
            (drawn.get(&edge.resource).map(|it| (it, true))).or_else(executor)
        });
        key.map_or(&mut rest, |key| crowds.entry(key).or_default())
            .push(thread);
    }
    let mut crowds = Vec::from_iter(crowds);
    crowds.sort_by_key(|(key, crowd)| (std::cmp::Reverse(crowd.len()), *key));
    (crowds, rest)
}
