//! The prefix that a logger puts before each line of a dump.

use std::io::{self, Cursor, Read};

use super::input::Input;

/// A prefix, measured in words, since a timestamp or a level varies in width from line to line.
#[derive(Clone, Copy, Default)]
pub struct Margin {
    words: usize,
    /// The characters of a last word that no space parts from the line itself.
    rest: usize,
}

impl Margin {
    pub fn of(prefix: &str) -> Self {
        let whole = prefix.trim_end_matches(|c: char| !c.is_whitespace());
        Self {
            words: whole.split_whitespace().count(),
            rest: prefix[whole.len()..].chars().count(),
        }
    }

    /// A line without this prefix and without its indentation.
    pub fn strip(self, line: &str) -> &str {
        let mut line = line.trim_start();
        for _ in 0..self.words {
            line = (line.trim_start_matches(|c: char| !c.is_whitespace())).trim_start();
        }
        let mut characters = line.chars();
        characters.by_ref().take(self.rest).for_each(drop);
        // rsyslog spells a tab in octal.
        characters.as_str().trim_start().trim_start_matches("#011")
    }
}

/// The rest of a text without its prefixes. A `read` gives no more than a line, so a parser can stop at the end of one.
pub struct Unprefixed<'a, 'b> {
    line: Cursor<Vec<u8>>,
    input: &'a mut Input<'b>,
    margin: Margin,
    pub has_ended: bool,
}

impl<'a, 'b> Unprefixed<'a, 'b> {
    pub fn new(first: String, input: &'a mut Input<'b>, margin: Margin) -> Self {
        Self {
            line: Cursor::new(first.into_bytes()),
            input,
            margin,
            has_ended: false,
        }
    }
}

impl Read for Unprefixed<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = Vec::new();
        while self.line.position() == self.line.get_ref().len() as u64 && !self.has_ended {
            self.has_ended = !self.input.line(&mut bytes);
            self.line = Cursor::new(self.margin.strip(&String::from_utf8_lossy(&bytes)).into());
        }
        self.line.read(buffer)
    }
}
