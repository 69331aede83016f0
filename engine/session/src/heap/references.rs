//! The references that an object holds, and how strongly.

use jweft_model::{
    Class, Detail, Field, FrameId, Heap, Kind, Measured, Object, Referring, Result, Slot, Thread,
    Vm,
};
use rustc_hash::FxHashMap;

use crate::values::DamagedSlots;

/// The elements of an array that are read at once.
pub const RUN: u32 = 4096;

/// How firmly a reference holds its object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Strong,
    /// Until its finalizer has run.
    Final,
    /// Until memory runs short.
    Soft,
    /// A weak or a phantom reference.
    Weak,
}

/// Where an object holds a reference.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Field(&'a Field),
    /// Among the [`RUN`] elements from this one on.
    Elements(u32),
    Frame(FrameId, &'a Slot),
    /// In a JNI local reference that belongs to no frame.
    Handle,
    /// In a register, or a word of a frame that the VM has no record of.
    Loose,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    ArrayOfReferences,
    /// It has the static fields of a class.
    Mirror,
    /// It has frames, unless they are those of a live thread.
    Continuation,
    /// It is a reference that holds its object for a while, and is not followed.
    Deferred,
}

struct Layout {
    form: Form,
    fields: Vec<Field>,
}

/// Reads the references up to some strength.
pub struct References<'a> {
    vm: &'a dyn Vm,
    pub heap: &'a dyn Heap,
    weakest: Strength,
    layouts: FxHashMap<Class, Layout>,
    elements: Vec<Object>,
    pub damage: DamagedSlots,
    /// The soft references and finalizers that were too weak to be followed.
    pub deferred: Vec<Object>,
}

type Visit<'v> = dyn FnMut(Place, Object) + 'v;

impl<'a> References<'a> {
    pub fn new(vm: &'a dyn Vm, weakest: Strength) -> Self {
        Self {
            vm,
            heap: vm.heap(),
            weakest,
            layouts: FxHashMap::default(),
            elements: Vec::new(),
            damage: DamagedSlots::default(),
            deferred: Vec::new(),
        }
    }

    #[cold]
    fn read_layout(&mut self, class: Class) -> Result<&Layout> {
        let ancestry = self.heap.ancestry(class)?;
        let is_a = |name| ancestry.iter().any(|(_, info)| &*info.name == name);
        let strength = match () {
            () if is_a("java.lang.ref.FinalReference") => Strength::Final,
            () if is_a("java.lang.ref.SoftReference") => Strength::Soft,
            () => Strength::Weak,
        };
        let mut fields = Vec::new();
        for (_, info) in &ancestry {
            let is_followed = |field: &&Field| match (&*info.name, &*field.name) {
                _ if field.is_static || field.kind != Kind::Reference => false,
                ("java.lang.ref.Reference", "referent") => self.weakest >= strength,
                ("java.lang.ref.Reference", "discovered") => false,
                _ => true,
            };
            fields.extend(info.fields.iter().filter(is_followed).cloned());
        }
        let form = match () {
            () if ancestry[0].1.element == Some(Kind::Reference) => Form::ArrayOfReferences,
            () if self.weakest < strength && strength < Strength::Weak => Form::Deferred,
            () if is_a("java.lang.Class") => Form::Mirror,
            () if is_a("jdk.internal.vm.Continuation")
                && !is_a("java.lang.VirtualThread$VThreadContinuation") =>
            {
                Form::Continuation
            }
            () => Form::Plain,
        };
        Ok(self.layouts.entry(class).or_insert(Layout { form, fields }))
    }

    /// Where the objects of a class have the references that are followed.
    pub fn referring(&mut self, class: Class) -> Result<Referring> {
        let layout = self.read_layout(class)?;
        Ok(match layout.form {
            Form::Plain | Form::Deferred => {
                Referring::Fields(layout.fields.iter().map(|it| it.offset).collect())
            }
            Form::ArrayOfReferences => Referring::Elements,
            Form::Mirror | Form::Continuation => Referring::Elsewhere,
        })
    }

    /// Visits what `object` refers to. If it is a live `thread`, that includes what its frames hold.
    #[inline]
    pub fn each(
        &mut self,
        Measured { object, class, .. }: Measured,
        thread: Option<&Thread>,
        mut visit: impl FnMut(Place, Object),
    ) -> Result<()> {
        if let Some(thread) = thread {
            self.in_thread(thread, &mut visit)?;
        }
        let heap = self.heap;
        let layout = match self.layouts.get(&class) {
            Some(layout) => layout,
            None => self.read_layout(class)?,
        };
        for field in &layout.fields {
            if let Some(target) = heap.reference(object, field.offset)? {
                visit(Place::Field(field), target);
            }
        }
        match layout.form {
            Form::Plain => Ok(()),
            form => self.beyond_fields(object, form, &mut visit),
        }
    }

    /// Visits what the frames of a live thread hold.
    #[inline(never)]
    pub fn in_thread(&mut self, thread: &Thread, visit: &mut Visit) -> Result<()> {
        self.in_frames(thread, visit);
        (self.vm.local_references(thread)?.into_iter()).for_each(|it| visit(Place::Handle, it));
        (self.vm.loose_references(thread)?.into_iter()).for_each(|it| visit(Place::Loose, it));
        Ok(())
    }

    #[inline(never)]
    fn beyond_fields(&mut self, object: Object, form: Form, visit: &mut Visit) -> Result<()> {
        let heap = self.heap;
        match form {
            Form::Plain => {}
            Form::Deferred => self.deferred.push(object),
            Form::ArrayOfReferences => {
                let length = heap.array(object)?.length;
                for first in (0..length).step_by(RUN as usize) {
                    self.elements.clear();
                    heap.present_elements(
                        object,
                        first..length.min(first + RUN),
                        &mut self.elements,
                    )?;
                    self.elements
                        .iter()
                        .for_each(|&it| visit(Place::Elements(first), it));
                }
            }
            Form::Mirror => {
                if let Some(class) = heap.mirrored(object)? {
                    let info = heap.class(class)?;
                    for field in info
                        .fields
                        .iter()
                        .filter(|it| it.is_static && it.kind == Kind::Reference)
                    {
                        if let Some(target) = heap.static_value(class, field)?.object() {
                            visit(Place::Field(field), target);
                        }
                    }
                }
            }
            Form::Continuation => self.in_frames(&self.vm.thread_at(object.address())?, visit),
        }
        Ok(())
    }

    fn in_frames(&mut self, thread: &Thread, visit: &mut Visit) {
        let walk = self.vm.walk(thread, Detail::Slots);
        self.damage.add(thread, &walk);
        if let Some(error) = walk.end.error() {
            (self.vm.heap().warnings()).gap(format!("what some frames hold is missing: {error}"));
        }
        for activation in &walk.activations {
            for slot in &activation.slots {
                // An object that the compiler took apart holds its fields through the frame.
                let mut parts = vec![slot];
                while let Some(part) = parts.pop() {
                    parts.extend(part.unallocated.iter().flat_map(|it| &it.members));
                    if let Some(target) = part.value.as_ref().ok().and_then(|it| it.object()) {
                        visit(Place::Frame(activation.frame, slot), target);
                    }
                }
            }
        }
    }
}
