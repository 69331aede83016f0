//! What a method's bytecodes mention: the calls that it makes, the fields that it reads, and its loops.
//!
//! Nothing records who will release a permit or take from a queue. The code that the threads are running does.

use std::ops::RangeInclusive;
use std::rc::Rc;

use crate::{Class, Result};

/// One call, or one read of a field.
#[derive(Clone, Debug)]
pub struct Mention {
    /// Where it is in the method.
    pub bci: u32,
    /// Its line, as a frame would give it.
    pub line: i32,
    /// The class that the code names, as `Class.getName()` gives it.
    pub class: Rc<str>,
    /// That class, once the VM has resolved the name.
    pub holder: Option<Class>,
    /// The method's or the field's name.
    pub name: Rc<str>,
    /// The method's or the field's descriptor.
    pub descriptor: Rc<str>,
}

impl Mention {
    /// Whether it is a call.
    pub fn is_call(&self) -> bool {
        self.descriptor.starts_with('(')
    }
}

/// A loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// From its first bytecode to its last jump back.
    pub range: RangeInclusive<u32>,
    /// Whether it steps or tests a local counter, or steps an iterator, and so is meant to end.
    pub counts: bool,
    /// The jumps that leave it.
    pub exits: Vec<u32>,
}

/// What a VM makes of one instruction.
#[derive(Default)]
pub struct Instruction {
    /// The instructions that may come next, exceptions aside.
    pub next: Vec<usize>,
    /// What it calls or reads.
    pub mention: Option<Mention>,
    /// Its opcode, as in a class file.
    pub opcode: u8,
}

/// One method's code.
#[derive(Clone, Debug)]
pub struct Code {
    /// The method's name.
    pub name: Rc<str>,
    /// The method's descriptor.
    pub descriptor: Rc<str>,
    /// The source file's name.
    pub file: Option<Rc<str>>,
    /// Its first line, as a frame would give it.
    pub first_line: i32,
    /// In the order of the bytecodes.
    pub mentions: Vec<Mention>,
    /// Outer ones first.
    pub loops: Vec<Loop>,
}

impl Code {
    /// Decodes each of `length` bytecodes that the start or one of the `handlers` leads to, once.
    pub fn follow(
        method: &crate::Method,
        length: usize,
        handlers: impl Iterator<Item = usize>,
        mut decode: impl FnMut(usize) -> Result<Instruction>,
    ) -> Result<Self> {
        let (mut mentions, mut jumps_back, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        let mut tests = Vec::new();
        let (mut pending, mut seen) = (Vec::from_iter(handlers.chain([0])), vec![false; length]);
        while let Some(at) = pending.pop() {
            if (seen.get_mut(at)).is_none_or(|seen| std::mem::replace(seen, true)) {
                continue;
            }
            let Instruction {
                next,
                mention,
                opcode,
            } = decode(at)?;
            if opcode == IINC || mention.as_ref().is_some_and(|it| &*it.name == "hasNext") {
                steps.push(at as u32);
            }
            if let [_, _] = next[..] {
                tests.extend(next.iter().map(|&to| (at as u32, to as u32, opcode)));
            }
            mentions.extend(mention);
            jumps_back.extend(
                next.iter()
                    .filter(|&&to| to <= at)
                    .map(|&to| (to as u32, at as u32)),
            );
            pending.extend(next);
        }
        mentions.sort_by_key(|mention| mention.bci);
        jumps_back.sort_unstable();
        steps.sort_unstable();
        let ranges = jumps_back
            .chunk_by(|a, b| a.0 == b.0)
            .map(|it| it[0].0..=it[it.len() - 1].1);
        let mut loops = Vec::from_iter(ranges.map(|range| Loop {
            range,
            counts: false,
            exits: Vec::new(),
        }));
        // A step or a test belongs to the innermost loop around it.
        for step in steps.iter().take(MOST_STEPS) {
            if let Some(around) = loops.iter_mut().rfind(|it| it.range.contains(step)) {
                around.counts = true;
            }
        }
        for &(at, to, opcode) in tests.iter().take(MOST_STEPS) {
            let around = loops.iter_mut().rfind(|it| it.range.contains(&at));
            if let Some(around) = around.filter(|it| !it.range.contains(&to)) {
                around.exits.push(at);
                // A loop such as `while (left > 0)` begins with a test of locals alone.
                let first = mentions.partition_point(|it| it.bci < *around.range.start());
                around.counts |= ORDER_TESTS.iter().any(|it| it.contains(&opcode))
                    && mentions.get(first).is_none_or(|it| it.bci > at);
            }
        }
        Ok(Self {
            name: method.name.clone(),
            descriptor: method.descriptor.clone(),
            file: method.file.clone(),
            first_line: mentions.first().map_or(crate::Frame::NO_LINE, |it| it.line),
            mentions,
            loops,
        })
    }

    /// The calls alone.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Mention> + Clone {
        self.mentions.iter().filter(|mention| mention.is_call())
    }
}

/// Counters, and tests, that are matched with their loops in one method.
const MOST_STEPS: usize = 1024;
const IINC: u8 = 132;
/// The jumps on less and on greater: against zero, and between two numbers.
const ORDER_TESTS: [RangeInclusive<u8>; 2] = [155..=158, 161..=164];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Method;

    #[test]
    fn a_counter_belongs_to_its_innermost_loop_and_a_jump_out_of_the_code_is_ignored() {
        // 0 → 1 → 2 (iinc) → 3 (back to 1, or on) → 4 (back to 0, or far away)
        let next = [vec![1], vec![2], vec![3], vec![1, 4], vec![0, 99]];
        let decode = |at: usize| {
            Ok(Instruction {
                next: next[at].clone(),
                mention: None,
                opcode: if at == 2 { IINC } else { 0 },
            })
        };
        let code = Code::follow(&Method::stub("run"), 5, [].into_iter(), decode).unwrap();
        let loops = Vec::from_iter(code.loops.iter().map(|it| (it.range.clone(), it.counts)));
        assert_eq!(loops, [(0..=4, false), (1..=3, true)]);
    }
}
