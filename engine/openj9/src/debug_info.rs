//! A method's tables of lines and local variables. Each entry is a difference from the one before, packed in the
//! shortest of several forms that the leading ones of its first byte select.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Error, Frame, Result};
use jweft_target::Address;

use crate::image::Image;

/// An entry of the local variable table.
pub struct Variable {
    pub slot: u32,
    /// The bytecodes in whose scope it is.
    pub scope: Range<u32>,
    pub name: Rc<str>,
    pub descriptor: Rc<str>,
}

/// A `J9MethodDebugInfo`.
#[derive(Clone, Copy)]
pub struct DebugInfo(pub Address);

/// `width` bits of `value` from bit `low`, as a signed number.
fn signed(value: u64, low: u32, width: u32) -> i64 {
    (value << (64 - low - width)) as i64 >> (64 - width)
}

impl DebugInfo {
    /// The line table's address, its number of entries, and its size.
    fn lines(self, image: &Image) -> Result<(Address, u64, u64)> {
        let layout = &image.layout.debug_info;
        let (packed, after) = (image.u32(self.0 + layout.lines)?, self.0 + layout.size);
        Ok(match packed & 1 {
            0 => (after, (packed & 0xffff) >> 1, packed >> 16),
            _ => (after + 4, (packed >> 1).min(0xffff), image.u32(after)?),
        })
    }

    /// The source line of the bytecode at `bci`.
    pub fn line(self, image: &Image, bci: u32) -> Result<i32> {
        let (mut at, count, _) = self.lines(image)?;
        let (mut start, mut line, mut found) = (0, 0u16, Frame::NO_LINE);
        for _ in 0..count {
            let first = image.u8(at)?;
            let (length, bytecodes, lines) = match (first as u8).leading_ones() {
                0 => (1, first >> 2, first as i64 & 3),
                1 => (
                    2,
                    first >> 1 & 0x1f,
                    signed(first << 8 | image.u8(at + 1)?, 0, 9),
                ),
                2 => {
                    let packed = first << 16 | image.u16(at + 1)?;
                    (3, packed >> 14 & 0x7f, signed(packed, 0, 14))
                }
                3 => (5, image.u16(at + 1)?, image.u16(at + 3)? as i64),
                _ => {
                    return Err(Error::corrupt(
                        "the line table",
                        at,
                        "an entry has no known form",
                    ));
                }
            };
            (at, start, line) = (
                at + length,
                start + bytecodes,
                line.wrapping_add(lines as u16),
            );
            if start > bci.into() {
                break;
            }
            found = line.into();
        }
        Ok(found)
    }

    /// The local variables that the class file names.
    pub fn variables(self, image: &Image) -> Result<Vec<Variable>> {
        let (lines, _, line_bytes) = self.lines(image)?;
        let inline = image.u32(self.0)? & 1 != 0;
        let mut at = if inline {
            lines + line_bytes
        } else {
            image.relative(self.0)?
        };
        let generic = image.layout.code.generic_variable as u32;
        let (mut slot, mut start, mut length) = (0u32, 0u32, 0u32);
        let mut variables = Vec::new();
        for _ in 0..image.u16(self.0 + image.layout.debug_info.variables)? {
            let first = image.u8(at)?;
            let (size, slots, starts, lengths) = match (first as u8).leading_ones() {
                0 => (1, first >> 6, 0, signed(first, 0, 6)),
                1 => (
                    2,
                    first >> 5 & 1,
                    signed(first, 0, 5),
                    signed(image.u8(at + 1)?, 0, 8),
                ),
                2 => {
                    let packed = first << 16 | image.u16(at + 1)?;
                    (
                        3,
                        first >> 4 & 1,
                        signed(packed, 11, 9),
                        signed(packed, 0, 11),
                    )
                }
                3 => {
                    let packed = first << 16 | image.u16(at + 1)?;
                    (
                        5,
                        first >> 2 & 3,
                        signed(image.u16(at + 3)?, 0, 16),
                        signed(packed, 0, 18),
                    )
                }
                4 => (
                    13,
                    image.u32(at + 1)?,
                    image.u32(at + 5)? as i64,
                    image.u32(at + 9)? as i64,
                ),
                _ => {
                    return Err(Error::corrupt(
                        "the variable table",
                        at,
                        "an entry has no known form",
                    ));
                }
            };
            slot = slot.wrapping_add(slots as u32);
            start = start.wrapping_add(starts as u32);
            length = length.wrapping_add(lengths as u32);
            let names = at + size;
            at = names + if length & generic == 0 { 8 } else { 12 };
            length &= !generic;
            variables.push(Variable {
                slot,
                scope: start..start.saturating_add(length),
                name: image.relative_text(names)?,
                descriptor: image.relative_text(names + 4)?,
            });
        }
        Ok(variables)
    }
}
