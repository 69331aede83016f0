//! The futures that the JDK's own tasks complete, whether they run or are still queued.

use jweft_classlib::{CompletableFuture, ObjectRef, Queue};
use jweft_model::{Method, Object, Result, StackId, memo};
use jweft_snapshot::{Remark, ResourceKind, Supply};

use super::GraphBuilder;

const FUTURE_TASK: &str = "java.util.concurrent.FutureTask";
const FORK_JOIN_POOL: &str = "java.util.concurrent.ForkJoinPool";
const FORK_JOIN_TASK: &str = "java.util.concurrent.ForkJoinTask";
/// Threads whose frames are searched for the tasks that they run.
const WALKS: usize = 4096;
/// The most tasks that are read of all queues together.
const MOST_TASKS: usize = 500_000;
/// The most parents of a `CountedCompleter`.
const COMPLETERS: usize = 64;

/// The tasks in executors' queues.
#[derive(Default)]
pub struct QueuedTasks<'a> {
    /// Each with its executor.
    pub tasks: Vec<(ObjectRef<'a>, usize)>,
    /// Whether some are missing.
    pub is_cut: bool,
}

fn runs_task(method: &Method) -> bool {
    CompletableFuture::is_task(&method.class)
        || method.is(FORK_JOIN_TASK, "doExec")
        || method.is(FUTURE_TASK, "run")
}

impl<'a> GraphBuilder<'a> {
    /// Reads the queues of the executors that have no room or, if `all`, of every one.
    pub fn read_queued_tasks(&self, all: bool) -> Result<QueuedTasks<'a>> {
        let mut queued = QueuedTasks::default();
        for &(queue, executor) in &self.task_queues {
            if !all && self.graph.resources[executor].supply == Supply::Free {
                continue;
            }
            if queued.tasks.len() >= MOST_TASKS {
                queued.is_cut = true;
                break;
            }
            let contents = Queue(queue).contents()?;
            if let Some(damage) = &contents.damage {
                self.warnings
                    .gap(format!("some of an executor's tasks are missing: {damage}"));
            }
            queued.is_cut |= contents.is_cut || contents.damage.is_some();
            queued
                .tasks
                .extend(contents.elements.into_iter().map(|task| (task, executor)));
        }
        Ok(queued)
    }

    /// The common pool, and up to `most` tasks that wait for their time there, as those of `delayedExecutor` do from
    /// JDK 25 on. Only a variable of the pool's timer thread has them.
    pub fn read_delayed_tasks(&self, most: usize) -> Result<Option<(Object, Vec<ObjectRef<'a>>)>> {
        let Some(pool) = (self.objects).static_object(FORK_JOIN_POOL, "common")? else {
            return Ok(None);
        };
        let timer = pool.get("delayScheduler")?;
        let Some(timer) = timer.and_then(|it| self.threads.get(it.object())) else {
            return Ok(None);
        };
        for object in self.objects_in(timer, 0..usize::MAX)? {
            if object.class_name()?.ends_with("$ScheduledForkJoinTask;") {
                let tasks = object.elements()?.take(most).filter_map(Result::transpose);
                return Ok(Some((pool.object(), tasks.collect::<Result<_>>()?)));
            }
        }
        Ok(None)
    }

    /// The resources that a task is known to free as it ends.
    pub fn completed_by(&self, task: ObjectRef<'a>) -> Result<Vec<usize>> {
        let (mut futures, mut stages, class) = (Vec::new(), Vec::new(), task.class_name()?);
        let mut found = Vec::new();
        if class.starts_with("java.util.concurrent.ExecutorCompletionService$") {
            futures.extend(task.get("task")?.map(ObjectRef::object));
            let queue = task.get("completionQueue")?;
            found
                .extend(queue.and_then(|it| self.known_resource(it.object(), ResourceKind::Queue)));
        }
        if CompletableFuture::is_task(&class) {
            stages.extend(task.get("dep")?.map(CompletableFuture));
        }
        futures.push(task.object());
        for parent in task
            .get("completer")?
            .into_iter()
            .flat_map(|it| it.list("completer"))
            .take(COMPLETERS)
        {
            futures.push(parent?.object());
        }
        futures.extend(CompletableFuture::with_later_stages(stages)?);
        found.extend(
            futures
                .into_iter()
                .filter_map(|it| self.known_resource(it, ResourceKind::Future)),
        );
        Ok(found)
    }

    pub fn link_queued_tasks(&mut self, queued: &QueuedTasks<'a>) -> Result<()> {
        for &(task, executor) in &queued.tasks {
            for index in self.completed_by(task)? {
                // Any thread may complete another kind of future, but only its own `run` completes one of the JDK's tasks.
                let class = &self.graph.resources[index].class;
                let is_sure = &**class == FUTURE_TASK || class.ends_with("$ScheduledFutureTask");
                self.put_behind(
                    index,
                    executor,
                    if is_sure {
                        Supply::AllHolders
                    } else {
                        Supply::LikelyHolder
                    },
                );
            }
        }
        let is_lost = |it: &&mut jweft_snapshot::Resource| {
            it.supply == Supply::Signal && &*it.class == FUTURE_TASK
        };
        for lost in self
            .graph
            .resources
            .iter_mut()
            .filter(is_lost)
            .take(if queued.is_cut { 0 } else { WALKS })
        {
            lost.facts_mut().remark = Some(Remark::NeverQueued);
        }
        Ok(())
    }

    /// The indexes of the frames that run a task.
    fn task_frames(&self, stack: StackId) -> Vec<usize> {
        let stacks = self.vm.stacks();
        let frames = stacks.frames(stack).enumerate();
        frames
            .filter(|&(_, frame)| runs_task(&stacks.method_of(frame)))
            .map(|(depth, _)| depth)
            .take(COMPLETERS)
            .collect()
    }

    /// Any thread may complete a future, so the one that computes it is only the likely one.
    pub fn link_running_tasks(&mut self) -> Result<()> {
        let (mut by_stack, mut runners) = (Vec::new(), Vec::new());
        for index in 0..self.graph.thread_count() {
            let thread = self.graph.thread(index);
            let stack = thread.stack.filter(|_| thread.carries().is_none());
            if let Some(stack) = stack
                .filter(|&it| !memo(&mut by_stack, it.index(), || self.task_frames(it)).is_empty())
            {
                runners.push((index, stack));
            }
        }
        // A pool's workers come first, and then the threads that could be in a cycle.
        runners.sort_by_key(|&(index, _)| {
            (
                self.graph.thread(index).is_virtual,
                self.graph.edge(index).is_none(),
            )
        });
        if runners.len() > WALKS {
            self.warnings.note(format!(
                "only {WALKS} running tasks were traced to their futures, so a cycle through another would be missed"
            ));
        }
        for (index, stack) in runners.into_iter().take(WALKS) {
            for &depth in by_stack[stack.index()].iter().flatten() {
                for object in self.objects_in(index, depth..depth + 1)? {
                    let mut freed = Vec::new();
                    if let Some(future) = CompletableFuture::of(object)? {
                        let stages =
                            CompletableFuture::with_later_stages(vec![future])?.into_iter();
                        freed.extend(
                            stages.filter_map(|it| self.known_resource(it, ResourceKind::Future)),
                        );
                    } else if object.is_any_of(&[FORK_JOIN_TASK, FUTURE_TASK])? {
                        freed = self.completed_by(object)?;
                    }
                    freed
                        .into_iter()
                        .for_each(|resource| self.add_likely_holder(resource, index));
                }
            }
        }
        Ok(())
    }
}
