//! Why a process can't be stopped, and what the user can do about it.

use std::ffi::CStr;
use std::fs;

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::{Pid, getgid, getuid};
use serde::{Deserialize, Serialize};

use crate::{OpenError, procfs};

/// The tracer's name in `ps`, by which another jweft knows to wait for it.
pub(super) const TRACER_NAME: &CStr = c"jweft-tracer";

#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    NoProcess,
    Exited,
    OwnProcess,
    KernelThread,
    /// `by` is 0 for a tracer that has just left, or that is outside our pid namespace.
    Traced {
        by: u32,
    },
    /// The tracer has no right to this process.
    NotPermitted,
    /// The call itself is refused, whatever the process.
    NoPtrace {
        errno: i32,
    },
    /// Our own tracer failed.
    NoTracer(String),
}

impl Refusal {
    /// Finds out why the calling thread could not seize `tid`. The kernel says `EPERM` for most causes.
    pub(super) fn diagnose(pid: u32, tid: u32, errno: Errno) -> Self {
        let nobody = Pid::from_raw(i32::MAX);
        if ptrace::seize(nobody, ptrace::Options::empty()) != Err(Errno::ESRCH) {
            return Self::NoPtrace {
                errno: errno as i32,
            };
        }
        match procfs::status(pid, tid).map_or(0, |status| status.tracerpid as u32) {
            0 if !procfs::may_trace(pid) => Self::NotPermitted,
            by => Self::Traced { by },
        }
    }

    /// The error for the process `pid`, which the user named `id`.
    pub(super) fn explain(self, id: u32, pid: u32) -> OpenError {
        let reason = match self {
            Self::NoProcess => {
                "there is no such process. `jps` or `ps` lists the running JVMs".into()
            }
            Self::Exited => "it has exited".into(),
            Self::OwnProcess => "that is jweft's own process. Give the JVM's process id".into(),
            Self::KernelThread => "that is a kernel thread. Give the JVM's process id".into(),
            Self::Traced { by } => match procfs::thread_name(by, by) {
                Some(name) if name != TRACER_NAME.to_string_lossy() => format!(
                    "process {} is already tracing it. Detach that, or run the command inside that debugger",
                    procfs::status(by, by).map_or(by, |status| status.tgid as u32)
                ),
                _ => return OpenError::Busy { pid: id },
            },
            Self::NotPermitted => missing_right(pid),
            Self::NoPtrace { errno } => format!(
                "the system refuses the call ptrace ({}), as a sandbox or a container's seccomp profile may. Add the \
                 SYS_PTRACE capability, run jweft outside, or use a core file",
                Errno::from_raw(errno)
            ),
            Self::NoTracer(cause) => format!("jweft's tracer failed: {cause}"),
        };
        OpenError::Attach { pid: id, reason }
    }
}

/// Without a capability, all three user ids and all three group ids of the process must equal the tracer's real ones.
fn missing_right(pid: u32) -> String {
    const AS_ROOT: &str = "as root; in a container, add the SYS_PTRACE capability";
    let Some(status) = procfs::status(pid, pid) else {
        return "it has exited".into();
    };
    let (uid, gid) = (getuid().as_raw(), getgid().as_raw());
    let other = |ids: [u32; 3], ours| ids.into_iter().find(|id| *id != ours);
    let user = other([status.ruid, status.euid, status.suid], uid);
    let group = other([status.rgid, status.egid, status.sgid], gid);
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match (user, group, scope.trim()) {
        (.., "3") => {
            "kernel.yama.ptrace_scope is 3, which forbids all tracing. Use a core file".into()
        }
        (Some(user), ..) => format!("it belongs to user {user}. Run as that user or {AS_ROOT}"),
        (_, Some(group), _) => format!(
            "it runs with group id {group}, and jweft with {gid}. Run with that group id, as by \
             `sudo -u '#{uid}' -g '#{group}'`, or {AS_ROOT}"
        ),
        (.., scope @ ("1" | "2")) => {
            format!("kernel.yama.ptrace_scope is {scope}. Run as root, or set it to 0")
        }
        _ => format!(
            "it has capabilities that jweft lacks, is not dumpable, or a security module guards it. Run {AS_ROOT}"
        ),
    }
}
