//! Going through the heap from one object to the next.

use std::ops::Range;

use jweft_model::{Class, Context, Error, Heap, Object, Result};
use jweft_target::Address;

use super::collector::{Collector, Span};
use super::{JavaHeap, Motion};

/// Bytes between two looks at Ctrl-C.
pub(super) const STRIDE: u64 = 1 << 20;
/// Objects that must follow one another before a walk that lost its way goes on.
const RUN: usize = 4;
/// Times that one walk may lose its way.
const MAX_BREAKS: usize = 10_000;

type Visit<'a> = &'a mut dyn FnMut(Object, Class) -> Result<()>;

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

    /// The spans without the buffers' unused parts. The flag marks the used part of a buffer.
    pub(super) fn stretches(&self) -> Result<Vec<(Span, bool)>> {
        let mut buffers = self.buffers()?.into_iter().peekable();
        let mut stretches = Vec::new();
        for mut span in self.spans()? {
            while let Some(buffer) = buffers.next_if(|buffer| buffer.start < span.end) {
                if buffer.start >= span.start {
                    stretches.extend([
                        (span.start..buffer.start, false),
                        (buffer.start..buffer.top.min(span.end), true),
                    ]);
                    span.start = buffer.end;
                }
            }
            stretches.push((span, false));
        }
        stretches.retain(|(stretch, _)| stretch.start < stretch.end);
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

    /// Walks every stretch. Where no object can be read, `lost` gets the rest of the stretch and says where to go on.
    fn walk_with(
        &self,
        visit: Visit,
        lost: &mut dyn FnMut(Range<Address>, bool, Error) -> Result<Address>,
    ) -> Result<()> {
        let (memory, chunk) = (self.memory(), self.chunk_class()?);
        let stretches = self.stretches()?;
        let total = stretches.iter().fold(0u64, |sum, (stretch, _)| {
            sum.saturating_add(stretch.end - stretch.start)
        });
        let mut done = 0u64;
        for (stretch, is_buffer) in stretches {
            let mut at = stretch.start;
            while at < stretch.end {
                memory.check_cancelled()?;
                memory.progress(
                    "scanning the heap",
                    done.saturating_add(at - stretch.start),
                    total,
                );
                let pause = at + STRIDE.min(stretch.end - at);
                while at < pause {
                    at = match (self.parse(at, stretch.end, chunk), Object::at(at)) {
                        (Ok((class, end)), Some(object)) => visit(object, class).map(|()| end)?,
                        (Ok((_, end)), None) => end,
                        (Err(error), _) if error.is_cancelled() => return Err(error),
                        (Err(error), _) => lost(at..stretch.end, is_buffer, error)?,
                    };
                }
            }
            done = done.saturating_add(stretch.end - stretch.start);
        }
        Ok(())
    }

    /// Visits every object, and fails at the first thing that is none.
    pub(super) fn walk_strictly(&self, visit: Visit) -> Result<()> {
        self.walk_with(visit, &mut |_, _, error| Err(error))
    }

    /// Visits every object. What can't be walked is a gap.
    pub(super) fn walk(&self, visit: Visit) -> Result<()> {
        let (mut skipped, mut breaks, mut first) = (0u64, 0, None);
        self.walk_with(visit, &mut |rest, is_buffer, error| {
            breaks += 1;
            let next = if breaks > MAX_BREAKS {
                rest.end
            } else {
                self.next_run(&rest)?
            };
            // A thread claims the space for its newest object before it writes the header.
            if !(is_buffer
                && next == rest.end
                && matches!(error.cause(), jweft_model::Cause::Corrupt(_)))
            {
                skipped = skipped.saturating_add(next - rest.start);
                first.get_or_insert(error);
            }
            Ok(next)
        })?;
        if let Some(error) = first {
            self.warnings.gap(format!(
                "{skipped} bytes of the heap could not be scanned: {error}"
            ));
        }
        Ok(())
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
