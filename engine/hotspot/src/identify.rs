//! [`Pointers`] for HotSpot: its generated code and its structures. `jni.rs` has the handles.

use jweft_model::{
    Class, Heap, Identity, IdentityKind, JniField, JniReference, MethodId, Object, Pointers,
    Result, Slot, Thread,
};
use jweft_target::Address;

use crate::code::{Blob, codelets};
use crate::tables::Field;
use crate::vm::HotSpot;

/// `nmethod::_entry_bci` of code that is entered by a call, and not from a running loop.
const INVOCATION_ENTRY: i64 = -1;

impl HotSpot {
    fn identify_code(&self, pc: Address) -> Result<Identity> {
        let code = &self.walker.code;
        if code.interpreter.contains(&pc) {
            let all = codelets::read(self.heap.memory(), &self.tables)?;
            let found = all.into_iter().find(|it| it.extent.contains(&pc));
            let (start, name) = found.map_or((pc, None), |it| (it.extent.start, it.name));
            let part = Identity::new(IdentityKind::Interpreter, name.unwrap_or_default());
            return Ok(part.at(pc - start));
        }
        let blob = code.blob(pc)?;
        let Some(nmethod) = &blob.nmethod else {
            let (start, name) = code.stub_at(&blob, pc)?;
            return Ok(Identity::new(IdentityKind::Stub, name).at(pc.0.saturating_sub(start.0)));
        };
        let method = self.interned().method(code.methods.get(nmethod.method)?.id);
        let mut identity = Identity::new(IdentityKind::Code, method.signature());
        identity.detail = Some(self.tier(&blob)?);
        // The header of the blob comes before its code.
        if blob.code.contains(&pc) {
            let returned_to = code.site(pc, false)?;
            let site = match returned_to.exact {
                true => returned_to,
                false => code.site(pc, true)?,
            };
            identity.offset = pc - blob.code.start;
            identity.frames = site.frames.to_vec();
        }
        Ok(identity)
    }

    fn tier(&self, blob: &Blob) -> Result<String> {
        let (memory, tables) = (self.heap.memory(), &self.tables);
        let level = Field::unlisted(tables.field("nmethod::_comp_level")?.offset, 1);
        let level = level.signed(memory, blob.address)?;
        let compiler = match level {
            ..=0 => return Ok("the wrapper of a native method".into()),
            1..=3 => "C1",
            _ if tables.find_switch(memory, "UseJVMCICompiler")? == Some(true) => "JVMCI",
            _ => "C2",
        };
        let entry = tables.field("nmethod::_entry_bci")?;
        Ok(match entry.signed(memory, blob.address)? {
            INVOCATION_ENTRY => format!("{compiler}, tier {level}"),
            _ => format!("{compiler}, tier {level}, entered from a running loop"),
        })
    }

    /// A class counts only if its mirror leads back to it, and a method only if its class lists it.
    fn identify_metadata(&self, address: Address) -> Option<Identity> {
        let (heap, methods) = (&self.heap, &self.walker.code.methods);
        let is_class = |&class: &Class| {
            let mirror = heap.mirror(class).ok().flatten();
            mirror.is_some_and(|it| heap.mirrored(it).is_ok_and(|it| it == Some(class)))
        };
        if let Some(class) = Class::at(address).filter(is_class) {
            return Some(Identity {
                object: heap.mirror(class).ok()?,
                ..Identity::new(IdentityKind::Class, heap.class_name(class).ok()?)
            });
        }
        let holder = methods.holder(address).ok()?.filter(is_class)?;
        (methods.of_class(holder).ok()?.contains(&address)).then_some(())?;
        let method = self.interned().method(methods.get(address).ok()?.id);
        Some(Identity::new(IdentityKind::Method, method.signature()))
    }
}

impl Pointers for HotSpot {
    fn identify(&self, address: Address) -> Result<Option<Identity>> {
        if self.walker.code.contains(address) {
            return self.identify_code(address).map(Some);
        }
        let found = self.identify_metadata(address);
        self.heap.memory().check_cancelled()?;
        Ok(found)
    }

    fn enclosing_thread(&self, address: Address) -> Result<Option<Address>> {
        let size = self.tables.size("JavaThread")?;
        let mut starts = self.threads()?.all.iter().map(|host| host.address);
        Ok(starts.find(|&start| (start..start + size).contains(&address)))
    }

    fn enclosing_object(&self, address: Address) -> Result<Option<Object>> {
        self.heap.enclosing(address)
    }

    fn decompress(&self, reference: u32) -> Option<Address> {
        Some(self.heap.decode_narrow(reference).ok()??.address())
    }

    fn shared_reference(&self, handle: Address) -> Result<Option<JniReference>> {
        self.global_reference(handle)
    }

    fn further_local_references(&self, thread: &Thread) -> Result<Vec<Slot>> {
        let host = self.host(thread)?;
        host.map_or(Ok(Vec::new()), |host| self.local_handles(host))
    }

    fn jni_method(&self, id: Address) -> Result<Option<MethodId>> {
        self.method_of_id(id)
    }

    fn jni_field(&self, id: Address) -> Result<Option<JniField>> {
        self.field_of_id(id)
    }
}
