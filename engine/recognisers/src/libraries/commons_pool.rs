//! Apache Commons Pool 2, on which DBCP and Jedis are built.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, ResourceKind};

use crate::recogniser::{Found, Holders, Recogniser, Waiter, count, name};

const DEQUE: &str = "org.apache.commons.pool2.impl.LinkedBlockingDeque";
/// The pool, and the part of a keyed pool for one key. Both have `allObjects`.
const POOLS: [&str; 2] = [
    "org.apache.commons.pool2.impl.GenericObjectPool",
    "org.apache.commons.pool2.impl.GenericKeyedObjectPool$ObjectDeque",
];

pub struct CommonsPool;

/// The pool's records of the objects that it has lent.
fn lent(pool: ObjectRef<'_>) -> Result<Vec<ObjectRef<'_>>> {
    let mut lent = Vec::new();
    for record in pool
        .field("allObjects")?
        .required()?
        .entries()?
        .into_iter()
        .filter_map(|it| it.1)
    {
        if record.field("state")?.field("name")?.string()?.as_deref() == Some("ALLOCATED") {
            lent.push(record);
        }
    }
    Ok(lent)
}

impl Recogniser for CommonsPool {
    fn knows(&self, method: &Method) -> bool {
        method.is(DEQUE, "takeFirst") || method.is(DEQUE, "pollFirst")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .find(&POOLS)?
            .map(|pool| Found::Object(ResourceKind::Pool, pool, None)))
    }

    fn facts(&self, pool: ObjectRef, facts: &mut Facts) -> Result<()> {
        facts.in_use = Some(lent(pool)?.len());
        if pool.is_a(POOLS[0])? {
            facts.capacity = count(pool, "maxTotal")?;
            // It has no name of its own but for JMX, as in `org.apache.commons.pool2:name=pool,type=…`.
            let jmx = pool.get("objectName")?.or(pool.get("oname")?);
            let jmx = jmx
                .map(|it| name(it, "_canonicalName"))
                .transpose()?
                .flatten();
            let mut parts = jmx.iter().flat_map(|it| it.split([':', ',']));
            let given = parts.find_map(|part| part.strip_prefix("name="));
            let is_given =
                |name: &&str| name.trim_end_matches(|c: char| c.is_ascii_digit()) != "pool";
            facts.name = given.filter(is_given).map(String::from);
        }
        Ok(())
    }

    fn holders(&self, pool: ObjectRef) -> Result<Holders> {
        let records = lent(pool)?;
        let objects = records
            .iter()
            .map(|record| Ok(record.field("object")?.required()?.object()));
        Ok(Holders::Borrowers {
            lent: objects.collect::<Result<_>>()?,
            own: records
                .iter()
                .chain([&pool])
                .map(|it| it.object())
                .collect(),
        })
    }
}
