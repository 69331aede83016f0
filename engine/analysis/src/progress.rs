//! Which threads can ever go on.
//!
//! Progress spreads from the threads that wait for nothing to the resources that they hold, and on to those
//! resources' waiters. That is done twice: once trusting that every signal comes and every time limit helps,
//! which leaves the threads that are provably stuck, and once trusting neither, which leaves the doubtful too.

use jweft_snapshot::{Edge, ResourceKind, Supply, WaitGraph};
use rustc_hash::FxHashMap;

/// A thread or a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Thread(usize),
    Resource(usize),
}

/// A value for every node of a graph.
pub struct PerNode<T> {
    threads: Vec<T>,
    resources: Vec<T>,
}

impl<T: Clone> PerNode<T> {
    pub fn new(graph: &WaitGraph, value: T) -> Self {
        Self {
            threads: vec![value.clone(); graph.thread_count()],
            resources: vec![value; graph.resources.len()],
        }
    }
}

impl<T> std::ops::Index<Node> for PerNode<T> {
    type Output = T;

    fn index(&self, node: Node) -> &T {
        match node {
            Node::Thread(index) => &self.threads[index],
            Node::Resource(index) => &self.resources[index],
        }
    }
}

impl<T> std::ops::IndexMut<Node> for PerNode<T> {
    fn index_mut(&mut self, node: Node) -> &mut T {
        match node {
            Node::Thread(index) => &mut self.threads[index],
            Node::Resource(index) => &mut self.resources[index],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// It goes on whatever else happens.
    Proceeds,
    /// It needs a signal from a thread that nothing names, or a time limit to pass.
    Doubtful,
    /// Nothing short of an interrupt or a cancellation frees it.
    Stuck,
}

pub fn progress(graph: &WaitGraph) -> PerNode<Progress> {
    let mut blocked_by: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (index, resource) in graph.resources.iter().enumerate() {
        resource
            .blockers()
            .for_each(|thread| blocked_by.entry(thread).or_default().push(index));
    }
    let mut progress = PerNode::new(graph, Progress::Stuck);
    spread(graph, &blocked_by, Progress::Doubtful, &mut progress);
    spread(graph, &blocked_by, Progress::Proceeds, &mut progress);
    progress
}

/// Gives `level` to every node that progress reaches.
fn spread(
    graph: &WaitGraph,
    blocked_by: &FxHashMap<usize, Vec<usize>>,
    level: Progress,
    progress: &mut PerNode<Progress>,
) {
    let trusting = level == Progress::Doubtful;
    let at_ceiling = graph
        .resources
        .iter()
        .any(|resource| graph.is_at_ceiling(resource));
    let is_unsure = |supply| {
        matches!(
            supply,
            Supply::Signal | Supply::LikelyHolder | Supply::NominalHolder | Supply::Forgotten
        )
    };
    let ends_by_itself = |thread: usize, edge: Edge| {
        let resource = &graph.resources[edge.resource];
        // Polling for a signal is ordinary life, unless it is what has used up every spare carrier.
        let fills_pool = at_ceiling
            && resource.kind == ResourceKind::Notification
            && graph.thread(thread).carrier().is_some();
        edge.timed && (trusting || is_unsure(resource.supply) && !fills_pool)
    };
    let is_timed = |thread| graph.edge(thread).is_some_and(|edge| edge.timed);
    let mut needed = Vec::from_iter(
        graph
            .resources
            .iter()
            .map(|resource| match resource.supply {
                supply if is_unsure(supply) => {
                    if trusting {
                        resource.taker().iter().count()
                    } else {
                        usize::MAX
                    }
                }
                // The readers behind a writer go on when that gives up.
                _ if trusting && resource.read_locked && resource.front.is_some_and(is_timed) => 0,
                Supply::AnyHolder => 1,
                _ => resource.blockers().count(),
            }),
    );
    let free = (0..needed.len())
        .filter(|&resource| needed[resource] == 0)
        .map(Node::Resource);
    let running = (0..graph.thread_count()).filter(|&thread| match graph.edge(thread) {
        Some(edge) => ends_by_itself(thread, edge),
        None => !graph.has_ended(thread) && (trusting || !graph.is_idle(thread)),
    });
    let mut pending = Vec::from_iter(free.chain(running.map(Node::Thread)));
    let mut without_carrier: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    while let Some(node) = pending.pop() {
        if let Node::Thread(thread) = node
            && let Some(carriers) = graph.carriers_needed(thread)
            && progress[Node::Resource(carriers)] != level
        {
            without_carrier.entry(carriers).or_default().push(thread);
            continue;
        }
        if std::mem::replace(&mut progress[node], level) == level {
            continue;
        }
        match node {
            Node::Resource(resource) => {
                let waiters = graph.resources[resource].waiters.iter().copied();
                let woken = without_carrier.remove(&resource).unwrap_or_default();
                pending.extend(waiters.chain(woken).map(Node::Thread));
            }
            Node::Thread(thread) => {
                for &resource in blocked_by.get(&thread).into_iter().flatten() {
                    needed[resource] = needed[resource].saturating_sub(1);
                    if needed[resource] == 0 {
                        pending.push(Node::Resource(resource));
                    }
                }
            }
        }
    }
}
