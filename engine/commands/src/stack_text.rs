//! An interned stack as text: in one line, or whole.

use std::fmt::Write;

use jweft_model::text::Safe;
use jweft_model::{StackId, Stacks, frames};
use rustc_hash::FxHashMap;

use crate::failure::Result;
use crate::palette::{Palette, Style};
use crate::recursion::{self, Piece};

/// Where a thread is in the application, and what it has called in the JDK from there.
pub fn gist(stacks: &Stacks, stack: StackId, palette: Palette) -> String {
    let Some(top) = frames::top_of_application(stacks, stack) else {
        return String::new();
    };
    let mut text = format!("  {}", frames::Text(stacks, top));
    if stacks.frame(top).approximate {
        text += &palette
            .paint(Style::Notice, frames::APPROXIMATE)
            .to_string();
    }
    let above = frames::shown(stacks, stack, false).take_while(|&frame| frame != top);
    if let Some(callee) = above.last() {
        let method = stacks.method(stacks.frame(callee).method);
        let class = method.class.rsplit('.').next().unwrap_or_default();
        let call = format!(" calls {}.{}", Safe(class), Safe(&method.name));
        text += &palette.paint(Style::Faint, call).to_string();
    }
    text
}

/// A stack as indented lines, with the JDK's frames faint and a recursion counted.
pub fn stack_text(
    stacks: &Stacks,
    stack: StackId,
    hidden: bool,
    palette: Palette,
) -> Result<String> {
    let mut texts = FxHashMap::default();
    for frame in frames::shown(stacks, stack, hidden) {
        texts
            .entry(frame)
            .or_insert_with(|| palette.frame(stacks, frame));
    }
    // Texts are compared, since one line may run both interpreted and compiled.
    let lines = Vec::from_iter(frames::shown(stacks, stack, hidden).map(|frame| &texts[&frame]));
    let mut text = String::new();
    for piece in recursion::fold(&lines, 0) {
        match piece {
            Piece::Line(index) => writeln!(text, "    at {}", lines[index])?,
            Piece::Repeats(repeats) => writeln!(text, "       {repeats}")?,
        }
    }
    Ok(text)
}
