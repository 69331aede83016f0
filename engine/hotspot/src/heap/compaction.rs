//! References in the middle of a full collection.
//!
//! It marks, then writes each moving object's destination into its header, then changes every reference to that
//! destination, and only then slides the objects. Nothing says how far the third step has come, so a reference may be
//! an old address or a new one. While the heap still parses, the headers give the whole plan, and an address is in
//! doubt only if one object leaves it and another is to take it.

use jweft_model::{Error, Heap, Object, Result};
use jweft_target::Address;

use super::collector::Collector;
use super::constants::{DESTINATION_SHIFT, LOCK_BITS, MARKED};
use super::{Header, JavaHeap, Motion};

/// Moving objects in one plan, which then takes 384 MiB.
const MAX_MOVES: usize = 1 << 24;

/// Which objects a full collection is about to move.
pub(super) struct Plan {
    /// Each destination with the object that is to take it, sorted.
    moves: Vec<(Address, Object)>,
    /// The same objects, sorted by where they are.
    leaving: Vec<Object>,
    /// The heap's first address, if a header may name it: that looks the same as no destination.
    base: Option<Address>,
}

fn compacting(consequence: &str) -> Error {
    Error::unsupported(format!(
        "the JVM was stopped while a full collection was compacting the heap, so {consequence}; \
         stop it again, or take another core"
    ))
}

fn lost() -> Error {
    compacting("no object can be read")
}

impl Plan {
    /// The object that a reference means, whether the collector has changed it yet or not.
    pub fn resolve(&self, held: Object) -> Result<Object> {
        let at = held.address();
        match self
            .moves
            .binary_search_by_key(&at, |&(destination, _)| destination)
        {
            Err(_) if self.base != Some(at) => Ok(held),
            Ok(index) if self.leaving.binary_search(&held).is_err() => Ok(self.moves[index].1),
            _ => Err(compacting(&format!("{at} may mean either of two objects"))),
        }
    }
}

impl JavaHeap {
    /// How references are to be read during a collection that may be a full one. Unless `trusts_plan`, they are
    /// read only if no object has a destination.
    pub(super) fn compaction(&self, trusts_plan: bool) -> Result<Motion> {
        // JDK 24 made destinations relative to the heap, to leave room for compact headers.
        let is_relative = self.tables.is_at_least(24)?;
        // Until then the parallel collector kept its plan in tables of its own, and objects show no sign of it.
        if self.collector == Collector::Cms || self.collector == Collector::Parallel && !is_relative
        {
            return Ok(Motion::Lost(lost()));
        }
        match self.plan(is_relative, if trusts_plan { MAX_MOVES } else { 0 }) {
            Err(error) if error.is_cancelled() => Err(error),
            Err(_) => Ok(Motion::Lost(lost())),
            Ok(plan) if plan.moves.is_empty() => Ok(Motion::Still),
            Ok(plan) => Ok(Motion::Sliding(plan)),
        }
    }

    fn plan(&self, is_relative: bool, most: usize) -> Result<Plan> {
        let (memory, tables) = (self.memory(), &self.tables);
        let reserved = tables.field("CollectedHeap::_reserved")?.at(self.address);
        let base = tables
            .field("MemRegion::_start")?
            .pointer(memory, reserved)?;
        let words = tables
            .field("MemRegion::_word_size")?
            .unsigned(memory, reserved)?;
        let mask = match self.header {
            Header::Compact(_, shift) => (1 << shift) - 1,
            _ => u64::MAX,
        };
        let mut plan = Plan {
            moves: Vec::new(),
            leaving: Vec::new(),
            base: None,
        };
        self.walk_strictly(&mut |object| {
            let mark = self.mark(object)?;
            let destination = match (mark & mask) >> DESTINATION_SHIFT {
                _ if mark & LOCK_BITS != MARKED => return Ok(()),
                0 => {
                    plan.base = is_relative.then_some(base);
                    return Ok(());
                }
                words if is_relative => base + words.wrapping_mul(8),
                _ => Address(mark & !LOCK_BITS),
            };
            if (destination - base) / 8 >= words || plan.moves.len() == most {
                return Err(lost());
            }
            plan.moves.push((destination, object));
            plan.leaving.push(object);
            Ok(())
        })?;
        plan.moves.sort_unstable();
        Ok(plan)
    }
}
