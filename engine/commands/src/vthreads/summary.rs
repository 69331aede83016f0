//! The counts that open a listing, and the line that says what it left out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;

use jweft_model::State;
use serde::Serialize;

use crate::failure::Result;
use crate::filter::Filter;
use crate::output::Output;
use crate::selection::Census;
use crate::style::{Count, Plural, Safe, Style};

pub fn heading(
    census: &Census,
    filter: &Filter,
    source: &str,
    proviso: &str,
    out: &mut Output,
) -> Result<()> {
    let palette = out.palette;
    let mut title = Plural(census.virtual_threads, "virtual thread").to_string();
    if filter.lists_platform() {
        title += &format!(
            " and {}",
            Plural(census.platform_threads, "platform thread")
        );
    }
    write!(out, "{}", palette.paint(Style::Heading, title))?;
    if filter.narrows() {
        write!(
            out,
            " of {} {}",
            Count(census.candidates as u64),
            if census.total() == 1 {
                "matches"
            } else {
                "match"
            }
        )?;
    }
    if census.virtual_threads == 0 {
        write!(out, "{}", palette.paint(Style::Notice, proviso))?;
    }
    writeln!(
        out,
        " {}",
        palette.paint(Style::Faint, format_args!("({})", Safe(source)))
    )?;

    let mut states: Vec<_> = census.states.iter().collect();
    states.sort_by_key(|&(_, count)| Reverse(count));
    let counts: Vec<_> = states
        .iter()
        .map(|&(&state, &count)| format!("{} {}", Count(count as u64), palette.state(state)))
        .collect();
    if census.total() == 0 && !filter.lists_platform() {
        writeln!(out, "--platform lists the platform threads too.")?;
    }
    if !census.has_states() {
        return Ok(());
    }
    write!(out, "{}", counts.join(", "))?;
    if census.mounted > 0 {
        write!(out, "; {} mounted", Count(census.mounted as u64))?;
    }
    if census.pinned > 0 {
        write!(
            out,
            ", {}",
            palette.paint(
                Style::Notice,
                format_args!("{} pinned", Count(census.pinned as u64))
            )
        )?;
    }
    Ok(writeln!(out)?)
}

/// Ends a text answer that was cut short.
pub fn left_out(what: impl Display, advice: &str, out: &mut Output) -> Result<()> {
    let line = format!("{what} not shown: --all shows every one{advice}.");
    Ok(writeln!(
        out,
        "\n{}",
        out.palette.paint(Style::Notice, line)
    )?)
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary")]
struct Summary {
    threads: usize,
    r#virtual: usize,
    platform: usize,
    mounted: usize,
    pinned: usize,
    states: BTreeMap<&'static str, usize>,
    /// Threads that no record before this one covers.
    left_out: usize,
}

pub fn record(census: &Census, shown: usize, out: &mut Output) -> Result<()> {
    out.record(&Summary {
        threads: census.total(),
        r#virtual: census.virtual_threads,
        platform: census.platform_threads,
        mounted: census.mounted,
        pinned: census.pinned,
        states: census
            .states
            .iter()
            .map(|(state, &count)| (state.map_or("UNKNOWN", State::name), count))
            .collect(),
        left_out: census.total() - shown,
    })
}
