//! The parts that the records of `why` and `locks` share.

use std::rc::Rc;

use jweft_formats::AsText;
use jweft_model::{Object, Stacks, State, frames};
use jweft_snapshot::{Key, Resource, WaitGraph};
use serde::Serialize;

use crate::records::FrameRecord;
use crate::thread_place;

pub fn ids(graph: &WaitGraph, threads: &[usize]) -> Vec<Option<i64>> {
    threads
        .iter()
        .map(|&thread| graph.thread(thread).id)
        .collect()
}

/// Something that threads wait for.
#[derive(Serialize)]
pub struct ResourceRecord {
    kind: &'static str,
    address: Option<AsText<Object>>,
    /// In place of the address, from a dump that has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    identity_hash: Option<String>,
    class: Option<Rc<str>>,
    /// Null if it is held, and nothing records by whom.
    owners: Option<Vec<Option<i64>>>,
    next: Option<i64>,
    waiters: Vec<Option<i64>>,
}

impl ResourceRecord {
    pub fn new(graph: &WaitGraph, resource: &Resource, waiters: &[usize]) -> Self {
        Self {
            kind: resource.kind.name(),
            address: resource.key.object().map(AsText),
            identity_hash: match resource.key {
                Key::Hash(hash) => Some(format!("{hash:x}")),
                _ => None,
            },
            class: Some(resource.class.clone()).filter(|it| !it.is_empty()),
            owners: (!resource.held_by_unknown).then(|| ids(graph, &resource.holders)),
            next: resource.front.and_then(|front| graph.thread(front).id),
            waiters: ids(graph, waiters),
        }
    }
}

/// One thread of a finding.
#[derive(Serialize)]
pub struct Link<'a> {
    id: Option<i64>,
    name: &'a str,
    r#virtual: bool,
    state: Option<&'static str>,
    frame: Option<FrameRecord>,
    /// An index into the finding's resources.
    waits_for: Option<usize>,
    timed: bool,
    carrier: Option<Carrier<'a>>,
    pinned: Option<String>,
    pinned_at: Option<FrameRecord>,
}

#[derive(Serialize)]
struct Carrier<'a> {
    id: Option<i64>,
    name: &'a str,
    os_tid: Option<u32>,
}

impl<'a> Link<'a> {
    pub fn new(
        graph: &'a WaitGraph,
        stacks: &Stacks,
        index: usize,
        waits_for: Option<usize>,
    ) -> Self {
        let thread = graph.thread(index);
        let record = |frame| FrameRecord::new(stacks, frame);
        Self {
            id: thread.id,
            name: &thread.name,
            r#virtual: thread.is_virtual,
            state: thread.state.map(State::name),
            frame: thread_place::place(stacks, thread).map(record),
            waits_for,
            timed: graph.edge(index).is_some_and(|edge| edge.timed),
            carrier: thread.carrier().map(|peer| Carrier {
                id: peer.id,
                name: &peer.name,
                os_tid: thread.os_tid(),
            }),
            pinned: thread.pin().map(|pin| pin.reason.to_string()),
            pinned_at: frames::pinning_frame(thread, stacks, false).map(|(_, frame)| record(frame)),
        }
    }
}
