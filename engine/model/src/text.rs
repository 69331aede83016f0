//! How numbers and untrusted text are spelt, in messages and in answers alike.

use std::fmt::{self, Display, Write};

use crate::Thread;

/// Whether a terminal would act on this character, or let it hide or reorder its neighbours.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from the target, with its control and bidirectional characters written as Java escapes.
pub struct Safe<'a>(pub &'a str);

impl Display for Safe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.contains(is_unsafe) {
            return f.pad(self.0);
        }
        let mut escaped = String::new();
        self.0.chars().try_for_each(|c| escape(c, &mut escaped))?;
        f.pad(&escaped)
    }
}

fn escape(c: char, to: &mut impl Write) -> fmt::Result {
    match c {
        '\n' => to.write_str("\\n"),
        '\r' => to.write_str("\\r"),
        '\t' => to.write_str("\\t"),
        c if is_unsafe(c) => write!(to, "\\u{:04x}", u32::from(c)),
        c => to.write_char(c),
    }
}

/// Text from the target as a Java string literal, so that its end is never in doubt.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            if matches!(c, '"' | '\\') {
                f.write_char('\\')?;
            }
            escape(c, f)?;
        }
        f.write_char('"')
    }
}

/// A name that is safe for a terminal, and cut if it would fill the screen. Records have the whole of it.
pub struct Shortened<'a> {
    /// The name.
    pub name: &'a str,
    /// Whether it goes between quotes.
    pub quoted: bool,
}

impl Display for Shortened<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_NAME: usize = 500;
        let cut = self.name.char_indices().nth(LONGEST_NAME);
        let start = cut.map_or(self.name, |(end, _)| &self.name[..end]);
        if self.quoted {
            write!(f, "{}", Quoted(start))?;
        } else {
            write!(f, "{}", Safe(start))?;
        }
        cut.map_or(Ok(()), |_| f.write_str("..."))
    }
}

/// A thread's id and name: `#31 "worker"`, or `#31` for an unnamed one.
pub struct Label<'a>(pub Option<i64>, pub &'a str);

impl<'a> Label<'a> {
    /// A thread's own. A task has no id, so its kind and its address stand in: `coroutine 0x7f3a10 "worker"`.
    pub fn of(thread: &'a Thread) -> impl Display + use<'a> {
        OwnLabel(thread)
    }
}

struct OwnLabel<'a>(&'a Thread);

impl Display for OwnLabel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, quoted) = (&*self.0.name, true);
        match self.0.task_kind().zip(self.0.continuation) {
            None => Label(self.0.id, name).fmt(f),
            Some((kind, address)) if name.is_empty() => write!(f, "{} {address}", kind.name()),
            Some((kind, address)) => {
                write!(
                    f,
                    "{} {address} {}",
                    kind.name(),
                    Shortened { name, quoted }
                )
            }
        }
    }
}

impl Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(id) => write!(f, "#{id}")?,
            None => f.write_str("#?")?,
        }
        if self.1.is_empty() {
            Ok(())
        } else {
            let (name, quoted) = (self.1, true);
            write!(f, " {}", Shortened { name, quoted })
        }
    }
}

/// How a message names a thread or a task.
pub struct Subject<'a>(pub &'a Thread);

impl Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = self.0.task_kind().map_or("thread ", |_| "");
        write!(f, "{noun}{}", Label::of(self.0))
    }
}

/// A number with its thousands set apart: `15,625`.
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.to_string();
        for at in (1..text.len()).rev().skip(2).step_by(3) {
            text.insert(at, ',');
        }
        f.pad(&text)
    }
}

/// A number of things whose plural ends in s: `1 thread`, `2,000 threads`.
pub struct Plural<'a>(pub usize, pub &'a str);

impl Display for Plural<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}{}",
            Count(self.0 as u64),
            self.1,
            if self.0 == 1 { "" } else { "s" }
        )
    }
}

/// A size in binary units: `512 B`, `1.5 MiB`.
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        match self.0.max(1).ilog(1024) {
            0 => f.pad(&format!("{} B", self.0)),
            power => f.pad(&format!(
                "{:.1} {}",
                self.0 as f64 / 1024_u64.pow(power) as f64,
                UNITS[power as usize]
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_bidirectional_marks_stay_text() {
        assert_eq!(
            Safe("a\x1b[2J\n\u{9b}\u{202e}é🧵").to_string(),
            r"a\u001b[2J\n\u009b\u202eé🧵"
        );
    }

    #[test]
    fn a_name_cannot_close_its_own_quotes() {
        assert_eq!(
            Label(Some(7), r#"a" WAITING \"#).to_string(),
            r#"#7 "a\" WAITING \\""#
        );
    }

    #[test]
    fn numbers_and_sizes_read_at_a_glance() {
        assert_eq!(
            [0, 999, 1000, 1_234_567].map(|n| Count(n).to_string()),
            ["0", "999", "1,000", "1,234,567"]
        );
        assert_eq!(
            [0, 1023, 1536, u64::MAX].map(|n| Bytes(n).to_string()),
            ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]
        );
    }
}
