//! One backtrace from two: an OS thread's native frames and a Java thread's activations, merged by stack address.

mod crash;
mod os_stack;

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{Activation, FrameKind, Result, Thread, Vm, Walk};
use jweft_snapshot::NativeFrame;
use jweft_target::{Address, Process, Registers, Signal};
use jweft_unwind::{Found, Frame, Name, Step, Unwinder};
use rustc_hash::FxHashSet;

use os_stack::{OsFrame, OsStackWalk};

/// A thread's Java and native frames in their true order.
pub struct MixedStack {
    /// Innermost first. Every activation of the walk is here, whatever became of the native frames.
    pub entries: Vec<Entry>,
    /// Why native frames are missing, if any are.
    pub end: Option<String>,
}

/// One line of a [`MixedStack`].
pub enum Entry {
    /// The activation at this index of the walk.
    Java(usize),
    /// A native function, or a stub of the VM. [`MixedStacks::with_sources`] has more to say of it.
    Native(NativeFrame),
    /// A signal handler was called here. The next entry is the frame that it interrupted.
    Signal(Option<Signal>),
    /// Native frames are missing from here on, or up to the next native entry. [`MixedStack::end`] says why.
    Gap,
}

/// A frame of an OS stack, for a debugger that can't get past generated code.
pub struct UnwoundFrame {
    /// As far as they are known. A gap has none.
    pub registers: Option<Registers>,
    /// The VM's name for generated code, or what lies between two frames. `None` for a native function.
    pub remark: Option<String>,
    /// Whether its pc is the next instruction, and no return address.
    pub interrupted: bool,
    /// The indexes of the activations that run in it.
    pub java: Range<usize>,
}

impl crate::Session {
    /// Every frame of an OS thread, innermost first, with its place among the thread's `activations`.
    pub fn unwind(&self, os_tid: u32, activations: &[Activation]) -> Result<Vec<UnwoundFrame>> {
        let position = activations.iter().find_map(|it| it.os_position);
        let walk = OsStackWalk::new(self.mixed_stacks(), self.vm(), os_tid);
        let unwound = |(frame, java)| {
            let (frame, remark) = match frame {
                OsFrame::Native(frame) => (Some(frame), None),
                OsFrame::Generated(frame, name) => (Some(frame), Some(name.to_string())),
                OsFrame::Signal(_) => (None, Some("signal handler called".to_owned())),
                OsFrame::Gap(why) => (None, Some(format!("native frames are missing: {why}"))),
            };
            UnwoundFrame {
                interrupted: frame.as_ref().is_some_and(Frame::interrupted),
                registers: frame.map(|frame| frame.registers),
                remark,
                java,
            }
        };
        Ok(walk
            .of_thread(position, activations)?
            .into_iter()
            .map(unwound)
            .collect())
    }
}

/// Merges the stacks of one stop, and keeps the unwind tables and debug information that it has read.
pub struct MixedStacks {
    process: Rc<Process>,
    unwinder: Unwinder,
}

impl MixedStacks {
    pub fn new(process: Rc<Process>) -> Self {
        Self {
            unwinder: Unwinder::new(process.clone()),
            process,
        }
    }

    /// Merges `walk`, the stack of `thread`. A mounted virtual thread and its carrier each get their own part of the
    /// OS thread. The only error is an interruption.
    pub fn merge(&self, vm: &dyn Vm, thread: &Thread, walk: &Walk) -> Result<MixedStack> {
        let Some(os_tid) = thread.os_tid() else {
            return Ok(MixedStack {
                entries: (0..walk.activations.len()).map(Entry::Java).collect(),
                end: None,
            });
        };
        let position = walk
            .activations
            .iter()
            .find_map(|activation| activation.os_position);
        let frames = OsStackWalk::new(self, vm, os_tid).of_thread(position, &walk.activations)?;
        let total = walk.activations.len();
        let own = if total > 0 && thread.carrier().is_some() {
            // The frames beneath a virtual thread's last activation are its carrier's.
            let end = frames.iter().position(|(_, java)| java.start == total);
            &frames[..end.unwrap_or(frames.len())]
        } else if thread.carries().is_some() {
            // If no frame holds an activation, the last one is the gap that hides them.
            let first = frames.iter().position(|(_, java)| java.end > 0);
            &frames[first.unwrap_or(frames.len().saturating_sub(1))..]
        } else {
            &frames
        };

        let is_java = |it: &Activation| vm.stacks().frame(it.frame).kind != FrameKind::Stub;
        let mut mixed = MixedStack {
            entries: Vec::new(),
            end: None,
        };
        for (frame, java) in own {
            if let OsFrame::Gap(reason) = frame {
                mixed.entries.push(Entry::Gap);
                mixed.end.get_or_insert_with(|| reason.clone());
            }
            mixed.entries.extend(java.clone().map(Entry::Java));
            match frame {
                // A stub's activation is hidden, and the one that a signal interrupted must not be.
                OsFrame::Generated(at, _)
                    if at.found == Found::Signal
                        && !walk.activations[java.clone()].iter().any(is_java) =>
                {
                    mixed
                        .entries
                        .extend(self.describe(frame).map(Entry::Native))
                }
                OsFrame::Generated(..) if !java.is_empty() => {}
                OsFrame::Signal(signal) => mixed.entries.push(Entry::Signal(*signal)),
                frame => mixed
                    .entries
                    .extend(self.describe(frame).map(Entry::Native)),
            }
        }
        let placed = own.last().map_or(0, |(_, java)| java.end);
        // OpenJ9 gives a thread that has left Java one frame, for the native code that attached it.
        if walk.activations.iter().skip(placed).any(is_java) {
            mixed.entries.extend((placed..total).map(Entry::Java));
            mixed.end.get_or_insert_with(|| {
                "the native stack ends above some Java frames, so their place in it is unknown"
                    .to_owned()
            });
        }
        self.process.memory().check_cancelled()?;
        self.note_missing_files(vm, &mixed);
        Ok(mixed)
    }

    /// The native frames of an OS thread, innermost first, as far as they can be found.
    pub fn native_frames(&self, vm: &dyn Vm, os_tid: u32) -> Result<Vec<NativeFrame>> {
        let frames = OsStackWalk::new(self, vm, os_tid).of_thread(None, &[])?;
        Ok(frames
            .iter()
            .filter_map(|(frame, _)| self.describe(frame))
            .collect())
    }

    /// Target memory may be enough to unwind a library, but holds only its exported names.
    fn note_missing_files(&self, vm: &dyn Vm, mixed: &MixedStack) {
        let modules = mixed.entries.iter().filter_map(|entry| match entry {
            Entry::Native(frame) => self.process.module_at(frame.instruction),
            _ => None,
        });
        let mut seen = FxHashSet::default();
        for module in modules.filter(|it| it.path().is_absolute() && seen.insert(it.path())) {
            if let Err(why) = module.file() {
                let path = module.path().display();
                let note = format!("frames in {path} may lack names and lines: {why}");
                vm.heap().warnings().note(note);
            }
        }
    }

    /// The stack pointer at which a signal that is still being handled interrupted an OS thread: the first signal's.
    pub fn interrupted_sp(&self, tid: u32) -> Option<Address> {
        /// More frames than a signal stack holds.
        const HANDLER_DEPTH: usize = 4096;
        let beneath = |frame: &Frame| match self.unwinder.step(frame).ok()? {
            Step::Caller(next) | Step::Signal(_, next) => Some(next),
            Step::Bottom => None,
        };
        std::iter::successors(self.unwinder.top(tid).ok(), beneath)
            .take(HANDLER_DEPTH)
            .filter(|frame| frame.found == Found::Signal)
            .last()
            .map(|frame| frame.sp)
    }

    /// An OS frame by its symbol alone.
    fn describe(&self, os_frame: &OsFrame) -> Option<NativeFrame> {
        let (frame, generated) = match os_frame {
            OsFrame::Signal(..) | OsFrame::Gap(..) => return None,
            OsFrame::Native(frame) => (frame, None),
            OsFrame::Generated(frame, name) => (frame, Some(name)),
        };
        let mut record = NativeFrame {
            pc: frame.pc,
            symbol: generated.map(|name| name.to_string()),
            offset: None,
            module: None,
            file: None,
            line: None,
            inlined: false,
            found: frame.found,
            instruction: frame.instruction(),
        };
        if let Some(module) = self.process.module_at(record.instruction) {
            let name = Name::of_symbol(module, record.instruction);
            record.offset = Some(frame.pc - name.start.unwrap_or(Address(module.bias())));
            record.symbol = name.function;
            record.module = Some(module.name().to_owned());
        }
        Some(record)
    }

    /// A frame with what debug information adds: its line, and before it the functions that are inlined there.
    /// That may take seconds, and reads only files, so let a live process go first.
    pub fn with_sources(&self, frame: &NativeFrame) -> Vec<NativeFrame> {
        let names = self.unwinder.names(frame.instruction);
        let named = |name: &Name| NativeFrame {
            symbol: name.function.clone().or_else(|| frame.symbol.clone()),
            file: name.file.clone(),
            line: name.line,
            ..frame.clone()
        };
        let Some((outermost, inlined)) = names.split_last() else {
            return vec![frame.clone()];
        };
        let inlined = inlined.iter().map(|name| NativeFrame {
            symbol: name.function.clone(),
            offset: None,
            inlined: true,
            ..named(name)
        });
        let outermost = NativeFrame {
            offset: outermost
                .start
                .map(|start| frame.pc - start)
                .or(frame.offset),
            ..named(outermost)
        };
        inlined
            .filter(|it| it.symbol.is_some())
            .chain([outermost])
            .collect()
    }
}
