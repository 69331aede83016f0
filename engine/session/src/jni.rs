//! What the values of JNI's types stand for: `jobject`, `jmethodID` and `jfieldID`.

use std::cell::RefCell;
use std::rc::Rc;

use jweft_model::{
    Class, Detail, Field, FrameKind, JniField, JniReference, Kind, Lifetime, Location, Object,
    Result, Thread,
};
use jweft_target::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Session;

/// The fields that are named for an id that holds only an offset.
const MOST_CANDIDATES: usize = 3;

/// One OS thread's local references, by their handles.
type Locals = FxHashMap<Address, Object>;

/// The local references of the OS threads that have been searched at this stop.
#[derive(Default)]
pub(crate) struct LocalReferences {
    by_thread: RefCell<FxHashMap<u32, Rc<Locals>>>,
    /// Those of every thread.
    all: std::cell::OnceCell<Locals>,
}

impl Session {
    /// What a `jobject` stands for; `None` if no such reference is in use. `os_tid` is its likely owner.
    pub fn jni_reference(
        &self,
        handle: Address,
        os_tid: Option<u32>,
    ) -> Result<Option<JniReference>> {
        let found = self.nearby_reference(handle, os_tid)?;
        if found.is_some() || self.process().mapping_at(handle).is_none() {
            return Ok(found);
        }
        let all = jweft_classlib::cached(&self.local_references().all, || {
            let mut all = Locals::default();
            for thread in self.vm().platform_threads()? {
                self.add_locals(&thread, &mut all)?;
            }
            Ok(all)
        })?;
        Ok(local(all, handle))
    }

    /// The same without a walk of every thread, for a reference that is global or is `os_tid`'s own.
    pub(crate) fn nearby_reference(
        &self,
        handle: Address,
        os_tid: Option<u32>,
    ) -> Result<Option<JniReference>> {
        match local(&*self.locals_on(os_tid)?, handle) {
            None if self.process().mapping_at(handle).is_some() => {
                self.vm().pointers()?.shared_reference(handle)
            }
            found => Ok(found),
        }
    }

    fn locals_on(&self, os_tid: Option<u32>) -> Result<Rc<Locals>> {
        let (Some(os_tid), known) = (os_tid, &self.local_references().by_thread) else {
            return Ok(Rc::default());
        };
        if let Some(locals) = known.borrow().get(&os_tid) {
            return Ok(locals.clone());
        }
        let mut locals = Locals::default();
        if let Some(thread) = self.platform_thread_on(os_tid)? {
            self.add_locals(&thread, &mut locals)?;
        }
        let locals = Rc::new(locals);
        known.borrow_mut().insert(os_tid, locals.clone());
        Ok(locals)
    }

    /// Adds the references of a platform thread, and of the virtual one that it carries.
    fn add_locals(&self, platform: &Thread, locals: &mut Locals) -> Result<()> {
        let (vm, mounted) = (self.vm(), platform.carries().map(|it| self.peer(it)));
        for thread in [platform].into_iter().chain(&mounted.transpose()?) {
            let is_native = |frame| {
                matches!(
                    vm.stacks().frame(frame).kind,
                    FrameKind::NativeMethod | FrameKind::Stub
                )
            };
            let frames = vm.walk(thread, Detail::Frames).activations;
            let last = frames.iter().rposition(|it| is_native(it.frame));
            let walk = last.map(|last| vm.walk_slots(thread, 0..last + 1));
            let natives = walk.into_iter().flat_map(|walk| walk.activations);
            let slots = natives
                .filter(|it| is_native(it.frame))
                .flat_map(|it| it.slots);
            let further = vm.pointers()?.further_local_references(thread);
            let further = self
                .warnings()
                .survive("some JNI references are missing", further)?;
            for slot in slots.chain(further.into_iter().flatten()) {
                if let (Location::Memory(handle), Ok(value)) = (slot.location, slot.value) {
                    locals.extend(value.object().map(|object| (handle, object)));
                }
            }
        }
        Ok(self.process().memory().check_cancelled()?)
    }

    /// The method of a `jmethodID`, as in `shop.Cart.add(int)`. Untrusted text.
    pub fn jni_method(&self, id: Address) -> Result<Option<String>> {
        let method = self.vm().pointers()?.jni_method(id)?;
        Ok(method.map(|method| self.vm().stacks().method(method).signature()))
    }

    /// The field of a `jfieldID`, as in `static int shop.Cart.count`. Where the id holds only an offset, the fields
    /// there in the classes that `os_tid` has local references to. Untrusted text.
    pub fn jni_field(&self, id: Address, os_tid: Option<u32>) -> Result<Option<String>> {
        let heap = self.vm().heap();
        let offset = match self.vm().pointers()?.jni_field(id)? {
            None => return Ok(None),
            Some(JniField::Declared(class, field)) => {
                return self.declaration(class, &field).map(Some);
            }
            Some(JniField::Offset(offset)) => offset,
        };
        let mut classes = FxHashSet::default();
        for &object in self.locals_on(os_tid)?.values() {
            let class = heap.class_of(object)?;
            classes.extend(match &*heap.name_of(class)? {
                "java.lang.Class" => heap.mirrored(object)?,
                _ => Some(class),
            });
        }
        let mut fields = std::collections::BTreeSet::new();
        for class in classes {
            for (declarer, info) in heap.ancestry(class)? {
                for field in info
                    .fields
                    .iter()
                    .filter(|it| !it.is_static && it.offset == offset)
                {
                    // The application's classes come first.
                    fields.insert((
                        jweft_model::frames::is_jdk(&info.name),
                        self.declaration(declarer, field)?,
                    ));
                }
            }
        }
        let some = Vec::from_iter(fields.into_iter().take(MOST_CANDIDATES).map(|it| it.1));
        let such_as = if some.is_empty() { "" } else { ", such as " };
        Ok(Some(format!(
            "the field at offset {offset}{such_as}{}",
            some.join(" or ")
        )))
    }

    fn declaration(&self, class: Class, field: &Field) -> Result<String> {
        let modifier = if field.is_static { "static " } else { "" };
        let (declared, class) = (
            Kind::spell(&field.descriptor),
            self.vm().heap().name_of(class)?,
        );
        Ok(format!("{modifier}{declared} {class}.{}", field.name))
    }
}

fn local(all: &Locals, handle: Address) -> Option<JniReference> {
    all.get(&handle).map(|&object| JniReference {
        lifetime: Lifetime::Local,
        object: Some(object),
    })
}
