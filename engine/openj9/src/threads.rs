//! Threads, and whose frames are where.
//!
//! Mounting swaps the stacks of a `J9VMThread` and a `J9VMContinuation`, some time after the class library has paired
//! the two threads. So the pairing says who carries whom, and only the mark on a stack says whose frames it holds.

use jweft_model::{
    Context, Error, Found, Heap, Object, OnOs, Peer, Reach, Result, State, Thread, Value, VmState,
    searches,
};
use jweft_target::Address;

use crate::continuations::Continuation;
use crate::frame::{Holder, Interpreter, Start, Top};
use crate::vm::OpenJ9;

/// What a `J9VMThread` is doing, by its flags.
#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Blocked,
    Sleeping,
    Waiting,
    TimedWaiting,
    Parked,
    TimedParked,
    InNative,
    InJava,
    InVm,
}

impl Activity {
    fn state(self) -> State {
        match self {
            Self::Blocked => State::Blocked,
            Self::Waiting | Self::Parked => State::Waiting,
            Self::Sleeping | Self::TimedWaiting | Self::TimedParked => State::TimedWaiting,
            Self::InNative | Self::InJava | Self::InVm => State::Runnable,
        }
    }

    fn vm_state(self) -> VmState {
        match self {
            Self::Blocked => VmState::Blocked,
            Self::Sleeping => VmState::Sleeping,
            Self::Waiting => VmState::Wait,
            Self::TimedWaiting => VmState::TimedWait,
            Self::Parked => VmState::Parked,
            Self::TimedParked => VmState::TimedParked,
            Self::InNative => VmState::InNative,
            Self::InJava => VmState::InJava,
            Self::InVm => VmState::InVm,
        }
    }
}

impl OpenJ9 {
    /// Whether a `J9VMThread` in `Object.wait` has been woken, and now needs its monitor back.
    pub fn is_woken(&self, thread: Address) -> Result<bool> {
        let bits = &self.image.layout.threads;
        Ok(self.os_flags(thread)? & (bits.os_blocked | bits.os_notified) != 0)
    }

    fn os_flags(&self, thread: Address) -> Result<u64> {
        let (image, layout) = (&self.image, &self.image.layout);
        image.word(image.pointer(thread + layout.thread.os_thread)? + layout.os_thread.flags)
    }

    fn activity(&self, thread: Address) -> Result<Activity> {
        let (image, fields, bits) = (
            &self.image,
            &self.image.layout.thread,
            &self.image.layout.threads,
        );
        let flags = image.word(thread + fields.public_flags)?;
        let has = |bit| flags & bit != 0;
        Ok(match has(bits.timed) {
            _ if has(bits.blocked) => Activity::Blocked,
            _ if has(bits.waiting) && self.is_woken(thread)? => Activity::Blocked,
            _ if has(bits.sleeping) => Activity::Sleeping,
            true if has(bits.waiting) => Activity::TimedWaiting,
            false if has(bits.waiting) => Activity::Waiting,
            true if has(bits.parked) => Activity::TimedParked,
            false if has(bits.parked) => Activity::Parked,
            // The VM's own threads sleep through the thread library, which sets no public flag.
            _ if self.os_flags(thread)? & bits.os_sleeping != 0 => Activity::Sleeping,
            _ if image.word(thread + fields.in_native)? != 0 => Activity::InNative,
            _ if has(bits.vm_access) => Activity::InJava,
            _ => Activity::InVm,
        })
    }

    /// `getState()` of a platform thread, which asks the VM only when the thread's own field says nothing.
    fn platform_state(&self, object: Object) -> Result<State> {
        let (heap, library) = (&self.heap, &self.library);
        let Some(&thread) = self.vm_threads()?.by_object.get(&object) else {
            let started = library
                .at(heap, object)
                .try_field("started")?
                .map(|it| it.value())
                == Some(Value::Boolean(true));
            return Ok(if started {
                State::Terminated
            } else {
                State::New
            });
        };
        let holder = library.at(heap, object).get("holder")?;
        let status = holder
            .map(|it| it.field("threadStatus"))
            .transpose()?
            .map(|it| it.value());
        // The field holds the VM's own codes, and not JVM TI's as on HotSpot.
        let codes = &self.image.layout.statuses;
        let states = [
            (codes.running, State::Runnable),
            (codes.blocked, State::Blocked),
            (codes.waiting, State::Waiting),
            (codes.parked, State::Waiting),
            (codes.sleeping, State::TimedWaiting),
            (codes.timed_waiting, State::TimedWaiting),
            (codes.timed_parked, State::TimedWaiting),
            (codes.dead, State::Terminated),
        ];
        match states
            .into_iter()
            .find(|&(code, _)| status == Some(Value::Int(code as i32)))
        {
            Some((_, state)) => Ok(state),
            None => Ok(self.activity(thread)?.state()),
        }
    }

    /// What the class library says of a thread, without its ties to the VM's structures.
    fn unlinked_thread(&self, object: Object) -> Result<Thread> {
        self.library.thread_with(&self.heap, object, &|platform| {
            self.platform_state(platform)
        })
    }

    /// The thread that `object` is. What can't be read of it is its `error`.
    pub fn thread(&self, object: Object) -> Result<Thread> {
        let mut thread = self.unlinked_thread(object)?;
        let linked = if thread.continuation.is_some() {
            self.link_virtual(&mut thread, object)
        } else {
            self.link_platform(&mut thread, object)
        };
        match linked {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => thread.error = thread.error.or(Some(error.to_string().into())),
            Ok(()) => {}
        }
        Ok(thread)
    }

    fn link_platform(&self, thread: &mut Thread, object: Object) -> Result<()> {
        let Some(&structure) = self.vm_threads()?.by_object.get(&object) else {
            return Ok(());
        };
        thread.structure = Some(structure);
        thread.vm_state = Some(self.activity(structure)?.vm_state());
        let on_os = thread.on_os.insert(Box::new(OnOs {
            os_tid: Some(self.os_tid(structure)?),
            ..OnOs::default()
        }));
        let current = self
            .heap
            .root(structure + self.image.layout.thread.object)?
            .filter(|&current| current != object);
        let mounted = match (current, self.mounted_on(object)?) {
            (None, Some(continuation)) => self.continuations.read(&self.heap, continuation)?.thread,
            _ => current,
        };
        on_os.carries = mounted
            .map(|mounted| self.unlinked_thread(mounted))
            .transpose()?
            .as_ref()
            .and_then(Peer::of);
        Ok(())
    }

    /// The `Continuation` that a platform thread is running.
    fn mounted_on(&self, platform: Object) -> Result<Option<Object>> {
        if self.image.layout.thread.continuation.is_none() {
            return Ok(None);
        }
        Ok(self
            .library
            .at(&self.heap, platform)
            .follow(&["cont"])?
            .map(|it| it.object()))
    }

    fn link_virtual(&self, thread: &mut Thread, object: Object) -> Result<()> {
        if let Some(continuation) = thread.continuation {
            thread.structure = self.continuations.read(&self.heap, continuation)?.structure;
        }
        if let Some(carrier) = self.library.carrier(&self.heap, object)? {
            let structure = self.vm_threads()?.by_object.get(&carrier);
            thread.on_os = Some(Box::new(OnOs {
                os_tid: structure
                    .map(|&structure| self.os_tid(structure))
                    .transpose()?,
                carrier: Peer::of(&self.unlinked_thread(carrier)?),
                ..OnOs::default()
            }));
        }
        Ok(())
    }

    /// See [`Vm::find_virtual_threads`](jweft_model::Vm::find_virtual_threads).
    pub fn find_virtual(&self, reach: Reach) -> Result<Found> {
        let mut objects = Vec::new();
        let mut unreadable = Vec::new();
        for continuation in self.continuations.all(&self.heap)? {
            match self.continuations.read(&self.heap, continuation) {
                Ok(read) => objects.extend(read.thread),
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => unreadable.push(Thread {
                    is_virtual: true,
                    continuation: Some(continuation),
                    error: Some(error.to_string().into()),
                    ..Thread::default()
                }),
            }
        }
        // A finished continuation forgets its thread, so only the heap has those that have ended.
        if let Some(wanted) = self
            .heap
            .boot_class("java.lang.VirtualThread")?
            .filter(|_| reach == Reach::Heap)
        {
            let scanned = searches::threads_and_continuations(&self.heap, &mut |object, class| {
                objects.extend((class == wanted).then_some(object));
                Ok(())
            });
            (self.heap.warnings())
                .survive("the heap was not scanned for virtual threads", scanned)?;
        }
        objects.sort_unstable();
        objects.dedup();
        Ok(Found {
            objects,
            unreadable,
        })
    }

    /// The virtual thread that a continuation runs or ran. The VM clears its own link when the continuation finishes.
    fn thread_in(&self, continuation: Object, read: Continuation) -> Result<Option<Object>> {
        match read.thread {
            Some(thread) => Ok(Some(thread)),
            None => self
                .library
                .thread_of_continuation(&self.heap, continuation),
        }
    }

    pub fn thread_of(&self, continuation: Object) -> Result<Thread> {
        let read = self.continuations.read(&self.heap, continuation)?;
        match self.thread_in(continuation, read)? {
            Some(thread) => self.thread(thread),
            None => self.bare_continuation(continuation, read),
        }
    }

    fn bare_continuation(&self, continuation: Object, read: Continuation) -> Result<Thread> {
        let mut task = Thread {
            continuation: Some(continuation),
            structure: read.structure,
            ..Thread::default()
        };
        task.state = Some(match (read.carrier, read.structure) {
            (Some(carrier), _) => {
                let runner = self.heap.root(carrier + self.image.layout.thread.object)?;
                let runner = runner
                    .map(|runner| self.unlinked_thread(runner))
                    .transpose()?;
                task.on_os = Some(Box::new(OnOs {
                    os_tid: Some(self.os_tid(carrier)?),
                    carrier: runner.as_ref().and_then(Peer::of),
                    ..OnOs::default()
                }));
                State::Runnable
            }
            _ if read.is_finished => State::Terminated,
            (None, Some(_)) => State::Waiting,
            (None, None) => State::New,
        });
        Ok(task)
    }

    /// See [`Vm::thread_at`](jweft_model::Vm::thread_at).
    pub fn find_thread(&self, address: Address) -> Result<Thread> {
        if let Some(&(_, object)) = self
            .vm_threads()?
            .all
            .iter()
            .find(|&&(thread, _)| thread == address)
        {
            return self.thread(object.ok_or_else(|| {
                Error::not_found(format!("the J9VMThread at {address} has no Java thread"))
            })?);
        }
        let outside = match self.heap.object_at(address) {
            Err(error) => error,
            Ok(object) => {
                let class = self.heap.class_of(object)?;
                return match () {
                    () if self.library.is_thread(&self.heap, class)? => self.thread(object),
                    () if self.continuations.is_continuation(&self.heap, class)? => {
                        self.thread_of(object)
                    }
                    () => Err(Error::not_found(format!(
                        "{address} is a {}, not a thread or a continuation; `vthreads` lists their addresses",
                        self.heap.class(class)?.name
                    ))),
                };
            }
        };
        let holds = |&object: &Object| {
            self.continuations
                .read(&self.heap, object)
                .is_ok_and(|read| read.structure == Some(address))
        };
        match self.continuations.all(&self.heap)?.into_iter().find(holds) {
            Some(continuation) => self.thread_of(continuation),
            None => Err(Error::not_found(format!(
                "{outside}, and is no J9VMThread or J9VMContinuation; `vthreads` lists the addresses of threads"
            ))),
        }
    }

    fn holds_virtual_stack(&self, thread: Address) -> Result<bool> {
        self.image.is_virtual(
            self.image
                .pointer(thread + self.image.layout.thread.stack)?,
        )
    }

    /// The `J9VMThread` that holds a thread's frames, or else the `J9VMContinuation`; neither if it has none.
    #[inline]
    pub fn holder(&self, thread: &Thread) -> Result<Option<Holder>> {
        if let Some(continuation) = thread.continuation {
            let read = self.continuations.read(&self.heap, continuation)?;
            return Ok(match read.carrier {
                Some(carrier) if self.holds_virtual_stack(carrier)? => {
                    Some(Holder::Thread(carrier))
                }
                _ => read.structure.map(Holder::Continuation),
            });
        }
        thread
            .structure
            .zip(thread.object)
            .map(|(structure, object)| self.platform_holder(structure, Some(object)))
            .transpose()
    }

    /// What holds the frames of the platform thread `object`, whose `J9VMThread` is `thread`.
    pub fn platform_holder(&self, thread: Address, object: Option<Object>) -> Result<Holder> {
        if !self.holds_virtual_stack(thread)? {
            return Ok(Holder::Thread(thread));
        }
        let mut structure = self
            .image
            .optional(thread, self.image.layout.thread.continuation)?
            .non_null();
        // The VM sets that field just after the swap, and clears it just before the swap back.
        if let (None, Some(object)) = (structure, object)
            && let Some(continuation) = self.mounted_on(object)?
        {
            structure = self.continuations.read(&self.heap, continuation)?.structure;
        }
        let lost = || {
            Error::corrupt(
                "the thread",
                thread,
                "it has a continuation's stack and no continuation",
            )
        };
        structure.map(Holder::Continuation).ok_or_else(lost)
    }

    /// Where the walk of a thread starts. `None` if it hasn't started or has ended.
    #[inline]
    pub fn start(&self, thread: &Thread) -> Result<Option<Start>> {
        let structure = match self.holder(thread)? {
            None => return Ok(None),
            Some(Holder::Thread(structure)) => {
                return Ok(Some(Start {
                    continuation: thread.continuation.and(thread.structure),
                    ..self.current_start(structure)?
                }));
            }
            Some(Holder::Continuation(structure)) => structure,
        };
        if self.image.is_virtual(self.image.stack_in(structure)?)? != thread.continuation.is_some()
        {
            return Err(Error::corrupt(
                "the continuation",
                structure,
                "its stack is being swapped with its carrier's",
            ));
        }
        let mut start = self.image.continuation_start(structure)?;
        if let Some(carrier) = thread.structure.filter(|_| thread.continuation.is_none()) {
            start.entry.os_position = self.mounting_entry(carrier)?.os_position;
            start.displaced_from = Some(carrier);
        }
        Ok(Some(start))
    }

    /// Where the frames start of a continuation that a platform thread runs for itself, without a virtual thread.
    /// They are the top of that thread's stack, and `own` starts the rest.
    #[inline]
    pub fn bare_start(&self, thread: &Thread, own: &Start) -> Result<Option<Start>> {
        let structure = own.displaced_from.filter(|_| runs_no_other(thread));
        structure
            .map(|structure| self.current_start(structure))
            .transpose()
    }

    /// The frames that a `J9VMThread` holds, as it last recorded them.
    pub fn recorded_start(&self, thread: Address) -> Result<Start> {
        let (image, fields) = (&self.image, &self.image.layout.thread);
        let read = |member| image.pointer(thread + member).reading("the thread", thread);
        let (sp, pc) = (read(fields.sp)?, read(fields.pc)?);
        Ok(Start {
            top: Top::Recorded(Interpreter {
                sp,
                pc,
                literals: read(fields.literals)?,
                arg0: read(fields.arg0)?,
            }),
            j2i_frame: read(fields.j2i_frame)?,
            decompilations: read(fields.decompilations)?,
            entry: image.entry(read(fields.entry)?)?,
            stack: image.stack(read(fields.stack)?)?,
            approximate: false,
            thread: Some(thread),
            displaced_from: None,
            continuation: None,
        })
    }

    /// Whether a `J9VMThread` runs Java code, and so has frames that it hasn't recorded.
    pub fn is_running(&self, thread: Address) -> Result<bool> {
        // A thread outside any entry is one of the VM's own, at work in C.
        let entry = self
            .image
            .pointer(thread + self.image.layout.thread.entry)?;
        Ok(self.activity(thread)? == Activity::InJava
            && self.image.entry(entry)?.os_position.is_some())
    }

    fn current_start(&self, thread: Address) -> Result<Start> {
        let start = self.recorded_start(thread)?;
        if !self.is_running(thread)? {
            return Ok(start);
        }
        let crashed = self.image.crash_registers(thread)?;
        let registers = crashed
            .as_ref()
            .or(self.image.process.registers(self.os_tid(thread)?));
        self.walker.catch_up(start, thread, registers)
    }
}

/// Whether `thread` is known to be a platform thread that carries no virtual one.
pub fn runs_no_other(thread: &Thread) -> bool {
    thread.continuation.is_none() && thread.carries().is_none() && thread.error.is_none()
}
