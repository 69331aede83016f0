//! What keeps a mounted virtual thread on its carrier.

use jweft_model::{FrameId, Heap, Pin, PinReason, Result, Thread, Wait};

use crate::code::{BlobKind, SiteKind};
use crate::frames::Frame;
use crate::method::Role;
use crate::threads::{JavaThread, pin_count};
use crate::vm::HotSpot;

/// Native methods in which a virtual thread waits because something else pins it.
const PARKS: [&str; 2] = ["park", "wait0"];

impl HotSpot {
    /// What holds a mounted thread on its carrier. Of several causes, the innermost is named.
    pub(crate) fn pin(
        &self,
        thread: &Thread,
        host: &JavaThread,
        frames: &[Frame<'_>],
    ) -> Result<Option<Pin>> {
        let Some(entry) = host.view.virtual_entry() else {
            return Ok(None);
        };
        if frames.is_empty() {
            return Ok(None);
        }
        let pin = |reason, frame| Ok(Some(Pin { reason, frame }));
        let ids: Vec<FrameId> = frames
            .iter()
            .flat_map(|frame| &frame.site.frames)
            .copied()
            .collect();
        let visible_from = |first: usize| {
            (first..ids.len()).find(|&index| !self.interned().frame(ids[index]).hidden)
        };
        let wait = self.wait_of(thread)?;
        if matches!(wait, Some(Wait::ClassInit { .. })) {
            return pin(PinReason::ClassInitializer, visible_from(0));
        }
        let mut first = 0;
        for (index, frame) in frames
            .iter()
            .enumerate()
            .take_while(|(_, frame)| frame.chunk.is_none())
        {
            let in_downcall = frame
                .site
                .blob
                .as_ref()
                .is_some_and(|blob| blob.kind == BlobKind::Downcall);
            if in_downcall || matches!(frame.site.kind, SiteKind::CallStub | SiteKind::Upcall) {
                return pin(PinReason::NativeCall, visible_from(first));
            }
            for (depth, scope) in frame.site.scopes.iter().enumerate() {
                let method = &scope.method;
                let is_working = method.role == Role::Plain
                    && !PARKS.contains(&&*self.interned().method(method.id).name);
                if method.is_native && is_working && wait.is_none() {
                    return pin(PinReason::NativeCall, Some(first + depth));
                }
                if method.role == Role::ClassInitializer {
                    return pin(PinReason::ClassInitializer, Some(first + depth));
                }
                if self.monitors_pin && self.has_real_monitor(host, frames, index, depth) {
                    return pin(PinReason::Monitor, Some(first + depth));
                }
            }
            first += frame.site.frames.len();
        }
        if pin_count(&self.tables)?.unsigned(self.heap.memory(), entry.frame.start)? != 0 {
            return pin(PinReason::CriticalSection, visible_from(0));
        }
        // A frame between safepoints has no record of its monitors.
        if self.monitors_pin && wait.is_some() {
            return pin(PinReason::Monitor, visible_from(0));
        }
        Ok(None)
    }
}
