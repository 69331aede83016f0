//! `vthreads tree`: who started whom.

use std::io::Write;

use jweft_hang::{Branch, GroupKind, Item};
use jweft_model::{Stacks, State, Thread};
use serde::Serialize;

use super::{Limit, records, words};
use crate::context::Context;
use crate::failure::Result;
use crate::filter::{Filter, memo};
use crate::frames;
use crate::output::Output;
use crate::style::{Count, Label, Plural, Quoted, Style};
use crate::vthreads::suggest_platform;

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
    address: Option<String>,
    name: Option<&'a str>,
    id: Option<i64>,
    state: Option<&'static str>,
    frame: Option<frames::Record>,
}

pub fn tree(limit: &Limit, filter: &Filter, cx: &mut Context) -> Result<()> {
    let session = cx.session()?;
    let stacks = session.vm().stacks();
    let threads = super::threads(&session, filter, true)?;
    let mut lines = Vec::new();
    let likeness = |thread: &Thread| {
        let place = thread.stack.and_then(|stack| {
            *memo(&mut lines, stack.index(), || {
                words::place(stacks, thread).map(|frame| words::line(stacks, frame))
            })
        });
        (thread.is_virtual, thread.state, place)
    };
    let wanted = |thread: &Thread| filter.in_scope(thread) && filter.matches(thread, stacks);
    let branches = jweft_hang::tree(session.vm(), &threads, wanted, likeness)?;
    cx.resume();

    if !threads.iter().any(|thread| filter.in_scope(thread)) {
        suggest_platform(filter, cx);
    }
    if cx.out.json {
        return branches
            .iter()
            .try_for_each(|branch| cx.out.record(&record(branch, &threads, stacks)));
    }
    if branches.iter().all(|branch| branch.threads == 0) && cx.is_partial() {
        return Ok(writeln!(cx.out, "No threads in what could be read.")?);
    }
    let limit = limit.or(USUAL_LIMIT);
    for branch in branches.iter().take(limit) {
        write_branch(&mut cx.out, branch, &threads, stacks)?;
    }
    super::write_left_out(&mut cx.out, branches.len(), limit)
}

fn record<'a>(branch: &'a Branch, threads: &'a [Thread], stacks: &Stacks) -> Record<'a> {
    let (kind, object, name, thread) = match &branch.item {
        Item::Group(group) => (group.kind.name(), group.object, group.name.as_deref(), None),
        Item::Thread(index) => {
            let thread = &threads[*index];
            let kind = if thread.is_virtual {
                "virtual-thread"
            } else {
                "platform-thread"
            };
            (kind, thread.object, Some(&*thread.name), Some(thread))
        }
    };
    Record {
        depth: branch.depth,
        kind,
        count: branch.count,
        threads: branch.threads,
        address: records::address(object),
        name,
        id: thread.and_then(|thread| thread.id),
        state: thread.and_then(|thread| thread.state).map(State::name),
        frame: thread
            .and_then(|thread| words::place(stacks, thread))
            .map(|frame| frames::Record::new(stacks, frame)),
    }
}

fn write_branch(
    out: &mut Output,
    branch: &Branch,
    threads: &[Thread],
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
    match &branch.item {
        Item::Thread(index) => {
            let thread = &threads[*index];
            let kind = if thread.is_virtual { "" } else { " (platform)" };
            let (state, place) = (words::state(thread), words::at(stacks, thread));
            write!(out, "{}{kind} {state}{place}", Label::of(thread))?;
        }
        Item::Group(group) => {
            write!(out, "{}", palette.paint(Style::Heading, group.kind.name()))?;
            if let Some(name) = &group.name {
                write!(out, " {}", Quoted(name))?;
            }
            if let Some(object) = group.object.filter(|_| group.kind != GroupKind::Root) {
                write!(out, " {}", palette.paint(Style::Address, object))?;
            }
            write!(
                out,
                ": {}{}",
                Plural(branch.threads, "thread"),
                if branch.count > 1 { " each" } else { "" }
            )?;
        }
    }
    Ok(writeln!(out)?)
}
