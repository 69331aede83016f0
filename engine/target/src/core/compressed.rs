//! Compressed cores, as systemd-coredump and people write them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use memmap2::Mmap;

use crate::{PAGE, files};

const CHUNK: u64 = 1 << 20;

type DecodeFrame = fn(&mut &[u8], &mut Sparse) -> Result<(), Failure>;

/// Expands a compressed core into a nameless sparse file; `None` if it is not compressed.
pub(super) fn expand(bytes: &[u8]) -> Result<Option<Mmap>, String> {
    let (format, decode): (_, DecodeFrame) = match bytes {
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("zstd", |input, output| {
            let decoder = zstd::Decoder::with_buffer(input).map(zstd::Decoder::single_frame);
            output.append(decoder.map_err(|error| Failure::Input(io::Error::other(error)))?)
        }),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("lz4", |input, output| {
            output.append(lz4_flex::frame::FrameDecoder::new(input))
        }),
        [0x1f, 0x8b, ..] => ("gzip", |input, output| {
            output.append(flate2::bufread::GzDecoder::new(input))
        }),
        _ => return Ok(None),
    };
    let no_room = |error| {
        format!(
            "cannot expand it in {}: {error}. Set TMPDIR to a folder with room",
            std::env::temp_dir().display()
        )
    };
    let mut output = Sparse {
        file: tempfile::tempfile().map_err(no_room)?,
        len: 0,
    };
    let mut input = bytes;
    // Parallel compressors write one frame after another.
    while !input.is_empty() {
        match decode(&mut input, &mut output) {
            Ok(()) => {}
            // A stream that is cut short gives a core that is cut short, which is reported as such.
            Err(Failure::Input(error))
                if output.len > 0 && (input.is_empty() || ended_early(&error)) =>
            {
                break;
            }
            Err(Failure::Input(error)) => {
                return Err(format!(
                    "its {format} stream is damaged ({error}). Copy the file again"
                ));
            }
            Err(Failure::Output(error)) => return Err(no_room(error)),
        }
    }
    output
        .file
        .set_len(output.len)
        .and_then(|()| files::map_open(&output.file))
        .map(Some)
        .map_err(no_room)
}

fn ended_early(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
}

enum Failure {
    Input(io::Error),
    Output(io::Error),
}

/// A file in which pages of zeros are holes, as in the core that the kernel wrote.
struct Sparse {
    file: File,
    len: u64,
}

impl Sparse {
    fn append(&mut self, mut decoder: impl Read) -> Result<(), Failure> {
        let mut chunk = Vec::with_capacity(CHUNK as usize);
        loop {
            chunk.clear();
            let outcome = decoder.by_ref().take(CHUNK).read_to_end(&mut chunk);
            for page in chunk.chunks(PAGE as usize) {
                if !crate::elf::is_zero(page) {
                    self.file
                        .write_all_at(page, self.len)
                        .map_err(Failure::Output)?;
                }
                self.len += page.len() as u64;
            }
            if outcome.map_err(Failure::Input)? < CHUNK as usize {
                return Ok(());
            }
        }
    }
}
