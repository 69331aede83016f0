//! The fields that a class declares, from either of HotSpot's two encodings.

use jweft_model::{Error, Field, Kind, Result};
use jweft_target::{Address, Memory};

use super::Classes;
use super::constants::{
    ACC_FIELD_HAS_GENERIC_SIGNATURE, ACC_FIELD_INTERNAL, ACC_STATIC, ARRAY_DATA,
};
use super::values::Storage;
use crate::stream::{Encoding, Stream};
use crate::tables::{self, Tables};

/// A class file has fewer fields than this, and the VM adds only a few.
const MAX_FIELDS: u32 = 70_000;

pub struct FieldLayout {
    format: Format,
    /// `Array<u1>*` for a stream, `Array<u2>*` for records.
    list: tables::Field,
    constants: tables::Field,
    constants_header: u64,
    /// The VM's own names, which the fields that it adds are named from.
    vm_symbols: Address,
}

enum Format {
    /// Compressed integers, since JDK 21. `optional` has the flags that each add one more integer.
    Stream {
        encoding: Encoding,
        injected: u32,
        optional: u32,
        /// Zero before value classes.
        flat: u32,
        nullable: u32,
    },
    /// Six shorts for each field, then one for each generic signature.
    Records { tag_bits: u32 },
}

struct Entry {
    name: u32,
    descriptor: u32,
    offset: u32,
    access: u32,
    injected: bool,
    storage: Storage,
}

impl FieldLayout {
    pub fn new(memory: &Memory, tables: &Tables) -> Result<Self> {
        let flag = |name| {
            tables
                .constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))
                .map(|bit| 1u32 << (bit & 31))
        };
        let (list, format) = match tables.find_field("InstanceKlass::_fieldinfo_stream") {
            Some(list) => {
                let (flat, nullable) = if tables.has_value_classes()? {
                    (flag("flat")?, flag("null_marker")?)
                } else {
                    (0, 0)
                };
                let optional =
                    flag("initialized")? | flag("generic")? | flag("contended")? | flat | nullable;
                (
                    list,
                    Format::Stream {
                        encoding: Encoding::of(memory, tables)?,
                        injected: flag("injected")?,
                        optional,
                        flat,
                        nullable,
                    },
                )
            }
            None => {
                let tag_bits = tables.constant("FIELDINFO_TAG_SIZE")? as u32 & 31;
                (
                    tables.field("InstanceKlass::_fields")?,
                    Format::Records { tag_bits },
                )
            }
        };
        Ok(Self {
            format,
            list,
            constants: tables.field("InstanceKlass::_constants")?,
            constants_header: tables.size("ConstantPool")?,
            vm_symbols: tables
                .global("vmSymbols::_symbols[0]")
                .or_else(|_| tables.global("Symbol::_vm_symbols[0]"))?,
        })
    }

    fn entries(&self, memory: &Memory, list: Address) -> Result<Vec<Entry>> {
        let (length, data) = (memory.u32(list)?, list + ARRAY_DATA);
        let too_many = || {
            Error::corrupt(
                "the list of fields",
                list,
                "it is longer than a class file allows",
            )
        };
        let mut entries = Vec::new();
        match self.format {
            Format::Stream {
                encoding,
                injected,
                optional,
                flat,
                nullable,
            } => {
                let mut stream = Stream::new(memory, encoding, data, data + u64::from(length));
                let count = stream.unsigned()?.saturating_add(stream.unsigned()?);
                if count > MAX_FIELDS {
                    return Err(too_many());
                }
                for _ in 0..count {
                    let mut next = || stream.unsigned();
                    let [name, descriptor, offset, access, flags] =
                        [next()?, next()?, next()?, next()?, next()?];
                    for _ in 0..(flags & optional).count_ones() {
                        next()?;
                    }
                    entries.push(Entry {
                        name,
                        descriptor,
                        offset,
                        access,
                        injected: flags & injected != 0,
                        storage: match flags & flat {
                            0 => Storage::Plain,
                            _ => Storage::Flat {
                                nullable: flags & nullable != 0,
                            },
                        },
                    });
                }
            }
            Format::Records { tag_bits } => {
                if length > 7 * MAX_FIELDS {
                    return Err(too_many());
                }
                let (mut position, mut end) = (0, u64::from(length));
                while position + 6 <= end {
                    let short = |index| memory.u16(data + 2 * (position + index)).map(u32::from);
                    let access = short(0)?;
                    entries.push(Entry {
                        name: short(1)?,
                        descriptor: short(2)?,
                        offset: (short(5)? << 16 | short(4)?) >> tag_bits,
                        access,
                        injected: access & ACC_FIELD_INTERNAL != 0,
                        storage: Storage::Plain,
                    });
                    position += 6;
                    end -= u64::from(access & ACC_FIELD_HAS_GENERIC_SIGNATURE != 0);
                }
            }
        }
        Ok(entries)
    }
}

impl Classes {
    pub(super) fn declared_fields(&self, class: Address) -> Result<Vec<(Field, Storage)>> {
        let (memory, layout) = (self.memory(), &self.fields);
        let Some(list) = layout.list.pointer(memory, class)?.non_null() else {
            return Ok(Vec::new());
        };
        let pool = layout.constants.pointer(memory, class)? + layout.constants_header;
        let field = |entry: Entry| {
            let table = if entry.injected {
                layout.vm_symbols
            } else {
                pool
            };
            // JDK 8 tags the low bit of a constant pool's symbols.
            let text = |index| self.symbol(Address(memory.u64(table + 8 * u64::from(index))? & !1));
            let descriptor = text(entry.descriptor)?;
            let kind = Kind::of(&descriptor).ok_or_else(|| {
                Error::corrupt("the fields of the class", class, "one of them has no type")
            })?;
            let is_static = entry.access & ACC_STATIC != 0;
            let field = Field {
                name: text(entry.name)?,
                descriptor,
                kind,
                offset: entry.offset,
                is_static,
                access: entry.access as u16,
            };
            Ok((field, entry.storage))
        };
        layout
            .entries(memory, list)?
            .into_iter()
            .map(field)
            .collect()
    }
}
