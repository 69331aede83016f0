//! Reads one coroutine from its chain of objects. That needs no other coroutine, so helpers can do it.

use std::time::Duration;

use jweft_classlib::CycleCheck;
use jweft_model::{End, Error, FrameId, Name, Object, Result, StackId, limits};
use jweft_recognisers::kotlin::{JobState, Part, Point, Waits};
use rustc_hash::FxHashMap;

use super::{Activity, TaskReader};

/// While one object is read, the memory of the one so many further on is fetched.
const AHEAD: usize = 12;
/// The bytes that are fetched there, since the parts of a coroutine tend to lie together.
const NEARBY: u64 = 192;
/// Deeper stacks are too rare to be worth a copy.
const USUAL_DEPTH: usize = 64;

/// What its chain tells of a coroutine.
pub struct Coroutine {
    /// Its job, or else the last object of its chain.
    pub address: Object,
    /// The first.
    pub top: Object,
    pub activity: Activity,
    pub stack: StackId,
    pub name: Name,
    pub is_new: bool,
    pub dispatcher: Option<Object>,
    pub time_limit: Option<Duration>,
    /// The job that it is a direct child of.
    pub parent_job: Option<Object>,
    pub rare: Option<Box<Rare>>,
}

/// What many coroutines lack.
pub struct Rare {
    /// The jobs in the middle of its chain.
    pub scopes: Vec<Object>,
    /// The mutexes and semaphores whose `withLock` or `withPermit` it is inside.
    pub held: Vec<Object>,
    /// The job in its context, if it doesn't end in one of its own.
    pub adopter: Option<Object>,
    /// See [`Chain::is_shielded`].
    pub is_shielded: bool,
}

/// What some of the objects that a search has found turn out to be.
#[derive(Default)]
pub struct Sorted {
    /// Those that wait at one of them, or are about to go on from there.
    pub coroutines: Vec<Coroutine>,
    /// The points at which one was resumed.
    pub resumed: Vec<Object>,
    /// The jobs that have code of their own.
    pub jobs: Vec<Object>,
    /// Those that are no part of a coroutine.
    pub others: Vec<Object>,
}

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
    /// Whether one of its scopes has no parent, as with `NonCancellable`. No timeout outside that one ends the wait.
    is_shielded: bool,
    is_new: bool,
    /// Whether its first frame has returned, so that the point is a thing of the past.
    is_stale: bool,
}

pub struct ChainReader<'r, 'a> {
    reader: &'r TaskReader<'a>,
    waits: Waits<'r, 'a>,
    chain: Chain,
    /// Spares interning each frame of a stack that is known.
    stacks: FxHashMap<Vec<FrameId>, StackId>,
}

pub fn shorter(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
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
}

impl<'r, 'a> ChainReader<'r, 'a> {
    /// `objects` are all that the search has found.
    pub fn new(reader: &'r TaskReader<'a>, objects: &'r [Object]) -> Self {
        Self {
            reader,
            waits: Waits::new(&reader.parts, objects),
            chain: Chain::default(),
            stacks: FxHashMap::default(),
        }
    }

    /// Tells some of those objects apart, and reads the coroutines that stand at them.
    pub fn sort(&mut self, objects: &[Object]) -> Result<Sorted> {
        let (reader, mut sorted) = (self.reader, Sorted::default());
        let (parts, memory) = (&reader.parts, reader.parts.objects.heap.memory());
        sorted.coroutines.reserve(objects.len() / 2);
        for (index, &object) in objects.iter().enumerate() {
            if let Some(ahead) = objects.get(index + AHEAD) {
                memory.prefetch(ahead.address(), NEARBY);
            }
            let mut sort = || {
                let part = parts.of(object)?;
                match (&*part, parts.point(object, &part)?) {
                    (_, Some(Point::Resumed)) => sorted.resumed.push(object),
                    (_, Some(how)) => sorted.coroutines.extend(self.at_point(object, &part, how)?),
                    (Part::Job(job), _) if job.context.is_some() => sorted.jobs.push(object),
                    (part, _) if !part.is_sought() => sorted.others.push(object),
                    _ => {}
                }
                Ok(())
            };
            if let Err(error) = sort() {
                (reader.session.warnings())
                    .survive::<()>("a coroutine may be missing", Err(error))?;
            }
        }
        Ok(sorted)
    }

    fn at_point(&mut self, point: Object, part: &Part, how: Point) -> Result<Option<Coroutine>> {
        let activity = match (how == Point::Suspended).then(|| self.waits.at(point, part)) {
            None => Activity::Ready,
            Some(Err(error)) if error.is_cancelled() => return Err(error),
            Some(Err(error)) => {
                let warnings = self.reader.session.warnings();
                warnings.note(format!("what some coroutines wait for is missing: {error}"));
                Activity::Unknown
            }
            Some(Ok(wait)) => wait.map_or(Activity::Unknown, Activity::Waits),
        };
        self.read(point, activity)
    }

    /// The coroutine whose chain begins at `top`, unless it has ended or has gone on from there.
    pub fn read(&mut self, top: Object, activity: Activity) -> Result<Option<Coroutine>> {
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
            return walked.map(|()| None);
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
        let mut end = parts.of(last);
        let context = match end.as_deref() {
            Ok(Part::Job(job)) if parts.job_state(last, job)? == JobState::Done => return Ok(None),
            Ok(Part::Job(job)) => job
                .context
                .map(|it| parts.get(last, it))
                .transpose()?
                .flatten(),
            _ => {
                // A sequence is a coroutine to the compiler, and has no context.
                let Some(context) = chain.bottom.map(context_of).transpose()?.flatten() else {
                    return walked.map(|()| None);
                };
                adopter = parts.job_in(context)?;
                // A broken chain still belongs to its job.
                if let Some(job) = adopter.take_if(|_| walked.is_err()) {
                    (address, end) = (job, parts.of(job));
                }
                Some(context)
            }
        };
        if chain.is_stale {
            return Ok(None);
        }
        let stack = match self.stacks.get(&chain.frames) {
            _ if walked.is_err() => stacks.intern(&chain.frames, End::from(walked)),
            Some(&known) => known,
            None => {
                let stack = stacks.intern(&chain.frames, End::Bottom);
                if chain.frames.len() <= USUAL_DEPTH {
                    self.stacks.insert(chain.frames.clone(), stack);
                }
                stack
            }
        };
        let name = context.map(|it| parts.name_in(it)).transpose();
        let warnings = reader.session.warnings();
        let name = warnings.survive("a coroutine's name is missing", name)?;
        let parent_job = match end.as_deref() {
            Ok(Part::Job(fields)) => parts.parent_job(address, fields),
            _ => Ok(None),
        };
        let parent_job =
            warnings.survive("the parents of some coroutines are missing", parent_job)?;
        let is_rare = !chain.scopes.is_empty() || !chain.locks.is_empty() || adopter.is_some();
        Ok(Some(Coroutine {
            address,
            top,
            activity,
            stack,
            name: name.flatten().flatten().map(Name::from).unwrap_or_default(),
            is_new: chain.is_new,
            dispatcher: chain.dispatcher,
            time_limit: chain.time_limit,
            parent_job: parent_job.flatten(),
            rare: is_rare.then(|| {
                Box::new(Rare {
                    scopes: chain.scopes.clone(),
                    held: chain.held(activity),
                    adopter,
                    is_shielded: chain.is_shielded,
                })
            }),
        }))
    }

    /// Fills `self.chain`, and returns its last object.
    fn walk(&mut self, start: Object) -> (Object, Result<()>) {
        let (reader, chain, mut last) = (self.reader, &mut self.chain, start);
        let (parts, on_thread) = (&reader.parts, chain.frames.len());
        chain.scopes.clear();
        chain.locks.clear();
        chain.is_shielded = false;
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
                    if !chain.is_shielded {
                        let limit = parts.time_limit(object, fields)?;
                        chain.time_limit = shorter(chain.time_limit, limit);
                        chain.is_shielded = parts.parent_job(object, fields)?.is_none();
                    }
                }
                _ => {}
            }
            Ok(true)
        });
        (last, walked.map(drop))
    }
}

impl Chain {
    /// The variable of `withLock` is set before the lock is taken, so a waiter has it too.
    fn held(&self, activity: Activity) -> Vec<Object> {
        let mut held = Vec::from_iter(self.locks.iter().map(|it| it.0));
        if let Activity::Waits(wait) = activity
            && let Some(awaited) = (self.locks.iter())
                .rposition(|&(lock, is_first)| is_first && Some(lock) == wait.object)
        {
            held.remove(awaited);
        }
        held
    }
}
