//! `vthreads`: its words, and which form they ask for.

mod check;
mod grouped;
pub mod list;
mod search;
mod summary;

use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::continuations::Continuations;
use crate::dump::Dump;
use crate::failure::{Failure, Result};
use crate::filter::{self, Filter};
use crate::selection::Selection;
use crate::{crash, export, hang, style};

/// Entries that a text answer shows unless told otherwise.
const DEFAULT_LIMIT: usize = 50;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    disable_help_subcommand = true,
    subcommand_value_name = "FORM",
    subcommand_help_heading = "Forms"
)]
pub struct Args {
    #[command(subcommand)]
    form: Option<Form>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    filter: filter::Args,
    /// Read the file of `jcmd Thread.dump_to_file -format=json` instead of a JVM
    #[arg(long, global = true, value_name = "FILE", help_heading = "Target")]
    pub dump: Option<PathBuf>,
}

#[derive(clap::Args, Default, PartialEq)]
struct Listing {
    /// One entry for each distinct state and stack, largest first
    #[arg(long, conflicts_with_all = ["verbose", "format"])]
    group: bool,
    /// Show each thread's frames
    #[arg(long)]
    stacks: bool,
    /// Show what the VM itself records of each thread
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    limit: Limit,
    /// Print lines as another tool does
    #[arg(long, ignore_case = true, conflicts_with_all = ["stacks", "verbose", "json"])]
    format: Option<Format>,
}

#[derive(clap::Args, Default, PartialEq)]
struct Limit {
    /// Show every entry
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Show at most N entries [default: 50 in text]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Limit {
    /// `None` for every entry, which is also what output for programs gets unless told otherwise.
    fn get(&self, for_programs: bool) -> Option<usize> {
        self.limit
            .or((!self.all && !for_programs).then_some(DEFAULT_LIMIT))
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// As `!vthreads` in OpenJ9's jdmpview
    Ddr,
}

#[derive(clap::Subcommand)]
enum Form {
    /// Give the verdict on a hang
    Why(hang::WhyArgs),
    /// List the locks with their owners and waiters, the most contended first
    Locks(hang::LocksArgs),
    /// Show which executor or scope started which threads
    Tree(hang::TreeArgs),
    /// Check that threads, continuations, stacks and references are consistent
    Check(check::Args),
    /// Find whose stack contains an address or refers to an object
    Search(search::Args),
    /// Write the threads in a format that other tools read
    Export(export::Args),
}

impl Args {
    /// Whether `--output` names a file of the command's own making, and not the place for its answer.
    pub fn exports(&self) -> bool {
        matches!(self.form, Some(Form::Export(_)))
    }

    /// Whether the answer holds values from the target's memory.
    pub fn shows_values(&self) -> bool {
        matches!(self.form, Some(Form::Search(_)))
    }
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let filter = Filter::new(&args.filter)?;
    let dump = args.dump.as_deref();
    if args.form.is_some() && args.listing != Listing::default() {
        return Err(Failure::Usage(
            "--group, --stacks, --verbose, --format, --all and --limit shape the plain listing; put a form's own options after its name".into(),
        ));
    }
    match &args.form {
        None => listing(&args.listing, &filter, dump, cx),
        Some(Form::Export(args)) => export::run(args, filter, dump, cx),
        Some(_) if dump.is_some() => Err(Dump::lacks(
            "locks, slots or addresses, which this form needs",
        )),
        Some(Form::Why(args)) => hang::why(args, &filter, cx),
        Some(Form::Locks(args)) => hang::locks(args, &filter, cx),
        Some(Form::Tree(args)) => hang::tree(args, &filter, cx),
        Some(Form::Check(args)) => check::run(args, &filter.with_platform(), cx),
        Some(Form::Search(args)) => search::run(args, &filter.with_platform(), cx),
    }
}

/// Follows an answer that found no thread in scope, since many a JVM has platform threads alone.
pub fn suggest_platform(filter: &Filter, cx: &Context) {
    if !filter.lists_platform() {
        cx.warnings.note(format!(
            "there are no virtual threads{}; --platform adds the platform threads",
            cx.proviso()
        ));
    }
}

fn listing(args: &Listing, filter: &Filter, dump: Option<&Path>, cx: &mut Context) -> Result<()> {
    let limit = args.limit.get(cx.out.json || args.format.is_some());
    cx.lists_unstarted = !filter.narrows();
    let threads_limit = limit.filter(|_| !args.group);
    let (mut details, mut continuations) = (Vec::new(), Continuations::default());
    let (selection, source, crash) = match dump {
        Some(_) if args.format.is_some() || args.verbose => {
            return Err(Dump::lacks(
                "addresses or records of the VM, which --format and --verbose show",
            ));
        }
        Some(path) => {
            let dump = Dump::read(path, cx)?;
            (
                dump.select(filter, threads_limit, &cx.warnings)?,
                dump.roster.source(),
                None,
            )
        }
        None => {
            let session = cx.session()?;
            let selection = Selection::read(&session, filter, threads_limit)?;
            if args.format.is_none() {
                continuations = Continuations::read(&session, filter, limit)?;
            }
            if args.verbose {
                details = list::details(&session, &selection)?;
            }
            (
                selection,
                style::source(session.vm().description()),
                crash::Report::read(&session)?,
            )
        }
    };
    cx.resume();

    if args.format == Some(Format::Ddr) {
        return list::ddr(&selection, cx);
    }
    if let Some(crash) = crash {
        crash.print(&mut cx.out)?;
    }
    if cx.out.json && selection.census.candidates == 0 {
        suggest_platform(filter, cx);
    }
    if !cx.out.json {
        summary::heading(
            &selection.census,
            filter,
            &source,
            cx.proviso(),
            &mut cx.out,
        )?;
    }
    let shown = match (args.group, cx.out.json) {
        (true, _) => grouped::print(&selection, limit, cx)?,
        (false, true) => list::records(&selection, &details, cx)?,
        (false, false) => list::text(&selection, &details, args.stacks, cx)?,
    };
    let whole = args.stacks || args.group;
    continuations.print(&selection.stacks, selection.hidden, whole, &mut cx.out)?;
    if cx.out.json {
        summary::record(&selection.census, shown, &mut cx.out)
    } else {
        Ok(())
    }
}
