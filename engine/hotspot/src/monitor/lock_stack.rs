//! Lightweight locking records a lock with its owner only: on the OS thread, or in the chunk of an unmounted one.

use jweft_classlib::cached;
use jweft_model::{Error, Heap, Object, Owner, Reach, Result, Value};
use rustc_hash::FxHashMap;

use super::Locks;
use crate::constants::CHUNK_HAS_BITMAP;
use crate::heap::Place;
use crate::heap::constants::LOCK_STACK_CAPACITY;

impl Locks<'_> {
    pub(super) fn lock_stack_owner(self, object: Object) -> Result<Owner> {
        let owner =
            match cached(&self.cache.on_lock_stacks, || self.read_lock_stacks())?.get(&object) {
                Some(owner) => Some(owner),
                None => cached(&self.cache.in_chunks, || self.read_chunk_locks())?.get(&object),
            };
        Ok(owner.copied().unwrap_or(Owner::Unknown))
    }

    fn read_lock_stacks(self) -> Result<FxHashMap<Object, Owner>> {
        let (heap, tables) = (self.heap, self.tables);
        let stack = tables.field("JavaThread::_lock_stack")?.offset;
        let (top, base) = (
            tables.field("LockStack::_top")?,
            stack + tables.field("LockStack::_base[0]")?.offset,
        );
        let mut owners = FxHashMap::default();
        for runner in self.runners()? {
            let mut read = || {
                // The top is an offset from the thread.
                let count = top
                    .unsigned(heap.memory(), runner.address + stack)?
                    .wrapping_sub(base)
                    / 8;
                if count > LOCK_STACK_CAPACITY {
                    return Err(Error::corrupt(
                        "the lock stack",
                        runner.address + stack,
                        "its top lies outside it",
                    ));
                }
                for index in 0..count {
                    let reference = heap.memory().u64(runner.address + base + 8 * index)?;
                    let (object, _) =
                        heap.stack_reference(reference, Place::Handles(runner.address))?;
                    owners.extend(object.map(|object| (object, runner.owner)));
                }
                Ok(())
            };
            heap.warnings()
                .survive("a thread's locks are missing", read())?;
        }
        Ok(owners)
    }

    /// The locks of the unmounted threads that containers track. Those of others are found through their frames.
    fn read_chunk_locks(self) -> Result<FxHashMap<Object, Owner>> {
        let (heap, library) = (self.heap, self.library);
        let mut owners = FxHashMap::default();
        let field = |class, name| {
            let class = heap.boot_class(class)?;
            let field = class
                .map(|class| heap.field(class, name))
                .transpose()?
                .flatten();
            Ok::<_, Error>(class.zip(field))
        };
        let (Some((virtual_thread, continuation)), Some((_, tail)), Some((_, size))) = (
            field("java.lang.VirtualThread", "cont")?,
            field("jdk.internal.vm.Continuation", "tail")?,
            field("jdk.internal.vm.StackChunk", "lockStackSize")?,
        ) else {
            return Ok(owners);
        };
        let running = Vec::from_iter(self.runners()?.iter().filter_map(|runner| runner.object));
        for thread in library.find_virtual_threads(heap, Reach::Alive, &running)? {
            let mut read = || {
                if heap.class_of(thread)? == virtual_thread
                    && let Some(continuation) = heap.reference(thread, continuation.offset)?
                    && let Some(chunk) = heap.reference(continuation, tail.offset)?
                    && let Value::Byte(count @ 1..) = heap.value(chunk, &size)?
                {
                    let owner = Owner::Thread(library.thread_id(heap, thread)?);
                    for index in 0..LOCK_STACK_CAPACITY.min(count as u64) {
                        owners.extend(self.chunk_lock(chunk, index)?.map(|object| (object, owner)));
                    }
                }
                Ok(())
            };
            heap.warnings()
                .survive("a thread's locks are missing", read())?;
        }
        Ok(owners)
    }

    /// The locks lie at the low end of a chunk's stack, a word each. A collector compresses them in place.
    fn chunk_lock(self, chunk: Object, index: u64) -> Result<Option<Object>> {
        let heap = self.heap;
        let first = chunk.address() + heap.instance_size(heap.class_of(chunk)?)?;
        let word = heap.memory().u64(first + 8 * index)?;
        match self.library.at(heap, chunk).field("flags")?.value() {
            Value::Byte(flags) if flags as u8 & CHUNK_HAS_BITMAP != 0 && heap.compressed_oops() => {
                heap.decode_narrow(word as u32)
            }
            _ => Ok(heap.stack_reference(word, Place::Chunk(chunk))?.0),
        }
    }
}
