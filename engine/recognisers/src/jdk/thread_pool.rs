//! `ThreadPoolExecutor`, which the JDK's fixed, cached, single and scheduled executors are.

use jweft_classlib::{ObjectRef, Queue};
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, Remark, ResourceKind};

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::recogniser::{Found, Holders, Recogniser, Waiter, count, name};

const CLASS: &str = "java.util.concurrent.ThreadPoolExecutor";
/// The bits of `ctl` that count the workers. It is negative until the pool is shut down.
const WORKERS: i64 = (1 << 29) - 1;

pub struct ThreadPool;

impl ExecutorFamily for ThreadPool {
    fn works_in(&self, method: &Method) -> bool {
        method.is(CLASS, "runWorker")
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        worker.find(&[CLASS])
    }

    /// Tomcat's pool has the same fields.
    fn read<'a>(&self, pool: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        for worker in pool.field("workers")?.required()?.members()? {
            into.workers
                .extend(worker.get("thread")?.map(ObjectRef::object));
        }
        let queue = pool.field("workQueue")?.required()?;
        let is_scheduled = queue.class_name()?.ends_with("$DelayedWorkQueue");
        if is_scheduled {
            into.timed = Some(queue);
        } else {
            into.queues.push(queue);
        }
        // It grows beyond its core only when its queue refuses a task.
        let is_unbounded = is_scheduled
            || queue.class_name()?.starts_with("java.util.concurrent.")
                && Queue(queue).len()?.is_some()
                && Queue(queue).capacity()?.is_none();
        let core = count(pool, "corePoolSize")?.unwrap_or(0).max(1);
        let most = if is_unbounded {
            core
        } else {
            count(pool, "maximumPoolSize")?.unwrap_or(0)
        };
        into.capacity = Some(most).filter(|&most| most < i32::MAX as usize);
        let workers = into.workers.len();
        let is_adding = (pool.field("ctl")?.number()? & WORKERS) as usize != workers;
        into.room = match workers {
            _ if is_adding => Room::Spare,
            _ if workers >= most => Room::Full,
            _ if workers < core => Room::Spare,
            _ => Room::MayGrow,
        };
        let factory = pool.get("threadFactory")?;
        let prefix = factory
            .map(|it| name(it, "namePrefix"))
            .transpose()?
            .flatten();
        into.name = prefix.map(|it| {
            it.trim_end_matches("-thread-")
                .trim_end_matches('-')
                .to_owned()
        });
        Ok(())
    }
}

impl Recogniser for ThreadPool {
    fn knows(&self, method: &Method) -> bool {
        method.is(CLASS, "awaitTermination")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .find(&[CLASS])?
            .map(|pool| Found::Object(ResourceKind::Subtasks, pool, None)))
    }

    fn facts(&self, pool: ObjectRef, facts: &mut Facts) -> Result<()> {
        facts.remark = (pool.field("ctl")?.number()? < 0).then_some(Remark::NotShutDown);
        Ok(())
    }

    fn holders(&self, pool: ObjectRef) -> Result<Holders> {
        Ok(Holders::Workers(pool.object()))
    }
}
