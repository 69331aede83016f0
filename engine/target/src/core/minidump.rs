//! Minidumps, the only kind of core that lldb writes on Linux.

use rustc_hash::FxHashMap;

use super::{Contents, Segment};
use crate::elf::{slice, u32_at, u64_at};
use crate::{Address, Arch, CoreWriter, Gap, GapCause, OsThread, Registers, Signal, parse_maps};

const THREAD_LIST: u32 = 3;
const MEMORY_LIST: u32 = 5;
const EXCEPTION: u32 = 6;
const SYSTEM_INFO: u32 = 7;
const MEMORY64_LIST: u32 = 9;
const MISC_INFO: u32 = 15;
const LINUX_MAPS: u32 = 0x4767_0009;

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
    let arch = match stream(SYSTEM_INFO)
        .and_then(<[u8]>::first_chunk)
        .map(|code| u16::from_le_bytes(*code))
    {
        Some(9) => Arch::X86_64,
        Some(12 | 0x8003) => Arch::Aarch64,
        Some(_) => {
            return Err(
                "it is from another processor. jweft reads x86-64 and AArch64 cores".to_owned(),
            );
        }
        None => return Err(damaged("system information")),
    };
    let mut contents = Contents {
        arch,
        writer: CoreWriter::Lldb,
        pid: stream(MISC_INFO).and_then(|info| u32_at(info, 8)),
        segments: Vec::new(),
        mappings: parse_maps(stream(LINUX_MAPS).ok_or_else(|| damaged("list of mappings"))?),
        threads: Vec::new(),
        registers: FxHashMap::default(),
        full_size: 0,
        lacks_files: false,
    };
    let (narrow, wide) = (stream(MEMORY_LIST), stream(MEMORY64_LIST));
    if narrow.is_none() && wide.is_none() {
        return Err(damaged("list of memory ranges"));
    }
    for entry in entries(narrow, 4, 16) {
        contents.add_range(
            bytes,
            u64_at(entry, 0),
            u32_at(entry, 12).map(u64::from),
            u32_at(entry, 8).map(u64::from),
        );
    }
    // These ranges lie one after another.
    let mut offset = wide.and_then(|list| u64_at(list, 8));
    for entry in entries(wide, 16, 16) {
        contents.add_range(bytes, u64_at(entry, 0), offset, u64_at(entry, 8));
        offset = offset
            .zip(u64_at(entry, 8))
            .and_then(|(offset, size)| offset.checked_add(size));
    }
    contents.segments.sort_by_key(|segment| segment.start);
    let sizes: FxHashMap<_, _> = contents
        .segments
        .iter()
        .map(|it| (it.start, it.bytes.len() as u64))
        .collect();
    for mapping in &mut contents.mappings {
        if sizes.get(&mapping.start) != Some(&mapping.size()) {
            mapping.gap = Some(Gap {
                start: mapping.start,
                cause: GapCause::Unsaved,
            });
        }
    }
    let signals: FxHashMap<_, _> = streams(bytes, EXCEPTION).filter_map(fault).collect();
    for entry in entries(stream(THREAD_LIST), 4, 48) {
        let Some(tid) = u32_at(entry, 0) else {
            continue;
        };
        contents.threads.push(OsThread {
            tid,
            name: None,
            signal: signals.get(&tid).copied(),
        });
        contents.registers.extend(
            located(bytes, entry, 40)
                .and_then(|it| registers(arch, it))
                .map(|it| (tid, it)),
        );
    }
    Ok(contents)
}

impl Contents {
    fn add_range(
        &mut self,
        file: &[u8],
        start: Option<u64>,
        offset: Option<u64>,
        size: Option<u64>,
    ) {
        let (Some(start), Some(offset), Some(size)) = (start, offset, size) else {
            return;
        };
        self.full_size = self.full_size.max(offset.saturating_add(size));
        let bytes = super::held(offset, size, file.len());
        if !bytes.is_empty() {
            self.segments.push(Segment {
                start: Address(start),
                bytes,
            });
        }
    }
}

/// The bytes named by the size and file offset at `at` in `record`.
fn located<'a>(file: &'a [u8], record: &[u8], at: usize) -> Option<&'a [u8]> {
    slice(
        file,
        u32_at(record, at + 4)?.into(),
        u32_at(record, at)?.into(),
    )
}

fn streams(file: &[u8], kind: u32) -> impl Iterator<Item = &[u8]> {
    let directory = u32_at(file, 8)
        .zip(u32_at(file, 12))
        .and_then(|(count, at)| slice(file, at.into(), u64::from(count) * 12));
    entries(directory, 0, 12)
        .filter(move |entry| u32_at(entry, 0) == Some(kind))
        .filter_map(|entry| located(file, entry, 4))
}

fn entries(list: Option<&[u8]>, header: usize, size: usize) -> impl Iterator<Item = &[u8]> {
    list.and_then(|list| list.get(header..))
        .unwrap_or_default()
        .chunks_exact(size)
}

/// lldb records why each thread stopped, but only the signal's number.
fn fault(exception: &[u8]) -> Option<(u32, Signal)> {
    let number = u32_at(exception, 8)? as i32;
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
        .then_some((u32_at(exception, 0)?, signal))
}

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
