//! The deadlines of threads that sleep in the kernel, from the arguments of their `futex` calls.

use std::time::Duration;

use crate::{Address, Arch, Process};

/// `FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG`: a wait until a time on the monotonic clock.
const WAIT_UNTIL: u32 = 9 | 128;
/// `FUTEX_BITSET_MATCH_ANY`, which the C library always passes.
const ANY_WAKER: u32 = u32::MAX;

impl Process {
    /// Each thread in a timed wait on a condition variable, with the time on the monotonic clock at which that ends.
    pub fn futex_deadlines(&self) -> impl Iterator<Item = (u32, Duration)> {
        let threads = self.threads().iter();
        threads.filter_map(|thread| Some((thread.tid, self.futex_deadline(thread.tid)?)))
    }

    fn futex_deadline(&self, tid: u32) -> Option<Duration> {
        // The kernel preserves these arguments while the call sleeps, but not the call's number.
        let names = match self.arch() {
            Arch::X86_64 => ["rsi", "r10", "r9"],
            Arch::Aarch64 => ["x1", "x3", "x5"],
        };
        let registers = self.registers(tid)?;
        let [operation, timespec, wakers] =
            names.map(|name| registers.get(self.arch().register_number(name)?));
        if (operation? as u32, wakers? as u32) != (WAIT_UNTIL, ANY_WAKER) {
            return None;
        }
        let timespec = Address(timespec?).non_null()?;
        let seconds = self.memory().u64(timespec).ok()?;
        let nanos = self.memory().u64(timespec + 8).ok()?;
        (nanos < 1_000_000_000).then(|| Duration::new(seconds, nanos as u32))
    }
}
