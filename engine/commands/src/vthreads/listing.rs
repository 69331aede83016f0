//! `vthreads` without a form: the list of threads, or of their groups.

use std::io::Write;

use jweft_analysis::{Filter, Selection};
use jweft_model::text::Plural;
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Fact};

use super::{grouped, list, summary};
use crate::context::Context;
use crate::crash;
use crate::failure::{Failure, Result};
use crate::limit::Limit;
use crate::palette::Style;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Args {
    /// One entry for each distinct state and stack, largest first
    #[arg(long, conflicts_with_all = ["verbose", "format"])]
    group: bool,
    /// Show each thread's frames
    #[arg(long)]
    stacks: bool,
    /// Show what the VM itself records of each thread
    #[arg(long, short)]
    verbose: bool,
    /// Show each thread's request: its thread-locals, scoped values and logging context, which may hold secrets
    #[arg(long, conflicts_with_all = ["group", "format"])]
    pub context: bool,
    #[command(flatten)]
    limit: Limit,
    /// Print lines as another tool does
    #[arg(long, ignore_case = true, conflicts_with_all = ["stacks", "verbose", "json"])]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// As `!vthreads` in OpenJ9's jdmpview
    Ddr,
}

pub fn run(args: &Args, filter: &Filter, cx: &mut Context) -> Result<()> {
    if filter.lists_tasks() && (args.verbose || args.context || args.format.is_some()) {
        let why = "--verbose, --context and --format are for threads; `cstack ADDR --slots` shows what a task holds";
        return Err(Failure::Usage(why.into()));
    }
    let limit = args.limit.of_list(cx.out.json || args.format.is_some());
    let threads_limit = limit.filter(|_| !args.group);
    cx.lists_unstarted = !filter.narrows() && !filter.lists_tasks();
    let request = Request {
        filter,
        stacks: StacksWanted::Selected(threads_limit),
        columns: Columns {
            details: args.verbose,
            tasks: args.format.is_none(),
            crash: true,
            awaited: args.format.is_none() && !filter.lists_tasks(),
            sampled: args.group,
            context: args.context,
            ..Columns::default()
        },
    };
    let needs = (args.verbose || args.format.is_some()).then_some(Fact::Addresses);
    let needs = Vec::from_iter(
        needs
            .into_iter()
            .chain(args.context.then_some(Fact::Context)),
    );
    let mut snapshot = cx.snapshot(&request, &needs)?;
    if filter.lists_tasks() {
        snapshot.list_tasks();
    }
    let selection = match args.group {
        true => Selection::unordered(&snapshot.threads, &snapshot.stacks, filter),
        false => Selection::new(&snapshot.threads, &snapshot.stacks, filter, limit),
    };
    selection.report_incomplete(&cx.warnings);
    if args.format == Some(Format::Ddr) {
        return list::ddr(&selection, &mut cx.out);
    }
    if cx.out.json && selection.counts.candidates == 0 {
        summary::suggest_platform(filter, cx);
    }
    let (proviso, out) = (cx.proviso(), &mut cx.out);
    if let Some(found) = &snapshot.crash {
        crash::print(found, &snapshot.stacks, out)?;
    }
    if !out.json {
        summary::heading(
            &selection.counts,
            filter,
            &snapshot.source.to_string(),
            proviso,
            out,
        )?;
    }
    let shown = match (args.group, out.json) {
        (true, _) => grouped::print(&selection, &snapshot.awaited, limit, out)?,
        (false, true) => list::records(&selection, &snapshot, out)?,
        (false, false) => list::text(&selection, &snapshot, args.stacks, out)?,
    };
    let counts = selection.counts;
    // A scan for threads comes upon the bare continuations too.
    if !filter.lists_tasks() && !snapshot.tasks.all.is_empty() {
        snapshot.list_tasks();
        let tasks = Selection::new(&snapshot.threads, &snapshot.stacks, filter, limit);
        tasks.report_incomplete(&cx.warnings);
        if out.json {
            list::records(&tasks, &snapshot, out)?;
        } else if tasks.counts.tasks > 0 {
            let title = format!(
                "{} without a thread",
                Plural(tasks.counts.tasks, "continuation")
            );
            write!(out, "\n{}", out.palette.paint(Style::Heading, title))?;
            list::text(&tasks, &snapshot, args.stacks || args.group, out)?;
        }
    }
    if out.json {
        summary::record(&counts, filter, shown, out)?;
    }
    Ok(())
}
