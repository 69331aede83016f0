//! What threads that sleep in the kernel wait for, from the arguments of their `futex` calls.

use std::time::Duration;

use crate::{Address, Arch, Process};

/// `FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG`: a wait until a time on the monotonic clock.
const WAIT_UNTIL: u32 = 9 | 128;
/// `FUTEX_BITSET_MATCH_ANY`, which the C library always passes.
const ANY_WAKER: u32 = u32::MAX;
/// The flags that may be added to an operation: `FUTEX_PRIVATE_FLAG` and `FUTEX_CLOCK_REALTIME`.
const FLAGS: u32 = PRIVATE | 256;
const PRIVATE: u32 = 128;
/// `FUTEX_WAIT` and `FUTEX_WAIT_BITSET`.
const WAITS: [u32; 2] = [0, 9];
/// What a mutex's first word holds while threads sleep on it.
const CONTENDED: u32 = 2;
/// Where glibc's `pthread_mutex_t` has its owner's thread id.
const MUTEX_OWNER: u64 = 8;

/// A wait for what may be a `pthread_mutex_t`. Only the thread's frames can confirm that.
#[derive(Clone, Copy, Debug)]
pub struct MutexWait {
    /// Where it is.
    pub mutex: Address,
    /// The OS thread that holds it.
    pub owner: u32,
    /// Whether a time limit will end the wait.
    pub timed: bool,
    /// Whether other processes may hold it.
    pub is_shared: bool,
}

impl Process {
    /// Whether a thread was stopped in a system call. The kernel leaves its pc at that instruction or just after it.
    pub fn is_in_system_call(&self, tid: u32) -> bool {
        let call: &[u8] = match self.arch() {
            Arch::X86_64 => &[0x0f, 0x05],
            Arch::Aarch64 => &[0x01, 0x00, 0x00, 0xd4],
        };
        let is_call = |at| {
            self.memory()
                .bytes(at, call.len())
                .is_ok_and(|code| code == call)
        };
        let pc = self.registers(tid).and_then(|registers| registers.pc());
        pc.is_some_and(|pc| is_call(pc - call.len() as u64) || is_call(pc))
    }

    /// The mutex that a thread sleeps on, if the arguments of its system call look like that.
    pub fn mutex_wait(&self, tid: u32) -> Option<MutexWait> {
        let [mutex, operation, expected, timeout] = self.arguments(tid, [0, 1, 2, 3])?;
        let mutex = Address(mutex);
        let is_mutex = WAITS.contains(&(operation as u32 & !FLAGS))
            && expected as u32 == CONTENDED
            && self.memory().u32(mutex).ok()? == CONTENDED;
        let owner = self.memory().u32(mutex + MUTEX_OWNER).ok()?;
        (is_mutex && owner != 0).then_some(MutexWait {
            mutex,
            owner,
            timed: timeout != 0,
            is_shared: operation as u32 & PRIVATE == 0,
        })
    }

    /// Some arguments of a system call. The kernel preserves them while the call sleeps, but not the call's number.
    fn arguments<const N: usize>(&self, tid: u32, numbers: [usize; N]) -> Option<[u64; N]> {
        let names = match self.arch() {
            Arch::X86_64 => ["rdi", "rsi", "rdx", "r10", "r8", "r9"],
            Arch::Aarch64 => ["x0", "x1", "x2", "x3", "x4", "x5"],
        };
        let (registers, mut values) = (self.registers(tid)?, [0; N]);
        for (value, number) in values.iter_mut().zip(numbers) {
            *value = registers.get(self.arch().register_number(names[number])?)?;
        }
        Some(values)
    }

    /// Each thread in a timed wait on a condition variable, with the time on the monotonic clock at which that ends.
    pub fn futex_deadlines(&self) -> impl Iterator<Item = (u32, Duration)> {
        let threads = self.threads().iter();
        threads.filter_map(|thread| Some((thread.tid, self.futex_deadline(thread.tid)?)))
    }

    fn futex_deadline(&self, tid: u32) -> Option<Duration> {
        let [operation, timespec, wakers] = self.arguments(tid, [1, 3, 5])?;
        if (operation as u32, wakers as u32) != (WAIT_UNTIL, ANY_WAKER) {
            return None;
        }
        let timespec = Address(timespec).non_null()?;
        let seconds = self.memory().u64(timespec).ok()?;
        let nanos = self.memory().u64(timespec + 8).ok()?;
        (nanos < 1_000_000_000).then(|| Duration::new(seconds, nanos as u32))
    }
}
