//! Java values and slots as text and as records.

use std::fmt::{self, Display};

use jweft_formats::AsText;
use jweft_model::text::{Count, Quoted, Safe};
use jweft_model::{Kind, Location, Object, SlotKind, Value};
use jweft_session::{Brief, Content, OpenedObject, SlotValue};
use serde::{Serialize, Serializer};

/// Characters of a string that a line of text shows.
const SHOWN_LENGTH: usize = 120;

/// What an object is, without its fields.
#[derive(Serialize)]
pub struct BriefRecord<'a> {
    address: AsText<Object>,
    class: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    lambda: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<&'a str>,
}

impl<'a> BriefRecord<'a> {
    pub fn new(brief: &'a Brief) -> Self {
        Self {
            address: AsText(brief.address),
            class: &brief.class,
            lambda: brief.lambda.as_deref(),
            length: brief.length,
            text: brief.text.as_deref(),
            truncated: brief.truncated,
            count: brief.count,
            preview: brief.preview.as_deref(),
        }
    }

    /// Without a preview of what the lines beneath it will show.
    pub fn above(mut self, opened: &OpenedObject) -> Self {
        let is_list = |preview: &&str| preview.starts_with(['[', '{']);
        if !opened.bytes.is_empty()
            || !opened.members.is_empty() && self.preview.as_ref().is_some_and(is_list)
        {
            self.preview = None;
        }
        self
    }
}

/// A precision gives how many characters of a string to show. The alternate form leaves out the class.
impl Display for BriefRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.address.0)?;
        match (self.text, self.length) {
            (None, Some(length)) => {
                let shape = Kind::spell(self.class).replacen("[]", &format!("[{length}]"), 1);
                write!(f, " {}", Safe(&shape))?;
            }
            _ if f.alternate() => {}
            _ => write!(f, " {}", Safe(self.lambda.unwrap_or(self.class)))?,
        }
        if let (Some(text), Some(length)) = (self.text, self.length) {
            let shown = f.precision().unwrap_or(SHOWN_LENGTH);
            let end = text
                .char_indices()
                .nth(shown)
                .map_or(text.len(), |(at, _)| at);
            write!(f, " {}", Quoted(&text[..end]))?;
            if self.truncated || end < text.len() {
                write!(f, "... ({} characters)", Count(length.into()))?;
            }
        }
        (self.count.iter()).try_for_each(|&count| write!(f, " (size {})", Count(count)))?;
        self.preview
            .map_or(Ok(()), |preview| write!(f, " {}", Safe(preview)))
    }
}

/// Serialises as a record's `value`, or as the reason that there is none.
#[derive(Serialize)]
pub enum ContentRecord<'a> {
    #[serde(rename = "value", serialize_with = "plain")]
    Plain(Value),
    #[serde(rename = "value")]
    Object(BriefRecord<'a>),
    #[serde(rename = "unallocated")]
    Unallocated { class: &'a str, preview: &'a str },
    #[serde(rename = "unavailable")]
    Unavailable(&'a str),
}

impl<'a> ContentRecord<'a> {
    pub fn new(content: &'a Content) -> Self {
        match content {
            Content::Plain(value) => Self::Plain(*value),
            Content::Object(brief) => Self::Object(BriefRecord::new(brief)),
            Content::Unallocated { class, preview } => Self::Unallocated { class, preview },
            Content::Unavailable(why) => Self::Unavailable(why),
        }
    }

    /// Its text after a declaration of this type, without a class that would tell nothing new.
    pub fn after(&self, declared: Option<&str>) -> String {
        match self {
            Self::Object(brief) if brief.text.is_some() || declared == Some(brief.class) => {
                format!("{brief:#}")
            }
            _ => self.to_string(),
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
        Value::Float(_) | Value::Double(_) => serializer.collect_str(value),
        Value::Reference(_) => serializer.serialize_none(),
    }
}

impl Display for ContentRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Plain(value) => value.fmt(f),
            Self::Object(ref brief) => brief.fmt(f),
            Self::Unallocated { class, preview } => {
                write!(
                    f,
                    "{} {}  <put together: the compiler never allocated it>",
                    class_text(class),
                    Safe(preview)
                )
            }
            Self::Unavailable(reason) => write!(f, "<{}>", Safe(reason)),
        }
    }
}

/// The `slot` record.
#[derive(Serialize)]
pub struct SlotRecord<'a> {
    kind: &'static str,
    index: u32,
    name: Option<&'a str>,
    r#type: Option<&'a str>,
    #[serde(flatten)]
    content: ContentRecord<'a>,
    /// An address or a register.
    location: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    #[serde(skip)]
    slot: &'a SlotValue,
}

impl<'a> SlotRecord<'a> {
    pub fn new(slot: &'a SlotValue) -> Self {
        Self {
            kind: slot.kind.name(),
            index: slot.index,
            name: slot.name.as_deref(),
            r#type: slot.type_name.as_deref(),
            content: ContentRecord::new(&slot.content),
            location: match slot.location {
                Location::Memory(address) => Some(address.to_string()),
                Location::Register(name) => Some(name.to_owned()),
                Location::Nowhere => None,
            },
            stale: slot.stale,
            slot,
        }
    }
}

/// As in `local 1: int count = -1 (at 0x7f…)`.
impl Display for SlotRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)?;
        if self.slot.kind != SlotKind::Register || self.name.is_none() {
            write!(f, " {}:", self.index)?;
        }
        for word in [self.r#type, self.name].into_iter().flatten() {
            write!(f, " {}", Safe(word))?;
        }
        let equals = if self.r#type.or(self.name).is_some() {
            " ="
        } else {
            ""
        };
        write!(f, "{equals} {}", self.content.after(self.r#type))?;
        match self.slot.location {
            Location::Memory(address) => write!(f, "  (at {address})")?,
            Location::Register(name) => write!(f, "  (in {name})")?,
            Location::Nowhere => {}
        }
        if self.stale {
            f.write_str("  [stale: the frame holds an older address]")?;
        }
        Ok(())
    }
}

/// A class as source code spells it.
pub fn class_text(name: &str) -> String {
    match name.starts_with('[') {
        true => Safe(&Kind::spell(name)).to_string(),
        false => Safe(name).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_json_lacks_are_spelt_as_java_does() {
        let json = |value| serde_json::to_string(&ContentRecord::Plain(value)).unwrap();
        assert_eq!(
            json(Value::Double(f64::NEG_INFINITY)),
            r#"{"value":"-Infinity"}"#
        );
        assert_eq!(json(Value::Float(f32::NAN)), r#"{"value":"NaN"}"#);
        assert_eq!(json(Value::Float(0.1)), r#"{"value":0.1}"#);
    }
}
