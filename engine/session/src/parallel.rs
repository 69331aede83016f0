//! Spreads the reading of many threads, or of a large heap, over the processor's cores.
//!
//! A [`Session`] belongs to one thread, so each helper opens its own over the same target. Helpers only save time:
//! a batch that fails or gives a warning in a helper is read again by the command's own session.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use jweft_model::Result;
use jweft_target::Observer;
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::{Layouts, Session};

/// Items in a batch: enough to make handing it over cheap, and few enough to stay in the processor's cache.
const BATCH: usize = 2048;
/// Fewer items are read before a helper has opened the JVM.
const WORTH_HELP: usize = 150_000;
/// The same for the bytes of a heap.
pub const HEAP_WORTH_HELP: u64 = 64 << 20;
/// How long the command's own thread waits for a helper before it looks for Ctrl-C.
pub const PATIENCE: Duration = Duration::from_millis(50);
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
/// Reads batches, and may keep what it learns from one to the next.
pub type Reader<'a, T> = Box<dyn FnMut(Range<usize>) -> Result<Vec<T>> + 'a>;
/// Lends a helper's session a [`Reader`], through the function that it is given.
type Start<'a, T> = &'a (dyn Fn(&Session, &mut dyn FnMut(Reader<T>)) + Sync);
/// A helper's batch, or `None` if it has to be read again.
type Offer<T> = (usize, Option<Batch<T>>);

/// The batches that nobody has begun.
struct Queue {
    count: usize,
    batch: usize,
    next: AtomicUsize,
}

impl Queue {
    fn range(&self, start: usize) -> Range<usize> {
        start..self.count.min(start + self.batch)
    }

    fn claim(&self) -> Option<usize> {
        let start = self.next.fetch_add(self.batch, Ordering::Relaxed);
        (start < self.count).then_some(start)
    }
}

/// Ends the helpers' work when the command's own ends, however it does.
struct Closer(Arc<AtomicBool>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// A helper's stand-in for Ctrl-C.
struct Closed(Arc<AtomicBool>);

impl Observer for Closed {
    fn cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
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
    take: impl FnMut(Batch<T>) -> Result<()>,
) -> Result<()> {
    let take = with_progress(session, what, count, take);
    read_batches(session, (count, BATCH), count >= WORTH_HELP, work, take)
}

/// [`read`] with readers that learn: the command's own, and what starts a helper's.
pub fn read_with<T: Send>(
    session: &Session,
    what: &'static str,
    count: usize,
    readers: (Reader<T>, Start<T>),
    take: impl FnMut(Batch<T>) -> Result<()>,
) -> Result<()> {
    let take = with_progress(session, what, count, take);
    spread(session, (count, BATCH), count >= WORTH_HELP, readers, take)
}

/// [`read`] in batches of any size, and without progress.
pub fn read_batches<T: Send>(
    session: &Session,
    (count, batch): (usize, usize),
    is_worth_help: bool,
    work: Work<T>,
    take: impl FnMut(Batch<T>) -> Result<()>,
) -> Result<()> {
    let start: Start<T> = &|session, read| read(Box::new(|range| work(session, range)));
    let own = Box::new(|range| work(session, range));
    spread(session, (count, batch), is_worth_help, (own, start), take)
}

/// `take`, which first shows how many of `count` items have been read.
pub fn with_progress<T>(
    session: &Session,
    what: &'static str,
    count: usize,
    mut take: impl FnMut(Batch<T>) -> Result<()>,
) -> impl FnMut(Batch<T>) -> Result<()> {
    move |batch| {
        (session.process().memory()).progress(what, batch.range.start as u64, count as u64);
        take(batch)
    }
}

fn spread<T: Send>(
    session: &Session,
    (count, batch): (usize, usize),
    is_worth_help: bool,
    (mut reader, start): (Reader<T>, Start<T>),
    mut take: impl FnMut(Batch<T>) -> Result<()>,
) -> Result<()> {
    let queue = &Queue {
        count,
        batch,
        next: AtomicUsize::new(0),
    };
    let mut own = |start| -> Result<Batch<T>> {
        let range = queue.range(start);
        Ok(Batch {
            items: reader(range.clone())?,
            range,
            helper: None,
        })
    };
    let (sender, offers) = mpsc::sync_channel(BACKLOG);
    let help = |helper, session: &Session| {
        start(session, &mut |it| {
            offer(helper, session, queue, it, &sender)
        });
    };
    with_helpers(session, is_worth_help, &help, move || {
        let (memory, mut ready, mut done) = (session.process().memory(), BTreeMap::new(), 0);
        // The warnings of a batch that is read ahead wait for its turn, so that their order doesn't depend on who read what.
        let (warnings, mut held_back) = (session.warnings(), BTreeMap::new());
        while done < count {
            memory.check_cancelled()?;
            if let Some(batch) = ready.remove(&done) {
                held_back.remove(&done).inspect(|it| warnings.absorb(it));
                take(Option::map_or_else(batch, || own(done), Ok)?)?;
                done += queue.batch;
            } else if let Ok((start, batch)) = offers.try_recv() {
                ready.insert(start, batch);
            } else if let Some(start) = (ready.len() < BACKLOG).then(|| queue.claim()).flatten() {
                let (batch, given) = warnings.capture(|| own(start));
                held_back.insert(start, given);
                ready.insert(start, Some(batch?));
            } else if let Ok((start, batch)) = offers.recv_timeout(PATIENCE) {
                ready.insert(start, batch);
            }
        }
        Ok(())
    })
}

/// A helper's part in [`spread`].
fn offer<T>(
    helper: usize,
    session: &Session,
    queue: &Queue,
    mut reader: Reader<T>,
    sender: &mpsc::SyncSender<Offer<T>>,
) {
    let mut batches = 0;
    while let Some(start) = queue.claim() {
        let range = queue.range(start);
        let read = panic::catch_unwind(AssertUnwindSafe(|| reader(range.clone())));
        let items = read.unwrap_or_else(|panic| {
            // The command's own thread must not wait for this batch.
            _ = sender.send((start, None));
            panic::resume_unwind(panic)
        });
        let is_clean = session.warnings().take().is_empty();
        let batch = items.ok().filter(|_| is_clean).map(|items| Batch {
            range,
            items,
            helper: Some(helper),
        });
        batches += u64::from(batch.is_some());
        if sender.send((start, batch)).is_err() {
            break;
        }
    }
    session.add_counters(vec![("batches read by helpers", batches)]);
}

/// Runs `own` while each spare core runs `help` with its number and a session of its own. `own` must manage without
/// them, and see to it that `help` returns once it has.
pub fn with_helpers<T>(
    session: &Session,
    is_worth_help: bool,
    help: &(dyn Fn(usize, &Session) + Sync),
    own: impl FnOnce() -> Result<T>,
) -> Result<T> {
    thread::scope(|scope| {
        let closer = Closer(Arc::default());
        let start_helper = |helper| {
            let (shared, closed) = (session.process().share()?, Closed(closer.0.clone()));
            let live = move || {
                let process = shared.open();
                process.memory().set_observer(Some(Rc::new(closed)));
                let session = Session::open(process, &Layouts::default()).ok()?;
                help(helper, &session);
                Some(session.counters())
            };
            without_signals(|| thread::Builder::new().spawn_scoped(scope, live)).ok()
        };
        let wanted = if is_worth_help { spare_cores() } else { 0 };
        let helpers: Vec<_> = (0..wanted).map_while(start_helper).collect();
        let result = own()?;
        drop(closer);
        for helper in helpers {
            let counters = (helper.join()).unwrap_or_else(|panic| panic::resume_unwind(panic));
            session.add_counters(counters.unwrap_or_default());
        }
        Ok(result)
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
