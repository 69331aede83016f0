//! Executors as resources: their busy workers hold them, and the futures of their queued tasks are behind them.

use jweft_classlib::{ObjectRef, Queue};
use jweft_model::{Object, Result, StackId, memo};
use jweft_recognisers::{EXECUTORS, Executor, Room, Waiter};
use jweft_snapshot::{KnownWait, ResourceKind, Supply, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;

/// Workers whose frames are searched for their executor. One is enough for a pool that lists the others.
const WALKS: usize = 5000;

impl<'a> GraphBuilder<'a> {
    /// Each family that a stack works for, with the index of the frame that shows it.
    fn families_of(&self, stack: StackId) -> Vec<(usize, usize)> {
        let (stacks, mut found) = (self.vm.stacks(), Vec::<(usize, usize)>::new());
        for (depth, frame) in stacks.frames(stack).enumerate() {
            let method = stacks.method_of(frame);
            let family = EXECUTORS.iter().position(|it| it.works_in(&method));
            found.extend(
                family
                    .filter(|&it| found.iter().all(|known| known.0 != it))
                    .map(|it| (it, depth)),
            );
        }
        found
    }

    /// The idle waits that frames tell must be known.
    pub fn read_executors(&mut self) -> Result<()> {
        let (mut by_stack, mut listed, mut walks) = (Vec::new(), FxHashSet::default(), 0);
        let (mut executors, mut positions) =
            (Vec::<(ObjectRef, Executor)>::new(), FxHashMap::default());
        for index in 0..self.graph.thread_count() {
            let thread = self.graph.thread(index);
            let (Some(stack), Some(object)) = (thread.stack, thread.object) else {
                continue;
            };
            for &(number, depth) in memo(&mut by_stack, stack.index(), || self.families_of(stack)) {
                if walks > WALKS || !listed.insert((number, object)) {
                    continue;
                }
                walks += 1;
                if walks > WALKS {
                    self.warnings.gap(format!("only {WALKS} workers were traced to their executors, so a hang in another would be missed"));
                }
                let (family, worker) = (
                    EXECUTORS[number],
                    Waiter::beneath(self.vm, self.objects, thread, depth),
                );
                let found = self
                    .reader
                    .forgive("worker", family.executor_of(&worker))?
                    .flatten();
                let Some(found) = found.map(|it| self.objects.at(it.object())) else {
                    continue;
                };
                let position = *positions.entry(found.object()).or_insert(executors.len());
                if position == executors.len() {
                    let mut executor = Executor::default();
                    self.reader
                        .forgive("thread pool", family.read(found, &mut executor))?;
                    listed.extend(executor.workers.iter().map(|&worker| (number, worker)));
                    executors.push((found, executor));
                }
                executors[position].1.workers.push(object);
            }
        }
        for (object, executor) in executors {
            self.attempt("an executor is missing", |it| {
                it.add_executor(object, executor)
            })?;
        }
        Ok(())
    }

    /// Whether a pool's worker runs a task that accepts or selects, and so is not free for another.
    fn listens_in_a_task(&self, worker: usize) -> bool {
        let stack = self.graph.thread(worker).stack;
        stack.and_then(|it| KnownWait::of_waiting(self.vm.stacks(), it)) == Some(KnownWait::Clients)
            && self.is_in(worker, |it| &*it.name == "runWorker")
            && !self.is_in(worker, |it| it.class.starts_with("io.netty."))
    }

    fn add_executor(&mut self, object: ObjectRef, mut executor: Executor<'a>) -> Result<()> {
        let (index, _) = self.resource(object.object(), ResourceKind::Executor)?;
        executor.workers.sort_unstable();
        executor.workers.dedup();
        // A worker that the listing lacks is starting or has ended.
        let workers = executor
            .workers
            .iter()
            .filter_map(|&worker| self.threads.get(worker));
        let mut busy = Vec::from_iter(workers.filter(|&it| {
            self.graph.is_alive(it) && (!self.graph.is_idle(it) || self.listens_in_a_task(it))
        }));
        busy.sort_by_key(|&it| self.graph.thread(it).id);
        let supply = match executor.room {
            _ if busy.len() < executor.workers.len() => Supply::Free,
            _ if executor.is_full_when_all_work && executor.capacity == Some(busy.len()) => {
                Supply::AnyHolder
            }
            Room::Spare => Supply::Free,
            Room::MayGrow => Supply::LikelyHolder,
            Room::Full => Supply::AnyHolder,
        };
        // Tasks that wait for their time count as queued if no worker will be back for them soon.
        let all_wait = supply != Supply::Free
            && busy
                .iter()
                .all(|&it| !matches!(self.graph.waits[it], Wait::None | Wait::Outside));
        let mut queued = executor.next.len();
        for &queue in executor
            .queues
            .iter()
            .chain(executor.timed.iter().filter(|_| all_wait))
        {
            queued += match Queue(queue).len()? {
                Some(count) => count,
                None => Queue(queue).contents()?.elements.len(),
            };
        }
        for &queue in executor.queues.iter().chain(&executor.timed) {
            self.task_queues.push((queue, index));
            // A thread that waits for room in the queue waits for the workers.
            if let Some(&room) = self
                .resources
                .get(&(queue.object(), ResourceKind::Queue, true))
            {
                self.put_behind(room as usize, index, Supply::LikelyHolder);
            }
        }
        let resource = &mut self.graph.resources[index];
        let facts = resource.facts_mut();
        (facts.name, facts.capacity) = (executor.name, executor.capacity);
        (facts.in_use, facts.queued) = (Some(busy.len()), Some(queued));
        (resource.supply, resource.holders) = (supply, busy);
        Ok(())
    }

    /// Makes a resource wait for an executor. Of several executors, one that has room is kept.
    pub fn put_behind(&mut self, index: usize, executor: usize, supply: Supply) {
        let has_room = |it: usize| self.graph.resources[it].supply == Supply::Free;
        if self.takes_guesses(index) && !self.graph.resources[index].behind.is_some_and(has_room) {
            let resource = &mut self.graph.resources[index];
            (resource.behind, resource.supply) = (Some(executor), supply);
        }
    }

    /// An executor that has room explains nothing, so the wait stays one that is not understood.
    pub fn put_behind_if_busy(&mut self, index: usize, executor: Object) {
        let executor = self.known_resource(executor, ResourceKind::Executor);
        if let Some(executor) =
            executor.filter(|&it| self.graph.resources[it].supply != Supply::Free)
        {
            self.put_behind(index, executor, Supply::LikelyHolder);
        }
    }

    /// Makes the end of an executor depend on its busy workers.
    pub fn await_workers(&mut self, index: usize, executor: Object) {
        let executor = self.known_resource(executor, ResourceKind::Executor);
        let busy = executor
            .map(|it| self.graph.resources[it].holders.clone())
            .unwrap_or_default();
        if !busy.is_empty() {
            self.await_ends(index, Supply::AllHolders, &busy);
        }
    }
}
