//! HotSpot's compressed streams of integers, which hold line tables, debug information, oop maps and field lists.

use jweft_model::{Error, Result};
use jweft_target::{Address, Memory};

use crate::tables::Tables;

/// How a VM writes an integer: one to five bytes, of which a "low" one is the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Pack200's UNSIGNED5, in which every byte value is used.
    Pack200,
    /// The same without the zero byte: each byte is stored plus one.
    ZeroFree,
}

impl Encoding {
    /// This VM's encoding. No table names it; `ZeroFree` came with JDK 20.
    pub fn of(memory: &Memory, tables: &Tables) -> Result<Self> {
        Ok(if tables.release(memory)? >= 20 {
            Self::ZeroFree
        } else {
            Self::Pack200
        })
    }
}

/// Bytes from here up say that another follows.
const FIRST_HIGH_BYTE: u32 = 192;

/// A cursor in a compressed stream. It never reads at or past its end.
pub struct Stream<'a> {
    memory: &'a Memory,
    position: Address,
    end: Address,
    bias: u32,
}

impl<'a> Stream<'a> {
    /// A stream over `start..end`.
    pub fn new(memory: &'a Memory, encoding: Encoding, start: Address, end: Address) -> Self {
        Self {
            memory,
            position: start,
            end,
            bias: u32::from(encoding == Encoding::ZeroFree),
        }
    }

    /// One byte as it is stored.
    pub fn byte(&mut self) -> Result<u8> {
        if self.position >= self.end {
            return Err(Error::corrupt(
                "the compressed stream",
                self.position,
                "it runs past its end",
            ));
        }
        let byte = self.memory.u8(self.position)?;
        self.position += 1;
        Ok(byte)
    }

    /// An unsigned integer.
    pub fn unsigned(&mut self) -> Result<u32> {
        let mut value = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = u32::from(self.byte()?);
            let digit = byte.checked_sub(self.bias).ok_or_else(|| {
                Error::corrupt(
                    "the compressed stream",
                    self.position - 1,
                    "it holds a zero byte",
                )
            })?;
            value = value.wrapping_add(digit << shift);
            if byte < FIRST_HIGH_BYTE {
                break;
            }
        }
        Ok(value)
    }

    /// The length of a list, which is at most `max`.
    pub fn count(&mut self, max: u32) -> Result<u32> {
        let count = self.unsigned()?;
        if count <= max {
            Ok(count)
        } else {
            Err(self.corrupt("it holds an impossibly long list"))
        }
    }

    /// A method's line table: where in its bytecodes each line starts.
    pub fn line_table(&mut self) -> Result<Vec<(u32, i32)>> {
        let start = self.position;
        let (mut lines, mut bci, mut line) = (Vec::new(), 0i32, 0i32);
        // A class file has room for 65,535 entries in each of a method's line tables, and nearly always has one.
        while lines.len() < 1 << 20 {
            let (bci_step, line_step) = match self.byte()? {
                0 => return Ok(lines),
                0xff => (self.signed()?, self.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (bci, line) = (bci.wrapping_add(bci_step), line.wrapping_add(line_step));
            lines.push((bci as u32, line));
        }
        Err(Error::corrupt("the line table", start, "it has no end"))
    }

    /// An error about the stream at this place.
    pub fn corrupt(&self, detail: &str) -> Error {
        Error::corrupt("the compressed stream", self.position, detail)
    }

    /// A signed integer, stored with its sign in the lowest bit.
    pub fn signed(&mut self) -> Result<i32> {
        let folded = self.unsigned()?;
        Ok((folded >> 1) as i32 ^ -((folded & 1) as i32))
    }
}
