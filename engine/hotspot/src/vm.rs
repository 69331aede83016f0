//! [`Vm`] for HotSpot.

use std::cell::{OnceCell, RefCell};
use std::ops::{Deref, Range};
use std::rc::Rc;

use jweft_classlib::{Library, cached};
use jweft_model::{
    Class, Context, Description, Detail, Error, Found, FrameId, FullHeap, Heap, Monitor, Object,
    OnOs, OsStack, Peer, Pointers, Reach, Result, Settings, StackId, Stacks, Stall, State, Step,
    Thread, Vm, VmState, Wait, Walk,
};
use jweft_target::{Address, Process, Registers};

use crate::code::Code;
use crate::constants::{CONTINUATION, NEWEST_TESTED, virtual_state};
use crate::frames::{Shapes, Walker};
use crate::heap::JavaHeap;
use crate::jni::JniIndex;
use crate::method::Methods;
use crate::monitor::{LockCache, Locks};
use crate::os_frames::OsFrames;
use crate::slot_layout::SlotLayout;
use crate::tables::{Tables, text};
use crate::threads::suspension::SuspendFlag;
use crate::threads::{JavaThread, Threads};

/// How the names begin of the threads that HotSpot hides from Java code. Only their C++ classes say so.
const INTERNAL_THREADS: [&str; 6] = [
    "C1 CompilerThread",
    "C2 CompilerThread",
    "Service Thread",
    "Monitor Deflation Thread",
    "StringDedupThread",
    "Sweeper thread",
];

/// How many threads ahead of the one being read the processor is told to fetch.
const PREFETCH_DISTANCE: usize = 6;
/// A virtual thread's name, continuation and chunk mostly follow it in the heap, within this many bytes.
const THREAD_SPAN: u64 = 832;

/// One HotSpot VM at one stop.
pub struct HotSpot {
    pub(crate) tables: Rc<Tables>,
    pub(crate) heap: Rc<JavaHeap>,
    pub(crate) library: Rc<Library>,
    pub(crate) walker: Rc<Walker>,
    pub(crate) slot_layout: Rc<SlotLayout>,
    /// Whether a virtual thread that holds a monitor must stay on its carrier.
    pub(crate) monitors_pin: bool,
    pub(crate) shapes: Rc<Shapes>,
    /// The frames of the OS thread that a native unwinder last asked about.
    pub(crate) os_frames: RefCell<Option<OsFrames>>,
    pub(crate) suspend_flag: OnceCell<SuspendFlag>,
    pub(crate) description: Description,
    pub(crate) jni: JniIndex,
    locks: LockCache,
    threads: OnceCell<Threads>,
}

impl HotSpot {
    fn new(process: Rc<Process>, tables: Rc<Tables>, stacks: Rc<Stacks>) -> Result<Self> {
        let heap = Rc::new(JavaHeap::new(process.clone(), tables.clone())?);
        let code = Code::new(
            process.clone(),
            &tables,
            Methods::new(heap.clone(), &tables, stacks)?,
        )?;
        let memory = process.memory();
        let version =
            text(memory, tables.global("Abstract_VM_Version::_s_vm_release")?)?.unwrap_or_default();
        let release = tables.release(memory)?;
        // JDK 8's VM has a version of its own, which would read as Java 25.
        let version = match version.strip_prefix("25.") {
            Some(update) if release == 8 => format!("8u{update}"),
            _ => version,
        };
        // The release's update and build numbers count only at the newest release, which is an early build.
        let number = |name| {
            let global = tables.find_global(&format!("Abstract_VM_Version::_vm_{name}"));
            global.map_or(Ok(0), |global| memory.u32(global))
        };
        if (
            release,
            number("security_version")?,
            number("build_number")?,
        ) > NEWEST_TESTED
        {
            let (newest, _, build) = NEWEST_TESTED;
            heap.warnings().note(format!("JDK {release} is newer than any that jweft was tested on (build {build} of {newest}); what can't be read is reported"));
        }
        let legacy_locking = match tables.find_flag("LockingMode") {
            Some(flag) => i64::from(memory.i32(flag)?) == tables.constant("LM_LEGACY")?,
            None => false,
        };
        Ok(Self {
            description: Description {
                name: "HotSpot",
                version,
                release: Some(release),
                collector: Some(heap.collector()),
                stacks_in_heap: true,
            },
            monitors_pin: legacy_locking || !tables.is_at_least(24)?,
            slot_layout: SlotLayout::new(&tables).into(),
            walker: Walker::new(process.clone(), heap.clone(), &tables, code)?.into(),
            library: Rc::default(),
            jni: JniIndex::default(),
            locks: LockCache::default(),
            shapes: Rc::default(),
            os_frames: RefCell::default(),
            suspend_flag: OnceCell::new(),
            threads: OnceCell::new(),
            tables,
            heap,
        })
    }

    /// The `JavaThread`s, read on first use.
    #[inline]
    pub(crate) fn threads(&self) -> Result<&Threads> {
        if let Some(threads) = self.threads.get() {
            return Ok(threads);
        }
        let threads = Threads::read(&self.walker, &self.library, &self.tables)?;
        Ok(self.threads.get_or_init(|| threads))
    }

    /// [`HotSpot::threads`] for an answer that is partial if one is missing.
    pub(crate) fn listed_threads(&self) -> Result<&Threads> {
        let threads = self.threads()?;
        threads
            .gaps
            .iter()
            .for_each(|gap| self.heap.warnings().gap(gap));
        Ok(threads)
    }

    fn locks(&self) -> Locks<'_> {
        Locks {
            heap: &self.heap,
            tables: &self.tables,
            library: &self.library,
            cache: &self.locks,
        }
    }

    pub(crate) fn wait_of(&self, thread: &Thread) -> Result<Option<Wait>> {
        // What a carrier's JavaThread waits for belongs to whichever thread is on top of its stack.
        let host = self.host(thread)?;
        let is_on_top = |host: &&JavaThread| {
            thread.is_bare_continuation()
                || host.view.virtual_entry().is_some() == thread.continuation.is_some()
        };
        if thread.continuation.is_none() && host.is_some_and(|host| !is_on_top(&host)) {
            return Ok(None);
        }
        self.locks()
            .wait(thread, host.filter(is_on_top).map(|host| host.address))
    }

    pub(crate) fn interned(&self) -> &Rc<Stacks> {
        &self.walker.code.methods.stacks
    }

    fn peer(&self, object: Option<Object>) -> Result<Option<Peer>> {
        object.map_or(Ok(None), |object| {
            Ok(Peer::of(&self.library.thread(&*self.heap, object)?))
        })
    }

    /// The Java thread that a `JavaThread` was made for.
    pub(crate) fn platform_thread(&self, host: &JavaThread) -> Result<Thread> {
        let mut thread = match &host.object {
            Ok(Some(object)) => self.library.thread(&*self.heap, *object)?,
            Ok(None) => Thread {
                state: Some(State::New),
                ..Thread::default()
            },
            Err(error) => Thread {
                error: Some(error.to_string().into()),
                ..Thread::default()
            },
        };
        thread.vm_state = host.state;
        thread.structure = Some(host.address);
        thread.on_os = Some(Box::new(OnOs {
            os_tid: host.view.os_tid,
            carries: self.peer(host.carries)?,
            internal: INTERNAL_THREADS
                .iter()
                .any(|name| thread.name.starts_with(name)),
            ..OnOs::default()
        }));
        Ok(thread)
    }

    fn bare_continuation(&self, threads: &Threads, continuation: Object) -> Result<Thread> {
        let mut task = Thread {
            continuation: Some(continuation),
            ..Thread::default()
        };
        task.state = Some(if let Some(host) = threads.entering(continuation) {
            task.on_os = Some(Box::new(OnOs {
                os_tid: host.view.os_tid,
                carrier: self.peer(host.carries.or(host.object()))?,
                ..OnOs::default()
            }));
            State::Runnable
        } else if self.walker.is_done(continuation)? {
            State::Terminated
        } else if self.walker.chunks(continuation).next().is_none() {
            State::New
        } else {
            State::Waiting
        });
        Ok(task)
    }

    #[inline]
    fn thread_of(&self, threads: &Threads, object: Object) -> Result<Thread> {
        let Some(host) = threads.running(object) else {
            return threads.unmounted(&self.library, &*self.heap, object);
        };
        if host.carries != Some(object) {
            return self.platform_thread(host);
        }
        let mut thread = self.library.thread(&*self.heap, object)?;
        thread.on_os = Some(Box::new(OnOs {
            os_tid: host.view.os_tid,
            carrier: self.peer(host.object())?,
            ..OnOs::default()
        }));
        Ok(thread)
    }
}

/// The `Thread` objects on the VM's own list: the platform threads, and the mounted virtual ones.
fn running(threads: &Threads) -> Vec<Object> {
    let hosts = threads.all.iter();
    hosts
        .flat_map(|host| host.object().into_iter().chain(host.carries))
        .collect()
}

/// Owns a [`HotSpot`], to which its heap refers back for what only stacks keep alive.
pub struct Handle(Rc<HotSpot>);

impl Handle {
    pub fn open(process: Rc<Process>, tables: Rc<Tables>, stacks: Rc<Stacks>) -> Result<Self> {
        let vm = Rc::new(HotSpot::new(process, tables, stacks)?);
        let weak = Rc::downgrade(&vm);
        vm.heap
            .set_stack_references(Box::new(move |continuation, visit| {
                weak.upgrade()
                    .map_or(Ok(()), |vm| vm.stack_references(continuation, visit))
            }));
        Ok(Self(vm))
    }
}

impl Deref for Handle {
    type Target = HotSpot;

    fn deref(&self) -> &HotSpot {
        &self.0
    }
}

impl Vm for Handle {
    fn description(&self) -> &Description {
        &self.description
    }

    fn heap(&self) -> &dyn Heap {
        &*self.heap
    }

    fn stacks(&self) -> &Rc<Stacks> {
        self.interned()
    }

    fn pointers(&self) -> Result<&dyn Pointers> {
        Ok(&*self.0)
    }

    fn thrown_at(&self, throwable: Object, most: usize) -> Result<Vec<FrameId>> {
        self.read_backtrace(throwable, most)
    }

    fn is_compacting(&self) -> bool {
        self.heap.is_compacting()
    }

    fn platform_threads(&self) -> Result<Vec<Thread>> {
        let mut threads = self
            .listed_threads()?
            .all
            .iter()
            .map(|host| self.platform_thread(host))
            .collect::<Result<Vec<_>>>()?;
        // A VM without continuations gives each virtual thread a JavaThread.
        threads.retain(|thread| !thread.is_virtual);
        Ok(threads)
    }

    fn find_virtual_threads(&self, reach: Reach) -> Result<Found> {
        let running = running(self.listed_threads()?);
        let objects = self
            .library
            .find_virtual_threads(&*self.heap, reach, &running)?;
        Ok(Found {
            objects,
            ..Found::default()
        })
    }

    fn heap_epoch(&self) -> Result<Option<u64>> {
        self.heap.epoch()
    }

    fn frames_digest(&self, thread: &Thread) -> Result<u64> {
        (thread.continuation).map_or(Ok(0), |it| self.walker.digest(it))
    }

    fn at_next_stop(&self) -> Option<Box<dyn Vm>> {
        Some(Box::new(Self(Rc::new(HotSpot {
            tables: self.tables.clone(),
            heap: self.heap.clone(),
            library: self.library.clone(),
            walker: self.walker.clone(),
            slot_layout: self.slot_layout.clone(),
            monitors_pin: self.monitors_pin,
            shapes: self.shapes.clone(),
            description: self.description.clone(),
            os_frames: RefCell::default(),
            suspend_flag: OnceCell::new(),
            jni: JniIndex::default(),
            locks: LockCache::default(),
            threads: OnceCell::new(),
        }))))
    }

    fn must_scan(&self) -> Result<bool> {
        Ok(self.description.release >= Some(19) && !self.library.tracks_all(&*self.heap)?)
    }

    fn read_virtual_threads(
        &self,
        objects: &[Object],
        visit: &mut dyn FnMut(Thread) -> Result<()>,
    ) -> Result<()> {
        let threads = self.threads()?;
        for (done, &object) in objects.iter().enumerate() {
            if let Some(ahead) = objects.get(done + PREFETCH_DISTANCE) {
                self.heap.memory().prefetch(ahead.address(), THREAD_SPAN);
            }
            visit(self.thread_of(threads, object)?)?;
        }
        Ok(())
    }

    fn bare_continuations(&self) -> Result<Vec<Thread>> {
        let (threads, found) = (
            self.threads()?,
            self.library.bare_continuations(&*self.heap)?,
        );
        let read = |&object| self.bare_continuation(threads, object);
        found.iter().map(read).collect()
    }

    fn thread_at(&self, address: Address) -> Result<Thread> {
        let (threads, heap) = (self.threads()?, &*self.heap);
        if let Some(host) = threads.at(address) {
            return self.platform_thread(host);
        }
        if let Some(object) = Object::at(address).filter(|&it| threads.running(it).is_some()) {
            return self.thread_of(threads, object);
        }
        let is_alive = |object| self.library.is_listed(heap, object, &running(threads));
        let object = heap.locate(address, &is_alive)?;
        let class = heap.class_of(object)?;
        if self.library.is_thread(heap, class)? {
            return self.thread_of(threads, object);
        }
        if !self.library.at(heap, object).is_a(CONTINUATION)? {
            return Err(Error::not_found(format!(
                "{address} is a {}, not a thread or a continuation",
                heap.class(class)?.name
            )));
        }
        match self.library.thread_of_continuation(heap, object)? {
            Some(thread) => self.thread_of(threads, thread),
            None => self.bare_continuation(threads, object),
        }
    }

    fn trace(&self, thread: &mut Thread) {
        self.trace_thread(thread);
    }

    fn walk(&self, thread: &Thread, detail: Detail) -> Walk {
        self.walk_thread(thread, detail, 0..usize::MAX)
    }

    fn walk_slots(&self, thread: &Thread, activations: Range<usize>) -> Walk {
        self.walk_thread(thread, Detail::Slots, activations)
    }

    fn code(&self, class: Class, name: Option<&str>) -> Result<Vec<jweft_model::Code>> {
        self.code_in(class, name)
    }

    fn annotation(
        &self,
        class: Class,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<jweft_model::Annotation>> {
        self.annotation_of(class, wanted)
    }

    fn map_source(&self, method: &jweft_model::Method) {
        self.walker.code.methods.map_source(method);
    }

    fn stall(&self) -> Result<Option<Stall>> {
        self.find_stall()
    }

    fn full_heap(&self) -> Result<Option<FullHeap>> {
        self.heap.fullness()
    }

    fn loose_references(&self, thread: &Thread) -> Result<Vec<Object>> {
        let Some(host) = self.host(thread)?.filter(|_| thread.carries().is_none()) else {
            return Ok(Vec::new());
        };
        self.loose_references_in(host, &self.walker.upper_frames(&host.view).frames)
    }

    fn settings(&self) -> Result<Settings> {
        crate::settings::read(&self.heap, &self.tables)
    }

    fn last_words(&self) -> Result<Option<String>> {
        self.fatal_message()
    }

    fn may_hold_monitors(&self, stack: StackId) -> bool {
        self.interned().has_locking(stack)
    }

    fn step(&self, os_tid: u32, registers: &Registers, _interrupted: bool) -> Result<Option<Step>> {
        self.step_over(os_tid, registers)
    }

    fn wait(&self, thread: &Thread) -> Result<Option<Wait>> {
        self.wait_of(thread)
    }

    fn is_suspended(&self, thread: &Thread) -> Result<bool> {
        // The flag concerns the thread on top of the stack.
        let Some(host) = self.host(thread)?.filter(|_| thread.carries().is_none()) else {
            return Ok(false);
        };
        let memory = self.walker.memory();
        let release = self.description.release.unwrap_or_default();
        let find = || SuspendFlag::find(memory, &self.tables, host.address, release);
        cached(&self.suspend_flag, find)
            .and_then(|flag| flag.is_set(memory, host.address))
            .reading("the JavaThread", host.address)
    }

    fn monitor(&self, object: Object) -> Result<Monitor> {
        self.locks().monitor(object)
    }

    fn os_stacks(&self) -> Result<Vec<OsStack>> {
        self.list_os_stacks()
    }

    fn details(&self, thread: &Thread) -> Result<Vec<(&'static str, String)>> {
        let mut facts = Vec::new();
        if let Some(host) = self.host(thread)? {
            facts.push(("java_thread", host.address.to_string()));
            facts.extend(
                self.heap
                    .watermark(host.address)?
                    .map(|watermark| ("watermark", watermark.to_string())),
            );
            facts.extend(
                host.state
                    .map(|state| ("java_thread_state", state.name().to_owned())),
            );
            facts.extend(
                host.view
                    .virtual_entry()
                    .map(|entry| ("continuation_entry", entry.frame.start.to_string())),
            );
        }
        if let Some(continuation) = thread.continuation {
            let chunks = self
                .walker
                .chunks(continuation)
                .collect::<Result<Vec<_>>>()?;
            facts.push(("chunks", chunks.len().to_string()));
            facts.extend(
                chunks
                    .first()
                    .map(|chunk| ("youngest_chunk", chunk.object.to_string())),
            );
        }
        Ok(facts)
    }

    fn inconsistencies(&self, thread: &Thread) -> Result<Vec<String>> {
        let (Some(object), true) = (thread.object, thread.continuation.is_some()) else {
            return Ok(Vec::new());
        };
        let (heap, mut found) = (&*self.heap, Vec::new());
        let named = self.library.carrier(heap, object)?;
        let host = self.host(thread)?;
        let name = |carrier: Option<Object>| {
            carrier.map_or_else(
                || "no carrier".to_owned(),
                |carrier| format!("the carrier {carrier}"),
            )
        };
        if named != host.and_then(JavaThread::object) {
            found.push(format!(
                "it names {}, but is on {}",
                name(named),
                name(host.and_then(JavaThread::object))
            ));
        }
        let is_in = |states: &[VmState]| thread.vm_state.is_some_and(|it| states.contains(&it));
        if host.is_none() && is_in(&virtual_state::PINNED) {
            found.push("its state says that it is pinned, but no carrier runs it".to_owned());
        }
        if host.is_some_and(|host| host.view.virtual_entry().is_some())
            && is_in(&virtual_state::UNMOUNTED)
        {
            found.push("its state says that it is unmounted, but a carrier runs it".to_owned());
        }
        if let Some(continuation) = thread.continuation
            && self.library.thread_of_continuation(heap, continuation)? != Some(object)
        {
            found.push(format!(
                "its continuation {continuation} belongs to another thread, or to none"
            ));
        }
        Ok(found)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        [&self.walker.code.counters()[..], &self.shapes.counters()].concat()
    }
}
