//! Frames that no table describes: the kernel's signal frames, generated thunks, and calls to wild pointers.

use jweft_target::{Address, Arch, Memory, Registers, Signal};

use crate::{Found, Frame, Step, Stop};

/// Whether `pc` is at the two instructions that call `rt_sigreturn`. Not every C library marks them in its table.
pub(crate) fn is_trampoline(arch: Arch, memory: &Memory, pc: Address) -> bool {
    match arch {
        Arch::X86_64 => memory.array(pc) == Ok([0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05]),
        Arch::Aarch64 => memory.u64(pc) == Ok(0xd400_0001_d280_1168),
    }
}

/// Reads the `rt_sigframe` at the stack pointer of a trampoline's frame.
pub(crate) fn interrupted(arch: Arch, memory: &Memory, sp: Address) -> Result<Step, Stop> {
    let (siginfo, registers) = match arch {
        Arch::X86_64 => {
            let order = (8..=15).chain([5, 4, 6, 3, 1, 0, 2, 7, 16]);
            (
                sp + 304,
                Registers::from_words(arch, order, &memory.array::<{ 17 * 8 }>(sp + 40)?),
            )
        }
        Arch::Aarch64 => (
            sp,
            Registers::from_words(arch, 0..=32, &memory.array::<{ 33 * 8 }>(sp + 312)?),
        ),
    };
    let signal = Signal::from_siginfo(&memory.array::<{ Signal::SIGINFO_PREFIX }>(siginfo)?);
    Ok(Step::Signal(signal, Frame::new(registers, Found::Signal)?))
}

/// The caller of generated code whose next instructions are `add rsp, N; ret`, as in OpenJ9's thunks for upcalls.
pub(crate) fn thunk_caller(memory: &Memory, frame: &Frame) -> Option<Frame> {
    let size = match (frame.registers.arch(), memory.array::<8>(frame.pc).ok()?) {
        (Arch::X86_64, [0x48, 0x83, 0xc4, size @ ..0x80, 0xc3, ..]) => u32::from(size),
        (Arch::X86_64, [0x48, 0x81, 0xc4, low, middle, high, 0, 0xc3]) => {
            u32::from_le_bytes([low, middle, high, 0])
        }
        _ => return None,
    };
    let slot = frame.sp + u64::from(size);
    let mut registers = frame.registers.clone();
    registers.set_pc(memory.pointer(slot).ok()?);
    registers.set_sp(slot + 8);
    Frame::new(registers, Found::Epilogue).ok()
}

/// The caller of a frame that has run no instruction, if its return address does follow a call.
pub(crate) fn wild_caller(memory: &Memory, frame: &Frame) -> Option<Frame> {
    let mut registers = frame.registers.clone();
    let (pc, follows_call) = match registers.arch() {
        Arch::X86_64 => {
            let pc = memory.pointer(frame.sp).ok()?;
            let code = memory.array::<7>(pc - 7).ok()?;
            registers.set_sp(frame.sp + 8);
            // `call rel32`, or `call r/m64` in any of its lengths.
            (
                pc,
                code[2] == 0xe8
                    || [0, 1, 3, 4, 5]
                        .iter()
                        .any(|&at| code[at] == 0xff && code[at + 1] & 0x38 == 0x10),
            )
        }
        Arch::Aarch64 => {
            // After a return to a smashed address the link register holds that address, and no call precedes it.
            let pc = registers.link()?;
            let instruction = memory.u32(pc - 4).ok()?;
            (
                pc,
                instruction >> 26 == 0b10_0101 || instruction & 0xfeff_f000 == 0xd63f_0000,
            )
        }
    };
    registers.set_pc(pc);
    Frame::new(registers, Found::ReturnAddress)
        .ok()
        .filter(|_| follows_call)
}
