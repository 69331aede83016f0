//! Logback's `AsyncAppender`. Its other appenders write under a plain lock.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind, Supply};

use crate::jdk::blocking_queue::{count_elements, is_putting};
use crate::recogniser::{Found, Holders, Recogniser, Waiter, name};

const APPENDER: &str = "ch.qos.logback.core.AsyncAppenderBase";

pub struct Logback;

impl Recogniser for Logback {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == APPENDER && method.name.starts_with("put")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let appender = waiter.find(&[APPENDER])?.filter(|_| is_putting(waiter));
        Ok(appender.map(|it| Found::Object(ResourceKind::Queue, it, Some(Action::Put))))
    }

    fn facts(&self, appender: ObjectRef, facts: &mut Facts) -> Result<()> {
        facts.name = name(appender, "name")?;
        count_elements(appender.field("blockingQueue")?.required()?, facts)
    }

    fn holders(&self, appender: ObjectRef) -> Result<Holders> {
        Ok(Holders::Threads(
            Supply::AllHolders,
            vec![appender.field("worker")?.required()?.object()],
        ))
    }
}
