//! The seam between a family of classes and the wait-for graph.

use std::cell::OnceCell;
use std::rc::Rc;

use jweft_classlib::{ObjectRef, Objects, cached};
use jweft_model::{Method, Object, Result, Thread, Vm};
use jweft_snapshot::{Action, Facts, ResourceKind, Supply};

/// Frames beneath the known one whose slots are read too, since the compiler may keep its objects in a caller's.
const CALLERS: usize = 4;

/// Knows how threads wait for one family of classes, and who can free them.
pub trait Recogniser: Sync {
    /// Whether threads wait for this family inside this method. It is asked once for each distinct stack.
    fn knows(&self, method: &Method) -> bool;

    /// Whether it is asked about threads in a native method too, which Java calls runnable.
    fn blocks_in_native(&self) -> bool {
        false
    }

    /// Whether its threads wait again each time that their time limit passes, so that it ends no wait.
    fn renews_its_time_limit(&self) -> bool {
        false
    }

    /// Whether its waiters nap so briefly that they are as often seen running.
    fn spins(&self) -> bool {
        false
    }

    /// Whether threads with one stack and one blocker wait for the same thing.
    fn blocker_tells(&self) -> bool {
        true
    }

    /// What a thread waits for. `None` leaves it to the next recogniser, or at the object that it is parked on.
    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>>;

    /// Adds what is worth knowing of an object that [`Recogniser::wait`] gave. An error costs the facts after it.
    fn facts(&self, _resource: ObjectRef, _facts: &mut Facts) -> Result<()> {
        Ok(())
    }

    /// Who can free such an object. It is asked once for each resource.
    fn holders(&self, _resource: ObjectRef) -> Result<Holders> {
        Ok(Holders::Anyone)
    }
}

/// What a thread waits for.
pub enum Found<'a> {
    /// An object, and what the thread wants of it.
    Object(ResourceKind, ObjectRef<'a>, Option<Action>),
    /// Something outside the process, which its facts alone tell from others.
    Outside(ResourceKind, Box<Facts>),
    /// Work, or a command. The thread is idle.
    Work,
}

/// What a task waits for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Suspension {
    /// What kind of thing it is.
    pub kind: ResourceKind,
    /// The thing, if it was found.
    pub object: Option<Object>,
    /// What is wanted of a channel.
    pub action: Option<Action>,
}

impl Suspension {
    /// A wait for an object.
    pub fn on(kind: ResourceKind, object: Option<Object>) -> Self {
        Self {
            kind,
            object,
            action: None,
        }
    }
}

/// Who can free a resource.
pub enum Holders {
    /// It is free, or done.
    Nobody,
    /// These `java.lang.Thread`s, in the way that the supply says.
    Threads(Supply, Vec<Object>),
    /// The threads that refer to these objects, which a pool has lent.
    Borrowers {
        /// What is lent.
        lent: Vec<Object>,
        /// The pool's own objects, through which every thread could reach those.
        own: Vec<Object>,
    },
    /// Probably the threads that are in such a method.
    Frames(fn(&Method) -> bool),
    /// Probably a worker of this executor.
    Executor(Object),
    /// The busy workers of this executor, all of which must end.
    Workers(Object),
    /// Something outside the process.
    Outside,
    /// It is held, and nothing records by whom.
    Unknown,
    /// Any thread may signal it.
    Anyone,
}

/// A thread, seen from one of its frames.
pub struct Waiter<'a> {
    vm: &'a dyn Vm,
    /// The JVM's objects.
    pub objects: Objects<'a>,
    /// The thread.
    pub thread: &'a Thread,
    /// The object that it is parked on, or in whose `wait` it is.
    pub blocker: Option<ObjectRef<'a>>,
    /// The index of the frame.
    depth: usize,
    /// How many frames above that have their slots read.
    callees: usize,
    slots: OnceCell<Vec<ObjectRef<'a>>>,
}

impl<'a> Waiter<'a> {
    /// A thread that waits inside the frame with index `depth`.
    pub fn new(
        vm: &'a dyn Vm,
        objects: Objects<'a>,
        thread: &'a Thread,
        depth: usize,
        blocker: Option<Object>,
    ) -> Self {
        let blocker = blocker.map(|blocker| objects.at(blocker));
        Self {
            vm,
            objects,
            thread,
            blocker,
            depth,
            callees: depth,
            slots: OnceCell::new(),
        }
    }

    /// A thread that does other work above the frame with index `depth`.
    pub fn beneath(vm: &'a dyn Vm, objects: Objects<'a>, thread: &'a Thread, depth: usize) -> Self {
        Self {
            callees: 0,
            ..Self::new(vm, objects, thread, depth, None)
        }
    }

    /// The methods of the frame, its callees and its nearest callers, innermost first.
    pub fn methods(&self) -> impl Iterator<Item = Rc<Method>> + '_ {
        let stacks = self.vm.stacks();
        let frames = self
            .thread
            .stack
            .into_iter()
            .flat_map(|stack| stacks.frames(stack));
        frames
            .take(self.depth + 1 + CALLERS)
            .map(|frame| stacks.method_of(frame))
    }

    /// The frame's own method.
    pub fn method(&self) -> Option<Rc<Method>> {
        self.methods().nth(self.depth)
    }

    /// The objects in the slots of those frames, innermost first. This costs far more than reading a field.
    pub fn slots(&self) -> Result<&[ObjectRef<'a>]> {
        let read = || {
            let frames = self.depth - self.callees..self.depth + 1 + CALLERS;
            let walk = self.vm.walk_slots(self.thread, frames.clone());
            self.objects.heap.memory().check_cancelled()?;
            let activations = walk.activations.iter().take(frames.end).skip(frames.start);
            let values = activations
                .flat_map(|it| &it.slots)
                .filter_map(|slot| slot.value.as_ref().ok()?.object());
            Ok(values.map(|object| self.objects.at(object)).collect())
        };
        cached(&self.slots, read).map(Vec::as_slice)
    }

    /// Makes the slots seem empty, once enough threads have been walked.
    pub fn withhold_slots(&mut self) {
        self.slots = Vec::new().into();
    }

    /// Whether [`Waiter::slots`] has been read.
    pub fn has_read_slots(&self) -> bool {
        self.slots.get().is_some()
    }

    /// The first object of one of these classes in those slots or, since an inner class has its outer instance there,
    /// in a field of one.
    pub fn find(&self, classes: &[&str]) -> Result<Option<ObjectRef<'a>>> {
        let slots = self.slots()?;
        let outer = slots.iter().filter_map(|it| it.get("this$0").transpose());
        for object in slots.iter().copied().map(Ok).chain(outer) {
            let object = object?;
            if object.is_any_of(classes)? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }
}

/// A count in a field, which is none if it is negative.
pub fn count(object: ObjectRef, name: &'static str) -> Result<Option<usize>> {
    Ok(usize::try_from(object.field(name)?.number()?).ok())
}

/// The most characters of a name.
const LONGEST_NAME: usize = 200;

/// A name in a field, which some versions of the class may lack.
pub fn name(object: ObjectRef, field: &'static str) -> Result<Option<String>> {
    object
        .get(field)?
        .map(|name| crate::secrets::masked_start(name, LONGEST_NAME))
        .transpose()
}
