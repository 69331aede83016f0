//! `nmt-stacks`: the memory that stacks take.

mod explanations;
mod text;

use jweft_formats::AsText;
use jweft_snapshot::{OsStackUse, Sizes, StackMemory, VirtualStacks};
use jweft_target::{Address, Evidence};
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::failure::Result;
use crate::output::Output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {}

#[derive(Serialize)]
#[serde(tag = "type", rename = "stack")]
struct StackRecord<'a> {
    os_tid: u32,
    name: Option<&'a str>,
    role: &'static str,
    low: Option<AsText<Address>>,
    high: Option<AsText<Address>>,
    #[serde(flatten)]
    sizes: Sizes,
    method: Option<&'static str>,
    exact: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "totals")]
struct TotalsRecord {
    threads: usize,
    #[serde(flatten)]
    sizes: Sizes,
    exact: bool,
    virtual_stacks: VirtualStacks,
    pools: Vec<PoolRecord>,
    explanations: Vec<String>,
}

#[derive(Serialize)]
struct PoolRecord {
    name: &'static str,
    count: u64,
    bytes: u64,
}

/// The records of `nmt-stacks`, which the web page shows too.
#[derive(Serialize)]
pub struct MemoryRecords<'a> {
    stacks: Vec<StackRecord<'a>>,
    totals: TotalsRecord,
}

impl<'a> MemoryRecords<'a> {
    pub fn new(memory: &'a StackMemory) -> Self {
        let stack = |stack: &'a OsStackUse| StackRecord {
            os_tid: stack.os_tid,
            name: stack.name.as_deref(),
            role: stack.role.name(),
            low: stack.range.as_ref().map(|it| AsText(it.start)),
            high: stack.range.as_ref().map(|it| AsText(it.end)),
            sizes: stack.sizes,
            method: stack.evidence.map(Evidence::name),
            exact: stack.exact,
        };
        let sizes = Sizes::sum(memory.stacks.iter());
        let pools = memory.pools.iter().map(|pool| PoolRecord {
            name: pool.name,
            count: pool.count,
            bytes: pool.bytes,
        });
        Self {
            stacks: memory.stacks.iter().map(stack).collect(),
            totals: TotalsRecord {
                threads: memory.stacks.len(),
                sizes,
                exact: memory.stacks.iter().all(|it| it.exact),
                virtual_stacks: memory.virtual_stacks,
                pools: pools.collect(),
                explanations: explanations::of(&memory.stacks, &sizes),
            },
        }
    }
}

pub fn run(_args: &Args, cx: &mut Context) -> Result<()> {
    let memory = cx.read_even_without_jvm("stack sizes", Extent::Little, |session| {
        Ok(session.stack_memory()?)
    })?;
    print(&memory, &mut cx.out)
}

pub fn print(memory: &StackMemory, out: &mut Output) -> Result<()> {
    if !out.json {
        return Ok(text::write(out, memory)?);
    }
    let records = MemoryRecords::new(memory);
    records.stacks.iter().try_for_each(|it| out.record(it))?;
    out.record(&records.totals)
}
