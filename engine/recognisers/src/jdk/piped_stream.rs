//! `PipedInputStream` and `PipedReader`, which remember the last thread at each end.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, ResourceKind, Supply};

use crate::recogniser::{Found, Holders, Recogniser, Waiter};

pub struct PipedStream;

/// The index at which the next element goes is negative while there is none.
fn is_empty(pipe: ObjectRef) -> Result<bool> {
    Ok(pipe.field("in")?.int()? < 0)
}

impl Recogniser for PipedStream {
    fn knows(&self, method: &Method) -> bool {
        matches!(
            &*method.class,
            "java.io.PipedInputStream" | "java.io.PipedReader"
        )
    }

    fn renews_its_time_limit(&self) -> bool {
        true
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let reads = waiter.method().is_some_and(|it| &*it.name == "read");
        let action = if reads { Action::Take } else { Action::Put };
        Ok(waiter
            .blocker
            .map(|pipe| Found::Object(ResourceKind::Queue, pipe, Some(action))))
    }

    fn holders(&self, pipe: ObjectRef) -> Result<Holders> {
        let other = pipe.get(if is_empty(pipe)? {
            "writeSide"
        } else {
            "readSide"
        })?;
        Ok(other.map_or(Holders::Anyone, |it| {
            Holders::Threads(Supply::LikelyHolder, vec![it.object()])
        }))
    }
}
