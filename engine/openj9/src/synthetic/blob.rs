//! A synthetic DDR blob with every member that the back end asks for, at offsets that no real VM has.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::blob::{Catalogue, HEADER};
use crate::layout::Layout;

/// The constants that are numbers or masks. Each of the others gets a bit.
const NUMBERS: [(&str, u64); 31] = [
    ("J9SF_FRAME_TYPE_END_OF_STACK", 0),
    ("J9SF_FRAME_TYPE_GENERIC_SPECIAL", 1),
    ("J9SF_FRAME_TYPE_METHOD", 2),
    ("J9SF_FRAME_TYPE_NATIVE_METHOD", 3),
    ("J9SF_FRAME_TYPE_JNI_NATIVE_METHOD", 4),
    ("J9SF_FRAME_TYPE_JIT_JNI_CALLOUT", 5),
    ("J9SF_FRAME_TYPE_JIT_RESOLVE", 6),
    ("J9SF_MAX_SPECIAL_FRAME_TYPE", 16),
    ("J9SF_A0_INVISIBLE_TAG", 2),
    ("J9SW_JIT_RETURN_TABLE_SIZE", 1),
    ("J9_STARTPC_STATUS", 0xf),
    ("J9AccClassDepthMask", 0xff),
    ("J9AccClassDying", 0x100),
    ("J9AccClassHotSwappedOut", 0x200),
    ("J9_REQUIRED_CLASS_ALIGNMENT", 0x100),
    ("J9_GC_OBJ_HEAP_HOLE", 1),
    ("J9_GC_OBJ_HEAP_HOLE_MASK", 3),
    ("J9_GC_SINGLE_SLOT_HOLE", 3),
    ("J9_GC_MINIMUM_OBJECT_SIZE", 16),
    ("OBJECT_HEADER_HAS_BEEN_MOVED_IN_CLASS", 8),
    ("OBJECT_HEADER_HAS_BEEN_HASHED_IN_CLASS", 2),
    ("OMR_FORWARDED_TAG", 4),
    ("disable_continuation_list", 0),
    ("OBJECT_HEADER_LOCK_INFLATED", 1),
    ("OBJECT_HEADER_LOCK_RESERVED", 4),
    ("OBJECT_HEADER_LOCK_LEARNING", 8),
    ("OBJECT_HEADER_LOCK_RECURSION_MASK", 0xf0),
    ("OBJECT_HEADER_LOCK_BITS_MASK", 0xff),
    ("J9_GC_CONTINUATION_STATE_CARRIERID_MASK", !0xff),
    ("J9VMSTATE_MAJOR", 0xffff_0000),
    ("J9VMSTATE_GC", 0x2_0000),
];

/// A structure's members with their offsets, and where the last ends.
type Structure = (Vec<(String, u64)>, u64);

/// Invents an answer to each question, and remembers it.
#[derive(Default)]
struct Inventor {
    /// Unused bytes at the start of each structure that has no fixed shape.
    shift: u64,
    structures: RefCell<BTreeMap<String, Structure>>,
    constants: RefCell<Vec<(String, u64)>>,
}

impl Inventor {
    fn first_offset(&self, structure: &str) -> u64 {
        match structure {
            "J9SFStackFrame" | "J9ROMNameAndSignature" => 0,
            // Each of these overlays another structure.
            "J9ArrayClass" | "J9JITHashTable" => 256 + self.shift,
            "J9RAS" => 32 + self.shift,
            _ => 8 + self.shift,
        }
    }

    fn add(&self, structure: &str, field: Option<&str>) -> Option<u64> {
        let mut structures = self.structures.borrow_mut();
        let (fields, end) = structures
            .entry(structure.to_owned())
            .or_insert_with(|| (Vec::new(), self.first_offset(structure)));
        let offset = *end;
        if let Some(field) = field {
            fields.push((field.to_owned(), offset));
            *end += match field {
                "name" | "signature" if structure == "J9ROMNameAndSignature" => 4,
                "jitGPRs" | "jit_rbx" | "i2jState" | "debugEventData1" => 128,
                _ if field.ends_with("llocateThreadLocalHeap") => 128,
                _ => 8,
            };
        }
        Some(offset)
    }
}

impl Catalogue for Inventor {
    fn size(&self, structure: &str) -> Option<u64> {
        self.add(structure, None)
    }

    fn offset(&self, structure: &str, field: &str) -> Option<u64> {
        self.add(structure, Some(field))
    }

    fn constant(&self, name: &str) -> Option<u64> {
        let mut constants = self.constants.borrow_mut();
        let number = NUMBERS.iter().find(|(known, _)| *known == name);
        let value = number.map_or(1 << (constants.len() % 32), |&(_, value)| value);
        constants.push((name.to_owned(), value));
        Some(value)
    }
}

/// The bytes that follow a frame header's named members: the caller's registers, or its stack pointer.
fn tail(structure: &str) -> u64 {
    match structure {
        "J9SFSpecialFrame" | "J9SFMethodFrame" | "J9SFJNICallInFrame" => 24,
        "J9SFJITResolveFrame" | "J9SFJ2IFrame" => 8,
        _ => 0,
    }
}

/// A blob. Those of different `shift`s, which are multiples of 8, are as the blobs of different builds.
pub fn blob(shift: u64) -> Vec<u8> {
    let inventor = Inventor {
        shift,
        ..Inventor::default()
    };
    Layout::resolve(&inventor).expect("every question gets an answer");
    let mut structures = inventor.structures.take();
    let mut scopes = BTreeMap::<String, Vec<_>>::new();
    for (name, value) in inventor.constants.take() {
        let (scope, name) = name.split_once('.').unwrap_or(("J9Consts", &name));
        structures.entry(scope.to_owned()).or_default();
        let constants = scopes.entry(scope.to_owned()).or_default();
        constants.push((name.to_owned(), value));
    }

    let (mut words, mut strings) = (Vec::new(), Vec::new());
    let mut string = |text: &str| {
        let offset = strings.len() as u32;
        strings.extend((text.len() as u16).to_le_bytes());
        strings.extend(text.bytes());
        offset
    };
    for (name, (fields, end)) in &structures {
        let constants = scopes.remove(name).unwrap_or_default();
        words.extend([string(name), u32::MAX, (end + tail(name)) as u32]);
        words.extend([fields.len() as u32, constants.len() as u32]);
        for (field, offset) in fields {
            words.extend([string(field), string("UDATA"), *offset as u32]);
        }
        for (constant, value) in constants {
            words.extend([string(&constant), value as u32, (value >> 32) as u32]);
        }
    }
    let header: [u32; HEADER / 4] = [
        1,
        u32::from_le_bytes([1, 8, 1, 0]),
        4 * words.len() as u32,
        strings.len() as u32,
        structures.len() as u32,
    ];
    let words = header.into_iter().chain(words);
    words.flat_map(u32::to_le_bytes).chain(strings).collect()
}
