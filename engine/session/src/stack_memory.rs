//! Measures the memory that stacks take.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jweft_model::{Name, OsStack, Reach, Result};
use jweft_snapshot::{OsStackUse, Role, Sizes, StackMemory, VirtualStacks};
use jweft_target::{Address, Evidence, Process, Registers, StackBounds, StackGauge};
use rustc_hash::FxHashMap;

use crate::Session;

impl Session {
    /// Measures every stack. What can't be read becomes a warning.
    pub fn stack_memory(&self) -> Result<StackMemory> {
        let mut stacks = measure(self)?;
        stacks.sort_by_key(|it| (Reverse((it.sizes.resident, it.sizes.committed)), it.os_tid));
        let pools =
            (self.warnings()).survive("cached stacks are missing", self.vm().stack_pools())?;
        Ok(StackMemory {
            stacks,
            virtual_stacks: virtual_stacks(self)?,
            pools: pools.unwrap_or_default(),
        })
    }
}

/// The stack of each thread that the VM or the OS lists.
fn measure(session: &Session) -> Result<Vec<OsStackUse>> {
    let process = session.process();
    let known = session.warnings().survive(
        "the VM's records of its threads are missing",
        session.vm().os_stacks(),
    )?;
    // A thread that the VM has made but not yet started has no OS thread.
    let known = known.into_iter().flatten().filter(|it| it.os_tid != 0);
    if process.threads().is_empty() {
        session.warnings().gap("the stacks of threads that the VM doesn't know are missing: the target lists no OS threads");
    }
    let gauge = StackGauge::new(process);
    let mut rows = Vec::new();
    for (os_tid, sp, record) in pair(session, known.collect()) {
        let bounds = match record
            .as_ref()
            .and_then(|it| Some((it.range.clone()?, it.guard)))
        {
            Some((range, guard)) => Some(gauge.bounds_of(range, guard)),
            None => sp.and_then(|sp| gauge.bounds_around(sp)),
        };
        let mut row = describe(process, os_tid, sp, record);
        if let (Some(bounds), Some(sp)) = (&bounds, sp) {
            process.keep_stack(bounds, sp);
        }
        match bounds {
            Some(bounds) => fill(&mut row, &gauge, &bounds, sp)?,
            None => session.warnings().gap(format!("the stack of OS thread {os_tid} is missing: neither the VM nor the target says where it lies")),
        }
        rows.push(row);
    }
    Ok(rows)
}

/// Each thread's id, its stack pointer on its own stack, and the VM's record of it. Where a stack pointer lies decides
/// before the id does, since a core may number a container's threads from outside it.
fn pair(session: &Session, known: Vec<OsStack>) -> Vec<(u32, Option<Address>, Option<OsStack>)> {
    let process = session.process();
    let by_top: BTreeMap<_, _> = known
        .iter()
        .filter_map(|it| {
            it.range
                .as_ref()
                .map(|range| (range.end, (range.start, it.os_tid)))
        })
        .collect();
    let owner = |sp: Address| {
        let (_, &(low, tid)) = by_top.range(sp + 1..).next()?;
        (low <= sp).then_some(tid)
    };
    let mut known: FxHashMap<_, _> = known.into_iter().map(|it| (it.os_tid, it)).collect();
    let mut threads = Vec::new();
    for thread in process.threads() {
        let sp = match process.registers(thread.tid).and_then(Registers::sp) {
            // It may be on a signal stack.
            Some(sp) if owner(sp).is_none() => session
                .mixed_stacks()
                .interrupted_sp(thread.tid)
                .or(Some(sp)),
            sp => sp,
        };
        let record = sp.and_then(owner).and_then(|tid| known.remove(&tid));
        threads.push((thread.tid, sp, record));
    }
    for (tid, _, record) in threads.iter_mut().filter(|thread| thread.2.is_none()) {
        *record = known.remove(tid);
    }
    threads.extend(
        known
            .into_iter()
            .map(|(tid, record)| (tid, None, Some(record))),
    );
    threads
}

fn describe(
    process: &Process,
    os_tid: u32,
    sp: Option<Address>,
    record: Option<OsStack>,
) -> OsStackUse {
    let first_stack = sp
        .and_then(|sp| process.mapping_at(sp))
        .is_some_and(|mapping| mapping.is_primordial_stack());
    let java_stack = record
        .as_ref()
        .and_then(|record| record.java_stack.as_ref());
    let tracked = record.as_ref().and_then(|record| record.tracked_committed);
    OsStackUse {
        os_tid,
        untracked: tracked.and_then(|figure| figure.err()),
        role: match record.as_ref().map(|record| record.role) {
            Some(role) => Role::Known(role),
            None if first_stack => Role::Primordial,
            None => Role::Other,
        },
        sizes: Sizes {
            nmt_committed: tracked.and_then(|figure| figure.ok()),
            java_stack: java_stack.map(|stack| stack.range.end - stack.range.start),
            java_stack_used: java_stack.map(|stack| stack.used),
            ..Sizes::default()
        },
        name: name_of(process, os_tid, record.and_then(|record| record.name)),
        range: None,
        exact: false,
        evidence: None,
    }
}

/// The VM's name for a thread, or else the OS's, which is cut short.
fn name_of(process: &Process, os_tid: u32, known: Option<Name>) -> Option<Name> {
    known.or_else(|| process.thread_name(os_tid).map(Name::from))
}

fn fill(
    row: &mut OsStackUse,
    gauge: &StackGauge,
    bounds: &StackBounds,
    sp: Option<Address>,
) -> Result<()> {
    let measured = gauge.measure(bounds, sp)?;
    row.range = Some(bounds.range.clone());
    row.sizes = Sizes {
        reserved: Some(bounds.range.end - bounds.range.start),
        guard: Some(bounds.guard),
        committed: measured.committed,
        resident: measured.resident,
        used: measured.used,
        swapped: measured.swapped,
        huge: measured.huge,
        ..row.sizes
    };
    row.evidence = Some(measured.evidence);
    row.exact = bounds.exact && measured.evidence == Evidence::Pagemap;
    Ok(())
}

fn virtual_stacks(session: &Session) -> Result<VirtualStacks> {
    let threads = session.threads(Reach::Alive, &|thread| thread.is_virtual);
    let threads = session
        .warnings()
        .survive("virtual threads' stacks are missing", threads)?
        .unwrap_or_default();
    let sizes = threads
        .iter()
        .filter(|thread| thread.is_virtual && thread.stack_bytes > 0)
        .map(|thread| thread.stack_bytes);
    let count =
        Some(sizes.clone().count()).filter(|&count| count > 0 || !session.listing_has_gaps());
    Ok(VirtualStacks {
        count,
        bytes: count.map(|_| sizes.fold(0, u64::saturating_add)),
        in_heap: session.vm().description().stacks_in_heap,
    })
}
