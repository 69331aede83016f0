//! Generated code: from a pc to the Java frames that it stands for. Each place is decoded once.

mod blob;
pub mod codelets;
pub mod nmethod;
mod oop_map;
mod place;
mod quickened;
mod stub_names;

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::rc::Rc;

use elsa::FrozenMap;
use jweft_classlib::cached;
use jweft_model::{Context, Error, FrameId, FrameKind, Result, limits};
use jweft_target::{Address, Process};
use rustc_hash::FxBuildHasher;

pub use blob::{Blob, BlobKind};
pub use nmethod::{Nmethod, ScopeValues};
pub use oop_map::{Home, OopMapEntry, OopMaps};
pub use quickened::Quickened;

use crate::method::{MethodInfo, Methods, Role};
use crate::tables::{Deferred, Tables};

/// How a frame at some place is laid out, and how its caller is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// In the interpreter. Only the frame says which method that is.
    Interpreter,
    /// A bytecode of an interpreted method.
    Interpreted,
    /// In a compiled method, or the wrapper of a native one.
    Compiled,
    /// In a compiled method's deoptimisation handler. The frame has the pc that this one replaced.
    Deoptimized,
    /// The stub through which the VM and JNI call Java.
    CallStub,
    /// The stub through which a foreign function calls Java.
    Upcall,
    /// In `Continuation.enterSpecial`.
    EnterSpecial,
    /// In the stubs that thaw frames, of which the return barrier is one.
    Thaw,
    /// Any other stub.
    Stub,
}

/// One method's activation at a [`Site`].
pub struct Scope {
    pub method: Rc<MethodInfo>,
    pub bci: u32,
    /// Where compiled code describes the frame's values.
    pub values: Option<ScopeValues>,
}

/// A place in code.
pub struct Site {
    pub kind: SiteKind,
    /// The size of the frame, where the code fixes it.
    pub frame_bytes: u64,
    /// What a stack trace shows of it, innermost first.
    pub frames: Box<[FrameId]>,
    /// One for each of `frames`, unless this is a stub.
    pub scopes: Box<[Scope]>,
    /// Whether the VM has a record of exactly this place. Elsewhere the nearest one stands in.
    pub exact: bool,
    pub blob: Option<Rc<Blob>>,
}

impl Site {
    /// The role of the innermost method.
    pub fn inner_role(&self) -> Role {
        self.scopes
            .first()
            .map_or(Role::Plain, |scope| scope.method.role)
    }

    /// The role of the outermost method.
    pub fn outer_role(&self) -> Role {
        self.scopes
            .last()
            .map_or(Role::Plain, |scope| scope.method.role)
    }

    /// Whether a frame here may be larger than `frame_bytes`.
    #[inline]
    pub fn may_extend_frame(&self) -> bool {
        self.nmethod()
            .is_some_and(|nmethod| nmethod.may_extend_frame)
    }

    /// The compiled method that this is in.
    pub fn nmethod(&self) -> Option<&Nmethod> {
        self.blob.as_ref()?.nmethod.as_ref()
    }
}

/// The code cache of one stop.
pub struct Code {
    process: Rc<Process>,
    pub methods: Methods,
    blobs: blob::Blobs,
    /// `None` for JDK 8, whose maps are of another kind.
    pub oop_maps: Option<Deferred<OopMaps>>,
    pub interpreter: Range<Address>,
    call_stub_return: Address,
    /// The static that holds `call_stub_return`.
    stub_statics: Address,
    stub_names: OnceCell<stub_names::StubNames>,
    /// By pc, and whether the thread was interrupted there.
    sites: FrozenMap<(Address, bool), Box<Site>, FxBuildHasher>,
    /// By method, bytecode pointer, and whether that pointer may lag.
    bytecodes: FrozenMap<(Address, Address, bool), Box<Site>, FxBuildHasher>,
    lookups: Cell<u64>,
    misses: Cell<u64>,
}

impl Code {
    pub fn new(process: Rc<Process>, tables: &Tables, methods: Methods) -> Result<Self> {
        let memory = process.memory();
        let queue = memory.pointer(tables.global("AbstractInterpreter::_code")?)?;
        if queue.is_null() {
            return Err(Error::unsupported(
                "the JVM has not started yet: it has no interpreter",
            ));
        }
        let start = tables
            .field("StubQueue::_stub_buffer")?
            .pointer(memory, queue)?;
        let stub_statics = tables.global("StubRoutines::_call_stub_return_address")?;
        Ok(Self {
            blobs: blob::Blobs::new(memory, tables)?,
            oop_maps: tables
                .is_at_least(9)?
                .then(|| Deferred::new(|| OopMaps::new(tables, methods.encoding))),
            interpreter: start
                ..start
                    + tables
                        .field("StubQueue::_buffer_limit")?
                        .unsigned(memory, queue)?,
            call_stub_return: memory.pointer(stub_statics)?,
            stub_statics,
            stub_names: OnceCell::new(),
            methods,
            sites: FrozenMap::default(),
            bytecodes: FrozenMap::default(),
            lookups: Cell::default(),
            misses: Cell::default(),
            process,
        })
    }

    /// Whether `pc` is in the code cache.
    pub fn contains(&self, pc: Address) -> bool {
        self.blobs.contains(pc)
    }

    /// The piece of code that holds `address`.
    pub fn blob(&self, address: Address) -> Result<Rc<Blob>> {
        self.blobs
            .find(self.process.memory(), address)
            .reading("the code", address)
    }

    /// The start and the name of the stub at `pc` in a blob that is no method.
    pub fn stub_at(&self, blob: &Blob, pc: Address) -> Result<(Address, Rc<str>)> {
        // A stub with a frame of a known size has a blob of its own.
        let mut named = None;
        if blob.frame_bytes == 0 && blob.kind != BlobKind::Adapter {
            let is_code = |address| self.contains(address);
            let read = || stub_names::read(&self.process, self.stub_statics, &is_code);
            let mut all = cached(&self.stub_names, read)?.iter();
            named = all.find(|(code, _)| code.contains(&pc));
        }
        Ok(match named {
            Some((code, name)) => (code.start, name.clone()),
            None => (blob.code.start, blob.name.clone()),
        })
    }

    /// What `pc` stands for. `interrupted` says that it is no return address, so no record is exactly of it.
    #[inline]
    pub fn site(&self, pc: Address, interrupted: bool) -> Result<&Site> {
        self.lookups.set(self.lookups.get() + 1);
        match self.sites.get(&(pc, interrupted)) {
            Some(site) => Ok(site),
            None => {
                let site = self.decode(pc, interrupted).reading("the code", pc)?;
                Ok(self.sites.insert((pc, interrupted), Box::new(site)))
            }
        }
    }

    /// What an interpreted frame with this method and bytecode pointer stands for.
    #[inline]
    pub fn bytecode(&self, method: Address, bcp: Address, approximate: bool) -> Result<&Site> {
        self.lookups.set(self.lookups.get() + 1);
        let key = (method, bcp, approximate);
        match self.bytecodes.get(&key) {
            Some(site) => Ok(site),
            None => Ok(self.bytecodes.insert(
                key,
                Box::new(self.decode_bytecode(method, bcp, approximate)?),
            )),
        }
    }

    #[cold]
    fn decode_bytecode(&self, address: Address, bcp: Address, approximate: bool) -> Result<Site> {
        self.misses.set(self.misses.get() + 1);
        let method = self.methods.get(address)?;
        let bci = if method.is_native {
            0
        } else if method.bytecodes.contains(&bcp) {
            (bcp - method.bytecodes.start) as u32
        } else {
            return Err(Error::corrupt(
                "the method",
                address,
                format!("its frame is at {bcp}, outside its bytecodes"),
            ));
        };
        Ok(Site {
            kind: SiteKind::Interpreted,
            frame_bytes: 0,
            frames: [self
                .methods
                .frame(&method, bci, FrameKind::Interpreted, approximate)]
            .into(),
            scopes: [Scope {
                method,
                bci,
                values: None,
            }]
            .into(),
            exact: !approximate,
            blob: None,
        })
    }

    #[cold]
    fn decode(&self, pc: Address, interrupted: bool) -> Result<Site> {
        self.misses.set(self.misses.get() + 1);
        let blob = self.blob(pc)?;
        let stub = |kind, name: &str| Site {
            kind,
            frame_bytes: blob.frame_bytes,
            frames: [self.methods.stacks.intern_stub(name)].into(),
            scopes: Box::default(),
            exact: !interrupted,
            blob: Some(blob.clone()),
        };
        let Some(nmethod) = &blob.nmethod else {
            return Ok(match blob.kind {
                _ if pc == self.call_stub_return => stub(SiteKind::CallStub, "call_stub"),
                _ if self.interpreter.contains(&pc) => stub(SiteKind::Interpreter, &blob.name),
                BlobKind::Upcall { .. } => stub(SiteKind::Upcall, &blob.name),
                BlobKind::ContinuationStubs => stub(SiteKind::Thaw, "Continuation.enterSpecial"),
                _ => stub(SiteKind::Stub, &self.stub_at(&blob, pc)?.1),
            });
        };
        if !interrupted && nmethod.deopt_handlers.contains(&Some(pc)) {
            return Ok(stub(SiteKind::Deoptimized, "deoptimization handler"));
        }
        let method = self.methods.get(nmethod.method)?;
        if method.role == Role::EnterSpecial {
            return Ok(stub(SiteKind::EnterSpecial, "Continuation.enterSpecial"));
        }
        // Code before the frame is built belongs to no inlined method.
        let record = match method.is_native || pc < blob.frame_complete {
            true => None,
            false => nmethod.record_near(self.process.memory(), pc)?,
        };
        let exact =
            !interrupted && (method.is_native || record.is_some_and(|record| record.pc == pc));
        let mut scopes = Vec::new();
        let mut next = record.map_or(0, |record| record.scope);
        while next != 0 {
            if scopes.len() == limits::NESTING {
                return Err(Error::corrupt(
                    "the code",
                    pc,
                    "its inlined methods form a cycle",
                ));
            }
            let scope = nmethod.scope(
                self.process.memory(),
                self.methods.encoding,
                next,
                record.map_or(0, |r| r.objects),
            )?;
            next = scope.caller;
            let method = self.methods.get(scope.method)?;
            scopes.push(Scope {
                method,
                bci: scope.bci,
                values: exact.then_some(scope.values),
            });
        }
        if scopes.is_empty() {
            scopes.push(Scope {
                method,
                bci: 0,
                values: None,
            });
        }
        let frame = |(index, scope): (usize, &Scope)| {
            let kind = if index + 1 == scopes.len() {
                FrameKind::Compiled
            } else {
                FrameKind::Inlined
            };
            self.methods.frame(&scope.method, scope.bci, kind, !exact)
        };
        Ok(Site {
            kind: SiteKind::Compiled,
            frame_bytes: blob.frame_bytes,
            frames: scopes.iter().enumerate().map(frame).collect(),
            scopes: scopes.into(),
            exact,
            blob: Some(blob.clone()),
        })
    }

    /// For `--stats`.
    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("code lookups", self.lookups.get()),
            ("code misses", self.misses.get()),
        ]
    }
}
