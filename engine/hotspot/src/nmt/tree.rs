//! The records of JDK 26 and later: a red-black tree of the addresses at which the state of memory changes.
//!
//! Stacks that touch each other make one region there, and a report measures only the uppermost of them.

use std::ops::Range;

use jweft_target::{Address, Memory};

use super::constants::{MAX_REGIONS, NOT_MEASURED, NOT_TRACKED};
use crate::constants::WORD;

/// The tree starts with its number of nodes.
const ROOT: u64 = WORD;
/// A node starts with the address of its parent, whose lowest bit is the node's colour.
const COLOUR: u64 = 1;
const LEFT: u64 = WORD;
const RIGHT: u64 = 2 * WORD;
const KEY: u64 = 3 * WORD;
/// What lies below and above the key. Each is a state, a memory tag and two indexes of call stacks.
const BELOW: u64 = 4 * WORD;
const ABOVE: u64 = BELOW + 12;
/// No red-black tree of [`MAX_REGIONS`] nodes is deeper.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Released,
    Reserved,
    Committed,
}

/// The state of some memory, and the tag that says what it is for.
#[derive(Clone, Copy, PartialEq)]
struct Use {
    state: State,
    tag: u8,
}

impl Use {
    fn read(memory: &Memory, at: Address) -> Option<Self> {
        let state = match memory.u8(at).ok()? {
            0 => State::Released,
            1 => State::Reserved,
            3 => State::Committed,
            _ => return None,
        };
        let tag = memory.u8(at + 1).ok()?;
        Some(Self { state, tag })
    }
}

struct Span {
    range: Range<Address>,
    used: Use,
    /// The end of the region: of the spans in a row that have this one's tag.
    region_end: Address,
}

/// The spans between the tree's keys, by address.
pub struct Tree(Vec<Span>);

impl Tree {
    /// `None` unless every link, the count, the order and the states are those of such a tree.
    pub fn read(memory: &Memory, tree: Address, is_safe: impl Fn(Address) -> bool) -> Option<Self> {
        let count = usize::try_from(memory.u64(tree).ok()?).ok();
        let count = count.filter(|count| (2..=MAX_REGIONS).contains(count))?;
        let (mut next, mut parent) = (memory.pointer(tree + ROOT).ok()?, Address::NULL);
        let (mut path, mut spans, mut last) = (Vec::new(), Vec::new(), None);
        for _ in 0..count {
            while next != Address::NULL {
                let fits = path.len() < MAX_DEPTH && is_safe(next);
                if !fits || memory.u64(next).ok()? & !COLOUR != parent.0 {
                    return None;
                }
                path.push(next);
                (parent, next) = (next, memory.pointer(next + LEFT).ok()?);
            }
            let node = path.pop()?;
            let key = memory.pointer(node + KEY).ok()?;
            let below = Use::read(memory, node + BELOW)?;
            if let Some((start, used)) = last.replace((key, Use::read(memory, node + ABOVE)?)) {
                if start >= key || used.state != below.state {
                    return None;
                }
                spans.push(Span {
                    range: start..key,
                    used,
                    region_end: key,
                });
            }
            (parent, next) = (node, memory.pointer(node + RIGHT).ok()?);
        }
        for index in (1..spans.len()).rev() {
            let (lower, upper) = (&spans[index - 1], &spans[index]);
            if upper.used.state != State::Released && upper.used.tag == lower.used.tag {
                spans[index - 1].region_end = upper.region_end;
            }
        }
        (path.is_empty() && next == Address::NULL).then_some(Self(spans))
    }

    /// The reserved span that holds the byte beneath `end`.
    fn beneath(&self, end: Address) -> Option<&Span> {
        let index = self.0.partition_point(|span| span.range.end < end);
        (self.0.get(index)).filter(|it| it.range.start < end && it.used.state != State::Released)
    }

    /// Whether a region ends at this address, as the uppermost of some stacks does.
    pub fn has_top(&self, top: Address) -> bool {
        self.beneath(top).is_some_and(|span| span.region_end == top)
    }

    /// The bytes of a stack that are on record as committed.
    pub fn committed(&self, stack: &Range<Address>) -> Result<u64, &'static str> {
        let top = self.beneath(stack.end).ok_or(NOT_TRACKED)?;
        // Until a report has measured a region, only the guards in it are on record.
        let mut tops = [Some(top), self.beneath(top.region_end)]
            .into_iter()
            .flatten();
        if !tops.any(|span| span.used.state == State::Committed) {
            return Err(NOT_MEASURED);
        }
        let first = self.0.partition_point(|span| span.range.end <= stack.start);
        Ok(self.0[first..]
            .iter()
            .take_while(|span| span.range.start < stack.end)
            .filter(|span| span.used.state == State::Committed)
            .map(|span| span.range.end.min(stack.end) - span.range.start.max(stack.start))
            .sum())
    }
}
