//! Monitors: who holds them, and who waits.

use jweft_model::{Context, Error, Heap, Object, Owner, Result, State, Thread, Wait};
use jweft_target::Address;

use crate::fields::NO_LOCK_WORD;
use crate::linkage::SLOT;
use crate::threads::Holder;
use crate::vm::OpenJ9;

/// The object that threads wait on while another initialises a class.
const INITIALIZATION_LOCK: &str = "java.lang.J9VMInternals$ClassInitializationLock";

impl OpenJ9 {
    /// The object whose monitor a `J9VMThread` is blocked on.
    pub fn contended(&self, thread: Address) -> Result<Option<Object>> {
        let layout = &self.image.layout;
        if self.image.word(thread + layout.thread.public_flags)? & layout.threads.blocked == 0 {
            return Ok(None);
        }
        self.heap.root(thread + layout.thread.blocker)
    }

    /// See [`Vm::wait`](jweft_model::Vm::wait).
    pub fn waits_for(&self, thread: &Thread) -> Result<Option<Wait>> {
        let (image, layout) = (&self.image, &self.image.layout);
        match self.holder(thread)? {
            Some(Holder::Thread(structure)) => {
                self.os_wait(structure).reading("the thread", structure)
            }
            // From Java 24 a virtual thread waits for a monitor unmounted.
            Some(Holder::Continuation(structure)) if thread.is_virtual => {
                let waits = matches!(thread.vm_state, Some("BLOCKED" | "WAIT" | "TIMED_WAIT"));
                let Some(monitor) = image
                    .optional(structure, layout.continuation.wait_monitor)?
                    .non_null()
                    .filter(|_| waits)
                else {
                    return Ok(None);
                };
                let object = self.heap.root(
                    image.pointer(monitor + layout.monitor.raw)? + layout.raw_monitor.object,
                )?;
                Ok(object.map(if thread.state == Some(State::Blocked) {
                    Wait::Enter
                } else {
                    Wait::Notify
                }))
            }
            _ => Ok(None),
        }
    }

    /// What a `J9VMThread` waits for.
    pub fn os_wait(&self, thread: Address) -> Result<Option<Wait>> {
        let (image, layout, bits) = (&self.image, &self.image.layout, &self.image.layout.threads);
        let flags = image.word(thread + layout.thread.public_flags)?;
        let blocker = self.heap.root(thread + layout.thread.blocker)?;
        let Some(object) = blocker.filter(|_| flags & (bits.blocked | bits.waiting) != 0) else {
            return Ok(None);
        };
        let os_flags = image
            .word(image.pointer(thread + layout.thread.os_thread)? + layout.os_thread.flags)?;
        if flags & bits.blocked != 0 || os_flags & (bits.os_blocked | bits.os_notified) != 0 {
            return Ok(Some(Wait::Enter(object)));
        }
        if self.library.is_a(&self.heap, object, INITIALIZATION_LOCK)?
            && let Some(mirror) = self.library.follow(&self.heap, object, &["theClass"])?
            && let Some(class) = self.heap.mirrored(mirror)?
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
        if !self.roster()?.all.iter().any(|&(known, _)| known == thread) {
            return Ok(Owner::Unknown);
        }
        self.identify(thread + self.image.layout.thread.object)
    }

    fn identify(&self, root: Address) -> Result<Owner> {
        let object = self.heap.root(root)?;
        object.map_or(Ok(Owner::Unknown), |object| {
            self.library
                .thread_id(&self.heap, object)
                .map(Owner::Thread)
        })
    }

    /// Who holds an object's monitor. A flat lock word is the owner and a count; an inflated one points to a monitor.
    pub fn owner(&self, object: Object) -> Result<Owner> {
        let (image, layout, bits) = (&self.image, &self.image.layout, &self.image.layout.locks);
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
        if Some(owner) == bits.detached {
            let continuation = image.optional(monitor, layout.monitor.owner)?.non_null();
            let root = continuation
                .zip(layout.continuation.thread)
                .map(|(structure, member)| structure + member);
            return root.map_or(Ok(Owner::Unknown), |root| self.identify(root));
        }
        for &(thread, _) in &self.roster()?.all {
            if image.word(thread + layout.thread.os_thread)? == owner {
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
            self.heap.narrow_word(monitor + layout.monitor.lock_word)
        })
    }

    fn monitor_entries(&self) -> Result<Vec<(Object, Address)>> {
        let (image, layout) = (&self.image, &self.image.layout);
        let tables = image.pointer(image.vm + layout.vm.monitor_tables)?;
        let mut entries = Vec::new();
        for index in 0..image.count(
            "the monitor tables",
            image.vm + layout.vm.monitor_table_count,
        )? {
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
                    let object = self.heap.root(
                        image.pointer(monitor + layout.monitor.raw)? + layout.raw_monitor.object,
                    )?;
                    entries.extend(object.map(|object| (object, monitor)));
                }
            }
        }
        Ok(entries)
    }
}
