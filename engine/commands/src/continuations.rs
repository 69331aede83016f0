//! Continuations that belong to no virtual thread, such as generators.

use std::io::Write;

use jweft_model::{Object, Reach, Stacks, State, Thread, Value};
use serde::Serialize;

use crate::Session;
use crate::failure::Result;
use crate::filter::Filter;
use crate::output::Output;
use crate::records::{AsText, frames_json};
use crate::selection::{error_of, report_gaps};
use crate::style::{Count, Label, Plural, Style};
use crate::vthreads::list::{gist, stack_text};

/// The `task` record of a continuation. `F` is its list of frames.
#[derive(Serialize)]
#[serde(tag = "type", rename = "task")]
pub struct TaskRecord<F> {
    kind: &'static str,
    address: Option<AsText<Object>>,
    /// A continuation has no name, and nothing records what it waits for.
    name: (),
    waits_for: (),
    state: Option<&'static str>,
    parent: Option<AsText<Object>>,
    frames: F,
    error: Option<String>,
}

impl<F> TaskRecord<F> {
    pub fn new(task: &Thread, parent: Option<Object>, frames: F, error: Option<String>) -> Self {
        Self {
            kind: "continuation",
            address: task.continuation.map(AsText),
            name: (),
            waits_for: (),
            state: state_of(task),
            parent: parent.map(AsText),
            frames,
            error,
        }
    }
}

/// A continuation's state, in words that are not a thread's.
pub fn state_of(task: &Thread) -> Option<&'static str> {
    Some(match task.state? {
        State::New => "NEW",
        State::Runnable => "RUNNING",
        State::Blocked | State::Waiting | State::TimedWaiting => "SUSPENDED",
        State::Terminated => "DONE",
    })
}

/// The continuation that a bare one runs inside.
pub fn parent_of(session: &Session, task: &Thread) -> Result<Option<Object>> {
    let Some(continuation) = task.continuation.filter(|_| task.is_bare_continuation()) else {
        return Ok(None);
    };
    let parent = (session.library()).try_get(session.vm().heap(), continuation, "parent");
    let parent = (session.warnings()).survive("a continuation's parent is missing", parent)?;
    Ok(parent.flatten().and_then(Value::object))
}

/// The bare continuations that a listing shows after its threads.
#[derive(Default)]
pub struct Continuations {
    /// Each with its parent.
    shown: Vec<(Thread, Option<Object>)>,
    /// How many pass the filters.
    count: usize,
}

impl Continuations {
    /// The first `limit` that pass the filters. No list holds them, so only a search of the heap finds any.
    pub fn read(session: &Session, filter: &Filter, limit: Option<usize>) -> Result<Self> {
        let (vm, warnings, mut found) = (session.vm(), session.warnings(), Self::default());
        if filter.reach() != Reach::Heap {
            return Ok(found);
        }
        let missing = "continuations that are no threads are missing";
        let all = warnings.survive(missing, vm.bare_continuations())?;
        for mut task in all.into_iter().flatten() {
            if task.state == Some(State::Terminated) && !filter.wants_ended() {
                continue;
            }
            let is_shown = found.shown.len() < limit.unwrap_or(usize::MAX);
            if is_shown || filter.reads_stacks() {
                session.trace(&mut task)?;
            }
            if filter.matches(&task, vm.stacks()) {
                found.count += 1;
                if is_shown {
                    let parent = parent_of(session, &task)?;
                    found.shown.push((task, parent));
                }
            }
        }
        report_gaps(found.shown.iter().map(|it| &it.0), vm.stacks(), warnings);
        Ok(found)
    }

    /// Prints a record or a line for each, or with `whole` its stack.
    pub fn print(
        &self,
        stacks: &Stacks,
        hidden: bool,
        whole: bool,
        out: &mut Output,
    ) -> Result<()> {
        if out.json {
            return self.shown.iter().try_for_each(|(task, parent)| {
                let frames = frames_json(stacks, task.stack, hidden)?;
                out.record(&TaskRecord::new(
                    task,
                    *parent,
                    frames,
                    error_of(task, stacks),
                ))
            });
        }
        let palette = out.palette;
        if self.count > 0 {
            let title = format!("{} without a thread", Plural(self.count, "continuation"));
            writeln!(out, "\n{}", palette.paint(Style::Heading, title))?;
        }
        for (task, parent) in &self.shown {
            let (Some(address), Some(stack)) = (task.continuation, task.stack) else {
                continue;
            };
            let command = palette.paint(Style::Address, format!("cstack {address}"));
            let mut line = format!("{command}  {:9}", state_of(task).unwrap_or("UNKNOWN"));
            if !whole {
                line += &gist(stacks, stack, palette);
            }
            match (task.carrier(), parent) {
                (Some(thread), _) => {
                    line += &format!("  [run by {}]", Label(thread.id, &thread.name))
                }
                (None, Some(parent)) => line += &format!("  [inside continuation {parent}]"),
                (None, None) => {}
            }
            writeln!(out, "{}", line.trim_end())?;
            if whole {
                out.write_all(stack_text(stacks, stack, hidden, palette)?.as_bytes())?;
            }
            if let Some(error) = error_of(task, stacks) {
                writeln!(out, "    {}", palette.incomplete(&error))?;
            }
        }
        if let more @ 1.. = self.count - self.shown.len() {
            let note = format!(
                "{} more not shown: --all shows every one.",
                Count(more as u64)
            );
            writeln!(out, "{}", palette.paint(Style::Notice, note))?;
        }
        Ok(())
    }
}
