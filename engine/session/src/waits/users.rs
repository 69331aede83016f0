//! Finds who would free a semaphore, a queue, a latch or a future, of which nothing keeps a record.
//!
//! A thread is a likely holder if one of its frames has yet to run code that frees the object, and a queued task if its
//! own code would. Where the code names a static field, that settles which object it means. Otherwise the object must
//! be near the frame's or the task's own.

mod conclusions;
mod roles;
mod tasks;
mod threads;

use std::cmp::Reverse;
use std::rc::Rc;

use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::{Class, Code, Object, Result, StackId};
use jweft_snapshot::Supply;
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::code_index::{Act, CodeIndex, Receiver, core_of};
use super::verbs::{self, Family, Verb};

/// The resources whose users are sought.
const MOST_RESOURCES: usize = 5000;
/// The threads, and the tasks, around which objects are searched.
const MOST_SEARCHES: usize = 5000;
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

struct Search<'c, 'a> {
    code: &'c CodeIndex<'a>,
    /// By the object, and the verb that frees it.
    sought: FxHashMap<(Object, Verb), Sought>,
    needs: FxHashSet<(Family, Verb)>,
    /// For a monitor or a condition, the method in which it is waited on.
    waits_in: FxHashMap<usize, *const Code>,
    /// The stack of one waiter for each resource.
    stacks: FxHashMap<usize, StackId>,
    searches: usize,
    /// What the tasks of each class do, and the static fields that they do it through.
    tasks: FxHashMap<Class, (Vec<Act>, Vec<Object>)>,
    /// The first elements of each queue that a thread drains, and the resources that they would free as tasks.
    backlogs: FxHashMap<Object, (Vec<ObjectRef<'a>>, Vec<usize>)>,
    /// The families of which some user may have been missed.
    unsure: FxHashSet<Family>,
}

impl<'a> Search<'_, 'a> {
    fn may_be_sought(&self, act: &Act) -> bool {
        match act.receiver {
            Receiver::Static(object) if act.family != Family::Future => {
                self.sought.contains_key(&(object, act.verb))
            }
            _ => self.needs.contains(&(act.family, act.verb)),
        }
    }

    /// The objects that an act may be done to, given those near its code.
    fn receivers(&self, receiver: &Receiver, near: &[ObjectRef<'a>]) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        match receiver {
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
        let mut objects = self.receivers(&act.receiver, near)?;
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

/// Whether a method is one that a thread or an executor is given to run.
fn is_task(name: &str) -> bool {
    matches!(name, "run" | "call" | "compute") || name.starts_with("lambda$")
}

impl<'a> GraphBuilder<'a> {
    /// The resources that wait for a signal, those first that a holder of something else waits for.
    fn sought(&self) -> Vec<(Object, Sought)> {
        let mut found = FxHashMap::<usize, (bool, Sought)>::default();
        // Crowds wait for one thing.
        let mut unsought = None;
        for (thread, holds) in self.holders().into_iter().enumerate() {
            let edge = self
                .graph
                .edge(thread)
                .filter(|it| holds || Some(it.resource) != unsought);
            let Some((edge, stack)) =
                edge.and_then(|it| Some((it, self.graph.thread(thread).stack?)))
            else {
                continue;
            };
            if let Some(known) = found.get_mut(&edge.resource) {
                (known.0, known.1.waiters) = (known.0 || holds, known.1.waiters + 1);
            } else if (found.len() < MOST_RESOURCES || holds)
                && self.takes_guesses(edge.resource)
                && let Some((family, verb)) = verbs::needed_by(&self.graph.resources[edge.resource])
            {
                found.insert(
                    edge.resource,
                    (
                        holds,
                        Sought {
                            resource: edge.resource,
                            family,
                            verb,
                            stack,
                            waiters: 1,
                        },
                    ),
                );
            } else {
                unsought = Some(edge.resource);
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
            stacks: FxHashMap::default(),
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
            search.stacks.insert(it.resource, it.stack);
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
}
