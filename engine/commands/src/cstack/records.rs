//! One stack in full, as a record.

use jweft_formats::AsText;
use jweft_model::{Object, Stacks};
use jweft_session::{FrameLock, FullStack, LockRelation, Row, RowFrame};
use serde::Serialize;

use crate::crash::signal_name;
use crate::native::NativeRecord;
use crate::records::{AwaitedRecord, FrameRecord, ThreadRecord};
use crate::tasks::TaskRecord;
use crate::values::SlotRecord;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Record<'a> {
    Thread(Box<ThreadRecord<'a, Vec<RowRecord<'a>>>>),
    Task(Box<TaskRecord<'a, Vec<RowRecord<'a>>>>),
}

/// A `frame` record.
#[derive(Serialize)]
pub struct RowRecord<'a> {
    #[serde(flatten)]
    frame: EitherFrame<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    after_gap: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum EitherFrame<'a> {
    Java {
        #[serde(flatten)]
        frame: FrameRecord,
        #[serde(skip_serializing_if = "Option::is_none")]
        slots: Option<Vec<SlotRecord<'a>>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        locks: Vec<LockRecord<'a>>,
    },
    Native(NativeRecord<'a>),
}

#[derive(Serialize)]
struct LockRecord<'a> {
    relation: &'static str,
    kind: &'static str,
    address: Option<AsText<Object>>,
    class: Option<&'a str>,
    owner: Option<i64>,
}

pub fn record<'a>(
    stack: &'a FullStack,
    carrier: Option<&'a FullStack>,
    stacks: &Stacks,
) -> Record<'a> {
    let rows = |stack: &'a FullStack| Vec::from_iter(stack.rows.iter().map(|it| row(it, stacks)));
    if stack.thread.task_kind().is_some() {
        return Record::Task(Box::new(TaskRecord::new(
            &stack.thread,
            (stack.parent, &stack.children),
            stack.awaited.as_ref(),
            rows(stack),
            stack.error.clone(),
        )));
    }
    let mut record = ThreadRecord::new(&stack.thread, rows(stack), stack.error.clone());
    record.pinned_frame = stack.pinned;
    record.waits_for = stack.awaited.as_ref().map(AwaitedRecord::new);
    if let (Some(peer), Some(carrier)) = (&mut record.carrier, carrier) {
        peer.frames = Some(rows(carrier));
        peer.error.clone_from(&carrier.error);
    }
    Record::Thread(record.into())
}

/// The name of the signal that interrupted a row's frame.
pub fn signal_of(row: &Row) -> Option<String> {
    (row.signal).map(|signal| signal.as_ref().map_or("unknown".to_owned(), signal_name))
}

fn row<'a>(row: &'a Row, stacks: &Stacks) -> RowRecord<'a> {
    RowRecord {
        frame: match &row.frame {
            RowFrame::Java(java) => EitherFrame::Java {
                frame: FrameRecord::new(stacks, java.id),
                slots: java
                    .slots
                    .as_ref()
                    .map(|it| it.iter().map(SlotRecord::new).collect()),
                locks: java.locks.iter().map(lock).collect(),
            },
            RowFrame::Native(frame) => EitherFrame::Native(NativeRecord::new(frame)),
        },
        signal: signal_of(row),
        after_gap: row.after_gap,
    }
}

fn lock(lock: &FrameLock) -> LockRecord<'_> {
    LockRecord {
        relation: match lock.relation {
            LockRelation::Holds => "holds",
            LockRelation::WaitsFor => "waits-for",
            LockRelation::Released => "released",
        },
        kind: lock.kind.name(),
        address: lock.object.as_ref().ok().copied().map(AsText),
        class: lock.class.as_deref(),
        owner: lock.owner,
    }
}
