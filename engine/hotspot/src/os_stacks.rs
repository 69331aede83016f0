//! The stacks of the VM's OS threads, those that run no Java code included.

use std::ops::Range;

use jweft_model::{Heap, OsStack, Result, ThreadRole};
use jweft_target::{Address, StackGauge};

use crate::constants::{GUARD_UNIT, WORD};
use crate::tables::text;
use crate::threads::ThreadLayout;
use crate::vm::HotSpot;

/// How far beneath the top of a thread's stack the C library keeps its record of the thread.
const DESCRIPTOR_BYTES: u64 = 8192;

/// How the VM's names for threads begin.
const ROLES: [(&str, ThreadRole); 13] = [
    ("C1 Compiler", ThreadRole::Compiler),
    ("C2 Compiler", ThreadRole::Compiler),
    ("JVMCI", ThreadRole::Compiler),
    ("GC ", ThreadRole::Collector),
    ("G1 ", ThreadRole::Collector),
    ("Gang worker", ThreadRole::Collector),
    ("ParGC", ThreadRole::Collector),
    ("Shenandoah", ThreadRole::Collector),
    ("ZD", ThreadRole::Collector),
    ("ZWorker", ThreadRole::Collector),
    ("ZU", ThreadRole::Collector),
    ("XD", ThreadRole::Collector),
    ("XWorker", ThreadRole::Collector),
];

fn role(name: Option<&str>) -> Option<ThreadRole> {
    ROLES
        .iter()
        .find(|(prefix, _)| name.is_some_and(|name| name.starts_with(prefix)))
        .map(|entry| entry.1)
}

impl HotSpot {
    pub(crate) fn list_os_stacks(&self) -> Result<Vec<OsStack>> {
        let threads = self.listed_threads()?;
        let guard = self.guard_bytes()?;
        let mut stacks = Vec::new();
        for thread in &threads.all {
            let Some(os_tid) = thread.view.os_tid else {
                continue;
            };
            let name = self.platform_thread(thread)?.name;
            let compiler = role(Some(&name)).filter(|&role| role == ThreadRole::Compiler);
            stacks.push(OsStack {
                os_tid,
                name: Some(name),
                role: compiler.unwrap_or(ThreadRole::Java),
                range: Some(thread.view.stack.clone()),
                guard,
                tracked_committed: None,
                java_stack: None,
            });
        }
        let gauge = StackGauge::new(&self.walker.process);
        let known: rustc_hash::FxHashSet<u32> = stacks.iter().map(|stack| stack.os_tid).collect();
        for thread in self
            .walker
            .process
            .threads()
            .iter()
            .filter(|thread| !known.contains(&thread.tid))
        {
            self.heap.memory().check_cancelled()?;
            stacks.extend(self.unlisted_stack(&gauge, thread.tid)?);
        }
        self.add_tracked_figures(&mut stacks)?;
        Ok(stacks)
    }

    /// The red, yellow and reserved zones at the low end of each Java thread's stack.
    fn guard_bytes(&self) -> Result<Option<u64>> {
        let mut bytes = 0u64;
        for name in ["StackRedPages", "StackYellowPages", "StackReservedPages"] {
            match self.tables.find_flag(name) {
                Some(flag) => bytes += u64::from(self.heap.memory().u32(flag)?) * GUARD_UNIT,
                // Most builds of JDK 8 have no reserved zone. Any other absent flag leaves the size unknown.
                None if name == "StackReservedPages" && self.description.release == Some(8) => {}
                None => return Ok(None),
            }
        }
        Ok(Some(bytes))
    }

    /// The stack of one of the VM's threads that runs no Java code. No table leads to their list, but each was
    /// started with its `Thread` as the argument, which the C library keeps at the top of its stack.
    fn unlisted_stack(&self, gauge: &StackGauge, os_tid: u32) -> Result<Option<OsStack>> {
        let process = &self.walker.process;
        let Some(sp) = process
            .registers(os_tid)
            .and_then(|registers| registers.sp())
        else {
            return Ok(None);
        };
        // The VM did not start the first thread, which has the environment there.
        let is_first = process
            .mapping_at(sp)
            .is_some_and(|it| it.is_primordial_stack());
        let Some(bounds) = gauge.bounds_around(sp).filter(|_| !is_first) else {
            return Ok(None);
        };
        let layout = &self.threads()?.layout;
        // The words that are tried may point anywhere, and a small core must not keep what is there.
        let found = self.heap.memory().searched(
            || format!("VM thread below {}", bounds.range.end),
            || self.find_vm_thread(gauge, layout, bounds.range.clone(), sp),
        );
        let Some((low, high, name)) = found.flatten() else {
            return Ok(None);
        };
        Ok(Some(OsStack {
            os_tid,
            role: role(name.as_deref()).unwrap_or(ThreadRole::Vm),
            name: name.map(Into::into),
            range: Some(Address(low)..Address(high)),
            guard: Some(0),
            tracked_committed: None,
            java_stack: None,
        }))
    }

    /// The ends of the stack, and the name, of the `Thread` that runs at `sp` in a block of the C library's.
    fn find_vm_thread(
        &self,
        gauge: &StackGauge,
        layout: &ThreadLayout,
        block: Range<Address>,
        sp: Address,
    ) -> Option<(u64, u64, Option<String>)> {
        let (process, memory) = (&self.walker.process, self.heap.memory());
        let own_stack = |thread: Address| {
            let base = layout.stack_base.pointer(memory, thread).ok()?;
            let range = base - layout.stack_size.unsigned(memory, thread).ok()?..base;
            let fits = range.contains(&sp)
                && base <= block.end
                && range.start + 64 * GUARD_UNIT >= block.start;
            (fits
                && layout
                    .tid
                    .unsigned(memory, layout.os_thread.pointer(memory, thread).ok()?)
                    .is_ok())
            .then_some((thread, range))
        };
        let words = gauge.words(block.end - DESCRIPTOR_BYTES..block.end);
        let words = words.map(|(_, word)| Address(word));
        let mut pointers = words.filter(|&word| {
            word.0 % WORD == 0 && !block.contains(&word) && process.mapping_at(word).is_some()
        });
        let (thread, range) = pointers.find_map(own_stack)?;
        // Not every such thread is a NamedThread, so the field counts only if it leads to a plausible name.
        let name = self
            .tables
            .find_field("NamedThread::_name")
            .and_then(|field| text(memory, field.at(thread)).ok()?);
        let name = name.filter(|name| {
            name.len() > 3
                && name
                    .bytes()
                    .all(|byte| byte == b' ' || byte.is_ascii_graphic())
        });
        Some((range.start.0, range.end.0, name))
    }
}
