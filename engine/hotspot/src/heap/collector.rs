//! Which collector runs, and which parts of its heap hold objects.

use std::ops::Range;

use jweft_model::{Context, Error, Heap, Result};
use jweft_target::{Address, Memory};

use super::{JavaHeap, Motion};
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
            // A VM that is built without a collector may lack its flag.
            if tables.find_switch(memory, flag)? == Some(true) {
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
            Collector::Shenandoah => self.shenandoah_regions().map(|(spans, _)| spans),
            Collector::Z => match &self.motion {
                Motion::Lost(why) => Err(why.clone()),
                _ => self
                    .zgc()
                    .map_or(Ok(Vec::new()), |zgc| zgc.spans(self.memory())),
            },
            Collector::Cms => self.cms_spans(),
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

    /// The young generation's spaces, and the old generation.
    fn generations(&self) -> Result<(Vec<Span>, Address)> {
        let (memory, tables) = (self.memory(), &self.tables);
        let (young, old) = match tables.find_field("GenCollectedHeap::_gens") {
            Some(both) => (both.at(self.address), both.at(self.address) + 8),
            None => (
                tables.field("SerialHeap::_young_gen")?.at(self.address),
                tables.field("SerialHeap::_old_gen")?.at(self.address),
            ),
        };
        let young = memory.pointer(young)?;
        let spaces = [
            "DefNewGeneration::_eden_space",
            "DefNewGeneration::_from_space",
            "DefNewGeneration::_to_space",
        ];
        Ok((
            self.spaces("ContiguousSpace", &spaces.map(|space| (young, space)))?,
            memory.pointer(old)?,
        ))
    }

    fn serial_spans(&self) -> Result<Vec<Span>> {
        let (mut spans, old) = self.generations()?;
        spans.extend(self.spaces("ContiguousSpace", &[(old, "TenuredGeneration::_the_space")])?);
        Ok(spans)
    }

    /// The old generation has free lists, so all of it counts as used.
    fn cms_spans(&self) -> Result<Vec<Span>> {
        let (mut spans, old) = self.generations()?;
        let pointer = |name, base| self.tables.field(name)?.pointer(self.memory(), base);
        let space = pointer("ConcurrentMarkSweepGeneration::_cmsSpace", old)?;
        spans.push(pointer("Space::_bottom", space)?..pointer("Space::_end", space)?);
        Ok(spans)
    }

    /// Shenandoah's spans, and whether it has chosen regions to evacuate.
    pub(super) fn shenandoah_regions(&self) -> Result<(Vec<Span>, bool)> {
        let (memory, tables) = (self.memory(), &self.tables);
        let regions = tables
            .field("ShenandoahHeap::_regions")?
            .pointer(memory, self.address)?;
        let count = tables
            .field("ShenandoahHeap::_num_regions")?
            .unsigned(memory, self.address)?;
        let field = |name| tables.field(&format!("ShenandoahHeapRegion::{name}"));
        let state = |name| tables.constant(&format!("ShenandoahHeapRegion::{name}"));
        let (bottom, top, kind) = (field("_bottom")?, field("_top")?, field("_state")?);
        let (continues, trash, chosen) = (
            state("_humongous_cont")?,
            state("_trash")?,
            [state("_cset")?, state("_pinned_cset")?],
        );
        let (mut spans, mut evacuating) = (Vec::<Span>::new(), false);
        for index in 0..count.min(MAX_REGIONS) {
            let region = memory.pointer(regions + 8 * index)?;
            let (state, top) = (kind.signed(memory, region)?, top.pointer(memory, region)?);
            evacuating |= chosen.contains(&state);
            match spans.last_mut() {
                Some(last) if state == continues => last.end = top,
                _ if state == trash => {}
                _ => spans.push(bottom.pointer(memory, region)?..top),
            }
        }
        Ok((spans, evacuating))
    }

    fn parallel_spans(&self) -> Result<Vec<Span>> {
        // The generations are static members until JDK 27.
        let generation = |name| match self.tables.find_global(name) {
            Some(slot) => Ok(self.memory().pointer(slot)?),
            None => self
                .tables
                .field(name)?
                .pointer(self.memory(), self.address),
        };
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
        // These classes gained a prefix, one in JDK 23 and the others in 24.
        let field = |name| {
            let old = format!("HeapRegion{name}");
            (tables.find_field(&old)).map_or_else(|| tables.field(&format!("G1{old}")), Ok)
        };
        let table =
            field("Manager::_regions")?.at(tables.field("G1CollectedHeap::_hrm")?.at(self.address));
        let regions = tables
            .field("G1HeapRegionTable::_base")?
            .pointer(memory, table)?;
        let count = tables
            .field("G1HeapRegionTable::_length")?
            .unsigned(memory, table)?;
        let (bottom, top) = (field("::_bottom")?, field("::_top")?);
        let continues = tables.any_constant(&[
            "G1HeapRegionType::ContinuesHumongousTag",
            "HeapRegionType::ContinuesHumongousTag",
        ]);
        let tag = match (field("::_type"), continues) {
            (Err(_), _) | (_, Err(_)) if !tables.is_at_least(9)? => None,
            (tag, continues) => Some((tag?, continues?)),
        };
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
