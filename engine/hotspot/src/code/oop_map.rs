//! Oop maps: which of a frame's slots hold references, and where a stub saved its caller's registers.

use jweft_model::Result;
use jweft_target::{Address, Memory};

use super::blob::Blob;
use crate::constants::SLOT_BYTES;
use crate::stream::{Encoding, Stream};
use crate::tables::{Field, Tables};

/// Maps in one blob, or entries in one map.
const MAX_ENTRIES: u64 = 1 << 16;
/// Far more than any processor has.
const MAX_REGISTERS: u32 = 1 << 16;

/// Where a frame keeps a value.
#[derive(Clone, Copy)]
pub enum Home {
    /// This many bytes above its stack pointer.
    Stack(u64),
    /// In the register with this VM number.
    Register(u32),
}

/// An entry of an oop map.
pub enum OopMapEntry {
    /// A reference.
    Oop { home: Home, narrow: bool },
    /// The caller's value of a register, at an offset from the stack pointer.
    Saved { offset: u64, register: u32 },
}

pub struct OopMaps {
    encoding: Encoding,
    set_count: Field,
    set_bytes: Field,
    set_size: u64,
    pair_pc: Field,
    pair_map: Field,
    pair_size: u64,
    map_count: Field,
    map_size: u64,
    type_bits: u32,
    oop: u32,
    narrow_oop: u32,
    saved: u32,
    derived: u32,
    /// The VM numbers registers first, then stack slots.
    first_slot: u32,
}

impl OopMaps {
    /// The maps of JDK 9 and later.
    pub fn new(tables: &Tables, encoding: Encoding) -> Result<Self> {
        let constant = |name| tables.constant(name).map(|value| value as u32);
        Ok(Self {
            encoding,
            set_count: tables.field("ImmutableOopMapSet::_count")?,
            set_bytes: tables.field("ImmutableOopMapSet::_size")?,
            set_size: tables.size("ImmutableOopMapSet")?,
            pair_pc: tables.field("ImmutableOopMapPair::_pc_offset")?,
            pair_map: tables.field("ImmutableOopMapPair::_oopmap_offset")?,
            pair_size: tables.size("ImmutableOopMapPair")?,
            map_count: tables.field("ImmutableOopMap::_count")?,
            map_size: tables.size("ImmutableOopMap")?,
            type_bits: constant("OopMapValue::type_bits")? % 16,
            oop: constant("OopMapValue::oop_value")?,
            narrow_oop: constant("OopMapValue::narrowoop_value")?,
            saved: constant("OopMapValue::callee_saved_value")?,
            derived: constant("OopMapValue::derived_oop_value")?,
            first_slot: constant("ConcreteRegisterImpl::number_of_registers")?
                .min(MAX_REGISTERS)
                .next_multiple_of(8),
        })
    }

    /// The map of `blob` at `pc`; empty if it has none there.
    pub fn at(&self, memory: &Memory, blob: &Blob, pc: Address) -> Result<Vec<OopMapEntry>> {
        let Some(set) = blob.oop_maps.non_null() else {
            return Ok(Vec::new());
        };
        let count = self.set_count.unsigned(memory, set)?.min(MAX_ENTRIES);
        let pair = |index: u64| set + self.set_size + index.wrapping_mul(self.pair_size);
        for index in 0..count {
            if self.pair_pc.unsigned(memory, pair(index))? == pc - blob.code.start {
                let maps = pair(count);
                let map = maps + self.pair_map.unsigned(memory, pair(index))?;
                return self.entries(memory, map, maps + self.set_bytes.unsigned(memory, set)?);
            }
        }
        Ok(Vec::new())
    }

    /// The entries of the map at `map`.
    pub fn entries(&self, memory: &Memory, map: Address, end: Address) -> Result<Vec<OopMapEntry>> {
        let mut stream = Stream::new(memory, self.encoding, map + self.map_size, end);
        let mut entries = Vec::new();
        for _ in 0..self.map_count.unsigned(memory, map)?.min(MAX_ENTRIES) {
            let value = stream.unsigned()?;
            let kind = value & ((1 << self.type_bits) - 1);
            let register = if kind == self.saved || kind == self.derived {
                stream.unsigned()?
            } else {
                0
            };
            let number = value >> self.type_bits;
            let home = number
                .checked_sub(self.first_slot)
                .map_or(Home::Register(number), |slot| {
                    Home::Stack(u64::from(slot) * SLOT_BYTES)
                });
            match home {
                _ if kind == self.oop || kind == self.narrow_oop => {
                    entries.push(OopMapEntry::Oop {
                        home,
                        narrow: kind == self.narrow_oop,
                    })
                }
                Home::Stack(offset) if kind == self.saved => {
                    entries.push(OopMapEntry::Saved { offset, register })
                }
                _ => {}
            }
        }
        Ok(entries)
    }
}
