//! Every thread and task as a row of compressed columns.
//!
//! The rows that matter most come first, so a column that outgrows its budget simply ends early.

use std::cmp::Reverse;

use jweft_analysis::Selection;
use jweft_formats::html::{Packed, TextColumn};
use jweft_model::text::{Label, Safe, Shortened};
use jweft_model::{Object, Peer, StackId, Stacks, Thread, frames};
use jweft_snapshot::Snapshot;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Numbering;
use super::room::Room;
use super::stacks::{Line, PageStacks};
use crate::failure::Result;
use crate::hang::{PageVerdict, PageWaits, Role, WaitColumns};

/// So many threads of each group come before the rest of any.
const SAMPLES: usize = 100;
/// A browser's numbers are exact below this, and so are their differences.
const LARGEST_NUMBER: i64 = 1 << 52;

pub struct Rows<'a> {
    rows: Vec<Row<'a>>,
    pub lines: Vec<Line>,
}

/// The columns that may end early.
#[derive(Serialize)]
pub struct TextColumns {
    name: Packed,
    request: Packed,
}

#[derive(Serialize)]
pub struct RowColumns {
    stacks: Packed,
    groups: Packed,
    details: Packed,
    group: Packed,
    id: Packed,
    parent: Packed,
    bytes: Packed,
    #[serde(flatten)]
    waits: WaitColumns,
}

/// All that threads must share to be shown as one.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Group<'a> {
    /// `None` if the page has no room for it.
    stack: Option<usize>,
    state: Option<&'static str>,
    kind: &'static str,
    is_mounted: bool,
    pin: Option<String>,
    roles: &'a [Role],
    /// False for a thread that is in the page only because the verdict names it.
    is_selected: bool,
}

/// What few threads have.
#[derive(Serialize)]
struct Details {
    row: usize,
    os_tid: Option<u32>,
    carrier: Option<(Option<i64>, String)>,
    carries: Option<(Option<i64>, String)>,
    error: Option<String>,
}

struct Row<'a> {
    /// In the snapshot, or in its graph. A bare continuation is in neither.
    index: Option<usize>,
    thread: &'a Thread,
    /// For a task, the one that started it.
    parent: Option<Object>,
    is_selected: bool,
    group: usize,
}

impl<'a> Rows<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        threads: &Selection<'a>,
        tasks: &Selection<'a>,
        verdict: &PageVerdict,
    ) -> Result<(Self, RowColumns)> {
        let (mut rows, named) = (
            list(snapshot, threads, tasks, verdict),
            verdict.named().len(),
        );
        let mut stacks = PageStacks::new(&snapshot.stacks, threads.hidden);
        let numbers = add_stacks(&rows, named, &mut stacks);
        let mut groups = Numbering::default();
        for row in &mut rows {
            row.group = groups.number(Group {
                stack: numbers[&row.thread.stack],
                state: row.thread.state_name(),
                kind: match row.thread.task_kind() {
                    Some(kind) => kind.name(),
                    None if row.thread.is_virtual => "virtual",
                    None => "platform",
                },
                is_mounted: row.thread.is_mounted(),
                pin: pin_text(row.thread, &snapshot.stacks),
                roles: row.index.map_or(&[], |it| verdict.roles_of(it)),
                is_selected: row.is_selected,
            });
        }
        put_in_order(&mut rows[named..], groups.values.len());

        let mut waits = PageWaits::new(snapshot, verdict);
        rows.iter().try_for_each(|row| waits.push(row.index))?;
        let numbers = |of: fn(&Row) -> i64| Packed::numbers(rows.iter().map(of));
        let details = rows
            .iter()
            .enumerate()
            .filter_map(|(at, it)| details(at, it.thread));
        let columns = RowColumns {
            stacks: Packed::json(&stacks.all.values)?,
            groups: Packed::json(&groups.values)?,
            details: Packed::json(&Vec::from_iter(details))?,
            group: numbers(|it| it.group as i64)?,
            id: numbers(|it| id_of(it.thread).unwrap_or(-1))?,
            parent: Packed::numbers(parents(&rows))?,
            bytes: numbers(|it| it.thread.stack_bytes.min(LARGEST_NUMBER as u64) as i64)?,
            waits: waits.pack()?,
        };
        let lines = stacks.lines.values;
        Ok((Self { rows, lines }, columns))
    }

    pub fn texts(&self, snapshot: &Snapshot, room: Room) -> Result<TextColumns> {
        let (mut names, mut requests) =
            (TextColumn::new(room.names), TextColumn::new(room.requests));
        for row in &self.rows {
            if !names.is_full() {
                let (name, quoted) = (&row.thread.name, false);
                names.push(Shortened { name, quoted })?;
            }
            if !snapshot.context.is_empty() && !requests.is_full() {
                let pairs = row
                    .index
                    .and_then(|it| snapshot.context.get(&it))
                    .into_iter()
                    .flatten();
                let pairs = pairs.map(|(name, text)| format!("{}={}", Safe(name), Safe(text)));
                requests.push(Vec::from_iter(pairs).join("\t"))?;
            }
        }
        Ok(TextColumns {
            name: names.pack()?,
            request: requests.pack()?,
        })
    }
}

/// Those that the verdict names, each in the row that it was promised, and then the rest of the selections.
fn list<'a>(
    snapshot: &'a Snapshot,
    threads: &Selection<'a>,
    tasks: &Selection<'a>,
    verdict: &PageVerdict,
) -> Vec<Row<'a>> {
    let row = |index, thread, parent| Row {
        index,
        thread,
        parent,
        is_selected: true,
        group: 0,
    };
    let (mut rows, mut in_graph) = (Vec::new(), FxHashMap::default());
    if let Some(graph) = &snapshot.waits {
        rows.extend(verdict.named().iter().map(|&index| Row {
            is_selected: false,
            ..row(Some(index), graph.thread(index), None)
        }));
        let unlisted =
            (snapshot.threads.len()..graph.thread_count()).filter(|&it| graph.is_task(it));
        in_graph.extend(unlisted.map(|it| (graph.thread(it).continuation, it)));
    }
    let threads =
        (threads.indexes().zip(threads.iter())).map(|(index, it)| row(Some(index), it, None));
    let tasks = tasks.indexes().zip(tasks.iter()).map(|(task, it)| {
        row(
            in_graph.get(&it.continuation).copied(),
            it,
            snapshot.tasks.parents[task],
        )
    });
    for row in threads.chain(tasks) {
        match row.index.and_then(|it| verdict.row_of(it)) {
            Some(named) => rows[named] = row,
            None => rows.push(row),
        }
    }
    rows
}

/// A thread's id, or a task's address.
fn id_of(thread: &Thread) -> Option<i64> {
    let id = match thread.task_kind() {
        Some(_) => thread.address()?.0.try_into().ok(),
        None => thread.id,
    };
    id.filter(|it| (0..LARGEST_NUMBER).contains(it))
}

/// For each row, that of its parent, or -1.
fn parents(rows: &[Row]) -> impl Iterator<Item = i64> {
    let tasks = (0..)
        .zip(rows)
        .filter(|it| it.1.thread.task_kind().is_some());
    let row_of =
        FxHashMap::from_iter(tasks.filter_map(|(at, it)| Some((it.thread.continuation?, at))));
    (rows.iter()).map(move |row| {
        row.parent
            .and_then(|it| row_of.get(&it).copied())
            .unwrap_or(-1)
    })
}

/// Numbers the stacks while there is room: of the first `named` rows, of threads on an OS thread, and then the most common.
fn add_stacks(
    rows: &[Row],
    named: usize,
    stacks: &mut PageStacks,
) -> FxHashMap<Option<StackId>, Option<usize>> {
    let mut uses = FxHashMap::<Option<StackId>, (bool, bool, usize)>::default();
    for (at, row) in rows.iter().enumerate() {
        let (is_named, is_on_os, count) = uses.entry(row.thread.stack).or_default();
        *is_named |= at < named;
        *is_on_os |= row.thread.on_os.is_some();
        *count += 1;
    }
    let mut uses = Vec::from_iter(uses);
    uses.sort_by_key(|&(stack, rank)| (Reverse(rank), stack.map(StackId::index)));
    uses.into_iter()
        .map(|(stack, _)| (stack, stacks.add(stack)))
        .collect()
}

/// The samples of every group, and then the rest, both from the smallest group on and by id.
fn put_in_order(rows: &mut [Row], groups: usize) {
    let (mut sizes, mut met) = (vec![0_usize; groups], vec![0; groups]);
    rows.iter().for_each(|row| sizes[row.group] += 1);
    rows.sort_by_cached_key(|row| (sizes[row.group], row.group, id_of(row.thread)));
    rows.sort_by_cached_key(|row| {
        met[row.group] += 1;
        met[row.group] > SAMPLES
    });
}

fn pin_text(thread: &Thread, stacks: &Stacks) -> Option<String> {
    let reason = thread.pin()?.reason;
    Some(match frames::pinning_frame(thread, stacks, false) {
        Some((_, frame)) => format!("pinned by a {reason} in {}", frames::Text(stacks, frame)),
        None => format!("pinned by a {reason}"),
    })
}

fn details(row: usize, thread: &Thread) -> Option<Details> {
    let peer = |it: &Peer| (it.id, Label(it.id, &it.name).to_string());
    (thread.on_os.is_some() || thread.error.is_some()).then(|| Details {
        row,
        os_tid: thread.os_tid(),
        carrier: thread.carrier().map(peer),
        carries: thread.carries().map(peer),
        error: thread.error.as_ref().map(|it| Safe(it).to_string()),
    })
}
