//! `vthreads why`: the verdict on a hang.

use std::time::Duration;

use jweft_analysis::{Filter, FindingKind, diagnose};
use jweft_model::text::Plural;
use jweft_snapshot::{Columns, Crash, Snapshot, WaitGraph};

use super::chain::{ChainText, USUAL_LINKS};
use super::snapshot::{read_waits, take_graph};
use super::verdict_records;
use super::verdict_text::Verdict;
use super::watch::{parse_seconds, watch};
use crate::context::Context;
use crate::crash;
use crate::failure::{Failure, Result};
use crate::jheap;
use crate::limit::Limit;
use crate::output::Output;

/// How long a live JVM runs before it is stopped for a second look.
const LULL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[group(skip)]
pub struct WhyArgs {
    #[command(flatten)]
    limit: Limit,
    /// Exit with status 4 on this outcome, as a health probe
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    fail_on: Option<FailOn>,
    /// Show the request of each thread that is named, which may hold secrets
    #[arg(long)]
    context: bool,
    /// Leave out coroutines and chains of futures, which take a search of the heap
    #[arg(long)]
    no_async: bool,
    /// With --pid: look for this long, and show what moved, what stood still and who used the processor
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    watch: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// There is a finding, whether or not the filters show it
    Hung,
}

fn ran_out_of_heap(message: &str) -> bool {
    (["Java heap space", "GC overhead limit"].iter()).any(|it| message.contains(it))
}

/// What fills a heap that seems full. It may turn out to be mostly garbage, which changes `graph`.
pub fn weigh_heap(
    graph: &mut WaitGraph,
    crash: Option<&Crash>,
    cx: &mut Context,
) -> Result<Option<jheap::Account>> {
    let last_words = crash.and_then(|it| it.message.as_deref());
    let has_run_out = last_words.is_some_and(ran_out_of_heap);
    if graph.full_heap.is_none() && !has_run_out {
        return Ok(None);
    }
    let account = jheap::account(cx)?;
    account.iter().for_each(|it| it.correct(graph));
    Ok(account.filter(|_| has_run_out || graph.full_heap.is_some()))
}

/// Whether a verdict takes tasks into account.
pub fn wants_tasks(no_async: bool, filter: &Filter) -> Result<bool> {
    if no_async && filter.lists_tasks() {
        return Err(Failure::Usage("give either --async or --no-async".into()));
    }
    Ok(!no_async)
}

/// A live JVM stands still for a long search only if the coroutines that its threads lead to prove no hang.
pub fn look(
    columns: Columns,
    cx: &mut Context,
    mut read: impl FnMut(Columns, &mut Context) -> Result<Snapshot>,
) -> Result<Snapshot> {
    let mut first = read(columns, cx)?;
    // A stop in the middle of a collection leaves gaps in a search of the heap, and the next stop seldom does.
    if columns.is_brief && first.tasks.was_search_brief && cx.warnings.has_gaps() {
        cx.warnings = Default::default();
        cx.console.sleep(LULL);
        first = read(columns, cx)?;
    }
    let is_enough = |graph| diagnose(graph).findings.iter().any(|it| it.proven);
    if !first.tasks.needs_long_search || first.waits.as_ref().is_some_and(is_enough) {
        return Ok(first);
    }
    cx.console.warn(
        "note: this searches the whole heap for coroutines, and the JVM may stand still for seconds. Ctrl-C lets it run on, and --no-async leaves them out",
    );
    cx.warnings = Default::default();
    read(
        Columns {
            is_brief: false,
            ..columns
        },
        cx,
    )
}

pub fn note_unsought_tasks(graph: &WaitGraph, cx: &Context) {
    if graph.lacks_tasks {
        cx.warnings.note(match cx.may_read_heap() {
            true => "the heap was not searched for coroutines, so some may be missing; --async searches it",
            false => "coroutines are not sought with --no-block",
        });
    }
}

pub fn why(args: &WhyArgs, mut filter: Filter, cx: &mut Context) -> Result<()> {
    let columns = Columns {
        tasks: wants_tasks(args.no_async, &filter)?,
        is_brief: cx.stops_target(),
        crash: true,
        sampled: true,
        context: args.context,
        waited: args.watch.is_some(),
        ..Columns::default()
    };
    let ((mut graph, snapshot), watched) = match args.watch {
        Some(length) => {
            watch(length, &mut filter, columns, cx).map(|(look, it)| (look, Some(it)))?
        }
        None => (
            take_graph(look(columns, cx, |it, cx| read_waits(&filter, it, cx))?)?,
            None,
        ),
    };
    note_unsought_tasks(&graph, cx);
    if graph.lacks_tasks && args.fail_on.is_some() {
        cx.warnings
            .gap("a hang of coroutines may have been missed; --no-async accepts that");
    }
    let heap = weigh_heap(&mut graph, snapshot.crash.as_ref(), cx)?;
    let (stacks, mut diagnosis) = (&*snapshot.stacks, diagnose(&graph));
    (watched.iter()).for_each(|it| it.judge(&mut diagnosis, &graph));
    let is_partial = cx.warnings.has_gaps();
    let (outcome, found) = (diagnosis.outcome(is_partial), diagnosis.findings.len());
    let unexplained = diagnosis.unexplained.iter().map(Vec::len).sum();
    cx.fails = args.fail_on == Some(FailOn::Hung) && found > 0;

    if filter.narrows() {
        let matches = |thread: &usize| filter.matches(graph.thread(*thread), stacks);
        diagnosis.findings.retain(|finding| {
            matches!(finding.kind, FindingKind::Stopped | FindingKind::Crashed)
                || finding.threads.iter().chain(&finding.behind).any(matches)
        });
        diagnosis
            .observations
            .retain(|it| it.threads.iter().any(matches));
        diagnosis
            .bottlenecks
            .retain(|it| it.threads.iter().chain(&it.behind).any(matches));
        diagnosis
            .unexplained
            .iter_mut()
            .for_each(|group| group.retain(matches));
        diagnosis.unexplained.retain(|group| !group.is_empty());
    }
    let hidden = found - diagnosis.findings.len();
    if hidden > 0 {
        cx.warnings.note(format!(
            "the filters leave out {}",
            Plural(hidden, "finding")
        ));
    }
    if let Some(crash) = &snapshot.crash {
        crash::print(crash, stacks, &mut cx.out)?;
    }
    let verdict = Verdict {
        chain: ChainText {
            graph: &graph,
            stacks,
            context: Some(&snapshot.context),
            are_in_tasks: false,
            most_links: if args.limit.all {
                usize::MAX
            } else {
                USUAL_LINKS
            },
        },
        diagnosis: &diagnosis,
        outcome,
        unexplained,
        is_partial,
    };
    let write_watch = |out: &mut Output| {
        let all = filter.clone().with_platform().without_unstarted();
        (watched.iter()).try_for_each(|it| it.write((&graph, &snapshot), &all, &args.limit, out))
    };
    if cx.out.json {
        write_watch(&mut cx.out)?;
        heap.iter().try_for_each(|it| it.print(&mut cx.out))?;
        verdict_records::write(&verdict, &mut cx.out)
    } else {
        verdict.write(&args.limit, &mut cx.out)?;
        heap.iter().try_for_each(|it| it.print(&mut cx.out))?;
        write_watch(&mut cx.out)
    }
}
