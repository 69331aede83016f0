//! Minidumps, the only kind of core that lldb writes on Linux.
//!
//! The records are those of `minidump-common`. The `minidump` crate's reader would drop all memory of a dump that is
//! cut short, and all but one of the exception streams, of which lldb writes one for each thread.

use minidump_common::format::MINIDUMP_STREAM_TYPE::{
    self as StreamType, ExceptionStream, LinuxMaps, Memory64ListStream, MemoryListStream,
    MiscInfoStream, SystemInfoStream, ThreadListStream,
};
use minidump_common::format::{
    MINIDUMP_DIRECTORY, MINIDUMP_EXCEPTION_STREAM, MINIDUMP_HEADER, MINIDUMP_LOCATION_DESCRIPTOR,
    MINIDUMP_MEMORY_DESCRIPTOR, MINIDUMP_MEMORY_DESCRIPTOR64, MINIDUMP_MISC_INFO,
    MINIDUMP_SYSTEM_INFO, MINIDUMP_THREAD, ProcessorArchitecture,
};
use rustc_hash::FxHashMap;
use scroll::ctx::TryFromCtx;
use scroll::{Endian, LE, Pread};

use super::{Contents, Segment};
use crate::elf::{slice, u64_at};
use crate::{Address, Arch, CoreWriter, Gap, GapCause, OsThread, Registers, Signal, parse_maps};

const AMD64: u16 = ProcessorArchitecture::PROCESSOR_ARCHITECTURE_AMD64 as u16;
const ARM64: u16 = ProcessorArchitecture::PROCESSOR_ARCHITECTURE_ARM64 as u16;
const ARM64_OLD: u16 = ProcessorArchitecture::PROCESSOR_ARCHITECTURE_ARM64_OLD as u16;
/// A list starts with its count.
const LIST_HEADER: usize = 4;
/// The 64-bit list of memory starts with its count and the offset of its first range.
const LIST64_HEADER: usize = 16;

pub(super) fn stated_size(bytes: &[u8]) -> u64 {
    // Everything but the 64-bit list's memory lies at a 32-bit offset.
    parse(bytes)
        .map_or(0, |it| it.full_size)
        .max(u32::MAX.into())
}

pub(super) fn parse(bytes: &[u8]) -> Result<Contents, String> {
    let damaged = |what| {
        format!(
            "the minidump has no {what}: it is cut short, or lldb did not write it on Linux. Take another"
        )
    };
    let stream = |kind| streams(bytes, kind).next();
    let system: MINIDUMP_SYSTEM_INFO = records(stream(SystemInfoStream), 0)
        .next()
        .ok_or_else(|| damaged("system information"))?;
    let arch = match system.processor_architecture {
        AMD64 => Arch::X86_64,
        ARM64 | ARM64_OLD => Arch::Aarch64,
        _ => {
            return Err(
                "it is from another processor. jweft reads x86-64 and AArch64 cores".to_owned(),
            );
        }
    };
    let mut contents = Contents {
        arch,
        writer: CoreWriter::Lldb,
        pid: records::<MINIDUMP_MISC_INFO>(stream(MiscInfoStream), 0)
            .next()
            .map(|it| it.process_id),
        segments: Vec::new(),
        mappings: parse_maps(stream(LinuxMaps).ok_or_else(|| damaged("list of mappings"))?),
        threads: Vec::new(),
        registers: FxHashMap::default(),
        full_size: 0,
        lacks_files: false,
        lacks_threads: false,
        auxv: Vec::new(),
        manifest: None,
    };
    let threads = || records::<MINIDUMP_THREAD>(stream(ThreadListStream), LIST_HEADER);
    let mut ranges = ranges(stream(MemoryListStream), stream(Memory64ListStream));
    // This list follows the memory in it, so any cut takes it. The threads' records still say where their stacks are.
    let lost_list = directory(bytes).any(|it| {
        it.stream_type == MemoryListStream as u32 && located(bytes, it.location).is_none()
    });
    if lost_list {
        ranges.extend(threads().map(|thread| Saved::from(thread.stack)));
    }
    contents.add_memory(&ranges, bytes.len());
    let ends =
        directory(bytes).map(|it| u64::from(it.location.rva) + u64::from(it.location.data_size));
    contents.full_size = ends.fold(contents.full_size, u64::max);
    if ranges.is_empty() && contents.full_size <= bytes.len() as u64 {
        return Err(damaged("list of memory ranges"));
    }
    contents.mark_gaps(&ranges, bytes.len() as u64, lost_list);
    let signals: FxHashMap<_, _> = streams(bytes, ExceptionStream).filter_map(fault).collect();
    for thread in threads() {
        let tid = thread.thread_id;
        contents.threads.push(OsThread {
            tid,
            name: None,
            signal: signals.get(&tid).copied(),
        });
        let found = located(bytes, thread.thread_context).and_then(|it| registers(arch, it));
        contents.registers.extend(found.map(|it| (tid, it)));
    }
    Ok(contents)
}

/// Memory that the dump was meant to hold.
struct Saved {
    start: Address,
    offset: u64,
    size: u64,
}

impl From<MINIDUMP_MEMORY_DESCRIPTOR> for Saved {
    fn from(range: MINIDUMP_MEMORY_DESCRIPTOR) -> Self {
        Self {
            start: Address(range.start_of_memory_range),
            offset: range.memory.rva.into(),
            size: range.memory.data_size.into(),
        }
    }
}

fn ranges(narrow: Option<&[u8]>, wide: Option<&[u8]>) -> Vec<Saved> {
    let narrow = records::<MINIDUMP_MEMORY_DESCRIPTOR>(narrow, LIST_HEADER).map(Saved::from);
    // These ranges lie one after another.
    let first = wide.and_then(|list| u64_at(list, 8)).unwrap_or_default();
    let wide =
        records::<MINIDUMP_MEMORY_DESCRIPTOR64>(wide, LIST64_HEADER).scan(first, |next, it| {
            Some(Saved {
                start: Address(it.start_of_memory_range),
                offset: std::mem::replace(next, next.checked_add(it.data_size)?),
                size: it.data_size,
            })
        });
    narrow.chain(wide).collect()
}

impl Contents {
    fn add_memory(&mut self, ranges: &[Saved], file_size: usize) {
        for range in ranges {
            self.full_size = self.full_size.max(range.offset.saturating_add(range.size));
            let bytes = super::held(range.offset, range.size, file_size);
            if !bytes.is_empty() {
                self.segments.push(Segment {
                    start: range.start,
                    bytes,
                });
            }
        }
        self.segments.sort_by_key(|segment| segment.start);
    }

    fn mark_gaps(&mut self, ranges: &[Saved], size: u64, lost_list: bool) {
        let cut = GapCause::CutShort {
            size,
            full_size: self.full_size,
        };
        let by_start: FxHashMap<_, _> = ranges.iter().map(|it| (it.start, it)).collect();
        for mapping in &mut self.mappings {
            let cause = match by_start.get(&mapping.start) {
                Some(saved) if saved.offset.saturating_add(saved.size) > size => cut,
                Some(saved) if saved.size == mapping.size() => continue,
                _ if lost_list => cut,
                _ => GapCause::Unsaved,
            };
            mapping.gap = Some(Gap {
                start: mapping.start,
                cause,
            });
        }
    }
}

fn located(file: &[u8], location: MINIDUMP_LOCATION_DESCRIPTOR) -> Option<&[u8]> {
    slice(file, location.rva.into(), location.data_size.into())
}

fn directory(file: &[u8]) -> impl Iterator<Item = MINIDUMP_DIRECTORY> {
    records::<MINIDUMP_HEADER>(Some(file), 0)
        .take(1)
        .flat_map(|header| {
            records(Some(file), header.stream_directory_rva as usize)
                .take(header.stream_count as usize)
        })
}

fn streams(file: &[u8], kind: StreamType) -> impl Iterator<Item = &[u8]> {
    directory(file)
        .filter(move |entry| entry.stream_type == kind as u32)
        .filter_map(|entry| located(file, entry.location))
}

/// The whole records in `bytes`, from `offset` on.
fn records<'a, T>(bytes: Option<&'a [u8]>, mut offset: usize) -> impl Iterator<Item = T>
where
    T: TryFromCtx<'a, Endian, Error = scroll::Error>,
{
    std::iter::from_fn(move || bytes?.gread_with(&mut offset, LE).ok())
}

/// lldb records why each thread stopped, but only the signal's number.
fn fault(stream: &[u8]) -> Option<(u32, Signal)> {
    let exception: MINIDUMP_EXCEPTION_STREAM = stream.pread_with(0, LE).ok()?;
    let number = exception.exception_record.exception_code as i32;
    let signal = Signal {
        number,
        code: if number == nix::libc::SIGABRT {
            nix::libc::SI_TKILL
        } else {
            1
        },
        address: None,
    };
    (signal.is_fatal() && signal.number != nix::libc::SIGTRAP)
        .then_some((exception.thread_id, signal))
}

/// lldb's contexts end before the format's own do, so only their leading general registers are read.
fn registers(arch: Arch, context: &[u8]) -> Option<Registers> {
    Some(match arch {
        Arch::X86_64 => Registers::from_words(
            arch,
            [0, 2, 1, 3, 7, 6, 4, 5].into_iter().chain(8..=16),
            context.get(120..)?,
        ),
        Arch::Aarch64 => Registers::from_words(arch, 0..=32, context.get(8..)?),
    })
}
