//! Finds the objects that references lead to, on several cores and without a scan of the heap.
//!
//! Helpers follow fields and elements. Frames, static fields and whatever fails are left to the command's own session.

use jweft_model::{
    Class, Error, FieldTracer, Heap, Object, ObjectSet, Referring, Regions, Result, Thread,
};

use super::references::{Failures, Place, References, Strength};
use super::roots::Roots;
use super::work_pool::WorkPool;
use crate::{Session, parallel};

/// The objects that are followed between two looks at Ctrl-C and at idle helpers.
const STEP: usize = 2048;
/// The same for threads, whose frames take far longer.
const THREADS_IN_STEP: usize = 64;
/// The bytes of an average object, for the progress bar.
const USUAL_SIZE: u64 = 32;

/// Says whether the objects of a class are wanted. Each helper asks with its own session.
pub type Wanted<'a> = &'a (dyn Fn(&Session, Class) -> bool + Sync);

/// One thread's part in a trace.
struct Worker<'a> {
    session: &'a Session,
    tracer: FieldTracer<'a>,
    references: References<'a>,
    wanted: Wanted<'a>,
    pool: &'a WorkPool,
}

/// A trace under way, as the command's own session drives it.
pub struct Trace<'a> {
    own: Worker<'a>,
    seen: &'a ObjectSet,
    heap: &'a dyn Heap,
    what: &'static str,
    weakest: Strength,
    regions: &'a Regions,
    /// What running threads may refer to, where the VM keeps no record.
    guesses: Vec<Object>,
    failures: Failures,
}

impl Session {
    /// The objects of the `wanted` classes that references of up to this strength lead to.
    pub(crate) fn reachable(&self, weakest: Strength, wanted: Wanted) -> Result<ObjectSet> {
        let drive = |trace: &mut Trace| {
            trace.add_roots(&Roots::read(self)?, |_| true)?;
            trace.run()
        };
        Ok(self
            .trace_heap("tracing the heap", weakest, wanted, drive)?
            .0)
    }

    /// Has `drive` trace the heap. Returns the objects of the `wanted` classes that it reached, and its own result.
    pub(crate) fn trace_heap<T>(
        &self,
        what: &'static str,
        weakest: Strength,
        wanted: Wanted,
        drive: impl FnOnce(&mut Trace) -> Result<T>,
    ) -> Result<(ObjectSet, T)> {
        let heap = self.vm().heap();
        let regions = Regions::of(heap)?;
        let (seen, chosen, pool) = <(ObjectSet, ObjectSet, WorkPool)>::default();
        let help = |_, session: &Session| {
            Worker::new(session, weakest, wanted, (&seen, &chosen), &pool).help();
        };
        let is_worth_help = regions.bytes() >= parallel::HEAP_WORTH_HELP;
        let result = parallel::with_helpers(self, is_worth_help, &help, || {
            let _closer = pool.closer();
            let mut trace = Trace {
                own: Worker::new(self, weakest, wanted, (&seen, &chosen), &pool),
                seen: &seen,
                heap,
                what,
                weakest,
                regions: &regions,
                guesses: Vec::new(),
                failures: Failures::default(),
            };
            let result = drive(&mut trace)?;
            trace.own.references.damage.report(self.warnings());
            trace.failures.report(self.warnings());
            Ok(result)
        })?;
        Ok((chosen, result))
    }
}

impl<'a> Worker<'a> {
    fn new(
        session: &'a Session,
        weakest: Strength,
        wanted: Wanted<'a>,
        (seen, chosen): (&'a ObjectSet, &'a ObjectSet),
        pool: &'a WorkPool,
    ) -> Self {
        Self {
            tracer: FieldTracer::new(seen, chosen),
            references: References::new(session.vm(), weakest),
            session,
            wanted,
            pool,
        }
    }

    /// Follows some objects, and learns the classes that are new. `is_sound` says whether what it learnt may be used.
    fn step(&mut self, is_sound: impl Fn() -> bool) {
        (self.session.vm().heap()).follow_fields(&mut self.tracer, STEP);
        while let Some((object, class)) = self.tracer.unknown.pop() {
            if !self.tracer.knows(class) {
                let referring = self.references.referring(class);
                let is_wanted = (self.wanted)(self.session, class);
                match (referring, is_sound()) {
                    (Ok(referring), true) => self.tracer.teach(class, referring, is_wanted),
                    _ => self.tracer.teach(class, Referring::Elsewhere, false),
                }
            }
            self.tracer.pending().push(object);
        }
        self.pool.count(std::mem::take(&mut self.tracer.done));
        self.pool.share(self.tracer.pending());
    }

    /// A helper's whole part.
    fn help(mut self) {
        let (pool, session) = (self.pool, self.session);
        while let Some(turn) = pool.take_turn(self.tracer.pending()) {
            session.add_counters(vec![("shares traced by helpers", 1)]);
            while !self.tracer.pending().is_empty() {
                self.step(|| session.warnings().take().is_empty());
                turn.hand_back(&mut self.tracer.left);
                if session.process().memory().check_cancelled().is_err() {
                    return turn.hand_back(self.tracer.pending());
                }
            }
        }
    }
}

impl Trace<'_> {
    /// Has an object followed by the next [`Trace::run`], unless it has been met or held back.
    pub fn add(&mut self, object: Object) {
        self.own.tracer.add(self.heap, object);
    }

    /// Adds the roots. Of the live threads, it takes only those that `starts`.
    pub fn add_roots(&mut self, roots: &Roots, starts: impl Fn(Object) -> bool) -> Result<()> {
        roots.of_vm.iter().for_each(|it| self.add(it.0));
        if self.weakest >= Strength::Final {
            roots.unfinalized.iter().for_each(|&it| self.add(it));
        }
        let alive = roots.live_threads().filter(|it| starts(it.0));
        for (done, (object, index)) in alive.enumerate() {
            self.add(object);
            self.add_frames(&roots.threads[index as usize])?;
            if done % THREADS_IN_STEP == 0 {
                self.step()?;
            }
        }
        Ok(())
    }

    /// Adds what the frames of a live thread hold.
    pub fn add_frames(&mut self, thread: &Thread) -> Result<()> {
        let (heap, tracer) = (self.heap, &mut self.own.tracer);
        let mut add = adding(heap, tracer, self.regions, &mut self.guesses);
        let followed = self.own.references.in_thread(thread, &mut add);
        self.failures.survive(followed)
    }

    /// Follows all that has been added, and all that it leads to.
    pub fn run(&mut self) -> Result<()> {
        loop {
            if !self.own.tracer.pending().is_empty() || !self.own.tracer.left.is_empty() {
                self.step()?;
            } else if !self.own.pool.wait(self.own.tracer.pending()) {
                self.check()?;
            } else if let Some(guess) = self.guesses.pop() {
                if !self.is_covered(guess) {
                    self.add(guess);
                }
            } else {
                return Ok(());
            }
        }
    }

    /// Whether an address is in an object that has been reached. A register may point at something there that only
    /// looks like a header, which is why guesses come last.
    fn is_covered(&self, guess: Object) -> bool {
        self.seen.last_up_to(guess).is_some_and(|start| {
            (self.heap.size_of(start)).is_ok_and(|size| guess.address() - start.address() < size)
        })
    }

    fn check(&self) -> Result<()> {
        let (memory, total) = (self.heap.memory(), self.regions.bytes() / USUAL_SIZE);
        memory.progress(self.what, self.own.pool.counted().min(total), total);
        Ok(memory.check_cancelled()?)
    }

    fn step(&mut self) -> Result<()> {
        self.own.step(|| true);
        while let Some(object) = self.own.tracer.left.pop() {
            let followed = self.follow_left(object);
            self.failures.survive(followed)?;
        }
        self.check()
    }

    fn follow_left(&mut self, object: Object) -> Result<()> {
        let measured = self.heap.measure(object)?;
        if measured.size > self.regions.bytes() {
            let detail = "it is larger than the heap";
            return Err(Error::corrupt("the object", object.address(), detail));
        }
        let (heap, tracer) = (self.heap, &mut self.own.tracer);
        if (self.own.wanted)(self.own.session, measured.class) {
            tracer.choose(object);
        }
        let add = adding(heap, tracer, self.regions, &mut self.guesses);
        self.own.references.each(measured, None, add)
    }
}

/// What takes the references that only the command's own session reads.
fn adding<'a>(
    heap: &'a dyn Heap,
    tracer: &'a mut FieldTracer,
    regions: &'a Regions,
    guesses: &'a mut Vec<Object>,
) -> impl FnMut(Place, Object) {
    move |place, target| match place {
        // OpenJ9 allocates some objects in a frame, which then has their references as slots.
        Place::Frame(..) if regions.is_outside(target) => {}
        Place::Loose => guesses.extend(regions.may_hold(target).then_some(target)),
        _ => tracer.add(heap, target),
    }
}
