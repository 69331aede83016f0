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
use crate::cursor::Cursor;
use crate::tables::Tables;
use ahead::Event;
use machine::{LOAD_FROM_THREAD, Machine, OFFSET_BITS};

/// The register through which the interpreter goes from one bytecode to the next.
const DISPATCH: u32 = 9;
/// The caller's stack pointer, on the way into an interpreted method.
const SENDER_SP: u32 = 19;
const BCP: u16 = 22;
/// `str x8, [x28, #offset]`
const STORE_IN_THREAD: u32 = 0xf900_0388;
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
            class_handle: 3,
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

#[cfg(test)]
mod tests {
    use jweft_target::synthetic::Synthetic;

    use super::*;

    const CODE: Address = Address(0x1_0000);
    const TOP: Address = Address(0x2_0800);
    const RETURN: u64 = 0x3_0000;
    const SIGNED: u64 = 0x5a << 48 | RETURN;
    const CALLERS_FP: u64 = 0x2_0900;

    /// A stub's instructions, each with the depth of the stack and the link register before it.
    const STUB: [(u32, u64, u64); 15] = [
        (0xd503_231f, 0, RETURN),  // paciaz
        (0xa9bf_7bfd, 0, SIGNED),  // stp x29, x30, [sp, #-16]!
        (0x9100_03fd, 16, SIGNED), // mov x29, sp
        (0xd100_83ff, 16, SIGNED), // sub sp, sp, #32
        (0x9280_03e8, 48, SIGNED), // mov x8, #-32
        (0x0c88_2fe0, 48, SIGNED), // st1 {v0.1d-v3.1d}, [sp], x8
        (0xd280_00be, 80, SIGNED), // 1: mov x30, #5
        (0xf100_0421, 80, 5),      // subs x1, x1, #1
        (0x5400_0040, 80, 5),      // b.eq 2f
        (0x17ff_fffd, 80, 5),      // b 1b
        (0x0cdf_2fe0, 80, 5),      // 2: ld1 {v0.1d-v3.1d}, [sp], #32
        (0x9100_83ff, 48, 5),      // add sp, sp, #32
        (0xa8c1_7bfd, 16, 5),      // ldp x29, x30, [sp], #16
        (0xd503_239f, 0, SIGNED),  // autiaz
        (0xd65f_03c0, 0, RETURN),  // ret
    ];

    #[test]
    fn a_synthetic_stub_has_one_caller_at_every_instruction() {
        let code: Vec<u8> = STUB.iter().flat_map(|it| it.0.to_le_bytes()).collect();
        let blob = Blob {
            address: Address::NULL,
            name: "stub".into(),
            kind: BlobKind::Other,
            code: CODE..CODE + code.len() as u64,
            frame_bytes: 0,
            frame_complete: CODE,
            oop_maps: Address::NULL,
            nmethod: None,
        };
        for (index, (_, depth, link)) in (0..).zip(STUB) {
            // Until the stub saves its linkage, an earlier call's lies there.
            let linkage = if depth == 0 {
                [1, 2]
            } else {
                [CALLERS_FP, SIGNED]
            };
            let process = Synthetic::new(Arch::Aarch64)
                .write(CODE, &code)
                .words(TOP - LINKAGE, &linkage)
                .process();
            let fp = if depth == 0 { CALLERS_FP } else { 3 };
            let at = Cursor::new(CODE + index * 4, TOP - depth, Address(fp));
            let mut registers = Registers::new(Arch::Aarch64);
            for (number, value) in [(8, -32i64 as u64), (29, fp), (30, link), (31, at.sp.0)] {
                registers.set(number, value);
            }
            assert_eq!(
                Aarch64.callers(process.memory(), &blob, at, Some(&registers), false),
                [Cursor::new(Address(RETURN), TOP, Address(CALLERS_FP))],
                "at instruction {index}"
            );
        }
    }
}
