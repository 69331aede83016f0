//! The threads whose frames have yet to free a sought resource.

use std::rc::Rc;

use jweft_classlib::{ObjectRef, Queue};
use jweft_model::{Mention, Object, Result, StackId};
use rustc_hash::FxHashMap;

use super::roles::{Role, Use};
use super::{MOST_SEARCHES, Search};
use crate::waits::GraphBuilder;
use crate::waits::code_index::{Act, Receiver};
use crate::waits::verbs::{self, Family, Verb};

/// The distinct stacks whose code is read.
const MOST_STACKS: usize = 5000;
/// How far, and through how many objects, a search goes from a frame.
const FROM_FRAME: (usize, usize) = (3, 400);
/// The same from a collection of pending requests: through its table and a node, to a request and its latch.
const FROM_SOURCE: (usize, usize) = (5, 1000);
/// The elements that are read of a queue which is no known executor's.
const BACKLOG: usize = 200;
const COLLECTION: &str = "java.util.AbstractCollection";

/// Whether an act is on a local variable of a frame that has several queues at hand, as a pipeline's stage has.
fn may_mean_another_queue(act: &Act, near: &[ObjectRef]) -> Result<bool> {
    let mut queues = 0;
    if (act.family, &act.receiver) == (Family::Queue, &Receiver::Unknown) {
        for object in near {
            queues += usize::from(object.class_name()?.ends_with("BlockingQueue"));
        }
    }
    Ok(queues > 1 || (act.family, &act.receiver) == (Family::Channel, &Receiver::Unknown))
}

impl<'a> GraphBuilder<'a> {
    pub(super) fn search_threads(&mut self, search: &mut Search<'_, 'a>) -> Result<()> {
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
                    for queue in search.receivers(&drain.act.receiver, &near)? {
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
                    Role::Takes => {
                        awaits(act.family)
                            || act.family == Family::Queue && self.graph.edge(thread).is_some()
                    }
                    Role::HasTaken => self.graph.is_idle(thread),
                    Role::Holds | Role::Frees => false,
                };
                if is_no_use {
                    continue;
                }
                let near = self.near_frame(search, thread, frame, &backlog)?;
                let (pending, is_in_turn) = self.near_source(search, frame, &near)?;
                // A waiter can free what it waits for only as a holder, or as the consumer of a queue.
                let is_own_cause =
                    matches!(role, Role::Holds | Role::HasTaken) || act.verb == Verb::Take;
                let is_other = |it: &usize| Some(*it) != awaited;
                let mut resources = search.freed(act, &near)?;
                // What a frame has at hand beside the request that it looked up may be its own wait.
                let is_exact = act.source.is_none()
                    || act.family == Family::Latch && matches!(act.receiver, Receiver::Field(_));
                let is_exact = is_exact && !may_mean_another_queue(act, &near)?;
                resources.retain(|it| is_own_cause && is_exact || is_other(it));
                // A waiter that will pass a permit on to the next in line has yet to get one.
                let hands_out_replies = (act.family, *role) == (Family::Future, Role::Holds);
                let is_in_line = |it: &usize| {
                    is_in_turn && !hands_out_replies && search.stacks.get(it) == Some(&stack)
                };
                resources.extend(search.freed(act, &pending)?);
                resources.retain(|it| (is_own_cause || is_other(it)) && !is_in_line(it));
                let resources = resources.into_iter();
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
        let mut near = Vec::from_iter(near.objects());
        // A callee that notifies its `this` may be called on a static field.
        if (act.family, &act.receiver) == (Family::Monitor, &Receiver::Unknown)
            && act.origin != Rc::as_ptr(&body.code)
        {
            near.extend(body.statics.iter().map(|&it| self.objects.at(it)));
        }
        Ok(near)
    }

    /// The objects in the collection from which a frame takes the receiver of its act, and whether that is a queue.
    fn near_source(
        &self,
        search: &Search<'_, 'a>,
        frame: &Use,
        near: &[ObjectRef<'a>],
    ) -> Result<(Vec<ObjectRef<'a>>, bool)> {
        let Some(source) = frame.act.source.as_ref().filter(|_| !near.is_empty()) else {
            return Ok((Vec::new(), false));
        };
        let statics = frame.body.statics.iter().map(|&it| self.objects.at(it));
        let sources =
            search.receivers(source, &Vec::from_iter(near.iter().copied().chain(statics)))?;
        let sources = Vec::from_iter(sources.into_iter().map(|it| self.objects.at(it)));
        let is_queue = sources.first().map(|it| it.is_a(COLLECTION)).transpose()?;
        let near = self.objects.near(sources, FROM_SOURCE, |_| false)?;
        Ok((near.objects().collect(), is_queue == Some(true)))
    }

    /// The first elements of a queue, and the sought resources that they would free as tasks.
    fn backlog(
        &self,
        search: &mut Search<'_, 'a>,
        queue: Object,
    ) -> Result<(Vec<ObjectRef<'a>>, Vec<usize>)> {
        if !search.backlogs.contains_key(&queue) {
            let (mut elements, mut freed) = (Vec::new(), Vec::new());
            if self.objects.at(queue).is_a(COLLECTION)? {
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
}
