//! A stack in detail: each frame with the values that it holds.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{
    Activation, Detail, End, Heap, Kind, Location, Object, Result, Slot, SlotKind, Value, Walk,
};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::bytecode::{self, Operand, Types};
use crate::debug_info::Variable;
use crate::frame::{Body, Frame, Role, Start};
use crate::image::Image;
use crate::layout::parts::slots;
use crate::linkage::{REGISTERS, SLOT};
use crate::methods::J9Method;
use crate::scopes::Scope;
use crate::vm::{OpenJ9, end};

const DEAD: &str = "no longer in use";
pub const RUNNING: &str = "the thread was running, so the frame's values can't be told apart";

/// The state of one detailed walk.
pub struct Reader<'a> {
    pub vm: &'a OpenJ9,
    pub image: &'a Image,
    pub layout: &'a slots::Layout,
    pub detail: Detail,
    start: &'a Start,
    /// Where each register of the compiled frame at hand is saved.
    pub registers: [Option<Address>; REGISTERS.len()],
    /// Where the objects that `monitorenter` locked are recorded, newest first, by their frame's distance from the
    /// end of the stack.
    locked: FxHashMap<u64, Vec<Address>>,
    /// Where those that JNI's `MonitorEnter` locked are recorded. The VM doesn't note the frame.
    locked_by_jni: Vec<Address>,
    /// The object that the thread has yet to lock. The frame that asks for it names it already.
    contended: Option<Object>,
    /// The next of the thread's tables of JNI local references.
    local_references: Address,
}

/// A local variable's place and name, as a method's descriptor gives them.
pub fn parameters(vm: &OpenJ9, method: &J9Method) -> Vec<Variable> {
    let named = vm.walker.methods.stacks.method(method.id);
    let is_static = method.rom.modifiers & vm.image.layout.methods.is_static != 0;
    let receiver = (!is_static).then(|| ("this", format!("L{};", named.class)));
    let declared =
        Kind::parameters(&named.descriptor).map(|descriptor| ("", descriptor.to_owned()));
    let mut next = 0;
    let all = receiver
        .into_iter()
        .chain(declared)
        .map(|(name, descriptor)| {
            let slot = next;
            next += Kind::of(&descriptor).map_or(1, Kind::slots) as u32;
            Variable {
                slot,
                scope: 0..u32::MAX,
                name: name.into(),
                descriptor: descriptor.into(),
            }
        });
    all.collect()
}

/// The variables in scope at `bci`: those that the class file names, and else the parameters.
pub fn variables(vm: &OpenJ9, method: &J9Method, bci: Option<u32>) -> Result<Vec<Variable>> {
    let mut variables = method
        .rom
        .debug_info
        .map_or(Ok(Vec::new()), |info| info.variables(&vm.image))?;
    if variables.is_empty() {
        return Ok(parameters(vm, method));
    }
    variables.retain(|variable| variable.scope.contains(&bci.unwrap_or(0)));
    variables.sort_by_key(|variable| variable.slot);
    Ok(variables)
}

/// Gives `slot` a variable's name and type.
pub fn named(slot: Slot, variable: Option<&Variable>) -> Slot {
    Slot {
        name: variable
            .map(|variable| variable.name.clone())
            .filter(|name| !name.is_empty()),
        type_name: variable.map(|variable| Kind::spell(&variable.descriptor).into()),
        ..slot
    }
}

pub fn unavailable(kind: SlotKind, index: u32, reason: &'static str) -> Slot {
    Slot::new(kind, index, Err(reason.into()), Location::Nowhere)
}

impl OpenJ9 {
    /// Walks from `start`, and reads as much of each frame as `detail` asks.
    pub fn activations(&self, start: &Start, detail: Detail) -> Walk {
        self.some_activations(start, detail, 0..usize::MAX)
    }

    /// The same, with no more than monitors for most frames that are not `wanted`.
    pub fn some_activations(&self, start: &Start, detail: Detail, wanted: Range<usize>) -> Walk {
        let mut activations = Vec::new();
        let reader = (detail > Detail::Frames).then(|| Reader::new(self, start, detail));
        let (mut reader, mut unread) = match reader.transpose() {
            Ok(reader) => (reader, None),
            Err(error) => (None, Some(error)),
        };
        let walked = self.walker.walk(start, |frame| {
            let first = activations.len();
            activations.extend((0..frame.ids.len()).map(|depth| activation(frame, depth)));
            let Some(reader) = &mut reader else {
                return Ok(());
            };
            // Each native frame takes its share of the thread's tables of local references.
            let is_wanted = first < wanted.end && wanted.start < activations.len()
                || matches!(frame.body, Body::Special { .. });
            reader.detail = if is_wanted { detail } else { Detail::Monitors };
            match reader.fill(frame, &mut activations[first..]) {
                Err(error) if !error.is_cancelled() => unread = unread.take().or(Some(error)),
                filled => filled?,
            }
            Ok(())
        });
        let jni = reader.map(|reader| reader.add_jni_monitors(&mut activations));
        if let Some(error) = unread.or(jni.and_then(Result::err)) {
            self.image.warnings.gap(format!("some slots: {error}"));
        }
        Walk {
            activations,
            end: walked.map_or_else(|error| end(&error), |()| End::Bottom),
        }
    }

    fn scope(&self, address: Address, method: &J9Method, bci: Option<u32>) -> Result<Rc<Scope>> {
        if let Some(scope) = self.scopes.0.borrow().get(&(address, bci)) {
            return Ok(scope.clone());
        }
        let types = bci
            .map(|bci| bytecode::types(&self.image, method, bci))
            .transpose()?;
        let scope = Rc::new(Scope {
            types,
            variables: variables(self, method, bci)?,
        });
        self.scopes
            .0
            .borrow_mut()
            .insert((address, bci), scope.clone());
        Ok(scope)
    }
}

fn activation(frame: &Frame, depth: usize) -> Activation {
    let (bci, pc, top) = match frame.body {
        Body::Bytecode { bci, .. } => (bci, None, frame.arg0),
        Body::Special { .. } => (None, None, frame.arg0.max(frame.bp)),
        Body::Compiled { site, pc, .. } => (site.scopes[depth].bci, Some(pc), frame.bp),
    };
    let extent = Some(frame.sp..top + SLOT);
    Activation {
        frame: frame.ids[depth],
        bci,
        pc,
        extent,
        os_position: frame.os_position,
        slots: Vec::new(),
    }
}

impl<'a> Reader<'a> {
    fn new(vm: &'a OpenJ9, start: &'a Start, detail: Detail) -> Result<Self> {
        let (image, layout) = (&*vm.image, vm.image.layout.slots.get()?);
        let (thread, record) = (&layout.thread, &layout.monitor_record);
        // Where the lists of held monitors begin. They stay with the `J9VMThread` unless mounting swaps them.
        let lists = match (start.thread, start.continuation, start.displaced_from) {
            (None, Some(continuation), _) if image.options.unmount_with_monitors => {
                let fields = &image.layout.unmounted_locks.get()?.continuation;
                Some([fields.monitors, fields.jni_monitors].map(|member| continuation + member))
            }
            (Some(owner), ..) | (.., Some(owner)) => {
                Some([thread.monitors, thread.jni_monitors].map(|member| owner + member))
            }
            _ => None,
        };
        let records = |head| {
            image.list(
                "the list of held monitors",
                image.pointer(head)?,
                record.next,
            )
        };
        let (mut locked, mut locked_by_jni) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        if let Some([by_bytecode, by_jni]) = lists {
            for entry in records(by_bytecode)? {
                let frame = image.word(entry + record.frame)?;
                locked.entry(frame).or_default().push(entry + record.object);
            }
            // A carrier that shares its list with a virtual thread leaves these to that.
            if start.displaced_from.is_none() || image.options.unmount_with_monitors {
                locked_by_jni.extend(records(by_jni)?.iter().map(|&entry| entry + record.object));
            }
        }
        let local_references = start
            .thread
            .map(|owner| image.pointer(owner + thread.local_references));
        Ok(Self {
            vm,
            image,
            layout,
            detail,
            start,
            registers: Default::default(),
            locked,
            locked_by_jni,
            contended: vm.contended(start)?,
            local_references: local_references.transpose()?.unwrap_or_default(),
        })
    }

    /// Adds the monitor of the object that the word at `address` refers to, unless the thread still waits for it.
    pub fn add_monitor(&self, slots: &mut Vec<Slot>, address: Address) -> Result<()> {
        match self.vm.heap.root(address)? {
            Some(object) if Some(object) != self.contended => {
                self.append(slots, SlotKind::Monitor, address)
            }
            _ => Ok(()),
        }
    }

    /// A monitor that JNI entered may outlive the frame that did so. The outermost frame stands for the thread.
    fn add_jni_monitors(&self, activations: &mut [Activation]) -> Result<()> {
        let stacks = &self.vm.walker.methods.stacks;
        let Some(outermost) = activations
            .iter_mut()
            .rfind(|each| !stacks.frame(each.frame).hidden)
        else {
            return Ok(());
        };
        let mut records = self.locked_by_jni.iter().rev();
        records.try_for_each(|&object| self.add_monitor(&mut outermost.slots, object))
    }

    fn fill(&mut self, frame: &Frame, activations: &mut [Activation]) -> Result<()> {
        match &frame.body {
            &Body::Compiled {
                site, spill, stage, ..
            } => self.compiled(frame, site, spill, stage, activations),
            &Body::Bytecode {
                method,
                bci,
                header,
                entering,
            } => self.interpreted(
                frame,
                method,
                bci,
                header,
                entering,
                &mut activations[0].slots,
            ),
            Body::Special {
                role,
                method,
                flags,
                pushed,
            } => self.special(
                frame,
                *role,
                *method,
                *flags,
                pushed,
                &mut activations[0].slots,
            ),
        }
    }

    /// The value of type `of` in the word at `address`; a bare word if that is `None`.
    pub fn read(
        &self,
        kind: SlotKind,
        index: u32,
        of: Option<Kind>,
        address: Address,
    ) -> Result<Slot> {
        let (heap, word) = (&self.vm.heap, self.image.word(address)?);
        let value = match of {
            Some(Kind::Reference) => Value::Reference(heap.current(Address(word))),
            Some(primitive) => primitive.value(word),
            None => Value::Raw(word),
        };
        let object = value.object();
        let sound = object.map_or(Ok(value), |object| heap.class_of(object).map(|_| value));
        Ok(Slot {
            stale: object.is_some_and(|object| object.address().0 != word),
            ..Slot::read(kind, index, sound, Location::Memory(address))
        })
    }

    /// Adds the reference at `address` as the next slot of its kind.
    pub fn append(&self, slots: &mut Vec<Slot>, kind: SlotKind, address: Address) -> Result<()> {
        let index = slots
            .iter()
            .rev()
            .find(|slot| slot.kind == kind)
            .map_or(0, |slot| slot.index + 1);
        slots.push(self.read(kind, index, Some(Kind::Reference), address)?);
        Ok(())
    }

    /// Locals grow down from the first, and a wide one has its bits in the second of its slots.
    pub fn local(&self, frame: &Frame, index: u32, kind: Kind) -> Result<Slot> {
        self.read(
            SlotKind::Local,
            index,
            Some(kind),
            frame.arg0 - (u64::from(index) + kind.slots() as u64 - 1) * SLOT,
        )
    }

    fn interpreted(
        &mut self,
        frame: &Frame,
        address: Address,
        bci: Option<u32>,
        header: Address,
        entering: bool,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        let method = self.vm.walker.methods.get(address)?;
        let running = self
            .vm
            .walker
            .methods
            .stacks
            .frame(frame.ids[0])
            .approximate;
        if self.detail == Detail::Slots {
            let scope = self
                .vm
                .scope(address, &method, bci.filter(|_| !entering && !running))?;
            match &scope.types {
                Some(types) => self.typed(frame, header, types, &scope.variables, slots)?,
                None if running => slots.push(unavailable(SlotKind::Local, 0, RUNNING)),
                None => self.arguments(frame, &scope.variables, false, slots)?,
            }
        }

        let synchronized = method.rom.modifiers & self.image.layout.methods.synchronized != 0;
        if synchronized && !entering {
            self.add_monitor(slots, frame.bp + SLOT)?;
        }
        let depth = self.start.stack.end - frame.arg0;
        for &object in self.locked.get(&depth).into_iter().flatten().rev() {
            self.add_monitor(slots, object)?;
        }
        Ok(())
    }

    fn typed(
        &self,
        frame: &Frame,
        header: Address,
        types: &Types,
        variables: &[Variable],
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        let mut index = 0;
        while let Some(&used) = types.locals.get(index as usize) {
            let variable = variables.iter().find(|variable| variable.slot == index);
            let declared = variable.and_then(|variable| Kind::of(&variable.descriptor));
            // The bytecodes know nothing narrower than an int. Nothing moves a primitive, so a dead one is still true.
            let kind = match (used, declared) {
                (Some(Kind::Int), Some(narrow)) if narrow.size().is_some_and(|size| size < 4) => {
                    Some(narrow)
                }
                (None, Some(Kind::Reference)) => None,
                _ => used.or(declared),
            };
            let slot = match kind {
                Some(kind) => Some(self.local(frame, index, kind)?),
                None => variable.map(|_| unavailable(SlotKind::Local, index, DEAD)),
            };
            slots.extend(slot.map(|slot| named(slot, variable)));
            index += kind.map_or(1, Kind::slots) as u32;
        }
        // The arguments of the call in progress have become the callee's.
        for (index, operand) in (0..(header - frame.sp) / SLOT).zip(&types.operands) {
            let kind = match *operand {
                Operand::Padding => continue,
                Operand::Untyped => None,
                Operand::Value(kind) => Some(kind),
            };
            slots.push(self.read(
                SlotKind::Operand,
                index as u32,
                kind,
                header - (index + 1) * SLOT,
            )?);
        }
        Ok(())
    }

    /// Native code has the addresses of its arguments. So when a stack grows into a new block, the references stay
    /// in the old one, and their slots in the new one are `redirected` there.
    fn arguments(
        &self,
        frame: &Frame,
        variables: &[Variable],
        redirected: bool,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        for variable in variables {
            let slot = match Kind::of(&variable.descriptor) {
                Some(Kind::Reference) if redirected => {
                    let old = self
                        .image
                        .stack_address(frame.arg0 - u64::from(variable.slot) * SLOT)?;
                    self.read(SlotKind::Local, variable.slot, Some(Kind::Reference), old)?
                }
                Some(kind) => self.local(frame, variable.slot, kind)?,
                None => continue,
            };
            slots.push(named(slot, Some(variable)));
        }
        Ok(())
    }

    fn special(
        &mut self,
        frame: &Frame,
        role: Role,
        method: Option<Address>,
        flags: u64,
        pushed: &Range<Address>,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        let (image, layout) = (self.image, self.layout);
        let method = method
            .map(|method| self.vm.walker.methods.get(method))
            .transpose()?;
        let redirected = flags & layout.jni.redirected != 0;
        if self.detail == Detail::Slots {
            if let Some(method) = &method {
                self.arguments(frame, &parameters(self.vm, method), redirected, slots)?;
            }
            self.pushed_references(role, flags, pushed, slots)?;
        }
        // A synchronized native method has no slot for its monitor: that is its class's, or its receiver's.
        let modifiers = &image.layout.methods;
        match method {
            Some(method)
                if role == Role::Jni && method.rom.modifiers & modifiers.synchronized != 0 =>
            {
                let object = if method.rom.modifiers & modifiers.is_static != 0 {
                    method.class.address() + image.layout.class.mirror
                } else if redirected {
                    image.stack_address(frame.arg0)?
                } else {
                    frame.arg0
                };
                self.add_monitor(slots, object)
            }
            _ => Ok(()),
        }
    }

    fn pushed_references(
        &mut self,
        role: Role,
        flags: u64,
        pushed: &Range<Address>,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        let (image, layout) = (self.image, self.layout);
        // The first few JNI local references are pushed on the frame, before anything else.
        let count = if role == Role::Jni {
            flags & layout.jni.pushed
        } else {
            0
        };
        for index in 0..(pushed.end - pushed.start) / SLOT {
            let slot = pushed.end - (index + 1) * SLOT;
            let word = image.word(slot)?;
            let slot = if index < count && word & 1 != 0 {
                Address(word - 1)
            } else {
                slot
            };
            self.append(
                slots,
                if index < count {
                    SlotKind::JniLocal
                } else {
                    SlotKind::Operand
                },
                slot,
            )?;
        }
        if role == Role::Jni && flags & layout.jni.allocated != 0 {
            self.further_references(slots)?;
        }
        Ok(())
    }

    /// A native frame owns the newest tables: those that it pushed itself, down to the one that the VM made for it.
    fn further_references(&mut self, slots: &mut Vec<Slot>) -> Result<()> {
        let (image, fields) = (self.image, &self.layout.local_references);
        for table in image.list(
            "the list of local references",
            self.local_references,
            fields.previous,
        )? {
            for slot in image.pool(image.pointer(table + fields.references)?)? {
                self.append(slots, SlotKind::JniLocal, slot)?;
            }
            self.local_references = image.pointer(table + fields.previous)?;
            if image.word(table + fields.kind)? == self.layout.jni.internal {
                break;
            }
        }
        Ok(())
    }
}
