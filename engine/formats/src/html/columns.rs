//! The data that has an entry for each thread, compressed so that a million threads fit in a file that can be sent.

use std::io::{Result, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

/// Higher levels take several times as long on numbered names, and save little.
const LEVEL: Compression = Compression::new(3);
/// The bytes of text that go to the compressor at once.
const BATCH: usize = 32 << 10;
/// The bytes of a column that a browser unpacks and searches without a noticeable wait.
const MOST_TEXT: usize = 32_000_000;

/// Text in gzip and then in base64.
#[derive(Serialize)]
pub struct Packed(String);

impl Packed {
    /// Any value, as JSON.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        let mut gzip = GzEncoder::new(Vec::new(), LEVEL);
        gzip.write_all(&serde_json::to_vec(value)?)?;
        Self::finish(gzip)
    }

    /// Numbers below 2^52, each as its difference from the one before, since neighbours are alike.
    pub fn numbers(numbers: impl IntoIterator<Item = i64>) -> Result<Self> {
        let mut last = 0;
        let steps = (numbers.into_iter()).map(|it| it - std::mem::replace(&mut last, it));
        Self::json(&Vec::from_iter(steps))
    }

    fn finish(gzip: GzEncoder<Vec<u8>>) -> Result<Self> {
        Ok(Self(BASE64_STANDARD.encode(gzip.finish()?)))
    }
}

/// Lines of text, with a budget for their compressed size.
pub struct TextColumn {
    gzip: GzEncoder<Vec<u8>>,
    pending: Vec<u8>,
    text_bytes: usize,
    budget: usize,
}

impl TextColumn {
    /// An empty column.
    pub fn new(budget: usize) -> Self {
        Self {
            gzip: GzEncoder::new(Vec::new(), LEVEL),
            pending: Vec::new(),
            text_bytes: 0,
            budget,
        }
    }

    /// Whether the budget is used up. The compressor holds a little back, so the column ends somewhat larger.
    pub fn is_full(&self) -> bool {
        self.gzip.get_ref().len() >= self.budget || self.text_bytes >= MOST_TEXT
    }

    /// Adds an entry, which must have no line break.
    pub fn push(&mut self, line: impl std::fmt::Display) -> Result<()> {
        writeln!(self.pending, "{line}")?;
        if self.pending.len() >= BATCH {
            self.text_bytes += self.pending.len();
            self.gzip.write_all(&self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    /// All that was added.
    pub fn pack(mut self) -> Result<Packed> {
        self.gzip.write_all(&self.pending)?;
        Packed::finish(self.gzip)
    }
}
