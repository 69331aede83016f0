//! `Method` and `ConstMethod`: names, bytecodes and the tables that follow them.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_model::{
    Class, Context, Error, Frame, FrameId, FrameKind, Heap, Method, MethodId, Result, Stacks,
};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::class_attributes::SourceMapLayout;
use crate::constants::{
    ACC_NATIVE, ACC_STATIC, ACC_SYNCHRONIZED, CONTINUATION, METHOD_IS_HIDDEN, WORD,
};
use crate::heap::JavaHeap;
use crate::opcode::BREAKPOINT;
use crate::opcode::MONITORENTER;
use crate::stream::{Encoding, Stream};
use crate::tables::{Deferred, Field, Tables};

/// What a method means to a stack walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// `Continuation.enterSpecial`, between a carrier's frames and a continuation's.
    EnterSpecial,
    /// `Continuation.enter`, a continuation's outermost frame.
    Enter,
    /// `Continuation.yield0`, the innermost frame of a continuation that yielded.
    Yield,
    /// `Continuation.doYield`, which freezes the frames beneath it.
    Freeze,
    ClassInitializer,
}

/// One `Method`.
pub struct MethodInfo {
    pub id: MethodId,
    pub role: Role,
    pub is_native: bool,
    pub is_static: bool,
    pub bytecodes: Range<Address>,
    pub max_locals: u32,
    /// The local variable slots that its receiver and arguments take.
    pub parameter_slots: u32,
    pub hidden: bool,
    pub constants: Address,
    /// The end of the `ConstMethod`, from which the optional tables are laid out backwards.
    end: Address,
    flags: u64,
    /// (bci, line), in the class file's order.
    lines: Vec<(u32, i32)>,
}

impl MethodInfo {
    /// The line of the first bytecode that has one.
    pub fn first_line(&self) -> i32 {
        self.line(self.lines.iter().map(|it| it.0).min().unwrap_or(0))
    }

    pub fn line(&self, bci: u32) -> i32 {
        if self.is_native {
            return Frame::NATIVE_LINE;
        }
        // Of several entries for one bci, the VM reports the first on an exact hit and otherwise the last.
        let exact = self.lines.iter().find(|entry| entry.0 == bci);
        let before = || {
            self.lines
                .iter()
                .filter(|entry| entry.0 < bci)
                .max_by_key(|entry| entry.0)
        };
        exact
            .or_else(before)
            .map_or(Frame::NO_LINE, |entry| entry.1)
    }
}

/// An entry of a local variable table.
pub struct Variable {
    pub slot: u32,
    pub name: Rc<str>,
    pub descriptor: Rc<str>,
}

/// An entry of an exception table.
pub struct Handler {
    pub covers: Range<u32>,
    pub bci: u32,
}

/// The optional tables at the end of a `ConstMethod`, from the last to the first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trailer {
    Parameters,
    CheckedExceptions,
    Handlers,
    Variables,
}

/// The flags that say what lies at the end of a `ConstMethod`.
struct TrailerLayout {
    has_generic_signature: u64,
    has_annotations: u64,
    /// Each with its flag and the size of an entry.
    tables: [(Trailer, u64, u64); 4],
}

struct Layout {
    const_method: Field,
    access_flags: Field,
    code: Field,
    constants: Field,
    words: Field,
    flags: Field,
    code_size: Field,
    number: Deferred<Field>,
    name: Field,
    signature: Field,
    max_locals: Field,
    parameter_slots: Field,
    const_method_size: u64,
    pool_holder: Field,
    pool_length: Field,
    pool_size: u64,
    /// In the constant pool where a redefined class can keep its own, else in the class.
    pool_source_file: Option<Field>,
    class_source_file: Option<Field>,
    class_methods: Field,
    has_lines: u64,
    trailers: Deferred<TrailerLayout>,
    /// Zero before continuations, when `getStackTrace()` hid nothing of another thread.
    is_hidden: u64,
}

impl Layout {
    fn new(tables: &Tables) -> Result<Self> {
        let flag = |name: &str| {
            let names = [
                &*format!("ConstMethodFlags::_misc_has_{name}"),
                &*format!("ConstMethod::_has_{name}"),
            ];
            tables.any_constant(&names).map(|bit| bit as u64)
        };
        let trailer =
            |trailer, name, element| Ok::<_, Error>((trailer, flag(name)?, tables.size(element)?));
        let modern_flags = tables.find_field("ConstMethod::_flags._flags");
        Ok(Self {
            const_method: tables.field("Method::_constMethod")?,
            access_flags: tables.field("Method::_access_flags")?,
            code: tables.field("Method::_code")?,
            constants: tables.field("ConstMethod::_constants")?,
            words: tables.field("ConstMethod::_constMethod_size")?,
            flags: modern_flags.map_or_else(|| tables.field("ConstMethod::_flags"), Ok)?,
            code_size: tables.field("ConstMethod::_code_size")?,
            number: Deferred::new(|| tables.field("ConstMethod::_method_idnum")),
            name: tables.field("ConstMethod::_name_index")?,
            signature: tables.field("ConstMethod::_signature_index")?,
            max_locals: tables.field("ConstMethod::_max_locals")?,
            parameter_slots: tables.field("ConstMethod::_size_of_parameters")?,
            const_method_size: tables.size("ConstMethod")?,
            pool_holder: tables.field("ConstantPool::_pool_holder")?,
            pool_length: tables.field("ConstantPool::_length")?,
            pool_size: tables.size("ConstantPool")?,
            pool_source_file: tables.find_field("ConstantPool::_source_file_name_index"),
            class_source_file: tables.find_field("InstanceKlass::_source_file_name_index"),
            class_methods: tables.field("InstanceKlass::_methods")?,
            has_lines: flag("linenumber_table")?,
            trailers: Deferred::new(|| {
                Ok(TrailerLayout {
                    has_generic_signature: flag("generic_signature")?,
                    has_annotations: flag("method_annotations")?
                        | flag("parameter_annotations")?
                        | flag("type_annotations")?
                        | flag("default_annotations")?,
                    tables: [
                        trailer(
                            Trailer::Parameters,
                            "method_parameters",
                            "MethodParametersElement",
                        )?,
                        trailer(
                            Trailer::CheckedExceptions,
                            "checked_exceptions",
                            "CheckedExceptionElement",
                        )?,
                        trailer(
                            Trailer::Handlers,
                            "exception_table",
                            "ExceptionTableElement",
                        )?,
                        trailer(
                            Trailer::Variables,
                            "localvariable_table",
                            "LocalVariableTableElement",
                        )?,
                    ],
                })
            }),
            is_hidden: modern_flags.map_or(0, |_| METHOD_IS_HIDDEN),
        })
    }
}

/// Reads methods, each once.
pub struct Methods {
    pub heap: Rc<JavaHeap>,
    pub stacks: Rc<Stacks>,
    pub encoding: Encoding,
    pub source_map: Deferred<SourceMapLayout>,
    layout: Layout,
    known: RefCell<FxHashMap<Address, Rc<MethodInfo>>>,
}

impl Methods {
    pub fn new(heap: Rc<JavaHeap>, tables: &Tables, stacks: Rc<Stacks>) -> Result<Self> {
        let encoding = Encoding::of(heap.memory(), tables)?;
        Ok(Self {
            heap,
            stacks,
            encoding,
            source_map: SourceMapLayout::new(tables),
            layout: Layout::new(tables)?,
            known: RefCell::default(),
        })
    }

    /// The `Method` at `address`.
    pub fn get(&self, address: Address) -> Result<Rc<MethodInfo>> {
        if let Some(known) = self.known.borrow().get(&address) {
            return Ok(known.clone());
        }
        let info = Rc::new(self.read(address).reading("the method", address)?);
        self.known.borrow_mut().insert(address, info.clone());
        Ok(info)
    }

    fn read(&self, address: Address) -> Result<MethodInfo> {
        let (memory, layout) = (self.heap.memory(), &self.layout);
        let constant = layout.const_method.pointer(memory, address)?;
        let read = |field: Field| field.unsigned(memory, constant);
        let constants = layout.constants.pointer(memory, constant)?;
        let holder = Class::at(layout.pool_holder.pointer(memory, constants)?)
            .ok_or_else(|| Error::corrupt("the method", address, "it belongs to no class"))?;
        let file = match (layout.pool_source_file, layout.class_source_file) {
            (Some(field), _) => field.unsigned(memory, constants)?,
            (None, Some(field)) => field.unsigned(memory, holder.address())?,
            (None, None) => 0,
        };
        let method = Method {
            class: self.heap.class_name(holder)?,
            name: self.symbol(constants, read(layout.name)?)?,
            descriptor: self.symbol(constants, read(layout.signature)?)?,
            file: (file != 0)
                .then(|| self.symbol(constants, file))
                .transpose()?,
            holder: Some(holder),
        };
        if !method.descriptor.starts_with('(') {
            return Err(Error::corrupt(
                "the method",
                address,
                "its signature is not a method's",
            ));
        }
        let role = match (&*method.class, &*method.name) {
            (CONTINUATION, "enterSpecial") => Role::EnterSpecial,
            (CONTINUATION, "enter") => Role::Enter,
            (CONTINUATION, "yield0") => Role::Yield,
            (CONTINUATION, "doYield") => Role::Freeze,
            (_, "<clinit>") => Role::ClassInitializer,
            _ => Role::Plain,
        };
        let (flags, access) = (
            read(layout.flags)?,
            layout.access_flags.unsigned(memory, address)?,
        );
        let hidden = flags & layout.is_hidden != 0;
        if &*method.class == CONTINUATION
            && matches!((&*method.name, hidden), ("enter", false) | ("run", true))
        {
            self.heap.warnings().gap("this JVM marks hidden methods in a way that jweft doesn't know, so the wrong frames may be hidden; pass --hidden");
        }
        let start = constant + layout.const_method_size;
        let bytecodes = start..start + read(layout.code_size)?;
        let end = constant + read(layout.words)?.wrapping_mul(WORD);
        self.map_source(&method);
        let id = self.stacks.intern_method(method);
        let code = memory.bytes(start, (bytecodes.end - start) as usize);
        // A breakpoint may hide that opcode. An operand may have either value too, which costs only time.
        let may_enter = |code: Vec<u8>| code.contains(&MONITORENTER) || code.contains(&BREAKPOINT);
        if access & ACC_SYNCHRONIZED != 0 || code.map_or(true, may_enter) {
            self.stacks.mark_locking(id);
        }
        Ok(MethodInfo {
            lines: if flags & layout.has_lines == 0 {
                Vec::new()
            } else {
                Stream::new(self.heap.memory(), self.encoding, bytecodes.end, end).line_table()?
            },
            max_locals: read(layout.max_locals)? as u32,
            parameter_slots: read(layout.parameter_slots)? as u32,
            id,
            is_native: access & ACC_NATIVE != 0,
            is_static: access & ACC_STATIC != 0,
            role,
            bytecodes,
            hidden,
            constants,
            end,
            flags,
        })
    }

    /// One entry of a constant pool.
    pub fn constant(&self, constants: Address, index: u64) -> Result<u64> {
        let memory = self.heap.memory();
        if index >= self.layout.pool_length.unsigned(memory, constants)? {
            return Err(Error::corrupt(
                "the constant pool",
                constants,
                format!("it has no entry {index}"),
            ));
        }
        Ok(memory.u64(constants + self.layout.pool_size + index * WORD)?)
    }

    /// The text of such an entry.
    pub fn symbol(&self, constants: Address, index: u64) -> Result<Rc<str>> {
        // Old VMs keep a flag in the lowest bit.
        self.heap
            .symbol(Address(self.constant(constants, index)? & !1))
    }

    /// The interned frame of `method` at `bci`.
    pub fn frame(
        &self,
        method: &MethodInfo,
        bci: u32,
        kind: FrameKind,
        approximate: bool,
    ) -> FrameId {
        let glue = matches!(method.role, Role::EnterSpecial | Role::Freeze);
        let kind = match (glue, method.is_native) {
            (true, _) => FrameKind::Stub,
            (false, true) => FrameKind::NativeMethod,
            (false, false) => kind,
        };
        let approximate = approximate && !method.is_native;
        let hidden = method.hidden || glue;
        self.stacks.intern_frame(Frame {
            method: method.id,
            line: method.line(bci),
            kind,
            hidden,
            approximate,
        })
    }

    /// The addresses of the methods that a class declares.
    pub fn of_class(&self, class: Class) -> Result<Vec<Address>> {
        let memory = self.heap.memory();
        let array = self.layout.class_methods.pointer(memory, class.address())?;
        let indexes = 0..u64::from(memory.u32(array)?.min(u16::MAX.into()));
        indexes
            .map(|index| Ok(memory.pointer(array + (index + 1) * WORD)?))
            .collect()
    }

    /// The method that has this number in its class. A redefinition keeps the numbers.
    pub fn numbered(&self, class: Class, number: u64) -> Result<Option<Rc<MethodInfo>>> {
        let (memory, layout) = (self.heap.memory(), &self.layout);
        for address in self.of_class(class)? {
            let constant = layout.const_method.pointer(memory, address)?;
            if layout.number.get()?.unsigned(memory, constant)? == number {
                return self.get(address).map(Some);
            }
        }
        Ok(None)
    }

    /// A method's class, without reading the rest of it.
    pub fn holder(&self, address: Address) -> Result<Option<Class>> {
        let (memory, layout) = (self.heap.memory(), &self.layout);
        let constant = layout.const_method.pointer(memory, address)?;
        let constants = layout.constants.pointer(memory, constant)?;
        Ok(Class::at(layout.pool_holder.pointer(memory, constants)?))
    }

    /// A method's name, without reading the rest of it.
    pub fn name(&self, address: Address) -> Result<Rc<str>> {
        let (memory, layout) = (self.heap.memory(), &self.layout);
        let constant = layout.const_method.pointer(memory, address)?;
        self.symbol(
            layout.constants.pointer(memory, constant)?,
            layout.name.unsigned(memory, constant)?,
        )
    }

    /// The compiled code of the method of `class` that has `role`, if it has any.
    pub fn code_of(&self, class: Class, role: Role) -> Result<Option<Address>> {
        for address in self.of_class(class)? {
            if self.get(address)?.role == role {
                return Ok(self
                    .layout
                    .code
                    .pointer(self.heap.memory(), address)?
                    .non_null());
            }
        }
        Ok(None)
    }

    /// Fails if the tables at a method's end can't be read on this VM.
    pub fn check_trailer_layout(&self) -> Result<()> {
        self.layout.trailers.get().map(drop)
    }

    /// The entries of one of the tables at a method's end, each a row of `u16`.
    fn trailer(&self, method: &MethodInfo, wanted: Trailer) -> Result<Vec<Vec<u32>>> {
        let (memory, layout) = (self.heap.memory(), self.layout.trailers.get()?);
        let mut end =
            method.end - u64::from((method.flags & layout.has_annotations).count_ones()) * WORD;
        if method.flags & layout.has_generic_signature != 0 {
            end = end - 2;
        }
        for &(trailer, _, size) in layout
            .tables
            .iter()
            .filter(|(_, flag, _)| method.flags & flag != 0)
        {
            let bytes = u64::from(memory.u16(end - 2)?) * size;
            end = end - 2 - bytes;
            if end < method.bytecodes.end {
                return Err(Error::corrupt(
                    "the method's tables",
                    method.end,
                    "they overlap its bytecodes",
                ));
            }
            if trailer == wanted {
                let halves = |entry: &[u8]| {
                    entry
                        .chunks_exact(2)
                        .map(|h| u16::from_le_bytes([h[0], h[1]]).into())
                        .collect()
                };
                return Ok(memory
                    .bytes(end, bytes as usize)?
                    .chunks_exact(size.max(2) as usize)
                    .map(halves)
                    .collect());
            }
        }
        Ok(Vec::new())
    }

    /// The variables in scope at `bci`. A class compiled without `-g` has none.
    pub fn variables(&self, method: &MethodInfo, bci: u32) -> Result<Vec<Variable>> {
        let mut variables = Vec::new();
        for entry in self.trailer(method, Trailer::Variables)? {
            if let [start, length, name, descriptor, _, slot] = entry[..]
                && (start..start + length).contains(&bci)
            {
                let symbol = |index: u32| self.symbol(method.constants, index.into());
                variables.push(Variable {
                    slot,
                    name: symbol(name)?,
                    descriptor: symbol(descriptor)?,
                });
            }
        }
        Ok(variables)
    }

    /// The exception table.
    pub fn handlers(&self, method: &MethodInfo) -> Result<Vec<Handler>> {
        let entries = self.trailer(method, Trailer::Handlers)?;
        let handler = |entry: &Vec<u32>| match entry[..] {
            [start, end, bci, _] => Some(Handler {
                covers: start..end,
                bci,
            }),
            _ => None,
        };
        Ok(entries.iter().filter_map(handler).collect())
    }
}
