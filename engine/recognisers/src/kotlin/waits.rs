//! What a suspended coroutine waits for. Its point of suspension keeps what a cancellation would have to undo, and that
//! names the thing.

use std::cell::OnceCell;
use std::rc::Rc;

use jweft_classlib::{CompletableFuture, ObjectRef, cached};
use jweft_model::{ClassCache, Object, Result};
use jweft_snapshot::{Action, ResourceKind};
use rustc_hash::FxHashMap;

use super::library_name;
use super::parts::{Part, Parts};
use crate::Suspension;

/// Reads waits.
pub struct Waits<'p, 'a> {
    parts: &'p Parts<'a>,
    objects: &'p [Object],
    /// The [`library_name`] of each class, or nothing.
    names: ClassCache<Rc<str>>,
    /// The [`Part::Queue`] that each segment or node belongs to.
    owners: OnceCell<FxHashMap<Object, Object>>,
}

impl<'p, 'a> Waits<'p, 'a> {
    /// Each [`Part::Queue`] must be among `objects`.
    pub fn new(parts: &'p Parts<'a>, objects: &'p [Object]) -> Self {
        Self {
            parts,
            objects,
            names: ClassCache::default(),
            owners: OnceCell::new(),
        }
    }

    fn name_of(&self, object: ObjectRef) -> Result<Rc<str>> {
        let name = || {
            Ok(library_name(&object.class_name()?)
                .unwrap_or_default()
                .into())
        };
        self.names.get(object.class()?, name)
    }

    fn owner_of(&self, node: ObjectRef) -> Result<Option<Object>> {
        let owners = cached(&self.owners, || {
            let mut owners = FxHashMap::default();
            let is_queue =
                |&&it: &&Object| (self.parts.of(it)).is_ok_and(|it| matches!(*it, Part::Queue));
            for &queue in self.objects.iter().filter(is_queue) {
                owners.extend(
                    self.parts
                        .queue_nodes(queue)?
                        .into_iter()
                        .map(|it| (it, queue)),
                );
            }
            Ok(owners)
        })?;
        Ok(owners.get(&node.object()).copied())
    }

    /// What a coroutine waits for at a point at which it is suspended. `None` if nothing there says.
    pub fn at(&self, point: Object, part: &Part) -> Result<Option<Suspension>> {
        use ResourceKind::{Delay, Future, Join, Lock, Park, Queue, Semaphore, Subtasks};
        let on = |kind, object: Option<ObjectRef>| {
            Ok(Some(Suspension::on(kind, object.map(ObjectRef::object))))
        };
        let channel = |object, action| {
            Ok(Some(Suspension {
                kind: Queue,
                object,
                action: Some(action),
            }))
        };
        let object = self.parts.objects.at(point);
        let Part::Cancellable {
            state,
            decision,
            has_index,
            ..
        } = *part
        else {
            let is_select = library_name(&object.class_name()?).is_some();
            return if is_select {
                on(Park, Some(object))
            } else {
                Ok(None)
            };
        };
        let Some(state) = self
            .parts
            .get(point, state)?
            .map(|it| self.parts.objects.at(it))
        else {
            return Ok(None);
        };
        let index = || Result::Ok(self.parts.decision(point, decision, has_index)?.1);
        match &*self.name_of(state)? {
            "sync.SemaphoreSegment" => {
                let waiter = state
                    .field("acquirers")?
                    .field("array")?
                    .required()?
                    .element(index()?)?;
                match waiter
                    .filter(|&it| it != object)
                    .map(|it| it.get("this$0"))
                    .transpose()?
                    .flatten()
                {
                    Some(mutex) => on(Lock, Some(mutex)),
                    None => Ok(Some(Suspension::on(Semaphore, self.owner_of(state)?))),
                }
            }
            "sync.CancelSemaphoreAcquisitionHandler" => {
                let segment = state.field("segment")?.required()?;
                Ok(Some(Suspension::on(Semaphore, self.owner_of(segment)?)))
            }
            "channels.ChannelSegment" => {
                // Each cell takes two elements. A sender adds the number of cells to its index.
                let cells = state.field("data")?.field("array")?.required()?.length()? / 2;
                let action = if index()? >= cells {
                    Action::Put
                } else {
                    Action::Take
                };
                channel(Some(state.field("_channel")?.required()?.object()), action)
            }
            "channels.AbstractChannel$RemoveReceiveOnCancel" => channel(
                Some(state.field("this$0")?.required()?.object()),
                Action::Take,
            ),
            "RemoveOnCancel" => {
                let node = state.field("node")?.required()?;
                match &*self.name_of(node)? {
                    "sync.MutexImpl$LockCont" => on(Lock, node.get("this$0")?),
                    name if name.starts_with("channels.SendElement") => {
                        channel(self.owner_of(node)?, Action::Put)
                    }
                    _ => Ok(None),
                }
            }
            "DisposeOnCancel" => {
                let handle = state.field("handle")?.required()?;
                match &*self.name_of(handle)? {
                    "EventLoopImplBase$DelayedResumeTask" => on(Delay, None),
                    "ResumeOnCompletion" => on(Join, handle.get("job")?),
                    "ResumeAwaitOnCompletion" => on(Future, handle.get("job")?),
                    "flow.SharedFlowImpl$Emitter" => Ok(Some(Suspension {
                        action: Some(Action::Put),
                        ..Suspension::on(Park, handle.get("flow")?.map(ObjectRef::object))
                    })),
                    _ => Ok(None),
                }
            }
            "AwaitAll$DisposeHandlersOnCancel" => on(Subtasks, state.get("this$0")?),
            "CancelFutureOnCancel" | "PublicCancelFutureOnCancel" => {
                let future = state.field("future")?.required()?;
                let task = future
                    .get("callable")?
                    .map(|it| it.get("task"))
                    .transpose()?
                    .flatten();
                match task {
                    Some(task) if super::is(task, "ResumeUndispatchedRunnable")? => on(Delay, None),
                    _ => on(Future, Some(future)),
                }
            }
            "InvokeOnCancel" | "CancelHandler$UserSupplied" => {
                let handler = state.field("handler")?.required()?;
                let is_await = library_name(&handler.class_name()?)
                    .is_some_and(|it| it.starts_with("future."));
                let future = handler.get("$future")?.filter(|_| is_await);
                let future = future.map(CompletableFuture::of).transpose()?.flatten();
                future.map_or(Ok(None), |it| on(Future, Some(it.0)))
            }
            name if name.starts_with("selects.") => on(Park, Some(state)),
            _ => Ok(None),
        }
    }
}

impl Parts<'_> {
    /// The jobs that an `awaitAll` is for. `None` for another object.
    pub fn jobs_of_await_all(&self, object: Object) -> Result<Option<Vec<Object>>> {
        let object = self.objects.at(object);
        if !super::is(object, "AwaitAll")? {
            return Ok(None);
        }
        let all = object.field("deferreds")?.required()?.elements()?;
        let all = all
            .filter_map(Result::transpose)
            .map(|it| it.map(ObjectRef::object));
        all.collect::<Result<_>>().map(Some)
    }
}
