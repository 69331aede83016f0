//! A debugger's process or core as a [`Target`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jweft_target::{
    Address, Arch, Core, Fault, Mapping, Origin, OsThread, Process, Registers, Search, Target,
    parse_maps,
};
use pyo3::prelude::*;
use pyo3::{ffi, intern};

use crate::callback::call;
use crate::error;

/// Threads' registers, by thread id.
pub(crate) type KnownRegisters = Rc<RefCell<HashMap<u32, Registers>>>;

/// What a `_host.Description` says.
#[derive(FromPyObject)]
struct Description {
    processor: String,
    pid: u32,
    is_local: bool,
    core: Option<PathBuf>,
    maps: Vec<u8>,
    sysroot: Option<PathBuf>,
    libraries: Vec<PathBuf>,
}

/// The engine's side of a `_host.Target`.
struct DebuggerTarget {
    host: Py<PyAny>,
    arch: Arch,
    description: Description,
    /// The debugger's core, read directly: a debugger copies every byte, and gives zeros for those that the file lacks.
    core: Option<Core>,
    /// Stands in for the debugger where it must not be made to switch threads.
    known: Option<KnownRegisters>,
}

/// Opens a debugger's target. Its own settings for finding files apply where `search` is silent.
pub(crate) fn open(
    host: &Bound<'_, PyAny>,
    search: &Search,
    known: Option<KnownRegisters>,
) -> PyResult<Rc<Process>> {
    let description: Description = host.call_method0("describe")?.extract()?;
    let target = DebuggerTarget {
        host: host.clone().unbind(),
        arch: arch(&description.processor)?,
        core: description.core.as_deref().map(read_core).transpose()?,
        description,
        known,
    };
    let mut search = search.clone();
    if search == Search::default() {
        search.sysroot = (target.description.sysroot.clone()).filter(|root| root.is_dir());
        search.jdk = target.moved_jdk();
    }
    Process::new(Box::new(target), &search).map_err(error)
}

/// The processor that gdb's architecture or lldb's triple names.
pub(crate) fn arch(name: &str) -> PyResult<Arch> {
    match name {
        _ if name == "i386:x86-64" || name.starts_with("x86_64") => Ok(Arch::X86_64),
        _ if name.starts_with("aarch64") => Ok(Arch::Aarch64),
        "i386:x86-64:intel" => Ok(Arch::X86_64),
        _ => Err(error(format!(
            "the target's processor is {name}. jweft reads x86-64 and AArch64 targets; for a core from \
             another processor than this machine's, set JWEFT_GDB=gdb-multiarch"
        ))),
    }
}

/// Registers from their values in the order of [`Arch::register_names`].
pub(crate) fn registers(arch: Arch, values: Vec<Option<u64>>) -> Registers {
    let mut registers = Registers::new(arch);
    for (number, value) in (0..).zip(values) {
        if let Some(value) = value {
            registers.set(number, value);
        }
    }
    registers
}

fn read_core(path: &Path) -> PyResult<Core> {
    Core::open(path)
        .map_err(|cause| error(format!("cannot open the core {}: {cause}", path.display())))
}

impl DebuggerTarget {
    /// The JDK in which the debugger found the JVM's library, if that is not where the target had it.
    fn moved_jdk(&self) -> Option<PathBuf> {
        if self.description.is_local {
            return None;
        }
        let found = (self.description.libraries.iter()).find(|path| path.ends_with("libjvm.so"))?;
        let found = found.canonicalize().ok()?;
        let is_own = |mapping: &Mapping| mapping.path.as_ref() == Some(&found);
        let home = found.ancestors().find(|it| it.ends_with("lib"))?.parent()?;
        (!self.mappings().iter().any(is_own)).then(|| home.to_owned())
    }

    fn read_into(&self, py: Python<'_>, address: Address, buffer: &mut [u8]) -> PyResult<bool> {
        const WRITABLE: i32 = 0x200;
        let (data, len) = (buffer.as_mut_ptr().cast(), buffer.len() as isize);
        // SAFETY: the view is released before the borrow ends, even if a traceback keeps hold of it.
        let view = unsafe {
            Bound::from_owned_ptr_or_err(py, ffi::PyMemoryView_FromMemory(data, len, WRITABLE))?
        };
        let filled = (self.host).call_method1(py, intern!(py, "read_into"), (address.0, &view));
        view.call_method0(intern!(py, "release"))?;
        filled?.extract(py)
    }
}

impl Target for DebuggerTarget {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn origin(&self) -> Origin {
        match (&self.core, self.description.pid) {
            (Some(core), _) => core.origin(),
            (None, pid) if self.description.is_local => Origin::Local { pid },
            _ => Origin::Remote,
        }
    }

    fn pid(&self) -> Option<u32> {
        (self.core.as_ref()).map_or(Some(self.description.pid), Core::pid)
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        if let Some(core) = &self.core {
            return core.read(address, buffer);
        }
        match call(|py| self.read_into(py, address, buffer)) {
            Some(true) => Ok(()),
            Some(false) => Err(Fault::unmapped(address)),
            None => Err(Fault::cancelled()),
        }
    }

    fn mapped(&self, address: Address) -> Option<(Address, &[u8])> {
        self.core.as_ref()?.mapped(address)
    }

    fn core(&self) -> Option<&Core> {
        self.core.as_ref()
    }

    fn mappings(&self) -> Vec<Mapping> {
        (self.core.as_ref()).map_or_else(|| parse_maps(&self.description.maps), Core::mappings)
    }

    fn threads(&self) -> Vec<OsThread> {
        if let Some(core) = &self.core {
            return core.threads();
        }
        let listed: Option<Vec<(u32, Option<String>)>> =
            call(|py| self.host.call_method0(py, "threads")?.extract(py));
        let thread = |(tid, name)| OsThread {
            tid,
            name,
            ..OsThread::default()
        };
        listed.into_iter().flatten().map(thread).collect()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        match (&self.core, &self.known) {
            (Some(core), _) => core.registers(tid),
            (None, Some(known)) => known.borrow().get(&tid).cloned(),
            (None, None) => {
                let request = (tid, self.arch.register_names());
                let values =
                    call(|py| (self.host.call_method1(py, "registers", request)?).extract(py))?;
                Some(registers(self.arch, values)).filter(|it| it.pc().is_some())
            }
        }
    }

    fn fetch_file(&self, path: &Path) -> Option<Vec<u8>> {
        if self.origin() != Origin::Remote || self.known.is_some() {
            return None;
        }
        let request = (path.as_os_str(),);
        call(|py| (self.host.call_method1(py, "fetch_file", request)?).extract(py))?
    }

    fn share(&self) -> Option<Box<dyn Target + Send>> {
        self.core.as_ref()?.share()
    }

    fn warnings(&self) -> Vec<String> {
        self.core.as_ref().map_or_else(Vec::new, Core::warnings)
    }
}
