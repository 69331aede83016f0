//! `vthreads`: its arguments, and which form they ask for.

pub mod check;
mod diff;
mod export;
mod grouped;
mod list;
mod listing;
pub mod search;
mod summary;
mod tree;

use std::path::{Path, PathBuf};

use jweft_analysis::Filter;

use crate::context::{Context, Extent};
use crate::failure::{Failure, Result};
use crate::limit::Limit;
use crate::{filter_args, hang};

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
    listing: listing::Args,
    #[command(flatten)]
    filter: filter_args::Args,
    /// Read a saved thread dump instead of a JVM: jstack's, jcmd's, a javacore or a log with one; - is standard input
    #[arg(long, global = true, value_name = "FILE", help_heading = "Target")]
    dump: Option<PathBuf>,
    /// Which of several dumps in the file, counted from 1 [default: the last]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Target")]
    nth: Option<u32>,
    /// With --pid: read the parked virtual threads while the JVM runs, and stop it only briefly
    #[arg(long, global = true, help_heading = "Target")]
    pub no_block: bool,
}

#[derive(clap::Subcommand)]
enum Form {
    /// Give the verdict on a hang
    Why(hang::WhyArgs),
    /// Show what grew, shrank or stood still since an earlier core or thread dump
    Diff(diff::Args),
    /// List the locks with their owners and waiters, the most contended first
    Locks(Limit),
    /// Show which executor or scope started which threads
    Tree(Limit),
    /// Check that threads, continuations, stacks and references are consistent
    Check(Limit),
    /// Find whose stack contains an address or refers to an object
    Search(search::Args),
    /// Write the threads in a format that other tools read
    Export(export::Args),
}

impl Args {
    /// The thread dump that takes the place of a JVM, and which of those in the file.
    pub fn dump(&self) -> Option<(&Path, Option<usize>)> {
        Some((self.dump.as_deref()?, self.nth.map(|it| it as usize)))
    }

    /// The file that `diff` compares with.
    pub fn earlier(&self) -> Option<&Path> {
        match &self.form {
            Some(Form::Diff(args)) => Some(&args.earlier),
            _ => None,
        }
    }

    /// Whether `--output` names a file of the command's own making, and not the place for its answer.
    pub fn exports(&self) -> bool {
        matches!(self.form, Some(Form::Export(_)))
    }

    /// Whether the answer holds values from the target's memory.
    pub fn shows_values(&self) -> bool {
        self.listing.context
            || matches!(
                self.form,
                Some(Form::Search(_) | Form::Why(_) | Form::Locks(_))
            )
    }
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let filter = Filter::new(&args.filter.criteria())?;
    if args.form.is_some() && args.listing != listing::Args::default() {
        return Err(Failure::Usage(
            "--group, --stacks, --verbose, --context, --format, --all and --limit shape the plain listing; put a form's own options after its name".into(),
        ));
    }
    if args.nth.is_some() && args.dump.is_none() {
        return Err(Failure::Usage(
            "--nth picks one of the dumps in the file that --dump names".into(),
        ));
    }
    if filter.lists_tasks()
        && matches!(
            args.form,
            Some(Form::Diff(_) | Form::Check(_) | Form::Search(_))
        )
    {
        let why = "--async is for the listing, tree, export, why and locks";
        return Err(Failure::Usage(why.into()));
    }
    if filter.lists_tasks() && cx.stops_target() && cx.may_read_heap() {
        // This gives the note that comes before a long pause.
        cx.read("", Extent::HEAP, |_| Ok(()))?;
    }
    match &args.form {
        None => listing::run(&args.listing, &filter, cx),
        Some(Form::Export(args)) => export::run(args, filter, cx),
        Some(Form::Why(args)) => hang::why(args, filter, cx),
        Some(Form::Diff(args)) => diff::run(args, &filter.with_platform().without_unstarted(), cx),
        Some(Form::Locks(limit)) => hang::locks(limit, &filter, cx),
        Some(Form::Tree(limit)) => tree::run(limit, &filter, cx),
        Some(Form::Check(limit)) => check::run(limit, &filter.with_platform(), cx),
        Some(Form::Search(args)) => search::run(args, &filter.with_platform(), cx),
    }
}
