//! Where a class's fields lie. The VM keeps no table of offsets, so they follow from its rules:
//!
//! - Every primitive but a `long` or `double` takes four bytes.
//! - After the inherited fields come the wide ones, then the references, then the narrow ones, each in order of
//!   declaration, and each kind followed by those that the VM adds.
//! - A four-byte hole that alignment leaves, here or in a superclass, goes to the first field that fits.
//!
//! The size that results must be the one that the class records.

use jweft_model::{Class, Error, Field, Kind, Result};
use jweft_target::Address;

use crate::image::Image;
use crate::linkage::SLOT;

const NARROW: u64 = 4;
/// `J9Class.lockOffset` of a class whose objects have no lock word.
pub const NO_LOCK_WORD: u64 = u64::MAX;

/// The three widths, in the order in which they are laid out.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Wide,
    Reference,
    Narrow,
}

impl Width {
    fn of(field: &Field) -> Self {
        match field.kind {
            Kind::Long | Kind::Double => Self::Wide,
            Kind::Reference => Self::Reference,
            _ => Self::Narrow,
        }
    }
}

/// What a class starts from.
struct Base {
    /// The first free offset.
    end: u64,
    hole: Option<u64>,
}

/// The fields that `class` declares, then those that the VM adds to it by name.
pub fn of(
    image: &Image,
    class: Class,
    superclass: Option<Class>,
    reference_size: u64,
) -> Result<Vec<Field>> {
    let (layout, rom) = (&image.layout, image.rom_class(class)?);
    let mut fields = declared(image, rom)?;
    place_statics(&mut fields);
    // These have no instances, and keep something else in place of a size.
    if image.has_modifier(class, layout.classes.interface | layout.classes.primitive)? {
        return Ok(fields);
    }
    let added = added(image, rom)?;

    // The lock word and the finaliser's link are as wide as a reference, and count as primitives.
    let link = if reference_size == NARROW {
        Width::Narrow
    } else {
        Width::Wide
    };
    let mut extra: Vec<_> = added.iter().map(Width::of).collect();
    for (member, absent) in [
        (layout.class.lock, NO_LOCK_WORD),
        (layout.class.finalize_link, 0),
    ] {
        let inherited =
            superclass.map_or(Ok(absent), |parent| image.word(parent.address() + member))?;
        if inherited == absent && image.word(class.address() + member)? != absent {
            extra.push(link);
        }
    }

    let base = base(image, class, superclass, reference_size)?;
    let contended =
        image.u32(rom + layout.rom_class.extra_modifiers)? & layout.classes.contended != 0;
    let line = if contended {
        image.u32(image.vm + layout.vm.cache_line)?
    } else {
        0
    };
    let size = place(&mut fields, &extra, base, reference_size, line);
    let recorded = image
        .word(class.address() + layout.class.instance_size)?
        .wrapping_add(reference_size);
    if size != recorded {
        let detail = format!("its fields add up to {size} bytes, but it records {recorded}");
        return Err(Error::corrupt("the class", class.address(), detail));
    }
    fields.extend(added);
    Ok(fields)
}

fn base(image: &Image, class: Class, superclass: Option<Class>, header: u64) -> Result<Base> {
    let layout = &image.layout.class;
    let empty = Base {
        end: header,
        hole: None,
    };
    let Some(parent) = superclass else {
        return Ok(empty);
    };
    // `Object` has a lock word, which a direct subclass may do without.
    if image.word(class.address() + layout.lock)? == NO_LOCK_WORD
        && image.superclass(parent)?.is_none()
    {
        return Ok(empty);
    }
    let end = image.u32(parent.address() + layout.instance_size)? + header;
    Ok(Base {
        end,
        hole: Some(image.u32(parent.address() + layout.hole)?).filter(|&hole| hole != end),
    })
}

/// Gives the instance fields their offsets, and returns the size of an object. A contended class, whose `line` is
/// that of the cache, keeps its declared fields on lines of their own.
fn place(
    fields: &mut [Field],
    mut extra: &[Width],
    base: Base,
    reference_size: u64,
    line: u64,
) -> u64 {
    let Base { mut end, mut hole } = base;
    let bytes = |width| match width {
        Width::Wide => 8,
        Width::Reference => reference_size,
        Width::Narrow => NARROW,
    };
    if line != 0 {
        end = ((end + extra.iter().map(|&width| bytes(width)).sum::<u64>()) & !7) + line;
        (extra, hole) = (&[], None);
    }
    let declared = fields.iter_mut().filter(|field| !field.is_static);
    let mut members: Vec<_> = declared
        .map(|field| (Width::of(field), Some(field)))
        .collect();
    members.extend(extra.iter().map(|&width| (width, None)));

    if line == 0 && end % 8 != 0 && members.iter().any(|&(width, _)| bytes(width) == 8) {
        hole = Some(end);
        end += NARROW;
    }
    let fitting = members
        .iter()
        .enumerate()
        .filter(|(_, (width, _))| bytes(*width) == NARROW);
    let filler =
        fitting.min_by_key(|(_, (width, field))| (field.is_none(), *width == Width::Reference));
    if let (Some(hole), Some((index, _))) = (hole, filler)
        && let (_, Some(field)) = members.remove(index)
    {
        field.offset = hole as u32;
    }
    members.sort_by_key(|&(width, _)| width as u8);
    for (width, field) in members {
        if let Some(field) = field {
            field.offset = end as u32;
        }
        end += bytes(width);
    }
    end.next_multiple_of(line.max(8))
}

/// Each static field has a slot of its own: references first, wide ones last.
fn place_statics(fields: &mut [Field]) {
    let mut next = 0;
    for width in [Width::Reference, Width::Narrow, Width::Wide] {
        for field in fields
            .iter_mut()
            .filter(|field| field.is_static && Width::of(field) == width)
        {
            field.offset = next;
            next += SLOT as u32;
        }
    }
}

fn declared(image: &Image, rom: Address) -> Result<Vec<Field>> {
    let (layout, flags) = (&image.layout, &image.layout.fields);
    let mut shape = image.relative(rom + layout.rom_class.fields)?;
    let mut fields = Vec::new();
    for _ in 0..image.u16(rom + layout.rom_class.field_count)? {
        fields.push(field(image, shape, 0)?);
        let modifiers = image.u32(shape + layout.rom_field.modifiers)?;
        let has = |flag| modifiers & flag != 0;
        let words = u64::from(has(flags.constant)) * (1 + u64::from(has(flags.wide)))
            + u64::from(has(flags.generic));
        shape = shape + layout.rom_field.size + 4 * words;
        for annotations in [flags.annotations, flags.type_annotations] {
            if has(annotations) {
                shape = image.after_annotations(shape)?;
            }
        }
    }
    Ok(fields)
}

fn added(image: &Image, rom: Address) -> Result<Vec<Field>> {
    let (layout, hidden) = (&image.layout, &image.layout.hidden_field);
    let name = image.relative_text(rom + layout.rom_class.name)?;
    let mut fields = Vec::new();
    for entry in image.list(
        "the list of hidden fields",
        image.pointer(image.vm + layout.vm.hidden_fields)?,
        hidden.next,
    )? {
        if image.text(image.pointer(entry + hidden.class)?)? == name {
            fields.push(field(
                image,
                image.pointer(entry + hidden.shape)?,
                image.u32(entry + hidden.offset)? as u32,
            )?);
        }
    }
    Ok(fields)
}

fn field(image: &Image, shape: Address, offset: u32) -> Result<Field> {
    let layout = &image.layout;
    let descriptor = image.relative_text(shape + layout.names.signature)?;
    let modifiers = image.u32(shape + layout.rom_field.modifiers)?;
    Ok(Field {
        name: image.relative_text(shape + layout.names.name)?,
        kind: Kind::of(&descriptor)
            .ok_or_else(|| Error::corrupt("the field", shape, "it has no type"))?,
        descriptor,
        offset,
        is_static: modifiers & layout.methods.is_static != 0,
        access: modifiers as u16,
    })
}

impl Image {
    /// Steps over a block of annotations: a 32-bit length, the bytes, and padding.
    pub fn after_annotations(&self, block: Address) -> Result<Address> {
        Ok(block + 4 + self.u32(block)?.next_multiple_of(4))
    }
}
