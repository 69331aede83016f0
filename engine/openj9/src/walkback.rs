//! Where an exception was made. The VM notes one pc for each frame in `Throwable.walkback`: in compiled code, or in
//! a method's bytecodes.

use jweft_model::{Class, Error, FrameId, FrameKind, Heap, Object, Result, Value};
use jweft_target::Address;

use crate::vm::OpenJ9;

impl OpenJ9 {
    /// See [`Vm::thrown_at`](jweft_model::Vm::thrown_at).
    pub fn read_walkback(&self, throwable: Object, most: usize) -> Result<Vec<FrameId>> {
        let (heap, methods) = (&self.heap, &self.walker.methods);
        let Some(walkback) = self.library.at(heap, throwable).get("walkback")? else {
            return Ok(Vec::new());
        };
        let (array, classes) = (heap.array(walkback.object())?, self.classes_by_rom()?);
        let corrupt =
            |detail| Error::corrupt("the stack trace", walkback.object().address(), detail);
        let mut frames = Vec::new();
        for index in 0..array.length.min(most.try_into().unwrap_or(u32::MAX)) {
            let pc = match heap.element_value(walkback.object(), index)? {
                Value::Long(0) => break,
                Value::Long(pc) => Address(pc as u64),
                _ => return Err(corrupt("it is no array of addresses".into())),
            };
            match self.walker.jit.site(methods, pc)? {
                Some(site) => frames.extend(&site.frames),
                None => frames.push(
                    (self.interpreted_at(classes, pc)?)
                        .ok_or_else(|| corrupt(format!("{pc} is in no method that is loaded")))?,
                ),
            }
        }
        // Compiled code may have inlined the exception's constructors, which a trace leaves out.
        let ancestry = heap.ancestry(heap.class_of(throwable)?)?;
        let is_own = |frame: &FrameId| {
            let method = methods.stacks.method_of(*frame);
            matches!(&*method.name, "<init>" | "fillInStackTrace")
                && ancestry.iter().any(|it| Some(it.0) == method.holder)
        };
        let shown = frames.into_iter().skip_while(is_own);
        Ok(shown
            .filter(|&it| !methods.stacks.frame(it).hidden)
            .collect())
    }

    /// The classes, in the order of the addresses of their read-only parts.
    fn classes_by_rom(&self) -> Result<&[(Address, Class)]> {
        let read = || {
            let classes = self.heap.classes()?.into_iter();
            let placed = classes.map(|class| Ok((self.image.rom_class(class)?, class)));
            let mut placed = placed.collect::<Result<Vec<_>>>()?;
            placed.sort_unstable();
            Ok(placed)
        };
        jweft_classlib::cached(&self.by_rom, read).map(Vec::as_slice)
    }

    fn interpreted_at(&self, classes: &[(Address, Class)], pc: Address) -> Result<Option<FrameId>> {
        let methods = &self.walker.methods;
        let Some(&(_, class)) = classes[..classes.partition_point(|it| it.0 <= pc)].last() else {
            return Ok(None);
        };
        for address in self.methods_of(class)? {
            let method = methods.get(address)?;
            let code = &method.rom.bytecodes;
            // A native method is noted by the address of its header.
            if (code.start - self.image.layout.rom_method.size..code.end).contains(&pc) {
                let bci = code.contains(&pc).then(|| (pc - code.start) as u32);
                return methods.frame(&method, bci, FrameKind::Unknown).map(Some);
            }
        }
        Ok(None)
    }
}
