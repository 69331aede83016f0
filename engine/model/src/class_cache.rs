//! What has been learnt of each class, for loops that ask once for each object.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::{Class, Result};

/// The classes whose values are found without the hash table.
const AT_HAND: usize = 256;

/// A value for each class, made on first use. A failure is not kept, since it may be a cancellation.
pub struct ClassCache<T> {
    at_hand: RefCell<[Option<(Class, T)>; AT_HAND]>,
    all: RefCell<FxHashMap<Class, T>>,
}

impl<T> Default for ClassCache<T> {
    fn default() -> Self {
        Self {
            at_hand: RefCell::new([const { None }; AT_HAND]),
            all: RefCell::default(),
        }
    }
}

impl<T: Clone> ClassCache<T> {
    /// The value for a class. `make` may use this cache too.
    #[inline(always)]
    pub fn get(&self, class: Class, make: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some((known, value)) = &self.at_hand.borrow()[class.slot(AT_HAND)]
            && *known == class
        {
            return Ok(value.clone());
        }
        self.fetch(class, make)
    }

    #[cold]
    #[inline(never)]
    fn fetch(&self, class: Class, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let known = self.all.borrow().get(&class).cloned();
        let value = known.map_or_else(make, Ok)?;
        (self.all.borrow_mut().entry(class)).or_insert_with(|| value.clone());
        self.at_hand.borrow_mut()[class.slot(AT_HAND)] = Some((class, value.clone()));
        Ok(value)
    }
}
