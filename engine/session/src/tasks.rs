//! Continuations that belong to no virtual thread, such as generators.

use jweft_analysis::{Filter, report_incomplete};
use jweft_classlib::ObjectRef;
use jweft_model::{Object, Reach, Result, State, Thread};
use jweft_snapshot::{Task, Tasks};

use crate::Session;

/// The first `limit` that pass the filters. No list holds them, so only a search of the heap finds any.
pub(crate) fn read(session: &Session, filter: &Filter, limit: Option<usize>) -> Result<Tasks> {
    let (vm, warnings, mut tasks) = (session.vm(), session.warnings(), Tasks::default());
    if filter.reach() != Reach::Heap {
        return Ok(tasks);
    }
    let all = warnings.survive(
        "continuations that are no threads are missing",
        vm.bare_continuations(),
    )?;
    for mut continuation in all.into_iter().flatten() {
        if continuation.state == Some(State::Terminated) && !filter.wants_ended() {
            continue;
        }
        let is_shown = tasks.shown.len() < limit.unwrap_or(usize::MAX);
        if is_shown || filter.reads_stacks() {
            session.trace(&mut continuation)?;
        }
        if filter.matches(&continuation, vm.stacks()) {
            tasks.count += 1;
            if is_shown {
                let parent = parent_of(session, &continuation)?;
                tasks.shown.push(Task {
                    continuation,
                    parent,
                });
            }
        }
    }
    report_incomplete(
        tasks.shown.iter().map(|it| &it.continuation),
        vm.stacks(),
        warnings,
    );
    Ok(tasks)
}

/// The continuation that a bare one runs inside.
pub(crate) fn parent_of(session: &Session, task: &Thread) -> Result<Option<Object>> {
    let Some(continuation) = task.continuation.filter(|_| task.is_bare_continuation()) else {
        return Ok(None);
    };
    let parent = session.objects().at(continuation).get("parent");
    let parent = session
        .warnings()
        .survive("a continuation's parent is missing", parent)?;
    Ok(parent.flatten().map(ObjectRef::object))
}
