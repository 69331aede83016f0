//! The methods and fields that bytecodes name.

use jweft_model::{Class, Code, Context, Frame, Instruction, Mention, Result, java_name};
use jweft_target::Address;

use crate::bytecode;
use crate::linkage::SLOT;
use crate::methods::J9Method;
use crate::opcode::{
    GETFIELD, GETSTATIC, INVOKEINTERFACE, INVOKESPECIAL_SPLIT, INVOKESTATIC_SPLIT, INVOKEVIRTUAL,
};
use crate::vm::OpenJ9;

/// The size of an entry of a class's own constant pool. That of a class begins with the class, once it is resolved.
const RAM_CONSTANT: u64 = 2 * SLOT;

impl OpenJ9 {
    /// See [`Vm::code`](jweft_model::Vm::code).
    pub fn code_in(&self, class: Class, name: Option<&str>) -> Result<Vec<Code>> {
        let (methods, mut found) = (&self.walker.methods, Vec::new());
        for address in self.methods_of(class)? {
            let method = methods.get(address)?;
            if name.is_none_or(|name| name == &*methods.stacks.method(method.id).name) {
                found.push(self.follow(&method).reading("the method", address)?);
            }
        }
        Ok(found)
    }

    fn follow(&self, method: &J9Method) -> Result<Code> {
        let (code, methods) = (
            bytecode::Code::of(&self.image, method)?,
            &self.walker.methods,
        );
        let decode = |pc: usize| {
            let opcode = code.byte(pc)?;
            let names_member = matches!(
                opcode,
                GETSTATIC | GETFIELD | INVOKEVIRTUAL
                    ..=INVOKEINTERFACE | INVOKESTATIC_SPLIT | INVOKESPECIAL_SPLIT
            );
            let mention = names_member
                .then(|| self.mention(method, &code, pc as u32, code.member(pc, opcode)?));
            Ok(Instruction {
                next: code.successors(pc)?,
                mention: mention.transpose()?,
                opcode: opcode as u8,
            })
        };
        // A native method has its signature where the bytecodes would be.
        let length = if methods.is_native(method) {
            0
        } else {
            code.bytes.len()
        };
        let handlers = code.handlers.iter().map(|&[.., target]| target);
        Code::follow(&methods.stacks.method(method.id), length, handlers, decode)
    }

    fn mention(
        &self,
        method: &J9Method,
        code: &bytecode::Code,
        bci: u32,
        member: Address,
    ) -> Result<Mention> {
        let (image, layout) = (&*self.image, &self.image.layout);
        // A member's constant begins with the index of its class's, and that with the class's name.
        let (class, names) = (
            image.u32(member)?,
            image.relative(member + layout.pool_member.names)?,
        );
        let holder = image
            .pointer(method.pool + class * RAM_CONSTANT)?
            .non_null();
        let line = method.rom.debug_info.map(|info| info.line(image, bci));
        Ok(Mention {
            bci,
            line: line.transpose()?.unwrap_or(Frame::NO_LINE),
            class: java_name(&image.relative_text(code.pool_entry(class)?)?),
            holder: holder.map(|holder| image.class_at(holder)).transpose()?,
            name: image.relative_text(names + layout.names.name)?,
            descriptor: image.relative_text(names + layout.names.signature)?,
        })
    }
}
