//! What native memory tracking has on record for thread stacks.
//!
//! No table describes it. Up to JDK 25 it keeps a list of reserved regions, sorted by address, each with a list of
//! its committed parts. The list is found by its shape, and accepted only if it holds a stack that the VM knows.

use std::collections::BTreeMap;
use std::ops::Range;

use jweft_model::{Heap, OsStack, Result};
use jweft_target::{Address, Memory, PAGE};
use rustc_hash::FxHashMap;

use crate::constants::WORD;
use crate::tables::text;
use crate::vm::HotSpot;

/// A region starts with its base and its size. A reserved one goes on with its list of committed parts.
const COMMITTED_LIST: u64 = 2 * WORD;
/// A list is a pointer to its C++ method table, then its head.
const HEAD: u64 = WORD;
/// Where a reserved and a committed region keep their link. Older VMs have one word more, for a hash.
const LINKS: [(u64, u64); 2] = [(10 * WORD, 6 * WORD), (11 * WORD, 7 * WORD)];
/// JDK 8 marks a reserved region as committed whole, in place of listing its parts.
const ALL_COMMITTED: u64 = 10 * WORD + 4;
/// Regions in one list, and bytes of libjvm's zero-filled data. Both are far above any real figure.
const MAX_REGIONS: usize = 1 << 22;
const MAX_DATA: u64 = 64 << 20;

const NOT_FOUND: &str = "this JVM keeps its records in a form that jweft can't read";
const NOT_TRACKED: &str = "it has no record of them";
const NOT_MEASURED: &str =
    "it measures stacks only when it reports. Run `jcmd PID VM.native_memory` first";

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

impl HotSpot {
    /// Fills in `tracked_committed`, if tracking is on.
    pub(crate) fn add_tracked_figures(&self, stacks: &mut [OsStack]) -> Result<()> {
        let memory = self.heap.memory();
        let level = self.tables.find_flag("NativeMemoryTracking");
        let level = level.and_then(|flag| text(memory, flag).ok()?);
        if !matches!(level.as_deref(), Some("summary" | "detail")) {
            return Ok(());
        }
        let found = self.reserved_regions(stacks);
        memory.check_cancelled()?;
        let is_jdk8 = self.tables.release(memory)? == 8;
        for stack in stacks {
            let figure = || {
                let (by_top, link) = found.as_ref().ok_or(NOT_FOUND)?;
                let top = stack.range.as_ref().ok_or(NOT_TRACKED)?.end;
                let region = by_top.get(&top).ok_or(NOT_TRACKED)?;
                if is_jdk8 && memory.u8(*region + ALL_COMMITTED) == Ok(1) {
                    return memory.u64(*region + WORD).map_err(|_| NOT_FOUND);
                }
                let parts = regions(memory, *region + COMMITTED_LIST, *link);
                let (bytes, end) = parts.fold((0u64, Address::NULL), |(bytes, _), (part, _)| {
                    (bytes.saturating_add(part.end - part.start), part.end)
                });
                // Until a report has measured a stack, only its guard is on record.
                (top - end < PAGE).then_some(bytes).ok_or(NOT_MEASURED)
            };
            stack.tracked_committed = Some(figure());
        }
        Ok(())
    }

    /// The reserved regions by their top, and where committed regions keep their link.
    fn reserved_regions(&self, stacks: &[OsStack]) -> Option<(FxHashMap<Address, Address>, u64)> {
        let (process, memory) = (&self.walker.process, self.heap.memory());
        let libjvm = process.module_at(self.tables.find_flag("NativeMemoryTracking")?)?;
        let image = libjvm.range();
        let data = libjvm
            .segments()
            .find(|(_, writable)| *writable)?
            .0
            .end
            .align_up(WORD);
        // Following a stray pointer into a stack would map a page there, which the tracking would then count.
        let sps = process
            .threads()
            .iter()
            .filter_map(|it| process.registers(it.tid)?.sp());
        let unused: BTreeMap<_, _> = sps
            .filter_map(|sp| Some((sp, process.mapping_at(sp)?.start)))
            .collect();
        let is_safe = |at: Address| {
            process.mapping_at(at).is_some_and(|it| it.writable)
                && unused.range(at..).next().is_none_or(|(_, low)| at < *low)
        };
        let is_list = |at: Address| memory.pointer(at).is_ok_and(|it| image.contains(&it));
        let lists = (0..(image.end - data).min(MAX_DATA))
            .step_by(WORD as usize)
            .filter_map(|offset| memory.pointer(data + offset).ok())
            // A baseline holds a stale copy of the list, but in libjvm's data and not on the C heap.
            .filter(|list| !image.contains(list))
            .filter(|&list| is_safe(list) && is_list(list))
            .filter(|&list| memory.pointer(list + HEAD).is_ok_and(is_safe));
        let mut readings = lists.flat_map(|list| LINKS.map(|links| (list, links)));
        readings.find_map(|(list, (reserved_link, committed_link))| {
            let by_top: FxHashMap<_, _> = regions(memory, list, reserved_link)
                .take_while(|(_, node)| is_list(*node + COMMITTED_LIST))
                .map(|(range, node)| (range.end, node))
                .collect();
            let mut tops = stacks.iter().filter_map(|it| Some(it.range.as_ref()?.end));
            (by_top.len() > 1 && tops.any(|top| by_top.contains_key(&top)))
                .then_some((by_top, committed_link))
        })
    }
}
