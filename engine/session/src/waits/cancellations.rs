//! The coroutines that somebody may yet cancel. Their waits end although nothing signals them.
//!
//! To cancel a coroutine takes a way to its job or an ancestor's, perhaps through a scope or a collection, and code that
//! cancels. The way begins in a variable of somebody who is not stuck, or in a field that is alive without the stuck.

use jweft_model::{Kind, Object, Result, TaskKind, frames, memo, searches};
use jweft_recognisers::kotlin::Part;
use jweft_snapshot::{Edge, Supply, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;
use super::cancelling_code::{FieldSearch, Kept, is_scope, will_cancel};
use super::code_index::{CodeIndex, MethodKey};
use super::tasks::TaskNodes;

/// Resources, each with the threads and tasks that wait for it without a time limit.
pub type Waiters = std::collections::BTreeMap<usize, Vec<usize>>;

/// For each object, those that whoever cancels it may cancel too: a job's children, or what a container has.
type Ways = FxHashMap<Object, Vec<Object>>;

/// The jobs of some tasks and of their ancestors, each with its children among those.
fn family(tasks: TaskNodes, waiters: impl Iterator<Item = usize>) -> Result<Ways> {
    let (found, parts) = (tasks.found, &tasks.reader.parts);
    let mut pending = Vec::from_iter(waiters.filter_map(|it| found.all[it].continuation));
    let mut ways = Ways::from_iter(pending.iter().map(|&it| (it, Vec::new())));
    while let Some(job) = pending.pop() {
        let mut above = Vec::new();
        if let Part::Job(fields) = &*parts.of(job)? {
            above.extend(parts.parent_job(job, fields)?);
        }
        if let Some(task) = found.of_job.get(&job).map(|&it| it as usize)
            && found.all[task].continuation == Some(job)
        {
            above.extend(found.parents[task].or(found.all[task].container));
            // The scopes in its chain, as far as that is whole.
            if let Some(top) = found.links[task].top {
                _ = tasks.reader.follow(top, |object, part| {
                    above.extend(matches!(part, Part::Job(_)).then_some(object));
                    Ok(true)
                });
            }
        }
        for parent in above {
            pending.extend((!ways.contains_key(&parent)).then_some(parent));
            ways.entry(parent).or_default().push(job);
        }
    }
    Ok(ways)
}

/// Adds to `reached` these objects and all that they lead to.
fn spread(ways: &Ways, mut pending: Vec<Object>, reached: &mut FxHashSet<Object>) {
    while let Some(object) = pending.pop() {
        if let Some(next) = ways.get(&object).filter(|_| reached.insert(object)) {
            pending.extend(next);
        }
    }
}

/// Who may cancel, and who can't.
#[derive(Default)]
struct Cancellers {
    /// The jobs and the variables of those that will go on, and have a cancellation ahead.
    at_hand: Vec<Object>,
    /// The threads and frames of the stuck.
    still: Vec<Object>,
    /// The points of the coroutines that will go on. Only a stuck thread's event loop may lead to them.
    alive: Vec<Object>,
    /// See [`FieldSearch::stuck_at`].
    stuck_at: FxHashMap<MethodKey, u32>,
}

impl<'a> GraphBuilder<'a> {
    /// Those of the waiters that may yet be cancelled, even if nothing ever signals any of these resources. A chain
    /// of futures counts as cancelled with a coroutine that awaits its end. A small core keeps the search under `name`.
    pub fn find_cancelled(
        &mut self,
        tasks: TaskNodes<'a>,
        code: &CodeIndex<'a>,
        orphans: &Waiters,
        name: &str,
    ) -> Result<FxHashSet<usize>> {
        let mut pairs = self.with_coroutines(tasks, orphans);
        if pairs.is_empty() {
            return Ok(FxHashSet::default());
        }
        let may_go_on = self.may_go_on_without(orphans);
        let cancellers = self.cancellers(tasks, code, &may_go_on)?;
        let search = || {
            let waiters = Vec::from_iter(pairs.iter().map(|it| it.1));
            let cancelled = self.cancelled_jobs(tasks, code, &waiters, cancellers)?;
            Ok(cancelled.map(|jobs| Vec::from_iter(jobs.into_iter().map(|it| it.address().0))))
        };
        let name = || format!("who may cancel {name}");
        match searches::searched(self.objects.heap, name, search)?.filter(|_| code.is_whole()) {
            Some(jobs) => {
                let jobs = FxHashSet::from_iter(jobs);
                let job_of = |task: usize| tasks.found.all[task].continuation;
                pairs.retain(|it| job_of(it.1).is_some_and(|it| jobs.contains(&it.address().0)));
            }
            None => self.warnings.note(
                "an orphan may be missed: not all the objects and code that could cancel a coroutine were searched",
            ),
        }
        Ok(pairs.into_iter().map(|it| it.0).collect())
    }

    fn cancellers(
        &self,
        tasks: TaskNodes,
        code: &CodeIndex,
        may_go_on: &[bool],
    ) -> Result<Cancellers> {
        let (mut found, mut by_stack) = (Cancellers::default(), Vec::new());
        // Each stack, and whether anybody who has it may go on.
        let mut stacks = FxHashMap::default();
        for node in 0..self.graph.thread_count() {
            let (thread, task) = (self.graph.thread(node), tasks.task(node));
            let goes_on = may_go_on[task.map_or(node, |it| tasks.node(it))];
            if goes_on {
                (found.alive).extend(task.and_then(|it| tasks.found.links[it].top));
            } else {
                found.still.extend(self.objects_that_wait(tasks, node)?);
            }
            let Some(stack) = thread.stack else { continue };
            *stacks.entry(stack).or_insert(false) |= goes_on;
            if goes_on
                && memo(&mut by_stack, stack.index(), || {
                    will_cancel(code, &tasks.reader.classes, self.vm.stacks(), stack)
                })
                .clone()?
            {
                let variables = self.objects_in(node, 0..usize::MAX)?;
                found.at_hand.extend(variables.iter().map(|it| it.object()));
                found.at_hand.extend(task.and(thread.continuation));
            }
        }
        for (stack, goes_on) in stacks {
            for site in code.sites(stack, usize::MAX)? {
                let method = &site.body.code;
                let key = (site.class, method.name.clone(), method.descriptor.clone());
                let end = found.stuck_at.entry(key).or_default();
                *end = (site.bci.filter(|_| !goes_on)).map_or(u32::MAX, |it| it.max(*end));
            }
        }
        Ok(found)
    }

    /// The jobs that may be cancelled, of these tasks and their ancestors. `None` if that can't be told.
    fn cancelled_jobs(
        &self,
        tasks: TaskNodes,
        code: &CodeIndex,
        waiters: &[usize],
        cancellers: Cancellers,
    ) -> Result<Option<Vec<Object>>> {
        let (heap, parts) = (self.objects.heap, &tasks.reader.parts);
        let mut ways = family(tasks, waiters.iter().copied())?;
        let (mut jobs, mut reached) = (Vec::from_iter(ways.keys().copied()), FxHashSet::default());
        // A variable that has the very job spares the trace.
        spread(&ways, cancellers.at_hand.clone(), &mut reached);
        let mut own = (waiters.iter()).filter_map(|&it| tasks.found.all[it].continuation);
        if own.all(|it| reached.contains(&it)) {
            return Ok(Some(Vec::from_iter(reached)));
        }
        // The library's own links lead from every job to every other, and the application doesn't follow them.
        let mut containers = FxHashMap::default();
        let mut is_container = |object| {
            let class = heap.class_of(object)?;
            if let Some(&known) = containers.get(&class) {
                return Ok(known);
            }
            let name = heap.name_of(class)?;
            let is_it = matches!(*parts.of_class(class)?, Part::Other | Part::Context { .. })
                && (name.starts_with('[')
                    || frames::is_library(&name)
                    || is_scope(self.vm, class)?);
            Ok(*containers.entry(class).or_insert(is_it))
        };
        let who = (&*cancellers.still, &*cancellers.alive);
        let Some(references) = self.session.referrers(&jobs, who, &mut is_container)? else {
            return Ok(None);
        };
        let (mut kept, mut contents, mut positions) =
            (Vec::new(), Vec::new(), FxHashMap::default());
        for (referrer, target) in references {
            if is_container(referrer)? {
                ways.entry(referrer).or_default().push(target);
            }
            for it in self.fields_with(referrer, target)? {
                let key = (it.class, it.field.name.clone());
                let position = *positions.entry(key).or_insert(kept.len());
                kept.extend((position == kept.len()).then_some(it));
                contents.push((position, target));
            }
        }
        let search = FieldSearch {
            vm: self.vm,
            code,
            classes: &tasks.reader.classes,
            stuck_at: cancellers.stuck_at,
        };
        let Some(is_cancelled) = search.run(&kept)? else {
            return Ok(None);
        };
        let in_fields = contents.iter().filter(|it| is_cancelled[it.0]);
        let starts = in_fields.map(|it| it.1).chain(cancellers.at_hand);
        reached.clear();
        spread(&ways, starts.collect(), &mut reached);
        jobs.retain(|it| reached.contains(it));
        Ok(Some(jobs))
    }

    /// The fields that have `target`, if `referrer` is an object of the application's or stands for one of its classes.
    fn fields_with(&self, referrer: Object, target: Object) -> Result<Vec<Kept>> {
        let (heap, mut found) = (self.objects.heap, Vec::new());
        let mut class = heap.class_of(referrer)?;
        let is_static = &*heap.name_of(class)? == "java.lang.Class";
        if is_static {
            class = heap.mirrored(referrer)?.unwrap_or(class);
        }
        if frames::is_library(&heap.name_of(class)?) {
            return Ok(found);
        }
        for (holder, info) in heap.ancestry(class)? {
            let fields = info.fields.iter().filter(|it| it.kind == Kind::Reference);
            for field in fields.filter(|it| it.is_static == is_static) {
                let value = match is_static {
                    true => heap.static_value(holder, field)?,
                    false => heap.value(referrer, field)?,
                };
                if value.object() == Some(target) {
                    let field = field.clone();
                    found.push(Kept { class, field });
                }
            }
        }
        Ok(found)
    }

    /// Pairs each waiter with the tasks whose cancellation makes its wait needless.
    fn with_coroutines(&self, tasks: TaskNodes, orphans: &Waiters) -> Vec<(usize, usize)> {
        let (mut pairs, mut chains) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
        for &node in orphans.values().flatten() {
            let thread = self.graph.thread(node);
            match (thread.library_task, thread.continuation) {
                (Some(TaskKind::Future), Some(last)) => chains.entry(last).or_default().push(node),
                _ => pairs.extend(tasks.task(node).map(|task| (node, task))),
            }
        }
        for node in (tasks.first..self.graph.thread_count()).filter(|_| !chains.is_empty()) {
            if let Some(task) = tasks.task(node)
                && let Some(last) = self.graph.awaited(node).and_then(|it| it.key.object())
            {
                pairs.extend((chains.get(&last).into_iter().flatten()).map(|&it| (it, task)));
            }
        }
        pairs
    }

    /// Whether each thread and task may go on if nothing signals these resources. The graph is left as it was.
    fn may_go_on_without(&mut self, orphans: &Waiters) -> Vec<bool> {
        let (waits, mut supplies) = (self.graph.waits.clone(), Vec::new());
        for (&resource, nodes) in orphans {
            let supply = &mut self.graph.resources[resource].supply;
            supplies.push((resource, std::mem::replace(supply, Supply::Nobody)));
            self.link_untimed(nodes, resource);
        }
        let may_go_on = jweft_analysis::may_go_on(&self.graph);
        self.graph.waits = waits;
        for (resource, supply) in supplies {
            self.graph.resources[resource].supply = supply;
        }
        may_go_on
    }

    /// Has these wait for a resource without a time limit, even those that were taken for idle.
    pub fn link_untimed(&mut self, nodes: &[usize], resource: usize) {
        for &node in nodes {
            self.graph.waits[node] = Wait::On(Edge {
                resource,
                timed: false,
                shared: false,
            });
        }
    }
}
