//! The top frame of a thread that was running Java code, when its `J9VMThread` is out of date.
//!
//! Compiled code runs on the Java stack itself, so the registers tell where it is. The interpreter keeps its method
//! and frame in the `J9VMThread`, and only its pc and stack pointer in whichever registers the C compiler chose.
//! Each guess is tried in turn, and is taken only if the walk from it reaches the bottom of the stack.

use jweft_model::{Error, Result};
use jweft_target::{Address, Registers};

use crate::frame::{Interpreter, Start, Top};
use crate::linkage::{RETURN, SLOT, entry_frame, frame_allocation};
use crate::walker::Walker;

/// No prologue is longer before it makes its frame.
const PROLOGUE: u64 = 256;
/// No glue code pushes more slots.
const GLUE: u64 = 64;
/// How many words of the interpreter's own C frame may hold its pc while it calls a helper.
const SPILLED: u64 = 128;

impl Walker {
    /// Mends `start`, which has what the VM last recorded for `thread`.
    pub fn catch_up(
        &self,
        mut start: Start,
        thread: Address,
        registers: Option<&Registers>,
    ) -> Result<Start> {
        let Top::Recorded(recorded) = start.top else {
            return Ok(start);
        };
        let at =
            registers.and_then(|registers| Some((registers, registers.sp()?, registers.pc()?)));
        let mut guesses = match at {
            Some((_, sp, pc)) if start.stack.contains(&sp) => self.on_java_stack(sp, pc)?,
            Some((registers, sp, _)) if self.is_interpreting(&start)? => {
                self.interpreting(&start, recorded, registers, sp)
            }
            Some(_) => self.in_helper(thread, recorded)?,
            None => Vec::new(),
        };
        // The VM's record is current if the thread went on to build a special frame, and is at work in the VM.
        // Compiled code leaves an old record in place, so only the registers can vouch for one.
        let in_c = at.is_some_and(|(_, sp, _)| !start.stack.contains(&sp));
        if in_c && self.is_special(recorded.pc) && self.is_current(recorded) {
            guesses.insert(0, start.top);
        }
        start.approximate = true;
        for top in guesses {
            start.top = top;
            match self.walk(&start, |_| Ok(())) {
                Ok(()) => return Ok(start),
                Err(error) if error.is_cancelled() => return Err(error),
                Err(_) => {}
            }
        }
        Err(Error::unsupported(match at {
            Some((_, _, pc)) => format!(
                "the thread was stopped at {pc}, between two frames, where its stack can't be walked; look again, \
                 or take a dump with -Xdump:system:request=exclusive"
            ),
            None => {
                "the thread was running Java code, and the dump lacks its registers; take one with \
                     -Xdump:system:request=exclusive, or with gcore"
                    .to_owned()
            }
        }))
    }

    /// A special frame's header lies between its pushed references and its arguments.
    fn is_current(&self, recorded: Interpreter) -> bool {
        recorded.arg0 - (recorded.sp + recorded.literals.0)
            < self.image.layout.method_frame.size + 256 * SLOT
    }

    fn on_java_stack(&self, sp: Address, pc: Address) -> Result<Vec<Top>> {
        let (image, fields) = (&self.image, &self.image.layout.body);
        let Some(body) = self.jit.body_at(pc)? else {
            return Ok(self.return_addresses(sp, GLUE));
        };
        let (entry, size) = (
            image.pointer(body + fields.start)?,
            image.u32(body + fields.frame_size)? * SLOT,
        );
        let prologue = image.memory().bytes(
            entry,
            (image.pointer(body + fields.warm_end)? - entry).min(PROLOGUE) as usize,
        )?;
        let allocation = memchr::memmem::find(&prologue, &frame_allocation(size));
        let before = allocation.is_some_and(|offset| pc - entry <= offset as u64);
        let framed = !before && image.memory().u8(pc)? != RETURN;
        // The code that grows the stack gives up the frame for a moment, so the other case is tried as well.
        Ok(vec![
            Top::Interrupted { sp, pc, framed },
            Top::Interrupted {
                sp,
                pc,
                framed: false,
            },
        ])
    }

    /// A compiled frame for each return address among the `count` slots from `sp`.
    fn return_addresses(&self, sp: Address, count: u64) -> Vec<Top> {
        let slots = (0..count).map(|index| sp + index * SLOT);
        let words = slots.map_while(|slot| Some((slot + SLOT, self.image.pointer(slot).ok()?)));
        let returns =
            words.filter(|&(_, pc)| self.jit.contains(pc) || self.jit.returns_to_interpreter(pc));
        returns.map(|(sp, pc)| Top::Compiled { sp, pc }).collect()
    }

    /// The entry frame on the C stack calls either the interpreter, from the VM's library, or a helper of the JIT.
    fn is_interpreting(&self, start: &Start) -> Result<bool> {
        let caller = self
            .image
            .pointer(start.entry.registers - entry_frame::SP - SLOT)?;
        Ok(self.image.library.contains(&caller))
    }

    fn interpreting(
        &self,
        start: &Start,
        recorded: Interpreter,
        registers: &Registers,
        sp: Address,
    ) -> Vec<Top> {
        let Ok(method) = self.methods.get(recorded.literals) else {
            return Vec::new();
        };
        let base = start.entry.registers;
        let spilled = (sp.0..base.0).step_by(SLOT as usize).take(SPILLED as usize);
        let spilled = spilled.filter_map(|slot| self.image.pointer(Address(slot)).ok());
        let mut words = registers
            .iter()
            .map(|(_, value)| Address(value))
            .chain(spilled);
        // The method's first bytecode tends to linger in a register, so any other is the better guess.
        let pc = words.find(|word| method.running.start < *word && *word < method.running.end);
        vec![Top::Interpreting {
            method: recorded.literals,
            arg0: recorded.arg0,
            pc,
        }]
    }

    /// A helper records the Java stack pointer, and either leaves the return address there or moves it aside.
    fn in_helper(&self, thread: Address, recorded: Interpreter) -> Result<Vec<Top>> {
        let mut guesses = self.return_addresses(recorded.sp, 1);
        guesses.push(Top::Compiled {
            sp: recorded.sp,
            pc: self
                .image
                .pointer(thread + self.image.layout.thread.jit_return)?,
        });
        Ok(guesses)
    }
}
