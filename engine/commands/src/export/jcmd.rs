//! Thread dumps as `jcmd Thread.dump_to_file` writes them, in the form of the target's own release.

use std::io::Write;

use jweft_model::{FrameId, StackId, State, Thread};

use crate::failure::Result;
use crate::filter::memo;
use crate::frames;
use crate::output::{Output, write_json};
use crate::records::AsText;
use crate::rendered::Rendered;
use crate::roster::{Identity, Member, Roster};
use crate::selection::{Selection, error_of};
use crate::style::Safe;

/// The positions of the selection's threads, container by container.
fn by_container(roster: &Roster) -> Vec<Vec<u32>> {
    let mut lists = vec![Vec::new(); roster.containers.len()];
    (0..)
        .zip(&roster.members)
        .for_each(|(position, member)| lists[member.container as usize].push(position));
    lists
}

/// Each frame as `StackTraceElement.toString()` gives it.
fn elements<'a>(
    selection: &'a Selection,
    roster: &'a Roster,
    stack: Option<StackId>,
) -> impl Iterator<Item = String> + 'a {
    let stacks = &*selection.stacks;
    frames::shown_of(stacks, stack, selection.hidden).map(move |frame: FrameId| {
        let origin = roster
            .origins
            .get(&stacks.frame(frame).method)
            .map_or("", |origin| origin);
        format!("{origin}{}", frames::Element(stacks, frame))
    })
}

/// The depths of the frames whose line or inlining may be a little off.
fn approximate_depths(selection: &Selection, stack: Option<StackId>) -> Box<[usize]> {
    let stacks = &*selection.stacks;
    frames::shown_of(stacks, stack, selection.hidden)
        .enumerate()
        .filter_map(|(depth, frame)| stacks.frame(frame).approximate.then_some(depth))
        .collect()
}

/// [`approximate_depths`], found once for each stack.
#[derive(Default)]
struct Approximate(Vec<Option<Box<[usize]>>>);

impl Approximate {
    fn of(&mut self, selection: &Selection, stack: Option<StackId>) -> &[usize] {
        let index = stack.map_or(0, |stack| stack.index() + 1);
        &memo(&mut self.0, index, || approximate_depths(selection, stack))[..]
    }
}

pub fn json(selection: &Selection, roster: &Roster, out: &mut Output) -> Result<()> {
    out.write_all(b"{\n  \"threadDump\": {")?;
    if let Some(version) = roster.format_version {
        write!(out, "\n    \"formatVersion\": {version},")?;
    }
    let process_id = roster.process_id.unwrap_or(-1);
    number(out, roster, "\n    \"processId\": ", process_id)?;
    property(out, ",\n    \"time\": ", &roster.time)?;
    property(out, ",\n    \"runtimeVersion\": ", &roster.version)?;
    write!(out, ",\n    \"threadContainers\": [")?;
    let mut rendered = Rendered::<[u8]>::new();
    let mut approximate = Approximate::default();
    for (index, (container, positions)) in roster
        .containers
        .iter()
        .zip(by_container(roster))
        .enumerate()
    {
        write!(out, "{}\n      {{", comma(index))?;
        property(out, "\n        \"container\": ", &container.name)?;
        property(out, ",\n        \"parent\": ", &container.parent)?;
        match container.owner {
            Some(owner) => number(out, roster, ",\n        \"owner\": ", owner)?,
            None => out.write_all(b",\n        \"owner\": null")?,
        }
        write!(out, ",\n        \"threads\": [")?;
        for (index, &position) in positions.iter().enumerate() {
            let thread = selection.get(position as usize);
            let stack = rendered.get(thread.stack, || {
                let mut json = Vec::new();
                for (index, element) in elements(selection, roster, thread.stack).enumerate() {
                    write!(json, "{}\n              ", comma(index))?;
                    write_json(&mut json, &element)?;
                }
                Ok(json.into())
            })?;
            out.write_all(comma(index).as_bytes())?;
            json_thread(
                thread,
                &roster.members[position as usize],
                roster,
                stack,
                out,
            )?;
            // No JDK writes these two. A viewer passes over them, and they keep a reader from being misled.
            if let depths @ [_, ..] = approximate.of(selection, thread.stack) {
                property(out, ",\n            \"approximate\": ", depths)?;
            }
            if let Some(error) = error_of(thread, &selection.stacks) {
                property(out, ",\n            \"error\": ", &error)?;
            }
            out.write_all(b"\n          }")?;
        }
        let count = positions.len() as i64;
        number(
            out,
            roster,
            "\n        ],\n        \"threadCount\": ",
            count,
        )?;
        out.write_all(b"\n      }")?;
    }
    Ok(writeln!(out, "\n    ]\n  }}\n}}")?)
}

fn json_thread(
    thread: &Thread,
    member: &Member,
    roster: &Roster,
    stack: &[u8],
    out: &mut Output,
) -> Result<()> {
    let id = thread.id.unwrap_or(-1);
    number(out, roster, "\n          {\n            \"tid\": ", id)?;
    if roster.detailed {
        property(out, ",\n            \"time\": ", &roster.time)?;
        if thread.is_virtual {
            out.write_all(b",\n            \"virtual\": true")?;
        }
    }
    property(out, ",\n            \"name\": ", &thread.name)?;
    if let Some(state) = thread.state.filter(|_| roster.detailed) {
        property(out, ",\n            \"state\": ", state.name())?;
    }
    if let Some(blocker) = &member.park_blocker {
        property(
            out,
            ",\n            \"parkBlocker\": {\n              \"object\": ",
            &AsText(blocker),
        )?;
        if let Some(owner) = member.blocker_owner {
            number(out, roster, ",\n              \"owner\": ", owner.get())?;
        }
        out.write_all(b"\n            }")?;
    }
    let monitors = member.monitors.as_deref();
    if let Some(object) = monitors.and_then(|monitors| monitors.blocked_on.as_ref()) {
        property(out, ",\n            \"blockedOn\": ", &AsText(object))?;
    }
    if let Some(object) = monitors.and_then(|monitors| monitors.waiting_on.as_ref()) {
        property(out, ",\n            \"waitingOn\": ", &AsText(object))?;
    }
    out.write_all(b",\n            \"stack\": [")?;
    out.write_all(stack)?;
    out.write_all(b"\n            ]")?;
    if let Some(monitors) = monitors.filter(|monitors| !monitors.owned.is_empty()) {
        write!(out, ",\n            \"monitorsOwned\": [")?;
        for (index, held) in monitors.owned.chunk_by(|a, b| a.0 == b.0).enumerate() {
            write!(
                out,
                "{}\n              {{\n                \"depth\": {}",
                comma(index),
                held[0].0
            )?;
            let locks: Vec<_> = held
                .iter()
                .map(|(_, lock)| lock.as_ref().map(AsText))
                .collect();
            property(out, ",\n                \"locks\": ", &locks)?;
            write!(out, "\n              }}")?;
        }
        write!(out, "\n            ]")?;
    }
    match thread
        .carrier()
        .and_then(|carrier| carrier.id)
        .filter(|_| roster.detailed)
    {
        Some(id) => number(out, roster, ",\n            \"carrier\": ", id),
        None => Ok(()),
    }
}

fn property(out: &mut Output, lead: &str, value: &(impl serde::Serialize + ?Sized)) -> Result<()> {
    out.write_all(lead.as_bytes())?;
    Ok(write_json(out, value)?)
}

/// An id or a count, which the first format has as a string.
fn number(out: &mut Output, roster: &Roster, lead: &str, value: i64) -> Result<()> {
    match roster.format_version {
        Some(_) => property(out, lead, &value),
        None => property(out, lead, &AsText(value)),
    }
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

pub fn text(selection: &Selection, roster: &Roster, out: &mut Output) -> Result<()> {
    writeln!(
        out,
        "{}\n{}\n{}\n",
        roster.process_id.unwrap_or(-1),
        Safe(&roster.time),
        Safe(&roster.version)
    )?;
    let lead = if roster.detailed { "    at " } else { "      " };
    let mut rendered = Rendered::<str>::new();
    let mut approximate = Approximate::default();
    for position in by_container(roster).into_iter().flatten() {
        let (thread, member) = (
            selection.get(position as usize),
            &roster.members[position as usize],
        );
        write!(
            out,
            "#{} \"{}\"{}",
            thread.id.unwrap_or(-1),
            Safe(&thread.name),
            if thread.is_virtual { " virtual" } else { "" }
        )?;
        if roster.detailed {
            write!(
                out,
                " {} {}",
                thread.state.map_or("UNKNOWN", State::name),
                Safe(&roster.time)
            )?;
        }
        writeln!(out)?;
        let lines = rendered.get(thread.stack, || {
            Ok(elements(selection, roster, thread.stack)
                .map(|element| format!("{lead}{}\n", Safe(&element)))
                .collect())
        })?;
        let doubtful = approximate.of(selection, thread.stack);
        if member.park_blocker.is_none() && member.monitors.is_none() && doubtful.is_empty() {
            out.write_all(lines.as_bytes())?;
        } else {
            for (depth, line) in lines.split_inclusive('\n').enumerate() {
                out.write_all(line.as_bytes())?;
                if doubtful.binary_search(&depth).is_ok() {
                    writeln!(out, "    - [approximate]")?;
                }
                text_locks(member, depth, out)?;
            }
        }
        if let Some(error) = error_of(thread, &selection.stacks) {
            writeln!(out, "    - incomplete: {}", Safe(&error))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn text_locks(member: &Member, depth: usize, out: &mut Output) -> Result<()> {
    let mut line = |verb: &str, object: Option<&Identity>, suffix: &str| match object {
        Some(object) => writeln!(
            out,
            "    - {verb} <{}@{:x}>{suffix}",
            Safe(&object.class),
            object.hash
        ),
        None => writeln!(out, "    - lock is eliminated"),
    };
    let monitors = member.monitors.as_deref();
    let owned = monitors.map_or(&[][..], |monitors| &monitors.owned);
    let first = owned.partition_point(|&(at, _)| at < depth);
    for (_, lock) in owned[first..].iter().take_while(|&&(at, _)| at == depth) {
        line("locked", lock.as_ref(), "")?;
    }
    if depth == 0 {
        if let Some(blocker) = &member.park_blocker {
            let owner = member.blocker_owner.map(|id| format!(", owner #{id}"));
            line(
                "parking to wait for",
                Some(blocker),
                &owner.unwrap_or_default(),
            )?;
        }
        let waits = [
            (
                "waiting to lock",
                monitors.and_then(|monitors| monitors.blocked_on.as_ref()),
            ),
            (
                "waiting on",
                monitors.and_then(|monitors| monitors.waiting_on.as_ref()),
            ),
        ];
        waits
            .into_iter()
            .filter(|(_, object)| object.is_some())
            .try_for_each(|(verb, object)| line(verb, object, ""))?;
    }
    Ok(())
}
