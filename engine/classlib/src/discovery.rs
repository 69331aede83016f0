//! Finding every virtual thread.

use jweft_model::{Heap, Object, Reach, Result, Severity, State};

use crate::Library;

/// A heap up to this size is scanned unasked, which takes a few hundredths of a second.
const SMALL_HEAP: u64 = 64 << 20;
/// Unless it has more threads than this: under a concurrent collector, a scan decodes all of their frames.
const FEW_THREADS: usize = 2000;

/// How the notes start that matter only to a listing of such threads.
pub const UNSTARTED: &str = "virtual threads that were never started or have ended";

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
        let (containers, complete) = self.members(heap, running)?;
        // Some executors and scopes hold platform threads too. One that can't be read stays, to be reported.
        let is_virtual = |&thread: &Object| {
            heap.class_of(thread)
                .and_then(|class| Ok(layout.is_virtual(class) || !self.is_thread(heap, class)?))
                .unwrap_or_else(|_| !running.contains(&thread))
        };
        let mut found = Vec::from_iter(running.iter().copied().filter(is_virtual));
        for mut container in containers {
            if !container.all_virtual {
                container.threads.retain(is_virtual);
            }
            found.append(&mut container.threads);
        }

        let is_crowded = found.len() > FEW_THREADS;
        let mut scan = |wanted: &dyn Fn(Object) -> Result<bool>| {
            let scanned = heap.objects(&mut |object, class| {
                if layout.is_virtual(class) && wanted(object)? {
                    found.push(object);
                }
                Ok(())
            });
            warnings.survive("the heap was not scanned for virtual threads", scanned)
        };
        if !complete || reach == Reach::Heap {
            scan(&|_| Ok(true))?;
        } else if !is_crowded && heap.used_bytes().is_ok_and(|used| used <= SMALL_HEAP) {
            // Every live thread is known already. Any other that looks alive is garbage, and what this scan misses
            // doesn't make the answer partial.
            let earlier = warnings.take();
            let scanned = scan(&|object| {
                let state = self.thread(heap, object)?.state;
                Ok(matches!(state, Some(State::New | State::Terminated)))
            });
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
                "{UNSTARTED} were not sought, to save time; --scan finds them"
            ));
        }
        // The parts are sorted already, and this sort merges them.
        found.sort();
        found.dedup();
        Ok(found)
    }
}
