//! Builds the graph: first what each thread waits for, then what each of those things depends on.

mod carriers;
mod futures;
mod joins;
mod owners;
mod queues;
mod readers;
mod signallers;
mod suspension;

use std::collections::BTreeMap;
use std::rc::Rc;

use jweft_model::{Error, Object, Owner, Result, State, Thread, Vm, Wait};
use rustc_hash::FxHashMap;

use crate::completable::is_waiter_node;
use crate::reader::{Reader, is_parked};
use crate::{Edge, Graph, Resource, ResourceKind, Supply};

/// A `FutureTask`'s state until it completes.
const FUTURE_PENDING: i64 = 0;

struct Survey<'a> {
    reader: Reader<'a>,
    graph: Graph,
    by_object: FxHashMap<Object, usize>,
    resources: FxHashMap<(Object, ResourceKind), usize>,
    /// The owners that the VM names by id, with their resources.
    vm_owners: Vec<(usize, Owner)>,
    /// The synchronizers that threads wait for, and the locks of the conditions that they wait on, which are marked.
    synchronizers: BTreeMap<Object, bool>,
    /// The last object that a thread was parked on, with its resource. Crowds wait for one thing.
    last_blocker: Option<(Object, usize)>,
    /// Threads parked on nothing, without a time limit. Only their stacks tell why.
    bare_parks: Vec<usize>,
    /// Threads that wait for a `CompletableFuture`, with the nodes that they are parked on.
    future_waits: Vec<(usize, Object)>,
}

/// The wait-for graph of `threads`, which need no stacks. What can't be read is a gap in the heap's warnings.
pub fn survey(vm: &dyn Vm, threads: Rc<Vec<Thread>>) -> Result<Graph> {
    let objects = threads
        .iter()
        .enumerate()
        .filter_map(|(index, thread)| Some((thread.object?, index)));
    let mut by_object = FxHashMap::default();
    by_object.reserve(threads.len());
    by_object.extend(objects);
    let mut survey = Survey {
        reader: Reader::new(vm),
        graph: Graph::new(threads.clone()),
        by_object,
        resources: FxHashMap::default(),
        vm_owners: Vec::new(),
        synchronizers: BTreeMap::new(),
        last_blocker: None,
        bare_parks: Vec::new(),
        future_waits: Vec::new(),
    };
    for (index, thread) in threads.iter().enumerate() {
        vm.heap()
            .memory()
            .progress("reading waits", index as u64, threads.len() as u64);
        if let Some(error) = &thread.error {
            vm.heap()
                .warnings()
                .gap(format!("a thread's wait may be missing: {error}"));
        }
        survey.attempt("a thread's wait is missing", |survey| {
            survey.read_wait(index, thread)
        })?;
    }
    for (synchronizer, has_conditions) in std::mem::take(&mut survey.synchronizers) {
        survey.attempt("a lock's owner and queue are missing", |survey| {
            survey.read_synchronizer(synchronizer, has_conditions)
        })?;
    }
    let bare_parks = std::mem::take(&mut survey.bare_parks);
    survey.find_owners()?;
    survey.find_joined(&bare_parks)?;
    let future_waits = std::mem::take(&mut survey.future_waits);
    survey.link_futures(future_waits)?;
    survey.excuse_late_wakeups()?;
    survey.read_schedulers(&bare_parks)?;
    survey.find_suspended()?;
    survey.graph.gather_waiters();
    Ok(survey.graph)
}

impl Survey<'_> {
    /// Runs one step, whose failure costs only what is `missing`.
    fn attempt(&mut self, missing: &str, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let result = step(self);
        self.reader
            .heap
            .warnings()
            .survive(missing, result)
            .map(drop)
    }

    /// The index of a thread. The listing lacks those that have ended, and an ended thread may still own a lock.
    fn thread_index(&mut self, object: Object) -> Result<usize> {
        if let Some(&index) = self.by_object.get(&object) {
            return Ok(index);
        }
        let (library, heap) = (&self.reader.library, self.reader.heap);
        if !library.is_thread(heap, heap.class_of(object)?)? {
            return Err(Error::corrupt(
                "the thread",
                object.address(),
                "it is no java.lang.Thread",
            ));
        }
        let mut thread = library.thread(heap, object)?;
        if !thread.is_virtual {
            // Not every VM keeps a platform thread's state in its object.
            thread = self.reader.vm.thread_at(object.address())?;
        }
        let index = self.graph.add_thread(thread);
        self.by_object.insert(object, index);
        Ok(index)
    }

    fn known_resource(&self, object: Object, kind: ResourceKind) -> Option<usize> {
        self.resources.get(&(object, kind)).copied()
    }

    /// The index of a resource, and whether it is new.
    fn resource(&mut self, object: Object, kind: ResourceKind) -> Result<(usize, bool)> {
        if let Some(index) = self.known_resource(object, kind) {
            return Ok((index, false));
        }
        let index = self.graph.resources.len();
        self.graph.resources.push(Resource::new(
            kind,
            Some(object),
            self.reader.class_name(object)?,
        ));
        self.resources.insert((object, kind), index);
        Ok((index, true))
    }

    fn link(&mut self, thread: usize, resource: usize) {
        let timed = self.graph.thread(thread).state == Some(State::TimedWaiting);
        self.graph.edges[thread] = Some(Edge {
            resource,
            timed,
            shared: false,
        });
    }

    fn read_wait(&mut self, index: usize, thread: &Thread) -> Result<()> {
        let (Some(object), Some(state)) = (thread.object, thread.state) else {
            return Ok(());
        };
        if matches!(state, State::New | State::Terminated) {
            return Ok(());
        }
        if thread.continuation.is_some() && (thread.on_os.is_some() || state == State::Runnable) {
            if let Some(scheduler) = self.reader.of_thread(thread, |fields| fields.scheduler)? {
                let (carriers, _) = self.resource(scheduler, ResourceKind::Carriers)?;
                match thread.on_os {
                    Some(_) => self.graph.resources[carriers].holders.push(index),
                    None => self.link(index, carriers),
                }
            }
            if thread.on_os.is_none() {
                return Ok(());
            }
        }
        match self.reader.vm.wait(thread)? {
            Some(wait) => self.read_vm_wait(index, wait),
            None if is_parked(thread) && self.reader.sleeps(thread)? => {
                self.read_park(index, object)
            }
            None => Ok(()),
        }
    }

    fn read_vm_wait(&mut self, index: usize, wait: Wait) -> Result<()> {
        let (vm, heap) = (self.reader.vm, self.reader.heap);
        let (resource, timeless) = match wait {
            Wait::Enter(object) => {
                let (resource, is_new) = self.resource(object, ResourceKind::Monitor)?;
                if is_new {
                    let missing = "a monitor's own record of its owner is missing";
                    let monitor = heap.warnings().survive(missing, vm.monitor(object))?;
                    self.vm_owners.push((
                        resource,
                        monitor.map_or(Owner::Unknown, |monitor| monitor.owner),
                    ));
                }
                (resource, true)
            }
            Wait::ClassInit { class, initializer } => {
                let missing =
                    || Error::corrupt("the class", class.address(), "it has no java.lang.Class");
                let (resource, is_new) = self.resource(
                    heap.mirror(class)?.ok_or_else(missing)?,
                    ResourceKind::ClassInit,
                )?;
                if is_new {
                    self.graph.resources[resource].class = heap.class(class)?.name.clone();
                    self.vm_owners.push((resource, initializer));
                }
                (resource, true)
            }
            Wait::Notify(_) if !self.reader.sleeps(self.graph.thread(index))? => return Ok(()),
            Wait::Notify(object) => (self.notification(index, object)?, false),
        };
        self.link(index, resource);
        if let Some(edge) = self.graph.edges[index].as_mut().filter(|_| timeless) {
            edge.timed = false;
        }
        Ok(())
    }

    /// Joining a platform thread is a wait on its `Thread`, but programs wait on those for ends of their own too.
    fn notification(&mut self, waiter: usize, object: Object) -> Result<usize> {
        let joins = |class: &str, method: &str| class == "java.lang.Thread" && method == "join";
        if let Some(&target) = self.by_object.get(&object)
            && self
                .reader
                .is_in(self.graph.trace(self.reader.vm, waiter)?, joins)
        {
            let (resource, _) = self.resource(object, ResourceKind::Join)?;
            self.await_ends(resource, Supply::AllHolders, &[target]);
            return Ok(resource);
        }
        Ok(self.resource(object, ResourceKind::Notification)?.0)
    }

    /// Makes a resource depend on those of `threads` that have yet to end.
    fn await_ends(&mut self, resource: usize, supply: Supply, threads: &[usize]) {
        let alive = Vec::from_iter(
            threads
                .iter()
                .copied()
                .filter(|&thread| !self.graph.has_ended(thread)),
        );
        let resource = &mut self.graph.resources[resource];
        resource.supply = if alive.is_empty() {
            Supply::Free
        } else {
            supply
        };
        resource.holders = alive;
    }

    fn read_park(&mut self, index: usize, object: Object) -> Result<()> {
        let (library, heap) = (&self.reader.library, self.reader.heap);
        let Some(blocker) = library.park_blocker(heap, object)? else {
            let thread = self.graph.thread(index);
            if thread.state == Some(State::Waiting) && thread.carries().is_none() {
                self.bare_parks.push(index);
            }
            return Ok(());
        };
        if let Some((_, resource)) = self.last_blocker.filter(|last| last.0 == blocker) {
            self.link(index, resource);
            return Ok(());
        }
        let class = self.reader.blocker(blocker)?;
        if class.kind == ResourceKind::Future && is_waiter_node(&self.reader.class_name(blocker)?) {
            self.future_waits.push((index, blocker));
            return Ok(());
        }
        let (resource, is_new) = self.resource(blocker, class.kind)?;
        self.last_blocker = Some((blocker, resource));
        self.link(index, resource);
        match class.kind {
            _ if !is_new => {}
            _ if class.is_synchronizer => {
                self.synchronizers.entry(blocker).or_default();
            }
            ResourceKind::Condition => {
                let lock = self.reader.object(blocker, "this$0")?;
                self.synchronizers.extend(lock.map(|lock| (lock, true)));
            }
            ResourceKind::StampedLock => self.graph.resources[resource].held_by_unknown = true,
            ResourceKind::Future => self.read_future(resource, blocker)?,
            _ => {}
        }
        Ok(())
    }

    fn read_future(&mut self, resource: usize, future: Object) -> Result<()> {
        let Some(runner) = self.reader.optional(future, "runner")? else {
            return Ok(());
        };
        // A thread-per-task executor's future knows its thread before that runs.
        let is_bound = self.graph.resources[resource]
            .class
            .ends_with("$ThreadBoundFuture");
        let runner = if is_bound {
            self.reader.object(future, "thread")?
        } else {
            runner.object()
        };
        if self.reader.number(future, "state")? != FUTURE_PENDING {
            self.graph.resources[resource].supply = Supply::Free;
        } else if let Some(runner) = runner {
            let runner = self.thread_index(runner)?;
            // `set` is protected, so only a subclass can let another thread complete the task.
            let class = &self.graph.resources[resource].class;
            let supply = if class.starts_with("java.util.concurrent.") {
                Supply::AllHolders
            } else {
                Supply::NominalHolder
            };
            self.await_ends(resource, supply, &[runner]);
        }
        Ok(())
    }
}
