//! JSON as jweft writes it.

use std::fmt::Display;
use std::io::{self, Write};

use jweft_model::text::is_unsafe;
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// Serialises as its text.
pub struct AsText<T>(pub T);

impl<T: Display> Serialize for AsText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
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
