//! `vthreads why`, `locks` and `tree`, and what `cstack` and the exports say about locks.

mod chain;
mod locks;
mod marks;
mod records;
mod story;
mod tree;
mod verdict;
mod why;
mod words;

use std::io::Write;
use std::rc::Rc;

use jweft_hang::Graph;
use jweft_model::Thread;

pub use locks::locks;
pub use marks::{Mark, marks};
pub use tree::tree;
pub use verdict::{Verdict, verdict};
pub use why::{WhyArgs, why};

use crate::Session;
use crate::failure::Result;
use crate::filter::Filter;
use crate::output::Output;
use crate::style::{Count, Style};

/// How many entries the text shows. Records are never cut short.
#[derive(clap::Args)]
#[group(skip)]
pub struct Limit {
    /// Show every entry
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Show at most this many entries
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub type LocksArgs = Limit;
pub type TreeArgs = Limit;

impl Limit {
    fn or(&self, usual: usize) -> usize {
        if self.all {
            usize::MAX
        } else {
            self.limit.unwrap_or(usual)
        }
    }
}

fn write_left_out(out: &mut Output, total: usize, limit: usize) -> Result<()> {
    if total > limit {
        let note = format!(
            "{} more not shown; --all shows them.",
            Count((total - limit) as u64)
        );
        writeln!(out, "{}", out.palette.paint(Style::Faint, note))?;
    }
    Ok(())
}

/// Every thread, with a stack wherever the filter or the caller needs one.
fn threads(session: &Session, filter: &Filter, needs_stacks: bool) -> Result<Rc<Vec<Thread>>> {
    let needs_stacks = needs_stacks || filter.reads_stacks();
    let threads = session.threads(filter.reach(), &|thread| {
        needs_stacks && filter.may_match(thread)
    })?;
    filter.check_states(&threads)?;
    Ok(threads)
}

/// The graph always holds every thread, since a chain may pass through any. Filters choose what is shown of it.
fn graph(session: &Session, filter: &Filter) -> Result<Graph> {
    Ok(jweft_hang::survey(
        session.vm(),
        threads(session, filter, false)?,
    )?)
}
