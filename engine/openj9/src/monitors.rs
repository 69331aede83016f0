//! Monitors: who holds them, and who waits.

use jweft_model::{Context, Error, Heap, Object, Owner, Result, State, Thread, Wait};
use jweft_target::Address;

use crate::fields::NO_LOCK_WORD;
use crate::frame::{Holder, Start};
use crate::linkage::SLOT;
use crate::threads::runs_no_other;
use crate::vm::OpenJ9;

/// The object that threads wait on while another initialises a class.
const INITIALIZATION_LOCK: &str = "java.lang.J9VMInternals$ClassInitializationLock";

impl OpenJ9 {
    /// The object whose monitor the innermost frame of `start` has asked for and has yet to get.
    pub fn contended(&self, start: &Start) -> Result<Option<Object>> {
        let (image, layout) = (&self.image, &self.image.layout);
        if let Some(thread) = start.thread
            && image.word(thread + layout.thread.public_flags)? & layout.threads.blocked != 0
        {
            return self.heap.root(thread + layout.thread.blocker);
        }
        let own = start
            .continuation
            .filter(|_| start.displaced_from.is_none());
        Ok(
            match own
                .map(|own| self.suspended_for(own))
                .transpose()?
                .flatten()
            {
                Some(Wait::Enter(object)) => Some(object),
                _ => None,
            },
        )
    }

    /// See [`Vm::wait`](jweft_model::Vm::wait).
    pub fn waits_for(&self, thread: &Thread) -> Result<Option<Wait>> {
        let running = match self.holder(thread)? {
            Some(Holder::Thread(structure)) => Some(structure),
            // A platform thread that runs a bare continuation does the waiting itself.
            _ if runs_no_other(thread) => thread.structure,
            _ => None,
        };
        if let Some(structure) = running
            && let Some(wait) = self.os_wait(structure).reading("the thread", structure)?
        {
            return Ok(Some(wait));
        }
        // A thread that is BLOCKING has named its monitor, and may still be mounted.
        let Some(structure) = thread.continuation.and(thread.structure) else {
            return Ok(None);
        };
        Ok(match (self.suspended_for(structure)?, thread.state) {
            // Once it is notified, it needs the monitor back.
            (Some(Wait::Enter(object) | Wait::Notify(object)), Some(State::Blocked)) => {
                Some(Wait::Enter(object))
            }
            (wait @ Some(Wait::Notify(_)), Some(State::Waiting | State::TimedWaiting)) => wait,
            _ => None,
        })
    }

    /// The monitor operation for which a `J9VMContinuation` gave up its carrier. It stands until the next mount.
    fn suspended_for(&self, continuation: Address) -> Result<Option<Wait>> {
        let image = &self.image;
        if !image.options.unmount_with_monitors {
            return Ok(None);
        }
        let layout = image.layout.unmounted_locks.get()?;
        let read = |member| {
            image
                .word(continuation + member)
                .reading("the continuation", continuation)
        };
        let (monitor, operation) = (
            read(layout.continuation.awaited)?,
            read(layout.continuation.suspended_in)?,
        );
        if monitor == 0 || operation == layout.suspended_in.plain_yield {
            return Ok(None);
        }
        let object = self.object_of(Address(monitor))?;
        Ok(object.map(if operation == layout.suspended_in.wait {
            Wait::Notify
        } else {
            Wait::Enter
        }))
    }

    /// The object that a `J9ObjectMonitor` belongs to.
    fn object_of(&self, monitor: Address) -> Result<Option<Object>> {
        let layout = self.image.layout.locks.get()?;
        let raw = self.image.pointer(monitor + layout.monitor.raw);
        raw.and_then(|raw| self.heap.root(raw + layout.raw_monitor.object))
            .reading("the monitor", monitor)
    }

    /// What a `J9VMThread` waits for.
    pub fn os_wait(&self, thread: Address) -> Result<Option<Wait>> {
        let (image, layout, bits) = (&self.image, &self.image.layout, &self.image.layout.threads);
        let flags = image.word(thread + layout.thread.public_flags)?;
        let blocker = self.heap.root(thread + layout.thread.blocker)?;
        let Some(object) = blocker.filter(|_| flags & (bits.blocked | bits.waiting) != 0) else {
            return Ok(None);
        };
        if flags & bits.blocked != 0 || self.is_woken(thread)? {
            return Ok(Some(Wait::Enter(object)));
        }
        if self
            .library
            .at(&self.heap, object)
            .is_a(INITIALIZATION_LOCK)?
            && let Some(mirror) = self.library.at(&self.heap, object).follow(&["theClass"])?
            && let Some(class) = self.heap.mirrored(mirror.object())?
        {
            let initializer = Address(
                image.word(class.address() + layout.class.status)? & !layout.classes.status,
            );
            return Ok(Some(Wait::ClassInit {
                class,
                initializer: self.running_on(initializer)?,
            }));
        }
        Ok(Some(Wait::Notify(object)))
    }

    /// The thread, virtual or not, that a `J9VMThread` is running.
    fn running_on(&self, thread: Address) -> Result<Owner> {
        if thread.is_null() {
            return Ok(Owner::Nobody);
        }
        if !self
            .vm_threads()?
            .all
            .iter()
            .any(|&(known, _)| known == thread)
        {
            return Ok(Owner::Unknown);
        }
        self.identify(self.heap.root(thread + self.image.layout.thread.object)?)
    }

    fn identify(&self, thread: Option<Object>) -> Result<Owner> {
        thread.map_or(Ok(Owner::Unknown), |thread| {
            self.library
                .thread_id(&self.heap, thread)
                .map(Owner::Thread)
        })
    }

    /// The unmounted thread that holds a `J9ObjectMonitor`, if one does.
    fn unmounted_owner(&self, monitor: Address) -> Result<Option<Owner>> {
        let image = &self.image;
        if !image.options.unmount_with_monitors {
            return Ok(None);
        }
        let layout = image.layout.unmounted_locks.get()?;
        let Some(continuation) = image.pointer(monitor + layout.monitor.owner)?.non_null() else {
            return Ok(None);
        };
        // A bare continuation names the platform thread that first ran it, which doesn't hold its monitors.
        let thread = self.heap.root(continuation + layout.continuation.thread)?;
        let thread = thread.map(|thread| self.thread(thread)).transpose()?;
        let owner = thread
            .filter(|thread| thread.is_virtual)
            .and_then(|thread| thread.id);
        Ok(Some(owner.map_or(Owner::Unknown, Owner::Thread)))
    }

    /// Who holds an object's monitor. A flat lock word is the owner and a count; an inflated one points to a monitor.
    pub fn owner(&self, object: Object) -> Result<Owner> {
        let (image, layout) = (&self.image, self.image.layout.locks.get()?);
        let bits = &layout.bits;
        let word = self.lock_word(object)?;
        if word & bits.inflated == 0 {
            // A lock that is reserved for a thread, or may come to be, keeps its name while it is free.
            let count = word
                & if word & bits.learning != 0 {
                    bits.learning_count
                } else {
                    bits.count
                };
            let free = word & (bits.reserved | bits.learning) != 0 && count == 0;
            return if free {
                Ok(Owner::Nobody)
            } else {
                self.running_on(Address(word & !bits.all))
            };
        }
        let monitor = Address(word & !bits.inflated);
        let owner =
            image.word(image.pointer(monitor + layout.monitor.raw)? + layout.raw_monitor.owner)?;
        if owner == 0 {
            return Ok(Owner::Nobody);
        }
        if let Some(owner) = self.unmounted_owner(monitor)? {
            return Ok(owner);
        }
        for &(thread, _) in &self.vm_threads()?.all {
            if image.word(thread + image.layout.thread.os_thread)? == owner {
                return self.running_on(thread);
            }
        }
        Ok(Owner::Unknown)
    }

    /// Arrays and the objects of many classes have no lock word. Theirs is in their entry in the monitor tables.
    fn lock_word(&self, object: Object) -> Result<u64> {
        let (image, layout) = (&self.image, &self.image.layout);
        let offset = image.word(self.heap.class_of(object)?.address() + layout.class.lock)?;
        if offset != NO_LOCK_WORD {
            return self.heap.narrow_word(object.address() + offset);
        }
        if self.monitor_table.get().is_none() {
            let entries = self
                .monitor_entries()
                .reading("the monitor tables", image.vm)?;
            self.monitor_table
                .get_or_init(|| entries.into_iter().collect());
        }
        let entry = self
            .monitor_table
            .get()
            .and_then(|table| table.get(&object));
        entry.map_or(Ok(0), |&monitor| {
            self.heap
                .narrow_word(monitor + layout.locks.get()?.monitor.lock_word)
        })
    }

    fn monitor_entries(&self) -> Result<Vec<(Object, Address)>> {
        let (image, layout) = (&self.image, self.image.layout.locks.get()?);
        let tables = image.pointer(image.vm + layout.vm.tables)?;
        let mut entries = Vec::new();
        for index in 0..image.count("the monitor tables", image.vm + layout.vm.table_count)? {
            let table = image.pointer(tables + index * SLOT)?;
            let buckets = image.pointer(table + layout.table.buckets)?;
            let link = image.u32(table + layout.table.node_size)?.checked_sub(SLOT);
            let link = link.ok_or_else(|| {
                Error::corrupt("the monitor table", table, "its entries have no size")
            })?;
            for bucket in 0..image.count("the monitor table", table + layout.table.length)? {
                for monitor in image.list(
                    "the monitor table",
                    image.pointer(buckets + bucket * SLOT)?,
                    link,
                )? {
                    entries.extend(self.object_of(monitor)?.map(|object| (object, monitor)));
                }
            }
        }
        Ok(entries)
    }
}
