//! The code heaps, and the blobs in them.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Error, Result};
use jweft_target::{Address, Memory};
use rustc_hash::FxHashMap;

use super::nmethod::{Nmethod, NmethodLayout};
use super::place::Place;
use crate::constants::{FREE_SEGMENT, WORD};
use crate::tables::{Field, Tables, text};

/// A VM has one code heap or three; a few more are planned.
const MAX_HEAPS: u64 = 16;
/// Hops through the segment map. Each goes back up to 254 segments, fewer in a block that was merged from others.
const MAX_HOPS: usize = 100_000;

/// The kinds of blob that a walk treats specially. They are told by their names, unless the tables have a surer sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlobKind {
    /// Its frame has a `JavaFrameAnchor` at this offset from the stack pointer.
    Upcall {
        anchor: u64,
    },
    Downcall,
    ContinuationStubs,
    /// Moves arguments between the interpreter's convention and compiled code's.
    Adapter,
    Other,
}

/// A `CodeBlob`.
pub struct Blob {
    pub address: Address,
    pub name: Rc<str>,
    pub kind: BlobKind,
    pub code: Range<Address>,
    /// Zero for code that has no frame of a fixed size.
    pub frame_bytes: u64,
    /// Where the prologue ends.
    pub frame_complete: Address,
    pub oop_maps: Address,
    pub nmethod: Option<Nmethod>,
}

struct CodeHeap {
    committed: Range<Address>,
    segment_map: Address,
    segment_shift: u32,
}

/// `CodeBlob::_kind`, which newer tables have. It is surer than a name: adapters that come from an ahead-of-time
/// cache are named after their signatures.
struct ListedKinds {
    field: Field,
    nmethod: i64,
    adapter: i64,
    upcall: i64,
}

impl ListedKinds {
    fn new(tables: &Tables) -> Option<Self> {
        let kind = |name| tables.find_constant(&format!("CodeBlobKind::{name}"));
        Some(Self {
            field: Field::unlisted(tables.find_field("CodeBlob::_kind")?.offset, 1),
            nmethod: kind("Nmethod")?,
            adapter: kind("Adapter")?,
            upcall: kind("Upcall")?,
        })
    }
}

pub struct Blobs {
    heaps: Vec<CodeHeap>,
    block_size: u64,
    block_used: Field,
    name: Field,
    size: Field,
    header_size: Field,
    code_begin: Place,
    frame_words: Field,
    frame_complete: Field,
    oop_maps: Field,
    upcall_frame_data: Option<Field>,
    kinds: Option<ListedKinds>,
    /// Listed from JDK 27 on, where stubs that come from an ahead-of-time cache lie in a blob of another name.
    return_barrier: Option<Address>,
    nmethod: NmethodLayout,
    known: RefCell<FxHashMap<Address, Rc<Blob>>>,
}

fn code_heaps(memory: &Memory, tables: &Tables) -> Result<Vec<CodeHeap>> {
    let addresses = match tables.find_global("CodeCache::_heaps") {
        None => vec![memory.pointer(tables.global("CodeCache::_heap")?)?],
        Some(global) => {
            let array = memory.pointer(global)?;
            let length =
                tables.any_field(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
            let data = tables
                .field("GrowableArray<int>::_data")?
                .pointer(memory, array)?;
            (0..length.unsigned(memory, array)?.min(MAX_HEAPS))
                .map(|index| memory.pointer(data + index * WORD))
                .collect::<std::result::Result<_, _>>()?
        }
    };
    let (low, high) = (
        tables.field("VirtualSpace::_low")?,
        // The cache of a JVM that runs may grow.
        tables.field(match memory.is_running() {
            true => "VirtualSpace::_high_boundary",
            false => "VirtualSpace::_high",
        })?,
    );
    let read = |heap| {
        let space = tables.field("CodeHeap::_memory")?.at(heap);
        Ok(CodeHeap {
            committed: low.pointer(memory, space)?..high.pointer(memory, space)?,
            segment_map: low.pointer(memory, tables.field("CodeHeap::_segmap")?.at(heap))?,
            segment_shift: tables
                .field("CodeHeap::_log2_segment_size")?
                .unsigned(memory, heap)? as u32
                % 32,
        })
    };
    addresses.into_iter().map(read).collect()
}

impl Blobs {
    pub fn new(memory: &Memory, tables: &Tables) -> Result<Self> {
        Ok(Self {
            heaps: code_heaps(memory, tables)?,
            block_size: tables.size("HeapBlock")?,
            block_used: tables.field("HeapBlock::Header::_used")?,
            name: tables.field("CodeBlob::_name")?,
            size: tables.field("CodeBlob::_size")?,
            header_size: tables.field("CodeBlob::_header_size")?,
            code_begin: Place::find(tables, "CodeBlob::_code_begin", &["CodeBlob::_code_offset"])?,
            frame_words: tables.field("CodeBlob::_frame_size")?,
            frame_complete: tables.field("CodeBlob::_frame_complete_offset")?,
            oop_maps: tables.field("CodeBlob::_oop_maps")?,
            upcall_frame_data: tables.find_field("UpcallStub::_frame_data_offset"),
            kinds: ListedKinds::new(tables),
            return_barrier: tables
                .find_global("StubRoutines::_cont_returnBarrier")
                .map(|global| memory.pointer(global))
                .transpose()?,
            nmethod: NmethodLayout::new(memory, tables)?,
            known: RefCell::default(),
        })
    }

    pub fn contains(&self, pc: Address) -> bool {
        self.heaps.iter().any(|heap| heap.committed.contains(&pc))
    }

    pub fn find(&self, memory: &Memory, pc: Address) -> Result<Rc<Blob>> {
        let no_code = |detail| Error::corrupt("the code", pc, detail);
        let heap = self.heaps.iter().find(|heap| heap.committed.contains(&pc));
        let heap = heap.ok_or_else(|| no_code("it is outside the JVM's code cache"))?;
        // Each byte of the map says how many segments to go back towards the start of the block.
        let mut segment = (pc - heap.committed.start) >> heap.segment_shift;
        for _ in 0..MAX_HOPS {
            match memory.u8(heap.segment_map + segment)? {
                0 => break,
                back if back != FREE_SEGMENT && u64::from(back) <= segment => {
                    segment -= u64::from(back)
                }
                _ => return Err(no_code("that part of the code cache is free")),
            }
        }
        let block = heap.committed.start + (segment << heap.segment_shift);
        if self.block_used.unsigned(memory, block)? == 0 {
            return Err(no_code("the code there has been freed"));
        }
        let address = block + self.block_size;
        let known = self.known.borrow().get(&address).cloned();
        let blob = known.map_or_else(|| self.read(memory, address).map(Rc::new), Ok)?;
        self.known.borrow_mut().insert(address, blob.clone());
        if (address..blob.code.end).contains(&pc) {
            Ok(blob)
        } else {
            Err(no_code("it is between two pieces of code"))
        }
    }

    fn read(&self, memory: &Memory, address: Address) -> Result<Blob> {
        let name = text(memory, self.name.at(address))?.unwrap_or_default();
        let start = self.code_begin.read(memory, address)?;
        let code = start..address + self.size.unsigned(memory, address)?;
        let holds_return_barrier = self.return_barrier.map_or_else(
            || name.starts_with("StubRoutines") && name.contains("continuation"),
            |barrier| code.contains(&barrier),
        );
        let (is_nmethod, is_adapter, is_upcall) = match &self.kinds {
            Some(kinds) => {
                let kind = kinds.field.signed(memory, address)?;
                (
                    kind == kinds.nmethod,
                    kind == kinds.adapter,
                    kind == kinds.upcall,
                )
            }
            None => (
                matches!(&*name, "nmethod" | "native nmethod"),
                name.ends_with("adapters"),
                name.starts_with("upcall_stub"),
            ),
        };
        let kind = if is_upcall {
            // Where the tables leave it out, the offset is the header's last member.
            let last = Field::unlisted(
                self.header_size
                    .unsigned(memory, address)?
                    .wrapping_sub(WORD),
                4,
            );
            let field = self
                .upcall_frame_data
                .map_or(last, |field| Field::unlisted(field.offset, 4));
            BlobKind::Upcall {
                anchor: field.unsigned(memory, address)?,
            }
        } else if name.starts_with("nep_invoker") {
            BlobKind::Downcall
        } else if holds_return_barrier {
            BlobKind::ContinuationStubs
        } else if is_adapter {
            BlobKind::Adapter
        } else {
            BlobKind::Other
        };
        Ok(Blob {
            nmethod: is_nmethod
                .then(|| self.nmethod.read(memory, address, start))
                .transpose()?,
            address,
            name: name.into(),
            kind,
            code,
            frame_bytes: self.frame_words.signed(memory, address)?.max(0) as u64 * WORD,
            frame_complete: start.offset(self.frame_complete.signed(memory, address)?),
            oop_maps: self.oop_maps.pointer(memory, address)?,
        })
    }
}
