//! What a thread waits for inside the VM.

use jweft_classlib::cached;
use jweft_model::{Class, Context, Error, Heap, Kind, Object, Result, State, Thread, Wait};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use super::Locks;
use crate::constants::virtual_state::{AWAITING_NOTIFY, ENTERING};
use crate::heap::constants::{CLASS_WAIT_WORDS, WAITER};

impl Locks<'_> {
    /// What `thread` waits for. `java_thread` is the `JavaThread` that runs it, if one does.
    pub fn wait(self, thread: &Thread, java_thread: Option<Address>) -> Result<Option<Wait>> {
        if thread.carries().is_some() {
            return Ok(None);
        }
        let on_os = java_thread
            .map(|at| self.os_wait(thread, at).reading("the thread", at))
            .transpose()?;
        on_os
            .flatten()
            .map_or_else(|| self.queued_wait(thread), |wait| Ok(Some(wait)))
    }

    fn os_wait(self, thread: &Thread, at: Address) -> Result<Option<Wait>> {
        let (heap, memory) = (self.heap, self.heap.memory());
        if let Some(lock_stack) = self.tables.field_since(21, "JavaThread::_lock_stack")? {
            for word in 1..=CLASS_WAIT_WORDS {
                let class = Class::at(memory.pointer(lock_stack.at(at) - 8 * word)?);
                if let Some(class) = class.filter(|&class| heap.instance_size(class).is_ok())
                    && let Some(wait) = self.class_wait(class, Some(at))?
                {
                    return Ok(Some(wait));
                }
            }
        }
        let object = |name| {
            let monitor = self.tables.field(name)?.pointer(memory, at)?.non_null();
            monitor.map_or(Ok(None), |monitor| self.object_of(monitor))
        };
        if let Some(object) = object("JavaThread::_current_pending_monitor")? {
            return Ok(Some(Wait::Enter(object)));
        }
        let Some(object) = object("JavaThread::_current_waiting_monitor")? else {
            return Ok(None);
        };
        if let Some(class) = self.class_locked_by(object)? {
            return self.class_wait(class, Some(at));
        }
        // Once notified, a thread keeps its waiting monitor until it has entered again.
        Ok(Some(if thread.state == Some(State::Blocked) {
            Wait::Enter(object)
        } else {
            Wait::Notify(object)
        }))
    }

    /// The class being initialised whose lock `object` is. Older VMs, and unmounted threads, show a wait for a
    /// class only as a wait on that lock, an empty `int[]`.
    fn class_locked_by(self, object: Object) -> Result<Option<Class>> {
        if &*self.heap.class_name(self.heap.class_of(object)?)? != "[I" {
            return Ok(None);
        }
        let locks = cached(&self.cache.init_locks, || self.init_locks())?;
        Ok(locks.get(&object).copied())
    }

    /// The `JavaThread` that is running a class's initialiser.
    fn initializer(self, class: Class) -> Result<Option<Address>> {
        let (memory, tables) = (self.heap.memory(), self.tables);
        let state = memory.u8(tables
            .field("InstanceKlass::_init_state")?
            .at(class.address()))?;
        if i64::from(state) != tables.constant("InstanceKlass::being_initialized")? {
            return Ok(None);
        }
        Ok(tables
            .field("InstanceKlass::_init_thread")?
            .pointer(memory, class.address())?
            .non_null())
    }

    fn class_wait(self, class: Class, waiter: Option<Address>) -> Result<Option<Wait>> {
        let other = self
            .initializer(class)?
            .filter(|&initializer| Some(initializer) != waiter);
        other
            .map(|other| {
                Ok(Wait::ClassInit {
                    class,
                    initializer: self.runner_at(other)?,
                })
            })
            .transpose()
    }

    /// The classes being initialised, by what their mirrors refer to. The field for the lock has had several names.
    fn init_locks(self) -> Result<FxHashMap<Object, Class>> {
        let (heap, mut locks) = (self.heap, FxHashMap::default());
        for class in heap.classes()? {
            if heap.instance_size(class).is_ok()
                && self.initializer(class)?.is_some()
                && let Some(mirror) = heap.mirror(class)?
            {
                let info = heap.class(heap.class_of(mirror)?)?;
                for field in info
                    .fields
                    .iter()
                    .filter(|field| field.kind == Kind::Reference && !field.is_static)
                {
                    locks.extend(
                        heap.reference(mirror, field.offset)?
                            .map(|lock| (lock, class)),
                    );
                }
            }
        }
        Ok(locks)
    }

    /// Since JDK 24 a virtual thread can unmount to wait for a monitor, and leaves a node in the monitor's queue.
    /// Since JDK 26 it waits for a class in the same way.
    fn queued_wait(self, thread: &Thread) -> Result<Option<Wait>> {
        let wait = match thread.vm_state {
            Some(state) if ENTERING.contains(&state) => Wait::Enter,
            Some(state) if AWAITING_NOTIFY.contains(&state) => Wait::Notify,
            _ => return Ok(None),
        };
        let (heap, memory) = (self.heap, self.heap.memory());
        let (Some(object), true) = (thread.object, thread.is_virtual) else {
            return Ok(None);
        };
        let field = || {
            Ok(heap
                .field(heap.class_of(object)?, "objectWaiter")?
                .map(|field| field.offset))
        };
        let Some(offset) = *cached(&self.cache.waiter, field)? else {
            return Ok(None);
        };
        let Some(waiter) = memory
            .pointer(object.address() + u64::from(offset))?
            .non_null()
        else {
            return Ok(None);
        };
        let read = || {
            if heap.oop_handle(memory.pointer(waiter + WAITER.0)?)? != Some(object) {
                return Err(Error::corrupt(
                    "the monitor's queue",
                    waiter,
                    "the entry is not this thread's",
                ));
            }
            self.object_of(memory.pointer(waiter + WAITER.1)?)
        };
        let Some(lock) = read().reading("the monitor's queue", waiter)? else {
            return Ok(None);
        };
        match self.class_locked_by(lock)? {
            Some(class) => self.class_wait(class, None),
            None => Ok(Some(wait(lock))),
        }
    }
}
