//! Stops and releases the threads of a process with ptrace. Only the tracer runs this.
//!
//! Threads are *seized*, not attached: no `SIGSTOP` is sent, so when the tracer ends the kernel lets them all run on.

use std::time::{Duration, Instant};
use std::{mem, thread};

use ::procfs::process::{ProcState, Syscall};
use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::refusal::Refusal;
use super::wake_trap::WakeTrap;
use crate::{Arch, Registers, procfs};

/// How long a thread may take to get a processor and stop.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long to wait for a thread in an uninterruptible sleep, as on a dead file server. It runs no more of the
/// program without stopping first, so the wait gains only its registers.
const DISK_PATIENCE: Duration = Duration::from_millis(250);
/// Each trap takes a file descriptor, of which a process may have only 1,024.
const MAX_TRAPS: usize = 512;

/// The known registers of a thread, by DWARF number.
pub(super) type RegisterValues = Vec<(u16, u64)>;

/// What the tracer found at the stop.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stopped {
    pub(super) threads: Vec<u32>,
    /// Those that were told to stop, and are still in the kernel.
    pub(super) stuck: Vec<u32>,
    /// Whether job control had stopped the process already.
    pub(super) was_stopped: bool,
    /// For how long it has stood still so far.
    pub(super) pause: Duration,
}

enum State {
    Seized,
    /// Left asleep in a system call that a stop would break.
    Asleep(WakeTrap),
    Stopping,
    /// `signal` is the one that the thread was about to take, which it must get when it resumes.
    Stopped {
        signal: libc::c_int,
    },
    Suspended,
    Gone,
}

struct Tracee {
    tid: u32,
    state: State,
}

pub(super) struct Tracees {
    pid: u32,
    all: Vec<Tracee>,
    traps: usize,
    since: Option<Instant>,
}

impl Tracees {
    pub(super) fn new(pid: u32) -> Self {
        Self {
            pid,
            all: Vec::new(),
            traps: 0,
            since: None,
        }
    }

    /// Brings the process to rest. After a failure the tracer must end, which frees the threads that it has seized.
    pub(super) fn stop(&mut self) -> Result<Stopped, Refusal> {
        let (mut seen, deadline) = (FxHashSet::default(), Instant::now() + PATIENCE);
        // A thread that still runs may start another, so list them until no new one appears.
        while self.seize_new(&mut seen)? {
            self.stop_seized();
            self.await_stops(deadline);
        }
        let tids = |wanted: fn(&State) -> bool| {
            let matching = self.all.iter().filter(|tracee| wanted(&tracee.state));
            matching.map(|tracee| tracee.tid).collect::<Vec<_>>()
        };
        let stopped = Stopped {
            threads: tids(|state| !matches!(state, State::Gone)),
            stuck: tids(|state| matches!(state, State::Stopping)),
            was_stopped: !tids(|state| matches!(state, State::Suspended)).is_empty(),
            pause: self.since.map_or(Duration::ZERO, |since| since.elapsed()),
        };
        if stopped.threads.is_empty() {
            return Err(Refusal::Exited);
        }
        Ok(stopped)
    }

    /// The kernel lists the first thread first, so of two tracers that start together only one gets any.
    fn seize_new(&mut self, seen: &mut FxHashSet<u32>) -> Result<bool, Refusal> {
        let before = seen.len();
        let tids = procfs::thread_ids(self.pid).map_err(|_| Refusal::Exited)?;
        for tid in tids.into_iter().filter(|tid| seen.insert(*tid)) {
            match ptrace::seize(Pid::from_raw(tid as i32), ptrace::Options::empty()) {
                Ok(()) => self.all.push(Tracee {
                    tid,
                    state: State::Seized,
                }),
                Err(_) if procfs::has_exited(self.pid, tid) => {}
                Err(errno) => return Err(Refusal::diagnose(self.pid, tid, errno)),
            }
        }
        Ok(seen.len() > before)
    }

    fn stop_seized(&mut self) {
        let (pid, traps) = (self.pid, &mut self.traps);
        // Returns whether the thread is running.
        let mut leave_asleep = |tracee: &mut Tracee| {
            let call = procfs::syscall(pid, tracee.tid);
            let wanted = call.filter(|_| *traps < MAX_TRAPS);
            if let Some(trap) = wanted.and_then(|call| WakeTrap::set(pid, tracee.tid, call)) {
                tracee.state = State::Asleep(trap);
                *traps += 1;
            }
            call == Some(Syscall::Running)
        };
        // The traps are set before the pause begins. A running thread gets a second look, as it may have gone to sleep.
        let seized = (self.all.iter_mut()).filter(|tracee| matches!(tracee.state, State::Seized));
        let looked_at: Vec<_> = seized.map(|it| (leave_asleep(it), it)).collect();
        self.since.get_or_insert_with(Instant::now);
        for (was_running, tracee) in looked_at {
            if was_running {
                leave_asleep(tracee);
            }
            if matches!(tracee.state, State::Seized) {
                tracee.interrupt();
            }
        }
    }

    fn await_stops(&mut self, deadline: Instant) {
        let (pid, started) = (self.pid, Instant::now());
        let mut nap = Duration::from_micros(20);
        let mut awaited: Vec<_> = self.all.iter_mut().collect();
        loop {
            awaited.retain_mut(|tracee| {
                matches!(tracee.state, State::Stopping)
                    && matches!(tracee.poll(), State::Stopping)
                    && (started.elapsed() < DISK_PATIENCE
                        || procfs::state(pid, tracee.tid) != ProcState::Waiting)
            });
            if awaited.is_empty() || Instant::now() > deadline {
                return;
            }
            thread::sleep(nap);
            nap = (nap * 2).min(Duration::from_millis(2));
        }
    }

    /// The registers of each thread, as far as the kernel tells them.
    pub(super) fn registers(&self) -> Vec<(u32, RegisterValues)> {
        let of = |tracee: &Tracee| Some((tracee.tid, tracee.registers(self.pid)?));
        self.all.iter().filter_map(of).collect()
    }

    /// Stops a thread that was left asleep, and returns its registers.
    pub(super) fn interrupt(&mut self, tid: u32) -> Option<RegisterValues> {
        let index = self.all.iter().position(|tracee| tracee.tid == tid)?;
        if matches!(self.all[index].poll(), State::Asleep(_)) {
            self.all[index].interrupt();
            self.await_stops(Instant::now() + PATIENCE);
        }
        self.all[index].registers(self.pid)
    }

    /// Whether the process has been killed.
    pub(super) fn have_died(&self) -> bool {
        let mut alive = (self.all.iter()).filter(|tracee| !matches!(tracee.state, State::Gone));
        alive.all(|tracee| procfs::has_exited(self.pid, tracee.tid))
    }

    /// Lets the stopped threads run on. ptrace can't detach the others, so the tracer must end next.
    pub(super) fn release(mut self) {
        // The first thread goes last, since the next tracer waits for it.
        while let Some(mut tracee) = self.all.pop() {
            let signal = match tracee.poll() {
                State::Stopped { signal } => *signal,
                State::Suspended => 0,
                _ => continue,
            };
            // SAFETY: the last argument is a number, not a pointer. nix's wrapper can't pass a real-time signal.
            unsafe { libc::ptrace(libc::PTRACE_DETACH, tracee.tid, 0usize, signal as usize) };
        }
    }
}

impl Tracee {
    fn interrupt(&mut self) {
        // This fails only if the thread has just died, which the next poll reports.
        let _ = ptrace::interrupt(Pid::from_raw(self.tid as i32));
        self.state = State::Stopping;
    }

    /// Notes whether the thread has stopped or died.
    fn poll(&mut self) -> &State {
        if matches!(self.state, State::Stopping | State::Asleep(_))
            && let Some(state) = self.peek()
        {
            self.state = state;
        }
        &self.state
    }

    /// Reaping a stop would clear its signal in the kernel, and a killed tracer would then lose it.
    fn peek(&self) -> Option<State> {
        let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: all zeros is a valid `siginfo_t`.
        let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
        // SAFETY: `info` is writable.
        if unsafe { libc::waitid(libc::P_PID, self.tid, &mut info, flags) } != 0 {
            return (Errno::last() != Errno::EINTR).then_some(State::Gone);
        }
        // SAFETY: `waitid` fills in the fields of `SIGCHLD`, or leaves the zeros.
        let (pid, status) = unsafe { (info.si_pid(), info.si_status()) };
        // An event is our own interruption, or job control. Without one, a signal was being delivered.
        (pid != 0).then_some(match (status >> 8, status & 0xff) {
            _ if info.si_code != libc::CLD_TRAPPED => State::Gone,
            (0, signal) => State::Stopped { signal },
            (_, libc::SIGTRAP) => State::Stopped { signal: 0 },
            _ => State::Suspended,
        })
    }

    /// All registers of a stopped thread. Of one that sleeps in a system call, the program counter and stack pointer.
    fn registers(&self, pid: u32) -> Option<RegisterValues> {
        self.stopped_registers()
            .or_else(|| match procfs::syscall(pid, self.tid)? {
                Syscall::Blocked {
                    stack_pointer,
                    program_counter,
                    ..
                } => Some(vec![
                    (Arch::HOST.sp(), stack_pointer),
                    (Arch::HOST.pc(), program_counter),
                ]),
                _ => None,
            })
            .or_else(|| match &self.state {
                // It has just woken, and will stop where it slept.
                State::Asleep(trap) => {
                    Some(vec![(Arch::HOST.sp(), trap.sp), (Arch::HOST.pc(), trap.pc)])
                }
                _ => None,
            })
    }

    fn stopped_registers(&self) -> Option<RegisterValues> {
        let mut bytes = [0u8; 34 * 8];
        let mut vector = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        let set = libc::NT_PRSTATUS as usize;
        // SAFETY: the kernel writes at most `iov_len` bytes to `bytes`.
        let result =
            unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.tid, set, &raw mut vector) };
        let registers = || Registers::from_user_regs(Arch::HOST, &bytes[..vector.iov_len]);
        (result == 0).then(|| registers().iter().collect())
    }
}
