//! Whether collections have stopped making room.

use jweft_model::{FullHeap, FullHeapSign, Result};

use crate::vm::OpenJ9;

/// The share of the largest heap that a collection must leave in use. The nursery keeps some for its survivors.
const NO_ROOM: f64 = 0.9;
const OUT_OF_HEAP: &str = "Java heap space";

impl OpenJ9 {
    /// See [`Vm::full_heap`](jweft_model::Vm::full_heap).
    pub fn fullness(&self) -> Result<Option<FullHeap>> {
        let (used, most) = self.image.heap_use()?;
        let sign = match self.has_run_out()? {
            true => Some(FullHeapSign::Error),
            false => (used as f64 >= NO_ROOM * most as f64).then_some(FullHeapSign::LastCollection),
        };
        Ok(sign.map(|sign| FullHeap { used, most, sign }))
    }

    /// Whether a thread is throwing the error that says so.
    fn has_run_out(&self) -> Result<bool> {
        let (image, library, heap) = (&self.image, &self.library, &self.heap);
        let (layout, mut slots) = (image.layout.roots.get()?, Vec::new());
        let mut is_making_one = false;
        for &(thread, _) in &self.vm_threads()?.all {
            slots.push(thread + layout.thread.exception);
            is_making_one |=
                image.word(thread + layout.thread.flags)? & layout.flags.out_of_memory != 0;
        }
        // While the VM writes its dumps for the error, only a JNI global reference holds it.
        if is_making_one {
            slots.extend(heap.global_references()?);
        }
        for slot in slots {
            if let Some(error) = heap.root(slot)?.map(|it| library.at(heap, it))
                && error.is_a("java.lang.OutOfMemoryError")?
                && let Some(message) = error.get("detailMessage")?
                && message.start(OUT_OF_HEAP.len())?.starts_with(OUT_OF_HEAP)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
