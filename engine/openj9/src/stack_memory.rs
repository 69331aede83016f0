//! The memory that stacks take.

use jweft_model::{JavaStack, Object, OsStack, Result, StackPool, ThreadRole, modified_utf8};
use jweft_target::Address;

use crate::frame::{Holder, Top};
use crate::linkage::SLOT;
use crate::vm::OpenJ9;

const LONGEST_NAME: usize = 4096;

impl OpenJ9 {
    /// The stacks of the `J9VMThread` at `thread`, whose platform thread is `object`.
    pub fn os_stack(&self, thread: Address, object: Option<Object>) -> Result<OsStack> {
        let (image, layout) = (&self.image, &self.image.layout);
        let part = layout.stack_memory.get()?;
        let kinds = &part.categories;
        let name = image
            .pointer(image.pointer(thread + layout.thread.omr)? + part.omr_thread.name)?
            .non_null();
        let name = name
            .map(|name| image.memory().c_string(name, LONGEST_NAME))
            .transpose()?;
        let role = match image
            .u32(image.pointer(thread + layout.thread.os_thread)? + part.os_thread.category)?
        {
            category if category == kinds.collector => ThreadRole::Collector,
            category if category == kinds.compiler => ThreadRole::Compiler,
            category if category == kinds.system => ThreadRole::Vm,
            _ => ThreadRole::Java,
        };
        let start = match self.platform_holder(thread, object)? {
            Holder::Thread(thread) => self.recorded_start(thread)?,
            Holder::Continuation(structure) => image.continuation_start(structure)?,
        };
        let used = match start.top {
            Top::Recorded(top) if start.stack.contains(&top.sp) => start.stack.end - top.sp,
            _ => 0,
        };
        Ok(OsStack {
            os_tid: self.os_tid(thread)?,
            name: name.map(|name| (*modified_utf8(&name)).into()),
            role,
            range: self.c_stack(thread)?,
            guard: None,
            tracked_committed: None,
            java_stack: Some(JavaStack {
                range: start.stack,
                used,
            }),
        })
    }

    /// The stacks of finished continuations that are kept for reuse: a few on each carrier, and more in common.
    pub fn cached_stacks(&self) -> Result<StackPool> {
        let (image, layout) = (&self.image, self.image.layout.stack_memory.get()?);
        let mut caches = vec![(
            image.optional(image.vm, layout.vm.cache)?,
            layout.vm.cache_size,
        )];
        for &(thread, _) in &self.vm_threads()?.all {
            caches.push((
                image.optional(thread, layout.thread.cache)?,
                layout.vm.thread_cache_size,
            ));
        }
        let mut pool = StackPool {
            name: "cached continuation stacks",
            count: 0,
            bytes: 0,
        };
        for (cache, size) in caches
            .into_iter()
            .filter_map(|(cache, size)| cache.non_null().zip(size))
        {
            for index in 0..image.count("the cache of continuations", image.vm + size)? {
                if let Some(structure) = image.pointer(cache + index * SLOT)?.non_null() {
                    let stack = image.stack(image.stack_in(structure)?)?;
                    pool.count += 1;
                    pool.bytes += stack.end - stack.start;
                }
            }
        }
        Ok(pool)
    }
}
