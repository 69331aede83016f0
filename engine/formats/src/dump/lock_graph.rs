//! The wait-for graph of a thread dump, from the locks that its threads hold and wait for.

use std::sync::Arc;

use jweft_model::{Stacks, State};
use jweft_snapshot::{Edge, Fact, Key, Resource, ResourceKind, Snapshot, Supply, Wait, WaitGraph};
use rustc_hash::FxHashMap;

use super::blind_spots;
use super::parsed_thread::{Lock, ParsedThread, ThreadRef};

/// OpenJ9's threads wait on one of these while another thread initialises a class.
const CLASS_INIT_LOCK: &str = "java.lang.J9VMInternals$ClassInitializationLock";

/// The graph so far. Threads are numbered as they come.
#[derive(Default)]
pub struct LockGraph {
    /// Whether the format shows that a thread waits for a class's initialiser.
    pub names_class_waits: bool,
    /// Whether the JVM says in the dump that it has found a deadlock.
    pub reports_deadlock: bool,
    waits: Vec<Wait>,
    resources: Vec<Resource>,
    by_lock: FxHashMap<(Lock, ResourceKind), usize>,
    /// What each thread says that it holds. `None` stands for any kind of `java.util.concurrent` lock.
    held: Vec<(Lock, Option<ResourceKind>, usize)>,
    /// The owners that waiters name.
    named_owners: Vec<(usize, ThreadRef)>,
    by_address: FxHashMap<u64, usize>,
}

impl LockGraph {
    pub fn add(&mut self, parsed: &ParsedThread, stacks: &Stacks) {
        let thread = self.waits.len();
        self.by_address
            .extend(parsed.address.map(|it| (it, thread)));
        let awaited = awaited(parsed);
        let edge = awaited.map(|(lock, kind)| Edge {
            resource: self.resource(lock, kind),
            timed: parsed.state == Some(State::TimedWaiting),
            shared: (parsed.frames.iter().take(8))
                .any(|&frame| stacks.method_of(frame).class.ends_with("$ReadLock")),
        });
        if let (Some(edge), Some(owner)) = (edge, &parsed.owner) {
            self.named_owners.push((edge.resource, owner.clone()));
        }
        self.waits.push(match (edge, parsed.state) {
            (Some(edge), _) => Wait::On(edge),
            (_, Some(State::Blocked | State::Waiting | State::TimedWaiting)) => Wait::Unknown,
            _ => Wait::None,
        });

        // `Object.wait` gives up a monitor that the frames still list. Where it is unnamed, it may be any of them.
        let monitors = parsed.monitors.iter().filter_map(|(_, lock)| lock.as_ref());
        let monitors = monitors
            .filter(|&lock| !parsed.awaits_unnamed && Some(lock) != parsed.awaited.as_ref())
            .map(|lock| (lock.clone(), Some(ResourceKind::Monitor), thread));
        let synchronizers = parsed.synchronizers.iter();
        self.held
            .extend(monitors.chain(synchronizers.map(|lock| (lock.clone(), None, thread))));
        for &frame in &parsed.frames {
            let method = stacks.method_of(frame);
            if &*method.name == "<clinit>" {
                let class = class_lock(&method.class);
                (self.held).push((class, Some(ResourceKind::ClassInit), thread));
            }
        }
    }

    /// Takes the JVM's own word, from its report of a deadlock, on who holds a synchronizer.
    pub fn name_owner(&mut self, lock: Lock, owner: ThreadRef) {
        let kind = ResourceKind::of_blocker(&lock.class);
        let resource = self.by_lock.get(&(lock, kind));
        self.named_owners.extend(resource.map(|&it| (it, owner)));
    }

    fn resource(&mut self, lock: Lock, kind: ResourceKind) -> usize {
        *self
            .by_lock
            .entry((lock, kind))
            .or_insert_with_key(|(lock, _)| {
                (self.resources).push(Resource::new(kind, lock.key, lock.class.as_str().into()));
                self.resources.len() - 1
            })
    }

    pub fn finish(mut self, snapshot: &Snapshot) -> WaitGraph {
        for (lock, kind, thread) in std::mem::take(&mut self.held) {
            let kind = kind.unwrap_or_else(|| ResourceKind::of_blocker(&lock.class));
            if let Some(&resource) = self.by_lock.get(&(lock, kind)) {
                self.resources[resource].holders.push(thread);
            }
        }
        self.resolve_owners(snapshot);
        let is_instant = snapshot.source.tells(Fact::OneInstant);
        for (index, resource) in self.resources.iter_mut().enumerate() {
            resource.holders.sort_unstable();
            resource.holders.dedup();
            let waits_for_it = |&thread: &usize| {
                self.waits[thread]
                    .edge()
                    .is_some_and(|it| it.resource == index)
            };
            let is_ambiguous = resource.holders.len() > 1;
            // A lock whose owner waits for it, or that had two owners in turn, changed hands during the dump.
            let changed_hands = is_ambiguous && !is_instant
                || resource.kind != ResourceKind::Park && resource.holders.iter().any(waits_for_it);
            if is_ambiguous {
                resource.holders.clear();
            }
            if &*resource.class == CLASS_INIT_LOCK {
                name_class(resource, snapshot);
            }
            match resource.kind {
                _ if changed_hands => {
                    resource.holders.clear();
                    (resource.supply, resource.held_by_unknown) = (Supply::Free, true);
                }
                ResourceKind::Semaphore => {}
                kind if resource.holders.is_empty() => resource.held_by_unknown = kind.is_lock(),
                // An application's own synchronizer may let another thread release it.
                ResourceKind::Park => {
                    (resource.kind, resource.supply) = (ResourceKind::Lock, Supply::NominalHolder);
                }
                _ => resource.supply = Supply::AllHolders,
            }
        }
        let mut graph = WaitGraph::new(snapshot.threads.clone());
        (graph.waits, graph.resources, graph.is_instant) = (self.waits, self.resources, is_instant);
        graph.shows_only_locks = true;
        graph.judge_by_frames(&snapshot.stacks);
        graph.finish();
        blind_spots::report(&graph, snapshot, self.names_class_waits);
        blind_spots::report_cycles(&graph, snapshot, self.reports_deadlock);
        graph
    }

    fn resolve_owners(&mut self, snapshot: &Snapshot) {
        // A name that two threads share names neither.
        let mut wanted: FxHashMap<&ThreadRef, Vec<usize>> = FxHashMap::default();
        wanted.extend(self.named_owners.iter().map(|(_, it)| (it, Vec::new())));
        for (index, thread) in snapshot.threads.iter().enumerate() {
            let names = [
                thread.id.map(ThreadRef::Id),
                Some(ThreadRef::Name(thread.name.clone())),
            ];
            for name in names.iter().flatten() {
                if let Some(&known) = wanted.get_key_value(name).map(|(known, _)| known) {
                    wanted.entry(known).or_default().push(index);
                }
            }
        }
        for (resource, owner) in &self.named_owners {
            let thread = match (owner, &wanted[owner][..]) {
                (ThreadRef::Address(address), _) => self.by_address.get(address),
                (_, [only]) => Some(only),
                _ => None,
            };
            let resource = &mut self.resources[*resource];
            // The owner of a monitor is not the one who must notify.
            if resource.kind != ResourceKind::Notification {
                resource.holders.extend(thread);
            }
        }
    }
}

/// What a thread waits for. A park blocker counts only while the thread waits, since it may be left over.
pub fn awaited(parsed: &ParsedThread) -> Option<(Lock, ResourceKind)> {
    if let Some(class) = &parsed.awaited_class {
        return Some((class_lock(class), ResourceKind::ClassInit));
    }
    match (parsed.state?, &parsed.awaited, &parsed.park_blocker) {
        (State::Blocked, Some(lock), _) => Some((lock.clone(), ResourceKind::Monitor)),
        (State::Waiting, Some(lock), _) if *lock.class == CLASS_INIT_LOCK => {
            Some((lock.clone(), ResourceKind::ClassInit))
        }
        (State::Waiting | State::TimedWaiting, Some(lock), _) => {
            Some((lock.clone(), ResourceKind::Notification))
        }
        (State::Waiting | State::TimedWaiting, _, Some(lock)) => {
            Some((lock.clone(), ResourceKind::of_blocker(&lock.class)))
        }
        _ => None,
    }
}

fn class_lock(class: &str) -> Lock {
    Lock {
        class: Arc::new(class.into()),
        key: Key::Unnamed,
    }
}

/// OpenJ9 names the thread that initialises a class, and not the class. That thread's frames may.
fn name_class(resource: &mut Resource, snapshot: &Snapshot) {
    let stacks = &snapshot.stacks;
    let held = resource
        .holders
        .iter()
        .filter_map(|&it| snapshot.threads[it].stack);
    let methods = held
        .flat_map(|stack| stacks.frames(stack))
        .map(|it| stacks.method_of(it));
    resource.class = match &Vec::from_iter(methods.filter(|it| &*it.name == "<clinit>"))[..] {
        [only] => (*only.class).into(),
        _ => "?".into(),
    };
}
