//! `vthreads diff`: what grew, shrank or stood still since an earlier core or thread dump.

use std::io::Write;
use std::path::{Path, PathBuf};

use jweft_analysis::{Filter, Kinship, Selection};
use jweft_model::Severity;
use jweft_session::{Layouts, Request, Session, StacksWanted};
use jweft_snapshot::{Columns, Snapshot, Time};
use jweft_target::{Core, Process};

use crate::changes::Changes;
use crate::context::{Context, require_jvm, written_at};
use crate::dump_file;
use crate::failure::{Failure, Result};
use crate::limit::Limit;

/// Groups of each kind that the text shows unless told otherwise.
const USUAL: usize = 10;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A core or a thread dump; of several dumps in one file, the first
    #[arg(value_name = "EARLIER")]
    pub earlier: PathBuf,
    #[command(flatten)]
    limit: Limit,
}

pub fn run(args: &Args, filter: &Filter, cx: &mut Context) -> Result<()> {
    let request = Request {
        filter,
        stacks: StacksWanted::Selected(None),
        columns: Columns {
            waited: true,
            ..Columns::default()
        },
    };
    if filter.asks_about() {
        let why = "--about picks the threads of one look, and diff has two";
        return Err(Failure::Usage(why.into()));
    }
    // A mistake in the file's name must not cost a pause.
    let earlier_filter = &filter.clone();
    let before = read_earlier(
        &args.earlier,
        &Request {
            filter: earlier_filter,
            ..request
        },
        cx,
    )?;
    if let Some(fact) = filter.needs().find(|&fact| !before.source.tells(fact)) {
        let why = format!(
            "the filters need {}, which the earlier dump lacks",
            fact.noun()
        );
        return Err(Failure::Usage(why));
    }
    let after = cx.snapshot(&request, &[])?;
    for (snapshot, filter, warnings) in [
        (&before, earlier_filter, &before.warnings),
        (&after, filter, &cx.warnings),
    ] {
        Selection::unordered(&snapshot.threads, &snapshot.stacks, filter)
            .report_incomplete(warnings);
    }
    for warning in before.warnings.list() {
        let message = format!("in the earlier one, {}", warning.message);
        match warning.severity {
            Severity::Gap => cx.warnings.gap(message),
            _ => cx.warnings.note_about(warning.topic, message),
        }
    }
    let changes = Changes::new(&before, &after, filter);
    let alone = "so they are compared by their stacks alone";
    match changes.comparison.kinship {
        Kinship::Same => {}
        Kinship::Other => cx
            .warnings
            .note(format!("the two are of different processes, {alone}")),
        Kinship::Unknown => cx.warnings.note(format!(
            "nothing shows that the two are of one process, {alone}"
        )),
    }
    if changes.comparison.lacks_virtual {
        cx.warnings.gap(
            "only one of the two lists the virtual threads, so only platform threads are compared",
        );
    }
    if let (Some(Time::Exact(then)), Some(Time::Exact(now))) =
        (&before.source.time, &after.source.time)
        && then > now
    {
        cx.warnings
            .note("EARLIER is the newer of the two files, so growth may be shown as shrinking");
    }
    if cx.out.json {
        return changes.records(args.limit.of_list(true).unwrap_or(usize::MAX), &mut cx.out);
    }
    writeln!(cx.out, "{}", changes.totals())?;
    changes.text(args.limit.or(USUAL), true, &mut cx.out)
}

fn read_earlier(path: &Path, request: &Request, cx: &Context) -> Result<Snapshot> {
    if !Core::is_at(path) {
        return dump_file::read(path, Some(1), request, cx.console);
    }
    let process = Process::open_core(path, &cx.options.search())
        .map_err(|error| Failure::NoAnswer(error.to_string()))?;
    let session = Session::open(process, &Layouts::default())?;
    require_jvm(&session)?;
    Ok(session.snapshot(request, written_at(Some(path)))?)
}
