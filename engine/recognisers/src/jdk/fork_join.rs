//! `ForkJoinPool`, and the waits for its tasks and its end.

use jweft_classlib::{ForkJoinPool, ObjectRef};
use jweft_model::{Method, Result};
use jweft_snapshot::ResourceKind;

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::recogniser::{Found, Holders, Recogniser, Waiter};

const POOL: &str = "java.util.concurrent.ForkJoinPool";
const TASK: &str = "java.util.concurrent.ForkJoinTask";

pub struct ForkJoin;

impl ExecutorFamily for ForkJoin {
    fn works_in(&self, method: &Method) -> bool {
        method.is(POOL, "runWorker")
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        match worker.thread.object.map(|thread| worker.objects.at(thread)) {
            // The scheduler of virtual threads is in the graph as its carriers.
            Some(thread) if !thread.is_a("jdk.internal.misc.CarrierThread")? => thread.get("pool"),
            _ => Ok(None),
        }
    }

    fn read<'a>(&self, executor: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        let Some(pool) = ForkJoinPool::of(executor)? else {
            return Ok(());
        };
        into.queues = pool.queues()?;
        for queue in &into.queues {
            into.workers
                .extend(queue.get("owner")?.map(ObjectRef::object));
        }
        let common = executor.objects().static_object(POOL, "common")?;
        into.name = (common == Some(executor)).then(|| "ForkJoinPool.commonPool".into());
        let parallelism = pool.parallelism()?;
        into.capacity = Some(parallelism.max(into.workers.len()));
        // A worker that blocks on a task or a future asks the pool for a stand-in.
        into.room = if into.workers.len() < parallelism {
            Room::Spare
        } else {
            Room::MayGrow
        };
        Ok(())
    }
}

impl Recogniser for ForkJoin {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == TASK
            && (&*method.name == "awaitDone" || method.name.starts_with("external"))
            || method.is(POOL, "awaitTermination")
            || method.is(POOL, "close")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let awaits_task = waiter.method().is_some_and(|method| &*method.class == TASK);
        let (class, kind) = if awaits_task {
            (TASK, ResourceKind::Future)
        } else {
            (POOL, ResourceKind::Subtasks)
        };
        Ok(waiter
            .find(&[class])?
            .map(|object| Found::Object(kind, object, None)))
    }

    fn holders(&self, awaited: ObjectRef) -> Result<Holders> {
        Ok(if awaited.is_a(POOL)? {
            Holders::Workers(awaited.object())
        } else if awaited.field_of(TASK, "status")?.int()? < 0 {
            Holders::Nobody
        } else {
            Holders::Anyone
        })
    }
}
