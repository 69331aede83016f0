//! One stack in detail: where each frame lies, and what it holds.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use jweft_target::Address;

use crate::{End, FrameId, Value};

/// How much of each frame to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// No slots.
    Frames,
    /// The monitors that each frame has entered, one that `Object.wait` gave up included; not one that it waits to enter.
    Monitors,
    /// Every slot.
    Slots,
}

/// A stack, frame by frame. Its frames are those of the thread's interned stack, in the same order.
#[derive(Clone, Debug)]
pub struct Walk {
    /// Innermost first, hidden ones included.
    pub activations: Vec<Activation>,
    /// Why it ends.
    pub end: End,
}

/// One frame of one stack.
#[derive(Clone, Debug)]
pub struct Activation {
    /// What a stack trace shows of it.
    pub frame: FrameId,
    /// The index of its bytecode.
    pub bci: Option<u32>,
    /// Its place in generated code.
    pub pc: Option<Address>,
    /// The memory that it takes, wherever that is. Inlined frames share their compiled frame's.
    pub extent: Option<Range<Address>>,
    /// Its place among the frames of the OS thread: an address within the OS frame that runs it. It never falls
    /// from one activation to the next. Frames kept elsewhere (frozen behind a return barrier, or on a separate
    /// Java stack) take that of the OS frame that stands for them. `None` when no OS thread runs the stack.
    pub os_position: Option<Address>,
    /// As [`Detail`] asked.
    pub slots: Vec<Slot>,
}

/// The kinds of [`Slot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SlotKind {
    /// An argument or a local variable.
    Local,
    /// An entry of the operand stack.
    Operand,
    /// A monitor that the frame holds.
    Monitor,
    /// A register that is saved for the frame.
    Register,
    /// A JNI local reference of a native method.
    JniLocal,
}

impl SlotKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Operand => "operand",
            Self::Monitor => "monitor",
            Self::Register => "register",
            Self::JniLocal => "jni-local",
        }
    }
}

/// Where a slot's value lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// At this address.
    Memory(Address),
    /// In this register of the OS thread.
    Register(&'static str),
    /// Nowhere that can be pointed at, like a constant that the compiler folded.
    Nowhere,
}

/// A value that a frame holds. A `long` or `double` is one slot.
#[derive(Clone, Debug)]
pub struct Slot {
    /// What it is to the frame.
    pub kind: SlotKind,
    /// Its number among the slots of its kind; for a local, the bytecode's.
    pub index: u32,
    /// From the class's local variable table, or the register's.
    pub name: Option<Rc<str>>,
    /// The declared type, as source code spells it.
    pub type_name: Option<Rc<str>>,
    /// The value, or why there is none.
    pub value: Result<Value, Cow<'static, str>>,
    /// Where it was read.
    pub location: Location,
    /// The frame holds an older address, which the collector has yet to fix; `value` is the current one.
    pub stale: bool,
    /// There should be a value, and it is unreadable or no object. One that is merely dead is not damaged.
    pub damaged: bool,
    /// The parts of an object that the compiler took apart, which has no `value`.
    pub unallocated: Option<Rc<Unallocated>>,
}

/// An object or an array that exists only as its fields or elements, in a compiled frame.
#[derive(Debug)]
pub struct Unallocated {
    /// As `Class.getName()` gives it.
    pub class: Rc<str>,
    /// Fields have names, and elements don't.
    pub members: Vec<Slot>,
}

impl Slot {
    /// A slot without name or declared type.
    pub fn new(
        kind: SlotKind,
        index: u32,
        value: Result<Value, Cow<'static, str>>,
        location: Location,
    ) -> Self {
        Self {
            kind,
            index,
            name: None,
            type_name: None,
            value,
            location,
            stale: false,
            damaged: false,
            unallocated: None,
        }
    }

    /// A slot that should have a value, so that a failure to read it is damage.
    pub fn read(
        kind: SlotKind,
        index: u32,
        value: crate::Result<Value>,
        location: Location,
    ) -> Self {
        Self {
            damaged: value.is_err(),
            ..Self::new(
                kind,
                index,
                value.map_err(|error| error.to_string().into()),
                location,
            )
        }
    }
}
