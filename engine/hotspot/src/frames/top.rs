//! The top of a stack that was stopped in running Java code, where the VM has noted no frame.
//!
//! The registers give a few places where the caller may be. One is accepted only if a strict walk from it reaches
//! the bottom of the stack. The stack is never searched for something that looks like a return address, since old
//! ones lie about in every frame.

use jweft_model::{Error, Result};
use jweft_target::{Address, Registers};
use jweft_unwind::{Step, Stop};

use super::{Frame, OsThreadView, Walker, slot};
use crate::code::{Blob, SiteKind};
use crate::constants::{LINKAGE, WORD};
use crate::cpu::MAX_ARGUMENT_BYTES;
use crate::cursor::Cursor;

/// Native frames above Java code that called a leaf function or took a signal. The VM's crash handler has about 20.
const MAX_NATIVE_FRAMES: usize = 512;
/// Stubs that call one another without noting a frame.
const MAX_STUBS: usize = 3;
/// The largest frame of a stub that only its frame pointer delimits.
const MAX_STUB_FRAME: u64 = 16 << 10;

/// The frames that had to be worked out from registers, and the first one beneath them.
type Top<'a> = (Vec<Frame<'a>>, Cursor);

impl Walker {
    /// The top of a thread without an anchor; `None` if it has no Java frames.
    pub(super) fn unanchored(&self, thread: &OsThreadView) -> Result<Option<Top<'_>>> {
        if thread.is_blocked {
            return Ok(None);
        }
        let lost = |why: String| {
            Error::corrupt(
                "the stack",
                thread.stack.start,
                format!("the thread is running Java code, and {why}"),
            )
        };
        let found = match self.innermost_generated_code(thread) {
            Ok(Some(found)) => found,
            Err(Stop::Fault(fault)) if fault.is_cancelled() => return Err(fault.into()),
            Err(stop) if thread.is_in_java => return Err(lost(stop.to_string())),
            // Outside Java code, only a thread that is about to call it or has just returned has frames and no anchor.
            Ok(None) | Err(_) => return Ok(None),
        };
        let at = Cursor::new(found.pc, found.sp, found.registers.fp().unwrap_or_default());
        match self.settle(
            thread,
            at,
            found.interrupted().then_some(&found.registers),
            MAX_STUBS,
        )? {
            Some(top) => Ok(Some(top)),
            None => {
                let name = self.code.blob(at.pc)?.name.clone();
                Err(lost(format!(
                    "at {} in {name} it is between two frames",
                    at.pc
                )))
            }
        }
    }

    fn innermost_generated_code(
        &self,
        thread: &OsThreadView,
    ) -> std::result::Result<Option<jweft_unwind::Frame>, Stop> {
        let mut frame = self.unwinder.top(thread.os_tid.ok_or(Stop::NoRegisters)?)?;
        for _ in 0..MAX_NATIVE_FRAMES {
            if self.code.contains(frame.pc) {
                return Ok(Some(frame));
            }
            frame = match self.unwinder.step(&frame)? {
                Step::Caller(next) | Step::Signal(_, next) => next,
                Step::Bottom => return Ok(None),
            };
        }
        Err(Stop::Backwards(frame.sp))
    }

    /// Works out the frame at `at`, whose size is uncertain. `registers` are given if the thread was interrupted there.
    fn settle(
        &self,
        thread: &OsThreadView,
        at: Cursor,
        registers: Option<&Registers>,
        stubs: usize,
    ) -> Result<Option<Top<'_>>> {
        let site = self.code.site(at.pc, registers.is_some())?;
        let Some(blob) = &site.blob else {
            return Ok(None);
        };
        let callers = match site.kind {
            SiteKind::EnterSpecial | SiteKind::Thaw => {
                return Ok(self.at_entry(thread, at, registers));
            }
            SiteKind::CallStub | SiteKind::Deoptimized => return Ok(Some((Vec::new(), at))),
            SiteKind::Upcall if registers.is_none() => return Ok(Some((Vec::new(), at))),
            SiteKind::Interpreter => {
                if let Some(frame) = self.running_interpreted(at, registers) {
                    return Ok(Some((vec![frame], frame.caller)));
                }
                self.callers_of_unfinished_frame(blob, at, registers)
            }
            _ => {
                let own_fp = at.fp - at.sp < MAX_STUB_FRAME && !self.has_interpreted_frame(at);
                let own_fp = own_fp
                    && (blob.nmethod.is_none() || at.fp == at.sp + blob.frame_bytes - LINKAGE);
                self.cpu
                    .instructions
                    .callers(self.memory(), blob, at, registers, own_fp)
            }
        };
        for caller in callers {
            if !self.code.contains(caller.pc) || !thread.stack.contains(&caller.sp) {
                continue;
            }
            let Ok(caller_site) = self.code.site(caller.pc, false) else {
                continue;
            };
            let mut frames = vec![Frame {
                site,
                at,
                caller,
                chunk: None,
            }];
            let mut next = caller;
            let is_recorded = match caller_site.kind {
                SiteKind::Interpreter => {
                    site.kind == SiteKind::Compiled
                        || self.running_interpreted(caller, None).is_none()
                }
                SiteKind::Stub => false,
                _ => caller_site.exact,
            };
            if !is_recorded {
                // A leaf call to a stub, around which the caller may have pushed registers.
                if site.kind != SiteKind::Stub
                    || stubs == 0
                    || !self.cpu.instructions.follows_call(self.memory(), caller.pc)
                {
                    continue;
                }
                let Some((beneath, cursor)) = self.settle(thread, caller, None, stubs - 1)? else {
                    continue;
                };
                frames.extend(beneath);
                next = cursor;
            }
            let segment = self.segment(thread, frames.clone(), next);
            match segment.end {
                Ok(()) => return Ok(Some((frames, next))),
                Err(error) if error.is_cancelled() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Whether the frame pointer is that of a live interpreted frame, and so not that of the stub at `at`.
    ///
    /// A stub's frame often lies where an interpreted one lay before, and overwrites none of its slots. Such remains
    /// are beneath the stack pointer, or return to a place that calls no Java method.
    fn has_interpreted_frame(&self, at: Cursor) -> bool {
        let is_leaf_call = |pc| {
            self.code.site(pc, false).is_ok_and(|site| {
                site.kind == SiteKind::Stub || site.kind == SiteKind::Compiled && !site.exact
            })
        };
        at.sp <= slot(at.fp, self.cpu.interpreter.monitors)
            && (self.interpreted(at, None, None)).is_ok_and(|frame| !is_leaf_call(frame.caller.pc))
    }

    /// A thread in the code that enters or thaws a continuation.
    fn at_entry(
        &self,
        thread: &OsThreadView,
        at: Cursor,
        registers: Option<&Registers>,
    ) -> Option<Top<'_>> {
        if let Some(entry) = thread.entries.first() {
            return Some((
                Vec::new(),
                Cursor::new(at.pc, at.sp.min(entry.frame.start), at.fp),
            ));
        }
        // The entry is not yet linked, or no longer, so this is an ordinary call by the carrier.
        let site = self.code.site(at.pc, true).ok()?;
        let callers =
            self.cpu
                .instructions
                .callers(self.memory(), site.blob.as_ref()?, at, registers, false);
        let is_run = |caller: &Cursor| {
            self.frame(*caller, None)
                .is_ok_and(|frame| frame.site.exact && !frame.site.scopes.is_empty())
                && self.segment(thread, Vec::new(), *caller).end.is_ok()
        };
        callers.into_iter().find(is_run).map(|caller| {
            (
                vec![Frame {
                    site,
                    at,
                    caller,
                    chunk: None,
                }],
                caller,
            )
        })
    }

    /// The interpreted frame at the frame pointer, if it is whole and no Java frame lies above it.
    fn running_interpreted(&self, at: Cursor, registers: Option<&Registers>) -> Option<Frame<'_>> {
        let slots = &self.cpu.interpreter;
        // A frame notes its stack pointer for as long as it calls another Java method.
        let last_sp = self.frame_pointer_slot(at.fp, slots.last_sp).ok()?;
        let apart = self.cpu.operands_apart;
        let is_calling = !last_sp.is_null() && (apart || at.sp + WORD < last_sp);
        if at.sp > slot(at.fp, slots.monitors - i64::from(apart)) || is_calling {
            return None;
        }
        let bcp = registers.and_then(|registers| registers.get(self.cpu.bcp_register));
        self.interpreted(at, None, Some(Address(bcp.unwrap_or(0))))
            .ok()
    }

    /// Where the caller may be while the interpreter builds a frame or takes one down.
    fn callers_of_unfinished_frame(
        &self,
        blob: &Blob,
        at: Cursor,
        registers: Option<&Registers>,
    ) -> Vec<Cursor> {
        let slots = &self.cpu.interpreter;
        let Some(registers) = registers else {
            return Vec::new();
        };
        if (slot(at.fp, slots.monitors)..=slot(at.fp, slots.sender_sp)).contains(&at.sp) {
            let linked = Cursor::linked(self.cpu.arch, self.memory(), at.fp + LINKAGE).ok();
            let unsaved = self.cpu.late_sender_sp.and_then(|it| registers.get(it));
            let sender_sp = unsaved
                .filter(|sp| sp.abs_diff(at.fp.0) <= MAX_ARGUMENT_BYTES)
                .map(Address)
                .or_else(|| self.frame_pointer_slot(at.fp, slots.sender_sp).ok());
            return linked
                .zip(sender_sp)
                .map(|(caller, unextended_sp)| Cursor {
                    unextended_sp,
                    ..caller
                })
                .into_iter()
                .collect();
        }
        let saved_fp = (at.sp == at.fp)
            .then(|| self.memory().pointer(at.fp).ok())
            .flatten();
        self.cpu.instructions.callers_between_frames(
            self.memory(),
            blob,
            registers,
            Cursor {
                fp: saved_fp.unwrap_or(at.fp),
                ..at
            },
        )
    }
}
