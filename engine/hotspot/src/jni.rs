//! JNI's references, method ids and field ids.

use std::cell::OnceCell;

use jweft_classlib::cached;
use jweft_model::{
    Class, Error, Heap, JniField, JniReference, Lifetime, Location, MethodId, Result, Slot,
    SlotKind, Value,
};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::code::SiteKind;
use crate::constants::{
    CALL_WRAPPER_HANDLES, CALL_WRAPPER_THREAD, POP_FRAME_LINK_AFTER_NEXT, WORD, jni_tag,
};
use crate::frames::{Frame, slot};
use crate::heap::Place;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// Blocks of handles that one native method may have: two million references.
const MAX_BLOCKS: usize = 1 << 16;
/// No class has a larger object.
const MAX_FIELD_OFFSET: u64 = 1 << 24;

/// The handles and ids in use at one stop.
#[derive(Default)]
pub struct JniIndex {
    globals: OnceCell<FxHashMap<Address, Lifetime>>,
    /// Each `jmethodID`, with its class and the method's number there.
    methods: OnceCell<FxHashMap<Address, (Class, u64)>>,
}

impl HotSpot {
    /// The slots in use in a chain of blocks of local references.
    pub(crate) fn handle_slots(&self, mut chain: Address) -> Result<Vec<Address>> {
        let (memory, layout) = (self.heap.memory(), self.slot_layout.jni.get()?);
        let (mut slots, mut blocks) = (Vec::new(), 0);
        // Each `PushLocalFrame` starts a chain of blocks, which links to the chain before it.
        while let Some(first) = chain.non_null() {
            chain = memory.pointer(layout.next.at(first) + POP_FRAME_LINK_AFTER_NEXT)?;
            let mut next = first;
            while let Some(block) = next.non_null() {
                blocks += 1;
                if blocks > MAX_BLOCKS {
                    return Err(Error::corrupt(
                        "the JNI references",
                        first,
                        "their blocks form a cycle",
                    ));
                }
                let used = layout.top.unsigned(memory, block)?.min(layout.capacity);
                for place in (0..used).map(|index| layout.handles.at(block) + index * WORD) {
                    // A deleted handle is null, or a tagged link in the block's free list.
                    let word = memory.u64(place)?;
                    slots.extend((word != 0 && word & 1 == 0).then_some(place));
                }
                next = if used == layout.capacity {
                    layout.next.pointer(memory, block)?
                } else {
                    Address::NULL
                };
            }
        }
        Ok(slots)
    }

    /// The handles in use beneath `callee`, or with none, at the top of the stack. A call into Java puts them aside.
    pub(crate) fn handle_chain(
        &self,
        host: &JavaThread,
        callee: Option<&Frame<'_>>,
    ) -> Result<Address> {
        let memory = self.heap.memory();
        match callee {
            None => (self.slot_layout.jni.get()?.active).pointer(memory, host.address),
            Some(callee) if callee.site.kind == SiteKind::CallStub => {
                let wrapper = self.walker.call_wrapper(callee)?;
                if CALL_WRAPPER_THREAD.pointer(memory, wrapper)? != host.address {
                    return Err(Error::corrupt(
                        "the call into Java",
                        wrapper,
                        "it belongs to another thread",
                    ));
                }
                CALL_WRAPPER_HANDLES.pointer(memory, wrapper)
            }
            Some(_) => Ok(Address::NULL),
        }
    }

    /// The handles in all of a thread's blocks, and those in which static native methods get their class.
    pub(crate) fn local_handles(&self, host: &JavaThread) -> Result<Vec<Slot>> {
        let heap = &self.heap;
        let segments = self.walker.segments(&host.view);
        let frames = Vec::from_iter(segments.into_iter().flat_map(|it| it.frames));
        let mut places = Vec::new();
        for callee in [None].into_iter().chain(frames.iter().map(Some)) {
            let slots = self.handle_slots(self.handle_chain(host, callee)?)?;
            places.extend(slots.iter().map(|&it| (it, Place::Handles(host.address))));
        }
        let takes_class = |frame: &&Frame<'_>| {
            let method = frame.site.scopes.first().map(|scope| &scope.method);
            frame.site.kind == SiteKind::Interpreted
                && method.is_some_and(|it| it.is_native && it.is_static)
        };
        places.extend(frames.iter().filter(takes_class).map(|frame| {
            let (thread, sp) = (host.address, frame.at.sp);
            let handle = slot(frame.at.fp, self.walker.cpu.interpreter.class_handle);
            (handle, Place::Frame { thread, sp })
        }));
        let read = |(address, place)| {
            let object = || {
                let (object, _) = heap.stack_reference(heap.memory().u64(address)?, place)?;
                object.map(|object| heap.class_of(object)).transpose()?;
                Ok(Value::Reference(object))
            };
            Slot::read(SlotKind::JniLocal, 0, object(), Location::Memory(address))
        };
        Ok(places.into_iter().map(read).collect())
    }

    pub(crate) fn global_reference(&self, handle: Address) -> Result<Option<JniReference>> {
        let all = cached(&self.jni.globals, || {
            let mut all = FxHashMap::default();
            for lifetime in [Lifetime::Global, Lifetime::Weak] {
                let slots = self.heap.jni_globals(lifetime)?;
                all.extend(slots.into_iter().map(|slot| (slot, lifetime)));
            }
            Ok(all)
        })?;
        let slot = Address(handle.0 & !jni_tag::MASK);
        let Some(&lifetime) = all.get(&slot) else {
            return Ok(None);
        };
        let object = self.heap.oop_handle(slot)?;
        Ok(Some(JniReference { lifetime, object }))
    }

    pub(crate) fn method_of_id(&self, id: Address) -> Result<Option<MethodId>> {
        let (memory, methods) = (self.heap.memory(), &self.walker.code.methods);
        let all = cached(&self.jni.methods, || {
            let field = self.tables.field("InstanceKlass::_methods_jmethod_ids")?;
            let mut all = FxHashMap::default();
            for class in self.heap.classes()? {
                if self.heap.instance_size(class).is_err() {
                    continue;
                }
                // The array begins with its length.
                let Some(ids) = field.pointer(memory, class.address())?.non_null() else {
                    continue;
                };
                for number in 0..memory.u64(ids)?.min(u16::MAX.into()) {
                    let id = memory.pointer(ids + (number + 1) * WORD)?;
                    all.extend(id.non_null().map(|id| (id, (class, number))));
                }
            }
            Ok(all)
        })?;
        let Some(&(class, number)) = all.get(&id) else {
            return Ok(None);
        };
        Ok(methods.numbered(class, number)?.map(|method| method.id))
    }

    /// An instance field's id is its offset with a tag. A static field's points to a `JNIid` in its class's list.
    pub(crate) fn field_of_id(&self, id: Address) -> Result<Option<JniField>> {
        let (memory, tables) = (self.heap.memory(), &self.tables);
        if id.0 & jni_tag::INSTANCE_FIELD != 0 {
            let offset = id.0 >> jni_tag::field_bits(tables.has_value_classes()?);
            return Ok((offset < MAX_FIELD_OFFSET).then_some(JniField::Offset(offset as u32)));
        }
        let holder = tables.field("JNIid::_holder")?.pointer(memory, id).ok();
        let is_class = |&class: &Class| self.heap.instance_size(class).is_ok();
        let Some(class) = holder.and_then(Class::at).filter(is_class) else {
            return Ok(None);
        };
        let (first, next) = (
            tables.field("InstanceKlass::_jni_ids")?,
            tables.field("JNIid::_next")?,
        );
        let first = first.pointer(memory, class.address())?.non_null();
        let listed = std::iter::successors(first, |&at| next.pointer(memory, at).ok()?.non_null());
        if !listed.take(u16::MAX.into()).any(|it| it == id) {
            return Ok(None);
        }
        let offset = tables.field("JNIid::_offset")?.unsigned(memory, id)?;
        let info = self.heap.class(class)?;
        let field = (info.fields.iter()).find(|it| it.is_static && u64::from(it.offset) == offset);
        Ok(field.map(|field| JniField::Declared(class, field.clone())))
    }
}
