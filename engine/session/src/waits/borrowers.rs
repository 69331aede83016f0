//! Finds the threads that hold what a pool has lent. No pool records them, but their frames or thread-locals lead to it.

use jweft_model::{Object, Result, StackId};
use jweft_recognisers::statement_among;
use jweft_snapshot::{Loan, Supply};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphBuilder;

/// Threads that are searched for one pool.
const WALKS: usize = 3000;
/// Threads of one stack that are searched in vain before the others are taken to hold nothing either.
const SAMPLE: usize = 300;
/// Frames of one thread that are searched.
const FRAMES: usize = 400;
/// How far, and through how many objects, the search goes from a thread's frames, and from its thread-locals.
const FROM_FRAMES: (usize, usize) = (3, 3000);
const FROM_LOCALS: (usize, usize) = (6, 500);

impl GraphBuilder<'_> {
    /// The threads that are not idle, those with the rarest stacks first.
    fn candidates(&self) -> Vec<(usize, StackId)> {
        let mut by_stack = FxHashMap::<StackId, Vec<usize>>::default();
        for index in (0..self.graph.thread_count()).filter(|&it| !self.graph.is_idle(it)) {
            let thread = self.graph.thread(index);
            if let Some(stack) = thread.stack.filter(|_| thread.carries().is_none()) {
                let alike = by_stack.entry(stack).or_default();
                alike.extend((alike.len() <= WALKS).then_some(index));
            }
        }
        let mut groups = Vec::from_iter(by_stack);
        groups.sort_by_key(|(stack, threads)| (threads.len(), *stack));
        groups
            .into_iter()
            .flat_map(|(stack, threads)| threads.into_iter().map(move |it| (it, stack)))
            .collect()
    }

    pub fn find_borrowers(&mut self, pool: usize, lent: &[Object], own: &[Object]) -> Result<()> {
        let (lent, own) = (
            FxHashSet::from_iter(lent.iter().copied()),
            FxHashSet::from_iter(own.iter().copied()),
        );
        // For each lent object, the thread that is nearest to it. The threads of a tie share some object, and hold nothing.
        let mut nearest = FxHashMap::<Object, (usize, usize, bool)>::default();
        let (mut misses, mut walks, mut is_whole) =
            (FxHashMap::<StackId, usize>::default(), 0, true);
        for (thread, stack) in self.candidates() {
            let misses = misses.entry(stack).or_default();
            if walks == WALKS || *misses == SAMPLE || lent.is_empty() {
                is_whole &= walks < WALKS;
                continue;
            }
            (walks, *misses) = (walks + 1, *misses + 1);
            let locals = self
                .objects
                .locals_of(self.graph.thread(thread))?
                .into_iter()
                .map(|it| it.1);
            let searches = [
                (self.objects_in(thread, 0..FRAMES)?, FROM_FRAMES),
                (locals.collect(), FROM_LOCALS),
            ];
            for (starts, reach) in searches {
                let near = self
                    .objects
                    .near(starts, reach, |it| own.contains(&it) || lent.contains(&it))?;
                for found in near
                    .found
                    .iter()
                    .filter(|it| lent.contains(&it.object.object()))
                {
                    *misses = 0;
                    let best = nearest.entry(found.object.object()).or_insert((
                        found.distance,
                        thread,
                        false,
                    ));
                    if found.distance < best.0 {
                        *best = (found.distance, thread, false);
                    }
                    best.2 |= found.distance == best.0 && thread != best.1 && found.distance > 1;
                }
            }
        }
        let mut holders = Vec::from_iter(nearest.values().filter(|it| !it.2).map(|it| it.1));
        holders.sort_by_key(|&thread| self.graph.thread(thread).id);
        let mut loans = Vec::new();
        for &thread in &holders {
            let slots = if self.reads_statements {
                self.objects_in(thread, 0..FRAMES)?
            } else {
                Vec::new()
            };
            loans.push(Loan {
                thread,
                sql: statement_among(self.objects, &slots)?,
            });
        }
        let unheld = lent.len() - holders.len();
        holders.dedup();
        let resource = &mut self.graph.resources[pool];
        (resource.facts_mut().loans, resource.facts_mut().unheld) =
            (loans, is_whole.then_some(unheld));
        // What no thread holds may be in the hands of a callback, which could give it back.
        if unheld == 0 && !holders.is_empty() {
            resource.supply = Supply::LikelyHolder;
        }
        (resource.held_by_unknown, resource.holders) = (holders.is_empty(), holders);
        Ok(())
    }
}
