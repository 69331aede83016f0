//! Native frames as text and as records.

use std::fmt::{self, Display};

use jweft_formats::AsText;
use jweft_model::text::Safe;
use jweft_snapshot::NativeFrame;
use jweft_target::Address;
use serde::Serialize;

/// The native `frame` record. It displays as `symbol (file.c:12) in libc.so.6`.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "native")]
pub struct NativeRecord<'a> {
    pc: AsText<Address>,
    symbol: Option<&'a str>,
    offset: Option<u64>,
    module: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined: bool,
    found: &'static str,
}

impl<'a> NativeRecord<'a> {
    pub fn new(frame: &'a NativeFrame) -> Self {
        Self {
            pc: AsText(frame.pc),
            symbol: frame.symbol.as_deref(),
            offset: frame.offset,
            module: frame.module.as_deref(),
            file: frame.file.as_deref(),
            line: frame.line,
            inlined: frame.inlined,
            found: frame.found.name(),
        }
    }
}

impl Display for NativeRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (symbol, module) = match (self.symbol, self.module) {
            (Some(symbol), Some(module)) => (Safe(symbol), Safe(module)),
            (Some(name), None) => {
                return write!(f, "generated code at {} ({})", self.pc.0, Safe(name));
            }
            (None, Some(module)) => {
                return write!(f, "{}+{:#x}", Safe(module), self.offset.unwrap_or(0));
            }
            (None, None) => return write!(f, "{}", self.pc.0),
        };
        match (self.file, self.line, self.offset) {
            (Some(file), Some(line), _) => write!(f, "{symbol} ({}:{line})", Safe(file))?,
            (.., Some(offset @ 1..)) => write!(f, "{symbol}+{offset:#x}")?,
            _ => write!(f, "{symbol}")?,
        }
        write!(f, " in {module}")
    }
}
