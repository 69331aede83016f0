//! One JVM at one stop, and what has been read from it so far.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use jweft_classlib::{Library, Objects, cached};
use jweft_model::{Error, Object, OsStack, Peer, Reach, Result, Stacks, Thread, Vm, Warnings};
use jweft_target::Process;

use crate::cut_core::{self, LostVm};
use crate::expression::ClassIndex;
use crate::heap::ObjectIndex;
use crate::jni::LocalReferences;
use crate::mixed_stack::MixedStacks;
use crate::request_context::StaticNames;

/// What holds for a process's whole life. Whoever opens one stop after another keeps it, so that it is read once.
#[derive(Default)]
pub struct Layouts {
    hotspot: jweft_hotspot::Layouts,
    openj9: jweft_openj9::Layouts,
}

/// One JVM at one stop. A debugger keeps it between commands, and drops it when the target runs or changes.
pub struct Session {
    process: Rc<Process>,
    vm: Box<dyn Vm>,
    library: Rc<Library>,
    mixed_stacks: Rc<MixedStacks>,
    class_index: ClassIndex,
    local_references: LocalReferences,
    os_stacks: OnceCell<Vec<OsStack>>,
    pub(crate) static_names: OnceCell<Rc<StaticNames>>,
    /// With the warnings that its scan gave.
    pub(crate) object_index: OnceCell<(Rc<ObjectIndex>, Warnings)>,
    /// What opening the VM found. It holds for every command.
    standing: Warnings,
    loss: Option<String>,
    pub(crate) listing: RefCell<Option<Listing>>,
    /// The counters of the helpers that have read for it.
    helped: RefCell<Vec<(&'static str, u64)>>,
}

/// The threads that were found at this stop, and the warnings that finding them gave.
pub(crate) struct Listing {
    pub reach: Reach,
    pub threads: Rc<Vec<Thread>>,
    pub warnings: Warnings,
}

impl Session {
    /// Finds the JVM in a process. If a cut has taken it from a core, the session has the OS threads alone, and
    /// [`Session::loss`] says so.
    pub fn open(process: Rc<Process>, layouts: &Layouts) -> Result<Self> {
        Self::find_vm(process.clone(), layouts, &Rc::default()).or_else(|error| {
            match cut_core::diagnose(&process, &error) {
                None => Err(error),
                Some(loss) if process.threads().is_empty() => Err(Error::not_found(loss)),
                Some(loss) => Ok(Self {
                    loss: Some(loss),
                    ..Self::over(process.clone(), Box::new(LostVm::new(process)))
                }),
            }
        })
    }

    /// Why nothing of the JVM can be read, if that is so.
    pub fn loss(&self) -> Option<&str> {
        self.loss.as_deref()
    }

    /// Sessions on one HotSpot that are given the same `stacks` agree on their ids.
    pub(crate) fn find_vm(
        process: Rc<Process>,
        layouts: &Layouts,
        stacks: &Rc<Stacks>,
    ) -> Result<Self> {
        if let Some(vm) = jweft_hotspot::open(process.clone(), &layouts.hotspot, stacks)? {
            return Ok(Self::over(process, vm));
        }
        if let Some(vm) = jweft_openj9::open(process.clone(), &layouts.openj9)? {
            return Ok(Self::over(process, vm));
        }
        Err(Error::not_found(
            "no HotSpot or OpenJ9 JVM is running in this target. Choose a Java process, or its core, once the JVM has started",
        ))
    }

    fn over(process: Rc<Process>, vm: Box<dyn Vm>) -> Self {
        let standing = vm.heap().warnings().take();
        Self {
            library: Rc::default(),
            mixed_stacks: MixedStacks::new(process.clone()).into(),
            class_index: ClassIndex::default(),
            local_references: LocalReferences::default(),
            os_stacks: OnceCell::new(),
            static_names: OnceCell::new(),
            object_index: OnceCell::new(),
            process,
            vm,
            standing,
            loss: None,
            listing: RefCell::default(),
            helped: RefCell::default(),
        }
    }

    /// See [`Vm::at_next_stop`].
    pub(crate) fn at_next_stop(&self) -> Option<Self> {
        Some(Self {
            library: self.library.clone(),
            mixed_stacks: self.mixed_stacks.clone(),
            standing: self.standing.clone(),
            ..Self::over(self.process.clone(), self.vm.at_next_stop()?)
        })
    }

    /// The process that holds the JVM.
    pub fn process(&self) -> &Rc<Process> {
        &self.process
    }

    /// The JVM.
    pub fn vm(&self) -> &dyn Vm {
        &*self.vm
    }

    /// The JVM's objects, to be read by field name.
    pub fn objects(&self) -> Objects<'_> {
        Objects {
            library: &self.library,
            heap: self.vm.heap(),
        }
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library
    }

    pub(crate) fn mixed_stacks(&self) -> &MixedStacks {
        &self.mixed_stacks
    }

    pub(crate) fn class_index(&self) -> &ClassIndex {
        &self.class_index
    }

    pub(crate) fn local_references(&self) -> &LocalReferences {
        &self.local_references
    }

    pub(crate) fn os_stacks(&self) -> Result<&[OsStack]> {
        cached(&self.os_stacks, || self.vm.os_stacks()).map(Vec::as_slice)
    }

    /// Where to report what an answer lacks.
    pub fn warnings(&self) -> &Warnings {
        self.vm.heap().warnings()
    }

    /// The warnings since the last call, after those that hold for the whole stop.
    pub fn take_warnings(&self) -> Warnings {
        let all = Warnings::default();
        self.process
            .warnings()
            .into_iter()
            .for_each(|it| all.note(it));
        all.absorb(&self.standing);
        all.absorb(&self.warnings().take());
        all
    }

    /// Figures of the caches and the back end since the stop, those of helpers included.
    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        let memory = self.process.memory().stats();
        let mut counters = vec![
            ("bytes read", memory.bytes_read),
            ("reads", memory.reads),
            ("block cache lookups", memory.lookups),
            ("block cache misses", memory.misses),
            ("block cache collisions", memory.collisions),
        ];
        counters.extend(self.vm.counters());
        for &(name, count) in self.helped.borrow().iter() {
            match counters.iter_mut().find(|counter| counter.0 == name) {
                Some(counter) => counter.1 += count,
                None => counters.push((name, count)),
            }
        }
        counters
    }

    pub(crate) fn add_counters(&self, of_helper: Vec<(&'static str, u64)>) {
        self.helped.borrow_mut().extend(of_helper);
    }

    /// Gives a thread its stack, unless it has one.
    pub fn trace(&self, thread: &mut Thread) -> Result<()> {
        if thread.stack.is_none() {
            self.vm.trace(thread);
            // A walk that Ctrl-C cut short must not be remembered as a broken stack.
            self.process
                .memory()
                .check_not_interrupted()
                .inspect_err(|_| thread.stack = None)?;
        }
        Ok(())
    }

    /// The other half of a mounted pair, without its stack.
    pub fn peer(&self, peer: &Peer) -> Result<Thread> {
        self.vm
            .thread_at(peer.object.map(Object::address).unwrap_or_default())
    }

    /// The number by which the target's debugger knows the OS thread that the VM knows as `os_tid`.
    pub fn outer_tid(&self, os_tid: u32) -> Option<u32> {
        let process = &self.process;
        let stack = || {
            self.os_stacks()
                .ok()?
                .iter()
                .find(|it| it.os_tid == os_tid)?
                .range
                .clone()
        };
        let thread = process
            .thread(os_tid)
            .or_else(|| process.thread_on(os_tid, stack()?))?;
        Some(process.outer_tid(thread.tid))
    }

    /// The thread that an OS thread runs, without its stack: the virtual one if one is mounted.
    pub fn thread_on(&self, os_tid: u32) -> Result<Option<Thread>> {
        let platform = self.platform_thread_on(os_tid)?;
        match platform.as_ref().and_then(Thread::carries) {
            Some(mounted) => self.peer(mounted).map(Some),
            None => Ok(platform),
        }
    }

    pub(crate) fn platform_thread_on(&self, os_tid: u32) -> Result<Option<Thread>> {
        // A container's core may number its threads otherwise than the VM does, and then the stack decides.
        let is_on = |stack: &&OsStack| {
            let thread = stack
                .range
                .clone()
                .and_then(|range| self.process.thread_on(stack.os_tid, range));
            thread.is_some_and(|thread| thread.tid == os_tid)
        };
        let platform = self.vm.platform_threads()?;
        let find = |tid| platform.iter().find(|thread| thread.os_tid() == Some(tid));
        let found = match find(os_tid) {
            None => self
                .os_stacks()?
                .iter()
                .find(is_on)
                .and_then(|stack| find(stack.os_tid)),
            found => found,
        };
        Ok(found.cloned())
    }
}
