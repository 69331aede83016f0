//! Colour for a terminal.

use std::fmt::{self, Display};

use jweft_model::text::Safe;
use jweft_model::{FrameId, Stacks, State, Thread, frames};

/// What a piece of text is to the reader.
#[derive(Clone, Copy)]
pub enum Style {
    /// What to read first.
    Heading,
    /// What can be skipped.
    Faint,
    /// Something to paste into a command.
    Address,
    /// At work.
    Good,
    /// Worth a second look.
    Notice,
    /// Trouble.
    Bad,
}

/// Paints text, or leaves it plain where there is no terminal.
#[derive(Clone, Copy)]
pub struct Palette {
    pub colour: bool,
}

impl Palette {
    /// `text` in a style. A width given to the result applies to the text.
    pub fn paint<T: Display>(self, style: Style, text: T) -> impl Display + use<T> {
        Painted(self.colour.then_some(style), text)
    }

    /// A state's name, in a colour if it stands out.
    pub fn state(self, state: Option<State>) -> impl Display + use<> {
        self.named_state(state, state.map(State::name))
    }

    /// The same for a thread's or a task's own.
    pub fn state_of(self, thread: &Thread) -> impl Display + use<> {
        self.named_state(thread.state, thread.state_name())
    }

    /// The same under another name.
    pub fn named_state(
        self,
        state: Option<State>,
        name: Option<&'static str>,
    ) -> impl Display + use<> {
        let style = match state {
            Some(State::Runnable) => Some(Style::Good),
            Some(State::Blocked) => Some(Style::Bad),
            Some(State::Waiting | State::TimedWaiting) => None,
            _ => Some(Style::Faint),
        };
        Painted(style.filter(|_| self.colour), name.unwrap_or("UNKNOWN"))
    }

    /// A command that shows a thread, to be pasted.
    pub fn cstack<T: Display>(self, words: T) -> impl Display + use<T> {
        self.paint(Style::Address, format!("cstack {words}"))
    }

    /// A frame's line in a stack: faint if it is the JDK's, and marked if it may be a little off.
    pub fn frame(self, stacks: &Stacks, id: FrameId) -> String {
        let is_library = frames::is_library(&stacks.method_of(id).class);
        let style = Some(Style::Faint).filter(|_| is_library && self.colour);
        let mut line = Painted(style, frames::Text(stacks, id)).to_string();
        if stacks.frame(id).approximate {
            line += &self.paint(Style::Notice, frames::APPROXIMATE).to_string();
        }
        line
    }

    /// The line that ends a stack with frames missing.
    pub fn incomplete(self, error: &str) -> impl Display + use<> {
        self.paint(Style::Bad, format!("incomplete: {}", Safe(error)))
    }
}

struct Painted<T>(Option<Style>, T);

impl<T: Display> Display for Painted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(style) = self.0 else {
            return self.1.fmt(f);
        };
        f.write_str(match style {
            Style::Heading => "\x1b[1m",
            Style::Faint => "\x1b[2m",
            Style::Address => "\x1b[36m",
            Style::Good => "\x1b[32m",
            Style::Notice => "\x1b[33m",
            Style::Bad => "\x1b[31m",
        })?;
        self.1.fmt(f)?;
        f.write_str("\x1b[0m")
    }
}
