//! The seam that gdb, lldb, a core file and a live process each implement.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Address, Arch, Core, Fault, OpenError, Registers};

/// A source of bytes, mappings and threads that stays still while it is read, unless it [is running](Target::is_running).
pub trait Target {
    /// The processor.
    fn arch(&self) -> Arch;

    /// Where the process is, which decides what else can be learnt about it.
    fn origin(&self) -> Origin;

    /// The process id, if [`Target::origin`] doesn't give it.
    fn pid(&self) -> Option<u32> {
        None
    }

    /// Fills the whole of `buffer`, or fails. The caller retries by page, so the fault's address may be the start.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault>;

    /// The run of bytes around `address` and where it starts, if the target holds them in our own address space.
    fn mapped(&self, _address: Address) -> Option<(Address, &[u8])> {
        None
    }

    /// The core file that it is, or that it reads.
    fn core(&self) -> Option<&Core> {
        None
    }

    /// The mappings, in any order. Not asked of a local process, whose `/proc` says.
    ///
    /// The list may be partial. A module is found if the mapping of its ELF header is listed, with the path and
    /// offset 0; reads outside every listed mapping are still tried.
    fn mappings(&self) -> Vec<Mapping>;

    /// The OS threads. Asked at most once, and only when needed.
    fn threads(&self) -> Vec<OsThread>;

    /// The registers of the thread that [`Target::threads`] lists as `tid`. Asked again only after a `None`.
    fn registers(&self, tid: u32) -> Option<Registers>;

    /// The registers of a thread of which [`Target::registers`] gave only some, even if that disturbs it.
    fn all_registers(&self, _tid: u32) -> Option<Registers> {
        None
    }

    /// Fails if a live process has died or run since the stop. Tells its tracer that it is still being read.
    fn check_still_stopped(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// The contents of a file on a remote target's machine.
    fn fetch_file(&self, _path: &std::path::Path) -> Option<Vec<u8>> {
        None
    }

    /// What the user should know about this target, such as that a core is cut short.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// The same bytes and mappings for another thread, if this target can be read from one. It may lack OS threads,
    /// and must not outlive the stop.
    fn share(&self) -> Option<Box<dyn Target + Send>> {
        None
    }

    /// Whether job control had stopped the process before this target did. `None` if the target did not see.
    fn was_stopped(&self) -> Option<bool> {
        None
    }

    /// Stops a process that is running. It runs on by itself once nothing has been read for `max_idle`.
    fn stop(&self, _max_idle: Duration) -> Result<(), OpenError> {
        Ok(())
    }

    /// Lets go of a process that this target stopped, and returns for how long it stood still.
    fn resume(&self) -> Option<Duration> {
        None
    }

    /// [`Target::resume`], after which its memory can still be read, and the registers are those of the stop.
    fn run_on(&self) -> Option<Duration> {
        None
    }

    /// Whether its memory may change between two reads.
    fn is_running(&self) -> bool {
        false
    }
}

/// Where a target's process is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Alive on this machine, so `/proc` describes it.
    Local {
        /// The process id in our own namespace.
        pid: u32,
    },
    /// Alive elsewhere, as behind `gdbserver`.
    Remote,
    /// In a core file.
    Core(CoreWriter),
}

/// The program that wrote a core. Each leaves out different things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreWriter {
    /// Linux itself.
    Kernel,
    /// gdb's `gcore`.
    Gdb,
    /// lldb's `process save-core`, which writes a minidump.
    Lldb,
    /// jweft, which writes a small core.
    Jweft,
    /// Not known, as when a debugger reads the core for us.
    Unknown,
}

/// A range of the address space with one set of permissions and one backing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: Address,
    /// One past the last address.
    pub end: Address,
    /// Whether the process could read it.
    pub readable: bool,
    /// Whether the process could write it.
    pub writable: bool,
    /// Whether the process could execute it.
    pub executable: bool,
    /// The mapped file in the target's view, or a kernel label such as `[stack]`.
    pub path: Option<PathBuf>,
    /// The position of `start` in the file.
    pub offset: u64,
    /// Whether the file had been deleted or replaced. `path` carries no mark of that.
    pub deleted: bool,
    /// The tail of the mapping that a core doesn't hold.
    pub gap: Option<Gap>,
}

impl Mapping {
    /// Whether `address` lies inside.
    pub fn contains(&self, address: Address) -> bool {
        self.start <= address && address < self.end
    }

    /// The length in bytes.
    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    /// Whether this is the stack of the process's first thread.
    pub fn is_primordial_stack(&self) -> bool {
        self.path.as_deref() == Some("[stack]".as_ref())
    }

    /// Sets `path` and `deleted` from a name as the kernel prints it.
    pub(crate) fn set_name(&mut self, name: &[u8]) {
        use std::os::unix::ffi::OsStrExt;
        let path = name.strip_suffix(b" (deleted)");
        self.deleted = path.is_some();
        self.path =
            (!name.is_empty()).then(|| std::ffi::OsStr::from_bytes(path.unwrap_or(name)).into());
    }
}

/// The part of a mapping, up to its end, that is missing from a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The first missing address.
    pub start: Address,
    /// Why it is missing.
    pub cause: GapCause,
}

/// Why bytes are missing from a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapCause {
    /// The `coredump_filter` excluded them. A private file mapping is excluded only if it was never written.
    Filtered,
    /// The writer was told to save part of memory only, so they may have been written.
    Unsaved,
    /// A small core has only some pieces of each mapping, wherever they lie in it.
    Small,
    /// The file ends before them.
    CutShort {
        /// The bytes that the file has.
        size: u64,
        /// The bytes that it should have.
        full_size: u64,
    },
}

/// A thread as the kernel knows it.
#[derive(Clone, Debug, Default)]
pub struct OsThread {
    /// The thread id. [`Process`](crate::Process) gives it as the target itself sees it, in its own pid namespace.
    pub tid: u32,
    /// The name, if the target has it at hand. [`Process::thread_name`](crate::Process::thread_name) also asks `/proc`.
    pub name: Option<String>,
    /// The signal that this thread was taking.
    pub signal: Option<Signal>,
}

/// A signal, from the kernel's `siginfo_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    /// The signal number.
    pub number: i32,
    /// `si_code`: positive when the processor raised the signal, otherwise a process sent it.
    pub code: i32,
    /// The address that the faulting instruction touched.
    pub address: Option<Address>,
}

impl Signal {
    /// The bytes of a `siginfo_t` that [`Signal::from_siginfo`] needs.
    pub const SIGINFO_PREFIX: usize = 24;

    /// Decodes the start of a `siginfo_t`.
    pub fn from_siginfo(bytes: &[u8]) -> Option<Self> {
        let int = |at: usize| Some(i32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let mut signal = Self {
            number: int(0)?,
            code: int(8)?,
            address: None,
        };
        signal.name()?;
        // SI_KERNEL, as for a non-canonical pointer, comes without an address.
        if signal.is_fault() && signal.code != 0x80 {
            signal.address = Some(Address(u64::from_le_bytes(
                *bytes.get(16..)?.first_chunk()?,
            )));
        }
        Some(signal)
    }

    /// The usual name, such as `SIGSEGV`.
    pub fn name(&self) -> Option<&'static str> {
        nix::sys::signal::Signal::try_from(self.number)
            .ok()
            .map(nix::sys::signal::Signal::as_str)
    }

    /// Whether an instruction of the thread itself raised the signal.
    pub fn is_fault(&self) -> bool {
        self.code > 0 && self.is_fatal()
    }

    /// Whether this is one of the signals by which a program crashes, whoever sent it.
    pub fn is_fatal(&self) -> bool {
        use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
        [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV].contains(&self.number)
    }
}
