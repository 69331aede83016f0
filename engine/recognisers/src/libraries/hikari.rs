//! HikariCP's pool of JDBC connections.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, ResourceKind};

use crate::recogniser::{Found, Holders, Recogniser, Waiter, count, name};

const BAG: &str = "com.zaxxer.hikari.util.ConcurrentBag";
/// The state of an entry that is lent.
const IN_USE: i64 = 1;

pub struct Hikari;

/// The pool's entries, each with whether it is lent.
fn entries(pool: ObjectRef<'_>) -> Result<Vec<(ObjectRef<'_>, bool)>> {
    let array = pool
        .field("connectionBag")?
        .field("sharedList")?
        .field("array")?
        .required()?;
    let entries = array.elements()?.filter_map(Result::transpose);
    entries
        .map(|entry| entry.and_then(|it| Ok((it, it.field("state")?.int()? == IN_USE))))
        .collect()
}

fn capacity(pool: ObjectRef) -> Result<Option<usize>> {
    count(pool.field("config")?.required()?, "maxPoolSize")
}

impl Recogniser for Hikari {
    fn knows(&self, method: &Method) -> bool {
        method.is(BAG, "borrow")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let pool = waiter
            .find(&[BAG])?
            .map(|bag| bag.get("listener"))
            .transpose()?
            .flatten();
        Ok(pool.map(|pool| Found::Object(ResourceKind::Pool, pool, None)))
    }

    fn facts(&self, pool: ObjectRef, facts: &mut Facts) -> Result<()> {
        facts.name = name(pool, "poolName")?;
        facts.in_use = Some(
            entries(pool)?
                .iter()
                .filter(|(_, is_lent)| *is_lent)
                .count(),
        );
        facts.capacity = capacity(pool)?;
        Ok(())
    }

    fn holders(&self, pool: ObjectRef) -> Result<Holders> {
        let entries = entries(pool)?;
        // With room for more connections, the waiters depend on the thread that makes them.
        if let Some(adder) = pool.get("addConnectionExecutor")?
            && Some(entries.len()) < capacity(pool)?
        {
            return Ok(Holders::Executor(adder.object()));
        }
        // A borrower has a proxy, which refers to the driver's connection until it is closed.
        let (mut lent, mut own) = (Vec::new(), vec![pool.object()]);
        for (entry, is_lent) in entries {
            own.push(entry.object());
            lent.extend(
                entry
                    .get("connection")?
                    .filter(|_| is_lent)
                    .map(ObjectRef::object),
            );
        }
        Ok(Holders::Borrowers { lent, own })
    }
}
