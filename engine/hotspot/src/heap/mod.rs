//! [`Heap`] for HotSpot: references, object headers and sizes.

mod collector;
mod compaction;
pub mod constants;
mod epoch;
mod fullness;
mod header;
mod locate;
mod pause;
mod roots;
mod storages;
mod trace;
mod walk;
mod watermark;
mod zgc;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_model::{
    Array, Class, ClassInfo, Context, Error, Field, Heap, Measured, Object, Region, RegionKind,
    RegionWalk, Result, RootKind, Value, Warnings,
};
use jweft_target::{Address, Memory, Process};

use crate::class::{Anonymity, Classes, Shape, well_known};
use crate::tables::{self, Deferred, Tables};
use collector::Collector;
use constants::{LOCK_BITS, MARKED, SELF_FORWARDED};
use header::{MarkLayout, check_lock_bits, mark_constant};
use trace::StackReferences;
use zgc::Zgc;

pub use header::Lock;
pub use watermark::Place;

/// How a 32-bit pointer widens.
#[derive(Clone, Copy)]
struct Narrow {
    base: u64,
    shift: u32,
}

impl Narrow {
    /// `prefixes` are the names that the base and the shift have had, without their last word.
    fn read(memory: &Memory, tables: &Tables, prefixes: [&str; 3]) -> Result<Self> {
        let prefix = prefixes
            .into_iter()
            .find(|prefix| tables.find_global(&format!("{prefix}base")).is_some());
        let global = |name| tables.global(&format!("{}{name}", prefix.unwrap_or(prefixes[0])));
        Ok(Self {
            base: memory.u64(global("base")?)?,
            shift: memory.u32(global("shift")?)? & 31,
        })
    }

    #[inline]
    fn widen(self, narrow: u64) -> u64 {
        if narrow == 0 {
            0
        } else {
            self.base.wrapping_add(narrow << self.shift)
        }
    }
}

/// Where an object keeps its class.
#[derive(Clone, Copy)]
enum Header {
    /// In the second word.
    Wide,
    /// In half of the second word.
    Narrow(Narrow),
    /// In the mark word, from this bit up.
    Compact(Narrow, u32),
}

impl Header {
    /// An array's length follows it.
    #[inline(always)]
    fn size(self) -> usize {
        match self {
            Self::Compact(..) => 8,
            Self::Narrow(_) => 12,
            Self::Wide => 16,
        }
    }

    /// Which of an object's first two words has its class.
    #[inline]
    fn word(self) -> usize {
        usize::from(!matches!(self, Self::Compact(..)))
    }

    /// The class that this word names, unchecked.
    #[inline]
    fn class(self, word: u64) -> Option<Class> {
        Class::at(Address(match self {
            Self::Wide => word,
            Self::Narrow(classes) => classes.widen(word & u64::from(u32::MAX)),
            Self::Compact(classes, shift) => classes.widen(word >> shift),
        }))
    }
}

/// What lies between a reference and its object at this stop.
enum Motion {
    /// Nothing.
    Still,
    /// An object may have been copied, and then its mark word says where to.
    Copying,
    /// A reference may already hold the address to which its object has yet to move.
    Sliding(compaction::Plan),
    /// A reference's colour says whether to look its object up in a table.
    Coloured(Box<Zgc>),
    /// References can't be followed, for this reason.
    Lost(Error),
}

/// The Java heap and the classes of one HotSpot VM at one stop.
pub struct JavaHeap {
    pub process: Rc<Process>,
    tables: Rc<Tables>,
    warnings: Warnings,
    classes: Classes,
    collector: Collector,
    /// The `CollectedHeap`.
    address: Address,
    narrow_oops: Option<Narrow>,
    header: Header,
    marks: Deferred<MarkLayout>,
    alignment: u64,
    motion: Motion,
    /// `java.lang.Class`, whose instances differ in size, and where they keep that size and their class.
    mirror_class: Class,
    mirror_size: Deferred<u64>,
    mirror_target: Deferred<u64>,
    mirror: tables::Field,
    mirror_in_handle: bool,
    /// `jdk.internal.vm.StackChunk` and the offset of its `size`.
    chunk: OnceCell<Option<(Class, u64)>>,
    /// Where a `JavaThread` points to its watermark.
    watermark_offset: OnceCell<u64>,
    newest_epoch: OnceCell<u32>,
    stack_references: OnceCell<StackReferences>,
    storages: OnceCell<Vec<storages::Storage>>,
    located: locate::Located,
}

impl JavaHeap {
    /// Reads how this VM lays out its objects, and what its collector is doing.
    pub fn new(process: Rc<Process>, tables: Rc<Tables>) -> Result<Self> {
        let memory = process.memory();
        let narrow = |new, middle, old| Narrow::read(memory, &tables, [new, middle, old]);
        let oops = narrow(
            "CompressedOops::_",
            "CompressedOops::_narrow_oop._",
            "Universe::_narrow_oop._",
        )?;
        let classes = narrow(
            "CompressedKlassPointers::_",
            "CompressedKlassPointers::_narrow_klass._",
            "Universe::_narrow_klass._",
        )?;
        // Compact headers came with JDK 24.
        let is_compact =
            tables.is_at_least(24)? && tables.switch(memory, "UseCompactObjectHeaders")?;
        // From JDK 27 on class pointers are always compressed, and the flag is gone.
        let is_narrow = match tables.switch(memory, "UseCompressedClassPointers") {
            Err(_) if tables.is_at_least(27)? => true,
            is_on => is_on?,
        };
        let header = if is_compact {
            Header::Compact(classes, mark_constant(&tables, "klass_shift")? as u32 & 63)
        } else if is_narrow {
            Header::Narrow(classes)
        } else {
            Header::Wide
        };
        let alignment = memory.u32(tables.flag("ObjectAlignmentInBytes")?)?;
        let offset = |name| Ok::<_, Error>(u64::from(memory.u32(tables.global(name)?)?));
        let mut heap = Self {
            warnings: Warnings::default(),
            classes: Classes::new(process.clone(), tables.clone())?,
            collector: Collector::of(memory, &tables)?,
            address: memory.pointer(tables.global("Universe::_collectedHeap")?)?,
            narrow_oops: tables.switch(memory, "UseCompressedOops")?.then_some(oops),
            header,
            alignment: u64::from(alignment).clamp(8, 256).next_power_of_two(),
            motion: Motion::Still,
            mirror_class: well_known(memory, &tables, "Class")?,
            mirror_size: Deferred::new(|| offset("java_lang_Class::_oop_size_offset")),
            mirror_target: Deferred::new(|| offset("java_lang_Class::_klass_offset")),
            mirror: tables.field("Klass::_java_mirror")?,
            mirror_in_handle: tables.type_of("Klass::_java_mirror") == Some("OopHandle"),
            chunk: OnceCell::new(),
            watermark_offset: OnceCell::new(),
            newest_epoch: OnceCell::new(),
            stack_references: OnceCell::new(),
            storages: OnceCell::new(),
            located: locate::Located::default(),
            marks: Deferred::new(|| MarkLayout::new(memory, &tables)),
            tables: tables.clone(),
            process: process.clone(),
        };
        heap.motion = heap
            .find_motion()
            .reading("the collector's state", heap.address)?;
        if matches!(heap.motion, Motion::Copying | Motion::Sliding(_))
            && let Err(unknown) = check_lock_bits(&tables)
        {
            heap.motion = Motion::Lost(unknown);
        }
        Ok(heap)
    }

    /// The text of a `Symbol`. Cached.
    pub fn symbol(&self, symbol: Address) -> Result<Rc<str>> {
        self.classes.symbol(symbol)
    }

    /// `Class.getName()`. Fails unless there is a class at that address.
    pub fn class_name(&self, class: Class) -> Result<Rc<str>> {
        let name = self.classes.name(class)?;
        // JDK 8 tells anonymous classes apart by the hash of their mirror, which it makes when first asked.
        if self.classes.anonymity(class)? == Some(Anonymity::Hashed)
            && let Some(mirror) = self.mirror(class)?
            && let Ok(Some(hash)) = self.hash(mirror)
        {
            return Ok(format!("{name}/{hash}").into());
        }
        Ok(name)
    }

    /// The bytes of an instance. A stack chunk's stack starts there.
    pub fn instance_size(&self, class: Class) -> Result<u64> {
        let size = self.classes.shape(class)?.instance_size();
        size.ok_or_else(|| Error::corrupt("the class", class.address(), "it is an array class"))
    }

    /// Whether references in the heap have 32 bits.
    pub fn compressed_oops(&self) -> bool {
        self.narrow_oops.is_some()
    }

    /// The collector's usual name.
    pub fn collector(&self) -> &'static str {
        self.collector.name()
    }

    /// The object in a full-width root outside the heap, such as an `OopHandle`'s slot or a JNI handle.
    pub fn oop_handle(&self, slot: Address) -> Result<Option<Object>> {
        if slot.is_null() {
            return Ok(None);
        }
        self.resolve(self.memory().u64(slot).reading("the handle", slot)?)
    }

    /// The object that a compressed reference stands for.
    #[inline]
    pub fn decode_narrow(&self, narrow: u32) -> Result<Option<Object>> {
        let oops = self
            .narrow_oops
            .ok_or_else(|| Error::unsupported("this JVM doesn't compress references"))?;
        self.resolve(oops.widen(narrow.into()))
    }

    /// The object that a full-width reference stands for, wherever the collector has moved it.
    #[inline(always)]
    pub fn resolve(&self, raw: u64) -> Result<Option<Object>> {
        match self.motion {
            Motion::Still => Ok(Object::at(Address(raw))),
            _ => self.resolve_moving(raw),
        }
    }

    #[inline(never)]
    fn resolve_moving(&self, raw: u64) -> Result<Option<Object>> {
        let Some(object) = Object::at(Address(raw)) else {
            return Ok(None);
        };
        match &self.motion {
            Motion::Still => Ok(Some(object)),
            Motion::Copying => {
                let mark = self.mark(object)?;
                let copy = Object::at(Address(mark & !LOCK_BITS))
                    .filter(|_| mark & (SELF_FORWARDED | LOCK_BITS) == MARKED);
                Ok(copy.or(Some(object)))
            }
            Motion::Sliding(plan) => plan.resolve(object).map(Some),
            Motion::Coloured(zgc) => Ok(Object::at(zgc.resolve(self.memory(), raw, None)?)),
            Motion::Lost(why) => Err(why.clone()),
        }
    }

    fn zgc(&self) -> Option<&Zgc> {
        match &self.motion {
            Motion::Coloured(zgc) => Some(zgc),
            _ => None,
        }
    }

    #[inline(always)]
    fn load(&self, slot: Address) -> Result<Option<Object>> {
        self.resolve(self.raw(slot)?)
    }

    /// The reference in `slot`, at full width.
    #[inline(always)]
    fn raw(&self, slot: Address) -> Result<u64> {
        Ok(match self.narrow_oops {
            Some(oops) => oops.widen(self.memory().u32(slot)?.into()),
            None => self.memory().u64(slot)?,
        })
    }

    /// The class that the header at `at` names, unchecked.
    #[inline(always)]
    fn class_pointer(&self, at: Address) -> Result<Option<Class>> {
        // A small core has no more of a header than was read.
        let word = match self.header {
            Header::Narrow(_) => self.memory().u32(at + 8)?.into(),
            header => self.memory().u64(at + 8 * header.word() as u64)?,
        };
        Ok(self.header.class(word))
    }

    #[inline(always)]
    fn header_of(&self, at: Address) -> Result<(Class, Shape)> {
        let class = self.class_pointer(at).reading("the object", at)?;
        match class.and_then(|class| self.classes.identified(class)) {
            Some(header) if at.0 & (self.alignment - 1) == 0 => Ok(header),
            _ => self.unusual_header(at, class),
        }
    }

    #[cold]
    #[inline(never)]
    fn unusual_header(&self, at: Address, class: Option<Class>) -> Result<(Class, Shape)> {
        match class.map(|class| self.classes.identify(class)) {
            Some(Ok(header)) if at.0 & (self.alignment - 1) == 0 => Ok(header),
            other => Err(no_object(at, other.and_then(Result::err))),
        }
    }

    #[inline]
    fn length(&self, array: Address) -> Result<u32> {
        let length = self
            .memory()
            .i32(array + self.header.size() as u64)
            .reading("the array", array)?;
        u32::try_from(length)
            .map_err(|_| Error::corrupt("the array", array, "its length is negative"))
    }

    #[inline]
    fn chunk_class(&self) -> Result<Option<(Class, u64)>> {
        (self.chunk.get()).map_or_else(|| self.find_chunk_class(), |&chunk| Ok(chunk))
    }

    #[cold]
    fn find_chunk_class(&self) -> Result<Option<(Class, u64)>> {
        let mut chunk = None;
        if let Some(class) = self.classes.boot("jdk.internal.vm.StackChunk")? {
            chunk = self
                .field(class, "size")?
                .map(|size| (class, u64::from(size.offset)));
        }
        Ok(*self.chunk.get_or_init(|| chunk))
    }

    /// The size of the object at `at`, given what [`JavaHeap::chunk_class`] returned.
    #[inline]
    fn size(
        &self,
        at: Address,
        (class, shape): (Class, Shape),
        chunk: Option<(Class, u64)>,
    ) -> Result<u64> {
        let words = |offset| {
            self.memory()
                .u32(at + offset)
                .map(u64::from)
                .reading("the object", at)
        };
        let size = match (shape.instance_size(), chunk) {
            (None, _) => shape.element_offset(self.length(at)?),
            (Some(fixed), _) if class == self.mirror_class => {
                fixed.max(8 * words(*self.mirror_size.get()?)?)
            }
            (Some(fixed), Some((chunk, size))) if class == chunk => {
                self.chunk_size(fixed, words(size)?)
            }
            (Some(fixed), _) => fixed,
        };
        Ok((size + self.alignment - 1) & !(self.alignment - 1))
    }

    /// The size of a stack chunk with `fixed` bytes of fields and `words` of stack. A bitmap follows those, with a
    /// bit wherever a reference could lie.
    #[inline]
    pub fn chunk_size(&self, fixed: u64, words: u64) -> u64 {
        let bitmap = (words << u32::from(self.compressed_oops())).div_ceil(64);
        (fixed + 8 * (words + bitmap) + self.alignment - 1) & !(self.alignment - 1)
    }

    /// The shape of an array whose elements can be read one by one.
    fn plain_array(&self, array: Object) -> Result<Shape> {
        match self.header_of(array.address())?.1 {
            shape if shape.is_flat() => Err(Error::unsupported(format!(
                "the array at {array} holds flat values, which jweft doesn't read"
            ))),
            shape => Ok(shape),
        }
    }

    fn element_address(&self, array: Object, index: u32) -> Result<Address> {
        Ok(array.address() + self.plain_array(array)?.element_offset(index))
    }
}

/// `cause` is why the class that the header names was refused.
#[cold]
fn no_object(at: Address, cause: Option<Error>) -> Error {
    use jweft_model::Cause::Fault;
    use jweft_target::FaultKind::Unmapped;
    // A class that the core leaves out is no sign of damage, and its message has the cure.
    let telling =
        cause.filter(|error| matches!(error.cause(), Fault(fault) if fault.kind != Unmapped));
    telling.unwrap_or_else(|| Error::corrupt("the object", at, "no object starts there"))
}

impl Heap for JavaHeap {
    #[inline]
    fn memory(&self) -> &Memory {
        self.process.memory()
    }

    fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    fn name_of(&self, class: Class) -> Result<Rc<str>> {
        self.class_name(class)
    }

    fn object_at(&self, address: Address) -> Result<Object> {
        self.locate(address, &|_| Ok(None))
    }

    #[inline(always)]
    fn class_of(&self, object: Object) -> Result<Class> {
        self.memory().saw_object(object.address());
        Ok(self.header_of(object.address())?.0)
    }

    fn measure(&self, object: Object) -> Result<Measured> {
        let header = self.header_of(object.address())?;
        Ok(Measured {
            object,
            class: header.0,
            size: self.size(object.address(), header, self.chunk_class()?)?,
        })
    }

    #[inline(always)]
    fn reference(&self, object: Object, offset: u32) -> Result<Option<Object>> {
        self.load(object.address() + u64::from(offset))
            .reading("the object", object.address())
    }

    fn array(&self, array: Object) -> Result<Array> {
        let at = array.address();
        let element = self
            .header_of(at)?
            .1
            .element()
            .ok_or_else(|| Error::corrupt("the array", at, "it is no array"))?;
        Ok(Array {
            element,
            length: self.length(at)?,
        })
    }

    fn element(&self, array: Object, index: u32) -> Result<Option<Object>> {
        self.load(self.element_address(array, index)?)
            .reading("the array", array.address())
    }

    fn present_elements(
        &self,
        array: Object,
        indexes: Range<u32>,
        found: &mut Vec<Object>,
    ) -> Result<()> {
        let shape = self.plain_array(array)?;
        let mut present = [0; 64];
        for first in indexes.clone().step_by(present.len()) {
            let mut count = 0;
            for index in (first..indexes.end).take(present.len()) {
                let slot = array.address() + shape.element_offset(index);
                present[count] = self.raw(slot).reading("the array", array.address())?;
                // Without a branch, since nothing foretells which bins of a hash table are empty.
                count += usize::from(present[count] != 0);
            }
            for &raw in &present[..count] {
                found.extend(self.resolve(raw)?);
            }
        }
        Ok(())
    }

    fn elements(&self, array: Object, first: u32, bytes: &mut [u8]) -> Result<()> {
        self.memory()
            .read(self.element_address(array, first)?, bytes)
            .reading("the array", array.address())
    }

    fn class(&self, class: Class) -> Result<Rc<ClassInfo>> {
        self.classes.info(class)
    }

    fn classes(&self) -> Result<Vec<Class>> {
        let (classes, failure) = self.classes.all()?;
        self.warnings
            .survive("some classes are missing", failure.map_or(Ok(()), Err))?;
        Ok(classes)
    }

    fn boot_class(&self, name: &str) -> Result<Option<Class>> {
        self.classes.boot(name)
    }

    fn static_value(&self, class: Class, field: &Field) -> Result<Value> {
        // Until a class has its mirror, its statics have their default values.
        match self.mirror(class)? {
            Some(mirror) => self.value(mirror, field),
            None => Ok(field
                .kind
                .size()
                .map_or(Value::Reference(None), |_| field.kind.value(0))),
        }
    }

    fn mirror(&self, class: Class) -> Result<Option<Object>> {
        let mut slot = self.mirror.at(class.address());
        if self.mirror_in_handle {
            slot = self
                .memory()
                .pointer(slot)
                .reading("the class", class.address())?;
        }
        self.oop_handle(slot)
    }

    fn mirrored(&self, mirror: Object) -> Result<Option<Class>> {
        let at = mirror.address();
        if self.class_of(mirror)? != self.mirror_class {
            return Err(Error::corrupt("the object", at, "it is no java.lang.Class"));
        }
        Ok(Class::at(
            self.memory()
                .pointer(at + *self.mirror_target.get()?)
                .reading("the object", at)?,
        ))
    }

    fn used_bytes(&self) -> Result<u64> {
        Ok(self
            .spans()?
            .iter()
            .fold(0, |sum, span| sum.saturating_add(span.end - span.start)))
    }

    fn regions(&self) -> Result<Vec<Region>> {
        match &self.motion {
            Motion::Lost(why) => Err(why.clone()),
            _ if self.is_walkable() => self.stretches(),
            _ => {
                self.note_copying();
                Ok(vec![Region {
                    range: Address::NULL..Address(self.used_bytes()?),
                    kind: RegionKind::Traced,
                }])
            }
        }
    }

    fn walk_region(&self, region: &Region, walk: &mut RegionWalk) -> Result<()> {
        match region.kind {
            RegionKind::Traced => self.trace(&mut |it| walk.add(it)),
            _ => self.walk(region, walk),
        }
    }

    fn roots(&self, visit: &mut dyn FnMut(Object, RootKind) -> Result<()>) -> Result<()> {
        self.visit_roots(visit)
    }

    fn identity_hash(&self, object: Object) -> Result<Option<u32>> {
        self.hash(object)
    }
}
