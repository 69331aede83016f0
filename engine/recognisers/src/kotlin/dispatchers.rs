//! The dispatchers that run coroutines, and the threads that wait in `runBlocking`.

use jweft_classlib::{ObjectRef, Objects};
use jweft_model::{Method, Object, Result};
use jweft_snapshot::ResourceKind;

use super::{atomic, is, library_name};
use crate::executor::{Executor, ExecutorFamily, Room};
use crate::recogniser::{Found, Recogniser, Waiter, count, name};

/// `controlState` counts the free permits to use a processor in its bits from this one on.
const CPU_PERMITS_SHIFT: u32 = 42;
/// Dispatchers that wrap one another.
const DEEPEST: usize = 16;

fn is_method(method: &Method, class: &str, name: &str) -> bool {
    &*method.name == name && library_name(&method.class) == Some(class)
}

/// The array of a `LockFreeTaskQueue`.
fn tasks_of(queue: ObjectRef) -> Result<Option<ObjectRef>> {
    atomic(queue, "_cur$volatile")?.required()?.get("array")
}

/// `runBlocking`.
pub struct RunBlocking;

impl Recogniser for RunBlocking {
    fn knows(&self, method: &Method) -> bool {
        is_method(method, "BlockingCoroutine", "joinBlocking")
    }

    fn renews_its_time_limit(&self) -> bool {
        true
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .blocker
            .map(|it| Found::Object(ResourceKind::Join, it, None)))
    }
}

/// The part of a `CoroutineScheduler` that is `Dispatchers.Default`: the workers that have a permit to use a processor.
pub struct Scheduler;

fn has_permit(worker: ObjectRef) -> Result<bool> {
    Ok(worker.field("state")?.field("name")?.string()?.as_deref() == Some("CPU_ACQUIRED"))
}

impl ExecutorFamily for Scheduler {
    fn works_in(&self, method: &Method) -> bool {
        is_method(
            method,
            "scheduling.CoroutineScheduler$Worker",
            "executeTask",
        )
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        match worker.thread.object.map(|it| worker.objects.at(it)) {
            Some(worker) if has_permit(worker)? => worker.get("this$0"),
            _ => Ok(None),
        }
    }

    fn read<'a>(&self, scheduler: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        into.name = name(scheduler, "schedulerName")?
            .map(|it| it.replace("DefaultDispatcher", "Dispatchers.Default"));
        into.capacity = count(scheduler, "corePoolSize")?;
        into.queues
            .extend(tasks_of(scheduler.field("globalCpuQueue")?.required()?)?);
        // The array of workers is wrapped once, and since 1.6 twice.
        let mut workers = scheduler.field("workers")?.required()?;
        for _ in 0..2 {
            workers = workers.get("array")?.unwrap_or(workers);
        }
        for worker in workers.elements()?.filter_map(Result::transpose) {
            let worker = worker?;
            if has_permit(worker)? {
                into.workers.push(worker.object());
                let own = worker.field("localQueue")?.required()?;
                into.queues.extend(own.get("buffer")?);
                into.next
                    .extend(atomic(own, "lastScheduledTask$volatile")?.object());
            }
        }
        let free = atomic(scheduler, "controlState$volatile")?.int()? >> CPU_PERMITS_SHIFT;
        if free == 0 && into.capacity == Some(into.workers.len()) {
            into.room = Room::Full;
        }
        Ok(())
    }
}

/// A view of a dispatcher that runs only so many tasks at once, as `Dispatchers.IO` is.
pub struct Limited;

const LIMITED: &str = "internal.LimitedDispatcher";

impl ExecutorFamily for Limited {
    fn works_in(&self, method: &Method) -> bool {
        is_method(method, LIMITED, "run")
            || is_method(method, "internal.LimitedDispatcher$Worker", "run")
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        // The frame's receiver is its first slot, before the task that it runs.
        for &object in worker.slots()? {
            match library_name(&object.class_name()?) {
                Some(LIMITED) => return Ok(Some(object)),
                Some("internal.LimitedDispatcher$Worker") => return object.get("this$0"),
                _ => {}
            }
        }
        Ok(None)
    }

    fn read<'a>(&self, view: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        let is_io = is(
            view.field("dispatcher")?.required()?,
            "scheduling.UnlimitedIoScheduler",
        )?;
        into.name = name(view, "name")?.or(is_io.then(|| "Dispatchers.IO".into()));
        into.capacity = count(view, "parallelism")?;
        into.queues
            .extend(tasks_of(view.field("queue")?.required()?)?);
        // It doesn't list its workers, and one that is still queued beneath may have no thread.
        into.is_full_when_all_work = true;
        Ok(())
    }
}

/// What runs the coroutines of one dispatcher.
#[derive(Default)]
pub struct Dispatcher {
    /// The executors that a coroutine passes through, as [`crate::EXECUTORS`] know them, the first one first.
    pub executors: Vec<Object>,
    /// The `java.lang.Thread` whose event loop it is.
    pub thread: Option<Object>,
}

impl Dispatcher {
    /// A dispatcher of an unknown class has neither executors nor a thread.
    pub fn read(objects: Objects, dispatcher: Object) -> Result<Self> {
        let (mut found, mut next) = (Self::default(), Some(objects.at(dispatcher)));
        for _ in 0..DEEPEST {
            let Some(at) = next else { break };
            let class = at.class_name()?;
            next = match library_name(&class) {
                Some("BlockingEventLoop") => {
                    found.thread = at.get("thread")?.map(ObjectRef::object);
                    None
                }
                Some("scheduling.DefaultIoScheduler") => {
                    let statics = objects.statics(at.class()?)?;
                    statics
                        .into_iter()
                        .find(|it| &*it.0 == "default")
                        .map(|it| it.1)
                }
                Some(LIMITED) => {
                    found.executors.push(at.object());
                    at.get("dispatcher")?
                }
                Some("internal.NamedDispatcher") => at.get("dispatcher")?,
                Some("ExecutorCoroutineDispatcherImpl") => at.get("executor")?,
                Some("scheduling.CoroutineScheduler") => {
                    found.executors.push(at.object());
                    None
                }
                Some(_) => at.get("coroutineScheduler")?,
                // `Executors` hides some of its pools behind a wrapper.
                None if class.starts_with("java.util.concurrent.Executors$") => at.get("e")?,
                None => {
                    found.executors.push(at.object());
                    None
                }
            };
        }
        Ok(found)
    }
}
