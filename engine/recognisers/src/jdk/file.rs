//! Files and pipes, by their paths.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind};

use crate::recogniser::{Found, Recogniser, Waiter};

/// Each has an `fd`, and a `path` if it was opened by one.
const CLASSES: [&str; 6] = [
    "java.io.FileInputStream",
    "java.io.FileOutputStream",
    "java.io.RandomAccessFile",
    "sun.nio.ch.FileChannelImpl",
    "sun.nio.ch.SinkChannelImpl",
    "sun.nio.ch.SourceChannelImpl",
];
/// The streams between a JVM and its child. They wrap a file's stream.
const CHILD_STREAMS: [&str; 2] = ["$ProcessPipeInputStream", "$ProcessPipeOutputStream"];
const STANDARD_INPUT: i64 = 0;
/// `PATH_MAX`.
const LONGEST_PATH: usize = 4096;

pub struct File;

fn action(method: &Method) -> Option<Action> {
    let actions = [
        ("read", Action::Read),
        ("implRead", Action::Read),
        ("write", Action::Write),
        ("implWrite", Action::Write),
        ("force", Action::Write),
        ("open", Action::Open),
        ("lock", Action::Lock),
    ];
    let found = actions.iter().find(|it| method.name.starts_with(it.0));
    found
        .filter(|_| CLASSES.contains(&&*method.class))
        .map(|it| it.1)
}

/// The number of a stream's file descriptor, if it is open.
pub fn descriptor(stream: ObjectRef) -> Result<Option<i64>> {
    let number = stream
        .get("fd")?
        .map(|it| it.field("fd")?.int())
        .transpose()?;
    Ok(number.filter(|&number| number >= 0))
}

impl Recogniser for File {
    fn knows(&self, method: &Method) -> bool {
        action(method).is_some()
    }

    fn blocks_in_native(&self) -> bool {
        true
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let mut facts = Facts {
            action: waiter.method().and_then(|it| action(&it)),
            ..Facts::default()
        };
        let Some(stream) = waiter.find(&CLASSES)? else {
            return Ok(Some(Found::Outside(ResourceKind::File, facts.into())));
        };
        let descriptor = descriptor(stream)?;
        facts.path = stream
            .get("path")?
            .map(|path| path.start(LONGEST_PATH))
            .transpose()?;
        let mut is_childs = false;
        for object in waiter.slots()? {
            let class = object.class_name()?;
            is_childs |= class.ends_with("Process$PipeInputStream")
                || CHILD_STREAMS.iter().any(|it| class.ends_with(it));
        }
        facts.name = match descriptor {
            _ if facts.path.is_some() => None,
            _ if is_childs => Some("a child process".into()),
            Some(STANDARD_INPUT) => return Ok(Some(Found::Work)),
            Some(1) => Some("standard output".into()),
            Some(2) => Some("standard error".into()),
            Some(number) => Some(format!("file descriptor {number}")),
            None => None,
        };
        facts
            .descriptors
            .extend(descriptor.filter(|_| facts.path.is_none()));
        Ok(Some(Found::Outside(ResourceKind::File, facts.into())))
    }
}
