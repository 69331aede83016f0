//! Java's types and values.

use std::fmt::{self, Display};

use crate::Object;
use crate::text::Safe;

/// The basic types of the JVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is Java's type of that name")]
pub enum Kind {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Reference,
}

impl Kind {
    /// The type that a field descriptor such as `J` or `[I` stands for.
    pub fn of(descriptor: &str) -> Option<Self> {
        Some(match descriptor.as_bytes().first()? {
            b'Z' => Self::Boolean,
            b'B' => Self::Byte,
            b'C' => Self::Char,
            b'S' => Self::Short,
            b'I' => Self::Int,
            b'J' => Self::Long,
            b'F' => Self::Float,
            b'D' => Self::Double,
            b'L' | b'[' => Self::Reference,
            _ => return None,
        })
    }

    /// Its keyword, or `Object`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Byte => "byte",
            Self::Char => "char",
            Self::Short => "short",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Reference => "Object",
        }
    }

    /// A field descriptor as source code spells it: `[Ljava/lang/String;` is `java.lang.String[]`.
    pub fn spell(descriptor: &str) -> String {
        let element = descriptor.trim_start_matches('[');
        let name = match (element.strip_prefix('L'), Self::of(element)) {
            (Some(class), _) => class.trim_end_matches(';').replace('/', "."),
            (None, Some(primitive)) => primitive.name().to_owned(),
            (None, None) => element.to_owned(),
        };
        name + &"[]".repeat(descriptor.len() - element.len())
    }

    /// The descriptors of the parameters in a method descriptor.
    pub fn parameters(descriptor: &str) -> impl Iterator<Item = &str> {
        let mut rest = descriptor.strip_prefix('(').unwrap_or_default();
        std::iter::from_fn(move || {
            let element = rest.trim_start_matches('[');
            let length = if Self::of(element)? == Self::Reference {
                element.find(';')? + 1
            } else {
                1
            };
            let (parameter, after) = rest.split_at(rest.len() - element.len() + length);
            rest = after;
            Some(parameter)
        })
    }

    /// Bytes in a primitive. A reference's width depends on the heap.
    pub fn size(self) -> Option<usize> {
        match self {
            Self::Boolean | Self::Byte => Some(1),
            Self::Char | Self::Short => Some(2),
            Self::Int | Self::Float => Some(4),
            Self::Long | Self::Double => Some(8),
            Self::Reference => None,
        }
    }

    /// How many local variable slots it takes.
    pub fn slots(self) -> usize {
        if matches!(self, Self::Long | Self::Double) {
            2
        } else {
            1
        }
    }

    /// The primitive in the low bits of `bits`. Only a heap can decode a reference, so that stays [`Value::Raw`].
    pub fn value(self, bits: u64) -> Value {
        match self {
            Self::Boolean => Value::Boolean(bits as u8 != 0),
            Self::Byte => Value::Byte(bits as i8),
            Self::Char => Value::Char(bits as u16),
            Self::Short => Value::Short(bits as i16),
            Self::Int => Value::Int(bits as i32),
            Self::Long => Value::Long(bits as i64),
            Self::Float => Value::Float(f32::from_bits(bits as u32)),
            Self::Double => Value::Double(f64::from_bits(bits)),
            Self::Reference => Value::Raw(bits),
        }
    }
}

/// The content of a field, an element or a slot.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each is a value of Java's type of that name")]
pub enum Value {
    Boolean(bool),
    Byte(i8),
    Char(u16),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    /// `None` is `null`.
    Reference(Option<Object>),
    /// A word that is no reference, and whose type nothing records.
    Raw(u64),
}

impl Value {
    /// The object, if this is a reference that isn't null.
    pub fn object(self) -> Option<Object> {
        match self {
            Self::Reference(object) => object,
            _ => None,
        }
    }
}

/// As source code would have it. An object shows as its address.
impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let as_java = |text: String| text.replace("inf", "Infinity");
        match *self {
            Self::Boolean(value) => value.fmt(f),
            Self::Byte(value) => value.fmt(f),
            Self::Char(value) => match char::from_u32(value.into()) {
                Some(c) => write!(f, "'{}'", Safe(c.encode_utf8(&mut [0; 4]))),
                None => write!(f, "'\\u{value:04x}'"),
            },
            Self::Short(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Long(value) => value.fmt(f),
            Self::Float(value) => as_java(format!("{value:?}")).fmt(f),
            Self::Double(value) => as_java(format!("{value:?}")).fmt(f),
            Self::Raw(value) => write!(f, "{value:#x}"),
            Self::Reference(Some(object)) => object.fmt(f),
            Self::Reference(None) => f.write_str("null"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_descriptor_splits_into_parameters_as_source_spells_them() {
        let spelt: Vec<_> = Kind::parameters("(I[[JLjava/lang/String;[La/B;D)V")
            .map(Kind::spell)
            .collect();
        assert_eq!(
            spelt,
            ["int", "long[][]", "java.lang.String", "a.B[]", "double"]
        );
    }

    #[test]
    fn a_damaged_descriptor_ends_the_parameters() {
        assert_eq!(Kind::parameters("(ILunfinished").collect::<Vec<_>>(), ["I"]);
        assert_eq!(Kind::parameters("([é").count(), 0);
    }
}
