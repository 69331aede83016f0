//! What lies at an address that a user gave.
//!
//! No collector wipes what it frees, so an address from before a collection often still has a sound header. An object
//! counts only if a walk of the heap comes to it or, in a heap that can't be walked, if references lead to it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use jweft_classlib::cached;
use jweft_model::{
    Cause, Class, Context, Error, Heap, Object, Region, RegionKind, Result, Severity,
};
use jweft_target::Address;

use super::collector::Span;
use super::walk::STRIDE;
use super::{JavaHeap, Motion};

/// How far back the start of the object around an address is sought, in a heap that can't be walked.
const ENCLOSING: u64 = 64 << 20;
/// The objects that a trace may visit for the sake of one address, while a live JVM stands still.
const MOST_TRACED: usize = 2_000_000;
/// In the names of the classes with which the VM covers free space, since JDK 19.
const FILLER: &str = "jdk.internal.vm.Filler";

/// Says whether an object is alive, if a cheaper record than a trace of the heap settles that.
pub type IsAlive<'a> = &'a dyn Fn(Object) -> Result<Option<bool>>;

/// What earlier addresses have taught, which spares later ones the same work.
#[derive(Default)]
pub(super) struct Located {
    /// Starts of objects that walks have passed, about one in each [`STRIDE`].
    starts: RefCell<BTreeSet<Address>>,
    reachable: OnceCell<Reachable>,
}

struct Reachable {
    /// In the order of their addresses.
    objects: Vec<Object>,
    /// Why those may not be all.
    gap: Option<String>,
}

/// What a walk finds at an address.
enum Walked {
    /// The object that starts here covers it.
    Object(Address, Class),
    Free,
    /// The walk can't tell, for this reason.
    Lost(Error),
    /// This part of the heap has holes, and dead objects in it.
    Unwalkable,
}

impl JavaHeap {
    fn span_at(&self, address: Address) -> Result<Option<Span>> {
        if let Some(zgc) = self.zgc() {
            return zgc.span_at(self.memory(), address);
        }
        match self.spans() {
            Ok(spans) => Ok(spans.into_iter().find(|span| span.contains(&address))),
            Err(error) if error.is_cancelled() => Err(error),
            // Without the heap's layout, the header alone decides.
            Err(_) => Ok(self
                .process
                .mapping_at(address)
                .map(|mapping| mapping.start..mapping.end)),
        }
    }

    /// Keeps those of `objects` that are in the used part of the heap.
    pub fn keep_in_use(&self, objects: &mut Vec<Object>) {
        let spans = self.zgc().is_none().then(|| self.spans().ok()).flatten();
        objects.retain(|it| match &spans {
            Some(spans) => spans.iter().any(|span| span.contains(&it.address())),
            None => matches!(self.span_at(it.address()), Ok(Some(_))),
        });
    }

    /// The object that starts at `address`, or that a reference copied from memory stands for.
    pub fn locate(&self, given: Address, is_alive: IsAlive) -> Result<Object> {
        let is_object = |object: &Object| self.class_of(*object).is_ok();
        let address = match &self.motion {
            Motion::Lost(why) => return Err(why.clone()),
            Motion::Still | Motion::Sliding(_) => given,
            _ => self
                .resolve(given.0)
                .ok()
                .flatten()
                .filter(is_object)
                .map_or(given, Object::address),
        };
        // A small core has too little around an object for a walk.
        if let Some(object) = Object::at(address).filter(|_| self.memory().is_small()) {
            return self.class_of(object).map(|_| object);
        }
        let moved = "A collection moves objects, so an address holds only until the JVM runs on";
        let unused = || {
            Error::not_found(format!(
                "{given} is not in the used part of the Java heap. {moved}"
            ))
        };
        let (Some(span), Some(object)) = (self.span_at(address)?, Object::at(address)) else {
            return Err(unused());
        };
        let walked = match self.walk_to(address) {
            Err(error) if error.is_cancelled() => return Err(error),
            walked => walked.unwrap_or_else(Walked::Lost),
        };
        let (start, class) = match walked {
            Walked::Object(start, class) => (start, class),
            Walked::Free => return Err(unused()),
            Walked::Lost(_) | Walked::Unwalkable => self.header_before(address, &span)?,
        };
        let name = self.class_name(class)?;
        if name.contains(FILLER) {
            return Err(unused());
        }
        if start != address {
            let inside = address - start;
            return Err(Error::not_found(format!(
                "{given} is {inside} bytes into the {name} at {start}"
            )));
        }
        let verdict = match walked {
            Walked::Lost(why) => Err(why.to_string()),
            Walked::Unwalkable => match is_alive(object)? {
                Some(verdict) => Ok(verdict),
                None => self.is_reachable(object)?,
            },
            _ => Ok(true),
        };
        match verdict {
            Ok(true) => {}
            Ok(false) => {
                return Err(Error::not_found(format!(
                    "{given} holds the remains of a {name} that nothing refers to. {moved}"
                )));
            }
            Err(why) => self.warnings.note(format!(
                "if {given} is from an earlier stop, it may hold the remains of a moved or dead object: {why}"
            )),
        }
        Ok(object)
    }

    /// See [`Pointers::enclosing_object`](jweft_model::Pointers::enclosing_object).
    pub fn enclosing(&self, address: Address) -> Result<Option<Object>> {
        let Some(span) = self.span_at(address)? else {
            return Ok(None);
        };
        let found = match self.walk_to(address) {
            Ok(Walked::Object(start, class)) => Ok((start, class)),
            Ok(Walked::Free) => return Ok(None),
            _ => self.header_before(address, &span),
        };
        match found {
            Ok((start, class)) if !self.class_name(class)?.contains(FILLER) => {
                Ok(Object::at(start))
            }
            Err(error) if !matches!(error.cause(), Cause::NotFound(_)) => Err(error),
            _ => Ok(None),
        }
    }

    /// Goes from one object to the next, from the nearest known start up to `address`.
    fn walk_to(&self, address: Address) -> Result<Walked> {
        let mut stretches = self.stretches()?.into_iter();
        let Some(Region {
            range: stretch,
            kind,
        }) = stretches.find(|it| it.range.contains(&address))
        else {
            return Ok(Walked::Free);
        };
        if kind != RegionKind::Buffer && !self.is_walkable() {
            return Ok(Walked::Unwalkable);
        }
        let (memory, chunk) = (self.memory(), self.chunk_class()?);
        let mut starts = self.located.starts.borrow_mut();
        let known = starts.range(stretch.start..=address).next_back();
        let mut at = known.copied().unwrap_or(stretch.start);
        let mut pause = at + STRIDE;
        loop {
            if at >= pause {
                starts.insert(at);
                pause = at + STRIDE;
                memory.check_cancelled()?;
                memory.progress(
                    "finding the object",
                    at - stretch.start,
                    address - stretch.start,
                );
            }
            at = match self.parse(at, stretch.end, chunk) {
                Ok((class, end)) if end > address => return Ok(Walked::Object(at, class)),
                Ok((_, end)) => end,
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => match self.next_run(&(at..stretch.end))? {
                    next if next <= address => next,
                    _ => return Err(error),
                },
            };
        }
    }

    /// The start and the class of the nearest header, if its object covers `address`.
    fn header_before(&self, address: Address, span: &Span) -> Result<(Address, Class)> {
        let (chunk, aligned) = (
            self.chunk_class()?,
            Address(address.0 & !(self.alignment - 1)),
        );
        let reach = aligned.0.saturating_sub(span.start.0).min(ENCLOSING);
        for back in (0..=reach).step_by(self.alignment as usize) {
            if back.is_multiple_of(STRIDE) {
                self.memory().check_cancelled()?;
            }
            let start = aligned - back;
            let probed = self.probe(start, span.end, chunk);
            match probed.reading("the object", address)? {
                Some((class, end)) if end > address => return Ok((start, class)),
                Some(_) => break,
                None => {}
            }
        }
        // The header may name a class that can't be read, which is a different matter.
        match self.header_of(address) {
            Err(error) if !matches!(error.cause(), Cause::Corrupt(_)) => Err(error),
            _ => Err(Error::not_found(format!("no object starts at {address}"))),
        }
    }

    /// Whether references lead to `object`, or why that is not known.
    fn is_reachable(&self, object: Object) -> Result<std::result::Result<bool, String>> {
        let reachable = cached(&self.located.reachable, || self.reachable())?;
        Ok(match &reachable.gap {
            _ if reachable.objects.binary_search(&object).is_ok() => Ok(true),
            Some(gap) => Err(gap.clone()),
            None => Ok(false),
        })
    }

    fn reachable(&self) -> Result<Reachable> {
        // What this trace misses is no gap in the command's answer.
        let mut objects = Vec::new();
        let (traced, own) = self.warnings.capture(|| {
            self.trace(&mut |it| {
                objects.push(it.object);
                if objects.len().is_multiple_of(4096) {
                    let (done, most) = (objects.len() as u64, MOST_TRACED as u64);
                    self.memory().progress("tracing the heap", done, most);
                }
                match objects.len() {
                    ..MOST_TRACED => Ok(()),
                    _ => Err(Error::unsupported(
                        "the heap has too many objects to trace them all",
                    )),
                }
            })
        });
        let mut missed = own.list().into_iter();
        let gap = match traced {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => Some(error.to_string()),
            Ok(()) => missed
                .find(|it| it.severity == Severity::Gap)
                .map(|it| it.message),
        };
        objects.sort_unstable();
        Ok(Reachable { objects, gap })
    }
}
