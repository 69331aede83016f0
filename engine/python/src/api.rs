//! What the Python API asks of a [`Stop`], as plain tuples. `python/jweft/_api.py` gives them their names.

mod hangs;

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use jweft_commands::{Failure, class_pattern, path_text};
use jweft_model::{FrameId, Object, Stacks, Use, Value};
use jweft_session::{
    Brief, Content, ContextReader, Expression, FullStack, Kept, RowFrame, Scope, Session,
    SlotValue, StackOptions, Subscript,
};
use jweft_target::Address;
use pyo3::prelude::*;

use self::hangs::{bottlenecks, findings, resources, task_slots, tasks};
use crate::stop::Stop;

/// An object's address, its class, and a string's text.
type Reference = (u64, String, Option<String>);
/// Its kind, index, name, type and value, and why it has none.
type Slot = (
    &'static str,
    u32,
    Option<String>,
    Option<String>,
    Option<Held>,
    Option<String>,
);
/// Its class, method, file, line and kind, whether it is hidden, and its slots.
type Frame = (
    String,
    String,
    Option<String>,
    i32,
    Option<&'static str>,
    bool,
    Vec<Slot>,
);
/// Its name, bytes and objects; the object, or else the number of threads.
type Retainer = (String, u64, u64, Option<Held>, Option<usize>);

/// A value that is not null.
#[derive(IntoPyObject)]
enum Held {
    Bool(bool),
    Int(i64),
    Float(f64),
    Object(Reference),
}

/// The fields of Python's `Info`.
#[derive(IntoPyObject)]
struct Info {
    name: &'static str,
    version: String,
    collector: Option<&'static str>,
    pid: Option<u32>,
    started: Option<f64>,
    command: Option<String>,
    options: Vec<String>,
    flags: BTreeMap<String, String>,
    heap_used: Option<u64>,
    heap_limit: Option<u64>,
    metaspace_used: Option<u64>,
    /// Each kind's name, count and seconds.
    collections: Vec<(String, u64, Option<f64>)>,
}

#[derive(FromPyObject)]
enum Key {
    Number(i64),
    Text(String),
}

fn reference(brief: Brief) -> Reference {
    (
        brief.address.address().0,
        brief.class.to_string(),
        brief.text,
    )
}

/// The value, or why there is none.
fn held(content: Content) -> Result<Option<Held>, String> {
    Ok(Some(match content {
        Content::Object(brief) => Held::Object(reference(brief)),
        Content::Unavailable(why) => return Err(why),
        Content::Unallocated { preview, .. } => {
            return Err(format!("the compiler never allocated it: {preview}"));
        }
        Content::Plain(value) => match value {
            Value::Reference(_) => return Ok(None),
            Value::Boolean(it) => Held::Bool(it),
            Value::Byte(it) => Held::Int(it.into()),
            Value::Char(it) => Held::Int(it.into()),
            Value::Short(it) => Held::Int(it.into()),
            Value::Int(it) => Held::Int(it.into()),
            Value::Long(it) => Held::Int(it),
            Value::Raw(it) => Held::Int(it as i64),
            // By its shortest digits, so that 0.1f equals Python's 0.1.
            Value::Float(it) => Held::Float(it.to_string().parse().unwrap_or(it.into())),
            Value::Double(it) => Held::Float(it),
        },
    }))
}

fn read(session: &Session, value: Value) -> Result<Option<Held>, Failure> {
    held(Content::read(session, Ok(value))?).map_err(Failure::NoAnswer)
}

fn slot(slot: SlotValue) -> Slot {
    let (value, why) = held(slot.content).map_or_else(|why| (None, Some(why)), |it| (it, None));
    let [name, type_name] = [slot.name, slot.type_name].map(|it| it.as_deref().map(String::from));
    (slot.kind.name(), slot.index, name, type_name, value, why)
}

fn object(address: u64) -> Result<Object, Failure> {
    Object::at(Address(address))
        .ok_or_else(|| Failure::NoAnswer("no object is at address zero".into()))
}

/// A listed thread's frames, and why some are missing.
#[pyfunction]
fn frames(
    stop: &Stop,
    index: usize,
    hidden: bool,
    slots: bool,
) -> PyResult<(Vec<Frame>, Option<String>)> {
    let thread = stop.thread(index)?;
    stop.ask(|session| {
        Ok(frames_of(
            session,
            FullStack::read(session, thread, options(hidden, slots))?,
        ))
    })
}

fn options(hidden: bool, slots: bool) -> StackOptions {
    StackOptions {
        slots,
        native: false,
        hidden,
    }
}

fn frames_of(session: &Session, stack: FullStack) -> (Vec<Frame>, Option<String>) {
    let frames = stack.rows.into_iter().filter_map(|row| {
        let RowFrame::Java(row) = row.frame else {
            return None;
        };
        let slots = row.slots.into_iter().flatten().map(slot);
        Some(frame(session.vm().stacks(), row.id, slots.collect()))
    });
    (frames.collect(), stack.error)
}

fn frame(stacks: &Stacks, id: FrameId, slots: Vec<Slot>) -> Frame {
    let (frame, method) = (stacks.frame(id), stacks.method_of(id));
    (
        method.class.to_string(),
        method.name.to_string(),
        method.file.as_deref().map(String::from),
        frame.line,
        frame.kind.name(),
        frame.hidden,
        slots,
    )
}

#[pyfunction]
fn evaluate(stop: &Stop, text: &str) -> PyResult<Option<Held>> {
    stop.ask(|session| {
        let content = Expression::parse(text).and_then(|it| session.evaluate(&it, &Scope::NONE));
        held(content.map_err(|it| it.cause)?).map_err(Failure::NoAnswer)
    })
}

/// An element, a map's value, or else a field.
#[pyfunction]
fn member(stop: &Stop, address: u64, key: Key) -> PyResult<Option<Held>> {
    let key = match key {
        Key::Number(number) => Subscript::Number(number),
        Key::Text(text) => Subscript::Text(text),
    };
    stop.ask(|session| read(session, session.member(object(address)?, key)?))
}

/// The instance fields, those of superclasses first.
#[pyfunction]
fn fields(stop: &Stop, address: u64) -> PyResult<Vec<(String, Option<Held>)>> {
    stop.ask(|session| {
        let (heap, object, mut all) = (session.vm().heap(), object(address)?, Vec::new());
        for (_, class) in heap.ancestry(heap.class_of(object)?)?.iter().rev() {
            for field in class.fields.iter().filter(|it| !it.is_static) {
                all.push((
                    field.name.to_string(),
                    read(session, heap.value(object, field)?)?,
                ));
            }
        }
        Ok(all)
    })
}

/// An array's length, or `None` for any other object.
#[pyfunction]
fn array_length(stop: &Stop, address: u64) -> PyResult<Option<u32>> {
    stop.ask(|session| {
        let (heap, object) = (session.vm().heap(), object(address)?);
        let element = heap.class(heap.class_of(object)?)?.element;
        Ok(element
            .map(|_| heap.array(object))
            .transpose()?
            .map(|it| it.length))
    })
}

/// The addresses of a collection's elements, or of a map's values, each after its key's. Zero is null.
#[pyfunction]
fn entries(stop: &Stop, address: u64) -> PyResult<(bool, Vec<(u64, u64)>)> {
    stop.ask(|session| {
        let (is_map, entries) = session.entries(object(address)?)?;
        let address = |it: Option<Object>| it.map_or(0, |it| it.address().0);
        Ok((
            is_map,
            entries
                .into_iter()
                .map(|(key, value)| (address(key), address(value)))
                .collect(),
        ))
    })
}

/// The object at an address that the engine gave.
#[pyfunction]
fn value_at(stop: &Stop, address: u64) -> PyResult<Option<Held>> {
    stop.ask(|session| read(session, Value::Reference(Object::at(Address(address)))))
}

#[pyfunction]
fn preview(stop: &Stop, address: u64) -> PyResult<String> {
    stop.ask(|session| Ok(session.short_text(Value::Reference(Some(object(address)?)))?))
}

#[pyfunction]
fn strong_path(stop: &Stop, address: u64) -> PyResult<Option<String>> {
    stop.ask(|session| {
        let found = session.reachability(object(address)?)?;
        Ok((found.path.filter(|_| !found.is_weak)).map(|it| path_text(&it, session.vm().stacks())))
    })
}

#[pyfunction]
fn classes(stop: &Stop, live: bool) -> PyResult<Vec<(String, u64, u64)>> {
    let classes = stop.ask(|session| Ok(session.class_uses(live)?))?;
    Ok(classes
        .iter()
        .map(|it| (it.class.to_string(), it.instances, it.bytes))
        .collect())
}

#[pyfunction]
fn instances(stop: &Stop, pattern: &str, live: bool) -> PyResult<Vec<u64>> {
    let found =
        stop.ask(|session| Ok(session.instances_shown_as(&class_pattern(pattern)?, live)?))?;
    Ok(found.into_iter().map(|it| it.address().0).collect())
}

#[pyfunction]
fn retainers(stop: &Stop) -> PyResult<Vec<Retainer>> {
    stop.ask(|session| {
        let (stacks, mut all) = (session.vm().stacks(), Vec::new());
        for it in session.retainers()?.all {
            let (object, threads) = match &it.by {
                Kept::Object(path) | Kept::Shared(_, path) => (Some(path.end().0), None),
                Kept::Finalizers | Kept::Soft => (None, None),
                Kept::Threads(count, _) => (None, Some(*count)),
            };
            let name = jweft_commands::retainer_name(&it.by, stacks);
            all.push((
                name,
                it.bytes,
                it.objects,
                read(session, Value::Reference(object))?,
                threads,
            ));
        }
        Ok(all)
    })
}

#[pyfunction]
fn properties(stop: &Stop, secrets: bool) -> PyResult<Vec<(String, String)>> {
    stop.ask(|session| Ok(session.properties(secrets)?))
}

#[pyfunction]
fn info(stop: &Stop, secrets: bool) -> PyResult<Info> {
    let info = stop.ask(|session| Ok(session.info(secrets)?))?;
    let (description, settings) = (info.description, info.settings);
    let started = (settings.started).and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    let collections = settings.collections.into_iter();
    Ok(Info {
        name: description.name,
        version: description.version,
        collector: description.collector,
        pid: info.pid,
        started: started.map(|it| it.as_secs_f64()),
        command: settings.command,
        options: settings.options,
        flags: settings.flags.into_iter().map(|it| (it.0, it.1)).collect(),
        heap_used: settings.heap_used.map(Use::bytes),
        heap_limit: settings.heap_limit,
        metaspace_used: settings.metaspace_used.map(Use::bytes),
        collections: (collections
            .map(|it| (it.name, it.count, it.time.map(|it| it.as_secs_f64()))))
        .collect(),
    })
}

/// A listed thread's thread-locals, scoped values and logging context.
#[pyfunction]
fn context(stop: &Stop, index: usize) -> PyResult<Vec<(String, String)>> {
    let thread = stop.thread(index)?;
    stop.ask(|session| Ok(ContextReader::new(session).read(&thread)?))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    macro_rules! add {
        ($($name:ident)*) => {$(module.add_function(wrap_pyfunction!($name, module)?)?;)*};
    }
    add!(frames evaluate member fields array_length entries value_at preview strong_path);
    add!(classes instances retainers properties info context);
    add!(findings bottlenecks resources tasks task_slots);
    Ok(())
}
