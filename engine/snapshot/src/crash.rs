//! The fault that ended a process.

use jweft_model::{Identity, Thread};
use jweft_target::{Address, Registers, Signal};

/// Why a core was written, when the process itself was the cause.
pub struct Crash {
    /// The first signal, not the abort by which the JVM's handler ends.
    pub signal: Signal,
    /// What the VM said, if it ended itself on an error. Untrusted text.
    pub message: Option<String>,
    /// The OS thread that took it, as the VM knows it.
    pub os_tid: u32,
    /// Where it was raised.
    pub frame: NativeFrame,
    /// The virtual thread if one was mounted, or else the platform thread, with its stack.
    pub thread: Option<Thread>,
    /// The registers at the instruction that faulted. An abort has none that matter.
    pub registers: Option<Registers>,
    /// What the generated code is that `frame` is in.
    pub code: Option<Identity>,
    /// What is at the address that the instruction touched.
    pub touched: Option<Identity>,
    /// Whether the thread had used up its stack.
    pub is_stack_overflow: bool,
}

impl Crash {
    /// Whether the VM ended itself for want of memory, which the thread that was allocating need not have used up.
    pub fn is_out_of_memory(&self) -> bool {
        self.message
            .as_ref()
            .is_some_and(|it| it.starts_with("OutOfMemory"))
    }
}

/// A frame of code that is not Java.
#[derive(Clone)]
pub struct NativeFrame {
    /// Its program counter or return address.
    pub pc: Address,
    /// An address within the instruction that the frame is at.
    pub instruction: Address,
    /// Demangled. Without a module, the VM's name for code that it generated.
    pub symbol: Option<String>,
    /// From the symbol's start; without a symbol, from the module's base, as `addr2line` takes it.
    pub offset: Option<u64>,
    /// The executable or library.
    pub module: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// Whether the compiler inlined it into the next frame.
    pub inlined: bool,
    /// How the unwinder came to it.
    pub found: jweft_unwind::Found,
}
