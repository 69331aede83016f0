//! The records of JDK 8 to 25: a list of reserved regions, sorted by address, each with a list of its committed parts.

use std::ops::Range;

use jweft_target::{Address, Memory, PAGE};
use rustc_hash::FxHashMap;

use super::constants::{MAX_REGIONS, NOT_FOUND, NOT_MEASURED, NOT_TRACKED};
use crate::constants::WORD;

/// A region starts with its base and its size. A reserved one goes on with its list of committed parts.
const COMMITTED_LIST: u64 = 2 * WORD;
/// A list is a pointer to its C++ method table, then its head.
pub const HEAD: u64 = WORD;
/// Where a reserved and a committed region keep their link. Older VMs have one word more, for a hash.
const LINKS: [(u64, u64); 2] = [(10 * WORD, 6 * WORD), (11 * WORD, 7 * WORD)];
/// JDK 8 marks a reserved region as committed whole, in place of listing its parts.
const ALL_COMMITTED: u64 = 10 * WORD + 4;

/// The regions of a list, each with its own address. A damaged list ends where it stops ascending.
fn regions(
    memory: &Memory,
    list: Address,
    link: u64,
) -> impl Iterator<Item = (Range<Address>, Address)> {
    let follow = move |slot: Address| {
        let node = memory.pointer(slot).ok()?.non_null()?;
        let (base, size) = (memory.pointer(node).ok()?, memory.u64(node + WORD).ok()?);
        (size > 0 && size % WORD == 0).then_some((base..base + size, node))
    };
    std::iter::successors(follow(list + HEAD), move |(before, node)| {
        follow(*node + link).filter(|(range, _)| range.start > before.start)
    })
    .take(MAX_REGIONS)
}

/// The reserved regions by their top.
pub struct List {
    by_top: FxHashMap<Address, Address>,
    /// Where a committed region keeps its link.
    link: u64,
    is_jdk8: bool,
}

impl List {
    /// The list as each of the layouts would have it. `is_list` knows a list by its C++ method table.
    pub fn readings(
        memory: &Memory,
        list: Address,
        is_list: impl Fn(Address) -> bool,
        is_jdk8: bool,
    ) -> impl Iterator<Item = Self> {
        let read = move |(reserved_link, link)| Self {
            by_top: regions(memory, list, reserved_link)
                .take_while(|(_, node)| is_list(*node + COMMITTED_LIST))
                .map(|(range, node)| (range.end, node))
                .collect(),
            link,
            is_jdk8,
        };
        LINKS.into_iter().map(read).filter(|it| it.by_top.len() > 1)
    }

    /// Whether a region ends at this address.
    pub fn has_top(&self, top: Address) -> bool {
        self.by_top.contains_key(&top)
    }

    /// The bytes that are on record as committed for the stack with this top.
    pub fn committed(&self, memory: &Memory, top: Address) -> Result<u64, &'static str> {
        let region = *self.by_top.get(&top).ok_or(NOT_TRACKED)?;
        if self.is_jdk8 && memory.u8(region + ALL_COMMITTED) == Ok(1) {
            return memory.u64(region + WORD).map_err(|_| NOT_FOUND);
        }
        let parts = regions(memory, region + COMMITTED_LIST, self.link);
        let (bytes, end) = parts.fold((0u64, Address::NULL), |(bytes, _), (part, _)| {
            (bytes.saturating_add(part.end - part.start), part.end)
        });
        // Until a report has measured a stack, only its guard is on record.
        (top - end < PAGE).then_some(bytes).ok_or(NOT_MEASURED)
    }
}
