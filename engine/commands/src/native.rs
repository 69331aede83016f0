//! Native frames as text and as records.

use std::fmt::{self, Display};

use jweft_target::Address;
use serde::Serialize;

use crate::records::AsText;
use crate::style::Safe;
use crate::weave::NativeFrame;

/// The native `frame` record. It displays as `symbol+0x1c (file.c:12) in libc.so.6`.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "native")]
pub struct Record {
    pub pc: AsText<Address>,
    symbol: Option<String>,
    offset: Option<u64>,
    module: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    pub inlined: bool,
    pub found: &'static str,
}

impl From<NativeFrame> for Record {
    fn from(frame: NativeFrame) -> Self {
        Self {
            pc: AsText(frame.pc),
            symbol: frame.symbol,
            offset: frame.offset,
            module: frame.module.map(|name| name.to_string()),
            file: frame.file,
            line: frame.line,
            inlined: frame.inlined,
            found: frame.found.name(),
        }
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.symbol, self.offset) {
            (Some(symbol), Some(offset @ 1..)) if self.line.is_none() => {
                write!(f, "{}+{offset:#x}", Safe(symbol))?
            }
            (Some(symbol), _) => write!(f, "{}", Safe(symbol))?,
            (None, offset) => match (&self.module, offset) {
                (Some(module), Some(offset)) => write!(f, "{}+{offset:#x}", Safe(module))?,
                _ => write!(f, "{}", self.pc.0)?,
            },
        }
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            write!(f, " ({}:{line})", Safe(file))?;
        }
        self.module
            .iter()
            .filter(|_| self.symbol.is_some() || self.offset.is_none())
            .try_for_each(|module| write!(f, " in {}", Safe(module)))
    }
}
