//! One Java frame of one thread, numbered as `cstack` numbers it, and its variables.

use std::rc::Rc;

use jweft_model::text::{Plural, Subject};
use jweft_model::{Activation, Detail, Error, FrameId, Result, Slot, SlotKind, Thread};
use jweft_target::Address;

use crate::{Content, Session, SlotValue};

/// A thread's frames, without those that the JVM hides.
pub struct ShownFrames {
    /// The thread.
    pub thread: Thread,
    /// Innermost first, each with its index in the thread's walk.
    frames: Vec<(usize, Activation)>,
    /// The frames of the walk, hidden ones included.
    walked: usize,
    /// Why the walk ended early.
    error: Option<String>,
}

/// One of [`ShownFrames`].
#[derive(Clone)]
pub struct SelectedFrame {
    /// Its thread.
    pub thread: Thread,
    /// As in `cstack`.
    pub number: usize,
    /// What a stack trace shows of it.
    pub id: FrameId,
    activation: usize,
}

/// What a frame holds.
pub struct Variables {
    /// Its arguments and locals, each with a name: that of a class without debug information is `localN`.
    pub locals: Vec<SlotValue>,
    /// If some local has no value, the other objects that the frame refers to.
    pub unnamed: Vec<SlotValue>,
}

impl ShownFrames {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.frames.len()
    }

    /// Whether the walk reached the bottom of the stack.
    pub fn is_whole(&self) -> bool {
        self.error.is_none()
    }

    /// The frame with this number.
    pub fn select(&self, number: usize) -> Result<SelectedFrame> {
        let Some((activation, frame)) = self.frames.get(number) else {
            let (thread, count) = (Subject(&self.thread), Plural(self.count(), "frame"));
            return Err(Error::not_found(match (&self.error, self.count()) {
                (Some(why), _) => format!("only {count} of {thread} could be read: {why}"),
                (None, 0) => format!("{thread} has no Java frames"),
                (None, _) => {
                    format!("there is no frame {number}: {thread} has {count}, numbered from 0")
                }
            }));
        };
        Ok(SelectedFrame {
            thread: self.thread.clone(),
            number,
            id: frame.frame,
            activation: *activation,
        })
    }
}

impl Session {
    /// Walks a thread's stack.
    pub fn shown_frames(&self, thread: Thread) -> Result<ShownFrames> {
        let (walk, stacks) = (self.vm().walk(&thread, Detail::Frames), self.vm().stacks());
        self.process().memory().check_cancelled()?;
        let walked = walk.activations.len();
        let frames = walk.activations.into_iter().enumerate();
        Ok(ShownFrames {
            frames: frames
                .filter(|(_, it)| !stacks.frame(it.frame).hidden)
                .collect(),
            walked,
            error: thread.error_with(&walk.end),
            thread,
        })
    }

    /// The frames of the thread that a debugger's frame belongs to, and the number of the nearest at or beneath that.
    /// `top` is the thread on top of the OS thread. The frame is known by its index among the activations of both, or
    /// else by its stack pointer.
    pub fn frames_at(
        &self,
        top: Thread,
        activation: Option<usize>,
        sp: Option<Address>,
    ) -> Result<(ShownFrames, usize)> {
        // A signal handler may run on a stack of its own, above them all.
        let stack = sp
            .and_then(|sp| self.process().mapping_at(sp))
            .map(|it| it.start..it.end);
        let is_beneath = |frame: &Activation| {
            let position = frame
                .os_position
                .filter(|it| stack.as_ref().is_some_and(|stack| stack.contains(it)));
            position.is_none() || position >= sp
        };
        let find = |shown: &ShownFrames, above: usize| {
            shown
                .frames
                .iter()
                .position(|(index, frame)| match activation {
                    Some(wanted) => above + index >= wanted,
                    None => is_beneath(frame),
                })
        };
        let mut shown = self.shown_frames(top)?;
        let mut number = find(&shown, 0);
        // The hidden frames at the bottom of a virtual thread are still its own.
        let is_own = activation.is_some_and(|wanted| wanted < shown.walked);
        if let (None, Some(carrier), false) =
            (number, shown.thread.carrier(), is_own || !shown.is_whole())
        {
            let above = shown.walked;
            shown = self.shown_frames(self.peer(carrier)?)?;
            number = find(&shown, above);
        }
        // A frame that is missing must not pass for the last that was found.
        let last = shown.count().saturating_sub(shown.is_whole().into());
        Ok((shown, number.unwrap_or(last)))
    }

    /// A frame's index among the activations of its OS thread, where a carrier's follow its virtual thread's.
    pub fn os_activation(&self, frame: &SelectedFrame) -> Result<usize> {
        let mounted = frame
            .thread
            .carries()
            .map(|it| self.shown_frames(self.peer(it)?));
        Ok(mounted.transpose()?.map_or(0, |it| it.walked) + frame.activation)
    }

    pub(crate) fn slots_of(&self, frame: &SelectedFrame) -> Result<Vec<Slot>> {
        let index = frame.activation;
        let walk = self.vm().walk_slots(&frame.thread, index..index + 1);
        self.process().memory().check_cancelled()?;
        let activation = walk.activations.into_iter().nth(index);
        Ok(activation.map_or_else(Vec::new, |it| it.slots))
    }

    /// The variables of a frame.
    pub fn variables(&self, frame: &SelectedFrame) -> Result<Variables> {
        self.variables_among(&self.slots_of(frame)?)
    }

    /// The variables among the slots of an activation.
    pub fn variables_among(&self, slots: &[Slot]) -> Result<Variables> {
        let is_local = |slot: &&Slot| slot.kind == SlotKind::Local;
        let read = |slot: &Slot| {
            let mut read = SlotValue::read(self, slot)?;
            read.content = match (&slot.unallocated, read.content) {
                (Some(parts), _) => Content::unallocated(self, parts)?,
                (None, Content::Object(brief)) => Content::Object(brief.previewed(self)?),
                (None, content) => content,
            };
            Ok(read)
        };
        let named = |slot| {
            Ok(SlotValue {
                name: Some(variable_name(slot)),
                ..read(slot)?
            })
        };
        let locals = slots.iter().filter(is_local);
        let object = |slot: &Slot| slot.value.as_ref().ok()?.object();
        let mut seen = rustc_hash::FxHashSet::from_iter(locals.clone().filter_map(object));
        let lacks_values = locals
            .clone()
            .any(|it| it.value.is_err() && it.unallocated.is_none());
        let others = (slots.iter().filter(|_| lacks_values))
            .filter(|slot| object(slot).is_some_and(|it| seen.insert(it)));
        Ok(Variables {
            locals: locals.map(named).collect::<Result<_>>()?,
            unnamed: others.map(read).collect::<Result<_>>()?,
        })
    }
}

/// What an expression calls a local.
pub(crate) fn variable_name(slot: &Slot) -> Rc<str> {
    (slot.name.clone()).unwrap_or_else(|| format!("local{}", slot.index).into())
}
