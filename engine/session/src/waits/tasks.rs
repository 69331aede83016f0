//! Coroutines and chains of futures in the wait-for graph. A task that is running holds things through its thread.

use std::ops::Range;

use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::{Method, Object, Result, StackId, State, TaskKind, Thread, frames, memo};
use jweft_recognisers::kotlin::{Dispatcher, library_name};
use jweft_snapshot::{Action, Edge, Remark, Resource, ResourceKind, Supply, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::code_index::{CodeIndex, Site, core_of};
use super::time_limits::LONG_WAIT;
use super::verbs::Family;
use crate::awaited::{Keeper, Subject};
use crate::tasks::{Activity, Found, TaskReader};

/// The suspending functions in which a coroutine has nothing to do until something new happens.
const IDLE_IN: [(&str, &str); 4] = [
    ("DelayKt", "awaitCancellation"),
    ("channels.ProduceKt", "awaitClose"),
    ("flow.SharedFlowImpl", "collect"),
    ("flow.StateFlowImpl", "collect"),
];

/// Each costs a trace of the heap.
const NAMED_HEADS: usize = 3;

/// The tasks, and where they are in the graph.
#[derive(Clone, Copy)]
pub struct TaskNodes<'a> {
    pub reader: &'a TaskReader<'a>,
    pub found: &'a Found,
    /// The index of the first.
    pub first: usize,
}

impl TaskNodes<'_> {
    /// What must go on for a task to: its thread, if it has one.
    pub fn node(self, task: usize) -> usize {
        match self.found.links[task].activity {
            Activity::Runs { thread, .. } => thread as usize,
            _ => self.first + task,
        }
    }

    /// The task at an index of the graph.
    pub fn task(self, node: usize) -> Option<usize> {
        node.checked_sub(self.first)
            .filter(|&it| it < self.found.all.len())
    }
}

/// What a task's frames alone tell.
#[derive(Clone, Copy, Default)]
struct ByFrames {
    /// It has no frame of the application's.
    is_idle: bool,
    /// Its innermost frame is one of [`IDLE_IN`]. A collector's last call leaves no frame, so it may wait in that.
    rests: bool,
    /// The innermost frame of the application's is in a loop without a count, or in one over a channel. Or a flow's
    /// operator receives for it.
    loops: bool,
    /// That frame is in a `select` that was compiled before kotlinx.coroutines 1.7, and so may have no point.
    selects: bool,
}

/// Whether a frame at this line has just asked an inlined `select` for its result.
fn is_in_select(site: &Site, line: i32) -> bool {
    let calls = Vec::from_iter(site.body.code.calls());
    calls.windows(2).any(|pair| {
        library_name(&pair[0].class).is_some_and(|it| it.starts_with("selects."))
            && pair[0].name.ends_with("Result")
            && pair[1].line == line
    })
}

impl<'a> GraphBuilder<'a> {
    /// The executors and the threads' own waits must be known.
    pub fn add_tasks(
        &mut self,
        reader: &'a TaskReader<'a>,
        found: &'a Found,
        code: &CodeIndex<'a>,
    ) -> Result<()> {
        let tasks = TaskNodes {
            reader,
            found,
            first: self.graph.thread_count(),
        };
        (self.tasks, self.graph.lacks_tasks) = (Some(tasks), found.is_partial);
        // Nothing records what a bare continuation waits for. They come last.
        let count = found.all.partition_point(|it| it.library_task.is_some());
        for task in &found.all[..count] {
            self.graph.add_thread(Thread {
                on_os: None,
                ..task.clone()
            });
        }
        let (mut by_stack, mut dispatchers) = (Vec::new(), FxHashMap::default());
        for task in 0..count {
            if task % 4096 == 0 {
                self.objects.heap.memory().check_cancelled()?;
            }
            self.attempt("a task's wait is missing", |it| {
                let stack = found.all[task].stack;
                let by_frames = stack.map(|stack| {
                    memo(&mut by_stack, stack.index(), || {
                        it.judge_task_frames(code, stack)
                    })
                    .clone()
                });
                it.link_task(tasks, task, by_frames.transpose()?, &mut dispatchers)
            })?;
        }
        if count > 0 {
            self.attempt("who holds up some coroutines is missing", |it| {
                it.find_task_holders(tasks)
            })?;
        }
        Ok(())
    }

    fn judge_task_frames(&self, code: &CodeIndex, stack: StackId) -> Result<ByFrames> {
        let stacks = self.vm.stacks();
        let methods = || frames::shown(stacks, stack, false).map(|it| stacks.method_of(it));
        let is_known = methods().next().is_some_and(|top| {
            IDLE_IN.iter().any(|&(class, name)| {
                library_name(&top.class) == Some(class) && top.name.starts_with(name)
            })
        });
        // A stage may be a reference to a method of the JDK's API, whoever added it.
        let is_api = |it: &Method| {
            frames::is_jdk(&it.class)
                && it.class.starts_with("java")
                && !it.name.starts_with("lambda$")
        };
        let is_libraries =
            methods().any(|it| !is_api(&it)) && methods().all(|it| frames::is_library(&it.class));
        let is_in = |method: &Method, start: &str| {
            library_name(&method.class).is_some_and(|it| it.starts_with(start))
        };
        let collects = methods()
            .find(|it| !is_in(it, "channels.") && !is_in(it, "selects."))
            .is_some_and(|it| is_in(&it, "flow."));
        // `first` and its like ask for one value, as a single `receive` does.
        let wants_one = methods()
            .take_while(|it| frames::is_library(&it.class))
            .any(|it| is_in(&it, "flow.FlowKt__ReduceKt") && it.name.starts_with("first"));
        let site = code.sites(stack, 1)?.pop();
        let selects = site.as_ref().is_some_and(|site| {
            let frame = stacks.frames(stack).nth(site.depth);
            frame.is_some_and(|it| is_in_select(site, stacks.frame(it).line))
        });
        let loops = site.is_some_and(|site| {
            let iterates = site
                .body
                .code
                .calls()
                .any(|it| Some(it.bci) == site.bci && &*it.name == "hasNext");
            iterates || site.loops().any(|it| !it.counts)
        });
        Ok(ByFrames {
            is_idle: is_libraries,
            rests: is_known && (loops || !wants_one),
            loops: loops || collects && !wants_one,
            selects,
        })
    }

    fn link_task(
        &mut self,
        tasks: TaskNodes,
        task: usize,
        by_frames: Option<ByFrames>,
        dispatchers: &mut FxHashMap<Object, Option<usize>>,
    ) -> Result<()> {
        let (node, links) = (tasks.first + task, &tasks.found.links[task]);
        let ByFrames {
            is_idle,
            rests,
            loops,
            selects,
        } = by_frames.unwrap_or_default();
        let (kind, object, action) = match links.activity {
            Activity::Runs { thread, .. } => {
                self.graph
                    .running_tasks
                    .entry(thread as usize)
                    .or_default()
                    .push(node);
                return Ok(());
            }
            // A stage doesn't name its executor. Its future is found through the executor's queue.
            Activity::Ready if tasks.found.all[task].library_task == Some(TaskKind::Future) => {
                (ResourceKind::Future, links.top, None)
            }
            Activity::Ready => {
                if let Some(resource) = self.busy_executor(links.dispatcher, dispatchers)? {
                    self.graph.waits[node] = Wait::On(Edge {
                        resource,
                        timed: false,
                        shared: false,
                    });
                }
                return Ok(());
            }
            Activity::Waits(wait) => (wait.kind, wait.object, wait.action),
            Activity::Unknown => (ResourceKind::Park, None, None),
        };
        let Some(object) = object.map(|it| self.objects.at(it)) else {
            self.graph.waits[node] = match kind {
                ResourceKind::Delay => Wait::Outside,
                ResourceKind::Park if is_idle || rests || loops && selects => Wait::Idle(None),
                _ => Wait::Unknown,
            };
            return Ok(());
        };
        let (resource, _) = self.resource_for(Subject {
            kind,
            object,
            keeper: Keeper::Nobody,
            action,
        })?;
        let is_coroutine = tasks.found.all[task].library_task == Some(TaskKind::Coroutine);
        let awaits_work =
            is_coroutine && action.map_or(kind == ResourceKind::Park, |it| it == Action::Take);
        let awaits_signal = matches!(kind, ResourceKind::Future | ResourceKind::Join)
            && !tasks.found.of_job.contains_key(&object.object());
        self.graph.waits[node] = match awaits_work && (loops || is_idle) || awaits_signal && is_idle
        {
            true => Wait::Idle(Some(resource as u32)),
            false => Wait::On(Edge {
                resource,
                timed: links.time_limit.is_some(),
                shared: false,
            }),
        };
        self.graph.long_waits.extend(
            links
                .time_limit
                .filter(|&it| it > LONG_WAIT)
                .map(|it| (node, it)),
        );
        Ok(())
    }

    /// The executor that keeps a dispatcher from running another coroutine, if one does.
    fn busy_executor(
        &mut self,
        dispatcher: Option<Object>,
        known: &mut FxHashMap<Object, Option<usize>>,
    ) -> Result<Option<usize>> {
        let Some(object) = dispatcher else {
            return Ok(None);
        };
        if let Some(&executor) = known.get(&object) {
            return Ok(executor);
        }
        let dispatcher = Dispatcher::read(self.objects, object)?;
        let executors = dispatcher
            .executors
            .iter()
            .filter_map(|&it| self.known_resource(it, ResourceKind::Executor));
        let mut busy = executors
            .into_iter()
            .find(|&it| self.graph.resources[it].supply != Supply::Free);
        // A thread runs its event loop for as long as it waits in `runBlocking`.
        let is_elsewhere = |&thread: &usize| {
            self.graph
                .awaited(thread)
                .is_some_and(|it| it.kind != ResourceKind::Join || !it.is_of_coroutines())
        };
        if let Some(thread) = dispatcher
            .thread
            .and_then(|it| self.threads.get(it))
            .filter(is_elsewhere)
        {
            let (index, _) = self.resource(object, ResourceKind::Executor)?;
            self.await_ends(index, Supply::AnyHolder, &[thread]);
            busy = Some(index);
        }
        known.insert(object, busy);
        Ok(busy)
    }

    /// Enters the holders that jobs and frames record.
    fn find_task_holders(&mut self, tasks: TaskNodes) -> Result<()> {
        let (found, parts) = (tasks.found, &tasks.reader.parts);
        let node_of = |job: &Object| found.of_job.get(job).map(|&it| tasks.node(it as usize));
        let (mut children, mut completers) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (task, links) in found.links.iter().enumerate() {
            if let Some(parent) = links
                .parent_job
                .filter(|&it| self.known_resource(it, ResourceKind::Subtasks).is_some())
            {
                children.entry(parent).or_default().push(tasks.node(task));
            } else if found.all[task].state == Some(State::New)
                && found.all[task].library_task == Some(TaskKind::Coroutine)
                && links.activity == Activity::Unknown
            {
                // A lazy coroutine is idle until it is started, unless its parent waits for it.
                self.graph.waits[tasks.first + task] = Wait::Idle(None);
            }
        }
        for index in 0..self.graph.resources.len() {
            let resource = &self.graph.resources[index];
            let Some(object) = resource.key.object() else {
                continue;
            };
            let (supply, mut holders) = match resource.kind {
                // The thread of a suspending `main` waits on the object that its coroutine ends in.
                ResourceKind::Join | ResourceKind::Future | ResourceKind::Notification
                    if node_of(&object).is_some() =>
                {
                    (Supply::AllHolders, Vec::from_iter(node_of(&object)))
                }
                ResourceKind::Future if !resource.is_of_coroutines() => {
                    completers.push(index);
                    continue;
                }
                _ if !resource.is_of_coroutines() => continue,
                ResourceKind::Join | ResourceKind::Future if !parts.is_pending_job(object)? => {
                    (Supply::Free, Vec::new())
                }
                ResourceKind::Subtasks => match parts.jobs_of_await_all(object)? {
                    Some(jobs) => (
                        Supply::AllHolders,
                        jobs.iter().filter_map(node_of).collect(),
                    ),
                    None => (
                        Supply::AllHolders,
                        children.remove(&object).unwrap_or_default(),
                    ),
                },
                ResourceKind::Lock | ResourceKind::Semaphore => {
                    let inside = found.holders.get(&object).into_iter().flatten();
                    let holders = Vec::from_iter(inside.map(|&it| tasks.node(it as usize)));
                    let permits = parts.permits(object)?;
                    if resource.kind == ResourceKind::Semaphore {
                        let facts = self.graph.resources[index].facts_mut();
                        (facts.capacity, facts.in_use) = (Some(permits), Some(permits));
                    }
                    (
                        if holders.len() >= permits {
                            Supply::AnyHolder
                        } else {
                            Supply::Signal
                        },
                        holders,
                    )
                }
                _ => continue,
            };
            holders.dedup();
            let resource = &mut self.graph.resources[index];
            resource.held_by_unknown = holders.is_empty() && resource.kind.is_lock();
            if supply == Supply::Free || !holders.is_empty() {
                (resource.supply, resource.holders) = (supply, holders);
            }
        }
        if !completers.is_empty() {
            self.link_future_coroutines(tasks)?;
        }
        Ok(())
    }

    /// A coroutine that `future { }` has started completes that future, and so the stages after it.
    fn link_future_coroutines(&mut self, tasks: TaskNodes) -> Result<()> {
        for (task, thread) in tasks.found.all.iter().enumerate() {
            let job = thread
                .continuation
                .filter(|_| thread.library_task == Some(TaskKind::Coroutine));
            let future = job
                .map(|it| self.objects.at(it).get("future"))
                .transpose()?
                .flatten();
            let future = future.map(CompletableFuture::of).transpose()?.flatten();
            for future in CompletableFuture::with_later_stages(Vec::from_iter(future))? {
                if let Some(index) = self.known_resource(future, ResourceKind::Future) {
                    self.add_likely_holder(index, tasks.node(task));
                }
            }
        }
        Ok(())
    }

    /// Has a subscription stand behind its latch, and a chain behind its last future if it has a time limit or tasks
    /// wait for that. Names what keeps the first few heads that nothing was found to complete.
    pub fn link_chains(&mut self) -> Result<()> {
        let Some(tasks) = self.tasks else {
            return Ok(());
        };
        for (task, thread) in tasks.found.all.iter().enumerate() {
            // A subscriber is the latch that its thread waits for.
            if let (Some(TaskKind::Subscription), Some(subscriber)) =
                (thread.library_task, thread.continuation)
                && let Some(latch) =
                    self.known_resource(core_of(self.objects.at(subscriber))?, ResourceKind::Latch)
                && self.graph.resources[latch].is_open()
            {
                self.add_likely_holder(latch, tasks.node(task));
                self.graph.resources[latch].facts_mut().remark = None;
            }
        }
        let is_chain = |&it: &usize| tasks.found.all[it].library_task == Some(TaskKind::Future);
        let chains = Vec::from_iter((0..tasks.found.all.len()).filter(is_chain));
        if chains.is_empty() {
            return Ok(());
        }
        let nodes = tasks.first..self.graph.thread_count();
        let awaited =
            FxHashSet::from_iter(nodes.filter_map(|it| Some(self.graph.edge(it)?.resource)));
        for &chain in chains
            .iter()
            .filter(|&&it| tasks.found.links[it].activity != Activity::Ready)
        {
            let last = tasks.found.all[chain]
                .continuation
                .and_then(|it| self.known_resource(it, ResourceKind::Future));
            let is_timed = tasks.found.links[chain].time_limit.is_some();
            if let Some(index) = last.filter(|it| {
                (is_timed || awaited.contains(it)) && self.graph.resources[*it].is_open()
            }) {
                self.add_likely_holder(index, tasks.node(chain));
                self.graph.resources[index].facts_mut().remark = None;
            }
        }
        let (mut stacks, is_cheap) = (FxHashSet::default(), tasks.reader.is_heap_small());
        for &chain in chains.iter().filter(|_| is_cheap) {
            if let Some(edge) = self.graph.edge(tasks.first + chain)
                && let head = &mut self.graph.resources[edge.resource]
                && let Some(object) = head
                    .key
                    .object()
                    .filter(|_| head.is_open() && head.facts().field.is_none())
                && stacks.insert(tasks.found.all[chain].stack)
            {
                head.facts_mut().field = tasks.reader.keeper_of(object)?;
            }
            if stacks.len() == NAMED_HEADS {
                break;
            }
        }
        Ok(())
    }

    /// The objects in some of a task's frames. Those that a thread runs are left to that thread.
    pub fn objects_in_task(&self, node: usize, frames: Range<usize>) -> Result<Vec<ObjectRef<'a>>> {
        let Some((tasks, task)) = self.tasks.and_then(|it| Some((it, it.task(node)?))) else {
            return Ok(Vec::new());
        };
        let on_thread = match tasks.found.links[task].activity {
            Activity::Runs { frames, .. } => frames as usize,
            _ => 0,
        };
        let (mut objects, all) = (Vec::new(), tasks.reader.frame_objects(tasks.found, task)?);
        for (_, &frame) in (on_thread..).zip(&all).filter(|it| frames.contains(&it.0)) {
            objects.extend(
                tasks
                    .reader
                    .objects_of(frame)?
                    .into_iter()
                    .map(|it| self.objects.at(it)),
            );
        }
        Ok(objects)
    }

    /// An actor takes its deferred values from a channel, where no search from its frames finds them. So none counts as
    /// lost while any task has code left to run that completes one.
    fn doubt_lost_replies(&mut self, tasks: TaskNodes, code: &CodeIndex) -> Result<()> {
        let is_lost = |it: &Resource| {
            it.kind == ResourceKind::Future
                && it.is_of_coroutines()
                && it.facts().remark == Some(Remark::NoUser)
        };
        if !self.graph.resources.iter().any(is_lost) {
            return Ok(());
        }
        for stack in FxHashSet::from_iter(tasks.found.all.iter().filter_map(|it| it.stack)) {
            let completes = |site: &Site| {
                site.body
                    .acts
                    .iter()
                    .any(|(at, act)| act.family == Family::Future && site.will_reach(*at))
            };
            if code.sites(stack, usize::MAX)?.iter().any(completes) {
                (self.graph.resources.iter_mut().filter(|it| is_lost(it)))
                    .for_each(|it| it.facts_mut().remark = None);
                break;
            }
        }
        Ok(())
    }

    /// Weighs the guesses that code has given, and has each task that others wait for need its dispatcher.
    pub fn finish_tasks(&mut self, code: &CodeIndex) -> Result<()> {
        let Some(tasks) = self.tasks.filter(|it| !it.found.all.is_empty()) else {
            return Ok(());
        };
        self.find_iterating_receivers(tasks)?;
        self.doubt_lost_replies(tasks, code)?;
        let inside = tasks.found.holders.values().flatten();
        let inside = FxHashSet::from_iter(inside.map(|&it| tasks.node(it as usize)));
        for index in 0..self.graph.resources.len() {
            let mut holders = std::mem::take(&mut self.graph.resources[index].holders);
            let resource = &self.graph.resources[index];
            if matches!(resource.supply, Supply::LikelyHolder | Supply::Signal)
                && !holders.is_empty()
            {
                holders
                    .iter_mut()
                    .for_each(|it| *it = tasks.task(*it).map_or(*it, |task| tasks.node(task)));
                holders.sort_unstable();
                holders.dedup();
            }
            if resource.supply == Supply::LikelyHolder
                && resource.is_of_coroutines()
                && resource.kind != ResourceKind::Executor
            {
                // Code can't tell two mutexes in one frame apart, so a waiter is taken to hold the other.
                let is_lock = resource.kind.is_lock();
                holders.retain(|&it| {
                    !is_lock || self.graph.edge(it).is_none_or(|it| it.resource != index)
                });
                // The same goes for one that is inside the `withLock` of another.
                let recorded = resource
                    .key
                    .object()
                    .and_then(|it| tasks.found.holders.get(&it));
                let recorded = recorded.into_iter().flatten();
                let recorded = FxHashSet::from_iter(recorded.map(|&it| tasks.node(it as usize)));
                holders.retain(|it| !is_lock || recorded.contains(it) || !inside.contains(it));
                if holders.len() < resource.facts().capacity.unwrap_or(1) || tasks.found.is_partial
                {
                    let resource = &mut self.graph.resources[index];
                    (resource.supply, resource.held_by_unknown) =
                        (Supply::Signal, is_lock && holders.is_empty());
                }
            }
            let resource = &mut self.graph.resources[index];
            resource.holders = holders;
            // A holder that went unseen is far more likely than a lock that was left behind.
            if resource.kind.is_lock()
                && resource.facts().remark.is_some()
                && resource.is_of_coroutines()
            {
                let facts = resource.facts_mut();
                (facts.remark, facts.freed_in) = (None, None);
            }
        }
        self.link_flow_producers(tasks)?;
        let (holds, mut dispatchers) = (self.holders(), FxHashMap::default());
        // Whether each executor's workers all wait.
        let mut is_blocked = FxHashMap::default();
        for (task, links) in tasks.found.links.iter().enumerate() {
            let node = tasks.first + task;
            if matches!(links.activity, Activity::Waits(_) | Activity::Unknown)
                && holds.get(node) == Some(&true)
                && let Some(executor) = self.busy_executor(links.dispatcher, &mut dispatchers)?
                && *is_blocked.entry(executor).or_insert_with(|| {
                    let executor = &self.graph.resources[executor];
                    executor.supply == Supply::AnyHolder
                        && executor
                            .holders
                            .iter()
                            .all(|&it| self.graph.edge(it).is_some())
                })
            {
                self.graph.unmounted.insert(node, executor);
            }
        }
        Ok(())
    }
}
