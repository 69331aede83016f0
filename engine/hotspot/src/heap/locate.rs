//! What lies at an address that a user gave.

use jweft_model::{Context, Error, Heap, Object, Result};
use jweft_target::Address;

use super::collector::Span;
use super::walk::STRIDE;
use super::{JavaHeap, Motion};

/// How far back the start of the object around an address is sought.
const ENCLOSING: u64 = 64 << 20;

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

    /// The object that starts at `address`, or that a reference copied from memory stands for.
    pub(super) fn locate(&self, given: Address) -> Result<Object> {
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
        let Some(span) = self.span_at(address)? else {
            return Err(Error::not_found(format!(
                "{given} is not in the used part of the Java heap"
            )));
        };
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
            match (
                self.probe(start, span.end, chunk)
                    .reading("the object", address)?,
                Object::at(start),
            ) {
                (Some(_), Some(object)) if start == address => return Ok(object),
                (Some((class, end)), _) if end > address => {
                    let (inside, name) = (address - start, self.class_name(class)?);
                    return Err(Error::not_found(format!(
                        "{given} is {inside} bytes into the {name} at {start}"
                    )));
                }
                (Some(_), _) => break,
                (None, _) => {}
            }
        }
        // The header may name a class that can't be read, which is a different matter.
        match self.header_of(address) {
            Err(error) if !matches!(error.cause(), jweft_model::Cause::Corrupt(_)) => Err(error),
            _ => Err(Error::not_found(format!("no object starts at {given}"))),
        }
    }
}
