//! What HotSpot's generated code does differently on each processor.

mod aarch64;
mod x86_64;

use jweft_model::Result;
use jweft_target::{Address, Arch, Memory, Registers};

use crate::code::Blob;
use crate::cursor::Cursor;
use crate::tables::Tables;

/// The most words that code pushes beneath its frame to save registers around a call.
const MAX_PUSHED_WORDS: u64 = 320;

/// The most bytes between a stack pointer and the sender's that an adapter or a method's entry leaves.
pub const MAX_ARGUMENT_BYTES: u64 = 1 << 20;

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
    /// Where a static native method's frame keeps the class that it passes. That is checked to be an object.
    pub class_handle: i64,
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
    /// The interpreter has a register of its own for the operands. The stack pointer goes beneath their room once a
    /// frame is whole, and says nothing of whether the frame is making a call.
    pub operands_apart: bool,
    /// Where the interpreter takes all of a frame's fixed slots before it fills them: the DWARF number of the
    /// register that holds the sender's stack pointer meanwhile.
    pub late_sender_sp: Option<u16>,
    pub instructions: &'static dyn Instructions,
}

impl Cpu {
    pub fn new(arch: Arch, tables: &Tables) -> Result<Self> {
        let cpu = match arch {
            Arch::X86_64 => x86_64::cpu(tables),
            Arch::Aarch64 => aarch64::cpu(tables),
        }?;
        tables.check_constants(&[
            (
                "frame::interpreter_frame_sender_sp_offset",
                cpu.interpreter.sender_sp,
            ),
            (
                "frame::interpreter_frame_last_sp_offset",
                cpu.interpreter.last_sp,
            ),
        ])?;
        Ok(cpu)
    }
}

/// What a walk must know of a processor's instructions.
pub trait Instructions {
    /// The offset of `JavaThread::_cont_entry`, from the code of `Continuation.enterSpecial`, which loads the outer
    /// entry from there and then stores its own stack pointer in its place.
    fn continuation_entry_offset(&self, code: &[u8]) -> Option<u64>;

    /// Whether the instruction before `pc` is a call, as it is before any return address.
    fn follows_call(&self, memory: &Memory, pc: Address) -> bool;

    /// Where the caller may be while an interpreted frame is being built or taken down, or arguments adapted. The
    /// sender's stack pointer and the return address are then in registers or on top of the stack.
    fn callers_between_frames(
        &self,
        memory: &Memory,
        blob: &Blob,
        registers: &Registers,
        at: Cursor,
    ) -> Vec<Cursor>;

    /// Where the caller of the code at `at` may be, likeliest first, when nothing records it. `registers` are given
    /// if the thread was interrupted there, and `own_fp` says that the frame pointer may be this code's own.
    fn callers(
        &self,
        memory: &Memory,
        blob: &Blob,
        at: Cursor,
        registers: Option<&Registers>,
        own_fp: bool,
    ) -> Vec<Cursor>;
}
