//! OS threads, and how a native unwinder gets past Java code.
//!
//! Java frames are not on the C stack. Each entry into the VM leaves one frame there, written in assembler and without
//! an unwind table, and all the Java frames of that entry belong to it. Compiled code switches to the Java stack, and
//! back to that frame whenever it calls C.

use std::ops::Range;

use jweft_model::{Context, Error, Result, Step, limits};
use jweft_target::{Address, Registers};

use crate::frame::{Entry, Holder};
use crate::linkage::{SLOT, entry_frame};
use crate::vm::OpenJ9;

impl OpenJ9 {
    /// The mapping that holds a thread's C stack. The C library keeps its record of a thread at the top of that.
    pub fn c_stack(&self, thread: Address) -> Result<Option<Range<Address>>> {
        let (image, layout) = (&self.image, &self.image.layout);
        let entry = image.pointer(thread + layout.thread.entry)?.non_null();
        let handle = image
            .pointer(image.pointer(thread + layout.thread.os_thread)? + layout.os_thread.handle)?;
        Ok(image
            .process
            .mapping_at(entry.unwrap_or(handle))
            .map(|mapping| mapping.start..mapping.end))
    }

    /// A thread's id as the target numbers it, or else as the VM does: a dump from a forked child lacks the thread.
    pub fn os_tid(&self, thread: Address) -> Result<u32> {
        let (image, layout) = (&self.image, &self.image.layout);
        let os_thread = image.pointer(thread + layout.thread.os_thread)?;
        let tid = image
            .u32(os_thread + layout.os_thread.tid)
            .reading("the thread", thread)? as u32;
        // One in compiled code is on its Java stack.
        let stacks = [
            self.c_stack(thread)?,
            image
                .stack(image.pointer(thread + layout.thread.stack)?)
                .ok(),
        ];
        let mut found = stacks
            .into_iter()
            .flatten()
            .filter_map(|stack| image.process.thread_on(tid, stack));
        Ok(found
            .find(|found| found.tid != tid)
            .map_or(tid, |found| found.tid))
    }

    /// The entry in which a carrier mounted its continuation. Mounting cuts the chain there.
    pub fn mounting_entry(&self, carrier: Address) -> Result<Entry> {
        let mut entries = self.chain(self.recorded_start(carrier)?.entry)?;
        Ok(entries.pop().unwrap_or_default())
    }

    /// The entries of a `J9VMThread`, newest first. While it carries a continuation, that has the link to the older.
    fn entries(&self, thread: Address) -> Result<Vec<Entry>> {
        let mut entries = self.chain(self.recorded_start(thread)?.entry)?;
        if let Ok(Holder::Continuation(structure)) = self.platform_holder(thread, None)
            && let Some(older) = self
                .image
                .continuation_start(structure)?
                .entry
                .older
                .non_null()
        {
            entries.extend(self.chain(self.image.entry(older)?)?);
        }
        Ok(entries)
    }

    fn chain(&self, mut entry: Entry) -> Result<Vec<Entry>> {
        let mut entries = vec![entry];
        while let Some(older) = entry.older.non_null() {
            if entries.len() == limits::STACK_DEPTH || older <= entry.registers {
                return Err(Error::corrupt(
                    "the entry-local storage",
                    older,
                    "it is not beneath the newer one",
                ));
            }
            entry = self.image.entry(older)?;
            entries.push(entry);
        }
        Ok(entries)
    }

    /// See [`Vm::step`](jweft_model::Vm::step).
    pub fn step_out(&self, os_tid: u32, registers: &Registers) -> Result<Option<Step>> {
        let (Some(sp), Some(pc), Some(thread)) =
            (registers.sp(), registers.pc(), self.thread_on_os(os_tid)?)
        else {
            return Ok(None);
        };
        let entries = self.entries(thread)?;
        let compiled = self.walker.jit.contains(pc);
        let stack = self.recorded_start(thread)?.stack;
        // The part of the Java stack on which the VM's handler of a crash began to run.
        let fault = self
            .image
            .crash_registers(thread)?
            .and_then(|fault| fault.sp());
        let handler = stack.start..fault.filter(|sp| stack.contains(sp)).unwrap_or(stack.start);
        let entry = if handler.contains(&sp) {
            None
        } else if stack.contains(&sp) {
            // A signal handler, too, may run on the Java stack, and has unwind tables.
            entries.first().filter(|_| compiled || self.is_glue(pc))
        } else {
            let entry = entries.iter().find(|entry| entry.registers > sp);
            entry.filter(|entry| compiled || entry.registers - entry_frame::SP == sp)
        };
        let Some(base) = entry.and_then(|entry| entry.os_position) else {
            return Ok(None);
        };
        // After a crash on the Java stack, the VM's signal handler moves to the entry frame for more room. The routine
        // that does so has a frame like that one, and keeps the stack pointer that it left in a register.
        let left = registers
            .arch()
            .register_number(entry_frame::LEFT_STACK)
            .and_then(|number| registers.get(number));
        let switch = left
            .map(Address)
            .filter(|left| !stack.contains(&sp) && handler.contains(left));
        let base = switch.map_or(base, |left| left + entry_frame::SP);
        let fp = self.image.pointer(base - entry_frame::FP)?;
        if fp - base > entry_frame::LARGEST {
            return Err(Error::corrupt(
                "the interpreter's entry frame",
                base,
                format!("its frame pointer is {fp}"),
            ));
        }
        let arch = registers.arch();
        let mut caller = Registers::new(arch);
        caller.set_fp(self.image.pointer(fp)?);
        caller.set_pc(self.image.pointer(fp + SLOT)?);
        caller.set_sp(fp + 2 * SLOT);
        for (depth, number) in (1..).zip(
            entry_frame::PUSHED
                .into_iter()
                .filter_map(|name| arch.register_number(name)),
        ) {
            caller.set(number, self.image.word(fp - depth * SLOT)?);
        }
        Ok(Some(Step {
            name: match switch {
                Some(_) => "switch from the Java stack",
                None if compiled => "compiled code",
                None => "interpreter entry",
            }
            .into(),
            caller,
        }))
    }

    /// Whether `pc` is in the JIT's library or in the interpreter's entry, whose assembler runs on the Java stack.
    fn is_glue(&self, pc: Address) -> bool {
        let module = self.image.process.module_at(pc);
        module.is_some_and(|module| module.name().starts_with("libj9jit"))
            || self.image.library.contains(&pc)
    }

    pub fn thread_on_os(&self, os_tid: u32) -> Result<Option<Address>> {
        if self.by_os_tid.get().is_none() {
            let threads = self.vm_threads()?.all.iter();
            let known = threads
                .filter_map(|&(thread, _)| Some((self.os_tid(thread).ok()?, thread)))
                .collect();
            self.image.memory().check_cancelled()?;
            self.by_os_tid.get_or_init(|| known);
        }
        Ok(self
            .by_os_tid
            .get()
            .and_then(|threads| threads.get(&os_tid))
            .copied())
    }
}
