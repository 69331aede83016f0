//! The `task` record: a coroutine, a chain of futures or a bare continuation.

use jweft_formats::AsText;
use jweft_model::{Object, TaskKind, Thread};
use jweft_snapshot::Awaited;
use serde::Serialize;

use crate::records::AwaitedRecord;

/// The `task` record. `F` is its list of frames.
#[derive(Serialize)]
#[serde(tag = "type", rename = "task")]
pub struct TaskRecord<'a, F> {
    kind: Option<&'static str>,
    address: Option<AsText<Object>>,
    name: Option<&'a str>,
    waits_for: Option<AwaitedRecord<'a>>,
    state: Option<&'static str>,
    parent: Option<AsText<Object>>,
    children: Vec<AsText<Object>>,
    scope: Option<AsText<Object>>,
    /// The id of the thread that runs it.
    thread: Option<i64>,
    frames: F,
    error: Option<String>,
}

/// A task's parent and its children.
pub type Family<'a> = (Option<Object>, &'a [Object]);

impl<'a, F> TaskRecord<'a, F> {
    pub fn new(
        task: &'a Thread,
        (parent, children): Family,
        awaited: Option<&'a Awaited>,
        frames: F,
        error: Option<String>,
    ) -> Self {
        Self {
            kind: task.task_kind().map(TaskKind::name),
            address: task.continuation.map(AsText),
            name: Some(&*task.name).filter(|it| !it.is_empty()),
            waits_for: awaited.map(AwaitedRecord::new),
            state: task.state_name(),
            parent: parent.map(AsText),
            children: children.iter().copied().map(AsText).collect(),
            scope: task.container.map(AsText),
            thread: task.carrier().and_then(|it| it.id),
            frames,
            error,
        }
    }
}
