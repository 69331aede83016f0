//! The `thread` record, and the pieces that several records share.

use std::fmt::Display;

use jweft_model::{FrameId, Object, Peer, StackId, Stacks, State, Thread};
use jweft_target::Address;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::failure::Result;
use crate::frames;
use crate::output::write_json;

/// Serialises as its text.
pub struct AsText<T>(pub T);

impl<T: Display> Serialize for AsText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// The address by which `cstack` finds a thread.
pub fn address_of(thread: &Thread) -> Option<Address> {
    thread
        .object
        .or(thread.continuation)
        .map(Object::address)
        .or(thread.structure)
}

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
            vm_state: thread.vm_state,
            address: address_of(thread).map(AsText),
            vthread: thread.object.filter(|_| thread.is_virtual).map(AsText),
            continuation: thread.continuation.map(AsText),
            os_tid: thread.os_tid(),
            carrier: thread.carrier().map(peer),
            carries: thread.carries().map(peer),
            pinned: thread.pin().map(|pin| AsText(pin.reason)),
            pinned_frame: None,
            stack_bytes: (thread.is_virtual && address_of(thread).is_some())
                .then_some(thread.stack_bytes),
            frames,
            error,
            details: &[],
        }
    }
}

fn as_map<S: Serializer>(
    pairs: &&[(&'static str, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

/// The frame that pins a thread, and its place among those shown. The caller of a hidden frame stands for it.
pub fn pinning_frame(thread: &Thread, stacks: &Stacks, hidden: bool) -> Option<(usize, FrameId)> {
    let (blamed, stack) = (thread.pin()?.frame?, thread.stack?);
    let shown = stacks
        .frames(stack)
        .enumerate()
        .filter(|&(_, frame)| hidden || !stacks.frame(frame).hidden);
    shown
        .enumerate()
        .find_map(|(place, (index, frame))| (index >= blamed).then_some((place, frame)))
}

/// A stack's `frames`, as finished JSON.
pub fn frames_json(stacks: &Stacks, stack: Option<StackId>, hidden: bool) -> Result<Box<RawValue>> {
    let shown = frames::shown_of(stacks, stack, hidden);
    let mut json = Vec::new();
    write_json(
        &mut json,
        &shown
            .map(|frame| frames::Record::new(stacks, frame))
            .collect::<Vec<_>>(),
    )?;
    Ok(serde_json::from_slice(&json)?)
}
