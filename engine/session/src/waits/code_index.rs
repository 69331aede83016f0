//! What methods do with semaphores, queues, latches and monitors: by their own calls, and through a few of their callees.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use jweft_classlib::{ObjectRef, Objects, cached};
use jweft_model::{Class, Code, FrameKind, Loop, Mention, Object, Result, StackId, Vm, frames};
use rustc_hash::{FxHashMap, FxHashSet};

use super::verbs::{self, Family, Verb};

/// The methods that are decoded in one look.
const MOST_METHODS: usize = 20_000;
/// The calls that are followed from a frame.
const DEPTH: usize = 3;
/// The distinct acts that are kept of one method.
const MOST_ACTS: usize = 32;
/// The most mentions between the lookup of an object and its use.
const LOOKUP_DISTANCE: usize = 12;
/// The frames of one stack that are looked at.
const MOST_FRAMES: usize = 200;

/// The object that a call is made on, as far as the code shows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Receiver {
    /// The value of a static field. For a semaphore or a latch, its synchronizer.
    Static(Object),
    /// The instance field of this name.
    Field(Rc<str>),
    /// A local variable, or `this`.
    Unknown,
}

/// One use of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Act {
    pub family: Family,
    pub verb: Verb,
    pub receiver: Receiver,
    /// The map or the queue from which the receiver, or what holds it, has just been taken.
    pub source: Option<Receiver>,
    /// The method that makes the call, by its code's address.
    pub origin: *const Code,
}

/// A method, with the acts of each of its calls.
pub struct Body {
    pub code: Rc<Code>,
    /// Each with its call's bytecode index.
    pub acts: Vec<(u32, Act)>,
    /// The objects in static fields that it, or a callee, may reach an act's receiver through.
    pub statics: Vec<Object>,
}

/// A frame that is not the JDK's.
pub struct Site {
    /// Its index in the stack.
    pub depth: usize,
    pub class: Class,
    pub body: Rc<Body>,
    /// The bytecode that it is at, as far as its line and its callee tell.
    pub bci: Option<u32>,
}

type Methods = Rc<[Rc<Code>]>;
/// A class, and the name of some of its methods or `None` for all.
type MethodsKey = (Class, Option<Rc<str>>);
/// A method's class, name and descriptor.
pub type MethodKey = (Class, Rc<str>, Rc<str>);

/// Decodes methods, each once.
pub struct CodeIndex<'a> {
    vm: &'a dyn Vm,
    objects: Objects<'a>,
    methods: RefCell<FxHashMap<MethodsKey, Methods>>,
    /// By class, name and descriptor.
    codes: RefCell<FxHashMap<MethodKey, Rc<Code>>>,
    /// By the address of the code, and how far its calls were followed.
    bodies: RefCell<FxHashMap<(*const Code, usize), Rc<Body>>>,
    /// The libraries whose code is read beside the application's, by the start of their package.
    libraries: RefCell<FxHashSet<String>>,
    /// The loaded classes whose code is the application's or a library's, by name.
    classes: OnceCell<FxHashMap<Rc<str>, Class>>,
    decoded: Cell<usize>,
    is_whole: Cell<bool>,
}

/// The object that a thread is parked on when it waits for this one.
pub fn core_of(object: ObjectRef) -> Result<Object> {
    let is_wrapper = object.is_any_of(&[
        "java.util.concurrent.Semaphore",
        "java.util.concurrent.CountDownLatch",
    ])?;
    Ok(object
        .get("sync")?
        .filter(|_| is_wrapper)
        .unwrap_or(object)
        .object())
}

fn library_of(class: &str) -> &str {
    class
        .match_indices('.')
        .take(3)
        .last()
        .map_or(class, |(end, _)| &class[..end])
}

impl Body {
    /// The bytecode indexes at which it does this to the object of `like`.
    pub fn places<'s>(
        &'s self,
        like: &'s Act,
        verb: Verb,
    ) -> impl Iterator<Item = u32> + Clone + 's {
        let is_alike = move |act: &Act| {
            (act.family, act.verb, &act.receiver) == (like.family, verb, &like.receiver)
        };
        self.acts
            .iter()
            .filter(move |(_, act)| is_alike(act))
            .map(|&(bci, _)| bci)
    }

    /// The places at which it gives back what `like` takes, or may do so.
    pub fn returns<'s>(&'s self, like: &'s Act) -> impl Iterator<Item = u32> + Clone + 's {
        let unknown = self
            .code
            .calls()
            .filter(|call| verbs::may_give_back(call) && verbs::of_call(call).is_none());
        let unknown = unknown.filter(|call| !call.class.starts_with("java.util.concurrent.locks."));
        self.places(like, Verb::Give)
            .chain(unknown.map(|call| call.bci))
    }

    /// Whether it takes and gives back, so that its caller holds nothing. A queue is a pool only if the element goes
    /// back in a `finally` block, which the compiler writes out twice.
    pub fn is_balanced(&self, like: &Act) -> bool {
        let Some(taken) = self.places(like, Verb::Take).next() else {
            return false;
        };
        let returns = self.returns(like).filter(|&at| at > taken).count();
        match like.family {
            Family::Queue => {
                self.places(like, Verb::Give)
                    .filter(|&at| at > taken)
                    .count()
                    > 1
            }
            family => family.is_held() && returns > 0,
        }
    }

    /// What calling it does.
    pub fn net_acts(&self) -> impl Iterator<Item = &Act> {
        self.acts
            .iter()
            .map(|(_, act)| act)
            .filter(|act| !self.is_balanced(act))
    }
}

impl Site {
    /// The loops around the frame's place, outermost first.
    pub fn loops(&self) -> impl Iterator<Item = &Loop> {
        let loops = self.body.code.loops.iter();
        loops.filter(|it| self.bci.is_some_and(|at| it.range.contains(&at)))
    }

    /// Whether the frame has yet to come to this bytecode, or will come round to it again.
    pub fn will_reach(&self, target: u32) -> bool {
        let loops = &self.body.code.loops;
        self.bci.is_none_or(|at| {
            target >= at
                || loops
                    .iter()
                    .any(|it| it.range.contains(&at) && it.range.contains(&target))
        })
    }
}

impl<'a> CodeIndex<'a> {
    pub fn new(vm: &'a dyn Vm, objects: Objects<'a>) -> Self {
        Self {
            vm,
            objects,
            methods: RefCell::default(),
            codes: RefCell::default(),
            bodies: RefCell::default(),
            libraries: RefCell::default(),
            classes: OnceCell::new(),
            decoded: Cell::new(0),
            is_whole: Cell::new(true),
        }
    }

    pub fn objects(&self) -> Objects<'a> {
        self.objects
    }

    /// Whether all the code that was asked for could be read. If not, the absence of an act proves nothing.
    pub fn is_whole(&self) -> bool {
        self.is_whole.get()
    }

    /// Has the code of the library in which a thread with this stack waits read too.
    pub fn admit(&self, stack: StackId) {
        let stacks = self.vm.stacks();
        let mut classes = stacks
            .frames(stack)
            .map(|frame| stacks.method_of(frame).class.clone());
        if let Some(class) = classes
            .find(|class| !frames::is_jdk(class))
            .filter(|it| frames::is_library(it))
        {
            self.libraries
                .borrow_mut()
                .insert(library_of(&class).to_owned());
        }
    }

    fn is_read(&self, class: &str) -> bool {
        !frames::is_library(class)
            || !frames::is_jdk(class) && self.libraries.borrow().contains(library_of(class))
    }

    /// The methods that a class declares: all, or those of one name. A method has one `Code` either way.
    fn declared(&self, class: Class, name: Option<&Rc<str>>) -> Result<Methods> {
        let key = (class, name.cloned());
        if let Some(known) = self.methods.borrow().get(&key) {
            return Ok(known.clone());
        }
        let read = match self.decoded.get() < MOST_METHODS {
            true => (self.vm.code(class, name.map(|name| &**name))).and_then(|methods| {
                methods
                    .into_iter()
                    .map(|it| self.with_inherited_calls(it))
                    .collect::<Result<Vec<_>>>()
            }),
            false => Err(jweft_model::Error::unsupported(format!(
                "jweft reads no more than {MOST_METHODS} methods"
            ))),
        };
        let methods = match read {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => {
                if self.is_whole.replace(false) {
                    let message = format!(
                        "who would free a semaphore, a queue or a latch may be unknown: {error}"
                    );
                    self.objects.heap.warnings().note(message);
                }
                Methods::default()
            }
            Ok(methods) => {
                let mut known = self.codes.borrow_mut();
                let shared = |code: Code| {
                    let key = (class, code.name.clone(), code.descriptor.clone());
                    known.entry(key).or_insert_with(|| Rc::new(code)).clone()
                };
                methods.into_iter().map(shared).collect()
            }
        };
        self.decoded.set(self.decoded.get() + methods.len());
        self.methods.borrow_mut().insert(key, methods.clone());
        Ok(methods)
    }

    /// Has a call on a subclass of a latch, a queue or the like name the JDK's class, by which its meaning is known.
    fn with_inherited_calls(&self, mut code: Code) -> Result<Code> {
        for call in &mut code.mentions {
            if call.is_call()
                && !frames::is_jdk(&call.class)
                && verbs::may_be_verb(&call.name)
                && let Some(holder) = self.holder(call)?
            {
                let ancestry = self.objects.heap.ancestry(holder)?;
                let base = ancestry.iter().find(|it| frames::is_jdk(&it.1.name));
                let inherited = base.map(|it| Mention {
                    class: it.1.name.clone(),
                    holder: Some(holder),
                    ..call.clone()
                });
                if let Some(inherited) = inherited
                    .filter(|it| &*it.class != "java.lang.Object" && verbs::of_call(it).is_some())
                {
                    *call = inherited;
                }
            }
        }
        Ok(code)
    }

    /// The method of a class, or of the nearest superclass that has it.
    fn find(&self, class: Class, name: &Rc<str>, descriptor: &str) -> Result<Option<Rc<Code>>> {
        for (class, info) in self.objects.heap.ancestry(class)? {
            if frames::is_jdk(&info.name) {
                break;
            }
            if let Some(code) = self
                .declared(class, Some(name))?
                .iter()
                .find(|it| &*it.descriptor == descriptor)
            {
                return Ok(Some(code.clone()));
            }
        }
        Ok(None)
    }

    /// The method that a call names, if its code is read.
    fn callee(&self, call: &Mention) -> Result<Option<Rc<Code>>> {
        if self.is_read(&call.class)
            && let Some(holder) = self.holder(call)?
        {
            return self.find(holder, &call.name, &call.descriptor);
        }
        Ok(None)
    }

    /// Whether one of these calls is `wanted`, or one in the few callees that are followed from them.
    pub fn leads_to<'m>(
        &self,
        calls: impl Iterator<Item = &'m Mention>,
        wanted: impl Fn(&Mention) -> bool,
    ) -> Result<bool> {
        let (mut calls, mut seen) = (Vec::from_iter(calls.cloned()), FxHashSet::default());
        for _ in 0..DEPTH {
            if calls.iter().any(&wanted) {
                break;
            }
            for call in std::mem::take(&mut calls) {
                if let Some(callee) = self.callee(&call)?.filter(|it| seen.insert(Rc::as_ptr(it))) {
                    calls.extend(callee.calls().cloned());
                }
            }
        }
        Ok(calls.iter().any(wanted))
    }

    /// Every method of a class, unless it is a library's that nobody waits in.
    pub fn bodies_of(&self, class: Class) -> Result<Vec<Rc<Body>>> {
        if !self.is_read(&self.objects.heap.class(class)?.name) {
            return Ok(Vec::new());
        }
        self.declared(class, None)?
            .iter()
            .map(|code| self.body(code, DEPTH))
            .collect()
    }

    fn body(&self, code: &Rc<Code>, depth: usize) -> Result<Rc<Body>> {
        if let Some(known) = self.bodies.borrow().get(&(Rc::as_ptr(code), depth)) {
            return Ok(known.clone());
        }
        let (mut acts, mut statics) = (Vec::new(), Vec::new());
        for (position, call) in code.mentions.iter().enumerate().filter(|it| it.1.is_call()) {
            if let Some((family, verb)) = verbs::of_call(call) {
                let receiver = self.receiver(call, family, &code.mentions[..position])?;
                acts.push((
                    call.bci,
                    Act {
                        family,
                        verb,
                        source: match (&receiver, verb) {
                            (Receiver::Static(_), _) | (_, Verb::Take) => None,
                            // What goes back to the queue that it came from is no receiver.
                            _ => (self.source(call, &code.mentions[..position])?)
                                .filter(|it| *it != receiver),
                        },
                        receiver,
                        origin: Rc::as_ptr(code),
                    },
                ));
            }
            if depth > 0
                && let Some(callee) = self.callee(call)?
            {
                let (callee, mut seen) = (self.body(&callee, depth - 1)?, FxHashSet::default());
                let distinct = callee
                    .net_acts()
                    .filter(|&act| seen.insert(act))
                    .take(MOST_ACTS);
                acts.extend(distinct.map(|act| (call.bci, act.clone())));
                statics.extend(&callee.statics);
            }
        }
        let may_use_statics = |act: &Act| {
            matches!(act.receiver, Receiver::Field(_))
                || act.source.is_some()
                || act.family == Family::Monitor
        };
        if acts.iter().any(|(_, act)| may_use_statics(act)) {
            for field in code
                .mentions
                .iter()
                .filter(|it| !it.is_call() && self.is_read(&it.class))
            {
                statics.extend(self.static_value(field)?.map(ObjectRef::object));
            }
        }
        statics.sort_unstable();
        statics.dedup();
        statics.truncate(MOST_ACTS);
        let body = Rc::new(Body {
            code: code.clone(),
            acts,
            statics,
        });
        self.bodies
            .borrow_mut()
            .insert((Rc::as_ptr(code), depth), body.clone());
        Ok(body)
    }

    /// The receiver is the nearest field on the call's line that has the call's class.
    fn receiver(&self, call: &Mention, family: Family, before: &[Mention]) -> Result<Receiver> {
        let named = call
            .holder
            .map(|it| self.objects.heap.class(it))
            .transpose()?;
        let descriptor = format!(
            "L{};",
            named
                .as_ref()
                .map_or(&call.class, |it| &it.name)
                .replace('.', "/")
        );
        let mut on_line = before.iter().rev().take_while(|it| it.line == call.line);
        let field = match family {
            // Any object has `wait`, so only a field that is read just before the call counts.
            Family::Monitor => on_line
                .next()
                .filter(|it| it.descriptor.starts_with('L') && call.bci - it.bci == 3),
            _ => on_line
                .take_while(|it| !it.is_call() || it.class != call.class || it.name != call.name)
                .find(|it| *it.descriptor == *descriptor),
        };
        field.map_or(Ok(Receiver::Unknown), |field| self.in_field(field))
    }

    /// A client's reader finds each pending request in a collection, and completes it.
    fn source(&self, call: &Mention, before: &[Mention]) -> Result<Option<Receiver>> {
        let recent = &before[before.len().saturating_sub(LOOKUP_DISTANCE)..];
        let Some(lookup) = recent
            .iter()
            .rposition(verbs::is_lookup)
            .filter(|_| !verbs::is_failure(call))
        else {
            return Ok(None);
        };
        let (descriptor, line) = (
            format!("L{};", recent[lookup].class.replace('.', "/")),
            recent[lookup].line,
        );
        let earlier = before[..before.len() - recent.len() + lookup].iter().rev();
        let field = earlier
            .take_while(|it| it.line == line)
            .find(|it| *it.descriptor == *descriptor);
        field.map(|field| self.in_field(field)).transpose()
    }

    fn in_field(&self, field: &Mention) -> Result<Receiver> {
        Ok(match self.static_value(field)? {
            Some(object) => Receiver::Static(core_of(object)?),
            None => Receiver::Field(field.name.clone()),
        })
    }

    /// The class that code names. The VM resolves the name only when the code first runs, which a queued task's has not.
    pub fn holder(&self, mention: &Mention) -> Result<Option<Class>> {
        if mention.holder.is_some() || frames::is_jdk(&mention.class) {
            return Ok(mention.holder);
        }
        let heap = self.objects.heap;
        let by_name = cached(&self.classes, || {
            let named = heap
                .classes()?
                .into_iter()
                .map(|class| Ok((heap.class(class)?.name.clone(), class)));
            named.collect()
        })?;
        Ok(by_name.get(&mention.class).copied())
    }

    /// The object in a field that code reads, if that is static.
    pub fn static_value(&self, field: &Mention) -> Result<Option<ObjectRef<'a>>> {
        let heap = self.objects.heap;
        for (class, info) in self
            .holder(field)?
            .map(|it| heap.ancestry(it))
            .transpose()?
            .into_iter()
            .flatten()
        {
            if let Some(declared) = info.fields.iter().find(|it| it.name == field.name) {
                let value = declared
                    .is_static
                    .then(|| heap.static_value(class, declared))
                    .transpose()?;
                return Ok(value
                    .and_then(|it| it.object())
                    .map(|it| self.objects.at(it)));
            }
        }
        Ok(None)
    }

    /// The first `most` frames of a stack whose code is read, innermost first.
    pub fn sites(&self, stack: StackId, most: usize) -> Result<Vec<Site>> {
        let (stacks, mut sites, mut callee) = (self.vm.stacks(), Vec::new(), None::<Rc<str>>);
        for (depth, id) in stacks.frames(stack).enumerate().take(MOST_FRAMES) {
            let (frame, method) = (stacks.frame(id), stacks.method_of(id));
            let callee = callee.replace(method.name.clone());
            if sites.len() == most {
                break;
            }
            if let Some(class) = method
                .holder
                .filter(|_| !frame.hidden && self.is_read(&method.class))
                && let Some(code) = self.find(class, &method.name, &method.descriptor)?
            {
                let on_line = || code.mentions.iter().filter(|it| it.line == frame.line);
                let call = on_line().find(|it| it.is_call() && Some(&it.name) == callee.as_ref());
                // A suspended frame is in a call that takes a continuation.
                let suspends = |it: &&Mention| {
                    it.descriptor
                        .ends_with("coroutines/Continuation;)Ljava/lang/Object;")
                };
                let call = call.or_else(|| {
                    on_line()
                        .find(suspends)
                        .filter(|_| frame.kind == FrameKind::Unknown)
                });
                // A frame without a callee may be anywhere on its line, or on one that mentions nothing.
                let later = || {
                    code.mentions
                        .iter()
                        .filter(|it| it.line >= frame.line)
                        .min_by_key(|it| it.line)
                };
                let bci = call
                    .or_else(later)
                    .filter(|_| !frame.approximate)
                    .map(|it| it.bci);
                sites.push(Site {
                    depth,
                    class,
                    bci,
                    body: self.body(&code, DEPTH)?,
                });
            }
        }
        Ok(sites)
    }
}
