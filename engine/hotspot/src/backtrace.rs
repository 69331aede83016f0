//! Where an exception was made. The VM notes that in `Throwable.backtrace`, and Java code sees it only on request.

use jweft_classlib::{CycleCheck, ObjectRef};
use jweft_model::{Error, FrameId, FrameKind, Heap, Object, Result, Value};

use crate::constants::backtrace::{BCIS, METHODS, MIRRORS};
use crate::vm::HotSpot;

impl HotSpot {
    /// See [`Vm::thrown_at`](jweft_model::Vm::thrown_at).
    pub(crate) fn read_backtrace(&self, throwable: Object, most: usize) -> Result<Vec<FrameId>> {
        let mut next = self.library.at(&*self.heap, throwable).get("backtrace")?;
        let (mut frames, mut cycle) = (Vec::new(), CycleCheck::default());
        while let Some(chunk) = next.filter(|_| frames.len() < most) {
            if cycle.has_returned(chunk.object()) {
                return Err(unknown_form(chunk));
            }
            self.add_chunk(chunk, &mut frames)?;
            // Releases add arrays of numbers, so the link is known by its class.
            next = None;
            for part in chunk.elements()?.skip(MIRRORS as usize + 1) {
                next = next.or(part?.filter(|it| it.class().ok() == chunk.class().ok()));
            }
        }
        Ok(frames)
    }

    fn add_chunk(&self, chunk: ObjectRef<'_>, frames: &mut Vec<FrameId>) -> Result<()> {
        let (heap, methods) = (&self.heap, &self.walker.code.methods);
        let part = |index| chunk.element(index)?.ok_or_else(|| unknown_form(chunk));
        let number = |array: ObjectRef<'_>, index: u32| {
            let is_inside = index < heap.array(array.object())?.length;
            match is_inside
                .then(|| heap.element_value(array.object(), index))
                .transpose()?
            {
                Some(Value::Short(number)) => Ok(u64::from(number as u16)),
                Some(Value::Int(number)) => Ok(u64::from(number as u32)),
                _ => Err(unknown_form(chunk)),
            }
        };
        for (index, mirror) in (0..).zip(part(MIRRORS)?.elements()?) {
            let Some(mirror) = mirror? else { break };
            let class = heap.mirrored(mirror.object())?;
            let class = class.ok_or_else(|| unknown_form(chunk))?;
            let method = methods.numbered(class, number(part(METHODS)?, index)?)?;
            let method = method.ok_or_else(|| unknown_form(chunk))?;
            let bci = number(part(BCIS)?, index)? >> 16;
            // The lines are those of the class as it is now.
            let has_changed = mirror.field("classRedefinedCount")?.int()? != 0;
            frames.push(methods.frame(&method, bci as u32, FrameKind::Unknown, has_changed));
        }
        Ok(())
    }
}

fn unknown_form(chunk: ObjectRef<'_>) -> Error {
    Error::corrupt(
        "the stack trace",
        chunk.object().address(),
        "it has a form that jweft doesn't know",
    )
}
