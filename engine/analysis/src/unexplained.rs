//! The waits that were not understood: nothing was found that would end them, and they are no idleness.

use std::cmp::Reverse;

use jweft_model::StackId;
use jweft_snapshot::{Action, Key, Resource, ResourceKind, Wait, WaitGraph};
use rustc_hash::FxHashMap;

/// Whether it says nothing about a hang that threads wait for this. A full pool or queue speaks for itself.
pub fn is_unexplained(resource: &Resource) -> bool {
    let is_signal = match resource.kind {
        ResourceKind::Queue => resource.facts().action != Some(Action::Put),
        ResourceKind::Join => resource.is_of_coroutines(),
        kind => matches!(
            kind,
            ResourceKind::Notification
                | ResourceKind::Condition
                | ResourceKind::Latch
                | ResourceKind::Barrier
                | ResourceKind::Future
                | ResourceKind::Subtasks
                | ResourceKind::Park
        ),
    };
    is_signal && resource.is_open() && resource.taker().is_none()
}

/// The threads with such a wait, of those that no finding has told of. Each group waits for one thing or has one stack,
/// and has its oldest first.
pub fn unexplained(graph: &WaitGraph, is_told: &[bool]) -> Vec<Vec<usize>> {
    let (mut groups, mut positions) = (
        Vec::<Vec<usize>>::new(),
        FxHashMap::<Result<usize, Option<StackId>>, usize>::default(),
    );
    let mut last = None;
    for thread in (0..graph.thread_count()).filter(|&it| !is_told[it]) {
        let stack = graph.thread(thread).stack;
        let is_unexplained = match graph.waits[thread] {
            Wait::Unknown => true,
            Wait::Outside => {
                !graph.pollers.is_empty() && stack.is_some_and(|it| graph.pollers.contains(&it))
            }
            Wait::On(edge) => is_unexplained(&graph.resources[edge.resource]),
            Wait::None | Wait::Idle(_) => false,
        };
        if is_unexplained {
            let shared = graph.edge(thread).map(|edge| edge.resource);
            let likeness = shared
                .filter(|&it| {
                    graph.resources[it].waiters.len() > 1 && graph.resources[it].key != Key::Unnamed
                })
                .ok_or(stack);
            let position = match last {
                Some((known, position)) if known == likeness => position,
                _ => *positions.entry(likeness).or_insert(groups.len()),
            };
            last = Some((likeness, position));
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            let group = &mut groups[position];
            group.push(thread);
            if graph.thread(thread).id < graph.thread(group[0]).id {
                let newest = group.len() - 1;
                group.swap(0, newest);
            }
        }
    }
    groups.sort_by_key(|group| (Reverse(group.len()), graph.thread(group[0]).id));
    groups
}
