//! The headers of an ELF image, read alike from a file and from target memory.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_NULL, Dyn};
use goblin::elf::header::Header;
use goblin::elf::note::{NT_GNU_BUILD_ID, Note, NoteDataIterator};
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::{Elf, ProgramHeader, SectionHeader};
use scroll::Pread;

pub(crate) const CONTEXT: Ctx = Ctx {
    container: Container::Big,
    le: Endian::Little,
};

const NOTE_ALIGNMENT: usize = 4;

/// The magic number, 64-bit class and little-endian mark.
pub(crate) const IDENT: &[u8] = b"\x7fELF\x02\x01";

/// The `size` bytes at `offset`, if all are there.
pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes
        .get(usize::try_from(offset).ok()?..)?
        .get(..usize::try_from(size).ok()?)
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    // Compared by the page, which the C library does many bytes at a time.
    bytes
        .chunks(4096)
        .all(|page| page == &[0; 4096][..page.len()])
}

/// The bytes before the first NUL.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

pub(crate) fn header(bytes: &[u8]) -> Option<Header> {
    bytes
        .starts_with(IDENT)
        .then(|| Elf::parse_header(bytes).ok())?
}

/// The notes in a segment, up to the first that is damaged or cut short.
pub(crate) fn notes(data: &[u8]) -> impl Iterator<Item = Note<'_>> {
    NoteDataIterator {
        data,
        size: data.len(),
        offset: 0,
        ctx: (NOTE_ALIGNMENT, CONTEXT),
    }
    .map_while(Result::ok)
}

pub(crate) fn build_id(bytes: &[u8]) -> Option<Vec<u8>> {
    notes(bytes)
        .find(|note| note.name == "GNU" && note.n_type == NT_GNU_BUILD_ID)
        .map(|note| note.desc.to_vec())
}

/// The value of `tag` in the bytes of a dynamic segment.
pub(crate) fn dynamic_value(segment: &[u8], tag: u64) -> Option<u64> {
    let mut offset = 0;
    std::iter::from_fn(|| segment.gread_with::<Dyn>(&mut offset, CONTEXT).ok())
        .take_while(|entry| entry.d_tag != DT_NULL)
        .find(|entry| entry.d_tag == tag)
        .map(|entry| entry.d_val)
}

pub(crate) fn sections(bytes: &[u8]) -> Option<Vec<SectionHeader>> {
    let header = header(bytes)?;
    SectionHeader::parse(
        bytes,
        header.e_shoff as usize,
        header.e_shnum.into(),
        CONTEXT,
    )
    .ok()
}

pub(crate) fn contents<'a>(bytes: &'a [u8], section: &SectionHeader) -> Option<&'a [u8]> {
    slice(bytes, section.sh_offset, section.sh_size)
}

/// The program headers and build id of an executable or library.
#[derive(Debug, PartialEq)]
pub(crate) struct Headers {
    pub(crate) segments: Vec<ProgramHeader>,
    pub(crate) build_id: Option<Vec<u8>>,
}

impl Headers {
    /// Parses an image, or as little as its first page, which is all that a core keeps.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let header = header(bytes)?;
        let segments = ProgramHeader::parse(
            bytes,
            header.e_phoff as usize,
            header.e_phnum.into(),
            CONTEXT,
        )
        .ok()?;
        let build_id = segments
            .iter()
            .filter(|segment| segment.p_type == PT_NOTE)
            .filter_map(|segment| slice(bytes, segment.p_offset, segment.p_filesz))
            .find_map(build_id);
        Some(Self { segments, build_id })
    }

    pub(crate) fn of_type(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
    }

    pub(crate) fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.of_type(PT_LOAD)
    }
}

/// A build id as tools print it.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
