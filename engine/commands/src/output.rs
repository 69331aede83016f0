//! Where an answer goes: to the console in batches of lines, or to a file that appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::ser::Formatter;
use tempfile::NamedTempFile;

use crate::Console;
use crate::failure::{Failure, Result};
use crate::style::{Palette, is_unsafe};
use crate::write_behind::WriteBehind;

/// Bytes gathered before a write. A call into a debugger costs about as much as copying this many.
const BATCH: usize = 64 << 10;

enum Sink {
    Console,
    /// A device or a pipe, which can't be replaced.
    Stream(File),
    Draft(Draft),
}

/// A file that takes the place of `path` once it is whole.
struct Draft {
    path: PathBuf,
    permissions: Permissions,
    /// Made by the first write, so that a command that is killed before then leaves nothing behind.
    file: Option<(NamedTempFile, WriteBehind)>,
}

impl Draft {
    fn create(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        tempfile::Builder::new()
            .prefix(".jweft-")
            .permissions(self.permissions.clone())
            .tempfile_in(folder)
    }

    fn take_file(&mut self) -> io::Result<(NamedTempFile, WriteBehind)> {
        if let Some(file) = self.file.take() {
            return Ok(file);
        }
        let file = self.create()?;
        let writer = WriteBehind::start(file.as_file().try_clone()?)?;
        Ok((file, writer))
    }

    fn write(&mut self, piece: Vec<u8>) -> io::Result<()> {
        let file = self.take_file()?;
        self.file.insert(file).1.write(piece)
    }

    fn finish(mut self) -> io::Result<()> {
        let (file, mut writer) = self.take_file()?;
        writer.finish()?;
        Ok(file.persist(self.path).map(drop)?)
    }
}

/// A command's answer. Text goes in through [`Write`].
pub struct Output<'a> {
    /// Whether the user asked for records.
    pub json: bool,
    pub palette: Palette,
    /// While a live process stands still, nothing goes to a reader that could keep it waiting.
    pub held: bool,
    buffer: Vec<u8>,
    console: &'a dyn Console,
    sink: Sink,
}

impl<'a> Output<'a> {
    pub fn to_console(console: &'a dyn Console, json: bool) -> Self {
        Self::new(console, Sink::Console, json)
    }

    /// Starts a file. A new one gets `mode`, less the umask; one that is replaced keeps its own.
    pub fn to_file(console: &'a dyn Console, path: &Path, mode: u32, json: bool) -> Result<Self> {
        let sink = open(path, mode).map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
                kind => kind.to_string(),
            };
            Failure::NoAnswer(format!(
                "cannot write {}: {cause}. Give --output another file",
                path.display(),
            ))
        })?;
        Ok(Self::new(console, sink, json))
    }

    fn new(console: &'a dyn Console, sink: Sink, json: bool) -> Self {
        let colour = matches!(sink, Sink::Console) && console.colour();
        Self {
            json,
            palette: Palette { colour },
            held: false,
            buffer: Vec::new(),
            console,
            sink,
        }
    }

    /// Writes one line of JSON.
    pub fn record(&mut self, record: &impl Serialize) -> Result<()> {
        write_json(&mut self.buffer, record)?;
        Ok(self.write_all(b"\n")?)
    }

    /// Sends what is left, and puts a file in its place. An answer that is dropped instead leaves no file.
    pub fn finish(mut self) -> io::Result<()> {
        self.send()?;
        match self.sink {
            Sink::Draft(draft) => draft.finish(),
            Sink::Console | Sink::Stream(_) => Ok(()),
        }
    }

    fn send(&mut self) -> io::Result<()> {
        let bytes = &mut self.buffer;
        let sent = match &mut self.sink {
            _ if bytes.is_empty() => Ok(()),
            Sink::Console => str::from_utf8(bytes)
                .map_err(io::Error::other)
                .and_then(|text| self.console.write(text)),
            _ if self.console.cancelled() => Err(io::ErrorKind::ConnectionAborted.into()),
            Sink::Stream(file) => file.write_all(bytes),
            Sink::Draft(draft) => {
                draft.write(std::mem::replace(bytes, Vec::with_capacity(2 * BATCH)))
            }
        };
        self.buffer.clear();
        sent
    }
}

impl Write for Output<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BATCH {
            match self.sink {
                Sink::Console | Sink::Stream(_) if self.held => {}
                Sink::Console if !bytes.ends_with(b"\n") => {}
                _ => self.send()?,
            }
        }
        Ok(bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes).map(drop)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send()
    }
}

fn open(path: &Path, mode: u32) -> io::Result<Sink> {
    let existing = fs::metadata(path).ok();
    // A name such as /dev/stdout may lead to a regular file that the shell holds open.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|start| path.starts_with(start));
    if is_descriptor
        || existing
            .as_ref()
            .is_some_and(|metadata| !metadata.is_file())
    {
        return File::options().append(true).open(path).map(Sink::Stream);
    }
    let path = if existing.is_some() {
        fs::canonicalize(path)?
    } else {
        std::path::absolute(path)?
    };
    let permissions = existing.map_or(Permissions::from_mode(mode), |metadata| {
        metadata.permissions()
    });
    let draft = Draft {
        path,
        permissions,
        file: None,
    };
    // A folder that can't be written to is refused before any work.
    draft.create()?;
    Ok(Sink::Draft(draft))
}

/// Writes compact JSON that is also safe to show on a terminal.
pub fn write_json(to: &mut impl Write, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(to, Inert))?)
}

/// Escapes the unsafe characters that JSON itself would let through.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if fragment.bytes().all(|byte| byte < 0x7f) {
            return writer.write_all(fragment.as_bytes());
        }
        let mut written = 0;
        for (at, found) in fragment.match_indices(is_unsafe) {
            writer.write_all(&fragment.as_bytes()[written..at])?;
            found
                .chars()
                .try_for_each(|c| write!(writer, "\\u{:04x}", u32::from(c)))?;
            written = at + found.len();
        }
        writer.write_all(&fragment.as_bytes()[written..])
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use jweft_target::Observer;

    use super::*;

    #[derive(Default)]
    struct Keyboard {
        ctrl_c: Cell<bool>,
    }

    impl Observer for Keyboard {
        fn cancelled(&self) -> bool {
            self.ctrl_c.get()
        }

        fn progress(&self, _: &'static str, _: u64, _: u64) {}
    }

    impl Console for Keyboard {
        fn write(&self, _: &str) -> io::Result<()> {
            unreachable!("the answer goes to a file")
        }

        fn warn(&self, _: &str) {}

        fn colour(&self) -> bool {
            false
        }
    }

    #[test]
    fn ctrl_c_in_the_middle_of_a_file_leaves_nothing() {
        let (folder, keyboard) = (tempfile::tempdir().unwrap(), Keyboard::default());
        let files = || fs::read_dir(folder.path()).unwrap().count();
        let mut out = Output::to_file(&keyboard, &folder.path().join("a"), 0o600, false).unwrap();
        assert_eq!(files(), 0);
        out.write_all(&[0; BATCH + 1]).unwrap();
        out.write_all(b"the end").unwrap();
        assert_eq!(files(), 1);
        keyboard.ctrl_c.set(true);
        assert_eq!(
            out.finish().unwrap_err().kind(),
            io::ErrorKind::ConnectionAborted
        );
        assert_eq!(files(), 0);
    }
}
