//! The `thread` and `frame` records, which several commands print.

use std::rc::Rc;

use jweft_formats::{AsText, write_json};
use jweft_model::{
    Frame, FrameId, Inlined, Object, Peer, StackId, Stacks, State, Thread, VmState, frames,
};
use jweft_snapshot::{Awaited, Context};
use jweft_target::Address;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::failure::Result;

/// The `thread` record. `F` is its list of frames.
#[derive(Serialize)]
#[serde(tag = "type", rename = "thread")]
pub struct ThreadRecord<'a, F> {
    id: Option<i64>,
    name: &'a str,
    r#virtual: bool,
    state: Option<&'static str>,
    vm_state: Option<&'static str>,
    address: Option<AsText<Address>>,
    vthread: Option<AsText<Object>>,
    continuation: Option<AsText<Object>>,
    os_tid: Option<u32>,
    daemon: Option<bool>,
    pub waits_for: Option<AwaitedRecord<'a>>,
    pub carrier: Option<PeerRecord<'a, F>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    carries: Option<PeerRecord<'a, F>>,
    pinned: Option<AsText<jweft_model::PinReason>>,
    /// An index into `frames`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned_frame: Option<usize>,
    stack_bytes: Option<u64>,
    frames: F,
    error: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "as_map")]
    pub details: &'a [(&'static str, String)],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<ContextRecord<'a>>,
}

/// A thread's context, as one object.
pub struct ContextRecord<'a>(pub &'a Context);

impl Serialize for ContextRecord<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, text)| (name, text)))
    }
}

/// What a thread waits for.
#[derive(Serialize)]
pub struct AwaitedRecord<'a> {
    kind: &'static str,
    address: Option<AsText<Address>>,
    class: Option<&'a str>,
    name: Option<&'a str>,
    peer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holder: Option<AsText<Object>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'a str>,
}

impl<'a> AwaitedRecord<'a> {
    pub fn new(awaited: &'a Awaited) -> Self {
        let facts = awaited.facts();
        Self {
            kind: awaited.kind.name(),
            address: awaited.key.address().map(AsText),
            class: Some(&*awaited.class).filter(|it| !it.is_empty()),
            name: facts.name.as_deref(),
            peer: facts.peer.as_deref(),
            path: facts.path.as_deref(),
            action: facts.action.map(|it| it.name()),
            field: facts.field.as_deref(),
            holder: facts.holder.as_ref().map(|it| AsText(it.0)),
        }
    }
}

/// The other half of a mounted pair.
#[derive(Serialize)]
pub struct PeerRecord<'a, F> {
    id: Option<i64>,
    name: &'a str,
    os_tid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames: Option<F>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl<'a, F> ThreadRecord<'a, F> {
    pub fn new(thread: &'a Thread, frames: F, error: Option<String>) -> Self {
        let peer = |peer: &'a Peer| PeerRecord {
            id: peer.id,
            name: &peer.name,
            os_tid: thread.os_tid(),
            frames: None,
            error: None,
        };
        Self {
            id: thread.id,
            name: &thread.name,
            r#virtual: thread.is_virtual,
            state: thread.state.map(State::name),
            vm_state: thread.vm_state.map(VmState::name),
            address: thread.address().map(AsText),
            vthread: thread.object.filter(|_| thread.is_virtual).map(AsText),
            continuation: thread.continuation.map(AsText),
            os_tid: thread.os_tid(),
            daemon: thread.is_daemon,
            waits_for: None,
            carrier: thread.carrier().map(peer),
            carries: thread.carries().map(peer),
            pinned: thread.pin().map(|pin| AsText(pin.reason)),
            pinned_frame: None,
            stack_bytes: (thread.is_virtual && thread.address().is_some())
                .then_some(thread.stack_bytes),
            frames,
            error,
            details: &[],
            context: None,
        }
    }
}

fn as_map<S: Serializer>(
    pairs: &&[(&'static str, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

/// A stack's `frames`, as finished JSON.
pub fn frames_json(stacks: &Stacks, stack: Option<StackId>, hidden: bool) -> Result<Box<RawValue>> {
    let shown = frames::shown_of(stacks, stack, hidden);
    let mut json = Vec::new();
    write_json(
        &mut json,
        &shown
            .map(|frame| FrameRecord::new(stacks, frame))
            .collect::<Vec<_>>(),
    )?;
    Ok(serde_json::from_slice(&json)?)
}

/// The `frame` record, without slots.
#[derive(Serialize)]
pub struct FrameRecord {
    class: Rc<str>,
    method: Rc<str>,
    file: Option<Rc<str>>,
    line: i32,
    kind: Option<&'static str>,
    hidden: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    approximate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    inline: Option<Box<InlineRecord>>,
}

/// Where a line of an inline function was written, and where that function was called.
#[derive(Serialize)]
struct InlineRecord {
    call_line: Option<i32>,
    class: Rc<str>,
    file: Rc<str>,
    line: i32,
}

impl FrameRecord {
    pub fn new(stacks: &Stacks, frame: FrameId) -> Self {
        let Frame {
            method,
            line,
            kind,
            hidden,
            approximate,
        } = stacks.frame(frame);
        let method = stacks.method(method);
        let (class, file) = (method.class.clone(), method.file.clone());
        Self {
            class,
            method: method.name.clone(),
            file,
            line,
            kind: kind.name(),
            hidden,
            approximate,
            inline: stacks.inlined(frame).filter(Inlined::has_origin).map(|it| {
                Box::new(InlineRecord {
                    call_line: it.call_line,
                    class: it.class,
                    file: it.file,
                    line: it.line,
                })
            }),
        }
    }
}
