//! The facts that no blob gives: the fixed start of `J9RAS`, and the JIT's conventions on x86-64.
//!
//! `conventions` checks those that a blob repeats. The walker checks what it derives from the rest: each return
//! address must lie in compiled code or in the table of returns to the interpreter, and each walk must end at the end
//! of its stack. docs/openj9.md lists them all.

/// Bytes in a slot of a Java stack.
pub const SLOT: u64 = 8;
/// The low bits of a saved stack address hold flags.
pub const STACK_TAGS: u64 = 3;

/// What `-XX:+GuardPageOnJavaStack` puts before a stack's slots: a page, and another that leaves room to align it.
pub const GUARD_BYTES: u64 = 2 * 4096;

/// How `J9RAS` begins. It has to be read before the blob is known.
pub const RAS_EYECATCHER: &[u8; 16] = b"J9VMRAS\0\x55\xaa\x55\xaa\x55\xaa\x55\xaa";
/// `offsetof(J9RAS, ddrData)`.
pub const RAS_BLOB: u64 = 24;
/// The first word of a `J9Class`.
pub const CLASS_EYECATCHER: u64 = 0x9966_9966;
/// With the address of the `J9JavaVM`, the salt of identity hash codes where the heap has none of its own.
pub const DEFAULT_SALT: u32 = 1_421_595_292;
/// `callInReturnPC` is an invocation of this many bytes, and the pc is past it once the callee has returned.
pub const CALL_IN_LENGTH: u64 = 3;

/// The general registers, by the JIT's numbers.
pub const REGISTERS: [&str; 16] = [
    "rax", "rbx", "rcx", "rdx", "rdi", "rsi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];
/// The registers that a compiled method preserves, in the order in which a J2I frame stores them.
pub const PRESERVED: [usize; 8] = [1, 15, 14, 13, 12, 11, 10, 9];

/// The vector registers in which compiled code passes floating-point arguments.
pub const FLOAT_ARGUMENT_REGISTERS: u64 = 8;

/// Slots between a resolve frame and the compiled frame that it serves, by what is being resolved.
pub mod glue {
    /// The general registers in which compiled code passes arguments.
    pub const ARGUMENT_REGISTERS: u64 = 4;
    /// A field or constant: the vector registers, the general ones, and three more.
    pub const DATA: u64 = 35;
    /// Where the general registers begin among those.
    pub const DATA_REGISTERS: u64 = 16;
    /// A static or special method.
    pub const DIRECT_CALL: u64 = 1;
    /// A virtual or interface method: the argument registers and two more.
    pub const INDIRECT_CALL: u64 = ARGUMENT_REGISTERS + 2;
    /// A recompilation: the argument registers and nine more.
    pub const RECOMPILATION: u64 = ARGUMENT_REGISTERS + 9;
}

/// A code cache's index has one bucket for this many bytes of code.
pub const BUCKET_BYTES: u64 = 512;
/// The JIT's levels of optimisation, by their numbers.
pub const OPTIMISATION_LEVELS: [&str; 6] = ["noOpt", "cold", "warm", "hot", "veryHot", "scorching"];
/// `ret`.
pub const RETURN: u8 = 0xc3;

/// The instruction with which a prologue makes a frame of `bytes`: `sub rsp, bytes`.
pub fn frame_allocation(bytes: u64) -> Vec<u8> {
    match i8::try_from(bytes) {
        Ok(short) => vec![0x48, 0x83, 0xec, short as u8],
        Err(_) => [[0x48, 0x81, 0xec].as_slice(), &(bytes as u32).to_le_bytes()].concat(),
    }
}

/// The interpreter's entry frame on the C stack, relative to the JIT's register save area within it.
pub mod entry_frame {
    /// Bytes down to the frame's stack pointer.
    pub const SP: u64 = 16;
    /// Bytes down to the word that holds its frame pointer.
    pub const FP: u64 = 8;
    /// No such frame is larger.
    pub const LARGEST: u64 = 8192;
    /// The caller's registers, pushed in this order below the frame pointer.
    pub const PUSHED: [&str; 5] = ["rbx", "r12", "r13", "r14", "r15"];
    /// The register in which `swapStacksAndRunHandler` keeps its place on the Java stack.
    pub const LEFT_STACK: &str = "r12";
}

/// `TR_ByteCodeInfo`: a place in the bytecodes of a compiled method, or of one inlined into it.
#[derive(Clone, Copy)]
pub struct Position(pub u32);

impl Position {
    /// In a map: it is the position alone, and the stack map before it still holds.
    pub fn is_bare(self) -> bool {
        self.0 & 1 != 0
    }

    /// In a call site: a mask of the slots with the inlined method's monitors follows.
    pub fn has_monitors(self) -> bool {
        self.0 & 2 != 0
    }

    /// The index of the call site that inlined the method, unless that is the outermost.
    pub fn call_site(self) -> Option<u64> {
        u64::try_from((self.0 << 17) as i32 >> 19).ok()
    }

    /// The bytecode's index.
    pub fn bci(self) -> Option<u32> {
        u32::try_from(self.0 as i32 >> 15).ok()
    }
}
