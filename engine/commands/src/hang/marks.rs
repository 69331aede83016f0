//! The lines under a frame that say which locks it holds and waits for.

use std::rc::Rc;

use jweft_hang::ResourceKind;
use jweft_model::{SlotKind, Thread, Walk};
use serde::Serialize;

use super::{records, words};
use crate::Session;
use crate::failure::Result;
use crate::style::Safe;

/// A lock that a frame holds or waits for.
#[derive(Serialize)]
pub struct Mark {
    /// An index into the walk's activations.
    #[serde(skip)]
    pub frame: usize,
    /// The line that `cstack` prints under the frame, safe for a terminal.
    #[serde(skip)]
    pub text: String,
    relation: &'static str,
    kind: &'static str,
    address: Option<String>,
    class: Option<Rc<str>>,
    owner: Option<i64>,
}

/// The marks for one stack, whose walk has at least its monitors.
pub fn marks(session: &Session, thread: &Thread, walk: &Walk) -> Result<Vec<Mark>> {
    let (vm, heap, warnings) = (session.vm(), session.vm().heap(), session.warnings());
    let mut marks = Vec::new();
    let awaited = warnings
        .survive(
            "what the thread waits for is missing",
            jweft_hang::awaited(vm, thread),
        )?
        .flatten();
    let top = walk
        .activations
        .iter()
        .position(|activation| !vm.stacks().frame(activation.frame).hidden);
    if let (Some(awaited), Some(frame)) = (&awaited, top) {
        let verb = if awaited.kind == ResourceKind::ClassInit {
            "run"
        } else {
            "held"
        };
        let owner = awaited
            .owner
            .map(|id| format!(", {verb} by #{id}"))
            .unwrap_or_default();
        marks.push(Mark {
            frame,
            text: format!(
                "- waits for {}{owner}",
                words::name(awaited.kind, awaited.object, &awaited.class)
            ),
            relation: "waits-for",
            kind: awaited.kind.name(),
            address: records::address(awaited.object),
            class: Some(awaited.class.clone()),
            owner: awaited.owner,
        });
    }
    let released = awaited.and_then(|awaited| {
        awaited.object.filter(|_| {
            matches!(
                awaited.kind,
                ResourceKind::Monitor | ResourceKind::Notification
            )
        })
    });
    for (frame, activation) in walk.activations.iter().enumerate() {
        for slot in activation
            .slots
            .iter()
            .filter(|slot| slot.kind == SlotKind::Monitor)
        {
            let object = slot.value.as_ref().ok().and_then(|value| value.object());
            let class = object.map(|object| Ok(heap.class(heap.class_of(object)?)?.name.clone()));
            let class = warnings
                .survive("a monitor's class is missing", class.transpose())?
                .flatten();
            let monitor = match &slot.value {
                Ok(_) if object.is_none() => continue,
                Ok(_) => words::name(
                    ResourceKind::Monitor,
                    object,
                    class.as_deref().unwrap_or("?"),
                ),
                Err(reason) => format!("a monitor ({})", Safe(reason)),
            };
            let (relation, text) = match object {
                Some(_) if object == released => {
                    ("released", format!("- gave up {monitor} while it waits"))
                }
                _ => ("holds", format!("- holds {monitor}")),
            };
            let (kind, address) = (ResourceKind::Monitor.name(), records::address(object));
            marks.push(Mark {
                frame,
                text,
                relation,
                kind,
                address,
                class,
                owner: thread.id.filter(|_| relation == "holds"),
            });
        }
    }
    Ok(marks)
}
