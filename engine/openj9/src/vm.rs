//! The back end's answers to the model's questions.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use jweft_classlib::Library;
use jweft_model::{
    Class, Context, Description, Detail, End, Error, Found, FrameId, Heap, Monitor, Object,
    OsStack, Pointers, Reach, Result, StackPool, Stacks, State, Step, Thread, Vm, VmState, Wait,
    Walk,
};
use jweft_target::{Address, Registers};
use rustc_hash::FxHashMap;

use crate::continuations::Continuations;
use crate::frame::{Holder, Start, Top};
use crate::heap::J9Heap;
use crate::identify::JniIndex;
use crate::image::Image;
use crate::linkage::SLOT;
use crate::scopes::Scopes;
use crate::vm_threads::VmThreads;
use crate::walker::Walker;

/// Earlier releases have a `String` and method handles of OpenJ9's own, with frames of other shapes.
const OLDEST_READ: u32 = 17;
const NEWEST_TESTED: u32 = 25;
/// `debugEventData1` to `debugEventData8`.
const EVENT_DATA: u64 = 8;

/// One OpenJ9 at one stop.
pub struct OpenJ9 {
    pub image: Rc<Image>,
    pub heap: J9Heap,
    pub walker: Walker,
    pub library: Library,
    pub continuations: Continuations,
    pub scopes: Scopes,
    pub vm_threads: OnceCell<VmThreads>,
    pub by_os_tid: OnceCell<FxHashMap<u32, Address>>,
    /// The `J9ObjectMonitor` of each object that has one.
    pub monitor_table: OnceCell<FxHashMap<Object, Address>>,
    pub jni: JniIndex,
    /// The classes by the addresses of their read-only parts.
    pub by_rom: OnceCell<Vec<(Address, Class)>>,
    description: Description,
    /// All threads were held for a collection.
    collecting: bool,
    /// The frames of the stack being traced, kept for their allocation.
    scratch: RefCell<Vec<FrameId>>,
}

/// How a walk ends that failed.
pub fn end(error: &Error) -> End {
    End::Broken(error.to_string().into())
}

fn no_walk(error: Error) -> Walk {
    Walk {
        activations: Vec::new(),
        end: end(&error),
    }
}

/// A policy of `-Xgcpolicy`.
#[derive(Clone, Copy, PartialEq)]
pub enum Collector {
    Gencon,
    Balanced,
    Optthruput,
    Optavgpause,
    Metronome,
    Nogc,
}

impl Collector {
    fn name(self) -> &'static str {
        match self {
            Self::Gencon => "gencon",
            Self::Balanced => "balanced",
            Self::Optthruput => "optthruput",
            Self::Optavgpause => "optavgpause",
            Self::Metronome => "metronome",
            Self::Nogc => "nogc",
        }
    }
}

impl Image {
    /// `None` for a policy that jweft doesn't know.
    pub fn collector(&self) -> Result<Option<Collector>> {
        let (policy, known) = (
            self.u32(self.vm + self.layout.vm.gc_policy)?,
            &self.layout.policies,
        );
        let names = [
            (known.gencon, Collector::Gencon),
            (known.balanced, Collector::Balanced),
            (known.optthruput, Collector::Optthruput),
            (known.optavgpause, Collector::Optavgpause),
            (known.metronome, Collector::Metronome),
            (known.nogc, Collector::Nogc),
        ];
        Ok(names
            .into_iter()
            .find_map(|(number, name)| (number == policy).then_some(name)))
    }

    /// The service level reads "JRE 21 Linux amd64-64 (build 21.0.10+7)", or "JRE 1.8.0 Linux…" for Java 8.
    fn describe(&self) -> Result<Description> {
        let text = self
            .memory()
            .c_string(self.pointer(self.ras + self.layout.ras.service_level)?, 256)?;
        let text = String::from_utf8_lossy(&text);
        let build = text
            .split_once("(build ")
            .map(|(_, build)| build.trim_end_matches(')'));
        Ok(Description {
            name: "OpenJ9",
            version: build.unwrap_or(&text).to_owned(),
            release: text.split(' ').nth(1).and_then(|release| {
                release
                    .trim_start_matches("1.")
                    .split('.')
                    .next()?
                    .parse()
                    .ok()
            }),
            collector: self.collector()?.map(Collector::name),
            stacks_in_heap: false,
        })
    }

    /// Whether some thread collects while all others are held.
    fn is_collecting(&self) -> Result<bool> {
        let (layout, states) = (&self.layout, &self.layout.threads);
        if self.word(self.vm + layout.vm.exclusive)? != states.exclusive {
            return Ok(false);
        }
        for thread in self.threads()? {
            let state =
                self.word(self.pointer(thread + layout.thread.omr)? + layout.omr_thread.state)?;
            if state & states.activity == states.collecting && state != states.idle_collector {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the nursery is copied while Java code runs.
    fn copies_concurrently(&self) -> Result<bool> {
        let gc = self.pointer(self.vm + self.layout.vm.gc)?;
        let flag = self.layout.gc.concurrent_scavenger;
        flag.map_or(Ok(false), |flag| Ok(self.u8(gc + flag)? != 0))
    }

    /// A core may leave out the shared class cache. What is written there never changes, so its file will do.
    fn vouch_for_shared_classes(&self) -> Result<()> {
        let layout = &self.layout;
        let Some(config) = self.pointer(self.vm + layout.vm.shared_classes)?.non_null() else {
            return Ok(());
        };
        let first = self.pointer(config + layout.shared_classes.caches)?;
        for cache in self.list(
            "the list of shared class caches",
            first,
            layout.shared_cache.next,
        )? {
            self.process
                .vouch_for_file(self.pointer(cache + layout.shared_cache.start)?);
        }
        Ok(())
    }
}

impl OpenJ9 {
    pub fn new(image: Image) -> Result<Self> {
        let image = Rc::new(image);
        let description = image.describe().reading("J9RAS", image.ras)?;
        match description.release {
            Some(release) if release < OLDEST_READ => {
                return Err(Error::unsupported(format!(
                    "this is OpenJ9 for Java {release}, whose strings and method-handle frames jweft can't read; \
                     it reads Java {OLDEST_READ} and later. Use jdmpview, or a javacore from kill -QUIT"
                )));
            }
            Some(release) if release > NEWEST_TESTED => image.warnings.note(format!(
                "OpenJ9 for Java {release} is newer than any that jweft was tested on ({NEWEST_TESTED}); check what \
                 matters against a javacore"
            )),
            _ => {}
        }
        image
            .vouch_for_shared_classes()
            .reading("the VM", image.vm)?;
        let collecting = image.is_collecting().reading("the VM", image.vm)?;
        if collecting {
            image.warnings.gap(
                "the VM was stopped in a garbage collection, so threads that it was moving may be missing; look again, \
                 or take a dump with -Xdump:system:request=exclusive",
            );
        }
        let moving = collecting || image.copies_concurrently().reading("the VM", image.vm)?;
        Ok(Self {
            heap: J9Heap::new(image.clone(), moving).reading("the VM", image.vm)?,
            walker: Walker::new(image.clone()).reading("the VM", image.vm)?,
            description,
            library: Library::default(),
            continuations: Continuations::default(),
            scopes: Scopes::default(),
            vm_threads: OnceCell::new(),
            by_os_tid: OnceCell::new(),
            monitor_table: OnceCell::new(),
            jni: JniIndex::default(),
            by_rom: OnceCell::new(),
            scratch: RefCell::default(),
            collecting,
            image,
        })
    }

    /// The `J9VMThread`s, read on first use.
    pub fn vm_threads(&self) -> Result<&VmThreads> {
        if let Some(threads) = self.vm_threads.get() {
            return Ok(threads);
        }
        let threads = VmThreads::read(&self.image, &self.heap)?;
        Ok(self.vm_threads.get_or_init(|| threads))
    }

    /// The addresses of the methods that a class declares.
    pub fn methods_of(&self, class: Class) -> Result<impl Iterator<Item = Address> + use<>> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let (first, size) = (
            image.pointer(class.address() + layout.class.methods)?,
            layout.method.size,
        );
        let count = image.u16(image.rom_class(class)? + layout.rom_class.method_count)?;
        Ok((0..count).map(move |index| first + index * size))
    }

    fn trace_into(&self, thread: &mut Thread, frames: &mut Vec<FrameId>) -> Result<()> {
        let Some(start) = self.start(thread)? else {
            return self.expect_no_stack(thread);
        };
        if thread.continuation.is_some() {
            thread.stack_bytes = start.stack.end - start.stack.start;
        }
        let walked = self
            .bare_start(thread, &start)?
            .iter()
            .chain([&start])
            .try_for_each(|start| {
                self.walker.walk(start, |frame| {
                    frames.extend_from_slice(frame.ids);
                    Ok(())
                })
            });
        if let (true, Some(on_os), Some(carrier)) =
            (thread.is_virtual, &mut thread.on_os, start.thread)
        {
            on_os.pin = self
                .image
                .warnings
                .survive("why a thread is pinned", self.pin(&start, carrier))?
                .flatten();
        }
        walked
    }

    fn walk_thread(&self, thread: &Thread, detail: Detail, wanted: Range<usize>) -> Result<Walk> {
        let mut walk = Walk {
            activations: Vec::new(),
            end: End::Bottom,
        };
        let Some(start) = self.start(thread)? else {
            return self.expect_no_stack(thread).map(|()| walk);
        };
        let bare = self.bare_start(thread, &start)?;
        for start in bare.iter().chain([&start]) {
            if walk.end.error().is_none() {
                let done = walk.activations.len();
                let rest = wanted.start.saturating_sub(done)..wanted.end.saturating_sub(done);
                let more = self.some_activations(start, detail, rest);
                walk.activations.extend(more.activations);
                walk.end = more.end;
            }
        }
        Ok(walk)
    }

    /// A continuation has no structure before its first run and after its last. A thread that waits has had neither.
    fn expect_no_stack(&self, thread: &Thread) -> Result<()> {
        match (thread.continuation, thread.state) {
            (Some(continuation), Some(State::Blocked | State::Waiting | State::TimedWaiting)) => {
                Err(Error::corrupt(
                    "the continuation",
                    continuation.address(),
                    "it has no J9VMContinuation",
                ))
            }
            _ => Ok(()),
        }
    }

    /// The start at a compiled frame of the thread that has the entry-local storage `els`.
    fn start_at(&self, sp: Address, pc: Address, els: Address) -> Result<Start> {
        if self.walker.jit.body_at(pc)?.is_none() {
            return Err(Error::not_found(format!(
                "{pc} is not in a compiled method; give the pc of a JIT frame"
            )));
        }
        let mut starts = Vec::new();
        for &(thread, object) in &self.vm_threads()?.all {
            starts.push(self.recorded_start(thread)?);
            if let Holder::Continuation(structure) = self.platform_holder(thread, object)? {
                starts.push(self.image.continuation_start(structure)?);
            }
        }
        for object in self.continuations.all(&self.heap)? {
            let structure = self.continuations.read(&self.heap, object)?.structure;
            starts.extend(
                structure.and_then(|structure| self.image.continuation_start(structure).ok()),
            );
        }
        let start = starts.into_iter().find(|start| start.stack.contains(&sp));
        let mut start =
            start.ok_or_else(|| Error::not_found(format!("{sp} is in no thread's Java stack")))?;
        if !els.is_null() {
            start.entry = self.image.entry(els)?;
        }
        // Each J2I frame above `sp` has displaced an I2J state, and the last of them the one that counts.
        let fields = &self.image.layout.j2i_frame;
        while start.stack.contains(&start.j2i_frame) && start.j2i_frame < sp {
            let header = start.j2i_frame + SLOT - fields.size;
            let previous = self.image.pointer(header + fields.previous)?;
            start.entry.i2j = header + fields.i2j;
            start.j2i_frame = if previous > start.j2i_frame {
                previous
            } else {
                Address::NULL
            };
        }
        Ok(Start {
            top: Top::Compiled { sp, pc },
            ..start
        })
    }
}

impl Vm for OpenJ9 {
    fn description(&self) -> &Description {
        &self.description
    }

    fn heap(&self) -> &dyn Heap {
        &self.heap
    }

    fn stacks(&self) -> &Rc<Stacks> {
        &self.walker.methods.stacks
    }

    fn pointers(&self) -> Result<&dyn Pointers> {
        Ok(self)
    }

    fn thrown_at(&self, throwable: Object, most: usize) -> Result<Vec<FrameId>> {
        self.read_walkback(throwable, most)
    }

    fn is_compacting(&self) -> bool {
        self.collecting
    }

    fn leaves_dangling_references(&self) -> bool {
        true
    }

    fn loose_references(&self, thread: &Thread) -> Result<Vec<Object>> {
        self.loose_references_of(thread)
    }

    fn full_heap(&self) -> Result<Option<jweft_model::FullHeap>> {
        self.fullness()
    }

    fn settings(&self) -> Result<jweft_model::Settings> {
        self.image.settings()
    }

    fn platform_threads(&self) -> Result<Vec<Thread>> {
        self.vm_threads()?
            .all
            .iter()
            .filter_map(|&(_, object)| object)
            .map(|object| self.thread(object))
            .collect()
    }

    fn find_virtual_threads(&self, reach: Reach) -> Result<Found> {
        self.find_virtual(reach)
    }

    fn read_virtual_threads(
        &self,
        objects: &[Object],
        visit: &mut dyn FnMut(Thread) -> Result<()>,
    ) -> Result<()> {
        objects.iter().try_for_each(|&object| {
            visit(Thread {
                is_virtual: true,
                ..self.thread(object)?
            })
        })
    }

    fn bare_continuations(&self) -> Result<Vec<Thread>> {
        let found = self.library.bare_continuations(&self.heap)?;
        found
            .iter()
            .map(|&continuation| self.thread_of(continuation))
            .collect()
    }

    fn thread_at(&self, address: Address) -> Result<Thread> {
        self.find_thread(address)
    }

    fn trace(&self, thread: &mut Thread) {
        let mut frames = self.scratch.take();
        frames.clear();
        let end = self
            .trace_into(thread, &mut frames)
            .map_or_else(|error| end(&error), |()| End::Bottom);
        thread.stack = Some(self.stacks().intern(&frames, end));
        self.scratch.replace(frames);
    }

    fn walk(&self, thread: &Thread, detail: Detail) -> Walk {
        (self.walk_thread(thread, detail, 0..usize::MAX)).unwrap_or_else(no_walk)
    }

    fn walk_slots(&self, thread: &Thread, activations: Range<usize>) -> Walk {
        (self.walk_thread(thread, Detail::Slots, activations)).unwrap_or_else(no_walk)
    }

    fn code(&self, class: Class, name: Option<&str>) -> Result<Vec<jweft_model::Code>> {
        self.code_in(class, name)
    }

    fn annotation(
        &self,
        class: Class,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<jweft_model::Annotation>> {
        self.image.annotation(class, wanted)
    }

    fn map_source(&self, method: &jweft_model::Method) {
        self.walker.methods.map_source(method);
    }

    fn walk_from(&self, sp: Address, pc: Address, els: Address, detail: Detail) -> Result<Walk> {
        Ok(self.activations(&self.start_at(sp, pc, els)?, detail))
    }

    fn step(&self, os_tid: u32, registers: &Registers, _interrupted: bool) -> Result<Option<Step>> {
        self.step_out(os_tid, registers)
    }

    fn wait(&self, thread: &Thread) -> Result<Option<Wait>> {
        self.waits_for(thread)
    }

    fn is_suspended(&self, thread: &Thread) -> Result<bool> {
        self.suspended(thread)
    }

    fn monitor(&self, object: Object) -> Result<Monitor> {
        Ok(Monitor {
            owner: self
                .owner(object)
                .reading("the monitor of the object", object.address())?,
        })
    }

    fn os_stacks(&self) -> Result<Vec<OsStack>> {
        let stacks =
            self.vm_threads()?.all.iter().map(|&(thread, object)| {
                self.os_stack(thread, object).reading("the thread", thread)
            });
        stacks
            .filter_map(|stack| {
                self.image
                    .warnings
                    .survive("a thread's stacks", stack)
                    .transpose()
            })
            .collect()
    }

    fn stack_pools(&self) -> Result<Vec<StackPool>> {
        Ok(vec![self.cached_stacks()?])
    }

    fn details(&self, thread: &Thread) -> Result<Vec<(&'static str, String)>> {
        let (image, fields) = (&self.image, &self.image.layout.thread);
        let mut facts = Vec::new();
        if thread.continuation.is_some() {
            let none = || "none: it has not run yet, or has finished".to_owned();
            facts.push((
                "J9VMContinuation",
                thread
                    .structure
                    .map_or_else(none, |structure| structure.to_string()),
            ));
        }
        let running = match self.holder(thread)? {
            Some(Holder::Thread(structure)) => Some(structure),
            _ => thread.structure.filter(|_| !thread.is_virtual),
        };
        let Some(structure) = running else {
            return Ok(facts);
        };
        let details = &image.layout.details.get()?.thread;
        let hex = |offset| Ok::<_, Error>(format!("{:#x}", image.word(structure + offset)?));
        facts.push(("J9VMThread", structure.to_string()));
        for (name, member) in [
            ("publicFlags", fields.public_flags),
            ("privateFlags", details.private_flags),
            ("inNative", fields.in_native),
            ("entryLocalStorage", fields.entry),
        ] {
            facts.push((name, hex(member)?));
        }
        let data: Result<Vec<_>> = (0..EVENT_DATA)
            .map(|index| hex(details.event_data + index * SLOT))
            .collect();
        facts.push(("debugEventData", data?.join(" ")));
        Ok(facts)
    }

    fn inconsistencies(&self, thread: &Thread) -> Result<Vec<String>> {
        let (image, fields) = (&self.image, &self.image.layout.thread);
        let Some(continuation) = thread.continuation else {
            return Ok(Vec::new());
        };
        let read = self.continuations.read(&self.heap, continuation)?;
        let mut found = Vec::new();
        if let Some(other) = read.thread.filter(|&other| Some(other) != thread.object) {
            found.push(format!(
                "its continuation {continuation} belongs to the thread {other}"
            ));
        }
        let named = thread.carrier().and_then(|carrier| carrier.object);
        let expected =
            named.and_then(|carrier| self.vm_threads().ok()?.by_object.get(&carrier).copied());
        match (read.carrier, named) {
            (_, Some(carrier)) if expected.is_none() => {
                found.push(format!("its carrier {carrier} is no thread of the VM"))
            }
            (Some(actual), _) if thread.object.is_some() && Some(actual) != expected => {
                found.push(format!("its continuation is mounted on the J9VMThread {actual}, which is not its carrier"));
            }
            (Some(actual), _) => {
                let current = image.optional(actual, fields.continuation)?.non_null();
                if let Some(current) = current.filter(|&current| Some(current) != read.structure) {
                    found.push(format!(
                        "its carrier is running another J9VMContinuation, {current}"
                    ));
                }
            }
            (None, Some(_))
                if matches!(
                    thread.vm_state,
                    Some(VmState::Pinned | VmState::TimedPinned)
                ) =>
            {
                found.push("it is pinned, but its continuation is not mounted".to_owned());
            }
            (None, _) => {}
        }
        Ok(found)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("methods decoded", self.walker.methods.count()),
            ("compiled sites decoded", self.walker.jit.count()),
        ]
    }
}
