//! Every thread as a row of compressed columns.
//!
//! The rows that matter most come first, so a column that outgrows its budget simply ends early.

use std::cmp::Reverse;

use jweft_analysis::Selection;
use jweft_formats::html::{Packed, TextColumn};
use jweft_model::text::{Label, Safe, Shortened};
use jweft_model::{Peer, StackId, Stacks, State, Thread, frames};
use jweft_snapshot::Snapshot;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Numbering;
use super::stacks::{Line, PageStacks};
use crate::failure::Result;
use crate::hang::{PageVerdict, PageWaits, Role, WaitColumns};

/// The compressed bytes that a page has for these.
const NAME_BYTES: usize = 4_000_000;
const REQUEST_BYTES: usize = 1_500_000;
/// So many threads of each group come before the rest of any.
const SAMPLES: usize = 100;
/// A browser's numbers are exact below this, and so are their differences.
const LARGEST_NUMBER: i64 = 1 << 52;

#[derive(Serialize)]
pub struct Rows {
    lines: Vec<Line>,
    columns: PackedColumns,
}

#[derive(Serialize)]
struct PackedColumns {
    stacks: Packed,
    groups: Packed,
    details: Packed,
    group: Packed,
    id: Packed,
    bytes: Packed,
    name: Packed,
    request: Packed,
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
    /// In the snapshot, or in its graph.
    index: usize,
    thread: &'a Thread,
    is_selected: bool,
    group: usize,
}

impl Rows {
    pub fn new(snapshot: &Snapshot, selection: &Selection, verdict: &PageVerdict) -> Result<Self> {
        let (mut rows, named) = (list(snapshot, selection, verdict), verdict.named().len());
        let mut stacks = PageStacks::new(&snapshot.stacks, selection.hidden);
        let numbers = add_stacks(&rows, named, &mut stacks);
        let mut groups = Numbering::default();
        for row in &mut rows {
            row.group = groups.number(Group {
                stack: numbers[&row.thread.stack],
                state: row.thread.state.map(State::name),
                kind: if row.thread.is_virtual {
                    "virtual"
                } else {
                    "platform"
                },
                is_mounted: row.thread.is_mounted(),
                pin: pin_text(row.thread, &snapshot.stacks),
                roles: verdict.roles_of(row.index),
                is_selected: row.is_selected,
            });
        }
        put_in_order(&mut rows[named..], groups.values.len());

        let (mut names, mut requests) =
            (TextColumn::new(NAME_BYTES), TextColumn::new(REQUEST_BYTES));
        let mut waits = PageWaits::new(snapshot, verdict);
        for row in &rows {
            if !names.is_full() {
                let (name, quoted) = (&row.thread.name, false);
                names.push(Shortened { name, quoted })?;
            }
            if !snapshot.context.is_empty() && !requests.is_full() {
                let pairs = snapshot.context.get(&row.index).into_iter().flatten();
                let pairs = pairs.map(|(name, text)| format!("{}={}", Safe(name), Safe(text)));
                requests.push(Vec::from_iter(pairs).join("\t"))?;
            }
            waits.push(row.index)?;
        }
        let numbers = |of: fn(&Row) -> i64| Packed::numbers(rows.iter().map(of));
        let details = rows
            .iter()
            .enumerate()
            .filter_map(|(at, it)| details(at, it.thread));
        Ok(Self {
            lines: stacks.lines.values,
            columns: PackedColumns {
                stacks: Packed::json(&stacks.all.values)?,
                groups: Packed::json(&groups.values)?,
                details: Packed::json(&Vec::from_iter(details))?,
                group: numbers(|it| it.group as i64)?,
                id: numbers(|it| {
                    it.thread
                        .id
                        .filter(|id| (0..LARGEST_NUMBER).contains(id))
                        .unwrap_or(-1)
                })?,
                bytes: numbers(|it| it.thread.stack_bytes.min(LARGEST_NUMBER as u64) as i64)?,
                name: names.pack()?,
                request: requests.pack()?,
                waits: waits.pack()?,
            },
        })
    }
}

/// The threads that the verdict names, each in the row that it was promised, and then the rest of the selection.
fn list<'a>(snapshot: &'a Snapshot, selection: &Selection, verdict: &PageVerdict) -> Vec<Row<'a>> {
    let row = |index, is_selected| Row {
        index,
        thread: match &snapshot.waits {
            Some(graph) => graph.thread(index),
            None => &snapshot.threads[index],
        },
        is_selected,
        group: 0,
    };
    let mut rows = Vec::from_iter(verdict.named().iter().map(|&index| row(index, false)));
    for index in selection.indexes() {
        match verdict.row_of(index) {
            Some(named) => rows[named].is_selected = true,
            None => rows.push(row(index, true)),
        }
    }
    rows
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
    rows.sort_by_cached_key(|row| (sizes[row.group], row.group, row.thread.id));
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
