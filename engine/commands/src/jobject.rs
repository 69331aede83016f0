//! `jobject`: an object's class and fields, and those of the objects that it refers to.

use std::io::Write;
use std::rc::Rc;

use jweft_model::{Class, Field, Kind, Object, Value, limits};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::Session;
use crate::context::Context;
use crate::failure::Result;
use crate::output::Output;
use crate::style::{Bytes, Plural, Safe, Style};
use crate::values::{Brief, Content};

/// Fields and elements read in all. Each level can multiply them, so depth and length alone bound little.
const MOST_VALUES: usize = 1 << 20;
/// Characters kept of all strings together.
const MOST_TEXT: usize = 64 << 20;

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
struct Record {
    #[serde(flatten)]
    brief: Brief,
    size: u64,
    depth: u32,
    /// For a `java.lang.Class`, the class that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    mirrors: Option<Rc<str>>,
    fields: Vec<Member>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elements: Option<Vec<Member>>,
}

/// A field or an element.
#[derive(Serialize)]
struct Member {
    #[serde(flatten)]
    field: Option<Declaration>,
    #[serde(flatten)]
    content: Content,
    /// The record that shows the object referred to, if this is the first reference to it.
    #[serde(skip)]
    opens: Option<usize>,
}

#[derive(Serialize)]
struct Declaration {
    name: Rc<str>,
    r#type: String,
    declared_by: Rc<str>,
    r#static: bool,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let address = cx.address(&args.address)?;
    let session = cx.session()?;
    let records = explore(&session, session.vm().heap().object_at(address)?, args)?;
    cx.resume();
    if cx.out.json {
        return records.iter().try_for_each(|record| cx.out.record(record));
    }
    let (root, palette) = (&records[0], cx.out.palette);
    // A precision has 16 bits. `--json` gives the rest of a longer string.
    let length = root
        .brief
        .text
        .as_ref()
        .map_or(0, String::len)
        .min(u16::MAX.into());
    let title = palette.paint(Style::Heading, format!("{:.length$}", root.brief));
    writeln!(cx.out, "{title}, {}", Bytes(root.size))?;
    let shown = records
        .iter()
        .map(|record| record.brief.address.0)
        .collect();
    print_members(&records, root, &shown, &mut cx.out)
}

/// Reads breadth first, so that each object is shown once, and as near to the first as it can be.
fn explore(session: &Session, root: Object, args: &Args) -> Result<Vec<Record>> {
    let mut records = vec![read(session, root, 0, args)?];
    let mut seen = FxHashSet::from_iter([root]);
    let (mut next, mut values, mut text) = (0, 0, 0);
    while next < records.len() && records[next].depth + 1 < args.depth {
        let depth = records[next].depth + 1;
        for position in 0..records[next].members().count() {
            let Content::Object(brief) = &records[next].member(position).content else {
                continue;
            };
            let object = brief.address.0;
            if brief.text.is_some() || !seen.insert(object) {
                continue;
            }
            if values > MOST_VALUES || text > MOST_TEXT {
                session.warnings().gap(format!("objects from depth {depth} on are not all opened, as there are too many; lower --depth or --limit"));
                return Ok(records);
            }
            match read(session, object, depth, args) {
                Ok(record) => {
                    values += record.members().count();
                    text += record.members().map(Member::text_length).sum::<usize>();
                    records[next].member(position).opens = Some(records.len());
                    records.push(record);
                }
                Err(crate::Failure::NoAnswer(why)) => session
                    .warnings()
                    .gap(format!("the fields of {object} are missing: {why}")),
                Err(failure) => return Err(failure),
            }
        }
        next += 1;
    }
    Ok(records)
}

fn read(session: &Session, object: Object, depth: u32, args: &Args) -> Result<Record> {
    let heap = session.vm().heap();
    session.process().memory().check_cancelled()?;
    let brief = Brief::read(session, object, limits::STRING_LENGTH)?;
    let mut record = Record {
        brief,
        size: heap.size_of(object)?,
        depth,
        mirrors: None,
        fields: Vec::new(),
        elements: None,
    };
    let mirrored = if &*record.brief.class == "java.lang.Class" {
        heap.mirrored(object)?
    } else {
        None
    };
    record.mirrors = mirrored
        .map(|class| heap.class(class))
        .transpose()?
        .map(|info| info.name.clone());
    if depth == args.depth {
        return Ok(record);
    }
    let class = heap.class_of(object)?;
    if heap.class(class)?.element.is_some() {
        record.elements = Some(elements(session, object, args.limit)?);
    }
    for (_, info) in heap.ancestry(class)?.iter().rev() {
        for field in info.fields.iter().filter(|field| !field.is_static) {
            record.fields.push(Member::new(
                session,
                Some((field, &info.name)),
                heap.value(object, field),
            )?);
        }
    }
    if let Some(class) = mirrored {
        record.fields.extend(statics(session, class)?);
    }
    Ok(record)
}

fn statics(session: &Session, class: Class) -> Result<Vec<Member>> {
    let heap = session.vm().heap();
    let info = heap.class(class)?;
    let fields = info.fields.iter().filter(|field| field.is_static);
    fields
        .map(|field| {
            Member::new(
                session,
                Some((field, &info.name)),
                heap.static_value(class, field),
            )
        })
        .collect()
}

fn elements(session: &Session, object: Object, limit: u32) -> Result<Vec<Member>> {
    let heap = session.vm().heap();
    let array = heap.array(object)?;
    let element = |index| match array.element.size() {
        None => heap.element(object, index).map(Value::Reference),
        Some(size) => {
            let mut bytes = [0; 8];
            heap.elements(object, index, &mut bytes[..size])
                .map(|()| array.element.value(u64::from_le_bytes(bytes)))
        }
    };
    let (mut members, mut text) = (Vec::new(), 0);
    for index in 0..array.length.min(limit) {
        let member = Member::new(session, None, element(index))?;
        text += member.text_length();
        members.push(member);
        if text > MOST_TEXT {
            break;
        }
    }
    Ok(members)
}

impl Record {
    fn members(&self) -> impl Iterator<Item = &Member> {
        self.elements.as_ref().unwrap_or(&self.fields).iter()
    }

    fn member(&mut self, position: usize) -> &mut Member {
        &mut self.elements.as_mut().unwrap_or(&mut self.fields)[position]
    }
}

impl Member {
    fn new(
        session: &Session,
        field: Option<(&Field, &Rc<str>)>,
        value: jweft_model::Result<Value>,
    ) -> Result<Self> {
        let content = match value {
            Ok(value) => Content::read(session, value)?,
            Err(error) => Content::of(Err(error))?,
        };
        if let Content::Unavailable(why) = &content {
            session.warnings().gap(format!("a value is missing: {why}"));
        }
        let field = field.map(|(field, class)| Declaration {
            name: field.name.clone(),
            r#type: Kind::spell(&field.descriptor),
            declared_by: class.clone(),
            r#static: field.is_static,
        });
        Ok(Self {
            field,
            content,
            opens: None,
        })
    }

    fn text_length(&self) -> usize {
        match &self.content {
            Content::Object(brief) => brief.text.as_ref().map_or(0, String::len),
            _ => 0,
        }
    }
}

fn print_members(
    records: &[Record],
    record: &Record,
    shown: &FxHashSet<Object>,
    out: &mut Output,
) -> Result<()> {
    let (indent, palette) = ("  ".repeat(record.depth as usize + 1), out.palette);
    if let Some(class) = &record.mirrors {
        writeln!(out, "{indent}stands for {}", Safe(class))?;
    }
    for (index, member) in record.members().enumerate() {
        match &member.field {
            Some(field) => {
                let declared = format!(
                    "{}{}",
                    if field.r#static { "static " } else { "" },
                    Safe(&field.r#type)
                );
                write!(
                    out,
                    "{indent}{} {} = {}",
                    palette.paint(Style::Faint, declared),
                    Safe(&field.name),
                    member.content.after(Some(&field.r#type))
                )?;
            }
            None => write!(out, "{indent}[{index}] = {}", member.content.after(None))?,
        }
        match (&member.content, member.opens) {
            (_, Some(opened)) => {
                writeln!(out)?;
                print_members(records, &records[opened], shown, out)?;
            }
            (Content::Object(brief), None) if shown.contains(&brief.address.0) => {
                writeln!(
                    out,
                    "  {}",
                    palette.paint(Style::Faint, "(opened elsewhere)")
                )?;
            }
            _ => writeln!(out)?,
        }
    }
    if let (Some(elements), Some(length)) = (&record.elements, record.brief.length)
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
