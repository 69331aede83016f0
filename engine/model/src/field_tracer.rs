//! The inner loop of a trace of the heap: objects whose references are all in their fields or their elements.
//!
//! It is compiled once for each [`Heap`], so that reading a header or a field is no call. It ends at the first failure.

use rustc_hash::FxHashMap;

use crate::object_set::Adder;
use crate::{Class, Error, Heap, Object, ObjectSet, Result};

/// The classes whose plans are found without a hash table.
const AT_HAND: usize = 4096;
/// The objects that are read together, so that their memory is fetched at once.
const BATCH: usize = 128;
/// The bytes that are fetched for each. What follows an object is often what it refers to.
const FETCHED: u64 = 128;
/// The elements of an array that are read at once.
const RUN: u32 = 4096;

/// Where the objects of a class have their references.
pub enum Referring {
    /// In the fields at these offsets.
    Fields(Vec<u32>),
    /// In their elements.
    Elements,
    /// In places that only the tracer's owner can read, such as frames.
    Elsewhere,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    Fields,
    Elements,
    #[default]
    Elsewhere,
}

#[derive(Clone, Copy, Default)]
struct Plan {
    class: Option<Class>,
    /// Where its offsets are in [`FieldTracer::offsets`].
    first: u32,
    count: u16,
    form: Form,
    is_chosen: bool,
}

/// The objects that have been met, and those of them that have yet to be followed.
struct Frontier<'a> {
    seen: Adder<'a>,
    pending: Vec<Object>,
}

/// One thread's share of a trace.
pub struct FieldTracer<'a> {
    frontier: Frontier<'a>,
    chosen: Adder<'a>,
    plans: FxHashMap<Class, Plan>,
    at_hand: Box<[Plan; AT_HAND]>,
    offsets: Vec<u32>,
    /// The objects of a batch, and what they refer to.
    batch: Vec<Object>,
    targets: Vec<Object>,
    /// How many more elements it may read. Arrays with damaged lengths would each sweep the whole heap.
    allowance: u64,
    /// The objects that it left because it has not been [taught](FieldTracer::teach) their classes.
    pub unknown: Vec<(Object, Class)>,
    /// Those that it left because they refer [elsewhere](Referring::Elsewhere).
    pub left: Vec<Object>,
    /// How many it has followed.
    pub done: u64,
}

impl Frontier<'_> {
    #[inline(always)]
    fn add(&mut self, heap: &(impl Heap + ?Sized), object: Object) -> Result<()> {
        let is_new = self.seen.add_if_near(object);
        if is_new.map_or_else(|| self.add_far(heap, object), Ok)? {
            self.pending.push(object);
        }
        Ok(())
    }

    /// Empties `objects`.
    #[inline(always)]
    fn add_all(&mut self, heap: &(impl Heap + ?Sized), objects: &mut Vec<Object>) -> Result<()> {
        let (mut count, mut unmet) = (0, [None; BATCH]);
        for some in objects.chunks(BATCH) {
            // Without a branch, since nothing foretells which have been met.
            for &object in some {
                unmet[count % BATCH] = Some(object);
                count += usize::from(!self.seen.is_known_to_have(object));
            }
            for &object in unmet[..std::mem::take(&mut count)].iter().flatten() {
                // One that many of a batch refer to is here many times.
                if !self.seen.is_known_to_have(object) {
                    self.add(heap, object)?;
                }
            }
        }
        objects.clear();
        Ok(())
    }

    /// What is no object must stay out of the set, where it would take a page, or the bit of a neighbour.
    #[cold]
    #[inline(never)]
    fn add_far(&mut self, heap: &(impl Heap + ?Sized), object: Object) -> Result<bool> {
        if !object.address().0.is_multiple_of(8) {
            return Err(Error::corrupt(
                "the object",
                object.address(),
                "it is not aligned",
            ));
        }
        heap.class_of(object).map(|_| self.seen.add(object))
    }
}

impl<'a> FieldTracer<'a> {
    /// It adds each object that it meets to `seen`, and those of the chosen classes to `chosen` as well.
    pub fn new(seen: &'a ObjectSet, chosen: &'a ObjectSet, heap_bytes: u64) -> Self {
        Self {
            frontier: Frontier {
                seen: seen.adder(),
                pending: Vec::new(),
            },
            chosen: chosen.adder(),
            plans: FxHashMap::default(),
            at_hand: Box::new([Plan::default(); AT_HAND]),
            offsets: Vec::new(),
            batch: Vec::new(),
            targets: Vec::new(),
            unknown: Vec::new(),
            left: Vec::new(),
            // OpenJ9 may keep the elements of large arrays apart from the heap's objects.
            allowance: heap_bytes.saturating_add(u32::MAX.into()),
            done: 0,
        }
    }

    /// Has an object followed, unless it has been met before.
    pub fn add(&mut self, heap: &dyn Heap, object: Object) -> Result<()> {
        self.frontier.add(heap, object)
    }

    /// The objects that have been met and have yet to be followed, the next last.
    pub fn pending(&mut self) -> &mut Vec<Object> {
        &mut self.frontier.pending
    }

    /// Whether it has been taught a class.
    pub fn knows(&self, class: Class) -> bool {
        self.plans.contains_key(&class)
    }

    /// Says where the objects of a class have their references, and whether they are chosen.
    pub fn teach(&mut self, class: Class, referring: Referring, is_chosen: bool) {
        let first = self.offsets.len() as u32;
        let (form, count) = match referring {
            Referring::Fields(offsets) if offsets.len() <= u16::MAX.into() => {
                self.offsets.extend(&offsets);
                (Form::Fields, offsets.len() as u16)
            }
            Referring::Elements => (Form::Elements, 0),
            _ => (Form::Elsewhere, 0),
        };
        let plan = Plan {
            class: Some(class),
            first,
            count,
            form,
            is_chosen,
        };
        self.plans.insert(class, plan);
    }

    /// See [`Heap::follow_fields`].
    #[inline(always)]
    pub(crate) fn run(&mut self, heap: &(impl Heap + ?Sized), most: usize) -> Result<()> {
        let (mut batch, end) = (std::mem::take(&mut self.batch), self.done + most as u64);
        while self.done < end && !self.frontier.pending.is_empty() {
            let pending = &mut self.frontier.pending;
            batch.extend(pending.drain(pending.len().saturating_sub(BATCH)..));
            (batch.iter()).for_each(|it| heap.memory().prefetch(it.address(), FETCHED));
            self.done += batch.len() as u64;
            for object in batch.drain(..) {
                self.follow(heap, object)?;
            }
            self.frontier.add_all(heap, &mut self.targets)?;
        }
        self.batch = batch;
        Ok(())
    }

    #[inline(always)]
    fn follow(&mut self, heap: &(impl Heap + ?Sized), object: Object) -> Result<()> {
        let class = heap.class_of(object)?;
        let slot = &mut self.at_hand[class.slot(AT_HAND)];
        if slot.class != Some(class) {
            let Some(&plan) = self.plans.get(&class) else {
                self.unknown.push((object, class));
                return Ok(());
            };
            *slot = plan;
        }
        let plan = *slot;
        if plan.is_chosen {
            self.chosen.add(object);
        }
        match plan.form {
            Form::Fields => {
                for &offset in &self.offsets[plan.first as usize..][..plan.count.into()] {
                    if let Some(target) = heap.reference(object, offset)? {
                        self.targets.push(target);
                    }
                }
            }
            Form::Elements => self.follow_elements(heap, object)?,
            Form::Elsewhere => self.left.push(object),
        }
        Ok(())
    }

    #[inline(never)]
    fn follow_elements(&mut self, heap: &(impl Heap + ?Sized), array: Object) -> Result<()> {
        let length = heap.array(array)?.length;
        let Some(rest) = self.allowance.checked_sub(length.into()) else {
            let detail = "with it, the arrays have more elements than the heap has room for";
            return Err(Error::corrupt("the array", array.address(), detail));
        };
        self.allowance = rest;
        for first in (0..length).step_by(RUN as usize) {
            heap.present_elements(array, first..length.min(first + RUN), &mut self.targets)?;
            self.frontier.add_all(heap, &mut self.targets)?;
            if first > 0 {
                heap.memory().check_cancelled()?;
            }
        }
        Ok(())
    }
}
