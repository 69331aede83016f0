//! Which Java frame a command is about: the one that its options name, the selected one, or the one that crashed.

use std::io::Write;

use jweft_formats::AsText;
use jweft_model::text::Label;
use jweft_model::{Error, Stacks, Thread};
use jweft_session::{SelectedFrame, Session, ShownFrames};
use jweft_target::Address;
use serde::Serialize;

use crate::console::Selection;
use crate::failure::Result;
use crate::filter_args::parse_id;
use crate::output::Output;
use crate::palette::Style;
use crate::records::FrameRecord;

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct FrameArgs {
    /// The thread with this Java id [default: the selected thread, or the one that crashed]
    #[arg(long, value_name = "N", value_parser = parse_id)]
    pub id: Option<i64>,
    /// The frame with this number in cstack [default: the selected frame, or 0]
    #[arg(long, value_name = "N", value_parser = parse_number)]
    pub frame: Option<usize>,
}

/// A frame's number, with or without the `#` that a stack shows.
pub fn parse_number(text: &str) -> Result<usize, &'static str> {
    let number = text.trim().trim_start_matches('#').parse();
    number.map_err(|_| "a frame's number is a whole number from 0 up")
}

impl FrameArgs {
    /// The thread's frames, and the number of the one that is meant.
    pub fn frames(
        &self,
        selection: &Selection,
        session: &Session,
    ) -> jweft_model::Result<(ShownFrames, usize)> {
        let (frames, selected) = match self.id {
            Some(id) => (session.shown_frames(session.thread_with_id(id)?)?, 0),
            None => match chosen_thread(selection, session)? {
                Some(thread) => (session.shown_frames(thread)?, selection.frame.unwrap_or(0)),
                None => {
                    let thread = default_thread(selection, session)?;
                    match (selection.activation, selection.sp) {
                        (None, None) => (session.shown_frames(thread)?, 0),
                        (activation, sp) => session.frames_at(thread, activation, sp)?,
                    }
                }
            },
        };
        Ok((frames, self.frame.unwrap_or(selected)))
    }

    /// The frame that is meant.
    pub fn select(
        &self,
        selection: &Selection,
        session: &Session,
    ) -> jweft_model::Result<SelectedFrame> {
        let (frames, number) = self.frames(selection, session)?;
        frames.select(number)
    }
}

/// The thread that the user has selected, unless that is gone.
pub fn chosen_thread(
    selection: &Selection,
    session: &Session,
) -> jweft_model::Result<Option<Thread>> {
    let Some(id) = selection.thread_id else {
        return Ok(None);
    };
    match session.thread_with_id(id) {
        Err(error) if !error.is_cancelled() => {
            let note = format!("the selected thread #{id} is gone, so this is the debugger's");
            session.warnings().note(note);
            Ok(None)
        }
        found => found.map(Some),
    }
}

fn default_thread(selection: &Selection, session: &Session) -> jweft_model::Result<Thread> {
    let (os_tid, cure) = match selection.os_tid {
        Some(tid) => (
            Some(session.process().inner_tid(tid)),
            "Select one with jthread ID",
        ),
        None => (session.crash()?.map(|it| it.os_tid), "Name one with --id N"),
    };
    let thread = os_tid.map(|tid| session.thread_on(tid)).transpose()?;
    thread.flatten().ok_or_else(|| {
        let lack = os_tid.map_or("no thread is chosen".to_owned(), |tid| {
            format!("OS thread {tid} is no Java thread")
        });
        Error::not_found(format!(
            "{lack}. {cure}; `vthreads --platform` lists the ids"
        ))
    })
}

/// The fields by which a record names a frame.
#[derive(Serialize)]
pub struct PlaceRecord<'a> {
    id: Option<i64>,
    name: &'a str,
    address: Option<AsText<Address>>,
    depth: usize,
    frame: FrameRecord,
}

impl<'a> PlaceRecord<'a> {
    pub fn new(frame: &'a SelectedFrame, stacks: &Stacks) -> Self {
        Self {
            id: frame.thread.id,
            name: &frame.thread.name,
            address: frame.thread.address().map(AsText),
            depth: frame.number,
            frame: FrameRecord::new(stacks, frame.id),
        }
    }
}

/// The line that says which frame an answer is about.
pub fn print_place(frame: &SelectedFrame, stacks: &Stacks, out: &mut Output) -> Result<()> {
    let thread = format!("in thread {}", Label::of(&frame.thread));
    let (text, thread) = (
        out.palette.frame(stacks, frame.id),
        out.palette.paint(Style::Faint, thread),
    );
    Ok(writeln!(out, "#{}  {text}  {thread}", frame.number)?)
}
