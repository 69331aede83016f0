//! The connection pools of Apache HttpClient 4 and 5. Each route has a part of the pool, with a limit of its own.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, ResourceKind};

use crate::recogniser::{Found, Holders, Recogniser, Waiter, count, name};

const POOL_4: &str = "org.apache.http.pool.AbstractConnPool";

pub struct HttpClient;

/// A route's host and port. Version 5 wraps them once more.
fn peer(route: ObjectRef) -> Result<Option<String>> {
    let Some(target) = route.get("targetHost")? else {
        return Ok(None);
    };
    let host = target.get("host")?.unwrap_or(target);
    let port = host.field("port")?.int()?;
    Ok(name(host, "hostname")?
        .or(name(host, "name")?)
        .map(|name| format!("{name}:{port}")))
}

/// The value that a map has for a route with this peer.
fn for_peer<'a>(map: ObjectRef<'a>, wanted: &Option<String>) -> Result<Option<ObjectRef<'a>>> {
    for (route, value) in map.entries()? {
        if peer(route)? == *wanted {
            return Ok(value);
        }
    }
    Ok(None)
}

fn leased(part: ObjectRef<'_>) -> Result<Vec<ObjectRef<'_>>> {
    part.field("leased")?.required()?.members()
}

/// The whole pool, of which `part` may be one route's. Version 5 keeps no link to it.
fn whole(part: ObjectRef<'_>) -> Result<Option<ObjectRef<'_>>> {
    let is_whole = part.get("routeToPool")?.is_some();
    Ok(if is_whole {
        Some(part)
    } else {
        part.get("this$0")?.or(part.get("connPool")?)
    })
}

impl Recogniser for HttpClient {
    fn knows(&self, method: &Method) -> bool {
        method.is(POOL_4, "getPoolEntryBlocking")
            || method.is("org.apache.http.pool.PoolEntryFuture", "await")
            || method.is("org.apache.hc.core5.concurrent.BasicFuture", "get")
    }

    /// In version 4, all routes share one condition.
    fn blocker_tells(&self) -> bool {
        false
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        for request in waiter.slots()? {
            let (Some(route), Some(owner)) = (request.get("val$route")?, request.get("this$0")?)
            else {
                continue;
            };
            let pool = owner.get("pool")?.unwrap_or(owner);
            let Some(parts) = pool.get("routeToPool")? else {
                continue;
            };
            let most = pool.try_field("maxTotal")?.map(|it| it.int()).transpose()?;
            let part = match most {
                Some(most) if leased(pool)?.len() as i64 >= most => Some(pool),
                _ => for_peer(parts, &peer(route)?)?,
            };
            return Ok(part.map(|part| Found::Object(ResourceKind::Pool, part, None)));
        }
        Ok(None)
    }

    fn facts(&self, part: ObjectRef, facts: &mut Facts) -> Result<()> {
        let in_use = leased(part)?.len();
        facts.in_use = Some(in_use);
        facts.peer = part.get("route")?.map(peer).transpose()?.flatten();
        facts.capacity = match whole(part)? {
            Some(pool) if pool == part => count(pool, "maxTotal")?,
            Some(pool) if pool.get("maxPerRoute")?.is_some() => {
                match for_peer(pool.field("maxPerRoute")?.required()?, &facts.peer)? {
                    Some(limit) => count(limit, "value")?,
                    None => count(pool, "defaultMaxPerRoute")?,
                }
            }
            // A thread waits for a route only while that is at its limit.
            _ => Some(in_use),
        };
        Ok(())
    }

    fn holders(&self, part: ObjectRef) -> Result<Holders> {
        let lent = leased(part)?.into_iter().map(ObjectRef::object).collect();
        let own = whole(part)?
            .into_iter()
            .chain([part])
            .map(ObjectRef::object)
            .collect();
        Ok(Holders::Borrowers { lent, own })
    }
}
