//! Value classes, a preview of JDK 28. A field or an array may hold a value's own fields, flat, in place of a reference.
//!
//! A flat field is given as those fields, with dotted names: `origin.x` and `origin.y`. One that may be null starts
//! with the boolean `origin.$nonNull`.

use jweft_model::{Class, Error, Field, Kind, Result};
use jweft_target::Address;

use super::Classes;
use crate::tables::{self, Tables};

/// Flat values within one another, and superclasses of a value class.
const MAX_DEPTH: usize = 64;
/// The fields of one class once its flat ones are spelt out.
const MAX_FIELDS: usize = 1 << 20;

pub struct ValueLayout {
    /// In a class, an array with an entry for each field that it declares.
    field_infos: tables::Field,
    first_info: u64,
    info_size: u64,
    info_class: tables::Field,
    /// In a value class, the structure that has the two offsets below.
    members: tables::Field,
    payload: tables::Field,
    null_marker: tables::Field,
}

impl ValueLayout {
    pub fn new(tables: &Tables) -> Result<Self> {
        Ok(Self {
            field_infos: tables.field("InstanceKlass::_value_field_layout_info_array")?,
            first_info: tables.field("Array<ValueFieldLayoutInfo>::_data")?.offset,
            info_size: tables.size("ValueFieldLayoutInfo")?,
            info_class: tables.field("ValueFieldLayoutInfo::_klass")?,
            members: tables.field("InstanceKlass::_adr_value_klass_members")?,
            payload: tables.field("ValueKlass::Members::_payload_offset")?,
            null_marker: tables.field("ValueKlass::Members::_null_marker_offset")?,
        })
    }
}

/// How a declared field is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// As a primitive or a reference.
    Plain,
    /// As the fields of its value.
    Flat { nullable: bool },
}

/// Collects fields. `visited` counts them and their classes, since a damaged class may contain itself.
#[derive(Default)]
struct Flattened {
    fields: Vec<Field>,
    visited: usize,
}

/// Where a value lies in its holder, and what goes before the names of its fields.
struct Placement<'a> {
    prefix: &'a str,
    /// Added to an offset in an object of the value's class, it gives the offset in the holder.
    shift: u32,
    depth: usize,
}

impl Classes {
    /// The fields that a class declares, with flat ones spelt out.
    pub(super) fn flattened_fields(&self, class: Address) -> Result<Vec<Field>> {
        let mut all = Flattened::default();
        for (index, declared) in self.declared_fields(class)?.into_iter().enumerate() {
            self.add_field(class, index, declared, 0, &mut all)?;
        }
        Ok(all.fields)
    }

    /// The fields of one element of a flat array, with offsets from the element.
    pub fn element_fields(&self, array: Class) -> Result<Vec<Field>> {
        let element = self.tables.field("ObjArrayKlass::_element_klass")?;
        let value = element.pointer(self.memory(), array.address())?;
        let placement = Placement {
            prefix: "",
            shift: self.value_offsets(value)?.0.wrapping_neg(),
            depth: 0,
        };
        let mut all = Flattened::default();
        self.add_instance_fields(value, &placement, &mut all)?;
        Ok(all.fields)
    }

    /// Where an object of a value class has its first field, and its null marker.
    fn value_offsets(&self, class: Address) -> Result<(u32, u32)> {
        let (memory, layout) = (self.memory(), self.values.get()?);
        let members = layout.members.pointer(memory, class)?;
        let read = |field: tables::Field| field.unsigned(memory, members).map(|it| it as u32);
        Ok((read(layout.payload)?, read(layout.null_marker)?))
    }

    /// Adds the field that `class` declares at `index`.
    fn add_field(
        &self,
        class: Address,
        index: usize,
        (field, storage): (Field, Storage),
        depth: usize,
        all: &mut Flattened,
    ) -> Result<()> {
        let Storage::Flat { nullable } = storage else {
            all.fields.push(field);
            return Ok(());
        };
        let (memory, layout) = (self.memory(), self.values.get()?);
        let info = layout.field_infos.pointer(memory, class)?
            + layout.first_info
            + layout.info_size.wrapping_mul(index as u64);
        let value = layout.info_class.pointer(memory, info)?;
        let name = self.symbol(self.name.pointer(memory, value)?)?;
        if *field.descriptor != format!("L{name};") {
            let detail = format!("its flat field {} is laid out as a {name}", field.name);
            return Err(Error::corrupt("the class", class, detail));
        }
        let (payload, null_marker) = self.value_offsets(value)?;
        let placement = Placement {
            prefix: &format!("{}.", field.name),
            shift: field.offset.wrapping_sub(payload),
            depth: depth + 1,
        };
        all.fields.extend(nullable.then(|| Field {
            name: format!("{}$nonNull", placement.prefix).into(),
            descriptor: "Z".into(),
            kind: Kind::Boolean,
            offset: null_marker.wrapping_add(placement.shift),
            is_static: false,
            access: 0,
        }));
        self.add_instance_fields(value, &placement, all)
    }

    /// Adds the instance fields of a value class, those that it inherits first.
    fn add_instance_fields(
        &self,
        class: Address,
        placement: &Placement<'_>,
        all: &mut Flattened,
    ) -> Result<()> {
        if class == self.root.address() {
            return Ok(());
        }
        let declared = self.declared_fields(class)?;
        all.visited += 1 + declared.len();
        if placement.depth > MAX_DEPTH || all.visited > MAX_FIELDS {
            return Err(Error::corrupt(
                "the value class",
                class,
                "it contains itself",
            ));
        }
        let inherited = Placement {
            depth: placement.depth + 1,
            ..*placement
        };
        let superclass = self.superclass.pointer(self.memory(), class)?;
        self.add_instance_fields(superclass, &inherited, all)?;
        for (index, (field, storage)) in declared.into_iter().enumerate() {
            if !field.is_static {
                let field = Field {
                    name: format!("{}{}", placement.prefix, field.name).into(),
                    offset: field.offset.wrapping_add(placement.shift),
                    ..field
                };
                self.add_field(class, index, (field, storage), placement.depth, all)?;
            }
        }
        Ok(())
    }
}
