//! The `change` records and their text, for `diff` and `why --watch`.

use std::io::Write;
use std::time::Duration;

use jweft_analysis::{Change, Comparison, Filter};
use jweft_model::text::{Count, Label};
use jweft_model::{Stacks, State, Thread, frames};
use jweft_snapshot::Snapshot;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::failure::Result;
use crate::output::Output;
use crate::palette::Style;
use crate::records::frames_json;
use crate::stack_text::{gist, stack_text};

#[derive(Serialize)]
#[serde(tag = "type", rename = "change")]
struct Record {
    before: usize,
    after: usize,
    unmoved: Option<usize>,
    state: Option<&'static str>,
    sample_id: Option<i64>,
    waited_seconds: Option<f64>,
    frames: Box<RawValue>,
    error: Option<String>,
}

/// Two snapshots, and how they differ.
pub struct Changes<'a> {
    sides: [&'a Snapshot; 2],
    hidden: bool,
    pub comparison: Comparison,
}

impl<'a> Changes<'a> {
    pub fn new(before: &'a Snapshot, after: &'a Snapshot, filter: &Filter) -> Self {
        Self {
            sides: [before, after],
            hidden: filter.hidden(),
            comparison: jweft_analysis::compare(before, after, filter),
        }
    }

    fn example(&self, change: &Change) -> (&'a Thread, &'a Stacks) {
        let snapshot = self.sides[usize::from(change.after > 0)];
        (&snapshot.threads[change.example], &snapshot.stacks)
    }

    /// For how many seconds the example has waited.
    fn waited(&self, change: &Change) -> Option<f64> {
        let waited = self.sides[1].waited.get(&change.example);
        waited
            .filter(|_| change.after > 0)
            .map(Duration::as_secs_f64)
    }

    fn is_in_application(&self, change: &Change) -> bool {
        let (thread, stacks) = self.example(change);
        let top = (thread.stack).and_then(|it| frames::top_of_application(stacks, it));
        top.is_some_and(|it| !frames::is_jdk(&stacks.method_of(it).class))
    }

    /// A record for each of the first `limit` changes.
    pub fn records(&self, limit: usize, out: &mut Output) -> Result<()> {
        for change in self.comparison.changes.iter().take(limit) {
            let (thread, stacks) = self.example(change);
            out.record(&Record {
                before: change.before,
                after: change.after,
                unmoved: change.unmoved,
                state: change.state.map(State::name),
                sample_id: thread.id,
                waited_seconds: self.waited(change),
                frames: frames_json(stacks, thread.stack, self.hidden)?,
                error: thread.error_in(stacks),
            })?;
        }
        Ok(())
    }

    /// How many threads there were and are, and how many of them stood still.
    pub fn totals(&self) -> String {
        let sum = |part: fn(&Change) -> Option<usize>| {
            let parts = self.comparison.changes.iter().map(part);
            parts.sum::<Option<usize>>().map(|it| Count(it as u64))
        };
        let [before, after] = [sum(|it| Some(it.before)), sum(|it| Some(it.after))];
        let counts = [before, after].map(|it| it.unwrap_or(Count(0)));
        let unmoved = sum(|it| it.unmoved).map(|it| format!("; {it} at the same place"));
        format!(
            "Threads: {} before, {} after{}",
            counts[0],
            counts[1],
            unmoved.unwrap_or_default()
        )
    }

    /// Up to `limit` each of the groups that grew, shrank, and kept their size; `with_stacks`, the first two whole.
    pub fn text(&self, limit: usize, with_stacks: bool, out: &mut Output) -> Result<()> {
        let all = self.comparison.changes.iter();
        let part = |is_in: fn(&&Change) -> bool| Vec::from_iter(all.clone().filter(is_in));
        let mut shrank = part(|it| it.after < it.before);
        shrank.reverse();
        let is_still = |it: &&Change| it.after == it.before && it.unmoved == Some(it.after);
        let runs = |it: &&Change| it.state == Some(State::Runnable);
        let mut still = part(is_still);
        still.sort_by_key(|it| !self.is_in_application(it));
        let (runnable, still) = still.into_iter().partition(runs);
        let is_level = |it: &&Change| it.after == it.before && it.unmoved != Some(it.after);
        let parts = [
            ("Grew", part(|it| it.after > it.before), with_stacks),
            ("Shrank", shrank, with_stacks),
            ("As many as before", part(is_level), false),
            ("Stood still", still, false),
            ("Runnable at the same place", runnable, false),
        ];
        for (title, changes, is_whole) in parts.iter().filter(|it| !it.1.is_empty()) {
            writeln!(
                out,
                "\n{}",
                out.palette.paint(Style::Heading, format!("{title}:"))
            )?;
            for change in changes.iter().take(limit) {
                self.write(change, *is_whole, out)?;
            }
            crate::limit::end_part(changes.len(), limit, out)?;
        }
        Ok(())
    }

    fn write(&self, change: &Change, is_whole: bool, out: &mut Output) -> Result<()> {
        let ((thread, stacks), palette) = (self.example(change), out.palette);
        let [before, after, step] = [
            change.before,
            change.after,
            change.after.abs_diff(change.before),
        ]
        .map(|it| Count(it as u64));
        match change.after.cmp(&change.before) {
            std::cmp::Ordering::Greater => write!(out, "  +{step} ({before} to {after})")?,
            std::cmp::Ordering::Less => write!(out, "  -{step} ({before} to {after})")?,
            std::cmp::Ordering::Equal => write!(out, "  {after}")?,
        }
        if change.state.is_some() {
            write!(out, " {}", palette.state(change.state))?;
        }
        if let Some(unmoved) = change.unmoved
            && change.before.min(change.after) > 0
            && unmoved < change.before.max(change.after)
        {
            write!(out, ", {} of them the same", Count(unmoved as u64))?;
        }
        let others = if change.before.max(change.after) > 1 {
            ", ..."
        } else {
            ""
        };
        let waited = self.waited(change).map(|it| format!(" (for {it:.1} s)"));
        write!(
            out,
            ": {}{}{others}",
            Label::of(thread),
            waited.unwrap_or_default()
        )?;
        match thread.stack {
            Some(it) if is_whole => {
                write!(out, "\n{}", stack_text(stacks, it, self.hidden, palette)?)?
            }
            Some(it) => writeln!(out, "{}", gist(stacks, it, palette))?,
            None => writeln!(out)?,
        }
        if let Some(error) = thread.error_in(stacks) {
            writeln!(out, "    {}", palette.incomplete(&error))?;
        }
        Ok(())
    }
}
