//! Java frames as text and as records.

use std::fmt::{self, Display};
use std::rc::Rc;

use jweft_model::{Frame, FrameId, FrameKind, StackId, Stacks};
use serde::Serialize;

use crate::style::{Palette, Safe, Style};

/// The frames of a stack that a trace shows, innermost first.
pub fn shown(stacks: &Stacks, stack: StackId, hidden: bool) -> impl Iterator<Item = FrameId> + '_ {
    stacks
        .frames(stack)
        .filter(move |&frame| hidden || !stacks.frame(frame).hidden)
}

/// [`shown`] for a thread or a group that may have no stack.
pub fn shown_of(
    stacks: &Stacks,
    stack: Option<StackId>,
    hidden: bool,
) -> impl Iterator<Item = FrameId> + '_ {
    stack
        .into_iter()
        .flat_map(move |stack| shown(stacks, stack, hidden))
}

/// Whether a class belongs to the JDK, so that its frames seldom explain anything.
pub fn is_library(class: &str) -> bool {
    const PACKAGES: [&str; 8] = [
        "java.",
        "javax.",
        "jdk.",
        "sun.",
        "com.sun.",
        "openj9.",
        "com.ibm.oti.",
        "com.ibm.jvm.",
    ];
    class.is_empty() || PACKAGES.iter().any(|package| class.starts_with(package))
}

/// Whether a class is part of parking, which reads the same whatever a thread waits for.
fn is_parking(class: &str) -> bool {
    matches!(
        class,
        "java.lang.VirtualThread"
            | "java.lang.Access"
            | "jdk.internal.misc.Unsafe"
            | "jdk.internal.misc.VirtualThreads"
            | "java.util.concurrent.locks.LockSupport"
            | "java.util.concurrent.locks.AbstractQueuedSynchronizer"
    ) || class.starts_with("java.lang.System$")
}

/// The innermost frame of the application's own code or, if there is none, the innermost that says what the JDK does.
pub fn top_of_application(stacks: &Stacks, stack: StackId) -> Option<FrameId> {
    let first_outside = |dull: fn(&str) -> bool| {
        shown(stacks, stack, false)
            .find(|&frame| !dull(&stacks.method(stacks.frame(frame).method).class))
    };
    first_outside(is_library)
        .or_else(|| first_outside(is_parking))
        .or_else(|| shown(stacks, stack, false).next())
}

/// A frame's class and method: `java.lang.Thread.sleep`. Untrusted text.
pub fn method_name(stacks: &Stacks, frame: FrameId) -> String {
    let frame = stacks.frame(frame);
    let method = stacks.method(frame.method);
    match frame.kind {
        FrameKind::Stub => format!("<{}>", method.name),
        _ => format!("{}.{}", method.class, method.name),
    }
}

/// A frame as Java prints it: `java.lang.Thread.sleep(Thread.java:509)`. Untrusted text.
pub struct Element<'a>(pub &'a Stacks, pub FrameId);

impl Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frame = self.0.frame(self.1);
        f.write_str(&method_name(self.0, self.1))?;
        match (frame.line, &self.0.method(frame.method).file) {
            _ if frame.kind == FrameKind::Stub => Ok(()),
            (Frame::NATIVE_LINE, _) => f.write_str("(Native Method)"),
            (_, None) => f.write_str("(Unknown Source)"),
            (..0, Some(file)) => write!(f, "({file})"),
            (line, Some(file)) => write!(f, "({file}:{line})"),
        }
    }
}

/// An [`Element`] that is safe for a terminal.
pub struct Text<'a>(pub &'a Stacks, pub FrameId);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Safe(&Element(self.0, self.1).to_string()).fmt(f)
    }
}

/// A frame's line in a stack: faint if it is the JDK's, and marked if it may be a little off.
pub fn painted(stacks: &Stacks, id: FrameId, palette: Palette) -> String {
    let (frame, text) = (stacks.frame(id), Text(stacks, id));
    let mut line = if is_library(&stacks.method(frame.method).class) {
        palette.paint(Style::Faint, text).to_string()
    } else {
        text.to_string()
    };
    if frame.approximate {
        line += &palette.paint(Style::Notice, " [approximate]").to_string();
    }
    line
}

/// The `frame` record, without slots.
#[derive(Serialize)]
pub struct Record {
    class: Rc<str>,
    method: Rc<str>,
    file: Option<Rc<str>>,
    line: i32,
    kind: Option<&'static str>,
    hidden: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    approximate: bool,
}

impl Record {
    pub fn new(stacks: &Stacks, frame: FrameId) -> Self {
        let Frame {
            method,
            line,
            kind,
            hidden,
            approximate,
        } = stacks.frame(frame);
        let method = stacks.method(method);
        let (class, file) = (method.class.clone(), method.file.clone());
        Self {
            class,
            method: method.name.clone(),
            file,
            line,
            kind: kind.name(),
            hidden,
            approximate,
        }
    }
}
