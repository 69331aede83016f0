//! A live process, stopped by a [`Tracer`] and read with `process_vm_readv`.

mod refusal;
mod tracees;
mod tracer;
mod tracer_loop;
mod wake_trap;

use std::cell::OnceCell;
use std::io::IoSliceMut;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use self::refusal::Refusal;
use self::tracees::{RegisterValues, Stopped};
use self::tracer::Tracer;
use crate::{
    Address, Arch, Fault, Mapping, OpenError, Origin, OsThread, Registers, Target, procfs,
};

pub(crate) struct Live {
    pid: u32,
    tracer: Arc<Tracer>,
    /// Empty of threads in a copy that another thread reads.
    stopped: Stopped,
    /// Fetched for all threads at once, since each request wakes the tracer.
    registers: OnceCell<FxHashMap<u32, RegisterValues>>,
}

impl Live {
    /// Stops the process. It runs on by itself once nothing has been read for `max_idle`.
    pub(crate) fn attach(id: u32, max_idle: Duration) -> Result<Self, OpenError> {
        // Any thread's id names its process, as in `top -H`.
        let status = procfs::status(id, id).ok_or_else(|| Refusal::NoProcess.explain(id, id))?;
        let pid = status.tgid as u32;
        let (tracer, stopped) = match status.tracerpid {
            _ if pid == std::process::id() => Err(Refusal::OwnProcess),
            _ if procfs::is_kernel_thread(pid) => Err(Refusal::KernelThread),
            0 => Tracer::start(pid, max_idle),
            by => Err(Refusal::Traced { by: by as u32 }),
        }
        .map_err(|refusal| refusal.explain(id, pid))?;
        Ok(Self {
            pid,
            tracer: Arc::new(tracer),
            stopped,
            registers: OnceCell::new(),
        })
    }

    /// Reads as many bytes as are mapped. The tracer hangs up before it lets go, so bytes that were copied while it
    /// was still there belong to the stop.
    fn copy(&self, address: Address, buffer: &mut [u8]) -> Result<usize, Fault> {
        let remote = RemoteIoVec {
            base: address.0 as usize,
            len: buffer.len(),
        };
        let pid = Pid::from_raw(self.pid as i32);
        let copied = process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &[remote]);
        self.tracer.keep_alive().map_err(Fault::lost)?;
        match copied {
            Ok(len) => Ok(len),
            Err(Errno::EFAULT) => Ok(0),
            Err(Errno::ESRCH) => Err(Fault::died()),
            Err(errno @ (Errno::EPERM | Errno::EACCES | Errno::ENOSYS)) => {
                Err(Fault::lost(format!(
                    "the system refuses the call process_vm_readv ({errno}), as a sandbox or a container's seccomp profile \
                 may. Allow it, run jweft outside, or use a core file"
                )))
            }
            Err(errno) => Err(Fault::lost(format!(
                "the call process_vm_readv failed ({errno})"
            ))),
        }
    }
}

fn decode(values: &RegisterValues) -> Registers {
    let mut registers = Registers::new(Arch::HOST);
    for &(number, value) in values {
        registers.set(number, value);
    }
    registers
}

impl Target for Live {
    fn arch(&self) -> Arch {
        Arch::HOST
    }

    fn origin(&self) -> Origin {
        Origin::Local { pid: self.pid }
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        match self.copy(address, buffer)? {
            len if len == buffer.len() => Ok(()),
            len => Err(Fault::unmapped(address + len as u64)),
        }
    }

    fn check_still_stopped(&self) -> Result<(), Fault> {
        self.copy(Address::NULL, &mut [0]).map(drop)
    }

    fn mappings(&self) -> Vec<Mapping> {
        procfs::mappings(self.pid).unwrap_or_default()
    }

    fn threads(&self) -> Vec<OsThread> {
        let describe = |&tid| OsThread {
            tid,
            ..OsThread::default()
        };
        self.stopped.threads.iter().map(describe).collect()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        let fetch = || self.tracer.registers().into_iter().collect();
        let values = self.registers.get_or_init(fetch);
        values.get(&tid).map(decode)
    }

    fn all_registers(&self, tid: u32) -> Option<Registers> {
        self.tracer.interrupt(tid).as_ref().map(decode)
    }

    fn warnings(&self) -> Vec<String> {
        let describe = |tid| {
            format!(
                "thread {tid} is stuck in the kernel and did not stop, so most of its registers are unknown"
            )
        };
        self.stopped.stuck.iter().map(describe).collect()
    }

    fn share(&self) -> Option<Box<dyn Target + Send>> {
        Some(Box::new(Self {
            pid: self.pid,
            tracer: self.tracer.clone(),
            stopped: Stopped {
                was_stopped: self.stopped.was_stopped,
                ..Stopped::default()
            },
            registers: OnceCell::new(),
        }))
    }

    fn was_stopped(&self) -> Option<bool> {
        Some(self.stopped.was_stopped)
    }

    fn resume(&self) -> Option<Duration> {
        self.tracer.release()
    }
}
