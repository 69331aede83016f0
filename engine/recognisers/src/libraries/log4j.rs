//! Log4j 2's `AsyncAppender`, and the LMAX Disruptor behind its asynchronous loggers.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind, Supply};

use crate::jdk::blocking_queue::{count_elements, is_putting};
use crate::recogniser::{Found, Holders, Recogniser, Waiter, count, name};

const APPENDER: &str = "org.apache.logging.log4j.core.appender.AsyncAppender";
const SEQUENCER: &str = "com.lmax.disruptor.AbstractSequencer";

pub struct Log4j;

impl Recogniser for Log4j {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == APPENDER
            || method.is("com.lmax.disruptor.MultiProducerSequencer", "next")
            || method.is("com.lmax.disruptor.SingleProducerSequencer", "next")
    }

    fn spins(&self) -> bool {
        true
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let queue = match waiter.method() {
            Some(method) if &*method.class != APPENDER => waiter.find(&[SEQUENCER])?,
            _ if waiter.blocker.is_none() => None,
            _ => waiter.find(&[APPENDER])?.filter(|_| is_putting(waiter)),
        };
        Ok(queue.map(|it| Found::Object(ResourceKind::Queue, it, Some(Action::Put))))
    }

    fn facts(&self, queue: ObjectRef, facts: &mut Facts) -> Result<()> {
        if queue.is_a(SEQUENCER)? {
            // A producer waits only while the ring is full.
            facts.capacity = count(queue, "bufferSize")?;
            facts.queued = facts.capacity;
            return Ok(());
        }
        facts.name = name(queue, "name")?;
        count_elements(queue.field("queue")?.required()?, facts)
    }

    fn holders(&self, queue: ObjectRef) -> Result<Holders> {
        Ok(match queue.get("dispatcher")?.or(queue.get("thread")?) {
            Some(worker) => Holders::Threads(Supply::AllHolders, vec![worker.object()]),
            None => {
                Holders::Frames(|method| method.is("com.lmax.disruptor.BatchEventProcessor", "run"))
            }
        })
    }
}
