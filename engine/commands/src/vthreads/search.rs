//! `vthreads search`: whose stack contains an address, or refers to it.

use std::io::Write;

use jweft_model::{Activation, Detail, Location, Object, Slot, Thread, Value};
use jweft_target::Address;
use serde::Serialize;

use super::{Limit, summary};
use crate::context::Context;
use crate::failure::Result;
use crate::filter::Filter;
use crate::output::Output;
use crate::records::{AsText, address_of};
use crate::selection::Selection;
use crate::style::{Label, Plural, Safe, Style};
use crate::values::{Damage, SlotRecord};
use crate::{Session, frames};

/// Bytes in a slot.
const WORD: u64 = 8;

#[derive(clap::Args)]
pub struct Args {
    /// An object, or any address; in a debugger, any expression
    #[arg(value_name = "ADDR", required = true)]
    address: Vec<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Relation {
    /// The address is the thread's own object, continuation or structure.
    Is,
    /// The address lies in the stack.
    Contains,
    /// A slot holds the address.
    Refers,
}

/// The `match` record.
#[derive(Serialize)]
#[serde(tag = "type", rename = "match")]
struct Match {
    relation: Relation,
    id: Option<i64>,
    name: jweft_model::Name,
    address: Option<AsText<Address>>,
    os_tid: Option<u32>,
    /// The frame's number in `cstack`; for a hidden frame, in `cstack --hidden`.
    depth: Option<usize>,
    frame: Option<frames::Record>,
    slot: Option<SlotRecord>,
    #[serde(skip)]
    frame_text: String,
}

impl Match {
    fn new(relation: Relation, thread: &Thread) -> Self {
        let (id, name, address, os_tid) = (
            thread.id,
            thread.name.clone(),
            address_of(thread).map(AsText),
            thread.os_tid(),
        );
        Self {
            relation,
            id,
            name,
            address,
            os_tid,
            depth: None,
            frame: None,
            slot: None,
            frame_text: String::new(),
        }
    }
}

struct Search<'a> {
    session: &'a Session,
    address: Address,
    hidden: bool,
    limit: usize,
    matches: Vec<Match>,
    /// Matches past the limit count too.
    found: usize,
    in_a_frame: bool,
    damage: Damage,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary")]
struct Summary {
    threads: usize,
    matches: usize,
}

pub fn run(args: &Args, filter: &Filter, cx: &mut Context) -> Result<()> {
    let address = cx.address(&args.address)?;
    let session = cx.session()?;
    let selection = Selection::read(&session, filter, None)?;
    let limit = args.limit.get(cx.out.json).unwrap_or(usize::MAX);
    let mut search = Search {
        session: &session,
        address,
        hidden: filter.hidden(),
        limit,
        matches: Vec::new(),
        found: 0,
        in_a_frame: false,
        damage: Damage::default(),
    };
    selection.each(&session, "searching stacks", |_, thread| {
        search.thread(thread)
    })?;
    if !search.in_a_frame {
        search.os_stacks(&selection, filter)?;
    }
    std::mem::take(&mut search.damage).report(&cx.warnings);
    // An address near an object's, or one that only other objects hold, is the usual reason for finding nothing.
    let hint = (search.found == 0).then(|| match session.vm().heap().object_at(address) {
        Ok(_) => "It is an object, which a stack may still reach through other objects.".to_owned(),
        Err(what) => format!("{}.", Safe(&what.to_string())),
    });
    cx.resume();

    let proviso = cx.proviso();
    let out = &mut cx.out;
    if out.json {
        search
            .matches
            .iter()
            .try_for_each(|found| out.record(found))?;
        return out.record(&Summary {
            threads: selection.len(),
            matches: search.found,
        });
    }
    if let Some(hint) = hint {
        return Ok(writeln!(
            out,
            "No stack contains {address} or refers to it, among {}{proviso}.\n{hint}",
            Plural(selection.len(), "thread")
        )?);
    }
    search
        .matches
        .iter()
        .try_for_each(|found| print(found, address, out))?;
    match search.found - search.matches.len() {
        0 => Ok(()),
        more => summary::left_out(Plural(more, "more result"), "", out),
    }
}

impl Search<'_> {
    fn add(&mut self, found: impl FnOnce() -> Result<Match>) -> Result<()> {
        self.found += 1;
        if self.matches.len() < self.limit {
            self.matches.push(found()?);
        }
        Ok(())
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        let (session, address) = (self.session, self.address);
        if [
            thread.object.map(Object::address),
            thread.continuation.map(Object::address),
            thread.structure,
        ]
        .contains(&Some(address))
        {
            self.add(|| Ok(Match::new(Relation::Is, thread)))?;
        }
        let walk = session.vm().walk(thread, Detail::Slots);
        self.damage.add(thread, &walk);
        let stacks = session.vm().stacks();
        let mut count = 0;
        let shown_above = Vec::from_iter(walk.activations.iter().map(|activation| {
            let above = count;
            count += usize::from(self.hidden || !stacks.frame(activation.frame).hidden);
            above
        }));
        let in_frame = |relation, index: usize, slot: Option<&Slot>| {
            let id = walk.activations[index].frame;
            let above = if stacks.frame(id).hidden {
                index
            } else {
                shown_above[index]
            };
            let mark = if stacks.frame(id).hidden {
                " [hidden]"
            } else {
                ""
            };
            Ok(Match {
                depth: Some(above),
                frame: Some(frames::Record::new(stacks, id)),
                frame_text: format!("#{above} {}{mark}", frames::Text(stacks, id)),
                slot: slot
                    .map(|slot| SlotRecord::read(session, slot))
                    .transpose()?,
                ..Match::new(relation, thread)
            })
        };
        let slots = || {
            walk.activations
                .iter()
                .enumerate()
                .flat_map(|(index, frame)| frame.slots.iter().map(move |slot| (index, slot)))
        };

        // Frames overlap where arguments are passed, and inlined ones share their memory, so a slot decides first.
        let covers = |frame: &Activation| {
            frame
                .extent
                .as_ref()
                .is_some_and(|extent| extent.contains(&address))
        };
        let starts_at = |start| slots().find(|(_, slot)| slot.location == Location::Memory(start));
        let home = starts_at(address).or_else(|| starts_at(Address(address.0 & !(WORD - 1))));
        if let Some(index) = home
            .map(|(index, _)| index)
            .or_else(|| walk.activations.iter().position(covers))
        {
            self.in_a_frame = true;
            self.add(|| in_frame(Relation::Contains, index, home.map(|(_, slot)| slot)))?;
        }
        for (index, slot) in slots().filter(|(_, slot)| holds(slot, address)) {
            self.add(|| in_frame(Relation::Refers, index, Some(slot)))?;
        }
        Ok(())
    }

    /// Looks in the parts of stacks that no Java frame takes.
    fn os_stacks(&mut self, selection: &Selection, filter: &Filter) -> Result<()> {
        let known = self.session.warnings().survive(
            "the OS threads' stacks were not searched",
            self.session.vm().os_stacks(),
        )?;
        for stack in known.into_iter().flatten() {
            let mut ranges = stack
                .range
                .iter()
                .chain(stack.java_stack.iter().map(|java| &java.range));
            if !ranges.any(|range| range.contains(&self.address)) {
                continue;
            }
            let owners = selection
                .iter()
                .filter(|thread| thread.os_tid() == Some(stack.os_tid));
            match owners.min_by_key(|thread| thread.is_virtual) {
                Some(thread) => self.add(|| Ok(Match::new(Relation::Contains, thread)))?,
                None if filter.narrows() => {}
                None => {
                    let thread = Thread {
                        name: stack.name.unwrap_or_default().into(),
                        ..Thread::default()
                    };
                    self.add(|| {
                        Ok(Match {
                            os_tid: Some(stack.os_tid),
                            ..Match::new(Relation::Contains, &thread)
                        })
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// A `long` counts, since that is how Java code holds a native pointer.
fn holds(slot: &Slot, address: Address) -> bool {
    match slot.value {
        Ok(Value::Reference(Some(object))) => object.address() == address,
        Ok(Value::Long(value)) => value as u64 == address.0,
        Ok(Value::Raw(value)) => value == address.0,
        _ => false,
    }
}

fn print(found: &Match, address: Address, out: &mut Output) -> Result<()> {
    let palette = out.palette;
    let who = match (&found.address, found.os_tid) {
        (None, Some(tid)) => format!("OS thread {tid} {}", Safe(&found.name)),
        _ => Label(found.id, &found.name).to_string(),
    };
    let who = palette.paint(Style::Heading, who);
    match found.relation {
        Relation::Is => write!(out, "{address} stands for the thread {who}")?,
        Relation::Contains if found.frame.is_none() => write!(
            out,
            "{address} lies in the stack of {who}, in no Java frame"
        )?,
        Relation::Contains => write!(out, "{address} lies in the stack of {who}")?,
        Relation::Refers => write!(out, "{who} refers to {address}")?,
    }
    match &found.address {
        Some(thread) => writeln!(
            out,
            "  {}",
            palette.paint(Style::Address, format_args!("cstack {}", thread.0))
        )?,
        None => writeln!(out)?,
    }
    if found.frame.is_some() {
        writeln!(out, "    {}", found.frame_text)?;
    }
    Ok(found
        .slot
        .iter()
        .try_for_each(|slot| writeln!(out, "        {slot}"))?)
}
