//! `vthreads export`: the threads in formats that other tools read.

mod folded;
mod hprof;
mod html;
mod jcmd;
mod pprof;

use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use crate::context::Context;
use crate::destination::Access;
use crate::dump::Dump;
use crate::failure::{Failure, Result};
use crate::filter::Filter;
use crate::groups::Group;
use crate::output::Output;
use crate::roster::Roster;
use crate::selection::Selection;
use crate::style::{Plural, Safe};

#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long, ignore_case = true)]
    format: Format,
    /// What a stack counts for, in folded and pprof [default: threads]
    #[arg(long, ignore_case = true)]
    weight: Option<Weight>,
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
    /// One page with the verdict, a flame graph, the groups and stack memory
    Html,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Weight {
    /// The threads that have it
    Threads,
    /// The bytes that those virtual threads' stacks hold
    Bytes,
}

impl Weight {
    fn of(self, group: &Group) -> u64 {
        match self {
            Self::Threads => group.count as u64,
            Self::Bytes => group.stack_bytes,
        }
    }
}

/// The `export` record.
#[derive(Serialize)]
#[serde(tag = "type", rename = "export")]
struct Record<'a> {
    format: Format,
    path: &'a str,
    threads: usize,
}

pub fn run(args: &Args, filter: Filter, dump: Option<&Path>, cx: &mut Context) -> Result<()> {
    let (format, path) = (args.format, cx.options.output.as_deref());
    if args.weight.is_some() && !matches!(format, Format::Folded | Format::Pprof) {
        return Err(Failure::Usage(
            "--weight is for the folded and pprof formats".into(),
        ));
    }
    if dump.is_some() && (format == Format::Hprof || args.weight == Some(Weight::Bytes)) {
        return Err(Dump::lacks(if format == Format::Hprof {
            "heap"
        } else {
            "stack sizes"
        }));
    }
    if path.is_none() && (cx.out.json || matches!(format, Format::Pprof | Format::Hprof)) {
        let why = if cx.out.json {
            "with --json, standard output is for records"
        } else {
            "this format is binary"
        };
        return Err(Failure::Usage(format!(
            "{why}; name the export's file with --output FILE"
        )));
    }
    // A heap dump holds the application's secrets.
    let access = if format == Format::Hprof {
        Access::Private
    } else {
        Access::Usual
    };
    let mut out = match path {
        Some(path) => Output::to_file(cx.console, path, access, false)?,
        None => Output::to_console(cx.console, false),
    };
    // The JDK's own dumps have the platform threads too, and only those that have started.
    let filter = if matches!(format, Format::Json | Format::Text | Format::Hprof) {
        filter.with_platform()
    } else {
        filter
    };
    let filter = filter.without_unstarted();
    let weight = args.weight.unwrap_or(Weight::Threads);

    let dump = dump.map(|path| Dump::read(path, cx)).transpose()?;
    let mut selection = match &dump {
        Some(dump) => dump.select(&filter, None, &cx.warnings)?,
        None => Selection::read(&*cx.session()?, &filter, None)?,
    };
    if selection.len() == 0 && !filter.lists_platform() {
        let proviso = cx.proviso();
        cx.warnings.note(format!(
            "there are no virtual threads to export{proviso}; --platform adds the platform threads"
        ));
    }
    match format {
        Format::Json | Format::Text => {
            selection.drop_internal();
            let roster = match dump {
                Some(dump) => dump.into_roster(&selection),
                None => Roster::read(&*cx.session()?, &selection, taken(cx))?,
            };
            cx.resume();
            if format == Format::Json {
                jcmd::json(&selection, &roster, &mut out)?
            } else {
                jcmd::text(&selection, &roster, &mut out)?
            }
        }
        Format::Folded | Format::Pprof => {
            cx.resume();
            if format == Format::Folded {
                folded::write(&selection, weight, &mut out)?
            } else {
                pprof::write(&selection, weight, &mut out)?
            }
        }
        Format::Hprof => {
            if filter.narrows() {
                cx.warnings.note("only the threads that pass the filters have stacks and roots, so what the others hold will seem unreachable");
            }
            out.held = cx.out.held;
            hprof::write(&*cx.session()?, &selection, taken(cx), &mut out)?;
        }
        Format::Html => {
            let facts = match dump {
                Some(dump) => html::Facts::of_dump(&dump.roster),
                None => html::Facts::read(&*cx.session()?, taken(cx))?,
            };
            cx.resume();
            html::write(&selection, &facts, &cx.all_warnings(), &mut out)?;
        }
    }
    cx.resume();
    out.finish()?;

    let Some(path) = path.map(Path::to_string_lossy) else {
        return Ok(());
    };
    if cx.out.json {
        return cx.out.record(&Record {
            format,
            path: &path,
            threads: selection.len(),
        });
    }
    cx.console.warn(&format!(
        "Wrote {} to {}",
        Plural(selection.len(), "thread"),
        Safe(&path)
    ));
    Ok(())
}

/// When the threads were as the export shows them. A core records no time, so its file's stands in.
fn taken(cx: &Context) -> SystemTime {
    let core = (cx.options.core.clone()).or_else(|| cx.console.debugger_files().core);
    let written = core.and_then(|core| core.metadata().ok()?.modified().ok());
    written
        .filter(|&time| (SystemTime::UNIX_EPOCH..SystemTime::now()).contains(&time))
        .unwrap_or_else(SystemTime::now)
}
