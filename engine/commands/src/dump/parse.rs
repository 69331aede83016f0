//! The JSON of a thread dump, turned into threads as it streams by.

use std::cell::RefCell;
use std::fmt;
use std::io::Read;
use std::num::NonZeroI64;
use std::rc::Rc;

use jweft_model::{
    End, Frame, FrameId, FrameKind, Method, MethodId, Object, OnOs, Peer, Stacks, State, Thread,
};
use jweft_target::Address;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, de};

use super::Dump;
use crate::roster::{self, Identity, Member, Monitors, Roster};

/// The default of `-XX:MaxJavaStackTraceDepth`, at which JDK 25's dumps cut a stack without a mark.
const TRACE_DEPTH: usize = 1024;

thread_local! {
    /// A dump can be gigabytes of repeated frames, so each is interned as it is parsed, and serde's derived
    /// parsers can't be handed state.
    static TABLES: RefCell<Tables> = RefCell::default();
}

#[derive(Default)]
struct Tables {
    stacks: Stacks,
    frames: FxHashMap<String, FrameId>,
    origins: FxHashMap<MethodId, Box<str>>,
    threads: Vec<Thread>,
    members: Vec<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a threadDump")]
struct File {
    thread_dump: Body,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a thread dump")]
struct Body {
    format_version: Option<u32>,
    process_id: Option<Id>,
    #[serde(default)]
    time: String,
    #[serde(default)]
    runtime_version: String,
    thread_containers: Vec<Container>,
}

#[derive(Deserialize)]
#[serde(expecting = "a thread container")]
struct Container {
    container: String,
    parent: Option<String>,
    owner: Option<Id>,
    threads: Vec<Stored>,
}

/// A thread that has gone into the tables.
#[derive(Deserialize)]
#[serde(try_from = "Entry")]
struct Stored;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a thread")]
struct Entry {
    tid: Id,
    name: Option<jweft_model::Name>,
    r#virtual: Option<bool>,
    state: Option<String>,
    stack: Vec<Line>,
    carrier: Option<Id>,
    park_blocker: Option<ParkBlocker>,
    blocked_on: Option<Named>,
    waiting_on: Option<Named>,
    monitors_owned: Option<Vec<Owned>>,
    /// The depths of approximate frames. Only jweft's exports have this and `error`.
    #[serde(default)]
    approximate: Vec<usize>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct ParkBlocker {
    object: Named,
    owner: Option<Id>,
}

#[derive(Deserialize)]
struct Owned {
    depth: usize,
    locks: Vec<Option<Named>>,
}

/// The JDK writes these as strings up to release 26, and as numbers from then on.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Id(i64);

impl TryFrom<serde_json::Value> for Id {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let id = value
            .as_i64()
            .or_else(|| value.as_str()?.trim().parse().ok());
        id.map(Self).ok_or_else(|| format!("{value} is no id"))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Named(Identity);

impl TryFrom<String> for Named {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text
            .rsplit_once('@')
            .and_then(|(class, hash)| Some((class, u32::from_str_radix(hash, 16).ok()?)));
        parts
            .map(|(class, hash)| {
                Self(Identity {
                    class: class.to_owned().into(),
                    hash,
                })
            })
            .ok_or_else(|| format!("{text:?} names no object"))
    }
}

struct Line(FrameId);

impl<'de> Deserialize<'de> for Line {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_str(LineVisitor)
    }
}

/// Looks a frame's text up where it lies in the parser's buffer.
struct LineVisitor;

impl de::Visitor<'_> for LineVisitor {
    type Value = Line;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Java frame")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Line, E> {
        TABLES.with_borrow_mut(|tables| {
            if let Some(&id) = tables.frames.get(text) {
                return Ok(Line(id));
            }
            let (origin, method, line) =
                element(text).ok_or_else(|| E::custom(format!("{text:?} is no Java frame")))?;
            let method = tables.stacks.intern_method(method);
            tables.origins.insert(method, origin.into());
            let kind = if line == Frame::NATIVE_LINE {
                FrameKind::NativeMethod
            } else {
                FrameKind::Unknown
            };
            let id = tables.stacks.intern_frame(Frame {
                method,
                line,
                kind,
                hidden: false,
                approximate: false,
            });
            tables.frames.insert(text.to_owned(), id);
            Ok(Line(id))
        })
    }
}

/// Splits what `StackTraceElement.toString()` gives into the loader and module, the method and the line.
fn element(text: &str) -> Option<(&str, Method, i32)> {
    let (call, place) = text.trim().strip_suffix(')')?.rsplit_once('(')?;
    let (path, name) = call.rsplit_once('.')?;
    // A hidden class has a slash of its own, before its address.
    let stem = path.rsplit_once("/0x").map_or(path, |(stem, _)| stem);
    let (origin, class) = path.split_at(stem.rfind('/').map_or(0, |slash| slash + 1));
    let (file, line) = match (
        place,
        place
            .rsplit_once(':')
            .map(|(file, line)| (file, line.parse())),
    ) {
        ("Native Method", _) => (None, Frame::NATIVE_LINE),
        ("Unknown Source", _) => (None, Frame::NO_LINE),
        (_, Some((file, Ok(line)))) => (Some(file), line),
        _ => (Some(place), Frame::NO_LINE),
    };
    let method = Method {
        class: class.into(),
        name: name.into(),
        descriptor: "".into(),
        file: file.map(Rc::from),
        holder: None,
    };
    Some((origin, method, line))
}

impl TryFrom<Entry> for Stored {
    type Error = String;

    fn try_from(entry: Entry) -> Result<Self, String> {
        let known = |name: String| {
            State::ALL
                .into_iter()
                .find(|state| state.name() == name)
                .ok_or_else(|| format!("{name:?} is no thread state"))
        };
        let state = entry.state.map(known).transpose()?;
        let name = entry.name.unwrap_or_default();
        let mut frames: Vec<_> = entry.stack.iter().map(|line| line.0).collect();
        let owned = entry.monitors_owned.into_iter().flatten();
        let monitors = Monitors {
            blocked_on: entry.blocked_on.map(|named| named.0),
            waiting_on: entry.waiting_on.map(|named| named.0),
            owned: owned
                .flat_map(|at| {
                    at.locks
                        .into_iter()
                        .map(move |lock| (at.depth, lock.map(|named| named.0)))
                })
                .collect(),
        };
        let member = Member {
            container: 0,
            blocker_owner: entry
                .park_blocker
                .as_ref()
                .and_then(|blocker| NonZeroI64::new(blocker.owner.as_ref()?.0)),
            park_blocker: entry.park_blocker.map(|blocker| blocker.object.0),
            monitors: monitors.boxed(),
        };
        TABLES.with_borrow_mut(|tables| {
            for &depth in &entry.approximate {
                if let Some(id) = frames.get_mut(depth) {
                    let frame = Frame {
                        approximate: true,
                        ..tables.stacks.frame(*id)
                    };
                    *id = tables.stacks.intern_frame(frame);
                }
            }
            let is_cut = frames.len() == TRACE_DEPTH || entry.error.is_some();
            let end = if let Some(error) = entry.error {
                End::Broken(error.into())
            } else if is_cut {
                End::Broken("the dump stops at 1,024 frames, the JVM's usual limit".into())
            } else {
                End::Bottom
            };
            let guess = || state.is_none() && looks_virtual(&tables.stacks, &frames, &name, is_cut);
            tables.threads.push(Thread {
                id: Some(entry.tid.0),
                is_virtual: entry.r#virtual.unwrap_or_else(guess),
                name,
                state,
                stack: Some(tables.stacks.intern(&frames, end)),
                on_os: entry.carrier.map(|id| {
                    Box::new(OnOs {
                        carrier: peer(id.0, "".into()),
                        ..OnOs::default()
                    })
                }),
                ..Thread::default()
            });
            tables.members.push(member);
        });
        Ok(Self)
    }
}

/// A virtual thread starts in `VirtualThread.run`. Where that is cut off, only one that parks or yields can be told.
fn looks_virtual(stacks: &Stacks, frames: &[FrameId], name: &str, is_cut: bool) -> bool {
    let is_own = |frame: &FrameId, names: &[&str]| {
        let method = stacks.method(stacks.frame(*frame).method);
        [
            "java.lang.VirtualThread",
            "java.lang.ThreadBuilders$BoundVirtualThread",
        ]
        .contains(&&*method.class)
            && names.iter().any(|name| method.name.starts_with(name))
    };
    match frames.last() {
        None => name.is_empty(),
        Some(_) if is_cut => frames
            .iter()
            .any(|frame| is_own(frame, &["park", "sleep", "tryYield"])),
        Some(bottom) => is_own(bottom, &["run"]),
    }
}

/// A dump has no addresses. Only `cstack`, which takes no dump, follows a peer's.
fn peer(id: i64, name: jweft_model::Name) -> Option<Peer> {
    Some(Peer {
        id: Some(id),
        name,
        object: Object::at(Address(u64::MAX))?,
    })
}

/// Gives each mounted thread its carrier's name, and the carrier the thread.
fn link_carriers(threads: &mut [Thread]) {
    let platform = threads
        .iter()
        .enumerate()
        .filter(|(_, thread)| !thread.is_virtual);
    let platform: FxHashMap<_, _> = platform.map(|(index, thread)| (thread.id, index)).collect();
    for index in 0..threads.len() {
        let Some(&carrier) = threads[index]
            .carrier()
            .and_then(|carrier| platform.get(&carrier.id))
        else {
            continue;
        };
        let [as_carrier, as_carried] =
            [carrier, index].map(|at| peer(threads[at].id?, threads[at].name.clone()));
        threads[index].on_os.get_or_insert_default().carrier = as_carrier;
        threads[carrier].on_os.get_or_insert_default().carries = as_carried;
    }
}

pub fn dump(json: impl Read) -> serde_json::Result<Dump> {
    let parsed = serde_json::from_reader::<_, File>(json);
    let Tables {
        stacks,
        origins,
        mut threads,
        mut members,
        ..
    } = TABLES.take();
    let body = parsed?.thread_dump;
    link_carriers(&mut threads);
    let indexes = (0..)
        .zip(&body.thread_containers)
        .flat_map(|(index, container)| container.threads.iter().map(move |_| index));
    members
        .iter_mut()
        .zip(indexes)
        .for_each(|(member, index)| member.container = index);
    let containers = body
        .thread_containers
        .into_iter()
        .map(|container| roster::Container {
            name: container.container,
            parent: container.parent,
            owner: container.owner.map(|id| id.0),
        });
    let roster = Roster {
        process_id: body.process_id.map(|id| id.0),
        time: body.time,
        version: body.runtime_version,
        detailed: threads.iter().any(|thread| thread.state.is_some()),
        format_version: body.format_version,
        containers: containers.collect(),
        origins,
        members,
    };
    Ok(Dump {
        stacks: Rc::new(stacks),
        threads: Rc::new(threads),
        roster,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parts(text: &str) -> String {
        let (origin, method, line) = element(text).unwrap();
        format!(
            "{origin}|{}|{}|{}|{line}",
            method.class,
            method.name,
            method.file.as_deref().unwrap_or("-")
        )
    }

    #[test]
    fn every_form_of_a_stack_trace_element_splits_into_its_parts() {
        assert_eq!(
            parts("java.base/java.lang.Thread.sleep(Thread.java:509)"),
            "java.base/|java.lang.Thread|sleep|Thread.java|509"
        );
        assert_eq!(
            parts("web/shop@1.2/a.B.<init>(Native Method)"),
            "web/shop@1.2/|a.B|<init>|-|-2"
        );
        assert_eq!(parts("web//B.run(B.java)"), "web//|B|run|B.java|-1");
        assert_eq!(
            parts("m/a.B$$Lambda/0x01f8.run(Unknown Source)"),
            "m/|a.B$$Lambda/0x01f8|run|-|-1"
        );
        assert_eq!(
            parts("T.waits (for ever)(T.kt:3)"),
            "|T|waits (for ever)|T.kt|3"
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_frame_that_parses_keeps_all_its_text(text in r"[aé./@0x$]{0,12}\([a.:1é]{0,5}\)") {
            if let Some((origin, method, _)) = element(&text) {
                let call = format!("{origin}{}.{}(", method.class, method.name);
                prop_assert!(text.starts_with(&call));
            }
        }
    }
}
