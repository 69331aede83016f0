//! The objects that a running thread may hold where the VM keeps no record: in its registers, and in a compiled frame
//! between two safepoints.

use jweft_model::{Heap, Object, Result};

use crate::constants::WORD;
use crate::frames::Frame;
use crate::heap::Place;
use crate::threads::JavaThread;
use crate::vm::HotSpot;

/// Far more than a compiled frame takes.
const MOST_BYTES: u64 = 64 << 10;

impl HotSpot {
    /// Every word there that is the address of an object. `frames` are the innermost of `host`.
    pub(crate) fn loose_references_in(
        &self,
        host: &JavaThread,
        frames: &[Frame<'_>],
    ) -> Result<Vec<Object>> {
        let (heap, process) = (&self.heap, &self.walker.process);
        let registers = host.view.os_tid.and_then(|it| process.registers(it));
        let Some((registers, sp)) = registers.and_then(|it| Some((it, it.sp()?))) else {
            return Ok(Vec::new());
        };
        let unrecorded = frames.iter().take_while(|it| !it.site.exact).last();
        if unrecorded.is_none() && !host.view.is_in_java {
            return Ok(Vec::new());
        }
        let end = unrecorded
            .map_or(sp, |it| it.caller.sp)
            .min(sp + MOST_BYTES);
        let mut words = Vec::from_iter(registers.iter().map(|it| it.1));
        for at in (sp.0..end.0).step_by(WORD as usize) {
            words.push(heap.memory().u64(sp + (at - sp.0))?);
        }
        let place = Place::Frame {
            thread: host.address,
            sp,
        };
        let readings = |word: u64| {
            let [low, high] = [word as u32, (word >> 32) as u32].map(|it| heap.decode_narrow(it));
            [heap.stack_reference(word, place).map(|it| it.0), low, high]
        };
        let found = words
            .into_iter()
            .flat_map(readings)
            .filter_map(|it| it.ok()?);
        let is_current = |&it: &Object| heap.class_of(it).is_ok() && !heap.is_left_behind(it);
        let mut found = Vec::from_iter(found.filter(is_current));
        heap.keep_in_use(&mut found);
        heap.memory().check_not_interrupted()?;
        Ok(found)
    }
}
