//! `FutureTask.get`, which the futures of most executors use.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{ResourceKind, Supply};

use crate::recogniser::{Found, Holders, Recogniser, Waiter};

const CLASS: &str = "java.util.concurrent.FutureTask";
/// Its state until it completes.
const PENDING: i64 = 0;

pub struct FutureTask;

impl Recogniser for FutureTask {
    fn knows(&self, method: &Method) -> bool {
        &*method.class == CLASS && &*method.name == "awaitDone"
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .blocker
            .map(|task| Found::Object(ResourceKind::Future, task, None)))
    }

    fn holders(&self, task: ObjectRef) -> Result<Holders> {
        if task.field_of(CLASS, "state")?.int()? != PENDING {
            return Ok(Holders::Nobody);
        }
        let class = task.class_name()?;
        // A thread-per-task executor's future knows its thread before that runs.
        let is_bound = class.ends_with("$ThreadBoundFuture");
        let Some(runner) = task.get(if is_bound { "thread" } else { "runner" })? else {
            return Ok(Holders::Anyone);
        };
        // `set` is protected, so only a subclass can let another thread complete the task.
        let supply = if class.starts_with("java.util.concurrent.") {
            Supply::AllHolders
        } else {
            Supply::NominalHolder
        };
        Ok(Holders::Threads(supply, vec![runner.object()]))
    }
}
