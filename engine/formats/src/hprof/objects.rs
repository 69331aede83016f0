//! The classes, instances and arrays of a heap dump.

use jweft_model::{Class, ClassInfo, Error, Field, Heap, Kind, Object, Value};
use rustc_hash::FxHashMap;

use super::losses::Losses;
use super::stream::{ID_SIZE, NO_TRACE, Stream, width};
use super::{Classes, Known};
use crate::hprof::error::{HprofError, Result};
use jweft_session::Session;

const ROOT_STICKY_CLASS: u8 = 0x05;
const CLASS_DUMP: u8 = 0x20;
const INSTANCE_DUMP: u8 = 0x21;
const OBJECT_ARRAY_DUMP: u8 = 0x22;
const PRIMITIVE_ARRAY_DUMP: u8 = 0x23;

const MIRROR_CLASS: &str = "java.lang.Class";
const LOADER_FIELD: &str = "classLoader";
/// A record's length has 32 bits, so larger arrays are cut, as in the JVM's own dumps.
const LARGEST_ARRAY: usize = u32::MAX as usize - 64;
/// Elements read at a time.
const BATCH: u32 = 1 << 14;

pub fn internal_name(info: &ClassInfo) -> String {
    // A hidden class has a slash before its address in Java, and a plus sign inside the VM.
    info.name.replace('/', "+").replace('.', "/")
}

/// The format has no place for the fields of a class's mirror, so its references go among the statics, like this.
fn mirror_field_name(field: &Field) -> String {
    format!("<{}>", field.name)
}

fn instance_fields(info: &ClassInfo) -> impl Iterator<Item = &Field> {
    info.fields.iter().filter(|field| !field.is_static)
}

/// Writes the name of every class and field.
pub fn name_members(classes: &Classes, stream: &mut Stream) -> Result<()> {
    for Known { info, .. } in classes.order.iter().map(|class| &classes.known[class]) {
        stream.name(&internal_name(info))?;
        for field in &info.fields {
            stream.name(&field.name)?;
            if &*info.name == MIRROR_CLASS {
                stream.name(&mirror_field_name(field))?;
            }
        }
    }
    Ok(())
}

struct Dumper<'a> {
    heap: &'a dyn Heap,
    classes: &'a Classes,
    mirror_class: Option<Class>,
    /// The boot loader, where it is an object.
    boot_loader: Option<Object>,
    /// The instance fields of each class: its own first, then those of each superclass.
    layouts: FxHashMap<Class, Vec<Field>>,
    bytes: Vec<u8>,
    unreadable: Losses,
    left_out: Losses,
}

pub fn write(session: &Session, classes: &Classes, stream: &mut Stream) -> Result<()> {
    let heap = session.vm().heap();
    let mirror_class = heap.boot_class(MIRROR_CLASS)?;
    let boot_loader = match mirror_class
        .map(|class| heap.mirror(class))
        .transpose()?
        .flatten()
    {
        Some(mirror) => session
            .objects()
            .at(mirror)
            .get(LOADER_FIELD)?
            .map(|it| it.object()),
        None => None,
    };
    let mut dumper = Dumper {
        heap,
        classes,
        mirror_class,
        boot_loader,
        layouts: FxHashMap::default(),
        bytes: Vec::new(),
        unreadable: Losses::default(),
        left_out: Losses::default(),
    };
    for &class in &classes.order {
        let fields = dumper
            .left_out
            .survive(heap.ancestry(class))?
            .into_iter()
            .flatten();
        let fields =
            fields.flat_map(|(_, info)| instance_fields(&info).cloned().collect::<Vec<_>>());
        dumper.layouts.insert(class, fields.collect());
    }
    classes
        .order
        .iter()
        .try_for_each(|&class| dumper.class(class, stream))?;

    // The visit can only end with an error of the heap's kind, so a failure to write waits here.
    let mut failure: Option<HprofError> = None;
    let visited = session.sound_objects(&mut |object, class| {
        dumper.object(object, class, stream).map_err(|failed| {
            failure = Some(failed);
            Error::unsupported("the dump has failed")
        })
    });
    failure.map_or(Ok(()), Err)?;
    visited?;
    dumper
        .unreadable
        .report("value", "written as zero", heap.warnings());
    dumper
        .left_out
        .report("object", "left out", heap.warnings());
    Ok(())
}

impl Dumper<'_> {
    fn class(&mut self, class: Class, stream: &mut Stream) -> Result<()> {
        let (heap, Known { id, info, .. }) = (self.heap, &self.classes.known[&class]);
        let mut statics = Vec::new();
        for field in info.fields.iter().filter(|field| field.is_static) {
            statics.push((
                stream.name(&field.name)?,
                field.kind,
                self.unreadable.survive(heap.static_value(class, field))?,
            ));
        }
        let mut loader = None;
        if let (Some(mirror), Some(known)) = (
            heap.mirror(class)?,
            self.mirror_class
                .and_then(|class| self.classes.known.get(&class)),
        ) {
            for field in instance_fields(&known.info).filter(|field| field.kind == Kind::Reference)
            {
                let Some(held) = self
                    .unreadable
                    .survive(heap.reference(mirror, field.offset))?
                    .flatten()
                else {
                    continue;
                };
                if &*field.name == LOADER_FIELD {
                    loader = Some(held);
                } else {
                    statics.push((
                        stream.name(&mirror_field_name(field))?,
                        field.kind,
                        Some(Value::Reference(Some(held))),
                    ));
                }
            }
        }
        let fields = instance_fields(info)
            .map(|field| Ok((stream.name(&field.name)?, field.kind)))
            .collect::<Result<Vec<_>>>()?;
        let superclass = info
            .superclass
            .and_then(|superclass| self.classes.known.get(&superclass))
            .map_or(0, |known| known.id);
        let size: usize = self.layouts[&class]
            .iter()
            .map(|field| width(field.kind))
            .sum();
        stream.heap(CLASS_DUMP, |record| {
            // After the loader: signers, protection domain and two reserved ids. After the size: the constant pool.
            record
                .u64(*id)
                .u32(NO_TRACE)
                .u64(superclass)
                .object(loader)
                .bytes(&[0; 4 * ID_SIZE])
                .u32(size as u32)
                .u16(0);
            record.u16(statics.len() as u16);
            for &(name, kind, value) in &statics {
                record.u64(name).kind(kind).value(kind, value);
            }
            fields
                .iter()
                .fold(record.u16(fields.len() as u16), |record, &(name, kind)| {
                    record.u64(name).kind(kind)
                })
        })?;
        if loader.is_none() || loader == self.boot_loader {
            stream.heap(ROOT_STICKY_CLASS, |record| record.u64(*id))?;
        }
        Ok(())
    }

    fn object(&mut self, object: Object, class: Class, stream: &mut Stream) -> Result<()> {
        let heap = self.heap;
        let known = self.classes.known.get(&class).ok_or_else(|| {
            Error::corrupt("the object", object.address(), "its class is not loaded")
        });
        let Some(known) = self.left_out.survive(known)? else {
            return Ok(());
        };
        if known.info.element.is_some() {
            return self.array(object, known.id, stream);
        }
        // A mirror is in the dump already, as its class.
        if Some(class) == self.mirror_class
            && let Ok(Some(mirrored)) = heap.mirrored(object)
            && self
                .classes
                .known
                .get(&mirrored)
                .is_some_and(|known| known.id == object.address().0)
        {
            return Ok(());
        }
        let fields = &self.layouts[&class];
        let size: usize = fields.iter().map(|field| width(field.kind)).sum();
        let mut survived = Ok(());
        stream.heap(INSTANCE_DUMP, |record| {
            record
                .object(Some(object))
                .u32(NO_TRACE)
                .u64(known.id)
                .u32(size as u32);
            fields.iter().fold(record, |record, field| {
                let value = self
                    .unreadable
                    .survive(heap.value(object, field))
                    .map_err(|cancelled| survived = Err(cancelled));
                record.value(field.kind, value.ok().flatten())
            })
        })?;
        survived
    }

    fn array(&mut self, object: Object, class_id: u64, stream: &mut Stream) -> Result<()> {
        let heap = self.heap;
        let Some(array) = self.left_out.survive(heap.array(object))? else {
            return Ok(());
        };
        let size = width(array.element);
        let length = array
            .length
            .min((LARGEST_ARRAY / size).try_into().unwrap_or(u32::MAX));
        if length < array.length {
            heap.warnings().gap(format!(
                "the array at {object} is cut to {length} elements, the most that the format holds"
            ));
        }
        let is_references = array.element == Kind::Reference;
        let tag = if is_references {
            OBJECT_ARRAY_DUMP
        } else {
            PRIMITIVE_ARRAY_DUMP
        };
        stream.heap_with_rest(tag, length as usize * size, |record| {
            record.object(Some(object)).u32(NO_TRACE).u32(length);
            if is_references {
                record.u64(class_id)
            } else {
                record.kind(array.element)
            }
        })?;
        for first in (0..length).step_by(BATCH as usize) {
            let count = BATCH.min(length - first);
            self.bytes.clear();
            if is_references {
                for index in first..first + count {
                    let element = self
                        .unreadable
                        .survive(heap.element(object, index))?
                        .flatten();
                    self.bytes.extend(
                        element
                            .map_or(0, |element| element.address().0)
                            .to_be_bytes(),
                    );
                }
            } else {
                self.bytes.resize(count as usize * size, 0);
                if self
                    .unreadable
                    .survive(heap.elements(object, first, &mut self.bytes))?
                    .is_none()
                {
                    self.bytes.fill(0);
                }
                self.bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            stream.more(&self.bytes)?;
        }
        Ok(())
    }
}
