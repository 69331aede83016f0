//! Native frames: stepping from one to its caller by `.eh_frame`, and naming them from symbols and DWARF.
//!
//! This crate knows nothing of JVMs, and never guesses from frame pointers: where no table says how to go on, it
//! says so. It depends on `jweft-target` alone.

mod cfi;
mod debug_file;
mod names;
mod tableless;
mod unwinder;

use jweft_target::{Address, Fault, Registers, Signal};

pub use names::Name;
pub use unwinder::Unwinder;

/// One frame of an OS thread.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Where it stopped, or will be returned to.
    pub pc: Address,
    /// Its stack pointer at that place.
    pub sp: Address,
    /// All of its registers that are known.
    pub registers: Registers,
    /// How it was found.
    pub found: Found,
}

impl Frame {
    /// The frame that `registers` describe.
    pub fn new(registers: Registers, found: Found) -> Result<Self, Stop> {
        let (pc, sp) = registers
            .pc()
            .zip(registers.sp())
            .ok_or(Stop::NoRegisters)?;
        Ok(Self {
            pc,
            sp,
            registers,
            found,
        })
    }

    /// Whether `pc` is the next instruction to run, rather than a return address.
    pub fn interrupted(&self) -> bool {
        matches!(self.found, Found::Registers | Found::Signal)
    }

    /// Accepts `caller` if it lies above this frame. Only a frame that was interrupted may take no stack.
    pub fn checked_caller(&self, caller: Self) -> Result<Self, Stop> {
        if caller.sp > self.sp || (caller.sp == self.sp && self.interrupted()) {
            Ok(caller)
        } else {
            Err(Stop::Backwards(self.sp))
        }
    }

    /// An address within the instruction that the frame is at. A return address may lie past the function's end.
    pub fn instruction(&self) -> Address {
        self.pc - u64::from(!self.interrupted())
    }
}

/// How a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// In the thread's registers.
    Registers,
    /// By its callee's unwind table.
    Cfi,
    /// In the registers that the kernel saved for a signal handler.
    Signal,
    /// By the VM, which stepped over its own generated code.
    Vm,
    /// By the return address that a call to a wild pointer left.
    ReturnAddress,
    /// By its callee's last instructions, which only free the frame and return.
    Epilogue,
}

impl Found {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::Cfi => "cfi",
            Self::Signal => "signal",
            Self::Vm => "vm",
            Self::ReturnAddress => "return-address",
            Self::Epilogue => "epilogue",
        }
    }
}

/// What lies beneath a frame.
#[derive(Clone, Debug)]
pub enum Step {
    /// Its caller.
    Caller(Frame),
    /// The frame is the kernel's, between a signal handler and the frame that it interrupted.
    Signal(Option<Signal>, Frame),
    /// Nothing: it is the thread's first.
    Bottom,
}

/// Why the frames beneath one can't be found.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    /// The stack or an unwind table is unreadable.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The target gives no registers for the thread.
    #[error("the thread's registers are unknown")]
    NoRegisters,
    /// No code is at the frame's pc.
    #[error("{0} is not the address of any code, so the stack is damaged")]
    NotCode(Address),
    /// The code is in no module.
    #[error("the code at {0} belongs to no library, so it has no unwind table")]
    NoModule(Address),
    /// The module's table is absent or unusable at that address.
    #[error("cannot unwind {module} at {pc}: {reason}")]
    Table {
        /// The module's file name.
        module: String,
        /// The frame's pc.
        pc: Address,
        /// The cause and the cure.
        reason: String,
    },
    /// A caller's frame would not lie above its callee's.
    #[error("the frame at {0} leads back down the stack, so the stack is damaged")]
    Backwards(Address),
}
