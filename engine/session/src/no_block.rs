//! A snapshot of a JVM that runs on, but for a few brief stops.
//!
//! Addresses hold for one [epoch](jweft_model::Vm::heap_epoch) of the heap. The virtual threads are read in shares that
//! are small enough to fit into one, and a share that does not is thrown away. Ids and stacks hold throughout.

mod frozen;
mod gathered;
mod recheck;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use jweft_classlib::Share;
use jweft_model::{Error, Object, Reach, Result, Stacks, Thread, Topic};
use jweft_snapshot::{Columns, Snapshot};
use jweft_target::{Fault, Process};
use rustc_hash::FxHashSet;

use self::gathered::{Gathered, Part};
use crate::attach::{in_turn, warn_if_starting};
use crate::tasks::TaskReader;
use crate::{LiveJvm, Request, Session, StacksWanted};

/// For how long to go on trying while nothing is gained.
const PATIENCE: Duration = Duration::from_secs(10);
/// The wait for a collection to end.
const NAP: Duration = Duration::from_millis(1);
/// A share that takes less is not split, since opening the JVM takes most of that.
const BRIEF: Duration = Duration::from_millis(8);
/// How often a graph is read if it has gaps, which a lock or a queue that is in use can cause.
const GRAPH_TRIES: usize = 4;
/// Each try may stop the JVM, so their number is bounded too.
const MOST_MISSES: u32 = 30;
/// Bounds the shares at 1,024.
const MOST_BITS: u32 = 10;

/// Why a try gave nothing.
enum Setback {
    /// Objects were moving when it began.
    Busy,
    /// The epoch ended.
    Moved,
    /// Something changed in a way that could not be followed.
    Torn(String),
    Failed(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Tried<T> = std::result::Result<T, Setback>;

/// A session whose addresses hold for as long as the heap has this epoch.
struct InEpoch {
    session: Session,
    epoch: u64,
}

impl InEpoch {
    /// Passes on what was read, unless the epoch has ended. That explains a failure too.
    fn vouch<T>(&self, read: Result<T>) -> Tried<T> {
        self.session
            .process()
            .memory()
            .check_cancelled()
            .map_err(Error::from)?;
        match self.session.vm().heap_epoch() {
            Ok(Some(now)) if now == self.epoch => Ok(read?),
            Err(error) if error.is_cancelled() => Err(error.into()),
            _ => Err(Setback::Moved),
        }
    }
}

struct Look<'a> {
    jvm: &'a LiveJvm,
    request: &'a Request<'a>,
    time: SystemTime,
    stacks: Rc<Stacks>,
    running: RefCell<Option<Rc<InEpoch>>>,
    /// The states and stacks that no tearing has made.
    trusted: RefCell<FxHashSet<frozen::Pose>>,
}

impl LiveJvm {
    /// [`Session::snapshot`] with each virtual thread as it was at an instant of its own. It has every thread that lived
    /// from the start to the end. The process comes with it, for its mappings.
    pub fn snapshot(&self, request: &Request, time: SystemTime) -> Result<(Snapshot, Rc<Process>)> {
        let look = Look {
            jvm: self,
            request,
            time,
            stacks: Rc::default(),
            running: RefCell::default(),
            trusted: RefCell::default(),
        };
        if request.filter.reach() == Reach::Heap {
            return Err(refusal(
                "only a scan of the heap finds the threads that were never started or have ended",
            ));
        }
        if request.filter.lists_tasks() {
            return Err(refusal("only a scan of the heap finds tasks"));
        }
        let process = look.persist(|_| look.running())?.session.process().clone();
        request.filter.translate_tids(|tid| process.inner_tid(tid));
        let snapshot = match request.columns.waits {
            true => look.with_waits(),
            false => look.thread_by_thread(),
        };
        let mut snapshot = snapshot?;
        if let Some(graph) = snapshot.waits.as_mut().filter(|_| request.columns.tasks) {
            let running = look.persist(|_| look.running())?;
            graph.lacks_tasks = TaskReader::new(&running.session, Rc::default())?.has_coroutines;
            snapshot.tasks.is_partial = graph.lacks_tasks;
        }
        let note =
            "virtual threads that were never started or have ended are not sought with --no-block";
        snapshot.warnings.note_about(Topic::Unstarted, note);
        Ok((snapshot, process))
    }
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "this needs a stop of the JVM, without --no-block: {cause}"
    ))
}

/// The threads of a stopped JVM that are on an OS thread, and then `others`, each once and with its stack.
fn with_those_on_os(session: &Session, others: &[Object]) -> Result<Vec<Thread>> {
    let mut threads = session.threads_on_os()?;
    session.vm().read_virtual_threads(others, &mut |thread| {
        threads.extend(Some(thread).filter(|it| it.on_os.is_none()));
        Ok(())
    })?;
    threads.iter_mut().try_for_each(|it| session.trace(it))?;
    Ok(threads)
}

impl Look<'_> {
    /// Runs `work` in a stop, if the epoch lasts. The session that comes with the result reads the JVM as it runs.
    fn stop<T>(
        &self,
        running: &InEpoch,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Tried<(InEpoch, T)> {
        let (process, epoch) = (running.session.process(), running.epoch);
        let session =
            (running.session.at_next_stop()).ok_or_else(|| refusal("its VM must stand still"))?;
        let stopped = InEpoch { session, epoch };
        in_turn(&*self.jvm.observer, |idle| process.stop(idle))?;
        let result = stopped
            .vouch(Ok(()))
            .and_then(|()| Ok(work(&stopped.session)?));
        process.run_on();
        self.jvm.count_pause(process);
        Ok((stopped, result?))
    }

    /// The running JVM, opened anew for each epoch.
    fn running(&self) -> Tried<Rc<InEpoch>> {
        let known = self.running.take().filter(|it| it.vouch(Ok(())).is_ok());
        let running = known.map_or_else(|| self.open_running().map(Rc::new), Ok)?;
        Ok(self.running.borrow_mut().insert(running).clone())
    }

    fn open_running(&self) -> Tried<InEpoch> {
        let opened = self.jvm.observe(&self.stacks);
        match opened.and_then(|session| Ok((session.vm().heap_epoch()?, session))) {
            Ok((Some(epoch), session)) => Ok(InEpoch { session, epoch }),
            Ok((None, _)) => Err(Setback::Busy),
            // Only a stop tells a race from a lasting fault, and names that.
            Err(_) => {
                let session = self.jvm.stop()?;
                let epoch = session.vm().heap_epoch();
                session.process().resume();
                self.jvm.count_pause(session.process());
                epoch.map_err(refusal)?;
                Err(Setback::Busy)
            }
        }
    }

    /// Tries until `work` gives something. It is told of each setback.
    fn persist<T>(&self, mut work: impl FnMut(Option<&Setback>) -> Tried<T>) -> Result<T> {
        let (started, observer, mut last) = (Instant::now(), &self.jvm.observer, None);
        let mut misses = 0;
        loop {
            let setback = match work(last.as_ref()) {
                Ok(done) => return Ok(done),
                Err(setback) => setback,
            };
            misses += u32::from(!matches!(setback, Setback::Busy));
            // A session remembers its platform threads, however torn.
            self.running
                .borrow_mut()
                .take_if(|_| matches!(setback, Setback::Torn(_)));
            match setback {
                Setback::Failed(error) => return Err(error),
                _ if observer.cancelled() => return Err(Fault::cancelled().into()),
                _ if started.elapsed() < PATIENCE && misses < MOST_MISSES => {}
                Setback::Torn(why) => return Err(refusal(why)),
                Setback::Busy | Setback::Moved => {
                    return Err(refusal(match self.request.columns.waits {
                        true => {
                            "waits must all be read between two collections, and those come too often. Lists, groups and trees need only a short lull"
                        }
                        false => {
                            "its collector never leaves the objects in place for long enough to read even a part of its threads, or the whole of its largest scope"
                        }
                    }));
                }
            }
            let (done, total) = (started.elapsed().as_secs(), PATIENCE.as_secs());
            observer.progress("waiting for a lull between collections", done, total);
            observer.sleep(NAP);
            last = Some(setback);
        }
    }

    /// The snapshot of these threads alone.
    fn part(&self, session: &Session, threads: Vec<Thread>, columns: Columns) -> Result<Part> {
        let filter = self.request.filter;
        // A filter learns once which threads `--about` means.
        let own = filter.asks_about().then(|| filter.clone());
        session.list_only(threads);
        let request = Request {
            filter: own.as_ref().unwrap_or(filter),
            stacks: match self.request.stacks {
                StacksWanted::Selected(_) => StacksWanted::Selected(None),
                StacksWanted::All => StacksWanted::All,
            },
            columns: Columns {
                sampled: false,
                tasks: false,
                ..columns
            },
        };
        Ok(Part {
            snapshot: session.snapshot(&request, self.time)?,
            about: own
                .and_then(|it| it.about_ids().cloned())
                .unwrap_or_default(),
        })
    }

    /// For the columns that concern one thread each, so that the shares may come from different epochs.
    fn thread_by_thread(&self) -> Result<Snapshot> {
        let columns = self.request.columns;
        let (_, first) = self.persist(|_| {
            self.stop(&*self.running()?, |session| {
                warn_if_starting(session);
                self.part(session, session.threads_on_os()?, columns)
            })
        })?;
        let mut gathered = Gathered::new(first);
        let (mut pending, mut bits) = (vec![Share::ALL], 0);
        while let Some(share) = pending.pop() {
            let (mut misses, mut took, start) = (0, Duration::ZERO, gathered.len());
            let is_read = self.persist(|setback| {
                misses += u32::from(matches!(setback, Some(Setback::Moved)));
                // The first try may have begun just before a collection. The second began just after one.
                if misses >= 2 && took > BRIEF && bits < MOST_BITS {
                    bits += 1;
                }
                if share.bits < bits {
                    return Ok(false);
                }
                let started = Instant::now();
                let read = gathered
                    .all_or_nothing(|it| self.read_share(&*self.running()?, share, columns, it));
                took = started.elapsed();
                read.map(|()| true)
            })?;
            pending.extend(share.halves().into_iter().filter(|_| !is_read));
            if !pending.is_empty() {
                gathered.settle(start);
            }
        }
        Ok(gathered.finish(self.request.filter))
    }

    /// Waits join threads by the addresses of what they share, so all must come from one epoch.
    fn with_waits(&self) -> Result<Snapshot> {
        self.persist(|_| {
            let nothing = Columns::default();
            let running = self.running()?;
            let mut gathered = Gathered::new(self.part(&running.session, Vec::new(), nothing)?);
            self.read_share(&running, Share::ALL, nothing, &mut gathered)?;
            let (mut threads, warnings) = gathered.into_threads();

            // The carriers and what they run must be of one instant.
            let mounted = threads.iter().filter(|it| it.on_os.is_some());
            let mounted = Vec::from_iter(mounted.filter_map(|it| it.object));
            let (look, fresh) = self.stop(&running, |session| {
                warn_if_starting(session);
                with_those_on_os(session, &mounted)
            })?;
            let ids = FxHashSet::from_iter(fresh.iter().map(|it| it.id));
            threads.retain(|it| !ids.contains(&it.id));
            threads.splice(..0, fresh);
            look.session.list_only(threads);
            warnings.absorb(&look.session.warnings().take());

            let filter = self.request.filter;
            // A filter learns its threads once, and this try may fail.
            let own = filter.clone();
            let request = Request {
                filter: &own,
                // Finding tasks takes a trace of the heap, which must stand still for that.
                columns: Columns {
                    tasks: false,
                    ..self.request.columns
                },
                ..*self.request
            };
            let read = || {
                look.session.warnings().absorb(&warnings);
                look.vouch(look.session.snapshot(&request, self.time))
            };
            let mut snapshot = read()?;
            for _ in 1..GRAPH_TRIES {
                if snapshot.warnings.has_gaps() {
                    snapshot = read()?;
                }
            }
            if let Some(graph) = &mut snapshot.waits {
                graph.rechecks = self.recheck(&running, graph)?;
            }
            (own.about_ids().into_iter()).for_each(|ids| filter.set_about(ids.clone()));
            Ok(snapshot)
        })
    }
}
