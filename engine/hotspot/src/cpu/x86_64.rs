//! HotSpot's generated code on x86-64.

use jweft_model::Result;
use jweft_target::{Address, Arch, Memory, Registers};

use super::{Cpu, Instructions, InterpreterSlots, MAX_ARGUMENT_BYTES, MAX_PUSHED_WORDS};
use crate::code::{Blob, BlobKind};
use crate::constants::{LINKAGE, WORD};
use crate::cursor::Cursor;
use crate::tables::Tables;

const RAX: u16 = 0;
const RBX: u16 = 3;
const R13: u16 = 13;
/// `mov rax, [r15 + disp32]`
const LOAD_FROM_THREAD: [u8; 3] = [0x49, 0x8b, 0x87];
/// `mov [r15 + disp32], rsp`
const STORE_SP_IN_THREAD: [u8; 3] = [0x49, 0x89, 0xa7];

pub fn cpu(tables: &Tables) -> Result<Cpu> {
    // Interpreted frames gained a slot for their class's mirror in JDK 9, as did the code cache its segments.
    let locals = if tables.find_global("CodeCache::_heaps").is_some() {
        -7
    } else {
        -6
    };
    Ok(Cpu {
        arch: Arch::X86_64,
        interpreter: InterpreterSlots {
            sender_sp: -1,
            last_sp: -2,
            method: -3,
            locals,
            bcp: locals - 1,
            monitors: locals - 2,
            class_handle: 2,
        },
        call_wrapper: tables.constant("frame::entry_frame_call_wrapper_offset")?,
        fp_vm_register: 10,
        bcp_register: R13,
        operands_apart: false,
        late_sender_sp: None,
        instructions: &X86,
    })
}

struct X86;

impl Instructions for X86 {
    fn continuation_entry_offset(&self, code: &[u8]) -> Option<u64> {
        // The store of the old entry in the new one lies between the two.
        code.windows(19).find_map(|bytes| {
            let (load, rest) = bytes.split_at(7);
            let field = load.strip_prefix(&LOAD_FROM_THREAD)?;
            rest.windows(7)
                .find(|store| store.strip_prefix(&STORE_SP_IN_THREAD) == Some(field))?;
            Some(u32::from_le_bytes(field.try_into().ok()?).into())
        })
    }

    fn follows_call(&self, memory: &Memory, pc: Address) -> bool {
        let mut bytes = [0; 5];
        memory.read(pc - 5, &mut bytes).is_ok()
            && matches!(bytes, [0xe8, ..] | [.., 0xff, 0xd0..=0xd7])
    }

    fn callers_between_frames(
        &self,
        memory: &Memory,
        _blob: &Blob,
        registers: &Registers,
        at: Cursor,
    ) -> Vec<Cursor> {
        let register = |number| registers.get(number).map(Address);
        let stacked = |words: u64| memory.pointer(at.sp + words * WORD).ok();
        let mut callers = Vec::new();
        for sp in [R13, RBX].into_iter().filter_map(register) {
            if sp - at.sp <= MAX_ARGUMENT_BYTES {
                let returns = [stacked(0), register(RAX), register(R13), stacked(1)];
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

    fn callers(
        &self,
        memory: &Memory,
        blob: &Blob,
        at: Cursor,
        registers: Option<&Registers>,
        own_fp: bool,
    ) -> Vec<Cursor> {
        let linked =
            |linkage: Address| Cursor::linked(Arch::X86_64, memory, linkage + LINKAGE).ok();
        let mut callers = Vec::new();
        if let Some(registers) = registers {
            if blob.kind == BlobKind::Adapter {
                callers = self.callers_between_frames(memory, blob, registers, at);
            }
            let mut next = [0; 3];
            let readable = memory.read(at.pc, &mut next).is_ok();
            let in_prologue = at.pc < blob.frame_complete || blob.nmethod.is_none();
            // A call leaves the stack pointer off its alignment of 16 until the callee pushes the frame pointer.
            if !at.sp.0.is_multiple_of(16) || blob.frame_bytes == 0 && !own_fp {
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
