//! `vthreads --group`.

use std::io::Write;

use jweft_analysis::{Group, Selection, groups};
use jweft_formats::AsText;
use jweft_model::text::{Bytes, Count, Label, Plural};
use jweft_model::{Object, State, TaskKind};
use jweft_snapshot::{AwaitedColumn, ResourceKind};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::failure::Result;
use crate::limit::end_list;
use crate::output::Output;
use crate::palette::Style;
use crate::records::{AwaitedRecord, frames_json};
use crate::stack_text::stack_text;
use crate::{resource_names, thread_place};

/// How many of a group's threads its text names.
const NAMED: usize = 3;
/// How many of the things that they wait for its record has.
const RECORDED: usize = 20;

#[derive(Serialize)]
#[serde(tag = "type", rename = "group")]
struct Record<'a> {
    /// For a group of tasks, their kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    count: usize,
    state: Option<&'static str>,
    mounted: usize,
    pinned: usize,
    stack_id: usize,
    stack_bytes: Option<u64>,
    sample_ids: Vec<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sample_addresses: Vec<AsText<Object>>,
    frames: Box<RawValue>,
    error: Option<String>,
    waits_for: Vec<WaitRecord<'a>>,
}

#[derive(Serialize)]
struct WaitRecord<'a> {
    #[serde(flatten)]
    awaited: AwaitedRecord<'a>,
    count: usize,
}

/// Prints the first `limit` groups, and returns how many threads they hold.
pub fn print(
    selection: &Selection,
    awaited: &AwaitedColumn,
    limit: Option<usize>,
    out: &mut Output,
) -> Result<usize> {
    let groups = groups(selection, awaited);
    let (shown, rest) = groups.split_at(limit.unwrap_or(usize::MAX).min(groups.len()));
    for group in shown {
        if out.json {
            out.record(&record(group, selection)?)?
        } else {
            text(group, selection, out)?
        }
    }
    let left_out = rest.iter().map(|group| group.count).sum();
    if !rest.is_empty() && !out.json {
        end_list(
            format_args!(
                "{} with {}",
                Plural(rest.len(), "more group"),
                Plural(left_out, thread_place::noun(selection.get(0)))
            ),
            "",
            out,
        )?;
    }
    Ok(selection.len() - left_out)
}

fn record<'a>(group: &'a Group, selection: &Selection) -> Result<Record<'a>> {
    let first = selection.get(group.samples[0]);
    Ok(Record {
        count: group.count,
        kind: first.task_kind().map(TaskKind::name),
        state: first.state_name(),
        mounted: group.mounted,
        pinned: group.pinned,
        stack_id: group.stack_id,
        stack_bytes: first.address().map(|_| group.stack_bytes),
        sample_ids: group
            .samples
            .iter()
            .filter_map(|&position| selection.get(position).id)
            .collect(),
        sample_addresses: (group
            .samples
            .iter()
            .map(|&position| selection.get(position)))
        .filter_map(|it| it.task_kind().and(it.continuation).map(AsText))
        .collect(),
        frames: frames_json(selection.stacks, group.stack, selection.hidden)?,
        error: first.error_in(selection.stacks),
        waits_for: (group.awaited.iter().take(RECORDED))
            .map(|(it, count)| WaitRecord {
                awaited: AwaitedRecord::new(it),
                count: *count,
            })
            .collect(),
    })
}

/// Says what a group's threads wait for. Things that few of them share are told by their kind.
fn write_waits(group: &Group, out: &mut Output) -> Result<()> {
    let read: usize = group.awaited.iter().map(|it| it.1).sum();
    let is_sample = read < group.count && read >= AwaitedColumn::SAMPLE;
    let of_sample = if is_sample {
        format!(" of a sample of {}", Count(read as u64))
    } else {
        String::new()
    };
    let is_told = |&&(_, count): &&(_, usize)| count > 1 || group.awaited.len() <= NAMED;
    let told = group.awaited.iter().take(NAMED).take_while(is_told).count();
    for (awaited, count) in &group.awaited[..told] {
        // The group's heading has counted those.
        if awaited.kind != ResourceKind::Carriers || group.state != Some(State::Runnable) {
            writeln!(
                out,
                "  {}{of_sample} {}",
                Count(*count as u64),
                resource_names::doing(awaited, *count)
            )?;
        }
    }
    if let rest @ [(first, _), ..] = &group.awaited[told..] {
        let count: usize = rest.iter().map(|it| it.1).sum();
        let (things, such) = (
            Plural(rest.len(), if told > 0 { "other thing" } else { "thing" }),
            resource_names::name(first),
        );
        writeln!(
            out,
            "  {}{of_sample} wait for {things}, such as {such}",
            Count(count as u64)
        )?;
    }
    Ok(())
}

fn text(group: &Group, selection: &Selection, out: &mut Output) -> Result<()> {
    let (palette, first) = (out.palette, selection.get(group.samples[0]));
    write!(
        out,
        "\n{}",
        palette.paint(
            Style::Heading,
            Plural(
                group.count,
                first.task_kind().map_or("thread", TaskKind::name)
            )
        )
    )?;
    if selection.counts.has_states() {
        write!(out, " {}", palette.state_of(first))?;
    }
    if group.mounted > group.pinned {
        write!(out, ", {} mounted", Count(group.mounted as u64))?;
    }
    if group.pinned > 0 {
        let reason = first.pin().map(|pin| format!(" ({})", pin.reason));
        let pinned = format!(
            "{} pinned{}",
            Count(group.pinned as u64),
            reason.unwrap_or_default()
        );
        write!(out, ", {}", palette.paint(Style::Notice, pinned))?;
    }
    // Platform threads without frames may share a group with virtual ones that have yet to run.
    if group.state == Some(State::Runnable)
        && group.count > group.mounted
        && selection.counts.platform_threads + selection.counts.tasks == 0
    {
        write!(
            out,
            ", {} waiting for a carrier",
            Count((group.count - group.mounted) as u64)
        )?;
    }
    if group.stack_bytes > 0 {
        write!(out, ", {} of stack", Bytes(group.stack_bytes))?;
    }
    let named: Vec<_> = group
        .samples
        .iter()
        .take(NAMED)
        .map(|&position| {
            let thread = selection.get(position);
            let kind = thread.task_kind().map_or("", TaskKind::name);
            Label::of(thread).to_string()[kind.len()..]
                .trim_start()
                .to_owned()
        })
        .collect();
    write!(
        out,
        ": {}{}",
        named.join(", "),
        if group.count > NAMED { ", ..." } else { "" }
    )?;
    if let Some(address) = first.address() {
        write!(out, "  {}", palette.cstack(address))?;
    }
    writeln!(out)?;
    write_waits(group, out)?;
    if let Some(stack) = group.stack {
        out.write_all(stack_text(selection.stacks, stack, selection.hidden, palette)?.as_bytes())?;
    }
    if let Some(error) = first.error_in(selection.stacks) {
        writeln!(out, "    {}", palette.incomplete(&error))?;
    }
    Ok(())
}
