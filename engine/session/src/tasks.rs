//! Work that has a stack and no thread: coroutines, chains of futures, subscriptions and bare continuations.
//!
//! No list holds them. Some coroutines can be reached from threads, through their jobs. The rest, and all else, take a
//! search of the heap, which follows references from the roots so that it finds no garbage.

mod coroutine_chain;
mod coroutines;
mod futures;
mod job_owners;
mod one_task;
mod running;
mod subscriptions;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use jweft_analysis::Filter;
use jweft_classlib::{CompletableFuture, ObjectRef};
use jweft_model::{Class, FrameId, Object, Reach, Result, Severity, Thread, memo, searches};
use jweft_recognisers::Suspension;
use jweft_recognisers::kotlin::{Dispatcher, Frames, Part, Parts};
use jweft_snapshot::{Awaited, AwaitedColumn, Columns, Facts, Key, ResourceKind, Tasks};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::Session;
use job_owners::JobOwners;

/// The bytes of a heap whose search takes a few tenths of a second at most.
const SMALL_HEAP: u64 = 128 << 20;
const CONTINUATION: &str = "jdk.internal.vm.Continuation";

/// What a task is doing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    /// The thread with this index runs it, in so many of its frames.
    Runs { thread: u32, frames: u32 },
    /// It could run, and waits for a thread.
    Ready,
    /// It waits for this.
    Waits(Suspension),
    /// Nothing says what it waits for.
    Unknown,
}

/// What the wait-for graph needs of a task, beyond its [`Thread`].
#[derive(Clone)]
pub(crate) struct Links {
    pub activity: Activity,
    /// The first object of a coroutine's chain, or the future of a chain's first stage.
    pub top: Option<Object>,
    /// The dispatcher that it will go on in.
    pub dispatcher: Option<Object>,
    /// The job that it is a direct child of.
    pub parent_job: Option<Object>,
    /// The shortest timeout around it. One whose length is unknown counts as zero.
    pub time_limit: Option<Duration>,
    /// For a chain of futures or a subscription, where those of its frames are in [`Found::functions`].
    pub functions: std::ops::Range<u32>,
}

impl Links {
    fn new(activity: Activity) -> Self {
        Self {
            activity,
            top: None,
            dispatcher: None,
            parent_job: None,
            time_limit: None,
            functions: 0..0,
        }
    }
}

/// The tasks of one stop. The three lists run in parallel.
#[derive(Default)]
pub(crate) struct Found {
    pub all: Vec<Thread>,
    pub parents: Vec<Option<Object>>,
    pub links: Vec<Links>,
    /// The coroutine that each job belongs to: its own, and those of the scopes in its chain.
    pub of_job: JobOwners,
    /// The coroutines that are inside the `withLock` or the `withPermit` of each mutex or semaphore.
    pub holders: FxHashMap<Object, Vec<u32>>,
    /// The functions that stages and operators will run.
    pub functions: Vec<Object>,
    /// Whether there may be coroutines that were not sought.
    pub is_partial: bool,
    /// See [`Tasks::needs_long_search`].
    needs_long_search: bool,
    /// Whether the heap was searched.
    pub is_searched: bool,
}

impl Found {
    fn reserve(&mut self, more: usize) {
        self.all.reserve(more);
        self.parents.reserve(more);
        self.links.reserve(more);
    }

    fn add(&mut self, task: Thread, links: Links) -> u32 {
        self.all.push(task);
        self.parents.push(None);
        self.links.push(links);
        self.all.len() as u32 - 1
    }
}

/// Reads tasks, and remembers what it has learnt of their classes.
pub(crate) struct TaskReader<'a> {
    session: &'a Session,
    /// Every thread, with its stack.
    threads: Rc<Vec<Thread>>,
    pub parts: Parts<'a>,
    frames: Frames<'a>,
    pub classes: Rc<FxHashMap<Rc<str>, Class>>,
    /// The frame of each class of functions.
    function_frames: RefCell<FxHashMap<Class, FrameId>>,
    pub has_coroutines: bool,
    pub has_futures: bool,
}

impl<'a> TaskReader<'a> {
    pub fn new(session: &'a Session, threads: Rc<Vec<Thread>>) -> Result<Self> {
        let heap = session.vm().heap();
        let listed = session
            .warnings()
            .survive("tasks may be missing", heap.classes())?;
        let named = listed
            .into_iter()
            .flatten()
            .filter_map(|it| Some((heap.name_of(it).ok()?, it)));
        let classes = Rc::new(FxHashMap::from_iter(named));
        heap.memory().check_cancelled()?;
        Ok(Self {
            has_coroutines: classes
                .keys()
                .any(|it| it.ends_with("kotlinx.coroutines.JobSupport")),
            has_futures: classes
                .keys()
                .any(|it| CompletableFuture::is_task(it) && !it.ends_with("Task")),
            parts: Parts::new(session.objects()),
            frames: Frames::new(session.vm(), classes.clone()),
            function_frames: RefCell::default(),
            session,
            threads,
            classes,
        })
    }

    /// Whether a search of the heap is over before anybody minds.
    pub fn is_heap_small(&self) -> bool {
        self.session
            .vm()
            .heap()
            .used_bytes()
            .is_ok_and(|it| it <= SMALL_HEAP)
    }

    /// The tasks that a verdict needs. Nearly every JVM has used a future, so they alone are worth no long search.
    pub fn for_verdict(&self, is_asked: bool, is_brief: bool) -> Result<Found> {
        let (warnings, is_small) = (self.session.warnings(), self.is_heap_small());
        self.note_renamed_library();
        if !is_asked
            && !self.has_coroutines
            && self.has_futures
            && is_small
            && self.has_no_stages()?
        {
            return Ok(Found {
                is_searched: true,
                ..self.without_search()?
            });
        }
        if is_asked
            || self.has_coroutines && (is_small || !is_brief)
            || self.has_futures && is_small
        {
            return self.search(is_asked);
        }
        if self.has_futures && !self.has_coroutines {
            warnings.note(
                "chains of futures were not sought, since the heap is large; --async seeks them",
            );
        }
        Ok(Found {
            needs_long_search: self.has_coroutines,
            ..self.without_search()?
        })
    }

    /// The library's threads keep their names when its classes lose theirs.
    fn note_renamed_library(&self) {
        let is_its = |it: &Thread| {
            it.name.starts_with("DefaultDispatcher-worker") || it.name.ends_with(".DefaultExecutor")
        };
        if !self.has_coroutines
            && self
                .threads
                .iter()
                .take_while(|it| !it.is_virtual)
                .any(is_its)
        {
            let gap = "coroutines are missing: the threads of kotlinx.coroutines run, but its classes have been renamed, as by minifying";
            self.session.warnings().gap(gap);
        }
    }

    /// The coroutines that threads run or wait for, and their relatives.
    fn without_search(&self) -> Result<Found> {
        let mut found = Found {
            is_partial: self.has_coroutines,
            ..Found::default()
        };
        if self.has_coroutines {
            let blockers = self
                .threads
                .iter()
                .filter_map(|it| it.object.filter(|_| it.on_os.is_some()));
            let library = self.session.library();
            let blockers = blockers.filter_map(|it| {
                library
                    .park_blocker(self.parts.objects.heap, it)
                    .ok()
                    .flatten()
            });
            self.read_related_coroutines(blockers.collect(), &mut found)?;
        }
        self.read_subscriptions(&mut found)?;
        Ok(found)
    }

    /// The live objects that tasks are made of.
    pub fn sought_objects(&self) -> Result<Vec<Object>> {
        let search = || {
            let found = self.session.instances_of(&is_sought, true)?;
            Ok(Vec::from_iter(found.into_iter().map(|it| it.address().0)))
        };
        let found = searches::searched(self.parts.objects.heap, || "tasks".into(), search)?;
        Ok(found
            .into_iter()
            .filter_map(|it| Object::at(Address(it)))
            .collect())
    }

    /// Every task. If the search fails, it is a gap only if tasks were `asked` for or coroutines may be missed.
    fn search(&self, is_asked: bool) -> Result<Found> {
        let (vm, warnings) = (self.session.vm(), self.session.warnings());
        let (sought, own) = warnings.capture(|| self.sought_objects());
        let matters = is_asked || self.has_coroutines;
        for mut warning in own.list().into_iter().filter(|_| matters) {
            // A thread that was stopped between two frames is running, and so is no part of a hang.
            if !is_asked && warning.message.ends_with("it is between two frames") {
                warning.severity = Severity::Note;
            }
            warnings.push(warning);
        }
        let mut objects = match sought {
            Ok(objects) => objects,
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => {
                let message = format!("the heap was not searched for tasks: {error}");
                if is_asked {
                    warnings.gap(message)
                } else {
                    warnings.note(message)
                }
                return self.without_search();
            }
        };
        let mut found = Found {
            is_searched: true,
            ..Found::default()
        };
        if self.has_coroutines {
            objects = self.read_coroutines(&objects, &self.running_coroutines()?, &mut found)?;
        }
        let (mut stages, mut bare) = (Vec::new(), Vec::new());
        let mut kinds = FxHashMap::default();
        for object in objects {
            let object = self.parts.objects.at(object);
            let class = object.class()?;
            let kind = match kinds.get(&class) {
                Some(&known) => known,
                None => *kinds.entry(class).or_insert((
                    CompletableFuture::is_task(&object.class_name()?),
                    object.is_a(CONTINUATION)?,
                )),
            };
            match kind {
                (true, _) => stages.push(object.object()),
                (_, true) => bare.push(object.object()),
                _ => {}
            }
        }
        warnings.survive(
            "some chains of futures are missing",
            self.read_futures(&stages, &mut found),
        )?;
        self.read_subscriptions(&mut found)?;
        for continuation in bare {
            let read = warnings.survive(
                "a continuation is missing",
                vm.thread_at(continuation.address()),
            )?;
            read.into_iter()
                .try_for_each(|it| add_continuation(self.session, it, &mut found))?;
        }
        Ok(found)
    }

    /// What a task waits for.
    fn awaited(&self, found: &Found, index: usize) -> Result<Option<Awaited>> {
        let links = &found.links[index];
        let wait = match (links.activity, links.dispatcher) {
            (Activity::Waits(wait), _) => wait,
            (Activity::Ready, None) => Suspension::on(ResourceKind::Executor, None),
            (Activity::Ready, Some(dispatcher)) => {
                let first = Dispatcher::read(self.parts.objects, dispatcher)?
                    .executors
                    .first()
                    .copied();
                Suspension::on(ResourceKind::Executor, first.or(Some(dispatcher)))
            }
            _ => return Ok(None),
        };
        let holder = match wait.kind {
            ResourceKind::Lock => wait.object.and_then(|it| found.holders.get(&it)?.first()),
            ResourceKind::Join | ResourceKind::Future => {
                wait.object.and_then(|it| found.of_job.get(&it))
            }
            _ => None,
        };
        let holder = holder
            .map(|&it| &found.all[it as usize])
            .and_then(|it| Some((it.continuation?, it.name.clone())));
        let facts = (holder.is_some() || wait.action.is_some()).then(|| Facts {
            holder,
            action: wait.action,
            ..Facts::default()
        });
        let class = wait
            .object
            .map(|it| self.parts.objects.at(it).class_name())
            .transpose()?;
        Ok(Some(Awaited {
            kind: wait.kind,
            key: wait.object.map_or(Key::Unnamed, Key::Object),
            class: class.unwrap_or_default(),
            facts: facts.map(Rc::new),
        }))
    }

    /// The tasks as plain data. If `sampled`, the waits of only the first few of each stack are read.
    pub fn finish(&self, found: Found, sampled: bool) -> Result<Tasks> {
        let (mut awaited, mut counts) = (AwaitedColumn::default(), Vec::new());
        let mut last = None::<usize>;
        for (index, task) in found.all.iter().enumerate() {
            if let Some(stack) = task.stack.filter(|_| sampled) {
                let count = memo(&mut counts, stack.index(), || std::cell::Cell::new(0));
                if count.replace(count.get() + 1) >= AwaitedColumn::SAMPLE {
                    continue;
                }
            }
            let likeness = |it: usize| (found.links[it].activity, found.links[it].dispatcher);
            if let Some(last) = last.filter(|&it| likeness(it) == likeness(index)) {
                awaited.set_like(index, last);
            } else if let Some(Some(wait)) = (self.session.warnings()).survive(
                "what a task waits for is missing",
                self.awaited(&found, index),
            )? {
                awaited.set(index, wait);
                last = Some(index);
            }
        }
        Ok(Tasks {
            all: Rc::new(found.all),
            parents: found.parents,
            awaited,
            is_partial: found.is_partial,
            needs_long_search: found.needs_long_search,
            was_search_brief: found.is_searched && self.has_coroutines && self.is_heap_small(),
        })
    }
}

/// Whether tasks are made of the objects of a class. Those of one that can't be read are reported with the coroutines.
fn is_sought(session: &Session, class: Class) -> bool {
    let Ok(ancestry) = session.vm().heap().ancestry(class) else {
        return false;
    };
    let is_a = |wanted| ancestry.iter().any(|it| &*it.1.name == wanted);
    ancestry[0].1.element.is_none()
        && (CompletableFuture::is_task(&ancestry[0].1.name)
            || is_a(CONTINUATION) && !is_a("java.lang.VirtualThread$VThreadContinuation")
            || Part::of(&ancestry).map_or(true, |it| it.is_sought()))
}

fn add_continuation(session: &Session, mut continuation: Thread, found: &mut Found) -> Result<()> {
    session.trace(&mut continuation)?;
    let parent = parent_of(session, &continuation)?;
    let index = found.add(continuation, Links::new(Activity::Unknown));
    found.parents[index as usize] = parent;
    Ok(())
}

/// The tasks of a listing: all with `--async`, and else the bare continuations that a scan for threads comes upon.
pub(crate) fn list(session: &Session, filter: &Filter, columns: Columns) -> Result<Tasks> {
    if filter.lists_tasks() {
        let reader = TaskReader::new(session, session.threads(Reach::Alive, &|_| true)?)?;
        reader.note_renamed_library();
        return reader.finish(reader.search(true)?, columns.sampled);
    }
    let mut found = Found::default();
    if filter.reach() == Reach::Heap {
        let missing = "continuations that are no threads are missing";
        let all = session
            .warnings()
            .survive(missing, session.vm().bare_continuations())?;
        (all.into_iter().flatten()).try_for_each(|it| add_continuation(session, it, &mut found))?;
    }
    Ok(Tasks {
        all: Rc::new(found.all),
        parents: found.parents,
        ..Tasks::default()
    })
}

/// The continuation that a bare one runs inside.
pub(crate) fn parent_of(session: &Session, task: &Thread) -> Result<Option<Object>> {
    let Some(continuation) = task.continuation.filter(|_| task.is_bare_continuation()) else {
        return Ok(None);
    };
    let parent = session.objects().at(continuation).get("parent");
    let parent = session
        .warnings()
        .survive("a continuation's parent is missing", parent)?;
    Ok(parent.flatten().map(ObjectRef::object))
}
