//! Sums up many objects on several cores: all of the heap's, or those of a set.

use std::ops::Range;

use jweft_model::{Measured, ObjectPage, ObjectSet, Regions, Result};

use crate::Session;
use crate::parallel::{self, Batch, HEAP_WORTH_HELP};

/// The bytes of the heap in a batch.
const BATCH: u64 = 8 << 20;

fn each<T>(mut take: impl FnMut(T)) -> impl FnMut(Batch<T>) -> Result<()> {
    move |batch| {
        batch.items.into_iter().for_each(&mut take);
        Ok(())
    }
}

/// Visits every object of the heap. `add` sums up those of a few regions, and `take` gets each such sum.
pub fn of_heap<T: Default + Send>(
    session: &Session,
    add: impl Fn(&mut T, &[Measured]) + Sync,
    take: impl FnMut(T),
) -> Result<()> {
    let regions = Regions::of(session.vm().heap())?;
    let (count, bytes) = (regions.count(), regions.bytes());
    let batch = (count as u64 * BATCH / bytes.max(1)).max(1) as usize;
    // One region is walked by one core, so a heap that is mostly one gains nothing.
    let is_worth_help = bytes >= HEAP_WORTH_HELP && regions.largest() <= bytes / 4 * 3;
    let work = |session: &Session, indexes| {
        let mut sum = T::default();
        regions.walk(session.vm().heap(), indexes, &mut |objects| {
            add(&mut sum, objects);
            Ok(())
        })?;
        Ok(vec![sum])
    };
    parallel::read_batches(session, (count, batch), is_worth_help, &work, each(take))
}

/// The same for the objects of a set.
pub fn of_set<T: Default + Send>(
    session: &Session,
    set: &ObjectSet,
    add: impl Fn(&mut T, &[Measured]) + Sync,
    take: impl FnMut(T),
) -> Result<()> {
    let pages = set.pages();
    let work = |session: &Session, indexes: Range<usize>| {
        let (heap, mut sum, mut objects) = (session.vm().heap(), T::default(), Vec::new());
        (pages[indexes].iter()).for_each(|it| it.append_to(&mut objects));
        for object in objects {
            add(&mut sum, &[heap.measure(object)?]);
        }
        Ok(vec![sum])
    };
    let take = parallel::with_progress(session, "counting objects", pages.len(), each(take));
    let is_worth_help = pages.len() as u64 * ObjectPage::BYTES >= HEAP_WORTH_HELP;
    parallel::read_batches(session, (pages.len(), 1), is_worth_help, &work, take)
}
