//! Java values and slots, read so that they can be shown without the target.

use std::fmt::{self, Display};
use std::rc::Rc;

use jweft_model::{Kind, Location, Object, Slot, SlotKind, Thread, Value, Walk, Warnings};
use serde::{Serialize, Serializer};

use crate::Session;
use crate::failure::Result;
use crate::records::AsText;
use crate::style::{Count, Label, Plural, Quoted, Safe};

/// Characters read of a string that a slot or a field refers to.
pub const TEXT_LENGTH: usize = 4096;
/// Characters of those that a line of text shows.
const SHOWN_LENGTH: usize = 120;

/// What an object is, without its fields.
#[derive(Serialize)]
pub struct Brief {
    pub address: AsText<Object>,
    pub class: Rc<str>,
    /// An array's or a string's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Brief {
    pub fn read(
        session: &Session,
        object: Object,
        text_length: usize,
    ) -> jweft_model::Result<Self> {
        let (heap, library) = (session.vm().heap(), session.library());
        let class = heap.class_of(object)?;
        let info = heap.class(class)?;
        let mut brief = Self {
            address: AsText(object),
            class: info.name.clone(),
            length: None,
            text: None,
            truncated: false,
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
}

/// A precision gives how many characters of a string to show. The alternate form leaves out the class.
impl Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.address.0)?;
        match (&self.text, self.length) {
            (None, Some(length)) => {
                let shape = Kind::spell(&self.class).replacen("[]", &format!("[{length}]"), 1);
                write!(f, " {}", Safe(&shape))?;
            }
            _ if f.alternate() => {}
            _ => write!(f, " {}", Safe(&self.class))?,
        }
        if let (Some(text), Some(length)) = (&self.text, self.length) {
            let end = text
                .char_indices()
                .nth(f.precision().unwrap_or(SHOWN_LENGTH))
                .map_or(text.len(), |(at, _)| at);
            write!(f, " {}", Quoted(&text[..end]))?;
            if self.truncated || end < text.len() {
                write!(f, "... ({} characters)", Count(length.into()))?;
            }
        }
        Ok(())
    }
}

/// Serialises as a record's `value`, or as the reason that there is none.
#[derive(Serialize)]
pub enum Content {
    #[serde(rename = "value", serialize_with = "plain")]
    Plain(Value),
    #[serde(rename = "value")]
    Object(Brief),
    #[serde(rename = "unavailable")]
    Unavailable(String),
}

impl Content {
    pub fn read(session: &Session, value: Value) -> Result<Self> {
        let Some(object) = value.object() else {
            return Ok(Self::Plain(value));
        };
        Self::of(Brief::read(session, object, TEXT_LENGTH).map(Self::Object))
    }

    /// Its text after a declaration of this type, without a class that would tell nothing new.
    pub fn after(&self, declared: Option<&str>) -> String {
        match self {
            Self::Object(brief) if brief.text.is_some() || declared == Some(&brief.class) => {
                format!("{brief:#}")
            }
            _ => self.to_string(),
        }
    }

    /// Turns a failure to read into content that says so. Cancellation stays an error.
    pub fn of(read: jweft_model::Result<Self>) -> Result<Self> {
        match read {
            Err(error) if !error.is_cancelled() => Ok(Self::Unavailable(error.to_string())),
            read => Ok(read?),
        }
    }
}

fn plain<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    match *value {
        Value::Boolean(value) => serializer.serialize_bool(value),
        Value::Byte(value) => serializer.serialize_i8(value),
        Value::Char(value) => serializer.serialize_u16(value),
        Value::Short(value) => serializer.serialize_i16(value),
        Value::Int(value) => serializer.serialize_i32(value),
        Value::Long(value) => serializer.serialize_i64(value),
        Value::Raw(value) => serializer.serialize_i64(value as i64),
        Value::Float(value) if value.is_finite() => serializer.serialize_f32(value),
        Value::Double(value) if value.is_finite() => serializer.serialize_f64(value),
        // JSON has no number for these.
        Value::Float(_) | Value::Double(_) => serializer.collect_str(&Content::Plain(*value)),
        Value::Reference(_) => serializer.serialize_none(),
    }
}

impl Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let as_java = |text: String| text.replace("inf", "Infinity");
        match *self {
            Self::Object(ref brief) => brief.fmt(f),
            Self::Unavailable(ref reason) => write!(f, "<{}>", Safe(reason)),
            Self::Plain(Value::Boolean(value)) => value.fmt(f),
            Self::Plain(Value::Byte(value)) => value.fmt(f),
            Self::Plain(Value::Char(value)) => match char::from_u32(value.into()) {
                Some(c) => write!(f, "'{}'", Safe(c.encode_utf8(&mut [0; 4]))),
                None => write!(f, "'\\u{value:04x}'"),
            },
            Self::Plain(Value::Short(value)) => value.fmt(f),
            Self::Plain(Value::Int(value)) => value.fmt(f),
            Self::Plain(Value::Long(value)) => value.fmt(f),
            Self::Plain(Value::Float(value)) => as_java(format!("{value:?}")).fmt(f),
            Self::Plain(Value::Double(value)) => as_java(format!("{value:?}")).fmt(f),
            Self::Plain(Value::Raw(value)) => write!(f, "{value:#x}"),
            Self::Plain(Value::Reference(_)) => f.write_str("null"),
        }
    }
}

/// The `slot` record.
#[derive(Serialize)]
pub struct SlotRecord {
    kind: &'static str,
    index: u32,
    name: Option<Rc<str>>,
    r#type: Option<Rc<str>>,
    #[serde(flatten)]
    content: Content,
    /// An address or a register.
    location: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
}

impl SlotRecord {
    pub fn read(session: &Session, slot: &Slot) -> Result<Self> {
        let undeclared = || {
            slot.value
                .as_ref()
                .ok()
                .copied()
                .and_then(primitive_type)
                .map(|kind| kind.name().into())
        };
        let content = match &slot.value {
            Ok(value) => Content::read(session, *value)?,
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
            kind: slot.kind.name(),
            index: slot.index,
            name: slot.name.clone(),
            r#type: slot.type_name.clone().or_else(undeclared),
            content,
            location: match slot.location {
                Location::Memory(address) => Some(address.to_string()),
                Location::Register(name) => Some(name.to_owned()),
                Location::Nowhere => None,
            },
            stale: slot.stale,
        })
    }
}

/// Damaged slots that a walk over many stacks has passed, for one warning at its end.
#[derive(Default)]
pub struct Damage {
    count: usize,
    first: String,
}

impl Damage {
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

    pub fn report(self, warnings: &Warnings) {
        if self.count > 0 {
            warnings.gap(format!(
                "{} could not be read, the first {}",
                Plural(self.count, "slot"),
                self.first
            ));
        }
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

/// As in `local 1: int count = -1 (at 0x7f…)`.
impl Display for SlotRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)?;
        if self.kind != SlotKind::Register.name() || self.name.is_none() {
            write!(f, " {}:", self.index)?;
        }
        for word in [&self.r#type, &self.name].into_iter().flatten() {
            write!(f, " {}", Safe(word))?;
        }
        let equals = if self.r#type.is_some() || self.name.is_some() {
            " ="
        } else {
            ""
        };
        write!(f, "{equals} {}", self.content.after(self.r#type.as_deref()))?;
        if let Some(location) = &self.location {
            write!(
                f,
                "  ({} {location})",
                if location.starts_with("0x") {
                    "at"
                } else {
                    "in"
                }
            )?;
        }
        if self.stale {
            f.write_str("  [stale: the frame holds an older address]")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_json_lacks_are_spelt_as_java_does() {
        let json = |value| serde_json::to_string(&Content::Plain(value)).unwrap();
        assert_eq!(
            json(Value::Double(f64::NEG_INFINITY)),
            r#"{"value":"-Infinity"}"#
        );
        assert_eq!(json(Value::Float(f32::NAN)), r#"{"value":"NaN"}"#);
        assert_eq!(json(Value::Float(0.1)), r#"{"value":0.1}"#);
    }
}
