//! Objects and classes.

use std::ops::Range;
use std::rc::Rc;

use jweft_target::{Address, Memory};

use crate::{
    Class, Context, Error, FieldTracer, Kind, Measured, Object, Region, RegionWalk, Regions,
    Result, Value, Warnings, limits,
};

/// The class of the objects that hold frozen frames on HotSpot.
pub const STACK_CHUNK: &str = "jdk.internal.vm.StackChunk";

/// A field that a class declares.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its name.
    pub name: Rc<str>,
    /// As in `J` or `Ljava/lang/String;`.
    pub descriptor: Rc<str>,
    /// Its basic type.
    pub kind: Kind,
    /// Bytes from the object's address. For a static field, whatever [`Heap::static_value`] needs.
    pub offset: u32,
    /// Whether it belongs to the class.
    pub is_static: bool,
    /// Its access flags, as in a class file.
    pub access: u16,
}

impl Field {
    /// Whether a subclass of its class inherits it.
    pub fn is_inherited(&self, in_same_package: bool) -> bool {
        const PUBLIC_OR_PROTECTED: u16 = 1 | 4;
        const PRIVATE: u16 = 2;
        self.access & PUBLIC_OR_PROTECTED != 0 || in_same_package && self.access & PRIVATE == 0
    }
}

/// A loaded class.
#[derive(Clone, Debug)]
pub struct ClassInfo {
    /// As `Class.getName()` gives it.
    pub name: Rc<str>,
    /// `None` for `java.lang.Object`.
    pub superclass: Option<Class>,
    /// The fields that it declares itself, in order, those that the VM adds included.
    pub fields: Vec<Field>,
    /// The elements' type, for an array class.
    pub element: Option<Kind>,
}

/// An array's shape.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    /// The elements' type.
    pub element: Kind,
    /// How many there are.
    pub length: u32,
}

/// Why the VM itself keeps an object alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    /// A JNI global reference.
    JniGlobal,
    /// It is the `java.lang.Class` of a loaded class.
    Mirror,
    /// It has the strings and call sites of this class's code.
    Constants(Class),
    /// It is an exception that a thread is throwing.
    Thrown,
    /// The VM has a use of its own for it, as for a spare `OutOfMemoryError`.
    Internal,
}

/// A JVM's objects and classes.
pub trait Heap {
    /// The memory that the objects are in. A primitive field is a plain read at its offset.
    fn memory(&self) -> &Memory;

    /// Where gaps in a listing go.
    fn warnings(&self) -> &Warnings;

    /// The object that starts at `address`, which a user gave. The error says what is there instead, and
    /// names the enclosing object of an address in the middle of one.
    fn object_at(&self, address: Address) -> Result<Object>;

    /// An object's class. It is checked to be one, so this also tells whether a reference is sound.
    fn class_of(&self, object: Object) -> Result<Class>;

    /// An object's class and size.
    fn measure(&self, object: Object) -> Result<Measured>;

    /// The bytes that an object takes in the heap.
    fn size_of(&self, object: Object) -> Result<u64> {
        Ok(self.measure(object)?.size)
    }

    /// The reference field at `offset` in `object`.
    fn reference(&self, object: Object, offset: u32) -> Result<Option<Object>>;

    /// An array's shape; an error for any other object.
    fn array(&self, array: Object) -> Result<Array>;

    /// An element of an array of references. The caller keeps within the length.
    fn element(&self, array: Object, index: u32) -> Result<Option<Object>>;

    /// Appends the elements at `indexes` of an array of references that aren't null. The caller keeps within the length.
    fn present_elements(
        &self,
        array: Object,
        indexes: Range<u32>,
        found: &mut Vec<Object>,
    ) -> Result<()> {
        indexes
            .into_iter()
            .try_for_each(|index| self.element(array, index).map(|it| found.extend(it)))
    }

    /// Fills `bytes` with the little-endian elements of a primitive array, from element `first` on.
    /// The caller keeps within the length.
    fn elements(&self, array: Object, first: u32, bytes: &mut [u8]) -> Result<()>;

    /// Describes a class. Cached.
    fn class(&self, class: Class) -> Result<Rc<ClassInfo>>;

    /// A class's name, which may cost less than its description.
    fn name_of(&self, class: Class) -> Result<Rc<str>> {
        Ok(self.class(class)?.name.clone())
    }

    /// Every loaded class, array classes included.
    fn classes(&self) -> Result<Vec<Class>>;

    /// The boot loader's class of that name, as in `java.lang.VirtualThread`, if it is loaded.
    fn boot_class(&self, name: &str) -> Result<Option<Class>>;

    /// The value of one of the static fields of `class`.
    fn static_value(&self, class: Class, field: &Field) -> Result<Value>;

    /// The `java.lang.Class` object of a class.
    fn mirror(&self, class: Class) -> Result<Option<Object>>;

    /// The class that a `java.lang.Class` object stands for; `None` for a primitive type's.
    fn mirrored(&self, mirror: Object) -> Result<Option<Class>>;

    /// Roughly how many bytes [`Heap::objects`] would go through.
    fn used_bytes(&self) -> Result<u64>;

    /// The parts of the heap that hold objects, by address. [`Regions`] walks them.
    fn regions(&self) -> Result<Vec<Region>>;

    /// Tells `walk` of each object in one of those, and of what can't be read.
    fn walk_region(&self, region: &Region, walk: &mut RegionWalk) -> Result<()>;

    /// Visits every object once, dead ones not yet collected included. What can't be walked is a gap in the warnings.
    fn objects(&self, visit: &mut dyn FnMut(Object, Class) -> Result<()>) -> Result<()> {
        let regions = Regions::of(self)?;
        regions.walk(self, 0..regions.count(), &mut |batch| {
            batch.iter().try_for_each(|it| visit(it.object, it.class))
        })
    }

    /// Has `tracer` follow up to `most` objects.
    fn follow_fields(&self, tracer: &mut FieldTracer, most: usize) -> Result<()> {
        tracer.run(self, most)
    }

    /// Visits the objects that the VM itself keeps alive, such as JNI global references, apart from those in stacks.
    fn roots(&self, visit: &mut dyn FnMut(Object, RootKind) -> Result<()>) -> Result<()>;

    /// The objects whose finalizers have yet to run, where no `FinalReference` in the heap says so.
    fn unfinalized(&self) -> Result<Vec<Object>> {
        Ok(Vec::new())
    }

    /// `System.identityHashCode`, if the object has ever been asked for it and the VM's record can be read.
    fn identity_hash(&self, _object: Object) -> Result<Option<u32>> {
        Ok(None)
    }

    /// The value of an instance field.
    fn value(&self, object: Object, field: &Field) -> Result<Value> {
        let Some(size) = field.kind.size() else {
            return self.reference(object, field.offset).map(Value::Reference);
        };
        let mut bytes = [0; 8];
        let address = object.address() + u64::from(field.offset);
        self.memory()
            .read(address, &mut bytes[..size])
            .reading("the object", object.address())?;
        Ok(field.kind.value(u64::from_le_bytes(bytes)))
    }

    /// An element of any array. The caller keeps within the length.
    fn element_value(&self, array: Object, index: u32) -> Result<Value> {
        let (kind, mut bytes) = (self.array(array)?.element, [0; 8]);
        let Some(size) = kind.size() else {
            return self.element(array, index).map(Value::Reference);
        };
        self.elements(array, index, &mut bytes[..size])?;
        Ok(kind.value(u64::from_le_bytes(bytes)))
    }

    /// `class` and its superclasses, nearest first.
    fn ancestry(&self, class: Class) -> Result<Vec<(Class, Rc<ClassInfo>)>> {
        let mut found = Vec::new();
        let mut next = Some(class);
        while let Some(current) = next {
            if found.len() == limits::NESTING {
                return Err(Error::corrupt(
                    "the class",
                    class.address(),
                    "its superclasses form a cycle",
                ));
            }
            let info = self.class(current)?;
            next = info.superclass;
            found.push((current, info));
        }
        Ok(found)
    }

    /// The field of that name in `class`, or in the nearest superclass that has one.
    fn field(&self, class: Class, name: &str) -> Result<Option<Field>> {
        let ancestry = self.ancestry(class)?;
        Ok(ancestry
            .iter()
            .flat_map(|(_, info)| &info.fields)
            .find(|field| &*field.name == name)
            .cloned())
    }
}
