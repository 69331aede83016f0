//! Writes a file on a thread of its own, so that formatting a gigabyte and storing it overlap.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use jweft_session::without_signals;

/// Pieces that may wait to be written.
const BACKLOG: usize = 16;

type Writer = JoinHandle<io::Result<()>>;

/// A file that is being written. Dropping it waits for the pieces so far.
pub struct WriteBehind {
    running: Option<(SyncSender<Vec<u8>>, Writer)>,
}

impl WriteBehind {
    pub fn start(mut file: File) -> io::Result<Self> {
        let (sender, pieces) = mpsc::sync_channel::<Vec<u8>>(BACKLOG);
        let write = move || pieces.iter().try_for_each(|piece| file.write_all(&piece));
        let writer = without_signals(|| thread::Builder::new().spawn(write))?;
        Ok(Self {
            running: Some((sender, writer)),
        })
    }

    /// Fails if an earlier piece could not be written.
    pub fn write(&mut self, piece: Vec<u8>) -> io::Result<()> {
        match &self.running {
            Some((sender, _)) if sender.send(piece).is_ok() => Ok(()),
            _ => self.finish(),
        }
    }

    /// Waits until every piece is written.
    pub fn finish(&mut self) -> io::Result<()> {
        let failed = || io::Error::other("an earlier write failed");
        let (sender, writer) = self.running.take().ok_or_else(failed)?;
        drop(sender);
        writer.join().map_err(|_| failed())?
    }
}

impl Drop for WriteBehind {
    fn drop(&mut self) {
        // Whoever wants the file has called `finish`.
        let _ = self.finish();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_reported_however_little_is_written() {
        for pieces in [1, 10 * BACKLOG] {
            let full = File::options().write(true).open("/dev/full").unwrap();
            let mut file = WriteBehind::start(full).unwrap();
            let written = (0..pieces).try_for_each(|_| file.write(vec![0; 8]));
            let error = written.and_then(|()| file.finish()).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            assert!(file.finish().is_err());
        }
    }
}
