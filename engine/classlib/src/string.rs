//! `java.lang.String` and its builders.

use std::borrow::Cow;
use std::cell::RefCell;

use jweft_model::{Class, Context, Error, Heap, Kind, Object, Result, limits};

use crate::{Library, ObjectRef, cached, offset, required_class, required_offset};

/// The start of a string.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    /// The characters that were read. An unpaired surrogate becomes U+FFFD. Untrusted text.
    pub text: String,
    /// `String.length()` of the whole.
    pub length: u32,
    /// Whether the string goes on beyond `text`.
    pub truncated: bool,
}

pub(crate) struct StringLayout {
    class: Class,
    value: u32,
    /// Since JDK 9, `value` holds bytes, and this says whether they are Latin-1 (0) or UTF-16.
    coder: Option<u32>,
    /// Spares each of a million names an allocation.
    scratch: RefCell<Vec<u8>>,
}

impl Library {
    fn string_layout(&self, heap: &dyn Heap) -> Result<&StringLayout> {
        cached(&self.strings, || {
            let class = required_class(heap, "java.lang.String")?;
            Ok(StringLayout {
                class,
                value: required_offset(heap, class, "value")?,
                coder: offset(heap, class, "coder")?,
                scratch: RefCell::default(),
            })
        })
    }

    /// Whether `class` is `java.lang.String`.
    pub fn is_string(&self, heap: &dyn Heap, class: Class) -> Result<bool> {
        Ok(self.string_layout(heap)?.class == class)
    }

    /// A string, up to [`limits::STRING_LENGTH`] characters.
    pub fn string(&self, heap: &dyn Heap, string: Object) -> Result<String> {
        Ok(self.text(heap, string, limits::STRING_LENGTH)?.text)
    }

    /// The first `max` characters of a string.
    pub fn text(&self, heap: &dyn Heap, string: Object, max: usize) -> Result<Text> {
        self.with_text(heap, string, max, |text, length| Text {
            text: text.to_owned(),
            length,
            truncated: length as usize > max.min(limits::STRING_LENGTH),
        })
    }

    /// Lends `take` the first `max` characters of a string, and its whole length.
    #[inline]
    pub(crate) fn with_text<T>(
        &self,
        heap: &dyn Heap,
        string: Object,
        max: usize,
        take: impl FnOnce(&str, u32) -> T,
    ) -> Result<T> {
        let layout = self.string_layout(heap)?;
        let corrupt = |detail| Error::corrupt("the string", string.address(), detail);
        if heap.class_of(string)? != layout.class {
            return Err(corrupt("it is no java.lang.String"));
        }
        // Null while the constructor runs.
        let Some(value) = heap.reference(string, layout.value)? else {
            return Ok(take("", 0));
        };
        let array = heap.array(value)?;
        let (width, length) = match (array.element, layout.coder) {
            (Kind::Char, _) => (2, array.length),
            (Kind::Byte, Some(coder)) => {
                match heap
                    .memory()
                    .u8(string.address() + u64::from(coder))
                    .reading("the string", string.address())?
                {
                    0 => (1, array.length),
                    _ => (2, array.length / 2),
                }
            }
            _ => return Err(corrupt("its value is no array of bytes or characters")),
        };
        let taken = (length as usize).min(max).min(limits::STRING_LENGTH);
        let mut bytes = layout.scratch.borrow_mut();
        bytes.resize(taken * width, 0);
        if taken > 0 {
            heap.elements(value, 0, &mut bytes)?;
        }
        Ok(take(&decode(&bytes, width), length))
    }
}

/// The first `max` characters of a `StringBuilder` or a `StringBuffer`.
pub(crate) fn builder_text(builder: ObjectRef, max: usize) -> Result<Text> {
    let (heap, value) = (
        builder.objects().heap,
        builder.field("value")?.required()?.object(),
    );
    let corrupt = |detail| Error::corrupt("the string builder", builder.object().address(), detail);
    let array = heap.array(value)?;
    let (width, room) = match array.element {
        Kind::Char => (2, array.length),
        Kind::Byte if builder.field("coder")?.int()? == 0 => (1, array.length),
        Kind::Byte => (2, array.length / 2),
        _ => return Err(corrupt("its value is no array of bytes or characters")),
    };
    // A builder that is changing its coder has a count that its array can't hold.
    let length = builder.field("count")?.int()?.clamp(0, room.into()) as u32;
    let taken = (length as usize).min(max).min(limits::STRING_LENGTH);
    let mut bytes = vec![0; taken * width];
    if taken > 0 {
        heap.elements(value, 0, &mut bytes)?;
    }
    Ok(Text {
        text: decode(&bytes, width).into_owned(),
        length,
        truncated: length as usize > taken,
    })
}

/// Latin-1 if each character is one byte wide, or else UTF-16.
#[inline]
fn decode(bytes: &[u8], width: usize) -> Cow<'_, str> {
    if width == 1 {
        return encoding_rs::mem::decode_latin1(bytes);
    }
    let units: Vec<_> = bytes
        .chunks_exact(2)
        .map(|unit| u16::from_le_bytes([unit[0], unit[1]]))
        .collect();
    String::from_utf16_lossy(&units).into()
}
