//! Going through the heap by following references from the roots.
//!
//! A concurrent collector's heap can't be walked from one object to the next: it has holes with stale objects in
//! them, and dead objects whose references and classes are gone. Only what is reachable is sound. The same holds
//! while a collector that stops the world is copying or compacting.

use std::rc::Rc;

use jweft_model::{Class, Error, Heap, Kind, Measured, Object, Result};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use super::collector::Collector;
use super::constants::{LOCK_BITS, MARKED};
use super::{JavaHeap, Motion};
use crate::constants::CONTINUATION;

/// Visits the references in one unmounted continuation's frames or, given none, in every OS thread's.
pub type StackReferences = Box<dyn Fn(Option<Object>, &mut dyn FnMut(Object)) -> Result<()>>;

/// The objects found so far, and those of them whose references have yet to be followed.
#[derive(Default)]
struct Found {
    /// One bit for each word of each 32 KiB.
    seen: FxHashMap<u64, Box<[u64; 64]>>,
    pending: Vec<Object>,
    failures: u64,
    first_failure: Option<Error>,
}

impl Found {
    fn add(&mut self, object: Object) {
        let word = object.address().0 >> 3;
        let bits = &mut self
            .seen
            .entry(word >> 12)
            .or_insert_with(|| Box::new([0; 64]))[(word >> 6) as usize % 64];
        if *bits >> (word % 64) & 1 == 0 {
            *bits |= 1 << (word % 64);
            self.pending.push(object);
        }
    }

    fn survive<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !error.is_cancelled() => {
                self.failures += 1;
                self.first_failure.get_or_insert(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn follow(&mut self, reference: Result<Option<Object>>) -> Result<()> {
        if let Some(object) = self.survive(reference)?.flatten() {
            self.add(object);
        }
        Ok(())
    }
}

impl JavaHeap {
    /// Lends the heap the frame walker, without which it can't see what only a stack refers to.
    pub fn set_stack_references(&self, references: StackReferences) {
        self.stack_references.get_or_init(|| references);
    }

    fn add_stacks(&self, continuation: Option<Object>, found: &mut Found) -> Result<()> {
        let walked = match self.stack_references.get() {
            Some(references) => references(continuation, &mut |object| found.add(object)),
            None => Err(Error::unsupported("the stacks can't be read")),
        };
        found.survive(walked).map(drop)
    }

    /// The offsets of the references in a class's instances or, for `statics`, in its mirror.
    fn reference_offsets(&self, class: Class, statics: bool) -> Result<Rc<[u32]>> {
        let ancestry = self.ancestry(class)?;
        let fields = ancestry
            .iter()
            .take(if statics { 1 } else { usize::MAX })
            .flat_map(|(_, info)| &info.fields);
        let references =
            fields.filter(|field| field.kind == Kind::Reference && field.is_static == statics);
        Ok(references.map(|field| field.offset).collect())
    }

    /// The offsets of the references in one element of a flat array.
    fn element_reference_offsets(&self, array: Class) -> Result<Rc<[u32]>> {
        let fields = self.classes.element_fields(array)?.into_iter();
        let references = fields.filter(|field| field.kind == Kind::Reference);
        Ok(references.map(|field| field.offset).collect())
    }

    fn add_threads(&self, found: &mut Found) -> Result<()> {
        let names = [
            "JavaThread::_threadObj",
            "JavaThread::_vthread",
            "JavaThread::_scopedValueCache",
        ];
        for thread in self.java_threads()? {
            names
                .iter()
                .try_for_each(|name| found.follow(self.thread_root(thread, name)))?;
        }
        self.add_stacks(None, found)
    }

    /// Visits every reachable object. What can't be followed is a gap.
    pub(super) fn trace(&self, visit: &mut dyn FnMut(Measured) -> Result<()>) -> Result<()> {
        let mut found = Found::default();
        self.visit_roots(&mut |object, _| found.follow(Ok(Some(object))))?;
        (self.own_references(true)?.into_iter()).for_each(|it| found.add(it));
        self.add_threads(&mut found)?;
        let (chunk, total) = (self.chunk_class()?, self.used_bytes()?);
        let mut layouts = FxHashMap::<Class, Result<Rc<[u32]>>>::default();
        let continuations = self.boot_class(CONTINUATION)?;
        let mut has_frames = FxHashMap::default();
        let mut count = 0u64;
        while let Some(object) = found.pending.pop() {
            let at = object.address();
            let header = self
                .header_of(at)
                .and_then(|header| Ok((header, self.size(at, header, chunk)?)));
            let Some(((class, shape), size)) = found.survive(header)? else {
                continue;
            };
            count += 1;
            if count.is_multiple_of(4096) {
                self.memory().check_cancelled()?;
            }
            if size > total {
                found.survive::<()>(Err(Error::corrupt(
                    "the object",
                    at,
                    "it is larger than the heap",
                )))?;
                continue;
            }
            visit(Measured {
                object,
                class,
                size,
            })?;
            match shape.element() {
                Some(_) if shape.is_flat() => {
                    let offsets = layouts
                        .entry(class)
                        .or_insert_with(|| self.element_reference_offsets(class))
                        .clone();
                    let count = if offsets.is_ok() { self.length(at)? } else { 1 };
                    for index in 0..count {
                        let element = at + shape.element_offset(index);
                        self.add_fields(element, offsets.clone(), &mut found)?;
                    }
                }
                Some(Kind::Reference) => {
                    for index in 0..self.length(at)? {
                        found.follow(self.load(at + shape.element_offset(index)))?;
                    }
                }
                Some(_) => {}
                None => {
                    let offsets = layouts
                        .entry(class)
                        .or_insert_with(|| self.reference_offsets(class, false))
                        .clone();
                    self.add_fields(at, offsets, &mut found)?;
                    if class == self.mirror_class
                        && let Some(Some(owner)) = found.survive(self.mirrored(object))?
                    {
                        self.add_fields(at, self.reference_offsets(owner, true), &mut found)?;
                    } else if *has_frames.entry(class).or_insert_with(|| {
                        self.ancestry(class)
                            .is_ok_and(|all| all.iter().any(|it| Some(it.0) == continuations))
                    }) {
                        self.add_stacks(Some(object), &mut found)?;
                    }
                }
            }
        }
        self.note_copying();
        if let Some(error) = found.first_failure {
            self.warnings.gap(format!(
                "{} references could not be followed; the first: {error}",
                found.failures
            ));
        }
        Ok(())
    }

    /// Says what any trace may miss at this stop.
    pub(super) fn note_copying(&self) {
        use Collector::{Cms, G1, Parallel};
        if let (Motion::Copying, G1 | Parallel | Cms) = (&self.motion, self.collector) {
            // These keep their progress through a long array in its length.
            self.warnings.gap("the collector was copying objects, so those that only a long array refers to may be missing");
        }
    }

    /// Whether Shenandoah has copied an object and left this behind. A stale word may lead here, and on to all that it
    /// referred to.
    pub fn is_left_behind(&self, object: Object) -> bool {
        self.collector == Collector::Shenandoah
            && self.mark(object).is_ok_and(|it| it & LOCK_BITS == MARKED)
    }

    fn add_fields(
        &self,
        object: Address,
        offsets: Result<Rc<[u32]>>,
        found: &mut Found,
    ) -> Result<()> {
        let Some(offsets) = found.survive(offsets)? else {
            return Ok(());
        };
        offsets
            .iter()
            .try_for_each(|&offset| found.follow(self.load(object + u64::from(offset))))
    }
}
