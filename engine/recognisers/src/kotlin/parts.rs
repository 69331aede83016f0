//! What each class is to a coroutine's chain. There may be millions of chains, so each class's offsets are found once.

use std::rc::Rc;

use jweft_classlib::{ObjectRef, Objects};
use jweft_model::{
    Class, ClassCache, ClassInfo, Context, Error, Field, Heap, Kind, Object, Result,
};

use super::{atomic, is, library_name};

/// `_decisionAndIndex` has the decision in its top bits, and a cell's index in the rest.
const DECISION_SHIFT: u32 = 29;
/// The decision of a continuation whose coroutine did suspend.
const SUSPENDED: i32 = 1;

/// The fields of a frame.
#[allow(missing_docs, reason = "each is Kotlin's field of that name")]
pub struct FrameFields {
    pub(super) class: Class,
    pub completion: u32,
    pub label: Option<u32>,
    pub intercepted: Option<u32>,
}

/// The fields of a job.
pub struct JobFields {
    pub(super) state: u32,
    pub(super) parent_handle: u32,
    /// Its context, unless it has no code of its own.
    pub context: Option<u32>,
    /// For a scope, the frame that it returns to.
    pub caller: Option<u32>,
    /// For `withTimeout`, its milliseconds.
    pub time: Option<Field>,
}

/// What a class is to a chain.
#[allow(
    missing_docs,
    reason = "each number is the offset of Kotlin's field of that name"
)]
pub enum Part {
    /// The state of one call of a suspending function.
    Frame(FrameFields),
    /// A frame's way to its dispatcher.
    Dispatched {
        continuation: u32,
        dispatcher: u32,
        state: u32,
    },
    /// A point of suspension that can be cancelled.
    Cancellable {
        delegate: u32,
        state: u32,
        decision: u32,
        /// Whether a cell's index shares that field, as it does since 1.7.
        has_index: bool,
    },
    /// That of `suspendCoroutine`, or of a `select` before 1.7.
    Plain { delegate: u32, state: u32 },
    /// A job, which may be a coroutine or a scope.
    Job(JobFields),
    /// It passes its result on to the continuation at this offset.
    Relay(u32),
    /// The continuation that all interceptors of one of Ktor's pipelines return to.
    Pipeline,
    /// A semaphore, a mutex or a channel whose waiters don't refer back to it.
    Queue,
    /// The state of a point at which a coroutine is still suspended.
    Pending,
    /// A node of a list, or its head. As a job's state, it says that the job is active.
    JobNode,
    /// The state of a job that is cancelled or completing.
    Finishing,
    /// The state of a job that has no nodes.
    EmptyJob,
    /// That of a lazy job that has some.
    InactiveJob,
    /// A context of several elements.
    Context { element: u32, left: u32 },
    /// A `CoroutineName`.
    Name,
    /// A constant that stands for the lack of a value.
    Symbol,
    /// What a frame has in place of its way to the dispatcher, once it has returned.
    Returned,
    /// Anything else.
    Other,
}

/// How a coroutine stands at a point of suspension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    /// It waits there.
    Suspended,
    /// Its dispatcher has yet to run it from there.
    Dispatched,
    /// It was resumed there, and may have gone on since.
    Resumed,
}

/// Tells what objects are.
pub struct Parts<'a> {
    /// The heap.
    pub objects: Objects<'a>,
    known: ClassCache<Rc<Part>>,
}

type Ancestry = [(Class, Rc<ClassInfo>)];

/// The class with this end to its name among a class and its superclasses.
fn ancestor<'a>(ancestry: &'a Ancestry, end: &str) -> Option<&'a ClassInfo> {
    ancestry
        .iter()
        .map(|it| &*it.1)
        .find(|it| it.name.ends_with(end))
}

fn declared<'a>(class: &'a ClassInfo, names: &[&str]) -> Result<&'a Field> {
    let is_it =
        |it: &&Field| !it.is_static && names.contains(&it.name.trim_end_matches("$volatile"));
    class.fields.iter().find(is_it).ok_or_else(|| {
        Error::unsupported(format!(
            "this version of {} has no field {}",
            class.name, names[0]
        ))
    })
}

fn offset(class: &ClassInfo, name: &str) -> Result<u32> {
    Ok(declared(class, &[name])?.offset)
}

impl Part {
    /// What the class with this ancestry is. It is an error if the class is known and one of its fields is not there.
    pub fn of(ancestry: &Ancestry) -> Result<Self> {
        let (own, base) = (&*ancestry[0].1, |end| ancestor(ancestry, end));
        if own
            .name
            .ends_with("ktor.util.pipeline.SuspendFunctionGun$continuation$1")
        {
            return Ok(Self::Pipeline);
        }
        let relay = |names| Ok(Self::Relay(declared(own, names)?.offset));
        match library_name(&own.name).unwrap_or_default() {
            "flow.internal.SafeCollector" => return relay(&["completion_", "completion"]),
            "flow.internal.StackFrameContinuation" => return relay(&["uCont"]),
            "debug.internal.DebugProbesImpl$CoroutineOwner" => return relay(&["delegate"]),
            "JobSupport$Finishing" => return Ok(Self::Finishing),
            "Empty" => return Ok(Self::EmptyJob),
            "InactiveNodeList" => return Ok(Self::InactiveJob),
            "CoroutineName" => return Ok(Self::Name),
            "internal.Symbol" => return Ok(Self::Symbol),
            "Active" | "sync.SemaphoreSegment" | "channels.ChannelSegment" => {
                return Ok(Self::Pending);
            }
            "selects.SelectBuilderImpl" if offset(own, "uCont").is_ok() => {
                return Ok(Self::Plain {
                    delegate: offset(own, "uCont")?,
                    state: offset(own, "_state")?,
                });
            }
            "internal.DispatchedContinuation" => {
                return Ok(Self::Dispatched {
                    continuation: offset(own, "continuation")?,
                    dispatcher: offset(own, "dispatcher")?,
                    state: offset(own, "_state")?,
                });
            }
            name if is_cancel_handler(name) => return Ok(Self::Pending),
            _ => {}
        }
        Ok(
            if let Some(frame) = base("kotlin.coroutines.jvm.internal.BaseContinuationImpl") {
                let with_dispatcher = base("kotlin.coroutines.jvm.internal.ContinuationImpl");
                Self::Frame(FrameFields {
                    class: ancestry[0].0,
                    completion: offset(frame, "completion")?,
                    label: (declared(own, &["label"]).ok())
                        .and_then(|it| (it.kind == Kind::Int).then_some(it.offset)),
                    intercepted: with_dispatcher
                        .map(|it| offset(it, "intercepted"))
                        .transpose()?,
                })
            } else if let Some(class) = base("kotlinx.coroutines.CancellableContinuationImpl") {
                let decision = declared(class, &["_decisionAndIndex", "_decision"])?;
                Self::Cancellable {
                    delegate: offset(class, "delegate")?,
                    state: offset(class, "_state")?,
                    decision: decision.offset,
                    has_index: decision.name.starts_with("_decisionAnd"),
                }
            } else if let Some(job) = base("kotlinx.coroutines.JobSupport") {
                let field = |end, name| base(end).map(|it| declared(it, &[name])).transpose();
                Self::Job(JobFields {
                    state: offset(job, "_state")?,
                    parent_handle: offset(job, "_parentHandle")?,
                    context: field("kotlinx.coroutines.AbstractCoroutine", "context")?
                        .map(|it| it.offset),
                    caller: field("kotlinx.coroutines.internal.ScopeCoroutine", "uCont")?
                        .map(|it| it.offset),
                    time: field("kotlinx.coroutines.TimeoutCoroutine", "time")?.cloned(),
                })
            } else if own.name.ends_with("kotlin.coroutines.SafeContinuation") {
                Self::Plain {
                    delegate: offset(own, "delegate")?,
                    state: offset(own, "result")?,
                }
            } else if own
                .name
                .ends_with("kotlin.coroutines.jvm.internal.CompletedContinuation")
            {
                Self::Returned
            } else if own.name.ends_with("kotlin.coroutines.CombinedContext") {
                Self::Context {
                    element: offset(own, "element")?,
                    left: offset(own, "left")?,
                }
            } else if base("kotlinx.coroutines.internal.LockFreeLinkedListNode").is_some() {
                Self::JobNode
            } else if base("kotlinx.coroutines.CancelHandler")
                .or(base("kotlinx.coroutines.selects.SelectImplementation"))
                .is_some()
            {
                Self::Pending
            } else if [
                "sync.SemaphoreImpl",
                "sync.SemaphoreAndMutexImpl",
                "channels.AbstractSendChannel",
            ]
            .iter()
            .any(|name| {
                ancestry
                    .iter()
                    .any(|it| library_name(&it.1.name) == Some(name))
            }) {
                Self::Queue
            } else {
                Self::Other
            },
        )
    }

    /// Whether a search of the heap for coroutines needs the objects of this class.
    pub fn is_sought(&self) -> bool {
        match self {
            Self::Dispatched { .. }
            | Self::Cancellable { .. }
            | Self::Plain { .. }
            | Self::Queue => true,
            Self::Job(job) => job.context.is_some(),
            _ => false,
        }
    }
}

/// The `int` field at an offset.
#[inline]
pub(super) fn int_at(heap: &dyn Heap, object: Object, offset: u32) -> Result<i32> {
    let at = object.address();
    (heap.memory().i32(at + u64::from(offset))).reading("the object", at)
}

/// Since 1.9 `CancelHandler` is an interface, so its classes are known by their names.
fn is_cancel_handler(name: &str) -> bool {
    name.ends_with("OnCancel") || name == "CancelHandler$UserSupplied"
}

impl<'a> Parts<'a> {
    /// One that has learnt nothing yet.
    pub fn new(objects: Objects<'a>) -> Self {
        Self {
            objects,
            known: ClassCache::default(),
        }
    }

    /// What a class is. It is an error if the class is known and one of its fields is not there.
    #[inline]
    pub fn of_class(&self, class: Class) -> Result<Rc<Part>> {
        (self.known).get(class, || {
            Part::of(&self.objects.heap.ancestry(class)?).map(Rc::new)
        })
    }

    /// What an object is.
    #[inline]
    pub fn of(&self, object: Object) -> Result<Rc<Part>> {
        self.of_class(self.objects.heap.class_of(object)?)
    }

    /// The object in one of the fields that a [`Part`] names.
    #[inline]
    pub fn get(&self, object: Object, offset: u32) -> Result<Option<Object>> {
        self.objects.heap.reference(object, offset)
    }

    /// The decision of a cancellable point, and the index of the cell that it waits in.
    #[inline]
    pub(super) fn decision(
        &self,
        point: Object,
        offset: u32,
        has_index: bool,
    ) -> Result<(i32, u32)> {
        let both = int_at(self.objects.heap, point, offset)?;
        Ok(match has_index {
            true => (both >> DECISION_SHIFT, both as u32 % (1 << DECISION_SHIFT)),
            false => (both, 0),
        })
    }

    /// How a coroutine stands at an object. `None` if it has not suspended there.
    pub fn point(&self, object: Object, part: &Part) -> Result<Option<Point>> {
        let part_in = |offset| self.get(object, offset)?.map(|it| self.of(it)).transpose();
        Ok(match *part {
            Part::Cancellable {
                state,
                decision,
                has_index,
                ..
            } if self.decision(object, decision, has_index)?.0 == SUSPENDED => {
                Some(match part_in(state)?.as_deref() {
                    Some(Part::Pending) => Point::Suspended,
                    _ => Point::Resumed,
                })
            }
            Part::Dispatched { state, .. } => {
                (!matches!(part_in(state)?.as_deref(), Some(Part::Symbol)))
                    .then_some(Point::Dispatched)
            }
            Part::Plain { state, .. } => {
                let state = self.get(object, state)?.map(|it| self.objects.at(it));
                state
                    .map(is_waiting_mark)
                    .transpose()?
                    .unwrap_or(false)
                    .then_some(Point::Suspended)
            }
            _ => None,
        })
    }

    /// The next object of a chain. `None` at its end, and for a [`Part::Pipeline`].
    #[inline]
    pub fn caller(&self, object: Object, part: &Part) -> Result<Option<Object>> {
        match *part {
            Part::Frame(FrameFields {
                completion: next, ..
            })
            | Part::Dispatched {
                continuation: next, ..
            }
            | Part::Cancellable { delegate: next, .. }
            | Part::Plain { delegate: next, .. }
            | Part::Job(JobFields {
                caller: Some(next), ..
            })
            | Part::Relay(next) => self.get(object, next),
            _ => Ok(None),
        }
    }

    /// The caller of a pipeline's continuation, when a chain has passed through that `passes` times before.
    pub fn caller_in_pipeline(&self, object: Object, passes: u32) -> Result<Option<Object>> {
        let pipeline = self.objects.at(object).field("this$0")?;
        let index = pipeline.field("lastSuspensionIndex")?.int()? - i64::from(passes);
        let Ok(index) = u32::try_from(index) else {
            return Ok(None);
        };
        Ok(pipeline
            .field("suspensions")?
            .required()?
            .element(index)?
            .map(ObjectRef::object))
    }

    /// The channel whose iterator an object is.
    pub fn channel_of_iterator(&self, object: Object) -> Result<Option<Object>> {
        let iterator = self.objects.at(object);
        let channel = match library_name(&iterator.class_name()?) {
            Some("channels.BufferedChannel$BufferedChannelIterator") => iterator.get("this$0")?,
            Some("channels.AbstractChannel$Itr") => iterator.get("channel")?,
            _ => None,
        };
        Ok(channel.map(ObjectRef::object))
    }

    /// How many permits a semaphore has. A mutex has one.
    pub fn permits(&self, lock: Object) -> Result<usize> {
        let permits = self.objects.at(lock).try_field("permits")?;
        Ok(permits.map_or(Ok(1), |it| it.int())?.max(1) as usize)
    }

    /// The segments of a semaphore's queue, or the nodes of an older channel's.
    pub fn queue_nodes(&self, queue: Object) -> Result<Vec<Object>> {
        let queue = self.objects.at(queue);
        match queue.get("queue")? {
            Some(head) => self.ring(head),
            None => {
                let (mut nodes, mut cycle) = (Vec::new(), jweft_classlib::CycleCheck::default());
                let mut next = atomic(queue, "head$volatile")?.object();
                while let Some(node) = next.filter(|it| !cycle.has_returned(it.object())) {
                    if !is(node, "sync.SemaphoreSegment")? {
                        break;
                    }
                    nodes.push(node.object());
                    next = atomic(node, "_next$volatile")?.object();
                }
                Ok(nodes)
            }
        }
    }
}

/// Whether this is what a plain point holds until it is resumed.
fn is_waiting_mark(state: ObjectRef) -> Result<bool> {
    let (field, mark) = match state.class_name()? {
        class if class.ends_with("intrinsics.CoroutineSingletons") => {
            ("name", "COROUTINE_SUSPENDED")
        }
        class if library_name(&class) == Some("internal.Symbol") => ("symbol", "NOT_SELECTED"),
        _ => return Ok(false),
    };
    Ok(state.field(field)?.string()?.as_deref() == Some(mark))
}
