//! The VM's `JavaThread`s, and which virtual thread each of them carries.

mod entry;
mod state;
pub mod suspension;

use jweft_classlib::Library;
use jweft_model::{Context, Error, Heap, Object, Result, Thread, VmState};
use jweft_target::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::constants::continuation_entry;
use crate::frames::{Entry, OsThreadView, Walker};
use crate::heap::Place;
use crate::tables::{Field, Tables};
use entry::EntryLayout;
use state::{ThreadState, ThreadStates};

pub use entry::pin_count;

/// One `JavaThread`.
pub struct JavaThread {
    pub address: Address,
    /// Its `java.lang.Thread`; `None` while it attaches.
    pub object: Result<Option<Object>>,
    /// The virtual thread that it carries, or is mounting or unmounting.
    pub carries: Option<Object>,
    pub state: Option<VmState>,
    pub view: OsThreadView,
}

impl JavaThread {
    /// Its `java.lang.Thread`, if that is readable.
    pub fn object(&self) -> Option<Object> {
        *self.object.as_ref().ok()?
    }
}

/// The fields that all of the VM's threads have, Java or not.
pub struct ThreadLayout {
    pub os_thread: Field,
    pub tid: Field,
    pub stack_base: Field,
    pub stack_size: Field,
}

impl ThreadLayout {
    fn new(tables: &Tables) -> Result<Self> {
        Ok(Self {
            os_thread: tables.field("JavaThread::_osthread")?,
            tid: Field::unlisted(tables.field("OSThread::_thread_id")?.offset, 4),
            stack_base: tables.field("JavaThread::_stack_base")?,
            stack_size: tables.field("JavaThread::_stack_size")?,
        })
    }
}

/// All of the `JavaThread`s at one stop.
pub struct Threads {
    pub all: Vec<JavaThread>,
    pub layout: ThreadLayout,
    /// Indexes into `all`, by platform thread and by mounted virtual thread.
    by_object: FxHashMap<Object, usize>,
    by_address: FxHashMap<Address, usize>,
    entered: FxHashSet<Object>,
    /// What could not be listed.
    pub gaps: Vec<String>,
    /// Why some carrier's virtual thread is not known.
    unknown_mount: Option<Error>,
}

struct Reader<'a> {
    walker: &'a Walker,
    library: &'a Library,
    layout: &'a ThreadLayout,
    anchor: Field,
    states: ThreadStates,
    deoptimizing: Field,
    entries: Option<EntryLayout>,
}

impl Threads {
    pub fn read(walker: &Walker, library: &Library, tables: &Tables) -> Result<Self> {
        let layout = ThreadLayout::new(tables)?;
        // Without this field, a mounted thread would pass for an unmounted one.
        tables.field_since(19, "JavaThread::_vthread")?;
        let reader = Reader {
            walker,
            library,
            layout: &layout,
            anchor: tables.field("JavaThread::_anchor")?,
            states: ThreadStates::new(tables)?,
            deoptimizing: tables.field("JavaThread::_vframe_array_head")?,
            entries: EntryLayout::derive(walker, tables)?,
        };
        let (mut all, mut gaps) = (Vec::new(), Vec::new());
        for address in walker.heap.java_threads()? {
            match reader.thread(address).reading("the JavaThread", address) {
                Ok(thread) => all.push(thread),
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => gaps.push(format!("a platform thread is missing: {error}")),
            }
        }
        let unknown_mount = all
            .iter()
            .filter(|thread| thread.carries.is_none() && thread.view.virtual_entry().is_some())
            .find_map(|thread| {
                let current = walker
                    .heap
                    .thread_root(thread.address, "JavaThread::_vthread");
                current.err().or_else(|| thread.object.clone().err())
            });
        let mut by_object = FxHashMap::default();
        for (index, thread) in all.iter().enumerate() {
            by_object.extend(
                thread
                    .object()
                    .into_iter()
                    .chain(thread.carries)
                    .map(|object| (object, index)),
            );
        }
        let by_address = all
            .iter()
            .enumerate()
            .map(|(index, thread)| (thread.address, index))
            .collect();
        let entries = all.iter().flat_map(|thread| &thread.view.entries);
        Ok(Self {
            entered: entries.filter_map(|entry| entry.continuation).collect(),
            all,
            layout,
            by_object,
            by_address,
            gaps,
            unknown_mount,
        })
    }

    /// Reads a thread that no `JavaThread` is known to run.
    #[inline]
    pub fn unmounted(&self, library: &Library, heap: &dyn Heap, object: Object) -> Result<Thread> {
        let mut thread = library.thread(heap, object)?;
        // If it is mounted after all, its chunks hold only the bottom of its stack.
        if let Some(why) = &self.unknown_mount
            && !matches!(library.carrier(heap, object), Ok(None))
        {
            thread.continuation = None;
            thread.error = Some(format!("its carrier was not found: {why}").into());
        }
        Ok(thread)
    }

    /// The `JavaThread` of a platform thread, or the carrier of a virtual one.
    #[inline]
    pub fn running(&self, object: Object) -> Option<&JavaThread> {
        self.by_object.get(&object).map(|&index| &self.all[index])
    }

    /// Whether a continuation is on some OS thread's stack.
    pub fn has_entered(&self, continuation: Object) -> bool {
        self.entered.contains(&continuation)
    }

    /// The `JavaThread` that has a continuation on its stack.
    pub fn entering(&self, continuation: Object) -> Option<&JavaThread> {
        let mut hosts = self.has_entered(continuation).then_some(&self.all)?.iter();
        hosts.find(|host| host.view.entry_of(continuation).is_some())
    }

    /// The `JavaThread` at `address`.
    pub fn at(&self, address: Address) -> Option<&JavaThread> {
        self.by_address.get(&address).map(|&index| &self.all[index])
    }
}

impl Reader<'_> {
    fn thread(&self, address: Address) -> Result<JavaThread> {
        let (memory, heap) = (self.walker.memory(), &*self.walker.heap);
        let object = heap.thread_root(address, "JavaThread::_threadObj");
        let state = self.states.of(memory, address)?;
        let base = self.layout.stack_base.pointer(memory, address)?;
        let stack = base - self.layout.stack_size.unsigned(memory, address)?..base;
        let os_thread = self.layout.os_thread.pointer(memory, address)?.non_null();
        let tid = os_thread
            .map(|os_thread| self.layout.tid.unsigned(memory, os_thread))
            .transpose()?
            .map(|tid| tid as u32);
        let mut view = OsThreadView {
            os_tid: tid.map(|tid| {
                self.walker
                    .process
                    .thread_on(tid, stack.clone())
                    .map_or(tid, |thread| thread.tid)
            }),
            stack,
            anchor: self.anchor.at(address),
            is_in_java: state == Some(ThreadState::InJava),
            is_blocked: matches!(
                state,
                Some(ThreadState::Blocked | ThreadState::New | ThreadState::Uninitialized)
            ),
            is_deoptimizing: self.deoptimizing.unsigned(memory, address)? != 0,
            entries: Vec::new(),
        };
        // What a running carrier has mounted is soon untrue.
        let is_still = !memory.is_running();
        // `Thread.currentThread()` changes just before a continuation is entered and just after it is left.
        let current = heap
            .thread_root(address, "JavaThread::_vthread")
            .ok()
            .flatten()
            .filter(|_| is_still);
        let mut carries =
            current.filter(|&current| object.as_ref().is_ok_and(|object| *object != Some(current)));
        if let Some(layout) = self.entries.as_ref().filter(|_| is_still) {
            self.entries(layout, address, &mut view)?;
            if let Some(entry) = view
                .entries
                .iter_mut()
                .find(|entry| entry.is_virtual_thread)
            {
                match carries {
                    // An entry is linked before it is filled, so the thread's own word is the safer one.
                    Some(thread) => {
                        entry.continuation = self.library.thread(heap, thread)?.continuation
                    }
                    // A virtual thread may pose as its carrier for a moment.
                    None => {
                        carries = entry
                            .continuation
                            .and_then(|it| self.library.thread_of_continuation(heap, it).ok()?)
                    }
                }
            }
        }
        Ok(JavaThread {
            address,
            object,
            carries,
            state: state.map(ThreadState::vm_state),
            view,
        })
    }

    fn entries(
        &self,
        layout: &EntryLayout,
        thread: Address,
        view: &mut OsThreadView,
    ) -> Result<()> {
        let memory = self.walker.memory();
        let mut floor = view.stack.start;
        let mut next = layout.innermost.pointer(memory, thread)?;
        while let Some(entry) = next.non_null() {
            // Each entry lies above the last, so the stack's size bounds their number.
            if !(floor..view.stack.end).contains(&entry) {
                return Err(Error::corrupt(
                    "the continuation's entry",
                    entry,
                    "it is not in its thread's stack",
                ));
            }
            floor = entry + layout.frame_bytes;
            next = continuation_entry::PARENT.pointer(memory, entry)?;
            let raw = continuation_entry::CONTINUATION.unsigned(memory, entry)?;
            view.entries.push(Entry {
                frame: entry..floor,
                continuation: self
                    .walker
                    .heap
                    .stack_reference(raw, Place::Frame { thread, sp: entry })
                    .ok()
                    .and_then(|found| found.0),
                is_virtual_thread: continuation_entry::FLAGS.unsigned(memory, entry)? == 1,
            });
        }
        Ok(())
    }
}
