//! Writes what has been recorded as an ELF core.

use std::io::{self, Write};
use std::ops::Range;
use std::time::SystemTime;

use goblin::elf::header::{EM_AARCH64, EM_X86_64, ET_CORE, Header};
use goblin::elf::program_header::{PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE, ProgramHeader};
use scroll::Pwrite;

use super::manifest::{Manifest, MappingEntry, ThreadEntry};
use super::recorder::Recorder;
use super::{ENTRY_SIZE, HEAD_SIZE, Recording, SEGMENT_TYPE, VERSION, for_debuggers};
use crate::{Address, Arch, Fault, Memory, Process, elf};

/// The ELF header counts segments in 16 bits. Further stacks go where only jweft finds them.
const MOST_LOADS: usize = 65_000;
const COPY_SIZE: u64 = 32 << 10;

impl Recording<'_> {
    /// Ends the recording and writes the file. The process must still stand still.
    pub fn write<E: From<io::Error> + From<Fault>>(
        self,
        time: SystemTime,
        out: &mut dyn Write,
    ) -> Result<(), E> {
        let (process, memory) = (self.0, self.0.memory());
        for_debuggers::keep_modules(process);
        let mut recorder = memory.swap_recorder(None).unwrap_or_default();
        recorder.for_debuggers.sort_unstable();
        let (mut pieces, mut count) = (recorder.ranges(), 0);
        let loads = Vec::from_iter(pieces.extract_if(.., |range| {
            let marks = &recorder.for_debuggers;
            let mark = marks.get(marks.partition_point(|it| *it < range.start));
            let is_load = mark.is_some_and(|it| *it < range.end) && count < MOST_LOADS;
            count += usize::from(is_load);
            is_load
        }));
        let manifest = manifest(process, recorder, time);
        let notes = for_debuggers::notes(process, &manifest);
        let manifest = serde_json::to_vec(&manifest).map_err(io::Error::from)?;
        let packed: u64 = pieces
            .iter()
            .map(|it| ENTRY_SIZE + (it.end - it.start))
            .sum();
        let own_size = HEAD_SIZE + manifest.len() as u64 + packed;

        let segment = |p_type, p_filesz| ProgramHeader {
            p_type,
            p_filesz,
            p_align: 1,
            ..ProgramHeader::default()
        };
        let load = |range: &Range<Address>| {
            let mapping = process.mapping_at(range.start);
            let flag = |flag, is_set: bool| if is_set { flag } else { 0 };
            ProgramHeader {
                p_vaddr: range.start.0,
                p_memsz: range.end - range.start,
                p_flags: PF_R
                    | mapping.map_or(0, |it| flag(PF_W, it.writable) | flag(PF_X, it.executable)),
                ..segment(PT_LOAD, range.end - range.start)
            }
        };
        let mut segments = vec![segment(PT_NOTE, notes.len() as u64)];
        segments.extend(
            loads
                .iter()
                .map(load)
                .chain([segment(SEGMENT_TYPE, own_size)]),
        );
        out.write_all(&headers(process.arch(), segments).map_err(io::Error::other)?)?;
        out.write_all(&notes)?;
        copy::<E>(memory, &loads, out)?;
        out.write_all(
            [VERSION, manifest.len() as u64, pieces.len() as u64]
                .map(u64::to_le_bytes)
                .as_flattened(),
        )?;
        out.write_all(&manifest)?;
        for piece in &pieces {
            out.write_all(
                [piece.start.0, piece.end - piece.start]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            )?;
        }
        copy(memory, &pieces, out)
    }
}

fn manifest(process: &Process, recorder: Recorder, time: SystemTime) -> Manifest {
    let threads = process.threads().iter().map(|it| {
        let registers = (recorder.registers.get(&it.tid)).or_else(|| process.registers(it.tid));
        ThreadEntry::new(it, process.thread_name(it.tid), registers)
    });
    let symbols = recorder.symbols.into_iter().map(|(module, all)| {
        let rows = all
            .into_iter()
            .map(|((name, value), size)| (name, value, size));
        (module, rows.collect())
    });
    Manifest {
        pid: process.pid(),
        time: (process
            .time()
            .unwrap_or(time)
            .duration_since(SystemTime::UNIX_EPOCH))
        .map_or(0, |it| it.as_nanos() as u64),
        was_stopped: process.was_stopped(),
        warnings: process.warnings(),
        mappings: process.mappings().iter().map(MappingEntry::new).collect(),
        threads: threads.collect(),
        symbols: symbols.collect(),
        searches: recorder.searches,
    }
}

/// The ELF header and the table of segments, whose contents follow it in order.
fn headers(arch: Arch, segments: Vec<ProgramHeader>) -> goblin::error::Result<Vec<u8>> {
    let (first, each) = (
        Header::size(elf::CONTEXT),
        ProgramHeader::size(elf::CONTEXT),
    );
    let header = Header {
        e_type: ET_CORE,
        e_machine: match arch {
            Arch::X86_64 => EM_X86_64,
            Arch::Aarch64 => EM_AARCH64,
        },
        e_phoff: first as u64,
        e_phnum: segments.len() as u16,
        ..Header::new(elf::CONTEXT)
    };
    let mut bytes = vec![0; first + each * segments.len()];
    let mut p_offset = bytes.len() as u64;
    bytes.pwrite_with(header, 0, scroll::LE)?;
    for (index, segment) in segments.into_iter().enumerate() {
        let size = segment.p_filesz;
        bytes.pwrite_with(
            ProgramHeader {
                p_offset,
                ..segment
            },
            first + each * index,
            elf::CONTEXT,
        )?;
        p_offset += size;
    }
    Ok(bytes)
}

fn copy<E: From<io::Error> + From<Fault>>(
    memory: &Memory,
    ranges: &[Range<Address>],
    out: &mut dyn Write,
) -> Result<(), E> {
    let mut buffer = vec![0; COPY_SIZE as usize];
    for (done, range) in ranges.iter().enumerate() {
        if done % 1024 == 0 {
            memory.progress("writing the core", done as u64, ranges.len() as u64);
            memory.check_cancelled()?;
        }
        for at in (range.start.0..range.end.0).step_by(COPY_SIZE as usize) {
            let part = &mut buffer[..COPY_SIZE.min(range.end.0 - at) as usize];
            memory.read(Address(at), part)?;
            out.write_all(part)?;
        }
    }
    Ok(())
}
