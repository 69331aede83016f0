//! Jetty's `QueuedThreadPool`.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::recogniser::{Waiter, count, name};

const POOL: &str = "org.eclipse.jetty.util.thread.QueuedThreadPool";

pub struct Jetty;

impl ExecutorFamily for Jetty {
    fn works_in(&self, method: &Method) -> bool {
        method.is(
            "org.eclipse.jetty.util.thread.QueuedThreadPool$Runner",
            "run",
        )
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        worker.find(&[POOL])
    }

    fn read<'a>(&self, pool: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        into.name = name(pool, "_name")?;
        into.queues.extend(pool.get("_jobs")?);
        let threads = pool.field("_threads")?.required()?.members()?;
        into.workers
            .extend(threads.into_iter().map(ObjectRef::object));
        into.capacity = count(pool, "_maxThreads")?;
        if into.capacity.is_some_and(|most| into.workers.len() >= most) {
            into.room = Room::Full;
        }
        Ok(())
    }
}
