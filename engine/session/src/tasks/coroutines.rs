//! Puts coroutines together from their points of suspension and their jobs.

use std::time::Duration;

use jweft_classlib::CycleCheck;
use jweft_model::text::Plural;
use jweft_model::{End, Error, FrameId, Object, Result, StackId, State, TaskKind, Thread, limits};
use jweft_recognisers::Suspension;
use jweft_recognisers::kotlin::{JobState, Part, Point, Waits};
use jweft_snapshot::ResourceKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::running::Entry;
use super::{Activity, Found, Links, TaskReader};

/// How far, and through how many objects, a semaphore or a channel is sought around a frame if the heap isn't searched.
const NEAR_FRAME: (usize, usize) = (4, 300);
/// The points around which that is done.
const MOST_NEAR: usize = 2000;

/// What one walk along a chain has met. It is reused, since there may be a million.
#[derive(Default)]
struct Chain {
    frames: Vec<FrameId>,
    scopes: Vec<Object>,
    /// Each with whether it is in the first frame.
    locks: Vec<(Object, bool)>,
    dispatcher: Option<Object>,
    /// The outermost frame that has a context.
    bottom: Option<Object>,
    time_limit: Option<Duration>,
    is_new: bool,
    /// Whether its first frame has returned, so that the point is a thing of the past.
    is_stale: bool,
}

/// What lies above a job.
#[derive(Clone, Copy)]
struct Ancestors {
    /// The nearest coroutine, the job's own included.
    owner: Option<u32>,
    root: Object,
    time_limit: Option<Duration>,
}

struct Builder<'r, 'a> {
    reader: &'r TaskReader<'a>,
    found: &'r mut Found,
    waits: Waits<'r, 'a>,
    chain: Chain,
    /// The last stack and its frames. Crowds have one stack.
    last: Option<(StackId, Vec<FrameId>)>,
    /// The job in the context of each coroutine that doesn't end in a job of its own.
    adopted: FxHashMap<u32, Object>,
}

fn shorter(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    a.into_iter().chain(b).min()
}

impl TaskReader<'_> {
    /// Visits each object of the chain from `start` on, for as long as `visit` says so. Returns the last.
    #[inline]
    pub(crate) fn follow(
        &self,
        start: Object,
        mut visit: impl FnMut(Object, &Part) -> Result<bool>,
    ) -> Result<Object> {
        let (mut at, mut cycle, mut pipelines) =
            (start, CycleCheck::default(), Vec::<(Object, u32)>::new());
        for _ in 0..limits::STACK_DEPTH {
            let part = self.parts.of(at)?;
            if !visit(at, &part)? {
                return Ok(at);
            }
            let next = match *part {
                Part::Pipeline if pipelines.len() < limits::NESTING => {
                    let passes = pipelines.iter().filter(|it| it.0 == at).count() as u32;
                    pipelines.push((at, passes));
                    self.parts.caller_in_pipeline(at, passes)?
                }
                _ if cycle.has_returned(at) => {
                    return Err(Error::corrupt(
                        "the frame",
                        at.address(),
                        "its callers form a cycle",
                    ));
                }
                _ => self.parts.caller(at, &part)?,
            };
            match next {
                Some(next) => at = next,
                None => return Ok(at),
            }
        }
        Err(Error::corrupt(
            "the frame",
            start.address(),
            format!("it has more than {} callers", limits::STACK_DEPTH),
        ))
    }

    /// Reads the coroutines that are relatives of those among `starts`, or of the running ones.
    pub(super) fn read_related_coroutines(
        &self,
        mut pending: Vec<Object>,
        found: &mut Found,
    ) -> Result<()> {
        let (running, warnings) = (self.running_coroutines()?, self.session.warnings());
        pending.extend(
            running
                .iter()
                .filter_map(|it| self.follow(it.object, |_, _| Ok(true)).ok()),
        );
        let (mut seen, mut objects, mut searched) = (FxHashSet::default(), Vec::new(), 0);
        while let Some(object) = pending.pop() {
            if !seen.insert(object) {
                continue;
            }
            let mut expand = || {
                match &*self.parts.of(object)? {
                    Part::Job(fields) => {
                        pending.extend(self.parts.parent_job(object, fields)?);
                        pending.extend(self.parts.dependents(object, fields)?);
                    }
                    part @ Part::Cancellable { .. } => {
                        pending.extend(self.parts.caller(object, part)?);
                        searched += 1;
                        if searched <= MOST_NEAR {
                            let near = self.parts.objects.near(
                                [self.parts.objects.at(object)],
                                NEAR_FRAME,
                                |_| false,
                            )?;
                            let queues = near.objects().map(|it| it.object());
                            pending.extend(queues.filter(|&it| {
                                self.parts.of(it).is_ok_and(|it| matches!(*it, Part::Queue))
                            }));
                        }
                    }
                    Part::Dispatched { .. } | Part::Queue => {}
                    _ => return Ok(()),
                }
                objects.push(object);
                Ok(())
            };
            warnings.survive("some coroutines are missing", expand())?;
        }
        objects.sort_unstable();
        self.read_coroutines(&objects, &running, found)
    }

    /// Reads the coroutines that `objects` are parts of.
    pub(super) fn read_coroutines(
        &self,
        objects: &[Object],
        running: &[Entry],
        found: &mut Found,
    ) -> Result<()> {
        let (parts, warnings) = (&self.parts, self.session.warnings());
        let (mut points, mut resumed, mut jobs, mut queues) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &object in objects {
            let mut sort = || {
                let part = parts.of(object)?;
                match (&*part, parts.point(object, &part)?) {
                    (_, Some(Point::Resumed)) => resumed.push(object),
                    (_, Some(point)) => points.push((object, point)),
                    (Part::Job(job), _) if job.context.is_some() => jobs.push(object),
                    (Part::Queue, _) => queues.push(object),
                    _ => {}
                }
                Ok(())
            };
            warnings.survive("a coroutine may be missing", sort())?;
        }
        found.all.reserve(jobs.len());
        found.links.reserve(jobs.len());
        found.of_job.reserve(jobs.len());
        let mut builder = Builder {
            reader: self,
            found,
            waits: Waits::new(parts, queues),
            chain: Chain::default(),
            last: None,
            adopted: FxHashMap::default(),
        };
        let missing = "a coroutine is missing";
        for entry in running {
            let activity = Activity::Runs {
                thread: entry.thread,
                frames: entry.depth,
            };
            warnings.survive(missing, builder.add(entry.object, activity))?;
        }
        for (done, &(point, how)) in points.iter().enumerate() {
            if done % 4096 == 0 {
                let memory = parts.objects.heap.memory();
                memory.progress("reading coroutines", done as u64, points.len() as u64);
                memory.check_cancelled()?;
            }
            warnings.survive(missing, builder.add_point(point, how))?;
        }
        jobs.retain(|it| !builder.found.of_job.contains_key(it));
        for &job in &jobs {
            warnings.survive(missing, builder.add_waiting_for_children(job))?;
        }
        warnings.survive(missing, builder.add_resumed(&resumed))?;
        let known = builder.found.all.len();
        for &job in &jobs {
            warnings.survive(missing, builder.add_without_point(job))?;
        }
        let lost = builder.found.all[known..]
            .iter()
            .filter(|it| it.state.is_none())
            .count();
        if lost > 0 && !builder.found.is_partial {
            warnings.note(format!(
                "the frames of {} were not found: it is changing hands, or has suspended in a way that jweft doesn't know",
                Plural(lost, "coroutine")
            ));
        }
        builder.find_running_holders();
        warnings.survive(
            "the parents of some coroutines are missing",
            builder.find_parents(),
        )?;
        Ok(())
    }
}

impl Builder<'_, '_> {
    /// Fills `self.chain`, and returns its last object.
    fn walk(&mut self, start: Object) -> (Object, Result<()>) {
        let (reader, chain, mut last) = (self.reader, &mut self.chain, start);
        let (parts, on_thread) = (&reader.parts, chain.frames.len());
        chain.scopes.clear();
        chain.locks.clear();
        (
            chain.dispatcher,
            chain.bottom,
            chain.time_limit,
            chain.is_new,
            chain.is_stale,
        ) = (None, None, None, false, false);
        let walked = reader.follow(start, |object, part| {
            last = object;
            match part {
                Part::Frame(fields) => {
                    let (place, is_first) = (
                        reader.frames.place(object, fields)?,
                        chain.frames.len() == on_thread,
                    );
                    chain.frames.push(place.frame);
                    for &offset in &place.locks {
                        chain
                            .locks
                            .extend(parts.get(object, offset)?.map(|it| (it, is_first)));
                    }
                    chain.is_new = is_first && place.is_new;
                    chain.bottom = fields.intercepted.map(|_| object).or(chain.bottom);
                    if let Some(offset) = fields.intercepted.filter(|_| is_first)
                        && let Some(way) = parts.get(object, offset)?
                    {
                        match *parts.of(way)? {
                            Part::Dispatched { dispatcher, .. } => {
                                chain.dispatcher = parts.get(way, dispatcher)?
                            }
                            Part::Returned => chain.is_stale = true,
                            _ => {}
                        }
                    }
                }
                Part::Job(fields) if fields.caller.is_some() => {
                    chain.scopes.push(object);
                    chain.time_limit = shorter(chain.time_limit, parts.time_limit(object, fields)?);
                }
                _ => {}
            }
            Ok(true)
        });
        (last, walked.map(drop))
    }

    fn add_point(&mut self, point: Object, how: Point) -> Result<()> {
        let activity = match (how == Point::Suspended).then(|| self.waits.at(point)) {
            None => Activity::Ready,
            Some(Err(error)) if error.is_cancelled() => return Err(error),
            Some(Err(error)) => {
                let warnings = self.reader.session.warnings();
                warnings.note(format!("what some coroutines wait for is missing: {error}"));
                Activity::Unknown
            }
            Some(Ok(wait)) => wait.map_or(Activity::Unknown, Activity::Waits),
        };
        self.add(point, activity)
    }

    /// Adds the coroutine whose chain begins at `top`, unless it is known or has ended.
    fn add(&mut self, top: Object, activity: Activity) -> Result<()> {
        let (reader, stacks) = (self.reader, self.reader.session.vm().stacks());
        self.chain.frames.clear();
        if let Activity::Runs { thread, frames } = activity {
            let stack = reader.threads[thread as usize].stack.into_iter();
            self.chain
                .frames
                .extend(stack.flat_map(|it| stacks.frames(it)).take(frames as usize));
        }
        let (last, walked) = self.walk(top);
        if let Err(error) = &walked
            && error.is_cancelled()
        {
            return walked;
        }
        let (parts, chain) = (&reader.parts, &self.chain);
        let context_of = |object| {
            Result::Ok(
                parts
                    .objects
                    .at(object)
                    .get("_context")?
                    .map(|it| it.object()),
            )
        };
        let (mut address, mut adopter) = (last, None);
        let context = match parts.of(last).as_deref() {
            Ok(Part::Job(job)) if parts.job_state(last, job)? == JobState::Done => return Ok(()),
            Ok(Part::Job(job)) => job
                .context
                .map(|it| parts.get(last, it))
                .transpose()?
                .flatten(),
            _ => {
                // A sequence is a coroutine to the compiler, and has no context.
                let Some(context) = chain.bottom.map(context_of).transpose()?.flatten() else {
                    return walked;
                };
                adopter = parts.job_in(context)?;
                // A broken chain still belongs to its job.
                if let Some(job) = adopter.take_if(|_| walked.is_err()) {
                    address = job;
                }
                Some(context)
            }
        };
        if chain.is_stale || self.found.of_job.contains_key(&address) {
            return Ok(());
        }
        let stack = match &self.last {
            Some((stack, frames)) if *frames == chain.frames && walked.is_ok() => *stack,
            _ => {
                let stack = stacks.intern(&chain.frames, End::from(walked.clone()));
                self.last = walked.is_ok().then(|| (stack, chain.frames.clone()));
                stack
            }
        };
        let name = context.map(|it| parts.name_in(it)).transpose();
        let name = reader
            .session
            .warnings()
            .survive("a coroutine's name is missing", name)?;
        let (state, on_os) = match activity {
            Activity::Runs { thread, .. } => (State::Runnable, reader.place_on(thread)),
            _ if chain.is_new => (State::New, None),
            _ => (State::Waiting, None),
        };
        let task = Thread {
            library_task: Some(TaskKind::Coroutine),
            continuation: Some(address),
            name: name.flatten().flatten().unwrap_or_default().into(),
            state: Some(state),
            stack: Some(stack),
            on_os,
            ..Thread::default()
        };
        let links = Links {
            top: Some(top),
            dispatcher: chain.dispatcher,
            time_limit: chain.time_limit,
            ..Links::new(activity)
        };
        let index = self.found.add(task, links);
        self.found.of_job.extend(
            chain
                .scopes
                .iter()
                .chain([&address])
                .map(|&job| (job, index)),
        );
        self.adopted.extend(adopter.map(|job| (index, job)));
        // The variable of `withLock` is set before the lock is taken, so a waiter has it too.
        let wanted = match activity {
            Activity::Waits(wait) => wait.object,
            _ => None,
        };
        let awaited = chain
            .locks
            .iter()
            .rposition(|&(lock, is_first)| is_first && Some(lock) == wanted);
        for (_, &(lock, _)) in chain
            .locks
            .iter()
            .enumerate()
            .filter(|it| Some(it.0) != awaited)
        {
            self.found.holders.entry(lock).or_default().push(index);
        }
        Ok(())
    }

    fn add_waiting_for_children(&mut self, job: Object) -> Result<()> {
        let parts = &self.reader.parts;
        match &*parts.of(job)? {
            Part::Job(fields) if parts.job_state(job, fields)? == JobState::Completing => self.add(
                job,
                Activity::Waits(Suspension::on(ResourceKind::Subtasks, Some(job))),
            ),
            _ => Ok(()),
        }
    }

    /// A coroutine that neither runs nor waits is in its dispatcher's queue. A frame keeps the point at which it was
    /// last resumed, so the deepest such point is the one that it will go on from.
    fn add_resumed(&mut self, points: &[Object]) -> Result<()> {
        let (reader, mut deepest) = (self.reader, std::collections::BTreeMap::new());
        // The last object of the chain that each object is in.
        let (mut ends, mut path) = (FxHashMap::<Object, Object>::default(), Vec::new());
        for &point in points {
            let (mut known, mut frames) = (None, 0);
            path.clear();
            let last = reader.follow(point, |object, part| {
                known = ends
                    .get(&object)
                    .copied()
                    .filter(|_| !matches!(part, Part::Pipeline));
                if let (Part::Frame(fields), None) = (part, known) {
                    let way = fields
                        .intercepted
                        .map(|it| reader.parts.get(object, it))
                        .transpose()?
                        .flatten();
                    let has_returned = way
                        .map(|it| reader.parts.of(it))
                        .transpose()?
                        .is_some_and(|it| matches!(*it, Part::Returned));
                    if has_returned {
                        frames = 0;
                        return Ok(false);
                    }
                    frames += 1;
                }
                path.push(object);
                Ok(known.is_none())
            });
            // Damage in a chain that is in use has been reported with its coroutine.
            reader.parts.objects.heap.memory().check_cancelled()?;
            if let (Ok(last), 1..) = (last, frames) {
                let end = known.unwrap_or(last);
                ends.extend(path.iter().map(|&it| (it, end)));
                deepest.insert(end, point);
            }
        }
        deepest.retain(|end, _| !self.found.of_job.contains_key(end));
        deepest
            .into_values()
            .try_for_each(|point| self.add(point, Activity::Ready))
    }

    fn add_without_point(&mut self, job: Object) -> Result<()> {
        let (parts, known) = (&self.reader.parts, self.found.all.len());
        let Part::Job(fields) = &*parts.of(job)? else {
            return Ok(());
        };
        if self.found.of_job.contains_key(&job) {
            return Ok(());
        }
        let state = parts.job_state(job, fields)?;
        let body = parts
            .objects
            .at(job)
            .get("continuation")?
            .filter(|_| state == JobState::New);
        if state != JobState::Done {
            // A scope in progress still tells the outer frames.
            self.add(body.map_or(job, |it| it.object()), Activity::Unknown)?;
        }
        for task in self.found.all[known..]
            .iter_mut()
            .filter(|_| body.is_none())
        {
            task.state = None;
        }
        Ok(())
    }

    /// The variables of a running frame are in its thread.
    fn find_running_holders(&mut self) {
        let is_lock =
            |it: &Links| matches!(it.activity, Activity::Waits(wait) if wait.kind.is_lock());
        if !self.found.links.iter().any(is_lock) {
            return;
        }
        for (index, links) in (0..).zip(&self.found.links) {
            if let Activity::Runs { thread, frames } = links.activity {
                for lock in self.reader.locks_on(thread, frames) {
                    self.found.holders.entry(lock).or_default().push(index);
                }
            }
        }
    }

    fn ancestors(
        &self,
        job: Object,
        known: &mut FxHashMap<Object, Ancestors>,
    ) -> Result<Ancestors> {
        let (parts, mut cycle) = (&self.reader.parts, CycleCheck::default());
        let (mut path, mut at) = (Vec::new(), job);
        let mut above = loop {
            if let Some(&above) = known.get(&at) {
                break above;
            }
            if cycle.has_returned(at) {
                return Err(Error::corrupt(
                    "the job",
                    at.address(),
                    "its parents form a cycle",
                ));
            }
            let (time_limit, parent) = match &*parts.of(at)? {
                Part::Job(fields) => (parts.time_limit(at, fields)?, parts.parent_job(at, fields)?),
                _ => (None, None),
            };
            path.push((at, time_limit));
            match parent {
                Some(parent) => at = parent,
                None => {
                    break Ancestors {
                        owner: None,
                        root: at,
                        time_limit: None,
                    };
                }
            }
        };
        for (job, time_limit) in path.into_iter().rev() {
            above.owner = self.found.of_job.get(&job).copied().or(above.owner);
            above.time_limit = shorter(above.time_limit, time_limit);
            known.insert(job, above);
        }
        Ok(above)
    }

    fn find_parents(&mut self) -> Result<()> {
        let (parts, mut known) = (&self.reader.parts, FxHashMap::default());
        for index in 0..self.found.all.len() {
            let Some(job) = self.found.all[index].continuation else {
                continue;
            };
            let parent = match parts.of(job).as_deref() {
                Ok(Part::Job(fields)) => parts.parent_job(job, fields)?,
                _ => None,
            };
            self.found.links[index].parent_job = parent;
            let Some(parent) = parent.or_else(|| self.adopted.get(&(index as u32)).copied()) else {
                continue;
            };
            let above = self.ancestors(parent, &mut known)?;
            match above.owner {
                Some(owner) => {
                    self.found.parents[index] = self.found.all[owner as usize].continuation
                }
                None => self.found.all[index].container = Some(above.root),
            }
            let links = &mut self.found.links[index];
            links.time_limit = shorter(links.time_limit, above.time_limit);
        }
        Ok(())
    }
}
