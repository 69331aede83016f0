//! The counters that the VM publishes for `jstat`.

use jweft_model::{Context, Error, Result};
use jweft_target::Memory;
use rustc_hash::FxHashMap;

use crate::tables::Tables;

/// The VM allows 2 MiB of them, and an entry has at least 28 bytes.
const MOST_COUNTERS: u64 = 1 << 17;
const MOST_TEXT: usize = 256;

/// The counters by their names, such as `sun.gc.collector.0.time`. Both are empty under `-XX:-UsePerfData`.
#[derive(Default)]
pub struct PerfCounters {
    pub numbers: FxHashMap<String, u64>,
    pub texts: FxHashMap<String, String>,
}

pub fn read(memory: &Memory, tables: &Tables) -> Result<PerfCounters> {
    let mut counters = PerfCounters::default();
    let Some(start) = memory
        .pointer(tables.global("PerfMemory::_prologue")?)?
        .non_null()
    else {
        return Ok(counters);
    };
    let number = |name, at| tables.field(name)?.unsigned(memory, at);
    let text = |at| memory.c_text(at, MOST_TEXT);
    let mut read = || {
        let mut entry = start + number("PerfDataPrologue::entry_offset", start)?;
        for _ in 0..number("PerfDataPrologue::num_entries", start)?.min(MOST_COUNTERS) {
            let name = text(entry + number("PerfDataEntry::name_offset", entry)?)?;
            let data = entry + number("PerfDataEntry::data_offset", entry)?;
            match number("PerfDataEntry::vector_length", entry)? {
                0 => drop(counters.numbers.insert(name, memory.u64(data)?)),
                _ => drop(counters.texts.insert(name, text(data)?)),
            }
            entry += number("PerfDataEntry::entry_length", entry)?;
        }
        Ok::<_, Error>(())
    };
    read().reading("the VM's counters", start)?;
    Ok(counters)
}
