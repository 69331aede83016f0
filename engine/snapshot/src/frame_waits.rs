//! Enters into a graph the waits that frames alone tell: idleness, sleeps, and input that nothing else has named.

use jweft_model::{Stacks, State, memo};
use rustc_hash::FxHashMap;

use crate::{Action, Edge, Key, KnownWait, Resource, ResourceKind, Supply, Wait, WaitGraph};

/// Something outside the process, with its name if it has one.
type Input = (ResourceKind, Option<&'static str>);

/// What each stack tells, for a thread that waits and for one that runs.
struct Judge<'a> {
    stacks: &'a Stacks,
    of_waiting: Vec<Option<Option<KnownWait>>>,
    of_running: Vec<Option<Option<KnownWait>>>,
}

impl Judge<'_> {
    fn known(&mut self, graph: &WaitGraph, thread: usize) -> Option<KnownWait> {
        let (stacks, stack) = (self.stacks, graph.thread(thread).stack?);
        match graph.waits[thread] {
            Wait::None | Wait::Idle(_) => *memo(&mut self.of_running, stack.index(), || {
                KnownWait::of_running(stacks, stack)
            }),
            Wait::On(_) | Wait::Unknown => *memo(&mut self.of_waiting, stack.index(), || {
                KnownWait::of_waiting(stacks, stack)
            }),
            Wait::Outside => None,
        }
    }

    /// The holders of the locks that others want, each with whether a frame holds one. Threads that take turns to accept
    /// clients want nothing of one another.
    fn wanted_holders(&mut self, graph: &WaitGraph) -> FxHashMap<usize, bool> {
        let mut is_wanted = vec![false; graph.resources.len()];
        for thread in 0..graph.thread_count() {
            if let Some(Edge { resource, .. }) = graph.edge(thread)
                && !is_wanted[resource]
                && graph.resources[resource].kind.is_lock()
            {
                is_wanted[resource] = self.known(graph, thread) != Some(KnownWait::Clients);
            }
        }
        let mut holders = FxHashMap::default();
        for (lock, _) in graph.resources.iter().zip(is_wanted).filter(|it| it.1) {
            for &holder in &lock.holders {
                *holders.entry(holder).or_default() |=
                    matches!(lock.kind, ResourceKind::Monitor | ResourceKind::ClassInit);
            }
        }
        holders
    }
}

impl WaitGraph {
    /// Tells the idle waits, the sleeps and the unnamed input by their frames. The locks must have their holders.
    pub fn judge_by_frames(&mut self, stacks: &Stacks) {
        let mut judge = Judge {
            stacks,
            of_waiting: Vec::new(),
            of_running: Vec::new(),
        };
        let (holders, mut inputs) = (judge.wanted_holders(self), FxHashMap::default());
        for thread in 0..self.waits.len() {
            let Some(known) = judge.known(self, thread) else {
                continue;
            };
            let (wait, holds) = (self.waits[thread], holders.get(&thread).copied());
            let resource = wait.edge().map(|edge| edge.resource);
            // A worker that has been woken may wait for its queue's lock, or for a carrier.
            let is_idle_in = |it: usize| match self.resources[it].kind {
                ResourceKind::Carriers => false,
                ResourceKind::Semaphore => true,
                kind => !kind.is_lock() || known == KnownWait::Clients,
            };
            // Only a pool's worker can have left a lock behind. Any other holder will release it when it goes on.
            let input: Input = match (known, wait, holds) {
                (KnownWait::InputOutput(ResourceKind::File), Wait::Idle(_), Some(_)) => {
                    (ResourceKind::File, Some("standard input"))
                }
                (_, Wait::Idle(_), _) => continue,
                (KnownWait::Clients, _, Some(_)) if resource.is_none() => {
                    (ResourceKind::Socket, Some("any client"))
                }
                (KnownWait::Clients, _, None) | (KnownWait::Work, _, None | Some(false))
                    if resource.is_none_or(is_idle_in) =>
                {
                    self.has_listener |= known == KnownWait::Clients;
                    self.waits[thread] = Wait::Idle(resource.map(|it| it as u32));
                    continue;
                }
                (KnownWait::Time, ..) if resource.is_none() => {
                    self.waits[thread] = Wait::Outside;
                    continue;
                }
                (KnownWait::InputOutput(kind), ..) if resource.is_none() => (kind, None),
                _ => continue,
            };
            self.waits[thread] = Wait::On(Edge {
                resource: *inputs.entry(input).or_insert_with(|| self.add_input(input)),
                timed: self.thread(thread).state == Some(State::TimedWaiting),
                shared: false,
            });
        }
    }

    fn add_input(&mut self, (kind, name): Input) -> usize {
        let mut resource = Resource::new(kind, Key::Unnamed, "".into());
        resource.supply = Supply::Outside;
        if let Some(name) = name {
            let facts = resource.facts_mut();
            (facts.name, facts.action) = (Some(name.into()), Some(Action::Read));
        }
        self.resources.push(resource);
        self.resources.len() - 1
    }
}
