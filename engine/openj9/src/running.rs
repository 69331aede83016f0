//! The top frame of a thread that was running Java code, when its `J9VMThread` is out of date.
//!
//! Compiled code runs on the Java stack itself, so the registers tell where it is. The interpreter keeps its method
//! and frame in an object on the C stack, and its pc in whichever register the C compiler chose.
//! Each guess is tried in turn, and is taken only if the walk from it reaches the bottom of the stack.

use jweft_model::{Error, Result};
use jweft_target::{Address, Registers};

use crate::bytecode;
use crate::frame::{Body, Interpreter, Start, Top};
use crate::linkage::{RETURN, SLOT, entry_frame, frame_allocation};
use crate::walker::Walker;

/// No prologue is longer before it makes its frame.
const PROLOGUE: u64 = 256;
/// No glue code pushes more slots.
const GLUE: u64 = 64;
/// How many words of the interpreter's own C frame may hold its pc while it calls a helper.
const SPILLED: u64 = 128;
/// The interpreter's object is within this many words of the entry frame.
const NEAR_ENTRY: u64 = 64;

/// What the interpreter's object on the C stack says.
#[derive(Clone, Copy)]
struct Interpreting {
    object: Address,
    arg0: Address,
    /// The method, unless the frame is a special one.
    literals: Address,
}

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
        let guesses = match at {
            Some((_, sp, pc)) if start.stack.contains(&sp) => self.on_java_stack(sp, pc)?,
            Some((registers, sp, _)) => match self.interpreter(&start, thread, sp)? {
                Some(state) => self.interpreting(recorded, state, registers, sp),
                None => self.in_helper(thread, recorded)?,
            },
            // Running code leaves an old record in place, so only the registers can vouch for one.
            None => Vec::new(),
        };
        start.approximate = true;
        for top in guesses {
            start.top = top;
            match self.is_plausible(&start) {
                Ok(true) => return Ok(start),
                Err(error) if error.is_cancelled() => return Err(error),
                _ => {}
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

    /// A guess that is off by a whole frame still reaches the bottom, so the second frame must be calling the first.
    fn is_plausible(&self, start: &Start) -> Result<bool> {
        // Of each frame, the method that was called, and the method and bytecode that call the next.
        let mut calls = Vec::new();
        self.walk(start, |frame| {
            if calls.len() < 2 {
                calls.push(match frame.body {
                    Body::Bytecode { method, bci, .. } => {
                        let method = self.methods.get(method)?;
                        Some((method.id, method, bci))
                    }
                    Body::Compiled { site, .. } => {
                        let ends = site.scopes.last().zip(site.scopes.first());
                        ends.map(|(outer, inner)| {
                            (outer.method.id, inner.method.clone(), inner.bci)
                        })
                    }
                    Body::Special { .. } => None,
                });
            }
            Ok(())
        })?;
        let [Some((top, ..)), Some((_, caller, Some(bci)))] = &calls[..] else {
            return Ok(true);
        };
        let name = &self.methods.stacks.method(*top).name;
        let called = bytecode::callee(&self.image, caller, *bci)?;
        // The intrinsics of method handles go on to a method of any name.
        let is_intrinsic = |called: &str| called.starts_with("linkTo") || called == "invokeBasic";
        Ok(called.is_none_or(|called| called == *name || is_intrinsic(&called)))
    }

    fn on_java_stack(&self, sp: Address, pc: Address) -> Result<Vec<Top>> {
        let (image, fields) = (&self.image, &self.image.layout.body);
        let Some(body) = self.jit.body_at(pc)? else {
            if self.jit.returns_to_interpreter(pc) {
                return Ok(vec![Top::Compiled { sp, pc }]);
            }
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

    /// The interpreter's state, unless the entry frame on the C stack has called a helper of the JIT instead.
    fn interpreter(
        &self,
        start: &Start,
        thread: Address,
        sp: Address,
    ) -> Result<Option<Interpreting>> {
        let (image, call) = (&self.image, start.entry.registers - entry_frame::SP - SLOT);
        // A build has one of these or both, and they begin alike.
        let layout = &image.layout;
        let compressed = layout
            .compressed_interpreter
            .if_present()
            .map(|part| &part.state);
        let full = layout.full_interpreter.if_present().map(|part| &part.state);
        let members = compressed
            .map(|state| [state.vm, state.thread, state.arg0, state.literals])
            .or(full.map(|state| [state.vm, state.thread, state.arg0, state.literals]));
        let Some([vm, owner, arg0, literals]) = members else {
            return Ok(None);
        };
        if !image.library.contains(&image.pointer(call)?) {
            return Ok(None);
        }
        let candidates = (1..NEAR_ENTRY).map(|depth| call - depth * SLOT);
        for object in candidates.take_while(|&object| object >= sp) {
            if image.pointer(object + vm)? == image.vm && image.pointer(object + owner)? == thread {
                let arg0 = image.pointer(object + arg0)?;
                let literals = image.pointer(object + literals)?;
                return Ok(Some(Interpreting {
                    object,
                    arg0,
                    literals,
                }));
            }
        }
        Ok(None)
    }

    fn interpreting(
        &self,
        recorded: Interpreter,
        state: Interpreting,
        registers: &Registers,
        sp: Address,
    ) -> Vec<Top> {
        let Interpreting {
            object,
            arg0,
            literals: method,
        } = state;
        let Ok(running) = self
            .methods
            .get(method)
            .map(|method| method.running.clone())
        else {
            // It has built a special frame, which it records before it calls the VM.
            let is_current = self.is_special(recorded.pc) && recorded.arg0 == arg0;
            return Vec::from_iter(is_current.then_some(Top::Recorded(recorded)));
        };
        let spilled = (sp.0..object.0)
            .step_by(SLOT as usize)
            .take(SPILLED as usize);
        let spilled = spilled.filter_map(|slot| self.image.pointer(Address(slot)).ok());
        let words = registers.iter().map(|(_, value)| Address(value));
        let mut inside = words.chain(spilled).filter(|word| running.contains(word));
        // The method's first bytecode tends to linger in a register, so any other is the better guess.
        let first = inside.next();
        let pc = first
            .into_iter()
            .chain(inside)
            .find(|&pc| pc != running.start);
        vec![Top::Interpreting {
            method,
            arg0,
            pc: pc.or(first),
        }]
    }

    /// A helper records the Java stack pointer. Then it builds a special frame, or leaves the return address there,
    /// or moves that aside.
    fn in_helper(&self, thread: Address, recorded: Interpreter) -> Result<Vec<Top>> {
        let mut guesses = self.return_addresses(recorded.sp, 1);
        guesses.extend(
            self.is_special(recorded.pc)
                .then_some(Top::Recorded(recorded)),
        );
        guesses.push(Top::Compiled {
            sp: recorded.sp,
            pc: self
                .image
                .pointer(thread + self.image.layout.thread.jit_return)?,
        });
        Ok(guesses)
    }
}
