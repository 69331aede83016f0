//! `jobject`: an object's class and fields, and those of the objects that it refers to.

use std::io::Write;

use jweft_model::Object;
use jweft_model::text::{Bytes, Plural, Safe};
use jweft_session::{Content, Member, OpenedObject};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::output::Output;
use crate::palette::Style;
use crate::values::{BriefRecord, ContentRecord};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The object; in a debugger, any expression
    #[arg(value_name = "ADDR", required = true)]
    address: Vec<String>,
    /// Levels of fields to show, up to 100
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=100))]
    depth: u32,
    /// Elements to show of each array, up to 1,000,000
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    limit: u32,
}

/// The `object` record.
#[derive(Serialize)]
#[serde(tag = "type", rename = "object")]
struct Record<'a> {
    #[serde(flatten)]
    brief: BriefRecord<'a>,
    size: u64,
    depth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    mirrors: Option<&'a str>,
    fields: Vec<MemberRecord<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elements: Option<Vec<MemberRecord<'a>>>,
}

#[derive(Serialize)]
struct MemberRecord<'a> {
    #[serde(flatten)]
    field: Option<FieldRecord<'a>>,
    #[serde(flatten)]
    content: ContentRecord<'a>,
}

#[derive(Serialize)]
struct FieldRecord<'a> {
    name: &'a str,
    r#type: &'a str,
    declared_by: &'a str,
    r#static: bool,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let address = cx.address(&args.address)?;
    let objects = cx.read("objects", |session| {
        let root = session.vm().heap().object_at(address)?;
        Ok(session.object_tree(root, args.depth, args.limit)?)
    })?;
    print(&objects, &mut cx.out)
}

pub fn print(objects: &[OpenedObject], out: &mut Output) -> Result<()> {
    if out.json {
        return objects.iter().try_for_each(|it| out.record(&record(it)));
    }
    let root = &objects[0];
    // A precision has 16 bits. `--json` gives the rest of a longer string.
    let length = root
        .brief
        .text
        .as_ref()
        .map_or(0, String::len)
        .min(u16::MAX.into());
    let title = format!("{:.length$}", BriefRecord::new(&root.brief));
    writeln!(
        out,
        "{}, {}",
        out.palette.paint(Style::Heading, title),
        Bytes(root.size)
    )?;
    let opened = objects.iter().map(|it| it.brief.address).collect();
    print_members(objects, root, &opened, out)
}

fn record(object: &OpenedObject) -> Record<'_> {
    fn member(member: &Member) -> MemberRecord<'_> {
        MemberRecord {
            field: member.field.as_ref().map(|field| FieldRecord {
                name: &field.name,
                r#type: &field.type_name,
                declared_by: &field.declared_by,
                r#static: field.is_static,
            }),
            content: ContentRecord::new(&member.content),
        }
    }
    Record {
        brief: BriefRecord::new(&object.brief),
        size: object.size,
        depth: object.depth,
        mirrors: object.mirrors.as_deref(),
        fields: object.fields.iter().map(member).collect(),
        elements: object
            .elements
            .as_ref()
            .map(|it| it.iter().map(member).collect()),
    }
}

fn print_members(
    objects: &[OpenedObject],
    object: &OpenedObject,
    opened: &FxHashSet<Object>,
    out: &mut Output,
) -> Result<()> {
    let (indent, palette) = ("  ".repeat(object.depth as usize + 1), out.palette);
    if let Some(class) = &object.mirrors {
        writeln!(out, "{indent}stands for {}", Safe(class))?;
    }
    for (index, member) in object.members().iter().enumerate() {
        let content = ContentRecord::new(&member.content);
        match &member.field {
            Some(field) => {
                let modifier = if field.is_static { "static " } else { "" };
                let declared = palette.paint(
                    Style::Faint,
                    format!("{modifier}{}", Safe(&field.type_name)),
                );
                let value = content.after(Some(&field.type_name));
                write!(out, "{indent}{declared} {} = {value}", Safe(&field.name))?;
            }
            None => write!(out, "{indent}[{index}] = {}", content.after(None))?,
        }
        match (&member.content, member.opens) {
            (_, Some(next)) => {
                writeln!(out)?;
                print_members(objects, &objects[next], opened, out)?;
            }
            (Content::Object(brief), None) if opened.contains(&brief.address) => {
                writeln!(
                    out,
                    "  {}",
                    palette.paint(Style::Faint, "(opened elsewhere)")
                )?;
            }
            _ => writeln!(out)?,
        }
    }
    if let (Some(elements), Some(length)) = (&object.elements, object.brief.length)
        && let more @ 1.. = length as usize - elements.len()
    {
        writeln!(
            out,
            "{indent}... and {}; --limit N shows more",
            Plural(more, "more element")
        )?;
    }
    Ok(())
}
