//! `vthreads tree`: who started whom.

use std::io::Write;

use jweft_analysis::{Branch, Filter, Item, Shapes, task_tree, tree};
use jweft_formats::AsText;
use jweft_model::text::{Count, Label, Plural, Quoted};
use jweft_model::{Object, StackId, Stacks, Thread, memo};
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Container, ContainerKind, Fact};
use serde::Serialize;

use super::summary::suggest_platform;
use crate::context::Context;
use crate::failure::Result;
use crate::limit::{Limit, end_part};
use crate::output::Output;
use crate::palette::Style;
use crate::records::FrameRecord;
use crate::thread_place;

const USUAL_LIMIT: usize = 200;
/// A deeper branch gives its depth as a number, or the text would grow with the square of it.
const DEEPEST_INDENT: usize = 32;

#[derive(Serialize)]
#[serde(tag = "type", rename = "branch")]
struct Record<'a> {
    depth: usize,
    kind: &'static str,
    count: usize,
    threads: usize,
    address: Option<AsText<Object>>,
    name: Option<&'a str>,
    id: Option<i64>,
    state: Option<&'static str>,
    frame: Option<FrameRecord>,
}

pub fn run(limit: &Limit, filter: &Filter, cx: &mut Context) -> Result<()> {
    let request = Request {
        filter,
        stacks: StacksWanted::All,
        columns: Columns {
            containers: !filter.lists_tasks(),
            tasks: filter.lists_tasks(),
            ..Columns::default()
        },
    };
    let mut snapshot = cx.snapshot(&request, &[Fact::Containers])?;
    if filter.lists_tasks() {
        snapshot.list_tasks();
    }
    let (threads, stacks) = (&snapshot.threads[..], &*snapshot.stacks);
    let (mut shapes, mut known) = (Shapes::default(), Vec::new());
    let likeness = |thread: &Thread| {
        let shape = |stack: StackId| {
            *memo(&mut known, stack.index(), || {
                shapes.of(stacks, stack, filter.hidden())
            })
        };
        (thread.is_virtual, thread.state, thread.stack.map(shape))
    };
    let wanted = |thread: &Thread| filter.in_scope(thread) && filter.matches(thread, stacks);
    let (branches, containers) = match &snapshot.containers {
        Some(containers) => (
            tree(threads, containers, wanted, likeness),
            &containers.all[..],
        ),
        None => (task_tree(&snapshot.tasks, wanted, likeness), &[][..]),
    };

    if !threads.iter().any(|thread| filter.in_scope(thread)) {
        suggest_platform(filter, cx);
    }
    if cx.out.json {
        return branches
            .iter()
            .try_for_each(|branch| cx.out.record(&record(branch, threads, containers, stacks)));
    }
    if branches.is_empty() {
        let proviso = cx.proviso();
        return Ok(writeln!(cx.out, "No tasks{proviso}.")?);
    }
    if branches.iter().all(|branch| branch.threads == 0) && cx.warnings.has_gaps() {
        return Ok(writeln!(cx.out, "No threads in what could be read.")?);
    }
    let limit = limit.or(USUAL_LIMIT);
    for branch in branches.iter().take(limit) {
        write_branch(&mut cx.out, branch, threads, containers, stacks)?;
    }
    end_part(branches.len(), limit, &mut cx.out)
}

fn record<'a>(
    branch: &'a Branch,
    threads: &'a [Thread],
    containers: &'a [Container],
    stacks: &Stacks,
) -> Record<'a> {
    let (kind, object, name, thread) = match &branch.item {
        Item::Container(index) => {
            let container = &containers[*index];
            (
                container.kind.name(),
                container.object,
                container.given_name(),
                None,
            )
        }
        Item::Job(job) => (ContainerKind::Scope.name(), Some(*job), None, None),
        Item::Thread(index) => {
            let thread = &threads[*index];
            let kind = match thread.task_kind() {
                Some(kind) => kind.name(),
                None if thread.is_virtual => "virtual-thread",
                None => "platform-thread",
            };
            (
                kind,
                thread.object.or(thread.continuation),
                Some(&*thread.name),
                Some(thread),
            )
        }
    };
    Record {
        depth: branch.depth,
        kind,
        count: branch.count,
        threads: branch.threads,
        address: object.map(AsText),
        name,
        id: thread.and_then(|thread| thread.id),
        state: thread.and_then(Thread::state_name),
        frame: thread
            .and_then(|thread| thread_place::place(stacks, thread))
            .map(|frame| FrameRecord::new(stacks, frame)),
    }
}

fn write_branch(
    out: &mut Output,
    branch: &Branch,
    threads: &[Thread],
    containers: &[Container],
    stacks: &Stacks,
) -> Result<()> {
    let palette = out.palette;
    write!(out, "{}", "  ".repeat(branch.depth.min(DEEPEST_INDENT)))?;
    if branch.depth > DEEPEST_INDENT {
        write!(out, "[depth {}] ", Count(branch.depth as u64))?;
    }
    if branch.count > 1 {
        write!(
            out,
            "{} like ",
            palette.paint(Style::Notice, Count(branch.count as u64))
        )?;
    }
    let each = if branch.count > 1 { " each" } else { "" };
    match &branch.item {
        Item::Thread(index) => {
            let thread = &threads[*index];
            let is_platform = !thread.is_virtual && thread.task_kind().is_none();
            let kind = if is_platform { " (platform)" } else { "" };
            let (state, place) = (
                thread_place::state(thread),
                thread_place::at(stacks, thread),
            );
            write!(out, "{}{kind} {state}{place}", Label::of(thread))?;
        }
        Item::Job(job) => write!(
            out,
            "{} {}: {}{each}",
            palette.paint(Style::Heading, ContainerKind::Scope.name()),
            palette.paint(Style::Address, job),
            Plural(branch.threads, "task")
        )?,
        Item::Container(index) => {
            let container = &containers[*index];
            write!(
                out,
                "{}",
                palette.paint(Style::Heading, container.kind.name())
            )?;
            if let Some(name) = container.given_name() {
                write!(out, " {}", Quoted(name))?;
            }
            if let Some(object) = container
                .object
                .filter(|_| container.kind != ContainerKind::Root)
            {
                write!(out, " {}", palette.paint(Style::Address, object))?;
            }
            write!(out, ": {}{each}", Plural(branch.threads, "thread"))?;
        }
    }
    Ok(writeln!(out)?)
}
