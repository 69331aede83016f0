//! Where a walk starts, and the frames that it yields.

use std::ops::Range;

use jweft_model::{Context, Error, FrameId, Result};
use jweft_target::Address;

use crate::image::Image;
use crate::jit::Site;
use crate::linkage::{GUARD_BYTES, STACK_TAGS};

/// Where a thread's frames are.
#[derive(Clone, Copy)]
pub enum Holder {
    Thread(Address),
    Continuation(Address),
}

/// The interpreter's registers.
#[derive(Clone, Copy)]
pub struct Interpreter {
    pub sp: Address,
    /// A bytecode, or the type of a special frame.
    pub pc: Address,
    /// The method; or, in a special frame, how many bytes of references are pushed on it.
    pub literals: Address,
    pub arg0: Address,
}

/// Entry-local storage: what belongs to one entry into the VM from native code.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// The `J9I2JState`.
    pub i2j: Address,
    /// Where compiled code's registers are saved when it calls the VM.
    pub registers: Address,
    pub older: Address,
    /// An address in the C frame of this entry, if an OS thread runs it.
    pub os_position: Option<Address>,
}

/// The innermost frame.
#[derive(Clone, Copy)]
pub enum Top {
    /// As the VM recorded it.
    Recorded(Interpreter),
    /// The interpreter is running the frame, so there is no telling how high its operands stand.
    Interpreting {
        method: Address,
        arg0: Address,
        pc: Option<Address>,
    },
    /// A compiled frame at a return address.
    Compiled { sp: Address, pc: Address },
    /// A compiled frame stopped at any instruction, perhaps before or after its slots are on the stack.
    Interrupted {
        sp: Address,
        pc: Address,
        framed: bool,
    },
}

/// All that a walk starts from.
#[derive(Clone)]
pub struct Start {
    pub top: Top,
    pub j2i_frame: Address,
    pub decompilations: Address,
    pub entry: Entry,
    pub stack: Range<Address>,
    /// The thread was running, so the top frame may be a little off.
    pub approximate: bool,
    /// The `J9VMThread` that runs these frames now.
    pub thread: Option<Address>,
    /// The `J9VMThread` whose frames these are while it runs a continuation.
    pub displaced_from: Option<Address>,
    /// The `J9VMContinuation` that holds these frames, or that they run in.
    pub continuation: Option<Address>,
}

/// Where the callee of a compiled frame left that frame's registers.
#[derive(Clone, Copy)]
pub enum Spill {
    /// All of them, by number.
    All(Address),
    /// The preserved ones, by number.
    Preserved(Address),
    /// The preserved ones, in the order of a J2I frame.
    J2i(Address),
    /// The callee is compiled, and saved those that it uses.
    Callee,
    Nowhere,
}

/// How much of a compiled frame its maps describe.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It is in a call.
    Calling,
    /// It has its arguments, and no slots of its own yet.
    Entering,
    Interrupted,
}

/// What a frame is.
pub enum Body<'a> {
    /// `entering` before the method has its monitor or its stack: then only its arguments are set.
    Bytecode {
        method: Address,
        bci: Option<u32>,
        header: Address,
        entering: bool,
    },
    /// A native method's or the VM's own. `method`, if any, has its arguments here.
    Special {
        role: Role,
        method: Option<Address>,
        flags: u64,
        pushed: Range<Address>,
    },
    Compiled {
        site: &'a Site,
        pc: Address,
        spill: Spill,
        stage: Stage,
    },
}

/// The kinds of special frame that differ in more than their name.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A call of native code, which may hold local references.
    Jni,
    /// A call from native code.
    CallIn,
    Other,
}

/// One frame on the stack.
pub struct Frame<'a> {
    /// What a stack trace shows: several lines where methods are inlined.
    pub ids: &'a [FrameId],
    pub sp: Address,
    /// The last word of its header, or its return address.
    pub bp: Address,
    /// Its first argument. The others, and the locals, lie below.
    pub arg0: Address,
    pub os_position: Option<Address>,
    pub body: Body<'a>,
}

impl Image {
    /// The entry-local storage at `address`, on an OS thread's stack.
    pub fn entry(&self, address: Address) -> Result<Entry> {
        let fields = &self.layout.entry;
        if address.is_null() {
            return Ok(Entry::default());
        }
        let read = |member| {
            self.pointer(address + member)
                .reading("the entry-local storage", address)
        };
        let registers = read(fields.registers)?;
        Ok(Entry {
            i2j: address + fields.i2j,
            registers,
            older: read(fields.older)?,
            os_position: registers.non_null(),
        })
    }

    /// The slots of a `J9JavaStack`. They follow it, after the guard page if there is one.
    pub fn stack(&self, stack: Address) -> Result<Range<Address>> {
        let guard = if self.options.guard_pages {
            GUARD_BYTES
        } else {
            0
        };
        let slots =
            stack + self.layout.stack.size + guard..self.pointer(stack + self.layout.stack.end)?;
        if slots.end - slots.start > u64::from(u32::MAX) {
            return Err(Error::corrupt(
                "the Java stack",
                stack,
                format!("it claims to end at {}", slots.end),
            ));
        }
        Ok(slots)
    }

    /// A saved address within a stack, without its tags.
    #[inline]
    pub fn stack_address(&self, slot: Address) -> Result<Address> {
        Ok(Address(self.word(slot)? & !STACK_TAGS))
    }
}
