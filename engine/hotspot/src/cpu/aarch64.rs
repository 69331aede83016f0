//! HotSpot's generated code on AArch64.
//!
//! A call leaves its return address in a register, which compiled code also uses for other things, and an old value
//! there looks as good as the true one. So the caller is found by reading ahead to where the code returns.

mod ahead;
mod machine;

use jweft_model::{Error, Result};
use jweft_target::{Address, Arch, Memory, Registers};

use super::{Cpu, Instructions, InterpreterSlots, MAX_ARGUMENT_BYTES};
use crate::code::{Blob, BlobKind};
use crate::constants::LINKAGE;
use crate::frames::Cursor;
use crate::tables::Tables;
use ahead::Event;
use machine::Machine;

/// The register through which the interpreter goes from one bytecode to the next.
const DISPATCH: u32 = 9;
/// The caller's stack pointer, on the way into an interpreted method.
const SENDER_SP: u32 = 19;
const BCP: u16 = 22;
/// `ldr x8, [x28, #offset]`, where x28 is the thread.
const LOAD_FROM_THREAD: u32 = 0xf940_0388;
/// `str x8, [x28, #offset]`
const STORE_IN_THREAD: u32 = 0xf900_0388;
/// The offset in those two, in words.
const OFFSET_BITS: u32 = 0xfff << 10;
/// `mov x8, sp`
const COPY_SP: u32 = 0x9100_03e8;

pub fn cpu(tables: &Tables) -> Result<Cpu> {
    // The interpreter's registers and its use of the stack pointer changed when it learnt to freeze frames.
    if tables.find_field("JavaThread::_vthread").is_none() {
        return Err(Error::unsupported(
            "on AArch64, jweft reads HotSpot 21 and later; use jhsdb for this JVM",
        ));
    }
    Ok(Cpu {
        arch: Arch::Aarch64,
        interpreter: InterpreterSlots {
            sender_sp: -1,
            last_sp: -2,
            method: -3,
            locals: -8,
            bcp: -9,
            monitors: -10,
        },
        call_wrapper: -8,
        fp_vm_register: 58,
        bcp_register: BCP,
        operands_apart: true,
        late_sender_sp: Some(SENDER_SP as u16),
        instructions: &Aarch64,
    })
}

struct Aarch64;

impl Instructions for Aarch64 {
    fn continuation_entry_offset(&self, code: &[u8]) -> Option<u64> {
        // The store of the old entry in the new one comes second.
        code.as_chunks().0.windows(4).find_map(|words| {
            let [load, copy, store] = [0, 2, 3].map(|index| u32::from_le_bytes(words[index]));
            let offset = load & OFFSET_BITS;
            ([load, copy, store] == [LOAD_FROM_THREAD | offset, COPY_SP, STORE_IN_THREAD | offset])
                .then_some(u64::from(offset >> 10) * 8)
        })
    }

    fn follows_call(&self, memory: &Memory, pc: Address) -> bool {
        memory.u32(pc - 4).is_ok_and(machine::is_call)
    }

    fn callers_between_frames(
        &self,
        memory: &Memory,
        interpreter: &Blob,
        registers: &Registers,
        at: Cursor,
    ) -> Vec<Cursor> {
        let start = Machine::new(memory, at, Some(registers));
        let caller = ahead::search(start, &interpreter.code, |event, machine| match event {
            Event::Link => Some(sender(machine)),
            // The frame that goes on is the one at the frame pointer, if this code has just been returned to.
            Event::Indirect(DISPATCH) => Some(
                machine
                    .caller()
                    .filter(|caller| interpreter.code.contains(&caller.pc)),
            ),
            Event::Return | Event::Jump | Event::Indirect(_) => machine.caller().map(Some),
            Event::Call | Event::DeadEnd => None,
        });
        caller.flatten().into_iter().collect()
    }

    fn callers(
        &self,
        memory: &Memory,
        blob: &Blob,
        at: Cursor,
        registers: Option<&Registers>,
        _own_fp: bool,
    ) -> Vec<Cursor> {
        Vec::from_iter(caller_ahead(Machine::new(memory, at, registers), blob))
    }
}

/// The frame that the code in `blob` will return to, or leave to other code to return to.
fn caller_ahead(start: Machine<'_>, blob: &Blob) -> Option<Cursor> {
    let (in_prologue, sp) = (start.pc < blob.frame_complete, start.sp()?);
    let has_frame = blob.frame_bytes >= LINKAGE;
    let is_method = blob.nmethod.is_some() && has_frame;
    // For code that never returns: at its calls and loops, the highest stack pointer is the frame's own.
    let mut by_size: Option<Cursor> = None;
    let caller = ahead::search(start, &blob.code, |event, machine| {
        let caller = match event {
            Event::Link => return None,
            Event::Call | Event::DeadEnd => None,
            // A switch, or a call on its way to a distant callee.
            Event::Indirect(_) if is_method => None,
            Event::Indirect(_) if blob.kind == BlobKind::Adapter => sender(machine),
            // An exception handler leaves with the frame in place, and an address of its own method in hand.
            Event::Jump if is_method => machine.caller().filter(|caller| {
                !blob.code.contains(&caller.pc) || in_prologue || caller.sp >= sp + blob.frame_bytes
            }),
            // So does a stub that hands its frame on to another.
            Event::Jump | Event::Indirect(_) if has_frame => {
                return machine.caller().filter(|it| !blob.code.contains(&it.pc));
            }
            Event::Return | Event::Jump | Event::Indirect(_) => machine.caller(),
        };
        if caller.is_none() && has_frame && machine.pc >= blob.frame_complete {
            let found = by_size.into_iter().chain(machine.linked(blob.frame_bytes));
            by_size = found.max_by_key(|caller| caller.sp);
        }
        caller
    });
    caller.or(by_size)
}

/// The caller of code that is on its way into or out of the interpreter, and has moved the stack pointer for that.
fn sender(machine: &Machine<'_>) -> Option<Cursor> {
    let (caller, sp) = (machine.caller()?, machine.register(SENDER_SP)?);
    (sp.abs_diff(caller.sp.0) <= MAX_ARGUMENT_BYTES)
        .then(|| Cursor::new(caller.pc, caller.sp.max(Address(sp)), caller.fp))
}
