//! `CompletableFuture`s. A thread that waits for one parks on a private node, which doesn't name its future, and
//! nothing names the thread that computes one.

use jweft_model::{Object, Result};
use rustc_hash::FxHashSet;

use crate::ObjectRef;

/// A `CompletableFuture`.
#[derive(Clone, Copy)]
pub struct CompletableFuture<'a>(pub ObjectRef<'a>);

impl<'a> CompletableFuture<'a> {
    /// The class's name.
    pub const CLASS: &'static str = "java.util.concurrent.CompletableFuture";

    /// `None` for an object of another class.
    pub fn of(object: ObjectRef<'a>) -> Result<Option<Self>> {
        Ok(object.is_a(Self::CLASS)?.then_some(Self(object)))
    }

    /// Whether this class is that of the node on which a thread parks.
    pub fn is_waiter_node(class: &str) -> bool {
        class.strip_prefix(Self::CLASS) == Some("$Signaller")
    }

    /// Whether this class is that of a task that completes the future in its `dep`: one of `supplyAsync` or
    /// `runAsync`, or a later stage. A [delay](Self::is_delay) counts too.
    pub fn is_task(class: &str) -> bool {
        let name = class.strip_prefix(Self::CLASS).unwrap_or_default();
        ["$Async", "$Uni", "$Bi", "$Or", "$TaskSubmitter"]
            .iter()
            .any(|it| name.starts_with(it))
    }

    /// Whether this class is that of the task with which `delayedExecutor` hands on its `action` when the time has come.
    pub fn is_delay(class: &str) -> bool {
        class.strip_prefix(Self::CLASS) == Some("$TaskSubmitter")
    }

    /// The nodes of the threads and stages that wait for it.
    pub fn dependents(self) -> Result<Vec<ObjectRef<'a>>> {
        (self.0.get("stack")?).map_or(Ok(Vec::new()), |top| top.list("next").collect())
    }

    /// Whether a node is the stage that `orTimeout` or `completeOnTimeout` adds.
    pub fn is_time_limit(node: ObjectRef) -> Result<bool> {
        let action = node.get("fn")?.map(|it| it.class_name()).transpose()?;
        Ok(action.is_some_and(|it| it.starts_with(Self::CLASS) && it.ends_with("Canceller")))
    }

    /// Those of `futures` that are pending, and the later stages that can't complete without them.
    pub fn with_later_stages(mut futures: Vec<Self>) -> Result<FxHashSet<Object>> {
        let mut found = FxHashSet::default();
        while let Some(future) = futures.pop() {
            if future.0.get("result")?.is_some() || !found.insert(future.0.object()) {
                continue;
            }
            for node in future.dependents()? {
                // The second source of a stage that has two holds a stand-in for the stage's node.
                let node = node.get("base")?.unwrap_or(node);
                let class = node.class_name()?;
                // The other kinds of stage make do with any one of their sources.
                let name = class.strip_prefix(Self::CLASS).unwrap_or_default();
                if name.starts_with("$Uni") || name.starts_with("$Bi") {
                    futures.extend(node.get("dep")?.map(Self));
                }
            }
        }
        Ok(found)
    }
}
