//! The `object` record.

use jweft_formats::AsText;
use jweft_model::Object;
use jweft_session::{Exception, Member, ObjectTree, OpenedObject, Place, Tie};
use serde::Serialize;

use crate::failure::Result;
use crate::output::Output;
use crate::values::{BriefRecord, ContentRecord};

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
    #[serde(skip_serializing_if = "String::is_empty")]
    bytes: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exceptions: Vec<ExceptionRecord<'a>>,
}

#[derive(Serialize)]
struct MemberRecord<'a> {
    #[serde(flatten)]
    field: Option<FieldRecord<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<ContentRecord<'a>>,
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

#[derive(Serialize)]
struct ExceptionRecord<'a> {
    address: AsText<Object>,
    class: &'a str,
    message: Option<&'a str>,
    trace: &'a [String],
    cause_of: Option<usize>,
    suppressed_by: Option<usize>,
}

pub fn print_records(tree: &ObjectTree, out: &mut Output) -> Result<()> {
    tree.objects
        .iter()
        .try_for_each(|it| out.record(&record(it)))
}

fn record(object: &OpenedObject) -> Record<'_> {
    let (fields, elements) = object
        .members
        .iter()
        .map(member)
        .partition(|it| it.field.is_some());
    Record {
        brief: BriefRecord::new(&object.brief),
        size: object.size,
        depth: object.depth,
        mirrors: object.mirrors.as_deref(),
        fields,
        elements: object.has_elements.then_some(elements),
        bytes: object
            .bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
        exceptions: object.exceptions.iter().map(exception).collect(),
    }
}

fn member(member: &Member) -> MemberRecord<'_> {
    let mut record = MemberRecord {
        field: None,
        key: None,
        content: ContentRecord::new(&member.content),
    };
    match &member.place {
        Place::Field(field) => {
            record.field = Some(FieldRecord {
                name: &field.name,
                r#type: &field.type_name,
                declared_by: &field.declared_by,
                r#static: field.is_static,
            })
        }
        Place::Key(key, _) => record.key = Some(ContentRecord::new(key)),
        Place::Index(_) => {}
    }
    record
}

fn exception(exception: &Exception) -> ExceptionRecord<'_> {
    let (cause_of, suppressed_by) = match exception.tie {
        Some(Tie::Causes(index)) => (Some(index), None),
        Some(Tie::SuppressedBy(index)) => (None, Some(index)),
        None => (None, None),
    };
    ExceptionRecord {
        address: AsText(exception.address),
        class: &exception.class,
        message: exception.message.as_deref(),
        trace: &exception.frames,
        cause_of,
        suppressed_by,
    }
}
