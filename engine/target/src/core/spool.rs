//! Copies a core that can't be mapped, because it is compressed or comes through a pipe, into a nameless sparse file.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;

use memmap2::Mmap;

use super::Kind;
use crate::{PAGE, decompress, elf, files};

const CHUNK: u64 = 1 << 20;
/// Room for the tables that come before the memory, and for those after it, with a million mappings.
const TABLES: u64 = 128 << 20;

pub(super) struct Spooled {
    pub(super) bytes: Mmap,
    /// Whether the input is a compressed stream that ends before its checksum.
    pub(super) unchecked: bool,
}

/// Copies no more than a page of what is no core, and of a core little more than its own headers state.
pub(super) fn spool(input: File) -> Result<Spooled, String> {
    let mut copier = Copier {
        input: decompress(input).map_err(|error| error.to_string())?,
        output: tempfile::tempfile().map_err(no_room)?,
        len: 0,
        end: None,
    };
    let head = copier.up_to(PAGE)?;
    if let (Some(End::Cut(error)), []) = (&copier.end, &head[..]) {
        return Err(format!(
            "{error}, within its first block. Copy the file again"
        ));
    }
    let kind = Kind::of(&head)?;
    let mut limit = TABLES;
    loop {
        let bytes = copier.up_to(limit)?;
        if let Some(end) = copier.end {
            let unchecked = matches!(end, End::Cut(_));
            return Ok(Spooled { bytes, unchecked });
        }
        let stated = kind.stated_size(&bytes);
        limit = stated.saturating_add(TABLES).saturating_add(PAGE) / PAGE * PAGE;
        if limit <= copier.len {
            return Err(format!(
                "it goes on far past the {stated} bytes that its headers state, so it is damaged. Take another"
            ));
        }
    }
}

fn no_room(error: io::Error) -> String {
    format!(
        "cannot expand it in {}: {error}. Set TMPDIR to a folder with room",
        std::env::temp_dir().display()
    )
}

enum End {
    Whole,
    Cut(io::Error),
}

struct Copier {
    input: Box<dyn Read>,
    output: File,
    len: u64,
    end: Option<End>,
}

impl Copier {
    /// Copies until the input ends or the output has `limit` bytes, and maps the output.
    fn up_to(&mut self, limit: u64) -> Result<Mmap, String> {
        let mut chunk = Vec::with_capacity(CHUNK as usize);
        while self.len < limit && self.end.is_none() {
            chunk.clear();
            let wanted = CHUNK.min(limit - self.len);
            self.end = match self.input.by_ref().take(wanted).read_to_end(&mut chunk) {
                Ok(len) => ((len as u64) < wanted).then_some(End::Whole),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Some(End::Cut(error)),
                Err(error) => return Err(error.to_string()),
            };
            self.append(&chunk).map_err(no_room)?;
        }
        self.output.set_len(self.len).map_err(no_room)?;
        files::map_open(&self.output).map_err(no_room)
    }

    /// Leaves a hole for each page of zeros, as in the core that the kernel wrote.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for page in bytes.chunks(PAGE as usize) {
            if !elf::is_zero(page) {
                self.output.write_all_at(page, self.len)?;
            }
            self.len += page.len() as u64;
        }
        Ok(())
    }
}
