//! OkHttp's dispatcher of asynchronous calls, and its HTTP/2 streams. A call over HTTP/1.1 waits on its own socket.

use jweft_classlib::{ObjectRef, Queue};
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind};

use crate::executor::{Executor, ExecutorFamily, Room};
use crate::jdk::socket::add_peer;
use crate::recogniser::{Found, Recogniser, Waiter, count};

const CALLS: [&str; 2] = ["okhttp3.RealCall", "okhttp3.internal.connection.RealCall"];
const STREAM: &str = "okhttp3.internal.http2.Http2Stream";

pub struct OkHttp;

impl ExecutorFamily for OkHttp {
    fn works_in(&self, method: &Method) -> bool {
        method
            .class
            .strip_suffix("$AsyncCall")
            .is_some_and(|it| CALLS.contains(&it))
    }

    fn executor_of<'a>(&self, worker: &Waiter<'a>) -> Result<Option<ObjectRef<'a>>> {
        worker
            .find(&CALLS)?
            .map_or(Ok(None), |call| call.follow(&["client", "dispatcher"]))
    }

    fn read<'a>(&self, dispatcher: ObjectRef<'a>, into: &mut Executor<'a>) -> Result<()> {
        let ready = dispatcher.field("readyAsyncCalls")?.required()?;
        into.queues.push(ready);
        let running = Queue(dispatcher.field("runningAsyncCalls")?.required()?)
            .contents()?
            .elements
            .len();
        // A call is held back by the limit for all, or else by that for its host.
        let (all, per_host) = (
            count(dispatcher, "maxRequests")?,
            count(dispatcher, "maxRequestsPerHost")?,
        );
        into.capacity = if Some(running) >= all {
            all
        } else {
            per_host.max(Some(running))
        };
        if Some(running) >= into.capacity {
            into.room = Room::MayGrow;
        }
        Ok(())
    }
}

impl Recogniser for OkHttp {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == STREAM && method.name.starts_with("waitForIo")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let connection = waiter
            .blocker
            .map(|stream| stream.get("connection"))
            .transpose()?
            .flatten();
        let writes = waiter
            .methods()
            .any(|method| method.class.ends_with("$FramingSink"));
        let mut facts = Facts {
            action: Some(if writes { Action::Write } else { Action::Read }),
            ..Facts::default()
        };
        // Newer versions wrap the socket, and TLS wraps it again.
        let socket = connection.map(|it| it.get("socket")).transpose()?.flatten();
        for object in waiter.objects.near(socket, (4, 64), |_| false)?.objects() {
            if facts.peer.is_none() && object.is_a("java.net.Socket")? {
                add_peer(object, &mut facts)?;
            }
        }
        Ok(Some(Found::Outside(ResourceKind::Socket, facts.into())))
    }
}
