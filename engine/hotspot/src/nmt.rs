//! What native memory tracking has on record for thread stacks.
//!
//! No table describes its records. They are found by their shape, from a pointer in libjvm's data, and accepted only if
//! they hold a stack that the VM knows.

mod constants;
mod list;
mod tree;

use std::collections::BTreeMap;

use jweft_model::{Heap, OsStack, Result};
use jweft_target::Address;

use self::constants::{NOT_FOUND, NOT_TRACKED};
use self::list::{HEAD, List};
use self::tree::Tree;
use crate::constants::WORD;
use crate::tables::text;
use crate::vm::HotSpot;

/// Bytes of libjvm's zero-filled data. It is far above any real figure.
const MAX_DATA: u64 = 64 << 20;
/// Ends the header that the tracking puts before each allocation of the VM's.
const ALLOCATION_CANARY: u16 = 0xe99e;

enum Records {
    List(List),
    Tree(Tree),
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
        let found = self.tracked_records(stacks, self.tables.release(memory)? == 8);
        memory.check_cancelled()?;
        for stack in stacks {
            let figure = || {
                let records = found.as_ref().ok_or(NOT_FOUND)?;
                let range = stack.range.as_ref().ok_or(NOT_TRACKED)?;
                match records {
                    Records::List(list) => list.committed(memory, range.end),
                    Records::Tree(tree) => tree.committed(range),
                }
            };
            stack.tracked_committed = Some(figure());
        }
        Ok(())
    }

    fn tracked_records(&self, stacks: &[OsStack], is_jdk8: bool) -> Option<Records> {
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
        let tops = || stacks.iter().filter_map(|it| Some(it.range.as_ref()?.end));
        let read = |slot: Address| {
            // A baseline holds a stale copy of the records. Its list lies in libjvm's data, not on the C heap.
            let at = memory.pointer(slot).ok();
            let at = at.filter(|at| !image.contains(at) && is_safe(*at))?;
            if is_list(at) {
                memory.pointer(at + HEAD).ok().filter(|&it| is_safe(it))?;
                return List::readings(memory, at, is_list, is_jdk8)
                    .find(|list| tops().any(|top| list.has_top(top)))
                    .map(Records::List);
            }
            // The real tree was allocated before the tracking began, and so lacks the header that a baseline's has.
            if memory.u16(at - 2) == Ok(ALLOCATION_CANARY) {
                return None;
            }
            Tree::read(memory, at, is_safe)
                .filter(|tree| tops().any(|top| tree.has_top(top)))
                .map(Records::Tree)
        };
        let mut found = (0..(image.end - data).min(MAX_DATA))
            .step_by(WORD as usize)
            .filter_map(|offset| read(data + offset));
        match found.next()? {
            // Of two trees, either may be the stale one.
            Records::Tree(_) if found.next().is_some() => None,
            records => Some(records),
        }
    }
}
