//! The `OopStorage`s, in which the VM keeps the references that its own structures hold.

use jweft_classlib::cached;
use jweft_model::{Error, Heap, Result, limits};
use jweft_target::Address;

use super::JavaHeap;
use super::constants::{ACTIVE_ARRAY, STORAGE_BLOCK, STORAGE_WORDS};
use crate::tables::text;

/// The bytes on each side of the JNI handles' global in which the VM's list of storages is sought.
const NEAR: u64 = 2 << 20;
/// That list is longer than this, and shorter than the other.
const FEWEST: usize = 4;
const MOST: usize = 64;

/// One of the VM's storages, other than those of JNI's global references.
pub struct Storage {
    pub address: Address,
    /// Whether its references keep nothing alive.
    pub is_weak: bool,
}

impl JavaHeap {
    pub(super) fn own_storages(&self) -> Result<&[Storage]> {
        cached(&self.storages, || self.find_storages()).map(Vec::as_slice)
    }

    /// No table names these. They are listed in an array among the VM's globals, which is known by the one storage
    /// that the tables do name. It is not sought before JDK 17.
    fn find_storages(&self) -> Result<Vec<Storage>> {
        if !self.tables.is_at_least(17)? {
            return Ok(Vec::new());
        }
        let (memory, global) = (
            self.memory(),
            self.tables.global("JNIHandles::_global_handles")?,
        );
        let (jni, mapping) = (memory.pointer(global)?, self.process.mapping_at(global));
        let (start, end) = mapping.map_or((global, global), |it| (it.start, it.end));
        let start = global - (global - start).min(NEAR);
        let bytes = memory.bytes(start, (end - start).min(2 * NEAR) as usize)?;
        let words =
            Vec::from_iter((bytes.as_chunks().0.iter()).map(|&it| Address(u64::from_le_bytes(it))));
        let around = |at: usize| {
            let storage = |&it| self.storage_at(it);
            let before = words[..at].iter().rev().take(MOST).map_while(storage);
            Vec::from_iter(before.chain(words[at + 1..].iter().take(MOST).map_while(storage)))
        };
        let lists = (0..words.len())
            .filter(|&at| words[at] == jni)
            .take(MOST)
            .map(around);
        let list = lists.max_by_key(Vec::len).filter(|it| it.len() >= FEWEST);
        memory.check_not_interrupted()?;
        list.ok_or_else(|| {
            Error::unsupported("this JVM lists them in a way that jweft doesn't know")
        })
    }

    /// A storage begins with its name and its array of blocks, which begins with its capacity.
    fn storage_at(&self, address: Address) -> Option<Storage> {
        let memory = self.memory();
        let (name, array) = (
            text(memory, address).ok()??,
            memory.pointer(address + 8).ok()?,
        );
        let (capacity, count) = (
            memory.u64(array).ok()?,
            memory.u64(array + ACTIVE_ARRAY.0).ok()?,
        );
        let is_sound = capacity.is_power_of_two()
            && count <= capacity
            && (count == 0 || self.owns_blocks(address, array));
        is_sound.then(|| Storage {
            address,
            is_weak: name.contains("Weak"),
        })
    }

    fn owns_blocks(&self, storage: Address, array: Address) -> bool {
        (self.memory().pointer(array + ACTIVE_ARRAY.1)).is_ok_and(|block| self.owns(storage, block))
    }

    fn owns(&self, storage: Address, block: Address) -> bool {
        (self.memory().pointer(block + STORAGE_BLOCK.1)).is_ok_and(|owner| owner == storage)
    }

    /// The slots in use in a storage. `None` if it has no blocks, by which alone its layout is known.
    pub(super) fn storage_slots(&self, storage: Address) -> Result<Option<Vec<Address>>> {
        let memory = self.memory();
        let mut candidates =
            (0..STORAGE_WORDS).filter_map(|word| memory.pointer(storage + 8 * word).ok());
        let Some(array) = candidates.find(|&array| self.owns_blocks(storage, array)) else {
            memory.check_cancelled()?;
            return Ok(None);
        };
        let mut slots = Vec::new();
        for index in 0..memory
            .u64(array + ACTIVE_ARRAY.0)?
            .min(limits::LIST_LENGTH as u64 / 64)
        {
            let block = memory.pointer(array + ACTIVE_ARRAY.1 + 8 * index)?;
            if !self.owns(storage, block) {
                return Err(Error::corrupt(
                    "the block of handles",
                    block,
                    "it belongs to no storage",
                ));
            }
            let used = memory.u64(block + STORAGE_BLOCK.0)?;
            slots.extend(
                (0..64)
                    .filter(|bit| used >> bit & 1 != 0)
                    .map(|bit| block + 8 * bit),
            );
        }
        Ok(Some(slots))
    }
}
