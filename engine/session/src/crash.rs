//! A crash with all that explains it: its thread, the VM's message, and what its addresses are.

use jweft_model::{Identity, IdentityKind, Result};
use jweft_snapshot::Crash;
use jweft_target::Address;

use crate::Session;

/// The room that the kernel needs on a stack to call a signal handler, and more than most frames take.
const NEAR: u64 = 4096;
/// How far from its stack pointer a frame may touch its stack, as Java code does to find an overflow early.
const FAR: u64 = 256 << 10;

impl Session {
    /// The fault that ended the process, if one did.
    pub fn crash(&self) -> Result<Option<Crash>> {
        self.crash_on(None)
    }

    /// The same, or the fault that a live JVM is reporting on the OS thread that a debugger has selected.
    pub fn crash_on(&self, selected: Option<u32>) -> Result<Option<Crash>> {
        let (warnings, found) = (
            self.warnings(),
            self.mixed_stacks().crash(self.vm(), selected),
        );
        let Some(mut crash) = warnings
            .survive("the cause of the crash is missing", found)?
            .flatten()
        else {
            return Ok(None);
        };
        let thread = self.thread_on(crash.os_tid);
        crash.thread = warnings
            .survive("the thread that crashed is missing", thread)?
            .flatten();
        crash.message = warnings
            .survive("the VM's message is missing", self.vm().last_words())?
            .flatten();
        crash.thread.iter_mut().try_for_each(|it| self.trace(it))?;
        // What these lookups miss is no gap in an answer about threads.
        let identify = |address| {
            warnings
                .capture(|| self.identify(address, Some(crash.os_tid)))
                .0
        };
        let generated = crash.frame.module.is_none().then_some(crash.frame.pc);
        (crash.code, crash.touched) = (
            generated.map(identify).transpose()?,
            crash.signal.address.map(identify).transpose()?,
        );
        crash.is_stack_overflow = is_stack_overflow(&crash, identify)?;
        Ok(Some(crash))
    }
}

fn is_stack_overflow(
    crash: &Crash,
    identify: impl Fn(Address) -> Result<Identity>,
) -> Result<bool> {
    let registers = crash
        .registers
        .as_ref()
        .filter(|_| crash.signal.name() == Some("SIGSEGV"));
    let Some((sp, pc)) = registers.and_then(|it| it.sp().zip(it.pc())) else {
        return Ok(false);
    };
    let is_guard = |it: &Identity| it.kind == IdentityKind::StackGuard;
    Ok(match crash.signal.address {
        // A jump into the stack faults near the stack pointer too.
        Some(address) if address == pc => false,
        Some(address) if crash.touched.as_ref().is_some_and(is_guard) => {
            sp.0.abs_diff(address.0) < FAR
        }
        Some(address) => sp.0.abs_diff(address.0) < NEAR,
        // Without room for the handler, the kernel ends the process with a signal that has no address.
        None => is_guard(&identify(sp)?) || is_guard(&identify(sp - NEAR)?),
    })
}
