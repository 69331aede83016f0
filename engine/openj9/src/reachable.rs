//! The objects that something still refers to.
//!
//! A sweep frees only runs of dead objects that are worth reusing. It leaves shorter ones in place for good, with
//! references to memory that other objects have taken since. Only reachability tells them from live objects.

use std::collections::hash_map::Entry;
use std::ops::Range;

use jweft_model::{Class, Detail, Heap, Kind, Object, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::frame::{Holder, Start};
use crate::linkage::SLOT;
use crate::vm::OpenJ9;

/// Bytes of the heap that one word of [`Unreached`] covers.
const SPAN: u64 = 64 * SLOT;

/// The objects that no path has reached yet, as one bit at the start of each.
#[derive(Default)]
struct Unreached(FxHashMap<u64, u64>);

impl Unreached {
    fn place(address: Address) -> (u64, u64) {
        (address.0 / SPAN, 1 << (address.0 % SPAN / SLOT))
    }

    fn insert(&mut self, object: Object) {
        let (word, bit) = Self::place(object.address());
        *self.0.entry(word).or_default() |= bit;
    }

    fn contains(&self, address: Address) -> bool {
        let (word, bit) = Self::place(address);
        address.0.is_multiple_of(SLOT) && self.0.get(&word).is_some_and(|bits| bits & bit != 0)
    }

    fn remove(&mut self, object: Object) {
        let (word, bit) = Self::place(object.address());
        self.0.entry(word).and_modify(|bits| *bits &= !bit);
    }
}

struct Marker<'a> {
    vm: &'a OpenJ9,
    unreached: Unreached,
    /// Reached objects whose references have yet to be followed.
    pending: Vec<Object>,
}

impl OpenJ9 {
    /// See [`Vm::live_objects`](jweft_model::Vm::live_objects).
    pub fn visit_reachable(
        &self,
        visit: &mut dyn FnMut(Object, Class) -> Result<()>,
    ) -> Result<()> {
        let marked = self.unreachable();
        let dead = self
            .image
            .warnings
            .survive("dead objects are among the live ones", marked)?;
        let dead = dead.unwrap_or_default();
        self.heap.objects(&mut |object, class| {
            if dead.contains(object.address()) {
                return Ok(());
            }
            visit(object, class)
        })
    }

    fn unreachable(&self) -> Result<Unreached> {
        let (image, heap) = (&self.image, &self.heap);
        let mut marker = Marker {
            vm: self,
            unreached: Unreached::default(),
            pending: Vec::new(),
        };
        let mut finalizable = Vec::new();
        heap.objects(&mut |object, class| {
            marker.unreached.insert(object);
            // The collector keeps such an object until its finalizer has run.
            if image.word(class.address() + image.layout.class.finalize_link)? != 0 {
                finalizable.push(object);
            }
            Ok(())
        })?;
        finalizable
            .into_iter()
            .for_each(|object| marker.reach(Some(object)));
        heap.roots(&mut |object, _| {
            marker.reach(Some(object));
            Ok(())
        })?;
        heap.classes
            .all()?
            .into_iter()
            .try_for_each(|class| marker.class(class))?;
        marker.threads()?;
        marker.follow_references()?;
        Ok(marker.unreached)
    }
}

impl Marker<'_> {
    /// Anything but the start of an object is ignored, so a word that may be a reference can be tried as one.
    fn reach(&mut self, object: Option<Object>) {
        if let Some(object) = object.filter(|object| self.unreached.contains(object.address())) {
            self.unreached.remove(object);
            self.pending.push(object);
        }
    }

    fn try_words(&mut self, words: Range<Address>) -> Result<()> {
        for word in (words.start.0..words.end.0).step_by(SLOT as usize) {
            self.reach(self.vm.heap.root(Address(word))?);
        }
        self.vm.heap.memory().check_cancelled().map_err(Into::into)
    }

    fn class(&mut self, class: Class) -> Result<()> {
        let (image, heap) = (&self.vm.image, &self.vm.heap);
        self.reach(heap.mirror(class)?);
        let info = heap.class(class)?;
        if info.element.is_some() {
            return Ok(());
        }
        for field in info.fields.iter().filter(|field| field.is_static) {
            self.reach(heap.static_value(class, field)?.object());
        }
        let (layout, rom) = (image.layout.roots.get()?, image.rom_class(class)?);
        for (table, length, width) in [
            (
                layout.class.pool,
                layout.rom_class.pool,
                layout.pool_entry.size,
            ),
            (layout.class.call_sites, layout.rom_class.call_sites, SLOT),
            (layout.class.invocations, layout.rom_class.invocations, SLOT),
        ] {
            if let Some(table) = image.pointer(class.address() + table)?.non_null() {
                self.try_words(table..table + image.count("the class", rom + length)? * width)?;
            }
        }
        Ok(())
    }

    fn threads(&mut self) -> Result<()> {
        let (vm, heap) = (self.vm, &self.vm.heap);
        for &(thread, object) in &vm.vm_threads()?.all {
            self.reach(object);
            self.reach(heap.root(thread + vm.image.layout.thread.object)?);
            let recorded = vm.recorded_start(thread)?;
            if vm.is_running(thread)? {
                // No map says which values of a running frame are references.
                self.try_words(recorded.stack)?;
                let registers = vm.image.process.registers(vm.os_tid(thread)?);
                for (_, value) in registers.iter().flat_map(|registers| registers.iter()) {
                    self.reach(heap.current(Address(value)));
                }
            } else {
                self.stack(&recorded)?;
            }
            if let Holder::Continuation(structure) = vm.platform_holder(thread, object)? {
                self.stack(&vm.image.continuation_start(structure)?)?;
            }
        }
        for continuation in vm.continuations.all(heap)? {
            if let Some(structure) = vm.continuations.read(heap, continuation)?.structure {
                self.reach(Some(continuation));
                self.stack(&vm.image.continuation_start(structure)?)?;
            }
        }
        Ok(())
    }

    fn stack(&mut self, start: &Start) -> Result<()> {
        let walk = self.vm.activations(start, Detail::Slots);
        for slot in walk.activations.iter().flat_map(|each| &each.slots) {
            self.reach(slot.value.as_ref().ok().and_then(|value| value.object()));
        }
        match walk.end.error() {
            Some(_) => self.try_words(start.stack.clone()),
            None => Ok(()),
        }
    }

    fn follow_references(&mut self) -> Result<()> {
        let heap = &self.vm.heap;
        let mut offsets = FxHashMap::<Class, Option<Vec<u32>>>::default();
        while let Some(object) = self.pending.pop() {
            heap.memory().check_cancelled()?;
            let class = heap.class_of(object)?;
            let known = match offsets.entry(class) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.reference_offsets(class)?),
            };
            match &*known {
                Some(offsets) => {
                    for &offset in offsets {
                        self.reach(heap.reference(object, offset)?);
                    }
                }
                None => {
                    for index in 0..heap.array(object)?.length {
                        self.reach(heap.element(object, index)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// Where the objects of a class have references; `None` for an array of them.
    fn reference_offsets(&self, class: Class) -> Result<Option<Vec<u32>>> {
        let heap = &self.vm.heap;
        if heap.class(class)?.element == Some(Kind::Reference) {
            return Ok(None);
        }
        let ancestry = heap.ancestry(class)?;
        let fields = ancestry.iter().flat_map(|(_, info)| &info.fields);
        let references = fields.filter(|field| !field.is_static && field.kind == Kind::Reference);
        Ok(Some(references.map(|field| field.offset).collect()))
    }
}
