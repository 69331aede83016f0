//! The tasks that would free a sought resource, once they run.

use std::rc::Rc;

use jweft_classlib::ObjectRef;
use jweft_model::{Result, VmState, frames};
use jweft_snapshot::{ResourceKind, Supply};

use super::{MOST_SEARCHES, Search, is_task};
use crate::waits::GraphBuilder;
use crate::waits::code_index::{Act, Body, Receiver};
use crate::waits::queued_tasks::QueuedTasks;
use crate::waits::verbs::Verb;

/// How far, and through how many objects, a search goes from a task.
const FROM_TASK: (usize, usize) = (5, 100);

/// Whether a class is a lambda's or an anonymous one, each of whose methods is there to be called back.
fn is_callback(class: &str) -> bool {
    let own = class.rsplit_once('$').map(|it| it.1);
    own.is_some_and(|it| it.starts_with("Lambda") || it.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether the instances of a class are apt to carry the task or the listeners that they run.
fn is_wrapper(class: &str) -> bool {
    let words = [
        "Task", "Future", "Promise", "Runnable", "Callable", "Listener", "Job", "Command",
    ];
    is_callback(class) || words.iter().any(|it| class.contains(it))
}

impl Search<'_, '_> {
    /// Whether code would wait where the waiters do before it signals them, as the next borrower from a pool would.
    fn waits_first(&self, body: &Body, signal: &Act) -> bool {
        let mut on_it = body.acts.iter().map(|it| &it.1);
        let first = on_it.find(|it| (it.family, &it.receiver) == (signal.family, &signal.receiver));
        first.is_some_and(|first| {
            first.verb == Verb::Take && self.waits_in.values().any(|&it| it == first.origin)
        })
    }
}

impl<'a> GraphBuilder<'a> {
    /// The sought resources that a task would free.
    pub(super) fn freed_by_task(
        &self,
        search: &mut Search<'_, 'a>,
        task: ObjectRef<'a>,
    ) -> Result<Vec<usize>> {
        let is_executor = |it| self.known_resource(it, ResourceKind::Executor).is_some();
        let around = self.objects.near([task], FROM_TASK, is_executor)?;
        let (near, mut freed) = (Vec::from_iter(around.objects()), Vec::new());
        // Whether each object is the task, or is wrapped by it. Code beyond is that of objects which all tasks share.
        let mut leads_on = Vec::<bool>::new();
        for neighbour in &around.found {
            let (object, name) = (neighbour.object, neighbour.object.class_name()?);
            let is_part = neighbour.from.as_ref().is_none_or(|from| leads_on[from.0]);
            leads_on.push(is_part && (neighbour.from.is_none() || is_wrapper(&name)));
            if !is_part {
                continue;
            }
            let class = object.class()?;
            if !search.tasks.contains_key(&class) {
                let is_callback = is_callback(&name);
                let bodies = if name.starts_with('[') {
                    Vec::new()
                } else {
                    search.code.bodies_of(class)?
                };
                let run = |body: &&Rc<Body>| {
                    is_callback && &*body.code.name != "<init>"
                        || is_task(&body.code.name) && !body.code.name.starts_with("lambda$")
                };
                let acts = bodies
                    .iter()
                    .filter(run)
                    .flat_map(|body| body.net_acts().filter(|act| !search.waits_first(body, act)));
                let acts = acts.filter(|act| search.may_be_sought(act)).cloned();
                let statics = bodies.iter().filter(run).flat_map(|body| &body.statics);
                let known = (acts.collect(), statics.copied().collect());
                search.tasks.insert(class, known);
            }
            let (acts, statics) = &search.tasks[&class];
            for act in acts {
                freed.extend(search.freed(act, &near)?);
                if matches!(act.receiver, Receiver::Field(_)) {
                    let statics = statics.iter().map(|&it| self.objects.at(it));
                    let around = self.objects.near(statics, (1, FROM_TASK.1), |_| false)?;
                    freed.extend(search.freed(act, &Vec::from_iter(around.objects()))?);
                }
            }
        }
        Ok(freed)
    }

    pub(super) fn search_tasks(
        &mut self,
        search: &mut Search<'_, 'a>,
        queued: &QueuedTasks<'a>,
    ) -> Result<()> {
        let is_starting = |&it: &usize| {
            let (thread, stacks) = (self.graph.thread(it), self.vm.stacks());
            // Until its first frame of its own, a thread is its task.
            let may_be_new = thread.vm_state == Some(VmState::Started)
                || thread.on_os.is_some() && self.graph.waits[it] == jweft_snapshot::Wait::None;
            may_be_new
                && thread.carries().is_none()
                && thread.stack.is_some_and(|it| {
                    stacks
                        .frames(it)
                        .all(|it| frames::is_jdk(&stacks.method_of(it).class))
                })
        };
        let starting = Vec::from_iter((0..self.graph.thread_count()).filter(is_starting));
        if starting.len() + queued.tasks.len() > 2 * MOST_SEARCHES {
            search.unsure.extend(search.needs.iter().map(|it| it.0));
        }
        for thread in starting.into_iter().take(MOST_SEARCHES) {
            if let Some(task) = self.objects.task_of(self.graph.thread(thread))? {
                for resource in self.freed_by_task(search, task)? {
                    self.add_likely_holder(resource, thread);
                }
            }
        }
        for &(task, executor) in queued.tasks.iter().take(2 * MOST_SEARCHES) {
            for resource in self.freed_by_task(search, task)? {
                self.put_behind(resource, executor, Supply::LikelyHolder);
            }
        }
        let delayed = self.read_delayed_tasks(MOST_SEARCHES);
        let Some((pool, delayed)) = self.reader.forgive("ForkJoinPool", delayed)?.flatten() else {
            return Ok(());
        };
        for task in delayed {
            for resource in self.freed_by_task(search, task)? {
                let (executor, has_no_workers) = self.resource(pool, ResourceKind::Executor)?;
                if has_no_workers {
                    self.graph.resources[executor].supply = Supply::Free;
                }
                self.put_behind(resource, executor, Supply::LikelyHolder);
            }
        }
        Ok(())
    }
}
