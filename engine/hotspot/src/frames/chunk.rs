//! Stack chunks: the heap objects in which a continuation's frames are frozen.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use jweft_model::{Class, Context, Error, Heap, Object, Result, limits};
use jweft_target::Address;
use rustc_hash::FxHasher;

use super::{Frame, Walker};
use crate::code::SiteKind;
use crate::constants::{CHUNK_HAS_BITMAP, CONTINUATION, LINKAGE, WORD};
use crate::cursor::Cursor;

/// The bytes of the innermost frames that go into a digest. They have the nodes and deadlines of a wait.
const DIGESTED: usize = 1024;

/// Where a chunk's frames end.
enum Bottom {
    /// This field has the index of that word.
    Index(u32),
    /// This field counts the words above it, which hold the outermost frame's stack arguments.
    Arguments(u32),
}

pub struct ChunkLayout {
    tail: u32,
    /// A continuation's links to those that it is nested with.
    inner: u32,
    outer: u32,
    done: u32,
    class: Class,
    parent: u32,
    size: u32,
    sp: u32,
    bottom: Bottom,
    flags: u32,
    stack: u64,
}

/// A `jdk.internal.vm.StackChunk`.
pub struct Chunk {
    pub object: Object,
    /// All of its room for frames. The collector's bitmap follows.
    pub stack: Range<Address>,
    /// The part that frames take.
    pub frames: Range<Address>,
    /// What it takes in the heap.
    pub bytes: u64,
    parent: Option<Object>,
}

impl Chunk {
    pub fn frame_bytes(&self) -> u64 {
        self.frames.end.0.saturating_sub(self.frames.start.0)
    }
}

impl Walker {
    #[inline]
    fn chunk_layout(&self) -> Result<&ChunkLayout> {
        if let Some(layout) = self.chunks.get() {
            return Ok(layout);
        }
        let unknown = |what: &str| {
            Error::unsupported(format!(
                "this JVM has no {what}, so jweft can't read its frozen frames"
            ))
        };
        let class = |name| self.heap.boot_class(name)?.ok_or_else(|| unknown(name));
        let offset = |class, name| {
            Ok::<_, Error>(
                self.heap
                    .field(class, name)?
                    .ok_or_else(|| unknown(name))?
                    .offset,
            )
        };
        let chunk = class("jdk.internal.vm.StackChunk")?;
        let continuation = class(CONTINUATION)?;
        let layout = ChunkLayout {
            tail: offset(continuation, "tail")?,
            inner: offset(continuation, "child")?,
            outer: offset(continuation, "parent")?,
            done: offset(continuation, "done")?,
            class: chunk,
            parent: offset(chunk, "parent")?,
            size: offset(chunk, "size")?,
            sp: offset(chunk, "sp")?,
            bottom: offset(chunk, "bottom")
                .map(Bottom::Index)
                .or_else(|_| offset(chunk, "argsize").map(Bottom::Arguments))?,
            flags: offset(chunk, "flags")?,
            stack: self.heap.instance_size(chunk)?,
        };
        Ok(self.chunks.get_or_init(|| layout))
    }

    /// The chunk `object`.
    #[inline]
    pub fn chunk(&self, object: Object) -> Result<Chunk> {
        let (layout, address) = (self.chunk_layout()?, object.address());
        if self.heap.class_of(object)? != layout.class {
            return Err(Error::corrupt(
                "the stack chunk",
                address,
                "it is another kind of object",
            ));
        }
        let words = |offset: u32| {
            self.memory()
                .u32(address + u64::from(offset))
                .map(u64::from)
        };
        let (size, sp) = (words(layout.size)?, words(layout.sp)?);
        let bottom = match layout.bottom {
            Bottom::Index(field) => words(field)?,
            Bottom::Arguments(field) => size.wrapping_sub(words(field)?),
        };
        if bottom > size || sp > size || size > i32::MAX as u64 {
            return Err(Error::corrupt(
                "the stack chunk",
                address,
                "its frames lie outside it",
            ));
        }
        let word = |index| address + layout.stack + index * WORD;
        Ok(Chunk {
            object,
            stack: word(0)..word(size),
            frames: word(sp)..word(bottom),
            bytes: self.heap.chunk_size(layout.stack, size),
            parent: self.heap.reference(object, layout.parent)?,
        })
    }

    /// Whether the collector has noted a chunk's references in its bitmap, and compressed them as the heap's are.
    pub fn has_bitmap(&self, chunk: Object) -> Result<bool> {
        Ok(self
            .memory()
            .u8(chunk.address() + u64::from(self.chunk_layout()?.flags))?
            & CHUNK_HAS_BITMAP
            != 0)
    }

    /// Whether a continuation has run to its end.
    pub fn is_done(&self, continuation: Object) -> Result<bool> {
        let flag = continuation.address() + u64::from(self.chunk_layout()?.done);
        Ok(self.memory().u8(flag)? != 0)
    }

    /// The continuation that was running inside `continuation` when both yielded.
    #[inline]
    pub fn child(&self, continuation: Object) -> Result<Option<Object>> {
        self.heap
            .reference(continuation, self.chunk_layout()?.inner)
    }

    /// An unmounted continuation and those that yielded with it, innermost first. Each has chunks of its own.
    pub fn nest(&self, outermost: Object) -> Result<Vec<Object>> {
        let (mut nest, mut parent) = (vec![outermost], outermost);
        while let Some(child) = self.child(parent)? {
            // Each has one parent, so a cycle could only lead back to the first.
            if child == outermost
                || self.heap.reference(child, self.chunk_layout()?.outer)? != Some(parent)
            {
                return Err(Error::corrupt(
                    "the continuation",
                    parent.address(),
                    format!("its child {child} is not nested in it"),
                ));
            }
            nest.push(child);
            parent = child;
        }
        nest.reverse();
        Ok(nest)
    }

    /// The chunks of one continuation, youngest first. Thawing may have left some empty.
    #[inline]
    pub fn chunks(&self, continuation: Object) -> impl Iterator<Item = Result<Chunk>> + '_ {
        let tail = self
            .chunk_layout()
            .and_then(|layout| self.heap.reference(continuation, layout.tail));
        let mut next = tail
            .reading("the continuation", continuation.address())
            .transpose();
        // Brent's way of finding a cycle: compare with a chunk that is remembered at each power of two.
        let (mut count, mut remembered) = (0usize, None);
        std::iter::from_fn(move || {
            Some(next.take()?.and_then(|object| {
                if remembered == Some(object) || count == limits::STACK_DEPTH {
                    return Err(Error::corrupt(
                        "the stack chunk",
                        object.address(),
                        "its parents form a cycle",
                    ));
                }
                count += 1;
                if count.is_power_of_two() {
                    remembered = Some(object);
                }
                let chunk = self
                    .chunk(object)
                    .reading("the stack chunk", object.address())?;
                // Its room beside the frames was never cleared, so a small core must not have the whole object.
                self.memory().keep(object.address()..chunk.stack.start);
                self.memory().keep(chunk.frames.clone());
                next = chunk.parent.map(Ok);
                Ok(chunk)
            }))
        })
    }

    /// See [`Vm::frames_digest`](jweft_model::Vm::frames_digest). The older chunks only ever lose frames, so their
    /// extents say all.
    pub fn digest(&self, continuation: Object) -> Result<u64> {
        let (mut hasher, mut bytes) = (FxHasher::default(), [0; DIGESTED]);
        for continuation in self.nest(continuation)? {
            for (index, chunk) in self.chunks(continuation).enumerate() {
                let chunk = chunk?;
                chunk.frames.hash(&mut hasher);
                if index == 0 {
                    let bytes = &mut bytes[..DIGESTED.min(chunk.frame_bytes() as usize)];
                    self.memory().read(chunk.frames.start, bytes)?;
                    hasher.write(bytes);
                }
            }
        }
        Ok(hasher.finish())
    }

    /// Visits the frames of one chunk, innermost first.
    #[inline]
    pub fn chunk_frames<'a>(
        &'a self,
        chunk: &Chunk,
        mut visit: impl FnMut(Frame<'a>) -> Result<()>,
    ) -> Result<()> {
        if chunk.frames.is_empty() {
            return Ok(());
        }
        let corrupt = |detail| Error::corrupt("the stack chunk", chunk.object.address(), detail);
        let mut at = Cursor::linked(self.cpu.arch, self.memory(), chunk.frames.start)?;
        loop {
            let frame = self.frame(at, Some(chunk.object))?;
            // The outermost frame's linkage is junk, so only its extent tells that it is the outermost.
            let end = match frame.site.kind {
                SiteKind::Interpreted => {
                    self.frame_pointer_slot(frame.at.fp, self.cpu.interpreter.locals)? + WORD
                }
                SiteKind::Compiled | SiteKind::Stub if frame.site.exact => {
                    frame.caller.sp + LINKAGE
                }
                _ => {
                    return Err(corrupt(format!(
                        "a frame returns to {}, where no call is recorded",
                        at.pc
                    )));
                }
            };
            if frame.caller.sp <= at.sp || frame.caller.sp > chunk.stack.end {
                return Err(corrupt(format!(
                    "the frame at {} reaches outside it",
                    at.sp
                )));
            }
            visit(frame)?;
            if end >= chunk.frames.end {
                return Ok(());
            }
            at = frame.caller;
        }
    }
}
