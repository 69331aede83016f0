//! Continuations that belong to no virtual thread, such as generators.

use std::rc::Rc;

use jweft_analysis::Filter;
use jweft_classlib::ObjectRef;
use jweft_model::{Object, Reach, Result, Thread};
use jweft_snapshot::Tasks;

use crate::Session;

/// No list holds them, so only a search of the heap finds any.
pub(crate) fn read(session: &Session, filter: &Filter) -> Result<Tasks> {
    let (vm, warnings) = (session.vm(), session.warnings());
    if filter.reach() != Reach::Heap && !filter.lists_tasks() {
        return Ok(Tasks::default());
    }
    let missing = "continuations that are no threads are missing";
    let mut all = (warnings.survive(missing, vm.bare_continuations())?).unwrap_or_default();
    all.iter_mut().try_for_each(|it| session.trace(it))?;
    Ok(Tasks {
        parents: all
            .iter()
            .map(|it| parent_of(session, it))
            .collect::<Result<_>>()?,
        all: Rc::new(all),
        ..Tasks::default()
    })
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
