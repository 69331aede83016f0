//! The page's stacks, each as a list of numbered lines.

use jweft_model::text::Safe;
use jweft_model::{FrameId, StackId, Stacks, frames, memo};
use serde::Serialize;

use super::Numbering;
use crate::recursion::{self, Piece};

/// A page takes no more stacks once it has reached one of these.
const MOST_STACKS: usize = 20_000;
const MOST_FRAMES: usize = 1_000_000;
const MOST_LINE_BYTES: usize = 3_000_000;

/// A frame's text, how many UTF-16 units of that name its method, and whether it is a library's. The line that
/// counts a recursion has no method.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Line(String, usize, bool);

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Stack {
    /// Innermost first.
    lines: Vec<usize>,
    /// The line that says where a thread is.
    top: Option<usize>,
    /// Why frames are missing beneath these.
    error: Option<String>,
}

/// Stacks that read alike are one, however their frames are run.
pub struct PageStacks<'a> {
    stacks: &'a Stacks,
    hidden: bool,
    pub lines: Numbering<Line>,
    pub all: Numbering<Stack>,
    line_of_frame: Vec<Option<usize>>,
    frames: usize,
    line_bytes: usize,
}

impl<'a> PageStacks<'a> {
    pub fn new(stacks: &'a Stacks, hidden: bool) -> Self {
        Self {
            stacks,
            hidden,
            lines: Numbering::default(),
            all: Numbering::default(),
            line_of_frame: Vec::new(),
            frames: 0,
            line_bytes: 0,
        }
    }

    /// The stack's number, or `None` if the page has no room for it.
    pub fn add(&mut self, stack: Option<StackId>) -> Option<usize> {
        let (stacks, known) = (self.stacks, self.all.values.len());
        if known >= MOST_STACKS || self.frames >= MOST_FRAMES || self.line_bytes >= MOST_LINE_BYTES
        {
            return None;
        }
        let whole =
            Vec::from_iter(frames::shown_of(stacks, stack, self.hidden).map(|it| self.line(it)));
        let lines = Vec::from_iter(recursion::fold(&whole, 0).into_iter().map(
            |piece| match piece {
                Piece::Line(index) => whole[index],
                Piece::Repeats(repeats) => self.lines.number(Line(repeats.to_string(), 0, true)),
            },
        ));
        let length = lines.len();
        let top = stack.and_then(|it| frames::top_of_application(stacks, it));
        let stack = Stack {
            lines,
            top: top.map(|it| self.line(it)),
            error: stack.and_then(|it| Some(Safe(stacks.end(it).error()?).to_string())),
        };
        let number = self.all.number(stack);
        if number == known {
            self.frames += length;
        }
        Some(number)
    }

    fn line(&mut self, frame: FrameId) -> usize {
        let stacks = self.stacks;
        *memo(&mut self.line_of_frame, frame.index(), || {
            let method = Safe(&frames::method_name(stacks, frame)).to_string();
            let text = frames::marked_text(stacks, frame);
            let is_library = frames::is_library(&stacks.method_of(frame).class);
            self.line_bytes += text.len();
            (self.lines).number(Line(text, method.encode_utf16().count(), is_library))
        })
    }
}
