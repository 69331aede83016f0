//! Spreads the reading of many threads over the processor's cores.
//!
//! A [`Session`] belongs to one thread, so each helper opens its own over the same target. Helpers only save time:
//! a batch that fails or gives a warning in a helper is read again by the command's own session.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use jweft_model::Result;
use jweft_target::{Observer, Shared};
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::{Layouts, Session};

/// Items in a batch: enough to make handing it over cheap, and few enough to stay in the processor's cache.
const BATCH: usize = 2048;
/// Fewer items are read before a helper has opened the JVM.
const WORTH_HELP: usize = 150_000;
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
    next: AtomicUsize,
    closed: AtomicBool,
}

impl Queue {
    fn range(&self, start: usize) -> Range<usize> {
        start..self.count.min(start + BATCH)
    }

    fn claim(&self) -> Option<usize> {
        let start = self.next.fetch_add(BATCH, Ordering::Relaxed);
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
    let queue = Arc::new(Queue {
        count,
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
        let helpers: Vec<_> = (0..helpers_for(count)).map_while(start_helper).collect();
        drop(sender);

        let (memory, mut ready, mut done) = (session.process().memory(), BTreeMap::new(), 0);
        while done < count {
            memory.check_cancelled()?;
            memory.progress(what, done as u64, count as u64);
            if let Some(batch) = ready.remove(&done) {
                take(Option::map_or_else(batch, || own(done), Ok)?)?;
                done += BATCH;
            } else if let Ok((start, batch)) = offers.try_recv() {
                ready.insert(start, batch);
            } else if let Some(start) = (ready.len() < BACKLOG).then(|| queue.claim()).flatten() {
                ready.insert(start, Some(own(start)?));
            } else {
                // If every helper is gone, the one that had this batch panicked.
                let (start, batch) = offers.recv().unwrap_or((done, None));
                ready.insert(start, batch);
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

fn helpers_for(count: usize) -> usize {
    if count < WORTH_HELP {
        return 0;
    }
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
