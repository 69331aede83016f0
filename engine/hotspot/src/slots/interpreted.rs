//! The slots of an interpreted frame.

use jweft_model::{Error, Heap, Location, Result, Slot, SlotKind, Value};
use jweft_target::Address;

use super::Reader;

use crate::constants::{CONTINUATION, WORD};
use crate::frames::slot;
use crate::slot_layout::Declared;

/// A class file allows no deeper operand stack, and no method holds as many monitors.
const MAX_SLOTS: u64 = 1 << 16;

/// `Continuation.enterSpecial` takes the continuation and two flags, and has no frame among its caller's callees.
const ENTER_SPECIAL_ARGUMENTS: u32 = 3;

impl Reader<'_> {
    fn fixed_pointer(&self, words: i64) -> Result<Address> {
        self.vm.walker.frame_pointer_slot(self.frame.at.fp, words)
    }

    pub(super) fn interpreted_locals(&self, declared: &[Declared]) -> Result<Vec<Slot>> {
        let first = self.fixed_pointer(self.vm.walker.cpu.interpreter.locals)?;
        let local = |(index, declared): (usize, &Declared)| {
            // Locals run downwards, and a long or a double is in the lower of its two slots.
            let kind = declared.kind?;
            Some(self.typed(
                SlotKind::Local,
                index as u32,
                first - (index + kind.slots() - 1) as u64 * WORD,
                kind,
            ))
        };
        Ok(declared.iter().enumerate().filter_map(local).collect())
    }

    /// The innermost monitor, beneath which the operands begin, and how many monitors there are.
    fn monitor_block(&self) -> Result<(Address, u64)> {
        let slots = &self.vm.walker.cpu.interpreter;
        let innermost = self.fixed_pointer(slots.monitors)?;
        let count = (slot(self.frame.at.fp, slots.monitors) - innermost)
            / self.vm.slot_layout.monitor.get()?.0;
        if count > MAX_SLOTS {
            return Err(Error::corrupt(
                "the interpreted frame",
                self.frame.at.fp,
                "its monitors lie outside it",
            ));
        }
        Ok((innermost, count))
    }

    pub(super) fn interpreted_monitors(&self) -> Result<Vec<Slot>> {
        let &(size, object) = self.vm.slot_layout.monitor.get()?;
        let (innermost, count) = self.monitor_block()?;
        let places = (0..count)
            .rev()
            .map(|index| object.at(innermost + index * size));
        let monitors = places
            .zip(0..)
            .map(|(place, index)| self.reference(SlotKind::Monitor, index, place, false));
        Ok(monitors
            .filter(|slot| slot.value != Ok(Value::Reference(None)))
            .collect())
    }

    /// The operands that wait for a call to return. The call's own arguments are the callee's locals.
    pub(super) fn interpreted_operands(&self) -> Result<Vec<Slot>> {
        let last_sp = self.fixed_pointer(self.vm.walker.cpu.interpreter.last_sp)?;
        // A running frame keeps its top operand in a register, and nothing says whether it has one.
        if self.scope.method.is_native || !self.frame.site.exact {
            return Ok(Vec::new());
        }
        let names = self.vm.interned().method(self.scope.method.id);
        let arguments = match self
            .callees
            .last()
            .and_then(|callee| callee.site.scopes.last())
        {
            // The JDK's adapters hold nothing else, and their linker drops one argument on the way to the callee.
            _ if self.scope.method.hidden && names.class.starts_with("java.lang.invoke.") => {
                return Ok(Vec::new());
            }
            Some(callee) => callee.method.parameter_slots,
            _ if (&*names.class, &*names.name) == (CONTINUATION, "run") => ENTER_SPECIAL_ARGUMENTS,
            _ => 0,
        };
        let top = last_sp.non_null().map_or(self.frame.at.sp, |last_sp| {
            last_sp + u64::from(arguments) * WORD
        });
        let (base, _) = self.monitor_block()?;
        let count = (base.0.saturating_sub(top.0) / WORD).min(MAX_SLOTS);
        (0..count)
            .map(|index| self.untyped_operand(index as u32, base - (index + 1) * WORD))
            .collect()
    }

    /// Nothing records an operand's type, unless the collector has made a bitmap. Else it is taken for a reference
    /// if it is the address of an object, which among primitives only a long can be.
    fn untyped_operand(&self, index: u32, address: Address) -> Result<Slot> {
        let (walker, heap) = (&self.vm.walker, &self.vm.heap);
        let raw = heap.memory().u64(address)?;
        let as_reference = self.reference(SlotKind::Operand, index, address, false);
        let is_reference = match self.frame.chunk {
            Some(chunk) if walker.has_bitmap(chunk)? => {
                let stack = walker.chunk(chunk)?.stack;
                let bit = (address - stack.start) / if heap.compressed_oops() { 4 } else { WORD };
                heap.memory().u8(stack.end + bit / 8)? >> (bit % 8) & 1 != 0
            }
            _ => (as_reference.value.as_ref())
                .is_ok_and(|value| value.object().is_some_and(|it| !heap.is_left_behind(it))),
        };
        Ok(if is_reference {
            as_reference
        } else {
            Slot::new(
                SlotKind::Operand,
                index,
                Ok(Value::Raw(raw)),
                Location::Memory(address),
            )
        })
    }
}
