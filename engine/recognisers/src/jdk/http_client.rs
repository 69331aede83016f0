//! The JDK's `HttpClient`. No thread reads its sockets on a caller's behalf, so the request tells the peer.

use jweft_classlib::{CompletableFuture, ObjectRef, Queue};
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind};

use crate::recogniser::{Found, Recogniser, Waiter};

/// The package of the client's own classes.
pub const PACKAGE: &str = "jdk.internal.net.http.";
/// The most characters of a host's name.
const LONGEST_HOST: usize = 255;

pub struct HttpClient;

/// The host and port of the first of these objects that is a request, or an exchange that has one.
pub fn reply_to<'a>(objects: impl IntoIterator<Item = ObjectRef<'a>>) -> Result<Facts> {
    let mut facts = Facts {
        action: Some(Action::Read),
        ..Facts::default()
    };
    for object in objects {
        let request = match object.class_name()?.strip_prefix(PACKAGE) {
            Some("Exchange") => object.get("request")?,
            Some("MultiExchange") => object.get("currentreq")?,
            Some("ImmutableHttpRequest" | "HttpRequestImpl") => Some(object),
            _ => None,
        };
        if let Some(uri) = request.map(|it| it.get("uri")).transpose()?.flatten()
            && let Some(host) = uri.get("host")?
        {
            let scheme = uri.field("scheme")?.string()?.unwrap_or_default();
            let port = match uri.field("port")?.int()? {
                port @ 0.. => port,
                _ if scheme.eq_ignore_ascii_case("https") => 443,
                _ => 80,
            };
            facts.peer = Some(format!("{}:{port}", host.start(LONGEST_HOST)?));
            break;
        }
    }
    Ok(facts)
}

/// Whether the executor that the application gave to an exchange's client has tasks queued.
fn has_backlog(exchange: ObjectRef) -> Result<bool> {
    let mut at = Some(exchange);
    for field in ["executor", "delegate"] {
        at = at.map(|it| it.get(field)).transpose()?.flatten();
    }
    let Some(executor) = at else { return Ok(false) };
    // `newSingleThreadExecutor` wraps its pool.
    let queue = executor.get("e")?.unwrap_or(executor).get("workQueue")?;
    Ok(queue.map(|it| Queue(it).len()).transpose()?.flatten() > Some(0))
}

impl Recogniser for HttpClient {
    fn knows(&self, method: &Method) -> bool {
        method.is("jdk.internal.net.http.HttpClientImpl", "send")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        // The client may run a handler's code, or take a lock, on the caller's thread before it waits.
        if !(waiter.blocker.map(|it| it.class_name()).transpose()?)
            .is_some_and(|it| CompletableFuture::is_waiter_node(&it))
        {
            return Ok(None);
        }
        // The request may be dead in its slot, but the future can cancel its exchange.
        let mut objects = waiter.slots()?.to_vec();
        let mut exchange = waiter.find(&["jdk.internal.net.http.common.MinimalFuture"])?;
        for field in ["cancelable", "cancelableRef", "referent"] {
            exchange = exchange.map(|it| it.get(field)).transpose()?.flatten();
        }
        // The request may not have left that queue. The future's chain tells.
        if exchange.map(has_backlog).transpose()? == Some(true) {
            return Ok(None);
        }
        objects.splice(..0, exchange);
        let facts = reply_to(objects)?;
        Ok(Some(Found::Outside(ResourceKind::Socket, facts.into())))
    }
}
