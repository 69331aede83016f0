//! Where frames keep their slots: the layouts from the tables, and the declarations that were read so far.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use jweft_model::{Kind, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::code::{Home, Quickened};
use crate::constants::SLOT_BYTES;
use crate::tables::{Deferred, Field, Tables};

pub struct SlotLayout {
    /// The size of a `BasicObjectLock`, and the field with its object.
    pub monitor: Deferred<(u64, Field)>,
    pub compiled: Deferred<CompiledLayout>,
    pub jni: Deferred<JniLayout>,
    pub quickened: OnceCell<Quickened>,
    /// By the address of a bytecode.
    pub declarations: RefCell<FxHashMap<Address, Rc<[Declared]>>>,
}

impl SlotLayout {
    pub fn new(tables: &Tables) -> Self {
        Self {
            monitor: Deferred::new(|| {
                let size = tables.size("BasicObjectLock")?.max(1);
                Ok((size, tables.field("BasicObjectLock::_obj")?))
            }),
            compiled: Deferred::new(|| CompiledLayout::new(tables)),
            jni: Deferred::new(|| JniLayout::new(tables)),
            quickened: OnceCell::new(),
            declarations: RefCell::default(),
        }
    }
}

/// A local variable's declaration, as far as it is known.
#[derive(Clone, Default)]
pub struct Declared {
    pub name: Option<Rc<str>>,
    pub type_name: Option<Rc<str>>,
    pub kind: Option<Kind>,
}

/// How a `Location` is packed.
pub struct CompiledLayout {
    pub type_mask: u32,
    pub in_register: u32,
    pub offset_shift: u32,
    pub invalid: u32,
    pub oop: u32,
    pub narrow_oop: u32,
    pub long: u32,
    pub double: u32,
    /// Came with the merging of allocations, in JDK 22 and in some vendors' older builds: each replaced object says
    /// whether a frame refers to it directly.
    pub objects_have_root_flag: bool,
    /// Came with value classes: each replaced object has a value that says whether it is null, or how an array is kept.
    pub objects_have_properties: bool,
}

impl CompiledLayout {
    pub fn new(tables: &Tables) -> Result<Self> {
        let constant = |name: &str| {
            tables
                .constant(&format!("Location::{name}"))
                .map(|value| value as u32)
        };
        Ok(Self {
            type_mask: constant("TYPE_MASK")?,
            in_register: constant("WHERE_MASK")?,
            offset_shift: constant("WHERE_SHIFT")? % 16 + 1,
            invalid: constant("invalid")?,
            oop: constant("oop")?,
            narrow_oop: constant("narrowoop")?,
            long: constant("lng")?,
            double: constant("dbl")?,
            objects_have_root_flag: tables.find_flag("ReduceAllocationMerges").is_some()
                || tables.is_at_least(22)?,
            objects_have_properties: tables.has_value_classes()?,
        })
    }

    pub fn home(&self, location: u32) -> Home {
        let number = location >> self.offset_shift;
        if location & self.in_register == 0 {
            Home::Stack(u64::from(number) * SLOT_BYTES)
        } else {
            Home::Register(number)
        }
    }
}

/// The blocks in which a thread keeps its JNI local references.
pub struct JniLayout {
    pub active: Field,
    pub handles: Field,
    pub top: Field,
    pub next: Field,
    pub capacity: u64,
}

impl JniLayout {
    pub fn new(tables: &Tables) -> Result<Self> {
        Ok(Self {
            active: tables.field("JavaThread::_active_handles")?,
            handles: tables.field("JNIHandleBlock::_handles")?,
            top: tables.field("JNIHandleBlock::_top")?,
            next: tables.field("JNIHandleBlock::_next")?,
            capacity: tables
                .constant("JNIHandleBlock::block_size_in_oops")?
                .clamp(1, 1024) as u64,
        })
    }
}
