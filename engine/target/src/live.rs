//! A live process, stopped with ptrace and read with `process_vm_readv`.
//!
//! Threads are *seized*, not attached: no `SIGSTOP` is sent, so if jweft dies the kernel lets them all run on.

use std::cell::{Cell, RefCell};
use std::io::IoSliceMut;
use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;

use crate::{Address, Arch, Fault, Mapping, Origin, OsThread, Registers, Target, procfs};

const HOST: Arch = if cfg!(target_arch = "aarch64") {
    Arch::Aarch64
} else {
    Arch::X86_64
};
/// A thread in an uninterruptible wait, as on a dead file server, never stops. The others must not wait for it.
const PATIENCE: Duration = Duration::from_secs(5);

struct Tracee {
    tid: Pid,
    stopped: bool,
    /// The signal that the thread was about to take, which it must get when it resumes.
    signal: libc::c_int,
    /// Whether job control had stopped the thread.
    suspended: bool,
}

pub(crate) struct Live {
    pid: u32,
    since: Instant,
    tracees: RefCell<Vec<Tracee>>,
    was_stopped: bool,
    /// Our own signal mask from before the stop.
    mask: Cell<Option<SigSet>>,
}

impl Live {
    pub(crate) fn attach(id: u32) -> Result<Self, String> {
        // Any thread's id names its process, as in `top -H`.
        let pid = procfs::status(id, id).ok_or(NO_PROCESS)?.tgid as u32;
        // Ctrl-Z must wait: a suspended jweft would leave the process stopped.
        let suspending = Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU;
        let mask = Cell::new(suspending.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok());
        let mut live = Self {
            was_stopped: false,
            mask,
            pid,
            since: Instant::now(),
            tracees: RefCell::default(),
        };
        let mut seen = FxHashSet::default();
        // A thread that still runs may start another, so list them until no new one appears.
        while live.seize_new(&mut seen)? {
            live.await_stops();
        }
        if live.tracees.borrow().is_empty() {
            return Err("it has exited".to_owned());
        }
        live.was_stopped = live.tracees.get_mut().iter().any(|it| it.suspended);
        Ok(live)
    }

    fn seize_new(&self, seen: &mut FxHashSet<u32>) -> Result<bool, String> {
        let before = seen.len();
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid)).map_err(|_| NO_PROCESS)?;
        let tids: Vec<u32> = tasks
            .filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        for id in tids.into_iter().filter(|id| seen.insert(*id)) {
            let tid = Pid::from_raw(id as i32);
            match ptrace::seize(tid, ptrace::Options::empty()) {
                Ok(()) => {
                    // This fails only if the thread has just died, which the wait then reports.
                    let _ = ptrace::interrupt(tid);
                    self.tracees.borrow_mut().push(Tracee {
                        tid,
                        stopped: false,
                        signal: 0,
                        suspended: false,
                    });
                }
                Err(_) if self.has_exited(id) => {}
                Err(errno) => return Err(self.explain(id, errno)),
            }
        }
        Ok(seen.len() > before)
    }

    fn has_exited(&self, tid: u32) -> bool {
        procfs::has_exited(self.pid, tid)
    }

    fn await_stops(&self) {
        let deadline = Instant::now() + PATIENCE;
        let mut nap = Duration::from_micros(20);
        let mut tracees = self.tracees.borrow_mut();
        loop {
            tracees.retain_mut(|tracee| tracee.stopped || tracee.poll());
            if tracees.iter().all(|tracee| tracee.stopped) || Instant::now() > deadline {
                return;
            }
            thread::sleep(nap);
            nap = (nap * 2).min(Duration::from_millis(2));
        }
    }

    fn explain(&self, tid: u32, errno: Errno) -> String {
        if let Some(tracer) = procfs::status(self.pid, tid)
            .map(|it| it.tracerpid)
            .filter(|tracer| *tracer != 0)
        {
            return format!(
                "process {tracer} is already tracing it. Detach that, or run the command inside that debugger"
            );
        }
        let owner = |pid| Some(procfs::status(pid, pid)?.ruid);
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        match (owner(self.pid), scope.trim()) {
            _ if self.pid == std::process::id() => {
                "that is jweft's own process. Give the JVM's process id".to_owned()
            }
            (_, "3") => "kernel.yama.ptrace_scope is 3, which forbids all tracing. Use a core file"
                .to_owned(),
            (Some(uid), _) if Some(&uid) != owner(std::process::id()).as_ref() => {
                format!(
                    "it belongs to user {uid}. Run as that user or as root; in a container, add the SYS_PTRACE capability"
                )
            }
            (_, scope @ ("1" | "2")) => {
                format!("kernel.yama.ptrace_scope is {scope}. Run as root, or set it to 0")
            }
            _ => format!(
                "{}. Run as root; in a container, add the SYS_PTRACE capability",
                errno.desc()
            ),
        }
    }
}

const NO_PROCESS: &str = "there is no such process. `jps` or `ps` lists the running JVMs";

impl Tracee {
    /// Notes whether the thread has stopped; `false` if it is gone.
    fn poll(&mut self) -> bool {
        // SAFETY: all zeros is a valid `siginfo_t`.
        let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
        // Reaping a stop clears its signal in the kernel, and a killed jweft would then lose it. So only peek.
        let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: `info` is writable.
        if unsafe {
            libc::waitid(
                libc::P_PID,
                self.tid.as_raw() as libc::id_t,
                &mut info,
                flags,
            )
        } != 0
        {
            return Errno::last() == Errno::EINTR;
        }
        // SAFETY: `waitid` fills in the fields of `SIGCHLD`, or leaves the zeros.
        let (pid, status) = unsafe { (info.si_pid(), info.si_status()) };
        if pid == 0 {
            return true;
        }
        if info.si_code != libc::CLD_TRAPPED {
            self.reap();
            return false;
        }
        self.stopped = true;
        // The high byte marks our own interruption, or job control. Without it, a signal was being delivered.
        self.signal = if status >> 8 == 0 { status } else { 0 };
        self.suspended = status >> 8 != 0 && status & 0xff != libc::SIGTRAP;
        true
    }

    /// A traced thread that has died stays a zombie until its tracer waits for it.
    fn reap(&self) {
        // SAFETY: the status may be null.
        unsafe {
            libc::waitpid(
                self.tid.as_raw(),
                ptr::null_mut(),
                libc::WNOHANG | libc::__WALL,
            )
        };
    }

    fn detach(&self) {
        // SAFETY: the last argument is a number, not a pointer. nix's wrapper can't pass a real-time signal.
        if unsafe {
            libc::ptrace(
                libc::PTRACE_DETACH,
                self.tid.as_raw(),
                0usize,
                self.signal as usize,
            )
        } != 0
        {
            self.reap();
        }
    }
}

impl Target for Live {
    fn arch(&self) -> Arch {
        HOST
    }

    fn origin(&self) -> Origin {
        Origin::Local { pid: self.pid }
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let len = buffer.len();
        let remote = RemoteIoVec {
            base: address.0 as usize,
            len,
        };
        match process_vm_readv(
            Pid::from_raw(self.pid as i32),
            &mut [IoSliceMut::new(buffer)],
            &[remote],
        )
        .unwrap_or(0)
        {
            read if read == len => Ok(()),
            read => Err(Fault::unmapped(address + read as u64)),
        }
    }

    fn mappings(&self) -> Vec<Mapping> {
        procfs::mappings(self.pid).unwrap_or_default()
    }

    fn threads(&self) -> Vec<OsThread> {
        let describe = |tracee: &Tracee| OsThread {
            tid: tracee.tid.as_raw() as u32,

            ..OsThread::default()
        };
        self.tracees.borrow().iter().map(describe).collect()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        let mut bytes = [0u8; 34 * 8];
        let mut vector = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        // SAFETY: the kernel writes at most `iov_len` bytes to `bytes`.
        let result = unsafe {
            libc::ptrace(
                libc::PTRACE_GETREGSET,
                tid,
                libc::NT_PRSTATUS as usize,
                &raw mut vector,
            )
        };
        (result == 0).then(|| Registers::from_user_regs(HOST, &bytes[..vector.iov_len]))
    }

    fn warnings(&self) -> Vec<String> {
        let describe = |tracee: &Tracee| {
            format!(
                "thread {} is stuck in the kernel and did not stop, so its registers are unknown",
                tracee.tid
            )
        };
        self.tracees
            .borrow()
            .iter()
            .filter(|tracee| !tracee.stopped)
            .map(describe)
            .collect()
    }

    fn share(&self) -> Option<Box<dyn Target + Send>> {
        // Any thread may read the memory, but only the tracer the registers. So this one has no tracees.
        Some(Box::new(Self {
            tracees: RefCell::default(),
            mask: Cell::new(None),
            ..*self
        }))
    }

    fn was_stopped(&self) -> Option<bool> {
        Some(self.was_stopped)
    }

    fn resume(&self) -> Option<Duration> {
        let mut tracees = self.tracees.take();
        tracees.retain_mut(|tracee| tracee.stopped || tracee.poll());
        tracees.iter().for_each(Tracee::detach);
        let pause = (!tracees.is_empty()).then(|| self.since.elapsed());
        if let Some(mask) = self.mask.take() {
            // A mask that the kernel gave us is never refused.
            let _ = mask.thread_set_mask();
        }
        pause
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        // After a failed attach some threads are still on their way to the stop, and only a stopped one can be let go.
        if self.since.elapsed() < PATIENCE {
            self.await_stops();
        }
        self.resume();
    }
}
