//! Finding every virtual thread.

use jweft_model::{Class, Heap, Object, Reach, Result, Severity, State, Topic, searches};
use rustc_hash::FxHashMap;

use crate::{Library, Share, cached};

/// A heap up to this size is scanned unasked, which takes a few hundredths of a second.
const SMALL_HEAP: u64 = 64 << 20;
/// Unless it has more threads than this: under a concurrent collector, a scan decodes all of their frames.
const FEW_THREADS: usize = 2000;

const UNSTARTED: &str = "virtual threads that were never started or have ended";

/// Gathers the bare continuations during a scan of the heap.
#[derive(Default)]
struct BareContinuations {
    found: Vec<Object>,
    is_bare: FxHashMap<Class, bool>,
}

impl BareContinuations {
    #[inline]
    fn consider(&mut self, heap: &dyn Heap, object: Object, class: Class) {
        // A virtual thread's continuation is of a subclass that nothing else uses.
        let is_bare = self.is_bare.entry(class).or_insert_with(|| {
            let ancestry = heap.ancestry(class).unwrap_or_default();
            let is_a = |name| ancestry.iter().any(|(_, info)| &*info.name == name);
            is_a("jdk.internal.vm.Continuation")
                && !is_a("java.lang.VirtualThread$VThreadContinuation")
        });
        self.found.extend(is_bare.then_some(object));
    }

    fn sorted(mut self) -> Vec<Object> {
        self.found.sort_unstable();
        self.found
    }
}

impl Library {
    /// The continuations that are no virtual thread's, in the order of their addresses. This scans the heap, unless
    /// a search for threads with [`Reach::Heap`] has done so.
    pub fn bare_continuations(&self, heap: &dyn Heap) -> Result<&[Object]> {
        let scan = || {
            let mut bare = BareContinuations::default();
            searches::threads_and_continuations(heap, &mut |object, class| {
                bare.consider(heap, object, class);
                Ok(())
            })?;
            Ok(bare.sorted())
        };
        cached(&self.bare_continuations, scan).map(Vec::as_slice)
    }

    /// Whether `object` is a virtual thread in one of the containers' sets. `false` is said only of a waiting one that
    /// they would hold if it were alive. `running` is as for [`Library::find_virtual_threads`].
    pub fn is_listed(
        &self,
        heap: &dyn Heap,
        object: Object,
        running: &[Object],
    ) -> Result<Option<bool>> {
        if !self.thread_layout(heap)?.is_virtual(heap.class_of(object)?) {
            return Ok(None);
        }
        let (containers, complete) = self.members(heap, running, Share::ALL)?;
        let is_listed = (containers.iter()).any(|it| it.threads.binary_search(&object).is_ok());
        let waits = matches!(
            self.thread(heap, object)?.state,
            Some(State::Waiting | State::TimedWaiting | State::Blocked)
        );
        Ok((is_listed || complete && waits).then_some(is_listed))
    }

    /// The virtual threads among `running`, a share of those in the containers' sets, and all in the scopes that any of
    /// these have opened. They come in sorted runs, with whether the sets are whole and hold every thread that is alive.
    pub fn tracked_threads(
        &self,
        heap: &dyn Heap,
        running: &[Object],
        share: Share,
    ) -> Result<(Vec<Object>, bool)> {
        let layout = self.thread_layout(heap)?;
        let (containers, complete) = self.members(heap, running, share)?;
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
        Ok((found, complete))
    }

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
        let (mut found, complete) = self.tracked_threads(heap, running, Share::ALL)?;
        let is_crowded = found.len() > FEW_THREADS;
        let mut scan = |wanted: &dyn Fn(Object) -> Result<bool>| {
            let mut bare = (reach == Reach::Heap).then(BareContinuations::default);
            let scanned = searches::threads_and_continuations(heap, &mut |object, class| {
                if let Some(bare) = &mut bare {
                    bare.consider(heap, object, class);
                }
                if layout.is_virtual(class) && wanted(object)? {
                    found.push(object);
                }
                Ok(())
            });
            if let Some(bare) = bare.filter(|_| scanned.is_ok()) {
                self.bare_continuations.get_or_init(|| bare.sorted());
            }
            warnings.survive("the heap was not scanned for virtual threads", scanned)
        };
        if !complete || reach == Reach::Heap {
            scan(&|_| Ok(true))?;
        } else if !is_crowded && heap.used_bytes().is_ok_and(|used| used <= SMALL_HEAP) {
            // Every live thread is known already. Any other that looks alive is garbage, and what this scan misses
            // doesn't make the answer partial.
            let (scanned, own) = warnings.capture(|| {
                scan(&|object| {
                    let state = self.thread(heap, object)?.state;
                    Ok(matches!(state, Some(State::New | State::Terminated)))
                })
            });
            scanned?;
            if let Some(missed) = own.list().iter().find(|it| it.severity == Severity::Gap) {
                warnings.note_about(
                    Topic::Unstarted,
                    format!("{UNSTARTED} may be missing: {}", missed.message),
                );
            }
        } else {
            warnings.note_about(
                Topic::Unstarted,
                format!("{UNSTARTED} were not sought, to save time; --scan finds them"),
            );
        }
        // The parts are sorted already, and this sort merges them.
        found.sort();
        found.dedup();
        Ok(found)
    }
}
