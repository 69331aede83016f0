//! Native frames as text and as records.

use std::fmt::{self, Display};

use jweft_target::Address;
use serde::{Serialize, Serializer};

use crate::records::AsText;
use crate::style::Safe;

/// A frame of code that is not Java: the native `frame` record. It displays as `symbol (file.c:12) in libc.so.6`.
#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename = "native")]
pub struct Record {
    #[serde(serialize_with = "as_text")]
    pub pc: Address,
    /// Demangled. Without a module, the VM's name for code that it generated.
    pub symbol: Option<String>,
    /// From the symbol's start; without a symbol, from the module's base, as `addr2line` takes it.
    pub offset: Option<u64>,
    pub module: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Whether the compiler inlined it into the next frame.
    pub inlined: bool,
    pub found: &'static str,
    /// An address within the instruction that the frame is at.
    #[serde(skip)]
    pub instruction: Address,
}

fn as_text<S: Serializer>(address: &Address, serializer: S) -> Result<S::Ok, S::Error> {
    AsText(address).serialize(serializer)
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (symbol, module) = match (&self.symbol, &self.module) {
            (Some(symbol), Some(module)) => (Safe(symbol), Safe(module)),
            (Some(name), None) => {
                return write!(f, "generated code at {} ({})", self.pc, Safe(name));
            }
            (None, Some(module)) => {
                return write!(f, "{}+{:#x}", Safe(module), self.offset.unwrap_or(0));
            }
            (None, None) => return write!(f, "{}", self.pc),
        };
        match (&self.file, self.line, self.offset) {
            (Some(file), Some(line), _) => write!(f, "{symbol} ({}:{line})", Safe(file))?,
            (.., Some(offset @ 1..)) => write!(f, "{symbol}+{offset:#x}")?,
            _ => write!(f, "{symbol}")?,
        }
        write!(f, " in {module}")
    }
}
