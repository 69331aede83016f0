//! Steps a native unwinder over the frames of generated code.

use std::rc::Rc;

use jweft_model::{Error, Result, Step};
use jweft_target::Registers;

use crate::constants::WORD;
use crate::cursor::Cursor;
use crate::os_frames::{OsFrame, OsFrames};
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// The largest frame of a stub that native code calls.
const MAX_STUB_FRAME: u64 = 16 << 10;
/// Both ABIs align the stack pointer so at a call.
const STACK_ALIGNMENT: u64 = 16;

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
                    sp: frame.at.sp,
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
            let (frames, end) = thread.map_or_else(
                || {
                    let why = "it is in generated code, on a thread that runs no Java";
                    (Vec::new(), Err(Error::corrupt("the frame", sp, why)))
                },
                |thread| self.os_frames(thread),
            );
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
        let frame = frames[first..].iter().find(is_it);
        if let Some(step) = self.step_to_native_caller(registers, frame) {
            return Ok(Some(step));
        }
        let Some(frame) = frame else {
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

    /// Steps over a stub that native code called, such as a fast JNI accessor or the start of an upcall. The walk of
    /// the Java frames does not see those. `beneath` is the first frame of that walk at or beneath the stub.
    fn step_to_native_caller(
        &self,
        registers: &Registers,
        beneath: Option<&OsFrame>,
    ) -> Option<Step> {
        let walker = &self.walker;
        let at = Cursor::new(
            registers.pc()?,
            registers.sp()?,
            registers.fp().unwrap_or_default(),
        );
        let blob = walker.code.blob(at.pc).ok()?;
        if blob.nmethod.is_some() || beneath.is_some_and(|frame| blob.code.contains(&frame.pc)) {
            return None;
        }
        let is_native = |caller: &Cursor| {
            let module = walker.process.module_at(caller.pc);
            module.is_some_and(|module| module.is_code(caller.pc))
                && caller.sp.0.is_multiple_of(STACK_ALIGNMENT)
                && beneath.is_none_or(|frame| caller.sp <= frame.sp)
        };
        let callers = walker.cpu.instructions.callers(
            walker.process.memory(),
            &blob,
            at,
            Some(registers),
            at.fp - at.sp < MAX_STUB_FRAME,
        );
        let found = callers.into_iter().find(is_native)?;
        let mut caller = Registers::new(registers.arch());
        // Code that has saved nothing on the stack can't have changed the registers that it must preserve.
        if found.sp - at.sp <= WORD {
            for &number in registers.arch().callee_saved() {
                if let Some(value) = registers.get(number) {
                    caller.set(number, value);
                }
            }
        }
        caller.set_pc(found.pc);
        caller.set_sp(found.sp);
        caller.set_fp(found.fp);
        Some(Step {
            name: walker.code.stub_at(&blob, at.pc).ok()?.1,
            caller,
        })
    }
}
