//! The Java frames of an OS stack, across calls through native code and the entries of continuations.

use std::ops::Range;

use jweft_model::{Context, Error, Object, Result, limits};
use jweft_target::Address;

use super::{Frame, Walker, slot};
use crate::code::{BlobKind, SiteKind};
use crate::constants::{WORD, continuation_entry};
use crate::cursor::Cursor;
use crate::method::Role;
use crate::tables::{Field, Tables};

pub struct AnchorLayout {
    sp: Field,
    pc: Field,
    fp: Field,
    in_call_wrapper: Field,
}

impl AnchorLayout {
    pub fn new(tables: &Tables) -> Result<Self> {
        Ok(Self {
            sp: tables.field("JavaFrameAnchor::_last_Java_sp")?,
            pc: tables.field("JavaFrameAnchor::_last_Java_pc")?,
            fp: tables.field("JavaFrameAnchor::_last_Java_fp")?,
            in_call_wrapper: tables.field("JavaCallWrapper::_anchor")?,
        })
    }
}

/// A `ContinuationEntry`: the place on an OS stack where a continuation is mounted.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The frame of `Continuation.enterSpecial`, which the structure fills.
    pub frame: Range<Address>,
    pub continuation: Option<Object>,
    pub is_virtual_thread: bool,
}

/// What a walk needs to know of a `JavaThread`.
#[derive(Clone, Debug)]
pub struct OsThreadView {
    pub os_tid: Option<u32>,
    pub stack: Range<Address>,
    /// Its `JavaFrameAnchor`, where it notes its last Java frame on leaving Java code.
    pub anchor: Address,
    pub is_in_java: bool,
    pub is_blocked: bool,
    /// A compiled frame on its stack is being replaced by interpreted ones.
    pub is_deoptimizing: bool,
    /// Innermost first.
    pub entries: Vec<Entry>,
}

impl OsThreadView {
    /// The entry of the virtual thread that it carries.
    pub fn virtual_entry(&self) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.is_virtual_thread)
    }

    /// The entry of one of the continuations that it runs.
    pub fn entry_of(&self, continuation: Object) -> Option<&Entry> {
        (self.entries.iter()).find(|entry| entry.continuation == Some(continuation))
    }
}

/// The frames of one Java thread that an OS thread runs, innermost first.
pub struct Segment<'a> {
    pub frames: Vec<Frame<'a>>,
    /// The frame that parts a virtual thread from its carrier, if the walk ended there.
    pub boundary: Option<Frame<'a>>,
    pub end: Result<()>,
}

impl Walker {
    /// The frames from the top of an OS stack down to its virtual thread's entry, or else to its bottom.
    pub fn upper_frames(&self, thread: &OsThreadView) -> Segment<'_> {
        let start = match self.anchored(thread.anchor) {
            Ok(_) if thread.is_deoptimizing => Err(Error::corrupt(
                "the stack",
                thread.stack.start,
                "the thread was caught replacing a compiled frame with interpreted ones",
            )),
            Ok(Some(cursor)) => Ok(Some((Vec::new(), cursor))),
            Ok(None) => self.unanchored(thread),
            Err(error) => Err(error),
        };
        match start {
            Ok(Some((frames, cursor))) => self.segment(thread, frames, cursor),
            other => Segment {
                frames: Vec::new(),
                boundary: None,
                end: other.map(drop),
            },
        }
    }

    /// A carrier's own frames, beneath `entry`. They are found whatever the virtual thread is doing.
    pub fn lower_frames(&self, thread: &OsThreadView, entry: &Entry) -> Segment<'_> {
        match Cursor::linked(self.cpu.arch, self.memory(), entry.frame.end)
            .reading("the continuation's entry", entry.frame.start)
        {
            Ok(cursor) => self.segment(thread, Vec::new(), cursor),
            Err(error) => Segment {
                frames: Vec::new(),
                boundary: None,
                end: Err(error),
            },
        }
    }

    /// All the frames of an OS thread: its virtual thread's, if it carries one, and its own.
    pub fn segments(&self, thread: &OsThreadView) -> impl Iterator<Item = Segment<'_>> {
        let lower = thread
            .virtual_entry()
            .map(|entry| self.lower_frames(thread, entry));
        std::iter::once(self.upper_frames(thread)).chain(lower)
    }

    /// The frame that a `JavaFrameAnchor` notes, if it notes one.
    fn anchored(&self, anchor: Address) -> Result<Option<Cursor>> {
        let read = || -> Result<_> {
            let (memory, layout) = (self.memory(), &self.anchors);
            let Some(sp) = layout.sp.pointer(memory, anchor)?.non_null() else {
                return Ok(None);
            };
            // The pc is often left where the call pushed it.
            let pc = layout
                .pc
                .pointer(memory, anchor)?
                .non_null()
                .map_or_else(|| memory.pointer(sp - WORD), Ok)?;
            Ok(Some(Cursor::new(
                self.cpu.arch.strip_return_address(pc),
                sp,
                layout.fp.pointer(memory, anchor)?,
            )))
        };
        read().reading("the record of the last Java frame", anchor)
    }

    /// The `JavaCallWrapper` of a call stub's frame.
    pub fn call_wrapper(&self, frame: &Frame<'_>) -> Result<Address> {
        self.memory()
            .pointer(slot(frame.at.fp, self.cpu.call_wrapper))
            .reading("the call stub's frame", frame.at.fp)
    }

    pub(super) fn segment<'a>(
        &'a self,
        thread: &OsThreadView,
        frames: Vec<Frame<'a>>,
        cursor: Cursor,
    ) -> Segment<'a> {
        let mut segment = Segment {
            frames,
            boundary: None,
            end: Ok(()),
        };
        segment.end = self.follow(thread, cursor, &mut segment);
        segment
    }

    fn follow<'a>(
        &'a self,
        thread: &OsThreadView,
        mut at: Cursor,
        segment: &mut Segment<'a>,
    ) -> Result<()> {
        let mut floor = thread.stack.start;
        loop {
            if !(floor..thread.stack.end).contains(&at.sp) {
                return Err(Error::corrupt(
                    "the frame",
                    at.sp,
                    "it is not above its callee in the thread's stack",
                ));
            }
            floor = at.sp + 1;
            let mut frame = self.frame(at, None)?;
            let mut next = Some(frame.caller);
            match frame.site.kind {
                // Only the innermost Java frame can be anywhere but at a recorded call.
                SiteKind::Compiled
                    if !frame.site.exact
                        && segment.frames.iter().any(|it| !it.site.scopes.is_empty()) =>
                {
                    return Err(Error::corrupt(
                        "the frame",
                        at.sp,
                        format!("it returns to {}, where no call is recorded", at.pc),
                    ));
                }
                SiteKind::CallStub | SiteKind::Upcall => {
                    next = self.beneath_native_code(thread, &frame)?
                }
                SiteKind::EnterSpecial | SiteKind::Thaw => {
                    let entry = self.entry_at(thread, at, segment.frames.is_empty())?;
                    frame.caller = Cursor::linked(self.cpu.arch, self.memory(), entry.frame.end)?;
                    next = Some(frame.caller);
                    segment.boundary = entry.is_virtual_thread.then_some(frame);
                    self.finish_continuation(entry, &frame, &mut segment.frames)?;
                    if entry.is_virtual_thread {
                        return Ok(());
                    }
                }
                _ => {}
            }
            push(&mut segment.frames, frame)?;
            match next {
                Some(cursor) => at = cursor,
                None if thread
                    .virtual_entry()
                    .is_some_and(|entry| entry.frame.start >= segment.frames[0].at.sp) =>
                {
                    return Err(Error::corrupt(
                        "the frame",
                        at.sp,
                        "the walk missed the continuation's entry",
                    ));
                }
                None => return Ok(()),
            }
        }
    }

    /// The Java frame that called the native code that made this call into Java.
    fn beneath_native_code(
        &self,
        thread: &OsThreadView,
        frame: &Frame<'_>,
    ) -> Result<Option<Cursor>> {
        let anchor = match frame.site.blob.as_ref().map(|blob| blob.kind) {
            Some(BlobKind::Upcall { anchor }) => frame.at.unextended_sp + anchor,
            _ => self.anchors.in_call_wrapper.at(self.call_wrapper(frame)?),
        };
        if !(frame.at.sp..thread.stack.end).contains(&anchor) {
            return Err(Error::corrupt(
                "the call into Java",
                frame.at.sp,
                "its record of the frames beneath is not in the stack",
            ));
        }
        self.anchored(anchor)
    }

    /// The entry that a continuation's outermost frame on the stack returns to.
    fn entry_at<'t>(
        &self,
        thread: &'t OsThreadView,
        at: Cursor,
        is_top: bool,
    ) -> Result<&'t Entry> {
        let entry = thread
            .entries
            .iter()
            .find(|entry| entry.frame.start >= at.sp);
        entry
            .filter(|entry| {
                is_top
                    || entry.frame.start - at.sp
                        <= continuation_entry::MAX_GAP + at.unextended_sp.0.saturating_sub(at.sp.0)
            })
            .ok_or_else(|| {
                Error::corrupt(
                    "the frame",
                    at.sp,
                    "it returns to a continuation's entry, and the thread has none there",
                )
            })
    }

    /// Adds the frames that are still frozen, and makes sure that the result is all of the continuation.
    fn finish_continuation<'a>(
        &'a self,
        entry: &Entry,
        boundary: &Frame<'a>,
        frames: &mut Vec<Frame<'a>>,
    ) -> Result<()> {
        let outermost = |frames: &[Frame<'_>]| frames.last().map(|frame| frame.site.outer_role());
        if outermost(frames) == Some(Role::Enter) {
            return Ok(());
        }
        let continuation = entry.continuation.ok_or_else(|| {
            Error::corrupt(
                "the continuation's entry",
                entry.frame.start,
                "it names no continuation",
            )
        })?;
        let (mut frozen, mut has_chunks) = (Vec::new(), false);
        let walked = self.chunks(continuation).try_for_each(|chunk| {
            has_chunks = true;
            self.chunk_frames(&chunk?, |frame| push(&mut frozen, frame))
        });
        let yielded = frozen
            .first()
            .is_some_and(|frame| frame.site.inner_role() == Role::Yield);
        let has_thawed_frames = frames.iter().any(|frame| !frame.site.scopes.is_empty());
        if yielded {
            // Freezing has finished or thawing has yet to begin, so any frames on the stack are dead copies.
            frames.clear();
        } else if !has_thawed_frames && !has_chunks {
            // Its first frame has yet to be called, or has returned.
            frames.clear();
            return walked;
        } else if !has_thawed_frames || boundary.site.kind != SiteKind::Thaw {
            frames.clear();
            return Err(Error::corrupt(
                "the continuation",
                continuation.address(),
                "it was caught with frames on their way between the heap and its carrier",
            ));
        }
        frames.append(&mut frozen);
        walked?;
        self.check_outermost(continuation, outermost(frames))
    }

    /// Fails unless a walk of `continuation` ended with its first frame.
    pub fn check_outermost(&self, continuation: Object, role: Option<Role>) -> Result<()> {
        match role {
            Some(Role::Enter) => Ok(()),
            _ => Err(Error::corrupt(
                "the continuation",
                continuation.address(),
                "its frames end before Continuation.enter",
            )),
        }
    }
}

/// Adds to a stack, within the limit on depth.
#[inline]
pub fn push<T>(frames: &mut Vec<T>, frame: T) -> Result<()> {
    if frames.len() >= limits::STACK_DEPTH {
        return Err(Error::unsupported(format!(
            "the stack is deeper than jweft's limit of {} frames",
            limits::STACK_DEPTH
        )));
    }
    frames.push(frame);
    Ok(())
}
