//! `vthreads export --format html`: the whole incident in one page, for readers who have no jweft.
//!
//! `formats/src/html/data.d.ts` describes the data that is made here.

mod numbering;
mod process;
mod rows;
mod stacks;
mod statements;

use std::fmt::Write;

use jweft_analysis::{Filter, Selection};
use jweft_formats::html;
use jweft_model::Severity;
use jweft_model::text::Safe;
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Fact};
use serde::Serialize;

pub use self::numbering::Numbering;
use self::process::ProcessFacts;
use self::rows::Rows;
use crate::context::Context;
use crate::failure::Result;
use crate::hang::PageVerdict;
use crate::nmt::MemoryRecords;
use crate::output::Output;

#[derive(Serialize)]
struct Data<'a> {
    process: ProcessFacts,
    filter: Option<FilterNote>,
    has_requests: bool,
    warnings: Vec<WarningText>,
    verdict: PageVerdict,
    #[serde(flatten)]
    rows: Rows,
    memory: Option<MemoryRecords<'a>>,
}

#[derive(Serialize)]
struct FilterNote {
    options: String,
    /// The threads that there were to choose from.
    candidates: usize,
}

#[derive(Serialize)]
struct WarningText {
    text: String,
    is_gap: bool,
}

/// Returns how many threads pass the filter. `context` adds their requests.
pub fn write(filter: Filter, context: bool, out: &mut Output, cx: &mut Context) -> Result<usize> {
    let filter = filter.with_platform();
    let request = Request {
        filter: &filter,
        stacks: StacksWanted::All,
        columns: Columns {
            waits: true,
            sampled: true,
            statements: true,
            values: context,
            context,
            every_context: context,
            process: true,
            crash: true,
            stack_memory: true,
            ..Columns::default()
        },
    };
    let mut snapshot = cx.snapshot(&request, context.then_some(Fact::Context).as_slice())?;
    if let Some(graph) = snapshot.waits.as_mut().filter(|_| !context) {
        statements::cut_at_literals(graph);
    }
    let selection = Selection::unordered(&snapshot.threads, &snapshot.stacks, &filter);
    selection.report_incomplete(&cx.warnings);
    let verdict = PageVerdict::new(&snapshot, cx)?;
    let warnings = cx.shown_warnings().into_iter().map(|it| WarningText {
        text: Safe(&it.message).to_string(),
        is_gap: it.severity == Severity::Gap,
    });
    let data = Data {
        process: ProcessFacts::new(&snapshot),
        filter: filter.narrows().then(|| FilterNote {
            options: filter_options(&filter, context),
            candidates: selection.counts.candidates,
        }),
        has_requests: context,
        warnings: warnings.collect(),
        rows: Rows::new(&snapshot, &selection, &verdict)?,
        verdict,
        memory: snapshot.stack_memory.as_ref().map(MemoryRecords::new),
    };
    html::write(&summary(&data)?, &data, out)?;
    Ok(selection.len())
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
