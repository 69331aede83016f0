//! A dump's text: unpacked, decoded, bounded, and watched for Ctrl-C.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jweft_model::limits;
use jweft_model::text::Bytes;
use jweft_target::{Observer, decompress};

/// The kind of the error that Ctrl-C gives.
pub const CANCELLED: ErrorKind = ErrorKind::ConnectionAborted;
/// The most text that is read. A dump of ten million threads fits.
pub const MOST_BYTES: u64 = 16 << 30;
/// A thread's name at its limit, in the widest encoding.
const LONGEST_LINE: u64 = 4 * limits::STRING_LENGTH as u64;
/// The bytes at the start that tell the format.
const START: u64 = 4096;
const BUFFER: usize = 256 << 10;

/// The text of a dump. A failure to read ends it, and [`Input::finish`] gives the cause, so parsers handle none.
pub struct Input<'a> {
    start: Vec<u8>,
    /// Whether a `read` has met the end.
    pub has_ended: bool,
    text: BufReader<io::Chain<io::Cursor<Vec<u8>>, Guarded<'a>>>,
}

impl<'a> Input<'a> {
    pub fn open(bytes: impl Read + 'a, size: u64, observer: &'a dyn Observer) -> Self {
        let counted = Progress {
            bytes,
            observer,
            done: 0,
            size,
        };
        let mut guarded = Guarded {
            text: Box::new(io::empty()),
            observer,
            done: 0,
            failure: None,
        };
        match decompress(counted) {
            Ok(plain) => {
                let mut decoder = DecodeReaderBytesBuilder::new();
                decoder
                    .encoding(Some(encoding_rs::UTF_8))
                    .bom_override(true);
                guarded.text = Box::new(decoder.build(plain));
            }
            Err(error) => guarded.failure = Some(error),
        }
        let mut start = Vec::new();
        let _never_fails = guarded.by_ref().take(START).read_to_end(&mut start);
        let text = io::Cursor::new(start.clone()).chain(guarded);
        Self {
            start,
            has_ended: false,
            text: BufReader::with_capacity(BUFFER, text),
        }
    }

    /// The first few kibibytes.
    pub fn start(&self) -> Vec<u8> {
        self.start.clone()
    }

    /// Reads the next line with its ending, and tells whether there was one. Of an overlong line it keeps the start.
    pub fn line(&mut self, line: &mut Vec<u8>) -> bool {
        line.clear();
        let read = self
            .text
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', line);
        if !line.ends_with(b"\n") && self.text.skip_until(b'\n').is_ok_and(|rest| rest > 0) {
            line.push(b'\n');
        }
        read.is_ok_and(|length| length > 0)
    }

    /// Tells whether a compressed stream was cut short. With `verify` it reads to the end, where the checksum is.
    pub fn finish(mut self, verify: bool) -> io::Result<bool> {
        if verify {
            io::copy(&mut self.text, &mut io::sink())?;
        }
        match self.text.into_inner().into_inner().1.failure {
            Some(error) if error.kind() == ErrorKind::UnexpectedEof && verify => Ok(true),
            Some(error) => Err(error),
            None => Ok(false),
        }
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.has_ended |= length == 0;
        Ok(length)
    }
}

/// Ends the text at the first failure, at Ctrl-C or at the limit, and keeps the cause.
struct Guarded<'a> {
    text: Box<dyn Read + 'a>,
    observer: &'a dyn Observer,
    done: u64,
    failure: Option<io::Error>,
}

impl Read for Guarded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.failure.is_some() {
            return Ok(0);
        }
        match self.text.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted && !self.observer.cancelled() => {
                return Err(error);
            }
            Err(error) => self.failure = Some(error),
            Ok(length) if !passes_step(&mut self.done, length) => return Ok(length),
            Ok(_) if self.observer.cancelled() => self.failure = Some(CANCELLED.into()),
            Ok(_) if self.done > MOST_BYTES => {
                let why = format!("it has more than {} of text", Bytes(MOST_BYTES));
                self.failure = Some(io::Error::other(why));
            }
            Ok(length) => return Ok(length),
        }
        Ok(0)
    }
}

/// Shows how much of the file, as it is stored, has been read.
struct Progress<'a, R> {
    bytes: R,
    observer: &'a dyn Observer,
    done: u64,
    size: u64,
}

impl<R: Read> Read for Progress<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        if passes_step(&mut self.done, length) {
            let size = self.size.max(self.done);
            self.observer.progress("reading the dump", self.done, size);
        }
        Ok(length)
    }
}

/// Adds to a count of bytes, and tells whether that took it past another 4 MiB.
fn passes_step(done: &mut u64, length: usize) -> bool {
    let before = *done;
    *done += length as u64;
    before >> 22 != *done >> 22
}
