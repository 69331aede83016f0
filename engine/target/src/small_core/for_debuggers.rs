//! What gdb and lldb need of a small core: the stacks, the loader's list of libraries, and the kernel's notes.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use goblin::elf::dynamic::DT_DEBUG;
use goblin::elf::note::{NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use goblin::elf::program_header::PT_DYNAMIC;

use super::manifest::{Manifest, ThreadEntry};
use crate::core::link_map::{L_NAME, L_NEXT, MAX_LIBRARIES, MAX_PATH, R_MAP};
use crate::core::linux::{AT_RANDOM, NT_AUXV, PR_PID, PR_REG, PSINFO_PID, auxiliary};
use crate::{Address, Arch, Fault, Memory, Origin, PAGE, Process, StackBounds, elf};

/// What a function may use beneath the stack pointer.
const RED_ZONE: u64 = 128;
/// The sizes of the public parts of `r_debug` and `link_map`.
const R_DEBUG_SIZE: u64 = 48;
const LINK_SIZE: u64 = 40;
const PR_CURSIG: usize = 12;
const PSINFO_SIZE: usize = 136;
const SIGINFO_SIZE: usize = 128;

impl Memory {
    fn keep_for_debuggers(&self, range: Range<Address>) {
        self.record(|it| it.for_debuggers.push(range.start));
        self.keep(range);
    }
}

impl Process {
    /// If a small core is being recorded, keeps the part of a stack that is in use.
    pub fn keep_stack(&self, bounds: &StackBounds, sp: Address) {
        // Bounds that are a guess may take in other data.
        if !(self.memory().is_recording() && bounds.exact && bounds.range.contains(&sp)) {
            return;
        }
        let top = match self
            .mapping_at(sp)
            .is_some_and(|it| it.is_primordial_stack())
        {
            // The arguments and the environment lie above these bytes.
            true => auxiliary(&self.auxv(), AT_RANDOM),
            false => bounds.range.end,
        };
        let low = (sp - RED_ZONE).max(bounds.range.start + bounds.guard);
        self.memory()
            .keep_for_debuggers(low..top.min(bounds.range.end));
    }

    fn auxv(&self) -> Vec<u8> {
        match (self.origin(), self.memory().space.target.core()) {
            (Origin::Local { pid }, _) => {
                std::fs::read(format!("/proc/{pid}/auxv")).unwrap_or_default()
            }
            (_, core) => core.map(|it| it.auxv().to_vec()).unwrap_or_default(),
        }
    }
}

/// Keeps each module's headers, and the loader's list.
pub fn keep_modules(process: &Process) {
    let memory = process.memory();
    for module in process.modules() {
        let range = module.range();
        let is_vdso = module.path().is_relative();
        memory.keep_for_debuggers(
            range.start..if is_vdso {
                range.end
            } else {
                range.start + PAGE
            },
        );
        if let Some(dynamic) = module.segment(PT_DYNAMIC) {
            let size = (dynamic.end - dynamic.start).min(PAGE);
            memory.keep_for_debuggers(dynamic.start..dynamic.start + size);
            // A debugger that finds no list goes by the names of the mapped files.
            let _ = keep_list(memory, dynamic.start, size as usize);
        }
    }
}

/// Only the executable's dynamic segment leads to the list.
fn keep_list(memory: &Memory, dynamic: Address, size: usize) -> Result<(), Fault> {
    let debug = elf::dynamic_value(&memory.bytes(dynamic, size)?, DT_DEBUG);
    let Some(debug) = debug.and_then(|it| Address(it).non_null()) else {
        return Ok(());
    };
    memory.keep_for_debuggers(debug..debug + R_DEBUG_SIZE);
    let mut entry = memory.pointer(debug + R_MAP)?;
    for _ in 0..MAX_LIBRARIES {
        let name = memory.pointer(entry + L_NAME)?;
        let length = memory.c_string(name, MAX_PATH)?.len() as u64;
        memory.keep_for_debuggers(entry..entry + LINK_SIZE);
        // Debuggers read a string by whole words.
        memory.keep_for_debuggers(name..(name + length + 1).align_up(8));
        entry = memory.pointer(entry + L_NEXT)?;
    }
    Ok(())
}

/// The notes that the kernel would write. They can't say that a register is unknown, so jweft reads the manifest.
pub fn notes(process: &Process, manifest: &Manifest) -> Vec<u8> {
    let mut all = Vec::new();
    let mut add = |kind: u32, body: &[u8]| {
        all.extend(
            [5, body.len() as u32, kind]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        all.extend(b"CORE\0\0\0\0".iter().chain(body));
        all.resize(all.len().next_multiple_of(4), 0);
    };
    // A debugger selects the first thread.
    let mut threads = Vec::from_iter(&manifest.threads);
    threads.sort_by_key(|it| it.signal.is_none());
    for thread in threads {
        add(NT_PRSTATUS, &status(process.arch(), thread));
        if let Some((number, code, address)) = thread.signal {
            let mut info = [0; SIGINFO_SIZE];
            put(&mut info, 0, &number.to_le_bytes());
            put(&mut info, 8, &code.to_le_bytes());
            put(&mut info, 16, &address.unwrap_or(0).to_le_bytes());
            add(NT_SIGINFO, &info);
        }
    }
    let mut info = [0; PSINFO_SIZE];
    put(
        &mut info,
        PSINFO_PID,
        &manifest.pid.unwrap_or(0).to_le_bytes(),
    );
    add(NT_PRPSINFO, &info);
    add(NT_AUXV, &process.auxv());
    add(NT_FILE, &files(process));
    all
}

fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

fn status(arch: Arch, thread: &ThreadEntry) -> Vec<u8> {
    let mut status = vec![0; PR_REG];
    put(
        &mut status,
        PR_CURSIG,
        &thread.signal.map_or(0, |it| it.0 as u16).to_le_bytes(),
    );
    put(&mut status, PR_PID, &thread.tid.to_le_bytes());
    let registers = thread.registers(arch);
    let value = |&number: &u16| {
        registers
            .as_ref()
            .and_then(|it| it.get(number))
            .unwrap_or(0)
    };
    status.extend(
        arch.user_regs()
            .iter()
            .map(value)
            .flat_map(u64::to_le_bytes),
    );
    // Whether floating-point registers follow.
    status.extend([0; 8]);
    status
}

fn files(process: &Process) -> Vec<u8> {
    let named = process
        .mappings()
        .iter()
        .filter_map(|it| Some((it, it.path.as_ref()?)));
    let named = Vec::from_iter(named.filter(|it| it.1.is_absolute()));
    let ranges = named
        .iter()
        .flat_map(|(it, _)| [it.start.0, it.end.0, it.offset / PAGE]);
    let words = [named.len() as u64, PAGE].into_iter().chain(ranges);
    let names = named
        .iter()
        .flat_map(|it| it.1.as_os_str().as_bytes().iter().chain(&[0]));
    words
        .flat_map(u64::to_le_bytes)
        .chain(names.copied())
        .collect()
}
