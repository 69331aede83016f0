//! Safepoints, JNI critical regions, and the message of a fatal error.
//!
//! No table lists this state. Most of it is found through `libjvm.so`'s own symbols, which JDKs ship with.

use jweft_model::{Context, Heap, Result, Stall, VmState};
use jweft_target::Address;

use crate::constants::WORD;
use crate::tables::text;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// `SafepointSynchronize::_state` while no operation wants the threads to stop.
const NOT_SYNCHRONIZED: u32 = 0;
/// There are fewer kinds of VM operation than this.
const OPERATIONS: u64 = 256;
/// Critical regions that one thread may be inside. A larger count is some other field.
const NESTED_REGIONS: i32 = 1 << 16;
/// The size of `VMError::_detail_msg`.
const DETAIL_BYTES: usize = 1024;
/// The first release in which G1 pins a region, in place of holding off collections.
const G1_PINS: u32 = 22;

impl HotSpot {
    /// A static member of a C++ class.
    fn member(&self, class: &str, name: &str) -> Option<Address> {
        let symbol = format!("_ZN{}{class}{}{name}E", class.len(), name.len());
        self.heap.process.module_named("libjvm.so")?.symbol(&symbol)
    }

    /// See [`Vm::stall`](jweft_model::Vm::stall).
    pub(crate) fn find_stall(&self) -> Result<Option<Stall>> {
        let (memory, threads) = (self.heap.memory(), &self.threads()?.all);
        let state = self.member("SafepointSynchronize", "_state");
        let is_stopping = |at| memory.u32(at).reading("the state of safepoints", at);
        if state
            .map(is_stopping)
            .transpose()?
            .is_some_and(|state| state != NOT_SYNCHRONIZED)
        {
            let runs = |it: &&JavaThread| matches!(it.state, Some(VmState::InJava | VmState::InVm));
            return Ok(Some(Stall::Safepoint {
                operation: self.operation()?,
                laggards: threads
                    .iter()
                    .filter(runs)
                    .filter_map(|it| it.view.os_tid)
                    .collect(),
            }));
        }
        let pins = match self.description.collector {
            Some("G1") => self.tables.is_at_least(G1_PINS)?,
            collector => matches!(collector, Some("Shenandoah" | "Epsilon")),
        };
        let mut inside = Vec::new();
        for thread in threads.iter().filter(|_| !pins) {
            if self.is_in_critical_region(thread.address)? {
                inside.extend(thread.view.os_tid);
            }
        }
        Ok((!inside.is_empty()).then_some(Stall::CriticalRegion(inside)))
    }

    fn operation(&self) -> Result<Option<String>> {
        let (kind, names) = (
            self.member("SafepointTracing", "_current_type"),
            self.member("VM_Operation", "_names"),
        );
        let Some((kind, names)) = kind.zip(names) else {
            return Ok(None);
        };
        match u64::from(self.heap.memory().u32(kind)?) {
            kind @ ..OPERATIONS => text(self.heap.memory(), names + kind * WORD),
            _ => Ok(None),
        }
    }

    /// `_jni_active_critical` follows the members that compiled code throws exceptions through.
    fn is_in_critical_region(&self, thread: Address) -> Result<bool> {
        let count = match self
            .tables
            .find_field("JavaThread::_is_method_handle_return")
        {
            Some(before) => before.at(thread) + 4,
            None => self.tables.field("JavaThread::_exception_pc")?.at(thread) + 2 * WORD,
        };
        let count = self
            .heap
            .memory()
            .i32(count)
            .reading("the JavaThread", thread)?;
        Ok((1..NESTED_REGIONS).contains(&count))
    }

    /// See [`Vm::last_words`](jweft_model::Vm::last_words).
    pub(crate) fn fatal_message(&self) -> Result<Option<String>> {
        let Some(detail) = self.member("VMError", "_detail_msg") else {
            return Ok(None);
        };
        let detail = self
            .heap
            .memory()
            .c_string(detail, DETAIL_BYTES)
            .reading("the VM's message", detail)?;
        Ok((!detail.is_empty()).then(|| String::from_utf8_lossy(&detail).into_owned()))
    }
}
