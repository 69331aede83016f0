//! The frames of one OS thread: the VM steps over its own code, and the unwinder over the rest.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Activation, JavaFrames, Result, Vm, limits};
use jweft_target::{Address, Registers, Signal};
use jweft_unwind::{Found, Frame, Step, Stop};
use rustc_hash::FxHashSet;

use super::MixedStacks;

/// How many activations beneath a gap are tried as a place to go on from.
const RESUME_ATTEMPTS: usize = 64;

/// One frame on an OS stack.
pub(super) enum OsFrame {
    Native(Frame),
    /// Code that the VM stepped over, with its name for it.
    Generated(Frame, Rc<str>),
    /// The kernel's frame beneath a signal handler.
    Signal(Option<Signal>),
    /// Why frames are missing.
    Gap(String),
}

/// A frame, and the indices of the activations that run in it or that it hides.
pub(super) type Placed = (OsFrame, Range<usize>);

/// One walk down an OS stack.
pub(super) struct OsStackWalk<'a> {
    mixed_stacks: &'a MixedStacks,
    vm: &'a dyn Vm,
    /// As the VM knows the thread.
    os_tid: u32,
    java: JavaFrames,
    frames: Vec<Placed>,
    /// The lowest stack address at which another gap may begin.
    next_gap: Address,
    /// A signal frame may lead anywhere, so a damaged one may lead back to itself.
    signal_frames: FxHashSet<Address>,
}

impl<'a> OsStackWalk<'a> {
    pub(super) fn new(mixed_stacks: &'a MixedStacks, vm: &'a dyn Vm, os_tid: u32) -> Self {
        Self {
            mixed_stacks,
            vm,
            os_tid,
            java: JavaFrames::new(os_tid),
            frames: Vec::new(),
            next_gap: Address::NULL,
            signal_frames: FxHashSet::default(),
        }
    }

    /// Every frame, innermost first. `position` is an address on the thread's stack. Beneath a gap the walk goes
    /// on from one of `activations`, if it can.
    pub(super) fn of_thread(
        mut self,
        position: Option<Address>,
        activations: &[Activation],
    ) -> Result<Vec<Placed>> {
        self.java.extend(activations);
        let process = &self.mixed_stacks.process;
        let stack = position
            .and_then(|at| process.mapping_at(at))
            .map(|mapping| mapping.start..mapping.end);
        let tid = stack
            .and_then(|stack| process.thread_on(self.os_tid, stack))
            .map_or(self.os_tid, |thread| thread.tid);
        let mut next = match self.mixed_stacks.unwinder.top(tid) {
            Ok(frame) => Some(frame),
            Err(stop) => self.gap(stop.to_string(), Address::NULL, activations),
        };
        while let Some(frame) = next {
            process.memory().check_cancelled()?;
            let sp = frame.sp;
            if self.frames.len() >= limits::STACK_DEPTH {
                self.gap(
                    format!("the stack has more than {} frames", limits::STACK_DEPTH),
                    sp,
                    &[],
                );
                break;
            }
            next = self
                .step(frame)
                .unwrap_or_else(|reason| self.gap(reason, sp, activations));
        }
        process.memory().check_cancelled()?;
        Ok(self.frames)
    }

    /// Records `frame`, unless it proves not to be one, and returns the frame beneath.
    fn step(&mut self, frame: Frame) -> std::result::Result<Option<Frame>, String> {
        match (self.java).step(self.vm, &frame.registers, frame.interrupted()) {
            Ok(None) => {}
            Ok(Some(step)) => {
                let caller = Frame::new(step.caller, Found::Vm);
                // OpenJ9 moves between a C stack and a Java stack, which may lie either way round.
                let stack = |sp| {
                    self.mixed_stacks
                        .process
                        .mapping_at(sp)
                        .map(|mapping| mapping.start)
                };
                let caller = caller.and_then(|caller| match (stack(caller.sp), stack(frame.sp)) {
                    (Some(older), Some(newer)) if older != newer => Ok(caller),
                    _ => frame.checked_caller(caller),
                });
                self.frames
                    .push((OsFrame::Generated(frame, step.name), step.java));
                return caller.map(Some).map_err(|stop| stop.to_string());
            }
            Err(error) => {
                // A return address needs no line here: the gap shows the Java frame that it belongs to.
                if frame.interrupted() {
                    self.push(OsFrame::Generated(frame, "generated code".into()));
                }
                return Err(error.to_string());
            }
        }
        let step = self.mixed_stacks.unwinder.step(&frame);
        match step {
            Ok(Step::Signal(signal, interrupted)) if self.signal_frames.insert(frame.sp) => {
                self.push(OsFrame::Signal(signal));
                Ok(Some(interrupted))
            }
            Ok(Step::Signal(..)) => Err(Stop::Backwards(frame.sp).to_string()),
            Err(stop @ Stop::NotCode(_)) if !frame.interrupted() => Err(stop.to_string()),
            step => {
                self.push(OsFrame::Native(frame));
                match step {
                    Ok(Step::Caller(caller)) => Ok(Some(caller)),
                    Ok(_) => Ok(None),
                    Err(stop) => Err(stop.to_string()),
                }
            }
        }
    }

    /// Records a frame in which no Java method runs.
    fn push(&mut self, frame: OsFrame) {
        let placed = self.frames.last().map_or(0, |(_, java)| java.end);
        self.frames.push((frame, placed..placed));
    }

    /// Records a gap above `sp`, and returns the first frame beneath it that the VM can step over.
    fn gap(&mut self, reason: String, sp: Address, activations: &[Activation]) -> Option<Frame> {
        // Each gap lies above the last, so the walk ends.
        let floor = sp.max(self.next_gap);
        self.next_gap = floor + 1;
        let next = self.frame_beneath(floor, activations);
        let hidden = match &next {
            Some(frame) => self.java.take_above(frame.sp),
            None => self.java.take_rest(),
        };
        self.frames.push((OsFrame::Gap(reason), hidden));
        next
    }

    fn frame_beneath(&self, floor: Address, activations: &[Activation]) -> Option<Frame> {
        let beneath = activations
            .partition_point(|activation| activation.os_position.is_none_or(|at| at <= floor));
        activations[beneath..]
            .iter()
            .take(RESUME_ATTEMPTS)
            .find_map(|activation| {
                let extent = activation.extent.as_ref().filter(|it| it.start > floor)?;
                activation
                    .os_position
                    .filter(|position| extent.contains(position))?;
                let mut registers = Registers::new(self.mixed_stacks.process.arch());
                registers.set_pc(activation.pc?);
                registers.set_sp(extent.start);
                self.vm.step(self.os_tid, &registers, false).ok()??;
                Frame::new(registers, Found::Vm).ok()
            })
    }
}
