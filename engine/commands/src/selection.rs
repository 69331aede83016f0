//! The threads that pass the filters, in the order that listings show them.

use std::collections::BTreeMap;
use std::rc::Rc;

use jweft_model::{End, StackId, Stacks, State, Thread, Warnings};

use crate::failure::Result;
use crate::filter::{Filter, is_mounted, memo};
use crate::order::Order;
use crate::style::{Label, Plural};
use crate::{Session, frames};

/// The threads that pass the filters. It needs no target, so a live process can run on while it is shown.
pub struct Selection {
    pub stacks: Rc<Stacks>,
    /// Whether hidden frames are shown.
    pub hidden: bool,
    pub census: Census,
    threads: Rc<Vec<Thread>>,
    /// Indexes into `threads`: the mounted first, then by id.
    chosen: Vec<u32>,
}

/// Counts over all the threads that pass, however few of them are shown.
#[derive(Default)]
pub struct Census {
    /// How many the filters were put to.
    pub candidates: usize,
    /// Those of them that have an error of their own.
    unreadable: usize,
    pub virtual_threads: usize,
    pub platform_threads: usize,
    pub mounted: usize,
    pub pinned: usize,
    pub states: BTreeMap<Option<State>, usize>,
}

impl Census {
    pub fn total(&self) -> usize {
        self.virtual_threads + self.platform_threads
    }

    /// Whether any thread's state is known. The older thread dumps have none.
    pub fn has_states(&self) -> bool {
        self.states.keys().any(Option::is_some)
    }
}

impl Selection {
    /// Reads the first `limit` threads that pass, with their stacks. No other stack is walked unless a filter needs it.
    pub fn read(session: &Session, filter: &Filter, limit: Option<usize>) -> Result<Self> {
        let traces_all = limit.is_none() || filter.reads_stacks();
        let needs_stack = |thread: &Thread| {
            filter.in_scope(thread)
                && (traces_all || is_mounted(thread))
                && filter.may_match(thread)
        };
        let threads = session.threads(filter.reach(), &needs_stack)?;
        let mut selection = Self::new(
            session.vm().stacks().clone(),
            threads.clone(),
            filter,
            limit,
        )?;
        let stacks = selection.stacks.clone();
        if traces_all {
            // A thread that the filters left out for want of frames may have belonged in the answer.
            let asked = threads.iter().filter(|thread| {
                filter.in_scope(thread) && (thread.error.is_some() || filter.may_match(thread))
            });
            if selection.census.unreadable > 0 || stacks.any_broken() {
                report_gaps(asked, &stacks, session.warnings());
            }
        } else {
            let mut shown: Vec<_> = selection.iter().cloned().collect();
            shown
                .iter_mut()
                .try_for_each(|thread| session.trace(thread))?;
            let unreadable = threads
                .iter()
                .filter(|thread| thread.error.is_some() && filter.in_scope(thread));
            report_gaps(
                shown
                    .iter()
                    .filter(|thread| thread.error.is_none())
                    .chain(unreadable),
                &stacks,
                session.warnings(),
            );
            selection.chosen = (0..shown.len() as u32).collect();
            selection.threads = Rc::new(shown);
        }
        Ok(selection)
    }

    /// Chooses among threads that have the stacks that the filter needs.
    pub fn new(
        stacks: Rc<Stacks>,
        threads: Rc<Vec<Thread>>,
        filter: &Filter,
        limit: Option<usize>,
    ) -> Result<Self> {
        filter.check_states(&threads)?;
        let mut census = Census::default();
        let (mut order, mut by_state) = (Order::default(), [0; State::ALL.len() + 1]);
        for (index, thread) in (0_u32..)
            .zip(threads.iter())
            .filter(|(_, thread)| filter.in_scope(thread))
        {
            census.candidates += 1;
            census.unreadable += usize::from(thread.error.is_some());
            if filter.matches(thread, &stacks) {
                census.virtual_threads += usize::from(thread.is_virtual);
                census.platform_threads += usize::from(!thread.is_virtual);
                census.mounted += usize::from(is_mounted(thread));
                census.pinned += usize::from(thread.pin().is_some());
                by_state[thread.state.map_or(0, |state| state as usize + 1)] += 1;
                order.add(thread, index);
            }
        }
        let states = std::iter::once(None).chain(State::ALL.map(Some));
        census.states = states
            .zip(by_state)
            .filter(|&(_, count)| count > 0)
            .collect();
        let chosen = order.first(limit.unwrap_or(usize::MAX));
        Ok(Self {
            stacks,
            hidden: filter.hidden(),
            census,
            threads,
            chosen,
        })
    }

    /// Leaves out the threads that the VM hides from Java code. One with frames only shares their name.
    pub fn drop_internal(&mut self) {
        self.chosen.retain(|&index| {
            let thread = &self.threads[index as usize];
            !thread.on_os.as_ref().is_some_and(|os| os.internal)
                || frames::shown_of(&self.stacks, thread.stack, true)
                    .next()
                    .is_some()
        });
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Thread> + Clone {
        self.chosen
            .iter()
            .map(|&index| &self.threads[index as usize])
    }

    /// Where each thread is in the list that it was chosen from.
    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        self.chosen.iter().map(|&index| index as usize)
    }

    /// The thread at a position of [`Selection::iter`].
    pub fn get(&self, position: usize) -> &Thread {
        &self.threads[self.chosen[position] as usize]
    }

    pub fn len(&self) -> usize {
        self.chosen.len()
    }

    /// The list that it was chosen from, which is in the order of the heap, and the position of each thread of that.
    pub fn by_address(&self) -> (&[Thread], Vec<Option<u32>>) {
        let mut positions = vec![None; self.threads.len()];
        for (position, index) in (0..).zip(self.indexes()) {
            positions[index] = Some(position);
        }
        (&self.threads, positions)
    }

    /// Visits each thread with its position, showing progress and stopping for Ctrl-C.
    pub fn each(
        &self,
        session: &Session,
        what: &'static str,
        mut visit: impl FnMut(usize, &Thread) -> Result<()>,
    ) -> Result<()> {
        let memory = session.process().memory();
        for (position, thread) in self.iter().enumerate() {
            if position % 64 == 0 {
                memory.progress(what, position as u64, self.len() as u64);
                memory.check_cancelled()?;
            }
            visit(position, thread)?;
        }
        Ok(memory.check_cancelled()?)
    }
}

/// What could not be read of a thread or of its stack.
pub fn error_of(thread: &Thread, stacks: &Stacks) -> Option<String> {
    join_errors(
        thread,
        &thread.stack.map_or(End::Bottom, |stack| stacks.end(stack)),
    )
}

/// A thread's own error and that of a walk of its stack, as one.
pub fn join_errors(thread: &Thread, end: &End) -> Option<String> {
    match (thread.error.as_deref().map(String::as_str), end.error()) {
        (Some(own), Some(walk)) if own != walk => Some(format!("{own}; {walk}")),
        (own, walk) => own.or(walk).map(String::from),
    }
}

/// How a message names a thread or a bare continuation.
pub fn subject(thread: &Thread) -> String {
    match thread
        .continuation
        .filter(|_| thread.is_bare_continuation())
    {
        Some(continuation) => format!("continuation {continuation}"),
        None => format!("thread {}", Label::of(thread)),
    }
}

/// One warning for all the threads with errors, each of which also carries its own.
pub fn report_gaps<'a>(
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
        .filter_map(|thread| Some((thread, error_of(thread, stacks)?)));
    if let Some((first, error)) = broken.next() {
        let label = Label::of(first);
        warnings.gap(match broken.count() {
            0 => format!("{} is incomplete: {error}", subject(first)),
            more if first.is_bare_continuation() => format!(
                "{} are incomplete, among them {}: {error}",
                Plural(more + 1, "continuation"),
                subject(first)
            ),
            more => format!(
                "{} are incomplete, among them {label}: {error}",
                Plural(more + 1, "thread")
            ),
        });
    }
}
