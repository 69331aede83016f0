//! What a core that has lost its JVM still shows: the crash, and the native frames of the OS threads.

use jweft_model::{Result, Severity, Thread};
use jweft_snapshot::Crash;

use crate::cut_core::has_stack;
use crate::{FullStack, Session, StackOptions};

impl Session {
    /// The crash, and the stack of the OS thread `only` or else of each, the one that took a signal first.
    pub fn os_threads(
        &self,
        only: Option<u32>,
        options: StackOptions,
    ) -> Result<(Option<Crash>, Vec<FullStack>)> {
        let (process, warnings) = (self.process(), self.warnings());
        let signalled = process
            .threads()
            .iter()
            .find_map(|it| Some((it.tid, it.signal?)));
        let crash = match signalled {
            // A JVM ends every crash with an abort, and only the stack shows the fault that came first.
            Some((tid, signal))
                if signal.is_fatal() && !signal.is_fault() && !has_stack(process, tid) =>
            {
                warnings.gap(format!(
                    "the process ended with {} on OS thread {tid}. What led to that is lost with the thread's stack",
                    signal.name().unwrap_or("a signal")
                ));
                None
            }
            _ => self.crash()?,
        };
        let mut tids = only.map_or_else(
            || process.threads().iter().map(|it| it.tid).collect(),
            |tid| vec![tid],
        );
        tids.sort_by_key(|&tid| signalled.is_none_or(|(first, _)| first != tid));
        let mut stacks = Vec::new();
        for tid in tids {
            let (stack, own) =
                warnings.capture(|| FullStack::read(self, Thread::of_os(tid, ""), options));
            // Nearly every thread is incomplete for the one reason, and each says so beneath its own frames.
            let notes = own
                .list()
                .into_iter()
                .filter(|it| it.severity == Severity::Note);
            notes.for_each(|note| warnings.push(note));
            stacks.push(stack?);
        }
        Ok((crash, stacks))
    }
}
