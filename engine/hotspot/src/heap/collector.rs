//! Which collector runs, and which parts of its heap hold objects.

use std::ops::Range;

use jweft_model::{Context, Error, Heap, Result};
use jweft_target::{Address, Memory};

use super::JavaHeap;
use crate::tables::Tables;

/// Regions in one heap: 16 TiB of the smallest.
pub(super) const MAX_REGIONS: u64 = 1 << 24;

/// A stretch of the heap that is in use, and starts with an object.
pub(super) type Span = Range<Address>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collector {
    G1,
    Serial,
    Parallel,
    Cms,
    Z,
    Shenandoah,
    Epsilon,
}

impl Collector {
    pub fn of(memory: &Memory, tables: &Tables) -> Result<Self> {
        let flags = [
            ("UseG1GC", Self::G1),
            ("UseParallelGC", Self::Parallel),
            ("UseConcMarkSweepGC", Self::Cms),
            ("UseZGC", Self::Z),
            ("UseShenandoahGC", Self::Shenandoah),
            ("UseEpsilonGC", Self::Epsilon),
            ("UseSerialGC", Self::Serial),
        ];
        for (flag, collector) in flags {
            if tables.is_on(memory, flag)? {
                return Ok(collector);
            }
        }
        // On a small machine JDK 8 sets no flag.
        if tables.find_field("GenCollectedHeap::_gens").is_some() {
            return Ok(Self::Serial);
        }
        Err(Error::unsupported(
            "this JVM runs a collector that jweft doesn't know",
        ))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::G1 => "G1",
            Self::Serial => "Serial",
            Self::Parallel => "Parallel",
            Self::Cms => "CMS",
            Self::Z => "ZGC",
            Self::Shenandoah => "Shenandoah",
            Self::Epsilon => "Epsilon",
        }
    }
}

impl JavaHeap {
    /// The used parts of the heap, in the order of addresses.
    pub(super) fn spans(&self) -> Result<Vec<Span>> {
        let spans = match self.collector {
            Collector::G1 => self.g1_spans(),
            Collector::Serial => self.serial_spans(),
            Collector::Parallel => self.parallel_spans(),
            Collector::Epsilon => {
                self.spaces("ContiguousSpace", &[(self.address, "EpsilonHeap::_space")])
            }
            Collector::Cms | Collector::Z | Collector::Shenandoah => Err(Error::unsupported(
                "jweft can't go through the whole heap of the CMS collector",
            )),
        };
        let mut spans = spans.reading("the heap's layout", self.address)?;
        spans.retain(|span| span.start < span.end);
        spans.sort_unstable_by_key(|span| span.start);
        Ok(spans)
    }

    /// The spaces of C++ class `class` that each structure's named field points at.
    fn spaces(&self, class: &str, pointers: &[(Address, &str)]) -> Result<Vec<Span>> {
        let (memory, tables) = (self.memory(), &self.tables);
        let (bottom, top) = (
            tables.field(&format!("{class}::_bottom"))?,
            tables.field(&format!("{class}::_top"))?,
        );
        let span = |&(owner, field): &(Address, &str)| {
            let space = tables.field(field)?.pointer(memory, owner)?;
            Ok(bottom.pointer(memory, space)?..top.pointer(memory, space)?)
        };
        pointers.iter().map(span).collect()
    }

    fn serial_spans(&self) -> Result<Vec<Span>> {
        let (memory, tables) = (self.memory(), &self.tables);
        let (young, old) = match tables.find_field("GenCollectedHeap::_gens") {
            Some(both) => (both.at(self.address), both.at(self.address) + 8),
            None => (
                tables.field("SerialHeap::_young_gen")?.at(self.address),
                tables.field("SerialHeap::_old_gen")?.at(self.address),
            ),
        };
        let (young, old) = (memory.pointer(young)?, memory.pointer(old)?);
        let spaces = [
            (young, "DefNewGeneration::_eden_space"),
            (young, "DefNewGeneration::_from_space"),
            (young, "DefNewGeneration::_to_space"),
            (old, "TenuredGeneration::_the_space"),
        ];
        self.spaces("ContiguousSpace", &spaces)
    }

    fn parallel_spans(&self) -> Result<Vec<Span>> {
        let generation = |name| Ok::<_, Error>(self.memory().pointer(self.tables.global(name)?)?);
        let young = generation("ParallelScavengeHeap::_young_gen")?;
        let spaces = [
            (young, "PSYoungGen::_eden_space"),
            (young, "PSYoungGen::_from_space"),
            (young, "PSYoungGen::_to_space"),
            (
                generation("ParallelScavengeHeap::_old_gen")?,
                "PSOldGen::_object_space",
            ),
        ];
        self.spaces("MutableSpace", &spaces)
    }

    fn g1_spans(&self) -> Result<Vec<Span>> {
        let (memory, tables) = (self.memory(), &self.tables);
        // The classes gained a prefix in JDK 23.
        let region = if tables.find_size("G1HeapRegion").is_some() {
            "G1HeapRegion"
        } else {
            "HeapRegion"
        };
        let field = |name| tables.field(&format!("{region}{name}"));
        let table =
            field("Manager::_regions")?.at(tables.field("G1CollectedHeap::_hrm")?.at(self.address));
        let regions = tables
            .field("G1HeapRegionTable::_base")?
            .pointer(memory, table)?;
        let count = tables
            .field("G1HeapRegionTable::_length")?
            .unsigned(memory, table)?;
        let (bottom, top) = (field("::_bottom")?, field("::_top")?);
        let tag = field("::_type")
            .ok()
            .zip(tables.find_constant(&format!("{region}Type::ContinuesHumongousTag")));
        let mut spans = Vec::<Span>::new();
        for index in 0..count.min(MAX_REGIONS) {
            let Some(region) = memory.pointer(regions + 8 * index)?.non_null() else {
                continue;
            };
            let span = bottom.pointer(memory, region)?..top.pointer(memory, region)?;
            let continues = match tag {
                Some((tag, continues)) => i64::from(memory.i32(tag.at(region))?) == continues,
                // In JDK 8 the first region of a huge object reaches over the others.
                None => spans.last().is_some_and(|last| span.start < last.end),
            };
            match spans.last_mut() {
                Some(last) if continues => last.end = last.end.max(span.end),
                _ => spans.push(span),
            }
        }
        Ok(spans)
    }
}
