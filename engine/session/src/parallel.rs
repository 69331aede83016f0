//! Spreads the reading of many threads, or of a large heap, over the processor's cores.
//!
//! A [`Session`] belongs to one thread, so each helper opens its own over the same target. Helpers only save time:
//! a batch that fails or gives a warning in a helper is read again by the command's own session.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use jweft_model::{Measured, Regions, Result};
use jweft_target::{Observer, Shared};
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::{Layouts, Session};

/// Items in a batch: enough to make handing it over cheap, and few enough to stay in the processor's cache.
const BATCH: usize = 2048;
/// Fewer items are read before a helper has opened the JVM.
const WORTH_HELP: usize = 150_000;
/// The same as [`BATCH`] and [`WORTH_HELP`] for the bytes of a heap.
const HEAP_BATCH: u64 = 8 << 20;
const HEAP_WORTH_HELP: u64 = 64 << 20;
/// How long the command's own thread waits for a helper before it looks for Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(50);
/// The command's own thread gathers every batch, and more helpers would wait for it.
const MAX_HELPERS: usize = 3;
/// How many batches may lie ready before the helpers, or the command's own thread, stop reading ahead.
const BACKLOG: usize = 16;

/// What one session made of some items.
pub struct Batch<T> {
    pub range: Range<usize>,
    pub items: Vec<T>,
    /// Which helper read it. Interned ids in `items` are then that helper's own.
    pub helper: Option<usize>,
}

type Work<'a, T> = &'a (dyn Fn(&Session, Range<usize>) -> Result<Vec<T>> + Sync);
/// A helper's batch, or `None` if it has to be read again.
type Offer<T> = (usize, Option<Batch<T>>);

/// The batches that nobody has begun.
struct Queue {
    count: usize,
    batch: usize,
    next: AtomicUsize,
    closed: AtomicBool,
}

impl Queue {
    fn range(&self, start: usize) -> Range<usize> {
        start..self.count.min(start + self.batch)
    }

    fn claim(&self) -> Option<usize> {
        let start = self.next.fetch_add(self.batch, Ordering::Relaxed);
        (start < self.count && !self.closed.load(Ordering::Relaxed)).then_some(start)
    }
}

/// Ends the helpers' work when the command's own ends, however it does.
struct Closer(Arc<Queue>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::Relaxed);
    }
}

/// A helper's stand-in for Ctrl-C.
struct Closed(Arc<Queue>);

impl Observer for Closed {
    fn cancelled(&self) -> bool {
        self.0.closed.load(Ordering::Relaxed)
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

/// Has `work` read `count` items, and gives the batches to `take` in their order.
/// A helper's session has no registers, so `work` must leave threads that are on an OS thread to `take`.
pub fn read<T: Send>(
    session: &Session,
    what: &'static str,
    count: usize,
    work: Work<T>,
    mut take: impl FnMut(Batch<T>) -> Result<()>,
) -> Result<()> {
    let memory = session.process().memory();
    spread(
        session,
        (count, BATCH),
        count >= WORTH_HELP,
        work,
        |batch| {
            memory.progress(what, batch.range.start as u64, count as u64);
            take(batch)
        },
    )
}

/// Visits every object of the heap. `add` sums up those of a few regions, and `take` gets each such sum.
pub fn scan<T: Default + Send>(
    session: &Session,
    add: impl Fn(&mut T, &[Measured]) + Sync,
    mut take: impl FnMut(T),
) -> Result<()> {
    let regions = Regions::of(session.vm().heap())?;
    let (count, bytes) = (regions.count(), regions.bytes());
    let batch = (count as u64 * HEAP_BATCH / bytes.max(1)).max(1) as usize;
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
    spread(session, (count, batch), is_worth_help, &work, |batch| {
        batch.items.into_iter().for_each(&mut take);
        Ok(())
    })
}

fn spread<T: Send>(
    session: &Session,
    (count, batch): (usize, usize),
    is_worth_help: bool,
    work: Work<T>,
    mut take: impl FnMut(Batch<T>) -> Result<()>,
) -> Result<()> {
    let queue = Arc::new(Queue {
        count,
        batch,
        next: AtomicUsize::new(0),
        closed: AtomicBool::new(false),
    });
    let own = |start| -> Result<Batch<T>> {
        let range = queue.range(start);
        Ok(Batch {
            items: work(session, range.clone())?,
            range,
            helper: None,
        })
    };
    thread::scope(|scope| {
        let closer = Closer(queue.clone());
        let (sender, offers) = mpsc::sync_channel(BACKLOG);
        let start_helper = |helper| {
            let (shared, sender, queue) = (session.process().share()?, sender.clone(), &queue);
            let help = move || help(helper, shared, queue, work, &sender);
            without_signals(|| thread::Builder::new().spawn_scoped(scope, help)).ok()
        };
        let wanted = if is_worth_help { spare_cores() } else { 0 };
        let helpers: Vec<_> = (0..wanted).map_while(start_helper).collect();
        drop(sender);

        let (memory, mut ready, mut done) = (session.process().memory(), BTreeMap::new(), 0);
        while done < count {
            memory.check_cancelled()?;
            if let Some(batch) = ready.remove(&done) {
                take(Option::map_or_else(batch, || own(done), Ok)?)?;
                done += queue.batch;
            } else if let Ok((start, batch)) = offers.try_recv() {
                ready.insert(start, batch);
            } else if let Some(start) = (ready.len() < BACKLOG).then(|| queue.claim()).flatten() {
                ready.insert(start, Some(own(start)?));
            } else {
                match offers.recv_timeout(PATIENCE) {
                    Ok((start, batch)) => drop(ready.insert(start, batch)),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    // Every helper is gone, so the one that had this batch panicked.
                    Err(mpsc::RecvTimeoutError::Disconnected) => drop(ready.insert(done, None)),
                }
            }
        }
        drop(closer);
        for helper in helpers {
            let counters = helper
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            session.add_counters(counters);
        }
        Ok(())
    })
}

/// Spawns a thread with every signal blocked. gdb counts on its signals reaching its own thread, and so does our Ctrl-Z.
pub fn without_signals<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let spawned = spawn();
    // A mask that the kernel gave us is never refused.
    let _ = mask.thread_set_mask();
    spawned
}

fn spare_cores() -> usize {
    thread::available_parallelism().map_or(0, |cores| MAX_HELPERS.min(cores.get() - 1))
}

/// A helper's whole life. Returns its counters.
fn help<T>(
    helper: usize,
    shared: Shared,
    queue: &Arc<Queue>,
    work: Work<T>,
    sender: &mpsc::SyncSender<Offer<T>>,
) -> Vec<(&'static str, u64)> {
    let process = shared.open();
    let closed = Rc::new(Closed(queue.clone()));
    process.memory().set_observer(Some(closed));
    let Ok(session) = Session::open(process, &Layouts::default()) else {
        return Vec::new();
    };
    let mut batches = 0;
    while let Some(start) = queue.claim() {
        let range = queue.range(start);
        let items = work(&session, range.clone()).ok();
        let is_clean = session.warnings().take().is_empty();
        let batch = items.filter(|_| is_clean).map(|items| Batch {
            range,
            items,
            helper: Some(helper),
        });
        batches += u64::from(batch.is_some());
        if sender.send((start, batch)).is_err() {
            break;
        }
    }
    let mut counters = session.counters();
    counters.push(("batches read by helpers", batches));
    counters
}
