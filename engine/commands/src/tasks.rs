//! Continuations that belong to no virtual thread, such as generators.

use std::io::Write;

use jweft_analysis::Selection;
use jweft_formats::AsText;
use jweft_model::text::{Label, Plural};
use jweft_model::{Object, State, Thread};
use jweft_snapshot::{Task, Tasks};
use serde::Serialize;

use crate::failure::Result;
use crate::limit::end_part;
use crate::output::Output;
use crate::palette::Style;
use crate::records::frames_json;
use crate::stack_text::{gist, stack_text};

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

/// Prints a record or a line for each, or with `whole` its stack.
pub fn print(tasks: &Tasks, selection: &Selection, whole: bool, out: &mut Output) -> Result<()> {
    let (stacks, hidden) = (selection.stacks, selection.hidden);
    if out.json {
        return tasks.shown.iter().try_for_each(
            |Task {
                 continuation: task,
                 parent,
             }| {
                let frames = frames_json(stacks, task.stack, hidden)?;
                out.record(&TaskRecord::new(
                    task,
                    *parent,
                    frames,
                    task.error_in(stacks),
                ))
            },
        );
    }
    let palette = out.palette;
    if tasks.count > 0 {
        let title = format!("{} without a thread", Plural(tasks.count, "continuation"));
        writeln!(out, "\n{}", palette.paint(Style::Heading, title))?;
    }
    for Task {
        continuation: task,
        parent,
    } in &tasks.shown
    {
        let (Some(address), Some(stack)) = (task.continuation, task.stack) else {
            continue;
        };
        let command = palette.cstack(address);
        let mut line = format!("{command}  {:9}", state_of(task).unwrap_or("UNKNOWN"));
        if !whole {
            line += &gist(stacks, stack, palette);
        }
        match (task.carrier(), parent) {
            (Some(thread), _) => line += &format!("  [run by {}]", Label(thread.id, &thread.name)),
            (None, Some(parent)) => line += &format!("  [inside continuation {parent}]"),
            (None, None) => {}
        }
        writeln!(out, "{}", line.trim_end())?;
        if whole {
            out.write_all(stack_text(stacks, stack, hidden, palette)?.as_bytes())?;
        }
        if let Some(error) = task.error_in(stacks) {
            writeln!(out, "    {}", palette.incomplete(&error))?;
        }
    }
    end_part(tasks.count, tasks.shown.len(), out)
}
