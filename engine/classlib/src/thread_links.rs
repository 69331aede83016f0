//! What a `Thread` refers to, beyond what a listing shows: its scheduler, scopes, thread-locals and wake-up flags.
//!
//! These are read from each of a million threads, so their offsets are looked up once.

use jweft_model::{Class, Context, Object, Result, State, Thread};

use crate::{ObjectRef, Objects, cached, offset};

/// A field is `None` in a JDK that lacks it.
pub(crate) struct LinkLayout {
    interrupted: Option<u32>,
    scopes: Option<u32>,
    locals: Option<u32>,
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
        let map = self.link(thread, self.link_layout()?.locals)?;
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
