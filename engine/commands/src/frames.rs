//! Java frames as text and as records.

use std::fmt::{self, Display};
use std::rc::Rc;

use jweft_model::{Frame, FrameId, FrameKind, StackId, Stacks};
use serde::Serialize;

use crate::style::Safe;

/// The frames of a stack that a trace shows, innermost first.
pub fn shown(stacks: &Stacks, stack: StackId, hidden: bool) -> impl Iterator<Item = FrameId> + '_ {
    stacks
        .frames(stack)
        .filter(move |&frame| hidden || !stacks.frame(frame).hidden)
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

/// The innermost frame of the application's own code or, if there is none, the innermost that shows.
pub fn top_of_application(stacks: &Stacks, stack: StackId) -> Option<FrameId> {
    shown(stacks, stack, false)
        .find(|&frame| !is_library(&stacks.method(stacks.frame(frame).method).class))
        .or_else(|| shown(stacks, stack, false).next())
}

/// A frame as Java prints it, safe for a terminal: `java.lang.Thread.sleep(Thread.java:509)`.
pub struct Text<'a>(pub &'a Stacks, pub FrameId);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frame = self.0.frame(self.1);
        let method = self.0.method(frame.method);
        if frame.kind == FrameKind::Stub {
            return write!(f, "<{}>", Safe(&method.name));
        }
        write!(f, "{}.{}(", Safe(&method.class), Safe(&method.name))?;
        match (frame.line, &method.file) {
            (Frame::NATIVE_LINE, _) => f.write_str("Native Method)"),
            (_, None) => f.write_str("Unknown Source)"),
            (..0, Some(file)) => write!(f, "{})", Safe(file)),
            (line, Some(file)) => write!(f, "{}:{line})", Safe(file)),
        }
    }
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
