//! Threads with the same state and the same frames.

use std::cmp::Reverse;

use jweft_model::{End, FrameId, StackId, Stacks, State, frames, memo};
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
}

/// The groups of a selection, largest first.
pub fn groups(selection: &Selection) -> Vec<Group> {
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
            let shape = thread.stack.map(|stack| shapes.of(selection, stack));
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
                });
                groups.len() as u32 - 1
            })
        });
        let group = &mut groups[at as usize];
        group.count += 1;
        group.mounted += usize::from(thread.is_mounted());
        group.pinned += usize::from(thread.pin().is_some());
        group.stack_bytes = group.stack_bytes.saturating_add(thread.stack_bytes);
        if group.samples.len() < SAMPLES {
            group.samples.push(position);
        }
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// Stacks as they read: without how each frame is run, which overload it is, or why frames are missing.
#[derive(Default)]
struct Shapes {
    interned: Stacks,
    by_frame: Vec<Option<FrameId>>,
}

impl Shapes {
    fn of(&mut self, selection: &Selection, stack: StackId) -> StackId {
        let stacks = selection.stacks;
        let lines: Vec<_> = frames::shown(stacks, stack, selection.hidden)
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
