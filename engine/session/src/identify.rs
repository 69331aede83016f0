//! What is at an address. Each source is asked in turn, from the JVM's own structures to the map of memory.

use std::ops::Range;

use jweft_model::text::Label;
use jweft_model::{
    Activation, Cause, Detail, Identity, IdentityKind, JniField, JniReference, Location, Object,
    OsStack, Result, Slot, SlotKind, Thread, searches,
};
use jweft_target::Address;
use jweft_unwind::Name;

use crate::Session;
use crate::selected_frame::variable_name;

/// How far beneath a stack a frame that overflows it may reach, with the C library's guard and a large local array.
const OVERSHOOT: u64 = 64 << 10;

impl Session {
    /// What `address` is. `os_tid` is the thread that holds it, if any.
    pub fn identify(&self, address: Address, os_tid: Option<u32>) -> Result<Identity> {
        let sources: [&dyn Fn() -> Result<Option<Identity>>; 9] = [
            &|| self.vm().pointers()?.identify(address),
            &|| self.identify_object(address),
            &|| self.identify_thread(address),
            &|| Ok(self.identify_symbol(address)),
            &|| self.identify_handle(self.nearby_reference(address, os_tid)?),
            &|| self.identify_stack(address),
            &|| self.identify_id(address),
            &|| self.identify_handle(self.jni_reference(address, None)?),
            &|| self.identify_compressed(address),
        ];
        let mut doubt = None;
        for source in sources {
            match source() {
                Ok(Some(identity)) => return Ok(identity),
                Ok(None) => {}
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => doubt = doubt.or(Some(error.to_string())),
            }
        }
        let mut identity = self.identify_mapping(address);
        if let Some(doubt) = doubt.filter(|_| identity.kind != IdentityKind::Unmapped) {
            identity.detail = Some(doubt);
        }
        Ok(identity)
    }

    fn about_object(&self, kind: IdentityKind, object: Object) -> Result<Identity> {
        let class = self.objects().at(object).class_name()?;
        let name = match self.vm().heap().array(object) {
            Ok(array) => {
                jweft_model::Kind::spell(&class).replacen("[]", &format!("[{}]", array.length), 1)
            }
            Err(_) => {
                let lambda = self.lambda_name(self.vm().heap().class_of(object)?)?;
                lambda.unwrap_or_else(|| class.to_string())
            }
        };
        Ok(Identity {
            object: Some(object),
            detail: self.preview(object)?,
            ..Identity::new(kind, name)
        })
    }

    fn identify_object(&self, address: Address) -> Result<Option<Identity>> {
        let (heap, pointers) = (self.vm().heap(), self.vm().pointers()?);
        let search = || Ok(pointers.enclosing_object(address)?.map(|it| it.address().0));
        let start = searches::searched(heap, || format!("object around {address}"), search)?;
        let Some(start) = start.and_then(|it| Object::at(Address(it))) else {
            return Ok(None);
        };
        let offset = address - start.address();
        let object = heap.object_at(start.address())?;
        let mut identity = self.about_object(IdentityKind::Object, object)?.at(offset);
        if offset > 0 {
            let ancestry = heap.ancestry(heap.class_of(object)?)?;
            let mut fields = ancestry.iter().flat_map(|(_, info)| &info.fields);
            let field = fields.find(|it| !it.is_static && u64::from(it.offset) == offset);
            identity.detail = field.map(|field| format!("its field {}", field.name));
        }
        Ok(Some(identity))
    }

    fn identify_compressed(&self, word: Address) -> Result<Option<Identity>> {
        let pointers = self.vm().pointers()?;
        let wide = u32::try_from(word.0)
            .ok()
            .and_then(|it| pointers.decompress(it));
        match wide.map(|wide| self.vm().heap().object_at(wide)) {
            Some(Ok(object)) => self
                .about_object(IdentityKind::CompressedReference, object)
                .map(Some),
            Some(Err(error)) if !matches!(error.cause(), Cause::NotFound(_)) => Err(error),
            _ => Ok(None),
        }
    }

    fn identify_thread(&self, address: Address) -> Result<Option<Identity>> {
        let Some(start) = self.vm().pointers()?.enclosing_thread(address)? else {
            return Ok(None);
        };
        let thread = self.vm().thread_at(start)?;
        Ok(Some(Identity {
            object: thread.object,
            ..Identity::new(IdentityKind::Thread, Label::of(&thread)).at(address - start)
        }))
    }

    fn identify_symbol(&self, address: Address) -> Option<Identity> {
        let module = self.process().module_at(address)?;
        let name = Name::of_symbol(module, address);
        let start = name.start.unwrap_or(Address(module.bias()));
        Some(Identity {
            detail: Some(module.path().display().to_string()),
            ..Identity::new(IdentityKind::Library, name.function.unwrap_or_default())
                .at(address - start)
        })
    }

    fn identify_handle(&self, reference: Option<JniReference>) -> Result<Option<Identity>> {
        let Some(reference) = reference else {
            return Ok(None);
        };
        let value = reference
            .object
            .map(|it| self.short_text(jweft_model::Value::Reference(Some(it))));
        Ok(Some(Identity {
            object: reference.object,
            detail: value.transpose()?,
            ..Identity::new(IdentityKind::Handle, reference.lifetime.name())
        }))
    }

    /// An id that is a small number is not told from any other number.
    fn identify_id(&self, id: Address) -> Result<Option<Identity>> {
        if self.process().mapping_at(id).is_none() {
            return Ok(None);
        }
        if let Some(method) = self.jni_method(id)? {
            return Ok(Some(Identity::new(IdentityKind::MethodId, method)));
        }
        let Some(JniField::Declared(..)) = self.vm().pointers()?.jni_field(id)? else {
            return Ok(None);
        };
        Ok((self.jni_field(id, None)?).map(|field| Identity::new(IdentityKind::FieldId, field)))
    }

    fn identify_stack(&self, address: Address) -> Result<Option<Identity>> {
        let stacks = self.os_stacks()?;
        let holds = |range: &Range<Address>| range.contains(&address);
        let range_with = |stack: &OsStack| {
            let java = stack.java_stack.as_ref().map(|it| it.range.clone());
            stack.range.clone().filter(holds).or(java.filter(holds))
        };
        let is_usable = self
            .process()
            .mapping_at(address)
            .is_some_and(|it| it.writable);
        let beneath = |stack: &OsStack| {
            let range = stack.range.clone()?;
            (!is_usable && holds(&(range.start - OVERSHOOT..range.start))).then_some(range)
        };
        let find = |test: &dyn Fn(&OsStack) -> Option<Range<Address>>| {
            stacks.iter().find_map(|stack| Some((stack, test(stack)?)))
        };
        let Some((stack, range)) = find(&range_with).or_else(|| find(&beneath)) else {
            return Ok(None);
        };
        // A native method gets its arguments as the addresses of their slots.
        if let Some(reference) = self.nearby_reference(address, Some(stack.os_tid))? {
            return self.identify_handle(Some(reference));
        }
        let thread = self.thread_on(stack.os_tid)?;
        let name = stack.name.clone().unwrap_or_default();
        let owner = |thread: Option<&Thread>| match thread {
            Some(thread) => format!("thread {}", Label::of(thread)),
            None => format!("OS thread {} {name}", stack.os_tid)
                .trim_end()
                .to_owned(),
        };
        if !is_usable || address < range.start + stack.guard.unwrap_or(0) {
            return Ok(Some(Identity::new(
                IdentityKind::StackGuard,
                owner(thread.as_ref()),
            )));
        }
        let carrier = thread
            .as_ref()
            .and_then(Thread::carrier)
            .map(|it| self.peer(it));
        for thread in thread.iter().chain(&carrier.transpose()?) {
            if let Some(identity) = self.identify_frame(thread, address) {
                return Ok(Some(Identity {
                    name: owner(Some(thread)),
                    ..identity
                }));
            }
        }
        Ok(Some(Identity::new(
            IdentityKind::Stack,
            owner(thread.as_ref()),
        )))
    }

    /// The frames that take a stack address, or the one that has a variable there.
    fn identify_frame(&self, thread: &Thread, address: Address) -> Option<Identity> {
        let holds = |frame: &Activation| {
            frame
                .extent
                .as_ref()
                .is_some_and(|it| it.contains(&address))
        };
        let all = self.vm().walk(thread, Detail::Frames).activations;
        let (first, last) = (all.iter().position(holds)?, all.iter().rposition(holds)?);
        let mut identity = Identity::new(IdentityKind::Stack, "");
        identity.frames = all[first..=last].iter().map(|it| it.frame).collect();
        // An interpreted method's variables lie in its caller's frame.
        for frame in self
            .vm()
            .walk_slots(thread, first.saturating_sub(1)..last + 1)
            .activations
        {
            let is_there =
                |it: &&Slot| it.kind == SlotKind::Local && it.location == Location::Memory(address);
            if let Some(slot) = frame.slots.iter().find(is_there) {
                identity.detail = Some(format!("the variable {}", variable_name(slot)));
                identity.frames = vec![frame.frame];
                break;
            }
        }
        Some(identity)
    }

    fn identify_mapping(&self, address: Address) -> Identity {
        let Some(mapping) = self.process().mapping_at(address) else {
            return Identity::new(IdentityKind::Unmapped, "");
        };
        let (path, offset) = (mapping.path.as_deref(), address - mapping.start);
        if let Some(path) = path.filter(|path| path.is_absolute()) {
            return Identity {
                detail: mapping
                    .deleted
                    .then(|| "deleted or replaced since".to_owned()),
                ..Identity::new(IdentityKind::File, path.display())
                    .at(mapping.offset.wrapping_add(offset))
            };
        }
        let rights = [
            (mapping.readable, 'r'),
            (mapping.writable, 'w'),
            (mapping.executable, 'x'),
        ];
        let rights = String::from_iter(rights.map(|(has, letter)| if has { letter } else { '-' }));
        let label = path
            .map(|it| format!(" {}", it.display()))
            .unwrap_or_default();
        let name = format!("{}-{} {rights}{label}", mapping.start, mapping.end);
        Identity::new(IdentityKind::Memory, name).at(offset)
    }
}
