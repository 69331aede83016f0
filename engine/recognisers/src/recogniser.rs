//! The seam between a family of classes and the wait-for graph.

use jweft_classlib::{ObjectRef, Objects};
use jweft_model::{Detail, Method, Object, Result, Thread, Vm};
use jweft_snapshot::{ResourceKind, Supply};

/// Knows how threads wait for one family of classes, and who can free them.
pub trait Recogniser: Sync {
    /// Whether threads wait for this family inside this method. It is asked once for each distinct stack.
    fn knows(&self, method: &Method) -> bool;

    /// What a thread waits for. `None` leaves it at the object that it is parked on. Threads with one stack and one
    /// park blocker are taken to wait for the same thing.
    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<(ResourceKind, ObjectRef<'a>)>>;

    /// Who can free a resource that [`Recogniser::wait`] gave. It is asked once for each resource.
    fn holders(&self, resource: ObjectRef) -> Result<Holders>;
}

/// Who can free a resource.
pub enum Holders {
    /// It is free, or done.
    Nobody,
    /// These `java.lang.Thread`s, in the way that the supply says.
    Threads(Supply, Vec<Object>),
    /// It is held, and nothing records by whom.
    Unknown,
    /// Any thread may signal it.
    Anyone,
}

/// A thread that waits.
pub struct Waiter<'a> {
    /// Its JVM.
    pub vm: &'a dyn Vm,
    /// The JVM's objects.
    pub objects: Objects<'a>,
    /// The thread.
    pub thread: &'a Thread,
    /// The object that it is parked on.
    pub blocker: Option<ObjectRef<'a>>,
}

impl<'a> Waiter<'a> {
    /// The objects in the slots of the innermost frame whose method is `wanted`. This walks the stack in detail, which
    /// costs far more than reading a field.
    pub fn objects_in_frame(&self, wanted: impl Fn(&Method) -> bool) -> Result<Vec<ObjectRef<'a>>> {
        let walk = self.vm.walk(self.thread, Detail::Slots);
        self.objects.heap.memory().check_cancelled()?;
        let mut activations = walk.activations.iter();
        let innermost = activations.find(|it| wanted(&self.vm.stacks().method_of(it.frame)));
        let slots = innermost.into_iter().flat_map(|it| &it.slots);
        let objects = slots.filter_map(|slot| slot.value.as_ref().ok()?.object());
        Ok(objects.map(|object| self.objects.at(object)).collect())
    }
}
