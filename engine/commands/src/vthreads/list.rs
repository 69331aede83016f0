//! The plain listing: a line or a record for each thread or task.

use std::fmt::Write as _;
use std::io::Write;

use jweft_analysis::Selection;
use jweft_formats::StackTexts;
use jweft_model::text::{Bytes, Label, Plural, Quoted, Safe};
use jweft_model::{Object, Stacks, Thread, frames};
use jweft_snapshot::{Awaited, Details, Snapshot};

use crate::failure::Result;
use crate::limit::end_list;
use crate::output::Output;
use crate::palette::{Palette, Style};
use crate::records::{AwaitedRecord, ContextRecord, ThreadRecord, frames_json};
use crate::stack_text::{gist, stack_text};
use crate::tasks::TaskRecord;
use crate::{resource_names, thread_place};

/// The columns are as wide as the first rows need, so that the rest can stream.
const MEASURED_ROWS: usize = 1000;
const WIDEST_LABEL: usize = 36;

/// Prints a record for each thread, and returns how many.
pub fn records(selection: &Selection, snapshot: &Snapshot, out: &mut Output) -> Result<usize> {
    let (stacks, hidden) = (selection.stacks, selection.hidden);
    let (mut rendered, children) = (StackTexts::default(), snapshot.tasks.children());
    for (position, thread) in selection.iter().enumerate() {
        let frames = rendered.get(thread.stack, || frames_json(stacks, thread.stack, hidden))?;
        let index = selection.index(position);
        if let Some(address) = thread.task_kind().and(thread.continuation) {
            let children = children.get(&address).map_or(&[][..], Vec::as_slice);
            let (family, awaited) = (
                (snapshot.tasks.parents[index], children),
                snapshot.awaited.get(index),
            );
            out.record(&TaskRecord::new(
                thread,
                family,
                awaited,
                frames,
                thread.error_in(stacks),
            ))?;
            continue;
        }
        let mut record = ThreadRecord::new(thread, frames, thread.error_in(stacks));
        record.pinned_frame = frames::pinning_frame(thread, stacks, hidden).map(|(place, _)| place);
        record.details = snapshot.details.get(&index).map_or(&[], Vec::as_slice);
        record.waits_for = snapshot.awaited.get(index).map(AwaitedRecord::new);
        record.context = snapshot.context.get(&index).map(ContextRecord);
        out.record(&record)?;
    }
    Ok(selection.len())
}

/// Prints a line for each thread, or with `whole` its stack, and returns how many.
pub fn text(
    selection: &Selection,
    snapshot: &Snapshot,
    whole: bool,
    out: &mut Output,
) -> Result<usize> {
    let stacks = selection.stacks;
    let palette = out.palette;
    let widest = |cell: &dyn Fn(&Thread) -> String| {
        selection
            .iter()
            .take(MEASURED_ROWS)
            .map(|thread| cell(thread).chars().count())
            .max()
            .filter(|_| !whole)
            .unwrap_or(0)
    };
    let address_width = widest(&|thread| {
        thread
            .address()
            .map(|address| address.to_string())
            .unwrap_or_default()
    });
    let state_width = widest(&|thread| Palette { colour: false }.state_of(thread).to_string());
    let label_width = widest(&|thread| thread_place::title(thread)).min(WIDEST_LABEL);

    let mut rendered = StackTexts::<str>::default();
    let (mut line, mut last_wait) = (String::new(), None::<(&Awaited, String)>);
    for (position, thread) in selection.iter().enumerate() {
        line.clear();
        if let Some(address) = thread.address() {
            write!(
                line,
                "{}  ",
                palette.paint(
                    Style::Address,
                    format_args!("cstack {:address_width$}", address.to_string())
                )
            )?;
        }
        let label = palette.paint(Style::Heading, thread_place::title(thread));
        if selection.counts.has_states() {
            write!(line, "{:state_width$}  ", palette.state_of(thread))?;
        }
        write!(line, "{label:label_width$}")?;
        let frames = rendered.get(thread.stack, || {
            Result::<_>::Ok(
                match thread.stack {
                    Some(stack) if whole => stack_text(stacks, stack, selection.hidden, palette)?,
                    Some(stack) => gist(stacks, stack, palette),
                    None => String::new(),
                }
                .into(),
            )
        })?;
        if !whole {
            line += frames;
        }
        let index = selection.index(position);
        let awaited = snapshot.awaited.get(index);
        if let Some(place) = place(thread, stacks, whole, palette) {
            write!(line, "  [{place}]")?;
        }
        if thread.is_bare_continuation()
            && let (None, Some(parent)) = (thread.carrier(), snapshot.tasks.parents[index])
        {
            write!(line, "  [inside continuation {parent}]")?;
        }
        if let Some(awaited) = awaited {
            if last_wait
                .as_ref()
                .is_none_or(|it| !std::ptr::eq(it.0, awaited))
            {
                last_wait = Some((awaited, resource_names::doing(awaited, 1)));
            }
            line.extend(last_wait.iter().flat_map(|(_, text)| ["  [", text, "]"]));
        }
        writeln!(
            out,
            "{}{}",
            if whole || position == 0 { "\n" } else { "" },
            line.trim_end()
        )?;
        for (name, text) in snapshot.context.get(&index).into_iter().flatten() {
            writeln!(out, "    {} = {}", Safe(name), Quoted(text))?;
        }
        if let Some(details) = snapshot.details.get(&index) {
            for (name, value) in common_details(thread).iter().chain(details) {
                writeln!(
                    out,
                    "    {} {}",
                    palette.paint(Style::Faint, format_args!("{name}:")),
                    Safe(value)
                )?;
            }
        }
        if whole {
            out.write_all(frames.as_bytes())?;
        }
        if let Some(error) = thread.error_in(stacks) {
            writeln!(out, "    {}", palette.incomplete(&error))?;
        }
    }
    let more = selection.counts.total() - selection.len();
    if more > 0 {
        end_list(
            Plural(
                more,
                if selection.counts.tasks > 0 {
                    "more task"
                } else {
                    "more thread"
                },
            ),
            ", and --group sums them up",
            out,
        )?;
    }
    Ok(selection.len())
}

/// How a thread stands to its OS thread, where that is worth saying.
fn place(thread: &Thread, stacks: &Stacks, whole: bool, palette: Palette) -> Option<String> {
    let mut text = match (thread.carrier(), thread.carries()) {
        (runner, _) if thread.task_kind().is_some() => {
            format!("run by {}", Label(runner?.id, &runner?.name))
        }
        (Some(carrier), _) => format!("on {}", Label(carrier.id, &carrier.name)),
        (_, Some(mounted)) => format!("platform, carries {}", Label(mounted.id, &mounted.name)),
        _ if !thread.is_virtual && thread.is_daemon == Some(true) => "platform, daemon".to_owned(),
        _ if !thread.is_virtual => "platform".to_owned(),
        _ => format!("on OS thread {}", thread.os_tid()?),
    };
    if let Some(pin) = thread.pin() {
        text += &format!(
            ", {}",
            palette.paint(Style::Notice, format_args!("pinned: {}", pin.reason))
        );
        let on_the_line = thread
            .stack
            .filter(|_| !whole)
            .and_then(|stack| frames::top_of_application(stacks, stack));
        text.extend(
            frames::pinning_frame(thread, stacks, false)
                .filter(|&(_, frame)| Some(frame) != on_the_line)
                .map(|(_, frame)| format!(" in {}", frames::Text(stacks, frame))),
        );
    }
    Some(text)
}

/// What a record always has, and text shows only when verbose.
fn common_details(thread: &Thread) -> Details {
    let facts = [
        ("VM state", thread.vm_state.map(|it| it.name().to_owned())),
        ("OS thread", thread.os_tid().map(|tid| tid.to_string())),
        (
            "continuation",
            thread.continuation.map(|object| object.to_string()),
        ),
        (
            "stack size",
            thread
                .is_virtual
                .then(|| Bytes(thread.stack_bytes).to_string()),
        ),
    ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

/// Prints each virtual thread as DDR's `!vthreads` does. A VM without a structure for continuations has 0 there.
pub fn ddr(selection: &Selection, out: &mut Output) -> Result<()> {
    let number = |object: Option<Object>| object.map_or(0, |object| object.address().0);
    for thread in selection.iter().filter(|thread| thread.is_virtual) {
        let structure = thread.structure.unwrap_or_default().0;
        writeln!(
            out,
            "!continuationstack {structure:#018x} !j9vmcontinuation {structure:#018x} \
             !j9object {:#018X} (Continuation) !j9object {:#018X} (VThread) - {}",
            number(thread.continuation),
            number(thread.object),
            Safe(if thread.object.is_some() {
                &thread.name
            } else {
                "<N/A>"
            }),
        )?;
    }
    Ok(())
}
