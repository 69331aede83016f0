//! Finds who would free a semaphore, a queue, a latch or a future, of which nothing keeps a record.
//!
//! A thread is a likely holder if one of its frames has yet to run code that frees the object, and a queued task if its
//! own code would. Where the code names a static field, that settles which object it means. Otherwise the object must
//! be near the frame's or the task's own.

use std::cmp::Reverse;
use std::rc::Rc;

use jweft_classlib::{CompletableFuture, ObjectRef, Queue};
use jweft_model::{Class, Code, Loop, Mention, Object, Result, StackId, VmState, frames};
use jweft_snapshot::{Remark, ResourceKind, Supply};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::code_index::{Act, Body, CodeIndex, Receiver, Site, core_of};
use super::queued_tasks::QueuedTasks;
use super::verbs::{self, Family, Verb};

/// The resources whose users are sought.
const MOST_RESOURCES: usize = 5000;
/// The threads, and the tasks, around which objects are searched.
const MOST_SEARCHES: usize = 5000;
/// The distinct stacks whose code is read.
const MOST_STACKS: usize = 5000;
/// How far, and through how many objects, a search goes from a frame, and from a task.
const FROM_FRAME: (usize, usize) = (3, 400);
const FROM_TASK: (usize, usize) = (5, 100);

/// The elements that are read of a queue which is no known executor's.
const BACKLOG: usize = 200;

/// A resource whose users are sought.
struct Sought {
    resource: usize,
    family: Family,
    /// What frees its waiters.
    verb: Verb,
    /// The stack of one of them.
    stack: StackId,
    waiters: usize,
}

/// What a frame is to an object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It has taken and has yet to give back, or nothing is given until it goes on.
    Holds,
    /// It will do what frees the waiters.
    Frees,
    /// It has taken, and leaves the giving back to other code.
    HasTaken,
    /// It is in the middle of taking.
    Takes,
    /// The object is a queue, whose elements it handles one after another.
    Drains,
}

/// How one frame stands to one object.
struct Use {
    depth: usize,
    body: Rc<Body>,
    act: Act,
    role: Role,
}

struct Search<'c, 'a> {
    code: &'c CodeIndex<'a>,
    /// By the object, and the verb that frees it.
    sought: FxHashMap<(Object, Verb), Sought>,
    needs: FxHashSet<(Family, Verb)>,
    /// For a monitor or a condition, the method in which it is waited on.
    waits_in: FxHashMap<usize, *const Code>,
    searches: usize,
    /// What the tasks of each class do, and the static fields that they do it through.
    tasks: FxHashMap<Class, (Vec<Act>, Vec<Object>)>,
    /// The first elements of each queue that a thread drains, and the resources that they would free as tasks.
    backlogs: FxHashMap<Object, (Vec<ObjectRef<'a>>, Vec<usize>)>,
    /// The families of which some user may have been missed.
    unsure: FxHashSet<Family>,
}

/// Whether a frame must go on before a signal comes, so that its own thread may wait for that further up the stack.
fn gives_only_later(body: &Body, act: &Act, here: u32) -> bool {
    let calls = |verb| {
        body.code
            .calls()
            .filter(move |it| verbs::of_call(it) == Some((act.family, verb)))
            .map(|it| it.bci)
    };
    match act.family {
        // A loop that completes futures runs their callbacks, which may wait for a later round.
        Family::Future => {
            body.code.loops.iter().any(|it| it.range.contains(&here))
                && calls(Verb::Give).any(|at| at == here)
        }
        // A pool or a lock that is built on a monitor has been waited for, and is yet to be given back: in this very
        // method, or through a call in a `finally` block, which the compiler writes twice.
        Family::Monitor | Family::Condition => {
            let (takes, gives) = (body.places(act, Verb::Take), body.places(act, Verb::Give));
            calls(Verb::Take).max().is_some_and(|at| at < here)
                && calls(Verb::Give).any(|at| at > here)
                || takes.max().is_some_and(|at| at < here)
                    && gives.filter(|&at| at > here).count() > 1
        }
        _ => false,
    }
}

/// How a frame stands to the object of one of its acts, whose verb is the one that frees.
fn role(site: &Site, act: &Act) -> Option<Role> {
    let body = &site.body;
    let frees = body.places(act, act.verb).any(|at| site.will_reach(at));
    let mut takes = body.places(act, Verb::Take);
    let lends = act.verb == Verb::Give && (act.family.is_held() || body.is_balanced(act));
    if !lends
        && act.verb == Verb::Give
        && site
            .bci
            .is_some_and(|here| gives_only_later(body, act, here))
    {
        return Some(Role::Holds);
    }
    let (Some(here), true, Some(first)) = (site.bci, lends, takes.clone().next()) else {
        return (frees || lends && site.bci.is_none()).then_some(Role::Frees);
    };
    if takes.any(|at| at == here) {
        // An attempt that came before has failed, or else the frame would not be here.
        let is_attempt = |at: u32| {
            body.code
                .calls()
                .any(|it| it.bci == at && it.name.starts_with("try"))
        };
        let taken = body
            .places(act, Verb::Take)
            .filter(|&at| at < here && !is_attempt(at))
            .count();
        let holds = taken > body.returns(act).filter(|&at| at < here).count();
        return Some(if holds { Role::Holds } else { Role::Takes });
    }
    match body.returns(act).max() {
        None => Some(Role::HasTaken),
        Some(last) => (last >= here).then_some(Role::Holds),
    }
    .filter(|_| first < here)
}

impl<'a> Search<'_, 'a> {
    /// The frames of a stack that stand in some way to an object that may be sought.
    fn roles(&self, stack: StackId) -> Result<Vec<Use>> {
        let mut found = Vec::new();
        for site in self.code.sites(stack, usize::MAX)? {
            let mut seen = FxHashSet::default();
            for (at, act) in &site.body.acts {
                let is_round = |it: &Loop| {
                    it.range.contains(at) && site.bci.is_some_and(|here| it.range.contains(&here))
                };
                if (act.family, act.verb) == (Family::Queue, Verb::Take)
                    && site.body.code.loops.iter().any(is_round)
                {
                    found.push(Use {
                        depth: site.depth,
                        body: site.body.clone(),
                        act: act.clone(),
                        role: Role::Drains,
                    });
                }
                // A frame that only takes a permit holds it too.
                let verb = if act.family.is_held() {
                    Verb::Give
                } else {
                    act.verb
                };
                let act = Act {
                    verb,
                    ..act.clone()
                };
                if self.may_be_sought(&act) && seen.insert(act.clone()) {
                    found.extend(role(&site, &act).map(|role| Use {
                        depth: site.depth,
                        body: site.body.clone(),
                        act,
                        role,
                    }));
                }
            }
        }
        Ok(found)
    }

    fn may_be_sought(&self, act: &Act) -> bool {
        match act.receiver {
            Receiver::Static(object) if act.family != Family::Future => {
                self.sought.contains_key(&(object, act.verb))
            }
            _ => self.needs.contains(&(act.family, act.verb)),
        }
    }

    /// The objects that an act may be done to, given those near its code.
    fn receivers(&self, act: &Act, near: &[ObjectRef<'a>]) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        match &act.receiver {
            Receiver::Static(object) => objects.push(*object),
            Receiver::Field(name) => {
                for owner in near {
                    let value = owner
                        .objects()
                        .heap
                        .field(owner.class()?, name)?
                        .filter(|it| !it.is_static);
                    let value = value
                        .map(|field| owner.objects().heap.value(owner.object(), &field))
                        .transpose()?;
                    if let Some(value) = value.and_then(|it| it.object()) {
                        objects.push(core_of(owner.objects().at(value))?);
                    }
                }
            }
            Receiver::Unknown => objects.extend(near.iter().map(|it| it.object())),
        }
        Ok(objects)
    }

    /// The sought resources among those.
    fn freed(&self, act: &Act, near: &[ObjectRef<'a>]) -> Result<Vec<usize>> {
        let mut objects = self.receivers(act, near)?;
        if act.family == Family::Future {
            let futures = objects
                .iter()
                .filter_map(|&it| CompletableFuture::of(self.code.objects().at(it)).transpose());
            objects.extend(CompletableFuture::with_later_stages(
                futures.collect::<Result<_>>()?,
            )?);
        }
        let sought = objects
            .iter()
            .filter_map(|&object| self.sought.get(&(object, act.verb)));
        Ok(sought
            .filter(|it| it.family == act.family)
            .map(|it| it.resource)
            .collect())
    }

    /// Counts one search, and tells whether it may be made.
    fn may_search(&mut self, family: Family) -> bool {
        self.searches += 1;
        if self.searches > MOST_SEARCHES {
            self.unsure.insert(family);
        }
        self.searches <= MOST_SEARCHES
    }
}

/// Whether a class is a lambda's or an anonymous one, each of whose methods is there to be called back.
fn is_callback(class: &str) -> bool {
    let own = class.rsplit_once('$').map(|it| it.1);
    own.is_some_and(|it| it.starts_with("Lambda") || it.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether the instances of a class are apt to carry the task or the listeners that they run.
fn is_wrapper(class: &str) -> bool {
    let words = [
        "Task", "Future", "Promise", "Runnable", "Callable", "Listener", "Job", "Command",
    ];
    is_callback(class) || words.iter().any(|it| class.contains(it))
}

/// Whether a method is one that a thread or an executor is given to run.
fn is_task(name: &str) -> bool {
    matches!(name, "run" | "call" | "compute") || name.starts_with("lambda$")
}

impl<'a> GraphBuilder<'a> {
    /// The resources that wait for a signal, those first that a holder of something else waits for.
    fn sought(&self) -> Vec<(Object, Sought)> {
        let (holds, mut found) = (
            self.holders(),
            FxHashMap::<usize, (bool, Sought)>::default(),
        );
        for thread in 0..self.graph.thread_count() {
            let Some((edge, stack)) = self.graph.edge(thread).zip(self.graph.thread(thread).stack)
            else {
                continue;
            };
            if let Some(known) = found.get_mut(&edge.resource) {
                (known.0, known.1.waiters) = (known.0 || holds[thread], known.1.waiters + 1);
            } else if (found.len() < MOST_RESOURCES || holds[thread])
                && self.takes_guesses(edge.resource)
                && let Some((family, verb)) = verbs::needed_by(&self.graph.resources[edge.resource])
            {
                found.insert(
                    edge.resource,
                    (
                        holds[thread],
                        Sought {
                            resource: edge.resource,
                            family,
                            verb,
                            stack,
                            waiters: 1,
                        },
                    ),
                );
            }
        }
        let mut found = Vec::from_iter(found.into_values());
        found.sort_by_key(|(holds, it)| (!holds, Reverse(it.waiters), it.resource));
        let with_object =
            |(_, it): (bool, Sought)| Some((self.graph.resources[it.resource].key.object()?, it));
        found.into_iter().filter_map(with_object).collect()
    }

    pub fn find_users(&mut self, code: &CodeIndex<'a>) -> Result<()> {
        let sought = self.sought();
        let queued = self.read_queued_tasks(!sought.is_empty())?;
        self.attempt("the futures of queued tasks are missing", |it| {
            it.link_queued_tasks(&queued)
        })?;
        let awaits_tasks = |it: &Sought| {
            matches!(it.family, Family::Future | Family::Queue) && self.takes_guesses(it.resource)
        };
        if sought.iter().any(|(_, it)| awaits_tasks(it)) {
            self.attempt(
                "the thread that computes a future is missing",
                Self::link_running_tasks,
            )?;
        }
        let mut search = Search {
            code,
            sought: FxHashMap::default(),
            needs: FxHashSet::default(),
            waits_in: FxHashMap::default(),
            searches: 0,
            tasks: FxHashMap::default(),
            backlogs: FxHashMap::default(),
            unsure: FxHashSet::default(),
        };
        let mut admitted = FxHashSet::default();
        for (object, it) in sought
            .into_iter()
            .filter(|(_, it)| self.graph.resources[it.resource].supply == Supply::Signal)
        {
            if admitted.insert(it.stack) {
                code.admit(it.stack);
            }
            if matches!(it.family, Family::Monitor | Family::Condition) {
                let site = code.sites(it.stack, 1)?.pop();
                search
                    .waits_in
                    .extend(site.map(|site| (it.resource, Rc::as_ptr(&site.body.code))));
            }
            search.needs.insert((it.family, it.verb));
            search.sought.insert((object, it.verb), it);
        }
        if search.sought.is_empty() {
            return Ok(());
        }
        self.attempt(
            "who would free a semaphore, a queue or a latch is missing",
            |it| {
                it.search_threads(&mut search)?;
                search.searches = 0;
                it.search_tasks(&mut search, &queued)?;
                it.conclude(&search, queued.is_cut)
            },
        )
    }

    fn search_threads(&mut self, search: &mut Search<'_, 'a>) -> Result<()> {
        let mut by_stack = FxHashMap::<StackId, Rc<[_]>>::default();
        // Those who would signal in the waiter's own method are on its side, unless nobody else would.
        let mut fellows = Vec::new();
        let mut last = None::<(StackId, Rc<[Use]>)>;
        for thread in 0..self.graph.thread_count() {
            let Some(stack) = self.graph.thread(thread).stack else {
                continue;
            };
            if last.as_ref().is_none_or(|it| it.0 != stack) {
                if by_stack.len() == MOST_STACKS && !by_stack.contains_key(&stack) {
                    search.unsure.extend(search.needs.iter().map(|it| it.0));
                    continue;
                }
                let roles = by_stack
                    .get(&stack)
                    .cloned()
                    .map_or_else(|| search.roles(stack).map(Rc::from), Ok)?;
                by_stack.insert(stack, roles.clone());
                last = Some((stack, roles));
            }
            let awaited = self.graph.edge(thread).map(|edge| edge.resource);
            let awaits = |family| {
                awaited
                    .and_then(|it| verbs::needed_by(&self.graph.resources[it]))
                    .is_some_and(|it| it.0 == family)
            };
            let (mut freed, mut backlog) = (Vec::new(), Vec::new());
            let uses = last.as_ref().map_or(&[][..], |it| &it.1);
            for drain in uses.iter().filter(|it| it.role == Role::Drains) {
                // There may be a million consumers that sleep in empty queues of their own.
                if !self.graph.is_idle(thread) || search.searches < MOST_SEARCHES / 2 {
                    let near = self.near_frame(search, thread, drain, &[])?;
                    for queue in search.receivers(&drain.act, &near)? {
                        let (elements, resources) = self.backlog(search, queue)?;
                        backlog.extend(elements);
                        let runs =
                            |call: &Mention| matches!(&*call.name, "run" | "call" | "accept");
                        if drain.body.code.calls().any(runs) {
                            freed.extend(resources.iter().map(|&it| (it, std::ptr::null())));
                        }
                    }
                }
            }
            for frame in uses {
                let Use { act, role, .. } = frame;
                let is_no_use = match role {
                    Role::Drains => true,
                    Role::Takes => awaits(act.family),
                    Role::HasTaken => self.graph.is_idle(thread),
                    Role::Holds | Role::Frees => false,
                };
                if is_no_use {
                    continue;
                }
                let near = self.near_frame(search, thread, frame, &backlog)?;
                // A waiter can free what it waits for only as a holder, or as the consumer of a queue.
                let is_own_cause =
                    matches!(role, Role::Holds | Role::HasTaken) || act.verb == Verb::Take;
                let resources = search.freed(act, &near)?.into_iter();
                let resources = resources.filter(|&it| is_own_cause || Some(it) != awaited);
                let origin = if is_own_cause {
                    std::ptr::null()
                } else {
                    act.origin
                };
                freed.extend(resources.map(|it| (it, origin)));
            }
            for (resource, origin) in freed {
                if search.waits_in.get(&resource) == Some(&origin) {
                    fellows.push((resource, thread));
                } else {
                    self.add_likely_holder(resource, thread);
                }
            }
        }
        fellows.retain(|it| self.graph.resources[it.0].holders.is_empty());
        for (resource, thread) in fellows {
            self.add_likely_holder(resource, thread);
        }
        Ok(())
    }

    /// The objects through which a frame may come to the receiver of its act.
    fn near_frame(
        &self,
        search: &mut Search<'_, 'a>,
        thread: usize,
        frame: &Use,
        backlog: &[ObjectRef<'a>],
    ) -> Result<Vec<ObjectRef<'a>>> {
        let Use {
            depth, body, act, ..
        } = frame;
        if matches!(act.receiver, Receiver::Static(_)) || !search.may_search(act.family) {
            return Ok(Vec::new());
        }
        let mut starts = self.objects_in(thread, *depth..depth + 1)?;
        starts.extend(backlog);
        // An argument is one step from the code that uses it, and a field of a field a few.
        let (mut distance, most) = FROM_FRAME;
        match act.receiver {
            Receiver::Unknown => distance = 2,
            _ => starts.extend(body.statics.iter().map(|&it| self.objects.at(it))),
        }
        let near = self
            .objects
            .near(starts, (distance, most + 8 * backlog.len()), |_| false)?;
        Ok(near.objects().collect())
    }

    /// The first elements of a queue, and the sought resources that they would free as tasks.
    fn backlog(
        &self,
        search: &mut Search<'_, 'a>,
        queue: Object,
    ) -> Result<(Vec<ObjectRef<'a>>, Vec<usize>)> {
        if !search.backlogs.contains_key(&queue) {
            let (mut elements, mut freed) = (Vec::new(), Vec::new());
            if self
                .objects
                .at(queue)
                .is_a("java.util.AbstractCollection")?
            {
                elements = Queue(self.objects.at(queue)).first(BACKLOG)?.elements;
            }
            for &element in &elements {
                freed.extend(self.completed_by(element)?);
                freed.extend(self.freed_by_task(search, element)?);
            }
            search.searches += elements.len() / 10;
            search.backlogs.insert(queue, (elements, freed));
        }
        Ok(search.backlogs[&queue].clone())
    }

    /// The sought resources that a task would free.
    fn freed_by_task(
        &self,
        search: &mut Search<'_, 'a>,
        task: ObjectRef<'a>,
    ) -> Result<Vec<usize>> {
        let is_executor = |it| self.known_resource(it, ResourceKind::Executor).is_some();
        let around = self.objects.near([task], FROM_TASK, is_executor)?;
        let (near, mut freed) = (Vec::from_iter(around.objects()), Vec::new());
        // Whether each object is the task, or is wrapped by it. Code beyond is that of objects which all tasks share.
        let mut leads_on = Vec::<bool>::new();
        for neighbour in &around.found {
            let (object, name) = (neighbour.object, neighbour.object.class_name()?);
            let is_part = neighbour.from.as_ref().is_none_or(|from| leads_on[from.0]);
            leads_on.push(is_part && (neighbour.from.is_none() || is_wrapper(&name)));
            if !is_part {
                continue;
            }
            let class = object.class()?;
            if !search.tasks.contains_key(&class) {
                let is_callback = is_callback(&name);
                let bodies = if name.starts_with('[') {
                    Vec::new()
                } else {
                    search.code.bodies_of(class)?
                };
                let run = |body: &&Rc<Body>| {
                    is_callback && &*body.code.name != "<init>"
                        || is_task(&body.code.name) && !body.code.name.starts_with("lambda$")
                };
                let acts = bodies.iter().filter(run).flat_map(|body| body.net_acts());
                let acts = acts.filter(|act| search.may_be_sought(act)).cloned();
                let statics = bodies.iter().filter(run).flat_map(|body| &body.statics);
                let known = (acts.collect(), statics.copied().collect());
                search.tasks.insert(class, known);
            }
            let (acts, statics) = &search.tasks[&class];
            for act in acts {
                freed.extend(search.freed(act, &near)?);
                if matches!(act.receiver, Receiver::Field(_)) {
                    let statics = statics.iter().map(|&it| self.objects.at(it));
                    let around = self.objects.near(statics, (1, FROM_TASK.1), |_| false)?;
                    freed.extend(search.freed(act, &Vec::from_iter(around.objects()))?);
                }
            }
        }
        Ok(freed)
    }

    fn search_tasks(
        &mut self,
        search: &mut Search<'_, 'a>,
        queued: &QueuedTasks<'a>,
    ) -> Result<()> {
        let is_starting = |&it: &usize| {
            let (thread, stacks) = (self.graph.thread(it), self.vm.stacks());
            // Until its first frame of its own, a thread is its task.
            let may_be_new = thread.vm_state == Some(VmState::Started)
                || thread.on_os.is_some() && self.graph.waits[it] == jweft_snapshot::Wait::None;
            may_be_new
                && thread.carries().is_none()
                && thread.stack.is_some_and(|it| {
                    stacks
                        .frames(it)
                        .all(|it| frames::is_jdk(&stacks.method_of(it).class))
                })
        };
        let starting = Vec::from_iter((0..self.graph.thread_count()).filter(is_starting));
        if starting.len() + queued.tasks.len() > 2 * MOST_SEARCHES {
            search.unsure.extend(search.needs.iter().map(|it| it.0));
        }
        for thread in starting.into_iter().take(MOST_SEARCHES) {
            if let Some(task) = self.objects.task_of(self.graph.thread(thread))? {
                for resource in self.freed_by_task(search, task)? {
                    self.add_likely_holder(resource, thread);
                }
            }
        }
        for &(task, executor) in queued.tasks.iter().take(2 * MOST_SEARCHES) {
            for resource in self.freed_by_task(search, task)? {
                self.put_behind(resource, executor, Supply::LikelyHolder);
            }
        }
        Ok(())
    }

    /// The methods of the classes that a waiter runs, and of their anonymous classes.
    fn methods_around(&self, code: &CodeIndex, sites: &[Site]) -> Result<Vec<(bool, Rc<Body>)>> {
        let (mut classes, mut methods) = (
            Vec::from_iter(sites.iter().map(|it| (it.class, false))),
            Vec::new(),
        );
        let (mut seen, mut done) = (FxHashSet::default(), 0);
        while let Some(&(class, is_inner)) = classes.get(done) {
            done += 1;
            if !seen.insert(class) {
                continue;
            }
            let inner = format!("{}$", self.objects.heap.class(class)?.name);
            for body in code.bodies_of(class)? {
                let made = body
                    .code
                    .calls()
                    .filter(|it| &*it.name == "<init>" && it.class.starts_with(&inner));
                classes.extend(made.filter_map(|it| Some((it.holder?, true))));
                methods.push((is_inner, body));
            }
        }
        Ok(methods)
    }

    /// Decides what the users that were found, or their absence, may be taken to show.
    fn conclude(&mut self, search: &Search, is_cut: bool) -> Result<()> {
        let (mut by_stack, mut freeing_methods) = (FxHashMap::default(), FxHashMap::default());
        for (&(object, _), sought) in &search.sought {
            let is_sure =
                !is_cut && !search.unsure.contains(&sought.family) && !self.warnings.has_gaps();
            let resource = &self.graph.resources[sought.resource];
            let has_users = resource.supply != Supply::Signal;
            let waits_for_itself = resource.holders.iter().any(|&it| {
                self.graph
                    .edge(it)
                    .is_some_and(|it| it.resource == sought.resource)
            });
            let is_closed = if matches!(
                sought.family,
                Family::Semaphore | Family::StampedLock | Family::Queue
            ) && (waits_for_itself || !has_users)
            {
                match by_stack.get(&(sought.stack, sought.waiters > 1)) {
                    Some(&known) => known,
                    None => *by_stack
                        .entry((sought.stack, sought.waiters > 1))
                        .or_insert(self.is_closed(search.code, sought, object)?),
                }
            } else {
                has_users
            };
            let is_sure = is_sure && search.code.is_whole();
            let resource = &mut self.graph.resources[sought.resource];
            resource.supply = match (has_users, is_closed && is_sure) {
                (true, true) => Supply::LikelyHolder,
                (false, true) => Supply::Nobody,
                (_, false) => Supply::Signal,
            };
            if !has_users && is_sure && resource.kind != ResourceKind::Park {
                resource.facts_mut().remark.get_or_insert(Remark::NoUser);
                let method = match freeing_methods.get(&sought.stack) {
                    Some(known) => known,
                    None => freeing_methods
                        .entry(sought.stack)
                        .or_insert(self.freeing_method(search.code, sought)?),
                };
                self.graph.resources[sought.resource].facts_mut().freed_in = method.clone();
            }
        }
        Ok(())
    }

    /// The method beside a waiter's own that frees what it waits for, if there is just one.
    fn freeing_method(&self, code: &CodeIndex, sought: &Sought) -> Result<Option<String>> {
        let Some(site) = code.sites(sought.stack, 1)?.pop() else {
            return Ok(None);
        };
        let mut here = site
            .body
            .acts
            .iter()
            .filter(|it| Some(it.0) == site.bci && it.1.family == sought.family);
        let Some((_, awaited)) = here.next() else {
            return Ok(None);
        };
        let is_vague = awaited.receiver == Receiver::Unknown && sought.family != Family::Monitor;
        let frees = |body: &&Rc<Body>| {
            let mut own = body
                .acts
                .iter()
                .filter(|it| it.1.origin == Rc::as_ptr(&body.code));
            !Rc::ptr_eq(&body.code, &site.body.code)
                && own.any(|(_, it)| {
                    (it.family, it.verb, &it.receiver)
                        == (sought.family, sought.verb, &awaited.receiver)
                })
        };
        let bodies = code.bodies_of(site.class)?;
        let class = self.objects.heap.class(site.class)?;
        Ok(match Vec::from_iter(bodies.iter().filter(frees))[..] {
            [only] if !is_vague => Some(format!("{}.{}", class.name, only.code.name)),
            _ => None,
        })
    }

    /// Whether only a thread with a frame of the kind that was sought can free a resource, and no callback.
    fn is_closed(&self, code: &CodeIndex, sought: &Sought, object: Object) -> Result<bool> {
        let sites = code.sites(sought.stack, 8)?;
        let is_its = |act: &Act| {
            act.family == sought.family
                && !matches!(act.receiver, Receiver::Static(it) if it != object)
        };
        let methods = self.methods_around(code, &sites)?;
        let mut freeing = methods.iter().filter(|(_, body)| {
            body.net_acts()
                .any(|act| is_its(act) && act.verb == sought.verb)
        });
        if sought.verb == Verb::Take {
            // A queue that is drained on demand is full for as long as nobody asks.
            let is_consumer = |body: &Body| {
                let mut takes = body
                    .acts
                    .iter()
                    .filter(|(_, act)| is_its(act) && act.verb == Verb::Take);
                is_task(&body.code.name)
                    || takes.any(|(at, _)| {
                        body.code
                            .loops
                            .iter()
                            .any(|it| !it.counts && it.range.contains(at))
                    })
            };
            let is_known = freeing.clone().next().is_some() || sought.waiters > 1;
            return Ok(is_known && freeing.all(|(_, body)| is_consumer(body)));
        }
        let gives_back = |site: &Site| {
            site.body
                .acts
                .iter()
                .any(|(at, act)| Some(*at) == site.bci && is_its(act) && site.body.is_balanced(act))
        };
        let is_callback = |(is_inner, body): &(bool, Rc<Body>)| {
            is_task(&body.code.name) || *is_inner && !body.code.name.starts_with("close")
        };
        Ok(sites.iter().any(gives_back) && !freeing.any(is_callback))
    }
}
