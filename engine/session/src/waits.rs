//! Builds the wait-for graph: first what each thread waits for, then what each of those things depends on.

mod abandoned;
mod borrowers;
mod cancellations;
mod cancelling_code;
mod carriers;
mod channels;
mod code_index;
mod completable_futures;
mod executors;
mod exit;
mod idle_loops;
mod joins;
mod monitor_owners;
mod names;
mod native;
mod offers;
mod outside_futures;
mod own_channels;
mod queued_tasks;
mod read_locks;
mod selects;
mod suspension;
mod synchronizers;
mod tasks;
mod thread_index;
mod time_limits;
mod users;
mod verbs;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use jweft_classlib::{CompletableFuture, ObjectRef, Objects, Synchronizer};
use jweft_model::{
    Error, Method, Object, Owner, Result, State, Thread, Vm, Wait as VmWait, Warnings,
};
use jweft_recognisers::{Holders, Recogniser};
use jweft_snapshot::{
    Action, Awaited, Columns, Edge, Facts, Key, Resource, ResourceKind, Supply, Wait, WaitGraph,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::carriers::overdue_sleepers;
use self::code_index::CodeIndex;
pub(crate) use self::completable_futures::future_awaited;
use self::tasks::TaskNodes;
use self::thread_index::ThreadIndex;
use crate::Session;
use crate::awaited::{Blocked, Keeper, LastWaits, Subject, WaitReader, Wanted};
use crate::tasks::{Found, TaskReader};

/// How many threads ahead their objects are fetched into the processor's cache.
const PREFETCH_DISTANCE: usize = 8;

struct GraphBuilder<'a> {
    session: &'a Session,
    vm: &'a dyn Vm,
    objects: Objects<'a>,
    warnings: &'a Warnings,
    reader: WaitReader<'a>,
    /// Whether to read facts that are the application's data.
    reads_values: bool,
    reads_statements: bool,
    graph: WaitGraph,
    threads: ThreadIndex<'a>,
    /// By their object and kind, and whether it is room in a queue that is wanted.
    resources: FxHashMap<(Object, ResourceKind, bool), u32>,
    /// The resources whose waiters wait again when their time limit has passed.
    timeless: FxHashSet<usize>,
    /// The sockets and files.
    outside: FxHashMap<(ResourceKind, Rc<Facts>), usize>,
    /// The owners that the VM names by id, with their resources.
    vm_owners: Vec<(usize, Owner)>,
    /// The synchronizers that threads wait for, and the locks of the conditions that they wait on, which are marked.
    synchronizers: BTreeMap<Object, bool>,
    /// The resource that each stack last waited for.
    last_waits: LastWaits,
    /// Threads parked on nothing, without a time limit.
    bare_parks: Vec<usize>,
    /// Threads that wait for a `CompletableFuture`, with the nodes that they are parked on.
    future_waits: Vec<(usize, Object)>,
    /// What recognisers have said of holders that can be found only once every wait is known.
    pending: Vec<(usize, Holders)>,
    /// The queues of executors, each with its executor.
    task_queues: Vec<(ObjectRef<'a>, usize)>,
    /// The coroutines and the chains of futures, once they are in the graph.
    tasks: Option<TaskNodes<'a>>,
}

/// The wait-for graph of `threads`, which all have their stacks. What can't be read is a gap in the session's warnings.
pub(crate) fn read<'a>(
    session: &'a Session,
    threads: &'a Rc<Vec<Thread>>,
    tasks: Option<(&'a TaskReader<'a>, &'a Found)>,
    columns: Columns,
) -> Result<WaitGraph> {
    let (vm, objects, warnings) = (session.vm(), session.objects(), session.warnings());
    let mut builder = GraphBuilder {
        session,
        vm,
        objects,
        warnings,
        reader: WaitReader::new(vm, objects),
        reads_values: columns.values,
        reads_statements: columns.values || columns.statements,
        graph: WaitGraph::new(threads.clone()),
        threads: ThreadIndex::new(threads),
        resources: FxHashMap::default(),
        timeless: FxHashSet::default(),
        outside: FxHashMap::default(),
        vm_owners: Vec::new(),
        synchronizers: BTreeMap::new(),
        last_waits: LastWaits::default(),
        bare_parks: Vec::new(),
        future_waits: Vec::new(),
        pending: Vec::new(),
        task_queues: Vec::new(),
        tasks: None,
    };
    for (index, thread) in threads.iter().enumerate() {
        if index % 256 == 0 {
            (objects.heap.memory()).progress("reading waits", index as u64, threads.len() as u64);
        }
        if let Some(later) = threads.get(index + PREFETCH_DISTANCE) {
            for object in [later.object, later.park_blocker].into_iter().flatten() {
                objects.heap.memory().prefetch(object.address(), 128);
            }
        }
        if let Some(error) = &thread.error {
            warnings.gap(format!("a thread's wait may be missing: {error}"));
        }
        builder.attempt("a thread's wait is missing", |it| {
            it.read_wait(index, thread)
        })?;
    }
    builder.attempt(
        "an overdue sleeper would be missed",
        GraphBuilder::link_overdue_sleepers,
    )?;

    // The holders that the VM or the objects record.
    for (synchronizer, has_conditions) in std::mem::take(&mut builder.synchronizers) {
        builder.attempt("a lock's owner and queue are missing", |it| {
            it.read_synchronizer(Synchronizer(objects.at(synchronizer)), has_conditions)
        })?;
    }
    let bare_parks = std::mem::take(&mut builder.bare_parks);
    builder.find_monitor_owners()?;
    builder.find_readers()?;
    builder.find_joined(&bare_parks)?;
    builder.graph.judge_by_frames(vm.stacks());
    let code = CodeIndex::new(vm, objects);
    builder.attempt("a wait for a reply may count as idle", |it| {
        it.link_single_selects(&code)
    })?;
    builder.read_native_waits()?;
    builder.read_executors()?;
    builder.link_futures(columns.sampled)?;

    // The holders that only frames and code tell.
    builder.attempt("an idle thread may count as waiting", |it| {
        it.find_idle_loops(&code)
    })?;
    builder.attempt("a wait for room in a queue is missing", |it| {
        it.link_repeated_offers(&code)
    })?;
    builder.resolve_pending()?;
    if let Some((reader, found)) = tasks {
        builder.add_tasks(reader, found, &code)?;
    }
    builder.find_users(&code)?;
    builder.attempt(
        "a wait for a peer, a process or the clock may count as lost",
        GraphBuilder::link_outside_futures,
    )?;
    builder.attempt("a hang of coroutines may be missed", |it| {
        it.finish_tasks(&code)
    })?;
    builder.attempt("the names of some resources are missing", |it| {
        it.name_resources(&code)
    })?;
    builder.attempt("a channel without a receiver would be missed", |it| {
        it.judge_channels(&code)
    })?;
    builder.attempt("an actor that waits for itself would be missed", |it| {
        it.find_actors_that_ask_themselves(&code)
    })?;
    builder.attempt("a future that nothing can complete would be missed", |it| {
        it.find_abandoned(&code)
    })?;
    builder.attempt(
        "a cycle of futures would be missed",
        GraphBuilder::link_chains,
    )?;
    builder.attempt(
        "what keeps the JVM from ending is missing",
        GraphBuilder::read_exit,
    )?;

    builder.excuse_late_wakeups();
    builder.read_schedulers(&bare_parks)?;
    builder.find_suspended()?;
    builder.graph.process_stopped = session.process().was_stopped();
    builder.graph.full_heap = builder.reader.forgive("heap", vm.full_heap())?.flatten();
    builder.resources = FxHashMap::default();
    builder.graph.finish();
    builder.read_time_limits(session.process())?;
    Ok(builder.graph)
}

impl<'a> GraphBuilder<'a> {
    /// Runs one step, whose failure costs only what is `missing`.
    fn attempt(&mut self, missing: &str, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let result = step(self);
        self.warnings.survive(missing, result).map(drop)
    }

    /// The index of a thread. The listing lacks those that have ended, and an ended thread may still own a lock.
    fn thread_index(&mut self, object: Object) -> Result<usize> {
        if let Some(index) = self.threads.get(object) {
            return Ok(index);
        }
        let Objects { library, heap } = self.objects;
        if !library.is_thread(heap, heap.class_of(object)?)? {
            let why = "it is no java.lang.Thread";
            return Err(Error::corrupt("the thread", object.address(), why));
        }
        let mut thread = library.thread(heap, object)?;
        if !thread.is_virtual {
            // Not every VM keeps a platform thread's state in its object.
            thread = self.vm.thread_at(object.address())?;
        }
        self.vm.trace(&mut thread);
        let index = self.graph.add_thread(thread);
        self.threads.insert(object, index);
        Ok(index)
    }

    /// Whether a thread has a frame whose method is `wanted`.
    fn is_in(&self, thread: usize, wanted: impl Fn(&Method) -> bool) -> bool {
        let stacks = self.vm.stacks();
        let mut frames =
            (self.graph.thread(thread).stack.into_iter()).flat_map(|it| stacks.frames(it));
        frames.any(|frame| wanted(&stacks.method_of(frame)))
    }

    /// The objects in the slots of some of a thread's frames, innermost first.
    fn objects_in(&self, thread: usize, frames: Range<usize>) -> Result<Vec<ObjectRef<'a>>> {
        if self.graph.is_task(thread) {
            return self.objects_in_task(thread, frames);
        }
        let walk = self
            .vm
            .walk_slots(self.graph.thread(thread), frames.clone());
        self.objects.heap.memory().check_cancelled()?;
        let slots = walk
            .activations
            .iter()
            .take(frames.end)
            .skip(frames.start)
            .flat_map(|it| &it.slots);
        let found = slots.filter_map(|slot| slot.value.as_ref().ok()?.object());
        Ok(found.map(|object| self.objects.at(object)).collect())
    }

    /// Whether each thread holds something, the carriers aside.
    fn holders(&self) -> Vec<bool> {
        let mut holds = vec![false; self.graph.thread_count()];
        let held = self
            .graph
            .resources
            .iter()
            .filter(|it| it.kind != ResourceKind::Carriers);
        held.flat_map(|resource| &resource.holders)
            .for_each(|&thread| holds[thread] = true);
        holds
    }

    fn known_resource(&self, object: Object, kind: ResourceKind) -> Option<usize> {
        self.resources
            .get(&(object, kind, false))
            .map(|&index| index as usize)
    }

    fn add_resource(&mut self, resource: Resource) -> usize {
        self.graph.resources.push(resource);
        self.graph.resources.len() - 1
    }

    /// The index of a resource, and whether it is new.
    fn resource(&mut self, object: Object, kind: ResourceKind) -> Result<(usize, bool)> {
        self.resource_for(Subject {
            kind,
            object: self.objects.at(object),
            keeper: Keeper::Nobody,
            action: None,
        })
    }

    fn resource_for(&mut self, subject: Subject) -> Result<(usize, bool)> {
        let key = (
            subject.object.object(),
            subject.kind,
            subject.action == Some(Action::Put),
        );
        if let Some(&index) = self.resources.get(&key) {
            return Ok((index as usize, false));
        }
        let index = self.add_resource(self.reader.describe(subject)?.into());
        self.resources.insert(key, index as u32);
        Ok((index, true))
    }

    fn link(&mut self, thread: usize, resource: usize) {
        // No time limit ends a wait to enter a monitor or for a class, whatever state the thread is left in.
        let kind = self.graph.resources[resource].kind;
        let is_timeless = matches!(kind, ResourceKind::Monitor | ResourceKind::ClassInit)
            || self.timeless.contains(&resource);
        self.graph.waits[thread] = Wait::On(Edge {
            resource,
            timed: !is_timeless && self.graph.thread(thread).state == Some(State::TimedWaiting),
            shared: false,
        });
    }

    /// Ends a thread's wait, if that is for this resource.
    fn unlink(&mut self, thread: usize, resource: usize) {
        if self
            .graph
            .edge(thread)
            .is_some_and(|edge| edge.resource == resource)
        {
            self.graph.waits[thread] = Wait::None;
        }
    }

    fn read_wait(&mut self, index: usize, thread: &Thread) -> Result<()> {
        let (Some(_), Some(state), true) =
            (thread.object, thread.state, self.graph.is_alive(index))
        else {
            return Ok(());
        };
        if thread.continuation.is_some() && (thread.on_os.is_some() || state == State::Runnable) {
            if let Some(scheduler) = self.objects.scheduler_of(thread)? {
                let (carriers, _) = self.resource(scheduler.object(), ResourceKind::Carriers)?;
                match thread.on_os {
                    Some(_) => self.graph.resources[carriers].holders.push(index),
                    None => self.link(index, carriers),
                }
            }
            if thread.on_os.is_none() {
                return Ok(());
            }
        }
        let Some(blocked) = self.reader.blocked_or_in_native(thread)? else {
            return Ok(());
        };
        let may_be_woken = !matches!(
            blocked,
            Blocked::InVm(VmWait::Enter(_) | VmWait::ClassInit { .. }) | Blocked::InNative
        );
        if may_be_woken && !self.objects.is_asleep(thread)? {
            return Ok(());
        }
        if let Some(resource) = self.last_waits.get(thread, blocked) {
            self.link(index, resource);
            return Ok(());
        }
        // A carrier shows as waiting for as long as it carries.
        if thread.carries().is_none() && blocked != Blocked::InNative {
            self.graph.waits[index] = Wait::Unknown;
        }
        match self.reader.wanted(thread, blocked)? {
            Wanted::Object(subject) => self.wait_for(index, subject)?,
            Wanted::Outside(kind, facts) => self.wait_outside(index, kind, facts),
            Wanted::Work => self.graph.waits[index] = Wait::Idle(None),
            Wanted::Unknown if state == State::Waiting && thread.carries().is_none() => {
                self.bare_parks.push(index)
            }
            Wanted::Unknown => {}
        }
        // A thread that has been signalled waits for the condition's lock.
        if let Blocked::Parked(blocker) = blocked
            && self.reader.kind_of_blocker(blocker)?.0 == ResourceKind::Condition
        {
            let lock = Synchronizer::of_condition(self.objects.at(blocker))?;
            self.synchronizers
                .extend(lock.map(|it| (it.0.object(), true)));
        }
        if let Some(edge) = self.graph.edge(index) {
            self.last_waits
                .keep(&self.reader, thread, blocked, edge.resource);
        }
        Ok(())
    }

    fn wait_outside(&mut self, thread: usize, kind: ResourceKind, facts: Rc<Facts>) {
        let resources = &mut self.graph.resources;
        let resource = *self
            .outside
            .entry((kind, facts.clone()))
            .or_insert_with(|| {
                let awaited = Awaited {
                    kind,
                    key: Key::Unnamed,
                    class: "".into(),
                    facts: Some(facts),
                };
                resources.push(Resource {
                    supply: Supply::Outside,
                    ..awaited.into()
                });
                resources.len() - 1
            });
        self.link(thread, resource);
    }

    fn wait_for(&mut self, thread: usize, subject: Subject) -> Result<()> {
        let object = subject.object.object();
        match subject.kind {
            ResourceKind::Notification if self.link_to_platform_thread(thread, object)? => {
                return Ok(());
            }
            ResourceKind::Future
                if CompletableFuture::is_waiter_node(&subject.object.class_name()?) =>
            {
                self.future_waits.push((thread, object));
                return Ok(());
            }
            _ => {}
        }
        let (resource, is_new) = self.resource_for(subject)?;
        if matches!(subject.keeper, Keeper::Recogniser(it) if it.renews_its_time_limit()) {
            self.timeless.insert(resource);
        }
        self.link(thread, resource);
        match subject.keeper {
            _ if !is_new => {}
            Keeper::Monitor | Keeper::ClassInit(..) => {
                let missing = "a monitor's own record of its owner is missing";
                let owner = self.warnings.survive(missing, self.reader.owner(subject))?;
                self.vm_owners
                    .push((resource, owner.unwrap_or(Owner::Unknown)));
            }
            Keeper::Synchronizer => drop(self.synchronizers.entry(object).or_default()),
            Keeper::Recogniser(recogniser) => self.ask(recogniser, resource, subject.object)?,
            Keeper::Nobody => {
                self.graph.resources[resource].held_by_unknown = subject.kind.is_lock()
            }
        }
        Ok(())
    }

    /// Enters what a recogniser says of a resource's holders.
    fn ask(&mut self, recogniser: &dyn Recogniser, index: usize, object: ObjectRef) -> Result<()> {
        let (class, holders) = (
            self.graph.resources[index].class.clone(),
            recogniser.holders(object),
        );
        // The JDK's own classes are as jweft knows them, so a failure there is damage.
        let holders = if jweft_model::frames::is_jdk(&class) {
            Some(holders?)
        } else {
            self.reader.forgive(&class, holders)?
        };
        let resource = &mut self.graph.resources[index];
        match holders.unwrap_or(Holders::Unknown) {
            Holders::Nobody => resource.supply = Supply::Free,
            Holders::Outside => resource.supply = Supply::Outside,
            Holders::Unknown => resource.held_by_unknown = true,
            Holders::Anyone => {}
            Holders::Threads(supply, threads) => {
                let threads = threads.into_iter().map(|thread| self.thread_index(thread));
                let threads = threads.collect::<Result<Vec<_>>>()?;
                self.await_ends(index, supply, &threads);
                // The end of a task's thread frees those who wait for it. That of a queue's consumer never does.
                let resource = &mut self.graph.resources[index];
                if resource.kind == ResourceKind::Queue && resource.holders.is_empty() {
                    resource.supply = Supply::Nobody;
                }
            }
            later => self.pending.push((index, later)),
        }
        Ok(())
    }

    fn resolve_pending(&mut self) -> Result<()> {
        for (index, holders) in std::mem::take(&mut self.pending) {
            match holders {
                Holders::Borrowers { lent, own } => {
                    self.attempt("a pool's borrowers are missing", |it| {
                        it.find_borrowers(index, &lent, &own)
                    })?;
                }
                Holders::Executor(executor) => self.put_behind_if_busy(index, executor),
                Holders::Workers(executor) => self.await_workers(index, executor),
                Holders::Frames(wanted) => {
                    let platform = (0..self.graph.thread_count())
                        .filter(|&it| self.graph.thread(it).on_os.is_some());
                    for thread in Vec::from_iter(platform.filter(|&it| self.is_in(it, wanted))) {
                        self.add_likely_holder(index, thread);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether nothing has been found to record who will free a resource.
    fn takes_guesses(&self, resource: usize) -> bool {
        matches!(
            self.graph.resources[resource].supply,
            Supply::Signal | Supply::LikelyHolder
        )
    }

    fn add_likely_holder(&mut self, index: usize, thread: usize) {
        let takes_guesses = self.takes_guesses(index);
        let resource = &mut self.graph.resources[index];
        if takes_guesses && resource.holders.last() != Some(&thread) {
            (resource.supply, resource.held_by_unknown) = (Supply::LikelyHolder, false);
            resource.holders.push(thread);
        }
    }

    /// Makes a resource depend on those of `threads` that have yet to end.
    fn await_ends(&mut self, resource: usize, supply: Supply, threads: &[usize]) {
        let alive = threads
            .iter()
            .filter(|&&thread| !self.graph.has_ended(thread));
        let alive = Vec::from_iter(alive.copied());
        let resource = &mut self.graph.resources[resource];
        resource.supply = if alive.is_empty() {
            Supply::Free
        } else {
            supply
        };
        resource.holders = alive;
    }
}
