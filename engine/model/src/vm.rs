//! The seam between the commands and the back ends.

use std::ops::Range;
use std::rc::Rc;

use jweft_target::{Address, Registers};

use crate::{
    Annotation, Class, Code, Detail, Error, FrameId, FullHeap, Heap, Method, Monitor, Object,
    OsStack, Pointers, Result, Settings, StackId, StackPool, Stacks, Stall, Thread, Wait, Walk,
};

/// Which JVM this is.
#[derive(Clone, Debug)]
pub struct Description {
    /// As in "HotSpot".
    pub name: &'static str,
    /// The runtime's version string, as in "21.0.10+7".
    pub version: String,
    /// The Java release, as in 21.
    pub release: Option<u32>,
    /// As in "G1".
    pub collector: Option<&'static str>,
    /// Whether virtual threads' stacks are objects in the Java heap rather than native memory.
    pub stacks_in_heap: bool,
}

/// How hard to look for virtual threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// All that have started and not ended. Others come too where that costs little; else a note says so.
    Alive,
    /// Every one in the heap, whatever it costs.
    Heap,
}

/// The virtual threads of a JVM, not yet read.
#[derive(Debug, Default)]
pub struct Found {
    /// In the order of their addresses.
    pub objects: Vec<Object>,
    /// Those of which only a damaged continuation is known, each with its `error`.
    pub unreadable: Vec<Thread>,
}

/// One OS frame of generated code, stepped over.
#[derive(Clone, Debug)]
pub struct Step {
    /// The VM's name for the code, as in "Interpreter". For frames that no activation lies in.
    pub name: Rc<str>,
    /// The caller's registers, as far as they are known. Its pc is a return address.
    pub caller: Registers,
}

/// One JVM at one stop.
///
/// Each back end has `open(Rc<Process>, &Layouts) -> Result<Option<Box<dyn Vm>>>`, where `None` means another JVM or none.
pub trait Vm {
    /// Which JVM this is.
    fn description(&self) -> &Description;

    /// Its objects and classes, and its warnings.
    fn heap(&self) -> &dyn Heap;

    /// Where its methods, frames and stacks are interned.
    fn stacks(&self) -> &Rc<Stacks>;

    /// What its code, structures and JNI handles stand for.
    fn pointers(&self) -> Result<&dyn Pointers> {
        Err(Error::unsupported("the JVM's structures can't be read"))
    }

    /// The frames that the VM noted when an exception was made: all, or at least the innermost `most`.
    fn thrown_at(&self, _throwable: Object, _most: usize) -> Result<Vec<FrameId>> {
        Ok(Vec::new())
    }

    /// Whether it was stopped in a collection that leaves its objects unreadable until it ends.
    fn is_compacting(&self) -> bool {
        false
    }

    /// Whether its collector leaves dead objects in place whose references lead to memory that others have taken since.
    fn leaves_dangling_references(&self) -> bool {
        false
    }

    /// The platform threads, carriers included, without stacks.
    fn platform_threads(&self) -> Result<Vec<Thread>>;

    /// Finds each virtual thread once. Ended ones may come too.
    fn find_virtual_threads(&self, reach: Reach) -> Result<Found>;

    /// Visits one thread, without its stack, for each of some [`Found::objects`]. An unreadable one has its `error`
    /// set. `visit` may call back into the VM, and its error ends the visit.
    fn read_virtual_threads(
        &self,
        objects: &[Object],
        visit: &mut dyn FnMut(Thread) -> Result<()>,
    ) -> Result<()>;

    /// Every [bare continuation](Thread::is_bare_continuation) in the heap, without its stack.
    fn bare_continuations(&self) -> Result<Vec<Thread>>;

    /// A number that changes whenever objects may have moved, or code or classes have gone. It is read anew from a
    /// target that runs. `None` while objects move, or if this `Vm` was opened under another number.
    fn heap_epoch(&self) -> Result<Option<u64>> {
        let name = self.description().name;
        Err(Error::unsupported(format!(
            "jweft can't tell when {name} moves objects"
        )))
    }

    /// A hash of where an unmounted thread's frames lie and what they hold. It seldom stays the same if the thread runs.
    fn frames_digest(&self, _thread: &Thread) -> Result<u64> {
        Err(Error::unsupported("this VM's frames have no digest"))
    }

    /// The same VM after its process has been stopped anew, in the same [epoch](Vm::heap_epoch). It keeps what it knows
    /// of classes and code.
    fn at_next_stop(&self) -> Option<Box<dyn Vm>> {
        None
    }

    /// Whether even the virtual threads that are alive can be found only by a scan of the heap.
    fn must_scan(&self) -> Result<bool> {
        Ok(false)
    }

    /// The thread that `address` stands for: a `Thread`, a `Continuation`, or the VM's structure for either.
    fn thread_at(&self, address: Address) -> Result<Thread>;

    /// Walks a thread's stack, and sets its `stack`, `stack_bytes` and pin. A failure is recorded in the stack's end.
    /// A mounted virtual thread and its carrier part at the continuation's entry frame, which is in neither stack.
    fn trace(&self, thread: &mut Thread);

    /// Walks a thread's stack in detail.
    fn walk(&self, thread: &Thread, detail: Detail) -> Walk;

    /// [`Vm::walk`] with the slots of these activations alone, which costs far less in a deep stack.
    fn walk_slots(&self, thread: &Thread, _activations: Range<usize>) -> Walk {
        self.walk(thread, Detail::Slots)
    }

    /// The code of the methods that a class declares: all, or those of one name.
    fn code(&self, class: Class, name: Option<&str>) -> Result<Vec<Code>>;

    /// The annotation of a class whose descriptor is `wanted`.
    fn annotation(
        &self,
        _class: Class,
        _wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Annotation>> {
        let name = self.description().name;
        Err(Error::unsupported(format!(
            "jweft doesn't read annotations on {name}"
        )))
    }

    /// Has [`Stacks::inlined`] know the lines of a method that was interned by other means than a walk.
    fn map_source(&self, _method: &Method) {}

    /// What keeps threads standing still inside the VM, if it is known.
    fn stall(&self) -> Result<Option<Stall>> {
        Ok(None)
    }

    /// The heap's figures, if it is known to be full.
    fn full_heap(&self) -> Result<Option<FullHeap>> {
        Ok(None)
    }

    /// The objects that a running thread may hold although no slot of its frames says so.
    fn loose_references(&self, _thread: &Thread) -> Result<Vec<Object>> {
        Ok(Vec::new())
    }

    /// What the JNI local references of a running thread stand for. Some belong to none of its frames, such as those
    /// of the native code that started or attached it.
    fn local_references(&self, thread: &Thread) -> Result<Vec<Object>> {
        if thread.on_os.is_none() || thread.carries().is_some() {
            return Ok(Vec::new());
        }
        let slots = self.pointers()?.further_local_references(thread)?;
        Ok(Vec::from_iter(
            slots.into_iter().filter_map(|it| it.value.ok()?.object()),
        ))
    }

    /// How it was started, and what its collectors have done.
    fn settings(&self) -> Result<Settings> {
        let name = self.description().name;
        Err(Error::unsupported(format!(
            "jweft doesn't read those of {name}"
        )))
    }

    /// What the VM said as it ended itself on an error. Untrusted text.
    fn last_words(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether a thread with this stack could hold a monitor. `false` spares a million of them a [`Vm::walk`].
    fn may_hold_monitors(&self, _stack: StackId) -> bool {
        true
    }

    /// Walks from a compiled frame that the user names by its stack pointer, pc and entry-local storage.
    fn walk_from(
        &self,
        _sp: Address,
        _pc: Address,
        _els: Address,
        _detail: Detail,
    ) -> Result<Walk> {
        Err(Error::unsupported(format!(
            "{} has no entry-local storage to walk from; give a thread instead",
            self.description().name
        )))
    }

    /// Steps a native unwinder over the frame that `registers` describe on an OS thread, or returns `None` if the
    /// pc is not in code that only this VM can unwind. `interrupted` says that the pc is where the thread was
    /// stopped or signalled, and not a return address.
    fn step(&self, os_tid: u32, registers: &Registers, interrupted: bool) -> Result<Option<Step>>;

    /// What a thread waits for inside the VM. A carrier waits for nothing while its virtual thread does.
    fn wait(&self, thread: &Thread) -> Result<Option<Wait>>;

    /// Whether a debugger or another agent has suspended a thread that an OS thread runs. Of a mounted pair, only the
    /// virtual thread counts as suspended.
    fn is_suspended(&self, thread: &Thread) -> Result<bool>;

    /// An object's monitor.
    fn monitor(&self, object: Object) -> Result<Monitor>;

    /// The stacks of the OS threads that the VM knows.
    fn os_stacks(&self) -> Result<Vec<OsStack>>;

    /// Stack memory that belongs to no thread.
    fn stack_pools(&self) -> Result<Vec<StackPool>> {
        Ok(Vec::new())
    }

    /// Named facts about a thread that are particular to this VM, for `--verbose`.
    fn details(&self, thread: &Thread) -> Result<Vec<(&'static str, String)>>;

    /// Ways in which the VM's records of a thread, its continuation and its carrier disagree.
    fn inconsistencies(&self, thread: &Thread) -> Result<Vec<String>>;

    /// The back end's own counters, for `--stats`.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}
