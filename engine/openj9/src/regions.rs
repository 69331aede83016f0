//! The heap walk. A region is a run of objects and holes, apart from the unused ends of allocation buffers.
//! Where the balanced collector has swept, only its mark map tells objects from what is left of dead ones.

use std::ops::Range;

use jweft_model::{Class, Context, Error, Heap, Object, Region, RegionKind, Result};
use jweft_target::Address;

use crate::heap::J9Heap;
use crate::linkage::SLOT;
use crate::vm::Collector;

/// Bytes of the heap for each bit of a mark map.
const GRANULE: u64 = 8;

/// What a walk meets, apart from free memory.
pub enum Stretch {
    /// With its size.
    Object(Object, Class, u64),
    Broken(Range<Address>, Error),
}

type Visitor<'a> = &'a mut dyn FnMut(Stretch) -> Result<()>;

impl J9Heap {
    /// The regions that hold objects, by address.
    pub fn heap_regions(&self) -> Result<Vec<Region>> {
        let (image, layout) = (&self.image, self.image.layout.heap_walk.get()?);
        if image.collector()? == Some(Collector::Metronome) {
            return Err(Error::unsupported(
                "jweft can't walk the heap of the metronome collector",
            ));
        }
        let manager =
            image.pointer(image.pointer(image.vm + image.layout.vm.gc)? + layout.gc.regions)?;
        let others = image.pointer(manager + layout.regions.others)?;
        let table = image.pointer(manager + layout.regions.table)?;
        let stride = image.u32(manager + layout.regions.stride)?;
        let count = image.count("the table of regions", manager + layout.regions.count)?;
        let listed = image.list("the list of regions", others, layout.region.next)?;
        let mut regions = Vec::new();
        for descriptor in listed
            .into_iter()
            .chain((0..count).map(|index| table + index * stride))
        {
            let kind = image
                .u32(descriptor + layout.region.kind)
                .reading("the region", descriptor)?;
            if kind == layout.kinds.ordered || kind == layout.kinds.marked {
                let low = image.pointer(descriptor + layout.region.low)?;
                let size = image.pointer(descriptor + layout.region.high)? - low;
                let span = image.word(descriptor + layout.region.span)?.max(1);
                regions.push(Region {
                    range: low..low + size.wrapping_mul(span),
                    kind: match kind == layout.kinds.marked {
                        true => RegionKind::Marked,
                        false => RegionKind::Packed,
                    },
                });
            }
        }
        regions.retain(|region| region.range.start < region.range.end);
        regions.sort_by_key(|region| region.range.start);
        Ok(regions)
    }

    /// What is left of each thread's allocation buffers, by address.
    fn unused_buffers(&self) -> Result<Vec<Range<Address>>> {
        let (image, layout) = (&self.image, self.image.layout.heap_walk.get()?);
        let fields = &layout.thread;
        let mut unused = Vec::new();
        for thread in image.threads()? {
            for (alloc, top, buffer) in [
                (fields.alloc, fields.top, fields.buffer),
                (fields.dirty_alloc, fields.dirty_top, fields.dirty_buffer),
            ] {
                // To sample allocations the VM shows compiled code a lower top than the real one.
                let real_top = image.pointer(thread + buffer + layout.buffer.top)?;
                unused.push(
                    image.pointer(thread + alloc)?..image.pointer(thread + top)?.max(real_top),
                );
            }
        }
        unused.retain(|range| !range.start.is_null() && range.start < range.end);
        unused.sort_by_key(|range| range.start);
        Ok(unused)
    }

    /// [`J9Heap::heap_regions`] without those.
    pub fn allocated_regions(&self) -> Result<Vec<Region>> {
        let (mut unused, mut parts) = (self.unused_buffers()?.into_iter().peekable(), Vec::new());
        for Region { mut range, kind } in self.heap_regions()? {
            while let Some(buffer) = unused.next_if(|buffer| buffer.start < range.end) {
                if kind == RegionKind::Packed && buffer.end > range.start {
                    parts.push(Region {
                        range: range.start..buffer.start,
                        kind,
                    });
                    range.start = buffer.end;
                }
            }
            parts.push(Region { range, kind });
        }
        parts.retain(|it| !it.range.is_empty());
        Ok(parts)
    }

    /// The object or hole at `address`, and its size.
    #[inline]
    fn entry(&self, address: Address, end: Address) -> Result<(Option<(Object, Class)>, u64)> {
        let (layout, tags) = (&self.image.layout, &self.image.layout.objects);
        let header = self.narrow_word(address)?;
        let (found, size) = match Object::at(address).filter(|_| header & tags.hole == 0) {
            Some(object) => {
                // The copy of a forwarded object is met in its own place, and has the header that gives the size.
                let copy = self.current(address).unwrap_or(object);
                let class = self.class_of(copy)?;
                (
                    (copy == object).then_some((object, class)),
                    self.footprint(copy, class)?,
                )
            }
            None if header & tags.hole_mask == tags.short_hole => (None, SLOT),
            None => (
                None,
                self.image
                    .word(address + layout.heap_walk.get()?.hole.size)?,
            ),
        };
        if size == 0 || size % SLOT != 0 || size > end - address {
            return Err(Error::corrupt(
                "the object",
                address,
                format!("it claims to take {size} bytes"),
            ));
        }
        Ok((found, size))
    }

    /// Visits what starts in a region before `stop`. Where the run of objects breaks, it is taken up at the next
    /// address from which two objects follow one another.
    pub fn scan_region(&self, region: &Region, stop: Address, visit: Visitor) -> Result<()> {
        if region.kind == RegionKind::Marked {
            return self.scan_marked(&region.range, stop, visit);
        }
        let (region, mut at) = (&region.range, region.range.start);
        while at < stop {
            match self.entry(at, region.end) {
                Ok((found, size)) => {
                    found.map_or(Ok(()), |(object, class)| {
                        visit(Stretch::Object(object, class, size))
                    })?;
                    at += size;
                }
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => {
                    let next = self.next_run(at, region.end)?;
                    visit(Stretch::Broken(at..next, error))?;
                    at = next;
                }
            }
        }
        Ok(())
    }

    fn scan_marked(&self, region: &Range<Address>, stop: Address, visit: Visitor) -> Result<()> {
        let (image, layout) = (&self.image, self.image.layout.heap_walk.get()?);
        let map = image.pointer(image.pointer(image.vm + image.layout.vm.gc)? + layout.gc.marks)?;
        let base = image
            .pointer(map + layout.marks.base)
            .reading("the mark map", map)?;
        let bits = image.pointer(map + layout.marks.bits)?;
        for start in (region.start.0..stop.0)
            .step_by(64 * GRANULE as usize)
            .map(Address)
        {
            let mut word = image
                .word(bits + (start - base) / GRANULE / 8)
                .reading("the mark map", map)?;
            while word != 0 {
                let at = start + u64::from(word.trailing_zeros()) * GRANULE;
                word &= word - 1;
                match self.entry(at, region.end) {
                    Ok((Some((object, class)), size)) => {
                        visit(Stretch::Object(object, class, size))?
                    }
                    Ok((None, _)) => {}
                    Err(error) if error.is_cancelled() => return Err(error),
                    Err(error) => visit(Stretch::Broken(at..at + GRANULE, error))?,
                }
            }
        }
        Ok(())
    }

    fn next_run(&self, broken: Address, limit: Address) -> Result<Address> {
        for candidate in ((broken.0 | 7).saturating_add(1)..limit.0)
            .step_by(8)
            .map(Address)
        {
            if candidate.0 % 65536 == 0 {
                self.memory().check_cancelled()?;
            }
            match self.image.word(candidate) {
                Ok(0) => {}
                Ok(_) => {
                    if let Ok((Some(_), size)) = self.entry(candidate, limit)
                        && self.entry(candidate + size, limit).is_ok()
                    {
                        return Ok(candidate);
                    }
                }
                Err(_) => break,
            }
        }
        Ok(limit)
    }

    /// See [`Heap::object_at`]. A collection leaves old copies behind, headers and all, so only a walk of the region
    /// shows that an object starts at an address.
    pub fn find_object(&self, address: Address) -> Result<Object> {
        let object = self
            .current(address)
            .filter(|&object| address.0.is_multiple_of(SLOT) && self.class_of(object).is_ok());
        let regions = match self.heap_regions() {
            Ok(regions) => regions,
            Err(error) => return object.ok_or(error),
        };
        let address = object.map_or(address, Object::address);
        if !regions.iter().any(|it| it.range.contains(&address)) {
            return Err(Error::not_found(format!(
                "{address} is not in the Java heap, or is in a part that a collection has emptied"
            )));
        }
        match self.walk_to(address) {
            Ok(Some((object, _))) if object.address() == address => Ok(object),
            Ok(Some((object, class))) => {
                let (name, offset) = (&self.class(class)?.name, address - object.address());
                Err(Error::not_found(format!(
                    "{address} is {offset} bytes into the {name} at {object}"
                )))
            }
            Ok(None) => Err(Error::not_found(format!(
                "{address} is in a free part of the Java heap; an object that was there has been moved or collected"
            ))),
            Err(error) => object.filter(|_| !error.is_cancelled()).ok_or(error),
        }
    }

    /// See [`Pointers::enclosing_object`](jweft_model::Pointers::enclosing_object).
    pub fn enclosing(&self, address: Address) -> Result<Option<Object>> {
        Ok(self.walk_to(address)?.map(|(object, _)| object))
    }

    /// The object that covers an address; `None` in a free part of the heap, or outside it.
    fn walk_to(&self, address: Address) -> Result<Option<(Object, Class)>> {
        let regions = self.allocated_regions()?;
        let Some(region) = regions.iter().find(|it| it.range.contains(&address)) else {
            return Ok(None);
        };
        let mut found = Ok(None);
        self.scan_region(region, address + 1, &mut |stretch| {
            self.memory().check_cancelled()?;
            match stretch {
                Stretch::Object(object, class, size) if address - object.address() < size => {
                    found = Ok(Some((object, class)));
                }
                Stretch::Broken(range, error) if range.contains(&address) => found = Err(error),
                _ => {}
            }
            Ok(())
        })?;
        found
    }
}
