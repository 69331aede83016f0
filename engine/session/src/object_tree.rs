//! An object's fields or contents, and those of the objects that it refers to.

use std::rc::Rc;

use jweft_classlib::{Collection, Form, ObjectRef};
use jweft_model::{Class, Field, Kind, Object, Result, Value, frames, limits};
use rustc_hash::FxHashSet;

use crate::preview::{self, THROWABLE};
use crate::{Brief, Content, Exception, Session};

/// Fields and elements read in all. Each level can multiply them, so depth and length alone bound little.
const MOST_VALUES: usize = 1 << 20;
/// Characters kept of all strings together.
const MOST_TEXT: usize = 64 << 20;
/// The bytes or characters of an array that count as one element.
pub const BYTES_IN_A_ROW: usize = 16;
/// Their fields lead to much of the JVM, so they are opened only when they are asked for.
const HUBS: [&str; 4] = [
    "java.lang.Thread",
    "java.lang.ThreadGroup",
    "java.lang.ClassLoader",
    "java.lang.Module",
];

/// How much of an object to read.
#[derive(Clone, Copy)]
pub struct View {
    /// Levels of members.
    pub depth: u32,
    /// Elements of each array or collection.
    pub length: u32,
    /// The JDK's classes show their fields, and not what they hold.
    pub raw: bool,
    /// Objects beneath the first are opened only while all members together are no more than this.
    pub most_members: usize,
}

/// An object, and those that were opened beneath it.
pub struct ObjectTree {
    /// Breadth first, so each object comes once, and as near to the first as it can be.
    pub objects: Vec<OpenedObject>,
    /// Whether [`View::most_members`] kept some from being opened.
    pub is_cut: bool,
}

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
    /// Its fields, a class's static ones among them; and then its first elements.
    pub members: Vec<Member>,
    /// Whether it is an array or a collection, and its first elements were read.
    pub has_elements: bool,
    /// Whether it has more elements than those.
    pub has_more: bool,
    /// The start of an array of bytes, or of characters as UTF-8, in place of its elements.
    pub bytes: Vec<u8>,
    /// For an exception, itself and those that it leads to.
    pub exceptions: Vec<Exception>,
}

/// A field, an element or a map's entry.
pub struct Member {
    /// Which one it is.
    pub place: Place,
    /// What it holds.
    pub content: Content,
    /// The index of the opened object that it refers to, if this is the first reference to that.
    pub opens: Option<usize>,
}

/// What picks a [`Member`] from its object.
pub enum Place {
    /// A field's name.
    Field(Declaration),
    /// An element's place in order.
    Index(u32),
    /// An entry's key, and that in a few words.
    Key(Content, String),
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
    /// Opens `root` and what it refers to.
    pub fn object_tree(&self, root: Object, view: View) -> Result<ObjectTree> {
        let mut all = vec![OpenedObject::read(self, root, 0, view)?];
        let mut seen = FxHashSet::from_iter([root]);
        let (mut next, mut values, mut text) = (0, all[0].lines(), 0);
        let tree = |objects, is_cut| Ok(ObjectTree { objects, is_cut });
        while next < all.len() && all[next].depth + 1 < view.depth {
            let level = all[next].depth + 1;
            for position in 0..all[next].members.len() {
                let Content::Object(brief) = &all[next].members[position].content else {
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
                    return tree(all, false);
                }
                let open = || {
                    let is_shut = !view.raw && stays_shut(self.objects().at(object))?;
                    let opened = (!is_shut).then(|| OpenedObject::read(self, object, level, view));
                    opened.transpose()
                };
                let missing = format!("the fields of {object} are missing");
                if let Some(opened) = self.warnings().survive(&missing, open())?.flatten() {
                    values += opened.lines();
                    if values > view.most_members {
                        return tree(all, true);
                    }
                    text += opened
                        .members
                        .iter()
                        .map(Member::text_length)
                        .sum::<usize>();
                    all[next].members[position].opens = Some(all.len());
                    all.push(opened);
                }
            }
            next += 1;
        }
        tree(all, false)
    }

    /// The first `most` elements of an array of bytes, or of characters as UTF-8; and whether it has more.
    pub(crate) fn bytes_of(&self, array: Object, most: usize) -> Result<(Vec<u8>, bool)> {
        let heap = self.vm().heap();
        let shape = heap.array(array)?;
        let (length, width) = (shape.length as usize, shape.element.size().unwrap_or(1));
        let mut bytes = vec![0; length.min(most) * width];
        heap.elements(array, 0, &mut bytes)?;
        if shape.element == Kind::Char {
            let units = bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it));
            bytes = String::from_utf16_lossy(&Vec::from_iter(units)).into_bytes();
        }
        Ok((bytes, length > most))
    }
}

fn stays_shut(object: ObjectRef<'_>) -> Result<bool> {
    Ok(preview::scalar(object)?.is_some() || object.is_any_of(&HUBS)?)
}

impl OpenedObject {
    /// An object of which nothing but this is known.
    pub fn shut(brief: Brief, size: u64, depth: u32) -> Self {
        Self {
            brief,
            size,
            depth,
            mirrors: None,
            members: Vec::new(),
            has_elements: false,
            has_more: false,
            bytes: Vec::new(),
            exceptions: Vec::new(),
        }
    }

    /// Roughly how many lines its members take.
    fn lines(&self) -> usize {
        let frames = self.exceptions.iter().map(|it| it.frames.len());
        self.members.len() + self.bytes.len() / BYTES_IN_A_ROW + frames.sum::<usize>()
    }

    fn read(session: &Session, address: Object, depth: u32, view: View) -> Result<Self> {
        let (heap, object) = (session.vm().heap(), session.objects().at(address));
        heap.memory().check_cancelled()?;
        let brief = Brief::read(session, address, limits::STRING_LENGTH)?.previewed(session)?;
        let is_mirror = &*brief.class == "java.lang.Class";
        let mirrored = is_mirror.then(|| heap.mirrored(address));
        let mirrored = mirrored.transpose()?.flatten();
        let mut opened = Self::shut(brief, heap.size_of(address)?, depth);
        opened.mirrors = mirrored.map(|class| heap.name_of(class)).transpose()?;
        if depth >= view.depth {
            return Ok(opened);
        }
        let (mut collection, mut has_view) = (None, false);
        if !view.raw {
            let found =
                (session.warnings()).survive("the contents are missing", object.collection());
            collection = found?.flatten();
            if object.is_a(THROWABLE)? {
                opened.exceptions = session.exceptions(address)?;
            }
            has_view = collection.is_some() || preview::scalar(object)?.is_some();
        }
        let ancestry = heap.ancestry(object.class()?)?;
        for (_, info) in ancestry.iter().rev() {
            // The view stands for the fields that the JDK keeps it in.
            let is_shown = match opened.exceptions[..] {
                [] => !has_view || !frames::is_jdk(&info.name),
                _ => ![THROWABLE, "java.lang.NullPointerException"].contains(&&*info.name),
            };
            for field in info.fields.iter().filter(|it| is_shown && !it.is_static) {
                let (place, value) = (Place::field(field, &info.name), heap.value(address, field));
                opened.members.push(Member::read(session, place, value)?);
            }
        }
        if let Some(class) = mirrored {
            opened.add_statics(session, class)?;
        }
        match (ancestry[0].1.element, collection) {
            (Some(Kind::Byte | Kind::Char), _) if !view.raw => {
                let most = view.length as usize * BYTES_IN_A_ROW;
                (opened.bytes, opened.has_more) = session.bytes_of(address, most)?;
            }
            (Some(_), _) => opened.add_elements(session, view.length)?,
            (_, Some(collection)) => opened.add_entries(session, &collection, view.length)?,
            (None, None) => {}
        }
        Ok(opened)
    }

    fn add_statics(&mut self, session: &Session, class: Class) -> Result<()> {
        let heap = session.vm().heap();
        let info = heap.class(class)?;
        for field in info.fields.iter().filter(|field| field.is_static) {
            let (place, value) = (
                Place::field(field, &info.name),
                heap.static_value(class, field),
            );
            self.members.push(Member::read(session, place, value)?);
        }
        Ok(())
    }

    fn add_elements(&mut self, session: &Session, limit: u32) -> Result<()> {
        let (heap, array, mut text) = (session.vm().heap(), self.brief.address, 0);
        let length = heap.array(array)?.length;
        for index in 0..length.min(limit) {
            let member = Member::read(
                session,
                Place::Index(index),
                heap.element_value(array, index),
            )?;
            text += member.text_length();
            self.members.push(member);
            if text > MOST_TEXT {
                break;
            }
        }
        (self.has_elements, self.has_more) = (true, self.members.len() < length as usize);
        Ok(())
    }

    fn add_entries(
        &mut self,
        session: &Session,
        collection: &Collection,
        limit: u32,
    ) -> Result<()> {
        let (mut index, mut text) = (0, 0);
        let value = |object: Option<ObjectRef>| Value::Reference(object.map(ObjectRef::object));
        let read = collection.visit(None, &mut |entry| {
            self.has_more = index == limit || text > MOST_TEXT;
            if self.has_more {
                return Ok(false);
            }
            let place = match (collection.form, value(entry.key)) {
                (Form::Map, key) => Place::Key(
                    Content::previewed(session, Ok(key))?,
                    session.short_text(key)?,
                ),
                _ => Place::Index(index),
            };
            let member = Member::read(session, place, Ok(value(entry.value)))?;
            text += member.text_length();
            self.members.push(member);
            index += 1;
            Ok(true)
        });
        self.has_elements = true;
        let (warnings, address) = (session.warnings(), self.brief.address);
        let is_whole = warnings
            .survive("some contents are missing", read)?
            .is_some();
        match collection.size {
            Some(size) if is_whole && !self.has_more && size != u64::from(index) => warnings.gap(format!(
                "the collection at {address} counts {size} and holds {index}: it was being changed, or is damaged"
            )),
            _ => {}
        }
        Ok(())
    }
}

impl Place {
    fn field(field: &Field, class: &Rc<str>) -> Self {
        Self::Field(Declaration {
            name: field.name.clone(),
            type_name: Kind::spell(&field.descriptor),
            declared_by: class.clone(),
            is_static: field.is_static,
        })
    }
}

impl Member {
    fn read(session: &Session, place: Place, value: Result<Value>) -> Result<Self> {
        let content = Content::previewed(session, value)?;
        if let Content::Unavailable(why) = &content {
            session.warnings().gap(format!("a value is missing: {why}"));
        }
        Ok(Self {
            place,
            content,
            opens: None,
        })
    }

    fn text_length(&self) -> usize {
        let length = |content: &Content| match content {
            Content::Object(brief) => [&brief.text, &brief.preview]
                .map(|text| text.as_ref().map_or(0, String::len))
                .iter()
                .sum(),
            _ => 0,
        };
        match &self.place {
            Place::Key(key, _) => length(key) + length(&self.content),
            _ => length(&self.content),
        }
    }
}
