//! `nmt-stacks`: the memory that stacks take.

mod text;

use std::collections::BTreeMap;

use jweft_model::{Name, OsStack, Reach, ThreadRole};
use jweft_target::{Address, Evidence, Process, Registers, StackBounds, StackGauge};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Session;
use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {}

/// One OS thread's stack.
#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "stack")]
struct Row {
    os_tid: u32,
    name: Option<Name>,
    role: &'static str,
    low: Option<String>,
    high: Option<String>,
    #[serde(flatten)]
    sizes: Sizes,
    method: Option<&'static str>,
    exact: bool,
    #[serde(skip)]
    evidence: Option<Evidence>,
    /// Why native memory tracking, though on, gives no figure.
    #[serde(skip)]
    untracked: Option<&'static str>,
}

/// The figures of one stack or of several, in bytes. A sum is of the figures that are known.
#[derive(Clone, Copy, Default, Serialize)]
struct Sizes {
    reserved: Option<u64>,
    guard: Option<u64>,
    committed: Option<u64>,
    resident: Option<u64>,
    used: Option<u64>,
    swapped: Option<u64>,
    huge: Option<u64>,
    nmt_committed: Option<u64>,
    java_stack: Option<u64>,
    java_stack_used: Option<u64>,
}

impl Sizes {
    fn sum<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> Self {
        let sum = |field: fn(&Self) -> Option<u64>| {
            rows.clone()
                .filter_map(|row| field(&row.sizes))
                .reduce(u64::saturating_add)
        };
        Self {
            reserved: sum(|it| it.reserved),
            guard: sum(|it| it.guard),
            committed: sum(|it| it.committed),
            resident: sum(|it| it.resident),
            used: sum(|it| it.used),
            swapped: sum(|it| it.swapped),
            huge: sum(|it| it.huge),
            nmt_committed: sum(|it| it.nmt_committed),
            java_stack: sum(|it| it.java_stack),
            java_stack_used: sum(|it| it.java_stack_used),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "totals")]
struct Totals {
    threads: usize,
    #[serde(flatten)]
    sizes: Sizes,
    exact: bool,
    virtual_stacks: VirtualStacks,
    pools: Vec<Pool>,
    explanations: Vec<String>,
}

/// The memory that holds virtual threads' frames, apart from any OS stack.
#[derive(Default, Serialize)]
struct VirtualStacks {
    /// Unknown if none was found and some could not be read.
    count: Option<usize>,
    bytes: Option<u64>,
    in_heap: bool,
}

#[derive(Serialize)]
struct Pool {
    name: &'static str,
    count: u64,
    bytes: u64,
}

/// The records of `nmt-stacks`, largest stack first.
#[derive(Serialize)]
pub struct Survey {
    stacks: Vec<Row>,
    totals: Totals,
}

pub fn run(_args: &Args, cx: &mut Context) -> Result<()> {
    let Survey { stacks, totals } = survey(&*cx.session_or_os_threads()?)?;
    cx.resume();
    if !cx.out.json {
        return Ok(text::write(&mut cx.out, &stacks, &totals)?);
    }
    stacks.iter().try_for_each(|row| cx.out.record(row))?;
    cx.out.record(&totals)
}

/// Measures every stack. What can't be read becomes a warning of the session.
pub fn survey(session: &Session) -> jweft_model::Result<Survey> {
    let mut stacks = measure(session)?;
    stacks.sort_by_key(|row| {
        (
            std::cmp::Reverse((row.sizes.resident, row.sizes.committed)),
            row.os_tid,
        )
    });
    let sizes = Sizes::sum(stacks.iter());
    let pools = session
        .warnings()
        .survive("cached stacks are missing", session.vm().stack_pools())?;
    let totals = Totals {
        threads: stacks.len(),
        sizes,
        exact: stacks.iter().all(|row| row.exact),
        virtual_stacks: virtual_stacks(session)?,
        pools: pools
            .into_iter()
            .flatten()
            .map(|pool| Pool {
                name: pool.name,
                count: pool.count,
                bytes: pool.bytes,
            })
            .collect(),
        explanations: text::explanations(&stacks, &sizes),
    };
    Ok(Survey { stacks, totals })
}

/// A row for each thread that the VM or the OS lists.
fn measure(session: &Session) -> jweft_model::Result<Vec<Row>> {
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
            Some(sp) if owner(sp).is_none() => {
                session.weaver().interrupted_sp(thread.tid).or(Some(sp))
            }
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

fn describe(process: &Process, os_tid: u32, sp: Option<Address>, record: Option<OsStack>) -> Row {
    let first_stack = sp
        .and_then(|sp| process.mapping_at(sp))
        .is_some_and(|mapping| mapping.is_primordial_stack());
    let java_stack = record
        .as_ref()
        .and_then(|record| record.java_stack.as_ref());
    let tracked = record.as_ref().and_then(|record| record.tracked_committed);
    Row {
        os_tid,
        untracked: tracked.and_then(|figure| figure.err()),
        role: match record.as_ref().map(|record| record.role) {
            Some(ThreadRole::Java) => "java",
            Some(ThreadRole::Compiler) => "compiler",
            Some(ThreadRole::Collector) => "collector",
            Some(ThreadRole::Vm) => "vm",
            None if first_stack => "primordial",
            None => "other",
        },
        sizes: Sizes {
            nmt_committed: tracked.and_then(|figure| figure.ok()),
            java_stack: java_stack.map(|stack| stack.range.end - stack.range.start),
            java_stack_used: java_stack.map(|stack| stack.used),
            ..Sizes::default()
        },
        name: name_of(process, os_tid, record.and_then(|record| record.name)),
        ..Row::default()
    }
}

/// The VM's name for a thread, or else the OS's, which is cut short.
fn name_of(process: &Process, os_tid: u32, known: Option<impl Into<Name>>) -> Option<Name> {
    known
        .map(Into::into)
        .or_else(|| process.thread_name(os_tid).map(Name::from))
}

fn fill(
    row: &mut Row,
    gauge: &StackGauge,
    bounds: &StackBounds,
    sp: Option<Address>,
) -> jweft_model::Result<()> {
    let measured = gauge.measure(bounds, sp)?;
    row.low = Some(bounds.range.start.to_string());
    row.high = Some(bounds.range.end.to_string());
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
    row.method = Some(measured.evidence.name());
    row.exact = bounds.exact && measured.evidence == Evidence::Pagemap;
    Ok(())
}

fn virtual_stacks(session: &Session) -> jweft_model::Result<VirtualStacks> {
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
