//! Netty's event loops and promises.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::ResourceKind;

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::recogniser::{Found, Holders, Recogniser, Waiter};

const LOOP: &str = "io.netty.util.concurrent.SingleThreadEventExecutor";
const PROMISE: &str = "io.netty.util.concurrent.DefaultPromise";

pub struct Netty;

impl ExecutorFamily for Netty {
    fn works_in(&self, method: &Method) -> bool {
        &*method.name == "run"
            && method
                .class
                .strip_prefix(LOOP)
                .is_some_and(|rest| rest.starts_with('$'))
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        worker.find(&[LOOP])
    }

    fn read<'a>(&self, event_loop: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        (into.capacity, into.room) = (Some(1), Room::Full);
        into.queues.extend(event_loop.get("taskQueue")?);
        into.timed = event_loop.get("scheduledTaskQueue")?;
        Ok(())
    }
}

impl Recogniser for Netty {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == PROMISE && method.name.starts_with("await")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let Some(promise) = waiter.blocker else {
            return Ok(None);
        };
        // That is how a server's `main` lasts as long as its channel.
        let channel = promise
            .get("channel")?
            .map(ObjectRef::class_name)
            .transpose()?;
        let serves = promise.class_name()?.ends_with("$CloseFuture")
            && channel.is_some_and(|it| it.contains("Server"));
        Ok(Some(if serves {
            Found::Work
        } else {
            Found::Object(ResourceKind::Future, promise, None)
        }))
    }

    fn holders(&self, promise: ObjectRef) -> Result<Holders> {
        let of_channel = promise
            .get("channel")?
            .map(|it| it.get("eventLoop"))
            .transpose()?
            .flatten();
        let event_loop = promise.get("executor")?.or(of_channel);
        Ok(event_loop.map_or(Holders::Anyone, |it| Holders::Executor(it.object())))
    }
}
