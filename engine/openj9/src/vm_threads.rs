//! The VM's list of `J9VMThread`s.

use jweft_model::{Object, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::heap::J9Heap;
use crate::image::Image;

/// All of the `J9VMThread`s at one stop.
pub struct VmThreads {
    /// Each `J9VMThread`, with its platform thread.
    pub all: Vec<(Address, Option<Object>)>,
    pub by_object: FxHashMap<Object, Address>,
}

impl VmThreads {
    pub fn read(image: &Image, heap: &J9Heap) -> Result<Self> {
        let fields = &image.layout.thread;
        let mut all = Vec::new();
        for thread in image.threads()? {
            let carrier = fields
                .carrier
                .map(|member| heap.root(thread + member))
                .transpose()?
                .flatten();
            all.push((thread, carrier.or(heap.root(thread + fields.object)?)));
        }
        let by_object = all
            .iter()
            .filter_map(|&(thread, object)| Some((object?, thread)))
            .collect();
        Ok(Self { all, by_object })
    }
}
