//! A chain of references from a root, as text and as records.

use std::fmt::Write as _;
use std::io::Write;

use jweft_formats::AsText;
use jweft_model::text::{Label, Plural, Safe};
use jweft_model::{Object, Stacks, frames};
use jweft_session::{Link, Path, Reachability, Root};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::records::FrameRecord;
use crate::recursion::{self, Piece};
use crate::values::class_text;

/// The links of each end of a path that one line shows.
const END: usize = 4;
/// A path of fewer links is shown whole.
const SHORTEST_FOLD: usize = 12;

#[derive(Serialize)]
pub struct PathRecord<'a> {
    root: &'static str,
    root_class: Option<&'a str>,
    root_thread: Option<i64>,
    root_address: AsText<Object>,
    links: Vec<LinkRecord<'a>>,
}

#[derive(Serialize)]
struct LinkRecord<'a> {
    #[serde(flatten)]
    by: By<'a>,
    address: AsText<Object>,
    class: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum By<'a> {
    Field {
        field: &'a str,
    },
    Element {
        index: u32,
    },
    Slot {
        slot: &'static str,
        name: &'a str,
        frame: FrameRecord,
    },
    Handle {
        jni_local: bool,
    },
    Loose {
        loose: bool,
    },
    Omitted {
        omitted: usize,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "path")]
struct Record<'a> {
    address: AsText<Object>,
    strength: Option<&'static str>,
    #[serde(flatten)]
    path: Option<PathRecord<'a>>,
}

impl<'a> PathRecord<'a> {
    pub fn new(path: &'a Path, stacks: &Stacks) -> Self {
        let (root, root_class, root_thread) = match &path.root {
            Root::Class(name) => ("class", Some(&**name), None),
            Root::Constants(name) => ("constants", Some(&**name), None),
            Root::JniGlobal => ("jni-global", None, None),
            Root::Thrown => ("exception", None, None),
            Root::Internal => ("vm", None, None),
            Root::Finalizer => ("finalizer", None, None),
            Root::Thread(thread) => ("thread", None, thread.id),
        };
        let link = |(link, object, class): &'a (Link, Object, std::rc::Rc<str>)| LinkRecord {
            by: match link {
                Link::Field(field) => By::Field { field },
                &Link::Element(index) => By::Element { index },
                Link::Slot(frame, kind, name) => By::Slot {
                    slot: kind.name(),
                    name,
                    frame: FrameRecord::new(stacks, *frame),
                },
                Link::Handle => By::Handle { jni_local: true },
                Link::Loose => By::Loose { loose: true },
                &Link::Omitted(omitted) => By::Omitted { omitted },
            },
            address: AsText(*object),
            class,
        };
        Self {
            root,
            root_class,
            root_thread,
            root_address: AsText(path.start.0),
            links: path.links.iter().map(link).collect(),
        }
    }
}

fn root_text(root: &Root) -> String {
    match root {
        Root::Class(name) => class_text(name),
        Root::Constants(name) => format!("a constant of {}", Safe(name)),
        Root::JniGlobal => "a JNI global reference".into(),
        Root::Thrown => "an exception that is being thrown".into(),
        Root::Internal => "the JVM itself".into(),
        Root::Finalizer => "the objects that await their finalizers".into(),
        Root::Thread(thread) => format!("thread {}", Label::of(thread)),
    }
}

/// What an object on a path is: its class or, for a lambda, its method.
pub fn object_text(path: &Path, (object, class): (Object, &str)) -> String {
    class_text(path.lambda(object).unwrap_or(class))
}

fn link_text(link: &Link, stacks: &Stacks) -> String {
    match link {
        Link::Field(name) => format!(".{}", Safe(name)),
        Link::Element(index) => format!("[{index}]"),
        Link::Slot(frame, kind, name) => format!(
            " at {}, {} {}",
            frames::Text(stacks, *frame),
            kind.name(),
            Safe(name)
        ),
        Link::Handle => " in a JNI local reference".into(),
        Link::Loose => " in the code that it runs, a register or a word".into(),
        Link::Omitted(count) => format!(" ... {} ... ", Plural(*count, "link")),
    }
}

/// A path in one line, as in `shop.Cache.ENTRIES.table[3]`.
pub fn path_text(path: &Path, stacks: &Stacks) -> String {
    let (mut text, count) = (root_text(&path.root), path.links.len());
    if count == 0 && matches!(path.root, Root::Class(_)) {
        return format!("the class {text}, by its static fields together,");
    }
    if count > 0 && !matches!(path.root, Root::Class(_) | Root::Thread(_)) {
        text = format!("({text})");
    }
    for (at, (link, ..)) in path.links.iter().enumerate() {
        match at < END || at + END >= count {
            true => text += &link_text(link, stacks),
            false if at == END => text += " ... ",
            false => {}
        }
    }
    text
}

fn end_fold(left_out: &mut usize, text: &mut String) -> std::fmt::Result {
    match std::mem::take(left_out) {
        0 => Ok(()),
        count => writeln!(text, "  ... {}", Plural(count, "more link")),
    }
}

/// The answer of `jobject --path`. With `whole`, a repeated run of links is not folded.
pub fn print(found: &Reachability, stacks: &Stacks, whole: bool, cx: &mut Context) -> Result<()> {
    let (is_partial, out, object) = (cx.warnings.has_gaps(), &mut cx.out, found.object);
    if out.json {
        return out.record(&Record {
            address: AsText(object),
            strength: found
                .path
                .as_ref()
                .map(|_| if found.is_weak { "weak" } else { "strong" }),
            path: found.path.as_ref().map(|it| PathRecord::new(it, stacks)),
        });
    }
    let Some(path) = &found.path else {
        return Ok(match is_partial {
            true => writeln!(out, "No path to {object} is in what could be read."),
            false => writeln!(out, "{object} is garbage: no root leads to it."),
        }?);
    };
    let how = match (found.is_weak, is_partial) {
        (false, _) => "is kept by",
        (true, false) => {
            "may be collected. Only through a soft or weak reference or a finalizer is it reached from"
        }
        (true, true) => "has no strong path in what could be read. A soft or weak one leads from",
    };
    writeln!(out, "{object} {how} {}:", root_text(&path.root))?;
    let lines = Vec::from_iter(path.links.iter().map(|(link, _, class)| (link, class)));
    let mut text = format!(
        "  {} {}\n",
        path.start.0,
        object_text(path, (path.start.0, &path.start.1))
    );
    let mut left_out = 0;
    for piece in recursion::fold(&lines, if whole { usize::MAX } else { SHORTEST_FOLD }) {
        match piece {
            Piece::Repeats(repeats) => left_out += repeats.frames,
            Piece::Line(at) => match &path.links[at] {
                (Link::Omitted(count), ..) => left_out += count,
                (link, object, class) => {
                    end_fold(&mut left_out, &mut text)?;
                    writeln!(
                        text,
                        "  {}  is {object} {}",
                        link_text(link, stacks).trim(),
                        object_text(path, (*object, class))
                    )?;
                }
            },
        }
    }
    end_fold(&mut left_out, &mut text)?;
    Ok(write!(out, "{text}")?)
}
