//! `java.lang.Thread` and `java.lang.VirtualThread`.

use std::cell::{Cell, RefCell};

use jweft_model::{
    Class, Context, Error, Heap, Name, Object, Result, State, Thread, Value, VmState, limits,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Library, ObjectRef, cached, offset, required_class, required_offset};

/// What `getState()` makes of each constant of `VirtualThread`. The numbers change between updates; the names don't.
const VIRTUAL_STATES: [(VmState, State); 21] = [
    (VmState::New, State::New),
    (VmState::Started, State::Runnable),
    (VmState::Runnable, State::Runnable),
    (VmState::Running, State::Runnable),
    (VmState::Parking, State::Runnable),
    (VmState::Parked, State::Waiting),
    (VmState::Pinned, State::Waiting),
    (VmState::TimedParking, State::Runnable),
    (VmState::TimedParked, State::TimedWaiting),
    (VmState::TimedPinned, State::TimedWaiting),
    (VmState::Unparked, State::Runnable),
    (VmState::Yielding, State::Runnable),
    (VmState::Yielded, State::Runnable),
    (VmState::Blocking, State::Blocked),
    (VmState::Blocked, State::Blocked),
    (VmState::Unblocked, State::Runnable),
    (VmState::Waiting, State::Runnable),
    (VmState::Wait, State::Waiting),
    (VmState::TimedWaiting, State::Runnable),
    (VmState::TimedWait, State::TimedWaiting),
    (VmState::Terminated, State::Terminated),
];

/// The JVM TI bits of a platform thread's status, in the order in which `getState()` tries them.
const STATUS_BITS: [(i32, State); 6] = [
    (0x4, State::Runnable),
    (0x400, State::Blocked),
    (0x10, State::Waiting),
    (0x20, State::TimedWaiting),
    (0x2, State::Terminated),
    (0x1, State::Runnable),
];

/// A name of more characters is read once, however many threads have it.
const SHORT_NAME: usize = 64;

pub(crate) struct ThreadLayout {
    class: Class,
    id: u32,
    name: u32,
    park_blocker: u32,
    /// Since JDK 19, the object that has a platform thread's status.
    holder: Option<u32>,
    status: Option<u32>,
    container: Option<u32>,
    pub(crate) scopes: Option<u32>,
    pub(crate) virtual_thread: Option<VirtualLayout>,
    /// The virtual threads of a VM without continuations, each of which has an OS thread.
    pub(crate) bound: Option<Class>,
    subclasses: RefCell<FxHashSet<Class>>,
    /// Unnamed threads share one string.
    empty_name: Cell<Option<Object>>,
    /// By the array of characters, which equal strings may share, and the length.
    long_names: RefCell<FxHashMap<(Option<Object>, u32), Name>>,
}

pub(crate) struct VirtualLayout {
    pub(crate) class: Class,
    state: u32,
    continuation: u32,
    carrier: u32,
    states: Vec<(i32, VmState, State)>,
    /// A flag that is added to a state while another thread reads the stack.
    suspended: i32,
}

impl VirtualLayout {
    fn new(heap: &dyn Heap, class: Class) -> Result<Self> {
        let info = heap.class(class)?;
        let constant = |name: &str| -> Result<Option<i32>> {
            let field = info
                .fields
                .iter()
                .find(|field| field.is_static && &*field.name == name);
            Ok(
                match field
                    .map(|field| heap.static_value(class, field))
                    .transpose()?
                {
                    Some(Value::Int(value)) => Some(value),
                    _ => None,
                },
            )
        };
        let mut states = Vec::new();
        for (name, state) in VIRTUAL_STATES {
            states.extend(constant(name.name())?.map(|value| (value, name, state)));
        }
        Ok(Self {
            class,
            state: required_offset(heap, class, "state")?,
            continuation: required_offset(heap, class, "cont")?,
            carrier: required_offset(heap, class, "carrierThread")?,
            states,
            suspended: constant("SUSPENDED")?.unwrap_or(0),
        })
    }
}

impl ThreadLayout {
    fn new(heap: &dyn Heap) -> Result<Self> {
        let class = required_class(heap, "java.lang.Thread")?;
        let holder = offset(heap, class, "holder")?;
        let (mut with_status, mut virtual_thread, mut bound) = (class, None, None);
        if holder.is_some() {
            with_status = required_class(heap, "java.lang.Thread$FieldHolder")?;
            let found = heap.boot_class("java.lang.VirtualThread")?;
            virtual_thread = found
                .map(|class| VirtualLayout::new(heap, class))
                .transpose()?;
            bound = heap.boot_class("java.lang.ThreadBuilders$BoundVirtualThread")?;
        }
        Ok(Self {
            class,
            id: required_offset(heap, class, "tid")?,
            name: required_offset(heap, class, "name")?,
            park_blocker: required_offset(heap, class, "parkBlocker")?,
            holder,
            status: offset(heap, with_status, "threadStatus")?,
            container: offset(heap, class, "container")?,
            scopes: offset(heap, class, "headStackableScopes")?,
            virtual_thread,
            bound,
            subclasses: RefCell::default(),
            long_names: RefCell::default(),
            empty_name: Cell::default(),
        })
    }

    #[inline]
    fn as_virtual(&self, class: Class) -> Option<&VirtualLayout> {
        self.virtual_thread
            .as_ref()
            .filter(|layout| layout.class == class)
    }

    #[inline]
    pub(crate) fn is_virtual(&self, class: Class) -> bool {
        self.as_virtual(class).is_some() || self.bound == Some(class)
    }
}

fn int(heap: &dyn Heap, object: Object, offset: u32) -> Result<i32> {
    heap.memory()
        .i32(object.address() + u64::from(offset))
        .reading("the thread", object.address())
}

impl Library {
    #[inline]
    pub(crate) fn thread_layout(&self, heap: &dyn Heap) -> Result<&ThreadLayout> {
        cached(&self.threads, || ThreadLayout::new(heap))
    }

    /// Whether `class` is `java.lang.Thread` or a subclass.
    pub fn is_thread(&self, heap: &dyn Heap, class: Class) -> Result<bool> {
        let layout = self.thread_layout(heap)?;
        if layout.as_virtual(class).is_some() || layout.subclasses.borrow().contains(&class) {
            return Ok(true);
        }
        let is_thread = heap
            .ancestry(class)?
            .iter()
            .any(|&(ancestor, _)| ancestor == layout.class);
        if is_thread {
            layout.subclasses.borrow_mut().insert(class);
        }
        Ok(is_thread)
    }

    /// Reads a thread's `id`, `name`, `is_virtual`, `state`, `object`, and a virtual one's `vm_state` and
    /// `continuation`. What can't be read is left unset and named in `error`, so only cancellation fails.
    pub fn thread(&self, heap: &dyn Heap, object: Object) -> Result<Thread> {
        self.thread_with(heap, object, &|platform| {
            self.recorded_state(heap, platform)
        })
    }

    /// [`Library::thread`] for a VM that doesn't keep a platform thread's state in its object.
    /// `platform_state` is also asked about the carrier of a running virtual thread.
    pub fn thread_with(
        &self,
        heap: &dyn Heap,
        object: Object,
        platform_state: &dyn Fn(Object) -> Result<State>,
    ) -> Result<Thread> {
        let mut thread = Thread {
            object: Some(object),
            ..Thread::default()
        };
        match self.fill(heap, object, &mut thread, platform_state) {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => thread.error = Some(error.to_string().into()),
            Ok(()) => {}
        }
        Ok(thread)
    }

    fn fill(
        &self,
        heap: &dyn Heap,
        object: Object,
        thread: &mut Thread,
        platform_state: &dyn Fn(Object) -> Result<State>,
    ) -> Result<()> {
        let layout = self.thread_layout(heap)?;
        let class = heap.class_of(object)?;
        if !self.is_thread(heap, class)? {
            return Err(Error::corrupt(
                "the thread",
                object.address(),
                format!("it is a {}", heap.class(class)?.name),
            ));
        }
        thread.is_virtual = layout.is_virtual(class);
        thread.id = Some(self.thread_id(heap, object)?);
        // A bad name must not cost the stack, so it is reported last.
        let named = self
            .name(heap, layout, object)
            .map(|name| thread.name = name);
        let Some(fields) = layout.as_virtual(class) else {
            thread.state = Some(platform_state(object)?);
            let fields = self.at(heap, object);
            let fields = fields
                .get("holder")?
                .filter(|_| layout.holder.is_some())
                .unwrap_or(fields);
            let daemon = fields
                .try_field("daemon")?
                .or(fields.try_field("isDaemon")?);
            thread.is_daemon = daemon.and_then(|flag| flag.boolean().ok());
            return named;
        };
        thread.continuation = heap.reference(object, fields.continuation)?;
        let optional = |offset| heap.reference(object, offset).ok();
        thread.container = layout.container.and_then(optional).flatten();
        let blocker = optional(layout.park_blocker);
        (thread.park_blocker, thread.knows_park_blocker) = (blocker.flatten(), blocker.is_some());
        thread.is_daemon = Some(true);
        let raw = int(heap, object, fields.state)? & !fields.suspended;
        let Some(&(_, name, state)) = fields.states.iter().find(|state| state.0 == raw) else {
            return Err(Error::corrupt(
                "the thread",
                object.address(),
                format!("jweft doesn't know its state {raw}"),
            ));
        };
        thread.vm_state = Some(name);
        thread.state = Some(match name {
            VmState::Started if self.container_of(heap, object)?.is_none() => State::New,
            VmState::Running => heap
                .reference(object, fields.carrier)?
                .map_or(Ok(state), platform_state)?,
            _ => state,
        });
        named
    }

    fn name(&self, heap: &dyn Heap, layout: &ThreadLayout, thread: Object) -> Result<Name> {
        let name = heap
            .reference(thread, layout.name)?
            .filter(|&name| Some(name) != layout.empty_name.get());
        let Some(name) = name else {
            return Ok(Name::default());
        };
        let read = |max| self.with_text(heap, name, max, |text, length| (Name::new(text), length));
        let (start, length) = read(SHORT_NAME)?;
        if length as usize > limits::STRING_LENGTH {
            return Err(Error::unsupported(format!(
                "its name has {length} characters, more than jweft's limit of {}",
                limits::STRING_LENGTH
            )));
        }
        if length == 0 {
            layout.empty_name.set(Some(name));
        }
        if length as usize <= SHORT_NAME {
            return Ok(start);
        }
        let key = (
            self.at(heap, name).get("value")?.map(ObjectRef::object),
            length,
        );
        let known = layout.long_names.borrow().get(&key).cloned();
        let (whole, _) =
            known.map_or_else(|| read(limits::STRING_LENGTH), |it| Ok((it, length)))?;
        layout.long_names.borrow_mut().insert(key, whole.clone());
        Ok(whole)
    }

    /// The state that a platform thread's own status field gives.
    pub fn recorded_state(&self, heap: &dyn Heap, thread: Object) -> Result<State> {
        let layout = self.thread_layout(heap)?;
        let status = layout
            .status
            .ok_or_else(|| Error::unsupported("this JDK's threads have no threadStatus"))?;
        let holder = layout
            .holder
            .map_or(Ok(Some(thread)), |holder| heap.reference(thread, holder))?;
        // The holder is null while the constructor runs.
        let status = holder.map_or(Ok(0), |holder| int(heap, holder, status))?;
        Ok(STATUS_BITS
            .iter()
            .find(|(bit, _)| status & bit != 0)
            .map_or(State::New, |&(_, state)| state))
    }

    /// `Thread.threadId()`. The caller knows `thread` to be one.
    #[inline]
    pub fn thread_id(&self, heap: &dyn Heap, thread: Object) -> Result<i64> {
        let id = self.thread_layout(heap)?.id;
        heap.memory()
            .i64(thread.address() + u64::from(id))
            .reading("the thread", thread.address())
    }

    /// The carrier that a virtual thread names; `None` for an unmounted one or any other thread.
    pub fn carrier(&self, heap: &dyn Heap, thread: Object) -> Result<Option<Object>> {
        let fields = self.thread_layout(heap)?.as_virtual(heap.class_of(thread)?);
        fields.map_or(Ok(None), |fields| heap.reference(thread, fields.carrier))
    }

    /// `LockSupport.getBlocker(thread)`.
    pub fn park_blocker(&self, heap: &dyn Heap, thread: Object) -> Result<Option<Object>> {
        heap.reference(thread, self.thread_layout(heap)?.park_blocker)
    }

    /// The container that a thread was started in. A platform thread without one belongs to the root.
    pub fn container_of(&self, heap: &dyn Heap, thread: Object) -> Result<Option<Object>> {
        self.thread_layout(heap)?
            .container
            .map_or(Ok(None), |container| heap.reference(thread, container))
    }

    /// The virtual thread that a `Continuation` runs; `None` if it is a bare continuation.
    pub fn thread_of_continuation(
        &self,
        heap: &dyn Heap,
        continuation: Object,
    ) -> Result<Option<Object>> {
        // The continuation's task is a wrapper, an anonymous class that captures the thread.
        // OpenJ9 has a `Continuation` of its own, which names the task otherwise.
        let fields = self.at(heap, continuation);
        let task = fields.get("target")?.or(fields.get("runnable")?);
        let thread = task.map(|task| task.get("val$vthread")).transpose()?;
        let Some(thread) = thread.flatten().map(ObjectRef::object) else {
            return Ok(None);
        };
        let Some(fields) = self.thread_layout(heap)?.as_virtual(heap.class_of(thread)?) else {
            return Ok(None);
        };
        Ok((heap.reference(thread, fields.continuation)? == Some(continuation)).then_some(thread))
    }
}
