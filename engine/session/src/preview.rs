//! An object in one short line, as a Java programmer would write it: `[1, 2]`, `{"a"=PAID}`, `Point[x=1, y=2]`.

use std::fmt::Write;

use jweft_classlib::{Form, ObjectRef};
use jweft_model::text::{Label, Quoted};
use jweft_model::{Field, Kind, Object, Result, Slot, Unallocated, Value, frames};

use crate::Session;

/// No further member is begun once a preview has this many bytes.
const WIDTH: usize = 100;
/// Levels of objects within objects.
const DEPTH: usize = 3;
/// More members than fit.
const MEMBERS: usize = WIDTH / 3 + 2;
/// Characters of a string, and bytes of an array in hexadecimal.
const TEXT: usize = 60;
const BYTES: usize = 16;

pub(crate) const THROWABLE: &str = "java.lang.Throwable";

/// Classes that stand for the one value in a field.
const HOLDERS: [(&str, &str); 9] = [
    ("java.util.Optional", "value"),
    ("java.util.concurrent.atomic.AtomicBoolean", "value"),
    ("java.util.concurrent.atomic.AtomicInteger", "value"),
    ("java.util.concurrent.atomic.AtomicLong", "value"),
    ("java.util.concurrent.atomic.AtomicReference", "value"),
    ("java.lang.ref.Reference", "referent"),
    ("java.io.File", "path"),
    ("java.net.URI", "string"),
    ("java.util.regex.Pattern", "pattern"),
];

/// The text of an object whose fields say nothing more to its user. Untrusted text.
pub(crate) fn scalar(object: ObjectRef<'_>) -> Result<Option<String>> {
    if let Some(value) = object.unboxed()? {
        return Ok(Some(value.to_string()));
    }
    if object.is_any_of(&["java.lang.String", "java.lang.AbstractStringBuilder"])? {
        return Ok(Some(quoted(object)?));
    }
    let heap = object.objects().heap;
    if &*object.class_name()? == "java.lang.Class" {
        let name = heap.mirrored(object.object())?.map(|it| heap.name_of(it));
        return Ok(name.transpose()?.map(|name| format!("class {name}")));
    }
    Ok(object.constant_name()?.or(object.big_number()?))
}

fn quoted(string: ObjectRef<'_>) -> Result<String> {
    let text = string.text(TEXT)?;
    let more = if text.truncated { "..." } else { "" };
    Ok(format!("{}{more}", Quoted(&text.text)))
}

/// The text in an array of bytes, if they are UTF-8 that a terminal would show. `is_cut` excuses half a character.
pub fn as_text(bytes: &[u8], is_cut: bool) -> Option<&str> {
    let chunk = bytes.utf8_chunks().next()?;
    let is_whole = bytes.len() - chunk.valid().len() <= if is_cut { 3 } else { 0 };
    let is_plain = |c: char| !c.is_control() || c.is_ascii_whitespace();
    (is_whole && chunk.valid().chars().all(is_plain)).then_some(chunk.valid())
}

/// A class's name without its package and its outer classes.
fn simple(class: &str) -> String {
    let name = match class.starts_with('[') {
        true => &Kind::spell(class),
        false => class.split('/').next().unwrap_or(class),
    };
    let name = name.rsplit('.').next().unwrap_or(name);
    match name.rsplit_once('$') {
        Some((outer, inner)) if !outer.ends_with('$') && inner.starts_with(char::is_alphabetic) => {
            inner
        }
        _ => name,
    }
    .to_owned()
}

impl Session {
    /// What follows an object's address and class, if there is anything to say. Untrusted text.
    pub(crate) fn preview(&self, object: Object) -> Result<Option<String>> {
        let mut line = Line::new(self);
        line.survive(|line| line.object(object, 0))?;
        Ok(Some(line.text).filter(|text| !text.is_empty()))
    }

    /// The same for an object that exists only as its parts.
    pub(crate) fn preview_parts(&self, parts: &Unallocated) -> Result<String> {
        let mut line = Line::new(self);
        line.parts(parts, 0)?;
        Ok(line.text)
    }

    /// A value in a few words that name its class where the value doesn't tell it. Untrusted text.
    pub fn short_text(&self, value: Value) -> Result<String> {
        let mut line = Line::new(self);
        line.survive(|line| line.value(value, 1))?;
        Ok(line.text)
    }
}

struct Line<'a> {
    session: &'a Session,
    text: String,
}

impl<'a> Line<'a> {
    fn new(session: &'a Session) -> Self {
        let text = String::new();
        Self { session, text }
    }

    fn add(&mut self, text: impl std::fmt::Display) {
        let _ = write!(self.text, "{text}");
    }

    /// What can't be read stands in its place, and costs nothing else.
    fn survive(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match work(self) {
            Err(error) if !error.is_cancelled() => {
                (self.session.warnings()).gap(format!("a value is missing: {error}"));
                self.add(format_args!("<{error}>"));
                Ok(())
            }
            done => done,
        }
    }

    /// Writes as many of the items as fit between two brackets. `has_more` says that they are not all.
    fn list<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl IntoIterator<Item = T>,
        mut has_more: bool,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.add(open);
        let mut separator = "";
        for item in items {
            if self.text.len() > WIDTH && !separator.is_empty() {
                has_more = true;
                break;
            }
            self.add(std::mem::replace(&mut separator, ", "));
            self.survive(|line| write(line, item))?;
        }
        if has_more {
            self.add(format_args!("{separator}..."));
        }
        self.add(close);
        Ok(())
    }

    fn value(&mut self, value: Value, depth: usize) -> Result<()> {
        match value.object() {
            Some(object) => return self.object(object, depth),
            None => self.add(value),
        }
        Ok(())
    }

    fn reference(&mut self, object: Option<ObjectRef<'_>>, depth: usize) -> Result<()> {
        self.value(Value::Reference(object.map(ObjectRef::object)), depth)
    }

    /// At depth 0 the class has been named already.
    fn object(&mut self, address: Object, depth: usize) -> Result<()> {
        let (heap, object) = (self.session.vm().heap(), self.session.objects().at(address));
        if let Some(text) = scalar(object)? {
            self.add(text);
            return Ok(());
        }
        let (class, ancestry) = (object.class_name()?, heap.ancestry(object.class()?)?);
        let is = |name: &str| ancestry.iter().any(|(_, info)| &*info.name == name);
        let name = if depth == 0 {
            String::new()
        } else {
            simple(
                self.session
                    .lambda_name(object.class()?)?
                    .as_deref()
                    .unwrap_or(&class),
            )
        };
        let fields = || {
            let declared = ancestry
                .iter()
                .rev()
                .filter(|it| !frames::is_jdk(&it.1.name));
            declared
                .flat_map(|it| &it.1.fields)
                .filter(|it| !it.is_static)
        };
        let field = |line: &mut Self, field: &Field| {
            line.add(format_args!("{}=", field.name));
            line.value(heap.value(address, field)?, depth + 1)
        };
        let holder = HOLDERS.iter().find(|(class, _)| is(class));
        if is("java.lang.Thread") {
            self.add(Label::of(&self.session.library().thread(heap, address)?));
        } else if depth == DEPTH {
            self.add(format_args!("{name}@{address}"));
        } else if class.starts_with('[') {
            self.array(address, depth)?;
        } else if let Some(collection) = object.collection()? {
            let entries = collection.first(MEMBERS + 1)?;
            let is_map = collection.form == Form::Map;
            let brackets = if is_map { ['{', '}'] } else { ['[', ']'] };
            self.list(brackets, entries, false, |line, entry| {
                if is_map {
                    line.reference(entry.key, depth + 1)?;
                    line.add('=');
                }
                line.reference(entry.value, depth + 1)
            })?;
        } else if is(THROWABLE) {
            let message = object.get("detailMessage")?.map(quoted).transpose()?;
            match depth {
                0 => self.add(message.unwrap_or_default()),
                _ => self.add(format_args!("{name}({})", message.unwrap_or_default())),
            }
        } else if let Some(&(holder, inside)) = holder {
            let value = match object.field(inside)?.value() {
                Value::Int(number) if holder.ends_with("Boolean") => Value::Boolean(number != 0),
                value => value,
            };
            self.add(name);
            self.list(['[', ']'], [value], false, |line, it| {
                line.value(it, depth + 1)
            })?;
        } else if is("java.lang.Record") {
            self.add(name);
            let components = ancestry[0].1.fields.iter().filter(|it| !it.is_static);
            self.list(['[', ']'], components, false, field)?;
        } else if depth < 2 && fields().next().is_some() {
            self.add(name);
            self.list(['{', '}'], fields(), false, field)?;
        } else if depth > 0 {
            self.add(format_args!("{name}@{address}"));
        }
        Ok(())
    }

    fn array(&mut self, array: Object, depth: usize) -> Result<()> {
        let heap = self.session.vm().heap();
        let shape = heap.array(array)?;
        let length = shape.length as usize;
        if matches!(shape.element, Kind::Byte | Kind::Char) && length > 0 {
            let (bytes, is_cut) = self.session.bytes_of(array, TEXT)?;
            let (text, is_cut) = match as_text(&bytes, is_cut) {
                Some(text) => (Quoted(text).to_string(), is_cut),
                None if shape.element == Kind::Char => {
                    (Quoted(&String::from_utf8_lossy(&bytes)).to_string(), is_cut)
                }
                None => {
                    let digits = bytes.iter().take(BYTES).map(|byte| format!(" {byte:02x}"));
                    (format!("hex{}", String::from_iter(digits)), length > BYTES)
                }
            };
            self.add(format_args!("{text}{}", if is_cut { "..." } else { "" }));
            return Ok(());
        }
        let indexes = 0..length.min(MEMBERS) as u32;
        self.list(['[', ']'], indexes, length > MEMBERS, |line, index| {
            line.value(heap.element_value(array, index)?, depth + 1)
        })
    }

    fn parts(&mut self, parts: &Unallocated, depth: usize) -> Result<()> {
        let is_array = parts.class.starts_with('[');
        if depth > 0 && !is_array {
            self.add(simple(&parts.class));
        }
        let brackets = if is_array { ['[', ']'] } else { ['{', '}'] };
        self.list(brackets, &parts.members, false, |line, member: &Slot| {
            (member.name.iter()).for_each(|name| line.add(format_args!("{name}=")));
            match (&member.unallocated, &member.value) {
                (Some(inner), _) => return line.parts(inner, depth + 1),
                (_, Ok(value)) => return line.value(*value, depth + 1),
                (_, Err(why)) => line.add(format_args!("<{why}>")),
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_text_only_if_all_of_them_are() {
        assert_eq!(as_text("é\n".as_bytes(), false), Some("é\n"));
        assert_eq!(as_text(b"ab\xc3", true), Some("ab"));
        for bytes in [&b"ab\xc3"[..], b"a\0", b"\xff\xfe\xfd\xfc\xfb", b""] {
            assert_eq!(as_text(bytes, false), None);
        }
    }

    #[test]
    fn a_simple_name_keeps_what_tells_a_class_apart() {
        let names = [
            "a.b.Shop$Order",
            "a.Shop$1",
            "a.Shop$$Lambda/0x12",
            "[[La.B;",
            "[I",
        ];
        assert_eq!(
            names.map(simple),
            ["Order", "Shop$1", "Shop$$Lambda", "B[][]", "int[]"]
        );
    }
}
