//! The prefix that a logger puts before each line of a dump.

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
        characters.as_str().trim_start()
    }
}
