//! One stop of one target.

use std::cell::{Cell, OnceCell};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use elsa::FrozenVec;

use crate::core::Core;
use crate::live::Live;
use crate::space::Space;
use crate::{
    Address, Arch, Mapping, Memory, Module, OpenError, Origin, OsThread, Registers, Search, Target,
    files, procfs,
};

/// A process at one stop. Drop it when the target resumes: nothing in it stays true.
pub struct Process {
    memory: Rc<Memory>,
    modules: OnceCell<Vec<Module>>,
    /// One for each stop.
    threads: FrozenVec<Box<OnceCell<ThreadTable>>>,
    pause: Cell<Option<Duration>>,
}

/// A stop on its way to another thread. See [`Target::share`].
pub struct Shared {
    target: Box<dyn Target + Send>,
    search: Search,
}

impl Shared {
    /// The process, with caches of its own.
    pub fn open(self) -> Rc<Process> {
        Process::over(self.target, &self.search)
    }

    /// Lets a live process run on, from any thread. Later reads of the target fault.
    pub fn resume(&self) {
        self.target.resume();
    }
}

/// Two parallel lists, sorted by thread id.
struct ThreadTable {
    threads: Vec<OsThread>,
    /// Each with the id by which the [`Target`] knows the thread.
    registers: Vec<(u32, OnceCell<Registers>)>,
}

impl Process {
    /// Reads any target, such as a debugger's.
    pub fn new(target: Box<dyn Target>, search: &Search) -> Result<Rc<Self>, OpenError> {
        search.check()?;
        Ok(Self::over(target, search))
    }

    fn over(target: Box<dyn Target>, search: &Search) -> Rc<Self> {
        Rc::new(Self {
            memory: Rc::new(Memory::new(Space::new(target, search))),
            modules: OnceCell::new(),
            threads: FrozenVec::from(vec![Box::default()]),
            pause: Cell::new(None),
        })
    }

    /// Opens an ELF core or an lldb minidump, plain or compressed with zstd, lz4 or gzip.
    pub fn open_core(path: impl AsRef<Path>, search: &Search) -> Result<Rc<Self>, OpenError> {
        search.check()?;
        let path = path.as_ref();
        let core = Core::open(path).map_err(|reason| OpenError::Core {
            path: path.to_owned(),
            reason,
        })?;
        Self::new(Box::new(core), search)
    }

    /// Stops every thread of a live process, until [`Process::resume`] or the drop of the last handle.
    /// It also runs on if our process is suspended, or reads nothing for `max_idle`; later reads then fault.
    pub fn attach(pid: u32, search: &Search, max_idle: Duration) -> Result<Rc<Self>, OpenError> {
        search.check()?;
        let live = Live::open(pid)?;
        live.stop(max_idle)?;
        Self::new(Box::new(live), search)
    }

    /// Reads a live process without stopping it. See [`Memory::is_running`].
    pub fn observe(pid: u32, search: &Search) -> Result<Rc<Self>, OpenError> {
        Self::new(Box::new(Live::open(pid)?), search)
    }

    /// Stops a process that was [observed](Process::observe), until [`Process::run_on`]. Its threads are read anew, and
    /// its mappings are not.
    pub fn stop(&self, max_idle: Duration) -> Result<(), OpenError> {
        self.memory.refresh();
        self.memory.space.stop(max_idle)?;
        self.threads.push(Box::default());
        Ok(())
    }

    /// The processes that descend from a local one and have mapped a file of this name.
    pub fn descendants_with_module(pid: u32, name: &str) -> Vec<u32> {
        let is_named = |it: &Mapping| it.path.as_ref().is_some_and(|path| path.ends_with(name));
        let mut found = procfs::descendants(pid);
        found.retain(|pid| procfs::mappings(*pid).is_ok_and(|all| all.iter().any(is_named)));
        found
    }

    /// A way for another thread to read this stop, unless a debugger does the reading.
    pub fn share(&self) -> Option<Shared> {
        let space = &self.memory.space;
        Some(Shared {
            target: space
                .target
                .share()
                .filter(|_| self.pause().is_none() && !self.memory.is_recording())?,
            search: space.finder.search.clone(),
        })
    }

    /// The memory.
    #[inline(always)]
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The processor.
    pub fn arch(&self) -> Arch {
        self.memory.space.target.arch()
    }

    /// Where the process is.
    pub fn origin(&self) -> Origin {
        self.memory.space.target.origin()
    }

    /// The process id, as the target itself sees it.
    pub fn pid(&self) -> Option<u32> {
        match self.origin() {
            Origin::Local { pid } => Some(self.inner_tid(pid)),
            Origin::Remote | Origin::Core(_) => self.memory.space.target.pid(),
        }
    }

    /// Whether a signal such as `SIGSTOP` had stopped the process before we came. It stays stopped after we leave.
    ///
    /// Under a debugger only `/proc` can tell, and it forgets once the process's parent has waited for the stop.
    pub fn was_stopped(&self) -> bool {
        let kept = self.memory.manifest().map(|it| it.was_stopped);
        kept.or(self.memory.space.target.was_stopped())
            .unwrap_or_else(
                || matches!(self.origin(), Origin::Local { pid } if procfs::has_stop_signal(pid)),
            )
    }

    /// When the process was as it is, which only a small core records.
    pub fn time(&self) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(self.memory.manifest()?.time))
    }

    /// The clock behind `System.nanoTime`, for a live process of this machine that shares it with us.
    pub fn monotonic_time(&self) -> Option<Duration> {
        let Origin::Local { pid } = self.origin() else {
            return None;
        };
        let now = nix::time::ClockId::CLOCK_MONOTONIC.now().ok()?;
        procfs::shares_our_clocks(pid).then(|| now.into())
    }

    /// The mappings, by address. A remote target may list only some.
    pub fn mappings(&self) -> &[Mapping] {
        &self.memory.space.mappings
    }

    /// The mapping that holds `address`.
    pub fn mapping_at(&self, address: Address) -> Option<&Mapping> {
        self.memory.space.mapping_at(address)
    }

    /// The executable and its libraries, by address.
    pub fn modules(&self) -> &[Module] {
        self.modules.get_or_init(|| {
            let mut modules: Vec<Module> = Vec::new();
            for mapping in self.mappings() {
                // A small library maps its first page once for each segment.
                if !modules.last().is_some_and(|last| {
                    last.range().contains(&mapping.start)
                        && Some(last.path()) == mapping.path.as_deref()
                }) {
                    modules.extend(Module::at(mapping, &self.memory));
                }
            }
            modules
        })
    }

    /// The module that holds `address`.
    pub fn module_at(&self, address: Address) -> Option<&Module> {
        let modules = self.modules();
        let after = modules.partition_point(|module| module.range().start <= address);
        modules[..after]
            .last()
            .filter(|module| module.range().contains(&address))
    }

    /// The first module with this file name.
    pub fn module_named(&self, name: &str) -> Option<&Module> {
        self.modules().iter().find(|module| module.name() == name)
    }

    /// The OS threads, by id. Ids are those that the target itself sees.
    pub fn threads(&self) -> &[OsThread] {
        &self.thread_table().threads
    }

    /// The thread with this id, as the target itself sees it.
    pub fn thread(&self, tid: u32) -> Option<&OsThread> {
        self.thread_index(tid).map(|index| &self.threads()[index])
    }

    /// The registers of a thread at the stop. Fetched on first use, because debuggers are slow to switch threads.
    pub fn registers(&self, tid: u32) -> Option<&Registers> {
        let (outer, registers) = &self.thread_table().registers[self.thread_index(tid)?];
        registers.get().or_else(|| {
            let fetched = self.memory.space.target.registers(*outer)?;
            Some(registers.get_or_init(|| fetched))
        })
    }

    /// All the registers of a live thread that was left asleep, and of which [`Process::registers`] knows only two.
    /// This stops the thread, so its system call may fail with `EINTR`.
    pub fn all_registers(&self, tid: u32) -> Option<Registers> {
        let (outer, _) = self.thread_table().registers[self.thread_index(tid)?];
        let all = self.memory.space.target.all_registers(outer)?;
        self.memory.record(|it| it.add_registers(tid, all.clone()));
        Some(all)
    }

    /// The thread that runs on `stack`, which the target knows as `tid`.
    ///
    /// A core or a remote stub may number a container's threads from outside it. Then the stack decides.
    pub fn thread_on(&self, tid: u32, stack: Range<Address>) -> Option<&OsThread> {
        let runs_there = |thread: &&OsThread| {
            self.registers(thread.tid)
                .and_then(Registers::sp)
                .is_some_and(|sp| stack.contains(&sp))
        };
        let named = self.thread(tid);
        match self.origin() {
            Origin::Local { .. } => named,
            Origin::Remote | Origin::Core(_) => named
                .filter(runs_there)
                .or_else(|| self.threads().iter().find(runs_there))
                .or(named),
        }
    }

    fn thread_index(&self, tid: u32) -> Option<usize> {
        self.threads()
            .binary_search_by_key(&tid, |thread| thread.tid)
            .ok()
    }

    fn thread_table(&self) -> &ThreadTable {
        self.threads[self.threads.len() - 1].get_or_init(|| {
            let mut rows: Vec<_> = self
                .memory
                .space
                .target
                .threads()
                .into_iter()
                .map(|thread| {
                    let registers = (thread.tid, OnceCell::new());
                    (thread, registers)
                })
                .collect();
            if matches!(self.origin(), Origin::Local { pid } if self.inner_tid(pid) != pid) {
                rows.iter_mut()
                    .for_each(|(thread, _)| thread.tid = self.inner_tid(thread.tid));
            }
            rows.sort_by_key(|(thread, _)| thread.tid);
            let (threads, registers) = rows.into_iter().unzip();
            ThreadTable { threads, registers }
        })
    }

    /// The kernel's name for a thread, at most 15 bytes. Cores don't record it.
    pub fn thread_name(&self, tid: u32) -> Option<String> {
        let index = self.thread_index(tid)?;
        self.threads()[index]
            .name
            .clone()
            .or_else(|| match self.origin() {
                Origin::Local { pid } => {
                    procfs::thread_name(pid, self.thread_table().registers[index].0)
                }
                Origin::Remote | Origin::Core(_) => None,
            })
    }

    /// Turns a thread id as this machine's tools show it into the id that the target itself sees.
    pub fn inner_tid(&self, tid: u32) -> u32 {
        match self.origin() {
            Origin::Local { pid } => procfs::inner_tid(pid, tid).unwrap_or(tid),
            Origin::Remote | Origin::Core(_) => tid,
        }
    }

    /// The reverse of [`Process::inner_tid`], for one of [`Process::threads`].
    pub fn outer_tid(&self, tid: u32) -> u32 {
        (self.thread_index(tid)).map_or(tid, |index| self.thread_table().registers[index].0)
    }

    /// Where this machine may have a file of the target, best first.
    pub fn local_paths(&self, path: impl AsRef<Path>) -> Vec<PathBuf> {
        self.memory.space.finder.candidates(path.as_ref())
    }

    /// Reads a file by its path in the target's view. The caller checks that it is the right version.
    pub fn read_file(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let path = path.as_ref();
        if let Some(bytes) = self.memory.space.target.fetch_file(path) {
            return Ok(bytes);
        }
        let found = self
            .local_paths(path)
            .into_iter()
            .find(|path| path.exists());
        Ok(files::map(&found.ok_or(io::ErrorKind::NotFound)?)?.to_vec())
    }

    /// Lets the data file mapped at `address` stand in for what a core's filter left out of it.
    /// The caller knows that the parts it reads never change once written, and checks that it is the same file.
    pub fn vouch_for_file(&self, address: Address) {
        self.memory.space.vouch_for(address);
    }

    /// What the user should know about the target. Reading may add to the list, so ask after the work.
    pub fn warnings(&self) -> Vec<String> {
        self.memory.space.warnings()
    }

    /// Lets a process that [`Process::attach`] stopped run again; later reads fault. Other targets are unaffected.
    pub fn resume(&self) {
        // Registers and `/proc` are read past the memory's checks. If the stop ended early, the observer hears it now.
        let _ = self.memory.check_still_stopped();
        if let Some(pause) = self.memory.space.target.resume() {
            self.pause.set(Some(pause));
            self.memory.close();
        }
    }

    /// [`Process::resume`], after which reads give the memory as it then is.
    pub fn run_on(&self) {
        let _ = self.memory.check_still_stopped();
        self.pause.set(self.memory.space.target.run_on());
        self.memory.refresh();
    }

    /// For how long the process stood still, once it has resumed.
    pub fn pause(&self) -> Option<Duration> {
        self.pause.get()
    }
}
