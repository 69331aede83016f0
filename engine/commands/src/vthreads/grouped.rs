//! `vthreads --group`.

use std::io::Write;

use jweft_analysis::{Group, Selection, groups};
use jweft_model::State;
use jweft_model::text::{Bytes, Count, Label, Plural};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::failure::Result;
use crate::limit::end_list;
use crate::output::Output;
use crate::palette::Style;
use crate::records::frames_json;
use crate::stack_text::stack_text;

/// How many of a group's threads its text names.
const NAMED: usize = 3;

#[derive(Serialize)]
#[serde(tag = "type", rename = "group")]
struct Record {
    count: usize,
    state: Option<&'static str>,
    mounted: usize,
    pinned: usize,
    stack_id: usize,
    stack_bytes: Option<u64>,
    sample_ids: Vec<i64>,
    frames: Box<RawValue>,
    error: Option<String>,
}

/// Prints the first `limit` groups, and returns how many threads they hold.
pub fn print(selection: &Selection, limit: Option<usize>, out: &mut Output) -> Result<usize> {
    let groups = groups(selection);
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
                Plural(left_out, "thread")
            ),
            "",
            out,
        )?;
    }
    Ok(selection.len() - left_out)
}

fn record(group: &Group, selection: &Selection) -> Result<Record> {
    let first = selection.get(group.samples[0]);
    Ok(Record {
        count: group.count,
        state: group.state.map(State::name),
        mounted: group.mounted,
        pinned: group.pinned,
        stack_id: group.stack_id,
        stack_bytes: first.address().map(|_| group.stack_bytes),
        sample_ids: group
            .samples
            .iter()
            .filter_map(|&position| selection.get(position).id)
            .collect(),
        frames: frames_json(selection.stacks, group.stack, selection.hidden)?,
        error: first.error_in(selection.stacks),
    })
}

fn text(group: &Group, selection: &Selection, out: &mut Output) -> Result<()> {
    let (palette, first) = (out.palette, selection.get(group.samples[0]));
    write!(
        out,
        "\n{}",
        palette.paint(Style::Heading, Plural(group.count, "thread"))
    )?;
    if selection.counts.has_states() {
        write!(out, " {}", palette.state(group.state))?;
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
        && selection.counts.platform_threads == 0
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
        .map(|&position| Label::of(selection.get(position)).to_string())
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
    if let Some(stack) = group.stack {
        out.write_all(stack_text(selection.stacks, stack, selection.hidden, palette)?.as_bytes())?;
    }
    if let Some(error) = first.error_in(selection.stacks) {
        writeln!(out, "    {}", palette.incomplete(&error))?;
    }
    Ok(())
}
