//! Core files, mapped into our address space.

mod compressed;
mod link_map;
mod linux;
mod minidump;

use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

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
}

impl Core {
    /// Maps a core, which may be compressed. The error names the cause and the cure.
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = files::map(path).map_err(|error| error.to_string())?;
        Self::parse(compressed::expand(&file)?.unwrap_or(file))
    }

    /// Parses an uncompressed core. The error names the cause and the cure.
    pub fn parse(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Result<Self, String> {
        let bytes = Arc::new(bytes);
        let contents = match &bytes[..] {
            [] => return Err(
                "the file is empty. Check `ulimit -c` and the free disk space, and take another"
                    .to_owned(),
            ),
            [0x7f, b'E', b'L', b'F', ..] => linux::parse(&bytes)?,
            [b'M', b'D', b'M', b'P', ..] => minidump::parse(&bytes)?,
            other => return Err(not_a_core(other)),
        };
        Ok(Self {
            bytes,
            contents: Arc::new(contents),
        })
    }
}

/// The part of `size` bytes at `offset` that a file of `file_size` bytes holds.
fn held(offset: u64, size: u64, file_size: usize) -> Range<usize> {
    let clip = |offset: u64| offset.min(file_size as u64) as usize;
    clip(offset)..clip(offset.saturating_add(size))
}

/// Names the files that are most often mistaken for a core.
fn not_a_core(bytes: &[u8]) -> String {
    let what = match bytes {
        _ if bytes.starts_with(b"JAVA PROFILE") => "it is a heap dump, not a core file",
        _ if bytes.starts_with(b"#\n# ") => "it is a JVM's error log, not a core file",
        _ if bytes.starts_with(b"0SECTION") => "it is a javacore, not a core file",
        _ if bytes.starts_with(b"\xfd7zXZ") => {
            return "it is compressed with xz. Expand it first, with `xz -d`".to_owned();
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
        let mut warnings = Vec::new();
        if size < full_size {
            let is_cut = |mapping: &&Mapping| {
                mapping
                    .gap
                    .is_some_and(|gap| matches!(gap.cause, GapCause::CutShort { .. }))
            };
            warnings.push(format!(
                "the core is cut short: it has {size} of {full_size} bytes, and {} of {} mappings are incomplete. \
                 Raise `ulimit -c`, or ProcessSizeMax and ExternalSizeMax in coredump.conf, and take another",
                self.contents.mappings.iter().filter(is_cut).count(),
                self.contents.mappings.len()
            ));
        }
        if self.contents.lacks_files {
            warnings.push(
                "the core has no list of mapped files, so only the loader's libraries can stand in for what it leaves out. \
                 Raise kernel.core_file_note_size_limit before taking the next one"
                    .to_owned(),
            );
        }
        warnings
    }
}
