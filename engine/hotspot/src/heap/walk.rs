//! Going through the heap from one object to the next.

use std::ops::Range;

use jweft_model::{
    Class, Context, Error, Heap, Measured, Object, Region, RegionKind, RegionWalk, Result,
};
use jweft_target::Address;

use super::collector::Collector;
use super::{JavaHeap, Motion};

/// Bytes between two looks at Ctrl-C.
pub(super) const STRIDE: u64 = 1 << 20;
/// Objects that must follow one another before a walk that lost its way goes on.
const RUN: usize = 4;
/// Times that the walk of one region may lose its way.
const MAX_BREAKS: usize = 10_000;
/// The bytes that a walk has in view at once.
const VIEW: u64 = 256 << 10;
/// The most bytes that a header and an array's length take.
const HEAD: usize = 20;

/// A thread's allocation buffer: objects up to `top`, then stale bytes up to `end`.
struct Buffer {
    start: Address,
    top: Address,
    end: Address,
}

impl JavaHeap {
    /// Whether objects follow one another without holes, and the dead among them can still be read.
    pub(super) fn is_walkable(&self) -> bool {
        use Collector::{Epsilon, G1, Parallel, Serial};
        matches!(
            (&self.motion, self.collector),
            (Motion::Still, G1 | Serial | Parallel | Epsilon)
        )
    }

    /// The allocation buffers in use, in the order of addresses.
    fn buffers(&self) -> Result<Vec<Buffer>> {
        let (memory, tables) = (self.memory(), &self.tables);
        let field = |name| tables.field(&format!("ThreadLocalAllocBuffer::{name}"));
        let (buffer, start, top) = (
            tables.field("Thread::_tlab")?,
            field("_start")?,
            field("_top")?,
        );
        // Heap sampling lowers `_end`. The true end is the last pointer before the desired size.
        let end = field("_desired_size")?.offset.wrapping_sub(8);
        // Room for a filler object lies beyond the end, and until JDK 27 room for prefetching.
        let prefetch = tables
            .global("ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch")
            .or_else(|_| tables.global("Abstract_VM_Version::_reserve_for_allocation_prefetch"));
        let prefetch = match prefetch {
            Err(_) if tables.is_at_least(27)? => 0,
            words => 8 * u64::from(memory.u32(words?)?),
        };
        let filler = match tables.find_global("CollectedHeap::_lab_alignment_reserve") {
            Some(words) => 8 * u64::from(memory.u32(words)?),
            None if matches!(self.header, super::Header::Wide)
                && tables.find_field("LockStack::_top").is_none() =>
            {
                24
            }
            None if self.alignment > 8 && tables.find_field("LockStack::_top").is_some() => 0,
            None => 16,
        };
        let reserve = filler.max(prefetch).next_multiple_of(self.alignment);
        let mut buffers = Vec::new();
        for thread in self.java_threads()? {
            let at = buffer.at(thread);
            let read = || {
                let (start, top) = (start.pointer(memory, at)?, top.pointer(memory, at)?);
                Ok::<_, Error>(Buffer {
                    start,
                    top,
                    end: memory.pointer(at + end)? + reserve,
                })
            };
            let buffer = read().reading("the thread's allocation buffer", at)?;
            if !buffer.start.is_null() && buffer.start <= buffer.top && buffer.top <= buffer.end {
                buffers.push(buffer);
            }
        }
        buffers.sort_unstable_by_key(|buffer| buffer.start);
        Ok(buffers)
    }

    /// The spans without the buffers' unused parts.
    pub(super) fn stretches(&self) -> Result<Vec<Region>> {
        let mut buffers = self.buffers()?.into_iter().peekable();
        let mut stretches = Vec::new();
        let mut add = |range, kind| stretches.push(Region { range, kind });
        let region_size = match self.collector {
            Collector::G1 => self.memory().u64(self.tables.flag("G1HeapRegionSize")?)?,
            _ => u64::MAX,
        };
        for mut span in self.spans()? {
            // A filler follows an object that takes several of G1's regions, and the VM counts it as none.
            if span.end - span.start > region_size
                && let Ok((_, end)) = self.parse(span.start, span.end, self.chunk_class()?)
                && end - span.start > region_size
            {
                span.end = end;
            }
            while let Some(buffer) = buffers.next_if(|buffer| buffer.start < span.end) {
                if buffer.start >= span.start {
                    add(span.start..buffer.start, RegionKind::Packed);
                    add(buffer.start..buffer.top.min(span.end), RegionKind::Buffer);
                    span.start = buffer.end;
                }
            }
            add(span, RegionKind::Packed);
        }
        stretches.retain(|it| !it.range.is_empty());
        Ok(stretches)
    }

    /// The class and the end of the object at `at`, which must not pass `limit`.
    #[inline]
    pub(super) fn parse(
        &self,
        at: Address,
        limit: Address,
        chunk: Option<(Class, u64)>,
    ) -> Result<(Class, Address)> {
        let header = self.header_of(at)?;
        match self.size(at, header, chunk)? {
            size if size <= limit - at => Ok((header.0, at + size)),
            _ => Err(Error::corrupt(
                "the object",
                at,
                "it runs past the used part of the heap",
            )),
        }
    }

    /// Visits every object, and fails at the first thing that is none. It reads nothing but headers.
    pub(super) fn walk_strictly(&self, visit: &mut dyn FnMut(Object) -> Result<()>) -> Result<()> {
        let chunk = self.chunk_class()?;
        for Region { range, .. } in self.stretches()? {
            let (mut at, mut pause) = (range.start, range.start);
            while at < range.end {
                if at >= pause {
                    self.memory().check_cancelled()?;
                    pause = at + STRIDE;
                }
                let end = self.parse(at, range.end, chunk)?.1;
                Object::at(at).map_or(Ok(()), &mut *visit)?;
                at = end;
            }
        }
        Ok(())
    }

    /// See [`Heap::walk_region`].
    pub(super) fn walk(&self, region: &Region, walk: &mut RegionWalk) -> Result<()> {
        let (chunk, mut scratch) = (self.chunk_class()?, Vec::new());
        let (Range { start: mut at, end }, mut breaks) = (region.range.clone(), 0);
        while at < end {
            let (start, length) = (at, VIEW.min(end - at));
            // Where some of the view can't be read, each object is tried by itself.
            let bytes = (self.memory().view(start, length as usize, &mut scratch)).unwrap_or(&[]);
            self.memory().check_not_interrupted()?;
            while at - start < length {
                let rest = bytes.get((at - start) as usize..).unwrap_or(&[]);
                at = self.walk_usual(rest, at..end, chunk.map(|it| it.0), walk)?;
                if at == end {
                    break;
                }
                at = match (self.parse(at, end, chunk), Object::at(at)) {
                    (Ok((class, next)), Some(object)) => {
                        let size = next - at;
                        walk.add(Measured {
                            object,
                            class,
                            size,
                        })?;
                        next
                    }
                    (Ok((_, next)), None) => next,
                    (Err(error), _) if error.is_cancelled() => return Err(error),
                    (Err(error), _) => {
                        breaks += 1;
                        let next = match breaks {
                            ..=MAX_BREAKS => self.next_run(&(at..end))?,
                            _ => end,
                        };
                        // A thread claims the space for its newest object before it writes the header.
                        let is_newest = region.kind == RegionKind::Buffer
                            && next == end
                            && matches!(error.cause(), jweft_model::Cause::Corrupt(_));
                        if !is_newest {
                            walk.skip(at..next, error);
                        }
                        next
                    }
                };
            }
        }
        Ok(())
    }

    /// Goes through `bytes`, which begin `rest`, for as long as the header alone gives the size of an object of a class
    /// that has been checked. Returns where that ends. Nearly all of a walk's time is spent here.
    #[inline(never)]
    fn walk_usual(
        &self,
        bytes: &[u8],
        rest: Range<Address>,
        chunk: Option<Class>,
        walk: &mut RegionWalk,
    ) -> Result<Address> {
        let (header, padding, mut offset) = (self.header, self.alignment - 1, 0);
        if rest.start.0 & padding != 0 {
            return Ok(rest.start);
        }
        while let Some(head) = (bytes.get(offset as usize..)).and_then(<[u8]>::first_chunk::<HEAD>)
        {
            let word = head.as_chunks::<8>().0[header.word()];
            let known = (header.class(u64::from_le_bytes(word)))
                .and_then(|class| self.classes.identified(class))
                .filter(|it| it.0 != self.mirror_class && Some(it.0) != chunk);
            let (Some((class, shape)), Some(object)) = (known, Object::at(rest.start + offset))
            else {
                break;
            };
            let size = match shape.instance_size() {
                Some(size) => size,
                None => match u32::from_le_bytes(head.as_chunks::<4>().0[header.size() / 4]) {
                    length if length <= i32::MAX as u32 => shape.element_offset(length),
                    _ => break,
                },
            };
            let size = (size + padding) & !padding;
            if size > rest.end - object.address() {
                break;
            }
            walk.add(Measured {
                object,
                class,
                size,
            })?;
            offset += size;
        }
        Ok(rest.start + offset)
    }

    /// Like [`JavaHeap::parse`] for a place that is only suspected to hold an object.
    pub(super) fn probe(
        &self,
        at: Address,
        limit: Address,
        chunk: Option<(Class, u64)>,
    ) -> Result<Option<(Class, Address)>> {
        if self.memory().u64(at)? == 0 {
            return Ok(None);
        }
        match self.parse(at, limit, chunk) {
            Err(error) if error.is_cancelled() => Err(error),
            parsed => Ok(parsed.ok()),
        }
    }

    /// The first place after the start of `rest` from which objects follow one another; else its end.
    pub(super) fn next_run(&self, rest: &Range<Address>) -> Result<Address> {
        let chunk = self.chunk_class()?;
        let is_run = |mut at| {
            for _ in 0..RUN {
                match self.probe(at, rest.end, chunk)? {
                    Some((_, end)) if end == rest.end => break,
                    Some((_, end)) => at = end,
                    None => return Ok(false),
                }
            }
            Ok::<_, Error>(true)
        };
        for offset in (self.alignment..rest.end - rest.start).step_by(self.alignment as usize) {
            if offset.is_multiple_of(STRIDE) {
                self.memory().check_cancelled()?;
            }
            match is_run(rest.start + offset) {
                Ok(false) => {}
                Ok(true) => return Ok(rest.start + offset),
                Err(error) if error.is_cancelled() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(rest.end)
    }
}
