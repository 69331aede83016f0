//! Whether collections have stopped making room.

use jweft_model::{FullHeap, FullHeapSign, Heap, Result};

use super::JavaHeap;
use super::collector::Collector;

/// From this share of the largest heap on, a concurrent collector makes threads wait for memory.
const NO_ROOM: f64 = 0.97;
/// The least that is in use in a full heap. The survivor spaces of a generational one stay empty.
const CROWDED: f64 = 0.65;
/// Full collections among the few that the VM's log holds, from which they count as its usual work.
const REPEATED: u32 = 3;
/// Full collections a second, from which they count as that.
const OFTEN: f64 = 0.02;
/// A record of the log has its time in seconds within this many words before its text.
const HEADER_WORDS: usize = 3;

/// One record of the log: its time, and how many full collections there had been.
fn records(log: &[u8]) -> Vec<(f64, u32)> {
    let starts = (8 * HEADER_WORDS..log.len()).step_by(8);
    let record = |start: usize| {
        let text = String::from_utf8_lossy(
            log[start..]
                .first_chunk::<64>()
                .filter(|it| it[0] == b'{')?,
        );
        let full = text
            .split_once(" (full ")?
            .1
            .split_once(')')?
            .0
            .parse()
            .ok()?;
        let header = log[start - 8 * HEADER_WORDS..start].as_chunks().0.iter();
        // The other words are pointers, which read as far smaller numbers.
        let time = header
            .map(|word| f64::from_le_bytes(*word))
            .find(|it| (1e-6..1e10).contains(it))?;
        Some((time, full))
    };
    starts.filter_map(record).collect()
}

/// How often full collections have run over the time that the log covers, if they are frequent.
fn rate(log: &[u8]) -> Option<f64> {
    let mut records = records(log);
    records.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (first, last) = (records.first()?, records.last()?);
    let count = last
        .1
        .checked_sub(first.1)
        .filter(|&count| count >= REPEATED)?;
    Some(f64::from(count) / (last.0 - first.0)).filter(|rate| (OFTEN..f64::MAX).contains(rate))
}

impl JavaHeap {
    /// How many collections have begun.
    pub fn collection_count(&self) -> Result<u32> {
        let count = self.tables.field("CollectedHeap::_total_collections")?;
        Ok(self.memory().u32(count.at(self.address))?)
    }

    /// See [`Vm::full_heap`](jweft_model::Vm::full_heap).
    pub fn fullness(&self) -> Result<Option<FullHeap>> {
        let (used, most) = (
            self.used_bytes()?,
            self.memory().u64(self.tables.flag("MaxHeapSize")?)?,
        );
        let share = used as f64 / most as f64;
        let sign = match self.collector {
            Collector::Epsilon => (share >= NO_ROOM).then_some(FullHeapSign::NoRoom),
            Collector::Z | Collector::Shenandoah => {
                (share >= NO_ROOM).then_some(FullHeapSign::NoRoomYet)
            }
            _ if share < CROWDED => None,
            _ => (self.collection_log()?.and_then(|log| rate(&log)))
                .map(FullHeapSign::FullCollections),
        };
        Ok(sign.map(|sign| FullHeap { used, most, sign }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn synthetic_log(records: &[(f64, u32)]) -> Vec<u8> {
        let record = |&(time, full): &(f64, u32)| {
            let text = format!(
                "{:128}",
                format!("{{Heap after GC invocations=9 (full {full}):")
            );
            [
                &time.to_le_bytes()[..],
                &0x7f00_0000_1000_u64.to_le_bytes(),
                &[0; 8],
                text.as_bytes(),
            ]
            .concat()
        };
        records.iter().flat_map(record).collect()
    }

    #[test]
    fn only_repeated_and_frequent_full_collections_have_a_rate() {
        assert_eq!(
            rate(&synthetic_log(&[(12.0, 14), (10.0, 4), (11.0, 9)])),
            Some(5.0)
        );
        assert_eq!(rate(&synthetic_log(&[(10.0, 4), (10.5, 5)])), None);
        assert_eq!(rate(&synthetic_log(&[(10.0, 4), (90_000.0, 14)])), None);
    }
}
