//! Puts coroutines together from their points of suspension and their jobs.

use std::time::Duration;

use jweft_classlib::CycleCheck;
use jweft_model::text::Plural;
use jweft_model::{Adder, Error, Object, ObjectSet, Result, StackId, State, TaskKind, Thread};
use jweft_recognisers::Suspension;
use jweft_recognisers::kotlin::{JobState, Part};
use jweft_snapshot::ResourceKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::coroutine_chain::{ChainReader, Coroutine, Sorted, shorter};
use super::running::Entry;
use super::{Activity, Found, Links, TaskReader};
use crate::{Session, parallel};

const MISSING: &str = "a coroutine is missing";
/// How far, and through how many objects, a semaphore or a channel is sought around a frame if the heap isn't searched.
const NEAR_FRAME: (usize, usize) = (4, 300);
/// The points around which that is done.
const MOST_NEAR: usize = 2000;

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
    chains: ChainReader<'r, 'a>,
    /// The keys of [`Found::of_job`], which can't be searched until it is complete.
    taken: Adder<'r>,
    /// Our id for each of a helper's stacks.
    stacks: FxHashMap<(usize, StackId), StackId>,
    /// The job in the context of each coroutine that doesn't end in a job of its own.
    adopted: FxHashMap<u32, Object>,
    /// The coroutines whose waits no ancestor's timeout ends.
    shielded: FxHashSet<u32>,
}

impl TaskReader<'_> {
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
        self.read_coroutines(&objects, &running, found).map(drop)
    }

    /// Reads the coroutines that `objects` are parts of. Returns those of them that are part of none.
    pub(super) fn read_coroutines(
        &self,
        objects: &[Object],
        running: &[Entry],
        found: &mut Found,
    ) -> Result<Vec<Object>> {
        let (warnings, taken) = (self.session.warnings(), ObjectSet::default());
        // Most coroutines have three such objects. Memory that is never written to costs nothing.
        found.reserve(objects.len() / 2);
        let mut builder = Builder {
            reader: self,
            found,
            chains: ChainReader::new(self, objects),
            taken: taken.adder(),
            stacks: FxHashMap::default(),
            adopted: FxHashMap::default(),
            shielded: FxHashSet::default(),
        };
        for entry in running {
            let activity = Activity::Runs {
                thread: entry.thread,
                frames: entry.depth,
            };
            warnings.survive(MISSING, builder.add_at(entry.object, activity))?;
        }
        let mut rest = builder.add_at_points(objects)?;
        rest.jobs.retain(|&it| !builder.taken.has(it));
        for &job in &rest.jobs {
            warnings.survive(MISSING, builder.add_waiting_for_children(job))?;
        }
        warnings.survive(MISSING, builder.add_resumed(&rest.resumed))?;
        let known = builder.found.all.len();
        for &job in &rest.jobs {
            warnings.survive(MISSING, builder.add_without_point(job))?;
        }
        builder.found.of_job.complete();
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
        Ok(rest.others)
    }
}

impl Builder<'_, '_> {
    /// Adds the coroutines that stand at one of `objects`, and returns what else those are.
    fn add_at_points(&mut self, objects: &[Object]) -> Result<Sorted> {
        fn sorter<'r>(
            reader: &'r TaskReader,
            objects: &'r [Object],
        ) -> parallel::Reader<'r, Sorted> {
            let mut chains = ChainReader::new(reader, objects);
            Box::new(move |range| Ok(vec![chains.sort(&objects[range])?]))
        }
        let start = |session: &Session, read: &mut dyn FnMut(parallel::Reader<Sorted>)| {
            if let Ok(reader) = TaskReader::new(session, Default::default()) {
                read(sorter(&reader, objects));
            }
        };
        let (reader, mut rest) = (self.reader, Sorted::default());
        let take = |batch: parallel::Batch<Sorted>| {
            for sorted in batch.items {
                for coroutine in sorted.coroutines {
                    match batch.helper {
                        Some(helper) => self.adopt(helper, coroutine)?,
                        None => self.add(coroutine),
                    }
                }
                rest.resumed.extend(sorted.resumed);
                rest.jobs.extend(sorted.jobs);
                rest.others.extend(sorted.others);
            }
            Ok(())
        };
        let (what, own) = ("reading coroutines", sorter(reader, objects));
        parallel::read_with(reader.session, what, objects.len(), (own, &start), take)?;
        Ok(rest)
    }

    /// Adds what a helper has read. Our id of its stack comes from reading the first coroutine that has it again.
    #[inline]
    fn adopt(&mut self, helper: usize, mut coroutine: Coroutine) -> Result<()> {
        let key = (helper, coroutine.stack);
        if let Some(&ours) = self.stacks.get(&key) {
            coroutine.stack = ours;
            self.add(coroutine);
            return Ok(());
        }
        let again = self.chains.read(coroutine.top, coroutine.activity);
        if let Some(Some(again)) = self.reader.session.warnings().survive(MISSING, again)? {
            self.stacks.insert(key, again.stack);
            self.add(again);
        }
        Ok(())
    }

    /// Adds the coroutine whose chain begins at `top`, unless it is known or has ended.
    fn add_at(&mut self, top: Object, activity: Activity) -> Result<()> {
        (self.chains.read(top, activity)?.into_iter()).for_each(|it| self.add(it));
        Ok(())
    }

    #[inline]
    fn add(&mut self, coroutine: Coroutine) {
        if !self.taken.add(coroutine.address) {
            return;
        }
        let (state, on_os) = match coroutine.activity {
            Activity::Runs { thread, .. } => (State::Runnable, self.reader.place_on(thread)),
            _ if coroutine.is_new => (State::New, None),
            _ => (State::Waiting, None),
        };
        let task = Thread {
            library_task: Some(TaskKind::Coroutine),
            continuation: Some(coroutine.address),
            name: coroutine.name,
            state: Some(state),
            stack: Some(coroutine.stack),
            on_os,
            ..Thread::default()
        };
        let links = Links {
            top: Some(coroutine.top),
            dispatcher: coroutine.dispatcher,
            parent_job: coroutine.parent_job,
            time_limit: coroutine.time_limit,
            ..Links::new(coroutine.activity)
        };
        let index = self.found.add(task, links);
        self.found.of_job.add(coroutine.address, index);
        let Some(rare) = coroutine.rare else { return };
        for scope in rare.scopes.into_iter().filter(|&it| self.taken.add(it)) {
            self.found.of_job.add(scope, index);
        }
        self.adopted.extend(rare.adopter.map(|job| (index, job)));
        self.shielded.extend(rare.is_shielded.then_some(index));
        for lock in rare.held {
            self.found.holders.entry(lock).or_default().push(index);
        }
    }

    fn add_waiting_for_children(&mut self, job: Object) -> Result<()> {
        let parts = &self.reader.parts;
        match &*parts.of(job)? {
            Part::Job(fields) if parts.job_state(job, fields)? == JobState::Completing => self
                .add_at(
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
        deepest.retain(|end, _| !self.taken.has(*end));
        deepest
            .into_values()
            .try_for_each(|point| self.add_at(point, Activity::Ready))
    }

    fn add_without_point(&mut self, job: Object) -> Result<()> {
        let (parts, known) = (&self.reader.parts, self.found.all.len());
        let Part::Job(fields) = &*parts.of(job)? else {
            return Ok(());
        };
        if self.taken.has(job) {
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
            self.add_at(body.map_or(job, |it| it.object()), Activity::Unknown)?;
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
        let (mut known, mut last) = (FxHashMap::default(), None);
        for index in 0..self.found.all.len() {
            let parent = self.found.links[index].parent_job;
            let Some(parent) = parent.or_else(|| self.adopted.get(&(index as u32)).copied()) else {
                continue;
            };
            let above = match last {
                Some((job, above)) if job == parent => above,
                _ => last.insert((parent, self.ancestors(parent, &mut known)?)).1,
            };
            match above.owner {
                Some(owner) => {
                    self.found.parents[index] = self.found.all[owner as usize].continuation
                }
                None => self.found.all[index].container = Some(above.root),
            }
            if above.time_limit.is_some() && !self.shielded.contains(&(index as u32)) {
                let links = &mut self.found.links[index];
                links.time_limit = shorter(links.time_limit, above.time_limit);
            }
        }
        Ok(())
    }
}
