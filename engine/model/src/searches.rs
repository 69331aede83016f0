//! Searches through the heap, of which a small core keeps only the results.

use jweft_target::{Address, Storable};
use rustc_hash::FxHashMap;

use crate::{Class, Error, Heap, Object, Result, Severity};

/// The classes whose objects [`threads_and_continuations`] is sure to visit, with those of their subclasses.
const SOUGHT: [&str; 2] = ["java.lang.Thread", "jdk.internal.vm.Continuation"];

/// Fails in a small core, for work that needs the whole heap.
pub fn require_whole(heap: &(impl Heap + ?Sized)) -> Result<()> {
    heap.memory().require_whole().map_err(Error::unsupported)
}

/// [`Memory::searched`](jweft_target::Memory::searched), for a search that may fail or leave gaps.
pub fn searched<T: Storable>(
    heap: &dyn Heap,
    name: impl FnOnce() -> String,
    search: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Err(lack) = heap.memory().require_whole() else {
        return search();
    };
    let kept = heap.memory().searched(name, || {
        let (found, own) = heap.warnings().capture(search);
        let gaps = own
            .list()
            .into_iter()
            .filter(|it| it.severity == Severity::Gap);
        (
            found.map_err(|it| it.to_string()),
            Vec::from_iter(gaps.map(|it| it.message)),
        )
    });
    heap.memory().check_not_interrupted()?;
    let (found, gaps) = kept.ok_or_else(|| Error::unsupported(lack))?;
    gaps.into_iter().for_each(|it| heap.warnings().gap(it));
    found.map_err(Error::unsupported)
}

/// Scans the heap, and visits at least every thread and continuation in it.
pub fn threads_and_continuations(
    heap: &dyn Heap,
    visit: &mut dyn FnMut(Object, Class) -> Result<()>,
) -> Result<()> {
    if !heap.memory().is_small() {
        return heap.objects(visit);
    }
    let scan = || {
        let (mut found, mut verdicts) = (Vec::new(), FxHashMap::default());
        heap.objects(&mut |object, class| {
            let is_sought = verdicts.entry(class).or_insert_with(|| {
                let ancestry = heap.ancestry(class).unwrap_or_default();
                ancestry
                    .iter()
                    .any(|(_, info)| SOUGHT.contains(&&*info.name))
            });
            found.extend(is_sought.then_some(object.address().0));
            Ok(())
        })?;
        Ok(found)
    };
    let found = searched(heap, || "threads and continuations".into(), scan)?;
    let mut objects = found.into_iter().filter_map(|it| Object::at(Address(it)));
    objects.try_for_each(|object| visit(object, heap.class_of(object)?))
}
