//! What a mark word says about an object's lock and its identity hash.

use jweft_model::{Context, Error, Heap, Object, Result};
use jweft_target::{Address, Memory};

use super::JavaHeap;
use super::constants::{INFLATED, LOCK_BITS, LOCKED, MARK_VALUES, MARKED};
use crate::tables::Tables;

/// How an object is locked.
pub enum Lock {
    /// It isn't.
    Free,
    /// It is biased to a thread, which may or may not hold it.
    Biased,
    /// By the frame that has this address, where the mark word is kept meanwhile.
    InFrame(Address),
    /// By a thread that has it on its lock stack.
    OnLockStack,
    /// It has an `ObjectMonitor`: this one, or else one that only the VM's table knows.
    Inflated(Option<Address>),
}

/// The bits of a mark word in one VM.
pub(super) struct MarkLayout {
    hash_shift: u32,
    hash_mask: u64,
    /// The mask and the pattern of a biased lock, and the bits that name its thread.
    bias: Option<(u64, u64, u64)>,
    lock_stacks: bool,
    monitor_table: bool,
}

/// A constant of the mark word, under either name that its class has had.
pub(super) fn mark_constant(tables: &Tables, name: &str) -> Result<u64> {
    Ok(tables.any_constant(&[
        &format!("markWord::{name}"),
        &format!("markOopDesc::{name}"),
    ])? as u64)
}

/// Fails unless the tables agree with our constants for the lock bits.
pub(super) fn check_lock_bits(tables: &Tables) -> Result<()> {
    for (names, expected) in MARK_VALUES {
        if !names
            .iter()
            .any(|name| mark_constant(tables, name).ok() == Some(expected))
        {
            return Err(Error::unsupported(format!(
                "this JVM's object headers are of a kind that jweft doesn't know: markWord::{} is not {expected}",
                names.join(" or ")
            )));
        }
    }
    Ok(())
}

impl MarkLayout {
    pub fn new(memory: &Memory, tables: &Tables) -> Result<Self> {
        let constant = |name| mark_constant(tables, name);
        check_lock_bits(tables)?;
        let bias = || {
            let thread = constant("biased_lock_alignment")?.wrapping_neg();
            Ok::<_, Error>((
                constant("biased_lock_mask_in_place")?,
                constant("biased_lock_pattern")?,
                thread,
            ))
        };
        Ok(Self {
            hash_shift: constant("hash_shift")? as u32 & 63,
            hash_mask: constant("hash_mask")?,
            bias: bias().ok(),
            lock_stacks: match tables.find_flag("LockingMode") {
                Some(mode) => i64::from(memory.i32(mode)?) == tables.constant("LM_LIGHTWEIGHT")?,
                // The flag came with lock stacks, and went once they were the only way.
                None => tables.is_at_least(21)?,
            },
            monitor_table: match tables.find_switch(memory, "UseObjectMonitorTable")? {
                Some(is_on) => is_on,
                // Likewise, this flag came with the table and went once the table was the only way.
                None => tables.is_at_least(24)?,
            },
        })
    }
}

impl JavaHeap {
    /// An object's mark word.
    #[inline]
    pub(super) fn mark(&self, object: Object) -> Result<u64> {
        self.memory()
            .u64(object.address())
            .reading("the object", object.address())
    }

    /// How an object is locked.
    pub fn lock(&self, object: Object) -> Result<Lock> {
        let (mark, layout) = (self.mark(object)?, self.marks.get()?);
        let busy = |what| {
            Err(Error::unsupported(format!(
                "the lock of {object} can't be read while {what}"
            )))
        };
        Ok(match mark & LOCK_BITS {
            MARKED => return busy("the collector uses its header"),
            INFLATED => {
                Lock::Inflated((!layout.monitor_table).then_some(Address(mark & !LOCK_BITS)))
            }
            LOCKED if layout.lock_stacks => Lock::OnLockStack,
            LOCKED if mark == 0 => return busy("a thread gives it a monitor"),
            LOCKED => Lock::InFrame(Address(mark)),
            _ if layout.bias.is_some_and(|(mask, biased, thread)| {
                mark & mask == biased && mark & thread != 0
            }) =>
            {
                Lock::Biased
            }
            _ => Lock::Free,
        })
    }

    /// `System.identityHashCode`, if it has been asked for.
    pub(super) fn hash(&self, object: Object) -> Result<Option<u32>> {
        let mark = match self.lock(object)? {
            Lock::Biased => return Ok(None),
            // Both a frame's lock and a monitor begin with the word that they displace.
            Lock::InFrame(keeper) | Lock::Inflated(Some(keeper)) => {
                self.memory().u64(keeper).reading("the lock", keeper)?
            }
            _ => self.mark(object)?,
        };
        let layout = self.marks.get()?;
        let unhashed = layout
            .bias
            .is_some_and(|(mask, biased, _)| mark & mask == biased);
        Ok(Some((mark >> layout.hash_shift & layout.hash_mask) as u32)
            .filter(|&hash| hash != 0 && !unhashed))
    }
}
