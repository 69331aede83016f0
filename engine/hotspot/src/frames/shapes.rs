//! Recognises frozen stacks that have been walked before.
//!
//! A walk of a continuation's chunks depends on a few of their words: return addresses, and an interpreted frame's
//! method, bytecode and links. Which word it needs next follows from those so far. The walks that succeeded thus form
//! a decision tree, and a continuation that follows it to a leaf has that leaf's stack.

use std::cell::{Cell, RefCell};

use jweft_model::{Object, StackId};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use super::{Frame, Walker, recorded_size, slot};
use crate::code::SiteKind;
use crate::constants::{LINKAGE, WORD};

/// Bounds the tree at a few tens of megabytes. Stacks that come later are walked each time.
const MAX_NODES: usize = 1 << 19;
/// Longer paths seldom repeat, and would use up the tree.
const MAX_PATH: usize = 4096;
/// The answer to [`Question::NextChunk`] after the oldest.
const NO_CHUNK: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Question {
    /// How many bytes of frames has the next chunk?
    NextChunk,
    /// What is in the word this many bytes from the chunk's innermost frame?
    Word(i32),
    Leaf(StackId),
}

struct Node {
    question: Question,
    /// The first answer that was seen. It leads to the node that follows this one.
    usual: u64,
}

#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    /// Where every other answer at a node leads.
    branches: FxHashMap<(u32, u64), u32>,
}

impl Tree {
    #[inline]
    fn follow(&self, node: usize, answer: u64) -> Option<usize> {
        if self.nodes[node].usual == answer {
            return Some(node + 1);
        }
        Some(*self.branches.get(&(node as u32, answer))? as usize)
    }

    fn add(&mut self, path: &[(Question, u64)], stack: StackId) {
        let (mut node, mut known) = (0, 0);
        while node < self.nodes.len() {
            let Some(&(_, answer)) = path
                .get(known)
                .filter(|step| step.0 == self.nodes[node].question)
            else {
                return;
            };
            known += 1;
            node = self.follow(node, answer).unwrap_or_else(|| {
                let end = self.nodes.len();
                self.branches.insert((node as u32, answer), end as u32);
                end
            });
        }
        let rest = path[known..].iter().copied();
        self.nodes.extend(
            rest.chain([(Question::Leaf(stack), 0)])
                .map(|(question, usual)| Node { question, usual }),
        );
    }
}

/// The frozen stacks of one stop.
#[derive(Default)]
pub struct Shapes {
    tree: RefCell<Tree>,
    lookups: Cell<u64>,
    misses: Cell<u64>,
}

impl Shapes {
    /// The stack of an unmounted continuation and the bytes of its chunks, if its like has been learnt.
    #[inline]
    pub fn recognise(&self, walker: &Walker, continuation: Object) -> Option<(StackId, u64)> {
        self.lookups.set(self.lookups.get() + 1);
        let (tree, memory) = (self.tree.borrow(), walker.memory());
        let mut chunks = walker.chunks(continuation);
        let (mut node, mut start, mut bytes) = (0, Address::NULL, 0u64);
        loop {
            let answer = match tree.nodes.get(node)?.question {
                Question::Word(offset) => memory.u64(start.offset(offset.into())).ok()?,
                Question::NextChunk => chunks.next().transpose().ok()?.map_or(NO_CHUNK, |chunk| {
                    start = chunk.frames.start;
                    bytes = bytes.saturating_add(chunk.bytes);
                    chunk.frame_bytes()
                }),
                Question::Leaf(stack) => return Some((stack, bytes)),
            };
            node = tree.follow(node, answer)?;
        }
    }

    /// Notes that a whole walk of `continuation` gave `stack`. The target had been read `reads` times before it.
    pub fn learn(&self, walker: &Walker, continuation: Object, stack: StackId, reads: u64) {
        self.misses.set(self.misses.get() + 1);
        if self.tree.borrow().nodes.len() < MAX_NODES
            && let Some(path) = path(walker, continuation)
            // A page that is fetched again from a target that runs may hold other frames than the walk saw.
            && (!walker.memory().is_running() || walker.memory().stats().reads == reads)
        {
            self.tree.borrow_mut().add(&path, stack);
        }
    }

    /// For `--stats`.
    pub fn counters(&self) -> [(&'static str, u64); 2] {
        [
            ("stack shape lookups", self.lookups.get()),
            ("stack shape misses", self.misses.get()),
        ]
    }
}

/// What a walk of `continuation` asks, with the answers.
fn path(walker: &Walker, continuation: Object) -> Option<Vec<(Question, u64)>> {
    let mut path = Vec::new();
    for chunk in walker.chunks(continuation) {
        let chunk = chunk.ok()?;
        path.push((Question::NextChunk, chunk.frame_bytes()));
        let mut frames = Vec::new();
        walker
            .chunk_frames(&chunk, |frame| super::push(&mut frames, frame))
            .ok()?;
        for (index, frame) in frames.iter().enumerate() {
            for word in deciding_words(walker, frame, index + 1 == frames.len())? {
                let offset = word.0.wrapping_sub(chunk.frames.start.0) as i64;
                path.push((
                    Question::Word(offset.try_into().ok()?),
                    walker.memory().u64(word).ok()?,
                ));
            }
            if path.len() > MAX_PATH {
                return None;
            }
        }
    }
    path.push((Question::NextChunk, NO_CHUNK));
    Some(path)
}

/// The words from which [`Walker::chunk_frames`] makes out a frame and where its caller is.
fn deciding_words(walker: &Walker, frame: &Frame<'_>, is_outermost: bool) -> Option<Vec<Address>> {
    let (at, slots) = (frame.at, &walker.cpu.interpreter);
    let mut words = vec![at.sp - WORD];
    if frame.site.kind == SiteKind::Interpreted {
        words.push(at.sp - LINKAGE);
        words.extend([slots.method, slots.bcp, slots.locals].map(|words| slot(at.fp, words)));
        words.extend((!is_outermost).then(|| slot(at.fp, slots.sender_sp)));
    } else if walker.memory().pointer(at.sp - WORD).ok()? != at.pc {
        // Deoptimised: the true pc lies elsewhere in the frame.
        return None;
    } else if frame.site.may_extend_frame() {
        words.push(recorded_size(frame.site, at));
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use jweft_model::{End, Stacks};

    use super::*;

    #[test]
    fn paths_that_part_keep_their_own_leaves() {
        let stacks = Stacks::default();
        let [left, right] =
            ["left", "right"].map(|name| stacks.intern(&[stacks.intern_stub(name)], End::Bottom));
        let path = |pc| {
            [
                (Question::NextChunk, 64),
                (Question::Word(-8), pc),
                (Question::NextChunk, NO_CHUNK),
            ]
        };
        let mut tree = Tree::default();
        for (pc, stack) in [(1, left), (2, right), (1, left)] {
            tree.add(&path(pc), stack);
        }
        let leaf = |pc| {
            let node = path(pc)
                .iter()
                .try_fold(0, |node, step| tree.follow(node, step.1))?;
            Some(tree.nodes[node].question)
        };
        assert!(leaf(1) == Some(Question::Leaf(left)));
        assert!(leaf(2) == Some(Question::Leaf(right)));
        assert!(leaf(3).is_none());
        assert_eq!(tree.nodes.len(), 6);
    }
}
