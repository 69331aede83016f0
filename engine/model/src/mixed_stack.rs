//! Puts a thread's Java frames into the frames of its OS stack.
//!
//! This is the one place that decides the order of a mixed stack. jweft's own unwinder feeds it for `cstack --native`,
//! and gdb's for `bt`.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use jweft_target::{Address, Registers};

use crate::{Activation, Result, Vm};

/// The Java frames of one OS thread, which are handed out as an unwinder goes from the innermost frame outwards.
/// They are numbered from 0 in the order in which they were added.
pub struct JavaFrames {
    /// As the VM knows the thread.
    os_tid: u32,
    /// The places on the OS stack of the frames that have not been handed out.
    positions: VecDeque<Option<Address>>,
    placed: usize,
}

/// An OS frame of code that only the VM can step over.
pub struct GeneratedFrame {
    /// The VM's name for the code.
    pub name: Rc<str>,
    /// The Java frames that run in it. A stub has none.
    pub java: Range<usize>,
    /// The caller's registers, as far as they are known.
    pub caller: Registers,
}

impl JavaFrames {
    /// No frames yet, for the thread that the VM knows as `os_tid`.
    pub fn new(os_tid: u32) -> Self {
        Self {
            os_tid,
            positions: VecDeque::new(),
            placed: 0,
        }
    }

    /// Adds frames beneath those that it has.
    pub fn extend(&mut self, activations: &[Activation]) {
        self.positions
            .extend(activations.iter().map(|it| it.os_position));
    }

    /// Steps over the frame that `registers` describe. `None` leaves it to the native unwinder.
    pub fn step(
        &mut self,
        vm: &dyn Vm,
        registers: &Registers,
        interrupted: bool,
    ) -> Result<Option<GeneratedFrame>> {
        let step = vm.step(self.os_tid, registers, interrupted)?;
        Ok(step.map(|step| GeneratedFrame {
            name: step.name,
            java: self.take_above(step.caller.sp().unwrap_or_default()),
            caller: step.caller,
        }))
    }

    /// Hands out the frames that are younger than the stack address `limit`.
    pub fn take_above(&mut self, limit: Address) -> Range<usize> {
        let first = self.placed;
        // A frame without a position stays with its callee.
        while (self.positions.front())
            .is_some_and(|position| position.map_or(self.placed > 0, |at| at < limit))
        {
            self.positions.pop_front();
            self.placed += 1;
        }
        first..self.placed
    }

    /// Hands out all that are left, for a stack that can't be unwound further.
    pub fn take_rest(&mut self) -> Range<usize> {
        let first = self.placed;
        self.placed += self.positions.drain(..).len();
        first..self.placed
    }
}
