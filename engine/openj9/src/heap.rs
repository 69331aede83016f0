//! Objects and arrays.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use jweft_model::{
    Array, Class, ClassInfo, Context, Error, Field, Heap, Kind, Measured, Object, Region,
    RegionWalk, Result, RootKind, Value, Warnings,
};
use jweft_target::{Address, Memory};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::classes::Classes;
use crate::image::Image;
use crate::regions::Stretch;

/// What sizing an object needs of its class.
#[derive(Clone, Copy)]
enum Shape {
    /// `hash` is where an object that has moved keeps its hash code, which may be at its end.
    Instance {
        size: u64,
        hash: u64,
    },
    Array(Kind),
}

/// Where an array's elements are.
enum Storage {
    /// Together, after the header or outside the heap.
    Whole(Address),
    /// In leaves of one size, which this table of references lists.
    Leaves(Address),
}

/// The heap of one VM.
pub struct J9Heap {
    pub image: Rc<Image>,
    pub classes: Classes,
    /// Bytes in a reference, and in an object's header.
    pub reference_size: u64,
    shift: u32,
    pub alignment: u64,
    array_header: u64,
    spine_header: u64,
    leaf_size: u64,
    /// Array headers end in a pointer to the elements, which may be outside the heap.
    off_heap: bool,
    /// A collection was under way, so an object may have been copied.
    pub collecting: bool,
    shapes: RefCell<FxHashMap<Class, Shape>>,
    /// The `Thread` objects that `J9VMThread`s refer to.
    running: OnceCell<FxHashSet<Object>>,
}

impl J9Heap {
    pub fn new(image: Rc<Image>, collecting: bool) -> Result<Self> {
        let (vm, layout) = (image.vm, &image.layout);
        // Only a build that has both kinds of reference records which it uses.
        let compressed = layout.objects.has_full_references == Some(0)
            || image.u32(vm + layout.vm.runtime_flags2)? & layout.objects.compressed != 0;
        let reference_size = if compressed { 4 } else { 8 };
        let (shift, alignment) = (
            image.word(vm + layout.vm.reference_shift)?,
            image.word(vm + layout.vm.alignment)?,
        );
        if (compressed && shift > 8) || !matches!(alignment, 8 | 16 | 32 | 64 | 128 | 256) {
            let detail =
                format!("it shifts references by {shift} and aligns objects to {alignment}");
            return Err(Error::corrupt("the VM", vm, detail));
        }
        let array_layout = layout
            .vm
            .array_layout
            .map(|member| image.u32(vm + member))
            .transpose()?;
        Ok(Self {
            classes: Classes::new(image.clone(), reference_size),
            reference_size,
            shift: shift as u32,
            alignment,
            array_header: image.u8(vm + layout.vm.array_header)?,
            spine_header: image.u8(vm + layout.vm.spine_header)?,
            leaf_size: image.word(vm + layout.vm.leaf_size)?.max(8),
            off_heap: array_layout.is_some() && array_layout == layout.objects.off_heap,
            collecting,
            shapes: RefCell::default(),
            running: OnceCell::new(),
            image,
        })
    }

    /// A word as wide as a reference: a header, a lock word, or a reference before it is decoded.
    #[inline]
    pub fn narrow_word(&self, address: Address) -> Result<u64> {
        if self.reference_size == 4 {
            self.image.u32(address)
        } else {
            self.image.word(address)
        }
    }

    /// The address in the reference at `address`, which a collection under way may have left behind.
    #[inline]
    pub fn decode(&self, address: Address) -> Result<Address> {
        let word = self.narrow_word(address)?;
        Ok(Address(if self.reference_size == 4 {
            word << self.shift
        } else {
            word
        }))
    }

    /// The address that a compressed reference stands for.
    pub fn decompress(&self, reference: u32) -> Option<Address> {
        (self.reference_size == 4).then(|| Address(u64::from(reference) << self.shift))
    }

    /// The object that was at `address` when the collection under way, if any, began.
    #[inline]
    pub fn current(&self, address: Address) -> Option<Object> {
        let tags = &self.image.layout.objects;
        let header = self
            .collecting
            .then(|| self.image.word(address).ok())
            .flatten();
        let copy = header.filter(|word| word & (tags.forwarded | tags.hole) == tags.forwarded);
        Object::at(copy.map_or(address, |word| Address(word & !7)))
    }

    /// The object in a root, which holds a whole address.
    pub fn root(&self, address: Address) -> Result<Option<Object>> {
        Ok(self.current(self.image.pointer(address)?))
    }

    fn running_threads(&self) -> Result<FxHashSet<Object>> {
        let (fields, mut objects) = (&self.image.layout.thread, FxHashSet::default());
        for thread in self.image.threads()? {
            for member in [Some(fields.object), fields.carrier].into_iter().flatten() {
                objects.extend(self.root(thread + member)?);
            }
        }
        Ok(objects)
    }

    fn shape(&self, class: Class) -> Result<Shape> {
        if let Some(&shape) = self.shapes.borrow().get(&class) {
            return Ok(shape);
        }
        let (image, layout) = (&self.image, &self.image.layout.class);
        let shape = match image.array_type(class)? {
            Some((_, element)) => Shape::Array(element),
            None => Shape::Instance {
                size: image.u32(class.address() + layout.instance_size)? + self.reference_size,
                hash: image.u32(class.address() + layout.hole)?,
            },
        };
        self.shapes.borrow_mut().insert(class, shape);
        Ok(shape)
    }

    fn width(&self, element: Kind) -> u64 {
        element
            .size()
            .map_or(self.reference_size, |size| size as u64)
    }

    /// An array's length and storage. An empty array, too, has the header of one in leaves.
    fn storage(&self, array: Object) -> Result<(u64, Storage)> {
        let (image, start) = (&self.image, array.address());
        Ok(match image.u32(start + self.reference_size)? {
            0 => (
                image.u32(start + self.reference_size + 4)?,
                Storage::Leaves(start + self.spine_header),
            ),
            length if self.off_heap => (
                length,
                Storage::Whole(image.pointer(start + self.array_header - 8)?),
            ),
            length => (length, Storage::Whole(start + self.array_header)),
        })
    }

    /// The address of a byte of an array's elements, and how many bytes lie together from there.
    pub fn locate(&self, array: Object, offset: u64) -> Result<(Address, u64)> {
        Ok(match self.storage(array)?.1 {
            Storage::Whole(data) => (data + offset, u64::MAX),
            Storage::Leaves(table) => {
                let (leaf, within) = (offset / self.leaf_size, offset % self.leaf_size);
                (
                    self.decode(table + leaf * self.reference_size)? + within,
                    self.leaf_size - within,
                )
            }
        })
    }

    /// The bytes of an array that lie at its own address.
    fn spine_size(&self, array: Object, element: Kind) -> Result<u64> {
        let (length, storage) = self.storage(array)?;
        let (start, bytes) = (array.address(), length * self.width(element));
        Ok(match storage {
            Storage::Whole(data) if data == start + self.array_header => self.array_header + bytes,
            Storage::Whole(_) => self.array_header,
            Storage::Leaves(_) if bytes == 0 => self.spine_header,
            Storage::Leaves(_) => {
                // A last leaf that isn't full may follow the table.
                let table_end =
                    self.spine_header + bytes.div_ceil(self.leaf_size) * self.reference_size;
                let last = self.decode(start + table_end - self.reference_size)? - start;
                let tail = bytes % self.leaf_size;
                if tail != 0 && last <= table_end + self.alignment {
                    last + tail
                } else {
                    table_end
                }
            }
        })
    }

    /// Where an object that has moved since it was hashed keeps its hash code.
    pub fn hash_offset(&self, object: Object) -> Result<u64> {
        Ok(self.extent(object, self.class_of(object)?)?.1)
    }

    /// The bytes of an object without padding, and the offset of a stored hash code.
    #[inline]
    fn extent(&self, object: Object, class: Class) -> Result<(u64, u64)> {
        match self.shape(class)? {
            Shape::Instance { size, hash } => Ok((size, hash)),
            Shape::Array(element) => self
                .spine_size(object, element)
                .map(|size| (size, size.next_multiple_of(4))),
        }
    }

    /// The distance from an object of `class` to the next.
    #[inline]
    pub fn footprint(&self, object: Object, class: Class) -> Result<u64> {
        let objects = &self.image.layout.objects;
        let (mut size, hash) = self.extent(object, class)?;
        if self.narrow_word(object.address())? & objects.moved != 0 {
            size = size.max(hash + 4);
        }
        Ok(size.next_multiple_of(self.alignment).max(objects.smallest))
    }

    /// The size as the VM's tools give it: without a stored hash code, and with the leaves of an array. Elements
    /// outside the heap count too, as they do towards its limit.
    #[inline]
    pub fn measure_as(&self, object: Object, class: Class) -> Result<Measured> {
        let size = match self.shape(class)? {
            Shape::Instance { size, .. } => size,
            Shape::Array(element) => {
                let (length, storage) = self.storage(object)?;
                let bytes = length * self.width(element);
                match storage {
                    Storage::Whole(_) => self.array_header + bytes,
                    Storage::Leaves(_) => {
                        let (spine, leaves) = (
                            self.spine_size(object, element)?,
                            bytes.div_ceil(self.leaf_size),
                        );
                        let has_last_leaf =
                            spine > self.spine_header + leaves * self.reference_size;
                        spine + (leaves - u64::from(has_last_leaf)) * self.leaf_size
                    }
                }
            }
        };
        let size = (size.next_multiple_of(self.alignment)).max(self.image.layout.objects.smallest);
        Ok(Measured {
            object,
            class,
            size,
        })
    }
}

impl Heap for J9Heap {
    #[inline]
    fn memory(&self) -> &Memory {
        self.image.memory()
    }

    fn warnings(&self) -> &Warnings {
        &self.image.warnings
    }

    fn object_at(&self, address: Address) -> Result<Object> {
        // A backtrace of every OS thread asks for each of these, and the VM's own reference spares the walk.
        let running = jweft_classlib::cached(&self.running, || self.running_threads())?;
        match Object::at(address) {
            Some(thread) if running.contains(&thread) => Ok(thread),
            // A small core has too little around an object for a walk.
            Some(object) if self.memory().is_small() => self.class_of(object).map(|_| object),
            _ => self.find_object(address),
        }
    }

    #[inline(always)]
    fn class_of(&self, object: Object) -> Result<Class> {
        self.memory().saw_object(object.address());
        let header = self
            .narrow_word(object.address())
            .reading("the object", object.address())?;
        let class = Address(header & !self.image.layout.classes.alignment.wrapping_sub(1));
        match self.image.class_at(class) {
            Err(error) if error.is_cancelled() => Err(error),
            Ok(class) if header & self.image.layout.objects.hole == 0 => Ok(class),
            _ => Err(Error::corrupt(
                "the object",
                object.address(),
                format!("its header, {header:#x}, names no class"),
            )),
        }
    }

    fn measure(&self, object: Object) -> Result<Measured> {
        self.measure_as(object, self.class_of(object)?)
    }

    #[inline(always)]
    fn reference(&self, object: Object, offset: u32) -> Result<Option<Object>> {
        let address = self
            .decode(object.address() + u64::from(offset))
            .reading("the object", object.address())?;
        Ok(self.current(address))
    }

    fn array(&self, array: Object) -> Result<Array> {
        let Shape::Array(element) = self.shape(self.class_of(array)?)? else {
            return Err(Error::corrupt(
                "the array",
                array.address(),
                "it is no array",
            ));
        };
        Ok(Array {
            element,
            length: self.storage(array).reading("the array", array.address())?.0 as u32,
        })
    }

    fn element(&self, array: Object, index: u32) -> Result<Option<Object>> {
        let slot = self.locate(array, u64::from(index) * self.reference_size);
        Ok(self.current(
            slot.and_then(|(slot, _)| self.decode(slot))
                .reading("the array", array.address())?,
        ))
    }

    fn elements(&self, array: Object, first: u32, mut bytes: &mut [u8]) -> Result<()> {
        let mut offset = u64::from(first) * self.width(self.array(array)?.element);
        while !bytes.is_empty() {
            let (address, together) = self
                .locate(array, offset)
                .reading("the array", array.address())?;
            let (now, later) = bytes.split_at_mut(bytes.len().min(together as usize));
            self.memory()
                .read(address, now)
                .reading("the array", array.address())?;
            offset += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    fn class(&self, class: Class) -> Result<Rc<ClassInfo>> {
        self.classes.info(class)
    }

    fn classes(&self) -> Result<Vec<Class>> {
        let mut classes = self.classes.all()?;
        classes.retain(|&class| !self.image.is_primitive(class).unwrap_or(false));
        Ok(classes)
    }

    fn boot_class(&self, name: &str) -> Result<Option<Class>> {
        self.classes.boot(name)
    }

    fn static_value(&self, class: Class, field: &Field) -> Result<Value> {
        let slot = self
            .image
            .pointer(class.address() + self.image.layout.class.statics)?
            + u64::from(field.offset);
        Ok(match field.kind {
            Kind::Reference => Value::Reference(self.root(slot)?),
            primitive => primitive.value(self.image.word(slot)?),
        })
    }

    fn mirror(&self, class: Class) -> Result<Option<Object>> {
        self.root(class.address() + self.image.layout.class.mirror)
    }

    fn mirrored(&self, mirror: Object) -> Result<Option<Class>> {
        let field = self.field(self.class_of(mirror)?, "vmRef")?;
        let field = field
            .ok_or_else(|| Error::corrupt("the class object", mirror.address(), "it is none"))?;
        let Some(address) = self
            .image
            .pointer(mirror.address() + u64::from(field.offset))?
            .non_null()
        else {
            return Ok(None);
        };
        let class = self.image.class_at(address)?;
        Ok((!self.image.is_primitive(class)?).then_some(class))
    }

    fn used_bytes(&self) -> Result<u64> {
        Ok(self.heap_regions()?.iter().map(Region::bytes).sum())
    }

    fn regions(&self) -> Result<Vec<Region>> {
        self.allocated_regions()
    }

    fn walk_region(&self, region: &Region, walk: &mut RegionWalk) -> Result<()> {
        self.scan_region(region, region.range.end, &mut |stretch| match stretch {
            Stretch::Object(object, class, _) => walk.add(self.measure_as(object, class)?),
            Stretch::Broken(range, error) => {
                walk.skip(range, error);
                Ok(())
            }
        })
    }

    fn identity_hash(&self, object: Object) -> Result<Option<u32>> {
        self.hash(object).reading("the object", object.address())
    }

    fn roots(&self, visit: &mut dyn FnMut(Object, RootKind) -> Result<()>) -> Result<()> {
        self.visit_roots(visit)
    }

    fn unfinalized(&self) -> Result<Vec<Object>> {
        self.unfinalized_objects()
    }
}
