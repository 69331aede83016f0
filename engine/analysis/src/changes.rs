//! What grew, shrank or stood still between two snapshots.

use std::cmp::Reverse;

use jweft_model::{FrameId, StackId, State, Thread, frames, memo};
use jweft_snapshot::{Fact, Snapshot};
use rustc_hash::FxHashMap;

use crate::{Filter, Selection};

/// The threads with one state and one stack, at two times.
pub struct Change {
    /// How many there were.
    pub before: usize,
    /// How many there are.
    pub after: usize,
    /// How many threads are among both. `None` unless the snapshots are of one process.
    pub unmoved: Option<usize>,
    /// `None` also if one of the snapshots has no states.
    pub state: Option<State>,
    /// The index of the oldest such thread: in the later snapshot, unless that has none.
    pub example: usize,
}

/// Whether two snapshots are of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinship {
    /// All that both say of the process agrees.
    Same,
    /// Something differs that a process keeps for life.
    Other,
    /// They have nothing to tell it by.
    Unknown,
}

/// Two snapshots, side by side.
pub struct Comparison {
    /// Largest growth first.
    pub changes: Vec<Change>,
    /// Whether threads were matched by their ids.
    pub kinship: Kinship,
    /// Whether virtual threads were left out, since only one snapshot has them all.
    pub lacks_virtual: bool,
}

/// Compares the threads that pass `filter`.
pub fn compare(before: &Snapshot, after: &Snapshot, filter: &Filter) -> Comparison {
    let tells = |fact| [before, after].map(|it| it.source.tells(fact));
    let has_states = tells(Fact::States) == [true; 2];
    let lacks_virtual = matches!(tells(Fact::VirtualThreads), [one, other] if one != other);
    let kinship = kinship(before, after);
    let (mut shapes, mut positions) = (Shapes::default(), FxHashMap::default());
    let (mut changes, mut places) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (side, snapshot) in [before, after].into_iter().enumerate() {
        let filter = filter.clone();
        let selection = Selection::unordered(&snapshot.threads, &snapshot.stacks, &filter);
        let (mut known, mut lines) = (Vec::new(), Vec::new());
        for (index, thread) in selection.indexes().zip(selection.iter()) {
            let shape = thread.stack.map_or(Shapes::EMPTY, |stack| {
                *memo(&mut known, stack.index(), || {
                    shapes.of(&selection, stack, &mut lines)
                })
            });
            // Sources differ in which of the VM's own threads they list.
            if thread.is_virtual && lacks_virtual || !thread.is_virtual && shape == Shapes::EMPTY {
                continue;
            }
            let state = thread.state.filter(|_| has_states);
            let at = *positions.entry((state, shape)).or_insert_with(|| {
                changes.push(Change {
                    before: 0,
                    after: 0,
                    unmoved: (kinship == Kinship::Same).then_some(0),
                    state,
                    example: index,
                });
                changes.len() - 1
            });
            let change = &mut changes[at];
            let count = if side == 0 {
                &mut change.before
            } else {
                &mut change.after
            };
            *count += 1;
            if *count == 1 || thread.id < snapshot.threads[change.example].id {
                change.example = index;
            }
            places[side].extend(thread.id.map(|id| (id, at)));
        }
    }
    places.iter_mut().for_each(|it| it.sort_unstable());
    let mut earlier = places[0].iter().peekable();
    for place in &places[1] {
        while earlier.next_if(|it| *it < place).is_some() {}
        if let (Some(_), Some(unmoved)) =
            (earlier.next_if_eq(&place), &mut changes[place.1].unmoved)
        {
            *unmoved += 1;
        }
    }
    changes.sort_by_key(|it| {
        let example = &[before, after][usize::from(it.after > 0)].threads[it.example];
        (
            it.before as i64 - it.after as i64,
            Reverse(it.after),
            example.id,
        )
    });
    Comparison {
        changes,
        kinship,
        lacks_virtual,
    }
}

/// A restarted service has the same thread ids, and in a container the same process id. Only its addresses differ.
fn kinship(before: &Snapshot, after: &Snapshot) -> Kinship {
    fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<bool> {
        Some(one? == other?)
    }
    fn witness(snapshot: &Snapshot) -> Option<&Thread> {
        let mut platform = snapshot.threads.iter().filter(|it| !it.is_virtual);
        // A thread of each VM that lasts as long as it does.
        platform.find(|it| ["Reference Handler", "Common-Cleaner"].contains(&&*it.name))
    }
    let mut signs = vec![agree(before.source.pid, after.source.pid)];
    if let (Some(one), Some(other)) = (witness(before), witness(after))
        && one.name == other.name
    {
        signs.push(agree(one.os_tid(), other.os_tid()));
        signs.push(agree(one.structure, other.structure));
    }
    match signs.into_iter().flatten().min() {
        Some(true) => Kinship::Same,
        Some(false) => Kinship::Other,
        None => Kinship::Unknown,
    }
}

/// Numbers the stacks of several snapshots by how Java would print them.
#[derive(Default)]
struct Shapes {
    lines: FxHashMap<String, u32>,
    stacks: FxHashMap<Vec<u32>, usize>,
}

impl Shapes {
    const EMPTY: usize = 0;

    /// `known` keeps the numbers of this snapshot's frames.
    fn of(&mut self, selection: &Selection, stack: StackId, known: &mut Vec<Option<u32>>) -> usize {
        let line = |frame: FrameId| {
            *memo(known, frame.index(), || {
                let (text, next) = (frames::Element(selection.stacks, frame), self.lines.len());
                *self.lines.entry(text.to_string()).or_insert(next as u32)
            })
        };
        let lines =
            Vec::from_iter(frames::shown(selection.stacks, stack, selection.hidden).map(line));
        let next = self.stacks.len() + 1;
        match lines.is_empty() {
            true => Self::EMPTY,
            false => *self.stacks.entry(lines).or_insert(next),
        }
    }
}
