//! Thread dumps as `jcmd Thread.dump_to_file` writes them, in the form of the source's own release.

use std::io::{Result, Write};

use jweft_analysis::Selection;
use jweft_model::text::Safe;
use jweft_model::{Severity, StackId, State, Thread, frames, memo};
use jweft_snapshot::{Container, DumpForm, Fact, Identity, RareLocks, Snapshot, ThreadLocks};

use crate::{AsText, StackTexts, write_json};

/// Begins a line of the text form that says what the dump lacks.
pub(crate) const OMITS: &str = "- this dump omits: ";
/// What an export of `jstack`'s dump lacks.
pub(crate) const UNMOUNTED: &str = "unmounted virtual threads";

/// What both forms of the dump need.
struct Dump<'a> {
    snapshot: &'a Snapshot,
    selection: &'a Selection<'a>,
    form: DumpForm,
    time: String,
    version: &'a str,
    /// For each stack, the depths of the frames whose line or inlining may be a little off.
    approximate: Vec<Option<Box<[usize]>>>,
}

impl<'a> Dump<'a> {
    fn new(snapshot: &'a Snapshot, selection: &'a Selection) -> Self {
        let source = &snapshot.source;
        Self {
            snapshot,
            selection,
            form: source.dump_form(),
            time: source
                .time
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
            version: source.version.as_deref().unwrap_or_default(),
            approximate: Vec::new(),
        }
    }

    /// Each container, with the indexes of its selected threads.
    fn containers(&self) -> Vec<(Container, Vec<u32>)> {
        let containers = self.snapshot.containers.as_ref();
        let all = containers.map_or(vec![Container::root()], |it| it.all.clone());
        let mut all = Vec::from_iter(all.into_iter().map(|it| (it, Vec::new())));
        for index in self.selection.indexes() {
            all[containers.map_or(0, |it| it.of_thread[index] as usize)]
                .1
                .push(index as u32);
        }
        all
    }

    /// What the source lacked. No JDK writes this, and without it a part would pass for the whole when it is read again.
    fn omissions(&self) -> Vec<String> {
        let warnings = self.snapshot.warnings.list().into_iter();
        let gaps = warnings
            .filter(|it| it.severity == Severity::Gap)
            .map(|it| it.message);
        let has_unmounted = self.snapshot.source.tells(Fact::VirtualThreads);
        gaps.chain((!has_unmounted).then(|| UNMOUNTED.into()))
            .collect()
    }

    fn thread(&self, index: u32) -> (&'a Thread, Option<&'a ThreadLocks>) {
        let locks = self.snapshot.locks.as_ref();
        (
            &self.snapshot.threads[index as usize],
            locks.map(|it| &it[index as usize]),
        )
    }

    /// Each frame as `StackTraceElement.toString()` gives it.
    fn elements(&self, stack: Option<StackId>) -> impl Iterator<Item = String> {
        let (stacks, origins) = (self.selection.stacks, &self.snapshot.origins);
        frames::shown_of(stacks, stack, self.selection.hidden).map(move |frame| {
            let origin = origins.get(&stacks.frame(frame).method).map_or("", |it| it);
            format!("{origin}{}", frames::Element(stacks, frame))
        })
    }

    fn approximate(&mut self, stack: Option<StackId>) -> &[usize] {
        let (stacks, hidden) = (self.selection.stacks, self.selection.hidden);
        &memo(
            &mut self.approximate,
            stack.map_or(0, |it| it.index() + 1),
            || {
                let shown = frames::shown_of(stacks, stack, hidden).enumerate();
                (shown
                    .filter_map(|(depth, frame)| stacks.frame(frame).approximate.then_some(depth)))
                .collect()
            },
        )[..]
    }

    /// A thread's monitors by the depths of shown frames. Those of a hidden frame pass to its caller.
    fn owned(
        &self,
        thread: &Thread,
        locks: Option<&'a RareLocks>,
    ) -> Vec<(usize, Option<&'a Identity>)> {
        let (Some(stack), Some(owned @ [_, ..])) = (thread.stack, locks.map(|it| &it.owned[..]))
        else {
            return Vec::new();
        };
        let (stacks, mut depth) = (self.selection.stacks, 0);
        let depths = Vec::from_iter(stacks.frames(stack).map(|frame| {
            let own = depth;
            depth += usize::from(self.selection.hidden || !stacks.frame(frame).hidden);
            own
        }));
        let mut owned = Vec::from_iter(
            (owned.iter()).map(|(at, lock)| (*depths.get(*at).unwrap_or(at), lock.as_ref())),
        );
        owned.sort_by_key(|&(depth, _)| depth);
        owned
    }

    /// An id or a count, which the first version of the JSON has as a string.
    fn number(&self, out: &mut impl Write, lead: &str, value: i64) -> Result<()> {
        if self.form.is_numeric {
            property(out, lead, &value)
        } else {
            property(out, lead, &AsText(value))
        }
    }
}

/// Writes the JSON form.
pub fn json(snapshot: &Snapshot, selection: &Selection, out: &mut impl Write) -> Result<()> {
    let mut dump = Dump::new(snapshot, selection);
    out.write_all(b"{\n  \"threadDump\": {")?;
    if dump.form.is_numeric {
        out.write_all(b"\n    \"formatVersion\": 2,")?;
    }
    dump.number(
        out,
        "\n    \"processId\": ",
        snapshot.source.pid.unwrap_or(-1),
    )?;
    property(out, ",\n    \"time\": ", &dump.time)?;
    property(out, ",\n    \"runtimeVersion\": ", dump.version)?;
    if let omissions @ [_, ..] = &dump.omissions()[..] {
        property(out, ",\n    \"omits\": ", omissions)?;
    }
    write!(out, ",\n    \"threadContainers\": [")?;
    let (containers, mut texts) = (dump.containers(), StackTexts::<[u8]>::default());
    for (at, (container, threads)) in containers.iter().enumerate() {
        write!(out, "{}\n      {{", comma(at))?;
        property(out, "\n        \"container\": ", &container.identity)?;
        let parent = container.parent.map(|it| &containers[it].0.identity);
        property(out, ",\n        \"parent\": ", &parent)?;
        match container.owner {
            Some(owner) => dump.number(out, ",\n        \"owner\": ", owner)?,
            None => out.write_all(b",\n        \"owner\": null")?,
        }
        write!(out, ",\n        \"threads\": [")?;
        for (at, &index) in threads.iter().enumerate() {
            let (thread, locks) = dump.thread(index);
            let stack = texts.get(thread.stack, || {
                let mut json = Vec::new();
                for (depth, element) in dump.elements(thread.stack).enumerate() {
                    write!(json, "{}\n              ", comma(depth))?;
                    write_json(&mut json, &element)?;
                }
                Result::Ok(json.into())
            })?;
            out.write_all(comma(at).as_bytes())?;
            json_thread(&dump, thread, locks, stack, out)?;
            // No JDK writes these two. A viewer passes over them, and they keep a reader from being misled.
            if let depths @ [_, ..] = dump.approximate(thread.stack) {
                property(out, ",\n            \"approximate\": ", depths)?;
            }
            if let Some(error) = thread.error_in(selection.stacks) {
                property(out, ",\n            \"error\": ", &error)?;
            }
            out.write_all(b"\n          }")?;
        }
        dump.number(
            out,
            "\n        ],\n        \"threadCount\": ",
            threads.len() as i64,
        )?;
        out.write_all(b"\n      }")?;
    }
    writeln!(out, "\n    ]\n  }}\n}}")
}

fn json_thread<'a>(
    dump: &Dump<'a>,
    thread: &Thread,
    locks: Option<&'a ThreadLocks>,
    stack: &[u8],
    out: &mut impl Write,
) -> Result<()> {
    let detailed = dump.form.has_locks;
    dump.number(
        out,
        "\n          {\n            \"tid\": ",
        thread.id.unwrap_or(-1),
    )?;
    if detailed {
        property(out, ",\n            \"time\": ", &dump.time)?;
        if thread.is_virtual {
            out.write_all(b",\n            \"virtual\": true")?;
        }
    }
    property(out, ",\n            \"name\": ", &*thread.name)?;
    if let Some(state) = thread.state.filter(|_| detailed) {
        property(out, ",\n            \"state\": ", state.name())?;
    }
    let rest = locks.and_then(|it| it.rest.as_deref());
    if let Some(blocker) = locks.and_then(|it| it.park_blocker.as_ref()) {
        property(
            out,
            ",\n            \"parkBlocker\": {\n              \"object\": ",
            &AsText(blocker),
        )?;
        if let Some(owner) = rest.and_then(|it| it.park_blocker_owner) {
            dump.number(out, ",\n              \"owner\": ", owner)?;
        }
        out.write_all(b"\n            }")?;
    }
    if let Some(object) = rest.and_then(|it| it.blocked_on.as_ref()) {
        property(out, ",\n            \"blockedOn\": ", &AsText(object))?;
    }
    if let Some(object) = rest.and_then(|it| it.waiting_on.as_ref()) {
        property(out, ",\n            \"waitingOn\": ", &AsText(object))?;
    }
    out.write_all(b",\n            \"stack\": [")?;
    out.write_all(stack)?;
    out.write_all(b"\n            ]")?;
    if let owned @ [_, ..] = &dump.owned(thread, rest)[..] {
        write!(out, ",\n            \"monitorsOwned\": [")?;
        for (at, held) in owned.chunk_by(|a, b| a.0 == b.0).enumerate() {
            write!(
                out,
                "{}\n              {{\n                \"depth\": {}",
                comma(at),
                held[0].0
            )?;
            let locks = Vec::from_iter(held.iter().map(|(_, lock)| lock.map(AsText)));
            property(out, ",\n                \"locks\": ", &locks)?;
            write!(out, "\n              }}")?;
        }
        write!(out, "\n            ]")?;
    }
    match thread.carrier().and_then(|it| it.id).filter(|_| detailed) {
        Some(id) => dump.number(out, ",\n            \"carrier\": ", id),
        None => Ok(()),
    }
}

fn property(
    out: &mut impl Write,
    lead: &str,
    value: &(impl serde::Serialize + ?Sized),
) -> Result<()> {
    out.write_all(lead.as_bytes())?;
    write_json(out, value)
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

/// Writes the plain form.
pub fn text(snapshot: &Snapshot, selection: &Selection, out: &mut impl Write) -> Result<()> {
    let mut dump = Dump::new(snapshot, selection);
    let (pid, time) = (
        snapshot.source.pid.unwrap_or(-1),
        Safe(&dump.time).to_string(),
    );
    writeln!(out, "{pid}\n{time}\n{}\n", Safe(dump.version))?;
    let lead = if dump.form.has_locks {
        "    at "
    } else {
        "      "
    };
    let mut texts = StackTexts::<str>::default();
    for index in dump.containers().into_iter().flat_map(|it| it.1) {
        let (thread, locks) = dump.thread(index);
        let kind = if thread.is_virtual { " virtual" } else { "" };
        write!(
            out,
            "#{} \"{}\"{kind}",
            thread.id.unwrap_or(-1),
            Safe(&thread.name)
        )?;
        if dump.form.has_locks {
            write!(
                out,
                " {} {time}",
                thread.state.map_or("UNKNOWN", State::name)
            )?;
        }
        writeln!(out)?;
        let lines = texts.get(thread.stack, || {
            Result::Ok(
                (dump
                    .elements(thread.stack)
                    .map(|it| format!("{lead}{}\n", Safe(&it))))
                .collect(),
            )
        })?;
        let locks = locks.filter(|it| it.park_blocker.is_some() || it.rest.is_some());
        let owned = dump.owned(thread, locks.and_then(|it| it.rest.as_deref()));
        let approximate = dump.approximate(thread.stack);
        if locks.is_none() && approximate.is_empty() {
            out.write_all(lines.as_bytes())?;
        } else {
            let mut owned = owned.into_iter().peekable();
            for (depth, line) in lines.split_inclusive('\n').enumerate() {
                out.write_all(line.as_bytes())?;
                if approximate.binary_search(&depth).is_ok() {
                    writeln!(out, "    - [approximate]")?;
                }
                while let Some((_, lock)) = owned.next_if(|it| it.0 == depth) {
                    match lock {
                        Some(lock) => writeln!(out, "    - locked <{}>", Safe(&lock.to_string()))?,
                        None => writeln!(out, "    - lock is eliminated")?,
                    }
                }
                if let Some(locks) = locks.filter(|_| depth == 0) {
                    text_waits(locks, out)?;
                }
            }
        }
        if let Some(error) = thread.error_in(selection.stacks) {
            writeln!(out, "    - incomplete: {}", Safe(&error))?;
        }
        writeln!(out)?;
    }
    (dump.omissions().iter()).try_for_each(|it| writeln!(out, "{OMITS}{}", Safe(it)))
}

fn text_waits(locks: &ThreadLocks, out: &mut impl Write) -> Result<()> {
    let rest = locks.rest.as_deref();
    let owner = rest.and_then(|it| it.park_blocker_owner);
    let waits = [
        ("parking to wait for", locks.park_blocker.as_ref(), owner),
        (
            "waiting to lock",
            rest.and_then(|it| it.blocked_on.as_ref()),
            None,
        ),
        (
            "waiting on",
            rest.and_then(|it| it.waiting_on.as_ref()),
            None,
        ),
    ];
    for (verb, object, owner) in waits {
        if let Some(object) = object {
            write!(
                out,
                "    - {verb} <{}@{:x}>",
                Safe(&object.class),
                object.hash
            )?;
            owner.map_or(Ok(()), |id| write!(out, ", owner #{id}"))?;
            writeln!(out)?;
        }
    }
    Ok(())
}
