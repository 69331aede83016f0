//! Walks through the heap, one region at a time.

use std::ops::Range;

use jweft_target::Address;

use crate::{Class, Error, Heap, Object, Result, Warnings, searches};

/// Objects in a batch: enough to make handing it over cheap, and few enough to stay in the processor's cache.
const BATCH: usize = 1024;

/// A part of the heap that can be walked by itself.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its addresses.
    pub range: Range<Address>,
    /// How its objects are found.
    pub kind: RegionKind,
}

/// How the objects of a [`Region`] are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionKind {
    /// Each follows the one before.
    Packed,
    /// The same in a thread's allocation buffer, whose newest object may have no header yet.
    Buffer,
    /// By the collector's mark map.
    Marked,
    /// By following references from the roots. It stands for the whole heap, and its range has only that one's size.
    Traced,
}

impl Region {
    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// An object, with what its header says.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    /// The object.
    pub object: Object,
    /// Its class.
    pub class: Class,
    /// The bytes that it takes in the heap.
    pub size: u64,
}

/// Takes the objects of a walk, some at a time.
pub type VisitBatch<'a> = &'a mut dyn FnMut(&[Measured]) -> Result<()>;

/// Takes what a back end meets in one region.
pub struct RegionWalk<'a> {
    batch: Vec<Measured>,
    visit: VisitBatch<'a>,
    skipped: Option<Skipped>,
}

struct Skipped {
    within: Range<Address>,
    bytes: u64,
    first_cause: Error,
}

impl RegionWalk<'_> {
    /// The next object.
    #[inline]
    pub fn add(&mut self, object: Measured) -> Result<()> {
        self.batch.push(object);
        match self.batch.len() {
            BATCH => self.flush(),
            _ => Ok(()),
        }
    }

    /// Addresses at which no objects could be read.
    pub fn skip(&mut self, range: Range<Address>, cause: Error) {
        let skipped = self.skipped.get_or_insert(Skipped {
            within: range.clone(),
            bytes: 0,
            first_cause: cause,
        });
        skipped.within.end = range.end;
        skipped.bytes += range.end - range.start;
    }

    fn flush(&mut self) -> Result<()> {
        (self.visit)(&self.batch)?;
        self.batch.clear();
        Ok(())
    }

    fn finish(mut self, warnings: &Warnings) -> Result<()> {
        self.flush()?;
        if let Some(it) = self.skipped {
            warnings.gap(format!(
                "{} bytes of the heap between {} and {} could not be scanned: {}",
                it.bytes, it.within.start, it.within.end, it.first_cause
            ));
        }
        Ok(())
    }
}

/// All the regions of a heap.
pub struct Regions {
    /// Each with the bytes of those before it.
    all: Vec<(Region, u64)>,
    bytes: u64,
}

impl Regions {
    /// Fails in a small core.
    pub fn of(heap: &(impl Heap + ?Sized)) -> Result<Self> {
        searches::require_whole(heap)?;
        let (mut all, mut bytes) = (Vec::new(), 0u64);
        for region in heap.regions()? {
            let before = bytes;
            bytes = bytes.saturating_add(region.bytes());
            all.push((region, before));
        }
        Ok(Self { all, bytes })
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The size of all.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether only a trace finds their objects.
    pub fn are_traced(&self) -> bool {
        self.all.iter().any(|it| it.0.kind == RegionKind::Traced)
    }

    /// The size of the largest.
    pub fn largest(&self) -> u64 {
        self.all.iter().map(|it| it.0.bytes()).max().unwrap_or(0)
    }

    /// Visits the objects of the regions with these indexes, and shows progress. What can't be walked is a gap.
    pub fn walk(
        &self,
        heap: &(impl Heap + ?Sized),
        indexes: Range<usize>,
        visit: VisitBatch,
    ) -> Result<()> {
        let memory = heap.memory();
        for (region, before) in &self.all[indexes] {
            let mut done = *before;
            let mut walk = RegionWalk {
                batch: Vec::with_capacity(BATCH),
                visit: &mut |batch| {
                    done = (batch.iter()).fold(done, |sum, it| sum.wrapping_add(it.size));
                    memory.progress("scanning the heap", done.min(self.bytes), self.bytes);
                    memory.check_cancelled()?;
                    visit(batch)
                },
                skipped: None,
            };
            heap.walk_region(region, &mut walk)?;
            walk.finish(heap.warnings())?;
        }
        Ok(())
    }
}
