//! The types in an interpreted frame. The VM keeps no maps for these, so they are inferred from the bytecodes.
//!
//! The collector follows a local only while some path still loads it. The others may point at objects long gone, so
//! a local's type is that of its next use. OpenJ9 rewrites the class file's bytecodes: operands are little-endian,
//! wide forms and returns have opcodes of their own, and subroutines are inlined.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Error, Kind, Result};
use jweft_target::Address;

use crate::image::Image;
use crate::methods::J9Method;
use crate::opcode::*;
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

/// One method's bytecodes.
pub struct Code<'a> {
    image: &'a Image,
    method: &'a J9Method,
    pub bytes: Vec<u8>,
    /// The range that each handler covers, and where it begins.
    pub handlers: Vec<[usize; 3]>,
}

/// The name of the method that the bytecode at `bci` calls, if it is a plain invocation.
pub fn callee(image: &Image, method: &J9Method, bci: u32) -> Result<Option<Rc<str>>> {
    Code::of(image, method)?.callee(bci as usize)
}

/// Whether the slots of an argument hold what was passed for as long as the method runs: no bytecode assigns to them,
/// and none is a call of `name`, the method's own, which the JIT may turn into a jump.
pub fn keeps_argument(
    image: &Image,
    method: &J9Method,
    name: &str,
    slots: Range<usize>,
) -> Result<bool> {
    let code = Code::of(image, method)?;
    let handlers = code.handlers.iter().map(|&[.., target]| target);
    let (mut pending, mut seen) = (
        Vec::from_iter(handlers.chain([0])),
        vec![false; code.bytes.len()],
    );
    while let Some(pc) = pending.pop() {
        if std::mem::replace(seen.get_mut(pc).ok_or_else(|| code.invalid(pc))?, true) {
            continue;
        }
        let steps = matches!(code.byte(pc)?, IINC | IINC_W);
        let assigns = |it: Access| {
            (it.store || steps) && it.index < slots.end && slots.start < it.index + it.kind.slots()
        };
        if code.access(pc)?.is_some_and(assigns) || code.callee(pc)?.as_deref() == Some(name) {
            return Ok(false);
        }
        pending.extend(code.successors(pc)?);
    }
    Ok(true)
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
    pub fn of(image: &'a Image, method: &'a J9Method) -> Result<Self> {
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

    fn callee(&self, pc: usize) -> Result<Option<Rc<str>>> {
        let names = match self.byte(pc)? {
            opcode @ (INVOKEVIRTUAL..=INVOKEINTERFACE
            | INVOKESTATIC_SPLIT
            | INVOKESPECIAL_SPLIT) => self.names(pc, opcode)?,
            INVOKEINTERFACE_PREFIX => self.names(pc + 2, INVOKEINTERFACE)?,
            _ => return Ok(None),
        };
        let name = names + self.image.layout.names.name;
        self.image.relative_text(name).map(Some)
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

    pub fn byte(&self, pc: usize) -> Result<usize> {
        Ok(self.read::<1>(pc)?[0].into())
    }

    fn short(&self, pc: usize) -> Result<u16> {
        self.read(pc).map(u16::from_le_bytes)
    }

    fn int(&self, pc: usize) -> Result<isize> {
        Ok(i32::from_le_bytes(self.read(pc)?) as isize)
    }

    /// The instructions that may come after the one at `pc`, exceptions aside.
    pub fn successors(&self, pc: usize) -> Result<Vec<usize>> {
        let jump = |distance: isize| pc.wrapping_add_signed(distance);
        let near = || Ok::<_, Error>(jump((self.short(pc + 1)? as i16).into()));
        let length = match self.byte(pc)? {
            IFEQ..=IF_ACMPNE | IFNULL | IFNONNULL => return Ok(vec![near()?, pc + 3]),
            GOTO => return Ok(vec![near()?]),
            GOTO_W => return Ok(vec![jump(self.int(pc + 1)?)]),
            opcode @ (TABLESWITCH | LOOKUPSWITCH) => {
                let table = (pc + 1).next_multiple_of(4);
                let (count, stride) = match opcode {
                    TABLESWITCH => (self.int(table + 8)? - self.int(table + 4)? + 1, 4),
                    _ => (self.int(table + 4)?, 8),
                };
                let cases = (0..count.max(0) as usize).map(|case| table + 12 + case * stride);
                return cases
                    .chain([table])
                    .map(|entry| self.int(entry).map(jump))
                    .collect();
            }
            RETURN_0..=SYNCHRONIZED_RETURN_2
            | ATHROW
            | CONSTRUCTOR_RETURN
            | GENERIC_RETURN
            | RETURN_CHAR..=RETURN_BOOLEAN => return Ok(Vec::new()),
            BIPUSH | LDC | ILOAD..=ALOAD | ISTORE..=ASTORE | NEWARRAY | INVOKEINTERFACE_PREFIX => 2,
            SIPUSH
            | LDC_W
            | LDC_LONG
            | IINC
            | GETSTATIC..=NEW
            | ANEWARRAY
            | CHECKCAST
            | INSTANCEOF
            | NEW_DUP
            | INVOKEHANDLE..=INVOKESPECIAL_SPLIT
            | LDC_DOUBLE => 3,
            MULTIANEWARRAY | ILOAD_W..=ASTORE_W => 4,
            IINC_W => 6,
            NOP..=DCMPG | ARRAYLENGTH | MONITORENTER | MONITOREXIT | ALOAD_0_GETFIELD => 1,
            _ => return Err(self.invalid(pc)),
        };
        Ok(vec![pc + length])
    }

    fn access(&self, pc: usize) -> Result<Option<Access>> {
        let (index, family, store) = match self.byte(pc)? {
            opcode @ ILOAD..=ALOAD => (self.byte(pc + 1)?, opcode - ILOAD, false),
            opcode @ ILOAD_0..=ALOAD_3 => ((opcode - ILOAD_0) % 4, (opcode - ILOAD_0) / 4, false),
            opcode @ ISTORE..=ASTORE => (self.byte(pc + 1)?, opcode - ISTORE, true),
            opcode @ ISTORE_0..=ASTORE_3 => {
                ((opcode - ISTORE_0) % 4, (opcode - ISTORE_0) / 4, true)
            }
            opcode @ ILOAD_W..=ASTORE_W => (
                self.short(pc + 1)?.into(),
                (opcode - ILOAD_W) % 5,
                opcode >= ISTORE_W,
            ),
            IINC => (self.byte(pc + 1)?, 0, false),
            IINC_W => (self.short(pc + 1)?.into(), 0, false),
            ALOAD_0_GETFIELD => (0, 4, false),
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
            DUP..=DUP2_X2 => {
                let (count, under) = ((opcode - DUP) / 3 + 1, (opcode - DUP) % 3);
                let (copied, at) = (stack[below(count)?..].to_vec(), below(count + under)?);
                stack.splice(at..at, copied);
            }
            SWAP => {
                let second = below(2)?;
                stack.swap(second, second + 1);
            }
            LDC | LDC_W => {
                let index = if opcode == LDC {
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
        if let Some(Access { kind, store, .. }) = self
            .access(pc)?
            .filter(|_| !matches!(opcode, IINC | IINC_W))
        {
            return Ok(if store {
                (kind.slots(), None)
            } else {
                (0, Some(kind))
            });
        }
        let (arithmetic, integral) = (FAMILY[opcode % 4], FAMILY[opcode % 2]);
        Ok(match opcode {
            ACONST_NULL | NEW | NEW_DUP => (0, Some(Reference)),
            ICONST_M1..=ICONST_5 | BIPUSH | SIPUSH => (0, Some(Int)),
            LCONST_0 | LCONST_1 | LDC_LONG => (0, Some(Long)),
            FCONST_0..=FCONST_2 => (0, Some(Float)),
            DCONST_0 | DCONST_1 | LDC_DOUBLE => (0, Some(Double)),
            IALOAD..=SALOAD => (2, Some(FAMILY[opcode - IALOAD])),
            IASTORE..=SASTORE => (2 + FAMILY[opcode - IASTORE].slots(), None),
            POP
            | IFEQ..=IFLE
            | TABLESWITCH
            | LOOKUPSWITCH
            | MONITORENTER
            | MONITOREXIT
            | IFNULL
            | IFNONNULL => (1, None),
            POP2 | IF_ICMPEQ..=IF_ACMPNE => (2, None),
            IADD..=DREM => (2 * arithmetic.slots(), Some(arithmetic)),
            ISHL..=LUSHR => (integral.slots() + 1, Some(integral)),
            IAND..=LXOR => (2 * integral.slots(), Some(integral)),
            I2L..=I2S => (
                FAMILY[(opcode - I2L) / 3 % 4].slots(),
                Some(CONVERTED[opcode - I2L]),
            ),
            LCMP | DCMPL | DCMPG => (4, Some(Int)),
            FCMPL | FCMPG => (2, Some(Int)),
            NEWARRAY | ANEWARRAY => (1, Some(Reference)),
            ARRAYLENGTH | INSTANCEOF => (1, Some(Int)),
            MULTIANEWARRAY => (self.byte(pc + 3)?, Some(Reference)),
            GETSTATIC..=PUTFIELD => {
                let kind =
                    Kind::of(&self.descriptor(pc, opcode)?).ok_or_else(|| self.invalid(pc))?;
                let receiver = usize::from(opcode >= GETFIELD);
                if opcode.is_multiple_of(2) {
                    (receiver, Some(kind))
                } else {
                    (receiver + kind.slots(), None)
                }
            }
            INVOKEVIRTUAL..=INVOKEDYNAMIC | INVOKEHANDLE..=INVOKESPECIAL_SPLIT => {
                let descriptor = self.descriptor(pc, opcode)?;
                let arguments: usize = Kind::parameters(&descriptor)
                    .filter_map(Kind::of)
                    .map(Kind::slots)
                    .sum();
                let result = descriptor
                    .rsplit_once(')')
                    .and_then(|(_, result)| Kind::of(result));
                (
                    arguments
                        + usize::from(!matches!(
                            opcode,
                            INVOKESTATIC | INVOKEDYNAMIC | INVOKESTATIC_SPLIT
                        )),
                    result,
                )
            }
            _ => (0, None),
        })
    }

    pub fn pool_entry(&self, index: u64) -> Result<Address> {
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
        image.relative(if opcode == INVOKEDYNAMIC {
            let sites = image.rom_class(self.method.class)? + layout.rom_class.call_sites;
            image.relative(sites)? + 4 * u64::from(self.short(pc + 1)?)
        } else {
            self.member(pc, opcode)? + layout.pool_member.names
        })
    }

    /// The constant for the field or method that an instruction refers to.
    pub fn member(&self, pc: usize, opcode: usize) -> Result<Address> {
        let (image, layout) = (self.image, &self.image.layout);
        let (index, rom) = (
            u64::from(self.short(pc + 1)?),
            image.rom_class(self.method.class)?,
        );
        let split = |table| image.u16(image.relative(rom + table)? + 2 * index);
        self.pool_entry(match opcode {
            INVOKESTATIC_SPLIT => split(layout.rom_class.static_splits)?,
            INVOKESPECIAL_SPLIT => split(layout.rom_class.special_splits)?,
            _ => index,
        })
    }

    fn constant(&self, index: u16) -> Result<Operand> {
        let (image, layout) = (self.image, self.image.layout.slots.get()?);
        let entry = self.pool_entry(index.into())?;
        Ok(
            match image.u32(entry + layout.pool_constant.tag)? & layout.tags.mask {
                tag if tag == layout.tags.scalar => Operand::Untyped,
                tag if tag == layout.tags.dynamic => {
                    let names = image.relative(entry + layout.pool_constant.data)?;
                    Kind::of(&image.relative_text(names + image.layout.names.signature)?)
                        .map_or(Operand::Untyped, Operand::Value)
                }
                _ => Operand::Value(Reference),
            },
        )
    }
}
