//! One task in full, with the variables of its frames.

use std::ops::Range;
use std::rc::Rc;

use jweft_classlib::CompletableFuture;
use jweft_model::{
    Activation, End, Error, Location, Object, Reach, Result, Slot, SlotKind, TaskKind, Walk,
};
use jweft_recognisers::Pipeline;
use jweft_recognisers::kotlin::Part;
use jweft_snapshot::ResourceKind;
use jweft_target::Address;

use super::{Activity, Found, TaskReader};
use crate::{FullStack, Session, StackOptions};

impl TaskReader<'_> {
    /// The object that has the state of each of a task's frames that no thread runs: a frame or a function.
    pub fn frame_objects(&self, found: &Found, index: usize) -> Result<Vec<Object>> {
        let (links, mut objects) = (&found.links[index], Vec::new());
        if let (Some(TaskKind::Coroutine), Some(top)) = (found.all[index].library_task, links.top) {
            // The task's stack has the frames before any damage, and says what that is.
            _ = self.follow(top, |object, part| {
                objects.extend(matches!(part, Part::Frame(_)).then_some(object));
                Ok(true)
            });
        }
        objects
            .extend(&found.functions[links.functions.start as usize..links.functions.end as usize]);
        Ok(objects)
    }

    /// Such an object, and those that its own fields refer to, whether or not a variable is known to be there.
    pub fn objects_of(&self, object: Object) -> Result<Vec<Object>> {
        let (heap, mut objects) = (self.parts.objects.heap, vec![object]);
        for field in heap
            .class(heap.class_of(object)?)?
            .fields
            .iter()
            .filter(|it| !it.is_static)
        {
            objects.extend(heap.value(object, field)?.object());
        }
        Ok(objects)
    }

    /// The variables that such an object keeps. Those of a function are what it has captured.
    fn slots_of(&self, object: Object) -> Result<Vec<Slot>> {
        let heap = self.parts.objects.heap;
        if let Part::Frame(fields) = &*self.parts.of(object)? {
            return Ok(self
                .frames
                .slots(object, &*self.frames.place(object, fields)?));
        }
        let class = heap.class(heap.class_of(object)?)?;
        let fields = (0..).zip(class.fields.iter().filter(|it| !it.is_static));
        let slots = fields.map(|(index, field)| Slot {
            name: Some(field.name.clone()),
            type_name: Some(jweft_model::Kind::spell(&field.descriptor).into()),
            ..Slot::read(
                SlotKind::Local,
                index,
                heap.value(object, field),
                Location::Memory(object.address() + u64::from(field.offset)),
            )
        });
        Ok(slots.collect())
    }

    /// A task's frames, with the slots of those in `with_slots`.
    fn walk(&self, found: &Found, index: usize, with_slots: Range<usize>) -> Result<Walk> {
        let (vm, mut activations) = (self.session.vm(), Vec::new());
        let Some(stack) = found.all[index].stack else {
            return Ok(Walk {
                activations,
                end: End::Bottom,
            });
        };
        if let Activity::Runs { thread, frames } = found.links[index].activity {
            activations = vm
                .walk_slots(&self.threads[thread as usize], with_slots.clone())
                .activations;
            activations.truncate(frames as usize);
        }
        let suspended = vm.stacks().frames(stack).skip(activations.len());
        for (frame, object) in suspended.zip(self.frame_objects(found, index)?) {
            let slots = with_slots
                .contains(&activations.len())
                .then(|| self.slots_of(object));
            let slots = slots.transpose()?.unwrap_or_default();
            activations.push(Activation {
                frame,
                bci: None,
                pc: None,
                extent: None,
                os_position: None,
                slots,
            });
        }
        Ok(Walk {
            activations,
            end: vm.stacks().end(stack),
        })
    }

    /// The tasks that are found without a trace of the heap, if those tell all of the one that an object stands for.
    fn relatives(&self, object: Object) -> Result<Option<Found>> {
        let mut related = Found {
            is_partial: true,
            ..Found::default()
        };
        if Pipeline::is_subscriber(&self.parts.objects.at(object).class_name()?) {
            self.read_subscriptions(&mut related)?;
            return Ok(Some(related));
        }
        if matches!(*self.parts.of(object)?, Part::Job(_)) {
            self.read_related_coroutines(vec![object], &mut related)?;
        }
        if let Some(index) =
            index_in(&related, object).filter(|&it| related.all[it].state.is_some())
        {
            let is_whole = match related.links[index].activity {
                Activity::Waits(wait) if wait.kind == ResourceKind::Lock => wait
                    .object
                    .is_some_and(|it| related.holders.contains_key(&it)),
                Activity::Waits(wait) => wait.object.is_some() || wait.kind == ResourceKind::Delay,
                activity => activity != Activity::Ready,
            };
            if is_whole || related.links[index].activity != Activity::Ready && !self.is_heap_small()
            {
                return Ok(Some(related));
            }
        }
        Ok(None)
    }
}

/// The task that an object stands for.
fn index_in(found: &Found, object: Object) -> Option<usize> {
    if let Some(&index) = found.of_job.get(&object) {
        return Some(index as usize);
    }
    let is_head = |it: Activity| matches!(it, Activity::Waits(wait) if wait.object == Some(object));
    let of_kind =
        |kind| (0..found.all.len()).filter(move |&it| found.all[it].library_task == Some(kind));
    let mut chains = of_kind(TaskKind::Future).chain(of_kind(TaskKind::Subscription));
    (chains.find(|&it| found.all[it].continuation == Some(object)))
        .or_else(|| of_kind(TaskKind::Future).find(|&it| is_head(found.links[it].activity)))
}

impl Session {
    /// The object at an address and a reader for it, if it is of a class that can stand for a task.
    fn task_object(&self, address: Address) -> Result<Option<(Object, TaskReader<'_>)>> {
        let Ok(object) = self.vm().heap().object_at(address) else {
            return Ok(None);
        };
        let object = self.objects().at(object);
        let (class, ancestry) = (
            object.class_name()?,
            self.vm().heap().ancestry(object.class()?)?,
        );
        // A coroutine that has no job ends in a continuation of any class, which has this method.
        let is_end = ancestry.iter().any(|it| {
            self.vm()
                .code(it.0, Some("resumeWith"))
                .is_ok_and(|it| !it.is_empty())
        });
        if !is_end && !Pipeline::is_subscriber(&class) && CompletableFuture::of(object)?.is_none() {
            return Ok(None);
        }
        let reader = TaskReader::new(self, self.threads(Reach::Alive, &|_| true)?)?;
        Ok(Some((object.object(), reader)))
    }

    /// Whether [`Session::task_stack`] would trace the heap. What fails here is left for that to report.
    pub fn task_takes_trace(&self, address: Address) -> bool {
        let (answer, _) = self
            .warnings()
            .capture(|| match self.task_object(address)? {
                Some((object, reader)) => reader.relatives(object).map(|it| it.is_none()),
                None => Ok(false),
            });
        answer.unwrap_or(false)
    }

    /// The stack of the task at an address. `None` if what is there can be none.
    pub fn task_stack(&self, address: Address, options: StackOptions) -> Result<Option<FullStack>> {
        let Some((object, reader)) = self.task_object(address)? else {
            return Ok(None);
        };
        let found = (reader.relatives(object)?).map_or_else(|| reader.search(true), Ok)?;
        let Some(index) = index_in(&found, object) else {
            let class = self.objects().at(object).class_name()?;
            return Err(Error::not_found(format!(
                "{address} is a {class} that stands for no task: it is complete, or garbage, or nothing follows it. `vthreads --async` lists the tasks"
            )));
        };
        let walk = reader.walk(&found, index, 0..if options.slots { usize::MAX } else { 0 })?;
        let (task, options) = (
            found.all[index].clone(),
            StackOptions {
                native: false,
                ..options
            },
        );
        let children = found
            .all
            .iter()
            .zip(&found.parents)
            .filter(|it| *it.1 == task.continuation);
        let mut awaited = reader.awaited(&found, index)?;
        if let Some(head) = awaited
            .as_mut()
            .filter(|_| task.library_task == Some(TaskKind::Future))
            && let Some(future) = head.key.object()
        {
            Rc::make_mut(head.facts.get_or_insert_default()).field = reader.keeper_of(future)?;
        }
        Ok(Some(FullStack {
            awaited,
            parent: found.parents[index],
            children: children.filter_map(|it| it.0.continuation).collect(),
            ..FullStack::of_walk(self, task, &walk, options)?
        }))
    }
}
