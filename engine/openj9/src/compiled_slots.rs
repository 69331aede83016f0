//! The values in a compiled frame. The JIT records which slots and registers hold references, but not which variables
//! they are, so of the variables only arguments have values.

use jweft_model::{
    Activation, Detail, Heap, Kind, Location, Object, Result, Slot, SlotKind, Value,
};
use jweft_target::Address;

use crate::bytecode::keeps_argument;
use crate::frame::{Frame, Spill, Stage};
use crate::jit::{Site, StackMap};
use crate::linkage::{FLOAT_ARGUMENT_REGISTERS, PRESERVED, REGISTERS, SLOT, glue};
use crate::methods::J9Method;
use crate::slots::{RUNNING, Reader, named, parameters, unavailable, variables};

const NO_RECORD: &str = "compiled code keeps no record of it";

/// The slots that a stack map has bits for, in the order of the bits.
struct Mapped {
    parameters: Vec<Address>,
    temporaries: Vec<Address>,
    /// How many bits there are. The very last is a flag.
    bits: u64,
    /// The bits of the slots at which objects begin that are allocated in the frame.
    allocations: Option<Address>,
}

impl Reader<'_> {
    fn bit(&self, bits: Address, index: u64) -> Result<bool> {
        Ok(self.image.u8(bits + index / 8)? & (1 << (index % 8)) != 0)
    }

    /// Reads a compiled frame, and follows the registers that it saved on to its caller.
    pub fn compiled(
        &mut self,
        frame: &Frame,
        site: &Site,
        spill: Spill,
        stage: Stage,
        activations: &mut [Activation],
    ) -> Result<()> {
        self.receive(spill);
        let filled = match (
            site.map.filter(|_| stage != Stage::Interrupted),
            activations.last_mut(),
        ) {
            (Some(map), _) => self.mapped(frame, site, map, stage, activations),
            (None, Some(outermost)) if self.detail == Detail::Slots => {
                let reason = if stage == Stage::Interrupted {
                    RUNNING
                } else {
                    NO_RECORD
                };
                outermost
                    .slots
                    .push(unavailable(SlotKind::Local, 0, reason));
                Ok(())
            }
            (None, _) => Ok(()),
        };

        for (number, place) in self.registers.iter_mut().enumerate() {
            *place = place.filter(|_| PRESERVED.contains(&number));
        }
        if stage == Stage::Calling {
            self.save(frame, site)?;
        }
        filled
    }

    fn receive(&mut self, spill: Spill) {
        self.registers = std::array::from_fn(|number| {
            let preserved = PRESERVED.iter().position(|&each| each == number);
            match spill {
                Spill::All(area) => Some(area + number as u64 * SLOT),
                Spill::Preserved(area) => preserved.map(|_| area + number as u64 * SLOT),
                Spill::J2i(area) => preserved.map(|place| area + place as u64 * SLOT),
                Spill::Callee => self.registers[number],
                Spill::Nowhere => None,
            }
        });
    }

    /// The prologue stores the registers that the method uses, by number, below its temporaries.
    fn save(&mut self, frame: &Frame, site: &Site) -> Result<()> {
        let (image, fields) = (self.image, &self.layout.body);
        let read = |member| image.u16(site.body + member);
        let pushes = read(fields.pushes)?;
        let saved = if pushes == 0 { 0 } else { read(fields.saved)? };
        let area =
            frame.bp - (read(fields.scalar_temps)? + read(fields.object_temps)? + pushes) * SLOT;
        for (place, number) in
            (0..).zip((0..REGISTERS.len()).filter(|number| saved & (1 << number) != 0))
        {
            self.registers[number] = Some(area + place * SLOT);
        }
        Ok(())
    }

    fn mapped_slots(
        &self,
        frame: &Frame,
        site: &Site,
        map: StackMap,
        stage: Stage,
    ) -> Result<Mapped> {
        let (image, fields) = (self.image, &self.layout.atlas);
        let atlas = image.pointer(site.body + self.image.layout.body.atlas)?;
        let base = |member| {
            Ok::<_, jweft_model::Error>(frame.bp.offset(image.memory().i16(atlas + member)?.into()))
        };
        let run = |first: Address, count| (0..count).map(|index| first + index * SLOT).collect();
        let (locals, allocations) = (
            base(fields.local_base)?,
            image.pointer(atlas + fields.allocations)?,
        );
        let in_frame = stage == Stage::Calling && (frame.sp..frame.bp).contains(&locals);
        // The table begins with the one map to which it doesn't apply: that of the method's entry.
        let applies = !allocations.is_null() && image.pointer(allocations)? != map.address;
        Ok(Mapped {
            parameters: run(
                base(fields.parameter_base)?,
                image.u16(atlas + fields.parameters)?,
            ),
            temporaries: run(
                locals,
                if in_frame {
                    (frame.bp - locals) / SLOT
                } else {
                    0
                },
            ),
            bits: (image.u16(atlas + image.layout.atlas.map_bytes)? * 8).saturating_sub(1),
            allocations: applies.then_some(allocations + SLOT),
        })
    }

    fn mapped(
        &self,
        frame: &Frame,
        site: &Site,
        map: StackMap,
        stage: Stage,
        activations: &mut [Activation],
    ) -> Result<()> {
        let mapped = self.mapped_slots(frame, site, map, stage)?;
        if let (Detail::Slots, [inlined @ .., outermost]) = (self.detail, &mut *activations) {
            for (scope, activation) in site.scopes.iter().zip(inlined) {
                for variable in variables(self.vm, &scope.method, scope.bci)? {
                    let slot = unavailable(SlotKind::Local, variable.slot, NO_RECORD);
                    activation.slots.push(named(slot, Some(&variable)));
                }
            }
            self.locals(frame, site, map, &mapped, &mut outermost.slots)?;
            self.temporaries(map, &mapped, &mut outermost.slots)?;
            self.saved_registers(map, &mut outermost.slots)?;
        }
        let Some(held) = map.monitors else {
            return Ok(());
        };
        for (scope, activation) in site.scopes.iter().zip(activations) {
            let Some(mask) = scope.monitors else { continue };
            for (index, &slot) in
                (0..mapped.bits).zip(mapped.parameters.iter().chain(&mapped.temporaries))
            {
                if self.bit(held, index)? && self.bit(mask, index)? {
                    self.add_monitor(&mut activation.slots, slot)?;
                }
            }
        }
        Ok(())
    }

    /// Arguments arrive in registers, so a slot of theirs can be trusted only where the map vouches for it.
    fn locals(
        &self,
        frame: &Frame,
        site: &Site,
        map: StackMap,
        mapped: &Mapped,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        let Some(scope) = site.scopes.last() else {
            return Ok(());
        };
        for variable in variables(self.vm, &scope.method, scope.bci)? {
            let home = frame.arg0 - u64::from(variable.slot) * SLOT;
            let slot = match (0..mapped.bits)
                .zip(&mapped.parameters)
                .find(|&(_, &slot)| slot == home)
            {
                Some((index, _)) if self.bit(map.references, index)? => {
                    self.read(SlotKind::Local, variable.slot, Some(Kind::Reference), home)?
                }
                _ => match self.primitive_argument(frame, &scope.method, variable.slot)? {
                    Some(kind) => self.local(frame, variable.slot, kind)?,
                    None => unavailable(SlotKind::Local, variable.slot, NO_RECORD),
                },
            };
            slots.push(named(slot, Some(&variable)));
        }
        Ok(())
    }

    /// The type of the argument in `slot`, if it is a primitive that the caller wrote there and that can't have
    /// changed. The interpreter writes them all, and compiled code those for which it has no register.
    fn primitive_argument(
        &self,
        frame: &Frame,
        method: &J9Method,
        slot: u32,
    ) -> Result<Option<Kind>> {
        let all = parameters(self.vm, method);
        let kinds = Vec::from_iter(all.iter().filter_map(|it| Kind::of(&it.descriptor)));
        // A native method has no bytecodes that would say.
        let number = all.iter().position(|it| it.slot == slot);
        let Some(number) = number.filter(|_| !self.vm.walker.methods.is_native(method)) else {
            return Ok(None);
        };
        let Some(&kind) = kinds.get(number).filter(|&&kind| kind != Kind::Reference) else {
            return Ok(None);
        };
        let is_float = |kind: &Kind| matches!(kind, Kind::Float | Kind::Double);
        let before = kinds[..number]
            .iter()
            .filter(|it| is_float(it) == is_float(&kind));
        let registers = if is_float(&kind) {
            FLOAT_ARGUMENT_REGISTERS
        } else {
            glue::ARGUMENT_REGISTERS
        };
        let is_written = before.count() as u64 >= registers
            || (self.vm.walker.jit).returns_to_interpreter(self.image.pointer(frame.bp)?);
        let name = &self.vm.walker.methods.stacks.method(method.id).name;
        let slots = slot as usize..slot as usize + kind.slots();
        Ok((is_written && keeps_argument(self.image, method, name, slots)?).then_some(kind))
    }

    fn temporaries(&self, map: StackMap, mapped: &Mapped, slots: &mut Vec<Slot>) -> Result<()> {
        let mut covered = Address::NULL;
        for (index, &address) in (mapped.parameters.len() as u64..).zip(&mapped.temporaries) {
            // They are numbered down from the return address, as jdmpview does.
            let number =
                (mapped.parameters.len() + mapped.temporaries.len()) as u32 - index as u32 - 1;
            let has = |bits: Option<Address>| {
                bits.filter(|_| index < mapped.bits)
                    .map_or(Ok(false), |bits| self.bit(bits, index))
            };
            let is_reference = has(Some(map.references))?;
            if !is_reference && has(mapped.allocations)? {
                covered = self.allocated(address, number, slots)?;
            } else if is_reference || address >= covered {
                let slot = self.read(
                    SlotKind::Operand,
                    number,
                    is_reference.then_some(Kind::Reference),
                    address,
                )?;
                slots.push(Slot {
                    name: Some("temporary".into()),
                    ..slot
                });
            }
        }
        Ok(())
    }

    /// Adds the references in an object that lives in the frame, and returns where the object ends.
    fn allocated(&self, address: Address, number: u32, slots: &mut Vec<Slot>) -> Result<Address> {
        let heap = &self.vm.heap;
        let Some(object) = Object::at(address) else {
            return Ok(address);
        };
        let class = heap.class_of(object)?;
        let info = heap.class(class)?;
        let mut members = Vec::new();
        if info.element == Some(Kind::Reference) {
            for index in 0..heap.array(object)?.length.min(u16::MAX.into()) {
                members.push((
                    format!("[{index}]"),
                    heap.locate(object, u64::from(index) * heap.reference_size)?
                        .0,
                ));
            }
        }
        for (_, ancestor) in heap.ancestry(class)? {
            let fields = ancestor
                .fields
                .iter()
                .filter(|field| !field.is_static && field.kind == Kind::Reference);
            members.extend(fields.map(|field| {
                (
                    format!(".{}", field.name),
                    address + u64::from(field.offset),
                )
            }));
        }
        for (member, place) in members {
            let value = Value::Reference(heap.current(heap.decode(place)?));
            let slot = Slot::new(
                SlotKind::Operand,
                number,
                Ok(value),
                Location::Memory(place),
            );
            slots.push(Slot {
                name: Some(format!("stack-allocated {}{member}", info.name).into()),
                ..slot
            });
        }
        Ok(address + heap.footprint(object, class)?)
    }

    fn saved_registers(&self, map: StackMap, slots: &mut Vec<Slot>) -> Result<()> {
        for (number, (name, place)) in (0..).zip(REGISTERS.into_iter().zip(self.registers)) {
            let is_reference = map.registers & (1 << number) != 0;
            let slot = match place {
                Some(place) => self.read(
                    SlotKind::Register,
                    number,
                    is_reference.then_some(Kind::Reference),
                    place,
                )?,
                None if is_reference => {
                    unavailable(SlotKind::Register, number, "no callee has saved it")
                }
                None => continue,
            };
            slots.push(Slot {
                name: Some(name.into()),
                ..slot
            });
        }
        Ok(())
    }
}
