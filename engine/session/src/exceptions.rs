//! An exception with its stack trace, those that it suppressed, and its causes.

use std::rc::Rc;

use jweft_classlib::ObjectRef;
use jweft_model::{Frame, Object, Result, frames};
use rustc_hash::FxHashSet;

use crate::Session;
use crate::preview::THROWABLE;

/// Exceptions that are read for one, and frames of each: the VM's default, beyond which it notes none.
const MOST_EXCEPTIONS: usize = 100;
const MOST_FRAMES: usize = 1024;
const MESSAGE_LENGTH: usize = 4096;

/// How an exception is tied to an earlier one in the list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// It is the cause of the one at this index.
    Causes(usize),
    /// The one at this index suppressed it.
    SuppressedBy(usize),
}

/// One exception of those that `printStackTrace` would show. Its texts are untrusted.
pub struct Exception {
    /// The object.
    pub address: Object,
    /// Its class's name.
    pub class: Rc<str>,
    /// The message that it was made with.
    pub message: Option<String>,
    /// Innermost first, as Java prints them.
    pub frames: Vec<String>,
    /// `None` for the first.
    pub tie: Option<Tie>,
}

impl Session {
    /// `root` and the exceptions that it leads to, each once, in the order in which Java prints them.
    pub(crate) fn exceptions(&self, root: Object) -> Result<Vec<Exception>> {
        let (mut all, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending = vec![(self.objects().at(root), None)];
        while let Some((object, tie)) = pending.pop() {
            // An exception without a cause has itself in that field.
            if !seen.insert(object.object()) || !object.is_a(THROWABLE)? {
                continue;
            }
            if all.len() == MOST_EXCEPTIONS {
                let next = object.object();
                (self.warnings()).note(format!("more exceptions follow, from {next} on"));
                break;
            }
            let index = all.len();
            pending.extend(
                object
                    .get("cause")?
                    .map(|it| (it, Some(Tie::Causes(index)))),
            );
            let suppressed = object.get("suppressedExceptions")?;
            let suppressed = suppressed.map_or(Ok(None), |it| it.first_of_list(MOST_EXCEPTIONS))?;
            let suppressed = suppressed.into_iter().flatten().flatten().rev();
            pending.extend(suppressed.map(|it| (it, Some(Tie::SuppressedBy(index)))));
            let message = object
                .get("detailMessage")?
                .map(|it| it.start(MESSAGE_LENGTH));
            let frames = self
                .warnings()
                .survive("a stack trace is missing", self.trace_of(object))?;
            all.push(Exception {
                address: object.object(),
                class: object.class_name()?,
                message: message.transpose()?,
                frames: frames.unwrap_or_default(),
                tie,
            });
        }
        Ok(all)
    }

    /// The trace that Java code has asked for or set, and else the VM's own note.
    fn trace_of(&self, exception: ObjectRef<'_>) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let unassigned = self
            .objects()
            .static_object(THROWABLE, "UNASSIGNED_STACK")?;
        if let Some(elements) = exception
            .get("stackTrace")?
            .filter(|&it| Some(it) != unassigned)
        {
            for element in elements.elements()?.take(MOST_FRAMES) {
                lines.extend(element?.map(element_text).transpose()?);
            }
        } else {
            let (vm, stacks) = (self.vm(), self.vm().stacks());
            let noted = vm.thrown_at(exception.object(), MOST_FRAMES)?.into_iter();
            lines.extend(noted.map(|frame| frames::marked_text(stacks, frame)));
        }
        Ok(lines)
    }
}

fn element_text(element: ObjectRef<'_>) -> Result<String> {
    let text = |name| {
        element
            .get(name)?
            .map(|it| it.start(MESSAGE_LENGTH))
            .transpose()
    };
    let line = element.field("lineNumber")?.int()?;
    let place = match text("fileName")? {
        _ if line == i64::from(Frame::NATIVE_LINE) => "Native Method".to_owned(),
        None => "Unknown Source".to_owned(),
        Some(file) if line < 0 => file,
        Some(file) => format!("{file}:{line}"),
    };
    let (class, method) = (text("declaringClass")?, text("methodName")?);
    Ok(format!(
        "{}.{}({place})",
        class.unwrap_or_default(),
        method.unwrap_or_default()
    ))
}
