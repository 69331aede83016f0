//! From the threads that can't go on to the few that are to blame.
//!
//! Each such thread is followed, through what it waits for and who holds that, to a cause: a cycle, an ended
//! thread, a forgotten queue, a signal, or a scheduler without a free carrier.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jweft_model::PinReason;
use jweft_snapshot::{Recheck, ResourceKind, Supply, WaitGraph};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bottlenecks::bottlenecks;

use crate::finding::{Diagnosis, Finding, FindingKind, Observation, ObservationKind};
use crate::observations::observe;
use crate::progress::{Node, PerNode, Progress, Prospects, blockers, progress};
use crate::stopped::outside_causes;
use crate::unexplained::unexplained;

struct Analysis<'a> {
    graph: &'a WaitGraph,
    progress: PerNode<Progress>,
    hopes: FxHashMap<usize, Node>,
    /// Where each node's chain ends, or one node of the cycle that it runs into. Only nodes with an obstacle are here.
    causes: FxHashMap<Node, Node>,
}

/// Finds the hangs, the bottlenecks, and the waits that are neither.
pub fn diagnose(graph: &WaitGraph) -> Diagnosis {
    let mut diagnosis = find_hangs(graph);
    let mut rechecks = graph.rechecks.iter();
    diagnosis.findings.retain_mut(|finding| {
        let recheck = rechecks.next().unwrap_or(&Recheck::Proven);
        finding.proven &= *recheck == Recheck::Proven;
        *recheck != Recheck::Refuted
    });
    let mut is_told = vec![false; graph.thread_count()];
    let told = diagnosis
        .findings
        .iter()
        .flat_map(|it| it.threads.iter().chain(&it.behind));
    told.for_each(|&thread| is_told[thread] = true);
    diagnosis.bottlenecks = bottlenecks(graph, &is_told);
    diagnosis.unexplained = unexplained(graph, &is_told);
    diagnosis.heap_is_full = graph.full_heap.is_some();
    diagnosis.lacks_tasks = graph.lacks_tasks;
    diagnosis
}

fn find_hangs(graph: &WaitGraph) -> Diagnosis {
    let Prospects { progress, hopes } = progress(graph);
    let mut analysis = Analysis {
        graph,
        progress,
        hopes,
        causes: FxHashMap::default(),
    };
    let mut held_up: BTreeMap<Node, Vec<usize>> = BTreeMap::new();
    let (mut path, mut last) = (Vec::new(), None);
    for thread in 0..graph.thread_count() {
        let is_held_up = analysis.progress[Node::Thread(thread)] != Progress::Proceeds
            && (graph.edge(thread).is_some() || graph.carriers_needed(thread).is_some());
        let Some(first) = is_held_up
            .then(|| analysis.next(Node::Thread(thread)))
            .flatten()
        else {
            continue;
        };
        // Crowds wait for one thing.
        let cause = match last {
            Some((obstacle, cause)) if obstacle == first => cause,
            _ => analysis.find_cause(first, &mut path),
        };
        last = Some((first, cause));
        // A wait for a signal that may come is no hang, and there may be a million such.
        if !matches!(cause, Node::Resource(it) if graph.resources[it].supply == Supply::Signal && analysis.next(cause).is_none())
        {
            held_up.entry(cause).or_default().push(thread);
        }
    }

    let mut diagnosis = Diagnosis::default();
    let mut findings = BTreeMap::new();
    for (&cause, threads) in &held_up {
        if let Some(finding) = analysis.explain(cause, threads, &mut diagnosis.observations) {
            findings.insert(cause, finding);
        }
    }
    for (&cause, threads) in &held_up {
        let blamed = analysis
            .pinned_by(cause)
            .filter(|_| !findings.contains_key(&cause));
        if let Some(finding) = findings.get_mut(&blamed.unwrap_or(cause)) {
            let guilty = FxHashSet::from_iter(finding.threads.iter().copied());
            finding
                .behind
                .extend(threads.iter().filter(|thread| !guilty.contains(thread)));
            if let (Some(_), Node::Resource(carriers)) = (blamed, cause) {
                finding.resources.push(carriers);
            }
        }
    }
    diagnosis.findings = findings.into_values().collect();
    (diagnosis.findings.iter_mut()).for_each(|it| it.proven &= graph.is_instant);
    diagnosis.findings.sort_by_cached_key(|finding| {
        let mut resources = finding
            .resources
            .iter()
            .map(|&index| &graph.resources[index]);
        let stops_all = resources.any(|resource| resource.kind == ResourceKind::Carriers);
        (
            !finding.proven,
            !stops_all,
            Reverse(finding.behind.len()),
            finding.threads.first().map(|&it| graph.thread(it).id),
        )
    });
    diagnosis.findings.splice(..0, outside_causes(graph));
    for finding in &mut diagnosis.findings {
        let oldest = oldest(graph, &finding.behind);
        finding.behind.rotate_left(oldest);
        // An orphan has nobody to blame, so only one of its own waiters shows where the wait is.
        let is_direct = |&it: &usize| {
            (graph.edge(it)).is_some_and(|it| finding.resources.first() == Some(&it.resource))
        };
        if finding.kind == FindingKind::Orphaned
            && let Some(first) = finding.behind.iter().position(is_direct)
        {
            finding.behind.rotate_left(first);
        }
    }
    diagnosis
        .observations
        .extend(observe(graph, &diagnosis.findings));
    diagnosis
}

/// The threads that wait with a time limit in a cycle. How long those limits are decides whether it is a hang.
pub fn timed_waiters_in_cycles(graph: &WaitGraph) -> Vec<usize> {
    let is_timed = |&thread: &usize| graph.edge(thread).is_some_and(|edge| edge.timed);
    // Only a thread that others wait for can be in a cycle, and most graphs have no such thread with a time limit.
    let held = graph
        .resources
        .iter()
        .filter(|it| it.kind != ResourceKind::Carriers);
    if !held
        .flat_map(|it| it.blockers().chain(it.front))
        .any(|it| is_timed(&it))
    {
        return Vec::new();
    }
    let observations = find_hangs(graph).observations.into_iter();
    let cycles = observations.filter(|it| it.kind == ObservationKind::TimedCycle);
    cycles
        .flat_map(|cycle| cycle.threads)
        .filter(is_timed)
        .collect()
}

/// The position of the oldest of `threads`. It is told first, so that two snapshots read alike.
fn oldest(graph: &WaitGraph, threads: &[usize]) -> usize {
    (0..threads.len())
        .min_by_key(|&at| (graph.is_task(threads[at]), graph.thread(threads[at]).id))
        .unwrap_or(0)
}

impl Analysis<'_> {
    /// What a node waits for, as far as that is held up too. A chain stops at the carriers.
    fn obstacles(&self, node: Node) -> impl Iterator<Item = Node> {
        let (edge, carriers, resource) = match node {
            Node::Thread(thread) => (
                self.graph.edge(thread),
                self.graph.carriers_needed(thread),
                None,
            ),
            Node::Resource(index) => (None, None, Some(index)),
        };
        let resource =
            resource.filter(|&it| self.graph.resources[it].kind != ResourceKind::Carriers);
        // Of holders any one of which would do, the one that may yet go on is followed, and leads into no cycle.
        let hope = resource.and_then(|it| self.hopes.get(&it).copied());
        let blockers = resource
            .filter(|_| hope.is_none())
            .into_iter()
            .flat_map(|it| blockers(self.graph, it));
        let awaited = edge.map(|edge| edge.resource).into_iter().chain(carriers);
        let all = awaited.map(Node::Resource).chain(hope).chain(blockers);
        all.filter(|&next| self.progress[next] != Progress::Proceeds)
    }

    /// The worst of a node's obstacles, and the first of those.
    fn next(&self, node: Node) -> Option<Node> {
        self.obstacles(node)
            .min_by_key(|&next| Reverse(self.progress[next]))
    }

    fn find_cause(&mut self, start: Node, path: &mut Vec<Node>) -> Node {
        let mut node = start;
        // A node on the path is its own cause for now, so coming back to it names the cycle.
        let cause = loop {
            if let Some(&cause) = self.causes.get(&node) {
                break cause;
            }
            let Some(next) = self.next(node) else {
                break node;
            };
            self.causes.insert(node, node);
            path.push(node);
            node = next;
        };
        self.causes.extend(path.drain(..).map(|node| (node, cause)));
        cause
    }

    /// The cause of a node whose chain has been followed, from it or from its first obstacle.
    fn cause(&self, node: Node) -> Node {
        let known = |node| self.causes.get(&node).copied();
        known(node)
            .or_else(|| self.next(node).map(|next| known(next).unwrap_or(next)))
            .unwrap_or(node)
    }

    /// The threads that can be reached from `starts` through nodes that pass `within`, nearest first.
    fn chain(
        &self,
        starts: impl Iterator<Item = Node>,
        within: impl Fn(Node) -> bool,
    ) -> Vec<usize> {
        let mut nodes = Vec::from_iter(starts);
        let mut seen = FxHashSet::from_iter(nodes.iter().copied());
        let mut threads = Vec::new();
        let mut done = 0;
        while let Some(&node) = nodes.get(done) {
            done += 1;
            let mut writer = None;
            if let Node::Thread(thread) = node {
                threads.push(thread);
                // A reader is kept from a read-locked lock only by the writer in front of it.
                let lock = self
                    .graph
                    .edge(thread)
                    .filter(|edge| edge.shared)
                    .map(|edge| &self.graph.resources[edge.resource]);
                writer = lock
                    .filter(|lock| lock.read_locked)
                    .and_then(|lock| lock.front)
                    .map(Node::Thread);
            }
            nodes.extend(
                self.obstacles(node)
                    .chain(writer)
                    .filter(|&next| within(next) && seen.insert(next)),
            );
        }
        threads
    }

    /// For carriers that are stuck only because of another hang, that hang's cause.
    fn pinned_by(&self, cause: Node) -> Option<Node> {
        let Node::Resource(index) = cause else {
            return None;
        };
        let resource = &self.graph.resources[index];
        let is_stuck =
            resource.kind == ResourceKind::Carriers && self.progress[cause] == Progress::Stuck;
        Some(self.cause(Node::Thread(
            *resource.holders.first().filter(|_| is_stuck)?,
        )))
    }

    fn explain(
        &self,
        cause: Node,
        held_up: &[usize],
        observations: &mut Vec<Observation>,
    ) -> Option<Finding> {
        let proven = self.progress[cause] == Progress::Stuck;
        if self.next(cause).is_some() {
            let threads = self.cycle(cause);
            if let Some(kind) = self.way_out(&threads).filter(|_| !proven) {
                observations.push(Observation { kind, threads });
                return None;
            }
            return Some(Finding::new(
                FindingKind::Deadlock,
                proven,
                threads,
                Vec::new(),
            ));
        }
        match cause {
            Node::Thread(owner) => self.abandonment(owner, held_up),
            Node::Resource(index) => match &self.graph.resources[index] {
                resource if resource.kind == ResourceKind::Carriers => {
                    self.starvation(index, proven)
                }
                resource if resource.supply == Supply::Forgotten => {
                    let front = Vec::from_iter(resource.front);
                    Some(Finding::new(
                        FindingKind::LostWakeup,
                        false,
                        front,
                        vec![index],
                    ))
                }
                resource if resource.supply == Supply::Nobody => Some(Finding::new(
                    FindingKind::Orphaned,
                    false,
                    Vec::new(),
                    vec![index],
                )),
                _ => None,
            },
        }
    }

    /// Why a healthy program may have this cycle.
    fn way_out(&self, cycle: &[usize]) -> Option<ObservationKind> {
        let graph = self.graph;
        let ends_soon = |&thread: &usize| {
            graph.edge(thread).is_some_and(|edge| edge.timed) && graph.long_wait(thread).is_none()
        };
        if cycle.iter().any(|&it| graph.waits_by_unknown_rules(it)) {
            Some(ObservationKind::OpenCycle)
        } else {
            let kind = ObservationKind::TimedCycle;
            cycle.iter().any(ends_soon).then_some(kind)
        }
    }

    /// The threads of the cycle through `cause`.
    fn cycle(&self, cause: Node) -> Vec<usize> {
        let mut threads = self.chain([cause].into_iter(), |node| self.cause(node) == cause);
        let oldest = oldest(self.graph, &threads);
        threads.rotate_left(oldest);
        threads
    }

    fn abandonment(&self, owner: usize, held_up: &[usize]) -> Option<Finding> {
        let resources = &self.graph.resources;
        let edges = held_up.iter().filter_map(|&thread| self.graph.edge(thread));
        let mut left = Vec::from_iter(BTreeSet::from_iter(edges.map(|edge| edge.resource)));
        left.retain(|&lock| {
            let lock = &resources[lock];
            lock.kind.is_lock()
                && lock.supply == Supply::AllHolders
                && lock.holders.contains(&owner)
        });
        let proven = self.graph.has_ended(owner);
        (!left.is_empty())
            .then(|| Finding::new(FindingKind::AbandonedLock, proven, vec![owner], left))
    }

    fn starvation(&self, index: usize, proven: bool) -> Option<Finding> {
        let carriers = &self.graph.resources[index];
        // At the ceiling, the waits for a notify are to blame, and not the queued threads that would end them.
        let at_ceiling = self.graph.is_at_ceiling(carriers);
        let fills_pool = |node| matches!(node, Node::Resource(it) if at_ceiling && self.graph.resources[it].kind == ResourceKind::Notification);
        let threads = self.chain(carriers.holders.iter().copied().map(Node::Thread), |node| {
            (!proven || self.progress[node] == Progress::Stuck) && !fills_pool(node)
        });
        // Pinned threads wait for signals from platform threads in many healthy programs. Such a wait is
        // suspect only if it has used up every spare carrier, or holds up a class.
        let initializes = |&thread: &usize| {
            let pin = self.graph.thread(thread).pin();
            pin.is_some_and(|pin| pin.reason == PinReason::ClassInitializer)
        };
        let signals_are_suspect =
            !proven && (at_ceiling || carriers.holders.iter().any(initializes));
        let needs_a_carrier = |&thread: &usize| match self.cause(Node::Thread(thread)) {
            Node::Resource(end) => {
                end == index
                    || signals_are_suspect && self.graph.resources[end].supply == Supply::Signal
            }
            _ => false,
        };
        let may_be_released = |&thread: &usize| self.graph.waits_by_unknown_rules(thread);
        let starves = threads.iter().any(needs_a_carrier)
            && (proven || signals_are_suspect || !threads.iter().any(may_be_released));
        starves.then(|| Finding::new(FindingKind::Starvation, proven, threads, vec![index]))
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use jweft_model::Thread;
    use jweft_snapshot::{Edge, Key, Resource, Wait};

    use super::*;

    /// A synthetic graph in which thread `n` holds lock `n` and waits for lock `waits[n]`.
    fn graph(waits: &[Option<usize>]) -> WaitGraph {
        let mut graph = WaitGraph::new(Rc::new(vec![Thread::default(); waits.len()]));
        for (thread, wait) in waits.iter().enumerate() {
            let lock = Resource::new(ResourceKind::Lock, Key::Unnamed, "".into());
            graph.resources.push(Resource {
                supply: Supply::AllHolders,
                holders: vec![thread],
                ..lock
            });
            graph.waits[thread] = wait.map_or(Wait::None, |resource| {
                Wait::On(Edge {
                    resource,
                    timed: false,
                    shared: false,
                })
            });
        }
        graph.finish();
        graph
    }

    #[test]
    fn a_cycle_of_200_000_threads_needs_no_deep_recursion() {
        let waits = Vec::from_iter((1..=200_000).map(|next| Some(next % 200_000)));
        let findings = diagnose(&graph(&waits)).findings;
        assert_eq!(
            Vec::from_iter(findings.iter().map(|finding| finding.threads.len())),
            [200_000]
        );
    }

    #[test]
    fn a_chain_of_100_000_threads_is_blamed_on_its_head() {
        let waits = Vec::from_iter((1..100_000).map(Some).chain([None]));
        let diagnosis = diagnose(&graph(&waits));
        let [bottleneck] = &diagnosis.bottlenecks[..] else {
            panic!("{} bottlenecks", diagnosis.bottlenecks.len());
        };
        assert_eq!(
            (&bottleneck.threads[..], bottleneck.behind.len()),
            (&[99_999][..], 99_999)
        );
    }

    #[test]
    fn a_pool_with_one_worker_that_awaits_a_signal_is_no_deadlock() {
        // Threads 0 and 1 work for resource 0. The first waits for a task in its queue, and the second for resource 1.
        let mut graph = graph(&[Some(0), Some(1)]);
        (graph.resources[0].supply, graph.resources[0].holders) = (Supply::AnyHolder, vec![0, 1]);
        (graph.resources[1].supply, graph.resources[1].holders) = (Supply::Signal, Vec::new());
        assert!(diagnose(&graph).findings.is_empty());
        (graph.resources[1].supply, graph.resources[1].behind) = (Supply::AllHolders, Some(0));
        assert_eq!(
            Vec::from_iter(
                diagnose(&graph)
                    .findings
                    .iter()
                    .map(|it| (it.proven, it.threads.len()))
            ),
            [(true, 2)]
        );
    }

    #[test]
    fn in_every_graph_of_five_threads_exactly_those_on_a_cycle_are_blamed() {
        for code in 0..6_usize.pow(5) {
            let waits = Vec::from_iter(
                (0..5).map(|thread| (code / 6_usize.pow(thread) % 6).checked_sub(1)),
            );
            let chain =
                |thread: usize| std::iter::successors(waits[thread], |&next| waits[next]).take(5);
            let on_cycle = |thread: usize| chain(thread).any(|next| next == thread);
            let findings = diagnose(&graph(&waits)).findings;
            let sorted = |part: fn(&Finding) -> &Vec<usize>| {
                let mut threads = Vec::from_iter(findings.iter().flat_map(part).copied());
                threads.sort_unstable();
                threads
            };
            assert_eq!(
                sorted(|finding| &finding.threads),
                Vec::from_iter((0..5).filter(|&thread| on_cycle(thread)))
            );
            let behind = (0..5).filter(|&thread| !on_cycle(thread) && chain(thread).any(on_cycle));
            assert_eq!(
                sorted(|finding| &finding.behind),
                Vec::from_iter(behind),
                "{waits:?}"
            );
        }
    }
}
