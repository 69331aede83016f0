//! What the object side needs and no table gives. Each says how it is checked.

/// The lock bits of a mark word. [`MARK_VALUES`] checks them.
pub const LOCK_BITS: u64 = 0b11;
/// The lock bits of an object that is locked without a monitor.
pub const LOCKED: u64 = 0b00;
/// The lock bits of an object that has an `ObjectMonitor`.
pub const INFLATED: u64 = 0b10;
/// The lock bits of an object that a collector has marked or forwarded.
pub const MARKED: u64 = 0b11;
/// The tables' names for the constants above, each with the names that it has had.
pub const MARK_VALUES: [(&[&str], u64); 4] = [
    (&["lock_mask_in_place"], LOCK_BITS),
    (&["locked_value", "fast_locked_value"], LOCKED),
    (&["monitor_value"], INFLATED),
    (&["marked_value"], MARKED),
];
/// Set beside [`MARKED`] in an object that a collector failed to copy, and that stays where it is.
pub const SELF_FORWARDED: u64 = 0b100;

/// Since JDK 24, a full collection writes a destination above the lock bits, in words from the start of the heap.
/// Each is checked to lie in the heap.
pub const DESTINATION_SHIFT: u32 = 2;

/// `CollectedHeap::_gc_heap_log`. It is believed only if it leads to the log's text.
pub const HEAP_LOG: u64 = 8;
/// Words of the log in which the pointer to its records is sought.
pub const HEAP_LOG_WORDS: u64 = 40;
/// The bytes of one record of that log, at most.
pub const HEAP_LOG_RECORD: usize = 1056;
/// `CollectedHeap::_total_full_collections`, from `_total_collections`. Checked not to exceed that.
pub const FULL_COLLECTIONS: u64 = 4;

/// Words at the start of an `OopStorage` in which its array of blocks is sought. Each block names its storage.
pub const STORAGE_WORDS: u64 = 4;
/// `OopStorage::ActiveArray`: its count of blocks, and its blocks.
pub const ACTIVE_ARRAY: (u64, u64) = (8, 24);
/// `OopStorage::Block`: its mask of the 64 slots in use, and its storage.
pub const STORAGE_BLOCK: (u64, u64) = (512, 520);

/// Generational ZGC. The low bits of a reference are its colour, and the globals' good mask is checked to fit them.
pub mod z {
    /// The four bits that say which relocations a reference has been through.
    pub const REMAPPED_SHIFT: u32 = 12;
    /// Both are set in a field of an old object that points to an old object.
    pub const REMEMBERED: u64 = 0b11 << 4;
    /// The bits of a colour.
    pub const COLOUR_BITS: u32 = 16;
    /// `ZGeneration`: its id (0 for the young), page allocator, page table and forwarding table. A generation is
    /// found by its pointing at the heap's allocator and page table.
    pub const GENERATION: [u64; 4] = [8, 16, 24, 32];
    /// `ZGranuleMap`: the number of its entries, which can't exceed what the offsets allow.
    pub const MAP_SIZE: u64 = 0;
    /// `ZForwardingEntry`, of both kinds of ZGC: above the bit that says it is in use lie the new offset, then the
    /// old index from this bit up. Whatever it leads to is checked to be an object.
    pub const ENTRY_INDEX_SHIFT: u32 = 46;
    /// `ZForwarding::_ref_count`, in bytes before the structure's end, where the tables don't list it.
    pub const USERS_BEFORE_END: u64 = 48;
    /// From that count to the flag `_done`. Each read checks that it is a flag, and set only with a count of zero.
    pub const DONE_AFTER_USERS: u64 = 4;
}

/// `StackWatermark`. It is found by its pointing back at its thread, and by its table of virtual functions.
pub mod watermark {
    /// The epoch, above one bit that says the stack is done.
    pub const STATE: u64 = 8;
    pub const MARK: u64 = 16;
    pub const THREAD: u64 = 32;
    pub const ITERATOR: u64 = 40;
    /// In the iterator: the stack pointer of the last frame that was fixed.
    pub const LAST_FIXED: u64 = 8;
    /// `ZStackWatermark`: three pairs of a colour and a stack pointer, oldest first. Each colour is checked to be one.
    pub const EARLIER: u64 = 176;
    /// The index of the newest pair.
    pub const NEWEST: u64 = 224;
}

/// `ObjectWaiter`: the handle of its virtual thread, which is checked, and its monitor.
pub const WAITER: (u64, u64) = (24, 32);
/// The words before `JavaThread::_lock_stack` among which `_class_to_be_initialized` lies. A word counts only if it
/// is a class that another thread is initialising.
pub const CLASS_WAIT_WORDS: u64 = 8;
/// The entries of a `LockStack`. A longer one is an error.
pub const LOCK_STACK_CAPACITY: u64 = 8;
/// Before JDK 24, `ObjectMonitor::_owner` of a monitor whose owner locked it without one, and of one being deflated.
/// Any other owner is checked to be a thread or to lie in a thread's stack.
pub const OWNER_MARKERS: (u64, u64) = (1, 2);
