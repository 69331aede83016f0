//! [`Pointers`] for OpenJ9: its compiled code, its structures and JNI's handles.

use std::cell::OnceCell;

use jweft_classlib::cached;
use jweft_model::{
    Class, FrameId, Heap, Identity, IdentityKind, JniField, JniReference, Lifetime, Location,
    MethodId, Object, Pointers, Result, Slot, SlotKind, Thread, Value,
};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::frame::Holder;
use crate::linkage::{OPTIMISATION_LEVELS, SLOT};
use crate::vm::OpenJ9;

/// The JNI global references at one stop.
#[derive(Default)]
pub struct JniIndex(OnceCell<FxHashMap<Address, Lifetime>>);

impl OpenJ9 {
    fn identify_code(&self, pc: Address) -> Result<Identity> {
        let (image, jit, methods) = (&self.image, &self.walker.jit, &self.walker.methods);
        let Some(body) = jit.body_at(pc)? else {
            return Ok(Identity::new(IdentityKind::Stub, ""));
        };
        let method = methods.get(image.pointer(body + image.layout.body.method)?)?;
        let level = image.u32(body + image.layout.pointers.get()?.body.level)?;
        let approximate = |&frame: &FrameId| {
            methods.stacks.intern_frame(jweft_model::Frame {
                approximate: true,
                ..methods.stacks.frame(frame)
            })
        };
        let name = methods.stacks.method(method.id).signature();
        Ok(Identity {
            offset: pc - image.pointer(body + image.layout.body.start)?,
            detail: (OPTIMISATION_LEVELS.get(level as usize)).map(|it| format!("JIT level {it}")),
            frames: Vec::from_iter(
                jit.decode(methods, body, pc)?
                    .frames
                    .iter()
                    .map(approximate),
            ),
            ..Identity::new(IdentityKind::Code, name)
        })
    }

    /// The method at `address`, if that is one of its class's.
    fn method_at(&self, address: Address) -> Option<MethodId> {
        let (image, layout) = (&self.image, &self.image.layout);
        let pool = image.word(address + layout.method.pool).ok()? & !layout.code.pool_tags;
        let class = image.pointer(Address(pool) + layout.pool.class).ok()?;
        let mut declared = self.methods_of(image.class_at(class).ok()?).ok()?;
        declared.find(|&it| it == address)?;
        Some(self.walker.methods.get(address).ok()?.id)
    }

    /// Whether a class has handed out `id`. Its table has one entry for each method, and then for each field.
    fn has_id(&self, class: Class, id: Address) -> Result<bool> {
        let (image, counts) = (&self.image, &self.image.layout.rom_class);
        let ids = image.layout.pointers.get()?.class.ids;
        let Some(table) = image.pointer(class.address() + ids)?.non_null() else {
            return Ok(false);
        };
        let rom = image.rom_class(class)?;
        let count = image.u16(rom + counts.method_count)? + image.u16(rom + counts.field_count)?;
        Ok((0..count).any(|index| image.pointer(table + index * SLOT).is_ok_and(|it| it == id)))
    }
}

impl Pointers for OpenJ9 {
    fn identify(&self, address: Address) -> Result<Option<Identity>> {
        if self.walker.jit.contains(address) {
            return self.identify_code(address).map(Some);
        }
        if let Ok(class) = self.image.class_at(address) {
            return Ok(Some(Identity {
                object: self.heap.mirror(class)?,
                ..Identity::new(IdentityKind::Class, &self.heap.class(class)?.name)
            }));
        }
        let (method, stacks) = (self.method_at(address), &self.walker.methods.stacks);
        self.image.memory().check_cancelled()?;
        Ok(method.map(|it| Identity::new(IdentityKind::Method, stacks.method(it).signature())))
    }

    fn enclosing_thread(&self, address: Address) -> Result<Option<Address>> {
        let size = self.image.layout.pointers.get()?.thread.size;
        let mut starts = self.vm_threads()?.all.iter().map(|&(start, _)| start);
        Ok(starts.find(|&start| (start..start + size).contains(&address)))
    }

    fn enclosing_object(&self, address: Address) -> Result<Option<Object>> {
        self.heap.enclosing(address)
    }

    fn decompress(&self, reference: u32) -> Option<Address> {
        self.heap.decompress(reference)
    }

    fn shared_reference(&self, handle: Address) -> Result<Option<JniReference>> {
        let image = &self.image;
        let all = cached(&self.jni.0, || {
            let (pools, mut all) = (&image.layout.pointers.get()?.vm, FxHashMap::default());
            for (pool, lifetime) in [
                (pools.global, Lifetime::Global),
                (pools.weak, Lifetime::Weak),
            ] {
                let slots = image.pool(image.pointer(image.vm + pool)?)?;
                all.extend(slots.into_iter().map(|slot| (slot, lifetime)));
            }
            Ok(all)
        })?;
        // A static native method gets the place in which its class keeps its mirror.
        let is_class = || image.class_at(handle - image.layout.class.mirror).is_ok();
        let lifetime =
            (all.get(&handle).copied()).or_else(|| is_class().then_some(Lifetime::Local));
        let read = |lifetime| {
            let object = self.heap.root(handle)?;
            Ok(JniReference { lifetime, object })
        };
        lifetime.map(read).transpose()
    }

    fn further_local_references(&self, thread: &Thread) -> Result<Vec<Slot>> {
        let (image, layout) = (&self.image, self.image.layout.slots.get()?);
        let Some(Holder::Thread(owner)) = self.holder(thread)? else {
            return Ok(Vec::new());
        };
        let (first, fields) = (
            image.pointer(owner + layout.thread.local_references)?,
            &layout.local_references,
        );
        let mut slots = Vec::new();
        for table in image.list("the list of local references", first, fields.previous)? {
            for place in image.pool(image.pointer(table + fields.references)?)? {
                let (value, place) = (self.heap.root(place), Location::Memory(place));
                let value = value.map(Value::Reference);
                slots.push(Slot::read(SlotKind::JniLocal, 0, value, place));
            }
        }
        Ok(slots)
    }

    fn jni_method(&self, id: Address) -> Result<Option<MethodId>> {
        let member = self.image.layout.pointers.get()?.method_id.method;
        let address = self.image.pointer(id + member).ok();
        let Some(method) = address.and_then(|it| self.method_at(it)) else {
            return Ok(None);
        };
        let holder = self.walker.methods.stacks.method(method).holder;
        let is_listed = holder.map_or(Ok(false), |class| self.has_id(class, id))?;
        Ok(is_listed.then_some(method))
    }

    fn jni_field(&self, id: Address) -> Result<Option<JniField>> {
        let (image, fields) = (&self.image, &self.image.layout.pointers.get()?.field_id);
        let class = (image.pointer(id + fields.class)).and_then(|it| image.class_at(it));
        let class = match class {
            Ok(class) if self.has_id(class, id)? => class,
            _ => return Ok(None),
        };
        let name =
            image.relative_text(image.pointer(id + fields.shape)? + image.layout.names.name)?;
        let info = self.heap.class(class)?;
        let field = info.fields.iter().find(|field| field.name == name);
        Ok(field.map(|field| JniField::Declared(class, field.clone())))
    }
}
