//! One stack in full, read so that it can be shown without the target.

use std::mem::take;

use jweft_model::text::Subject;
use jweft_model::{Detail, End, FrameId, Object, Result, Thread, Walk};
use jweft_snapshot::{Awaited, NativeFrame};
use jweft_target::Signal;

use crate::awaited_column::AwaitedReader;
use crate::mixed_stack::Entry;
use crate::{FrameLock, Session, SlotValue, frame_locks, tasks};

/// What to read of a stack.
#[derive(Clone, Copy, Default)]
pub struct StackOptions {
    /// Locals, operands, monitors and saved registers.
    pub slots: bool,
    /// The native frames among the Java frames.
    pub native: bool,
    /// The frames that the JVM hides.
    pub hidden: bool,
}

impl StackOptions {
    /// How much a walk must read for these.
    pub fn detail(self) -> Detail {
        if self.slots {
            Detail::Slots
        } else {
            Detail::Monitors
        }
    }
}

/// One thread's stack.
pub struct FullStack {
    /// The thread, or a task.
    pub thread: Thread,
    /// Innermost first.
    pub rows: Vec<Row>,
    /// The row that pins the thread.
    pub pinned: Option<usize>,
    /// What could not be read.
    pub error: Option<String>,
    /// What the thread waits for.
    pub awaited: Option<Awaited>,
    /// The task that started a task, or that it runs inside.
    pub parent: Option<Object>,
    /// The tasks that a task has started.
    pub children: Vec<Object>,
}

/// A frame, and what lies between it and the one before.
pub struct Row {
    /// The frame.
    pub frame: RowFrame,
    /// If a signal interrupted the frame, that signal, where it is known.
    pub signal: Option<Option<Signal>>,
    /// Whether native frames are missing before it.
    pub after_gap: bool,
}

/// The two kinds of frame.
pub enum RowFrame {
    /// A Java method.
    Java(JavaRow),
    /// A native function, or a stub of the VM.
    Native(NativeFrame),
}

/// A Java frame with what it holds.
pub struct JavaRow {
    /// What a stack trace shows of it.
    pub id: FrameId,
    /// Its values, if they were asked for.
    pub slots: Option<Vec<SlotValue>>,
    /// The locks that it holds or waits for.
    pub locks: Vec<FrameLock>,
}

impl FullStack {
    /// Reads a thread's stack. An OS thread that the VM doesn't know has native frames alone.
    pub fn read(session: &Session, mut thread: Thread, options: StackOptions) -> Result<Self> {
        let mut walk = Walk {
            activations: Vec::new(),
            end: End::Bottom,
        };
        if thread.address().is_some() {
            session.trace(&mut thread)?;
            walk = session.vm().walk(&thread, options.detail());
        }
        Self::of_walk(session, thread, &walk, options)
    }

    /// Reads the rest of a stack that has been walked.
    pub fn of_walk(
        session: &Session,
        thread: Thread,
        walk: &Walk,
        options: StackOptions,
    ) -> Result<Self> {
        let (stacks, warnings) = (session.vm().stacks(), session.warnings());
        let mut errors = Vec::from_iter(thread.error_with(&walk.end));
        let mut entries = Vec::from_iter((0..walk.activations.len()).map(Entry::Java));
        if options.native {
            let mixed = session.mixed_stacks().merge(session.vm(), &thread, walk);
            if let Some(mixed) = warnings.survive("the native frames are missing", mixed)? {
                entries = mixed.entries;
                errors.extend(mixed.end.filter(|end| !errors.contains(end)));
            }
        }
        let locks = thread
            .address()
            .filter(|_| thread.library_task.is_none())
            .map(|_| frame_locks::read(session, &thread, walk));
        let mut locks = locks.transpose()?.into_iter().flatten().peekable();
        let blamed = thread.pin().and_then(|pin| pin.frame);

        let (mut rows, mut pinned, mut signal, mut after_gap) = (Vec::new(), None, None, false);
        for entry in entries {
            let frame = match entry {
                Entry::Signal(taken) => {
                    signal = Some(taken);
                    continue;
                }
                Entry::Gap => {
                    after_gap = true;
                    continue;
                }
                Entry::Native(frame) => RowFrame::Native(frame),
                // What belongs to a hidden frame passes to its caller.
                Entry::Java(index)
                    if stacks.frame(walk.activations[index].frame).hidden && !options.hidden =>
                {
                    continue;
                }
                Entry::Java(index) => {
                    let activation = &walk.activations[index];
                    let slots = activation
                        .slots
                        .iter()
                        .map(|slot| SlotValue::read(session, slot));
                    pinned = pinned.or(blamed.is_some_and(|it| it <= index).then_some(rows.len()));
                    let own = std::iter::from_fn(|| locks.next_if(|&(frame, _)| frame <= index));
                    RowFrame::Java(JavaRow {
                        id: activation.frame,
                        slots: options.slots.then(|| slots.collect()).transpose()?,
                        locks: own.map(|(_, lock)| lock).collect(),
                    })
                }
            };
            rows.push(Row {
                frame,
                signal: signal.take(),
                after_gap: take(&mut after_gap),
            });
        }
        session.process().memory().check_cancelled()?;
        let error = (!errors.is_empty()).then(|| errors.join("; "));
        if let Some(error) = &error {
            warnings.gap(format!("{} is incomplete: {error}", Subject(&thread)));
        }
        // A failure here is one that the frame's locks have reported.
        let awaited = thread
            .object
            .and_then(|_| AwaitedReader::new(session).ok()?.read(&thread).ok()?);
        Ok(Self {
            awaited,
            parent: tasks::parent_of(session, &thread)?,
            children: Vec::new(),
            thread,
            rows,
            pinned,
            error,
        })
    }

    /// Gives native frames their lines and inlined functions. That may be slow, and reads only files, so let a live
    /// process run on first.
    pub fn add_sources(&mut self, session: &Session) {
        let pinned = self.pinned;
        for (number, mut row) in take(&mut self.rows).into_iter().enumerate() {
            if pinned == Some(number) {
                self.pinned = Some(self.rows.len());
            }
            let RowFrame::Native(frame) = &row.frame else {
                self.rows.push(row);
                continue;
            };
            let frames = session.mixed_stacks().with_sources(frame);
            self.rows.extend(frames.into_iter().map(|frame| Row {
                frame: RowFrame::Native(frame),
                signal: row.signal.take(),
                after_gap: take(&mut row.after_gap),
            }));
        }
    }
}
