//! What the object side needs and no table gives. Each says how it is checked.

/// The class file format's flag.
pub const ACC_STATIC: u32 = 0x8;
/// Up to JDK 20, a field that the VM adds. A wrong flag yields a descriptor that is none, which is an error.
pub const ACC_FIELD_INTERNAL: u32 = 0x400;
/// Up to JDK 20, a field with one more short at the end of the list. Checked likewise.
pub const ACC_FIELD_HAS_GENERIC_SIGNATURE: u32 = 0x800;
/// Where the elements of an `Array<u1>` or `Array<u2>` start, after its length. Checked likewise.
pub const ARRAY_DATA: u64 = 4;

/// The lock bits of a mark word. [`MARK_VALUES`] checks them.
pub const LOCK_BITS: u64 = 0b11;
/// The lock bits of an object that is locked without a monitor.
pub const LOCKED: u64 = 0b00;
/// The lock bits of an object that has an `ObjectMonitor`.
pub const INFLATED: u64 = 0b10;
/// The lock bits of an object that a collector has marked or forwarded.
pub const MARKED: u64 = 0b11;
/// The tables' names for the constants above.
pub const MARK_VALUES: [(&str, u64); 4] = [
    ("lock_mask_in_place", LOCK_BITS),
    ("locked_value", LOCKED),
    ("monitor_value", INFLATED),
    ("marked_value", MARKED),
];

/// `CollectedHeap::_gc_heap_log`. It is believed only if it leads to the log's text.
pub const HEAP_LOG: u64 = 8;
/// Words of the log in which the pointer to its records is sought.
pub const HEAP_LOG_WORDS: u64 = 40;
/// The bytes of one record of that log, at least.
pub const HEAP_LOG_RECORD: usize = 1056;
/// `CollectedHeap::_total_full_collections`, from `_total_collections`. Checked not to exceed that.
pub const FULL_COLLECTIONS: u64 = 4;

/// Words at the start of an `OopStorage` in which its array of blocks is sought. Each block names its storage.
pub const STORAGE_WORDS: u64 = 4;
/// `OopStorage::ActiveArray`: its count of blocks, and its blocks.
pub const ACTIVE_ARRAY: (u64, u64) = (8, 24);
/// `OopStorage::Block`: its mask of the 64 slots in use, and its storage.
pub const STORAGE_BLOCK: (u64, u64) = (512, 520);
