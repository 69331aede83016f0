//! `vthreads export --format html`: the whole incident in one page, for readers who have no jweft.
//!
//! `formats/src/html/data.d.ts` describes the data that is made here.

mod advice;
mod numbering;
mod process;
mod room;
mod rows;
mod stacks;
mod statements;

use std::fmt::Write;
use std::io;

use jweft_analysis::{Filter, Selection};
use jweft_formats::html::{self, Packed};
use jweft_model::Severity;
use jweft_model::text::{Bytes, Safe};
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Fact, Snapshot};
use serde::Serialize;

pub use self::advice::for_readers;
pub use self::numbering::Numbering;
use self::process::ProcessFacts;
use self::room::{PAGE_BYTES, Room};
use self::rows::{RowColumns, Rows, TextColumns};
use self::stacks::Line;
use crate::context::Context;
use crate::failure::Result;
use crate::hang::{PageVerdict, look, wants_tasks, weigh_heap};
use crate::nmt::MemoryRecords;
use crate::output::Output;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Args {
    /// In html: add each thread's request and whole SQL statements, which may hold secrets
    #[arg(long)]
    pub context: bool,
    /// In html: leave out coroutines and chains of futures, which take a search of the heap
    #[arg(long)]
    no_async: bool,
}

#[derive(Serialize)]
struct PageColumns {
    data: Packed,
    #[serde(flatten)]
    rows: RowColumns,
    /// These come last, and get the room that the rest leaves.
    #[serde(flatten)]
    texts: Option<TextColumns>,
}

#[derive(Serialize)]
struct Data<'a> {
    process: ProcessFacts,
    filter: Option<FilterNote>,
    has_requests: bool,
    warnings: Vec<WarningText>,
    verdict: &'a PageVerdict,
    lines: &'a [Line],
    memory: Option<MemoryRecords<'a>>,
}

#[derive(Serialize)]
struct FilterNote {
    options: String,
    /// How many there were to choose from.
    threads: usize,
    tasks: usize,
}

#[derive(Serialize)]
struct WarningText {
    text: String,
    is_gap: bool,
}

/// Returns how many threads, and how many tasks, pass the filter.
pub fn write(
    args: &Args,
    filter: Filter,
    out: &mut Output,
    cx: &mut Context,
) -> Result<(usize, usize)> {
    let (mut filter, context) = (filter.with_platform(), args.context);
    let mut snapshot = read(args, &mut filter, cx)?;
    let graph = snapshot.waits.as_mut();
    let heap = graph.map_or(Ok(None), |it| weigh_heap(it, snapshot.crash.as_ref(), cx))?;
    let threads = Selection::unordered(&snapshot.threads, &snapshot.stacks, &filter);
    let tasks = Selection::unordered(&snapshot.tasks.all, &snapshot.stacks, &filter);
    threads.report_incomplete(&cx.warnings);
    tasks.report_incomplete(&cx.warnings);
    let verdict = PageVerdict::new(&snapshot, heap, cx)?;
    let warnings = cx.shown_warnings().into_iter().map(|it| WarningText {
        text: for_readers(&Safe(&it.message).to_string()),
        is_gap: it.severity == Severity::Gap,
    });
    let (rows, row_columns) = Rows::new(&snapshot, &threads, &tasks, &verdict)?;
    let data = Data {
        process: ProcessFacts::new(&snapshot),
        filter: filter.narrows().then(|| FilterNote {
            options: filter_options(&filter, context),
            threads: threads.counts.candidates,
            tasks: tasks.counts.candidates,
        }),
        has_requests: context,
        warnings: warnings.collect(),
        verdict: &verdict,
        lines: &rows.lines,
        memory: snapshot.stack_memory.as_ref().map(MemoryRecords::new),
    };
    let summary = summary(&data)?;
    let mut columns = PageColumns {
        data: Packed::json(&data)?,
        rows: row_columns,
        texts: None,
    };
    let bytes = html::page(&summary, &columns)?.len();
    let room = Room::beside(bytes, !snapshot.context.is_empty());
    columns.texts = Some(rows.texts(&snapshot, room)?);
    let page = html::page(&summary, &columns)?;
    if page.len() > PAGE_BYTES {
        cx.warnings.note(format!(
            "the page takes {} even with few names; filters make it smaller",
            Bytes(page.len() as u64)
        ));
    }
    io::Write::write_all(out, page.as_bytes())?;
    Ok((threads.len(), tasks.len()))
}

/// Looks as `why` does, but reads no request's data unless that was asked for.
fn read(args: &Args, filter: &mut Filter, cx: &mut Context) -> Result<Snapshot> {
    let columns = Columns {
        waits: true,
        sampled: true,
        tasks: wants_tasks(args.no_async, filter)?,
        is_brief: cx.stops_target(),
        statements: true,
        values: args.context,
        context: args.context,
        every_context: args.context,
        process: true,
        crash: true,
        stack_memory: true,
        ..Columns::default()
    };
    let mut snapshot = look(columns, cx, |columns, cx| {
        // A filter remembers the stacks of one snapshot, and its clone has forgotten them.
        *filter = filter.clone();
        let request = Request {
            filter,
            stacks: StacksWanted::All,
            columns,
        };
        cx.snapshot(&request, args.context.then_some(Fact::Context).as_slice())
    })?;
    if let Some(graph) = snapshot.waits.as_mut().filter(|_| !args.context) {
        statements::cut_at_literals(graph);
    }
    if args.no_async {
        cx.warnings.note("--no-async left out coroutines and chains of futures, so a hang among them would be missed");
    }
    Ok(snapshot)
}

/// The filters as they might have been typed. What `--about` looks for is a request's data.
fn filter_options(filter: &Filter, context: bool) -> String {
    fn given(option: &str, values: &[impl ToString]) -> Vec<String> {
        let word = |it: String| format!("--{option} {}", Safe(&it));
        values.iter().map(|it| word(it.to_string())).collect()
    }
    let criteria = filter.criteria();
    let about = Vec::from_iter((criteria.about.iter()).map(|it| if context { it } else { "…" }));
    let flags = [
        ("--mounted", criteria.mounted),
        ("--pinned", criteria.pinned),
    ];
    let options = [
        given("name", &criteria.name),
        given("frame", &criteria.frame),
        given("without", &criteria.without),
        given("state", &criteria.state),
        given("id", &criteria.id),
        given("tid", &criteria.tid),
        given("about", &about),
        Vec::from_iter(flags.iter().filter(|it| it.1).map(|it| it.0.to_owned())),
    ];
    options.concat().join(" ")
}

/// The process, the verdict and the warnings as plain text, which the page also copies.
fn summary(data: &Data) -> Result<String> {
    let mut text = format!("{}\n\n{}", data.process, data.verdict.text);
    if !data.warnings.is_empty() {
        text.push('\n');
    }
    for warning in &data.warnings {
        let word = if warning.is_gap { "warning" } else { "note" };
        writeln!(text, "{word}: {}", warning.text)?;
    }
    Ok(text)
}
