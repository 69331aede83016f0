//! Reads unmounted virtual threads while the JVM runs.
//!
//! Nothing counts how often a thread has run, so two checks stand in for that. A thread must read the same before and
//! after all else that is read of it. And since one that goes back and forth can be torn in the same way twice, its
//! state and stack must be read many times and end in a yield, or be seen in a stop. The rest is read in stops.

use std::time::{Duration, Instant};

use jweft_classlib::Share;
use jweft_model::{End, Object, Result, StackId, Thread, VmState};
use jweft_snapshot::Columns;
use rustc_hash::FxHashMap;

use super::gathered::Gathered;
use super::{InEpoch, Look, Setback, Tried, refusal};
use crate::{Session, containers};

/// The threads of a batch. Few of them wake in the milliseconds that it takes.
const BATCH: usize = 8192;
/// A batch that gives a gap is halved down to this size, and then left to a stop.
const LEAST_BATCH: usize = 32;
/// How often a thread is tried before it is left to a stop.
const TRIES: usize = 3;
/// For how long one stop reads virtual threads.
const BUDGET: Duration = Duration::from_millis(3);
/// A stack is mixed from two in one way in at most a quarter of its readings, so never in this many in a row.
const READINGS: usize = 16;
/// The states in which a thread's frames are all in the heap.
const FROZEN: [VmState; 10] = [
    VmState::Started,
    VmState::Runnable,
    VmState::Parked,
    VmState::TimedParked,
    VmState::Unparked,
    VmState::Yielded,
    VmState::Blocked,
    VmState::Unblocked,
    VmState::Wait,
    VmState::TimedWait,
];

/// A state with a stack.
pub type Pose = (Option<VmState>, Option<StackId>);

/// The indexes of the threads that have each pose.
type Doubts = FxHashMap<Pose, Vec<u32>>;

fn pose(thread: &Thread) -> Pose {
    (thread.vm_state, thread.stack)
}

fn is_same(one: &Thread, other: &Thread) -> bool {
    let facts = |it: &Thread| (it.id, pose(it), it.park_blocker);
    facts(one) == facts(other) && one.name == other.name
}

/// Reads threads as they are now. One that seems frozen comes with its stack, and the digest of its frames.
fn read_now(
    session: &Session,
    objects: &[Object],
    visit: &mut dyn FnMut(Thread, Option<u64>),
) -> Result<()> {
    session.process().memory().refresh();
    session
        .vm()
        .read_virtual_threads(objects, &mut |mut thread| {
            let mut digest = None;
            if thread.vm_state.is_some_and(|it| FROZEN.contains(&it)) && thread.error.is_none() {
                session.trace(&mut thread)?;
                let is_whole = thread
                    .stack
                    .is_some_and(|it| session.vm().stacks().end(it) == End::Bottom);
                digest = session
                    .vm()
                    .frames_digest(&thread)
                    .ok()
                    .filter(|_| is_whole);
            }
            visit(thread, digest);
            Ok(())
        })
}

impl Look<'_> {
    /// Adds a share of the virtual threads.
    pub(super) fn read_share(
        &self,
        running: &InEpoch,
        share: Share,
        columns: Columns,
        gathered: &mut Gathered,
    ) -> Tried<()> {
        let (session, start) = (&running.session, gathered.len());
        let mut restless = members(running, share)?;
        let own = Columns {
            containers: false,
            crash: false,
            ..columns
        };
        gathered.reserve(restless.len());
        for _ in 0..TRIES {
            let objects = std::mem::take(&mut restless);
            for (done, batch) in objects.chunks(BATCH).enumerate() {
                let memory = session.process().memory();
                memory.progress(
                    "reading virtual threads",
                    (done * BATCH) as u64,
                    objects.len() as u64,
                );
                running.vouch(self.read_batch(session, batch, own, gathered, &mut restless))?;
            }
        }
        let doubts = running.vouch(self.doubts(session, gathered, start))?;
        self.read_in_stops(running, restless, doubts, own, gathered)?;
        if columns.containers {
            let read = || containers::read(session, &gathered.threads()[start..]);
            let found = without_gaps(running, read)?;
            gathered.place(start, found);
        }
        Ok(())
    }

    /// Adds the threads that stood still, and puts the others among the `restless`.
    fn read_batch(
        &self,
        session: &Session,
        objects: &[Object],
        columns: Columns,
        gathered: &mut Gathered,
        restless: &mut Vec<Object>,
    ) -> Result<()> {
        let (mut frozen, mut digests) = (Vec::with_capacity(objects.len()), Vec::new());
        read_now(session, objects, &mut |thread, digest| match digest {
            Some(_) => {
                frozen.push(thread);
                digests.push(digest);
            }
            None => restless.extend(thread.object),
        })?;
        let objects = Vec::from_iter(frozen.iter().filter_map(|it| it.object));
        let part = match self.part(session, frozen, columns) {
            Err(error) if error.is_cancelled() => return Err(error),
            Ok(part) if !part.snapshot.warnings.has_gaps() => part,
            _ if objects.len() <= LEAST_BATCH => {
                restless.extend(objects);
                return Ok(());
            }
            // A thread that woke may have caused it. A stop will tell.
            _ => {
                let mut halves = objects.chunks(objects.len().div_ceil(2));
                return halves
                    .try_for_each(|it| self.read_batch(session, it, columns, gathered, restless));
            }
        };
        let mut earlier = part.snapshot.threads.iter().enumerate();
        read_now(
            session,
            &objects,
            &mut |thread, digest| match earlier.next() {
                Some((index, earlier)) if digests[index] == digest && is_same(earlier, &thread) => {
                    gathered.add(&part, index)
                }
                _ => restless.extend(thread.object),
            },
        )?;
        gathered.add_common(&part);
        Ok(())
    }

    /// A thread that runs has lost its innermost frames, and many of them in the same way.
    fn ends_in_yield(&self, (_, stack): Pose) -> bool {
        let top = stack.and_then(|it| self.stacks.frames(it).next());
        top.map(|it| self.stacks.method_of(it)).is_some_and(|it| {
            &*it.class == "jdk.internal.vm.Continuation" && it.name.starts_with("yield")
        })
    }

    /// The gathered threads from `start` on whose poses only a stop can vouch for.
    fn doubts(&self, session: &Session, gathered: &Gathered, start: usize) -> Result<Doubts> {
        let (mut trusted, mut doubts) = (self.trusted.borrow_mut(), Doubts::default());
        for (index, thread) in gathered.threads().iter().enumerate().skip(start) {
            if !trusted.contains(&pose(thread)) {
                doubts.entry(pose(thread)).or_default().push(index as u32);
            }
        }
        let yielded = doubts.iter().filter(|it| self.ends_in_yield(*it.0));
        let mut witnesses = Vec::from_iter(yielded.map(|it| &gathered.threads()[it.1[0] as usize]));
        witnesses.sort_unstable_by_key(|it| it.object);
        // Each has been read twice already.
        for _ in 2..READINGS {
            let objects = Vec::from_iter(witnesses.iter().filter_map(|it| it.object));
            let mut earlier = std::mem::take(&mut witnesses).into_iter();
            read_now(session, &objects, &mut |thread, _| {
                witnesses.extend(earlier.next().filter(|it| is_same(it, &thread)));
            })?;
        }
        trusted.extend(witnesses.into_iter().map(pose));
        doubts.retain(|pose, _| !trusted.contains(pose));
        Ok(doubts)
    }

    /// Reads the `restless` threads, and those in doubt until each pose has been seen.
    fn read_in_stops(
        &self,
        running: &InEpoch,
        mut restless: Vec<Object>,
        mut unseen: Doubts,
        columns: Columns,
        gathered: &mut Gathered,
    ) -> Tried<()> {
        let mut seen = self.trusted.borrow_mut();
        while !(restless.is_empty() && unseen.is_empty()) {
            let (_, (part, places)) = self.stop(running, |session| {
                let (mut threads, mut places, started) = (Vec::new(), Vec::new(), Instant::now());
                while threads.is_empty() || started.elapsed() < BUDGET {
                    let place = next_unseen(&mut unseen, |it| seen.contains(it));
                    let object = place.and_then(|it| gathered.threads()[it].object);
                    let Some(object) = object.or_else(|| restless.pop()) else {
                        break;
                    };
                    session
                        .vm()
                        .read_virtual_threads(&[object], &mut |mut thread| {
                            session.trace(&mut thread)?;
                            seen.extend(thread.on_os.is_none().then(|| pose(&thread)));
                            threads.push(thread);
                            Ok(())
                        })?;
                    places.push(place);
                }
                Ok((self.part(session, threads, columns)?, places))
            })?;
            for (index, place) in places.into_iter().enumerate() {
                match place {
                    Some(place) => gathered.replace(place, &part, index),
                    None => gathered.add(&part, index),
                }
            }
            gathered.add_common(&part);
            unseen.retain(|pose, threads| !threads.is_empty() && !seen.contains(pose));
        }
        Ok(())
    }
}

/// Takes out a thread whose pose is still unseen.
fn next_unseen(unseen: &mut Doubts, is_seen: impl Fn(&Pose) -> bool) -> Option<usize> {
    loop {
        let (&pose, threads) = unseen.iter_mut().next()?;
        match threads.pop().filter(|_| !is_seen(&pose)) {
            Some(index) => return Some(index as usize),
            None => drop(unseen.remove(&pose)),
        }
    }
}

/// The `Thread` objects of a share, in the order of their addresses.
fn members(running: &InEpoch, share: Share) -> Tried<Vec<Object>> {
    let (vm, library) = (running.session.vm(), running.session.library());
    if running.vouch(vm.must_scan())? {
        return Err(refusal(
            "it doesn't track its virtual threads, so only a scan of the heap finds them",
        )
        .into());
    }
    without_gaps(running, || {
        // The scopes that platform threads have opened belong to the first share.
        let owners = if share.value == 0 {
            vm.platform_threads()?
        } else {
            Vec::new()
        };
        let owners = Vec::from_iter(owners.iter().filter_map(|it| it.object));
        let (mut objects, _) = library.tracked_threads(vm.heap(), &owners, share)?;
        objects.sort();
        objects.dedup();
        Ok(objects)
    })
}

fn without_gaps<T>(running: &InEpoch, read: impl FnOnce() -> Result<T>) -> Tried<T> {
    let warnings = running.session.warnings();
    let (read, own) =
        warnings.capture(|| warnings.survive("a set of threads is unreadable", read()));
    match running.vouch(read)?.filter(|_| !own.has_gaps()) {
        Some(read) => Ok(read),
        None => Err(Setback::Torn(
            own.list().pop().map(|it| it.message).unwrap_or_default(),
        )),
    }
}
