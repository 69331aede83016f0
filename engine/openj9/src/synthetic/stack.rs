//! A synthetic Java stack, pushed frame by frame as the VM would.

use jweft_target::Address;

use super::classes::{COMPILED_SLOTS, Method};
use super::image::{Builder, Stack};
use crate::frame::Interpreter;
use crate::linkage::SLOT;

/// Bytes in every stack.
pub const STACK_SIZE: u64 = 2048;

impl Builder {
    /// A stack with the two frames that the VM begins one with.
    pub fn stack(&mut self, is_virtual: bool) -> Stack {
        let layout = self.layout.clone();
        let header = self.allocate(layout.stack.size + STACK_SIZE);
        let end = header + layout.stack.size + STACK_SIZE;
        self.put(header + layout.stack.end, end.0);
        self.put(header + layout.stack.is_virtual.unwrap(), is_virtual.into());
        let mut stack = Stack {
            header,
            top: Interpreter {
                sp: end,
                pc: Address(layout.frames.end),
                literals: Address::NULL,
                arg0: Address::NULL,
            },
            j2i_frame: Address::NULL,
        };
        for (size, pc) in [
            (layout.method_frame.size, layout.frames.jni),
            (layout.call_in_frame.size, Self::CALL_IN),
        ] {
            self.push_frame(&mut stack, &[], size, Address::NULL, Address(pc));
        }
        stack
    }

    fn push_frame(
        &mut self,
        stack: &mut Stack,
        arguments: &[u64],
        size: u64,
        literals: Address,
        pc: Address,
    ) {
        let (caller, arg0) = (stack.top, stack.top.sp - SLOT);
        for (index, &word) in (0..).zip(arguments) {
            self.put(arg0 - index * SLOT, word);
        }
        let (end, frame) = (
            caller.sp - arguments.len() as u64 * SLOT,
            &self.layout.frame,
        );
        let saved = [
            (frame.literals, caller.literals.0),
            (frame.pc, caller.pc.0),
            (frame.arg0, caller.arg0.0),
        ];
        self.fill(end - frame.size, &saved);
        stack.top = Interpreter {
            sp: end - size,
            pc,
            literals,
            arg0,
        };
    }

    /// Pushes an interpreted frame that stands at `bci`.
    pub fn call(&mut self, stack: &mut Stack, method: Method, bci: u64, arguments: &[u64]) {
        let size = self.layout.frame.size;
        self.push_frame(
            stack,
            arguments,
            size,
            method.address,
            method.bytecodes + bci,
        );
    }

    /// Pushes a compiled frame that holds `object` and stands at `pc`, and the interpreted frame that it has called.
    pub fn call_through(
        &mut self,
        stack: &mut Stack,
        pc: Address,
        object: Address,
        callee: Method,
    ) {
        let layout = self.layout.clone();
        let (bp, members) = (stack.top.sp - SLOT, &layout.j2i_frame);
        let sp = bp - COMPILED_SLOTS * SLOT;
        self.put(bp, Self::TO_INTERPRETER);
        self.put(sp, object.0);

        let header = sp - members.size;
        self.put_i2j(header + members.i2j, stack.top);
        let previous = stack.j2i_frame.0;
        self.fill(header, &[(members.previous, previous), (members.pc, pc.0)]);
        stack.j2i_frame = sp - SLOT;
        self.put(stack.j2i_frame, sp.0);
        stack.top = Interpreter {
            sp: header,
            pc: callee.bytecodes,
            literals: callee.address,
            arg0: stack.j2i_frame,
        };
    }

    fn put_i2j(&mut self, address: Address, state: Interpreter) {
        let members = &self.layout.clone().i2j;
        self.fill(
            address,
            &[
                (members.sp, state.sp.0),
                (members.pc, state.pc.0),
                (members.literals, state.literals.0),
                (members.arg0, state.arg0.0),
            ],
        );
    }
}
