//! What the Python API asks of hangs, and of the tasks that have no thread.

use std::collections::HashMap;

use jweft_commands::{Cause, Failure, Verdict, read_tasks};
use jweft_model::{Object, TaskKind, Value, frames};
use jweft_session::FullStack;
use jweft_target::Address;
use pyo3::prelude::*;

use super::{Frame, Held, frame, frames_of, options, read};
use crate::stop::Stop;

/// Its kind, whether it is proven, its explanation, and the ids of the threads and the addresses of the tasks to blame,
/// each before those held up.
type Finding = (
    &'static str,
    bool,
    String,
    Vec<i64>,
    Vec<i64>,
    Vec<u64>,
    Vec<u64>,
);
/// Its kind, object, name and peer, and its holders and its waiters: the threads, and then the tasks.
type Resource = (
    &'static str,
    Option<Held>,
    Option<String>,
    Option<String>,
    Vec<i64>,
    Vec<i64>,
    Vec<u64>,
    Vec<u64>,
);
/// Its kind, address, name, state and parent, and the number of its stack.
type Task = (
    Option<&'static str>,
    Option<u64>,
    String,
    Option<&'static str>,
    Option<u64>,
    usize,
);
/// Its frames, and why some are missing.
type Stack = (Vec<Frame>, Option<String>);

fn address(object: Object) -> u64 {
    object.address().0
}

fn tasks_among(verdict: &Verdict, threads: &[usize]) -> Vec<u64> {
    verdict.tasks(threads).map(address).collect()
}

fn causes(stop: &Stop, of: fn(&Verdict) -> Vec<Cause>) -> PyResult<Vec<Finding>> {
    stop.ask(|session| {
        let verdict = Verdict::read(session)?;
        let plain = |it: Cause| {
            let [threads, stuck] = [&it.threads, &it.behind].map(|it| verdict.ids(it));
            let [tasks, stuck_tasks] =
                [&it.threads, &it.behind].map(|it| tasks_among(&verdict, it));
            (
                it.kind,
                it.proven,
                it.explanation,
                threads,
                stuck,
                tasks,
                stuck_tasks,
            )
        };
        Ok(of(&verdict).into_iter().map(plain).collect())
    })
}

#[pyfunction]
pub fn findings(stop: &Stop) -> PyResult<Vec<Finding>> {
    causes(stop, Verdict::findings)
}

#[pyfunction]
pub fn bottlenecks(stop: &Stop) -> PyResult<Vec<Finding>> {
    causes(stop, Verdict::bottlenecks)
}

#[pyfunction]
pub fn resources(stop: &Stop) -> PyResult<Vec<Resource>> {
    stop.ask(|session| {
        let (verdict, mut all) = (Verdict::read(session)?, Vec::new());
        let is_busy = |&thread: &usize| !verdict.graph.is_idle(thread);
        for it in (verdict.graph.resources.iter()).filter(|it| it.waiters.iter().any(is_busy)) {
            let facts = it.facts();
            all.push((
                it.kind.name(),
                read(session, Value::Reference(it.key.object()))?,
                facts.name.clone().or(facts.field.clone()),
                facts.peer.clone(),
                verdict.ids(&it.holders),
                verdict.ids(&it.waiters),
                tasks_among(&verdict, &it.holders),
                tasks_among(&verdict, &it.waiters),
            ));
        }
        Ok(all)
    })
}

/// The tasks, and their distinct stacks without slots.
#[pyfunction]
pub fn tasks(stop: &Stop) -> PyResult<(Vec<Task>, Vec<Stack>)> {
    stop.ask(|session| {
        let (tasks, stacks) = (read_tasks(session)?, session.vm().stacks());
        let (mut all, mut distinct, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for (task, parent) in tasks.all.iter().zip(&tasks.parents) {
            let number = *numbers.entry(task.stack).or_insert_with(|| {
                let shown = task
                    .stack
                    .into_iter()
                    .flat_map(|it| frames::shown(stacks, it, false));
                let error = task
                    .stack
                    .and_then(|it| stacks.end(it).error().map(String::from));
                distinct.push((
                    shown.map(|it| frame(stacks, it, Vec::new())).collect(),
                    error,
                ));
                distinct.len() - 1
            });
            all.push((
                task.task_kind().map(TaskKind::name),
                task.continuation.map(address),
                task.name.clone().into(),
                task.state_name(),
                parent.map(address),
                number,
            ));
        }
        Ok((all, distinct))
    })
}

/// A task's frames with their slots.
#[pyfunction]
pub fn task_slots(stop: &Stop, address: u64) -> PyResult<Stack> {
    stop.ask(|session| {
        let (address, options) = (Address(address), options(false, true));
        let stack = match session.task_stack(address, options)? {
            Some(stack) => stack,
            None => FullStack::read(session, session.vm().thread_at(address)?, options)?,
        };
        Ok::<_, Failure>(frames_of(session, stack))
    })
}
