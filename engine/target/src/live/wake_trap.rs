//! Holds a sleeping thread without waking it.
//!
//! A ptrace stop wakes a thread, and the kernel then restarts its system call, except for those that signal(7) lists:
//! they fail with `EINTR`. A thread in such a call is left asleep. A hardware breakpoint on the instruction after the
//! call sends it a signal if it wakes, and a signal stops a traced thread. The breakpoint lives in the tracer's file
//! descriptor and the signal is one that the process ignores, so nothing is left behind however the tracer ends.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt};

use ::procfs::process::{Status, Syscall};
use nix::libc::{self, c_int};
use nix::unistd::{geteuid, getuid};
use perf_event_open_sys::{bindings as perf, perf_event_open};

use crate::procfs;

/// The signals that do nothing unless a program handles them.
const IGNORED_BY_DEFAULT: [c_int; 3] = [libc::SIGURG, libc::SIGWINCH, libc::SIGCHLD];

/// Stops a seized thread as it returns from its system call, until this is dropped.
pub(super) struct WakeTrap {
    _breakpoint: OwnedFd,
    pub(super) pc: u64,
    pub(super) sp: u64,
}

impl WakeTrap {
    /// `None` if a stop does `call` no harm, or if the thread can't be held in this way.
    pub(super) fn set(pid: u32, tid: u32, call: Syscall) -> Option<Self> {
        let Syscall::Blocked {
            syscall_number,
            argument_registers,
            stack_pointer: sp,
            program_counter: pc,
        } = call
        else {
            return None;
        };
        let awaited = signals_awaited_by_fragile_call(pid, syscall_number, argument_registers)?;
        let choose_signal = || {
            let status = procfs::status(pid, tid).filter(may_signal)?;
            let in_use = status.sigblk | status.sigcgt | awaited;
            (IGNORED_BY_DEFAULT.into_iter()).find(|signal| in_use >> (signal - 1) & 1 == 0)
        };
        let signal = choose_signal()?;
        let trap = Self {
            _breakpoint: breakpoint(tid, pc, signal)?,
            pc,
            sp,
        };
        // The thread may have woken before the breakpoint was there.
        (choose_signal() == Some(signal) && procfs::syscall(pid, tid) == Some(call)).then_some(trap)
    }
}

/// For a call that a stop would break, the signals that the call itself takes. `None` for any other call, and for one
/// that swaps the signal mask, since `/proc` then hides the mask that applies after it.
#[cfg(target_arch = "x86_64")]
fn signals_awaited_by_fragile_call(pid: u32, number: i64, arguments: [u64; 6]) -> Option<u64> {
    use libc::{
        SYS_accept, SYS_accept4, SYS_connect, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_epoll_wait,
        SYS_io_getevents, SYS_io_uring_enter, SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmmsg,
        SYS_recvmsg, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop, SYS_sendfile, SYS_sendmmsg,
        SYS_sendmsg, SYS_sendto, SYS_write, SYS_writev,
    };
    let is_socket = |fd| {
        fs::metadata(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|it| it.file_type().is_socket())
    };
    #[allow(non_upper_case_globals, reason = "these are libc's names")]
    match number {
        SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
        | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_epoll_wait | SYS_semop | SYS_semtimedop
        | SYS_io_getevents => Some(0),
        SYS_read | SYS_readv | SYS_write | SYS_writev | SYS_sendfile => {
            is_socket(arguments[0]).then_some(0)
        }
        SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_uring_enter => (arguments[4] == 0).then_some(0),
        SYS_rt_sigtimedwait => {
            let mut set = [0; 8];
            let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
            memory.read_exact_at(&mut set, arguments[0]).ok()?;
            Some(u64::from_le_bytes(set))
        }
        _ => None,
    }
}

/// Traps have been run on x86-64 only, and one that failed to fire would let a thread run during the stop.
#[cfg(not(target_arch = "x86_64"))]
fn signals_awaited_by_fragile_call(_: u32, _: i64, _: [u64; 6]) -> Option<u64> {
    None
}

/// The kernel silently drops a file's signal unless its owner is the thread's user, or the machine's own root.
fn may_signal(thread: &Status) -> bool {
    let is_root_of_machine = || {
        let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
        map.split_whitespace().eq(["0", "0", "4294967295"])
    };
    getuid().as_raw() == thread.ruid || (geteuid().is_root() && is_root_of_machine())
}

/// Makes the kernel send `signal` to the thread when it reaches `pc`.
fn breakpoint(tid: u32, pc: u64, signal: c_int) -> Option<OwnedFd> {
    // From <linux/fcntl.h>; the libc crate lacks them.
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;

    let mut event = perf::perf_event_attr {
        type_: perf::PERF_TYPE_BREAKPOINT,
        size: size_of::<perf::perf_event_attr>() as u32,
        bp_type: perf::HW_BREAKPOINT_X,
        ..Default::default()
    };
    event.__bindgen_anon_1.sample_period = 1;
    event.__bindgen_anon_3.bp_addr = pc;
    event.__bindgen_anon_4.bp_len = size_of::<usize>() as u64;
    event.set_pinned(1);
    event.set_exclude_kernel(1);
    event.set_exclude_hv(1);
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `event` is a whole structure of the size that it states.
    let fd = unsafe { perf_event_open(&mut event, tid as i32, -1, -1, flags) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd) })?;
    let (fd, owner) = (file.as_raw_fd(), [F_OWNER_TID, tid as c_int]);
    // SAFETY: `owner` has the layout of `struct f_owner_ex`, and the other arguments are numbers.
    let is_set = unsafe {
        libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()) == 0
            && libc::fcntl(fd, F_SETSIG, signal) == 0
            && libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC) == 0
    };
    is_set.then_some(file)
}
