//! Finds the objects that references lead to, on several cores and without a scan of the heap.
//!
//! Helpers follow fields and elements. Frames, static fields and whatever fails are left to the command's own session.

use jweft_model::{
    Class, FieldTracer, Heap, Object, ObjectSet, Referring, Regions, Result, Thread,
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
struct Trace<'a> {
    own: Worker<'a>,
    seen: &'a ObjectSet,
    heap: &'a dyn Heap,
    regions: &'a Regions,
    /// What running threads may refer to, where the VM keeps no record.
    guesses: Vec<Object>,
    failures: Failures,
}

impl Session {
    /// The objects of the `wanted` classes that references of up to this strength lead to.
    pub(crate) fn reachable(&self, weakest: Strength, wanted: Wanted) -> Result<ObjectSet> {
        let heap = self.vm().heap();
        let regions = Regions::of(heap)?;
        let (seen, chosen, pool) = <(ObjectSet, ObjectSet, WorkPool)>::default();
        let tracer = || FieldTracer::new(&seen, &chosen, regions.bytes());
        let help =
            |_, session: &Session| Worker::new(session, tracer(), weakest, wanted, &pool).help();
        let is_worth_help = regions.bytes() >= parallel::HEAP_WORTH_HELP;
        parallel::with_helpers(self, is_worth_help, &help, || {
            let _closer = pool.closer();
            let mut trace = Trace {
                own: Worker::new(self, tracer(), weakest, wanted, &pool),
                seen: &seen,
                heap,
                regions: &regions,
                guesses: Vec::new(),
                failures: Failures::default(),
            };
            trace.add_roots(&Roots::read(self)?, weakest)?;
            trace.run()?;
            trace.own.references.damage.report(self.warnings());
            trace.failures.report(self.warnings());
            Ok(())
        })?;
        Ok(chosen)
    }
}

impl<'a> Worker<'a> {
    fn new(
        session: &'a Session,
        tracer: FieldTracer<'a>,
        weakest: Strength,
        wanted: Wanted<'a>,
        pool: &'a WorkPool,
    ) -> Self {
        Self {
            tracer,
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
                // The failure comes again with each object, and is reported then.
                let referring = (self.references.referring(class)).unwrap_or(Referring::Elsewhere);
                let is_wanted = (self.wanted)(self.session, class);
                match is_sound() {
                    true => self.tracer.teach(class, referring, is_wanted),
                    false => self.tracer.teach(class, Referring::Elsewhere, false),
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
                (self.tracer.left).extend(self.tracer.failed.drain(..).map(|it| it.0));
                turn.hand_back(&mut self.tracer.left);
                if session.process().memory().check_cancelled().is_err() {
                    return turn.hand_back(self.tracer.pending());
                }
            }
        }
    }
}

impl Trace<'_> {
    fn add(&mut self, object: Object) {
        self.own.tracer.add(self.heap, object);
    }

    fn add_roots(&mut self, roots: &Roots, weakest: Strength) -> Result<()> {
        roots.of_vm.iter().for_each(|it| self.add(it.0));
        if weakest >= Strength::Final {
            roots.unfinalized.iter().for_each(|&it| self.add(it));
        }
        for (done, (object, index)) in roots.live_threads().enumerate() {
            self.add(object);
            let followed = self.add_frames(&roots.threads[index as usize]);
            self.failures.survive(object, followed)?;
            if done % THREADS_IN_STEP == 0 {
                self.step()?;
            }
        }
        Ok(())
    }

    /// Adds what the frames of a live thread hold.
    fn add_frames(&mut self, thread: &Thread) -> Result<()> {
        let (heap, tracer) = (self.heap, &mut self.own.tracer);
        let mut add = adding(heap, tracer, self.regions, &mut self.guesses);
        self.own.references.in_thread(thread, &mut add)
    }

    /// Follows all that has been added, and all that it leads to.
    fn run(&mut self) -> Result<()> {
        loop {
            if !self.own.tracer.pending().is_empty() {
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
        memory.progress(
            "tracing the heap",
            self.own.pool.counted().min(total),
            total,
        );
        Ok(memory.check_cancelled()?)
    }

    fn step(&mut self) -> Result<()> {
        self.own.step(|| true);
        for (object, error) in self.own.tracer.failed.drain(..) {
            self.failures.survive(object, Err(error))?;
        }
        while let Some(object) = self.own.tracer.left.pop() {
            let followed = self.follow_left(object);
            self.failures.survive(object, followed)?;
        }
        self.check()
    }

    fn follow_left(&mut self, object: Object) -> Result<()> {
        let measured = self.heap.measure(object)?;
        let (heap, tracer) = (self.heap, &mut self.own.tracer);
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
