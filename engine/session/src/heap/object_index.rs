//! Numbers the heap's objects, at a cost of two bits for each word of the heap.

use jweft_model::{Error, Measured, Object, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::{Session, parallel};

/// A page covers 2 MiB of the heap, and each of its groups 32 words.
const PAGE_SHIFT: u32 = 21;
const GROUP_SHIFT: u32 = 8;
const GROUPS: usize = 1 << (PAGE_SHIFT - GROUP_SHIFT);

#[derive(Clone, Copy, Default)]
struct Group {
    /// One bit at the start of each object.
    starts: u32,
    /// The number of the first of those.
    first: u32,
}

type Page = Box<[Group; GROUPS]>;

/// The objects of a heap, numbered from zero in the order of their addresses.
#[derive(Default)]
pub struct ObjectIndex {
    pages: FxHashMap<u64, Page>,
    /// The keys of `pages` in order, each with the number of its first object.
    order: Vec<(u64, u32)>,
    count: usize,
}

/// An address's page, group and bit.
#[inline]
fn place(object: Object) -> (u64, usize, u32) {
    let address = object.address().0;
    (
        address >> PAGE_SHIFT,
        (address >> GROUP_SHIFT) as usize % GROUPS,
        1 << ((address >> 3) % 32),
    )
}

fn add(pages: &mut FxHashMap<u64, Page>, objects: &[Measured]) {
    for run in objects.chunk_by(|a, b| place(a.object).0 == place(b.object).0) {
        let page = (pages.entry(place(run[0].object).0))
            .or_insert_with(|| Box::new([Group::default(); GROUPS]));
        for it in run {
            let (_, group, bit) = place(it.object);
            page[group].starts |= bit;
        }
    }
}

impl ObjectIndex {
    pub fn of(session: &Session) -> Result<Self> {
        let mut index = Self::default();
        parallel::scan(session, add, |pages| {
            for (key, page) in pages {
                match index.pages.get_mut(&key) {
                    Some(known) => {
                        (known.iter_mut().zip(&*page)).for_each(|(a, b)| a.starts |= b.starts)
                    }
                    None => drop(index.pages.insert(key, page)),
                }
            }
        })?;
        let mut pages = Vec::from_iter(&mut index.pages);
        pages.sort_unstable_by_key(|it| *it.0);
        for (&key, page) in pages {
            index.order.push((key, index.count as u32));
            for group in page.iter_mut() {
                group.first = index.count as u32;
                index.count += group.starts.count_ones() as usize;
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
        let (page, group, bit) = place(object);
        let Group { starts, first } = self.pages.get(&page)?[group];
        let is_start = starts & bit != 0 && object.address().0.is_multiple_of(8);
        is_start.then(|| first + (starts & (bit - 1)).count_ones())
    }

    /// The object with a number below [`ObjectIndex::len`].
    pub fn object(&self, number: u32) -> Object {
        let key = self.order[self.order.partition_point(|it| it.1 <= number) - 1].0;
        let page = &self.pages[&key];
        let group = page.partition_point(|it| it.first <= number) - 1;
        let Group { starts, first } = page[group];
        let rest = (first..number).fold(starts, |bits, _| bits & (bits - 1));
        let address = key << PAGE_SHIFT
            | (group as u64) << GROUP_SHIFT
            | u64::from(rest.trailing_zeros()) << 3;
        Object::at(Address(address)).expect("no object is at zero")
    }
}
