//! Physical frames: from one to its caller, on an OS stack or in a stack chunk.

mod chunk;
mod os_stack;
mod shapes;
mod top;

use std::cell::OnceCell;
use std::rc::Rc;

use jweft_model::{Context, Error, Object, Result};
use jweft_target::{Address, Memory, Process};
use jweft_unwind::Unwinder;

pub use os_stack::{Entry, OsThreadView, Segment, push};
pub use shapes::Shapes;

use crate::code::{Code, Site, SiteKind};
use crate::constants::{FRAME_ALIGNMENT, LINKAGE, WORD, extended_frame};
use crate::cpu::Cpu;
use crate::cursor::Cursor;
use crate::heap::JavaHeap;
use crate::tables::Tables;

/// One physical frame. It may stand for several inlined methods, or for none.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub site: &'a Site,
    /// Its pc is the real one, also where the frame has been deoptimised.
    pub at: Cursor,
    pub caller: Cursor,
    /// Where it is frozen.
    pub chunk: Option<Object>,
}

/// The word that lies `words` from a frame pointer.
#[inline]
pub fn slot(fp: Address, words: i64) -> Address {
    fp.offset(words.wrapping_mul(WORD as i64))
}

/// Where a frame that may have been extended records its size: just beneath where its linkage would otherwise lie.
fn recorded_size(site: &Site, at: Cursor) -> Address {
    at.unextended_sp + site.frame_bytes - LINKAGE - WORD
}

/// Walks frames.
pub struct Walker {
    pub process: Rc<Process>,
    pub heap: Rc<JavaHeap>,
    pub code: Code,
    pub cpu: Cpu,
    unwinder: Unwinder,
    anchors: os_stack::AnchorLayout,
    chunks: OnceCell<chunk::ChunkLayout>,
}

impl Walker {
    pub fn new(
        process: Rc<Process>,
        heap: Rc<JavaHeap>,
        tables: &Tables,
        code: Code,
    ) -> Result<Self> {
        Ok(Self {
            cpu: Cpu::new(process.arch(), tables)?,
            unwinder: Unwinder::new(process.clone()),
            anchors: os_stack::AnchorLayout::new(tables)?,
            chunks: OnceCell::new(),
            process,
            heap,
            code,
        })
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        self.process.memory()
    }

    /// One of an interpreted frame's pointers into itself. Frozen frames keep them as words from the frame pointer,
    /// and each release has done so for more of them on OS stacks too. No stack lies low enough to be mistaken.
    #[inline]
    pub fn frame_pointer_slot(&self, fp: Address, words: i64) -> Result<Address> {
        let value = self.memory().i64(slot(fp, words))?;
        Ok(if value != 0 && value.unsigned_abs() < 1 << 20 {
            slot(fp, value)
        } else {
            Address(value as u64)
        })
    }

    /// The frame at a return address. Where that is a boundary of Java's frames, the caller is left to the OS walk.
    #[inline]
    fn frame(&self, at: Cursor, chunk: Option<Object>) -> Result<Frame<'_>> {
        if self.code.interpreter.contains(&at.pc) {
            // In a chunk, the saved frame pointer counts words from where it is saved.
            let fp = if chunk.is_some() {
                slot(at.sp - LINKAGE, at.fp.0 as i64)
            } else {
                at.fp
            };
            return self
                .interpreted(Cursor { fp, ..at }, chunk, None)
                .reading("the interpreted frame", fp);
        }
        let mut at = at;
        let mut site = self.code.site(at.pc, false)?;
        if site.kind == SiteKind::Deoptimized {
            let saved = at
                .unextended_sp
                .offset(site.nmethod().map_or(0, |nmethod| nmethod.original_pc));
            at.pc = self
                .memory()
                .pointer(saved)
                .reading("the deoptimised frame", at.sp)?;
            if !site
                .blob
                .as_ref()
                .is_some_and(|blob| blob.code.contains(&at.pc))
            {
                return Err(Error::corrupt(
                    "the deoptimised frame",
                    at.sp,
                    "its saved pc is not in its code",
                ));
            }
            site = self.code.site(at.pc, false)?;
        }
        let caller_sp = match site.kind {
            SiteKind::CallStub | SiteKind::Upcall => at.fp + LINKAGE,
            SiteKind::EnterSpecial | SiteKind::Thaw => {
                return Ok(Frame {
                    site,
                    at,
                    caller: at,
                    chunk,
                });
            }
            SiteKind::Compiled if site.may_extend_frame() => self.extended_end(site, at)?,
            _ if site.frame_bytes >= LINKAGE => at.unextended_sp + site.frame_bytes,
            _ => {
                let name = site.blob.as_ref().map_or("", |blob| &blob.name);
                return Err(Error::corrupt(
                    "the frame",
                    at.sp,
                    format!("it returns to {} in {name}, which has no frame", at.pc),
                ));
            }
        };
        let caller =
            Cursor::linked(self.cpu.arch, self.memory(), caller_sp).reading("the frame", at.sp)?;
        Ok(Frame {
            site,
            at,
            caller,
            chunk,
        })
    }

    /// The end of a frame that its method may have extended on entry.
    #[cold]
    fn extended_end(&self, site: &Site, at: Cursor) -> Result<Address> {
        let recorded = self
            .memory()
            .u64(recorded_size(site, at))
            .reading("the frame", at.sp)?;
        let bytes = recorded.wrapping_add(LINKAGE);
        if bytes.wrapping_sub(site.frame_bytes) > extended_frame::MAX_BYTES
            || !bytes.is_multiple_of(FRAME_ALIGNMENT)
        {
            return Err(Error::corrupt(
                "the frame",
                at.sp,
                format!("it gives its size as {bytes} bytes"),
            ));
        }
        Ok(at.unextended_sp + bytes)
    }

    /// An interpreted frame. `running` is given if the frame may have moved on since it saved its bytecode pointer,
    /// and holds the register with the current one, if that is known.
    #[inline]
    fn interpreted(
        &self,
        at: Cursor,
        chunk: Option<Object>,
        running: Option<Address>,
    ) -> Result<Frame<'_>> {
        let (memory, slots) = (self.memory(), &self.cpu.interpreter);
        if at.fp < at.sp || !at.fp.0.is_multiple_of(WORD) {
            return Err(Error::corrupt(
                "the interpreted frame",
                at.sp,
                format!("{} is not its frame pointer", at.fp),
            ));
        }
        let method = memory.pointer(slot(at.fp, slots.method))?;
        let mut bcp = memory.pointer(slot(at.fp, slots.bcp))?;
        if let Some(register) = running
            && self.code.methods.get(method)?.bytecodes.contains(&register)
        {
            bcp = register;
        }
        let site = self.code.bytecode(method, bcp, running.is_some())?;
        let mut caller = Cursor::linked(self.cpu.arch, memory, at.fp + LINKAGE)?;
        caller.unextended_sp = self.frame_pointer_slot(at.fp, slots.sender_sp)?;
        Ok(Frame {
            site,
            at,
            caller,
            chunk,
        })
    }
}
