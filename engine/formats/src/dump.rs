//! Reads a saved thread dump into a [`Snapshot`]. The content tells the format.

mod blind_spots;
mod builder;
mod choice;
mod element;
mod input;
mod javacore;
mod json;
mod lock_graph;
mod margin;
mod parsed_thread;
#[cfg(test)]
mod tests;
mod text;
mod thread_header;
mod thread_list;

use std::io::Read;

use jweft_model::text::Bytes;
use jweft_model::{Error, Result};
use jweft_snapshot::{Columns, Snapshot};
use jweft_target::{Fault, Observer};

use self::input::Input;

const CURE: &str =
    "`jstack -l PID` writes one, and so does `jcmd PID Thread.dump_to_file -format=json FILE`";

/// What to read, and what to call it.
pub struct DumpRequest<'a> {
    /// The file's name, for messages.
    pub name: &'a str,
    /// Its size, for the progress line; zero if that is unknown.
    pub size: u64,
    /// Which of several dumps in one file, counted from one. By default, the last.
    pub number: Option<usize>,
    /// The optional columns to fill, as far as the format has them.
    pub columns: Columns,
}

/// Reads one thread dump, plain or compressed. One that is cut short or damaged gives the threads before that place.
pub fn read_dump(
    bytes: impl Read,
    request: &DumpRequest,
    observer: &dyn Observer,
) -> Result<Snapshot> {
    let refuse = |why: &str| Error::not_found(format!("{} {why}", request.name));
    if request.size > input::MOST_BYTES {
        return Err(refuse(&format!(
            "is larger than the limit of {}",
            Bytes(input::MOST_BYTES)
        )));
    }
    let mut input = Input::open(bytes, request.size, observer);
    let start = input.start();
    let builder = match start.trim_ascii_start() {
        [] => Err(format!("is empty; {CURE}")),
        [0x7f, b'E', b'L', b'F', ..] => {
            Err("is no thread dump but an ELF file; give a core to --core".into())
        }
        [b'P', b'K', 3, 4, ..] => Err("is a zip archive; unpack the dump that is in it".into()),
        head if head.starts_with(b"JAVA PROFILE") => {
            Err(format!("is a heap dump, not a thread dump; {CURE}"))
        }
        // A log that was truncated while it was open starts with zeros.
        head if head.iter().skip_while(|&&it| it == 0).any(|&it| it == 0) => Err(format!(
            "is no thread dump but binary data, or UTF-16 without a byte-order mark; {CURE}"
        )),
        head if json::starts(head) => json::read(&mut input, request),
        _ => text::read(&mut input, request),
    };
    // A compressed file's checksum comes last, and a wrong one makes all that was read suspect.
    let is_cut = input
        .finish(builder.is_ok())
        .map_err(|error| match error.kind() {
            input::CANCELLED => Fault::cancelled().into(),
            _ => Error::not_found(format!("cannot read {}: {error}", request.name)),
        })?;
    let mut builder = builder.map_err(|why| refuse(&why))?;
    builder.is_cut |= is_cut;
    builder.finish().map_err(|why| refuse(&why))
}
