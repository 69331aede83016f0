//! The threads that pass the filters, in the order that listings show them.

use std::collections::BTreeMap;

use jweft_model::text::{Label, Plural, Subject};
use jweft_model::{End, StackId, Stacks, State, Thread, Warnings, frames, memo};

use crate::Filter;
use crate::order::Order;

/// The threads that pass the filters.
pub struct Selection<'a> {
    /// Their stacks.
    pub stacks: &'a Stacks,
    /// Whether hidden frames are shown.
    pub hidden: bool,
    /// Figures of all that pass, however few of them are shown.
    pub counts: Counts,
    filter: &'a Filter,
    limit: Option<usize>,
    threads: &'a [Thread],
    /// Indexes into `threads`: the mounted first, then by id, unless it is unordered.
    chosen: Vec<u32>,
}

/// How many threads pass the filters.
#[derive(Default)]
#[allow(missing_docs, reason = "each is how many threads are that")]
pub struct Counts {
    /// How many the filters were put to.
    pub candidates: usize,
    /// Those of them that have an error of their own.
    unreadable: usize,
    pub virtual_threads: usize,
    pub platform_threads: usize,
    pub tasks: usize,
    pub mounted: usize,
    pub pinned: usize,
    pub states: BTreeMap<Option<State>, usize>,
}

impl Counts {
    /// Threads of both kinds, and tasks.
    pub fn total(&self) -> usize {
        self.virtual_threads + self.platform_threads + self.tasks
    }

    /// Whether any thread's state is known. The older thread dumps have none.
    pub fn has_states(&self) -> bool {
        self.states.keys().any(Option::is_some)
    }
}

impl<'a> Selection<'a> {
    /// Chooses among threads that have the stacks that the filter needs.
    pub fn new(
        threads: &'a [Thread],
        stacks: &'a Stacks,
        filter: &'a Filter,
        limit: Option<usize>,
    ) -> Self {
        let mut order = Order::default();
        let counted = Self::count(threads, stacks, filter, |it, index| order.add(it, index));
        Self {
            limit,
            chosen: order.first(limit.unwrap_or(usize::MAX)),
            ..counted
        }
    }

    /// All that pass, in the order of `threads`. That saves a sort where they are only grouped.
    pub fn unordered(threads: &'a [Thread], stacks: &'a Stacks, filter: &'a Filter) -> Self {
        let mut chosen = Vec::new();
        let counted = Self::count(threads, stacks, filter, |_, index| chosen.push(index));
        Self { chosen, ..counted }
    }

    /// A selection that has its counts and no threads yet. `pass` is given each thread that passes.
    fn count(
        threads: &'a [Thread],
        stacks: &'a Stacks,
        filter: &'a Filter,
        mut pass: impl FnMut(&Thread, u32),
    ) -> Self {
        let (mut counts, mut by_state) = (Counts::default(), [0; State::ALL.len() + 1]);
        for (index, thread) in (0_u32..).zip(threads).filter(|(_, it)| filter.in_scope(it)) {
            counts.candidates += 1;
            counts.unreadable += usize::from(thread.error.is_some());
            if filter.matches(thread, stacks) {
                counts.virtual_threads += usize::from(thread.is_virtual);
                let is_task = thread.task_kind().is_some();
                counts.platform_threads += usize::from(!thread.is_virtual && !is_task);
                counts.tasks += usize::from(is_task);
                counts.mounted += usize::from(thread.is_mounted());
                counts.pinned += usize::from(thread.pin().is_some());
                by_state[thread.state.map_or(0, |state| state as usize + 1)] += 1;
                pass(thread, index);
            }
        }
        let states = std::iter::once(None).chain(State::ALL.map(Some));
        counts.states = states
            .zip(by_state)
            .filter(|&(_, count)| count > 0)
            .collect();
        Self {
            stacks,
            hidden: filter.hidden(),
            counts,
            filter,
            limit: None,
            threads,
            chosen: Vec::new(),
        }
    }

    /// Gives one warning for the threads with errors that are in the answer, or might have been.
    pub fn report_incomplete(&self, warnings: &Warnings) {
        if self.counts.unreadable == 0 && !self.stacks.any_broken() {
            return;
        }
        let in_scope = self.threads.iter().filter(|it| self.filter.in_scope(it));
        if self.filter.traces_all(self.limit) {
            // A thread that the filters left out for want of frames may have belonged in the answer.
            let asked = in_scope.filter(|it| it.error.is_some() || self.filter.may_match(it));
            report_incomplete(asked, self.stacks, warnings);
        } else {
            let shown = self.iter().filter(|it| it.error.is_none());
            report_incomplete(
                shown.chain(in_scope.filter(|it| it.error.is_some())),
                self.stacks,
                warnings,
            );
        }
    }

    /// Leaves out the threads that the VM hides from Java code. One with frames only shares their name.
    pub fn drop_internal(&mut self) {
        self.chosen.retain(|&index| {
            let thread = &self.threads[index as usize];
            !thread.on_os.as_ref().is_some_and(|os| os.internal)
                || frames::shown_of(self.stacks, thread.stack, true)
                    .next()
                    .is_some()
        });
    }

    /// The threads, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a Thread> + Clone {
        let threads = self.threads;
        self.indexes().map(move |index| &threads[index])
    }

    /// Where each thread is in the list that it was chosen from.
    pub fn indexes(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.chosen.iter().map(|&index| index as usize)
    }

    /// Where the thread at a position of [`Selection::iter`] is in that list.
    pub fn index(&self, position: usize) -> usize {
        self.chosen[position] as usize
    }

    /// The thread at a position of [`Selection::iter`].
    pub fn get(&self, position: usize) -> &'a Thread {
        &self.threads[self.index(position)]
    }

    /// How many threads it has.
    pub fn len(&self) -> usize {
        self.chosen.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.chosen.is_empty()
    }
}

/// One warning for all the threads with errors, each of which also carries its own.
pub fn report_incomplete<'a>(
    threads: impl Iterator<Item = &'a Thread>,
    stacks: &Stacks,
    warnings: &Warnings,
) {
    let mut whole = Vec::new();
    let mut is_whole = |stack: StackId| {
        *memo(&mut whole, stack.index(), || {
            stacks.end(stack) == End::Bottom
        })
    };
    let mut broken = threads
        .filter(|thread| thread.error.is_some() || !thread.stack.is_none_or(&mut is_whole))
        .filter_map(|thread| Some((thread, thread.error_in(stacks)?)));
    if let Some((first, error)) = broken.next() {
        warnings.gap(match broken.count() {
            0 => format!("{} is incomplete: {error}", Subject(first)),
            more if first.task_kind().is_some() => format!(
                "{} are incomplete, among them {}: {error}",
                Plural(more + 1, "task"),
                Subject(first)
            ),
            more => format!(
                "{} are incomplete, among them {}: {error}",
                Plural(more + 1, "thread"),
                Label::of(first)
            ),
        });
    }
}
