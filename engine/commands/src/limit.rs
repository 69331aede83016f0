//! How many entries an answer shows, and the line that says what that left out.

use std::fmt::Display;
use std::io::Write;

use jweft_model::text::Count;

use crate::failure::Result;
use crate::output::Output;
use crate::palette::Style;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Limit {
    /// Show every entry
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
    /// Show at most N entries
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Limit {
    /// Entries that a list shows in text unless told otherwise.
    const USUAL: usize = 50;

    /// As if `--limit` had been given.
    pub fn of(limit: usize) -> Self {
        Self {
            all: false,
            limit: Some(limit),
        }
    }

    /// For a list. `None` is every entry, which is also what output for programs gets unless told otherwise.
    pub fn of_list(&self, for_programs: bool) -> Option<usize> {
        self.limit
            .or((!self.all && !for_programs).then_some(Self::USUAL))
    }

    /// For a text with a usual limit of its own.
    pub fn or(&self, usual: usize) -> usize {
        if self.all {
            usize::MAX
        } else {
            self.limit.unwrap_or(usual)
        }
    }
}

/// Ends a list that was cut short.
pub fn end_list(what: impl Display, advice: &str, out: &mut Output) -> Result<()> {
    let line = format!("{what} not shown: --all shows every one{advice}.");
    Ok(writeln!(
        out,
        "\n{}",
        out.palette.paint(Style::Notice, line)
    )?)
}

/// Ends a part of an answer, if `limit` has cut its `total` entries short.
pub fn end_part(total: usize, limit: usize, out: &mut Output) -> Result<()> {
    if total > limit {
        let note = format!(
            "{} more not shown; --all shows them.",
            Count((total - limit) as u64)
        );
        writeln!(out, "{}", out.palette.paint(Style::Faint, note))?;
    }
    Ok(())
}
