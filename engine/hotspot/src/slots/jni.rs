//! The JNI local references of a native method.

use jweft_model::{Error, Heap, Result, Slot, SlotKind, Value};
use jweft_target::Address;

use super::Reader;
use crate::code::SiteKind;
use crate::constants::{
    CALL_WRAPPER_HANDLES, CALL_WRAPPER_THREAD, POP_FRAME_LINK_AFTER_NEXT, WORD,
};
use crate::heap::Place;
use crate::threads::JavaThread;

/// Blocks of handles that one native method may have: two million references.
const MAX_BLOCKS: usize = 1 << 16;

impl Reader<'_> {
    pub(super) fn jni_locals(&self) -> Result<Vec<Slot>> {
        let (memory, layout) = (self.vm.heap.memory(), self.vm.slot_layout.jni.get()?);
        let Some(host) = self.host.filter(|_| self.frame.chunk.is_none()) else {
            return Ok(Vec::new());
        };
        let mut slots = Vec::new();
        // Each `PushLocalFrame` starts a chain of blocks, which links to the chain before it.
        let (mut chain, mut blocks) = (self.handle_block(host)?, 0);
        while let Some(first) = chain.non_null() {
            chain = memory.pointer(layout.next.at(first) + POP_FRAME_LINK_AFTER_NEXT)?;
            let mut next = first;
            while let Some(block) = next.non_null() {
                blocks += 1;
                if blocks > MAX_BLOCKS {
                    return Err(Error::corrupt(
                        "the JNI references",
                        first,
                        "their blocks form a cycle",
                    ));
                }
                let used = layout.top.unsigned(memory, block)?.min(layout.capacity);
                for place in (0..used).map(|index| layout.handles.at(block) + index * WORD) {
                    // A deleted handle is null, or a tagged link in the block's free list.
                    if memory.u64(place)? & 1 == 0 {
                        slots.push(self.reference_in(
                            Place::Handles(host.address),
                            SlotKind::JniLocal,
                            slots.len() as u32,
                            place,
                            false,
                        ));
                    }
                }
                next = if used == layout.capacity {
                    layout.next.pointer(memory, block)?
                } else {
                    Address::NULL
                };
            }
        }
        slots.retain(|slot| slot.value != Ok(Value::Reference(None)));
        Ok(slots)
    }

    /// The handles in use while this frame's native code runs. A call back into Java puts them aside.
    fn handle_block(&self, host: &JavaThread) -> Result<Address> {
        let memory = self.vm.heap.memory();

        match self.callees.last() {
            None => self
                .vm
                .slot_layout
                .jni
                .get()?
                .active
                .pointer(memory, host.address),
            Some(callee) if callee.site.kind == SiteKind::CallStub => {
                let wrapper = self.vm.walker.call_wrapper(callee)?;
                if CALL_WRAPPER_THREAD.pointer(memory, wrapper)? != host.address {
                    return Err(Error::corrupt(
                        "the call into Java",
                        wrapper,
                        "it belongs to another thread",
                    ));
                }
                CALL_WRAPPER_HANDLES.pointer(memory, wrapper)
            }
            Some(_) => Ok(Address::NULL),
        }
    }
}
