//! The types in an interpreted frame. The VM keeps no maps for these, so they are inferred from the bytecodes.
//!
//! The collector follows a local only while some path still loads it. The others may point at objects long gone, so
//! a local's type is that of its next use. OpenJ9 rewrites the class file's bytecodes: operands are little-endian,
//! wide forms and returns have opcodes of their own, and subroutines are inlined.

use std::rc::Rc;

use jweft_model::{Error, Kind, Result};
use jweft_target::Address;

use crate::image::Image;
use crate::methods::J9Method;
use Kind::{Double, Float, Int, Long, Reference};

/// The order in which opcodes of one family go through the types.
const FAMILY: [Kind; 8] = [Int, Long, Float, Double, Reference, Int, Int, Int];
const CONVERTED: [Kind; 15] = [
    Long, Float, Double, Int, Float, Double, Int, Long, Double, Int, Long, Float, Int, Int, Int,
];

/// One slot of the operand stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Value(Kind),
    /// A constant that is an `int` or a `float`.
    Untyped,
    /// The first slot of a `long` or `double`, whose bits are all in the second.
    Padding,
}

/// The types at one bytecode.
pub struct Types {
    /// `None` for a local that is not read again.
    pub locals: Vec<Option<Kind>>,
    /// From the bottom.
    pub operands: Vec<Operand>,
}

/// What an instruction does to a local.
#[derive(Clone, Copy)]
struct Access {
    index: usize,
    kind: Kind,
    store: bool,
}

struct Code<'a> {
    image: &'a Image,
    method: &'a J9Method,
    bytes: Vec<u8>,
    /// The range that each handler covers, and where it begins.
    handlers: Vec<[usize; 3]>,
}

/// The name of the method that the bytecode at `bci` calls, if it is a plain invocation.
pub fn callee(image: &Image, method: &J9Method, bci: u32) -> Result<Option<Rc<str>>> {
    let (code, pc) = (Code::of(image, method)?, bci as usize);
    let names = match code.byte(pc)? {
        opcode @ (182..=185 | 234 | 235) => code.names(pc, opcode)?,
        // It runs into an `invokeinterface`.
        231 => code.names(pc + 2, 185)?,
        _ => return Ok(None),
    };
    image
        .relative_text(names + image.layout.names.name)
        .map(Some)
}

/// The types in a frame of `method` before it runs the bytecode at `bci`.
pub fn types(image: &Image, method: &J9Method, bci: u32) -> Result<Types> {
    let code = Code::of(image, method)?;
    Ok(Types {
        locals: (0..method.rom.locals as usize)
            .map(|local| code.next_use(local, bci as usize))
            .collect::<Result<_>>()?,
        operands: code.operands(bci as usize)?,
    })
}

fn push(stack: &mut Vec<Operand>, kind: Kind) {
    stack.extend((kind.slots() == 2).then_some(Operand::Padding));
    stack.push(Operand::Value(kind));
}

impl<'a> Code<'a> {
    fn of(image: &'a Image, method: &'a J9Method) -> Result<Self> {
        let (rom, fields) = (&method.rom, &image.layout.handler);
        let bytes = image.memory().bytes(
            rom.bytecodes.start,
            (rom.bytecodes.end - rom.bytecodes.start) as usize,
        )?;
        let handlers = (0..rom.handlers.1).map(|index| {
            let read = |member| {
                image
                    .u32(rom.handlers.0 + index * fields.size + member)
                    .map(|pc| pc as usize)
            };
            Ok([read(fields.start)?, read(fields.end)?, read(fields.target)?])
        });
        Ok(Self {
            image,
            method,
            bytes,
            handlers: handlers.collect::<Result<_>>()?,
        })
    }

    fn invalid(&self, pc: usize) -> Error {
        Error::corrupt(
            "the bytecode",
            self.method.rom.bytecodes.start + pc as u64,
            "it makes no sense there",
        )
    }

    fn read<const N: usize>(&self, pc: usize) -> Result<[u8; N]> {
        self.bytes
            .get(pc..)
            .and_then(<[u8]>::first_chunk)
            .copied()
            .ok_or_else(|| self.invalid(pc))
    }

    fn byte(&self, pc: usize) -> Result<usize> {
        Ok(self.read::<1>(pc)?[0].into())
    }

    fn short(&self, pc: usize) -> Result<u16> {
        self.read(pc).map(u16::from_le_bytes)
    }

    fn int(&self, pc: usize) -> Result<isize> {
        Ok(i32::from_le_bytes(self.read(pc)?) as isize)
    }

    /// The instructions that may come after the one at `pc`, exceptions aside.
    fn successors(&self, pc: usize) -> Result<Vec<usize>> {
        let jump = |distance: isize| pc.wrapping_add_signed(distance);
        let near = || Ok::<_, Error>(jump((self.short(pc + 1)? as i16).into()));
        let length = match self.byte(pc)? {
            153..=166 | 198 | 199 => return Ok(vec![near()?, pc + 3]),
            167 => return Ok(vec![near()?]),
            200 => return Ok(vec![jump(self.int(pc + 1)?)]),
            opcode @ (170 | 171) => {
                let table = (pc + 1).next_multiple_of(4);
                let (count, stride) = match opcode {
                    170 => (self.int(table + 8)? - self.int(table + 4)? + 1, 4),
                    _ => (self.int(table + 4)?, 8),
                };
                let cases = (0..count.max(0) as usize).map(|case| table + 12 + case * stride);
                return cases
                    .chain([table])
                    .map(|entry| self.int(entry).map(jump))
                    .collect();
            }
            172..=177 | 191 | 228 | 229 | 236..=239 => return Ok(Vec::new()),
            16 | 18 | 21..=25 | 54..=58 | 188 | 231 => 2,
            17 | 19 | 20 | 132 | 178..=187 | 189 | 192 | 193 | 216 | 232..=235 | 249 => 3,
            197 | 217..=226 => 4,
            213 => 6,
            0..=152 | 190 | 194 | 195 | 215 => 1,
            _ => return Err(self.invalid(pc)),
        };
        Ok(vec![pc + length])
    }

    fn access(&self, pc: usize) -> Result<Option<Access>> {
        let (index, family, store) = match self.byte(pc)? {
            opcode @ 21..=25 => (self.byte(pc + 1)?, opcode - 21, false),
            opcode @ 26..=45 => ((opcode - 26) % 4, (opcode - 26) / 4, false),
            opcode @ 54..=58 => (self.byte(pc + 1)?, opcode - 54, true),
            opcode @ 59..=78 => ((opcode - 59) % 4, (opcode - 59) / 4, true),
            opcode @ 217..=226 => (
                self.short(pc + 1)?.into(),
                (opcode - 217) % 5,
                opcode >= 222,
            ),
            132 => (self.byte(pc + 1)?, 0, false),
            213 => (self.short(pc + 1)?.into(), 0, false),
            215 => (0, 4, false),
            _ => return Ok(None),
        };
        Ok(Some(Access {
            index,
            kind: FAMILY[family],
            store,
        }))
    }

    /// The type with which some path from `start` loads `local` before it is overwritten.
    fn next_use(&self, local: usize, start: usize) -> Result<Option<Kind>> {
        self.image.memory().check_cancelled()?;
        let (mut pending, mut seen) = (vec![start], vec![false; self.bytes.len()]);
        while let Some(pc) = pending.pop() {
            if std::mem::replace(seen.get_mut(pc).ok_or_else(|| self.invalid(pc))?, true) {
                continue;
            }
            let covering = self
                .handlers
                .iter()
                .filter(|[start, end, _]| (*start..*end).contains(&pc));
            pending.extend(covering.map(|[.., target]| target));
            match self.access(pc)? {
                Some(Access {
                    index,
                    kind,
                    store: false,
                }) if index == local => return Ok(Some(kind)),
                Some(Access { index, kind, .. })
                    if (index..index + kind.slots()).contains(&local) => {}
                _ => pending.extend(self.successors(pc)?),
            }
        }
        Ok(None)
    }

    /// Verified code has the same stack at `goal` on every path, so the first path will do.
    fn operands(&self, goal: usize) -> Result<Vec<Operand>> {
        let caught = self
            .handlers
            .iter()
            .map(|&[.., target]| (target, vec![Operand::Value(Reference)]));
        let mut pending: Vec<_> = caught.chain([(0, Vec::new())]).collect();
        let mut seen = vec![false; self.bytes.len()];
        while let Some((pc, mut stack)) = pending.pop() {
            if pc == goal {
                return Ok(stack);
            }
            if !std::mem::replace(seen.get_mut(pc).ok_or_else(|| self.invalid(pc))?, true) {
                self.run(pc, &mut stack)?;
                pending.extend(
                    self.successors(pc)?
                        .into_iter()
                        .map(|next| (next, stack.clone())),
                );
            }
        }
        Err(self.invalid(goal))
    }

    fn run(&self, pc: usize, stack: &mut Vec<Operand>) -> Result<()> {
        let opcode = self.byte(pc)?;
        let below = |depth: usize| {
            stack
                .len()
                .checked_sub(depth)
                .ok_or_else(|| self.invalid(pc))
        };
        match opcode {
            89..=94 => {
                let (count, under) = ((opcode - 89) / 3 + 1, (opcode - 89) % 3);
                let (copied, at) = (stack[below(count)?..].to_vec(), below(count + under)?);
                stack.splice(at..at, copied);
            }
            95 => {
                let second = below(2)?;
                stack.swap(second, second + 1);
            }
            18 | 19 => {
                let index = if opcode == 18 {
                    self.byte(pc + 1)? as u16
                } else {
                    self.short(pc + 1)?
                };
                stack.push(self.constant(index)?);
            }
            _ => {
                let (popped, pushed) = self.effect(pc, opcode)?;
                let height = below(popped)?;
                stack.truncate(height);
                pushed.into_iter().for_each(|kind| push(stack, kind));
            }
        }
        Ok(())
    }

    /// How many slots an instruction pops, and what it pushes.
    fn effect(&self, pc: usize, opcode: usize) -> Result<(usize, Option<Kind>)> {
        if let Some(Access { kind, store, .. }) =
            self.access(pc)?.filter(|_| !matches!(opcode, 132 | 213))
        {
            return Ok(if store {
                (kind.slots(), None)
            } else {
                (0, Some(kind))
            });
        }
        let (arithmetic, integral) = (FAMILY[opcode % 4], FAMILY[opcode % 2]);
        Ok(match opcode {
            1 | 187 | 216 => (0, Some(Reference)),
            2..=8 | 16 | 17 => (0, Some(Int)),
            9 | 10 | 20 => (0, Some(Long)),
            11..=13 => (0, Some(Float)),
            14 | 15 | 249 => (0, Some(Double)),
            46..=53 => (2, Some(FAMILY[opcode - 46])),
            79..=86 => (2 + FAMILY[opcode - 79].slots(), None),
            87 | 153..=158 | 170 | 171 | 194 | 195 | 198 | 199 => (1, None),
            88 | 159..=166 => (2, None),
            96..=115 => (2 * arithmetic.slots(), Some(arithmetic)),
            120..=125 => (integral.slots() + 1, Some(integral)),
            126..=131 => (2 * integral.slots(), Some(integral)),
            133..=147 => (
                FAMILY[(opcode - 133) / 3 % 4].slots(),
                Some(CONVERTED[opcode - 133]),
            ),
            148 | 151 | 152 => (4, Some(Int)),
            149 | 150 => (2, Some(Int)),
            188 | 189 => (1, Some(Reference)),
            190 | 193 => (1, Some(Int)),
            197 => (self.byte(pc + 3)?, Some(Reference)),
            178..=181 => {
                let kind =
                    Kind::of(&self.descriptor(pc, opcode)?).ok_or_else(|| self.invalid(pc))?;
                let receiver = usize::from(opcode >= 180);
                if opcode.is_multiple_of(2) {
                    (receiver, Some(kind))
                } else {
                    (receiver + kind.slots(), None)
                }
            }
            182..=186 | 232..=235 => {
                let descriptor = self.descriptor(pc, opcode)?;
                let arguments: usize = Kind::parameters(&descriptor)
                    .filter_map(Kind::of)
                    .map(Kind::slots)
                    .sum();
                let result = descriptor
                    .rsplit_once(')')
                    .and_then(|(_, result)| Kind::of(result));
                (
                    arguments + usize::from(!matches!(opcode, 184 | 186 | 234)),
                    result,
                )
            }
            _ => (0, None),
        })
    }

    fn pool_entry(&self, index: u64) -> Result<Address> {
        let layout = &self.image.layout;
        Ok(self.image.pointer(self.method.pool + layout.pool.rom)?
            + index * layout.pool_member.size)
    }

    fn descriptor(&self, pc: usize, opcode: usize) -> Result<Rc<str>> {
        let names = self.names(pc, opcode)?;
        self.image
            .relative_text(names + self.image.layout.names.signature)
    }

    /// The name and type of the field, method or call site that an instruction refers to.
    fn names(&self, pc: usize, opcode: usize) -> Result<Address> {
        let (image, layout) = (self.image, &self.image.layout);
        let (index, rom) = (
            u64::from(self.short(pc + 1)?),
            image.rom_class(self.method.class)?,
        );
        let member = |index| Ok::<_, Error>(self.pool_entry(index)? + layout.pool_member.names);
        let split = |table| member(image.u16(image.relative(rom + table)? + 2 * index)?);
        let names = match opcode {
            186 => image.relative(rom + layout.rom_class.call_sites)? + 4 * index,
            234 => split(layout.rom_class.static_splits)?,
            235 => split(layout.rom_class.special_splits)?,
            _ => member(index)?,
        };
        image.relative(names)
    }

    fn constant(&self, index: u16) -> Result<Operand> {
        let (image, layout) = (self.image, &self.image.layout);
        let entry = self.pool_entry(index.into())?;
        Ok(
            match image.u32(entry + layout.pool_constant.tag)? & layout.code.constant_mask {
                tag if tag == layout.code.scalar => Operand::Untyped,
                tag if tag == layout.code.dynamic => {
                    let names = image.relative(entry + layout.pool_constant.data)?;
                    Kind::of(&image.relative_text(names + layout.names.signature)?)
                        .map_or(Operand::Untyped, Operand::Value)
                }
                _ => Operand::Value(Reference),
            },
        )
    }
}
