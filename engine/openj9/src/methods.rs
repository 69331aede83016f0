//! Methods, and the interned frames that stand for places in them.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_model::{
    Class, Context, Error, Frame, FrameId, FrameKind, Method, MethodId, Result, Stacks,
};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::debug_info::DebugInfo;
use crate::image::Image;

/// A `J9Method`, with what its read-only part says.
pub struct J9Method {
    pub id: MethodId,
    pub class: Class,
    /// Its `J9ConstantPool`.
    pub pool: Address,
    /// The bytecodes that run. With a breakpoint set they are a copy.
    pub running: Range<Address>,
    pub rom: RomMethod,
    /// Stack traces leave it out.
    pub hidden: bool,
}

/// A `J9ROMMethod`: a header, the bytecodes, then the optional parts that its modifiers announce.
pub struct RomMethod {
    pub modifiers: u64,
    /// Slots that its local variables take, arguments included.
    pub locals: u64,
    pub bytecodes: Range<Address>,
    /// The exception handlers and their number.
    pub handlers: (Address, u64),
    pub debug_info: Option<DebugInfo>,
    /// Where the parts after the debug information begin.
    rest: Address,
}

impl RomMethod {
    fn read(image: &Image, rom: Address) -> Result<Self> {
        let (layout, header, flags) = (
            &image.layout,
            &image.layout.rom_method,
            &image.layout.methods,
        );
        let modifiers = image.u32(rom + header.modifiers)?;
        let has = |flag| modifiers & flag != 0;
        let start = rom + header.size;
        let length = image.u16(rom + header.size_low)? | image.u8(rom + header.size_high)? << 16;
        let mut at = start + length.next_multiple_of(4);

        let extended = if has(flags.extended) {
            image.u32(at)?
        } else {
            0
        };
        at += 4 * (u64::from(has(flags.extended)) + u64::from(has(flags.generic)));
        let mut handlers = (Address::NULL, 0);
        if has(flags.exceptions) {
            handlers = (
                at + layout.exceptions.size,
                image.u16(at + layout.exceptions.catches)?,
            );
            at = handlers.0
                + handlers.1 * layout.handler.size
                + 4 * image.u16(at + layout.exceptions.throws)?;
        }
        let annotations = [
            flags.annotations,
            flags.parameter_annotations,
            flags.default_annotation,
        ]
        .map(has);
        let type_annotations =
            [flags.type_annotations, flags.code_annotations].map(|flag| extended & flag != 0);
        for _ in annotations
            .into_iter()
            .chain(type_annotations)
            .filter(|&present| present)
        {
            at = image.after_annotations(at)?;
        }
        // The debug information is here, and begins with its size tagged; or it is elsewhere, and this points to it.
        let (debug_info, rest) = match has(flags.debug_info).then(|| image.u32(at)).transpose()? {
            None => (None, at),
            Some(size) if size & 1 != 0 => (Some(at), at + (size - 1)),
            Some(_) => (image.relative(at)?.non_null(), at + 4),
        };
        let arguments = image.u8(rom + header.arguments)?;
        Ok(Self {
            modifiers,
            locals: arguments + image.u16(rom + header.temps)?,
            bytecodes: start..start + length,
            handlers,
            debug_info: debug_info.map(DebugInfo),
            rest,
        })
    }

    /// The next method of the class.
    fn next(&self, image: &Image) -> Result<Address> {
        let (flags, mut at) = (&image.layout.methods, self.rest);
        if self.modifiers & flags.stack_map != 0 {
            at = at + image.u32(at)?;
        }
        if self.modifiers & flags.parameters != 0 {
            at = at + (1 + image.u8(at)? * image.layout.parameter.size).next_multiple_of(4);
        }
        Ok(at)
    }
}

/// The methods that walks have met.
pub struct Methods {
    pub image: Rc<Image>,
    pub stacks: Rc<Stacks>,
    /// `-XX:+ShowHiddenFrames`.
    show_hidden: bool,
    known: RefCell<FxHashMap<Address, Rc<J9Method>>>,
}

impl Methods {
    pub fn new(image: Rc<Image>) -> Result<Self> {
        let show_hidden = image.u32(image.vm + image.layout.vm.runtime_flags)?
            & image.layout.options.show_hidden
            != 0;
        Ok(Self {
            image,
            stacks: Rc::default(),
            show_hidden,
            known: RefCell::default(),
        })
    }

    /// How many have been read.
    pub fn count(&self) -> u64 {
        self.known.borrow().len() as u64
    }

    /// The method at `address`.
    pub fn get(&self, address: Address) -> Result<Rc<J9Method>> {
        if let Some(method) = self.known.borrow().get(&address) {
            return Ok(method.clone());
        }
        let method = Rc::new(self.read(address).reading("the method", address)?);
        self.known.borrow_mut().insert(address, method.clone());
        Ok(method)
    }

    fn read(&self, address: Address) -> Result<J9Method> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let pool = Address(image.word(address + layout.method.pool)? & !layout.code.pool_tags);
        let class = image.class_at(image.pointer(pool + layout.pool.class)?)?;
        let rom_class = image.rom_class(class)?;
        let running = image.pointer(address + layout.method.bytecodes)?;
        let header = self.original(address, class, running - layout.rom_method.size)?;
        let rom = RomMethod::read(image, header)?;
        let method = Method {
            class: image.class_name(rom_class)?,
            name: image.relative_text(header + layout.names.name)?,
            descriptor: image.relative_text(header + layout.names.signature)?,
            file: image.source_file(rom_class)?,
            holder: Some(class),
        };
        self.map_source(&method);
        let id = self.stacks.intern_method(method);
        let hidden = !self.show_hidden
            && (rom.modifiers & layout.methods.hidden != 0 || image.is_hidden(rom_class)?);
        let running = running..running + (rom.bytecodes.end - rom.bytecodes.start);
        Ok(J9Method {
            id,
            class,
            pool,
            running,
            rom,
            hidden,
        })
    }

    /// A method with a breakpoint runs from a copy outside its class, whose relative pointers lead nowhere.
    fn original(&self, address: Address, class: Class, header: Address) -> Result<Address> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let rom_class = image.rom_class(class)?;
        if header - rom_class < image.u32(rom_class + layout.rom_class.size)? {
            return Ok(header);
        }
        let distance = address - image.pointer(class.address() + layout.class.methods)?;
        let index = distance.checked_div(layout.method.size).unwrap_or(u64::MAX);
        if index >= image.u16(rom_class + layout.rom_class.method_count)? {
            return Err(Error::corrupt(
                "the method",
                address,
                "its class has no such method",
            ));
        }
        let first = image.relative(rom_class + layout.rom_class.methods)?;
        (0..index).try_fold(first, |at, _| RomMethod::read(image, at)?.next(image))
    }

    /// The frame of `method` at `bci`, run as `kind` unless it is native.
    pub fn frame(&self, method: &J9Method, bci: Option<u32>, kind: FrameKind) -> Result<FrameId> {
        let length = method.running.end - method.running.start;
        let (kind, line) = match (method.rom.debug_info, bci) {
            _ if self.is_native(method) => (FrameKind::NativeMethod, Frame::NATIVE_LINE),
            (Some(info), Some(bci)) if u64::from(bci) < length => (
                kind,
                info.line(&self.image, bci)
                    .reading("the line table", info.0)?,
            ),
            _ => (kind, Frame::NO_LINE),
        };
        Ok(self.stacks.intern_frame(Frame {
            method: method.id,
            line,
            kind,
            hidden: method.hidden,
            approximate: false,
        }))
    }

    pub fn is_native(&self, method: &J9Method) -> bool {
        method.rom.modifiers & self.image.layout.methods.native != 0
    }

    /// Whether an interpreted frame has one more slot than locals: for the object that a synchronized method locks,
    /// or for a copy of the receiver in a constructor of `Object` that does any work.
    pub fn has_extra_slot(&self, method: &J9Method) -> bool {
        let (flags, modifiers) = (&self.image.layout.methods, method.rom.modifiers);
        modifiers & flags.synchronized != 0
            || modifiers & (flags.object_constructor | flags.empty) == flags.object_constructor
    }
}
