//! Facts about HotSpot's frames and code that no table gives. Each says how it is checked against the target.

use crate::tables::Field;

/// Bytes in a stack slot or a pointer.
pub const WORD: u64 = 8;

/// The saved frame pointer and the return address, which lie at the high end of every frame.
pub const LINKAGE: u64 = 2 * WORD;

/// The alignment of every frame.
pub const FRAME_ALIGNMENT: u64 = 16;

/// The unit in which compiled code numbers the slots of its frame.
pub const SLOT_BYTES: u64 = 4;

/// In a code heap's segment map, a segment that no block uses. A block found through the map must cover the pc.
pub const FREE_SEGMENT: u8 = 0xff;

/// The class whose methods begin and end every virtual thread's stack.
pub const CONTINUATION: &str = "jdk.internal.vm.Continuation";

/// `ConstMethodFlags::_misc_is_hidden`. Checked on `Continuation.enter` and `Continuation.run`.
pub const METHOD_IS_HIDDEN: u64 = 1 << 12;

/// The class file's `ACC_STATIC`.
pub const ACC_STATIC: u64 = 0x8;
/// The class file's `ACC_SYNCHRONIZED`.
pub const ACC_SYNCHRONIZED: u64 = 0x20;
/// The class file's `ACC_NATIVE`.
pub const ACC_NATIVE: u64 = 0x100;

/// A `ContinuationEntry`, which fills the frame of `Continuation.enterSpecial`. That frame's size is checked to fit
/// it, and each entry to lie in its thread's stack, above the one before.
pub mod continuation_entry {
    use super::Field;

    pub const PARENT: Field = Field::unlisted(8, 8);
    pub const CONTINUATION: Field = Field::unlisted(16, 8);
    /// 1 for a virtual thread's continuation.
    pub const FLAGS: Field = Field::unlisted(32, 4);
    /// Its size up to JDK 25, whose tables don't give one.
    pub const UNLISTED_BYTES: u64 = 64;
    /// The sizes at which the pin count is known to start its last word. At any other size it is not read.
    pub const KNOWN_SIZES: [u64; 2] = [56, UNLISTED_BYTES];
    /// The most that stack arguments and alignment put between an entry and the frame that it called.
    pub const MAX_GAP: u64 = 260 * super::WORD;
}

/// A compiled method that takes values as their fields may extend its frame on entry, to make room for them.
pub mod extended_frame {
    /// From `nmethod::_state` to the byte of flags.
    pub const FLAGS_AFTER_STATE: u64 = 1;
    /// The flag of a method that may. The size that its frame records is checked to be aligned and in bounds.
    pub const MAY_EXTEND: u64 = 1 << 4;
    /// The most that a frame is extended by.
    pub const MAX_BYTES: u64 = 1 << 16;
}

/// In `StackChunk.flags`: the collector has noted the chunk's references in a bitmap, and compressed them if the
/// heap's are. Every reference read that way is checked to be an object.
pub const CHUNK_HAS_BITMAP: u8 = 1 << 4;

/// `JavaCallWrapper::_handles`: the JNI handles of the frame beneath a call into Java. Its neighbour `_thread` is
/// checked to be the thread.
pub const CALL_WRAPPER_THREAD: Field = Field::unlisted(0, 8);
/// See [`CALL_WRAPPER_THREAD`].
pub const CALL_WRAPPER_HANDLES: Field = Field::unlisted(8, 8);

/// From `JNIHandleBlock::_next` to `_pop_frame_link`. Every reference found that way is checked to be an object.
pub const POP_FRAME_LINK_AFTER_NEXT: u64 = 2 * WORD;

/// The low bits of JNI's handles and ids. A handle must be a slot in use, and a static field's id in its class's list.
pub mod jni_tag {
    /// They tell global and weak references from local ones.
    pub const MASK: u64 = 3;
    /// In a `jfieldID`.
    pub const INSTANCE_FIELD: u64 = 2;

    /// The bits beneath an instance field's offset. Value classes add one for a flat field. Unchecked.
    pub fn field_bits(has_value_classes: bool) -> u32 {
        2 + u32::from(has_value_classes)
    }
}

/// A `StubCodeDesc`. Its group must be text in the library, its bounds in the code cache, and one of the list the
/// call stub.
pub mod stub_description {
    pub const NEXT: u64 = 0;
    pub const GROUP: u64 = 8;
    pub const NAME: u64 = 16;
    /// Where its start may be, which its end follows. JDK 8 has an index before them.
    pub const BOUNDS: [u64; 2] = [24, 32];
}

/// The elements of a chunk of `Throwable.backtrace`, each an array with one element for a frame. Their types are
/// checked, and each number must be that of a method of the frame's class.
pub mod backtrace {
    pub const METHODS: u32 = 0;
    /// Each is in the high half of an `int`.
    pub const BCIS: u32 = 1;
    pub const MIRRORS: u32 = 2;
}

/// The unit of the `Stack…Pages` flags, whatever the OS's page size.
pub const GUARD_UNIT: u64 = 4096;

/// The newest JVM that was tested: its release, update and build.
pub const NEWEST_TESTED: (u32, u32, u32) = (28, 0, 18);

/// Groups of the states of `java.lang.VirtualThread`, by the names of its constants. A state that jweft has no name
/// for is an error in that thread.
pub mod virtual_state {
    use jweft_model::VmState;

    /// It wants a monitor, and is in that monitor's queue.
    pub const ENTERING: [VmState; 3] = [VmState::Blocking, VmState::Blocked, VmState::Unblocked];
    /// It is in `Object.wait`, or waits for a class.
    pub const AWAITING_NOTIFY: [VmState; 4] = [
        VmState::Waiting,
        VmState::Wait,
        VmState::TimedWaiting,
        VmState::TimedWait,
    ];
    /// It is parked on its carrier.
    pub const PINNED: [VmState; 2] = [VmState::Pinned, VmState::TimedPinned];
    /// It is on no carrier, nor on its way to or from one.
    pub const UNMOUNTED: [VmState; 4] = [
        VmState::New,
        VmState::Parked,
        VmState::TimedParked,
        VmState::Yielded,
    ];
}

/// The tags of the values in compiled code's debug information. Any other tag is an error.
pub mod value_tag {
    pub const LOCATION: u32 = 0;
    pub const INT: u32 = 1;
    pub const OOP: u32 = 2;
    pub const LONG: u32 = 3;
    pub const DOUBLE: u32 = 4;
    pub const OBJECT: u32 = 5;
    pub const OBJECT_ID: u32 = 6;
    pub const BOX: u32 = 7;
    pub const MARKER: u32 = 8;
    pub const MERGE: u32 = 9;
}
