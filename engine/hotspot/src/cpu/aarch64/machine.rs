//! As much of an AArch64 processor as it takes to follow the stack pointer and the saved registers.
//!
//! Whatever else an instruction computes becomes unknown. Stores are only remembered here.

use std::rc::Rc;

use jweft_target::{Address, Arch, Memory, Registers};

use crate::constants::{LINKAGE, WORD};
use crate::cursor::Cursor;

const FP: u32 = 29;
const LR: u32 = 30;
/// The stack pointer in some operands, and zero in the rest.
const SP: u32 = 31;
/// A C function may change the registers up to this one.
const LAST_SCRATCH: u32 = 18;
/// `ldr x8, [x28, #offset]`, where x28 is the thread.
pub const LOAD_FROM_THREAD: u32 = 0xf940_0388;
/// The offset in that load and in a store like it, in words.
pub const OFFSET_BITS: u32 = 0xfff << 10;

/// Where an instruction goes on.
#[derive(Clone, Copy)]
pub enum Flow {
    Next,
    /// To the next, with the frame pointer at a new interpreted frame.
    Link,
    Call,
    Goto(Address),
    /// There, or to the next.
    Either(Address),
    /// To a fixed place that is beyond a branch's reach.
    Far,
    Indirect(u32),
    Return,
    Stop,
}

/// A word that has been stored, and those before it.
struct Store {
    address: u64,
    value: Option<u64>,
    earlier: Option<Rc<Store>>,
}

#[derive(Clone)]
pub struct Machine<'a> {
    pub pc: Address,
    memory: &'a Memory,
    registers: [Option<u64>; 32],
    stores: Option<Rc<Store>>,
}

/// `bl` or `blr`.
pub fn is_call(word: u32) -> bool {
    word >> 26 == 0b10_0101 || word & 0xffff_fc1f == 0xd63f_0000
}

fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

fn signed(word: u32, low: u32, count: u32) -> i64 {
    i64::from((word << (32 - low - count)) as i32 >> (32 - count))
}

impl<'a> Machine<'a> {
    /// Without `registers`, only what `at` gives is known.
    pub fn new(memory: &'a Memory, at: Cursor, registers: Option<&Registers>) -> Self {
        let mut values = [None; 32];
        (values[FP as usize], values[SP as usize]) = (Some(at.fp.0), Some(at.sp.0));
        if let Some(registers) = registers {
            values = std::array::from_fn(|number| registers.get(number as u16));
        }
        Self {
            pc: at.pc,
            memory,
            registers: values,
            stores: None,
        }
    }

    pub fn register(&self, number: u32) -> Option<u64> {
        self.registers[number as usize]
    }

    pub fn sp(&self) -> Option<Address> {
        self.register(SP).map(Address)
    }

    /// The frame that a return would go to now.
    pub fn caller(&self) -> Option<Cursor> {
        cursor(self.register(LR)?, self.register(SP)?, self.register(FP))
    }

    /// The caller of a whole frame of this size at the stack pointer.
    pub fn linked(&self, frame_bytes: u64) -> Option<Cursor> {
        let sp = Address(self.register(SP)?) + frame_bytes;
        cursor(self.load((sp - WORD).0)?, sp.0, self.load((sp - LINKAGE).0))
    }

    pub fn flow(&self) -> Flow {
        let Ok(word) = self.memory.u32(self.pc) else {
            return Flow::Stop;
        };
        let target = |low, count| self.pc.offset(signed(word, low, count) * 4);
        // `adrp`, `add`, `br`
        let is_far = || {
            let earlier = self.memory.u32(self.pc - 8);
            earlier.is_ok_and(|it| it & 0x9f00_001f == 0x9000_0000 | bits(word, 5, 5))
        };
        match word {
            0xd65f_03c0 => Flow::Return,
            // `add x29, sp, #80`
            0x9101_43fd => Flow::Link,
            _ if is_call(word) => Flow::Call,
            _ if word >> 26 == 0b00_0101 => Flow::Goto(target(0, 26)),
            // `b.cond`, `cbz`; `tbz`
            _ if word >> 24 == 0x54 || bits(word, 25, 6) == 0x1a => Flow::Either(target(5, 19)),
            _ if bits(word, 25, 6) == 0x1b => Flow::Either(target(5, 14)),
            _ if word & 0xffff_fc1f == 0xd61f_0000 && is_far() => Flow::Far,
            _ if word & 0xffff_fc1f == 0xd61f_0000 => Flow::Indirect(bits(word, 5, 5)),
            // Hints, barriers and system registers. Pointer authentication is among the hints.
            _ if word >> 22 == 0x354 => Flow::Next,
            _ if bits(word, 26, 3) == 0b101 || bits(word, 25, 4) == 0 => Flow::Stop,
            _ => Flow::Next,
        }
    }

    /// Goes on to the next instruction, as if no branch were taken and any call had returned.
    pub fn step(&mut self) {
        let word = self.memory.u32(self.pc).unwrap_or_default();
        self.pc += 4;
        match bits(word, 25, 4) {
            _ if is_call(word) => (0..=LAST_SCRATCH)
                .chain([LR])
                .for_each(|number| self.set(number, None)),
            // `Continuation.doYield` loads its carrier's stack pointer so. That path leads to no caller.
            _ if word & !OFFSET_BITS == LOAD_FROM_THREAD => self.set(bits(word, 0, 5), None),
            0b1000 | 0b1001 => self.with_constant(word),
            0b0101 | 0b1101 => self.with_registers(word),
            class if class & 0b0101 == 0b0100 => self.transfer(word),
            _ => {}
        }
    }

    fn with_constant(&mut self, word: u32) {
        let (to, from, operation) = (bits(word, 0, 5), bits(word, 5, 5), bits(word, 29, 3));
        match bits(word, 23, 3) {
            // `add`, `sub`, unless they set flags
            0b010 if operation & 1 == 0 => {
                let amount = bits(word, 10, 12) << (12 * bits(word, 22, 1));
                self.registers[to as usize] = self.add(word, Some(amount.into()));
            }
            // `and`, `orr`, `eor`. A constant of 64 bits is a rotated run of ones.
            0b100 if operation & 3 != 3 => {
                let mask = (u64::MAX >> (63 - bits(word, 10, 6))).rotate_right(bits(word, 16, 6));
                self.registers[to as usize] = match (operation, bits(word, 22, 1)) {
                    (0b100, 1) => self.get(from).map(|value| value & mask),
                    (0b101, 1) => self.get(from).map(|value| value | mask),
                    _ => None,
                };
            }
            // `movn`, `movz`
            0b101 if matches!(operation, 0b100 | 0b110) => {
                let value = u64::from(bits(word, 5, 16)) << (16 * bits(word, 21, 2));
                self.set(to, Some(if operation == 0b100 { !value } else { value }));
            }
            _ => self.set(to, None),
        }
    }

    fn with_registers(&mut self, word: u32) {
        let (to, second) = (bits(word, 0, 5), self.get(bits(word, 16, 5)));
        if word & 0xffe0_ffe0 == 0xaa00_03e0 {
            // `mov`
            self.set(to, second);
        } else if word & 0x3fe0_0000 == 0x0b20_0000 {
            // `add`, `sub` in the form that can name the stack pointer
            let extended = match bits(word, 13, 3) {
                0b010 => second.map(|value| value & u64::from(u32::MAX)),
                0b011 | 0b111 => second,
                _ => None,
            };
            let amount = extended.map(|value| value << bits(word, 10, 3));
            self.registers[to as usize] = self.add(word, amount);
        } else {
            self.set(to, None);
        }
    }

    fn add(&self, word: u32, amount: Option<u64>) -> Option<u64> {
        let first = self.register(bits(word, 5, 5))?;
        match bits(word, 30, 2) {
            0b10 => Some(first.wrapping_add(amount?)),
            0b11 => Some(first.wrapping_sub(amount?)),
            _ => None,
        }
    }

    /// A load or a store.
    fn transfer(&mut self, word: u32) {
        const AFTER: u32 = 1;
        const PLAIN: u32 = 2;
        const BEFORE: u32 = 3;
        let (base, size, is_vector) = (bits(word, 5, 5), word >> 30, bits(word, 26, 1) == 1);
        let is_pair = bits(word, 28, 2) == 0b10;
        // The offset, and when the base register takes it on.
        let (offset, indexing) = match bits(word, 28, 2) {
            0b10 => {
                let unit = 4 << if is_vector { size } else { size / 2 };
                (Some(signed(word, 15, 7) * unit), bits(word, 23, 2))
            }
            0b11 if bits(word, 24, 1) == 1 => (Some(i64::from(bits(word, 10, 12) << size)), PLAIN),
            0b11 if bits(word, 21, 1) == 0 => (Some(signed(word, 12, 9)), bits(word, 10, 2)),
            0b00 if is_vector && bits(word, 23, 1) == 1 => (self.vector_stride(word), AFTER),
            _ => (None, PLAIN),
        };
        let start = self.register(base);
        let moved = start.zip(offset).map(|it| it.0.wrapping_add_signed(it.1));
        if matches!(indexing, AFTER | BEFORE) {
            self.registers[base as usize] = moved;
        }
        if is_vector {
            return;
        }
        let (is_word, is_store) = match is_pair {
            true => (size == 2, bits(word, 22, 1) == 0),
            false => (size == 3, offset.is_some() && bits(word, 22, 2) == 0),
        };
        let first = if indexing == AFTER { start } else { moved }.filter(|_| is_word);
        let operands = [(bits(word, 0, 5), 0), (bits(word, 10, 5), WORD)];
        for &(number, distance) in &operands[..1 + usize::from(is_pair)] {
            match first.map(|first| first.wrapping_add(distance)) {
                Some(address) if is_store => {
                    self.stores = Some(Rc::new(Store {
                        address,
                        value: self.get(number),
                        earlier: self.stores.take(),
                    }));
                }
                None if is_store => {}
                address => self.set(number, address.and_then(|address| self.load(address))),
            }
        }
    }

    /// How far `ld1` or `st1` moves its base.
    fn vector_stride(&self, word: u32) -> Option<i64> {
        let stride = bits(word, 16, 5);
        if stride != SP {
            return Some(self.get(stride)? as i64);
        }
        let vectors = match (bits(word, 24, 1), bits(word, 12, 4)) {
            (0, 0b0111) => 1,
            (0, 0b1010) => 2,
            (0, 0b0110) => 3,
            (0, 0b0010) => 4,
            _ => return None,
        };
        Some(vectors * (8 << bits(word, 30, 1)))
    }

    fn load(&self, address: u64) -> Option<u64> {
        std::iter::successors(self.stores.as_deref(), |store| store.earlier.as_deref())
            .find(|store| store.address == address)
            .map_or_else(|| self.memory.u64(Address(address)).ok(), |it| it.value)
    }

    /// An operand in which 31 is zero.
    fn get(&self, number: u32) -> Option<u64> {
        match number {
            SP => Some(0),
            _ => self.register(number),
        }
    }

    fn set(&mut self, number: u32, value: Option<u64>) {
        if number != SP {
            self.registers[number as usize] = value;
        }
    }
}

/// Compiled code may have anything in the frame pointer, so it need not be known.
fn cursor(pc: u64, sp: u64, fp: Option<u64>) -> Option<Cursor> {
    let pc = Arch::Aarch64.strip_return_address(Address(pc)).non_null()?;
    Some(Cursor::new(pc, Address(sp), Address(fp.unwrap_or(0))))
}
