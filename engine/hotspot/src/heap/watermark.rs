//! References in stacks, which concurrent collectors fix lazily.
//!
//! When a phase begins the collector changes its epoch. Each stack is then fixed from its top down, and its
//! watermark says how far that has come. Frames beyond it, and chunks, still hold addresses from an earlier phase.

use std::fmt;

use jweft_classlib::cached;
use jweft_model::{Context, Error, Heap, Object, Result};
use jweft_target::Address;

use super::collector::Collector;
use super::constants::watermark::{EARLIER, ITERATOR, LAST_FIXED, MARK, NEWEST, STATE, THREAD};
use super::{JavaHeap, Motion};

/// Where a full-width reference was found.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// In a frame on a `JavaThread`'s OS stack, or in a register saved for that frame.
    Frame {
        /// The `JavaThread`.
        thread: Address,
        /// The frame's stack pointer.
        sp: Address,
    },
    /// Among the JNI local references of this `JavaThread`.
    Handles(Address),
    /// In the frames of this stack chunk.
    Chunk(Object),
}

/// How far the collector has fixed one thread's stack.
pub struct Watermark {
    address: Address,
    epoch: u32,
    done: bool,
    mark: Address,
    /// The collector's epoch.
    current: u32,
}

impl fmt::Display for Watermark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epoch {:#x}, ", self.epoch)?;
        match self.done {
            true => f.write_str("done")?,
            false => write!(f, "not done, at {}", self.mark)?,
        }
        if self.current != self.epoch {
            write!(
                f,
                "; not started for the collector's epoch {:#x}",
                self.current
            )?;
        }
        Ok(())
    }
}

impl JavaHeap {
    /// A `JavaThread`'s watermark; `None` under a collector that has none.
    pub fn watermark(&self, thread: Address) -> Result<Option<Watermark>> {
        let concurrent = matches!(self.collector, Collector::Z | Collector::Shenandoah);
        // Watermarks came with JDK 16, when thread objects already lay behind handles.
        if !concurrent || self.tables.type_of("JavaThread::_threadObj") != Some("OopHandle") {
            return Ok(None);
        }
        let read = || {
            let (memory, address) = (self.memory(), self.find_watermark(thread)?);
            let state = memory.u32(address + STATE)?;
            let current = match self.zgc() {
                Some(zgc) => zgc.epoch(),
                None => *cached(&self.newest_epoch, || self.newest_epoch())?,
            };
            let mark = memory.pointer(address + MARK)?;
            Ok::<_, Error>(Watermark {
                address,
                epoch: state >> 1,
                done: state & 1 != 0,
                mark,
                current,
            })
        };
        read()
            .map(Some)
            .reading("the stack watermark of the thread", thread)
    }

    /// Shenandoah keeps its epoch out of reach. It counts up, and the stack that it has reached last has the highest.
    fn newest_epoch(&self) -> Result<u32> {
        let epoch =
            |thread| Ok::<_, Error>(self.memory().u32(self.find_watermark(thread)? + STATE)? >> 1);
        let newest = self.java_threads()?.into_iter().flat_map(epoch).max();
        self.memory().check_cancelled()?;
        Ok(newest.unwrap_or(0))
    }

    fn find_watermark(&self, thread: Address) -> Result<Address> {
        let memory = self.memory();
        let at = |offset: u64| {
            let candidate = memory
                .pointer(thread + offset)
                .ok()
                .filter(|at| at.0.is_multiple_of(8))?
                .non_null()?;
            (memory.pointer(candidate + THREAD).ok()? == thread).then_some(())?;
            self.process
                .module_at(memory.pointer(candidate).ok()?)
                .map(|_| candidate)
        };
        let mut offsets = match self.watermark_offset.get() {
            Some(&offset) => offset..offset + 1,
            None => {
                self.tables.field("JavaThread::_exception_pc")?.offset
                    ..self.tables.size("JavaThread")?.min(1 << 14)
            }
        }
        .step_by(8);
        let Some((offset, watermark)) = offsets.find_map(|offset| Some((offset, at(offset)?)))
        else {
            memory.check_cancelled()?;
            return Err(Error::unsupported("it is not where jweft knows to look"));
        };
        self.watermark_offset.get_or_init(|| offset);
        Ok(watermark)
    }

    /// The colour that generational ZGC takes the references at `place` to have.
    fn colour_at(&self, place: Place) -> Result<Option<u64>> {
        let memory = self.memory();
        let (thread, sp) = match place {
            Place::Frame { thread, sp } => (thread, sp.0),
            Place::Handles(thread) => (thread, 0),
            Place::Chunk(chunk) => {
                // A chunk keeps its colour after its stack, where other collectors keep a bitmap.
                let Some((class, size)) = self.chunk_class()? else {
                    return Ok(None);
                };
                let stack = 8 * u64::from(memory.u32(chunk.address() + size)?);
                return Ok(Some(
                    memory.u64(chunk.address() + self.instance_size(class)? + stack)?,
                ));
            }
        };
        let Some(watermark) = self.watermark(thread)? else {
            return Ok(None);
        };
        let iterator = memory.pointer(watermark.address + ITERATOR)?;
        if watermark.done || iterator.is_null() || sp <= memory.u64(iterator + LAST_FIXED)? {
            return Ok(Some(watermark.epoch.into()));
        }
        // A phase may end before the stack is done, so the frames beyond have up to three older colours.
        for index in (0..=memory.u32(watermark.address + NEWEST)?.min(2)).rev() {
            let pair = watermark.address + EARLIER + 16 * u64::from(index);
            let reached = memory.u64(pair + 8)?;
            if reached == 0 || sp <= reached {
                return Ok(Some(memory.u64(pair)?));
            }
        }
        Ok(None)
    }

    /// The object that a full-width reference in a stack stands for, and whether the stack holds an older address.
    pub fn stack_reference(&self, reference: u64, place: Place) -> Result<(Option<Object>, bool)> {
        let (object, held) = match &self.motion {
            Motion::Coloured(zgc) => {
                let colour = if zgc.lacks_colour(reference) {
                    self.colour_at(place)?
                } else {
                    None
                };
                (
                    Object::at(zgc.resolve(self.memory(), reference, colour)?),
                    zgc.plain(reference),
                )
            }
            _ => (self.resolve(reference)?, Address(reference)),
        };
        Ok((
            object,
            object.is_some_and(|object| object.address() != held),
        ))
    }
}
