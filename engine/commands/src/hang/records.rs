//! The parts that the records of `why` and `locks` share.

use std::rc::Rc;

use jweft_hang::{Graph, Resource};
use jweft_model::{Object, Stacks, State};
use serde::Serialize;

use super::words;
use crate::frames;
use crate::records::pinning_frame;

pub fn ids(graph: &Graph, threads: &[usize]) -> Vec<Option<i64>> {
    threads
        .iter()
        .map(|&thread| graph.thread(thread).id)
        .collect()
}

pub fn address(object: Option<Object>) -> Option<String> {
    object.map(|object| object.to_string())
}

/// Something that threads wait for.
#[derive(Serialize)]
pub struct ResourceRecord {
    kind: &'static str,
    address: Option<String>,
    class: Option<Rc<str>>,
    /// Null if it is held, and nothing records by whom.
    owners: Option<Vec<Option<i64>>>,
    next: Option<i64>,
    waiters: Vec<Option<i64>>,
}

impl ResourceRecord {
    pub fn new(graph: &Graph, resource: &Resource, waiters: &[usize]) -> Self {
        Self {
            kind: resource.kind.name(),
            address: address(resource.object),
            class: resource.object.map(|_| resource.class.clone()),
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
    frame: Option<frames::Record>,
    /// An index into the finding's resources.
    waits_for: Option<usize>,
    timed: bool,
    carrier: Option<Carrier<'a>>,
    pinned: Option<String>,
    pinned_at: Option<frames::Record>,
}

#[derive(Serialize)]
struct Carrier<'a> {
    id: Option<i64>,
    name: &'a str,
    os_tid: Option<u32>,
}

impl<'a> Link<'a> {
    pub fn new(graph: &'a Graph, stacks: &Stacks, index: usize, waits_for: Option<usize>) -> Self {
        let thread = graph.thread(index);
        let record = |frame| frames::Record::new(stacks, frame);
        Self {
            id: thread.id,
            name: &thread.name,
            r#virtual: thread.is_virtual,
            state: thread.state.map(State::name),
            frame: words::place(stacks, thread).map(record),
            waits_for,
            timed: graph.edge(index).is_some_and(|edge| edge.timed),
            carrier: thread.carrier().map(|peer| Carrier {
                id: peer.id,
                name: &peer.name,
                os_tid: thread.os_tid(),
            }),
            pinned: thread.pin().map(|pin| pin.reason.to_string()),
            pinned_at: pinning_frame(thread, stacks, false).map(|(_, frame)| record(frame)),
        }
    }
}
