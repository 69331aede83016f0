//! Where OS threads' stacks lie, and how much of each is in memory.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::Memory;
use crate::elf::{is_zero, u64_at};
use crate::{Address, Fault, FaultKind, GapCause, Mapping, Origin, PAGE, Process, procfs};

/// The C library's default guard is one page, of at most this size. A larger inaccessible neighbour is something else.
const MAX_LIBC_GUARD: u64 = 64 * 1024;
/// Room for a JVM's guard zones as well, below a thread that it has no record of.
const MAX_GUARD: u64 = 1 << 20;
/// The largest stack that is measured. A JVM refuses more than 1 GiB.
const MAX_STACK: u64 = 16 << 30;
/// How far above a stack pointer to look for the C library's record of the thread.
const MAX_DESCRIPTOR_SEARCH: u64 = 64 << 20;

/// How far beneath the top of a stack that record lies, in a program with a usual amount of thread-local data.
const DESCRIPTOR_BYTES: u64 = 8192;

const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
/// A guard made by `madvise`, which the page map also reports as swapped.
const GUARD_REGION: u64 = 1 << 58;
const EXCLUSIVE: u64 = 1 << 56;

/// The extent of a stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackBounds {
    /// All of it, the guard included.
    pub range: Range<Address>,
    /// Inaccessible bytes at the low end.
    pub guard: u64,
    /// `false` if the top is only that of a mapping, which may hold more than this stack.
    pub exact: bool,
}

/// How a target let us know which pages are touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The kernel's page map: exact.
    Pagemap,
    /// The pages of a core that are not all zeros: a lower bound.
    CoreScan,
    /// The stack pointer alone: a lower bound of what is committed, and nothing of what is resident.
    StackPointer,
}

impl Evidence {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pagemap => "pagemap",
            Self::CoreScan => "core-scan",
            Self::StackPointer => "stack-pointer",
        }
    }
}

/// The memory that a stack takes, in bytes. Guard pages are in none of the figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackUse {
    /// From the stack pointer to the top.
    pub used: Option<u64>,
    /// From the lowest touched page to the top.
    pub committed: Option<u64>,
    /// In RAM.
    pub resident: Option<u64>,
    /// In swap.
    pub swapped: Option<u64>,
    /// The part of `resident` that is in transparent huge pages.
    pub huge: Option<u64>,
    /// Where the figures come from.
    pub evidence: Evidence,
}

#[derive(Default)]
struct Touched {
    lowest: Option<Address>,
    resident: u64,
    swapped: u64,
}

/// Measures stacks without faulting in any page.
pub struct StackGauge<'a> {
    process: &'a Process,
    pagemap: Option<File>,
    page: u64,
    huge: OnceCell<Vec<(Range<Address>, u64)>>,
    /// Every thread's, in order.
    stack_pointers: OnceCell<Vec<Address>>,
}

impl<'a> StackGauge<'a> {
    /// A gauge that uses the best evidence that `process` offers.
    pub fn new(process: &'a Process) -> Self {
        let pagemap = match process.origin() {
            Origin::Local { pid } => File::open(format!("/proc/{pid}/pagemap")).ok(),
            Origin::Remote | Origin::Core(_) => None,
        };
        // SAFETY: `sysconf` has no preconditions.
        let host_page = unsafe { nix::libc::sysconf(nix::libc::_SC_PAGESIZE) } as u64;
        Self {
            process,
            page: if pagemap.is_some() { host_page } else { PAGE },
            pagemap,
            huge: OnceCell::new(),
            stack_pointers: OnceCell::new(),
        }
    }

    /// Completes a VM's record of a stack with the C library's guard. Without `guard`, the mappings say.
    pub fn bounds_of(&self, range: Range<Address>, guard: Option<u64>) -> StackBounds {
        let size = range.end.0.saturating_sub(range.start.0);
        let mapped_guard = || {
            self.guard_at(range.start)
                .map(|guard| guard.end - range.start)
        };
        let guard = guard
            .filter(|guard| *guard > 0)
            .or_else(mapped_guard)
            .unwrap_or(0)
            .min(size);
        let below = self
            .guard_at(range.start - 1)
            .map(|it| range.start - it.start)
            .filter(|size| *size <= MAX_LIBC_GUARD);
        let recorded_guard = || {
            let near_top = range.end - DESCRIPTOR_BYTES.min(size)..range.end;
            let block = self.described_block(near_top, range.start - MAX_GUARD..range.end)?;
            (block.range.start + block.guard == range.start).then_some(block.guard)
        };
        let below = below.or_else(recorded_guard).unwrap_or(0);
        StackBounds {
            range: range.start - below..range.start + size,
            guard: guard + below,
            exact: true,
        }
    }

    /// The stack around the stack pointer of a thread that no VM has a record of. `None` if nothing sets it apart from
    /// other threads' stacks.
    pub fn bounds_around(&self, sp: Address) -> Option<StackBounds> {
        let mapping = self.process.mapping_at(sp)?;
        if mapping.is_primordial_stack() {
            return Some(StackBounds {
                range: mapping.start..mapping.end,
                guard: 0,
                exact: true,
            });
        }
        let guard = self.guard_at(mapping.start - 1).map_or(0, Mapping::size);
        let above = sp..mapping.end.min(sp + MAX_DESCRIPTOR_SEARCH);
        if let Some(block) = self.described_block(above, mapping.start - guard..mapping.end) {
            let mapped_guard = mapping.start.max(block.range.start) - block.range.start;
            return Some(StackBounds {
                guard: block.guard.max(mapped_guard),
                ..block
            });
        }
        let guard = if guard <= MAX_GUARD { guard } else { 0 };
        (self.threads_in(mapping) <= 1).then(|| StackBounds {
            range: mapping.start - guard..mapping.end,
            guard,
            exact: false,
        })
    }

    fn threads_in(&self, mapping: &Mapping) -> usize {
        let all = self.stack_pointers.get_or_init(|| {
            let threads = self.process.threads().iter();
            let mut all: Vec<_> = threads
                .filter_map(|it| self.process.registers(it.tid)?.sp())
                .collect();
            all.sort();
            all
        });
        all.partition_point(|sp| *sp < mapping.end) - all.partition_point(|sp| *sp < mapping.start)
    }

    /// gdb's cores call every mapping readable, so a guard is known by being unwritable.
    fn guard_at(&self, address: Address) -> Option<&Mapping> {
        self.process
            .mapping_at(address)
            .filter(|it| !it.writable && !it.executable && it.path.is_none())
    }

    /// The stack that the C library's record in `searched` describes, if it lies within `limits`.
    ///
    /// Mappings can't tell: the kernel merges a stack with like neighbours, and from glibc 2.42 a guard comes from
    /// `madvise` and splits nothing. glibc and musl both keep their record of a thread at the top of its stack, and in
    /// it the start and the size of the block, side by side. In glibc the size of the guard follows.
    fn described_block(
        &self,
        searched: Range<Address>,
        limits: Range<Address>,
    ) -> Option<StackBounds> {
        let search = || {
            let found = self.find_block(searched.clone(), limits)?;
            Some([found.range.start.0, found.range.end.0, found.guard])
        };
        let name = || format!("stack block from {}", searched.start);
        let [low, top, guard] = self.process.memory().searched(name, search)??;
        (low.checked_add(guard)? <= top).then_some(StackBounds {
            range: Address(low)..Address(top),
            guard,
            exact: true,
        })
    }

    fn find_block(&self, searched: Range<Address>, limits: Range<Address>) -> Option<StackBounds> {
        let mut found: Option<StackBounds> = None;
        let mut before = [0; 2];
        for (at, third) in self.words(searched.clone()) {
            if found.as_ref().is_some_and(|it| at >= it.range.end) {
                break;
            }
            let [low, size] = before;
            before = [size, third];
            let (low, top) = (Address(low), Address(low.saturating_add(size)));
            let fits = (low.0 | size) % PAGE == 0
                && (limits.start..=searched.start).contains(&low)
                && (at..=limits.end.min(at + MAX_LIBC_GUARD)).contains(&top);
            // A frame may hold a copy of the bounds that leaves out the guard. The record lies above every frame.
            if fits && found.as_ref().is_none_or(|it| low <= it.range.start) {
                let is_guard = third % PAGE == 0 && third <= searched.start - low;
                found = Some(StackBounds {
                    range: low..top,
                    guard: if is_guard { third } else { 0 },
                    exact: true,
                });
            }
        }
        found
    }

    /// The words of a stack, with their addresses. Untouched pages are passed over, since a read would map them.
    /// A small core keeps none of them, so the caller is a [search](crate::Memory::searched).
    pub fn words(&self, range: Range<Address>) -> impl Iterator<Item = (Address, u64)> {
        let pages = (range.start.align_down(PAGE).0..range.end.0).step_by(PAGE as usize);
        let read = move |page: u64| {
            let mut bytes = vec![0; PAGE as usize];
            let target = &self.process.memory().space.target;
            target.read(Address(page), &mut bytes).ok()?;
            let word = move |at| Some((Address(page) + at as u64, u64_at(&bytes, at)?));
            Some((0..PAGE as usize).step_by(8).filter_map(word))
        };
        pages
            .filter(|&page| !self.is_untouched(page))
            .map_while(read)
            .flatten()
            .filter(move |(at, _)| range.contains(at))
    }

    fn is_untouched(&self, address: u64) -> bool {
        let mut entry = [0; 8];
        self.pagemap.as_ref().is_some_and(|map| {
            map.read_exact_at(&mut entry, address / self.page * 8)
                .is_ok()
        }) && u64::from_le_bytes(entry) & (PRESENT | SWAPPED) == 0
    }

    /// Measures a stack. `sp` is ignored if it lies elsewhere, as on a signal stack.
    pub fn measure(&self, bounds: &StackBounds, sp: Option<Address>) -> Result<StackUse, Fault> {
        let memory = self.process.memory();
        let name = || format!("stack use below {}", bounds.range.end);
        let mut fault = Memory::lack(bounds.range.start);
        let search = || self.count_pages(bounds, sp).map_err(|it| fault = it).ok();
        memory.searched(name, search).flatten().ok_or(fault)
    }

    fn count_pages(&self, bounds: &StackBounds, sp: Option<Address>) -> Result<StackUse, Fault> {
        self.process.memory().check_cancelled()?;
        let top = bounds.range.end;
        let usable = bounds.range.start + bounds.guard..top;
        let sp = sp.filter(|sp| bounds.range.contains(sp));
        let (evidence, touched) = match self.process.origin() {
            _ if top - usable.start > MAX_STACK => (Evidence::StackPointer, None),
            Origin::Core(_) => (Evidence::CoreScan, self.scan_core(&usable)?),
            Origin::Local { .. } | Origin::Remote => {
                (Evidence::Pagemap, self.read_pagemap(&usable))
            }
        };
        let evidence = if touched.is_some() {
            evidence
        } else {
            Evidence::StackPointer
        };
        let live = touched.as_ref().filter(|_| evidence == Evidence::Pagemap);
        let lowest = [
            touched.as_ref().map(|it| it.lowest.unwrap_or(top)),
            sp.map(|sp| sp.align_down(self.page)),
        ];
        Ok(StackUse {
            used: sp.map(|sp| top - sp),
            committed: lowest
                .into_iter()
                .flatten()
                .min()
                .map(|lowest| top - lowest.max(usable.start)),
            resident: touched.as_ref().map(|it| it.resident),
            swapped: live.map(|it| it.swapped),
            huge: live.map(|it| self.huge_bytes(&usable).min(it.resident)),
            evidence,
        })
    }

    fn read_pagemap(&self, range: &Range<Address>) -> Option<Touched> {
        let first = range.start.0 / self.page;
        let mut entries = vec![0; range.end.0.div_ceil(self.page).checked_sub(first)? as usize * 8];
        self.pagemap
            .as_ref()?
            .read_exact_at(&mut entries, first * 8)
            .ok()?;
        let mut touched = Touched::default();
        let mut contents = vec![0; self.page as usize];
        for (number, entry) in (first..).zip(entries.chunks(8)) {
            let (page, entry) = (Address(number * self.page), u64_at(entry, 0)?);
            if entry & (SWAPPED | GUARD_REGION) == SWAPPED {
                touched.swapped += self.page;
            } else if entry & PRESENT == 0 {
                continue;
            } else if entry & EXCLUSIVE == 0
                && self
                    .process
                    .memory()
                    .space
                    .target
                    .read(page, &mut contents)
                    .is_ok()
                && is_zero(&contents)
            {
                // A read of an untouched page, as by `gcore`, maps the kernel's one page of zeros, which costs nothing.
                continue;
            } else {
                touched.resident += self.page;
            }
            touched.lowest.get_or_insert(page);
        }
        Some(touched)
    }

    /// `None` if the core lacks some of the stack.
    fn scan_core(&self, range: &Range<Address>) -> Result<Option<Touched>, Fault> {
        let mut touched = Touched::default();
        let mut scratch = Vec::new();
        for page in (range.start.align_up(PAGE).0..range.end.0)
            .step_by(PAGE as usize)
            .map(Address)
        {
            match self
                .process
                .memory()
                .view(page, PAGE as usize, &mut scratch)
            {
                Ok(bytes) if is_zero(bytes) => {}
                Ok(_) => {
                    touched.lowest.get_or_insert(page);
                    touched.resident += PAGE;
                }
                Err(fault) => match (
                    fault.kind,
                    self.process.mapping_at(page).and_then(|it| it.gap),
                ) {
                    (FaultKind::Cancelled, _) => return Err(fault),
                    (_, Some(gap)) if gap.cause != GapCause::Filtered => return Ok(None),
                    // The first thread's stack is mapped only as far as it has grown.
                    _ => {}
                },
            }
        }
        Ok(touched.lowest.is_some().then_some(touched))
    }

    fn huge_bytes(&self, range: &Range<Address>) -> u64 {
        let huge = self.huge.get_or_init(|| match self.process.origin() {
            Origin::Local { pid } => {
                procfs::huge_pages(&fs::read(format!("/proc/{pid}/smaps")).unwrap_or_default())
            }
            Origin::Remote | Origin::Core(_) => Vec::new(),
        });
        let first = huge.partition_point(|(mapping, _)| mapping.end <= range.start);
        huge[first..]
            .iter()
            .take_while(|(mapping, _)| mapping.start < range.end)
            .map(|(_, bytes)| bytes)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;
    use crate::synthetic::Synthetic;

    #[test]
    fn a_synthetic_page_map_tells_swap_from_ram_guards_and_the_zero_page() {
        let page = |number| Address(number * PAGE);
        let entries = [
            0,
            SWAPPED | GUARD_REGION,
            PRESENT,
            SWAPPED,
            0,
            PRESENT | EXCLUSIVE,
        ];
        let pagemap = tempfile::tempfile().unwrap();
        pagemap
            .write_all_at(&entries.map(u64::to_le_bytes).concat(), 0)
            .unwrap();
        let process = Synthetic::new(Arch::X86_64).words(page(2), &[0]).process();
        let gauge = StackGauge {
            pagemap: Some(pagemap),
            ..StackGauge::new(&process)
        };
        let bounds = StackBounds {
            range: page(1)..page(6),
            guard: 0,
            exact: true,
        };
        let measured = gauge.measure(&bounds, Some(page(6) - 8)).unwrap();
        assert_eq!(
            [
                measured.committed,
                measured.resident,
                measured.swapped,
                measured.used
            ],
            [3 * PAGE, PAGE, PAGE, 8].map(Some)
        );
    }
}
