//! HotSpot's own opcodes, which the interpreter writes over a method's as it runs them.
//!
//! Their numbers change between releases and are in no table. The interpreter has a piece of code for each opcode,
//! which carries its number and its name.

use jweft_model::Result;
use jweft_target::Memory;

use super::codelets;
use crate::opcode::{
    ALOAD_0, BREAKPOINT, GETFIELD, ILOAD, INVOKEVIRTUAL, LDC, LDC_W, LOOKUPSWITCH, PUTFIELD, RETURN,
};
use crate::tables::Tables;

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
        let mut replaced = [None; 256];
        for codelet in codelets::read(memory, tables)? {
            if let Some(opcode) = codelet.opcode.filter(|&opcode| opcode > BREAKPOINT) {
                replaced[usize::from(opcode)] = codelet.name.as_deref().and_then(replaced_by);
            }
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
