//! A Java debugger's breakpoints. Each replaces an opcode, which its class keeps in a list.

use jweft_model::{Context, Error, Heap, Result};

use crate::method::MethodInfo;
use crate::opcode::BREAKPOINT;
use crate::vm::HotSpot;

/// No debugger sets more in one class.
const MAX_BREAKPOINTS: usize = 1 << 16;

impl HotSpot {
    /// A method's bytecodes as they are without breakpoints.
    pub(crate) fn original_bytecodes(&self, method: &MethodInfo) -> Result<Vec<u8>> {
        let (start, end) = (method.bytecodes.start, method.bytecodes.end);
        let mut code = self.heap.memory().bytes(start, (end - start) as usize)?;
        if code.contains(&BREAKPOINT) {
            self.restore_opcodes(method, &mut code)
                .reading("the breakpoints of the bytecodes", start)?;
        }
        Ok(code)
    }

    fn restore_opcodes(&self, method: &MethodInfo, code: &mut [u8]) -> Result<()> {
        let (memory, tables) = (self.heap.memory(), &self.tables);
        // A VM that is built without JVM TI has no such list.
        let list = tables.find_field("InstanceKlass::_breakpoints");
        let (Some(list), Some(class)) = (list, self.interned().method(method.id).holder) else {
            return Ok(());
        };
        let read = |name, at| tables.field(name)?.unsigned(memory, at);
        let const_method = method.bytecodes.start - tables.size("ConstMethod")?;
        let name = read("ConstMethod::_name_index", const_method)?;
        let signature = read("ConstMethod::_signature_index", const_method)?;
        let mut next = list.pointer(memory, class.address())?;
        for _ in 0..MAX_BREAKPOINTS {
            let Some(entry) = next.non_null() else {
                return Ok(());
            };
            if read("BreakpointInfo::_name_index", entry)? == name
                && read("BreakpointInfo::_signature_index", entry)? == signature
                && let Some(opcode) = code.get_mut(read("BreakpointInfo::_bci", entry)? as usize)
                && *opcode == BREAKPOINT
            {
                let original = tables.field("BreakpointInfo::_orig_bytecode")?;
                *opcode = memory.u8(original.at(entry))?;
            }
            next = tables
                .field("BreakpointInfo::_next")?
                .pointer(memory, entry)?;
        }
        Err(Error::corrupt(
            "the class",
            class.address(),
            "its list of breakpoints has no end",
        ))
    }
}
