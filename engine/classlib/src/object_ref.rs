//! Reads an object's fields by name, so that a view of a class reads like the class.
//!
//! ```ignore
//! let waiters = pool.field("bag")?.field("waiters")?.int()?;
//! ```

use std::rc::Rc;

use jweft_model::{Class, Error, Field, Heap, Kind, Object, Result, Value, limits};
use rustc_hash::FxHashMap;

use crate::{Library, Text};

/// The instance fields of a class and its superclasses, by name.
pub(crate) type FieldsByName = FxHashMap<Rc<str>, Field>;

/// A heap, with the layouts of its classes that have been read so far.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    /// The layouts.
    pub library: &'a Library,
    /// The heap.
    pub heap: &'a dyn Heap,
}

/// An object whose fields can be read by name.
#[derive(Clone, Copy)]
pub struct ObjectRef<'a> {
    objects: Objects<'a>,
    object: Object,
}

/// A field's value. It knows where it came from, so a null or a wrong type gives an error that names the field.
#[derive(Clone, Copy)]
pub struct ValueRef<'a> {
    holder: ObjectRef<'a>,
    name: &'a str,
    value: Value,
}

impl<'a> Objects<'a> {
    /// The object, ready to be read.
    pub fn at(self, object: Object) -> ObjectRef<'a> {
        ObjectRef {
            objects: self,
            object,
        }
    }

    /// A static field of one of the boot loader's classes. `None` if the class isn't loaded or lacks the field.
    pub fn static_value(self, class: &str, name: &str) -> Result<Option<Value>> {
        let Some(class) = self.heap.boot_class(class)? else {
            return Ok(None);
        };
        let info = self.heap.class(class)?;
        let mut statics = info.fields.iter().filter(|field| field.is_static);
        statics
            .find(|field| &*field.name == name)
            .map(|field| self.heap.static_value(class, field))
            .transpose()
    }

    /// The object in such a field. `None` if it is null too.
    pub fn static_object(self, class: &str, name: &str) -> Result<Option<ObjectRef<'a>>> {
        let object = self.static_value(class, name)?.and_then(Value::object);
        Ok(object.map(|object| self.at(object)))
    }

    #[inline]
    fn fields(self, class: Class) -> Result<Rc<FieldsByName>> {
        self.library.fields.get(class, || {
            // A superclass's field replaces a subclass's: an application may reuse the name of a private field of the JDK's.
            let ancestry = self.heap.ancestry(class)?;
            let declared = ancestry.iter().flat_map(|(_, info)| &info.fields);
            let named = declared
                .filter(|field| !field.is_static)
                .map(|field| (field.name.clone(), field.clone()));
            Ok(Rc::new(FieldsByName::from_iter(named)))
        })
    }
}

impl<'a> ObjectRef<'a> {
    /// The object's handle, which outlives the heap.
    pub fn object(self) -> Object {
        self.object
    }

    /// The heap that it is in.
    pub fn objects(self) -> Objects<'a> {
        self.objects
    }

    /// Its class.
    pub fn class(self) -> Result<Class> {
        self.objects.heap.class_of(self.object)
    }

    /// Its class's name, as `Class.getName()` gives it.
    pub fn class_name(self) -> Result<Rc<str>> {
        Ok(self.objects.heap.class(self.class()?)?.name.clone())
    }

    /// Whether it is of the class named `class`, or of a subclass.
    pub fn is_a(self, class: &str) -> Result<bool> {
        self.is_any_of(&[class])
    }

    /// Whether it is of one of these classes, or of a subclass.
    pub fn is_any_of(self, classes: &[&str]) -> Result<bool> {
        let ancestry = self.objects.heap.ancestry(self.class()?)?;
        Ok(ancestry
            .iter()
            .any(|(_, info)| classes.contains(&&*info.name)))
    }

    /// An instance field that the class must have. Of two with one name, it is the superclass's.
    pub fn field(self, name: &'a str) -> Result<ValueRef<'a>> {
        match self.try_field(name)? {
            Some(value) => Ok(value),
            None => Err(self.error(format!("a {} has no field {name}", self.class_name()?))),
        }
    }

    /// An instance field that some versions of the class lack.
    pub fn try_field(self, name: &'a str) -> Result<Option<ValueRef<'a>>> {
        let fields = self.objects.fields(self.class()?)?;
        (fields.get(name).map(|field| self.read(field, name))).transpose()
    }

    /// The instance field that the class named `declarer` declares, for a name that two classes share.
    pub fn field_of(self, declarer: &str, name: &'a str) -> Result<ValueRef<'a>> {
        let ancestry = self.objects.heap.ancestry(self.class()?)?;
        let classes = ancestry.iter().filter(|(_, info)| &*info.name == declarer);
        let mut fields = classes.flat_map(|(_, info)| &info.fields);
        match fields.find(|field| !field.is_static && &*field.name == name) {
            Some(field) => self.read(field, name),
            None => Err(self.error(format!(
                "a {} has no field {declarer}.{name}",
                self.class_name()?
            ))),
        }
    }

    /// The object in a reference field. `None` if that is null, or if this version of the class lacks the field.
    pub fn get(self, name: &'a str) -> Result<Option<Self>> {
        Ok(self.try_field(name)?.and_then(ValueRef::object))
    }

    /// Follows reference fields that the classes must have. `None` if one of them is null.
    pub fn follow(self, path: &[&'a str]) -> Result<Option<Self>> {
        path.iter().try_fold(Some(self), |at, name| match at {
            Some(at) => Ok(at.field(name)?.object()),
            None => Ok(None),
        })
    }

    /// The text of a `java.lang.String`, cut at the limit for strings.
    pub fn string(self) -> Result<String> {
        self.objects.library.string(self.objects.heap, self.object)
    }

    /// The first `most` characters of a `java.lang.String` or of its builder.
    pub fn text(self, most: usize) -> Result<Text> {
        match !self.is_string()? && self.is_a("java.lang.AbstractStringBuilder")? {
            true => crate::string::builder_text(self, most),
            false => (self.objects.library).text(self.objects.heap, self.object, most),
        }
    }

    /// The same, with `...` if it goes on.
    pub fn start(self, most: usize) -> Result<String> {
        let text = self.text(most)?;
        Ok(text.text + if text.truncated { "..." } else { "" })
    }

    /// Whether it is a `java.lang.String`.
    pub fn is_string(self) -> Result<bool> {
        self.objects
            .library
            .is_string(self.objects.heap, self.class()?)
    }

    /// The length of an array of references.
    pub fn length(self) -> Result<u32> {
        match self.objects.heap.array(self.object)? {
            array if array.element == Kind::Reference => Ok(array.length),
            _ => Err(self.error("it is no array of references".into())),
        }
    }

    /// An element of an array of references.
    pub fn element(self, index: u32) -> Result<Option<Self>> {
        if index >= self.length()? {
            return Err(self.error(format!("it has no element {index}")));
        }
        let element = self.objects.heap.element(self.object, index)?;
        Ok(element.map(|element| self.objects.at(element)))
    }

    /// The elements of an array of references, with `None` for each null.
    pub fn elements(self) -> Result<impl Iterator<Item = Result<Option<Self>>> + use<'a>> {
        Ok((0..self.length()?).map(move |index| {
            let element = self.objects.heap.element(self.object, index)?;
            Ok(element.map(|element| self.objects.at(element)))
        }))
    }

    /// This node, and those that the field `link` leads to from it. A cycle ends the list with an error.
    pub fn list(self, link: &'a str) -> impl Iterator<Item = Result<Self>> + use<'a> {
        let (mut next, mut cycle) = (Some(Ok(self)), CycleCheck::default());
        std::iter::from_fn(move || {
            Some(next.take()?.and_then(|node| {
                if cycle.has_returned(node.object) {
                    return Err(self.error(format!("its {link} links form a cycle")));
                }
                next = node.follow(&[link]).transpose();
                Ok(node)
            }))
        })
    }

    fn read(self, field: &Field, name: &'a str) -> Result<ValueRef<'a>> {
        Ok(ValueRef {
            holder: self,
            name,
            value: self.objects.heap.value(self.object, field)?,
        })
    }

    fn error(self, detail: String) -> Error {
        Error::corrupt("the object", self.object.address(), detail)
    }
}

impl PartialEq for ObjectRef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object
    }
}

impl<'a> ValueRef<'a> {
    /// The plain value.
    pub fn value(self) -> Value {
        self.value
    }

    /// The object that it refers to. `None` for null and for a primitive.
    pub fn object(self) -> Option<ObjectRef<'a>> {
        self.value.object().map(|it| self.holder.objects.at(it))
    }

    /// The object that it must refer to.
    pub fn required(self) -> Result<ObjectRef<'a>> {
        self.object().ok_or_else(|| self.is_no("object"))
    }

    /// A field of the object that it must refer to.
    pub fn field(self, name: &'a str) -> Result<Self> {
        self.required()?.field(name)
    }

    /// An integer of any width, since a field may be an `int` in one version and a `long` in the next.
    pub fn int(self) -> Result<i64> {
        match self.value {
            Value::Byte(number) => Ok(number.into()),
            Value::Short(number) => Ok(number.into()),
            Value::Int(number) => Ok(number.into()),
            Value::Long(number) => Ok(number),
            _ => Err(self.is_no("number")),
        }
    }

    /// An integer, or the value of an `AtomicInteger` or an `AtomicLong`.
    pub fn number(self) -> Result<i64> {
        self.object()
            .map_or(Ok(self), |boxed| boxed.field("value"))?
            .int()
    }

    /// A `boolean`.
    pub fn boolean(self) -> Result<bool> {
        match self.value {
            Value::Boolean(flag) => Ok(flag),
            _ => Err(self.is_no("boolean")),
        }
    }

    /// The text of a `String` field. `None` for null.
    pub fn string(self) -> Result<Option<String>> {
        self.object().map(ObjectRef::string).transpose()
    }

    fn is_no(self, what: &str) -> Error {
        self.holder.error(format!("its {} is no {what}", self.name))
    }
}

/// Notices that a walk along links has come round, in constant memory: it keeps one node at each power of two.
#[derive(Default)]
pub struct CycleCheck {
    kept: Option<Object>,
    steps: usize,
}

impl CycleCheck {
    /// Counts a step onto `node`, and tells whether the walk is in a cycle or past the limit for lists.
    pub fn has_returned(&mut self, node: Object) -> bool {
        self.steps += 1;
        let has_returned = self.kept == Some(node) || self.steps > limits::LIST_LENGTH;
        if self.steps.is_power_of_two() {
            self.kept = Some(node);
        }
        has_returned
    }
}
