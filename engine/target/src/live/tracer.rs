//! The reader's handle on the tracer.
//!
//! The tracer is a small process in a session of its own, so whatever stalls the reader (job control, a terminal, a
//! caller) does not reach it. The two talk over a socket, and the target is stopped only while that is open.

use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, panic, process};

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::socket::MsgFlags;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setsid};

use super::refusal::{Refusal, TRACER_NAME};
use super::tracees::{RegisterValues, Stopped};
use super::tracer_loop::{self, Reply, Request, let_go, send};
use crate::procfs;

/// The least time between two signs of life to the tracer.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(20);

enum Runner {
    Process(Pid),
    /// Yama may let only the target's ancestors trace it, and a child of the reader is none.
    Thread {
        tracer: JoinHandle<()>,
        /// Ctrl-Z would stop the tracer too, so the thread that attached blocks it. This is its earlier mask.
        mask: (thread::ThreadId, SigSet),
    },
}

pub(super) struct Tracer {
    socket: UnixStream,
    replies: Mutex<BufReader<UnixStream>>,
    kept_alive: Mutex<Instant>,
    /// Why the stop is over.
    ended: OnceLock<Arc<str>>,
    runner: Mutex<Option<Runner>>,
    since: Instant,
    pause: OnceLock<Duration>,
    /// A copy of this handle in a forked child must leave the tracer alone.
    owner: u32,
}

type Launch = fn(UnixStream, u32, Duration) -> io::Result<Runner>;

impl Tracer {
    /// Stops the process `pid`.
    pub(super) fn start(pid: u32, max_idle: Duration) -> Result<(Self, Stopped), Refusal> {
        match Self::start_in(own_process, pid, max_idle) {
            Err(Refusal::NotPermitted | Refusal::NoTracer(_)) if procfs::may_trace(pid) => {
                Self::start_in(own_thread, pid, max_idle)
            }
            started => started,
        }
    }

    fn start_in(launch: Launch, pid: u32, max_idle: Duration) -> Result<(Self, Stopped), Refusal> {
        let connect = || -> io::Result<Self> {
            let (ours, theirs) = UnixStream::pair()?;
            Ok(Self {
                replies: Mutex::new(BufReader::new(ours.try_clone()?)),
                socket: ours,
                kept_alive: Mutex::new(Instant::now()),
                ended: OnceLock::new(),
                runner: Mutex::new(Some(without_signals(|| launch(theirs, pid, max_idle))?)),
                since: Instant::now(),
                pause: OnceLock::new(),
                owner: process::id(),
            })
        };
        let mut tracer = connect().map_err(|error| Refusal::NoTracer(error.to_string()))?;
        tracer.defer_suspension();
        match tracer.receive(None) {
            Some(Reply::Stopped(stopped)) => {
                tracer.since = Instant::now() - stopped.pause;
                Ok((tracer, stopped))
            }
            Some(Reply::Refused(refusal)) => Err(refusal),
            _ => Err(Refusal::NoTracer(tracer.cause_of_end().to_string())),
        }
    }

    fn defer_suspension(&self) {
        if let Some(Runner::Thread { mask, .. }) = &mut *lock(&self.runner) {
            let suspending = Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU;
            mask.1 = (suspending.thread_swap_mask(SigmaskHow::SIG_BLOCK)).unwrap_or(mask.1);
        }
    }

    /// Tells the tracer that the reader is at work. Fails, with the cause, once the process may have run.
    pub(super) fn keep_alive(&self) -> Result<(), Arc<str>> {
        if self.has_hung_up() {
            return Err(self.cause_of_end());
        }
        if let Ok(mut last) = self.kept_alive.try_lock()
            && last.elapsed() > KEEP_ALIVE_INTERVAL
        {
            *last = Instant::now();
            // The next call sees a tracer that has gone.
            let _ = send(&self.socket, &Request::KeepAlive, MsgFlags::MSG_DONTWAIT);
        }
        Ok(())
    }

    /// The kernel closes a dying tracer's socket before it frees its tracees.
    fn has_hung_up(&self) -> bool {
        let mut watched = libc::pollfd {
            fd: self.socket.as_raw_fd(),
            events: libc::POLLRDHUP,
            revents: 0,
        };
        loop {
            // SAFETY: `watched` is one writable entry. nix has no name for this event.
            match Errno::result(unsafe { libc::poll(&mut watched, 1, 0) }) {
                Err(Errno::EINTR) => {}
                ready => return ready != Ok(0),
            }
        }
    }

    fn cause_of_end(&self) -> Arc<str> {
        while self.ended.get().is_none() && self.receive(None).is_some() {}
        let killed = || let_go("jweft's tracer was killed").into();
        self.ended.get_or_init(killed).clone()
    }

    /// The next reply, after sending `request`; `None` once the tracer has ended.
    fn receive(&self, request: Option<Request>) -> Option<Reply> {
        let mut replies = lock(&self.replies);
        if let Some(request) = request {
            send(&self.socket, &request, MsgFlags::empty()).ok()?;
        }
        let mut line = String::new();
        replies.read_line(&mut line).ok()?;
        match serde_json::from_str(&line).ok()? {
            Reply::LettingGo(cause) => {
                self.ended.get_or_init(|| cause.into());
                None
            }
            reply => Some(reply),
        }
    }

    /// The registers of every thread.
    pub(super) fn registers(&self) -> Vec<(u32, RegisterValues)> {
        self.ask_for_registers(Request::Registers)
    }

    /// Stops a thread that was left asleep, and returns its registers.
    pub(super) fn interrupt(&self, tid: u32) -> Option<RegisterValues> {
        Some(self.ask_for_registers(Request::Interrupt(tid)).pop()?.1)
    }

    fn ask_for_registers(&self, request: Request) -> Vec<(u32, RegisterValues)> {
        match self.receive(Some(request)) {
            Some(Reply::Registers(registers)) => registers,
            _ => Vec::new(),
        }
    }

    /// Lets the process run on, and returns for how long it stood still.
    pub(super) fn release(&self) -> Option<Duration> {
        if self.owner != process::id() {
            return None;
        }
        let mut runner = lock(&self.runner);
        // This fails only if the tracer has gone already.
        let _ = self.socket.shutdown(Shutdown::Write);
        match runner.take() {
            // The host program may reap children by itself, and then there is nothing to wait for.
            Some(Runner::Process(pid)) => while waitpid(pid, None) == Err(Errno::EINTR) {},
            Some(Runner::Thread { tracer, mask }) => {
                let _ = tracer.join();
                if mask.0 == thread::current().id() {
                    let _ = mask.1.thread_set_mask();
                }
            }
            None => {}
        }
        Some(*self.pause.get_or_init(|| self.since.elapsed()))
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.release();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The tracer inherits a full mask, so that none of the host program's handlers runs in it.
fn without_signals(launch: impl FnOnce() -> io::Result<Runner>) -> io::Result<Runner> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let launched = launch();
    // A mask that the kernel gave us is never refused.
    let _ = mask.thread_set_mask();
    launched
}

fn own_process(socket: UnixStream, pid: u32, max_idle: Duration) -> io::Result<Runner> {
    let parent = process::id();
    // SAFETY: the host may have other threads, whose locks stay taken in the child. The child takes only the
    // allocator's, which the C library's `fork` frees, and it never returns to the host's code.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        return Ok(Runner::Process(child));
    }
    let _ = panic::catch_unwind(|| {
        // Neither can fail in a new child.
        let _ = (setsid(), prctl::set_name(TRACER_NAME));
        close_files_except(socket.as_raw_fd());
        tracer_loop::run(&socket, pid, max_idle, Some(parent));
    });
    // SAFETY: `_exit` runs none of the host's exit handlers.
    unsafe { libc::_exit(0) }
}

/// A copy of the host's pipes would keep their readers waiting, and one of the reader's socket would hide its death.
fn close_files_except(kept: RawFd) {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten();
    let open: Vec<RawFd> = entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| *fd != kept) {
        // SAFETY: the owners of these descriptors are never used or dropped in this process.
        unsafe { libc::close(fd) };
    }
}

fn own_thread(socket: UnixStream, pid: u32, max_idle: Duration) -> io::Result<Runner> {
    let tracer = thread::Builder::new()
        .name(TRACER_NAME.to_string_lossy().into())
        .spawn(move || tracer_loop::run(&socket, pid, max_idle, None))?;
    Ok(Runner::Thread {
        tracer,
        mask: (thread::current().id(), SigSet::empty()),
    })
}
