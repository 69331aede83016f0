//! The tree of thread containers, and which of them each thread was started in.

use jweft_model::{Object, Result, State, Thread};
use jweft_snapshot::{Container, ContainerKind, Containers};
use rustc_hash::FxHashMap;

use crate::Session;
use crate::thread_locks::Identities;

pub(crate) fn read(session: &Session, threads: &[Thread]) -> Result<Containers> {
    let warnings = session.warnings();
    let all = warnings.survive(
        "the thread containers are missing",
        read_tree(session, threads),
    )?;
    let all = all
        .filter(|all| !all.is_empty())
        .unwrap_or_else(|| vec![Container::root()]);
    let indexes: FxHashMap<Option<Object>, u32> = all.iter().map(|it| it.object).zip(0..).collect();
    let mut of_thread = vec![0; threads.len()];
    for (thread, index) in threads.iter().zip(&mut of_thread).filter(|_| all.len() > 1) {
        let container = match (thread.container, thread.object) {
            (None, Some(object)) => session.library().container_of(session.vm().heap(), object),
            (known, _) => Ok(known),
        };
        let container = warnings.survive("a thread is shown outside its container", container)?;
        *index = indexes.get(&container.flatten()).copied().unwrap_or(0);
    }
    Ok(Containers { all, of_thread })
}

fn read_tree(session: &Session, threads: &[Thread]) -> Result<Vec<Container>> {
    let (heap, library, mut identities) = (
        session.vm().heap(),
        session.library(),
        Identities::default(),
    );
    let objects = Vec::from_iter(threads.iter().filter_map(|thread| thread.object));
    let alive = threads
        .iter()
        .filter(|it| it.state != Some(State::Terminated));
    let mut known = Vec::from_iter(alive.filter_map(|thread| thread.container));
    known.dedup();
    let convert = |found: jweft_classlib::Container| {
        let identity = match &found.name {
            Some(name) if found.parent.is_none() || name.contains('@') => name.clone(),
            Some(name) => format!("{name}/{}", identities.read(heap, found.object)?),
            None => identities.read(heap, found.object)?.to_string(),
        };
        Ok(Container {
            kind: ContainerKind::of(&found.class, found.parent.is_some(), found.owner.is_some()),
            identity,
            name: found.name,
            object: Some(found.object),
            parent: found.parent,
            registration: (found
                .registration
                .map(|it| heap.identity_hash(it))
                .transpose()?)
            .flatten(),
            owner: found
                .owner
                .map(|it| library.thread_id(heap, it))
                .transpose()?,
        })
    };
    library
        .containers(heap, &objects, &known)?
        .into_iter()
        .map(convert)
        .collect()
}
