//! A set of objects that several threads may add to, at a cost of one bit for each word of the heap.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use jweft_target::Address;

use crate::Object;

/// A page covers 4 MiB of the heap.
const PAGE_SHIFT: u32 = 22;
const WORDS: usize = 1 << (PAGE_SHIFT - 9);
/// The pages that an [`Adder`] reaches without the lock: those of 64 GiB.
const AT_HAND: usize = 1 << 14;

type Bits = Arc<[AtomicU64; WORDS]>;

/// An address's page, word and bit.
#[inline(always)]
fn place(object: Object) -> (u64, usize, u64) {
    let address = object.address().0;
    (
        address >> PAGE_SHIFT,
        (address >> 9) as usize % WORDS,
        1 << ((address >> 3) % 64),
    )
}

/// A set of objects. It gives them in the order of their addresses.
#[derive(Default)]
pub struct ObjectSet(Mutex<BTreeMap<u64, Bits>>);

/// The objects of a set that lie in one stretch of the heap.
pub struct ObjectPage(u64, Bits);

/// One thread's way to add to a set.
pub struct Adder<'a> {
    set: &'a ObjectSet,
    at_hand: Box<[Option<(u64, Bits)>; AT_HAND]>,
}

impl ObjectSet {
    fn lock(&self) -> std::sync::MutexGuard<'_, BTreeMap<u64, Bits>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A way to add to it.
    pub fn adder(&self) -> Adder<'_> {
        let empty = vec![None; AT_HAND].try_into();
        Adder {
            set: self,
            at_hand: empty.expect("it has that length"),
        }
    }

    /// Whether it has an object.
    pub fn contains(&self, object: Object) -> bool {
        let (page, word, bit) = place(object);
        (self.lock().get(&page)).is_some_and(|it| it[word].load(Relaxed) & bit != 0)
    }

    /// Its parts.
    pub fn pages(&self) -> Vec<ObjectPage> {
        Vec::from_iter((self.lock().iter()).map(|(&key, bits)| ObjectPage(key, bits.clone())))
    }

    /// Its objects.
    pub fn to_vec(&self) -> Vec<Object> {
        let pages = self.pages();
        let mut all = Vec::with_capacity(pages.iter().map(ObjectPage::count).sum());
        pages.iter().for_each(|it| it.append_to(&mut all));
        all
    }
}

impl ObjectPage {
    /// The bytes of the heap that it covers.
    pub const BYTES: u64 = 1 << PAGE_SHIFT;

    /// Each 512 bytes of the heap that have some of its objects, with one bit for each word at which one starts.
    pub fn words(&self) -> impl Iterator<Item = (Address, u64)> {
        let words = (0u64..).zip(self.1.iter().map(|it| it.load(Relaxed)));
        (words.filter(|it| it.1 != 0))
            .map(|(index, bits)| (Address(self.0 << PAGE_SHIFT | index << 9), bits))
    }

    fn count(&self) -> usize {
        self.words().map(|it| it.1.count_ones() as usize).sum()
    }

    /// Appends its objects.
    pub fn append_to(&self, objects: &mut Vec<Object>) {
        for (start, mut bits) in self.words() {
            while bits != 0 {
                objects.extend(Object::at(start + 8 * u64::from(bits.trailing_zeros())));
                bits &= bits - 1;
            }
        }
    }
}

impl Adder<'_> {
    /// Adds an object, and tells whether it is new. Of threads that add it at once, one hears so.
    #[inline(always)]
    pub fn add(&mut self, object: Object) -> bool {
        (self.add_if_near(object)).unwrap_or_else(|| self.add_far(object))
    }

    /// [`Adder::add`], unless that might take a new page, or the address is no word's. One that is wild is worth a check.
    #[inline(always)]
    pub fn add_if_near(&self, object: Object) -> Option<bool> {
        let (word, bit) = self.near(object)?;
        Some(word.fetch_or(bit, Relaxed) & bit == 0)
    }

    /// Whether the set has an object, as far as a glance tells. That is far cheaper than adding it.
    #[inline(always)]
    pub fn is_known_to_have(&self, object: Object) -> bool {
        (self.near(object)).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    /// Whether the set has an object.
    #[inline]
    pub fn has(&self, object: Object) -> bool {
        let near = self.near(object);
        near.map_or_else(
            || self.set.contains(object),
            |it| it.0.load(Relaxed) & it.1 != 0,
        )
    }

    #[inline(always)]
    fn near(&self, object: Object) -> Option<(&AtomicU64, u64)> {
        let (page, word, bit) = place(object);
        let (_, bits) = (self.at_hand[page as usize % AT_HAND].as_ref())
            .filter(|it| it.0 == page && object.address().0.is_multiple_of(8))?;
        Some((&bits[word], bit))
    }

    #[cold]
    fn add_far(&mut self, object: Object) -> bool {
        let (page, word, bit) = place(object);
        let new = || Arc::new([const { AtomicU64::new(0) }; WORDS]);
        let bits = self.set.lock().entry(page).or_insert_with(new).clone();
        let (_, bits) = self.at_hand[page as usize % AT_HAND].insert((page, bits));
        bits[word].fetch_or(bit, Relaxed) & bit == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_is_new_to_one_thread_and_all_come_back_in_order() {
        // The stride makes pages share a slot of an adder.
        let far = (0..6).map(|it| it * AT_HAND as u64 * ObjectPage::BYTES);
        let addresses = far.flat_map(|base| (1..5000).map(move |it| base + it * 1048));
        let objects = Vec::from_iter(addresses.filter_map(|it| Object::at(Address(it))));
        let set = ObjectSet::default();
        let add_all = || {
            let mut adder = set.adder();
            objects.iter().rev().filter(|&&it| adder.add(it)).count()
        };
        let (theirs, ours) = std::thread::scope(|scope| {
            let other = scope.spawn(add_all);
            let ours = add_all();
            (other.join().unwrap(), ours)
        });
        assert_eq!(theirs + ours, objects.len());
        assert_eq!(set.to_vec(), objects);
        assert!(set.contains(objects[7]));
        assert!(!set.contains(Object::at(objects[7].address() + 8).unwrap()));
    }
}
