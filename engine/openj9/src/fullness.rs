//! Whether collections have stopped making room.

use jweft_classlib::Objects;
use jweft_model::{FullHeap, Result};

use crate::vm::OpenJ9;

/// The share of the largest heap that a collection must leave in use. The nursery keeps some for its survivors.
const NO_ROOM: f64 = 0.9;
const OUT_OF_HEAP: &str = "Java heap space";

impl OpenJ9 {
    /// See [`Vm::full_heap`](jweft_model::Vm::full_heap).
    pub fn fullness(&self) -> Result<Option<FullHeap>> {
        let (used, most) = self.image.heap_use()?;
        let is_full = used as f64 >= NO_ROOM * most as f64 || self.has_run_out()?;
        Ok(is_full.then_some(FullHeap {
            used,
            most,
            full_collections_a_second: None,
        }))
    }

    /// Whether a thread is throwing the error that says so, as in the dump that the VM writes for it.
    fn has_run_out(&self) -> Result<bool> {
        let (library, heap) = (&self.library, &self.heap);
        let (objects, thrown) = (
            Objects { library, heap },
            self.image.layout.roots.get()?.thread.exception,
        );
        for &(thread, _) in &self.vm_threads()?.all {
            if let Some(error) = heap.root(thread + thrown)?.map(|it| objects.at(it))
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
