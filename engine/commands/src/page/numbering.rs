//! Numbers for the things that the page refers to.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Distinct values, numbered in the order in which they came.
#[derive(Clone)]
pub struct Numbering<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    /// The value's number, which a new value is given now.
    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }

    /// The value's number, if it has one.
    pub fn get(&self, value: &T) -> Option<usize> {
        self.numbers.get(value).copied()
    }
}
