//! What a collector that stops the world was doing when the target was stopped.
//!
//! A young collection copies objects and leaves their new addresses behind, so every reference can be followed. A
//! full one reuses the same header bits for where objects will go, so the two must be told apart.

use jweft_model::{Heap, Result};

use super::collector::Collector;
use super::constants::{FULL_COLLECTIONS, HEAP_LOG, HEAP_LOG_RECORD, HEAP_LOG_WORDS};
use super::zgc::Zgc;
use super::{JavaHeap, Motion};

/// The count of full collections at the end of the last collection, from the VM's log for crash reports.
/// `None` if `records` is not that log.
fn logged_full_collections(records: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(records).to_ascii_lowercase();
    let counts = |rest: &str| {
        let (all, rest) = rest.split_once(" (full ")?;
        Some((
            all.parse::<u32>().ok()?,
            rest.split_once(')')?.0.parse().ok()?,
        ))
    };
    let after = text
        .split("after gc invocations=")
        .skip(1)
        .filter_map(counts)
        .max();
    after
        .map(|(_, full)| full)
        .or(text.contains("before gc invocations=").then_some(0))
}

impl JavaHeap {
    /// Whether a full collection has left some objects unreadable, or all.
    pub fn is_compacting(&self) -> bool {
        matches!(self.motion, Motion::Lost(_) | Motion::Sliding(_))
            && self.collector != Collector::Z
    }

    pub(super) fn find_motion(&self) -> Result<Motion> {
        let active = self.tables.any_field(&[
            "CollectedHeap::_is_stw_gc_active",
            "CollectedHeap::_is_gc_active",
        ])?;
        let paused = self.memory().u8(active.at(self.address))? != 0;
        let is_full = match self.collector {
            Collector::Z => {
                return match Zgc::new(self.memory(), &self.tables, self.address) {
                    Err(error) if error.is_cancelled() => Err(error),
                    zgc => Ok(zgc.map_or_else(Motion::Lost, |zgc| Motion::Coloured(zgc.into()))),
                };
            }
            // Nothing is forwarded without a collection set, which its full collection starts by emptying.
            Collector::Shenandoah if self.shenandoah_regions().map_or(true, |it| it.1) => {
                Some(false)
            }
            _ if !paused => return Ok(Motion::Still),
            Collector::Shenandoah => None,
            _ => self.in_full_collection()?,
        };
        // The parallel collector changes references while it slides, so its plan doesn't settle them.
        let trusts_plan = is_full.is_some() && self.collector != Collector::Parallel;
        match is_full {
            Some(false) => Ok(Motion::Copying),
            _ => self.compaction(trusts_plan),
        }
    }

    /// The VM counts a full collection as it begins, and logs the count as it ends. `None` without the log.
    fn in_full_collection(&self) -> Result<Option<bool>> {
        let memory = self.memory();
        let all = self
            .tables
            .field("CollectedHeap::_total_collections")?
            .at(self.address);
        let full = memory.u32(all + FULL_COLLECTIONS)?;
        if full == 0 || full > memory.u32(all)? {
            return Ok((full == 0).then_some(false));
        }
        let logged = self
            .collection_log()?
            .and_then(|log| logged_full_collections(&log));
        Ok(logged.map(|logged| logged != full))
    }

    /// The records of the last few collections, which the VM keeps for crash reports.
    pub(super) fn collection_log(&self) -> Result<Option<Vec<u8>>> {
        let memory = self.memory();
        let entries = self
            .tables
            .find_flag("LogEventsBufferEntries")
            .map_or(Ok(10), |flag| memory.u32(flag))?;
        let log = memory.pointer(self.address + HEAP_LOG)?;
        for word in 1..HEAP_LOG_WORDS {
            // The records' address follows the log's capacity, its next index and its count.
            let at = log + 8 * word;
            if memory.u32(at).ok() == Some(entries) || memory.u32(at + 4).ok() == Some(entries) {
                let records = memory
                    .pointer(at + 16)
                    .and_then(|at| memory.bytes(at, entries.min(4096) as usize * HEAP_LOG_RECORD));
                if let Some(records) = records
                    .ok()
                    .filter(|it| logged_full_collections(it).is_some())
                {
                    return Ok(Some(records));
                }
            }
        }
        memory.check_cancelled()?;
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_finished_collection_gives_the_count_wherever_it_lies_in_the_ring() {
        let ring = b"{heap After GC invocations=12 (full 3):\0\xff{Heap before GC invocations=12 (full 4):\0\
                     {Heap after GC invocations=9 (full 2):\0";
        assert_eq!(logged_full_collections(ring), Some(3));
        assert_eq!(
            logged_full_collections(b"{Heap before GC invocations=0 (full 0):"),
            Some(0)
        );
        assert_eq!(logged_full_collections(b"something else"), None);
    }
}
