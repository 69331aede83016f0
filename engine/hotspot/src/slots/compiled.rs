//! The slots of a compiled frame, from the values that its debug information describes.
//!
//! That information names the base of an object, never a pointer derived from it, so those need no undoing.

use std::rc::Rc;

use jweft_model::{Class, Error, Heap, Kind, Location, Result, Slot, SlotKind, Value, limits};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use super::{Reader, unavailable};
use crate::code::{Home, Nmethod, OopMapEntry, ScopeValues, SiteKind};
use crate::constants::{LINKAGE, value_tag};
use crate::slot_layout::{CompiledLayout, Declared};
use crate::stream::Stream;

/// Values in one list: a method's locals or operands, or an object's fields.
const MAX_VALUES: u32 = 1 << 16;

/// A `ScopeValue`.
#[derive(Clone)]
pub enum Described {
    Location(u32),
    Int(i32),
    Long(i64),
    Double(u64),
    /// By its number among the code's objects.
    Oop(u32),
    /// An object that exists only as its fields, with its class's mirror. A reference to it from within itself
    /// has no fields.
    Replaced(Box<Described>, Option<Rc<[Described]>>),
    /// A real object if `selector` is -1, else the replaced one of that index.
    Merge {
        selector: Box<Described>,
        object: Box<Described>,
        candidates: Rc<[Described]>,
    },
    Marker,
}

/// Reads values, and remembers the objects among them, to which later ones may refer.
pub struct Parser<'a> {
    layout: &'a CompiledLayout,
    objects: FxHashMap<u32, Described>,
}

impl<'a> Parser<'a> {
    pub fn new(layout: &'a CompiledLayout) -> Self {
        Self {
            layout,
            objects: FxHashMap::default(),
        }
    }

    pub fn list(&mut self, stream: &mut Stream<'_>, depth: usize) -> Result<Vec<Described>> {
        (0..stream.count(MAX_VALUES)?)
            .map(|_| self.value(stream, depth))
            .collect()
    }

    fn value(&mut self, stream: &mut Stream<'_>, depth: usize) -> Result<Described> {
        if depth > limits::NESTING / 8 {
            return Err(stream.corrupt("its objects are nested too deeply"));
        }
        Ok(match stream.unsigned()? {
            value_tag::LOCATION => Described::Location(stream.unsigned()?),
            value_tag::INT => Described::Int(stream.signed()?),
            value_tag::OOP => Described::Oop(stream.unsigned()?),
            value_tag::LONG => Described::Long(
                i64::from(stream.signed()? as u32) | i64::from(stream.signed()?) << 32,
            ),
            // The halves are stored with their bits reversed, which makes round numbers short.
            value_tag::DOUBLE => Described::Double(
                u64::from(stream.unsigned()?.reverse_bits()) << 32
                    | u64::from(stream.unsigned()?.reverse_bits()),
            ),
            value_tag::OBJECT | value_tag::BOX => {
                let id = stream.unsigned()?;
                if self.layout.objects_have_root_flag {
                    stream.byte()?;
                }
                let mirror = Box::new(self.leaf(stream, depth)?);
                (self.objects).insert(id, Described::Replaced(mirror.clone(), None));
                if self.layout.objects_have_properties {
                    self.leaf(stream, depth)?;
                }
                let object =
                    Described::Replaced(mirror, Some(self.list(stream, depth + 1)?.into()));
                self.objects.insert(id, object.clone());
                object
            }
            value_tag::MERGE => {
                let id = stream.unsigned()?;
                let (selector, object) = (self.leaf(stream, depth)?, self.leaf(stream, depth)?);
                let among = |candidates: Vec<Described>| Described::Merge {
                    selector: Box::new(selector.clone()),
                    object: Box::new(object.clone()),
                    candidates: candidates.into(),
                };
                self.objects.insert(id, among(Vec::new()));
                let merge = among(self.list(stream, depth + 1)?);
                self.objects.insert(id, merge.clone());
                merge
            }
            value_tag::OBJECT_ID => {
                let id = stream.unsigned()?;
                self.objects.get(&id).cloned().ok_or_else(|| {
                    stream.corrupt("it refers to an object that it hasn't described")
                })?
            }
            value_tag::MARKER => Described::Marker,
            _ => {
                return Err(stream.corrupt("it describes a value in a way that jweft doesn't know"));
            }
        })
    }

    /// A value that refers to no others, which keeps a damaged stream from building a huge tree.
    fn leaf(&mut self, stream: &mut Stream<'_>, depth: usize) -> Result<Described> {
        Ok(match self.value(stream, depth + 1)? {
            Described::Replaced(..) | Described::Merge { .. } => Described::Marker,
            leaf => leaf,
        })
    }
}

pub(super) const DEAD: &str = "optimised away";
const BETWEEN_SAFEPOINTS: &str =
    "the compiled code was stopped between safepoints, where nothing records its values";

impl Reader<'_> {
    fn layout(&self) -> Result<&CompiledLayout> {
        self.vm.slot_layout.compiled.get()
    }

    /// Parses one of the scope's lists, after the objects that it may refer to. `None` if the frame has no record.
    fn described<T>(
        &self,
        list: fn(&ScopeValues) -> u32,
        mut item: impl FnMut(&mut Parser<'_>, &mut Stream<'_>) -> Result<T>,
    ) -> Result<Option<Vec<T>>> {
        let Some((values, nmethod)) = self.scope.values.as_ref().zip(self.frame.site.nmethod())
        else {
            return Ok(None);
        };
        if list(values) == 0 {
            return Ok(Some(Vec::new()));
        }
        let stream = |offset| {
            Nmethod::stream(
                nmethod,
                self.vm.heap.memory(),
                self.vm.walker.code.methods.encoding,
                offset,
            )
        };
        let mut parser = Parser::new(self.layout()?);
        if values.objects != 0 {
            parser.list(&mut stream(values.objects), 0)?;
        }
        let mut stream = stream(list(values));
        (0..stream.count(MAX_VALUES)?)
            .map(|_| item(&mut parser, &mut stream))
            .collect::<Result<_>>()
            .map(Some)
    }

    pub(super) fn compiled_locals(&self, declared: &[Declared]) -> Result<Vec<Slot>> {
        if self.scope.method.is_native {
            return Ok(Vec::new());
        }
        let values = self.described(
            |values| values.locals,
            |parser, stream| parser.value(stream, 0),
        )?;
        let local = |(index, declared): (usize, &Declared)| {
            let kind = declared.kind?;
            // A long or a double is described in the second of its two slots.
            Some(
                match values
                    .as_ref()
                    .map(|values| values.get(index + kind.slots() - 1))
                {
                    Some(Some(value)) => Slot {
                        unallocated: self.put_together(value),
                        ..self.evaluate(SlotKind::Local, index as u32, value, Some(kind))
                    },
                    Some(None) => unavailable(SlotKind::Local, index as u32, DEAD),
                    None => unavailable(SlotKind::Local, index as u32, BETWEEN_SAFEPOINTS),
                },
            )
        };
        Ok(declared.iter().enumerate().filter_map(local).collect())
    }

    pub(super) fn compiled_operands(&self) -> Result<Vec<Slot>> {
        let values = self
            .described(
                |values| values.operands,
                |parser, stream| parser.value(stream, 0),
            )?
            .unwrap_or_default();
        let is_wide = |index: usize| {
            values
                .get(index)
                .and_then(|value| self.own_kind(value))
                .is_some_and(|kind| kind.slots() == 2)
        };
        let operands = values
            .iter()
            .enumerate()
            .filter(|&(index, _)| !is_wide(index + 1));
        Ok(operands
            .map(|(index, value)| {
                self.evaluate(
                    SlotKind::Operand,
                    index.saturating_sub(is_wide(index).into()) as u32,
                    value,
                    None,
                )
            })
            .collect())
    }

    pub(super) fn compiled_monitors(&self) -> Result<Vec<Slot>> {
        let monitor = |parser: &mut Parser<'_>, stream: &mut Stream<'_>| {
            let _lock_record = stream.unsigned()?;
            Ok((parser.value(stream, 0)?, stream.byte()? != 0))
        };
        let monitors = self
            .described(|values| values.monitors, monitor)?
            .unwrap_or_default();
        let slot = |(index, (owner, eliminated)): (u32, &(Described, bool))| match eliminated {
            true => unavailable(
                SlotKind::Monitor,
                index,
                "the compiler did away with this lock",
            ),
            false => self.evaluate(SlotKind::Monitor, index, owner, Some(Kind::Reference)),
        };
        Ok((0..).zip(&monitors).map(slot).collect())
    }

    /// The type that a description implies. It doesn't tell an int from a float.
    fn own_kind(&self, value: &Described) -> Option<Kind> {
        let layout = self.layout().ok()?;
        match *value {
            Described::Location(location) => match location & layout.type_mask {
                kind if kind == layout.oop || kind == layout.narrow_oop => Some(Kind::Reference),
                kind if kind == layout.long => Some(Kind::Long),
                kind if kind == layout.double => Some(Kind::Double),
                _ => None,
            },
            Described::Long(_) => Some(Kind::Long),
            Described::Double(_) => Some(Kind::Double),
            Described::Oop(_) | Described::Replaced(..) | Described::Merge { .. } => {
                Some(Kind::Reference)
            }
            Described::Int(_) | Described::Marker => None,
        }
    }

    pub(super) fn evaluate(
        &self,
        kind: SlotKind,
        index: u32,
        value: &Described,
        declared: Option<Kind>,
    ) -> Slot {
        let (layout, own) = match self.layout() {
            Ok(layout) => (layout, self.own_kind(value)),
            Err(error) => return Slot::read(kind, index, Err(error), Location::Nowhere),
        };
        let dead = || unavailable(kind, index, DEAD);
        // A description of another width than the variable's is of a value that no longer matters.
        if declared.is_some_and(|declared| {
            declared.size().map(|size| size.max(4)) != own.map_or(Some(4), Kind::size)
        }) {
            return dead();
        }
        let constant = |bits: u64| {
            Slot::new(
                kind,
                index,
                Ok(declared
                    .or(own)
                    .map_or(Value::Raw(bits), |kind| kind.value(bits))),
                Location::Nowhere,
            )
        };
        match value {
            Described::Location(location) if location & layout.type_mask == layout.invalid => {
                dead()
            }
            Described::Location(location) => {
                match (self.locate(layout.home(*location)), declared.or(own)) {
                    (Err(error), _) => unavailable(kind, index, error.to_string()),
                    (Ok(address), Some(Kind::Reference)) => self.reference(
                        kind,
                        index,
                        address,
                        location & layout.type_mask == layout.narrow_oop,
                    ),
                    (Ok(address), Some(value_kind)) => self.typed(kind, index, address, value_kind),
                    (Ok(address), None) => {
                        let bits = self
                            .vm
                            .heap
                            .memory()
                            .u32(address)
                            .map(|bits| Value::Raw(bits.into()));
                        Slot::read(
                            kind,
                            index,
                            bits.map_err(Error::from),
                            Location::Memory(address),
                        )
                    }
                }
            }
            Described::Int(value) => constant((*value as u32).into()),
            Described::Long(value) => constant(*value as u64),
            Described::Double(bits) => constant(*bits),
            Described::Oop(number) => {
                Slot::read(kind, index, self.constant_oop(*number), Location::Nowhere)
            }
            Described::Replaced(mirror, _) => {
                let class = (self.replaced_class(mirror))
                    .and_then(|class| self.vm.heap.class_name(class).ok())
                    .unwrap_or_else(|| "object".into());
                unavailable(
                    kind,
                    index,
                    format!("scalar-replaced {class}: the compiler never allocated it"),
                )
            }
            Described::Merge {
                selector, object, ..
            } => match self.evaluate(kind, index, selector, Some(Kind::Int)).value {
                Ok(Value::Int(-1)) => self.evaluate(kind, index, object, Some(Kind::Reference)),
                _ => unavailable(
                    kind,
                    index,
                    "scalar-replaced object: the compiler never allocated it",
                ),
            },
            Described::Marker => dead(),
        }
    }

    fn constant_oop(&self, number: u32) -> Result<Value> {
        let slot = self
            .frame
            .site
            .nmethod()
            .and_then(|nmethod| nmethod.oop_slot(number));
        let object = slot.map_or(Ok(None), |slot| self.vm.heap.oop_handle(slot))?;
        object
            .map(|object| self.vm.heap.class_of(object))
            .transpose()?;
        Ok(Value::Reference(object))
    }

    pub(super) fn replaced_class(&self, mirror: &Described) -> Option<Class> {
        let Described::Oop(number) = *mirror else {
            return None;
        };
        let mirror = self.constant_oop(number).ok()?.object()?;
        self.vm.heap.mirrored(mirror).ok()?
    }

    /// The references that the collector knows this frame to hold, wherever no slot in `named` shows them: the
    /// fields of replaced objects, temporaries, and a native method's arguments.
    pub(super) fn other_references(&self, named: &[Vec<Slot>]) -> Result<Vec<Slot>> {
        let (Some(maps), Some(blob), true) = (
            &self.vm.walker.code.oop_maps,
            &self.frame.site.blob,
            self.frame.site.exact,
        ) else {
            return Ok(Vec::new());
        };
        let kind = if self.scope.method.is_native {
            SlotKind::JniLocal
        } else {
            SlotKind::Register
        };
        let first = named
            .iter()
            .flatten()
            .filter(|slot| slot.kind == kind)
            .count();
        let mut slots = Vec::new();
        for entry in maps
            .get()?
            .at(self.vm.heap.memory(), blob, self.frame.at.pc)?
        {
            let OopMapEntry::Oop { home, narrow } = entry else {
                continue;
            };
            let address = self.locate(home)?;
            if !named
                .iter()
                .flatten()
                .any(|slot| slot.location == Location::Memory(address))
            {
                let slot = self.reference(kind, (first + slots.len()) as u32, address, narrow);
                slots.extend((slot.value != Ok(Value::Reference(None))).then_some(slot));
            }
        }
        Ok(slots)
    }

    /// Where a value is now.
    fn locate(&self, home: Home) -> Result<Address> {
        let walker = &self.vm.walker;
        let number = match home {
            Home::Stack(offset) => return Ok(self.frame.at.unextended_sp + offset),
            Home::Register(number) => number,
        };
        // Java methods keep no register for their callers but the frame pointer. Stubs say which others they saved.
        let stub = self
            .callees
            .last()
            .filter(|callee| callee.site.kind == SiteKind::Stub);
        if let (Some(stub), Some(maps)) = (stub, &walker.code.oop_maps)
            && let Some(blob) = &stub.site.blob
        {
            for entry in maps.get()?.at(walker.memory(), blob, stub.at.pc)? {
                if let OopMapEntry::Saved { offset, register } = entry
                    && register == number
                {
                    return Ok(stub.at.unextended_sp + offset);
                }
            }
        }
        if number == walker.cpu.fp_vm_register {
            return Ok(self.frame.at.sp - LINKAGE);
        }
        Err(Error::not_found(
            "it is in a register that no frame above has saved",
        ))
    }
}
