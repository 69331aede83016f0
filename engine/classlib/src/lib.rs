//! The JDK's own classes, read as objects: strings, threads, collections, thread containers and modules.
//!
//! Both VMs run the same class library, so this crate asks only a [`Heap`] and finds every field by name.
//! It depends on `jweft-model` and `jweft-target`.

mod addresses;
mod collections;
mod completable_future;
mod containers;
mod discovery;
mod fork_join_pool;
mod key_set;
mod neighbours;
mod object_ref;
mod origin;
mod poller;
mod queue;
mod scalars;
mod storage;
mod string;
mod synchronizer;
mod thread;
mod thread_links;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use jweft_model::{Class, ClassCache, Error, Heap, Object, Result};
use rustc_hash::{FxHashMap, FxHashSet};

pub use addresses::Endpoint;
pub use collections::{Collection, Form};
pub use completable_future::CompletableFuture;
pub use containers::Container;
pub use fork_join_pool::ForkJoinPool;
pub use key_set::Share;
pub use neighbours::{Neighbour, Neighbourhood};
pub use object_ref::{CycleCheck, ObjectRef, Objects, ValueRef};
pub use origin::Origin;
pub use queue::{Contents, Queue};
pub use scalars::is_box;
pub use storage::Entry;
pub use string::Text;
pub use synchronizer::{QueueNode, ReadWriteLock, Synchronizer, WaitQueue};

/// Reads the class library's objects, and remembers their layouts. Use one with one heap, for one stop.
#[derive(Default)]
pub struct Library {
    fields: ClassCache<Rc<object_ref::FieldsByName>>,
    references: RefCell<FxHashMap<Class, neighbours::Links>>,
    nodes: OnceCell<key_set::NodeLayout>,
    strings: OnceCell<string::StringLayout>,
    threads: OnceCell<thread::ThreadLayout>,
    bare_continuations: OnceCell<Vec<Object>>,
    thread_links: OnceCell<thread_links::LinkLayout>,
    hashed_modules: OnceCell<FxHashSet<String>>,
}

impl Library {
    /// An object of `heap`, ready to be read by field name.
    pub fn at<'a>(&'a self, heap: &'a dyn Heap, object: Object) -> ObjectRef<'a> {
        Objects {
            library: self,
            heap,
        }
        .at(object)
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
