//! What `/proc` says about a local process.

use std::time::Duration;
use std::{fs, io};

use procfs::FromRead;
use procfs::process::{ProcState, Process, Stat, StatFlags, Status, Syscall};

use crate::{Address, Mapping};

/// Parses the text of `/proc/PID/maps`, skipping lines of any other form.
///
/// The `procfs` crate would refuse the whole list for one path that is no UTF-8.
pub fn parse_maps(text: &[u8]) -> Vec<Mapping> {
    text.split(|&byte| byte == b'\n')
        .filter_map(parse_mapping)
        .collect()
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let (start, end) = field()?.split_once('-')?;
    let permissions = field()?;
    let mut mapping = Mapping {
        start: start.parse().ok()?,
        end: end.parse().ok()?,
        readable: permissions.contains('r'),
        writable: permissions.contains('w'),
        executable: permissions.contains('x'),
        offset: field()?.parse::<Address>().ok()?.0,
        ..Mapping::default()
    };
    mapping.set_name(fields.nth(2).unwrap_or_default().trim_ascii_start());
    Some(mapping)
}

pub(crate) fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    Ok(parse_maps(&fs::read(format!("/proc/{pid}/maps"))?))
}

/// Parses one of a thread's files. A name that the kernel cut in mid-character is no UTF-8, which the parsers refuse.
fn parse<T: FromRead>(pid: u32, tid: u32, file: &str) -> Option<T> {
    let bytes = fs::read(format!("/proc/{pid}/task/{tid}/{file}")).ok()?;
    T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

pub(crate) fn status(pid: u32, tid: u32) -> Option<Status> {
    parse(pid, tid, "status")
}

/// The system call in which a thread sleeps.
pub(crate) fn syscall(pid: u32, tid: u32) -> Option<Syscall> {
    parse(pid, tid, "syscall")
}

/// The ids of a process's threads. The `procfs` crate would open each thread's folder too, during the pause.
pub(crate) fn thread_ids(pid: u32) -> io::Result<Vec<u32>> {
    Ok(fs::read_dir(format!("/proc/{pid}/task"))?
        .filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok())
        .collect())
}

/// Whether the calling thread may trace a process. The kernel asks for that right to open its memory.
pub(crate) fn may_trace(pid: u32) -> bool {
    fs::File::open(format!("/proc/{pid}/mem")).is_ok()
}

pub(crate) fn is_kernel_thread(pid: u32) -> bool {
    parse(pid, pid, "stat").is_some_and(|stat: Stat| stat.flags & StatFlags::PF_KTHREAD.bits() != 0)
}

/// What a thread has used, in user code and in the kernel, to a tick of the clock. Without one, what the whole process
/// has, with its ended threads.
pub(crate) fn processor_time(pid: u32, tid: Option<u32>) -> Option<Duration> {
    let stat: Stat = match tid {
        Some(tid) => parse(pid, tid, "stat")?,
        None => Process::new(pid as i32).ok()?.stat().ok()?,
    };
    Some(Duration::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second() as u32)
}

/// Whether a process is in our time namespace. A kernel that has none names neither.
pub(crate) fn shares_our_clocks(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/ns/time")).ok() == fs::read_link("/proc/self/ns/time").ok()
}

/// The children of a process, their children and so on.
pub(crate) fn descendants(pid: u32) -> Vec<u32> {
    let processes = procfs::process::all_processes().into_iter().flatten();
    let mut others: Vec<Stat> = processes.filter_map(|it| it.ok()?.stat().ok()).collect();
    let (mut family, mut next) = (vec![pid], 0);
    while let Some(&parent) = family.get(next) {
        let children = others.extract_if(.., |stat| stat.ppid as u32 == parent);
        family.extend(children.map(|stat| stat.pid as u32));
        next += 1;
    }
    family.split_off(1)
}

/// A thread's state; that of a dead one if it is gone.
pub(crate) fn state(pid: u32, tid: u32) -> ProcState {
    (parse(pid, tid, "stat").and_then(|stat: Stat| stat.state().ok())).unwrap_or(ProcState::Dead)
}

pub(crate) fn has_exited(pid: u32, tid: u32) -> bool {
    matches!(state(pid, tid), ProcState::Zombie | ProcState::Dead)
}

/// Whether a process has died, or is dying and has given up its memory.
pub(crate) fn has_no_memory(pid: u32) -> bool {
    parse(pid, pid, "stat").is_none_or(|stat: Stat| stat.vsize == 0)
}

/// Whether a signal such as `SIGSTOP` holds a process still.
pub fn is_suspended(pid: u32) -> bool {
    state(pid, pid) == ProcState::Stopped
}

/// Whether job control has stopped a process that is traced too. Linux 5.17 and later show the signal as the exit code.
pub(crate) fn has_stop_signal(pid: u32) -> bool {
    use nix::libc::{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
    let stat = Process::new(pid as i32).and_then(|process| process.stat());
    matches!(
        stat.ok().and_then(|stat| stat.exit_code),
        Some(SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU)
    )
}

/// A thread's id in its innermost pid namespace.
pub(crate) fn inner_tid(pid: u32, tid: u32) -> Option<u32> {
    Some(*status(pid, tid)?.nspid?.last()? as u32)
}

pub(crate) fn thread_name(pid: u32, tid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// The mappings in the text of `smaps` that hold transparent huge pages, with how many bytes.
pub(crate) fn huge_pages(smaps: &[u8]) -> Vec<(std::ops::Range<Address>, u64)> {
    let mut current = None;
    let mut found = Vec::new();
    for line in smaps.split(|&byte| byte == b'\n') {
        if let Some(size) = line.strip_prefix(b"AnonHugePages:") {
            let kibibytes = str::from_utf8(size)
                .ok()
                .and_then(|size| size.split_whitespace().next()?.parse::<u64>().ok());
            found.extend(
                current
                    .take()
                    .zip(kibibytes.filter(|size| *size > 0).map(|size| size * 1024)),
            );
        } else if !line.first().is_some_and(u8::is_ascii_uppercase) {
            current = parse_mapping(line).map(|mapping| mapping.start..mapping.end);
        }
    }
    found
}
