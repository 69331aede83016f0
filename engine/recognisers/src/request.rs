//! The texts in a thread-local or a scoped value that tell which request a thread serves.
//!
//! The logging contexts of Logback and Log4j are such values: a map, or Log4j's two forms of array and its stack.

use jweft_classlib::ObjectRef;
use jweft_model::{Kind, Result, Value, frames};

use crate::secrets::{MASK, masked_start, names_password};

/// The most characters of one name or text.
const LONGEST: usize = 200;
/// The most texts from one value.
const MOST: usize = 32;
/// The references that are followed from a value.
const DEPTH: usize = 2;
const MAPS: [&str; 6] = [
    "java.util.HashMap",
    "java.util.TreeMap",
    "java.util.concurrent.ConcurrentHashMap",
    "java.util.Collections$UnmodifiableMap",
    "java.util.Collections$SynchronizedMap",
    "java.util.ImmutableCollections$AbstractImmutableMap",
];
const LOG4J_STACK: &str = "org.apache.logging.log4j.spi.MutableThreadContextStack";

/// A string or its builder, a number, an enum, a URI or a UUID as Java would print it, cut short and without passwords.
pub fn brief_text(object: ObjectRef) -> Result<Option<String>> {
    let class = object.class_name()?;
    Ok(match &*class {
        "java.lang.String" | "java.lang.StringBuilder" | "java.lang.StringBuffer" => {
            Some(masked_start(object, LONGEST)?)
        }
        // A URI that was derived from another has no text until it is first printed.
        "java.net.URI" => object
            .get("string")?
            .map(|text| masked_start(text, LONGEST))
            .transpose()?,
        "java.lang.Long" | "java.lang.Integer" | "java.lang.Short" => {
            Some(object.field("value")?.int()?.to_string())
        }
        "java.util.UUID" => {
            let (high, low) = (
                object.field("mostSigBits")?.int()?,
                object.field("leastSigBits")?.int()?,
            );
            let hex = format!("{high:016x}{low:016x}");
            Some(
                [0..8, 8..12, 12..16, 16..20, 20..32]
                    .map(|part| &hex[part])
                    .join("-"),
            )
        }
        _ if object.is_a("java.lang.Enum")? => object
            .get("name")?
            .map(|name| name.start(LONGEST))
            .transpose()?,
        _ => None,
    })
}

/// The texts in a value that is called `name`. An entry of a map goes by its key, an element of a list by
/// `name[0]`, and a field by `name.field`.
pub fn named_texts(name: &str, value: ObjectRef, texts: &mut Vec<(String, String)>) -> Result<()> {
    Collector {
        end: texts.len() + MOST,
        texts,
    }
    .add(name, value, DEPTH)
}

struct Collector<'t> {
    texts: &'t mut Vec<(String, String)>,
    end: usize,
}

impl Collector<'_> {
    fn push(&mut self, name: &str, text: &str) {
        if self.texts.len() < self.end {
            let text = if names_password(name) { MASK } else { text };
            self.texts.push((name.to_owned(), text.to_owned()));
        }
    }

    fn add(&mut self, name: &str, value: ObjectRef, depth: usize) -> Result<()> {
        // The keys and fields inside it have names that don't say so.
        if names_password(name) {
            self.push(name, MASK);
            return Ok(());
        }
        if let Some(text) = brief_text(value)? {
            self.push(name, &text);
            return Ok(());
        }
        if depth == 0 || self.texts.len() == self.end {
            return Ok(());
        }
        if let Some(entries) = entries(value)? {
            for (key, value) in entries.into_iter().take(MOST) {
                if let (Some(key), Some(value)) = (brief_text(key)?, value) {
                    self.add(&key, value, depth - 1)?;
                }
            }
            return Ok(());
        }
        if let Some(elements) = elements(value)? {
            for (index, element) in elements.into_iter().enumerate() {
                if let Some(element) = element {
                    self.add(&format!("{name}[{index}]"), element, depth - 1)?;
                }
            }
            return Ok(());
        }
        if value.is_a("java.util.Optional")? {
            return value
                .get("value")?
                .map_or(Ok(()), |it| self.add(name, it, depth - 1));
        }
        // The JDK and libraries keep buffers and caches in thread-locals. Only a tracer's context is of interest.
        let (heap, class) = (value.objects().heap, value.class_name()?);
        if class.starts_with('[') || frames::is_library(&class) && !class.ends_with("Context") {
            return Ok(());
        }
        let ancestry = heap.ancestry(value.class()?)?;
        let own = ancestry
            .iter()
            .take_while(|(_, info)| !frames::is_jdk(&info.name));
        for field in own
            .flat_map(|(_, info)| &info.fields)
            .filter(|it| !it.is_static && !it.name.contains('$'))
        {
            let name = format!("{name}.{}", field.name);
            match (field.kind, heap.value(value.object(), field)?) {
                (Kind::Reference, Value::Reference(Some(it))) => {
                    self.add(&name, value.objects().at(it), depth - 1)?
                }
                (_, Value::Long(number)) => self.push(&name, &number.to_string()),
                (_, Value::Int(number)) => self.push(&name, &number.to_string()),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The first elements of a list, or of the stack that Log4j's `ThreadContext.push` adds to.
fn elements(value: ObjectRef<'_>) -> Result<Option<Vec<Option<ObjectRef<'_>>>>> {
    match value.is_a(LOG4J_STACK)? {
        true => value.field("list")?.required()?.first_of_list(MOST),
        false => value.first_of_list(MOST),
    }
}

type Entries<'a> = Vec<(ObjectRef<'a>, Option<ObjectRef<'a>>)>;

/// The entries of a map, in any of its forms.
fn entries(map: ObjectRef<'_>) -> Result<Option<Entries<'_>>> {
    if map.is_any_of(&MAPS)? {
        return map.entries().map(Some);
    }
    let first = |array: ObjectRef<'_>| {
        array
            .elements()?
            .take(2 * MOST + 1)
            .map(|it| Ok(it?.map(ObjectRef::object)))
            .collect::<Result<Vec<_>>>()
    };
    let pairs = match (&*map.class_name()?, map.get("keys")?, map.get("values")?) {
        (class, Some(keys), Some(values)) if class.ends_with(".SortedArrayStringMap") => {
            Vec::from_iter(first(keys)?.into_iter().zip(first(values)?))
        }
        // From Log4j 2.24 on: the number of entries, and then each key and its value.
        ("[Ljava.lang.Object;", ..) => match first(map)?.split_first() {
            Some((&Some(size), rest))
                if &*map.objects().at(size).class_name()? == "java.lang.Integer" =>
            {
                let size = map.objects().at(size).field("value")?.int()?.max(0) as usize;
                rest.chunks_exact(2)
                    .take(size)
                    .map(|pair| (pair[0], pair[1]))
                    .collect()
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    let at = |object| map.objects().at(object);
    Ok(Some(
        pairs
            .into_iter()
            .filter_map(|(key, value)| Some((at(key?), value.map(at))))
            .collect(),
    ))
}
