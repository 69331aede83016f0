//! Formats each distinct stack once, within a bound on memory.

use jweft_model::StackId;
use rustc_hash::FxHashMap;

/// Bytes kept. Past this the cache starts afresh, which costs time only where few stacks repeat.
const BUDGET: usize = 16 << 20;

/// The text of stacks that were formatted before.
pub struct StackTexts<T: ?Sized> {
    texts: FxHashMap<Option<StackId>, Box<T>>,
    bytes: usize,
}

impl<T: ?Sized> Default for StackTexts<T> {
    fn default() -> Self {
        Self {
            texts: FxHashMap::default(),
            bytes: 0,
        }
    }
}

impl<T: ?Sized> StackTexts<T> {
    /// The text of a stack, which `render` gives the first time.
    pub fn get<E>(
        &mut self,
        stack: Option<StackId>,
        render: impl FnOnce() -> Result<Box<T>, E>,
    ) -> Result<&T, E> {
        if !self.texts.contains_key(&stack) {
            if self.bytes > BUDGET {
                *self = Self::default();
            }
            let text = render()?;
            self.bytes += size_of_val(&*text) + size_of::<(StackId, Box<T>)>();
            self.texts.insert(stack, text);
        }
        Ok(&self.texts[&stack])
    }
}
