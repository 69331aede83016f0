//! The sections of a local ELF file, for readers of debug information.

use std::io::Read;
use std::ops::{Deref, Range};
use std::path::Path;
use std::rc::Rc;

use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};
use goblin::elf::section_header::{SHF_COMPRESSED, SHT_NOBITS, SectionHeader};
use memmap2::Mmap;

use crate::elf::{self, Headers};
use crate::{Symbols, files};

/// More than the debug information of a whole JVM.
const MAX_SECTION_SIZE: u64 = 2 << 30;

/// A library, an executable or a separate debug file on this machine.
pub struct ElfFile {
    bytes: Rc<Mmap>,
    sections: Vec<SectionHeader>,
    /// The index of the section that holds the sections' names.
    names: usize,
}

/// The uncompressed bytes of a section. They stay in place for as long as any clone lives.
#[derive(Clone)]
pub struct Section {
    owner: Rc<dyn Deref<Target = [u8]>>,
    range: Range<usize>,
}

impl Default for Section {
    fn default() -> Self {
        Self {
            owner: Rc::new(Vec::new()),
            range: 0..0,
        }
    }
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.owner[self.range.clone()]
    }
}

impl ElfFile {
    /// Maps a file; `None` if it is absent or not 64-bit ELF.
    pub fn open(path: &Path) -> Option<Self> {
        let bytes = Rc::new(files::map(path).ok()?);
        Some(Self {
            sections: elf::sections(&bytes)?,
            names: elf::header(&bytes)?.e_shstrndx.into(),
            bytes,
        })
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<Vec<u8>> {
        elf::build_id(&self.section(".note.gnu.build-id").unwrap_or_default())
            .or_else(|| Headers::parse(&self.bytes)?.build_id)
    }

    /// The checksum by which `.gnu_debuglink` names a file.
    pub fn crc(&self) -> u32 {
        let mut crc = flate2::Crc::new();
        crc.update(&self.bytes);
        crc.sum()
    }

    /// The symbol tables.
    pub fn symbols(&self) -> Option<Symbols> {
        Symbols::of_file(&self.bytes)
    }

    /// A section by name; `None` if it is absent or damaged.
    pub fn section(&self, name: &str) -> Option<Section> {
        let names = elf::contents(&self.bytes, self.sections.get(self.names)?)?;
        let header = self
            .sections
            .iter()
            .find(|it| names.get(it.sh_name..).map(elf::until_nul) == Some(name.as_bytes()))?;
        let stored = elf::contents(&self.bytes, header).filter(|_| header.sh_type != SHT_NOBITS)?;
        if header.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            let start = header.sh_offset as usize;
            return Some(Section {
                owner: self.bytes.clone(),
                range: start..start + stored.len(),
            });
        }
        let compression = CompressionHeader::parse(stored, 0, elf::CONTEXT).ok()?;
        let size = Some(compression.ch_size).filter(|size| *size <= MAX_SECTION_SIZE)?;
        let stream = stored.get(CompressionHeader::size(elf::CONTEXT)..)?;
        let decoder: Box<dyn Read> = match compression.ch_type {
            ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(stream)),
            ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(stream).ok()?),
            _ => return None,
        };
        let mut bytes = Vec::new();
        let len = decoder.take(size).read_to_end(&mut bytes).ok()?;
        Some(Section {
            owner: Rc::new(bytes),
            range: 0..len,
        })
    }
}
