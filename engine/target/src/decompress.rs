//! The one place that opens compressed input: cores and thread dumps, from a file or a pipe.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use lz4_flex::frame::FrameDecoder;

/// The length of the longest signature, bzip2's.
const SIGNATURE_SIZE: u64 = 10;
const BUFFER_SIZE: usize = 128 << 10;
/// What `zstd --long=31` needs, the most that the format's tools write.
const ZSTD_WINDOW_LOG: u32 = 31;
/// The same 2 GiB for xz.
const XZ_MEMORY_KIB: u32 = 1 << (ZSTD_WINDOW_LOG - 10);

/// Gives the plain bytes of `input`, whether it is gzip, zstd, lz4, bzip2, xz or not compressed at all.
///
/// The content tells the format. Members that follow one another are read as one. A stream that is cut short gives
/// the bytes that it has, and then [`ErrorKind::UnexpectedEof`]; a damaged one gives [`ErrorKind::InvalidData`].
/// Checksums come last, so the caller must read to the end before it trusts any byte, and must bound what it takes.
pub fn decompress<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    input.by_ref().take(SIGNATURE_SIZE).read_to_end(&mut head)?;
    let format = Format::of(&head);
    let input = Cursor::new(head).chain(input);
    let Some(format) = format else {
        return Ok(Box::new(input));
    };
    let input = BufReader::with_capacity(BUFFER_SIZE, input);
    let decoder: Box<dyn Read> = match format {
        Format::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Format::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Format::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(
            input,
            true,
            XZ_MEMORY_KIB,
        )),
        Format::Lz4 => Box::new(Lz4Frames {
            decoder: FrameDecoder::new(Watched {
                input,
                exhausted: false,
            }),
            finished: false,
        }),
        Format::LegacyLz4 => Box::new(FrameDecoder::new(input)),
        Format::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
    };
    Ok(Box::new(Explained { format, decoder }))
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Gzip,
    Zstd,
    Lz4,
    /// What `lz4 -l` writes. It has neither an end mark nor a checksum.
    LegacyLz4,
    Bzip2,
    Xz,
}

impl Format {
    /// The format of a file that starts with `head`; `None` if it is not compressed.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            [0x02, 0x21, 0x4c, 0x18, ..] => Self::LegacyLz4,
            // Text may start with "BZh" too, so the mark of a block or of the end must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            _ => return None,
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Lz4 | Self::LegacyLz4 => "lz4",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }
}

/// Turns each library's errors into the two that [`decompress`] promises.
struct Explained<'a> {
    format: Format,
    decoder: Box<dyn Read + 'a>,
}

impl Read for Explained<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let format = self.format.name();
        self.decoder
            .read(buffer)
            .map_err(|error| match error.kind() {
                _ if error.raw_os_error().is_some() => error,
                ErrorKind::UnexpectedEof => {
                    io::Error::new(error.kind(), format!("its {format} stream is cut short"))
                }
                _ => io::Error::new(
                    ErrorKind::InvalidData,
                    format!("its {format} stream is damaged ({error}). Copy the file again"),
                ),
            })
    }
}

/// lz4's frames as one stream. The library returns 0 at the end of each, and also where the input ends between two
/// blocks of one.
struct Lz4Frames<R: BufRead> {
    decoder: FrameDecoder<Watched<R>>,
    finished: bool,
}

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.finished {
            let len = self.decoder.read(buffer)?;
            let source = self.decoder.get_mut();
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            } else if source.exhausted {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.finished = source.input.fill_buf()?.is_empty();
        }
        Ok(0)
    }
}

/// Remembers whether more was asked of the input than it had.
struct Watched<R> {
    input: R,
    exhausted: bool,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.exhausted |= len == 0 && !buffer.is_empty();
        Ok(len)
    }
}
