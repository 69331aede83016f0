//! The JDK's own classes, read as objects: strings, threads, collections, thread containers and modules.
//!
//! Both VMs run the same class library, so this crate asks only a [`Heap`] and finds every field by name.
//! It depends on `jweft-model` and `jweft-target`.

mod collections;
mod containers;
mod discovery;
mod key_set;
mod origin;
mod string;
mod thread;

use std::cell::{OnceCell, RefCell};

use jweft_model::{Class, Error, Field, Heap, Object, Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub use containers::Container;
pub use discovery::UNSTARTED;
pub use origin::Origin;
pub use string::Text;

/// Reads the class library's objects, and remembers their layouts. Use one with one heap, for one stop.
#[derive(Default)]
pub struct Library {
    fields: RefCell<FxHashMap<(Class, &'static str), Option<Field>>>,
    nodes: OnceCell<key_set::NodeLayout>,
    strings: OnceCell<string::StringLayout>,
    threads: OnceCell<thread::ThreadLayout>,
    bare_continuations: OnceCell<Vec<Object>>,
    hashed_modules: OnceCell<FxHashSet<String>>,
}

impl Library {
    /// The instance field `name` of `object`, or `None` if its class has no such field.
    pub fn try_get(
        &self,
        heap: &dyn Heap,
        object: Object,
        name: &'static str,
    ) -> Result<Option<Value>> {
        let key = (heap.class_of(object)?, name);
        if !self.fields.borrow().contains_key(&key) {
            // Farthest first: an application's subclass may reuse the name of a private field of the JDK's.
            let ancestry = heap.ancestry(key.0)?;
            let mut fields = ancestry.iter().rev().flat_map(|(_, info)| &info.fields);
            let field = fields
                .find(|field| !field.is_static && &*field.name == name)
                .cloned();
            self.fields.borrow_mut().insert(key, field);
        }
        self.fields.borrow()[&key]
            .as_ref()
            .map(|field| heap.value(object, field))
            .transpose()
    }

    /// The instance field `name` of `object`.
    pub fn get(&self, heap: &dyn Heap, object: Object, name: &'static str) -> Result<Value> {
        match self.try_get(heap, object, name)? {
            Some(value) => Ok(value),
            None => {
                let class = heap.class(heap.class_of(object)?)?;
                Err(Error::corrupt(
                    "the object",
                    object.address(),
                    format!("a {} has no field {name}", class.name),
                ))
            }
        }
    }

    /// Follows reference fields from `object`. `None` if one of them is null.
    pub fn follow(
        &self,
        heap: &dyn Heap,
        object: Object,
        path: &[&'static str],
    ) -> Result<Option<Object>> {
        path.iter().try_fold(Some(object), |at, name| match at {
            Some(at) => Ok(self.get(heap, at, name)?.object()),
            None => Ok(None),
        })
    }

    /// A static field of one of the boot loader's classes. `None` if the class isn't loaded or lacks the field.
    pub fn get_static(&self, heap: &dyn Heap, class: &str, name: &str) -> Result<Option<Value>> {
        let Some(class) = heap.boot_class(class)? else {
            return Ok(None);
        };
        let info = heap.class(class)?;
        let field = info
            .fields
            .iter()
            .find(|field| field.is_static && &*field.name == name);
        field
            .map(|field| heap.static_value(class, field))
            .transpose()
    }

    /// Whether `object` is of the class named `class`, or of a subclass.
    pub fn is_a(&self, heap: &dyn Heap, object: Object, class: &str) -> Result<bool> {
        Ok(heap
            .ancestry(heap.class_of(object)?)?
            .iter()
            .any(|(_, info)| &*info.name == class))
    }
}

/// The value in `cell`, made on first use. A failure is not kept, since it may be a cancellation.
#[inline]
pub fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value))
}

fn required_class(heap: &dyn Heap, name: &str) -> Result<Class> {
    heap.boot_class(name)?
        .ok_or_else(|| Error::unsupported(format!("the JVM has not loaded {name} yet")))
}

fn offset(heap: &dyn Heap, class: Class, name: &str) -> Result<Option<u32>> {
    Ok(heap
        .field(class, name)?
        .filter(|field| !field.is_static)
        .map(|field| field.offset))
}

fn required_offset(heap: &dyn Heap, class: Class, name: &str) -> Result<u32> {
    match offset(heap, class, name)? {
        Some(offset) => Ok(offset),
        None => Err(Error::unsupported(format!(
            "this JDK's {} has no field {name}",
            heap.class(class)?.name
        ))),
    }
}
