//! Steps a native unwinder over the frames of generated code.

use std::rc::Rc;

use jweft_model::{Error, Result, Step};
use jweft_target::{Address, Registers};

use crate::frames::Cursor;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// One OS frame of generated code, as a native unwinder needs it.
struct OsFrame {
    pc: Address,
    name: Rc<str>,
    caller: Cursor,
}

/// The frames of one OS thread, innermost first, and why they end.
pub struct OsFrames {
    os_tid: u32,
    frames: Vec<OsFrame>,
    end: Result<()>,
}

impl HotSpot {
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
        if cache.as_ref().is_none_or(|known| {
            known.os_tid != os_tid || known.end.as_ref().is_err_and(Error::is_cancelled)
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
            *cache = Some(OsFrames {
                os_tid,
                frames,
                end,
            });
        }
        let Some(OsFrames { frames, end, .. }) = &*cache else {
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
}
