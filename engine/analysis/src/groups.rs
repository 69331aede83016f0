//! Threads with the same state and the same frames.

use std::cmp::Reverse;

use jweft_model::{End, FrameId, StackId, Stacks, State, frames, memo};
use jweft_snapshot::{Awaited, AwaitedColumn};
use rustc_hash::FxHashMap;

use crate::order::{Rank, rank};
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

/// The threads with one stack and one state. Stacks that differ may read alike, so a group may have several parts.
#[derive(Default)]
struct Part {
    count: usize,
    mounted: usize,
    pinned: usize,
    stack_bytes: u64,
    /// Its first threads in the order of a listing, with their positions.
    first: Vec<(Rank, usize)>,
}

impl Part {
    fn keep_if_first(&mut self, sample: (Rank, usize)) {
        if self
            .first
            .get(SAMPLES - 1)
            .is_none_or(|last| sample < *last)
        {
            let at = self.first.partition_point(|it| *it < sample);
            self.first.insert(at, sample);
            self.first.truncate(SAMPLES);
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.mounted += other.mounted;
        self.pinned += other.pinned;
        self.stack_bytes = self.stack_bytes.saturating_add(other.stack_bytes);
        other.first.iter().for_each(|&it| self.keep_if_first(it));
    }
}

/// The groups of a selection, largest first. The selection's own order doesn't matter.
pub fn groups(selection: &Selection, awaited: &AwaitedColumn) -> Vec<Group> {
    let mut waits = FxHashMap::<(u32, &Awaited), (usize, Rank)>::default();
    let (mut parts, mut known) = (Vec::<Part>::new(), Vec::new());
    for (position, thread) in selection.iter().enumerate() {
        let stack = thread.stack.map_or(0, |stack| stack.index() + 1);
        let slot =
            stack * (State::ALL.len() + 1) + thread.state.map_or(0, |state| state as usize + 1);
        let &at = memo(&mut known, slot, || {
            parts.push(Part::default());
            parts.len() as u32 - 1
        });
        let (part, index) = (&mut parts[at as usize], selection.index(position));
        let rank = rank(thread, index as u32);
        part.count += 1;
        part.mounted += usize::from(thread.is_mounted());
        part.pinned += usize::from(thread.pin().is_some());
        part.stack_bytes = part.stack_bytes.saturating_add(thread.stack_bytes);
        part.keep_if_first((rank, position));
        if let Some(awaited) = awaited.get(index) {
            let (count, first) = waits.entry((at, awaited)).or_insert((0, rank));
            (*count, *first) = (*count + 1, rank.min(*first));
        }
    }
    let (mut groups, group_of) = merge(selection, &parts);
    let mut merged = FxHashMap::<(usize, &Awaited), (usize, Rank)>::default();
    for ((part, awaited), (count, rank)) in waits {
        let (all, first) = merged
            .entry((group_of[part as usize], awaited))
            .or_insert((0, rank));
        (*all, *first) = (*all + count, rank.min(*first));
    }
    let mut waits = Vec::from_iter(merged);
    waits.sort_by_key(|&(_, (count, first))| (Reverse(count), first));
    for ((at, awaited), (count, _)) in waits {
        groups[at].awaited.push((awaited.clone(), count));
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// The groups in the order of their first threads, and the group of each part.
fn merge(selection: &Selection, parts: &[Part]) -> (Vec<Group>, Vec<usize>) {
    let mut order = Vec::from_iter(0..parts.len());
    order.sort_by_key(|&at| parts[at].first[0]);
    let (mut shapes, mut positions) = (Shapes::default(), FxHashMap::default());
    let (mut wholes, mut group_of) = (Vec::new(), vec![0; parts.len()]);
    for at in order {
        let thread = selection.get(parts[at].first[0].1);
        let shape =
            (thread.stack).map(|stack| shapes.of(selection.stacks, stack, selection.hidden));
        group_of[at] = *positions.entry((thread.state, shape)).or_insert_with(|| {
            wholes.push((thread, shape, Part::default()));
            wholes.len() - 1
        });
        wholes[group_of[at]].2.absorb(&parts[at]);
    }
    let groups = wholes.into_iter().map(|(thread, shape, whole)| Group {
        count: whole.count,
        mounted: whole.mounted,
        pinned: whole.pinned,
        state: thread.state,
        stack_id: shape.map_or(0, |shape| shape.index() + 1),
        stack_bytes: whole.stack_bytes,
        stack: thread.stack,
        samples: whole.first.iter().map(|it| it.1).collect(),
        awaited: Vec::new(),
    });
    (groups.collect(), group_of)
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
