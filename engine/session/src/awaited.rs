//! What one thread waits for. The wait-for graph, `cstack` and the exported thread dumps all ask here.

use std::cell::RefCell;
use std::rc::Rc;

use jweft_classlib::{ObjectRef, Objects, Synchronizer};
use jweft_model::{
    Class, Error, Object, Owner, Result, State, Thread, Vm, VmState, Wait as VmWait, memo,
};
use jweft_recognisers::{Recogniser, Waiter};
use jweft_snapshot::ResourceKind;
use rustc_hash::FxHashMap;

/// How a thread is blocked, as the VM and its `Thread` object record it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Blocked {
    InVm(VmWait),
    /// Parked on this object.
    Parked(Object),
    /// Asleep, or parked on nothing. Only its stack tells why.
    Bare,
}

/// The resource that a blocked thread waits for.
#[derive(Clone, Copy)]
pub(crate) struct Awaited<'a> {
    pub kind: ResourceKind,
    pub object: ObjectRef<'a>,
    pub keeper: Keeper,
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
    recognisers: RefCell<Vec<Option<Option<&'static dyn Recogniser>>>>,
}

impl<'a> WaitReader<'a> {
    pub fn new(vm: &'a dyn Vm, objects: Objects<'a>) -> Self {
        Self {
            vm,
            objects,
            blockers: RefCell::default(),
            recognisers: RefCell::default(),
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
        let object = thread.object.filter(|_| !thread.lacks_park_blocker);
        object.map_or(Ok(None), |object| library.park_blocker(heap, object))
    }

    /// What a blocked thread waits for. With a stack, the thread gets the help of a recogniser.
    pub fn awaited(&self, thread: &Thread, blocked: Blocked) -> Result<Option<Awaited<'a>>> {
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
            Blocked::Parked(blocker) => match self.recognise(thread, Some(blocker))? {
                Some(found) => found,
                None => (blocker, self.kind_of_blocker(blocker)?),
            },
            Blocked::Bare => match self.recognise(thread, None)? {
                Some(found) => found,
                None => return Ok(None),
            },
        };
        Ok(Some(Awaited {
            kind,
            object: self.objects.at(object),
            keeper,
        }))
    }

    fn recognise(
        &self,
        thread: &Thread,
        blocker: Option<Object>,
    ) -> Result<Option<(Object, (ResourceKind, Keeper))>> {
        let chosen = thread.stack.and_then(|stack| {
            let choose = || jweft_recognisers::choose(self.vm.stacks(), stack);
            *memo(&mut self.recognisers.borrow_mut(), stack.index(), choose)
        });
        let Some(recogniser) = chosen else {
            return Ok(None);
        };
        let found = recogniser.wait(&self.waiter(thread, blocker))?;
        Ok(found.map(|(kind, object)| (object.object(), (kind, Keeper::Recogniser(recogniser)))))
    }

    pub fn waiter<'t>(&'t self, thread: &'t Thread, blocker: Option<Object>) -> Waiter<'t> {
        Waiter {
            vm: self.vm,
            objects: self.objects,
            thread,
            blocker: blocker.map(|blocker| self.objects.at(blocker)),
        }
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

    /// The class by which a resource is described: for class initialisation, the one that is initialised.
    pub fn class_name(&self, awaited: Awaited) -> Result<Rc<str>> {
        match awaited.keeper {
            Keeper::ClassInit(class, _) => Ok(self.objects.heap.class(class)?.name.clone()),
            _ => awaited.object.class_name(),
        }
    }

    /// The one thread that a resource names as its owner.
    pub fn owner(&self, awaited: Awaited) -> Result<Owner> {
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
