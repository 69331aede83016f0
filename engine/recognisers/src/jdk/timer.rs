//! `java.util.Timer`, an executor with one thread.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::recogniser::Waiter;

pub struct Timer;

impl ExecutorFamily for Timer {
    fn works_in(&self, method: &Method) -> bool {
        method.is("java.util.TimerThread", "mainLoop")
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        Ok(worker.thread.object.map(|thread| worker.objects.at(thread)))
    }

    fn read<'a>(&self, thread: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        (into.capacity, into.room) = (Some(1), Room::Full);
        into.timed = thread.get("queue")?;
        Ok(())
    }
}
