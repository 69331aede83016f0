//! Where an answer goes: to the console in batches of lines, or to a file that appears whole or not at all.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::Path;

use jweft_formats::write_json;
use serde::Serialize;
use tempfile::SpooledTempFile;

use crate::console::Console;
use crate::destination::{Access, Destination, Draft};
use crate::failure::{Failure, Result};
use crate::palette::Palette;

/// Bytes gathered before a write. A call into a debugger costs about as much as copying this many.
const BATCH: usize = 64 << 10;
/// Bytes that are held back in memory. The rest wait in a temporary file that has no name.
const SPOOL_IN_MEMORY: usize = 8 << 20;

enum Sink {
    Console,
    Stream(File),
    Draft(Box<Draft>),
}

/// A command's answer. Text goes in through [`Write`].
pub struct Output<'a> {
    /// Whether the user asked for records.
    pub json: bool,
    pub palette: Palette,
    /// While a live process stands still, nothing goes to a reader that could keep it waiting.
    pub held: bool,
    buffer: Vec<u8>,
    /// What was written while the answer was held, and comes before `buffer`.
    spool: Option<SpooledTempFile>,
    console: &'a dyn Console,
    sink: Sink,
}

impl<'a> Output<'a> {
    pub fn to_console(console: &'a dyn Console, json: bool) -> Self {
        Self::new(console, Sink::Console, json)
    }

    /// Starts a file, or opens the stream that `path` names.
    pub fn to_file(
        console: &'a dyn Console,
        path: &Path,
        access: Access,
        json: bool,
    ) -> Result<Self> {
        let destination = Destination::open(path, access).map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
                io::ErrorKind::Other => error.to_string(),
                kind => kind.to_string(),
            };
            Failure::NoAnswer(format!(
                "cannot write {}: {cause}. Give --output another file",
                path.display(),
            ))
        })?;
        let sink = match destination {
            Destination::Stream(file) => Sink::Stream(file),
            Destination::File(draft) => Sink::Draft(draft),
        };
        Ok(Self::new(console, sink, json))
    }

    fn new(console: &'a dyn Console, sink: Sink, json: bool) -> Self {
        let colour = matches!(sink, Sink::Console) && console.colour();
        Self {
            json,
            palette: Palette { colour },
            held: false,
            buffer: Vec::new(),
            spool: None,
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
    /// It waits for the reader, so a live process must have resumed.
    pub fn finish(mut self) -> io::Result<()> {
        self.held = false;
        self.send()?;
        match self.sink {
            Sink::Draft(draft) => draft.finish(),
            Sink::Console | Sink::Stream(_) => Ok(()),
        }
    }

    /// Empties the buffer: into the spool while a reader could hold up a live process, and otherwise to the sink.
    fn send(&mut self) -> io::Result<()> {
        if self.held && !matches!(self.sink, Sink::Draft(_)) {
            return self.hold_back();
        }
        if self.spool.is_some() {
            self.hold_back()?;
        }
        match self.spool.take() {
            Some(spool) => self.deliver_spool(spool),
            None => self.deliver(),
        }
    }

    fn hold_back(&mut self) -> io::Result<()> {
        let spool = (self.spool).get_or_insert_with(|| SpooledTempFile::new(SPOOL_IN_MEMORY));
        let written = spool.write_all(&self.buffer);
        self.buffer.clear();
        written.map_err(|error| {
            io::Error::other(format!(
                "it waits in {} until the JVM runs again: {error}. Set TMPDIR to another folder, or give --output a file",
                std::env::temp_dir().display()
            ))
        })
    }

    fn deliver_spool(&mut self, mut spool: SpooledTempFile) -> io::Result<()> {
        spool.rewind()?;
        let mut spool = BufReader::with_capacity(BATCH, spool);
        while !spool.fill_buf()?.is_empty() {
            self.buffer.extend_from_slice(spool.buffer());
            spool.consume(self.buffer.len());
            if matches!(self.sink, Sink::Console) {
                spool.read_until(b'\n', &mut self.buffer)?;
            }
            self.deliver()?;
        }
        Ok(())
    }

    fn deliver(&mut self) -> io::Result<()> {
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
        // The console takes whole lines.
        if self.buffer.len() >= BATCH
            && (bytes.ends_with(b"\n") || !matches!(self.sink, Sink::Console))
        {
            self.send()?;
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

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::fs;

    use jweft_target::Observer;

    use super::*;

    #[derive(Default)]
    struct Keyboard {
        ctrl_c: Cell<bool>,
        shown: RefCell<Vec<String>>,
    }

    impl Observer for Keyboard {
        fn cancelled(&self) -> bool {
            self.ctrl_c.get()
        }

        fn progress(&self, _: &'static str, _: u64, _: u64) {}
    }

    impl Console for Keyboard {
        fn write(&self, text: &str) -> io::Result<()> {
            self.shown.borrow_mut().push(text.to_owned());
            Ok(())
        }

        fn warn(&self, _: &str) {}

        fn colour(&self) -> bool {
            false
        }
    }

    #[test]
    fn a_held_answer_reaches_the_console_afterwards_in_order_and_in_whole_lines() {
        let keyboard = Keyboard::default();
        let line = format!("{}\n", "線".repeat(1000));
        let count = SPOOL_IN_MEMORY / line.len() + 100;
        let mut out = Output::to_console(&keyboard, false);
        out.held = true;
        (0..count).for_each(|_| out.write_all(line.as_bytes()).unwrap());
        out.flush().unwrap();
        assert!(keyboard.shown.borrow().is_empty() && out.spool.as_ref().unwrap().is_rolled());
        out.held = false;
        out.write_all(b"the end\n").unwrap();
        out.finish().unwrap();
        let shown = keyboard.shown.take();
        assert!(shown.iter().all(|piece| piece.ends_with('\n')));
        assert!(shown.concat() == line.repeat(count) + "the end\n");
    }

    #[test]
    fn ctrl_c_in_the_middle_of_a_file_leaves_nothing() {
        let (folder, keyboard) = (tempfile::tempdir().unwrap(), Keyboard::default());
        let files = || fs::read_dir(folder.path()).unwrap().count();
        let mut out =
            Output::to_file(&keyboard, &folder.path().join("a"), Access::Private, false).unwrap();
        out.write_all(&[0; BATCH + 1]).unwrap();
        out.write_all(b"the end").unwrap();
        assert!(!folder.path().join("a").exists());
        keyboard.ctrl_c.set(true);
        assert_eq!(
            out.finish().unwrap_err().kind(),
            io::ErrorKind::ConnectionAborted
        );
        assert_eq!(files(), 0);
    }
}
