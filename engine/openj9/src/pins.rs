//! What holds a mounted virtual thread on its carrier. The VM keeps counts, and the stack shows the frame to blame.

use jweft_model::{Detail, FrameId, Pin, PinReason, Result, SlotKind, Wait};
use jweft_target::Address;

use crate::frame::{Body, Role, Start};
use crate::vm::OpenJ9;

impl OpenJ9 {
    /// What keeps the virtual thread whose frames `start` has on the `J9VMThread` that is running them.
    pub fn pin(&self, start: &Start, carrier: Address) -> Result<Option<Pin>> {
        let (image, layout, stacks) = (
            &self.image,
            self.image.layout.pins.get()?,
            &self.walker.methods.stacks,
        );
        let walk = self.activations(start, Detail::Monitors).activations;
        let visible_from = |index: usize| {
            (index..walk.len()).find(|&index| !stacks.frame(walk[index].frame).hidden)
        };
        let pin = |reason, frame| Ok(Some(Pin { reason, frame }));
        let count = |member| image.word(carrier + member);

        let wait = self.os_wait(carrier)?;
        if matches!(wait, Some(Wait::ClassInit { .. })) {
            return pin(PinReason::ClassInitializer, visible_from(0));
        }
        let initializer = walk
            .iter()
            .position(|each| self.runs(each.frame, "<clinit>"));
        if initializer.is_some() {
            return pin(PinReason::ClassInitializer, initializer);
        }
        // A thread that is pinned parks its carrier in a native method, which is the effect and not the cause.
        let parks = walk.first().is_some_and(|top| self.runs(top.frame, "park"));
        let native = self.first_native(start, parks.into());
        if native.is_some() || count(layout.thread.call_out_count)? > parks.into() {
            return pin(PinReason::NativeCall, visible_from(native.unwrap_or(0)));
        }
        if count(layout.thread.pin_count)? != 0 {
            return pin(PinReason::CriticalSection, visible_from(0));
        }
        let holder = walk
            .iter()
            .position(|each| each.slots.iter().any(|slot| slot.kind == SlotKind::Monitor));
        let held = !image.options.unmount_with_monitors && count(layout.thread.monitor_count)? != 0;
        if held || wait.is_some() {
            return pin(PinReason::Monitor, holder.or(visible_from(0)));
        }
        Ok(None)
    }

    fn runs(&self, frame: FrameId, method: &str) -> bool {
        let stacks = &self.walker.methods.stacks;
        &*stacks.method(stacks.frame(frame).method).name == method
    }

    /// The index of the innermost frame, from `first` on, that calls native code or that native code calls.
    fn first_native(&self, start: &Start, first: usize) -> Option<usize> {
        let (mut index, mut found) = (0, None);
        // Frames below a break in the stack can't be blamed, and the break itself is reported with the stack.
        let _ = self.walker.walk(start, |frame| {
            let native = matches!(frame.body, Body::Special { role, .. } if role != Role::Other);
            found = found.or((native && index >= first).then_some(index));
            index += frame.ids.len();
            Ok(())
        });
        // Every continuation begins with a call-in frame on a native one.
        found.filter(|found| found + 2 < index)
    }
}
