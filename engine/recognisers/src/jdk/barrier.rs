//! `CyclicBarrier` and `Phaser`.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, ResourceKind};

use crate::recogniser::{Found, Recogniser, Waiter, count};

const CYCLIC: &str = "java.util.concurrent.CyclicBarrier";
const PHASER: &str = "java.util.concurrent.Phaser";

pub struct Barrier;

impl Recogniser for Barrier {
    fn knows(&self, method: &Method) -> bool {
        method.is(CYCLIC, "dowait") || method.is(PHASER, "internalAwaitAdvance")
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .find(&[CYCLIC, PHASER])?
            .map(|it| Found::Object(ResourceKind::Barrier, it, None)))
    }

    fn facts(&self, barrier: ObjectRef, facts: &mut Facts) -> Result<()> {
        (facts.capacity, facts.remaining) = if barrier.is_a(CYCLIC)? {
            (count(barrier, "parties")?, count(barrier, "count")?)
        } else {
            // The lowest 16 bits count those yet to arrive, and the next the parties.
            let state = barrier.field("state")?.int()? as usize;
            (Some(state >> 16 & 0xffff), Some(state & 0xffff))
        };
        Ok(())
    }
}
