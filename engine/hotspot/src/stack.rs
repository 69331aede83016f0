//! A Java thread's stack, put together from OS frames and chunks.

use std::ops::Range;

use jweft_model::{
    Activation, Detail, End, Error, FrameId, Heap, Object, Result, State, Thread, Wait, Walk,
};
use jweft_target::Address;

use crate::code::SiteKind;
use crate::constants::WORD;
use crate::frames::{Frame, Segment, push};
use crate::method::Role;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

impl HotSpot {
    /// The frames of a thread, and the `JavaThread` that runs them.
    fn segment(&self, thread: &Thread) -> (Segment<'_>, Option<&JavaThread>) {
        let mut segment = Segment {
            frames: Vec::new(),
            boundary: None,
            end: Ok(()),
        };
        let host = match self.host(thread) {
            Ok(host) => host,
            Err(error) => {
                return (
                    Segment {
                        end: Err(error),
                        ..segment
                    },
                    None,
                );
            }
        };
        match (
            host,
            host.and_then(|host| host.view.virtual_entry()),
            thread.continuation,
        ) {
            (Some(host), _, Some(continuation)) if thread.is_bare_continuation() => {
                segment = self.running_continuation(host, continuation)
            }
            (Some(host), Some(entry), None) if !thread.is_virtual => {
                segment = self.walker.lower_frames(&host.view, entry)
            }
            (Some(host), Some(_), _) | (Some(host), None, None) => {
                segment = self.walker.upper_frames(&host.view)
            }
            _ => {
                segment.end = self
                    .frozen(thread, |frame| push(&mut segment.frames, frame))
                    .map(drop)
            }
        }
        (segment, host)
    }

    /// The part of an OS thread's frames that lies above the entry of a bare continuation.
    fn running_continuation(&self, host: &JavaThread, continuation: Object) -> Segment<'_> {
        let entry = host.view.entry_of(continuation);
        let is_entry = |frame: &Frame<'_>| {
            matches!(frame.site.kind, SiteKind::EnterSpecial | SiteKind::Thaw)
                && entry.is_some_and(|entry| entry.frame.end == frame.caller.sp)
        };
        let mut segment = match host.view.virtual_entry().zip(entry) {
            Some((mounted, entry)) if mounted.frame.start < entry.frame.start => {
                self.walker.lower_frames(&host.view, mounted)
            }
            _ => self.walker.upper_frames(&host.view),
        };
        if let Some(index) = segment.frames.iter().position(is_entry) {
            (segment.boundary, segment.end) = (Some(segment.frames[index]), Ok(()));
            segment.frames.truncate(index);
        } else if segment.end.is_ok() {
            segment.frames.clear();
            segment.end = Err(Error::corrupt(
                "the continuation",
                continuation.address(),
                "it was caught being entered or left",
            ));
        }
        segment
    }

    /// Visits the frames of a thread that is wholly in the heap, and returns the bytes of its chunks.
    #[inline]
    fn frozen<'a>(
        &'a self,
        thread: &Thread,
        mut visit: impl FnMut(Frame<'a>) -> Result<()>,
    ) -> Result<u64> {
        let Some(continuation) = thread.continuation else {
            return match &thread.error {
                Some(error) => Err(Error::not_found(error.as_str())),
                None => Ok(0),
            };
        };
        let waits = matches!(
            thread.state,
            Some(State::Waiting | State::TimedWaiting | State::Blocked)
        );
        let mut bytes = 0u64;
        for continuation in self.walker.nest(continuation)? {
            let mut outermost = None;
            for chunk in self.walker.chunks(continuation) {
                let chunk = chunk?;
                bytes = bytes.saturating_add(chunk.bytes);
                self.walker.chunk_frames(&chunk, |frame| {
                    outermost = Some(frame.site);
                    visit(frame)
                })?;
            }
            if outermost.is_some() || waits {
                self.walker
                    .check_outermost(continuation, outermost.map(|site| site.outer_role()))?;
            }
        }
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn trace_thread(&self, thread: &mut Thread) {
        // A shape is that of one continuation's chunks, so it says nothing of a child's.
        let unmounted = thread
            .continuation
            .filter(|&it| thread.on_os.is_none() && matches!(self.walker.child(it), Ok(None)));
        if let Some((stack, bytes)) =
            unmounted.and_then(|it| self.shapes.recognise(&self.walker, it))
        {
            (thread.stack, thread.stack_bytes) = (Some(stack), bytes);
            return;
        }
        let (mut frames, reads) = (Vec::new(), self.heap.memory().stats().reads);
        let end = self.trace_anew(thread, &mut frames);
        let learns = unmounted.filter(|_| end.is_ok() && !frames.is_empty());
        let stack = self.interned().intern(&frames, End::from(end));
        thread.stack = Some(stack);
        if let Some(continuation) = learns {
            self.shapes.learn(&self.walker, continuation, stack, reads);
        }
    }

    /// Fills `frames`, and sets the thread's `stack_bytes` and pin.
    fn trace_anew(&self, thread: &mut Thread, frames: &mut Vec<FrameId>) -> Result<()> {
        if thread.on_os.is_none() {
            let add = |frame: Frame<'_>| {
                frame
                    .site
                    .frames
                    .iter()
                    .try_for_each(|&id| push(frames, id))
            };
            return self
                .frozen(thread, add)
                .map(|bytes| thread.stack_bytes = bytes);
        }
        let (segment, host) = self.segment(thread);
        frames.extend(segment.frames.iter().flat_map(|frame| &frame.site.frames));
        if let (Some(continuation), Some(host), true) =
            (thread.continuation, host, thread.is_virtual)
        {
            let chunks = self.walker.chunks(continuation).flatten();
            thread.stack_bytes = chunks.map(|chunk| chunk.bytes).sum();
            let pin = self.heap.warnings().survive(
                "a pinned thread may not be shown as one",
                self.pin(thread, host, &segment.frames),
            );
            if let Some(on_os) = &mut thread.on_os {
                on_os.pin = pin.ok().flatten().flatten();
            }
        }
        segment.end
    }

    /// `detail` holds for the activations in `wanted`, and for those that share a frame with one.
    pub(crate) fn walk_thread(
        &self,
        thread: &Thread,
        detail: Detail,
        wanted: Range<usize>,
    ) -> Walk {
        let (segment, host) = self.segment(thread);
        // A thread that waits to enter a monitor has it in a frame already. One that `Object.wait` gave up stays
        // listed, as in the JDK's dumps.
        let awaited = match (detail > Detail::Frames).then(|| self.wait_of(thread)) {
            Some(Ok(Some(Wait::Enter(object)))) => Some(object),
            _ => None,
        };
        let mut activations = Vec::new();
        let (frames, mut first) = (&segment.frames[..], 0);
        for (index, os_position) in os_positions(&segment).into_iter().enumerate() {
            let frame = &frames[index];
            // A frozen child was not called by the frame in which its parent yielded.
            if index > 0
                && frame.chunk.is_some()
                && frames[index - 1].site.outer_role() == Role::Enter
            {
                first = index;
            }
            let is_wanted = activations.len() < wanted.end
                && activations.len() + frame.site.frames.len() > wanted.start;
            let detail = if is_wanted { detail } else { Detail::Frames };
            let mut slots = self
                .slots(host, &frames[first..], index - first, detail, awaited)
                .into_iter();
            for (depth, &id) in frame.site.frames.iter().enumerate() {
                let scope = frame.site.scopes.get(depth);
                activations.push(Activation {
                    frame: id,
                    bci: scope
                        .filter(|scope| !scope.method.is_native)
                        .map(|scope| scope.bci),
                    pc: Some(frame.at.pc),
                    extent: Some(frame.at.sp..frame.caller.sp),
                    os_position,
                    slots: slots.next().unwrap_or_default(),
                });
            }
        }
        Walk {
            activations,
            end: segment.end.into(),
        }
    }

    /// The `JavaThread` that runs a thread.
    pub(crate) fn host(&self, thread: &Thread) -> Result<Option<&JavaThread>> {
        if thread.on_os.is_none() {
            return Ok(None);
        }
        let threads = self.threads()?;
        if let Some(continuation) = thread
            .continuation
            .filter(|_| thread.is_bare_continuation())
        {
            return Ok(threads.entering(continuation));
        }
        let by_object = |object: Object| threads.running(object);
        Ok(thread
            .structure
            .and_then(|address| threads.at(address))
            .or_else(|| thread.object.and_then(by_object)))
    }
}

/// Each frame's place on the OS stack. A frozen one has that of the entry beneath, onto which it will be thawed.
fn os_positions(segment: &Segment<'_>) -> Vec<Option<Address>> {
    let mut beneath = segment.boundary.as_ref().map(position);
    let mut positions = Vec::from_iter(segment.frames.iter().rev().map(|frame| {
        if frame.chunk.is_none() {
            beneath = Some(position(frame));
        }
        beneath
    }));
    positions.reverse();
    positions
}

/// An address within a frame on an OS stack: that of its return address, which even the smallest frame has.
fn position(frame: &Frame<'_>) -> Address {
    (frame.caller.sp - WORD).max(frame.at.sp)
}
