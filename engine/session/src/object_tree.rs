//! An object's fields, and those of the objects that it refers to.

use std::rc::Rc;

use jweft_model::{Class, Field, Kind, Object, Result, Value, limits};
use rustc_hash::FxHashSet;

use crate::{Brief, Content, Session};

/// Fields and elements read in all. Each level can multiply them, so depth and length alone bound little.
const MOST_VALUES: usize = 1 << 20;
/// Characters kept of all strings together.
const MOST_TEXT: usize = 64 << 20;

/// An object with its fields or elements.
pub struct OpenedObject {
    /// What it is.
    pub brief: Brief,
    /// The bytes that it takes in the heap.
    pub size: u64,
    /// References between it and the object that was asked for.
    pub depth: u32,
    /// For a `java.lang.Class`, the class that it stands for.
    pub mirrors: Option<Rc<str>>,
    /// Its fields; for a `java.lang.Class`, that class's static ones too.
    pub fields: Vec<Member>,
    /// An array's first elements.
    pub elements: Option<Vec<Member>>,
}

/// A field or an element.
pub struct Member {
    /// `None` for an element.
    pub field: Option<Declaration>,
    /// What it holds.
    pub content: Content,
    /// The index of the opened object that it refers to, if this is the first reference to that.
    pub opens: Option<usize>,
}

/// A field as source code declares it.
pub struct Declaration {
    /// Its name.
    pub name: Rc<str>,
    /// Its type.
    pub type_name: String,
    /// The class that has it.
    pub declared_by: Rc<str>,
    /// Whether it belongs to that class.
    pub is_static: bool,
}

impl Session {
    /// Opens `root` and what it refers to, down to `depth` levels of fields, with `length` elements of each array.
    /// It reads breadth first, so each object comes once, and as near to the first as it can be.
    pub fn object_tree(&self, root: Object, depth: u32, length: u32) -> Result<Vec<OpenedObject>> {
        let open = |object, level| {
            OpenedObject::read(self, object, level, (level < depth).then_some(length))
        };
        let mut all = vec![open(root, 0)?];
        let mut seen = FxHashSet::from_iter([root]);
        let (mut next, mut values, mut text) = (0, 0, 0);
        while next < all.len() && all[next].depth + 1 < depth {
            let level = all[next].depth + 1;
            for position in 0..all[next].members().len() {
                let Content::Object(brief) = &all[next].members()[position].content else {
                    continue;
                };
                let object = brief.address;
                if brief.text.is_some() || !seen.insert(object) {
                    continue;
                }
                if values > MOST_VALUES || text > MOST_TEXT {
                    self.warnings().gap(format!(
                        "objects from depth {level} on are not all opened, as there are too many; lower --depth or --limit"
                    ));
                    return Ok(all);
                }
                let missing = format!("the fields of {object} are missing");
                if let Some(opened) = self.warnings().survive(&missing, open(object, level))? {
                    values += opened.members().len();
                    text += opened
                        .members()
                        .iter()
                        .map(Member::text_length)
                        .sum::<usize>();
                    let index = all.len();
                    let holder = &mut all[next];
                    holder.elements.as_mut().unwrap_or(&mut holder.fields)[position].opens =
                        Some(index);
                    all.push(opened);
                }
            }
            next += 1;
        }
        Ok(all)
    }
}

impl OpenedObject {
    /// Its elements if it is an array, and otherwise its fields.
    pub fn members(&self) -> &[Member] {
        self.elements.as_ref().unwrap_or(&self.fields)
    }

    /// Without a `length`, it has no members.
    fn read(session: &Session, object: Object, depth: u32, length: Option<u32>) -> Result<Self> {
        let heap = session.vm().heap();
        heap.memory().check_cancelled()?;
        let brief = Brief::read(session, object, limits::STRING_LENGTH)?;
        let is_mirror = &*brief.class == "java.lang.Class";
        let mirrored = is_mirror
            .then(|| heap.mirrored(object))
            .transpose()?
            .flatten();
        let mirrors = mirrored.map(|class| heap.class(class)).transpose()?;
        let mut opened = Self {
            brief,
            size: heap.size_of(object)?,
            depth,
            mirrors: mirrors.map(|info| info.name.clone()),
            fields: Vec::new(),
            elements: None,
        };
        let Some(length) = length else {
            return Ok(opened);
        };
        let class = heap.class_of(object)?;
        if heap.class(class)?.element.is_some() {
            opened.elements = Some(elements(session, object, length)?);
        }
        for (_, info) in heap.ancestry(class)?.iter().rev() {
            for field in info.fields.iter().filter(|field| !field.is_static) {
                let value = heap.value(object, field);
                opened
                    .fields
                    .push(Member::read(session, Some((field, &info.name)), value)?);
            }
        }
        if let Some(class) = mirrored {
            opened.fields.extend(statics(session, class)?);
        }
        Ok(opened)
    }
}

fn statics(session: &Session, class: Class) -> Result<Vec<Member>> {
    let heap = session.vm().heap();
    let info = heap.class(class)?;
    let fields = info.fields.iter().filter(|field| field.is_static);
    (fields.map(|field| {
        Member::read(
            session,
            Some((field, &info.name)),
            heap.static_value(class, field),
        )
    }))
    .collect()
}

fn elements(session: &Session, object: Object, limit: u32) -> Result<Vec<Member>> {
    let heap = session.vm().heap();
    let array = heap.array(object)?;
    let element = |index| match array.element.size() {
        None => heap.element(object, index).map(Value::Reference),
        Some(size) => {
            let mut bytes = [0; 8];
            (heap.elements(object, index, &mut bytes[..size]))
                .map(|()| array.element.value(u64::from_le_bytes(bytes)))
        }
    };
    let (mut members, mut text) = (Vec::new(), 0);
    for index in 0..array.length.min(limit) {
        let member = Member::read(session, None, element(index))?;
        text += member.text_length();
        members.push(member);
        if text > MOST_TEXT {
            break;
        }
    }
    Ok(members)
}

impl Member {
    fn read(
        session: &Session,
        field: Option<(&Field, &Rc<str>)>,
        value: Result<Value>,
    ) -> Result<Self> {
        let content = Content::read(session, value)?;
        if let Content::Unavailable(why) = &content {
            session.warnings().gap(format!("a value is missing: {why}"));
        }
        Ok(Self {
            field: field.map(|(field, class)| Declaration {
                name: field.name.clone(),
                type_name: Kind::spell(&field.descriptor),
                declared_by: class.clone(),
                is_static: field.is_static,
            }),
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
