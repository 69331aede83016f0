//! Fields by name, and what kind of thing a thread is parked on.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use jweft_classlib::{Library, cached};
use jweft_model::{Class, Context, Error, Heap, Object, Result, State, Thread, Value, Vm};
use rustc_hash::FxHashMap;

use crate::ResourceKind;

/// What a park blocker's class makes it.
#[derive(Clone, Copy)]
pub struct Blocker {
    pub kind: ResourceKind,
    /// Whether it extends one of the abstract queued synchronizers.
    pub is_synchronizer: bool,
}

/// The offsets of fields that are read from every thread, where a look-up by name would cost too much.
pub struct ThreadFields {
    interrupted: Option<u32>,
    pub scopes: Option<u32>,
    pub locals: Option<u32>,
    /// The rest are `VirtualThread`'s, so only a thread with a continuation has them.
    permit: Option<u32>,
    pub scheduler: Option<u32>,
    pub termination: Option<u32>,
}

pub struct Reader<'a> {
    pub vm: &'a dyn Vm,
    pub heap: &'a dyn Heap,
    pub library: Library,
    blockers: RefCell<FxHashMap<Class, Blocker>>,
    thread_fields: OnceCell<ThreadFields>,
}

impl<'a> Reader<'a> {
    pub fn new(vm: &'a dyn Vm) -> Self {
        Self {
            vm,
            heap: vm.heap(),
            library: Library::default(),
            blockers: RefCell::default(),
            thread_fields: OnceCell::new(),
        }
    }

    pub fn offset(&self, class: Option<Class>, name: &str) -> Result<Option<u32>> {
        let field = class.map(|class| self.heap.field(class, name));
        Ok(field.transpose()?.flatten().map(|field| field.offset))
    }

    pub fn thread_fields(&self) -> Result<&ThreadFields> {
        cached(&self.thread_fields, || {
            let thread = self.heap.boot_class("java.lang.Thread")?;
            let virtual_thread = self.heap.boot_class("java.lang.VirtualThread")?;
            Ok(ThreadFields {
                interrupted: self.offset(thread, "interrupted")?,
                scopes: self.offset(thread, "headStackableScopes")?,
                locals: self.offset(thread, "threadLocals")?,
                permit: self.offset(virtual_thread, "parkPermit")?,
                scheduler: self.offset(virtual_thread, "scheduler")?,
                termination: self.offset(virtual_thread, "termination")?,
            })
        })
    }

    /// One of the references among the [`ThreadFields`]; `None` if it is null or this JDK lacks it.
    pub fn of_thread(
        &self,
        thread: &Thread,
        field: impl FnOnce(&ThreadFields) -> Option<u32>,
    ) -> Result<Option<Object>> {
        match (thread.object, field(self.thread_fields()?)) {
            (Some(object), Some(offset)) if thread.state.is_some() => {
                self.heap.reference(object, offset)
            }
            _ => Ok(None),
        }
    }

    /// A field that some JDKs lack.
    pub fn optional(&self, object: Object, name: &'static str) -> Result<Option<Value>> {
        self.library.try_get(self.heap, object, name)
    }

    /// A reference field; `None` if it is null or this class lacks it.
    pub fn object(&self, object: Object, name: &'static str) -> Result<Option<Object>> {
        Ok(self.optional(object, name)?.and_then(Value::object))
    }

    /// An `int` or `long` field.
    pub fn number(&self, object: Object, name: &'static str) -> Result<i64> {
        match self.library.get(self.heap, object, name)? {
            Value::Int(number) => Ok(number.into()),
            Value::Long(number) => Ok(number),
            _ => Err(Error::corrupt(
                "the object",
                object.address(),
                format!("its {name} is no number"),
            )),
        }
    }

    pub fn class_name(&self, object: Object) -> Result<Rc<str>> {
        Ok(self.heap.class(self.heap.class_of(object)?)?.name.clone())
    }

    /// Whether a thread is in a wait that nothing has ended yet. The state alone lags behind an unpark.
    pub fn sleeps(&self, thread: &Thread) -> Result<bool> {
        let (Some(State::Waiting | State::TimedWaiting), Some(object)) =
            (thread.state, thread.object)
        else {
            return Ok(false);
        };
        let fields = self.thread_fields()?;
        let permit = thread.continuation.and(fields.permit);
        for offset in fields.interrupted.into_iter().chain(permit) {
            let flag = self.heap.memory().u8(object.address() + u64::from(offset));
            if flag.reading("the thread", object.address())? != 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a traced thread has a frame for whose class and method `wanted` holds.
    pub fn is_in(&self, thread: &Thread, wanted: impl Fn(&str, &str) -> bool) -> bool {
        let stacks = self.vm.stacks();
        thread
            .stack
            .into_iter()
            .flat_map(|stack| stacks.frames(stack))
            .any(|frame| {
                let method = stacks.method(stacks.frame(frame).method);
                wanted(&method.class, &method.name)
            })
    }

    pub fn blocker(&self, object: Object) -> Result<Blocker> {
        let class = self.heap.class_of(object)?;
        if let Some(&blocker) = self.blockers.borrow().get(&class) {
            return Ok(blocker);
        }
        let ancestry = self.heap.ancestry(class)?;
        let mut names = ancestry
            .iter()
            .filter_map(|(_, info)| info.name.strip_prefix("java.util.concurrent."));
        let blocker = Blocker {
            is_synchronizer: names
                .clone()
                .any(|name| name == "locks.AbstractOwnableSynchronizer"),
            kind: names.find_map(kind_of).unwrap_or(ResourceKind::Park),
        };
        self.blockers.borrow_mut().insert(class, blocker);
        Ok(blocker)
    }
}

fn kind_of(class: &str) -> Option<ResourceKind> {
    Some(match class {
        "locks.ReentrantLock$Sync" => ResourceKind::Lock,
        "locks.ReentrantReadWriteLock$Sync" => ResourceKind::ReadWriteLock,
        "locks.StampedLock" => ResourceKind::StampedLock,
        "locks.AbstractQueuedSynchronizer$ConditionObject"
        | "locks.AbstractQueuedLongSynchronizer$ConditionObject" => ResourceKind::Condition,
        "Semaphore$Sync" => ResourceKind::Semaphore,
        "CountDownLatch$Sync" => ResourceKind::Latch,
        "FutureTask" | "CompletableFuture$Signaller" => ResourceKind::Future,
        _ => return None,
    })
}

/// Whether a thread that waits for nothing inside the VM is parked in its own name, so that its blocker counts.
///
/// JDK 21 takes the scheduler's and the timer's locks in the carrier's name. The mounted thread shows that wait in its
/// state, though it is still `RUNNING`, and may have a blocker left over from a park of its own.
pub fn is_parked(thread: &Thread) -> bool {
    matches!(thread.state, Some(State::Waiting | State::TimedWaiting))
        && !(thread.continuation.is_some() && thread.vm_state == Some("RUNNING"))
}
