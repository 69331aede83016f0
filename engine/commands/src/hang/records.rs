//! The parts that the records of `why` and `locks` share.

use jweft_formats::AsText;
use jweft_model::{Object, TaskKind, frames};
use jweft_snapshot::{Key, Resource, WaitGraph};
use jweft_target::Address;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::chain::ChainText;
use crate::records::{ContextRecord, FrameRecord};
use crate::thread_place;

/// The ids of `threads`, the tasks aside.
pub fn ids(graph: &WaitGraph, threads: &[usize]) -> Vec<Option<i64>> {
    let threads = threads.iter().filter(|&&it| !graph.is_task(it));
    threads.map(|&thread| graph.thread(thread).id).collect()
}

/// The addresses of the tasks among `threads`, and of those that the others run.
pub fn tasks(graph: &WaitGraph, threads: &[usize]) -> Vec<AsText<Object>> {
    let own = threads.iter().filter(|&&it| graph.is_task(it));
    let running = threads
        .iter()
        .filter_map(|it| graph.running_tasks.get(it))
        .flatten();
    own.chain(running)
        .filter_map(|&it| graph.thread(it).continuation.map(AsText))
        .collect()
}

/// Something that threads wait for.
#[derive(Serialize)]
pub struct ResourceRecord<'a> {
    kind: &'static str,
    address: Option<AsText<Address>>,
    class: Option<&'a str>,
    /// Null if it is held, and nothing records by whom.
    owners: Option<Vec<Option<i64>>>,
    next: Option<i64>,
    waiters: Vec<Option<i64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    owner_tasks: Vec<AsText<Object>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waiting_tasks: Vec<AsText<Object>>,
    /// The facts that apply.
    #[serde(flatten)]
    facts: Map<String, Value>,
}

impl<'a> ResourceRecord<'a> {
    pub fn new(graph: &WaitGraph, resource: &'a Resource, waiters: &[usize]) -> Self {
        let facts = resource.facts();
        let hash = match resource.key {
            Key::Hash(hash) => Some(format!("{hash:x}")),
            _ => None,
        };
        let executor = resource
            .behind
            .and_then(|it| graph.resources[it].key.address());
        let loans = facts
            .loans
            .iter()
            .map(|it| json!({"thread": graph.thread(it.thread).id, "sql": it.sql}));
        let facts = [
            ("identity_hash", json!(hash)),
            ("name", json!(facts.name)),
            ("field", json!(facts.field)),
            ("freed_in", json!(facts.freed_in)),
            ("peer", json!(facts.peer)),
            ("path", json!(facts.path)),
            ("action", json!(facts.action.map(|it| it.name()))),
            ("capacity", json!(facts.capacity)),
            ("in_use", json!(facts.in_use)),
            ("queued", json!(facts.queued)),
            ("remaining", json!(facts.remaining)),
            ("unheld", json!(facts.unheld)),
            (
                "loans",
                json!((!facts.loans.is_empty()).then(|| Vec::from_iter(loans))),
            ),
            ("executor", json!(executor.map(AsText))),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_null());
        Self {
            kind: resource.kind.name(),
            address: resource.key.address().map(AsText),
            class: Some(&*resource.class).filter(|it| !it.is_empty()),
            owners: (!resource.held_by_unknown).then(|| ids(graph, &resource.holders)),
            next: resource.front.and_then(|front| graph.thread(front).id),
            waiters: ids(graph, waiters),
            owner_tasks: tasks(graph, &resource.holders),
            waiting_tasks: tasks(graph, waiters),
            facts: facts
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
        }
    }
}

/// One thread or task of a finding.
#[derive(Serialize)]
pub struct Link<'a> {
    id: Option<i64>,
    /// A task's kind and its address.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<AsText<Object>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<ContextRecord<'a>>,
}

#[derive(Serialize)]
struct Carrier<'a> {
    id: Option<i64>,
    name: &'a str,
    os_tid: Option<u32>,
}

impl<'a> Link<'a> {
    pub fn new(chain: ChainText<'a>, index: usize, waits_for: Option<usize>) -> Self {
        let ChainText { graph, stacks, .. } = chain;
        let thread = graph.thread(index);
        let record = |frame| FrameRecord::new(stacks, frame);
        Self {
            id: thread.id,
            task: thread.library_task.map(TaskKind::name),
            address: thread.library_task.and(thread.continuation).map(AsText),
            name: &thread.name,
            r#virtual: thread.is_virtual,
            state: thread.state_name(),
            frame: thread_place::place(stacks, thread).map(record),
            waits_for,
            context: chain.context_of(index).map(ContextRecord),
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
