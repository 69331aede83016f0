//! What a `Thread` refers to, beyond what a listing shows: its scheduler, scopes, thread-locals and wake-up flags.
//!
//! These are read from each of a million threads, so their offsets are looked up once.

use jweft_model::{Class, Context, Object, Result, State, Thread};
use rustc_hash::FxHashSet;

use crate::{ObjectRef, Objects, cached, offset};

/// A field is `None` in a JDK that lacks it.
pub(crate) struct LinkLayout {
    interrupted: Option<u32>,
    scopes: Option<u32>,
    locals: Option<u32>,
    inherited_locals: Option<u32>,
    scoped_values: Option<u32>,
    /// The rest are `VirtualThread`'s, so only a thread with a continuation has them.
    permit: Option<u32>,
    scheduler: Option<u32>,
    termination: Option<u32>,
}

impl<'a> Objects<'a> {
    fn link_layout(self) -> Result<&'a LinkLayout> {
        cached(&self.library.thread_links, || {
            let thread = self.heap.boot_class("java.lang.Thread")?;
            let virtual_thread = self.heap.boot_class("java.lang.VirtualThread")?;
            let offset = |class: Option<Class>, name| {
                class.map_or(Ok(None), |it| offset(self.heap, it, name))
            };
            Ok(LinkLayout {
                interrupted: offset(thread, "interrupted")?,
                scopes: offset(thread, "headStackableScopes")?,
                locals: offset(thread, "threadLocals")?,
                inherited_locals: offset(thread, "inheritableThreadLocals")?,
                scoped_values: offset(thread, "scopedValueBindings")?,
                permit: offset(virtual_thread, "parkPermit")?,
                scheduler: offset(virtual_thread, "scheduler")?,
                termination: offset(virtual_thread, "termination")?,
            })
        })
    }

    /// A thread without a state could not be read, and may be no thread at all.
    fn link(self, thread: &Thread, offset: Option<u32>) -> Result<Option<ObjectRef<'a>>> {
        match (thread.object, offset, thread.state) {
            (Some(object), Some(offset), Some(_)) => {
                Ok(self.heap.reference(object, offset)?.map(|it| self.at(it)))
            }
            _ => Ok(None),
        }
    }

    /// The executor that runs a virtual thread.
    pub fn scheduler_of(self, thread: &Thread) -> Result<Option<ObjectRef<'a>>> {
        self.link(
            thread,
            thread.continuation.and(self.link_layout()?.scheduler),
        )
    }

    /// The latch on which others join a virtual thread, once one has done so.
    pub fn termination_of(self, thread: &Thread) -> Result<Option<ObjectRef<'a>>> {
        self.link(
            thread,
            thread.continuation.and(self.link_layout()?.termination),
        )
    }

    /// The innermost scope that a thread has opened.
    pub fn innermost_scope_of(self, thread: &Thread) -> Result<Option<ObjectRef<'a>>> {
        self.link(thread, self.link_layout()?.scopes)
    }

    /// A thread's thread-locals: each `ThreadLocal` with its value.
    pub fn locals_of(self, thread: &Thread) -> Result<Vec<(Object, ObjectRef<'a>)>> {
        self.locals_in(self.link(thread, self.link_layout()?.locals)?)
    }

    /// The same for a thread's `InheritableThreadLocal`s.
    pub fn inherited_locals_of(self, thread: &Thread) -> Result<Vec<(Object, ObjectRef<'a>)>> {
        self.locals_in(self.link(thread, self.link_layout()?.inherited_locals)?)
    }

    /// The scoped values that are bound in a thread: each `ScopedValue` with its innermost value.
    pub fn scoped_values_of(self, thread: &Thread) -> Result<Vec<(Object, ObjectRef<'a>)>> {
        let (mut values, mut seen) = (Vec::new(), FxHashSet::default());
        // Until its first binding a thread has a marker there, which is no snapshot.
        let innermost = self.link(thread, self.link_layout()?.scoped_values)?;
        let Some(innermost) =
            innermost.filter(|it| it.try_field("bindings").is_ok_and(|it| it.is_some()))
        else {
            return Ok(values);
        };
        for snapshot in innermost.list("prev") {
            for carrier in snapshot?
                .get("bindings")?
                .into_iter()
                .flat_map(|it| it.list("prev"))
            {
                let carrier = carrier?;
                let key = carrier
                    .get("key")?
                    .map(ObjectRef::object)
                    .filter(|&key| seen.insert(key));
                values.extend(key.zip(carrier.get("value")?));
            }
        }
        Ok(values)
    }

    /// What a thread was given to run.
    pub fn task_of(self, thread: &Thread) -> Result<Option<ObjectRef<'a>>> {
        if let Some(continuation) = thread.continuation.map(|it| self.at(it)) {
            let wrapper = continuation
                .get("target")?
                .or(continuation.get("runnable")?);
            return wrapper.map_or(Ok(None), |wrapper| wrapper.get("val$task"));
        }
        let Some(thread) = thread.object.map(|it| self.at(it)) else {
            return Ok(None);
        };
        let task = thread
            .get("holder")?
            .map_or(thread.get("target"), |holder| holder.get("task"))?;
        Ok(task.or(Some(thread)))
    }

    fn locals_in(self, map: Option<ObjectRef<'a>>) -> Result<Vec<(Object, ObjectRef<'a>)>> {
        let Some(table) = map.map(|map| map.get("table")).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        let mut locals = Vec::new();
        for entry in table.elements()? {
            if let Some(entry) = entry?
                && let (Some(local), Some(value)) = (entry.get("referent")?, entry.get("value")?)
            {
                locals.push((local.object(), value));
            }
        }
        Ok(locals)
    }

    /// Whether a thread is in a wait that nothing has ended yet. The state alone lags behind an unpark.
    pub fn is_asleep(self, thread: &Thread) -> Result<bool> {
        let (Some(State::Waiting | State::TimedWaiting), Some(object)) =
            (thread.state, thread.object)
        else {
            return Ok(false);
        };
        let layout = self.link_layout()?;
        let permit = thread.continuation.and(layout.permit);
        for offset in layout.interrupted.into_iter().chain(permit) {
            let flag = self.heap.memory().u8(object.address() + u64::from(offset));
            if flag.reading("the thread", object.address())? != 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
