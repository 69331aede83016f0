//! The one reader of Java values, for slots, fields and elements. What it gives needs no target.

use std::rc::Rc;

use jweft_model::text::{Label, Plural};
use jweft_model::{
    Kind, Location, Object, Result, Slot, SlotKind, Thread, Unallocated, Value, Walk, Warnings,
};

use crate::Session;

/// Characters read of a string that a slot or a field refers to.
const TEXT_LENGTH: usize = 4096;

/// What an object is, without its fields.
pub struct Brief {
    /// The object.
    pub address: Object,
    /// Its class's name.
    pub class: Rc<str>,
    /// The method that a lambda runs. Untrusted text.
    pub lambda: Option<String>,
    /// An array's or a string's.
    pub length: Option<u32>,
    /// A string's.
    pub text: Option<String>,
    /// Whether `text` is only its start.
    pub truncated: bool,
    /// A collection's or a map's size, if it has a preview.
    pub count: Option<u64>,
    /// What it holds in one short line, where that was asked for. Untrusted text.
    pub preview: Option<String>,
}

impl Brief {
    pub(crate) fn read(session: &Session, object: Object, text_length: usize) -> Result<Self> {
        let (heap, library) = (session.vm().heap(), session.library());
        let class = heap.class_of(object)?;
        let info = heap.class(class)?;
        let mut brief = Self {
            address: object,
            class: info.name.clone(),
            lambda: info
                .name
                .contains("$$Lambda")
                .then(|| session.lambda_name(class))
                .transpose()?
                .flatten(),
            length: None,
            text: None,
            truncated: false,
            count: None,
            preview: None,
        };
        if info.element.is_some() {
            brief.length = Some(heap.array(object)?.length);
        } else if library.is_string(heap, class)? {
            let text = library.text(heap, object, text_length)?;
            (brief.length, brief.text, brief.truncated) =
                (Some(text.length), Some(text.text), text.truncated);
        }
        Ok(brief)
    }

    pub(crate) fn previewed(mut self, session: &Session) -> Result<Self> {
        if self.text.is_none() {
            // The preview reports a collection that can't be read.
            let collection = session.objects().at(self.address).collection();
            self.count = collection.ok().flatten().and_then(|it| it.size);
            self.preview = session.preview(self.address)?;
        }
        Ok(self)
    }
}

/// What a slot, a field or an element holds.
pub enum Content {
    /// A primitive, or null.
    Plain(Value),
    /// An object.
    Object(Brief),
    /// An object that the compiler took apart, put together again.
    Unallocated {
        /// Its class's name.
        class: Rc<str>,
        /// What it holds, in one short line. Untrusted text.
        preview: String,
    },
    /// Why there is no value.
    Unavailable(String),
}

impl Content {
    /// A failure to read becomes content that says so. Cancellation stays an error.
    pub fn read(session: &Session, value: Result<Value>) -> Result<Self> {
        let read = value.and_then(|value| match value.object() {
            Some(object) => Brief::read(session, object, TEXT_LENGTH).map(Self::Object),
            None => Ok(Self::Plain(value)),
        });
        match read {
            Err(error) if !error.is_cancelled() => Ok(Self::Unavailable(error.to_string())),
            read => read,
        }
    }

    /// [`Content::read`], with an object's preview.
    pub fn previewed(session: &Session, value: Result<Value>) -> Result<Self> {
        match Self::read(session, value)? {
            Self::Object(brief) => brief.previewed(session).map(Self::Object),
            content => Ok(content),
        }
    }

    pub(crate) fn unallocated(session: &Session, parts: &Unallocated) -> Result<Self> {
        Ok(Self::Unallocated {
            class: parts.class.clone(),
            preview: session.preview_parts(parts)?,
        })
    }
}

/// A slot of a frame, with its content.
pub struct SlotValue {
    /// What it is to the frame.
    pub kind: SlotKind,
    /// Its number among the slots of its kind.
    pub index: u32,
    /// The variable's or the register's.
    pub name: Option<Rc<str>>,
    /// The declared type, or else a primitive's own.
    pub type_name: Option<Rc<str>>,
    /// What it holds.
    pub content: Content,
    /// Where that was read.
    pub location: Location,
    /// The frame holds an older address, which the collector has yet to fix.
    pub stale: bool,
}

impl SlotValue {
    pub(crate) fn read(session: &Session, slot: &Slot) -> Result<Self> {
        let undeclared =
            || primitive_type(*slot.value.as_ref().ok()?).map(|kind| kind.name().into());
        let content = match &slot.value {
            Ok(value) => Content::read(session, Ok(*value))?,
            Err(reason) => Content::Unavailable(reason.to_string()),
        };
        if let Content::Unavailable(why) = &content
            && (slot.damaged || slot.value.is_ok())
        {
            session
                .warnings()
                .gap(format!("a slot's value is missing: {why}"));
        }
        Ok(Self {
            kind: slot.kind,
            index: slot.index,
            name: slot.name.clone(),
            type_name: slot.type_name.clone().or_else(undeclared),
            content,
            location: slot.location,
            stale: slot.stale,
        })
    }
}

fn primitive_type(value: Value) -> Option<Kind> {
    Some(match value {
        Value::Boolean(_) => Kind::Boolean,
        Value::Byte(_) => Kind::Byte,
        Value::Char(_) => Kind::Char,
        Value::Short(_) => Kind::Short,
        Value::Int(_) => Kind::Int,
        Value::Long(_) => Kind::Long,
        Value::Float(_) => Kind::Float,
        Value::Double(_) => Kind::Double,
        Value::Reference(_) | Value::Raw(_) => return None,
    })
}

/// Damaged slots that a walk over many stacks has passed, for one warning at its end.
#[derive(Default)]
pub struct DamagedSlots {
    count: usize,
    first: String,
}

impl DamagedSlots {
    /// Counts those of one stack.
    pub fn add(&mut self, thread: &Thread, walk: &Walk) {
        let slots = walk.activations.iter().flat_map(|frame| &frame.slots);
        for why in slots
            .filter(|slot| slot.damaged)
            .filter_map(|slot| slot.value.as_ref().err())
        {
            if self.count == 0 {
                self.first = format!("in thread {}: {why}", Label::of(thread));
            }
            self.count += 1;
        }
    }

    /// Gives the warning, if there were any.
    pub fn report(self, warnings: &Warnings) {
        if self.count > 0 {
            let slots = Plural(self.count, "slot");
            warnings.gap(format!(
                "{slots} could not be read, the first {}",
                self.first
            ));
        }
    }
}
