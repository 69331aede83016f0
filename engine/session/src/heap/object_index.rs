//! Numbers the heap's objects, at a cost of a bit and a half for each word of the heap.

use jweft_model::{Error, Heap, Object, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

/// A page covers 2 MiB of the heap.
const PAGE_SHIFT: u32 = 21;
const WORDS: usize = 1 << (PAGE_SHIFT - 3 - 6);

struct Page {
    /// One bit at the start of each object.
    starts: [u64; WORDS],
    /// The number of the first object in each of those words.
    firsts: [u32; WORDS],
}

/// The objects of a heap, numbered from zero in the order of their addresses.
#[derive(Default)]
pub struct ObjectIndex {
    pages: FxHashMap<u64, Box<Page>>,
    /// The keys of `pages`, in order.
    order: Vec<u64>,
    count: usize,
}

/// An address's page, word and bit.
#[inline]
fn place(object: Object) -> (u64, usize, u64) {
    let address = object.address().0;
    (
        address >> PAGE_SHIFT,
        (address >> 9) as usize % WORDS,
        1 << ((address >> 3) % 64),
    )
}

impl ObjectIndex {
    pub fn of(heap: &dyn Heap) -> Result<Self> {
        let mut index = Self::default();
        heap.objects(&mut |object, _| {
            let (page, word, bit) = place(object);
            let empty = || {
                Box::new(Page {
                    starts: [0; WORDS],
                    firsts: [0; WORDS],
                })
            };
            index.pages.entry(page).or_insert_with(empty).starts[word] |= bit;
            Ok(())
        })?;
        index.order = index.pages.keys().copied().collect();
        index.order.sort_unstable();
        for key in &index.order {
            let page = index.pages.get_mut(key).expect("it is one of the keys");
            for (starts, first) in page.starts.iter().zip(&mut page.firsts) {
                *first = index.count as u32;
                index.count += starts.count_ones() as usize;
            }
        }
        if index.count > i32::MAX as usize {
            return Err(Error::unsupported(
                "the heap has more than jweft's limit of 2,147,483,647 objects",
            ));
        }
        Ok(index)
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// `None` if no object starts there.
    #[inline]
    pub fn number(&self, object: Object) -> Option<u32> {
        let (page, word, bit) = place(object);
        let page = self.pages.get(&page)?;
        let is_start = page.starts[word] & bit != 0 && object.address().0.is_multiple_of(8);
        is_start.then(|| page.firsts[word] + (page.starts[word] & (bit - 1)).count_ones())
    }

    /// The object with a number below [`ObjectIndex::len`].
    pub fn object(&self, number: u32) -> Object {
        let key = self.order[self
            .order
            .partition_point(|key| self.pages[key].firsts[0] <= number)
            - 1];
        let page = &self.pages[&key];
        let word = page.firsts.partition_point(|&first| first <= number) - 1;
        let rest = (page.firsts[word]..number).fold(page.starts[word], |bits, _| bits & (bits - 1));
        let address =
            key << PAGE_SHIFT | (word as u64) << 9 | u64::from(rest.trailing_zeros()) << 3;
        Object::at(Address(address)).expect("no object is at zero")
    }
}
