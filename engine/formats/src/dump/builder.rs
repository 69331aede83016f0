//! Gathers the threads that any of the parsers finds into a [`Snapshot`].

use std::rc::Rc;
use std::sync::Arc;

use jweft_model::text::{Count, Plural};
use jweft_model::{
    End, Frame, FrameId, MethodId, Name, OnOs, Peer, Stacks, State, Thread, Warnings,
};
use jweft_snapshot::{
    Awaited, AwaitedColumn, Columns, Container, Containers, Fact, Key, RareLocks, ResourceKind,
    Snapshot, Source, SourceKind, ThreadLocks, Time,
};
use rustc_hash::FxHashMap;

use super::element::Element;
use super::lock_graph::{self, LockGraph};
use super::parsed_thread::{Lock, ParsedThread, ThreadRef};
use crate::jdk_dump::UNMOUNTED;

/// The default of `-XX:MaxJavaStackTraceDepth`, at which dumps cut a stack without a mark.
const TRACE_DEPTH: usize = 1024;
/// The most threads that are read.
const MOST_THREADS: usize = 20_000_000;

/// One dump, as far as it has been read.
pub struct Builder {
    pub version: Option<String>,
    pub pid: Option<i64>,
    pub time: Option<String>,
    /// What the format tells. States and locks are added when a thread has them.
    pub facts: Vec<Fact>,
    pub containers: Vec<Container>,
    pub is_cut: bool,
    pub warnings: Warnings,
    /// The locks' graph, if it was asked for.
    pub graph: Option<LockGraph>,
    stacks: Rc<Stacks>,
    frames: FxHashMap<Box<str>, FrameId>,
    classes: FxHashMap<Box<str>, Arc<String>>,
    class_names: FxHashMap<Arc<String>, Rc<str>>,
    origins: FxHashMap<MethodId, Box<str>>,
    threads: Vec<Thread>,
    container_of: Option<Vec<u32>>,
    locks: Option<Vec<ThreadLocks>>,
    awaited: Option<AwaitedColumn>,
    omits_unmounted: bool,
    has_frames: bool,
    guessed_kinds: bool,
    guessed_states: bool,
    left_out: usize,
}

impl Builder {
    pub fn new(columns: Columns, facts: &[Fact]) -> Self {
        Self {
            version: None,
            pid: None,
            time: None,
            facts: facts.to_vec(),
            containers: Vec::new(),
            is_cut: false,
            warnings: Warnings::default(),
            graph: columns.waits.then(LockGraph::default),
            stacks: Rc::default(),
            frames: FxHashMap::default(),
            classes: FxHashMap::default(),
            class_names: FxHashMap::default(),
            origins: FxHashMap::default(),
            threads: Vec::new(),
            container_of: columns.containers.then(Vec::new),
            locks: columns.locks.then(Vec::new),
            awaited: columns.awaited.then(AwaitedColumn::default),
            omits_unmounted: false,
            has_frames: false,
            guessed_kinds: false,
            guessed_states: false,
            left_out: 0,
        }
    }

    /// Records that the format shows a wait for a class's initialiser.
    pub fn names_class_waits(&mut self) {
        self.graph
            .iter_mut()
            .for_each(|it| it.names_class_waits = true);
    }

    /// Records that the JVM says that it has found a deadlock.
    pub fn reports_deadlock(&mut self) {
        self.graph
            .iter_mut()
            .for_each(|it| it.reports_deadlock = true);
    }

    /// Takes one of the things that an export says that it lacks.
    pub fn omits(&mut self, what: &str) {
        self.omits_unmounted |= what == UNMOUNTED;
        if what != UNMOUNTED {
            self.warnings
                .gap(format!("when this dump was exported, {what}"));
        }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Records that the dump tells this.
    pub fn tells(&mut self, fact: Fact) {
        if !self.facts.contains(&fact) {
            self.facts.push(fact);
        }
    }

    /// The frame with this text. A dump can be gigabytes of repeated frames, so each is parsed once.
    pub fn frame(&mut self, text: &str, parse: fn(&str) -> Option<Element>) -> Option<FrameId> {
        if let Some(&id) = self.frames.get(text) {
            return Some(id);
        }
        let element = parse(text)?;
        let method = self.stacks.intern_method(element.method);
        if self.version.is_none() {
            let version = element.origin.strip_prefix("java.base@");
            self.version = version.map(|it| it.trim_end_matches('/').into());
        }
        self.origins.insert(method, element.origin.into());
        let id = self.stacks.intern_frame(Frame {
            method,
            line: element.line,
            kind: element.kind,
            hidden: element.hidden,
            approximate: false,
        });
        self.frames.insert(text.into(), id);
        Some(id)
    }

    /// The same frame, marked as one whose line may be a little off.
    pub fn approximate(&self, frame: FrameId) -> FrameId {
        self.stacks.intern_frame(Frame {
            approximate: true,
            ..self.stacks.frame(frame)
        })
    }

    /// Whether a stack ends in a frame in which threads start.
    pub fn reaches_bottom(&self, frames: &[FrameId]) -> bool {
        frames.last().is_some_and(|&frame| {
            let method = self.stacks.method_of(frame);
            &*method.name == "main" || &*method.name == "run" && method.class.ends_with("Thread")
        })
    }

    /// The Java release, where the dump tells it.
    pub fn release(&self) -> Option<u32> {
        self.version.as_deref().and_then(release_of)
    }

    pub fn lock(&mut self, class: &str, key: Key) -> Lock {
        if !self.classes.contains_key(class) {
            self.classes.insert(class.into(), Arc::new(class.into()));
        }
        Lock {
            class: self.classes[class].clone(),
            key,
        }
    }

    /// The lock that `java.lang.Object@1b6d3586` names.
    pub fn named_lock(&mut self, identity: &str) -> Option<Lock> {
        let (class, hash) = identity.rsplit_once('@')?;
        Some(self.lock(class, Key::Hash(u32::from_str_radix(hash, 16).ok()?)))
    }

    pub fn add(&mut self, mut parsed: ParsedThread) {
        if self.threads.len() == MOST_THREADS {
            self.left_out += 1;
            return;
        }
        if parsed.frames.len() == TRACE_DEPTH && !parsed.is_uncut {
            (parsed.error).get_or_insert_with(|| {
                "the dump stops at 1,024 frames, the JVM's usual limit".into()
            });
        }
        self.has_frames |= !parsed.frames.is_empty();
        self.settle_wait(&mut parsed);
        if parsed.state.is_some() {
            self.tells(Fact::States);
        }
        self.guessed_kinds |= parsed.is_virtual.is_none();
        let is_virtual = (parsed.is_virtual).unwrap_or_else(|| self.looks_virtual(&parsed));
        let peer = |id| Peer {
            id: Some(id),
            name: Name::default(),
            object: None,
        };
        let on_os = OnOs {
            os_tid: parsed.os_tid,
            carrier: parsed.carrier.map(peer),
            carries: parsed.carries.map(peer),
            ..OnOs::default()
        };
        let is_on_os = parsed.os_tid.is_some() || parsed.carrier.or(parsed.carries).is_some();
        let end = parsed.error.clone().map_or(End::Bottom, End::Broken);
        let thread = Thread {
            id: parsed.id,
            name: parsed.name.clone(),
            is_virtual,
            state: parsed.state,
            is_daemon: parsed.is_daemon.or(is_virtual.then_some(true)),
            stack: Some(self.stacks.intern(&parsed.frames, end)),
            on_os: is_on_os.then(|| Box::new(on_os)),
            ..Thread::default()
        };
        if let Some(graph) = &mut self.graph {
            graph.add(&parsed, &self.stacks);
        }
        if let Some(column) = &mut self.awaited {
            let is_queued = is_virtual && !is_on_os && parsed.state == Some(State::Runnable);
            let carriers = || {
                (
                    Lock {
                        class: Arc::default(),
                        key: Key::Unnamed,
                    },
                    ResourceKind::Carriers,
                )
            };
            if let Some((lock, kind)) = lock_graph::awaited(&parsed).or(is_queued.then(carriers)) {
                let class = self
                    .class_names
                    .entry(lock.class)
                    .or_insert_with_key(|it| it.as_str().into())
                    .clone();
                column.set(
                    self.threads.len(),
                    Awaited {
                        kind,
                        key: lock.key,
                        class,
                        facts: None,
                    },
                );
            }
        }
        if let Some(locks) = &mut self.locks {
            locks.push(thread_locks(&parsed));
        }
        if let Some(containers) = &mut self.container_of {
            containers.push(parsed.container);
        }
        self.threads.push(thread);
    }

    /// The formats use the same words for different waits, so the frames decide what kind of wait it is.
    fn settle_wait(&mut self, parsed: &mut ParsedThread) {
        let top = parsed.frames.iter().take(4);
        let top = Vec::from_iter(top.map(|&frame| self.stacks.method_of(frame)));
        if top.first().is_some_and(|it| it.name.starts_with("park")) {
            parsed.park_blocker = parsed.park_blocker.take().or(parsed.awaited.take());
        }
        let is_in = |class, name| {
            top.first()
                .is_some_and(|it| &*it.class == class && it.name.starts_with(name))
        };
        if is_in("java.lang.Object", "wait") && parsed.awaited.is_none() {
            // `wait` is called on a monitor that the frames list as held.
            let mut held = parsed.monitors.iter().filter_map(|(_, lock)| lock.as_ref());
            let first = held.next();
            let is_only = parsed.error.is_none() && held.all(|lock| Some(lock) == first);
            parsed.awaited = first.filter(|_| is_only).cloned();
            parsed.awaits_unnamed = !is_only;
        }
        // JMX says that a carrier waits for its virtual thread, as if for a lock.
        if is_in("jdk.internal.vm.Continuation", "run")
            && parsed
                .awaited
                .take_if(|it| it.class.ends_with(".VirtualThread"))
                .is_some()
            && let Some(ThreadRef::Id(id)) = parsed.owner.take()
        {
            parsed.carries = Some(id);
        }
        if parsed.may_be_timed && parsed.state == Some(State::Waiting) {
            let is_timed =
                |name: &str| name.starts_with("sleep") || matches!(name, "parkNanos" | "parkUntil");
            if top.iter().any(|method| is_timed(&method.name)) {
                parsed.state = Some(State::TimedWaiting);
            }
            self.guessed_states |= parsed.awaited.is_some();
        }
    }

    /// A virtual thread starts in `VirtualThread.run`. Where that is cut off, only one that parks or yields can be told.
    fn looks_virtual(&self, parsed: &ParsedThread) -> bool {
        let is_own = |frame: &FrameId, names: &[&str]| {
            let method = self.stacks.method_of(*frame);
            matches!(
                &*method.class,
                "java.lang.VirtualThread" | "java.lang.ThreadBuilders$BoundVirtualThread"
            ) && names.iter().any(|name| method.name.starts_with(name))
        };
        match parsed.frames.last() {
            None => parsed.name.is_empty(),
            Some(_) if parsed.error.is_some() => {
                (parsed.frames.iter()).any(|frame| is_own(frame, &["park", "sleep", "tryYield"]))
            }
            Some(bottom) => is_own(bottom, &["run"]),
        }
    }

    /// The snapshot, or the end of a sentence that says why the file gives none.
    pub fn finish(mut self) -> Result<Snapshot, String> {
        if self.threads.is_empty() && self.is_cut {
            return Err("is cut short before its first thread".into());
        }
        if self.omits_unmounted {
            self.facts.retain(|&it| it != Fact::VirtualThreads);
        }
        self.report();
        link_carriers(&mut self.threads);
        let threads = Rc::new(self.threads);
        let source = Source {
            kind: SourceKind::Dump { facts: self.facts },
            release: self.version.as_deref().and_then(release_of),
            version: self.version,
            pid: self.pid,
            time: self.time.map(Time::Text),
        };
        if self.containers.is_empty() {
            self.containers.push(Container::root());
        }
        let mut snapshot = Snapshot::new(source, self.stacks, threads);
        snapshot.warnings = self.warnings;
        snapshot.locks = self.locks;
        snapshot.awaited = self.awaited.unwrap_or_default();
        snapshot.origins = self.origins;
        snapshot.containers = self.container_of.map(|of_thread| Containers {
            all: self.containers,
            of_thread,
        });
        let graph = self.graph.filter(|_| snapshot.source.tells(Fact::Locks));
        snapshot.waits = graph.map(|graph| graph.finish(&snapshot));
        Ok(snapshot)
    }

    /// Says what the dump lacks.
    fn report(&self) {
        let lacked = [
            Fact::States,
            Fact::Locks,
            Fact::VirtualThreads,
            Fact::Carriers,
        ];
        // Before Java 19 there are no virtual threads to miss.
        let is_old = self.release().is_some_and(|it| it < 19);
        let lacked = lacked[..if is_old { 2 } else { 4 }]
            .iter()
            .filter(|fact| !self.facts.contains(fact));
        let mut note = format!(
            "this thread dump has no {}addresses of threads, stack sizes or pinning",
            String::from_iter(lacked.map(|fact| format!("{}, ", fact.noun())))
        );
        if !self.facts.contains(&Fact::OneInstant) {
            note += ", and takes each thread at a different instant";
        }
        if self.guessed_kinds {
            note += "; threads count as virtual by their frames";
        }
        if self.guessed_states {
            note += "; a thread in Object.wait counts as WAITING, with or without a time limit";
        }
        self.warnings.note(note);
        if self.is_cut {
            self.warnings.gap(format!(
                "the dump is cut short after {}. That happens when a disk is full or a copy is interrupted; --core \
                 and --pid read the JVM itself",
                Plural(self.threads.len(), "thread")
            ));
        }
        // Every JVM has threads with frames, and more than a few threads.
        if !self.has_frames && self.threads.iter().filter(|it| !it.is_virtual).count() > 2 {
            self.warnings.gap(
                "no thread has a frame, so the dump's stacks are in a form that jweft doesn't know",
            );
        }
        if self.left_out > 0 {
            self.warnings.gap(format!(
                "the dump has {} beyond the limit of {}",
                Plural(self.left_out, "thread"),
                Count(MOST_THREADS as u64)
            ));
        }
    }
}

fn thread_locks(parsed: &ParsedThread) -> ThreadLocks {
    let awaited = parsed.awaited.as_ref().map(Lock::identity);
    let is_blocked = parsed.state == Some(State::Blocked);
    let owned = parsed.monitors.iter();
    let rest = RareLocks {
        park_blocker_owner: match parsed.owner {
            Some(ThreadRef::Id(id)) if parsed.park_blocker.is_some() => Some(id),
            _ => None,
        },
        blocked_on: awaited.clone().filter(|_| is_blocked),
        waiting_on: awaited.filter(|_| !is_blocked),
        owned: Vec::from_iter(owned.map(|(at, lock)| (*at, lock.as_ref().map(Lock::identity)))),
    };
    ThreadLocks {
        park_blocker: parsed.park_blocker.as_ref().map(Lock::identity),
        rest: rest.boxed(),
    }
}

/// The Java release in a version such as `21.0.2+13` or `1.8.0_472`.
fn release_of(version: &str) -> Option<u32> {
    let version = version.strip_prefix("1.").unwrap_or(version);
    version
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// Completes both halves of each mounted pair, of which a dump names only one.
fn link_carriers(threads: &mut [Thread]) {
    let platform = (threads.iter().enumerate()).filter(|(_, thread)| !thread.is_virtual);
    let platform =
        FxHashMap::from_iter(platform.filter_map(|(index, thread)| Some((thread.id?, index))));
    for mounted in 0..threads.len() {
        let carrier = threads[mounted]
            .carrier()
            .and_then(|it| platform.get(&it.id?));
        let Some(&carrier) = carrier else { continue };
        let [as_carrier, as_mounted] = [carrier, mounted].map(|at| Peer {
            id: threads[at].id,
            name: threads[at].name.clone(),
            object: None,
        });
        threads[mounted].on_os.get_or_insert_default().carrier = Some(as_carrier);
        threads[carrier].on_os.get_or_insert_default().carries = Some(as_mounted);
    }
}
