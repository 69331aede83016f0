//! A suspended frame's method, line and variables. The compiler keeps them in the `@DebugMetadata` of its class.

use std::cell::RefCell;
use std::rc::Rc;

use jweft_model::{
    Annotation, Class, Field, Frame, FrameId, FrameKind, Location, Method, Object, Result, Slot,
    SlotKind, Vm, frames,
};
use rustc_hash::FxHashMap;

use super::parts::{FrameFields, int_at};

const METADATA: &str = "kotlin/coroutines/jvm/internal/DebugMetadata;";
/// The method of a suspending lambda that has its code.
const LAMBDA_BODY: &str = "invokeSuspend";

/// A frame's class at one of its points of suspension.
pub struct Place {
    /// What a stack shows of it.
    pub frame: FrameId,
    /// Whether it has yet to start.
    pub is_new: bool,
    /// The variables in scope there, each with the field that keeps it.
    pub variables: Vec<(Rc<str>, Field)>,
    /// The offsets of those that are [locks](is_lock_variable), the innermost last.
    pub locks: Vec<u32>,
}

/// Whether a variable is the one in which `withLock` or `withPermit` keeps what it will release.
pub fn is_lock_variable(name: &str) -> bool {
    name.starts_with("$this$withLock") || name.starts_with("$this$withPermit")
}

/// The method that a class of frames belongs to, the class's metadata, and the method's first line.
type Function = (Method, Option<Annotation>, i32);

/// Reads frames, and remembers each place.
pub struct Frames<'a> {
    vm: &'a dyn Vm,
    classes: Rc<FxHashMap<Rc<str>, Class>>,
    methods: RefCell<FxHashMap<Class, Rc<Function>>>,
    places: RefCell<FxHashMap<(Class, i32), Rc<Place>>>,
}

impl<'a> Frames<'a> {
    /// `classes` are the loaded ones, by their names.
    pub fn new(vm: &'a dyn Vm, classes: Rc<FxHashMap<Rc<str>, Class>>) -> Self {
        Self {
            vm,
            classes,
            methods: RefCell::default(),
            places: RefCell::default(),
        }
    }

    /// Where a frame stands.
    #[inline]
    pub fn place(&self, frame: Object, fields: &FrameFields) -> Result<Rc<Place>> {
        let label = fields.label.map(|it| int_at(self.vm.heap(), frame, it));
        // The top bit is set while a frame is being resumed.
        let label = label.unwrap_or(Ok(0))? & i32::MAX;
        let key = (fields.class, label);
        if let Some(known) = self.places.borrow().get(&key) {
            return Ok(known.clone());
        }
        let place = Rc::new(self.read_place(key.0, label)?);
        Ok(self.places.borrow_mut().entry(key).or_insert(place).clone())
    }

    #[cold]
    fn read_place(&self, class: Class, label: i32) -> Result<Place> {
        let known = self.methods.borrow().get(&class).cloned();
        let read = known.map_or_else(|| self.read_method(class).map(Rc::new), Ok)?;
        self.methods.borrow_mut().insert(class, read.clone());
        let ((method, metadata, first_line), stacks, info) =
            (&*read, self.vm.stacks(), self.vm.heap().class(class)?);
        let own = || info.fields.iter().filter(|it| !it.is_static);
        let (mut line, mut variables) = (None, Vec::new());
        if let Some(metadata) = metadata {
            line = usize::try_from(label - 1)
                .ok()
                .and_then(|it| metadata.ints("l").nth(it));
            let all = metadata
                .ints("i")
                .zip(metadata.texts("n").zip(metadata.texts("s")));
            // `$i$…` only marks the extent of inlined code for debuggers.
            let all = all.filter(|(at, (name, _))| *at == label - 1 && !name.starts_with("$i$"));
            for (_, (name, field)) in all {
                variables.extend(
                    own()
                        .find(|it| it.name == field)
                        .map(|it| (name, it.clone())),
                );
            }
        }
        // A lambda's captured variables, and a method's receiver, have fields of their own.
        for field in own().filter(|it| !matches!(&*it.name, "label" | "result" | "$completion")) {
            let name = match field.name.strip_prefix('$') {
                Some(captured) => captured.into(),
                None if &*field.name == "this$0" => "this".into(),
                None if field.name.as_bytes().get(1) == Some(&b'$') && metadata.is_some() => {
                    continue;
                }
                None => field.name.clone(),
            };
            variables.push((name, field.clone()));
        }
        self.vm.map_source(method);
        let frame = stacks.intern_frame(Frame {
            method: stacks.intern_method(method.clone()),
            line: line.unwrap_or(if label == 0 {
                *first_line
            } else {
                Frame::NO_LINE
            }),
            kind: FrameKind::Unknown,
            // The library's own adapters have no metadata, and its dumps leave them out.
            hidden: metadata.is_none() && info.name.contains("kotlin.coroutines."),
            approximate: false,
        });
        let locks = variables
            .iter()
            .filter(|it| is_lock_variable(&it.0))
            .map(|it| it.1.offset)
            .collect();
        Ok(Place {
            frame,
            is_new: label == 0,
            variables,
            locks,
        })
    }

    fn read_method(&self, class: Class) -> Result<Function> {
        let heap = self.vm.heap();
        let own = heap.name_of(class)?;
        let metadata = match self.vm.annotation(class, &|it| it.ends_with(METADATA)) {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => {
                heap.warnings().note(format!(
                    "suspended frames lack their lines and their variables' names: {error}"
                ));
                None
            }
            Ok(None) if !frames::is_library(&own) && !own.contains("kotlin.coroutines.") => {
                heap.warnings().note("some suspended frames lack their lines and their variables' names: their classes have no @DebugMetadata, as after minifying");
                None
            }
            Ok(found) => found,
        };
        let text = |name| {
            metadata
                .as_ref()?
                .texts(name)
                .next()
                .filter(|it| !it.is_empty())
        };
        let (name, declarer) = (
            text("m").unwrap_or(LAMBDA_BODY.into()),
            text("c").unwrap_or(own.clone()),
        );
        let is_lambda = &*name == LAMBDA_BODY;
        let holder = if is_lambda {
            Some(class)
        } else {
            self.classes.get(&declarer).copied()
        };
        // Of several overloads, it is the one that makes frames of this class.
        let overloads = holder
            .and_then(|it| self.vm.code(it, Some(&name)).ok())
            .unwrap_or_default();
        heap.memory().check_cancelled()?;
        let code = overloads
            .iter()
            .find(|it| is_lambda || it.calls().any(|call| call.class == own));
        let method = Method {
            class: declarer,
            name,
            descriptor: code.map_or("".into(), |it| it.descriptor.clone()),
            file: text("f"),
            holder,
        };
        Ok((
            method,
            metadata,
            code.map_or(Frame::NO_LINE, |it| it.first_line),
        ))
    }

    /// A frame's variables.
    pub fn slots(&self, frame: Object, place: &Place) -> Vec<Slot> {
        let slot = |(index, (name, field)): (u32, &(Rc<str>, Field))| {
            let location = Location::Memory(frame.address() + u64::from(field.offset));
            Slot {
                name: Some(name.clone()),
                ..Slot::read(
                    SlotKind::Local,
                    index,
                    self.vm.heap().value(frame, field),
                    location,
                )
            }
        };
        (0..).zip(&place.variables).map(slot).collect()
    }
}
