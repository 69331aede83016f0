//! One step from an object, for a script that takes its steps one by one.

use jweft_classlib::{Form, ObjectRef};
use jweft_model::{Error, Object, Result, Value, limits};

use super::indexing::Key;
use super::{Evaluator, Found, Scope};
use crate::Session;

/// What a script puts between brackets.
pub enum Subscript {
    /// An index, or a map's key.
    Number(i64),
    /// A map's key, or a field's name.
    Text(String),
}

/// A map's key, and its value or a collection's element.
type Entry = (Option<Object>, Option<Object>);

impl Session {
    /// An element, a map's value, or else a field.
    pub fn member(&self, object: Object, subscript: Subscript) -> Result<Value> {
        let it = self.objects().at(object);
        let key = match subscript {
            Subscript::Number(number) => {
                Key::Value(number.try_into().map_or(Value::Long(number), Value::Int))
            }
            Subscript::Text(key) if it.collection()?.is_some_and(|it| it.form == Form::Map) => {
                Key::Text(key)
            }
            Subscript::Text(name) => {
                let class = it.class_name()?;
                let missing = || Error::not_found(format!("a {class} has no field {name}"));
                return Ok(it.try_field(&name)?.ok_or_else(missing)?.value());
            }
        };
        let of = Found::Value(Value::Reference(Some(object)));
        match Evaluator::new(self, &Scope::NONE).index(&of, &key)? {
            Found::Value(value) => Ok(value),
            _ => Err(Error::not_found("that element has no value")),
        }
    }

    /// Whether an object is a map, and all that it or a collection holds.
    pub fn entries(&self, object: Object) -> Result<(bool, Vec<Entry>)> {
        let it = self.objects().at(object);
        let Some(collection) = it.collection()? else {
            return Err(Error::not_found(format!(
                "a {} is no array, collection or map that jweft can look into",
                it.class_name()?
            )));
        };
        let entries = collection.first(limits::LIST_LENGTH)?.into_iter();
        let entries = entries.map(|it| {
            (
                it.key.map(ObjectRef::object),
                it.value.map(ObjectRef::object),
            )
        });
        Ok((collection.form == Form::Map, entries.collect()))
    }
}
