//! The signal and the frame that ended a process.

use jweft_model::{Result, Vm};
use jweft_snapshot::{Crash, NativeFrame};
use jweft_target::Origin;
use jweft_unwind::Found;

use super::MixedStacks;
use super::os_stack::{OsFrame, OsStackWalk};

/// `si_code` of a signal that `kill` sent.
const SI_USER: i32 = 0;

/// How the names begin of the functions through which a JVM aborts on an error that it has found itself.
const ERROR_REPORTERS: [&str; 4] = [
    "os::abort(",
    "VMError::",
    "report_fatal(",
    "report_vm_error(",
];

fn reports_errors(frame: &NativeFrame) -> bool {
    let symbol = frame.symbol.as_deref().unwrap_or_default();
    ERROR_REPORTERS.iter().any(|name| symbol.starts_with(name))
}

impl MixedStacks {
    /// The crash that a core records, unless somebody asked for the core; or in a live process, the one that HotSpot
    /// is reporting on the OS thread `selected`.
    pub fn crash(&self, vm: &dyn Vm, selected: Option<u32>) -> Result<Option<Crash>> {
        let threads = self.process.threads();
        let (tid, last) = match (self.process.origin(), selected) {
            (Origin::Core(_), _) => match threads.iter().find(|it| it.signal.is_some()) {
                Some(thread) => (thread.tid, thread.signal),
                None => return Ok(None),
            },
            (_, Some(tid)) => (self.process.inner_tid(tid), None),
            (_, None) => return Ok(None),
        };
        // OpenJ9 dumps a forked child, which has one thread and signals itself whatever the occasion.
        let forked = threads.len() == 1;
        if last.is_some_and(|last| last.code == SI_USER) && !forked {
            return Ok(None);
        }
        let sp = self
            .process
            .registers(tid)
            .and_then(|registers| registers.sp());
        let os_tid = self.vm_tid(vm, tid);
        let frames = OsStackWalk::new(self, vm, os_tid).of_thread(sp, &[])?;
        // The handler may fault too while it reports, so the outermost signal is the first.
        let handled = frames
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, (frame, _))| match frame {
                OsFrame::Signal(Some(signal)) if signal.is_fatal() => Some((*signal, index + 1)),
                _ => None,
            });
        let is_reported = || {
            frames
                .iter()
                .filter_map(|it| self.describe(&it.0))
                .any(|it| reports_errors(&it))
        };
        let (signal, start) = match (handled, last) {
            // A JVM handles such signals in normal work too.
            (Some(_), None) if !is_reported() => return Ok(None),
            // `kill -SEGV` is a way to ask for an error log and a core.
            (Some((signal, _)), _) if signal.code == SI_USER => return Ok(None),
            (Some(found), _) => found,
            (None, Some(last)) if last.is_fault() || (last.is_fatal() && !forked) => (last, 0),
            (None, _) => return Ok(None),
        };
        let registers = match frames.get(start) {
            Some((OsFrame::Native(frame) | OsFrame::Generated(frame, _), _))
                if signal.is_fault() =>
            {
                Some(frame.registers.clone())
            }
            _ => None,
        };
        let mut beneath = frames[start..]
            .iter()
            .filter_map(|(frame, _)| self.describe(frame));
        let top = beneath.next();
        let caller = match &top {
            // A signal that a thread sends itself is raised inside the C library. Its caller is the one to name, or
            // the one that called the JVM's error reporter.
            Some(top) if !signal.is_fault() => {
                beneath.find(|frame| frame.module != top.module && !reports_errors(frame))
            }
            // There is no code at a wild pointer, so the fault is its caller's.
            _ => beneath
                .next()
                .filter(|frame| frame.found == Found::ReturnAddress),
        };
        Ok(caller.or(top).map(|frame| Crash {
            signal,
            message: None,
            os_tid,
            frame: self.with_sources(&frame).swap_remove(0),
            thread: None,
            registers,
            code: None,
            touched: None,
            is_stack_overflow: false,
        }))
    }

    /// The id under which the VM knows a thread of the core. A fork or a container makes the two differ.
    fn vm_tid(&self, vm: &dyn Vm, tid: u32) -> u32 {
        let sp = self
            .process
            .registers(tid)
            .and_then(|registers| registers.sp());
        let mut stacks = vm.os_stacks().into_iter().flatten();
        stacks
            .find(|stack| {
                stack
                    .range
                    .as_ref()
                    .zip(sp)
                    .is_some_and(|(range, sp)| range.contains(&sp))
            })
            .map_or(tid, |stack| stack.os_tid)
    }
}
