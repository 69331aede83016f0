//! An object with its members beneath it, one to a line.

use std::io::Write;

use jweft_model::Object;
use jweft_model::text::{Bytes, Count, Plural, Quoted, Safe};
use jweft_session::{
    BYTES_IN_A_ROW, Content, Exception, ObjectTree, OpenedObject, Place, Tie, as_text,
};
use rustc_hash::FxHashMap;

use crate::failure::Result;
use crate::output::Output;
use crate::palette::Style;
use crate::recursion::{self, Piece};
use crate::values::{BriefRecord, ContentRecord};

/// A recursion of fewer frames in an exception's trace is shown whole.
const SHORTEST_FOLD: usize = 20;

pub fn print(tree: &ObjectTree, shows_size: bool, out: &mut Output) -> Result<()> {
    let root = &tree.objects[0];
    // A precision has 16 bits. `--json` gives the rest of a longer string.
    let length = (root.brief.text.as_ref())
        .map_or(0, String::len)
        .min(u16::MAX.into());
    let title = format!("{:.length$}", BriefRecord::new(&root.brief).above(root));
    write!(out, "{}", out.palette.paint(Style::Heading, title))?;
    if shows_size {
        write!(out, ", {}", Bytes(root.size))?;
    }
    writeln!(out)?;
    let opened = tree
        .objects
        .iter()
        .map(|it| (it.brief.address, it))
        .collect();
    print_members(root, &opened, out)?;
    if tree.is_cut {
        writeln!(
            out,
            "... not all objects are opened. jprint ADDRESS opens one, and --all every one"
        )?;
    }
    Ok(())
}

fn print_members(
    object: &OpenedObject,
    opened: &FxHashMap<Object, &OpenedObject>,
    out: &mut Output,
) -> Result<()> {
    let (indent, palette) = ("  ".repeat(object.depth as usize + 1), out.palette);
    // A later field is a subclass's, and hides an earlier one of its name.
    let fields = object.members.iter().filter_map(|it| match &it.place {
        Place::Field(field) => Some((&field.name, &field.declared_by)),
        _ => None,
    });
    let nearest = FxHashMap::from_iter(fields);
    for member in &object.members {
        let mut declared_type = None;
        match &member.place {
            Place::Field(field) => {
                let modifier = if field.is_static { "static " } else { "" };
                let declared = palette.paint(
                    Style::Faint,
                    format!("{modifier}{}", Safe(&field.type_name)),
                );
                write!(out, "{indent}{declared} {}", Safe(&field.name))?;
                if *nearest[&field.name] != field.declared_by {
                    write!(out, " (of {})", Safe(&field.declared_by))?;
                }
                declared_type = Some(&*field.type_name);
            }
            Place::Index(index) => write!(out, "{indent}[{index}]")?,
            Place::Key(_, text) => write!(out, "{indent}[{}]", Safe(text))?,
        }
        let (content, target) = match &member.content {
            Content::Object(brief) if opened.contains_key(&brief.address) => {
                let target = opened[&brief.address];
                (
                    ContentRecord::Object(BriefRecord::new(brief).above(target)),
                    Some(target),
                )
            }
            content => (ContentRecord::new(content), None),
        };
        write!(out, " = {}", content.after(declared_type))?;
        match (target, member.opens) {
            (Some(target), Some(_)) => {
                writeln!(out)?;
                print_members(target, opened, out)?;
            }
            (Some(_), None) => writeln!(
                out,
                "  {}",
                palette.paint(Style::Faint, "(opened elsewhere)")
            )?,
            (None, _) => writeln!(out)?,
        }
    }
    let bytes = print_bytes(object, &indent, out)?;
    if object.has_more {
        let elements = object
            .members
            .iter()
            .filter(|it| !matches!(it.place, Place::Field(_)));
        let total = object.brief.count.or(object.brief.length.map(u64::from));
        let more =
            match total.map(|total| (total as usize).saturating_sub(elements.count() + bytes)) {
                Some(more @ 1..) => Plural(more, "more element").to_string(),
                _ => "more elements".to_owned(),
            };
        writeln!(out, "{indent}... and {more}; --limit N shows more")?;
    }
    print_exceptions(&object.exceptions, &indent, out)
}

/// Text as a string for each line, and all else in hexadecimal. Returns how many elements that was.
fn print_bytes(object: &OpenedObject, indent: &str, out: &mut Output) -> Result<usize> {
    let (bytes, has_characters) = (&object.bytes, &*object.brief.class == "[C");
    let text = match has_characters {
        true => str::from_utf8(bytes).ok(),
        false => as_text(bytes, object.has_more),
    };
    if let Some(text) = text {
        for line in text.split_inclusive('\n') {
            writeln!(out, "{indent}{}", Quoted(line))?;
        }
        return Ok(if has_characters {
            text.encode_utf16().count()
        } else {
            text.len()
        });
    }
    for (offset, row) in (0..)
        .step_by(BYTES_IN_A_ROW)
        .zip(bytes.chunks(BYTES_IN_A_ROW))
    {
        let digits = String::from_iter(row.iter().map(|byte| format!("{byte:02x} ")));
        let letter = |&byte: &u8| {
            if matches!(byte, b' '..=b'~') {
                byte.into()
            } else {
                '.'
            }
        };
        let (letters, width) = (
            String::from_iter(row.iter().map(letter)),
            3 * BYTES_IN_A_ROW,
        );
        writeln!(out, "{indent}{offset:04x}  {digits:width$} {letters}")?;
    }
    Ok(bytes.len())
}

/// As `printStackTrace` does, beneath the line that names the first.
fn print_exceptions(all: &[Exception], indent: &str, out: &mut Output) -> Result<()> {
    let mut indents = Vec::<String>::new();
    for exception in all {
        let (indent, shared) = match exception.tie {
            None => (indent.to_owned(), 0),
            Some(tie) => {
                let (caption, outer, deeper) = match tie {
                    Tie::Causes(outer) => ("Caused by", outer, ""),
                    Tie::SuppressedBy(outer) => ("Suppressed", outer, "  "),
                };
                let indent = format!("{}{deeper}", indents[outer]);
                write!(
                    out,
                    "{indent}{caption}: {} {}",
                    exception.address,
                    Safe(&exception.class)
                )?;
                (exception.message.iter()).try_for_each(|it| write!(out, " {}", Quoted(it)))?;
                writeln!(out)?;
                let pairs = exception
                    .frames
                    .iter()
                    .rev()
                    .zip(all[outer].frames.iter().rev());
                (
                    indent,
                    pairs.take_while(|(ours, theirs)| ours == theirs).count(),
                )
            }
        };
        let own = &exception.frames[..exception.frames.len() - shared];
        for piece in recursion::fold(own, SHORTEST_FOLD) {
            match piece {
                Piece::Line(index) => writeln!(out, "{indent}  at {}", Safe(&own[index]))?,
                Piece::Repeats(repeats) => writeln!(out, "{indent}  {repeats}")?,
            }
        }
        if shared > 0 {
            writeln!(out, "{indent}  ... {} more", Count(shared as u64))?;
        }
        indents.push(indent);
    }
    Ok(())
}
