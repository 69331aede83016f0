//! Formats each distinct stack once, within a bound on memory.

use jweft_model::StackId;
use rustc_hash::FxHashMap;

use crate::failure::Result;

/// Bytes kept. Past this the cache starts afresh, which costs time only where few stacks repeat.
const BUDGET: usize = 16 << 20;

/// The text of stacks that were formatted before.
pub struct Rendered<T: ?Sized> {
    texts: FxHashMap<Option<StackId>, Box<T>>,
    bytes: usize,
}

impl<T: ?Sized> Rendered<T> {
    pub fn new() -> Self {
        Self {
            texts: FxHashMap::default(),
            bytes: 0,
        }
    }

    pub fn get(
        &mut self,
        stack: Option<StackId>,
        render: impl FnOnce() -> Result<Box<T>>,
    ) -> Result<&T> {
        if !self.texts.contains_key(&stack) {
            if self.bytes > BUDGET {
                *self = Self::new();
            }
            let text = render()?;
            self.bytes += size_of_val(&*text) + size_of::<(StackId, Box<T>)>();
            self.texts.insert(stack, text);
        }
        Ok(&self.texts[&stack])
    }
}
