//! What one thread waits for. The wait-for graph, `cstack` and the exported thread dumps all ask here.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use jweft_classlib::{ObjectRef, Objects, Synchronizer};
use jweft_model::text::Count;
use jweft_model::{
    Class, Error, Frame, Kind, Object, Owner, Result, StackId, State, Thread, Vm, VmState,
    Wait as VmWait, frames, memo,
};
use jweft_recognisers::{Found, Recogniser, Waiter};
use jweft_snapshot::{Awaited, Facts, Key, KnownWait, ResourceKind};
use rustc_hash::FxHashMap;

/// The threads whose slots are read to tell what they wait for.
const MOST_WALKS: usize = 20_000;

/// How a thread is blocked, as the VM and its `Thread` object record it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Blocked {
    InVm(VmWait),
    /// Parked on this object.
    Parked(Object),
    /// Asleep, or parked on nothing. Only its stack tells why.
    Bare,
    /// Runnable, but in a native method of the JDK's that may block, or between two naps of a wait that spins.
    InNative,
}

/// What the last thread of each stack was found to wait for, as a number of the caller's. Crowds wait for one thing.
#[derive(Default)]
pub(crate) struct LastWaits(FxHashMap<Option<StackId>, (Blocked, usize)>);

impl LastWaits {
    pub fn get(&self, thread: &Thread, blocked: Blocked) -> Option<usize> {
        let &(last, found) = self.0.get(&thread.stack)?;
        (last == blocked).then_some(found)
    }

    /// Keeps what was found, if it holds for the others that are blocked alike.
    pub fn keep(&mut self, reader: &WaitReader, thread: &Thread, blocked: Blocked, found: usize) {
        if reader.is_told_by(thread.stack, blocked) {
            self.0.insert(thread.stack, (blocked, found));
        }
    }
}

/// What a blocked thread waits for.
#[derive(Clone)]
pub(crate) enum Wanted<'a> {
    /// A resource in the heap.
    Object(Subject<'a>),
    /// Something outside the process.
    Outside(ResourceKind, Rc<Facts>),
    /// Work.
    Work,
    /// Nothing says what.
    Unknown,
}

/// A resource in the heap.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kind: ResourceKind,
    pub object: ObjectRef<'a>,
    pub keeper: Keeper,
    pub action: Option<jweft_snapshot::Action>,
}

/// What is learnt once of each stack.
struct StackPlan {
    /// Each with the index of the frame that it knows.
    recognisers: Vec<(&'static dyn Recogniser, usize)>,
    /// Whether a thread that Java calls runnable is blocked with this stack.
    blocks_in_native: bool,
}

/// Who keeps the record of a resource's holders.
#[derive(Clone, Copy)]
pub(crate) enum Keeper {
    /// The VM, for the object's monitor.
    Monitor,
    /// The VM, which has named the thread that initialises this class.
    ClassInit(Class, Owner),
    /// The object, which is a queued synchronizer.
    Synchronizer,
    Recogniser(&'static dyn Recogniser),
    Nobody,
}

/// Reads waits, and remembers what it has learnt of classes and stacks.
pub(crate) struct WaitReader<'a> {
    pub vm: &'a dyn Vm,
    pub objects: Objects<'a>,
    blockers: RefCell<FxHashMap<Class, (ResourceKind, Keeper)>>,
    plans: RefCell<Vec<Option<Rc<StackPlan>>>>,
    /// What a walk has found for a stack and a blocker.
    walked: RefCell<FxHashMap<(StackId, Object), Wanted<'a>>>,
    walks: Cell<usize>,
}

impl<'a> WaitReader<'a> {
    pub fn new(vm: &'a dyn Vm, objects: Objects<'a>) -> Self {
        Self {
            vm,
            objects,
            blockers: RefCell::default(),
            plans: RefCell::default(),
            walked: RefCell::default(),
            walks: Cell::default(),
        }
    }

    /// `None` for a thread that isn't blocked. It needs no stack.
    pub fn blocked(&self, thread: &Thread) -> Result<Option<Blocked>> {
        if let Some(wait) = self.vm.wait(thread)? {
            return Ok(Some(Blocked::InVm(wait)));
        }
        // JDK 21 takes the scheduler's and the timer's locks in the carrier's name. The mounted thread shows that wait
        // in its state, though it is still running, and may have a blocker left over from a park of its own.
        let is_carriers =
            thread.continuation.is_some() && thread.vm_state == Some(VmState::Running);
        if !matches!(thread.state, Some(State::Waiting | State::TimedWaiting)) || is_carriers {
            return Ok(None);
        }
        Ok(Some(
            self.park_blocker(thread)?
                .map_or(Blocked::Bare, Blocked::Parked),
        ))
    }

    /// `LockSupport.getBlocker`, whether or not the thread is parked.
    pub fn park_blocker(&self, thread: &Thread) -> Result<Option<Object>> {
        let Objects { library, heap } = self.objects;
        let object = thread.object.filter(|_| !thread.knows_park_blocker);
        object.map_or(Ok(thread.park_blocker), |object| {
            library.park_blocker(heap, object)
        })
    }

    /// [`WaitReader::blocked`], or else whether the thread's stack shows it in a call that blocks.
    pub fn blocked_or_in_native(&self, thread: &Thread) -> Result<Option<Blocked>> {
        let in_native = || {
            let stack = thread
                .stack
                .filter(|_| thread.on_os.is_some() && thread.state == Some(State::Runnable))?;
            self.plan(stack)
                .blocks_in_native
                .then_some(Blocked::InNative)
        };
        Ok(self.blocked(thread)?.or_else(in_native))
    }

    fn plan(&self, stack: StackId) -> Rc<StackPlan> {
        let stacks = self.vm.stacks();
        let make = || {
            // An idle worker needs no recogniser, and most threads that wait are such.
            let is_idle = KnownWait::of_waiting(stacks, stack).is_some_and(KnownWait::is_idle);
            let recognisers = if is_idle {
                Vec::new()
            } else {
                jweft_recognisers::choose(stacks, stack)
            };
            let top = frames::shown(stacks, stack, false)
                .next()
                .map(|it| stacks.frame(it));
            let is_input_output = matches!(
                KnownWait::of_running(stacks, stack),
                Some(KnownWait::InputOutput(_))
            );
            let blocks_in_native = top.is_some_and(|top| top.line == Frame::NATIVE_LINE)
                && is_input_output
                && recognisers.iter().any(|it| it.0.blocks_in_native());
            let is_napping = |&(recogniser, depth): &(&dyn Recogniser, usize)| {
                let callee = stacks.frames(stack).take(depth).last();
                recogniser.spins()
                    && callee.is_some_and(|it| stacks.method_of(it).name.starts_with("park"))
            };
            Rc::new(StackPlan {
                blocks_in_native: blocks_in_native || recognisers.iter().any(is_napping),
                recognisers,
            })
        };
        memo(&mut self.plans.borrow_mut(), stack.index(), make).clone()
    }

    /// Whether all threads with this stack that are blocked in this way wait for one thing.
    fn is_told_by(&self, stack: Option<StackId>, blocked: Blocked) -> bool {
        matches!(blocked, Blocked::Parked(_))
            && stack.is_none_or(|stack| {
                self.plan(stack)
                    .recognisers
                    .iter()
                    .all(|it| it.0.blocker_tells())
            })
    }

    /// What a blocked thread waits for. With a stack, the thread gets the help of a recogniser.
    pub fn wanted(&self, thread: &Thread, blocked: Blocked) -> Result<Wanted<'a>> {
        let (object, (kind, keeper)) = match blocked {
            Blocked::InVm(VmWait::Enter(object)) => {
                (object, (ResourceKind::Monitor, Keeper::Monitor))
            }
            Blocked::InVm(VmWait::Notify(object)) => {
                (object, (ResourceKind::Notification, Keeper::Nobody))
            }
            Blocked::InVm(VmWait::ClassInit { class, initializer }) => {
                let missing =
                    || Error::corrupt("the class", class.address(), "it has no java.lang.Class");
                let mirror = self.objects.heap.mirror(class)?.ok_or_else(missing)?;
                (
                    mirror,
                    (
                        ResourceKind::ClassInit,
                        Keeper::ClassInit(class, initializer),
                    ),
                )
            }
            Blocked::Parked(blocker) => (blocker, self.kind_of_blocker(blocker)?),
            Blocked::Bare | Blocked::InNative => {
                return Ok(self
                    .recognise(thread, blocked, None)?
                    .unwrap_or(Wanted::Unknown));
            }
        };
        // Inside a queue or a socket, a thread may wait for its lock as for any other.
        let is_lock = kind.is_lock() && kind != ResourceKind::StampedLock;
        let recognised = (!is_lock).then(|| self.recognise(thread, blocked, Some(object)));
        let subject = Subject {
            kind,
            object: self.objects.at(object),
            keeper,
            action: None,
        };
        Ok(recognised
            .transpose()?
            .flatten()
            .unwrap_or(Wanted::Object(subject)))
    }

    fn recognise(
        &self,
        thread: &Thread,
        blocked: Blocked,
        blocker: Option<Object>,
    ) -> Result<Option<Wanted<'a>>> {
        let Some(stack) = thread.stack else {
            return Ok(None);
        };
        for &(recogniser, depth) in &self.plan(stack).recognisers {
            if blocked == Blocked::InNative && !recogniser.blocks_in_native() && !recogniser.spins()
            {
                continue;
            }
            let key = blocker
                .filter(|_| recogniser.blocker_tells())
                .map(|blocker| (stack, blocker));
            if let Some(known) = key.and_then(|key| self.walked.borrow().get(&key).cloned()) {
                return Ok(Some(known));
            }
            let mut waiter = Waiter::new(self.vm, self.objects, thread, depth, blocker);
            if self.walks.get() == MOST_WALKS {
                waiter.withhold_slots();
            }
            let found = recogniser.wait(&waiter)?;
            let has_walked = waiter.has_read_slots() && self.walks.get() < MOST_WALKS;
            self.walks.set(self.walks.get() + usize::from(has_walked));
            if has_walked && self.walks.get() == MOST_WALKS {
                self.objects.heap.warnings().note(format!(
                    "the sockets, queues and pools of only {} threads were read; the other waits are less exact",
                    Count(MOST_WALKS as u64)
                ));
            }
            let wanted = match found {
                None => continue,
                Some(Found::Work) => Wanted::Work,
                Some(Found::Outside(kind, facts)) => Wanted::Outside(kind, facts.into()),
                Some(Found::Object(kind, object, action)) => {
                    let (object, keeper) = (
                        self.objects.at(object.object()),
                        Keeper::Recogniser(recogniser),
                    );
                    Wanted::Object(Subject {
                        kind,
                        object,
                        keeper,
                        action,
                    })
                }
            };
            self.walked
                .borrow_mut()
                .extend(key.filter(|_| has_walked).map(|key| (key, wanted.clone())));
            return Ok(Some(wanted));
        }
        Ok(None)
    }

    /// What a park blocker's class alone makes it.
    pub fn kind_of_blocker(&self, blocker: Object) -> Result<(ResourceKind, Keeper)> {
        let class = self.objects.heap.class_of(blocker)?;
        if let Some(&known) = self.blockers.borrow().get(&class) {
            return Ok(known);
        }
        let ancestry = self.objects.heap.ancestry(class)?;
        let mut names = ancestry.iter().map(|(_, info)| &*info.name);
        let kind = (names.clone().map(ResourceKind::of_blocker))
            .find(|&kind| kind != ResourceKind::Park)
            .unwrap_or(ResourceKind::Park);
        let keeper = if names.any(|name| name == Synchronizer::CLASS) {
            Keeper::Synchronizer
        } else {
            Keeper::Nobody
        };
        self.blockers.borrow_mut().insert(class, (kind, keeper));
        Ok((kind, keeper))
    }

    /// A resource with its class and its facts. A fact that can't be read is left out, with a note.
    pub fn describe(&self, subject: Subject) -> Result<Awaited> {
        let (heap, object) = (self.objects.heap, subject.object);
        let mut class = object.class_name()?;
        let mut facts = Facts {
            action: subject.action,
            ..Facts::default()
        };
        let read = match subject.keeper {
            Keeper::ClassInit(initialised, _) => {
                heap.class(initialised).map(|it| class = it.name.clone())
            }
            Keeper::Recogniser(recogniser) => recogniser.facts(object, &mut facts),
            _ if &*class == "java.lang.Class" => {
                self.mirror_name(object).map(|name| facts.name = name)
            }
            _ => Ok(()),
        };
        self.forgive(&class, read)?;
        Ok(Awaited {
            kind: subject.kind,
            key: Key::Object(object.object()),
            class,
            facts: (facts != Facts::default()).then(|| facts.into()),
        })
    }

    /// Turns a failure to read an object of a class that jweft may know in another version into a note.
    pub fn forgive<T>(&self, class: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !error.is_cancelled() => {
                self.objects
                    .heap
                    .warnings()
                    .note(format!("some facts of a {class} are missing: {error}"));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn mirror_name(&self, mirror: ObjectRef) -> Result<Option<String>> {
        let class = self.objects.heap.mirrored(mirror.object())?;
        let name = class
            .map(|class| self.objects.heap.class(class))
            .transpose()?
            .map(|it| it.name.clone());
        Ok(name.map(|name| {
            format!(
                "class {}",
                if name.starts_with('[') {
                    Kind::spell(&name)
                } else {
                    name.to_string()
                }
            )
        }))
    }

    /// The one thread that a resource names as its owner.
    pub fn owner(&self, awaited: Subject) -> Result<Owner> {
        let Objects { library, heap } = self.objects;
        Ok(match awaited.keeper {
            Keeper::Monitor => self.vm.monitor(awaited.object.object())?.owner,
            Keeper::ClassInit(_, initializer) => initializer,
            Keeper::Synchronizer => match Synchronizer(awaited.object).owner()? {
                Some(owner) => Owner::Thread(library.thread_id(heap, owner)?),
                None => Owner::Nobody,
            },
            Keeper::Recogniser(_) | Keeper::Nobody => Owner::Nobody,
        })
    }
}
