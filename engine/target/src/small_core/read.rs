//! Reads jweft's own segment of a small core.

use std::ops::Range;

use goblin::elf::ProgramHeader;

use super::manifest::Manifest;
use super::{ENTRY_SIZE, HEAD_SIZE, SEGMENT_TYPE, VERSION};
use crate::Address;
use crate::elf::{self, u64_at};

/// What the segment holds.
pub struct Own {
    pub manifest: Manifest,
    /// Where each piece of memory belongs, and where it is in the file.
    pub pieces: Vec<(Address, Range<usize>)>,
}

/// `None` for any other core.
pub fn read(file: &[u8], headers: &[ProgramHeader]) -> Result<Option<Own>, String> {
    let Some(header) = headers.iter().find(|it| it.p_type == SEGMENT_TYPE) else {
        return Ok(None);
    };
    // It comes last, so any cut reaches it.
    let segment = elf::slice(file, header.p_offset, header.p_filesz)
        .ok_or("it is a small core that is cut short. Copy it again")?;
    match u64_at(segment, 0) {
        Some(version) if version > VERSION => Err(format!(
            "it is a small core of format {version}, and this jweft reads up to {VERSION}. Install a newer one"
        )),
        _ => parse(segment, header.p_offset as usize)
            .map(Some)
            .ok_or("it is a small core that is damaged. Copy it again".into()),
    }
}

fn parse(segment: &[u8], position: usize) -> Option<Own> {
    let (length, count) = (u64_at(segment, 8)?, u64_at(segment, 16)?);
    let manifest = serde_json::from_slice(elf::slice(segment, HEAD_SIZE, length)?).ok()?;
    let table = elf::slice(segment, HEAD_SIZE + length, count.checked_mul(ENTRY_SIZE)?)?;
    let mut next = (HEAD_SIZE + length) as usize + table.len();
    let piece = |entry: &[u8]| {
        let (start, size) = (u64_at(entry, 0)?, u64_at(entry, 8)?);
        let (at, size) = (
            position + next,
            elf::slice(segment, next as u64, size)?.len(),
        );
        next += size;
        start.checked_add(size as u64)?;
        (size > 0).then_some((Address(start), at..at + size))
    };
    let pieces = table
        .chunks(ENTRY_SIZE as usize)
        .map(piece)
        .collect::<Option<_>>()?;
    Some(Own { manifest, pieces })
}
