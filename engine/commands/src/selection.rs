//! `jthread`, `jframe`, `jup` and `jdown`: select a Java thread and one of its frames.

use std::io::Write;

use jweft_model::text::Safe;
use jweft_session::{SelectedFrame, Session};
use serde::Serialize;

use crate::console::{Chosen, Selection};
use crate::context::{Context, Extent};
use crate::failure::{Failure, Result};
use crate::filter_args::parse_id;
use crate::frame_args::{FrameArgs, PlaceRecord, parse_number, print_place};
use crate::source_files::Places;

#[derive(clap::Args)]
#[group(skip)]
pub struct ThreadArgs {
    /// Its Java id, or its address as vthreads lists it [default: show the selection]
    #[arg(value_name = "ID")]
    thread: Option<String>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct NumberArgs {
    /// Its number in cstack [default: show the selection]
    #[arg(value_name = "N", value_parser = parse_number)]
    number: Option<usize>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct StepArgs {
    /// How many frames
    #[arg(value_name = "N", default_value_t = 1, value_parser = parse_number)]
    count: usize,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "selection")]
struct Record<'a> {
    #[serde(flatten)]
    place: PlaceRecord<'a>,
}

/// What a command selects.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    Frame,
    Thread,
}

pub fn thread(args: &ThreadArgs, cx: &mut Context) -> Result<()> {
    let Some(word) = &args.thread else {
        return frame(&NumberArgs { number: None }, cx);
    };
    let id = parse_id(word);
    let is_address = word.to_ascii_lowercase().starts_with("0x");
    let address = is_address
        .then(|| cx.address(std::slice::from_ref(word)))
        .transpose()?;
    choose(cx, Change::Thread, |_, session| {
        let thread = match address {
            Some(address) => session.vm().thread_at(address)?,
            None => session.thread_with_id(id.map_err(|why| Failure::Usage(why.into()))?)?,
        };
        Ok(session.shown_frames(thread)?.select(0)?)
    })
}

pub fn frame(args: &NumberArgs, cx: &mut Context) -> Result<()> {
    let (id, frame) = (None, args.number);
    let change = frame.map_or(Change::None, |_| Change::Frame);
    choose(cx, change, |selection, session| {
        Ok(FrameArgs { id, frame }.select(selection, session)?)
    })
}

/// Goes towards the callers, or as far as there are any.
pub fn up(args: &StepArgs, cx: &mut Context) -> Result<()> {
    choose(cx, Change::Frame, |selection, session| {
        let (frames, from) = FrameArgs::default().frames(selection, session)?;
        let to = from
            .saturating_add(args.count)
            .min(frames.count().saturating_sub(1));
        if to == from && args.count > 0 && frames.is_whole() {
            frames.select(from)?;
            return Err(Failure::NoAnswer(
                "the outermost Java frame is selected already".into(),
            ));
        }
        Ok(frames.select(to.max(from + args.count.min(1)))?)
    })
}

/// Goes towards the callees.
pub fn down(args: &StepArgs, cx: &mut Context) -> Result<()> {
    choose(cx, Change::Frame, |selection, session| {
        let (frames, from) = FrameArgs::default().frames(selection, session)?;
        let frame = frames.select(from.saturating_sub(args.count))?;
        match (from, args.count) {
            (0, 1..) => Err(Failure::NoAnswer(
                "the innermost Java frame is selected already".into(),
            )),
            _ => Ok(frame),
        }
    })
}

/// Shows the frame that `find` gives, and selects it.
fn choose(
    cx: &mut Context,
    change: Change,
    find: impl FnOnce(&Selection, &Session) -> Result<SelectedFrame>,
) -> Result<()> {
    let Some(selection) = cx.console.selection() else {
        let message = "only a debugger keeps a selection. In a shell, give --id and --frame to jlocals, jlist or jprint";
        return Err(Failure::Usage(message.into()));
    };
    let console = cx.console;
    let (frame, places, stacks) = cx.read("frames to select", Extent::Little, |session| {
        let frame = find(&selection, session)?;
        if change != Change::None {
            let no_id =
                "a selection is kept by its thread's id, and this has none. Use cstack --slots";
            console.select(&Chosen {
                thread_id: frame
                    .thread
                    .id
                    .ok_or_else(|| Failure::NoAnswer(no_id.into()))?,
                frame: frame.number,
                os_tid: frame.thread.os_tid().and_then(|tid| session.outer_tid(tid)),
                names_thread: change == Change::Thread,
                // A thread opens at its innermost frame, which may be C.
                activation: (change == Change::Frame)
                    .then(|| session.os_activation(&frame))
                    .transpose()?,
            });
        }
        let places = Places::of(&frame, console.source_path(), session)?;
        Ok((frame, places, session.vm().stacks().clone()))
    })?;
    if cx.out.json {
        return cx.out.record(&Record {
            place: PlaceRecord::new(&frame, &stacks),
        });
    }
    print_place(&frame, &stacks, &mut cx.out)?;
    let line = usize::try_from(stacks.source_line(frame.id)).unwrap_or(0);
    if let Ok(source) = places.find()
        && let Some(text) = line
            .checked_sub(1)
            .and_then(|index| source.lines().nth(index))
    {
        writeln!(cx.out, "{line:<7} {}", Safe(&text))?;
    }
    Ok(())
}
