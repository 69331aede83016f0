//! Finds the objects that references lead to, on several cores.
//!
//! Helpers follow fields and elements, and leave frames and static fields to the command's own session. This quick trace
//! is for a heap that is sound. If anything is amiss, the [`Graph`] is traced instead, which checks each reference as it
//! goes, and so can pass over damage and say where that is.

use jweft_model::{Class, Error, FieldTracer, Object, ObjectSet, Referring, Regions, Result};
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::object_index::ObjectIndex;
use super::references::{Place, References, Strength};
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

/// One thread's part in a quick trace.
struct Worker<'a> {
    session: &'a Session,
    tracer: FieldTracer<'a>,
    references: References<'a>,
    wanted: Wanted<'a>,
    pool: &'a WorkPool,
}

/// A quick trace, as the command's own session drives it.
struct Trace<'a> {
    own: Worker<'a>,
    /// What a scan has found, if the heap can be scanned.
    index: Option<&'a ObjectIndex>,
    /// About how many objects there are.
    count: u64,
}

impl Session {
    /// The objects of the `wanted` classes that references of up to this strength lead to.
    pub(crate) fn reachable(&self, weakest: Strength, wanted: Wanted) -> Result<ObjectSet> {
        let (quick, warnings) = self
            .warnings()
            .capture(|| self.trace_quickly(weakest, wanted));
        if quick.is_ok() {
            self.warnings().absorb(&warnings);
            return quick;
        }
        self.process().memory().check_not_interrupted()?;
        self.add_counters(vec![("careful traces", 1)]);
        let (chosen, mut verdicts) = (ObjectSet::default(), FxHashMap::default());
        let mut adder = chosen.adder();
        Graph::read(self)?.each_reachable(weakest, |it| {
            if *(verdicts.entry(it.class)).or_insert_with(|| wanted(self, it.class)) {
                adder.add(it.object);
            }
            Ok(())
        })?;
        drop(adder);
        Ok(chosen)
    }

    fn trace_quickly(&self, weakest: Strength, wanted: Wanted) -> Result<ObjectSet> {
        let regions = Regions::of(self.vm().heap())?;
        // A part that the scan could not read matters only if a reference leads there.
        let scan = || self.warnings().capture(|| self.object_index()).0;
        let index = (!regions.are_traced()).then(scan).transpose()?;
        let (seen, chosen, pool) = <(ObjectSet, ObjectSet, WorkPool)>::default();
        let tracer = || FieldTracer::new(&seen, &chosen, regions.bytes());
        let help = |_, it: &Session| Worker::new(it, tracer(), weakest, wanted, &pool).help();
        let is_worth_help = regions.bytes() >= parallel::HEAP_WORTH_HELP;
        parallel::with_helpers(self, is_worth_help, &help, || {
            let _closer = pool.closer();
            let mut trace = Trace {
                own: Worker::new(self, tracer(), weakest, wanted, &pool),
                index: index.as_deref(),
                count: (index.as_ref()).map_or(regions.bytes() / USUAL_SIZE, |it| it.len() as u64),
            };
            trace.add_roots(&Roots::read(self)?, weakest)?;
            trace.run()?;
            trace.own.references.damage.report(self.warnings());
            Ok(())
        })?;
        // The remains of an object look like one, and so does an array whose length is damaged.
        match index.is_none_or(|it| it.has_all(&seen)) {
            true => Ok(chosen),
            false => Err(Error::not_found("the scan lacks some of the objects")),
        }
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
            references: References::new(session.vm(), weakest),
            tracer,
            session,
            wanted,
            pool,
        }
    }

    /// Follows some objects, and learns the classes that are new. `is_sound` says whether what it learnt may be used.
    fn step(&mut self, is_sound: impl Fn() -> bool) -> Result<()> {
        let heap = self.session.vm().heap();
        heap.follow_fields(&mut self.tracer, STEP)?;
        while let Some((object, class)) = self.tracer.unknown.pop() {
            if !self.tracer.knows(class) {
                let referring = self.references.referring(class)?;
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
        Ok(heap.memory().check_cancelled()?)
    }

    /// A helper's whole part.
    fn help(mut self) {
        let (pool, session) = (self.pool, self.session);
        while let Some(turn) = pool.take_turn(self.tracer.pending()) {
            session.add_counters(vec![("shares traced by helpers", 1)]);
            while !self.tracer.pending().is_empty() {
                if self.step(|| session.warnings().take().is_empty()).is_err() {
                    return pool.fail();
                }
                turn.hand_back(&mut self.tracer.left);
            }
        }
    }
}

impl Trace<'_> {
    fn add_roots(&mut self, roots: &Roots, weakest: Strength) -> Result<()> {
        let (heap, mut found) = (self.own.references.heap, Vec::new());
        let unfinalized = (roots.unfinalized.iter()).filter(|_| weakest >= Strength::Final);
        for &root in roots.of_vm.iter().map(|it| &it.0).chain(unfinalized) {
            self.own.tracer.add(heap, root)?;
        }
        for (done, (object, index)) in roots.live_threads().enumerate() {
            found.push(object);
            let (thread, mut add) = (
                &roots.threads[index as usize],
                adding(self.index, &mut found),
            );
            self.own.references.in_thread(thread, &mut add)?;
            drop(add);
            (found.drain(..)).try_for_each(|it| self.own.tracer.add(heap, it))?;
            if done % THREADS_IN_STEP == 0 {
                self.step()?;
            }
        }
        Ok(())
    }

    /// Follows all that has been added, and all that it leads to.
    fn run(&mut self) -> Result<()> {
        loop {
            let pending = self.own.tracer.pending();
            let is_done = pending.is_empty() && self.own.pool.wait(pending);
            // The last step also tells whether a helper has failed.
            self.step()?;
            if is_done {
                return Ok(());
            }
        }
    }

    fn step(&mut self) -> Result<()> {
        let (heap, pool, mut found) = (self.own.references.heap, self.own.pool, Vec::new());
        self.own.step(|| true)?;
        while let Some(object) = self.own.tracer.left.pop() {
            let add = adding(self.index, &mut found);
            self.own.references.each(heap.measure(object)?, None, add)?;
            (found.drain(..)).try_for_each(|it| self.own.tracer.add(heap, it))?;
        }
        (heap.memory()).progress(
            "tracing the heap",
            pool.counted().min(self.count),
            self.count,
        );
        match pool.has_failed() {
            true => Err(Error::not_found("a helper could not follow a reference")),
            false => Ok(()),
        }
    }
}

/// What takes the references that only the command's own session reads.
fn adding(index: Option<&ObjectIndex>, found: &mut Vec<Object>) -> impl FnMut(Place, Object) {
    move |place, it| {
        found.extend((!index.is_some_and(|all| all.rules_out(place, it))).then_some(it))
    }
}
