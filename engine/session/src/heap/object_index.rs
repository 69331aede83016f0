//! Numbers the heap's objects, at a cost of two bits for each word of the heap.

use std::rc::Rc;

use jweft_classlib::cached;
use jweft_model::{Error, Measured, Object, ObjectSet, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use super::references::Place;
use super::sums;
use crate::Session;

/// A page covers 2 MiB of the heap, and each of its groups 32 words.
const PAGE_SHIFT: u32 = 21;
const GROUP_SHIFT: u32 = 8;
const GROUPS: usize = 1 << (PAGE_SHIFT - GROUP_SHIFT);
/// Pages between the ends of a heap: 128 TiB, which is more than ZGC reserves for its largest.
const MOST_PAGES: u64 = 1 << 26;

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
    /// From the page of the first object to that of the last.
    pages: Vec<Option<Page>>,
    first_page: u64,
    /// The pages that have objects, each with the number of its first.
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

impl Session {
    /// The heap is scanned for it once a stop.
    pub(super) fn object_index(&self) -> Result<Rc<ObjectIndex>> {
        let (index, warnings) = cached(&self.object_index, || {
            let (index, warnings) = self.warnings().capture(|| ObjectIndex::of(self));
            Ok((Rc::new(index?), warnings))
        })?;
        self.warnings().absorb(warnings);
        Ok(index.clone())
    }
}

impl ObjectIndex {
    fn of(session: &Session) -> Result<Self> {
        let (mut index, mut all) = (Self::default(), FxHashMap::<u64, Page>::default());
        sums::of_heap(session, add, |pages| {
            for (key, page) in pages {
                match all.get_mut(&key) {
                    Some(known) => {
                        (known.iter_mut().zip(&*page)).for_each(|(a, b)| a.starts |= b.starts)
                    }
                    None => drop(all.insert(key, page)),
                }
            }
        })?;
        let mut pages = Vec::from_iter(all);
        pages.sort_unstable_by_key(|it| it.0);
        index.first_page = pages.first().map_or(0, |it| it.0);
        for (key, mut page) in pages {
            if key - index.first_page >= MOST_PAGES {
                let detail = "it is further from the others than any heap reaches";
                return Err(Error::corrupt(
                    "the region",
                    Address(key << PAGE_SHIFT),
                    detail,
                ));
            }
            index.order.push((key, index.count as u32));
            for group in page.iter_mut() {
                group.first = index.count as u32;
                index.count += group.starts.count_ones() as usize;
            }
            index.pages.resize((key - index.first_page) as usize, None);
            index.pages.push(Some(page));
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

    #[inline]
    fn page(&self, key: u64) -> Option<&Page> {
        self.pages
            .get(key.wrapping_sub(self.first_page) as usize)?
            .as_ref()
    }

    /// Whether what is held in a place is none of these objects, and yet no sign of damage.
    pub fn rules_out(&self, held_in: Place, object: Object) -> bool {
        match held_in {
            Place::Loose => self.number(object).is_none(),
            // OpenJ9 allocates some objects in a frame, which then has their references as slots.
            Place::Frame(..) => self.page(place(object).0).is_none(),
            _ => false,
        }
    }

    /// Whether it has every object of a set.
    pub fn has_all(&self, set: &ObjectSet) -> bool {
        let starts_at = |address: Address| {
            let group = (address.0 >> GROUP_SHIFT) as usize % GROUPS;
            self.page(address.0 >> PAGE_SHIFT).map_or(0, |it| {
                u64::from(it[group].starts) | u64::from(it[group + 1].starts) << 32
            })
        };
        let pages = set.pages();
        (pages.iter().flat_map(|it| it.words())).all(|(at, bits)| bits & !starts_at(at) == 0)
    }

    /// `None` if no object starts there.
    #[inline]
    pub fn number(&self, object: Object) -> Option<u32> {
        let (page, group, bit) = place(object);
        let Group { starts, first } = self.page(page)?[group];
        let is_start = starts & bit != 0 && object.address().0.is_multiple_of(8);
        is_start.then(|| first + (starts & (bit - 1)).count_ones())
    }

    /// The object with a number below [`ObjectIndex::len`].
    pub fn object(&self, number: u32) -> Object {
        let key = self.order[self.order.partition_point(|it| it.1 <= number) - 1].0;
        let page = self.page(key).expect("it is one that has objects");
        let group = page.partition_point(|it| it.first <= number) - 1;
        let Group { starts, first } = page[group];
        let rest = (first..number).fold(starts, |bits, _| bits & (bits - 1));
        let address = key << PAGE_SHIFT
            | (group as u64) << GROUP_SHIFT
            | u64::from(rest.trailing_zeros()) << 3;
        Object::at(Address(address)).expect("no object is at zero")
    }
}
