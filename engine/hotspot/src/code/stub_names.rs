//! The names of the stubs that share one blob, such as the array copies.
//!
//! The VM keeps a list of `StubCodeDesc`, which no table mentions. Its head is a static near those of `StubRoutines`,
//! and is known by what it points to.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::Result;
use jweft_target::{Address, Process};

use crate::constants::{WORD, stub_description};
use crate::tables::text;

/// How many words to either side of a known static are tried as the head.
const REACH: i64 = 1 << 17;
/// A VM has a few hundred stubs.
const MAX_STUBS: usize = 1 << 14;

/// Each stub's code and name.
pub type StubNames = Vec<(Range<Address>, Rc<str>)>;

/// Reads the list. It is empty if none is found. `is_code` knows the code cache.
pub fn read(
    process: &Process,
    near: Address,
    is_code: &dyn Fn(Address) -> bool,
) -> Result<StubNames> {
    let memory = process.memory();
    let in_library =
        |address| (process.module_at(near)).is_some_and(|module| module.range().contains(&address));
    let describe = |at: Address| {
        let pointer = |offset| memory.pointer(at + offset).ok();
        pointer(stub_description::GROUP).filter(|&group| in_library(group))?;
        let code = stub_description::BOUNDS.into_iter().find_map(|offset| {
            let code = pointer(offset)?..pointer(offset + WORD)?;
            (is_code(code.start) && is_code(code.end - 1) && code.start <= code.end).then_some(code)
        })?;
        let name = text(memory, at + stub_description::NAME).ok()??;
        Some((code, Rc::<str>::from(name.trim_end_matches(" (stub gen)"))))
    };
    for distance in (0..REACH).flat_map(|words| [words, -words - 1]) {
        let slot = near.offset(distance * WORD as i64);
        let head = memory.pointer(slot).ok().filter(|&head| {
            head.0.is_multiple_of(WORD) && !in_library(head) && process.mapping_at(head).is_some()
        });
        let next = |&at: &Address| memory.pointer(at + stub_description::NEXT).ok()?.non_null();
        if head.and_then(describe).is_some() {
            let list = std::iter::successors(head, next).take(MAX_STUBS);
            let names = Vec::from_iter(list.filter_map(describe));
            if names.iter().any(|(_, name)| name.starts_with("call_stub")) {
                return Ok(names);
            }
        }
    }
    memory.check_cancelled()?;
    Ok(Vec::new())
}
