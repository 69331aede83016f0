//! ELF cores, as the kernel and gdb write them.

use goblin::elf::SectionHeader;
use goblin::elf::header::{EM_AARCH64, EM_X86_64, ET_CORE, Header, machine_to_str};
use goblin::elf::note::{NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use goblin::elf::program_header::{PT_LOAD, PT_NOTE, ProgramHeader, program_header64};
use rustc_hash::FxHashMap;
use scroll::Pread;

use super::{Contents, Segment, held};
use crate::elf::{self, u32_at, u64_at};
use crate::small_core::{self, read::Own};
use crate::{Address, Arch, CoreWriter, Gap, GapCause, Mapping, OsThread, Registers, Signal};

pub(crate) const NT_AUXV: u32 = 6;
/// Points into the first thread's stack.
pub(crate) const AT_RANDOM: u64 = 25;
const AT_PHDR: u64 = 3;
const AT_EXECFN: u64 = 31;
const AT_SYSINFO_EHDR: u64 = 33;
/// In place of the number of segments, when that is in the first section header.
const PN_XNUM: u16 = 0xffff;
const HEADER_SIZE: u64 = program_header64::SIZEOF_PHDR as u64;
/// Offsets in `elf_prstatus`.
pub(crate) const PR_PID: usize = 32;
pub(crate) const PR_REG: usize = 112;
/// An offset in `elf_prpsinfo`.
pub(crate) const PSINFO_PID: usize = 24;

/// The ELF header, if it is that of a core that can be read.
pub(super) fn header(bytes: &[u8]) -> Result<(Header, Arch), String> {
    let header = elf::header(bytes).ok_or("it is cut short, or not from a 64-bit little-endian process. jweft reads x86-64 and AArch64 cores")?;
    if header.e_type != ET_CORE {
        return Err(
            "it is a program or a library, not a core file. `gcore PID` writes one".to_owned(),
        );
    }
    let arch = match header.e_machine {
        EM_X86_64 => Arch::X86_64,
        EM_AARCH64 => Arch::Aarch64,
        other => {
            return Err(format!(
                "its processor is {}. jweft reads x86-64 and AArch64 cores",
                machine_to_str(other)
            ));
        }
    };
    Ok((header, arch))
}

pub(super) fn stated_size(bytes: &[u8]) -> u64 {
    elf::header(bytes)
        .and_then(|header| program_headers(bytes, &header))
        .map_or(0, |headers| end_of_segments(&headers))
}

fn end_of_segments(headers: &[ProgramHeader]) -> u64 {
    headers
        .iter()
        .filter(|it| it.p_filesz > 0)
        .map(|it| it.p_offset.saturating_add(it.p_filesz))
        .max()
        .unwrap_or(0)
}

pub(super) fn parse(bytes: &[u8]) -> Result<Contents, String> {
    let (header, arch) = header(bytes)?;
    let headers = program_headers(bytes, &header).ok_or("it is cut short or damaged within its table of segments. Raise `ulimit -c` and take another")?;
    let full_size = end_of_segments(&headers);
    let mut contents = Contents {
        arch,
        writer: CoreWriter::Kernel,
        pid: None,
        segments: Vec::new(),
        mappings: Vec::new(),
        threads: Vec::new(),
        registers: FxHashMap::default(),
        full_size,
        lacks_files: false,
        lacks_threads: false,
        auxv: Vec::new(),
        manifest: None,
    };
    for load in headers.iter().filter(|header| header.p_type == PT_LOAD) {
        add_segment(&mut contents, load, bytes.len());
    }
    contents.mappings.sort_by_key(|mapping| mapping.start);
    contents.segments.sort_by_key(|segment| segment.start);
    let own = small_core::read::read(bytes, &headers)?;
    if let Some(notes) = headers.iter().find(|header| header.p_type == PT_NOTE) {
        // gdb's own note is its last, so a cut loses it. Only gdb puts the notes after the memory.
        if headers
            .iter()
            .any(|it| it.p_type == PT_LOAD && it.p_filesz > 0 && it.p_offset < notes.p_offset)
        {
            contents.writer = CoreWriter::Gdb;
        }
        let held = &bytes[held(notes.p_offset, notes.p_filesz, bytes.len())];
        read_notes(&mut contents, bytes, held);
        // The kernel lists the files after the first thread, and gdb after the last.
        contents.lacks_threads = (held.len() as u64) < notes.p_filesz
            && (contents.writer == CoreWriter::Kernel || contents.lacks_files);
    }
    if let Some(own) = own {
        return Ok(as_small(contents, own));
    }
    if contents.threads.is_empty() && !contents.lacks_threads {
        return Err("it lists no threads, so it is damaged. Take another".to_owned());
    }
    if contents.threads.is_empty() && contents.segments.is_empty() {
        return Err(format!(
            "it is cut short ({} of {full_size} bytes), before its first thread and all its memory. Copy it again or take another",
            bytes.len()
        ));
    }
    Ok(contents)
}

/// A small core's own account replaces the one that it gives to debuggers.
fn as_small(mut contents: Contents, own: Own) -> Contents {
    let (manifest, pieces) = (own.manifest, own.pieces.into_iter());
    contents
        .segments
        .extend(pieces.map(|(start, bytes)| Segment { start, bytes }));
    contents.segments.sort_by_key(|segment| segment.start);
    let threads = manifest.threads.iter();
    Contents {
        writer: CoreWriter::Jweft,
        pid: manifest.pid,
        mappings: manifest.mappings.iter().map(|it| it.mapping()).collect(),
        threads: threads.clone().map(|it| it.thread()).collect(),
        registers: threads
            .filter_map(|it| Some((it.tid, it.registers(contents.arch)?)))
            .collect(),
        manifest: Some(manifest),
        ..contents
    }
}

/// An entry of the auxiliary vector; null if there is none.
pub(crate) fn auxiliary(auxv: &[u8], key: u64) -> Address {
    let pair = auxv.chunks(16).find(|pair| u64_at(pair, 0) == Some(key));
    Address(pair.and_then(|pair| u64_at(pair, 8)).unwrap_or_default())
}

fn program_headers(bytes: &[u8], header: &Header) -> Option<Vec<ProgramHeader>> {
    let count = match header.e_phnum {
        // The section header comes last, and is lost if the core is cut short. The notes follow the table directly.
        PN_XNUM => match bytes.pread_with::<SectionHeader>(header.e_shoff as usize, elf::CONTEXT) {
            Ok(section) => section.sh_info.into(),
            Err(_) => {
                let notes: ProgramHeader = bytes
                    .pread_with(header.e_phoff as usize, elf::CONTEXT)
                    .ok()?;
                notes.p_offset.checked_sub(header.e_phoff)? / HEADER_SIZE
            }
        },
        count => count.into(),
    };
    let table = elf::slice(bytes, header.e_phoff, count * HEADER_SIZE)?;
    ProgramHeader::parse(table, 0, count as usize, elf::CONTEXT).ok()
}

fn add_segment(contents: &mut Contents, load: &ProgramHeader, size: usize) {
    let (start, bytes) = (
        Address(load.p_vaddr),
        held(load.p_offset, load.p_filesz, size),
    );
    let Some(end) = load
        .p_vaddr
        .checked_add(load.p_memsz)
        .filter(|_| load.p_filesz <= load.p_memsz)
    else {
        return;
    };
    let len = bytes.len() as u64;
    // A mapping dumped only for its ELF header was never written, whether or not that page survives.
    let cause = if load.p_filesz == load.p_memsz {
        GapCause::CutShort {
            size: size as u64,
            full_size: contents.full_size,
        }
    } else {
        GapCause::Filtered
    };
    contents.mappings.push(Mapping {
        start,
        end: Address(end),
        readable: load.is_read(),
        writable: load.is_write(),
        executable: load.is_executable(),
        gap: (len < load.p_memsz).then_some(Gap {
            start: start + len,
            cause,
        }),
        ..Mapping::default()
    });
    if len > 0 {
        contents.segments.push(Segment { start, bytes });
    }
}

fn read_notes(contents: &mut Contents, file: &[u8], notes: &[u8]) {
    let (mut files, mut auxv) = (None, &[][..]);
    for note in elf::notes(notes) {
        match (note.name, note.n_type) {
            ("GDB", _) => contents.writer = CoreWriter::Gdb,
            ("CORE", NT_PRSTATUS) => {
                if let Some((tid, registers)) =
                    u32_at(note.desc, PR_PID).zip(note.desc.get(PR_REG..))
                {
                    contents.threads.push(OsThread {
                        tid,
                        ..OsThread::default()
                    });
                    contents
                        .registers
                        .insert(tid, Registers::from_user_regs(contents.arch, registers));
                }
            }
            ("CORE", NT_SIGINFO) => {
                // gdb records the signals by which it stopped the threads.
                let signal =
                    Signal::from_siginfo(note.desc).filter(|it| it.number != nix::libc::SIGSTOP);
                if let Some(thread) = contents.threads.last_mut() {
                    thread.signal = signal;
                }
            }
            ("CORE", NT_PRPSINFO) => contents.pid = u32_at(note.desc, PSINFO_PID),
            ("CORE", NT_FILE) => files = Some(note.desc),
            ("CORE", NT_AUXV) => auxv = note.desc,
            _ => {}
        }
    }
    contents.auxv = auxv.to_vec();
    let auxiliary = |key| auxiliary(auxv, key);
    for (key, name) in [(AT_SYSINFO_EHDR, "[vdso]"), (AT_RANDOM, "[stack]")] {
        let inside = auxiliary(key);
        if let Some(mapping) = contents
            .mappings
            .iter_mut()
            .find(|mapping| mapping.contains(inside))
        {
            mapping.set_name(name.as_bytes());
        }
    }
    contents.lacks_files = files.is_none();
    match files {
        Some(files) => name_mappings(&mut contents.mappings, files),
        None if auxv.is_empty() => contents.name_libraries_by_search(file),
        None => contents.name_libraries(file, auxiliary(AT_PHDR), auxiliary(AT_EXECFN)),
    };
}

/// Applies `NT_FILE`: a count, a page size, a table of ranges, then their names.
fn name_mappings(mappings: &mut Vec<Mapping>, note: &[u8]) -> Option<()> {
    let (count, page_size) = (u64_at(note, 0)?, u64_at(note, 8)?);
    let table = elf::slice(note, 16, count.checked_mul(24)?)?;
    let names = note[16 + table.len()..].split(|&byte| byte == 0);
    let by_start: FxHashMap<Address, usize> = mappings
        .iter()
        .enumerate()
        .map(|(index, mapping)| (mapping.start, index))
        .collect();
    for (entry, name) in table.chunks(24).zip(names) {
        let (start, end) = (Address(u64_at(entry, 0)?), Address(u64_at(entry, 8)?));
        // gdb writes no segment at all for a mapping that it leaves out, so its permissions are unknown.
        let index = by_start.get(&start).copied().unwrap_or_else(|| {
            let gap = Some(Gap {
                start,
                cause: GapCause::Filtered,
            });
            mappings.push(Mapping {
                start,
                end,
                readable: true,
                gap,
                ..Mapping::default()
            });
            mappings.len() - 1
        });
        mappings[index].offset = u64_at(entry, 16)?.saturating_mul(page_size);
        mappings[index].set_name(name);
    }
    Some(())
}
