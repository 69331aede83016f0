//! Reads ahead through a piece of code, along every branch, for the places where it leaves.
//!
//! Generated code has the same stack pointer at an instruction by whichever way it got there, so any path will do,
//! and it need not be one that the program would take.

use std::ops::Range;

use jweft_target::Address;
use rustc_hash::FxHashSet;

use super::machine::{Flow, Machine};

/// Instructions that one search reads. A way out is usually within a few hundred.
const MAX_INSTRUCTIONS: usize = 4096;

/// What the machine is about to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// Point the frame pointer at a new interpreted frame.
    Link,
    Call,
    Return,
    /// Jump to a fixed place in other code.
    Jump,
    /// Jump to the address in this register.
    Indirect(u32),
    /// Trap, or come to code that has been read.
    DeadEnd,
}

/// The first answer that `visit` gives to an event in `code`.
pub fn search<'a, T>(
    start: Machine<'a>,
    code: &Range<Address>,
    mut visit: impl FnMut(Event, &Machine<'a>) -> Option<T>,
) -> Option<T> {
    let (mut paths, mut seen) = (vec![start], FxHashSet::default());
    while let Some(mut machine) = paths.pop() {
        let flow = match machine.pc {
            pc if !code.contains(&pc) => Flow::Stop,
            pc if seen.len() == MAX_INSTRUCTIONS || !seen.insert(pc) => Flow::Stop,
            _ => machine.flow(),
        };
        let event = match flow {
            Flow::Next | Flow::Either(_) => None,
            Flow::Goto(target) => (!code.contains(&target)).then_some(Event::Jump),
            Flow::Link => Some(Event::Link),
            Flow::Call => Some(Event::Call),
            Flow::Return => Some(Event::Return),
            Flow::Far => Some(Event::Jump),
            Flow::Indirect(register) => Some(Event::Indirect(register)),
            Flow::Stop => Some(Event::DeadEnd),
        };
        if let Some(answer) = event.and_then(|event| visit(event, &machine)) {
            return Some(answer);
        }
        if let Flow::Goto(target) | Flow::Either(target) = flow
            && code.contains(&target)
        {
            let mut branch = machine.clone();
            branch.pc = target;
            paths.push(branch);
        }
        if matches!(flow, Flow::Next | Flow::Link | Flow::Call | Flow::Either(_)) {
            machine.step();
            paths.push(machine);
        }
    }
    None
}
