//! Which threads can ever go on.
//!
//! Progress spreads from the threads that wait for nothing to the resources that they hold, and on to those
//! resources' waiters. That is done three times. Trusting that every signal comes, every time limit helps and every
//! guess at a holder is wrong leaves the threads that are provably stuck. Trusting only the signals leaves the doubtful
//! too, and trusting nothing leaves all that depend on a signal.

use jweft_snapshot::{Edge, ResourceKind, Supply, WaitGraph};
use rustc_hash::{FxHashMap, FxHashSet};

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
    /// It needs a signal from a thread that nothing names.
    Hopeful,
    /// It needs a time limit to pass, or a guess at a holder to be wrong.
    Doubtful,
    /// Nothing short of an interrupt or a cancellation frees it.
    Stuck,
}

/// How far each node can go on.
pub struct Prospects {
    pub progress: PerNode<Progress>,
    /// For a resource that any one holder can free, the one through which hope reached it.
    pub hopes: FxHashMap<usize, Node>,
}

/// The threads, and the executor, that a resource's waiters depend on.
pub fn blockers(graph: &WaitGraph, resource: usize) -> impl Iterator<Item = Node> + '_ {
    let resource = &graph.resources[resource];
    let behind = resource
        .behind
        .filter(|_| matches!(resource.supply, Supply::AllHolders | Supply::LikelyHolder));
    resource
        .blockers()
        .map(Node::Thread)
        .chain(behind.map(Node::Resource))
}

pub fn progress(graph: &WaitGraph) -> Prospects {
    let mut blocked_by: FxHashMap<Node, Vec<usize>> = FxHashMap::default();
    for index in 0..graph.resources.len() {
        blockers(graph, index).for_each(|node| blocked_by.entry(node).or_default().push(index));
    }
    let mut prospects = Prospects {
        progress: PerNode::new(graph, Progress::Stuck),
        hopes: FxHashMap::default(),
    };
    // A thread that nobody waits for passes nothing on, so it can be judged last, by its resource.
    let holders = blocked_by.keys().filter_map(|node| match node {
        Node::Thread(thread) => Some(*thread),
        Node::Resource(_) => None,
    });
    let mut holders = Vec::from_iter(FxHashSet::from_iter(
        holders.chain(graph.unmounted.keys().copied()),
    ));
    holders.sort_unstable();
    let at_ceiling = graph
        .resources
        .iter()
        .any(|resource| graph.is_at_ceiling(resource));
    let levels = [Progress::Doubtful, Progress::Hopeful, Progress::Proceeds];
    for level in levels {
        Spread {
            graph,
            level,
            at_ceiling,
        }
        .run(&blocked_by, &holders, &mut prospects);
    }
    let mut holders = holders.into_iter().peekable();
    for thread in 0..graph.thread_count() {
        if holders.next_if_eq(&thread).is_none() {
            let awaited = graph
                .edge(thread)
                .map(|edge| prospects.progress[Node::Resource(edge.resource)]);
            let own = levels.into_iter().rev().find(|&level| {
                Spread {
                    graph,
                    level,
                    at_ceiling,
                }
                .runs(thread)
            });
            prospects.progress[Node::Thread(thread)] = own
                .into_iter()
                .chain(awaited)
                .min()
                .unwrap_or(Progress::Stuck);
        }
    }
    prospects
}

/// Whether each thread goes on if the signals come that anybody could give, or if its own time limit passes.
pub fn may_go_on(graph: &WaitGraph) -> Vec<bool> {
    let threads = progress(graph).progress.threads.into_iter().enumerate();
    let is_timed = |thread| graph.edge(thread).is_some_and(|edge| edge.timed);
    Vec::from_iter(threads.map(|(thread, it)| it <= Progress::Hopeful || is_timed(thread)))
}

/// One pass, which gives `level` to every node that progress reaches.
#[derive(Clone, Copy)]
struct Spread<'a> {
    graph: &'a WaitGraph,
    level: Progress,
    at_ceiling: bool,
}

impl Spread<'_> {
    fn ends_by_itself(self, thread: usize, edge: Edge) -> bool {
        let resource = &self.graph.resources[edge.resource];
        // Polling for a signal is ordinary life, unless it is what has used up every spare carrier.
        let fills_pool = self.at_ceiling
            && resource.kind == ResourceKind::Notification
            && self.graph.thread(thread).carrier().is_some();
        let polls = matches!(
            resource.supply,
            Supply::Signal | Supply::NominalHolder | Supply::Forgotten | Supply::Nobody
        );
        edge.timed && (self.level == Progress::Doubtful || polls && !fills_pool)
    }

    /// Whether a thread goes on without the help of another.
    fn runs(self, thread: usize) -> bool {
        match self.graph.edge(thread) {
            Some(edge) => self.ends_by_itself(thread, edge),
            None => {
                !self.graph.has_ended(thread)
                    && (self.level != Progress::Proceeds || !self.graph.is_idle(thread))
            }
        }
    }

    /// How many of a resource's blockers must go on before it does.
    fn needed(self, index: usize) -> usize {
        let (graph, resource) = (self.graph, &self.graph.resources[index]);
        let is_timed = |thread| graph.edge(thread).is_some_and(|edge| edge.timed);
        let taker = resource.taker().iter().count();
        match (resource.supply, self.level) {
            (
                Supply::Signal
                | Supply::LikelyHolder
                | Supply::NominalHolder
                | Supply::Forgotten
                | Supply::Nobody,
                Progress::Doubtful,
            )
            | (Supply::Signal, Progress::Hopeful) => taker,
            (Supply::NominalHolder, Progress::Hopeful) => blockers(graph, index).count(),
            (Supply::Signal | Supply::NominalHolder | Supply::Forgotten | Supply::Nobody, _) => {
                usize::MAX
            }
            // The readers behind a writer go on when that gives up.
            (_, Progress::Doubtful)
                if resource.read_locked && resource.front.is_some_and(is_timed) =>
            {
                0
            }
            (Supply::AnyHolder | Supply::LikelyHolder, _) => 1,
            _ => blockers(graph, index).count(),
        }
    }

    fn run(
        self,
        blocked_by: &FxHashMap<Node, Vec<usize>>,
        holders: &[usize],
        prospects: &mut Prospects,
    ) {
        let (graph, level, progress) = (self.graph, self.level, &mut prospects.progress);
        let mut needed = Vec::from_iter((0..graph.resources.len()).map(|index| self.needed(index)));
        let mut waiting: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for &thread in holders {
            graph
                .edge(thread)
                .into_iter()
                .for_each(|edge| waiting.entry(edge.resource).or_default().push(thread));
        }
        let free = (0..needed.len())
            .filter(|&resource| needed[resource] == 0)
            .map(Node::Resource);
        let running = holders.iter().copied().filter(|&thread| self.runs(thread));
        let mut pending = Vec::from_iter(free.chain(running.map(Node::Thread)));
        while let Some(node) = pending.pop() {
            if let Node::Thread(thread) = node
                && let Some(carriers) = graph.carriers_needed(thread)
                && progress[Node::Resource(carriers)] != level
            {
                waiting.entry(carriers).or_default().push(thread);
                continue;
            }
            if std::mem::replace(&mut progress[node], level) == level {
                continue;
            }
            if let Node::Resource(resource) = node {
                pending.extend(
                    waiting
                        .remove(&resource)
                        .into_iter()
                        .flatten()
                        .map(Node::Thread),
                );
            }
            for &resource in blocked_by.get(&node).into_iter().flatten() {
                if needed[resource] == 1 {
                    pending.push(Node::Resource(resource));
                    let takes_any = matches!(
                        graph.resources[resource].supply,
                        Supply::AnyHolder | Supply::LikelyHolder
                    );
                    if level == Progress::Hopeful && takes_any {
                        prospects.hopes.insert(resource, node);
                    }
                }
                needed[resource] = needed[resource].saturating_sub(1);
            }
        }
    }
}
