//! The one walker of Java stacks, for threads and continuations alike.
//!
//! A stack alternates between runs of interpreter frames, which are chained through their headers, and runs of
//! compiled frames, which are stepped over by their sizes. An interpreter frame's flags say when compiled code called
//! it. Where a compiled run ends, an I2J state says how the interpreter stood: the newest is in entry-local storage,
//! and each J2I frame keeps the one before. A call-in from native code begins a new entry-local storage.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Context, Error, FrameId, FrameKind, Result, limits};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::frame::{Body, Entry, Frame, Interpreter, Role, Spill, Stage, Start, Top};
use crate::image::Image;
use crate::jit::{Jit, Site};
use crate::linkage::{CALL_IN_LENGTH, SLOT, glue};
use crate::methods::Methods;

/// What all frames at one bytecode have in common.
#[derive(Clone, Copy)]
struct Place {
    id: FrameId,
    bci: Option<u32>,
    /// Bytes from the first argument down to the header.
    depth: u64,
}

/// Walks stacks, and remembers each place in code that it has decoded.
pub struct Walker {
    pub image: Rc<Image>,
    pub methods: Methods,
    pub jit: Jit,
    call_in: Address,
    places: RefCell<FxHashMap<(Address, Option<Address>), Place>>,
    stubs: [FrameId; 4],
}

/// Where a walk goes on.
enum Next {
    Interpreter(Interpreter),
    /// `slot` is where the return address was found.
    Compiled {
        sp: Address,
        pc: Address,
        slot: Address,
        spill: Spill,
        resolving: Option<u64>,
    },
}

struct Cursor<'a, V> {
    walker: &'a Walker,
    image: &'a Image,
    state: Start,
    i2j: Address,
    /// The next frame must lie at or above this.
    floor: Address,
    visit: V,
}

impl Walker {
    pub fn new(image: Rc<Image>) -> Result<Self> {
        let methods = Methods::new(image.clone())?;
        let stubs = ["special frame", "JIT resolve", "call-in", "native caller"]
            .map(|name| methods.stacks.intern_stub(name));
        Ok(Self {
            jit: Jit::new(image.clone())?,
            call_in: image.pointer(image.vm + image.layout.vm.call_in_return)?,
            places: RefCell::default(),
            image,
            methods,
            stubs,
        })
    }

    /// Visits the frames from the innermost. Those visited before an error are right.
    pub fn walk(&self, start: &Start, visit: impl FnMut(&Frame) -> Result<()>) -> Result<()> {
        let state = start.clone();
        Cursor {
            walker: self,
            image: &self.image,
            i2j: start.entry.i2j,
            floor: start.stack.start,
            state,
            visit,
        }
        .run()
    }

    #[inline]
    fn place(&self, address: Address, pc: Option<Address>) -> Result<Place> {
        if let Some(&place) = self.places.borrow().get(&(address, pc)) {
            return Ok(place);
        }
        let method = self.methods.get(address)?;
        if let Some(pc) = pc.filter(|pc| !method.running.contains(pc)) {
            return Err(Error::corrupt(
                "the method",
                address,
                format!("its frame's pc, {pc}, is outside it"),
            ));
        }
        let bci = pc.map(|pc| (pc - method.running.start) as u32);
        let depth = (method.rom.locals + u64::from(self.methods.has_extra_slot(&method))) * SLOT;
        let place = Place {
            id: self.methods.frame(&method, bci, FrameKind::Interpreted)?,
            bci,
            depth,
        };
        self.places.borrow_mut().insert((address, pc), place);
        Ok(place)
    }

    /// Whether `pc` is no bytecode of a method, but marks a frame of the VM's own.
    pub fn is_special(&self, pc: Address) -> bool {
        pc.0 <= self.image.layout.frames.highest
            || pc == self.call_in
            || pc == self.call_in + CALL_IN_LENGTH
    }
}

impl<V: FnMut(&Frame) -> Result<()>> Cursor<'_, V> {
    fn run(&mut self) -> Result<()> {
        let mut next = match self.state.top {
            Top::Recorded(registers) => Next::Interpreter(registers),
            Top::Interpreting { method, arg0, pc } => self.bytecode(None, method, pc, arg0)?,
            Top::Compiled { sp, pc } => {
                // A running thread may not have saved its registers.
                let spill = if self.state.approximate {
                    Spill::Nowhere
                } else {
                    Spill::Preserved(self.state.entry.registers)
                };
                Next::Compiled {
                    sp,
                    pc,
                    slot: Address::NULL,
                    spill,
                    resolving: None,
                }
            }
            Top::Interrupted { sp, pc, framed } => self.interrupted(sp, pc, framed)?,
        };
        for _ in 0..limits::STACK_DEPTH {
            next = match next {
                Next::Interpreter(at) if at.pc.0 == self.image.layout.frames.end => {
                    return self.finish(at.sp);
                }
                Next::Interpreter(at) if self.walker.is_special(at.pc) => {
                    self.special(at).reading("the frame", at.sp)?
                }
                Next::Interpreter(at) => self
                    .bytecode(Some(at.sp), at.literals, Some(at.pc), at.arg0)
                    .reading("the frame", at.sp)?,
                Next::Compiled {
                    sp,
                    pc,
                    slot,
                    spill,
                    resolving,
                } => self
                    .compiled(sp, pc, slot, spill, resolving)
                    .reading("the compiled frame", sp)?,
            };
        }
        Err(Error::unsupported(format!(
            "the stack is deeper than {} frames",
            limits::STACK_DEPTH
        )))
    }

    fn finish(&self, sp: Address) -> Result<()> {
        if sp == self.state.stack.end {
            return Ok(());
        }
        Err(Error::corrupt(
            "the frame",
            sp,
            "it has no caller, yet the stack goes on",
        ))
    }

    /// Frames must climb through the stack, which is also what bounds a walk.
    #[inline]
    fn check(&mut self, sp: Address, bp: Address) -> Result<()> {
        if self.floor <= sp
            && sp <= bp
            && bp < self.state.stack.end
            && (sp.0 | bp.0).is_multiple_of(SLOT)
        {
            self.floor = bp + SLOT;
            return Ok(());
        }
        let Range { start, end } = self.state.stack;
        Err(Error::corrupt(
            "the frame",
            sp,
            format!("it is out of place in its stack, {start} to {end}"),
        ))
    }

    #[inline]
    fn emit(
        &mut self,
        ids: &[FrameId],
        hidden: bool,
        [sp, bp, arg0]: [Address; 3],
        body: Body,
    ) -> Result<()> {
        let approximate = std::mem::take(&mut self.state.approximate);
        let (stacks, os_position) = (&self.walker.methods.stacks, self.state.entry.os_position);
        let marked: Vec<_>;
        let ids = if hidden || approximate {
            let frames = ids.iter().map(|&id| stacks.frame(id));
            let frames = frames.map(|frame| jweft_model::Frame {
                hidden: hidden || frame.hidden,
                approximate,
                ..frame
            });
            marked = frames.map(|frame| stacks.intern_frame(frame)).collect();
            &marked
        } else {
            ids
        };
        (self.visit)(&Frame {
            ids,
            sp,
            bp,
            arg0,
            os_position,
            body,
        })
    }

    /// Every interpreter frame's header ends in the caller's registers.
    #[inline]
    fn caller(&self, bp: Address, arg0: Address) -> Result<Next> {
        let (image, fields) = (self.image, &self.image.layout.frame);
        let saved = bp + SLOT - fields.size;
        Ok(Next::Interpreter(Interpreter {
            sp: arg0 + SLOT,
            pc: image.pointer(saved + fields.pc)?,
            literals: image.pointer(saved + fields.literals)?,
            arg0: image.stack_address(saved + fields.arg0)?,
        }))
    }

    fn return_to(
        &self,
        sp: Address,
        slot: Address,
        spill: Spill,
        resolving: Option<u64>,
    ) -> Result<Next> {
        Ok(Next::Compiled {
            sp,
            pc: self.image.pointer(slot)?,
            slot,
            spill,
            resolving,
        })
    }

    #[inline]
    fn bytecode(
        &mut self,
        sp: Option<Address>,
        method: Address,
        pc: Option<Address>,
        arg0: Address,
    ) -> Result<Next> {
        let (image, layout) = (self.image, &self.image.layout);
        let Place { id, bci, depth } = self.walker.place(method, pc)?;
        let bp = arg0 - depth;
        let from_compiled = bp == self.state.j2i_frame;
        let header = bp + SLOT
            - if from_compiled {
                layout.j2i_frame.size
            } else {
                layout.frame.size
            };
        let sp = sp.unwrap_or(header);
        self.check(sp, header)?;
        let entering = image.word(bp)? & layout.frames.invisible != 0;
        self.emit(
            &[id],
            entering,
            [sp, bp, arg0],
            Body::Bytecode {
                method,
                bci,
                header,
                entering,
            },
        )?;
        self.floor = bp + SLOT;
        if !from_compiled {
            return self.caller(bp, arg0);
        }
        self.i2j = header + layout.j2i_frame.i2j;
        self.state.j2i_frame = image.pointer(header + layout.j2i_frame.previous)?;
        let spill = Spill::J2i(header + layout.j2i_frame.registers);
        self.return_to(
            image.stack_address(bp)?,
            header + layout.j2i_frame.pc,
            spill,
            None,
        )
    }

    fn special(&mut self, at: Interpreter) -> Result<Next> {
        let (image, layout, types) = (self.image, &self.image.layout, &self.image.layout.frames);
        let [generic, resolve, call_in, native_caller] = self.walker.stubs;
        let has_method =
            [types.method, types.internal, types.jni, types.call_out].contains(&at.pc.0);
        let (size, flags, mut id) = match at.pc.0 {
            _ if has_method => (
                layout.method_frame.size,
                layout.method_frame.flags,
                native_caller,
            ),
            kind if kind == types.special => (
                layout.special_frame.size,
                layout.special_frame.flags,
                generic,
            ),
            kind if kind == types.resolve => (
                layout.resolve_frame.size,
                layout.resolve_frame.flags,
                resolve,
            ),
            kind if kind > types.highest => (
                layout.call_in_frame.size,
                layout.call_in_frame.flags,
                call_in,
            ),
            kind => {
                return Err(Error::corrupt(
                    "the frame",
                    at.sp,
                    format!("jweft doesn't know its type, {kind}"),
                ));
            }
        };
        let role = match at.pc.0 {
            _ if id == call_in => Role::CallIn,
            kind if kind == types.jni || kind == types.call_out => Role::Jni,
            _ => Role::Other,
        };
        // A callee's result may lie on top of a call-in frame, so that one is found from its base.
        let header = if role == Role::CallIn {
            at.arg0 + SLOT - size
        } else {
            at.sp + at.literals.0
        };
        let (bp, pushed) = (header + size - SLOT, header - at.literals.0..header);
        self.check(at.sp, bp)?;
        if pushed.start < at.sp || pushed.end < pushed.start {
            return Err(Error::corrupt(
                "the frame",
                at.sp,
                "it claims more references than it has room for",
            ));
        }
        let flags = image.word(header + flags)?;
        let method = if has_method {
            image
                .pointer(header + layout.method_frame.method)?
                .non_null()
        } else {
            None
        };
        if let Some(method) = method {
            id = self.walker.place(method, None)?.id;
        }
        let hidden = method.is_some() && image.word(bp)? & types.invisible != 0;
        // Compiled code passes a native method's arguments itself.
        let method = method.filter(|_| at.pc.0 != types.call_out);
        self.emit(
            &[id],
            hidden,
            [at.sp, bp, at.arg0],
            Body::Special {
                role,
                method,
                flags,
                pushed,
            },
        )?;

        if role == Role::CallIn {
            let older = image.entry(self.state.entry.older)?;
            self.state.entry = Entry {
                os_position: older.os_position.or(self.state.entry.os_position),
                ..older
            };
            self.i2j = older.i2j;
        }
        // When compiled code is the caller, its return address stands in place of the caller's method.
        let slot = bp + SLOT - layout.frame.size + layout.frame.literals;
        if flags & layout.frame_flags.from_jit == 0 {
            self.caller(bp, at.arg0)
        } else if at.pc.0 == types.resolve {
            self.resolving(header, bp, flags & layout.frame_flags.resolving)
        } else if at.pc.0 == types.call_out {
            self.return_to(bp + SLOT, slot, Spill::Nowhere, None)
        } else {
            self.return_to(
                image.stack_address(bp)?,
                slot,
                Spill::Preserved(self.state.entry.registers),
                None,
            )
        }
    }

    /// Steps over what the glue code pushed on its way from a compiled frame to the VM.
    fn resolving(&self, header: Address, bp: Address, what: u64) -> Result<Next> {
        let (layout, kinds) = (&self.image.layout, &self.image.layout.resolve);
        let sp = self.image.stack_address(bp)?;
        let pushed = match what {
            _ if what == kinds.data => glue::DATA,
            _ if what == kinds.static_method || what == kinds.special_method => glue::DIRECT_CALL,
            _ if [kinds.virtual_method, kinds.interface_method, kinds.lookup].contains(&what) => {
                glue::INDIRECT_CALL
            }
            _ if what == kinds.recompilation => glue::RECOMPILATION,
            _ => 0,
        };
        let saved = if what == kinds.data {
            sp + glue::DATA_REGISTERS * SLOT
        } else {
            self.state.entry.registers
        };
        self.return_to(
            sp + pushed * SLOT,
            header + layout.resolve_frame.pc,
            Spill::All(saved),
            Some(what),
        )
    }

    #[inline]
    fn compiled(
        &mut self,
        sp: Address,
        pc: Address,
        slot: Address,
        spill: Spill,
        resolving: Option<u64>,
    ) -> Result<Next> {
        let (walker, image, layout) = (self.walker, self.image, &self.image.layout);
        // A frame about to catch an exception has the handler's address, which no call precedes.
        let after = u64::from(resolving == Some(layout.resolve.catch));
        let mut pc = pc + after;
        let mut site = walker.jit.site(&walker.methods, pc)?;
        // A frame that is to be decompiled returns to the decompiler, and a record has its real return address.
        if let Some(record) = self
            .state
            .decompilations
            .non_null()
            .filter(|_| site.is_none())
            && image.pointer(record + layout.decompilation.pc_address)? == slot
        {
            self.state.decompilations = image.pointer(record + layout.decompilation.next)?;
            pc = image.pointer(record + layout.decompilation.pc)? + after;
            site = walker.jit.site(&walker.methods, pc)?;
        }
        let Some(site) = site else {
            return self.leave_compiled(sp, pc);
        };
        let entering = resolving == Some(layout.resolve.overflow);
        let (bp, stage) = if entering {
            (sp, Stage::Entering)
        } else {
            (sp + site.frame_size, Stage::Calling)
        };
        let hidden = entering || resolving == Some(layout.resolve.failed_enter);
        self.compiled_frame(
            &site,
            hidden,
            sp,
            bp,
            Body::Compiled {
                site: &site,
                pc,
                spill,
                stage,
            },
        )
    }

    fn interrupted(&mut self, sp: Address, pc: Address, framed: bool) -> Result<Next> {
        let (jit, methods) = (&self.walker.jit, &self.walker.methods);
        let body = jit
            .body_at(pc)?
            .ok_or_else(|| Error::corrupt("the compiled code", pc, "no method is there"))?;
        let mut site = jit.decode(methods, body, pc + 1)?;
        if !framed {
            site.frames.drain(..site.frames.len() - 1);
            site.scopes.drain(..site.scopes.len() - 1);
        }
        let bp = if framed { sp + site.frame_size } else { sp };
        let body = Body::Compiled {
            site: &site,
            pc,
            spill: Spill::Nowhere,
            stage: Stage::Interrupted,
        };
        self.compiled_frame(&site, false, sp, bp, body)
    }

    #[inline]
    fn compiled_frame(
        &mut self,
        site: &Site,
        hidden: bool,
        sp: Address,
        bp: Address,
        body: Body,
    ) -> Result<Next> {
        self.check(sp, bp)?;
        self.emit(
            &site.frames,
            hidden,
            [sp, bp, bp + site.arguments * SLOT],
            body,
        )?;
        self.return_to(bp + SLOT, bp, Spill::Callee, None)
    }

    fn leave_compiled(&self, sp: Address, pc: Address) -> Result<Next> {
        let (image, fields) = (self.image, &self.image.layout.i2j);
        if !self.walker.jit.returns_to_interpreter(pc) {
            let detail = format!(
                "its pc, {pc}, is neither in compiled code nor a return to the interpreter"
            );
            return Err(Error::corrupt("the compiled frame", sp, detail));
        }
        // Only the arguments lie between, twice at most: the interpreter copies them to align the stack.
        let resume = image.stack_address(self.i2j + fields.sp)?;
        if resume - sp > 2 * 256 * SLOT {
            return Err(Error::corrupt(
                "the compiled frame",
                sp,
                "the interpreter has no record of calling it",
            ));
        }
        Ok(Next::Interpreter(Interpreter {
            sp: resume,
            pc: image.pointer(self.i2j + fields.pc)?,
            literals: image.pointer(self.i2j + fields.literals)?,
            arg0: image.pointer(self.i2j + fields.arg0)?,
        }))
    }
}
