//! One stack in full, read so that it can be shown without the target.

use std::io::Write;
use std::mem::take;

use jweft_model::{Detail, FrameId, FrameKind, Object, Stacks, Thread, Walk};
use serde::Serialize;

use crate::continuations::{self, TaskRecord};
use crate::crash::signal_name;
use crate::failure::Result;
use crate::filter::finer_state;
use crate::hang::{self, Mark};
use crate::output::Output;
use crate::records::{ThreadRecord, address_of};
use crate::recursion::{self, Piece};
use crate::selection::{join_errors, subject};
use crate::style::{Label, Palette, Safe, Style};
use crate::values::SlotRecord;
use crate::weave::Entry;
use crate::{Session, frames, native};

/// A recursion of fewer frames is shown whole.
const SHORTEST_FOLD: usize = 100;

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Show locals, operands, monitors and saved registers
    #[arg(long)]
    pub slots: bool,
    /// Weave native frames in among the Java frames
    #[arg(long)]
    pub native: bool,
    /// Show the frames that the JVM hides too
    #[arg(long)]
    pub hidden: bool,
    /// Show every frame of a long recursion
    #[arg(long)]
    pub all: bool,
}

impl Options {
    pub fn detail(self) -> Detail {
        if self.slots {
            Detail::Slots
        } else {
            Detail::Monitors
        }
    }
}

pub struct View {
    pub thread: Thread,
    rows: Vec<Row>,
    /// The row that pins the thread.
    pinned: Option<usize>,
    error: Option<String>,
    /// The continuation that a bare one runs inside.
    parent: Option<Object>,
    /// Whether long recursions are shown as a count.
    folds: bool,
}

/// The record of a [`View`].
#[derive(Serialize)]
#[serde(untagged)]
pub enum Record<'a> {
    Thread(Box<ThreadRecord<'a, &'a [Row]>>),
    Task(TaskRecord<&'a [Row]>),
}

/// A `frame` record.
#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    frame: Either,
    #[serde(flatten)]
    above: Above,
}

/// What lies between a frame and the one before it.
#[derive(Default, Serialize)]
struct Above {
    /// The signal that interrupted the frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<String>,
    /// Whether native frames are missing there.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    after_gap: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Either {
    Java(JavaRow),
    Native(native::Record),
}

#[derive(Serialize)]
struct JavaRow {
    #[serde(skip)]
    id: FrameId,
    #[serde(flatten)]
    frame: frames::Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    slots: Option<Vec<SlotRecord>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locks: Vec<Mark>,
}

/// A row as text, without its number and its slots.
#[derive(PartialEq, Eq, Hash)]
struct Lines {
    above: Vec<String>,
    frame: String,
    /// Its pin and its locks.
    notes: Vec<String>,
}

impl View {
    pub fn read(session: &Session, mut thread: Thread, options: Options) -> Result<Self> {
        if !is_java(&thread) {
            let walk = Walk {
                activations: Vec::new(),
                end: jweft_model::End::Bottom,
            };
            return Self::of_walk(session, thread, &walk, options);
        }
        session.trace(&mut thread)?;
        let walk = session.vm().walk(&thread, options.detail());
        Self::of_walk(session, thread, &walk, options)
    }

    pub fn of_walk(
        session: &Session,
        thread: Thread,
        walk: &Walk,
        options: Options,
    ) -> Result<Self> {
        let (stacks, warnings) = (session.vm().stacks(), session.warnings());
        let mut errors: Vec<_> = join_errors(&thread, &walk.end).into_iter().collect();
        let mut entries: Vec<_> = (0..walk.activations.len()).map(Entry::Java).collect();
        if options.native {
            let woven = session.weaver().weave(session.vm(), &thread, walk);
            if let Some(woven) = warnings.survive("the native frames are missing", woven)? {
                entries = woven.entries;
                errors.extend(woven.end.filter(|end| !errors.contains(end)));
            }
        }
        let mut marks = if is_java(&thread) {
            hang::marks(session, &thread, walk)?
        } else {
            Vec::new()
        };
        marks.sort_by_key(|mark| mark.frame);
        let mut marks = marks.into_iter().peekable();
        let blamed = thread.pin().and_then(|pin| pin.frame);

        let (mut rows, mut pinned, mut above) = (Vec::new(), None, Above::default());
        for entry in entries {
            match entry {
                Entry::Signal(taken) => {
                    above.signal = Some(taken.as_ref().map_or("unknown".to_owned(), signal_name))
                }
                Entry::Gap => above.after_gap = true,
                Entry::Native(frame) => rows.push(Row {
                    frame: Either::Native(frame),
                    above: take(&mut above),
                }),
                // What belongs to a hidden frame passes to its caller.
                Entry::Java(index)
                    if stacks.frame(walk.activations[index].frame).hidden && !options.hidden => {}
                Entry::Java(index) => {
                    let activation = &walk.activations[index];
                    let slots = activation
                        .slots
                        .iter()
                        .map(|slot| SlotRecord::read(session, slot));
                    pinned = pinned.or(blamed
                        .is_some_and(|blamed| blamed <= index)
                        .then_some(rows.len()));
                    let frame = Either::Java(JavaRow {
                        id: activation.frame,
                        frame: frames::Record::new(stacks, activation.frame),
                        slots: options.slots.then(|| slots.collect()).transpose()?,
                        locks: std::iter::from_fn(|| marks.next_if(|mark| mark.frame <= index))
                            .collect(),
                    });
                    rows.push(Row {
                        frame,
                        above: take(&mut above),
                    });
                }
            }
        }
        session.process().memory().check_cancelled()?;
        let error = (!errors.is_empty()).then(|| errors.join("; "));
        if let Some(error) = &error {
            warnings.gap(format!("{} is incomplete: {error}", subject(&thread)));
        }
        Ok(Self {
            parent: continuations::parent_of(session, &thread)?,
            folds: !options.all && !options.slots,
            thread,
            rows,
            pinned,
            error,
        })
    }

    /// Gives native frames their lines and inlined functions. That may be slow, and needs the target no more.
    pub fn add_sources(&mut self, session: &Session) {
        let pinned = self.pinned;
        for (number, mut row) in take(&mut self.rows).into_iter().enumerate() {
            if pinned == Some(number) {
                self.pinned = Some(self.rows.len());
            }
            let Either::Native(frame) = &row.frame else {
                self.rows.push(row);
                continue;
            };
            let frames = session.weaver().with_sources(frame);
            self.rows.extend(frames.into_iter().map(|frame| Row {
                frame: Either::Native(frame),
                above: take(&mut row.above),
            }));
        }
    }

    pub fn record<'a>(&'a self, carrier: Option<&'a Self>) -> Record<'a> {
        if self.thread.is_bare_continuation() {
            let (rows, error) = (&self.rows[..], self.error.clone());
            return Record::Task(TaskRecord::new(&self.thread, self.parent, rows, error));
        }
        let mut record = ThreadRecord::new(&self.thread, &self.rows[..], self.error.clone());
        record.pinned_frame = self.pinned;
        if let (Some(peer), Some(carrier)) = (&mut record.carrier, carrier) {
            peer.frames = Some(&carrier.rows);
            peer.error.clone_from(&carrier.error);
        }
        Record::Thread(record.into())
    }

    pub fn print(&self, stacks: &Stacks, out: &mut Output) -> Result<()> {
        let palette = out.palette;
        self.print_heading(out)?;
        let width = self.rows.len().saturating_sub(1).to_string().len();
        let indent = " ".repeat(width + 8);
        let lines = (0..self.rows.len()).map(|number| self.lines(number, stacks, palette));
        let lines = Vec::from_iter(lines);
        let shortest = if self.folds {
            SHORTEST_FOLD
        } else {
            usize::MAX
        };
        for piece in recursion::fold(&lines, shortest) {
            let number = match piece {
                Piece::Line(number) => number,
                Piece::Repeats(repeats) => {
                    writeln!(out, "{}{repeats}; --all shows them", &indent[3..])?;
                    continue;
                }
            };
            let Lines {
                above,
                frame,
                notes,
            } = &lines[number];
            above
                .iter()
                .try_for_each(|line| writeln!(out, "  {line}"))?;
            writeln!(out, "  #{number:<width$}  {frame}")?;
            notes
                .iter()
                .try_for_each(|line| writeln!(out, "{indent}{line}"))?;
            if let Either::Java(row) = &self.rows[number].frame {
                row.slots
                    .iter()
                    .flatten()
                    .try_for_each(|slot| writeln!(out, "{indent}{slot}"))?;
            }
        }
        match &self.error {
            Some(error) => writeln!(out, "  {}", palette.incomplete(error))?,
            None if self.rows.is_empty() => writeln!(out, "  no frames")?,
            None => {}
        }
        Ok(())
    }

    fn lines(&self, number: usize, stacks: &Stacks, palette: Palette) -> Lines {
        let row = &self.rows[number];
        let paint = |style, text: &str| palette.paint(style, text).to_string();
        let (mut frame, how, marks) = match &row.frame {
            Either::Java(row) => (
                frames::painted(stacks, row.id, palette),
                how_run(stacks, row.id),
                &row.locks[..],
            ),
            Either::Native(frame) => (frame.to_string(), how_found(frame), &[][..]),
        };
        if !how.is_empty() {
            frame += "  ";
            frame += &paint(Style::Faint, &format!("[{}]", how.join(", ")));
        }
        let gap = (row.above.after_gap).then(|| "... native frames are missing here".to_owned());
        let signal = (row.above.signal.iter()).map(|it| format!("<signal handler called: {it}>"));
        let above = gap.into_iter().chain(signal);
        let pin = self.thread.pin().filter(|_| self.pinned == Some(number));
        let pin = pin.map(|pin| format!("- pins the carrier: {}", pin.reason));
        let notes = pin.iter().chain(marks.iter().map(|mark| &mark.text));
        Lines {
            above: above.map(|line| paint(Style::Bad, &line)).collect(),
            frame,
            notes: notes.map(|line| paint(Style::Notice, line)).collect(),
        }
    }

    fn print_heading(&self, out: &mut Output) -> Result<()> {
        let (thread, palette) = (&self.thread, out.palette);
        let Some(address) = address_of(thread) else {
            return Ok(thread.os_tid().map_or(Ok(()), |tid| {
                writeln!(out, "OS thread {tid} {}", Safe(&thread.name))
            })?);
        };
        let mut mounted = "mounted on";
        if thread.is_bare_continuation() {
            mounted = "run by";
            write!(out, "{}", palette.paint(Style::Heading, "continuation"))?;
            if let Some(state) = continuations::state_of(thread) {
                write!(out, " {state}")?;
            }
        } else {
            let kind = if thread.is_virtual {
                "virtual"
            } else {
                "platform"
            };
            let title = format!("{kind} thread {}", Label::of(thread));
            let title = palette.paint(Style::Heading, title);
            write!(out, "{title} {}", palette.state(thread.state))?;
        }
        if let Some(finer) = finer_state(thread) {
            write!(out, " ({finer})")?;
        }
        write!(out, " at {}", palette.paint(Style::Address, address))?;
        if let Some(tid) = thread.os_tid() {
            write!(out, ", OS thread {tid}")?;
        }
        writeln!(out)?;
        for (verb, peer) in [(mounted, thread.carrier()), ("carries", thread.carries())] {
            if let Some(peer) = peer {
                let command = palette.paint(Style::Address, format!("cstack {}", peer.object));
                writeln!(out, "  {verb} {}  {command}", Label(peer.id, &peer.name))?;
            }
        }
        if let Some(parent) = self.parent {
            let command = palette.paint(Style::Address, format!("cstack {parent}"));
            writeln!(out, "  inside another continuation  {command}")?;
        }
        if let Some(pin) = thread.pin() {
            let frame = self
                .pinned
                .map(|number| format!(" in frame #{number}"))
                .unwrap_or_default();
            writeln!(
                out,
                "  {}",
                palette.paint(Style::Notice, format_args!("pinned: {}{frame}", pin.reason))
            )?;
        }
        Ok(())
    }
}

/// Whether the VM knows the thread, which it doesn't for a bare OS thread or a walk from given registers.
fn is_java(thread: &Thread) -> bool {
    address_of(thread).is_some()
}

fn how_run(stacks: &Stacks, frame: FrameId) -> Vec<String> {
    let frame = stacks.frame(frame);
    let words = [
        frame
            .kind
            .name()
            .filter(|_| matches!(frame.kind, FrameKind::Compiled | FrameKind::Inlined)),
        frame.hidden.then_some("hidden"),
    ];
    words.into_iter().flatten().map(String::from).collect()
}

fn how_found(frame: &native::Record) -> Vec<String> {
    let mut words = vec!["native".to_owned()];
    if frame.inlined {
        words.push("inlined".to_owned());
    }
    // Without an unwind table, the frame rests on a convention that code may break.
    if frame.found == "return-address" {
        words.push(format!("found by {}", frame.found.replace('-', " ")));
    }
    words
}
