//! Builds the wait-for graph: first what each thread waits for, then what each of those things depends on.

mod carriers;
mod completable_futures;
mod joins;
mod monitor_owners;
mod read_locks;
mod signallers;
mod suspension;
mod synchronizers;
mod thread_index;
mod time_limits;

use std::collections::BTreeMap;
use std::rc::Rc;

use jweft_classlib::{CompletableFuture, Objects, Synchronizer};
use jweft_model::{
    Error, Method, Object, Owner, Result, StackId, State, Thread, Vm, Wait as VmWait, Warnings,
};
use jweft_recognisers::{Holders, Recogniser};
use jweft_snapshot::{Edge, Key, Resource, ResourceKind, Supply, Wait, WaitGraph};
use rustc_hash::FxHashMap;

pub(crate) use self::completable_futures::future_awaited;
use self::thread_index::ThreadIndex;
use crate::Session;
use crate::awaited::{Awaited, Blocked, Keeper, WaitReader};

struct GraphBuilder<'a> {
    vm: &'a dyn Vm,
    objects: Objects<'a>,
    warnings: &'a Warnings,
    reader: WaitReader<'a>,
    graph: WaitGraph,
    threads: ThreadIndex<'a>,
    resources: FxHashMap<(Object, ResourceKind), usize>,
    /// The owners that the VM names by id, with their resources.
    vm_owners: Vec<(usize, Owner)>,
    /// The synchronizers that threads wait for, and the locks of the conditions that they wait on, which are marked.
    synchronizers: BTreeMap<Object, bool>,
    /// The last thread's stack and park blocker, with its resource. Crowds wait for one thing.
    last_park: Option<((Option<StackId>, Blocked), usize)>,
    /// Threads parked on nothing, without a time limit.
    bare_parks: Vec<usize>,
    /// Threads that wait for a `CompletableFuture`, with the nodes that they are parked on.
    future_waits: Vec<(usize, Object)>,
}

/// The wait-for graph of `threads`, which all have their stacks. What can't be read is a gap in the session's warnings.
pub(crate) fn read(session: &Session, threads: &Rc<Vec<Thread>>) -> Result<WaitGraph> {
    let (vm, objects, warnings) = (session.vm(), session.objects(), session.warnings());
    let mut builder = GraphBuilder {
        vm,
        objects,
        warnings,
        reader: WaitReader::new(vm, objects),
        graph: WaitGraph::new(threads.clone()),
        threads: ThreadIndex::new(threads),
        resources: FxHashMap::default(),
        vm_owners: Vec::new(),
        synchronizers: BTreeMap::new(),
        last_park: None,
        bare_parks: Vec::new(),
        future_waits: Vec::new(),
    };
    for (index, thread) in threads.iter().enumerate() {
        (objects.heap.memory()).progress("reading waits", index as u64, threads.len() as u64);
        if let Some(error) = &thread.error {
            warnings.gap(format!("a thread's wait may be missing: {error}"));
        }
        builder.attempt("a thread's wait is missing", |it| {
            it.read_wait(index, thread)
        })?;
    }
    for (synchronizer, has_conditions) in std::mem::take(&mut builder.synchronizers) {
        builder.attempt("a lock's owner and queue are missing", |it| {
            it.read_synchronizer(Synchronizer(objects.at(synchronizer)), has_conditions)
        })?;
    }
    let bare_parks = std::mem::take(&mut builder.bare_parks);
    builder.find_monitor_owners()?;
    builder.find_readers()?;
    builder.find_joined(&bare_parks)?;
    builder.link_futures()?;
    builder.excuse_late_wakeups();
    builder.read_schedulers(&bare_parks)?;
    builder.find_suspended()?;
    builder.graph.process_stopped = session.process().was_stopped();
    builder.graph.finish(vm.stacks());
    builder.read_time_limits(session.process())?;
    Ok(builder.graph)
}

impl GraphBuilder<'_> {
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

    fn known_resource(&self, object: Object, kind: ResourceKind) -> Option<usize> {
        self.resources.get(&(object, kind)).copied()
    }

    /// The index of a resource, and whether it is new.
    fn resource(&mut self, object: Object, kind: ResourceKind) -> Result<(usize, bool)> {
        if let Some(index) = self.known_resource(object, kind) {
            return Ok((index, false));
        }
        let (index, class) = (
            self.graph.resources.len(),
            self.objects.at(object).class_name()?,
        );
        (self.graph.resources).push(Resource::new(kind, Key::Object(object), class));
        self.resources.insert((object, kind), index);
        Ok((index, true))
    }

    fn link(&mut self, thread: usize, resource: usize) {
        // No time limit ends a wait to enter a monitor or for a class, whatever state the thread is left in.
        let kind = self.graph.resources[resource].kind;
        let is_timeless = matches!(kind, ResourceKind::Monitor | ResourceKind::ClassInit);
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
        let Some(blocked) = self.reader.blocked(thread)? else {
            return Ok(());
        };
        let may_be_woken = !matches!(
            blocked,
            Blocked::InVm(VmWait::Enter(_) | VmWait::ClassInit { .. })
        );
        if may_be_woken && !self.objects.is_asleep(thread)? {
            return Ok(());
        }
        if let Some((_, resource)) = self.last_park.filter(|it| it.0 == (thread.stack, blocked)) {
            self.link(index, resource);
            return Ok(());
        }
        // A carrier shows as waiting for as long as it carries.
        if thread.carries().is_none() {
            self.graph.waits[index] = Wait::Unknown;
        }
        match self.reader.awaited(thread, blocked)? {
            Some(awaited) => self.wait_for(index, awaited)?,
            None if state == State::Waiting && thread.carries().is_none() => {
                self.bare_parks.push(index)
            }
            None => {}
        }
        if let (Blocked::Parked(_), Some(edge)) = (blocked, self.graph.edge(index)) {
            self.last_park = Some(((thread.stack, blocked), edge.resource));
        }
        Ok(())
    }

    fn wait_for(&mut self, thread: usize, awaited: Awaited) -> Result<()> {
        let object = awaited.object.object();
        match awaited.kind {
            ResourceKind::Notification if self.link_to_platform_thread(thread, object)? => {
                return Ok(());
            }
            ResourceKind::Future
                if CompletableFuture::is_waiter_node(&awaited.object.class_name()?) =>
            {
                self.future_waits.push((thread, object));
                return Ok(());
            }
            _ => {}
        }
        let (resource, is_new) = self.resource(object, awaited.kind)?;
        self.link(thread, resource);
        match awaited.keeper {
            _ if !is_new => {}
            Keeper::Monitor | Keeper::ClassInit(..) => {
                self.graph.resources[resource].class = self.reader.class_name(awaited)?;
                let missing = "a monitor's own record of its owner is missing";
                let owner = self.warnings.survive(missing, self.reader.owner(awaited))?;
                self.vm_owners
                    .push((resource, owner.unwrap_or(Owner::Unknown)));
            }
            Keeper::Synchronizer => drop(self.synchronizers.entry(object).or_default()),
            Keeper::Recogniser(recogniser) => self.ask(recogniser, resource, object)?,
            Keeper::Nobody if awaited.kind == ResourceKind::Condition => {
                let lock = Synchronizer::of_condition(awaited.object)?;
                self.synchronizers
                    .extend(lock.map(|it| (it.0.object(), true)));
            }
            Keeper::Nobody => {
                self.graph.resources[resource].held_by_unknown = awaited.kind.is_lock()
            }
        }
        Ok(())
    }

    /// Enters what a recogniser says of a resource's holders.
    fn ask(&mut self, recogniser: &dyn Recogniser, resource: usize, object: Object) -> Result<()> {
        match recogniser.holders(self.objects.at(object))? {
            Holders::Nobody => self.graph.resources[resource].supply = Supply::Free,
            Holders::Threads(supply, threads) => {
                let threads = threads.into_iter().map(|thread| self.thread_index(thread));
                let threads = threads.collect::<Result<Vec<_>>>()?;
                if self.graph.resources[resource].kind.is_lock() {
                    // A lock stays held by a thread that has ended.
                    let resource = &mut self.graph.resources[resource];
                    (resource.supply, resource.holders) = (supply, threads);
                } else {
                    self.await_ends(resource, supply, &threads);
                }
            }
            Holders::Unknown => self.graph.resources[resource].held_by_unknown = true,
            Holders::Anyone => {}
        }
        Ok(())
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
