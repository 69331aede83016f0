//! The counts that open a listing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use jweft_analysis::{Counts, Filter};
use jweft_model::State;
use jweft_model::text::{Count, Plural, Safe};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::output::Output;
use crate::palette::Style;

pub fn heading(
    counts: &Counts,
    filter: &Filter,
    source: &str,
    proviso: &str,
    out: &mut Output,
) -> Result<()> {
    let palette = out.palette;
    let mut title = Plural(counts.virtual_threads, "virtual thread").to_string();
    if filter.lists_tasks() {
        title = Plural(counts.tasks, "task").to_string();
    } else if filter.lists_platform() {
        title += &format!(
            " and {}",
            Plural(counts.platform_threads, "platform thread")
        );
    }
    write!(out, "{}", palette.paint(Style::Heading, title))?;
    if filter.narrows() {
        write!(
            out,
            " of {} {}",
            Count(counts.candidates as u64),
            if counts.total() == 1 {
                "matches"
            } else {
                "match"
            }
        )?;
    }
    if counts.virtual_threads + counts.tasks == 0 {
        write!(out, "{}", palette.paint(Style::Notice, proviso))?;
    }
    writeln!(
        out,
        " {}",
        palette.paint(Style::Faint, format_args!("({})", Safe(source)))
    )?;

    let mut states: Vec<_> = counts.states.iter().collect();
    states.sort_by_key(|&(_, count)| Reverse(count));
    let by_state: Vec<_> = states
        .iter()
        .map(|&(&state, &count)| {
            let state = palette.named_state(state, state_name(counts, state));
            format!("{} {state}", Count(count as u64))
        })
        .collect();
    if counts.total() == 0 && !filter.lists_platform() && !filter.lists_tasks() {
        writeln!(out, "--platform lists the platform threads too.")?;
    }
    if !counts.has_states() {
        return Ok(());
    }
    write!(out, "{}", by_state.join(", "))?;
    if counts.mounted > 0 {
        write!(out, "; {} mounted", Count(counts.mounted as u64))?;
    }
    if counts.pinned > 0 {
        write!(
            out,
            ", {}",
            palette.paint(
                Style::Notice,
                format_args!("{} pinned", Count(counts.pinned as u64))
            )
        )?;
    }
    Ok(writeln!(out)?)
}

fn state_name(counts: &Counts, state: Option<State>) -> Option<&'static str> {
    state.map(if counts.tasks > 0 {
        State::name_for_task
    } else {
        State::name
    })
}

/// Follows an answer that found no thread in scope, since many a JVM has platform threads alone.
pub fn suggest_platform(filter: &Filter, cx: &Context) {
    if !filter.lists_platform() && !filter.lists_tasks() {
        cx.warnings.note(format!(
            "there are no virtual threads{}; --platform adds the platform threads",
            cx.proviso()
        ));
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary")]
struct Summary {
    threads: usize,
    r#virtual: usize,
    platform: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<usize>,
    mounted: usize,
    pinned: usize,
    states: BTreeMap<&'static str, usize>,
    /// Threads that no record before this one covers.
    left_out: usize,
}

pub fn record(counts: &Counts, filter: &Filter, shown: usize, out: &mut Output) -> Result<()> {
    out.record(&Summary {
        threads: counts.total() - counts.tasks,
        tasks: filter.lists_tasks().then_some(counts.tasks),
        r#virtual: counts.virtual_threads,
        platform: counts.platform_threads,
        mounted: counts.mounted,
        pinned: counts.pinned,
        states: counts
            .states
            .iter()
            .map(|(state, &count)| (state_name(counts, *state).unwrap_or("UNKNOWN"), count))
            .collect(),
        left_out: counts.total() - shown,
    })
}
