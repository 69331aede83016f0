//! Threads with the same state and the same frames.

use std::cmp::Reverse;

use jweft_model::{End, FrameId, StackId, Stacks, State, frames, memo};
use jweft_snapshot::{Awaited, AwaitedColumn};
use rustc_hash::FxHashMap;

use crate::selection::Selection;

/// How many of a group's threads are named.
const SAMPLES: usize = 5;

/// Threads with the same state and the same frames.
#[allow(missing_docs, reason = "the counts are those of the `group` record")]
pub struct Group {
    pub count: usize,
    pub mounted: usize,
    pub pinned: usize,
    pub state: Option<State>,
    /// Equal for groups with equal frames.
    pub stack_id: usize,
    pub stack_bytes: u64,
    /// The first thread's. The others may run the same lines interpreted or compiled.
    pub stack: Option<StackId>,
    /// Positions in the selection.
    pub samples: Vec<usize>,
    /// What its threads wait for, as far as that was read, each with a count. The most common comes first.
    pub awaited: Vec<(Awaited, usize)>,
}

/// The groups of a selection, largest first.
pub fn groups(selection: &Selection, awaited: &AwaitedColumn) -> Vec<Group> {
    let mut waits = FxHashMap::<(u32, &Awaited), (usize, usize)>::default();
    let mut shapes = Shapes::default();
    // The group of each pair of stack and state.
    let mut known = Vec::new();
    let mut positions = FxHashMap::default();
    let mut groups = Vec::new();
    for (position, thread) in selection.iter().enumerate() {
        let stack = thread.stack.map_or(0, |stack| stack.index() + 1);
        let slot =
            stack * (State::ALL.len() + 1) + thread.state.map_or(0, |state| state as usize + 1);
        let &at = memo(&mut known, slot, || {
            let shape = thread
                .stack
                .map(|stack| shapes.of(selection.stacks, stack, selection.hidden));
            *positions.entry((thread.state, shape)).or_insert_with(|| {
                groups.push(Group {
                    count: 0,
                    mounted: 0,
                    pinned: 0,
                    state: thread.state,
                    stack_id: shape.map_or(0, |shape| shape.index() + 1),
                    stack_bytes: 0,
                    stack: thread.stack,
                    samples: Vec::new(),
                    awaited: Vec::new(),
                });
                groups.len() as u32 - 1
            })
        });
        let group = &mut groups[at as usize];
        group.count += 1;
        if let Some(awaited) = awaited.get(selection.index(position)) {
            waits.entry((at, awaited)).or_insert((0, position)).0 += 1;
        }
        group.mounted += usize::from(thread.is_mounted());
        group.pinned += usize::from(thread.pin().is_some());
        group.stack_bytes = group.stack_bytes.saturating_add(thread.stack_bytes);
        if group.samples.len() < SAMPLES {
            group.samples.push(position);
        }
    }
    let mut waits = Vec::from_iter(waits);
    waits.sort_by_key(|&(_, (count, first))| (Reverse(count), first));
    for ((at, awaited), (count, _)) in waits {
        groups[at as usize].awaited.push((awaited.clone(), count));
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// Stacks as they read: without how each frame is run, which overload it is, or why frames are missing.
#[derive(Default)]
pub struct Shapes {
    interned: Stacks,
    by_frame: Vec<Option<FrameId>>,
}

impl Shapes {
    /// An id that is equal for stacks that read alike.
    pub fn of(&mut self, stacks: &Stacks, stack: StackId, hidden: bool) -> StackId {
        let lines: Vec<_> = frames::shown(stacks, stack, hidden)
            .map(|frame| {
                *memo(&mut self.by_frame, frame.index(), || {
                    self.interned
                        .intern_stub(&frames::marked_text(stacks, frame))
                })
            })
            .collect();
        let end = stacks
            .end(stack)
            .error()
            .map_or(End::Bottom, |_| End::Broken("".into()));
        self.interned.intern(&lines, end)
    }
}
