//! The values in a frame: locals, operands, monitors and JNI references.

pub mod compiled;
pub mod flow;
mod interpreted;
mod loose;
mod unallocated;

use std::borrow::Cow;
use std::rc::Rc;

use jweft_classlib::cached;
use jweft_model::{
    Cause, Detail, Error, Heap, Kind, Location, Object, Result, Slot, SlotKind, Value,
};
use jweft_target::Address;

use crate::code::{Quickened, Scope, SiteKind};
use crate::frames::{Frame, push};
use crate::heap::Place;
use crate::slot_layout::Declared;
use crate::tables::Deferred;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// Reads the slots of one method's activation.
struct Reader<'a> {
    vm: &'a HotSpot,
    host: Option<&'a JavaThread>,
    /// The physical frames above this one, innermost first.
    callees: &'a [Frame<'a>],
    frame: &'a Frame<'a>,
    scope: &'a Scope,
}

fn unavailable(kind: SlotKind, index: u32, reason: impl Into<Cow<'static, str>>) -> Slot {
    Slot::new(kind, index, Err(reason.into()), Location::Nowhere)
}

/// A failure to read one kind of slot is one slot that says so.
fn or_unavailable(kind: SlotKind, slots: Result<Vec<Slot>>) -> Vec<Slot> {
    slots.unwrap_or_else(|error| match error.cause() {
        Cause::NotFound(_) => vec![unavailable(kind, 0, error.to_string())],
        _ => vec![Slot::read(kind, 0, Err(error), Location::Nowhere)],
    })
}

impl HotSpot {
    fn reader<'a>(
        &'a self,
        host: Option<&'a JavaThread>,
        frames: &'a [Frame<'a>],
        index: usize,
        depth: usize,
    ) -> Option<Reader<'a>> {
        let frame = &frames[index];
        Some(Reader {
            vm: self,
            host,
            callees: &frames[..index],
            frame,
            scope: frame.site.scopes.get(depth)?,
        })
    }

    pub(crate) fn quickened(&self) -> Result<&Quickened> {
        cached(&self.slot_layout.quickened, || {
            Quickened::read(self.heap.memory(), &self.tables)
        })
    }

    pub(crate) fn check_slot_layouts(&self) -> Result<()> {
        let (layout, code) = (&self.slot_layout, &self.walker.code);
        layout.monitor.get()?;
        layout.compiled.get()?;
        layout.jni.get()?;
        code.oop_maps.as_ref().map(Deferred::get).transpose()?;
        code.methods.check_trailer_layout()?;
        self.quickened().map(drop)
    }

    /// The slots of each method in `frames[index]`, without any monitor slot for `awaited`.
    pub(crate) fn slots(
        &self,
        host: Option<&JavaThread>,
        frames: &[Frame<'_>],
        index: usize,
        detail: Detail,
        awaited: Option<Object>,
    ) -> Vec<Vec<Slot>> {
        let readers = (0..).map_while(|depth| {
            self.reader(host, frames, index, depth)
                .filter(|_| detail > Detail::Frames)
        });
        let mut all = Vec::new();
        for reader in readers {
            let mut slots = Vec::new();
            if detail == Detail::Slots {
                slots.extend(or_unavailable(SlotKind::Local, reader.locals()));
                slots.extend(or_unavailable(SlotKind::Operand, reader.operands()));
            }
            slots.extend(or_unavailable(SlotKind::Monitor, reader.monitors()));
            if detail == Detail::Slots && reader.scope.method.is_native {
                slots.extend(or_unavailable(SlotKind::JniLocal, reader.jni_locals()));
            }
            all.push(slots);
            if detail == Detail::Slots && all.len() == reader.frame.site.scopes.len() {
                let others = or_unavailable(SlotKind::Register, reader.other_references(&all));
                all.last_mut()
                    .into_iter()
                    .for_each(|outermost| outermost.extend(others.iter().cloned()));
            }
        }
        let is_awaited = |slot: &Slot| {
            slot.kind == SlotKind::Monitor
                && awaited.is_some()
                && slot.value == Ok(Value::Reference(awaited))
        };
        all.iter_mut()
            .for_each(|slots| slots.retain(|slot| !is_awaited(slot)));
        all
    }

    /// Visits the references in the frames of one unmounted continuation or, given none, of every OS thread.
    ///
    /// A chunk is not read alone. Its innermost frame may hold stale copies of the arguments to a call, which only
    /// the callee, in another chunk or on the OS stack, tells from operands.
    pub(crate) fn stack_references(
        &self,
        continuation: Option<Object>,
        visit: &mut dyn FnMut(Object),
    ) -> Result<()> {
        // A slot that can't be read is passed over below, so a layout that is missing must be reported here.
        self.check_slot_layouts()?;
        let mut add = |host, frames: &[Frame<'_>]| {
            for index in 0..frames.len() {
                let slots = self.slots(host, frames, index, Detail::Slots, None);
                slots
                    .iter()
                    .flatten()
                    .filter_map(|slot| slot.value.as_ref().ok()?.object())
                    .for_each(&mut *visit);
            }
        };
        let frozen = |continuation| {
            let mut frames = Vec::new();
            let walked = self.walker.chunks(continuation).try_for_each(|chunk| {
                self.walker
                    .chunk_frames(&chunk?, |frame| push(&mut frames, frame))
            });
            (frames, walked)
        };
        if let Some(continuation) = continuation {
            if self.threads()?.has_entered(continuation) {
                return Ok(());
            }
            let (frames, walked) = frozen(continuation);
            add(None, &frames);
            return walked;
        }
        let (mut walked, mut loose) = (Ok(()), Vec::new());
        for host in &self.threads()?.all {
            for (index, segment) in self.walker.segments(&host.view).enumerate() {
                if index == 0 {
                    loose.extend(self.loose_references_in(host, &segment.frames)?);
                }
                add(Some(host), &segment.frames);
                if segment.end.is_err() {
                    // The walk may have ended above the frames that are still frozen.
                    let entered = host.view.entries.iter().filter_map(|it| it.continuation);
                    entered.for_each(|continuation| add(None, &frozen(continuation).0));
                }
                walked = walked.and(segment.end);
            }
            let handles = self.local_handles(host);
            let objects =
                (handles.iter().flatten()).filter_map(|it| it.value.as_ref().ok()?.object());
            loose.extend(objects);
            walked = walked.and(handles.map(drop));
        }
        loose.into_iter().for_each(visit);
        walked
    }

    /// Whether that method holds or enters a monitor that the compiler has not done away with.
    pub(crate) fn has_real_monitor(
        &self,
        host: &JavaThread,
        frames: &[Frame<'_>],
        index: usize,
        depth: usize,
    ) -> bool {
        let monitors = self
            .reader(Some(host), frames, index, depth)
            .and_then(|reader| reader.monitors().ok());
        monitors.is_some_and(|monitors| monitors.iter().any(|slot| slot.value.is_ok()))
    }
}

impl Reader<'_> {
    fn is_interpreted(&self) -> bool {
        self.frame.site.kind == SiteKind::Interpreted
    }

    fn locals(&self) -> Result<Vec<Slot>> {
        let (cache, key) = (
            &self.vm.slot_layout.declarations,
            self.scope.method.bytecodes.start + u64::from(self.scope.bci),
        );
        let known = cache.borrow().get(&key).cloned();
        let declared = known.map_or_else(|| self.declarations().map(Rc::from), Ok)?;
        cache.borrow_mut().insert(key, declared.clone());
        let mut slots = if self.is_interpreted() {
            self.interpreted_locals(&declared)?
        } else {
            self.compiled_locals(&declared)?
        };
        for slot in &mut slots {
            if let Some(declared) = declared.get(slot.index as usize) {
                (slot.name, slot.type_name) = (declared.name.clone(), declared.type_name.clone());
            }
            // A frame that was deoptimised has null for a receiver that it no longer needs.
            if slot.name.as_deref() == Some("this") && slot.value == Ok(Value::Reference(None)) {
                slot.value = Err(compiled::DEAD.into());
            }
        }
        Ok(slots)
    }

    fn operands(&self) -> Result<Vec<Slot>> {
        if self.is_interpreted() {
            self.interpreted_operands()
        } else {
            self.compiled_operands()
        }
    }

    fn monitors(&self) -> Result<Vec<Slot>> {
        if self.is_interpreted() {
            self.interpreted_monitors()
        } else {
            self.compiled_monitors()
        }
    }

    /// The JNI local references of a native method.
    fn jni_locals(&self) -> Result<Vec<Slot>> {
        let Some(host) = self.host.filter(|_| self.frame.chunk.is_none()) else {
            return Ok(Vec::new());
        };
        let chain = self.vm.handle_chain(host, self.callees.last())?;
        let (place, handles) = (Place::Handles(host.address), self.vm.handle_slots(chain)?);
        let read = |(index, at)| self.reference_in(place, SlotKind::JniLocal, index, at, false);
        Ok((0..).zip(handles).map(read).collect())
    }

    /// What each local holds at this bytecode: its type from the flow of stores, refined and named by the class's
    /// local variable table if it has one.
    fn declarations(&self) -> Result<Vec<Declared>> {
        let (methods, method) = (&self.vm.walker.code.methods, &self.scope.method);
        let names = methods.stacks.method(method.id);
        let mut declared =
            vec![Declared::default(); method.max_locals.max(method.parameter_slots) as usize];
        let mut on_entry = Vec::new();
        if !method.is_static {
            on_entry.push(Declared {
                name: Some("this".into()),
                type_name: Some(names.class.clone()),
                kind: Some(Kind::Reference),
            });
        }
        for parameter in Kind::parameters(&names.descriptor) {
            let kind = Kind::of(parameter);
            on_entry.push(Declared {
                name: None,
                type_name: Some(Kind::spell(parameter).into()),
                kind,
            });
            on_entry.extend((1..kind.map_or(1, Kind::slots)).map(|_| Declared::default()));
        }
        let code = self.vm.original_bytecodes(method)?;
        let mut entry = vec![flow::Local::Unset; declared.len()];
        for (local, parameter) in entry.iter_mut().zip(&on_entry) {
            *local = parameter
                .kind
                .map_or(flow::Local::Unset, flow::Local::Argument);
        }
        let locals = if method.is_native {
            Some(entry)
        } else {
            let quickened = self.vm.quickened()?;
            let standard = |opcode| quickened.standard(opcode);
            flow::locals_at(
                &code,
                &standard,
                &methods.handlers(method)?,
                entry,
                self.scope.bci,
            )
        };
        let locals = locals.ok_or_else(|| {
            Error::corrupt(
                "the bytecodes",
                method.bytecodes.start,
                "they can't be followed",
            )
        })?;
        for (index, local) in locals.into_iter().enumerate() {
            declared[index] = match local {
                flow::Local::Unset => continue,
                flow::Local::Argument(_) => on_entry[index].clone(),
                flow::Local::Stored(kind) => Declared {
                    name: None,
                    type_name: Some(kind.name().into()),
                    kind: Some(kind),
                },
            };
        }
        for variable in methods.variables(method, self.scope.bci)? {
            if let Some(local) = declared
                .get_mut(variable.slot as usize)
                .filter(|local| local.kind.is_some())
            {
                *local = Declared {
                    name: Some(variable.name),
                    type_name: Some(Kind::spell(&variable.descriptor).into()),
                    kind: Kind::of(&variable.descriptor),
                };
            }
        }
        Ok(declared)
    }

    /// The reference at `address` in this frame. `narrow` says that the code keeps it compressed.
    fn reference(&self, kind: SlotKind, index: u32, address: Address, narrow: bool) -> Slot {
        let thread = self.host.map_or(Address::NULL, |host| host.address);
        let place = self.frame.chunk.map_or(
            Place::Frame {
                thread,
                sp: self.frame.at.sp,
            },
            Place::Chunk,
        );
        self.reference_in(place, kind, index, address, narrow)
    }

    fn reference_in(
        &self,
        place: Place,
        kind: SlotKind,
        index: u32,
        address: Address,
        narrow: bool,
    ) -> Slot {
        let (heap, walker) = (&self.vm.heap, &self.vm.walker);
        let mut stale = false;
        let mut read = || {
            let rewritten = self
                .frame
                .chunk
                .map_or(Ok(false), |chunk| walker.has_bitmap(chunk))?;
            let object = if narrow || (rewritten && heap.compressed_oops()) {
                heap.decode_narrow(heap.memory().u32(address)?)?
            } else {
                let (object, is_stale) =
                    heap.stack_reference(heap.memory().u64(address)?, place)?;
                stale = is_stale;
                object
            };
            object.map(|object| heap.class_of(object)).transpose()?;
            Ok::<_, Error>(Value::Reference(object))
        };
        let value = read();
        Slot {
            stale,
            ..Slot::read(kind, index, value, Location::Memory(address))
        }
    }

    /// The value of a known type at `address` in this frame.
    fn typed(&self, kind: SlotKind, index: u32, address: Address, value_kind: Kind) -> Slot {
        let memory = self.vm.heap.memory();
        let bits = match value_kind.size() {
            None => return self.reference(kind, index, address, false),
            Some(8) => memory.u64(address),
            Some(_) => memory.u32(address).map(u64::from),
        };
        Slot::read(
            kind,
            index,
            bits.map(|bits| value_kind.value(bits)).map_err(Error::from),
            Location::Memory(address),
        )
    }
}
