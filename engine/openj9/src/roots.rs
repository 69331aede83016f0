//! What keeps objects alive, apart from other objects and the slots of frames.

use jweft_model::{Class, Context, Detail, Heap, Object, Result, RootKind, Thread, Vm};
use jweft_target::Address;

use crate::heap::J9Heap;
use crate::linkage::SLOT;
use crate::vm::OpenJ9;

type Visit<'a> = &'a mut dyn FnMut(Object, RootKind) -> Result<()>;

impl J9Heap {
    /// The slots of the JNI global references.
    pub fn global_references(&self) -> Result<Vec<Address>> {
        let image = &self.image;
        image.pool(image.pointer(image.vm + image.layout.roots.get()?.vm.global_references)?)
    }

    /// See [`Heap::roots`].
    pub fn visit_roots(&self, visit: Visit) -> Result<()> {
        let (image, layout) = (&self.image, self.image.layout.roots.get()?);
        let globals = self.global_references()?;
        let mut slots = Vec::from_iter(globals.into_iter().map(|it| (it, RootKind::JniGlobal)));
        for thread in image.threads()? {
            let members = &layout.thread;
            let thrown = [members.exception, members.jit_exception, members.stop];
            slots.extend(thrown.map(|it| (thread + it, RootKind::Thrown)));
            let own = [Some(members.spare_error), members.scoped_values];
            slots.extend((own.into_iter().flatten()).map(|it| (thread + it, RootKind::Internal)));
        }
        for (slot, kind) in slots {
            self.root(slot)?.map_or(Ok(()), |it| visit(it, kind))?;
        }
        for class in self.classes()? {
            let roots = (self.mirror(class)).and_then(|it| Ok((it, self.constants(class)?)));
            let roots = (self.warnings()).survive("some roots of classes are missing", roots)?;
            let (mirror, constants) = roots.unwrap_or_default();
            mirror.map_or(Ok(()), |it| visit(it, RootKind::Mirror))?;
            (constants.into_iter()).try_for_each(|it| visit(it, RootKind::Constants(class)))?;
        }
        Ok(())
    }

    /// The strings, method handles and call sites that a class's code has resolved.
    fn constants(&self, class: Class) -> Result<Vec<Object>> {
        let (image, mut slots) = (&self.image, Vec::new());
        if image.array_type(class)?.is_some() {
            return Ok(Vec::new());
        }
        let (layout, rom) = (image.layout.roots.get()?, image.rom_class(class)?);
        let (tables, lengths, types) = (&layout.class, &layout.rom_class, &layout.types);
        let table = |table, length| {
            let start = image.pointer(class.address() + table)?;
            let length = if start.is_null() {
                0
            } else {
                image.count("the class", rom + length)?
            };
            Result::Ok((start, 0..length))
        };
        let ((pool, indexes), pool_types) = (
            table(tables.pool, lengths.pool)?,
            image.relative(rom + lengths.pool_types)?,
        );
        let plain = [
            types.string,
            types.annotation_text,
            types.method_type,
            types.method_handle,
        ];
        for index in indexes {
            let entry = pool + index * layout.pool_entry.size;
            match image.u8(pool_types + index)? {
                // Its value, or the error that computing it gave.
                it if it == types.dynamic => slots.extend([entry, entry + SLOT]),
                it => slots.extend(plain.contains(&it).then_some(entry)),
            }
        }
        for (start, indexes) in [
            table(tables.call_sites, lengths.call_sites)?,
            table(tables.invocations, lengths.invocations)?,
        ] {
            slots.extend(indexes.map(|index| start + index * SLOT));
        }
        self.memory().check_cancelled()?;
        slots
            .into_iter()
            .filter_map(|it| self.root(it).transpose())
            .collect()
    }

    /// See [`Heap::unfinalized`]. An object is in its creator's buffer, then in one of the collector's lists, and
    /// once it is found dead in a queue of the finalizer thread.
    pub fn unfinalized_objects(&self) -> Result<Vec<Object>> {
        let (image, layout) = (&self.image, self.image.layout.finalizers.get()?);
        let gc = image.pointer(image.vm + image.layout.vm.gc)?;
        let (queues, first) = (
            image.pointer(gc + layout.gc.queues)?,
            image.pointer(gc + layout.gc.lists)?,
        );
        let mut heads = vec![queues + layout.queues.system, queues + layout.queues.others];
        let lists = image.list(
            "the lists of objects with finalizers",
            first,
            layout.list.next,
        )?;
        heads.extend(lists.into_iter().map(|it| it + layout.list.head));
        for thread in image.threads()? {
            if let Some(environment) = image.pointer(thread + layout.thread.gc)?.non_null() {
                let buffers = environment + layout.environment.delegate + layout.delegate.buffers;
                let buffer = image.pointer(buffers + layout.buffers.unfinalized)?;
                heads.extend(buffer.non_null().map(|it| it + layout.buffer.head));
            }
        }
        let mut found = Vec::new();
        for head in heads {
            let first = image
                .pointer(head)
                .reading("the list of finalizers", head)?;
            image.follow("the list of finalizers", first, |address| {
                let Some(object) = self.current(address) else {
                    return Ok(Address::NULL);
                };
                found.push(object);
                let class = self.class_of(object)?.address();
                self.decode(address + image.word(class + image.layout.class.finalize_link)?)
            })?;
        }
        Ok(found)
    }
}

impl OpenJ9 {
    /// See [`Vm::loose_references`].
    pub fn loose_references_of(&self, thread: &Thread) -> Result<Vec<Object>> {
        let (image, mut found) = (&self.image, Vec::new());
        let Some(os_tid) = thread.os_tid().filter(|_| thread.carries().is_none()) else {
            return Ok(found);
        };
        let Some(host) = self.thread_on_os(os_tid)? else {
            return Ok(found);
        };
        if self.is_running(host)? || self.walk(thread, Detail::Slots).end.error().is_some() {
            let (start, registers) = (self.recorded_start(host)?, image.process.registers(os_tid));
            // Compiled code runs on the Java stack, and what lies below its stack pointer is stale.
            let sp =
                (registers.as_ref().and_then(|it| it.sp())).filter(|it| start.stack.contains(it));
            let stack = sp.unwrap_or(start.stack.start).0..start.stack.end.0;
            let regions = self.heap.allocated_regions()?;
            let object_in = |word: Address| {
                let next = regions.partition_point(|it| it.range.end <= word);
                let is_in_heap = regions.get(next)?.range.contains(&word);
                let object = (is_in_heap && word.0.is_multiple_of(SLOT))
                    .then(|| self.heap.current(word))??;
                self.heap.class_of(object).is_ok().then_some(object)
            };
            for at in stack.step_by(SLOT as usize) {
                found.extend(object_in(image.pointer(Address(at))?));
            }
            let words = registers.iter().flat_map(|it| it.iter());
            found.extend(words.filter_map(|(_, word)| object_in(Address(word))));
            image.memory().check_cancelled()?;
        }
        Ok(found)
    }
}
