//! One stack in full, as text.

use std::io::Write;

use jweft_model::text::{Count, Label, Safe};
use jweft_model::{FrameId, FrameKind, Stacks};
use jweft_session::{FrameLock, FullStack, LockRelation, RowFrame};
use jweft_snapshot::{Awaited, Key, NativeFrame, ResourceKind};
use jweft_unwind::Found;

use super::records::signal_of;
use crate::failure::Result;
use crate::native::NativeRecord;
use crate::output::Output;
use crate::palette::{Palette, Style};
use crate::recursion::{self, Piece};
use crate::values::SlotRecord;
use crate::{resource_names, thread_place};

/// A recursion of fewer frames is shown whole.
const SHORTEST_FOLD: usize = 100;
/// The children of a task that its heading names.
const NAMED_CHILDREN: usize = 5;

/// A row as text, without its number and its slots.
#[derive(PartialEq, Eq, Hash)]
struct Lines {
    above: Vec<String>,
    frame: String,
    /// Its pin and its locks.
    notes: Vec<String>,
}

/// With `folds`, a long recursion is shown as a count.
pub fn print(stack: &FullStack, stacks: &Stacks, folds: bool, out: &mut Output) -> Result<()> {
    print_heading(stack, out)?;
    print_rows(stack, 0, usize::MAX, folds, stacks, out)
}

/// At most `most` frames from the one numbered `first` on, without the heading.
pub fn print_top(
    stack: &FullStack,
    first: usize,
    most: usize,
    stacks: &Stacks,
    out: &mut Output,
) -> Result<()> {
    print_rows(stack, first, most, true, stacks, out)
}

fn print_rows(
    stack: &FullStack,
    first: usize,
    most: usize,
    folds: bool,
    stacks: &Stacks,
    out: &mut Output,
) -> Result<()> {
    let palette = out.palette;
    let width = stack.rows.len().saturating_sub(1).to_string().len();
    let indent = " ".repeat(width + 8);
    let lines =
        Vec::from_iter((first..stack.rows.len()).map(|it| lines(stack, it, stacks, palette)));
    let pieces = recursion::fold(&lines, if folds { SHORTEST_FOLD } else { usize::MAX });
    let (is_cut, cure) = (
        pieces.len() > most,
        if most < usize::MAX {
            "cstack --native --all"
        } else {
            "--all"
        },
    );
    for piece in pieces.into_iter().take(most) {
        let number = match piece {
            Piece::Line(index) => first + index,
            Piece::Repeats(repeats) => {
                writeln!(out, "{}{repeats}; {cure} shows them", &indent[3..])?;
                continue;
            }
        };
        let Lines {
            above,
            frame,
            notes,
        } = &lines[number - first];
        above
            .iter()
            .try_for_each(|line| writeln!(out, "  {line}"))?;
        writeln!(out, "  #{number:<width$}  {frame}")?;
        notes
            .iter()
            .try_for_each(|line| writeln!(out, "{indent}{line}"))?;
        if let RowFrame::Java(row) = &stack.rows[number].frame {
            (row.slots.iter().flatten())
                .try_for_each(|slot| writeln!(out, "{indent}{}", SlotRecord::new(slot)))?;
        }
    }
    if is_cut {
        writeln!(out, "  ... cstack --native shows the rest")?;
    }
    match &stack.error {
        Some(error) => writeln!(out, "  {}", palette.incomplete(error))?,
        None if stack.rows.is_empty() => writeln!(out, "  no frames")?,
        None => {}
    }
    Ok(())
}

fn lines(stack: &FullStack, number: usize, stacks: &Stacks, palette: Palette) -> Lines {
    let row = &stack.rows[number];
    let paint = |style, text: &str| palette.paint(style, text).to_string();
    let (mut frame, how, locks) = match &row.frame {
        RowFrame::Java(row) => (
            palette.frame(stacks, row.id),
            how_run(stacks, row.id),
            &row.locks[..],
        ),
        RowFrame::Native(frame) => (
            NativeRecord::new(frame).to_string(),
            how_found(frame),
            &[][..],
        ),
    };
    if !how.is_empty() {
        frame += "  ";
        frame += &paint(Style::Faint, &format!("[{}]", how.join(", ")));
    }
    let gap = (row.after_gap).then(|| "... native frames are missing here".to_owned());
    let signal = signal_of(row).map(|it| format!("<signal handler called: {it}>"));
    let pin = stack.thread.pin().filter(|_| stack.pinned == Some(number));
    let pin = pin.map(|pin| format!("- pins the carrier: {}", pin.reason));
    let notes = pin.into_iter().chain(locks.iter().map(lock_line));
    Lines {
        above: (gap.into_iter().chain(signal))
            .map(|line| paint(Style::Bad, &line))
            .collect(),
        frame,
        notes: notes.map(|line| paint(Style::Notice, &line)).collect(),
    }
}

fn lock_line(lock: &FrameLock) -> String {
    let name = match &lock.object {
        Ok(object) => resource_names::name(&Awaited {
            kind: lock.kind,
            key: Key::Object(*object),
            class: lock.class.clone().unwrap_or_else(|| "?".into()),
            facts: lock.facts.clone(),
        }),
        Err(reason) => format!("a monitor ({})", Safe(reason)),
    };
    match (lock.relation, lock.owner) {
        (LockRelation::Holds, _) => format!("- holds {name}"),
        (LockRelation::Released, _) => format!("- gave up {name} while it waits"),
        (LockRelation::WaitsFor, None) => format!("- waits for {name}"),
        (LockRelation::WaitsFor, Some(id)) if lock.kind == ResourceKind::ClassInit => {
            format!("- waits for {name}, run by #{id}")
        }
        (LockRelation::WaitsFor, Some(id)) => format!("- waits for {name}, held by #{id}"),
    }
}

fn print_heading(stack: &FullStack, out: &mut Output) -> Result<()> {
    let (thread, palette) = (&stack.thread, out.palette);
    let Some(address) = thread.address() else {
        return Ok((thread.os_tid()).map_or(Ok(()), |tid| {
            writeln!(out, "OS thread {tid} {}", Safe(&thread.name))
        })?);
    };
    let mut mounted = "mounted on";
    if thread.task_kind().is_some() {
        mounted = "run by";
        write!(
            out,
            "{}",
            palette.paint(Style::Heading, thread_place::title(thread))
        )?;
        if let Some(state) = thread.state_name() {
            write!(out, " {state}")?;
        }
    } else {
        let kind = if thread.is_virtual {
            "virtual"
        } else {
            "platform"
        };
        let title = palette.paint(
            Style::Heading,
            format!("{kind} thread {}", Label::of(thread)),
        );
        write!(out, "{title} {}", palette.state(thread.state))?;
    }
    if let Some(finer) = thread.finer_state() {
        write!(out, " ({})", finer.name())?;
    }
    write!(out, " at {}", palette.paint(Style::Address, address))?;
    if let Some(tid) = thread.os_tid() {
        write!(out, ", OS thread {tid}")?;
    }
    writeln!(out)?;
    for (verb, peer) in [(mounted, thread.carrier()), ("carries", thread.carries())] {
        if let Some((peer, object)) = peer.and_then(|peer| Some((peer, peer.object?))) {
            writeln!(
                out,
                "  {verb} {}  {}",
                Label(peer.id, &peer.name),
                palette.cstack(object)
            )?;
        }
    }
    if let Some(parent) = stack.parent {
        let relation = match thread.is_bare_continuation() {
            true => "inside another continuation",
            false => "parent",
        };
        writeln!(out, "  {relation}  {}", palette.cstack(parent))?;
    }
    for &child in stack.children.iter().take(NAMED_CHILDREN) {
        writeln!(out, "  child   {}", palette.cstack(child))?;
    }
    if let Some(more @ 1..) = stack.children.len().checked_sub(NAMED_CHILDREN) {
        writeln!(
            out,
            "  and {} more; `vthreads tree --async` shows them",
            Count(more as u64)
        )?;
    }
    // A thread's wait is told at the frame that waits, and a task may have no frame.
    if let Some(awaited) = stack
        .awaited
        .as_ref()
        .filter(|_| thread.task_kind().is_some())
    {
        let wait = resource_names::doing(awaited, 1);
        writeln!(out, "  {}", palette.paint(Style::Notice, wait))?;
    }
    if let Some(pin) = thread.pin() {
        let frame = stack
            .pinned
            .map(|it| format!(" in frame #{it}"))
            .unwrap_or_default();
        writeln!(
            out,
            "  {}",
            palette.paint(Style::Notice, format_args!("pinned: {}{frame}", pin.reason))
        )?;
    }
    Ok(())
}

fn how_run(stacks: &Stacks, frame: FrameId) -> Vec<&'static str> {
    let frame = stacks.frame(frame);
    let is_compiled = matches!(frame.kind, FrameKind::Compiled | FrameKind::Inlined);
    let words = [
        frame.kind.name().filter(|_| is_compiled),
        frame.hidden.then_some("hidden"),
    ];
    words.into_iter().flatten().collect()
}

fn how_found(frame: &NativeFrame) -> Vec<&'static str> {
    // Without an unwind table, the frame rests on a convention that code may break.
    let is_guessed = frame.found == Found::ReturnAddress;
    let words = [
        Some("native"),
        frame.inlined.then_some("inlined"),
        is_guessed.then_some("found by return address"),
    ];
    words.into_iter().flatten().collect()
}
