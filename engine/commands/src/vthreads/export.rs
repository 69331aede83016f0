//! `vthreads export`: the threads in formats that other tools read.

use std::path::Path;
use std::rc::Rc;

use jweft_analysis::{Filter, Selection};
use jweft_formats::{folded, hprof, jdk_dump, pprof};
use jweft_model::searches;
use jweft_model::text::{Plural, Safe};
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Fact};
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::destination::Access;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::{jcrash, page};

#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long, ignore_case = true)]
    format: Format,
    /// What a stack counts for, in folded and pprof [default: threads]
    #[arg(long, ignore_case = true)]
    weight: Option<Weight>,
    #[command(flatten)]
    page: page::Args,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// As `jcmd Thread.dump_to_file -format=json`
    Json,
    /// As `jcmd Thread.dump_to_file`
    Text,
    /// Collapsed stacks, for flame graphs
    Folded,
    /// A profile for pprof
    Pprof,
    /// A heap dump, with every thread's stack and locals
    Hprof,
    /// One page for a ticket, with the verdict and every thread
    Html,
    /// A small core for --core, with what the thread commands read
    Core,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Weight {
    /// The threads that have it
    Threads,
    /// The bytes that those virtual threads' stacks hold
    Bytes,
}

/// The `export` record.
#[derive(Serialize)]
#[serde(tag = "type", rename = "export")]
struct Record<'a> {
    format: Format,
    path: &'a str,
    threads: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<usize>,
}

pub fn run(args: &Args, filter: Filter, cx: &mut Context) -> Result<()> {
    let (format, path) = (args.format, cx.options.output.as_deref());
    if args.weight.is_some() && !matches!(format, Format::Folded | Format::Pprof) {
        return Err(Failure::Usage(
            "--weight is for the folded and pprof formats".into(),
        ));
    }
    if args.page != page::Args::default() && format != Format::Html {
        return Err(Failure::Usage(
            "--context and --no-async are for the html format".into(),
        ));
    }
    if filter.lists_tasks() && format == Format::Hprof {
        let why = "a heap dump has the tasks' objects in any case, so leave out --async";
        return Err(Failure::Usage(why.into()));
    }
    let is_of_tasks = filter.lists_tasks() && !matches!(format, Format::Html | Format::Core);
    if matches!(format, Format::Hprof | Format::Core) {
        cx.jvm("heap")?;
    }
    let mut out = match (path, format) {
        // These hold the application's data.
        (Some(path), _) if args.page.context || matches!(format, Format::Hprof | Format::Core) => {
            Output::to_file(cx.console, path, Access::Private, false)?
        }
        (Some(path), _) => Output::to_file(cx.console, path, Access::Usual, false)?,
        _ if cx.out.json => return Err(needs_file("with --json, standard output is for records")),
        (_, Format::Pprof | Format::Hprof | Format::Core) => {
            return Err(needs_file("this format is binary"));
        }
        _ => Output::to_console(cx.console, false),
    };
    // The JDK's own dumps have the platform threads too, and only those that have started.
    let is_jdks = matches!(
        format,
        Format::Json | Format::Text | Format::Hprof | Format::Core
    );
    let filter = if is_jdks {
        filter.with_platform()
    } else {
        filter
    }
    .without_unstarted();
    let (threads, tasks) = match format {
        Format::Hprof => (write_heap(&filter, &mut out, cx)?, None),
        Format::Core => (write_core(&filter, &mut out, cx)?, None),
        Format::Html => {
            page::write(&args.page, filter, &mut out, cx).map(|it| (it.0, Some(it.1)))?
        }
        _ => (write_threads(args, &filter, &mut out, cx)?, None),
    };
    out.finish()?;

    let Some(path) = path.map(Path::to_string_lossy) else {
        return Ok(());
    };
    if cx.out.json {
        return cx.out.record(&Record {
            format,
            path: &path,
            threads,
            tasks,
        });
    }
    let tasks = (tasks.filter(|&it| it > 0)).map(|it| format!(" and {}", Plural(it, "task")));
    (cx.console).warn(&format!(
        "Wrote {}{} to {}",
        Plural(threads, if is_of_tasks { "task" } else { "thread" }),
        tasks.unwrap_or_default(),
        Safe(&path)
    ));
    Ok(())
}

fn needs_file(why: &str) -> Failure {
    Failure::Usage(format!("{why}; name the export's file with --output FILE"))
}

/// Returns how many threads it wrote.
fn write_threads(
    args: &Args,
    filter: &Filter,
    out: &mut Output,
    cx: &mut Context,
) -> Result<usize> {
    let is_dump = matches!(args.format, Format::Json | Format::Text);
    let request = Request {
        filter,
        stacks: StacksWanted::Selected(None),
        columns: Columns {
            containers: is_dump && !filter.lists_tasks(),
            locks: is_dump && !filter.lists_tasks(),
            tasks: filter.lists_tasks(),
            ..Columns::default()
        },
    };
    let (weight, needs) = match args.weight {
        Some(Weight::Bytes) => (jweft_formats::Weight::Bytes, Some(Fact::StackSizes)),
        _ => (jweft_formats::Weight::Threads, None),
    };
    let mut snapshot = cx.snapshot(&request, needs.as_slice())?;
    if filter.lists_tasks() {
        snapshot.list_tasks();
    }
    if filter.lists_tasks() && is_dump {
        // The readers of a dump tell threads apart by their ids, so a task's address stands in for one.
        for task in Rc::make_mut(&mut snapshot.threads) {
            task.id = task.address().map(|it| it.0 as i64);
        }
    }
    let mut selection = Selection::new(&snapshot.threads, &snapshot.stacks, filter, None);
    selection.report_incomplete(&cx.warnings);
    if selection.is_empty() && !filter.lists_platform() && !filter.lists_tasks() {
        cx.warnings.note(format!(
            "there are no virtual threads to export{}; --platform adds the platform threads",
            cx.proviso()
        ));
    }
    if is_dump {
        selection.drop_internal();
    }
    match args.format {
        Format::Json => jdk_dump::json(&snapshot, &selection, out)?,
        Format::Text => jdk_dump::text(&snapshot, &selection, out)?,
        Format::Folded => folded::write(&selection, weight, out)?,
        Format::Pprof => pprof::write(&selection, weight, out)?,
        Format::Html | Format::Hprof | Format::Core => {
            unreachable!("these have writers of their own")
        }
    }
    Ok(selection.len())
}

fn write_core(filter: &Filter, out: &mut Output, cx: &mut Context) -> Result<usize> {
    if filter.narrows() {
        let why = "a small core holds every thread, since a hang may involve any. Give the filters when you read it";
        return Err(Failure::Usage(why.into()));
    }
    let time = cx.time();
    out.held = cx.stops_target();
    cx.read("heap", Extent::All(filter.reach()), |session| {
        // Most JVMs have not crashed, which is an error to `jcrash`.
        let (recording, threads) =
            session.record_threads(filter, &|it| _ = jcrash::read(None, it))?;
        recording.write::<Failure>(time, out)?;
        Ok(threads)
    })
}

/// A heap is too large for a snapshot, so it is written while the JVM stands still.
fn write_heap(filter: &Filter, out: &mut Output, cx: &mut Context) -> Result<usize> {
    if filter.narrows() {
        cx.warnings.note(
            "only the threads that pass the filters have stacks and roots, so what the others hold will seem unreachable",
        );
    }
    let request = Request {
        filter,
        stacks: StacksWanted::Selected(None),
        columns: Columns::default(),
    };
    let time = cx.time();
    out.held = cx.stops_target();
    cx.read("heap", Extent::HEAP, |session| {
        searches::require_whole(session.vm().heap())?;
        let snapshot = session.snapshot(&request, time)?;
        filter.check_states(&snapshot.threads)?;
        let selection = Selection::new(&snapshot.threads, &snapshot.stacks, filter, None);
        selection.report_incomplete(&snapshot.warnings);
        session.warnings().absorb(&snapshot.warnings);
        hprof::write(session, &selection, time, out)?;
        Ok(selection.len())
    })
}
