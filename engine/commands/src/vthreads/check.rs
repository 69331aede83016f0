//! `vthreads check`: whether the JVM's records of its threads agree with each other.

use std::io::Write;

use jweft_model::{Detail, Object, Peer, State, Thread, Value, Walk};
use jweft_target::Address;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{Limit, summary};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::filter::Filter;
use crate::records::{AsText, address_of};
use crate::selection::Selection;
use crate::style::{Label, Plural, Safe, Style};
use crate::{Session, frames};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    limit: Limit,
}

/// The `problem` record.
#[derive(Serialize)]
#[serde(tag = "type", rename = "problem")]
struct Problem {
    kind: &'static str,
    id: Option<i64>,
    name: jweft_model::Name,
    address: Option<AsText<Address>>,
    explanation: String,
}

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "summary")]
struct Summary {
    threads: usize,
    frames: usize,
    references: usize,
    problems: usize,
    /// Running threads that were caught in the middle of a change.
    unchecked: usize,
}

struct Check<'a> {
    session: &'a Session,
    /// The threads on OS threads, whatever the filters say.
    running: FxHashMap<Object, &'a Thread>,
    limit: usize,
    unchecked: FxHashSet<Option<Address>>,
    problems: Vec<Problem>,
    summary: Summary,
}

pub fn run(args: &Args, filter: &Filter, cx: &mut Context) -> Result<()> {
    let session = cx.session()?;
    let selection = Selection::read(&session, filter, None)?;
    let all = session.threads(filter.reach(), &|_| false)?;
    let mut check = Check {
        session: &session,
        running: all
            .iter()
            .filter(|thread| thread.on_os.is_some())
            .filter_map(|thread| Some((thread.object?, thread)))
            .collect(),
        limit: args.limit.get(cx.out.json).unwrap_or(usize::MAX),
        unchecked: FxHashSet::default(),
        problems: Vec::new(),
        summary: Summary {
            threads: selection.len(),
            ..Summary::default()
        },
    };
    check.ids(&selection);
    selection.each(&session, "checking stacks", |_, thread| {
        check.thread(thread)
    })?;
    cx.resume();

    let Check {
        problems, summary, ..
    } = check;
    if summary.problems > 0 {
        cx.warnings.gap(format!(
            "{} found; take no other answer about those threads on trust",
            Plural(summary.problems, "problem")
        ));
    }
    let (palette, out) = (cx.out.palette, &mut cx.out);
    if out.json {
        problems
            .iter()
            .try_for_each(|problem| out.record(problem))?;
        return out.record(&summary);
    }
    let verdict = match summary.problems {
        0 => palette.paint(Style::Good, "No problems".to_owned()),
        count => palette.paint(Style::Bad, Plural(count, "problem").to_string()),
    };
    let (threads, frames) = (
        Plural(summary.threads, "thread"),
        Plural(summary.frames, "frame"),
    );
    writeln!(
        out,
        "{verdict} in {threads}, {frames} and {}.",
        Plural(summary.references, "reference")
    )?;
    if summary.unchecked > 0 {
        let count = Plural(summary.unchecked, "running thread");
        writeln!(out, "{count} could not be checked at this instant.")?;
    }
    for problem in &problems {
        write!(
            out,
            "\n{}",
            palette.paint(Style::Heading, Label(problem.id, &problem.name))
        )?;
        if let Some(address) = &problem.address {
            write!(
                out,
                "  {}",
                palette.paint(Style::Address, format_args!("cstack {}", address.0))
            )?;
        }
        writeln!(
            out,
            "\n    {}: {}",
            problem.kind,
            Safe(&problem.explanation)
        )?;
    }
    match summary.problems - problems.len() {
        0 => Ok(()),
        more => summary::left_out(Plural(more, "more problem"), "", out),
    }
}

impl Check<'_> {
    fn add(&mut self, kind: &'static str, thread: &Thread, explanation: String) {
        if kind == "links" && self.is_changing_carrier(thread) {
            return;
        }
        if kind != "thread" && self.is_running(thread) {
            if self.unchecked.insert(address_of(thread)) {
                let label = Label::of(thread);
                self.session.warnings().gap(format!(
                    "thread {label} was running, and could not be checked: {explanation}"
                ));
            }
            self.summary.unchecked = self.unchecked.len();
            return;
        }
        self.summary.problems += 1;
        if self.problems.len() < self.limit {
            let (id, name, address) = (
                thread.id,
                thread.name.clone(),
                address_of(thread).map(AsText),
            );
            self.problems.push(Problem {
                kind,
                id,
                name,
                address,
                explanation,
            });
        }
    }

    fn ids(&mut self, selection: &Selection) {
        // An id of 0 is that of a thread whose constructor has yet to finish.
        let ids = selection
            .iter()
            .zip(0_u32..)
            .filter_map(|(thread, position)| Some((thread.id.filter(|&id| id != 0)?, position)));
        let mut ids: Vec<_> = ids.collect();
        ids.sort_unstable();
        for pair in ids.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let [first, second] =
                [pair[0].1, pair[1].1].map(|position| selection.get(position as usize));
            let other = address_of(first).unwrap_or_default();
            self.add(
                "thread",
                second,
                format!("the thread at {other} has the same id"),
            );
        }
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        let vm = self.session.vm();
        if let Some(error) = &thread.error {
            self.add("thread", thread, error.to_string());
        }
        match vm.inconsistencies(thread) {
            Ok(found) => found
                .into_iter()
                .for_each(|explanation| self.add("links", thread, explanation)),
            Err(error) if error.is_cancelled() => return Err(Failure::Cancelled),
            Err(error) => self.add("links", thread, error.to_string()),
        }
        self.pair(thread, thread.carrier(), Thread::carries, "its carrier");
        self.pair(
            thread,
            thread.carries(),
            Thread::carrier,
            "the thread that it carries",
        );

        let walk = vm.walk(thread, Detail::Slots);
        self.summary.frames += walk.activations.len();
        let waits = matches!(
            thread.state,
            Some(State::Waiting | State::TimedWaiting | State::Blocked)
        );
        match walk.end.error() {
            Some(error) => self.add(
                "walk",
                thread,
                format!(
                    "the walk ends after {}: {error}",
                    Plural(walk.activations.len(), "frame")
                ),
            ),
            None if thread.is_virtual && waits && walk.activations.is_empty() => {
                self.add("walk", thread, "it waits, yet has no frames".to_owned());
            }
            None => {}
        }
        self.references(thread, &walk)
    }

    /// Whether its OS thread was stopped in Java code or the VM's, and so perhaps in the middle of changing frames.
    fn is_running(&self, thread: &Thread) -> bool {
        let carrier = thread
            .carrier()
            .and_then(|carrier| self.running.get(&carrier.object));
        let state = carrier.map_or(thread.vm_state, |carrier| carrier.vm_state);
        matches!(state, Some("IN_JAVA" | "IN_VM"))
    }

    /// Whether the carrier that it names is mounting or unmounting a thread. That sets the links one by one, and a
    /// lock or a safepoint can hold it up between two of them.
    fn is_changing_carrier(&self, thread: &Thread) -> bool {
        let (vm, library) = (self.session.vm(), self.session.library());
        let named = thread
            .object
            .and_then(|object| library.carrier(vm.heap(), object).ok()?);
        let Some(carrier) = named.and_then(|named| self.running.get(&named)) else {
            return false;
        };
        let walk = vm.walk(carrier, Detail::Frames);
        walk.activations.iter().any(|activation| {
            matches!(
                &*frames::method_name(vm.stacks(), activation.frame),
                "java.lang.VirtualThread.mount" | "java.lang.VirtualThread.unmount"
            )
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
        let named = self
            .running
            .get(&peer.object)
            .and_then(|other| back(other))
            .map(|named| named.object);
        if named != thread.object {
            self.add(
                "links",
                thread,
                format!(
                    "{role}, {}, does not name it in turn",
                    Label(peer.id, &peer.name)
                ),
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
                        self.summary.references += 1;
                        match vm.heap().class_of(object) {
                            Ok(_) => continue,
                            Err(error) if error.is_cancelled() => return Err(Failure::Cancelled),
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
                    "reference",
                    thread,
                    format!("{kind} {} of {frame} {fault}", slot.index),
                );
            }
        }
        Ok(())
    }
}
