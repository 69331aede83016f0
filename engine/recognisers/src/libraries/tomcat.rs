//! Tomcat's pool of workers, and its limit on connections.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, ResourceKind};

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::jdk::thread_pool::ThreadPool;
use crate::recogniser::{Found, Holders, Recogniser, Waiter, count};

/// Older versions extend the JDK's pool, and are read as that.
const POOL: &str = "org.apache.tomcat.util.threads.ThreadPoolExecutor";

pub struct Tomcat;

impl ExecutorFamily for Tomcat {
    fn works_in(&self, method: &Method) -> bool {
        method.is(POOL, "runWorker")
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        worker.find(&[POOL])
    }

    fn read<'a>(&self, pool: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        ThreadPool.read(pool, into)?;
        // Its queue refuses tasks for as long as it can grow.
        if into.room == Room::MayGrow {
            into.room = Room::Spare;
        }
        Ok(())
    }
}

impl Recogniser for Tomcat {
    fn knows(&self, method: &Method) -> bool {
        method.is(
            "org.apache.tomcat.util.threads.LimitLatch",
            "countUpOrAwait",
        )
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let latch = waiter
            .blocker
            .map(|sync| sync.get("this$0"))
            .transpose()?
            .flatten();
        Ok(latch.map(|latch| Found::Object(ResourceKind::Pool, latch, None)))
    }

    fn facts(&self, latch: ObjectRef, facts: &mut Facts) -> Result<()> {
        facts.name = Some("maxConnections".into());
        (facts.in_use, facts.capacity) = (count(latch, "count")?, count(latch, "limit")?);
        Ok(())
    }

    fn holders(&self, _latch: ObjectRef) -> Result<Holders> {
        Ok(Holders::Unknown)
    }
}
