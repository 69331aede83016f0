//! Threads that wait behind others that may yet move.
//!
//! Each waiter is followed from resource to holder until a holder waits for nothing that threads hold. All that come to
//! the same last resource make one bottleneck.

use std::cmp::Reverse;

use jweft_model::StackId;
use jweft_snapshot::{Resource, ResourceKind, Supply, WaitGraph};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::finding::Bottleneck;
use crate::unexplained::is_unexplained;

/// The holders of one resource among which the most common wait is sought.
const SAMPLE: usize = 256;
const UNSEEN: u32 = u32::MAX;

/// What bottlenecks are told as one.
#[derive(PartialEq, Eq, Hash)]
enum Likeness {
    Resource(usize),
    /// The locks of one thread, and its end.
    Holder(usize),
    /// Waits for the work of other threads, which have one stack and wait for one thing outside the process.
    Work(ResourceKind, Option<StackId>, Option<usize>),
}

struct Chains<'a> {
    graph: &'a WaitGraph,
    /// The last resource of each resource's chain.
    heads: Vec<u32>,
    path: Vec<usize>,
    /// The executor of each busy worker, where tasks are queued for it.
    backlogged: FxHashMap<usize, usize>,
    /// The threads that alone hold a lock that others want.
    lock_holders: FxHashSet<usize>,
}

/// Whether threads or tasks wait for the threads that hold it.
fn is_held(resource: &Resource) -> bool {
    match resource.kind {
        ResourceKind::Carriers => resource.is_exhausted(),
        ResourceKind::Executor => resource.supply != Supply::Free,
        _ => !resource.holders.is_empty() || resource.taker().is_some(),
    }
}

/// Whether waiting for it holds threads up, although no thread is known to hold it.
fn is_scarce(resource: &Resource) -> bool {
    resource.supply != Supply::Free && !is_unexplained(resource)
}

/// Whether it is the end or the result of coroutines. Parents wait for their children all the time, and that holds
/// nothing up unless the chain passes through something scarce.
fn is_end_of_tasks(graph: &WaitGraph, resource: &Resource) -> bool {
    let is_end = matches!(
        resource.kind,
        ResourceKind::Join | ResourceKind::Subtasks | ResourceKind::Future
    );
    // Threads come before tasks among the waiters.
    is_end
        && (resource.is_of_coroutines()
            || resource
                .waiters
                .first()
                .is_some_and(|&it| graph.is_task(it)))
}

fn holders(resource: &Resource) -> impl Iterator<Item = usize> + '_ {
    resource
        .holders
        .iter()
        .copied()
        .chain(resource.taker().filter(|_| resource.holders.is_empty()))
}

impl Chains<'_> {
    /// The resource itself, or the executor that it is behind. `None` if nothing holds its waiters up.
    fn gate(&self, index: usize) -> Option<usize> {
        let resource = &self.graph.resources[index];
        // Those whose tasks have a worker wait for the same slow work as those whose tasks are queued.
        if let (ResourceKind::Future, [runner]) = (resource.kind, &resource.holders[..])
            && let Some(&executor) = self.backlogged.get(runner)
        {
            return Some(executor);
        }
        match resource
            .behind
            .filter(|&it| resource.holders.is_empty() && is_held(&self.graph.resources[it]))
        {
            None => (is_held(resource) || is_scarce(resource)).then_some(index),
            executor => executor,
        }
    }

    /// The held resource that most of a resource's holders wait for, if they do.
    fn next(&self, index: usize) -> Option<usize> {
        let gate_of = |thread: usize| {
            let gate = self.gate(self.graph.edge(thread)?.resource)?;
            Some(gate).filter(|&it| it != index && !self.graph.resources[it].kind.is_outside())
        };
        let resource = &self.graph.resources[index];
        // What the threads on the carriers wait for is told with them, and leads back to the carriers.
        if resource.kind == ResourceKind::Carriers {
            return None;
        }
        if resource.holders.len() <= 1 {
            return holders(resource).next().and_then(gate_of);
        }
        let mut gates = Vec::from_iter(holders(resource).take(SAMPLE).map(gate_of));
        gates.sort_unstable();
        gates
            .chunk_by(|a, b| a == b)
            .max_by_key(|alike| alike.len())?[0]
    }

    fn head(&mut self, start: usize) -> usize {
        let mut at = start;
        // A resource on the path is its own head for now, which ends a cycle.
        while self.heads[at] == UNSEEN {
            self.heads[at] = at as u32;
            self.path.push(at);
            at = self.next(at).unwrap_or(at);
        }
        let head = self.heads[at];
        self.path.drain(..).for_each(|it| self.heads[it] = head);
        head as usize
    }

    fn likeness(&self, head: usize) -> Likeness {
        let resource = &self.graph.resources[head];
        match (resource.kind, &resource.holders[..]) {
            (kind, &[only])
                if kind != ResourceKind::Executor && self.lock_holders.contains(&only) =>
            {
                Likeness::Holder(only)
            }
            (
                ResourceKind::Future
                | ResourceKind::Join
                | ResourceKind::Subtasks
                | ResourceKind::Latch,
                &[first, ..],
            ) => {
                let outside = self.graph.edge(first).map(|edge| edge.resource);
                let outside = outside.filter(|&it| self.graph.resources[it].kind.is_outside());
                Likeness::Work(resource.kind, self.graph.thread(first).stack, outside)
            }
            _ => Likeness::Resource(head),
        }
    }
}

/// The bottlenecks among the threads that no finding has told of.
pub fn bottlenecks(graph: &WaitGraph, is_told: &[bool]) -> Vec<Bottleneck> {
    let mut chains = Chains {
        graph,
        heads: vec![UNSEEN; graph.resources.len()],
        path: Vec::new(),
        backlogged: FxHashMap::default(),
        lock_holders: FxHashSet::default(),
    };
    for (index, resource) in graph.resources.iter().enumerate() {
        match resource.holders[..] {
            [only] if resource.kind.is_lock() => _ = chains.lock_holders.insert(only),
            ref workers
                if resource.kind == ResourceKind::Executor
                    && is_held(resource)
                    && resource.facts().queued > Some(0) =>
            {
                chains
                    .backlogged
                    .extend(workers.iter().map(|&worker| (worker, index)));
            }
            _ => {}
        }
    }
    let (mut found, mut positions) = (Vec::<(Bottleneck, usize)>::new(), FxHashMap::default());
    // The waiters of each gate, those of the futures behind an executor included.
    let mut crowds = vec![0_u32; graph.resources.len()];
    let is_waiting = |&&thread: &&usize| !is_told[thread] && graph.edge(thread).is_some();
    for (index, resource) in graph.resources.iter().enumerate() {
        if let Some(gate) = chains.gate(index) {
            crowds[gate] += resource.waiters.iter().filter(is_waiting).count() as u32;
        }
    }
    let mut is_entered = vec![false; graph.resources.len()];
    for (index, resource) in graph.resources.iter().enumerate() {
        let Some(gate) = chains.gate(index) else {
            continue;
        };
        // Queued tasks are held up too, and so is the VM.
        let has_backlog = resource.kind == ResourceKind::Safepoint
            || resource.kind == ResourceKind::Executor && resource.facts().queued > Some(0);
        let is_explained =
            !resource.holders.is_empty() && resource.holders.iter().all(|&it| is_told[it]);
        if !resource.waiters.iter().any(|it| is_waiting(&it)) && (!has_backlog || is_explained) {
            continue;
        }
        let head = chains.head(gate);
        if is_end_of_tasks(graph, resource) && is_end_of_tasks(graph, &graph.resources[head]) {
            continue;
        }
        let position = *positions.entry(chains.likeness(head)).or_insert_with(|| {
            found.push((
                Bottleneck {
                    resource: gate,
                    head,
                    threads: Vec::new(),
                    behind: Vec::new(),
                    alike: 0,
                },
                0,
            ));
            found.len() - 1
        });
        let (bottleneck, tasks) = &mut found[position];
        if !std::mem::replace(&mut is_entered[head], true) {
            bottleneck.alike += 1;
            bottleneck.threads.extend(holders(&graph.resources[head]));
        }
        if has_backlog {
            *tasks += resource.facts().queued.unwrap_or(0);
        }
        if (crowds[gate], gate == head)
            > (
                crowds[bottleneck.resource],
                bottleneck.resource == bottleneck.head,
            )
        {
            (bottleneck.resource, bottleneck.head) = (gate, head);
        }
        bottleneck
            .behind
            .extend(resource.waiters.iter().filter(is_waiting));
    }
    finish(graph, &chains, found)
}

/// Tells each thread once, and ranks the bottlenecks.
fn finish(
    graph: &WaitGraph,
    chains: &Chains,
    mut found: Vec<(Bottleneck, usize)>,
) -> Vec<Bottleneck> {
    // A cycle has no last resource, so the one that the most wait for stands for it.
    for (bottleneck, _) in found
        .iter_mut()
        .filter(|it| chains.next(it.0.head).is_some())
    {
        bottleneck.head = bottleneck.resource;
        bottleneck.threads = holders(&graph.resources[bottleneck.head]).collect();
    }
    // Where nobody is known to hold the last resource, the chain ends at the holders that wait for it.
    let is_headless = |it: &Bottleneck| it.threads.is_empty() && it.head != it.resource;
    if found.iter().any(|it| is_headless(&it.0)) {
        let held = graph
            .resources
            .iter()
            .filter(|it| it.kind != ResourceKind::Carriers);
        let held = held.filter(|it| !it.waiters.is_empty() || it.facts().queued > Some(0));
        let holds = FxHashSet::from_iter(held.flat_map(holders));
        for (bottleneck, _) in found.iter_mut().filter(|it| is_headless(&it.0)) {
            let waiters = graph.resources[bottleneck.head].waiters.iter();
            bottleneck
                .threads
                .extend(waiters.filter(|it| holds.contains(it)));
        }
    }
    let roots = FxHashSet::from_iter(found.iter().flat_map(|(it, _)| it.threads.iter().copied()));
    for (bottleneck, _) in &mut found {
        let id = |&thread: &usize| graph.thread(thread).id;
        bottleneck.threads.sort_by_key(|it| (id(it), *it));
        bottleneck.threads.dedup();
        if graph.resources[bottleneck.resource].kind.is_outside() {
            // Those who hold something while they wait for input are told with that.
            if !bottleneck.behind.iter().all(|it| roots.contains(it)) {
                bottleneck.threads = std::mem::take(&mut bottleneck.behind);
                bottleneck.threads.sort_by_key(id);
            }
            bottleneck.behind.clear();
            continue;
        }
        let own = FxHashSet::from_iter(bottleneck.threads.iter().copied());
        bottleneck.behind.retain(|it| !own.contains(it));
        let is_direct = |thread: usize| {
            graph.edge(thread).and_then(|it| chains.gate(it.resource)) == Some(bottleneck.resource)
        };
        let behind = bottleneck.behind.iter().enumerate();
        if let Some((first, _)) = behind.min_by_key(|&(_, it)| (!is_direct(*it), id(it))) {
            bottleneck.behind.swap(0, first);
        }
    }
    found.retain(|(it, _)| it.threads.len() + it.behind.len() > 0);
    found.sort_by_cached_key(|(it, tasks)| {
        let resource = &graph.resources[it.head];
        // Nothing else moves while the VM stands still.
        let stops_all = matches!(
            resource.kind,
            ResourceKind::Safepoint | ResourceKind::CriticalRegion
        );
        let held_up = it.behind.len()
            + if resource.kind.is_outside() {
                it.threads.len()
            } else {
                0
            };
        (
            !stops_all,
            Reverse((held_up + usize::from(*tasks > 0), *tasks, it.behind.len())),
            it.resource,
        )
    });
    found
        .into_iter()
        .map(|(bottleneck, _)| bottleneck)
        .collect()
}
