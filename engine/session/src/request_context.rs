//! Which request each thread serves, from its thread-locals and scoped values.

use std::rc::Rc;

use jweft_classlib::Objects;
use jweft_model::{Kind, Object, Result, Thread, frames};
use jweft_recognisers::named_texts;
use jweft_snapshot::Context;
use rustc_hash::FxHashMap;

use crate::Session;

/// The most texts that are kept of one thread.
const MOST: usize = 100;

/// Reads the context of one thread after another.
pub struct ContextReader<'a> {
    session: &'a Session,
    /// They are read when a thread first has a value.
    names: Option<Rc<StaticNames>>,
}

/// The static field that holds each `ThreadLocal` and `ScopedValue`.
pub(crate) type StaticNames = FxHashMap<Object, StaticField>;

pub(crate) struct StaticField {
    name: String,
    is_in_library: bool,
}

fn static_names(objects: Objects) -> Result<StaticNames> {
    let mut names = FxHashMap::default();
    for class in objects.heap.classes()? {
        let info = objects.heap.class(class)?;
        let statics = info
            .fields
            .iter()
            .filter(|it| it.is_static && it.kind == Kind::Reference);
        for field in statics.filter(|it| {
            it.descriptor.contains("ThreadLocal") || it.descriptor.contains("ScopedValue")
        }) {
            let owner = info.name.rsplit('.').next().unwrap_or_default();
            let local = objects.heap.static_value(class, field)?.object();
            let field = StaticField {
                name: format!("{owner}.{}", field.name),
                is_in_library: frames::is_library(&info.name),
            };
            names.extend(local.map(|local| (local, field)));
        }
    }
    Ok(names)
}

impl<'a> ContextReader<'a> {
    /// A reader for the threads of one stop.
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            names: None,
        }
    }

    /// A thread's context, in the order of the names. What can't be read is a gap.
    pub fn read(&mut self, thread: &Thread) -> Result<Context> {
        let (session, warnings) = (self.session, self.session.warnings());
        let Err(lack) = session.process().memory().require_whole() else {
            return self.read_all(thread);
        };
        // A small core lacks some of nearly every context, which is said once.
        let (context, own) = warnings.capture(|| self.read_all(thread));
        if own.has_gaps() {
            warnings.gap(format!("part of the threads' contexts is missing: {lack}"));
        }
        context
    }

    /// The session keeps them only if they are whole. A JVM that runs may change its list of classes while that is read.
    fn read_names(&self) -> Result<Rc<StaticNames>> {
        let (session, warnings) = (self.session, self.session.warnings());
        if let Some(names) = session.static_names.get() {
            return Ok(names.clone());
        }
        let (names, own) = warnings.capture(|| {
            let names = static_names(session.objects());
            warnings.survive("the names of thread-locals are missing", names)
        });
        warnings.absorb(&own);
        let names = Rc::new(names?.unwrap_or_default());
        if own.is_empty() && !session.process().memory().is_running() {
            session.static_names.get_or_init(|| names.clone());
        }
        Ok(names)
    }

    fn read_all(&mut self, thread: &Thread) -> Result<Context> {
        let (objects, warnings, mut texts) =
            (self.session.objects(), self.session.warnings(), Vec::new());
        let missing = "part of a thread's context is missing";
        for values in [
            objects.scoped_values_of(thread),
            objects.locals_of(thread),
            objects.inherited_locals_of(thread),
        ] {
            for (local, value) in warnings.survive(missing, values)?.into_iter().flatten() {
                if self.names.is_none() {
                    self.names = Some(self.read_names()?);
                }
                let field = self.names.as_ref().and_then(|names| names.get(&local));
                // Libraries keep counters and flags in thread-locals of their objects.
                if field.is_none() && value.is_a("java.lang.Integer")? {
                    continue;
                }
                // Their string builders are buffers, with what is left of an earlier request's log line.
                if field.is_none_or(|it| it.is_in_library)
                    && value.is_any_of(&["java.lang.StringBuilder", "java.lang.StringBuffer"])?
                {
                    continue;
                }
                let name = field
                    .map(|it| it.name.clone())
                    .unwrap_or_else(|| format!("thread-local {local}"));
                if texts.len() < MOST {
                    warnings.survive(missing, named_texts(&name, value, &mut texts))?;
                }
            }
        }
        // Logback keeps its map twice.
        texts.sort_by(|a, b| a.0.cmp(&b.0));
        texts.dedup_by(|a, b| a.0 == b.0);
        Ok(texts)
    }
}
