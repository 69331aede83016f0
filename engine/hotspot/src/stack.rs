//! A Java thread's stack, put together from OS frames and chunks, and what pins it.

use std::rc::Rc;

use jweft_model::{
    Activation, Detail, End, Error, FrameId, Heap, Object, Pin, PinReason, Result, State, Step,
    Thread, Wait, Walk,
};
use jweft_target::{Address, Registers};

use crate::code::{BlobKind, SiteKind};
use crate::constants::{WORD, continuation_entry};
use crate::frames::{Cursor, Frame, Segment, push};
use crate::method::Role;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// Native methods in which a virtual thread waits because something else pins it.
const PARKS: [&str; 2] = ["park", "wait0"];

/// One OS frame of generated code, as a native unwinder needs it.
pub struct OsFrame {
    pc: Address,
    name: Rc<str>,
    caller: Cursor,
}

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

    /// Visits the frames of a thread that is wholly in the heap, and returns the bytes of its chunks.
    #[inline]
    fn frozen<'a>(
        &'a self,
        thread: &Thread,
        mut visit: impl FnMut(Frame<'a>) -> Result<()>,
    ) -> Result<u64> {
        let Some(continuation) = thread.continuation else {
            return match &thread.error {
                Some(error) => Err(Error::not_found(&**error)),
                None => Ok(0),
            };
        };
        let (mut bytes, mut outermost) = (0u64, None);
        for chunk in self.walker.chunks(continuation) {
            let chunk = chunk?;
            bytes = bytes.saturating_add(chunk.bytes);
            self.walker.chunk_frames(&chunk, |frame| {
                outermost = Some(frame.site);
                visit(frame)
            })?;
        }
        if outermost.is_some()
            || matches!(
                thread.state,
                Some(State::Waiting | State::TimedWaiting | State::Blocked)
            )
        {
            self.walker
                .check_outermost(continuation, outermost.map(|site| site.outer_role()))?;
        }
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn trace_thread(&self, thread: &mut Thread) {
        let unmounted = thread.continuation.filter(|_| thread.on_os.is_none());
        if let Some((stack, bytes)) =
            unmounted.and_then(|it| self.shapes.recognise(&self.walker, it))
        {
            (thread.stack, thread.stack_bytes) = (Some(stack), bytes);
            return;
        }
        let mut frames = Vec::new();
        let end = self.trace_anew(thread, &mut frames);
        let learns = unmounted.filter(|_| end.is_ok() && !frames.is_empty());
        let stack = self.interned().intern(&frames, End::from(end));
        thread.stack = Some(stack);
        if let Some(continuation) = learns {
            self.shapes.learn(&self.walker, continuation, stack);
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
        if let (Some(continuation), Some(host)) = (thread.continuation, host) {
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

    pub(crate) fn walk_thread(&self, thread: &Thread, detail: Detail) -> Walk {
        let (segment, host) = self.segment(thread);
        // A thread that waits to enter a monitor has it in a frame already. One that `Object.wait` gave up stays
        // listed, as in the JDK's dumps.
        let awaited = match (detail > Detail::Frames).then(|| self.wait_of(thread)) {
            Some(Ok(Some(Wait::Enter(object)))) => Some(object),
            _ => None,
        };
        let mut activations = Vec::new();
        for (index, frame) in segment.frames.iter().enumerate() {
            let os_position = match frame.chunk {
                None => Some(position(frame)),
                // The first entry further down is the one that these frames will be thawed onto.
                Some(_) => segment.frames[index..]
                    .iter()
                    .take_while(|_| segment.boundary.is_none())
                    .chain(&segment.boundary)
                    .find(|it| it.chunk.is_none())
                    .map(position),
            };
            let mut slots = self
                .slots(host, &segment.frames, index, detail, awaited)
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

    /// What holds a mounted thread on its carrier. Of several causes, the innermost is named.
    fn pin(&self, thread: &Thread, host: &JavaThread, frames: &[Frame<'_>]) -> Result<Option<Pin>> {
        let Some(entry) = host.view.virtual_entry() else {
            return Ok(None);
        };
        if frames.is_empty() {
            return Ok(None);
        }
        let pin = |reason, frame| Ok(Some(Pin { reason, frame }));
        let ids: Vec<FrameId> = frames
            .iter()
            .flat_map(|frame| &frame.site.frames)
            .copied()
            .collect();
        let visible_from = |first: usize| {
            (first..ids.len()).find(|&index| !self.interned().frame(ids[index]).hidden)
        };
        let wait = self.wait_of(thread)?;
        if matches!(wait, Some(Wait::ClassInit { .. })) {
            return pin(PinReason::ClassInitializer, visible_from(0));
        }
        let mut first = 0;
        for (index, frame) in frames
            .iter()
            .enumerate()
            .take_while(|(_, frame)| frame.chunk.is_none())
        {
            let in_downcall = frame
                .site
                .blob
                .as_ref()
                .is_some_and(|blob| blob.kind == BlobKind::Downcall);
            if in_downcall || matches!(frame.site.kind, SiteKind::CallStub | SiteKind::Upcall) {
                return pin(PinReason::NativeCall, visible_from(first));
            }
            for (depth, scope) in frame.site.scopes.iter().enumerate() {
                let method = &scope.method;
                let is_working = method.role == Role::Plain
                    && !PARKS.contains(&&*self.interned().method(method.id).name);
                if method.is_native && is_working && wait.is_none() {
                    return pin(PinReason::NativeCall, Some(first + depth));
                }
                if method.role == Role::ClassInitializer {
                    return pin(PinReason::ClassInitializer, Some(first + depth));
                }
                if self.monitors_pin && self.has_real_monitor(host, frames, index, depth) {
                    return pin(PinReason::Monitor, Some(first + depth));
                }
            }
            first += frame.site.frames.len();
        }
        if continuation_entry::PIN_COUNT.unsigned(self.heap.memory(), entry.frame.start)? != 0 {
            return pin(PinReason::CriticalSection, visible_from(0));
        }
        // A frame between safepoints has no record of its monitors.
        if self.monitors_pin && wait.is_some() {
            return pin(PinReason::Monitor, visible_from(0));
        }
        Ok(None)
    }

    /// Every frame of generated code on one OS thread, innermost first.
    fn os_frames(&self, thread: &JavaThread) -> (Vec<OsFrame>, Result<()>) {
        let (mut frames, mut end) = (Vec::new(), Ok(()));
        for segment in self.walker.segments(&thread.view) {
            for frame in segment
                .frames
                .iter()
                .chain(&segment.boundary)
                .filter(|frame| frame.chunk.is_none())
            {
                let outermost = frame
                    .site
                    .frames
                    .last()
                    .map(|&id| self.interned().method(self.interned().frame(id).method));
                frames.push(OsFrame {
                    pc: frame.at.pc,
                    name: outermost.map_or_else(Rc::default, |method| method.name.clone()),
                    caller: frame.caller,
                });
            }
            // Beneath a gap the frames can't be matched to the unwinder's, unless it is at the entry.
            if segment.end.is_err() && segment.boundary.is_none() {
                end = segment.end;
                break;
            }
        }
        (frames, end)
    }

    /// Steps by the same walk that gives the Java frames, so the two always agree.
    pub(crate) fn step_over(&self, os_tid: u32, registers: &Registers) -> Result<Option<Step>> {
        let Some((pc, sp)) = registers
            .pc()
            .zip(registers.sp())
            .filter(|&(pc, _)| self.walker.code.contains(pc))
        else {
            return Ok(None);
        };
        let mut cache = self.os_frames.borrow_mut();
        if cache.as_ref().is_none_or(|(tid, _, end)| {
            *tid != os_tid || end.as_ref().is_err_and(Error::is_cancelled)
        }) {
            let thread = self
                .threads()?
                .all
                .iter()
                .find(|thread| thread.view.os_tid == Some(os_tid));
            let thread = thread.ok_or_else(|| {
                Error::corrupt(
                    "the frame",
                    sp,
                    "it is in generated code, on a thread that runs no Java",
                )
            })?;
            let (frames, end) = self.os_frames(thread);
            *cache = Some((os_tid, frames, end));
        }
        let Some((_, frames, end)) = &*cache else {
            return Ok(None);
        };
        let first =
            frames.partition_point(|frame| frame.caller.sp.max(frame.caller.unextended_sp) < sp);
        let is_it = |frame: &&OsFrame| {
            frame.caller.sp.max(frame.caller.unextended_sp) > sp
                || frame.pc == pc && frame.caller.pc != pc
        };
        let Some(frame) = frames[first..].iter().find(is_it) else {
            end.clone()?;
            return Err(Error::corrupt(
                "the frame",
                sp,
                "it is not among the thread's Java frames",
            ));
        };
        let mut caller = Registers::new(registers.arch());
        caller.set_pc(frame.caller.pc);
        caller.set_sp(frame.caller.sp.max(frame.caller.unextended_sp));
        caller.set_fp(frame.caller.fp);
        Ok(Some(Step {
            name: frame.name.clone(),
            caller,
        }))
    }

    /// The `JavaThread` that runs a thread.
    pub(crate) fn host(&self, thread: &Thread) -> Result<Option<&JavaThread>> {
        if thread.on_os.is_none() {
            return Ok(None);
        }
        let threads = self.threads()?;
        let by_object = |object: Object| threads.running(object);
        Ok(thread
            .structure
            .and_then(|address| threads.at(address))
            .or_else(|| thread.object.and_then(by_object)))
    }
}

/// An address within a frame on an OS stack: that of its return address, which even the smallest frame has.
fn position(frame: &Frame<'_>) -> Address {
    (frame.caller.sp - WORD).max(frame.at.sp)
}
