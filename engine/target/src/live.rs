//! A live process, read with `process_vm_readv` while a [`Tracer`] stops it, or while it runs.

mod refusal;
mod tracees;
mod tracer;
mod tracer_loop;
mod wake_trap;

use std::cell::{RefCell, RefMut};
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
    /// The id that the user gave, which may be a thread's.
    id: u32,
    pid: u32,
    /// `None` while the process is meant to run.
    tracer: RefCell<Option<Arc<Tracer>>>,
    /// Empty of threads in a copy that another thread reads.
    stopped: RefCell<Stopped>,
    /// Fetched for all threads at once, since each request wakes the tracer.
    registers: RefCell<Option<FxHashMap<u32, RegisterValues>>>,
}

impl Live {
    /// Leaves the process running. It then has no threads.
    pub(crate) fn open(id: u32) -> Result<Self, OpenError> {
        // Any thread's id names its process, as in `top -H`.
        let status = procfs::status(id, id).ok_or_else(|| Refusal::NoProcess.explain(id, id))?;
        Ok(Self {
            id,
            pid: status.tgid as u32,
            tracer: RefCell::default(),
            stopped: RefCell::default(),
            registers: RefCell::default(),
        })
    }

    fn all_threads_registers(&self) -> RefMut<'_, FxHashMap<u32, RegisterValues>> {
        let fetch = || {
            self.tracer
                .borrow()
                .iter()
                .flat_map(|it| it.registers())
                .collect()
        };
        RefMut::map(self.registers.borrow_mut(), |it| {
            it.get_or_insert_with(fetch)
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
        if let Some(tracer) = &*self.tracer.borrow() {
            tracer.keep_alive().map_err(Fault::lost)?;
        }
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
        self.stopped.borrow().threads.iter().map(describe).collect()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        self.all_threads_registers()
            .get(&tid)
            .map(|it| Registers::of(Arch::HOST, it))
    }

    fn all_registers(&self, tid: u32) -> Option<Registers> {
        Some(Registers::of(
            Arch::HOST,
            &self.tracer.borrow().as_ref()?.interrupt(tid)?,
        ))
    }

    fn warnings(&self) -> Vec<String> {
        let describe = |tid| {
            format!(
                "thread {tid} is stuck in the kernel and did not stop, so most of its registers are unknown"
            )
        };
        self.stopped.borrow().stuck.iter().map(describe).collect()
    }

    fn share(&self) -> Option<Box<dyn Target + Send>> {
        Some(Box::new(Self {
            id: self.id,
            pid: self.pid,
            tracer: self.tracer.clone(),
            stopped: RefCell::new(Stopped {
                was_stopped: self.stopped.borrow().was_stopped,
                ..Stopped::default()
            }),
            registers: RefCell::default(),
        }))
    }

    fn was_stopped(&self) -> Option<bool> {
        Some(self.stopped.borrow().was_stopped)
    }

    fn stop(&self, max_idle: Duration) -> Result<(), OpenError> {
        let (id, pid) = (self.id, self.pid);
        let (tracer, stopped) = match procfs::status(id, id).map(|it| it.tracerpid) {
            None => Err(Refusal::NoProcess),
            _ if pid == std::process::id() => Err(Refusal::OwnProcess),
            _ if procfs::is_kernel_thread(pid) => Err(Refusal::KernelThread),
            Some(0) => Tracer::start(pid, max_idle),
            Some(by) => Err(Refusal::Traced { by: by as u32 }),
        }
        .map_err(|refusal| refusal.explain(id, pid))?;
        self.tracer.replace(Some(Arc::new(tracer)));
        self.stopped.replace(stopped);
        self.registers.take();
        Ok(())
    }

    fn resume(&self) -> Option<Duration> {
        self.tracer.borrow().as_ref()?.release()
    }

    fn run_on(&self) -> Option<Duration> {
        drop(self.all_threads_registers());
        self.tracer.take()?.release()
    }

    fn is_running(&self) -> bool {
        self.tracer.borrow().is_none()
    }
}
