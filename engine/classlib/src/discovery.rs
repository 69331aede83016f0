//! Finding every virtual thread.

use jweft_model::{Heap, Object, Reach, Result, Severity};

use crate::Library;

/// A heap up to this size is scanned unasked, which takes a fraction of a second.
const SMALL_HEAP: u64 = 256 << 20;

const UNSTARTED: &str = "virtual threads that were never started or have ended";

impl Library {
    /// The virtual threads, bound ones included, in the order of their addresses and each once.
    ///
    /// `running` holds the `Thread` objects on the VM's own list: platform threads, and mounted virtual ones.
    /// The containers' sets give the rest. The heap is scanned as well if they don't hold all, or if that is cheap.
    pub fn find_virtual_threads(
        &self,
        heap: &dyn Heap,
        reach: Reach,
        running: &[Object],
    ) -> Result<Vec<Object>> {
        let layout = self.thread_layout(heap)?;
        if layout.virtual_thread.is_none() && layout.bound.is_none() {
            return Ok(Vec::new());
        }
        let warnings = heap.warnings();
        let (containers, complete) = self.tree(heap, running)?;
        let mut found = running.to_vec();
        containers
            .into_iter()
            .for_each(|container| found.extend(container.threads));
        // Executors and scopes hold platform threads too. One that can't be read stays, to be reported.
        found.retain(|&thread| {
            heap.class_of(thread)
                .and_then(|class| Ok(layout.is_virtual(class) || !self.is_thread(heap, class)?))
                .unwrap_or_else(|_| !running.contains(&thread))
        });

        let mut scan = || {
            let scanned = heap.objects(&mut |object, class| {
                if layout.is_virtual(class) {
                    found.push(object);
                }
                Ok(())
            });
            warnings.survive("the heap was not scanned for virtual threads", scanned)
        };
        if !complete || reach == Reach::Heap {
            scan()?;
        } else if heap.used_bytes().is_ok_and(|used| used <= SMALL_HEAP) {
            // Every live thread is known already, so what this scan misses doesn't make the answer partial.
            let earlier = warnings.take();
            let scanned = scan();
            let missed = warnings
                .take()
                .into_iter()
                .find(|warning| warning.severity == Severity::Gap);
            earlier
                .into_iter()
                .for_each(|warning| warnings.push(warning));
            scanned?;
            if let Some(missed) = missed {
                warnings.note(format!("{UNSTARTED} may be missing: {}", missed.message));
            }
        } else {
            warnings.note(format!(
                "{UNSTARTED} were not sought in this large heap; --scan finds them"
            ));
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }
}
