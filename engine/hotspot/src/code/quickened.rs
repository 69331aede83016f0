//! HotSpot's own opcodes, which the interpreter writes over a method's as it runs them.
//!
//! Their numbers change between releases and are in no table. The interpreter has a piece of code for each opcode,
//! which carries its number and its name.

use jweft_model::{Context, Result};
use jweft_target::Memory;

use crate::opcode::{
    ALOAD_0, BREAKPOINT, GETFIELD, ILOAD, INVOKEVIRTUAL, LDC, LDC_W, LOOKUPSWITCH, PUTFIELD, RETURN,
};
use crate::tables::{Field, Tables, text};

/// Pieces of code in the interpreter, which has about 280.
const MAX_CODELETS: u64 = 4096;

/// The class file's opcode that each of one VM's own stands for.
pub struct Quickened([Option<u8>; 256]);

/// The opcode that one of HotSpot's replaces. One that fuses two instructions leaves the second in place.
fn replaced_by(name: &str) -> Option<u8> {
    Some(match name {
        "fast_aload_0" | "nofast_aload_0" | "fast_iaccess_0" | "fast_aaccess_0"
        | "fast_faccess_0" => ALOAD_0,
        "fast_iload" | "nofast_iload" | "fast_iload2" | "fast_icaload" => ILOAD,
        "fast_invokevfinal" | "invokehandle" => INVOKEVIRTUAL,
        "fast_linearswitch" | "fast_binaryswitch" => LOOKUPSWITCH,
        "fast_aldc" => LDC,
        "fast_aldc_w" => LDC_W,
        "return_register_finalizer" => RETURN,
        _ if name.ends_with("getfield") => GETFIELD,
        _ if name.ends_with("putfield") => PUTFIELD,
        _ => return None,
    })
}

impl Quickened {
    /// Reads the names from the interpreter.
    pub fn read(memory: &Memory, tables: &Tables) -> Result<Self> {
        let queue = memory.pointer(tables.global("AbstractInterpreter::_code")?)?;
        let of_queue = |name| tables.field(&format!("StubQueue::{name}"));
        let field = |name| tables.field(&format!("InterpreterCodelet::{name}"));
        let (size, name) = (field("_size")?, field("_description")?);
        let opcode = Field::unlisted(field("_bytecode")?.offset, 4);
        let mut codelet = of_queue("_stub_buffer")?.pointer(memory, queue)?
            + of_queue("_queue_begin")?.unsigned(memory, queue)?;
        let count = of_queue("_number_of_stubs")?.unsigned(memory, queue)?;
        let mut replaced = [None; 256];
        for _ in 0..count.min(MAX_CODELETS) {
            let mut read = || -> Result<u64> {
                if let Ok(opcode) = u8::try_from(opcode.signed(memory, codelet)?)
                    && opcode > BREAKPOINT
                {
                    let name = text(memory, name.at(codelet))?;
                    replaced[usize::from(opcode)] = name.as_deref().and_then(replaced_by);
                }
                size.unsigned(memory, codelet)
            };
            codelet += read().reading("the interpreter's code", codelet)?;
        }
        Ok(Self(replaced))
    }

    /// The class file's opcode for `opcode`. `None` for one that jweft doesn't know, and for a breakpoint, which
    /// hides the opcode that it replaced.
    pub fn standard(&self, opcode: u8) -> Option<u8> {
        if opcode < BREAKPOINT {
            Some(opcode)
        } else {
            self.0[usize::from(opcode)]
        }
    }
}
