//! `[ ]`: an element of an array, a string or a collection, or the value for a key in a map.

use jweft_classlib::{Collection, Form, ObjectRef};
use jweft_model::text::Plural;
use jweft_model::{Error, Result, Value, limits};

use super::parser::Index;
use super::{Evaluator, Found, Mistake, listing, of_slot};

/// The keys that are listed for a map that lacks the one that was asked for.
const SOME_KEYS: usize = 10;

/// What stands between the brackets. Strings and boxes count by their values, and other objects by their identity.
#[derive(PartialEq)]
pub(super) enum Key {
    Value(Value),
    Text(String),
}

impl Key {
    fn of(object: Option<ObjectRef<'_>>) -> Result<Self> {
        Ok(match object {
            None => Self::Value(Value::Reference(None)),
            Some(object) if object.is_string()? => Self::Text(object.string()?),
            Some(object) => Self::Value(
                object
                    .unboxed()?
                    .unwrap_or(Value::Reference(Some(object.object()))),
            ),
        })
    }

    fn number(&self) -> Option<i64> {
        match *self {
            Self::Value(Value::Byte(number)) => Some(number.into()),
            Self::Value(Value::Short(number)) => Some(number.into()),
            Self::Value(Value::Int(number)) => Some(number.into()),
            Self::Value(Value::Long(number)) => Some(number),
            _ => None,
        }
    }

    /// `hashCode()`, where Java fixes it.
    fn hash(&self) -> Option<i32> {
        let add = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
        match *self {
            // Half of a surrogate pair has been replaced, and the rest of a very long string is missing.
            Self::Text(ref text)
                if text.contains('\u{fffd}') || text.len() >= limits::STRING_LENGTH =>
            {
                None
            }
            Self::Text(ref text) => Some(text.encode_utf16().fold(0, add)),
            Self::Value(Value::Long(number)) => {
                Some((number ^ (number as u64 >> 32) as i64) as i32)
            }
            _ => self.number().map(|number| number as i32),
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn key(&self, index: &Index) -> std::result::Result<Key, Mistake> {
        let path = match index {
            Index::Literal(value) => return Ok(Key::Value(*value)),
            Index::Text(text) => return Ok(Key::Text(text.clone())),
            Index::Path(path) => path,
        };
        let place = path.start.1.clone();
        match self.path(path)? {
            Found::Value(Value::Reference(object)) => {
                Key::of(object.map(|it| self.session.objects().at(it)))
                    .map_err(|cause| Mistake { place, cause })
            }
            Found::Value(value) => Ok(Key::Value(value)),
            _ => Err(Mistake::new(place, "this is no index or key")),
        }
    }

    pub(super) fn index(&self, of: &Found, key: &Key) -> Result<Found> {
        let heap = self.session.vm().heap();
        let number = || {
            key.number()
                .ok_or_else(|| Error::not_found("only a map takes a key; give a number"))
        };
        let beyond = |length: u64| {
            let elements = Plural(length as usize, "element");
            Error::not_found(format!(
                "the index {} is out of range: it has {elements}",
                key.number().unwrap_or(0)
            ))
        };
        let within = |length: u64| {
            u64::try_from(number()?)
                .ok()
                .filter(|&it| it < length)
                .ok_or_else(|| beyond(length))
        };
        let refusal = || {
            Ok(format!(
                "{} is no array, string, collection or map that jweft can look into",
                self.type_of(of)?
            ))
        };
        let object = match of {
            Found::Parts(parts) if parts.class.starts_with('[') => {
                return of_slot(&parts.members[within(parts.members.len() as u64)? as usize]);
            }
            Found::Value(Value::Reference(Some(object))) => self.session.objects().at(*object),
            _ => return refusal().and_then(|why| Err(Error::not_found(why))),
        };
        let value = if object.class_name()?.starts_with('[') {
            let index = within(heap.array(object.object())?.length.into())?;
            heap.element_value(object.object(), index as u32)?
        } else if object.is_string()? {
            let index = within(object.text(0)?.length.into())? as usize;
            let unit = object.text(index + 2)?.text.encode_utf16().nth(index);
            Value::Char(unit.ok_or_else(|| {
                Error::not_found("that is further into the string than jweft reads")
            })?)
        } else if let Some(collection) = object.collection()? {
            let element = match collection.form {
                Form::Map => self.look_up(&collection, key)?,
                _ => {
                    let index = collection
                        .size
                        .map_or_else(|| Ok(number()? as u64), within)?;
                    let missing = || Error::not_found("the index is out of range");
                    collection.nth(index)?.ok_or_else(missing)?.value
                }
            };
            Value::Reference(element.map(ObjectRef::object))
        } else {
            return refusal().and_then(|why| Err(Error::not_found(why)));
        };
        Ok(Found::Value(value))
    }

    fn look_up<'a>(&self, map: &Collection<'a>, key: &Key) -> Result<Option<ObjectRef<'a>>> {
        // A plain number also finds a key of another width.
        let others = match *key {
            Key::Value(Value::Int(number)) => {
                let (short, byte) = (number.try_into().ok(), number.try_into().ok());
                vec![
                    Some(Value::Long(number.into())),
                    short.map(Value::Short),
                    byte.map(Value::Byte),
                ]
            }
            _ => Vec::new(),
        };
        let others = Vec::from_iter(others.into_iter().flatten().map(Key::Value));
        for wanted in [key].into_iter().chain(&others) {
            let mut found = None;
            map.visit(wanted.hash(), &mut |entry| {
                found = (Key::of(entry.key)? == *wanted).then_some(entry.value);
                Ok(found.is_none())
            })?;
            if let Some(value) = found {
                return Ok(value);
            }
        }
        let entries = map.first(SOME_KEYS + 1)?;
        let keys = entries.iter().take(SOME_KEYS).map(|entry| {
            (self
                .session
                .short_text(Value::Reference(entry.key.map(ObjectRef::object))))
            .map(Into::into)
        });
        let keys = listing(&keys.collect::<Result<Vec<_>>>()?);
        // No `equals` is run.
        let proviso = match key {
            Key::Value(Value::Reference(Some(_))) => "this very object as a key",
            _ => "such a key",
        };
        Err(Error::not_found(match entries.len() {
            0 => "the map is empty".to_owned(),
            1..=SOME_KEYS => format!("the map lacks {proviso}. It has {keys}"),
            _ => format!("the map lacks {proviso}. It has {keys}, ..."),
        }))
    }
}
