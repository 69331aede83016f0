//! The pieces of the interpreter: one for each opcode, and one for each kind of method entry.

use std::ops::Range;

use jweft_model::{Context, Result};
use jweft_target::{Address, Memory};

use crate::tables::{Field, Tables, text};

/// The interpreter has about 280.
const MAX_CODELETS: u64 = 4096;

/// An `InterpreterCodelet`.
pub struct Codelet {
    pub extent: Range<Address>,
    pub name: Option<String>,
    pub opcode: Option<u8>,
}

/// All of them, in the order of their addresses.
pub fn read(memory: &Memory, tables: &Tables) -> Result<Vec<Codelet>> {
    let queue = memory.pointer(tables.global("AbstractInterpreter::_code")?)?;
    let of_queue = |name| tables.field(&format!("StubQueue::{name}"));
    let field = |name| tables.field(&format!("InterpreterCodelet::{name}"));
    let (size, name) = (field("_size")?, field("_description")?);
    let opcode = Field::unlisted(field("_bytecode")?.offset, 4);
    let read = |start: Address| -> Result<Codelet> {
        Ok(Codelet {
            extent: start..start + size.unsigned(memory, start)?,
            name: text(memory, name.at(start))?,
            opcode: opcode.signed(memory, start)?.try_into().ok(),
        })
    };
    let mut next = of_queue("_stub_buffer")?.pointer(memory, queue)?
        + of_queue("_queue_begin")?.unsigned(memory, queue)?;
    let count = of_queue("_number_of_stubs")?.unsigned(memory, queue)?;
    (0..count.min(MAX_CODELETS))
        .map(|_| {
            let codelet = read(next).reading("the interpreter's code", next)?;
            next = codelet.extent.end;
            Ok(codelet)
        })
        .collect()
}
