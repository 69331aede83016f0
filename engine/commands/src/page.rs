//! `vthreads export --format html`: the whole incident in one page.

use jweft_analysis::{Filter, Selection};
use jweft_formats::html;
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Snapshot};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::hang::PageVerdict;
use crate::nmt::MemoryRecords;
use crate::output::Output;

/// What the page shows beside the threads.
#[derive(Serialize)]
struct PageParts<'a> {
    /// Why there is no verdict, if there is none.
    no_verdict: Option<&'static str>,
    verdict: Option<PageVerdict>,
    memory: Option<MemoryRecords<'a>>,
}

/// Returns how many threads it wrote.
pub fn write(filter: Filter, context: bool, out: &mut Output, cx: &mut Context) -> Result<usize> {
    let request = Request {
        filter: &filter,
        stacks: StacksWanted::Selected(None),
        columns: Columns {
            waits: true,
            stack_memory: true,
            context,
            ..Columns::default()
        },
    };
    let snapshot = cx.snapshot(&request, &[])?;
    let selection = Selection::new(&snapshot.threads, &snapshot.stacks, &filter, None);
    selection.report_incomplete(&cx.warnings);
    let parts = page_parts(&snapshot, cx.warnings.has_gaps())?;
    html::write(
        &snapshot.source,
        &selection,
        &parts,
        &cx.shown_warnings(),
        out,
    )?;
    Ok(selection.len())
}

fn page_parts(snapshot: &Snapshot, is_partial: bool) -> Result<PageParts<'_>> {
    let graph = snapshot.waits.as_ref();
    Ok(PageParts {
        no_verdict: graph
            .is_none()
            .then_some("This thread dump has no locks. Export from a core or a live process."),
        verdict: graph
            .map(|graph| PageVerdict::new(graph, &snapshot.stacks, is_partial))
            .transpose()?,
        memory: snapshot.stack_memory.as_ref().map(MemoryRecords::new),
    })
}
