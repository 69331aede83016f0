//! What HotSpot's generated code does differently on each processor.

use jweft_model::{Error, Result};
use jweft_target::{Address, Arch, Memory, Registers};

use crate::code::{Blob, BlobKind};
use crate::constants::{LINKAGE, WORD};
use crate::frames::Cursor;
use crate::tables::Tables;

/// The most words that code pushes beneath its frame to save registers around a call.
const MAX_PUSHED_WORDS: u64 = 320;

/// The most bytes between a stack pointer and the sender's that an adapter or a method's entry leaves.
const MAX_ARGUMENT_BYTES: u64 = 1 << 20;

/// The fixed slots of an interpreted frame, in words from its frame pointer. Each frame checks them: its method must
/// be one, and its bytecode pointer must lie in that method.
#[derive(Clone, Copy)]
pub struct InterpreterSlots {
    pub sender_sp: i64,
    pub last_sp: i64,
    pub method: i64,
    pub locals: i64,
    pub bcp: i64,
    /// The lowest fixed slot. It points to the innermost monitor, beneath which the operands begin.
    pub monitors: i64,
}

/// The conventions of one VM on one processor.
pub struct Cpu {
    pub arch: Arch,
    pub interpreter: InterpreterSlots,
    /// Where the call stub's frame keeps its `JavaCallWrapper`, in words from the frame pointer.
    pub call_wrapper: i64,
    /// The VM's own number for the frame pointer register.
    pub fp_vm_register: u32,
    /// The DWARF number of the register that holds the interpreter's bytecode pointer.
    pub bcp_register: u16,
}

mod x86 {
    pub const RAX: u16 = 0;
    pub const RBX: u16 = 3;
    pub const R13: u16 = 13;
    /// `mov rsp, [r15 + disp32]`
    pub const LOAD_SP_FROM_THREAD: [u8; 3] = [0x49, 0x8b, 0xa7];
}

impl Cpu {
    pub fn new(arch: Arch, tables: &Tables) -> Result<Self> {
        if arch != Arch::X86_64 {
            return Err(Error::unsupported(
                "jweft can't walk HotSpot's frames on AArch64",
            ));
        }
        // Interpreted frames gained a slot for their class's mirror in JDK 9, as did the code cache its segments.
        let locals = if tables.find_global("CodeCache::_heaps").is_some() {
            -7
        } else {
            -6
        };
        Ok(Self {
            arch,
            interpreter: InterpreterSlots {
                sender_sp: -1,
                last_sp: -2,
                method: -3,
                locals,
                bcp: locals - 1,
                monitors: locals - 2,
            },
            call_wrapper: tables.constant("frame::entry_frame_call_wrapper_offset")?,
            fp_vm_register: 10,
            bcp_register: x86::R13,
        })
    }

    /// The offset of `JavaThread::_cont_entry`, from the code of `Continuation.doYield`, which ends by taking its
    /// stack pointer from there.
    pub fn continuation_entry_offset(&self, code: &[u8]) -> Option<u64> {
        let load = code
            .windows(7)
            .find(|bytes| bytes[..3] == x86::LOAD_SP_FROM_THREAD)?;
        Some(u32::from_le_bytes(load[3..].try_into().ok()?).into())
    }

    /// Whether the instruction before `pc` is a call, as it is before any return address.
    pub fn follows_call(&self, memory: &Memory, pc: Address) -> bool {
        let mut bytes = [0; 5];
        memory.read(pc - 5, &mut bytes).is_ok()
            && matches!(bytes, [0xe8, ..] | [.., 0xff, 0xd0..=0xd7])
    }

    /// Where the caller may be while an interpreted frame is being built or taken down, or arguments adapted. The
    /// sender's stack pointer and the return address are then in registers or on top of the stack.
    pub fn callers_between_frames(
        &self,
        memory: &Memory,
        registers: &Registers,
        at: Cursor,
    ) -> Vec<Cursor> {
        let register = |number| registers.get(number).map(Address);
        let stacked = |words: u64| memory.pointer(at.sp + words * WORD).ok();
        let mut callers = Vec::new();
        for sp in [x86::R13, x86::RBX].into_iter().filter_map(register) {
            if sp - at.sp <= MAX_ARGUMENT_BYTES {
                let returns = [
                    stacked(0),
                    register(x86::RAX),
                    register(x86::R13),
                    stacked(1),
                ];
                callers.extend(
                    returns
                        .into_iter()
                        .flatten()
                        .map(|pc| Cursor::new(pc, sp, at.fp)),
                );
            }
        }
        callers
    }

    /// Where the caller of the code at `at` may be, likeliest first, when nothing records it. `registers` are given
    /// if the thread was interrupted there, and `own_fp` says that the frame pointer may be this code's own.
    pub fn callers(
        &self,
        memory: &Memory,
        blob: &Blob,
        at: Cursor,
        registers: Option<&Registers>,
        own_fp: bool,
    ) -> Vec<Cursor> {
        let linked = |linkage: Address| Cursor::linked(self.arch, memory, linkage + LINKAGE).ok();
        let mut callers = Vec::new();
        if let Some(registers) = registers {
            if blob.kind == BlobKind::Adapter {
                callers = self.callers_between_frames(memory, registers, at);
            }
            let mut next = [0; 3];
            let readable = memory.read(at.pc, &mut next).is_ok();
            let in_prologue = at.pc < blob.frame_complete || blob.nmethod.is_none();
            // A call leaves the stack pointer off its alignment of 16 until the callee pushes the frame pointer.
            if at.sp.0 % 16 != 0 || blob.frame_bytes == 0 && !own_fp {
                callers.extend(
                    memory
                        .pointer(at.sp)
                        .map(|pc| Cursor::new(pc, at.sp + WORD, at.fp)),
                );
            }
            match next {
                _ if !readable => {}
                // pop rbp
                [0x5d, ..] => callers.extend(linked(at.sp)),
                // mov rbp, rsp; sub rsp, n
                [0x48, 0x8b, 0xec] | [0x48, 0x89, 0xe5] | [0x48, 0x81 | 0x83, 0xec]
                    if in_prologue =>
                {
                    callers.extend(linked(at.sp));
                }
                _ => {}
            }
        }
        if blob.nmethod.is_none() && own_fp {
            callers.extend(linked(at.fp));
        }
        if blob.frame_bytes >= LINKAGE {
            // A frame ends on the stack's alignment, whatever has been pushed beneath it.
            let first = Address((at.sp + blob.frame_bytes + WORD).0 & !15);
            let ends = (0..MAX_PUSHED_WORDS / 2).map(|pairs| first + pairs * 2 * WORD);
            let unsaved_fp = registers.is_some()
                && at.pc < blob.frame_complete
                && blob.nmethod.is_some()
                && !own_fp;
            let caller = |end| {
                linked(end - LINKAGE).map(|caller| {
                    if unsaved_fp {
                        Cursor {
                            fp: at.fp,
                            ..caller
                        }
                    } else {
                        caller
                    }
                })
            };
            callers.extend(ends.filter_map(caller));
        }
        callers
    }
}
