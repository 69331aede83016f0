//! The objects that the VM keeps alive outside any stack.

use jweft_model::{Context, Error, Heap, Lifetime, Object, Result, RootKind, limits};
use jweft_target::Address;

use super::JavaHeap;

type Visit<'a> = &'a mut dyn FnMut(Object, RootKind) -> Result<()>;

impl JavaHeap {
    /// The `JavaThread`s on the VM's list.
    pub fn java_threads(&self) -> Result<Vec<Address>> {
        let (memory, tables) = (self.memory(), &self.tables);
        let too_long =
            |at| Error::corrupt("the list of threads", at, "it is longer than any real one");
        if let Some(slot) = tables.find_global("ThreadsSMRSupport::_java_thread_list") {
            let list = memory.pointer(slot)?;
            let read = || {
                let length = memory.u32(tables.field("ThreadsList::_length")?.at(list))?;
                if length as usize > limits::PLATFORM_THREADS {
                    return Err(too_long(list));
                }
                let array = tables
                    .field("ThreadsList::_threads")?
                    .pointer(memory, list)?;
                (0..u64::from(length))
                    .map(|index| Ok(memory.pointer(array + 8 * index)?))
                    .collect()
            };
            return read().reading("the list of threads", list);
        }
        let link = tables.field("JavaThread::_next")?;
        let (mut threads, mut next) = (
            Vec::new(),
            memory.pointer(tables.global("Threads::_thread_list")?)?,
        );
        while !next.is_null() {
            if threads.len() == limits::PLATFORM_THREADS {
                return Err(too_long(next));
            }
            threads.push(next);
            next = link
                .pointer(memory, next)
                .reading("the list of threads", next)?;
        }
        threads.reverse();
        Ok(threads)
    }

    /// The object in a field of a `JavaThread`, such as `JavaThread::_vthread`; `None` too if this VM lacks the field.
    pub fn thread_root(&self, thread: Address, name: &str) -> Result<Option<Object>> {
        let Some(field) = self.tables.find_field(name) else {
            return Ok(None);
        };
        let mut slot = field.at(thread);
        if self.tables.type_of(name) == Some("OopHandle") {
            slot = self.memory().pointer(slot).reading("the thread", thread)?;
        }
        self.oop_handle(slot)
    }

    /// Visits the JNI global references, each class's mirror and resolved constants, and the VM's own references.
    pub(super) fn visit_roots(&self, visit: Visit) -> Result<()> {
        let globals = self.jni_globals(Lifetime::Global);
        for slot in self
            .warnings
            .survive("the JNI global references are missing", globals)?
            .unwrap_or_default()
        {
            (self.oop_handle(slot)?).map_or(Ok(()), |it| visit(it, RootKind::JniGlobal))?;
        }
        let (memory, tables) = (self.memory(), &self.tables);
        let (pool, cache) = (
            tables.field("InstanceKlass::_constants")?,
            tables.field("ConstantPool::_cache")?,
        );
        let in_cache = tables.find_field("ConstantPoolCache::_resolved_references");
        let resolved =
            in_cache.map_or_else(|| tables.field("ConstantPool::_resolved_references"), Ok)?;
        for class in self.classes()? {
            let constants = || {
                if self.classes.shape(class)?.instance_size().is_none() {
                    return Ok(None);
                }
                let pool = pool.pointer(memory, class.address())?;
                let holder = if in_cache.is_some() {
                    cache.pointer(memory, pool)?
                } else {
                    pool
                };
                holder.non_null().map_or(Ok(None), |holder| {
                    self.oop_handle(resolved.pointer(memory, holder)?)
                })
            };
            for (root, kind) in [
                (self.mirror(class), RootKind::Mirror),
                (constants(), RootKind::Constants(class)),
            ] {
                let root = self
                    .warnings
                    .survive("some roots of classes are missing", root)?;
                root.flatten().map_or(Ok(()), |it| visit(it, kind))?;
            }
        }
        (self.own_references(false)?.into_iter()).try_for_each(|it| visit(it, RootKind::Internal))
    }

    /// What the VM's own structures refer to, strongly or weakly. Little depends on them, so their loss is a note.
    pub(super) fn own_references(&self, weak: bool) -> Result<Vec<Object>> {
        let mut found = Vec::new();
        let mut read = || {
            for storage in self.own_storages()?.iter().filter(|it| it.is_weak == weak) {
                for slot in self.storage_slots(storage.address)?.into_iter().flatten() {
                    found.extend(self.oop_handle(slot)?);
                }
            }
            Ok::<_, Error>(())
        };
        match read() {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => (self.warnings).note(format!(
                "the few objects that only the VM itself keeps count as garbage: {error}"
            )),
            Ok(()) => {}
        }
        Ok(found)
    }

    /// The slots of the JNI global references, or of the weak ones.
    pub fn jni_globals(&self, lifetime: Lifetime) -> Result<Vec<Address>> {
        let name = match lifetime {
            Lifetime::Weak => "JNIHandles::_weak_global_handles",
            _ => "JNIHandles::_global_handles",
        };
        let mut storage = self.tables.global(name)?;
        if self
            .tables
            .type_of(name)
            .is_some_and(|name| name.ends_with('*'))
        {
            storage = self.memory().pointer(storage)?;
        }
        let slots = match self.tables.find_global("JNIHandles::_deleted_handle") {
            Some(deleted) => self.handle_blocks(storage, self.memory().u64(deleted)?),
            None => match (self.storage_slots(storage), lifetime) {
                // The VM makes global references of its own, and no weak ones.
                (Ok(None), Lifetime::Weak) => Ok(Vec::new()),
                (Ok(None), _) => Err(Error::unsupported(
                    "this JVM keeps them in a way that jweft doesn't know",
                )),
                (slots, _) => slots.map(Option::unwrap_or_default),
            },
        };
        slots.reading("the JNI global references", storage)
    }

    /// The slots in use in a chain of `JNIHandleBlock`s, as JDK 8 has for global references.
    fn handle_blocks(&self, mut block: Address, deleted: u64) -> Result<Vec<Address>> {
        let (memory, tables) = (self.memory(), &self.tables);
        let field = |name| tables.field(&format!("JNIHandleBlock::{name}"));
        let (handles, top, next) = (field("_handles")?, field("_top")?, field("_next")?);
        let capacity = (tables.constant("JNIHandleBlock::block_size_in_oops")? as u64).min(64);
        let mut slots = Vec::new();
        for _ in 0..limits::LIST_LENGTH / 256 {
            if block.is_null() {
                return Ok(slots);
            }
            for slot in (0..top.unsigned(memory, block)?.min(capacity))
                .map(|index| handles.at(block) + 8 * index)
            {
                // A free slot holds a marker, or links to another free slot.
                let value = memory.pointer(slot)?;
                if value.0 != deleted && self.header_of(value).is_ok() {
                    slots.push(slot);
                }
            }
            block = next.pointer(memory, block)?;
        }
        Err(Error::corrupt(
            "the block of handles",
            block,
            "the blocks form a cycle",
        ))
    }
}
