//! Finds a thread in a listing by its object.

use jweft_model::{Object, Thread};
use rustc_hash::FxHashMap;

/// A listing has its virtual threads in the order of their addresses, so only the others need a table.
pub struct ThreadIndex<'a> {
    first_sorted: usize,
    sorted: &'a [Thread],
    others: FxHashMap<Object, usize>,
}

impl<'a> ThreadIndex<'a> {
    pub fn new(threads: &'a [Thread]) -> Self {
        let first_sorted = threads.iter().take_while(|it| !it.is_virtual).count();
        let mut runs = threads[first_sorted..].chunk_by(|a, b| a.object < b.object);
        let sorted = runs.next().unwrap_or_default();
        let others = (0..first_sorted).chain(first_sorted + sorted.len()..threads.len());
        Self {
            first_sorted,
            sorted,
            others: (others.filter_map(|index| Some((threads[index].object?, index)))).collect(),
        }
    }

    pub fn get(&self, object: Object) -> Option<usize> {
        let found = self
            .sorted
            .binary_search_by_key(&Some(object), |it| it.object);
        (found.ok().map(|at| self.first_sorted + at)).or_else(|| self.others.get(&object).copied())
    }

    pub fn insert(&mut self, object: Object, index: usize) {
        self.others.insert(object, index);
    }
}
