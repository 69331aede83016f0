//! The plain listing: a line or a record for each thread.

use std::fmt::Write as _;
use std::io::Write;

use jweft_model::{Object, StackId, Stacks, State, Thread};
use rustc_hash::FxHashMap;

use super::summary;
use crate::context::Context;
use crate::failure::Result;
use crate::records::{ThreadRecord, address_of, frames_json, pinning_frame};
use crate::recursion::{self, Piece};
use crate::rendered::Rendered;
use crate::selection::{Selection, error_of};
use crate::style::{Bytes, Label, Palette, Plural, Safe, Style};
use crate::{Session, frames};

/// The columns are as wide as the first rows need, so that the rest can stream.
const MEASURED_ROWS: usize = 1000;
const WIDEST_LABEL: usize = 36;

type Details = Vec<(&'static str, String)>;

/// What `--verbose` shows of each thread.
pub fn details(session: &Session, selection: &Selection) -> Result<Vec<Details>> {
    let mut all = Vec::new();
    selection.each(session, "reading threads", |_, thread| {
        let particulars = session.vm().particulars(thread);
        let mut details = session
            .warnings()
            .survive("details of a thread are missing", particulars)?
            .unwrap_or_default();
        // The VM may have given it already, under its own name.
        if let Some(structure) = thread.structure.map(|address| address.to_string())
            && details.iter().all(|(_, value)| *value != structure)
        {
            details.insert(0, ("structure", structure));
        }
        all.push(details);
        Ok(())
    })?;
    Ok(all)
}

/// Prints a record for each thread, and returns how many.
pub fn records(selection: &Selection, details: &[Details], cx: &mut Context) -> Result<usize> {
    let (stacks, hidden) = (&*selection.stacks, selection.hidden);
    let mut rendered = Rendered::new();
    for (position, thread) in selection.iter().enumerate() {
        let frames = rendered.get(thread.stack, || frames_json(stacks, thread.stack, hidden))?;
        let mut record = ThreadRecord::new(thread, frames, error_of(thread, stacks));
        record.pinned_frame = pinning_frame(thread, stacks, hidden).map(|(place, _)| place);
        record.details = details.get(position).map_or(&[], Vec::as_slice);
        cx.out.record(&record)?;
    }
    Ok(selection.len())
}

/// Prints a line for each thread, or with `whole` its stack, and returns how many.
pub fn text(
    selection: &Selection,
    details: &[Details],
    whole: bool,
    cx: &mut Context,
) -> Result<usize> {
    let (stacks, out) = (&*selection.stacks, &mut cx.out);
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
        address_of(thread)
            .map(|address| address.to_string())
            .unwrap_or_default()
    });
    let state_width = widest(&|thread| Palette { colour: false }.state(thread.state).to_string());
    let label_width = widest(&|thread| Label::of(thread).to_string()).min(WIDEST_LABEL);

    let mut rendered = Rendered::<str>::new();
    let mut line = String::new();
    for (position, thread) in selection.iter().enumerate() {
        line.clear();
        if let Some(address) = address_of(thread) {
            write!(
                line,
                "{}  ",
                palette.paint(
                    Style::Address,
                    format_args!("cstack {:address_width$}", address.to_string())
                )
            )?;
        }
        let label = palette.paint(Style::Heading, Label::of(thread).to_string());
        if selection.census.has_states() {
            write!(line, "{:state_width$}  ", palette.state(thread.state))?;
        }
        write!(line, "{label:label_width$}")?;
        let frames = rendered.get(thread.stack, || {
            Ok(match thread.stack {
                Some(stack) if whole => stack_text(stacks, stack, selection.hidden, palette)?,
                Some(stack) => gist(stacks, stack, palette),
                None => String::new(),
            }
            .into())
        })?;
        if !whole {
            line += frames;
        }
        if let Some(place) = place(thread, stacks, whole, palette) {
            write!(line, "  [{place}]")?;
        }
        writeln!(
            out,
            "{}{}",
            if whole || position == 0 { "\n" } else { "" },
            line.trim_end()
        )?;
        if let Some(details) = details.get(position) {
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
        if let Some(error) = error_of(thread, stacks) {
            writeln!(out, "    {}", palette.incomplete(&error))?;
        }
    }
    let more = selection.census.total() - selection.len();
    if more > 0 {
        summary::left_out(
            Plural(more, "more thread"),
            ", and --group sums them up",
            out,
        )?;
    }
    Ok(selection.len())
}

/// Where a thread is in the application, and what it has called in the JDK from there.
pub fn gist(stacks: &Stacks, stack: StackId, palette: Palette) -> String {
    let Some(top) = frames::top_of_application(stacks, stack) else {
        return String::new();
    };
    let mut text = format!("  {}", frames::Text(stacks, top));
    if stacks.frame(top).approximate {
        text += &palette.paint(Style::Notice, " [approximate]").to_string();
    }
    let above = frames::shown(stacks, stack, false).take_while(|&frame| frame != top);
    if let Some(callee) = above.last() {
        let method = stacks.method(stacks.frame(callee).method);
        let class = method.class.rsplit('.').next().unwrap_or_default();
        let call = format!(" calls {}.{}", Safe(class), Safe(&method.name));
        text += &palette.paint(Style::Faint, call).to_string();
    }
    text
}

/// How a thread stands to its OS thread, where that is worth saying.
fn place(thread: &Thread, stacks: &Stacks, whole: bool, palette: Palette) -> Option<String> {
    let mut text = match (thread.carrier(), thread.carries()) {
        (Some(carrier), _) => format!("on {}", Label(carrier.id, &carrier.name)),
        (_, Some(mounted)) => format!("platform, carries {}", Label(mounted.id, &mounted.name)),
        _ if !thread.is_virtual => "platform".to_owned(),
        _ if thread.on_os.is_none() && thread.state == Some(State::Runnable) => {
            "waits for a carrier".to_owned()
        }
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
            pinning_frame(thread, stacks, false)
                .filter(|&(_, frame)| Some(frame) != on_the_line)
                .map(|(_, frame)| format!(" in {}", frames::Text(stacks, frame))),
        );
    }
    Some(text)
}

/// What a record always has, and text shows only when verbose.
fn common_details(thread: &Thread) -> Details {
    let facts = [
        ("VM state", thread.vm_state.map(String::from)),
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

/// A stack as indented lines, with the JDK's frames faint and a recursion counted.
pub fn stack_text(
    stacks: &Stacks,
    stack: StackId,
    hidden: bool,
    palette: Palette,
) -> Result<String> {
    let mut texts = FxHashMap::default();
    for frame in frames::shown(stacks, stack, hidden) {
        texts
            .entry(frame)
            .or_insert_with(|| frames::painted(stacks, frame, palette));
    }
    // Texts are compared, since one line may run both interpreted and compiled.
    let lines = Vec::from_iter(frames::shown(stacks, stack, hidden).map(|frame| &texts[&frame]));
    let mut text = String::new();
    for piece in recursion::fold(&lines, 0) {
        match piece {
            Piece::Line(index) => writeln!(text, "    at {}", lines[index])?,
            Piece::Repeats(repeats) => writeln!(text, "       {repeats}")?,
        }
    }
    Ok(text)
}

/// Prints each virtual thread as DDR's `!vthreads` does. A VM without a structure for continuations has 0 there.
pub fn ddr(selection: &Selection, cx: &mut Context) -> Result<()> {
    let number = |object: Option<Object>| object.map_or(0, |object| object.address().0);
    for thread in selection.iter().filter(|thread| thread.is_virtual) {
        let structure = thread.structure.unwrap_or_default().0;
        writeln!(
            cx.out,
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
