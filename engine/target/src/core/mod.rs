//! Core files, mapped into our address space.

pub(crate) mod link_map;
pub(crate) mod linux;
mod minidump;
mod spool;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::ops::{Deref, Range};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::decompress::Format;
use crate::small_core::manifest::Manifest;
use crate::{
    Address, Arch, CoreWriter, Fault, GapCause, Mapping, Origin, OsThread, Registers, Target, files,
};

/// Target bytes that the file holds.
struct Segment {
    start: Address,
    /// Within the file, and not empty.
    bytes: Range<usize>,
}

/// What a core's headers say, in any format.
struct Contents {
    arch: Arch,
    writer: CoreWriter,
    pid: Option<u32>,
    segments: Vec<Segment>,
    mappings: Vec<Mapping>,
    threads: Vec<OsThread>,
    registers: FxHashMap<u32, Registers>,
    /// The length that the file should have.
    full_size: u64,
    /// Whether the core lacks its list of mapped files.
    lacks_files: bool,
    /// Whether a cut has taken some or all of the list of threads.
    lacks_threads: bool,
    /// The kernel's auxiliary vector.
    auxv: Vec<u8>,
    /// For a small core.
    manifest: Option<Manifest>,
}

impl Contents {
    /// The segment that holds `address`. The segments must be sorted.
    fn segment_at(&self, address: Address) -> Option<&Segment> {
        let after = self.segments.partition_point(|it| it.start <= address);
        self.segments[..after]
            .last()
            .filter(|it| address - it.start < it.bytes.len() as u64)
    }
}

/// An ELF core or a minidump.
#[derive(Clone)]
pub struct Core {
    bytes: Arc<dyn Deref<Target = [u8]> + Send + Sync>,
    contents: Arc<Contents>,
    /// Whether it came from a compressed stream that ends before its checksum.
    unchecked: bool,
}

impl Core {
    /// Opens a core, which may be compressed or come through a pipe. `-` is standard input. The error names the cause
    /// and the cure.
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = open_input(path).map_err(|error| error.to_string())?;
        if file.metadata().is_ok_and(|it| it.is_file()) {
            let bytes = files::map_open(&file).map_err(|error| error.to_string())?;
            if Format::of(&bytes).is_none() {
                return Self::parse(bytes);
            }
        }
        let spooled = spool::spool(file)?;
        Ok(Self {
            unchecked: spooled.unchecked,
            ..Self::parse(spooled.bytes)?
        })
    }

    /// Whether `path` is a file that starts as a core does, compressed or not. A pipe is left unread.
    pub fn is_at(path: &Path) -> bool {
        let mut magic = [0; 4];
        let mut read = || crate::decompress(&files::map(path)?[..])?.read_exact(&mut magic);
        read().is_ok() && [b"\x7fELF", b"MDMP"].contains(&&magic)
    }

    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        self.contents.manifest.as_ref()
    }

    pub(crate) fn auxv(&self) -> &[u8] {
        &self.contents.auxv
    }

    /// Parses an uncompressed core. The error names the cause and the cure.
    pub fn parse(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Result<Self, String> {
        let contents = match Kind::of(&bytes)? {
            Kind::Elf => linux::parse(&bytes)?,
            Kind::Minidump => minidump::parse(&bytes)?,
        };
        Ok(Self {
            bytes: Arc::new(bytes),
            contents: Arc::new(contents),
            unchecked: false,
        })
    }
}

/// Opens a file or a pipe. Like any reader of a named pipe, this waits for its writer.
fn open_input(path: &Path) -> io::Result<File> {
    let file = if path == Path::new("-") {
        File::from(io::stdin().as_fd().try_clone_to_owned()?)
    } else {
        File::open(path)?
    };
    if file.is_terminal() {
        return Err(io::Error::other(
            "it is a terminal. Name the core's file, or pipe the core in",
        ));
    }
    if file.metadata()?.is_dir() {
        return Err(io::Error::other("it is a folder, not a regular file"));
    }
    Ok(file)
}

/// The format of an uncompressed core.
#[derive(Clone, Copy)]
enum Kind {
    Elf,
    Minidump,
}

impl Kind {
    /// Tells by the first page. The error says what the file is instead.
    fn of(bytes: &[u8]) -> Result<Self, String> {
        match bytes {
            [] => Err(
                "it is empty. Check `ulimit -c` and the free disk space, and take another"
                    .to_owned(),
            ),
            [0x7f, b'E', b'L', b'F', ..] => linux::header(bytes).map(|_| Self::Elf),
            [b'M', b'D', b'M', b'P', ..] => Ok(Self::Minidump),
            other => Err(not_a_core(other)),
        }
    }

    /// The length that the file should have, as far as the headers within `bytes` tell.
    fn stated_size(self, bytes: &[u8]) -> u64 {
        match self {
            Self::Elf => linux::stated_size(bytes),
            Self::Minidump => minidump::stated_size(bytes),
        }
    }
}

/// The part of `size` bytes at `offset` that a file of `file_size` bytes holds.
fn held(offset: u64, size: u64, file_size: usize) -> Range<usize> {
    let clip = |offset: u64| offset.min(file_size as u64) as usize;
    clip(offset)..clip(offset.saturating_add(size))
}

/// Names the files that are most often mistaken for a core.
fn not_a_core(bytes: &[u8]) -> String {
    if let Some(format) = Format::of(bytes) {
        return format!(
            "it is compressed twice, and holds {} data. Expand it once first",
            format.name()
        );
    }
    let what = match bytes {
        _ if bytes.starts_with(b"JAVA PROFILE") => "it is a heap dump, not a core file",
        _ if bytes.starts_with(b"#\n# ") => "it is a JVM's error log, not a core file",
        _ if bytes.starts_with(b"0SECTION") => "it is a javacore, not a core file",
        // gdb writes a core's headers last.
        _ if crate::elf::is_zero(&bytes[..bytes.len().min(64)]) => {
            return "it starts with zeros, as when `gcore` did not finish. Check the free disk space, and take another".to_owned();
        }
        _ if bytes.starts_with(b"PK\x03\x04") => {
            return "it is a zip archive. Extract the core from it first".to_owned();
        }
        _ if bytes.get(257..262) == Some(b"ustar") => {
            return "it is a tar archive. Extract the core from it first".to_owned();
        }
        [b'{', ..] => {
            return "it is JSON, not a core file. Pass a thread dump with --dump".to_owned();
        }
        _ => "it is not a core file",
    };
    format!("{what}. `gcore PID` writes one")
}

impl Target for Core {
    fn arch(&self) -> Arch {
        self.contents.arch
    }

    fn origin(&self) -> Origin {
        Origin::Core(self.contents.writer)
    }

    fn pid(&self) -> Option<u32> {
        self.contents.pid
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let held = self
            .mapped(address)
            .and_then(|(start, bytes)| bytes[(address - start) as usize..].get(..buffer.len()));
        buffer.copy_from_slice(held.ok_or(Fault::unmapped(address))?);
        Ok(())
    }

    fn mapped(&self, address: Address) -> Option<(Address, &[u8])> {
        let segment = self.contents.segment_at(address)?;
        Some((segment.start, &self.bytes[segment.bytes.clone()]))
    }

    fn core(&self) -> Option<&Core> {
        Some(self)
    }

    fn mappings(&self) -> Vec<Mapping> {
        self.contents.mappings.clone()
    }

    fn threads(&self) -> Vec<OsThread> {
        self.contents.threads.clone()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        self.contents.registers.get(&tid).cloned()
    }

    fn share(&self) -> Option<Box<dyn Target + Send>> {
        Some(Box::new(self.clone()))
    }

    fn warnings(&self) -> Vec<String> {
        let (size, full_size) = (self.bytes.len() as u64, self.contents.full_size);
        let mut warnings = self
            .manifest()
            .map_or_else(Vec::new, |it| it.warnings.clone());
        if size < full_size {
            let cure = match self.contents.writer {
                CoreWriter::Kernel if !self.unchecked => {
                    "Raise `ulimit -c`, or ProcessSizeMax and ExternalSizeMax in coredump.conf, and take another"
                }
                _ => "Check the free disk space, and copy it again or take another",
            };
            let is_cut = |mapping: &&Mapping| {
                mapping
                    .gap
                    .is_some_and(|gap| matches!(gap.cause, GapCause::CutShort { .. }))
            };
            warnings.push(format!(
                "the core is cut short: it has {size} of {full_size} bytes, and {} of {} mappings are incomplete. {cure}",
                self.contents.mappings.iter().filter(is_cut).count(),
                self.contents.mappings.len()
            ));
        }
        if self.unchecked {
            warnings.push(
                "the compressed stream is cut short before its checksum, so damage to what it holds would go unnoticed. \
                 Copy the file again"
                    .to_owned(),
            );
        }
        if self.contents.lacks_threads {
            warnings.push(format!(
                "the core is cut short before the end of its list of OS threads, and has the registers and signals of {} of them",
                self.contents.threads.len()
            ));
        } else if self.contents.lacks_files {
            warnings.push(
                "the core has no list of mapped files, so only the loader's libraries can stand in for what it leaves out. \
                 Raise kernel.core_file_note_size_limit before taking the next one"
                    .to_owned(),
            );
        }
        warnings
    }
}
