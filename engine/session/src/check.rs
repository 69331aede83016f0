//! Checks that the JVM's records of its threads agree with each other.

use jweft_analysis::{Filter, Selection};
use jweft_model::text::{Label, Plural};
use jweft_model::{Detail, Object, Peer, Result, State, Thread, Value, VmState, Walk, frames};
use jweft_target::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Session;

/// Where a [`Problem`] lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProblemKind {
    /// In the `Thread` object.
    Thread,
    /// Between a thread, its continuation and its carrier.
    Links,
    /// In the chain of frames.
    Walk,
    /// In a slot of a frame.
    Reference,
}

/// Something that is wrong with one thread.
pub struct Problem {
    /// Where it lies.
    pub kind: ProblemKind,
    /// The thread.
    pub thread: Thread,
    /// What is wrong. Untrusted text.
    pub explanation: String,
}

/// What a check found.
#[derive(Default)]
pub struct Checked {
    /// How many threads were checked.
    pub threads: usize,
    /// How many frames they have.
    pub frames: usize,
    /// How many references those hold.
    pub references: usize,
    /// The problems within the limit.
    pub problems: Vec<Problem>,
    /// How many there are in all.
    pub found: usize,
    /// Running threads that were caught in the middle of a change.
    pub unchecked: usize,
}

struct Check<'a> {
    session: &'a Session,
    /// The threads on OS threads, whatever the filters say.
    running: FxHashMap<Object, &'a Thread>,
    limit: usize,
    unchecked: FxHashSet<Option<Address>>,
    result: Checked,
}

impl Session {
    /// Checks the threads that pass, and keeps the first `limit` problems.
    pub fn check(&self, filter: &Filter, limit: usize) -> Result<Checked> {
        let (threads, _) = self.selected_threads(filter, None)?;
        let selection = Selection::new(&threads, self.vm().stacks(), filter, None);
        selection.report_incomplete(self.warnings());
        let running = threads.iter().filter(|thread| thread.on_os.is_some());
        let mut check = Check {
            session: self,
            running: running.filter_map(|it| Some((it.object?, it))).collect(),
            limit,
            unchecked: FxHashSet::default(),
            result: Checked::default(),
        };
        check.ids(&selection);
        self.each(&selection, "checking stacks", |_, it| check.thread(it))?;
        Ok(Checked {
            threads: selection.len(),
            unchecked: check.unchecked.len(),
            ..check.result
        })
    }
}

impl Check<'_> {
    fn add(&mut self, kind: ProblemKind, thread: &Thread, explanation: String) {
        if kind == ProblemKind::Links && self.is_changing_carrier(thread) {
            return;
        }
        if kind != ProblemKind::Thread && self.is_running(thread) {
            if self.unchecked.insert(thread.address()) {
                let label = Label::of(thread);
                (self.session.warnings()).gap(format!(
                    "thread {label} was running, and could not be checked: {explanation}"
                ));
            }
            return;
        }
        self.result.found += 1;
        if self.result.problems.len() < self.limit {
            self.result.problems.push(Problem {
                kind,
                thread: thread.clone(),
                explanation,
            });
        }
    }

    fn ids(&mut self, selection: &Selection) {
        // An id of 0 is that of a thread whose constructor has yet to finish.
        let ids = (selection.iter().zip(0_u32..))
            .filter_map(|(it, at)| Some((it.id.filter(|&id| id != 0)?, at)));
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        for pair in ids.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let [first, second] = [pair[0].1, pair[1].1].map(|at| selection.get(at as usize));
            let other = first.address().unwrap_or_default();
            self.add(
                ProblemKind::Thread,
                second,
                format!("the thread at {other} has the same id"),
            );
        }
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        let vm = self.session.vm();
        if let Some(error) = &thread.error {
            self.add(ProblemKind::Thread, thread, error.to_string());
        }
        let found = match vm.inconsistencies(thread) {
            Err(error) if !error.is_cancelled() => vec![error.to_string()],
            found => found?,
        };
        found
            .into_iter()
            .for_each(|it| self.add(ProblemKind::Links, thread, it));
        self.pair(thread, thread.carrier(), Thread::carries, "its carrier");
        self.pair(
            thread,
            thread.carries(),
            Thread::carrier,
            "the thread that it carries",
        );

        let walk = vm.walk(thread, Detail::Slots);
        self.result.frames += walk.activations.len();
        let waits = matches!(
            thread.state,
            Some(State::Waiting | State::TimedWaiting | State::Blocked)
        );
        if let Some(error) = walk.end.error() {
            let frames = Plural(walk.activations.len(), "frame");
            self.add(
                ProblemKind::Walk,
                thread,
                format!("the walk ends after {frames}: {error}"),
            );
        } else if thread.is_virtual && waits && walk.activations.is_empty() {
            self.add(
                ProblemKind::Walk,
                thread,
                "it waits, yet has no frames".into(),
            );
        }
        self.references(thread, &walk)
    }

    /// Whether its OS thread was stopped in Java code or the VM's, and so perhaps in the middle of changing frames.
    fn is_running(&self, thread: &Thread) -> bool {
        let carrier = thread
            .carrier()
            .and_then(|it| self.running.get(&it.object?));
        let state = carrier.map_or(thread.vm_state, |carrier| carrier.vm_state);
        matches!(state, Some(VmState::InJava | VmState::InVm))
    }

    /// Whether the carrier that it names is mounting or unmounting a thread. That sets the links one by one, and a
    /// lock or a safepoint can hold it up between two of them.
    fn is_changing_carrier(&self, thread: &Thread) -> bool {
        let (vm, library) = (self.session.vm(), self.session.library());
        let named = thread
            .object
            .and_then(|it| library.carrier(vm.heap(), it).ok()?);
        let Some(carrier) = named.and_then(|named| self.running.get(&named)) else {
            return false;
        };
        // Compiled code that was stopped in mid-course may not show that it is inside either method.
        let is_at_work = !matches!(carrier.vm_state, Some(VmState::Blocked | VmState::InNative));
        is_at_work && carrier.state == Some(State::Runnable) && carrier.carries().is_none()
            || vm
                .walk(carrier, Detail::Frames)
                .activations
                .iter()
                .any(|activation| {
                    let method = vm.stacks().method_of(activation.frame);
                    ["mount", "unmount"]
                        .iter()
                        .any(|name| method.is("java.lang.VirtualThread", name))
                })
    }

    /// Checks that the other half of a mounted pair names this one.
    fn pair(
        &mut self,
        thread: &Thread,
        peer: Option<&Peer>,
        back: fn(&Thread) -> Option<&Peer>,
        role: &str,
    ) {
        let Some(peer) = peer else { return };
        let other = peer.object.and_then(|object| self.running.get(&object));
        if other.and_then(|other| back(other)?.object) != thread.object {
            let label = Label(peer.id, &peer.name);
            self.add(
                ProblemKind::Links,
                thread,
                format!("{role}, {label}, does not name it in turn"),
            );
        }
    }

    fn references(&mut self, thread: &Thread, walk: &Walk) -> Result<()> {
        let vm = self.session.vm();
        for activation in &walk.activations {
            for slot in &activation.slots {
                let fault = match slot.value {
                    Err(ref why) if slot.damaged => format!("is damaged: {why}"),
                    Ok(Value::Reference(Some(object))) => {
                        self.result.references += 1;
                        match vm.heap().class_of(object) {
                            Ok(_) => continue,
                            Err(error) if error.is_cancelled() => return Err(error),
                            Err(error) => format!("holds {object}, which is no object: {error}"),
                        }
                    }
                    _ => continue,
                };
                let (kind, frame) = (
                    slot.kind.name(),
                    frames::Element(vm.stacks(), activation.frame),
                );
                self.add(
                    ProblemKind::Reference,
                    thread,
                    format!("{kind} {} of {frame} {fault}", slot.index),
                );
            }
        }
        Ok(())
    }
}
