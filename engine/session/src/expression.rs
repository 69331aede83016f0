//! Follows a path such as `order.items[2].sku` through frames, classes and objects. It only reads.

mod indexing;
mod members;
mod names;
mod parser;
mod scope;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use jweft_classlib::cached;
use jweft_model::{Class, Error, Field, Kind, Object, Result, Slot, Unallocated, Value};
use jweft_target::Address;

use crate::{Content, SelectedFrame, Session};
pub use members::Subscript;
pub(crate) use names::ClassIndex;
use parser::{Path, Start, Step};

/// The most names that a message lists.
const MOST_NAMES: usize = 40;

/// Why an expression has no value.
#[derive(Debug)]
pub struct Mistake {
    /// The bytes of the expression that it concerns.
    pub place: Range<usize>,
    /// What is wrong there.
    pub cause: Error,
}

impl Mistake {
    fn new(place: Range<usize>, message: impl Into<String>) -> Self {
        let cause = Error::not_found(message);
        Self { place, cause }
    }
}

/// An expression that has been parsed.
pub struct Expression(Path);

impl Expression {
    /// Parses a line as the user typed it.
    pub fn parse(text: &str) -> std::result::Result<Self, Mistake> {
        parser::parse(text).map(Self)
    }
}

/// Where the names in an expression are looked for.
pub struct Scope<'a> {
    /// Finds the selected frame. It is not called for an expression that begins with an address.
    pub frame: &'a dyn Fn() -> Result<SelectedFrame>,
    /// A debugger's register, or its C variable of one of JNI's types; and whether it hides a Java name.
    pub native: &'a dyn Fn(&str) -> Option<(Address, bool)>,
    /// The OS thread that a debugger has selected.
    pub os_tid: Option<u32>,
}

impl Scope<'_> {
    /// For an expression that begins with a class or an address.
    pub const NONE: Scope<'static> = Scope {
        frame: &|| Err(Error::not_found("no frame is selected")),
        native: &|_| None,
        os_tid: None,
    };
}

/// What a path has come to so far.
#[derive(Clone)]
enum Found {
    Value(Value),
    /// An object in a variable of this type, which decides between fields of one name.
    Declared(Object, Rc<str>),
    Parts(Rc<Unallocated>),
    Class(Class),
}

impl Found {
    fn declared(value: Value, type_name: Option<Rc<str>>) -> Self {
        match (value.object(), type_name) {
            (Some(object), Some(name)) => Self::Declared(object, name),
            _ => Self::Value(value),
        }
    }

    fn of_field(value: Value, field: &Field) -> Self {
        Self::declared(value, Some(Kind::spell(&field.descriptor).into()))
    }

    /// Without its declared type.
    fn plain(&self) -> Self {
        match self {
            &Self::Declared(object, _) => Self::Value(Value::Reference(Some(object))),
            other => other.clone(),
        }
    }
}

struct Evaluator<'a> {
    session: &'a Session,
    scope: &'a Scope<'a>,
    frame: OnceCell<(SelectedFrame, Vec<Slot>)>,
}

impl Session {
    /// The value of an expression. A class stands for its `java.lang.Class`.
    pub fn evaluate(
        &self,
        expression: &Expression,
        scope: &Scope,
    ) -> std::result::Result<Content, Mistake> {
        let found = Evaluator::new(self, scope).path(&expression.0)?;
        let content = match found {
            Found::Parts(parts) => Content::unallocated(self, &parts),
            Found::Value(value) => Content::previewed(self, Ok(value)),
            Found::Declared(object, _) => {
                Content::previewed(self, Ok(Value::Reference(Some(object))))
            }
            Found::Class(class) => {
                Content::previewed(self, self.vm().heap().mirror(class).map(Value::Reference))
            }
        };
        content.map_err(|cause| Mistake { place: 0..0, cause })
    }

    /// The names that may stand in place of the one that `text` ends with, and where that begins.
    pub fn completions(&self, text: &str, scope: &Scope) -> (usize, Vec<Rc<str>>) {
        let evaluator = Evaluator::new(self, scope);
        let before = text.trim_end_matches(parser::is_name);
        let names = match before.strip_suffix('.') {
            None => evaluator.names_in_scope().ok(),
            // The path may be inside brackets that are still open.
            Some(path) => std::iter::once(0)
                .chain(path.match_indices('[').map(|(at, _)| at + 1))
                .find_map(|start| Some((start, parser::parse(&path[start..]).ok()?)))
                .and_then(|(start, parsed)| match evaluator.path(&parsed) {
                    Ok(found) => evaluator.member_names(&found).ok(),
                    Err(_) => evaluator.names_in_package(&path[start..]).ok(),
                }),
        };
        let mut names = names.unwrap_or_default();
        names.retain(|name| {
            name.starts_with(&text[before.len()..]) && name.chars().all(parser::is_name)
        });
        names.sort_unstable();
        names.dedup();
        (before.len(), names)
    }

    /// The object at an address that a user gave, or the one that a JNI reference there stands for.
    pub fn object_for(&self, address: Address, os_tid: Option<u32>) -> Result<Object> {
        let refusal = match self.vm().heap().object_at(address) {
            Err(error) if !error.is_cancelled() => error,
            found => return found,
        };
        match self.jni_reference(address, os_tid) {
            Ok(Some(reference)) => reference.object.ok_or_else(|| Error::not_found(COLLECTED)),
            Err(error) if error.is_cancelled() => Err(error),
            _ => Err(refusal),
        }
    }
}

/// Why a weak reference has no object.
pub const COLLECTED: &str = "a weak JNI reference whose object has been collected";
/// Why a handle has no object.
pub const STALE: &str =
    "a stale JNI reference: it was deleted, its native method has returned, or it never was one";

impl<'a> Evaluator<'a> {
    fn new(session: &'a Session, scope: &'a Scope<'a>) -> Self {
        let frame = OnceCell::new();
        Self {
            session,
            scope,
            frame,
        }
    }

    fn frame(&self) -> Result<&(SelectedFrame, Vec<Slot>)> {
        cached(&self.frame, || {
            let frame = (self.scope.frame)()?;
            self.session.slots_of(&frame).map(|slots| (frame, slots))
        })
    }

    fn path(&self, path: &Path) -> std::result::Result<Found, Mistake> {
        let at = |place: &Range<usize>| {
            let place = place.clone();
            |cause| Mistake { place, cause }
        };
        let (start, mut reached) = (&path.start.0, path.start.1.clone());
        let (mut found, taken) = match start {
            &Start::Address(address) => {
                let object = self.session.object_for(address, self.scope.os_tid);
                (
                    Found::Value(Value::Reference(Some(object.map_err(at(&reached))?))),
                    0,
                )
            }
            Start::Name(name) => self.first_name(name, &path.steps).map_err(at(&reached))?,
        };
        for (step, place) in &path.steps[taken..] {
            if matches!(found, Found::Value(Value::Reference(None))) {
                return Err(Mistake::new(reached, "this is null"));
            }
            found = match step {
                Step::Field(name) => self.member(&found, name),
                Step::Index(index) => self.index(&found.plain(), &self.key(index)?),
            }
            .map_err(at(place))?;
            reached.end = place.end;
        }
        Ok(found.plain())
    }

    fn member(&self, of: &Found, name: &str) -> Result<Found> {
        if let Some(found) = self.try_member(of, name)? {
            return Ok(found);
        }
        let (names, owner) = (self.member_names(of)?, self.type_of(of)?);
        Err(Error::not_found(match names.is_empty() {
            true => format!("{owner} has no fields"),
            false => format!("{owner} has no field {name}. It has {}", listing(&names)),
        }))
    }

    fn try_member(&self, of: &Found, name: &str) -> Result<Option<Found>> {
        let heap = self.session.vm().heap();
        let count = |count: u64| Found::Value(Value::Int(count as i32));
        let object = match of {
            Found::Class(class) => {
                return match self.static_member(*class, name)? {
                    None if name == "class" => {
                        Ok(Some(Found::Value(Value::Reference(heap.mirror(*class)?))))
                    }
                    None => Ok(self
                        .class_named(&format!("{}${name}", heap.name_of(*class)?))?
                        .map(Found::Class)),
                    found => Ok(found),
                };
            }
            Found::Parts(parts) if name == "length" && parts.class.starts_with('[') => {
                return Ok(Some(count(parts.members.len() as u64)));
            }
            Found::Parts(parts) => {
                let member = parts
                    .members
                    .iter()
                    .rfind(|it| it.name.as_deref() == Some(name));
                return member.map(of_slot).transpose();
            }
            &Found::Declared(object, _) => self.session.objects().at(object),
            Found::Value(value) => match value.object() {
                Some(object) => self.session.objects().at(object),
                None => return Ok(None),
            },
        };
        if let Some(class) = self.mirrored(object.object())?
            && let Some(found) = self.static_member(class, name)?
        {
            return Ok(Some(found));
        }
        let mut class = object.class()?;
        if let Found::Declared(_, declared) = of
            && let Some((above, _)) = heap
                .ancestry(class)?
                .iter()
                .find(|it| it.1.name == *declared)
            && heap.field(*above, name)?.is_some()
        {
            class = *above;
        }
        Ok(match (heap.field(class, name)?, name) {
            (
                Some(Field {
                    is_static: true, ..
                }),
                _,
            ) => self.static_member(class, name)?,
            (Some(field), _) => Some(Found::of_field(
                heap.value(object.object(), &field)?,
                &field,
            )),
            (None, "length") if object.is_string()? => Some(count(object.text(0)?.length.into())),
            (None, "length") => heap
                .array(object.object())
                .ok()
                .map(|it| count(it.length.into())),
            (None, "size") => object.collection()?.and_then(|it| it.size).map(count),
            (None, _) => None,
        })
    }

    /// The class that an object stands for, if it is a `java.lang.Class`.
    fn mirrored(&self, object: Object) -> Result<Option<Class>> {
        match &*self.session.objects().at(object).class_name()? {
            "java.lang.Class" => self.session.vm().heap().mirrored(object),
            _ => Ok(None),
        }
    }

    fn static_member(&self, class: Class, name: &str) -> Result<Option<Found>> {
        let heap = self.session.vm().heap();
        for (declarer, info) in heap.ancestry(class)? {
            if let Some(field) = info
                .fields
                .iter()
                .find(|it| it.is_static && &*it.name == name)
            {
                return Ok(Some(Found::of_field(
                    heap.static_value(declarer, field)?,
                    field,
                )));
            }
        }
        Ok(None)
    }

    /// A class's static fields, or an object's own.
    fn member_names(&self, of: &Found) -> Result<Vec<Rc<str>>> {
        let heap = self.session.vm().heap();
        let (class, is_static) = match of {
            Found::Class(class) => (*class, true),
            Found::Parts(parts) => {
                return Ok(parts
                    .members
                    .iter()
                    .filter_map(|it| it.name.clone())
                    .collect());
            }
            Found::Value(Value::Reference(Some(object))) => match self.mirrored(*object)? {
                Some(class) => (class, true),
                None => (heap.class_of(*object)?, false),
            },
            Found::Declared(..) => return self.member_names(&of.plain()),
            Found::Value(_) => return Ok(Vec::new()),
        };
        let ancestry = heap.ancestry(class)?;
        let fields = ancestry.iter().flat_map(|(_, info)| &info.fields);
        let names = fields
            .filter(|it| it.is_static == is_static)
            .map(|it| it.name.clone());
        let length = ancestry[0].1.element.map(|_| "length".into());
        Ok(names.chain(length).collect())
    }

    /// How a message names what has been found.
    fn type_of(&self, found: &Found) -> Result<String> {
        let class = match found {
            Found::Class(class) => {
                return Ok(format!(
                    "the class {}",
                    self.session.vm().heap().name_of(*class)?
                ));
            }
            Found::Parts(parts) => parts.class.clone(),
            Found::Declared(object, _) | Found::Value(Value::Reference(Some(object))) => {
                self.session.objects().at(*object).class_name()?
            }
            Found::Value(value) => return Ok(format!("the value {value}")),
        };
        Ok(if class.starts_with('[') {
            Kind::spell(&class)
        } else {
            class.to_string()
        })
    }
}

fn of_slot(slot: &Slot) -> Result<Found> {
    match (&slot.unallocated, &slot.value) {
        (Some(parts), _) => Ok(Found::Parts(parts.clone())),
        (_, Ok(value)) => Ok(Found::declared(*value, slot.type_name.clone())),
        (_, Err(why)) => Err(Error::not_found(format!("this has no value here: {why}"))),
    }
}

fn listing(names: &[Rc<str>]) -> String {
    let mut seen = rustc_hash::FxHashSet::default();
    let names = Vec::from_iter(names.iter().filter(|it| seen.insert(*it)).cloned());
    let shown = names[..names.len().min(MOST_NAMES)].join(", ");
    match names.len().saturating_sub(MOST_NAMES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
