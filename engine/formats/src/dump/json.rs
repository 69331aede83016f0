//! The JSON of `jcmd Thread.dump_to_file -format=json`, in each of its versions, and of jweft's own exports.
//!
//! It is read as a stream, so a dump that is cut short keeps the threads before the cut.

use std::io::Read;

use jweft_model::State;
use jweft_model::text::Plural;
use jweft_snapshot::{Container, ContainerKind, Fact};
use rustc_hash::FxHashMap;
use struson::reader::{JsonReader, JsonStreamReader, ReaderError, ReaderSettings, ValueType};

use super::builder::Builder;
use super::choice::Choice;
use super::element::Element;
use super::input::Input;
use super::margin::Unprefixed;
use super::parsed_thread::{Lock, ParsedThread, ThreadRef};
use super::{CURE, DumpRequest};

/// Why the reading ended early.
enum Damage {
    Json(ReaderError),
    Value(String),
}

impl From<ReaderError> for Damage {
    fn from(error: ReaderError) -> Self {
        Self::Json(error)
    }
}

type Result<T> = std::result::Result<T, Damage>;

type Reader<'a, 'b> = JsonStreamReader<&'a mut (dyn Read + 'b)>;

struct Parser<'r, 'a, 'b> {
    json: &'r mut Reader<'a, 'b>,
    builder: Builder,
    /// The identity of each container's parent.
    parents: Vec<Option<String>>,
    /// Threads that the containers count and don't list.
    unlisted: usize,
}

const KEY: &str = "\"threadDump\"";

/// Whether a file that starts like this is such a dump, and not a log with lines of JSON.
pub fn starts(head: &[u8]) -> bool {
    head.starts_with(b"{") && head.windows(KEY.len()).any(|word| word == KEY.as_bytes())
}

/// If such a dump has its first member on this line of a log: the logger's prefix, and the line from that member on.
pub fn starts_in(line: &str) -> Option<(&str, &str)> {
    let (prefix, rest) = line.split_at(line.find(KEY)?);
    let value = rest[KEY.len()..].trim_start().strip_prefix(':')?;
    (value.trim_start().starts_with('{')).then(|| (prefix.trim_end_matches('{'), rest))
}

fn reader<'a, 'b>(text: &'a mut (dyn Read + 'b)) -> Reader<'a, 'b> {
    let settings = ReaderSettings {
        track_path: false,
        allow_multiple_top_level: true,
        ..ReaderSettings::default()
    };
    JsonStreamReader::new_custom(text, settings)
}

/// Reads the dump that was asked for, of those that follow one another in the file.
pub fn read(input: &mut Input, request: &DumpRequest) -> std::result::Result<Builder, String> {
    let mut json = reader(input);
    let mut choice = Choice::new(request.number);
    let (builder, damage) = loop {
        let (builder, damage) = read_one(&mut json, request);
        if damage.is_some() || json.has_next().is_ok_and(|it| !it) {
            break (builder, damage);
        }
        if !json.peek().is_ok_and(|it| it == ValueType::Object) {
            (builder.warnings).note(
                "text follows the last JSON dump, and was not read; it may hold a later dump",
            );
            break (builder, None);
        }
        choice.offer(builder);
    };
    choice.offer(with_damage(builder, damage, input.has_ended)?);
    choice.finish(String::new())
}

/// Reads one dump, and leaves the lines after it.
pub fn read_in_log(
    mut lines: Unprefixed,
    request: &DumpRequest,
) -> std::result::Result<Builder, String> {
    let (builder, damage) = read_one(&mut reader(&mut lines), request);
    with_damage(builder, damage, lines.has_ended)
}

fn with_damage(
    mut builder: Builder,
    damage: Option<String>,
    has_ended: bool,
) -> std::result::Result<Builder, String> {
    match (damage, builder.thread_count()) {
        (None, _) => {}
        // A cut can fall inside any token, so the end of the input tells it, and not the kind of error.
        _ if has_ended => builder.is_cut = true,
        (Some(damage), 0) => {
            return Err(format!(
                "is not in the form of the JDK's JSON thread dump ({damage}); {CURE}"
            ));
        }
        (Some(damage), count) => builder.warnings.gap(format!(
            "the dump is damaged after {}, and the rest is missing: {damage}",
            Plural(count, "thread")
        )),
    }
    Ok(builder)
}

/// One dump, and what ended it early.
fn read_one(json: &mut Reader, request: &DumpRequest) -> (Builder, Option<String>) {
    let mut parser = Parser {
        json,
        builder: Builder::new(request.columns, &[Fact::VirtualThreads, Fact::Containers]),
        parents: Vec::new(),
        unlisted: 0,
    };
    let ended = parser.members(|parser, name| match name {
        "threadDump" => parser.dump(),
        _ => parser.skip(),
    });
    let mut builder = parser.builder;
    link_containers(&mut builder.containers, &parser.parents);
    if parser.unlisted > 0 {
        builder.warnings.gap(format!(
            "the dump counts {} that it doesn't list, as happens with -Djdk.trackAllThreads=false; --core and --pid \
             find them",
            Plural(parser.unlisted, "thread")
        ));
    }
    let damage = ended.err().map(|damage| match damage {
        Damage::Json(error) => error.to_string(),
        Damage::Value(why) => format!("{why} at {}", json.current_position(false)),
    });
    (builder, damage)
}

impl Parser<'_, '_, '_> {
    /// Calls `member` with the name of each member of an object. It must read or skip the value.
    fn members(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        let mut name = String::new();
        self.json.begin_object()?;
        while self.json.has_next()? {
            name.clear();
            name.push_str(self.json.next_name()?);
            if self.json.peek()? == ValueType::Null {
                self.json.next_null()?;
            } else {
                member(self, &name)?;
            }
        }
        Ok(self.json.end_object()?)
    }

    fn items(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.json.begin_array()?;
        while self.json.has_next()? {
            item(self)?;
        }
        Ok(self.json.end_array()?)
    }

    fn skip(&mut self) -> Result<()> {
        Ok(self.json.skip_value()?)
    }

    /// The first version of the format writes numbers as strings, and the second as numbers where they fit.
    fn number<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let text = match self.json.peek()? {
            ValueType::Number => self.json.next_number_as_str()?,
            _ => self.json.next_str()?,
        };
        (text.trim().parse()).map_err(|_| Damage::Value(format!("{text:.40?} is no {what}")))
    }

    fn lock(&mut self) -> Result<Lock> {
        let text = self.json.next_str()?;
        (self.builder.named_lock(text))
            .ok_or_else(|| Damage::Value(format!("{text:.80?} names no object")))
    }

    fn dump(&mut self) -> Result<()> {
        self.members(|parser, name| {
            match name {
                "processId" => parser.builder.pid = Some(parser.number("id")?),
                "time" => parser.builder.time = Some(parser.json.next_string()?),
                "runtimeVersion" => parser.builder.version = Some(parser.json.next_string()?),
                "threadContainers" => parser.items(Self::container)?,
                "omits" => parser
                    .items(|it| Ok(it.json.next_str().map(|what| it.builder.omits(what))?))?,
                _ => parser.skip()?,
            }
            Ok(())
        })
    }

    fn container(&mut self) -> Result<()> {
        let index = self.builder.containers.len();
        self.builder.containers.push(Container::root());
        self.parents.push(None);
        let (mut listed, mut counted) = (0_usize, 0_usize);
        self.members(|parser, name| {
            match name {
                "container" => {
                    parser.builder.containers[index].identity = parser.json.next_string()?
                }
                "parent" => parser.parents[index] = Some(parser.json.next_string()?),
                "owner" => parser.builder.containers[index].owner = Some(parser.number("id")?),
                "threadCount" => counted = parser.number("count")?,
                "threads" => parser.items(|parser| {
                    listed += 1;
                    parser.thread(index as u32)
                })?,
                _ => parser.skip()?,
            }
            Ok(())
        })?;
        self.unlisted = self.unlisted.saturating_add(counted.saturating_sub(listed));
        Ok(())
    }

    fn thread(&mut self, container: u32) -> Result<()> {
        let mut thread = ParsedThread {
            container,
            ..ParsedThread::default()
        };
        let mut approximate = Vec::<usize>::new();
        self.members(|parser, name| match name {
            // Only jweft's exports have these two.
            "approximate" => {
                parser.items(|it| it.number("depth").map(|depth| approximate.push(depth)))
            }
            "error" => {
                thread.error = Some(parser.json.next_str()?.into());
                Ok(())
            }
            _ => parser.thread_member(&mut thread, name),
        })?;
        for depth in approximate {
            if let Some(frame) = thread.frames.get_mut(depth) {
                *frame = self.builder.approximate(*frame);
            }
        }
        if thread.state.is_some() {
            // The form that has states marks every virtual thread.
            thread.is_virtual.get_or_insert(false);
            self.builder.tells(Fact::Locks);
            self.builder.tells(Fact::Carriers);
        }
        self.builder.add(thread);
        Ok(())
    }

    fn thread_member(&mut self, thread: &mut ParsedThread, name: &str) -> Result<()> {
        match name {
            // jweft's exports write -1 for an id that is unknown.
            "tid" => thread.id = Some(self.number("id")?).filter(|&id| id >= 0),
            "name" => thread.name = self.json.next_str()?.into(),
            "virtual" => thread.is_virtual = Some(self.json.next_bool()?),
            "carrier" => thread.carrier = Some(self.number("id")?),
            "state" => {
                let text = self.json.next_str()?;
                let unknown = || Damage::Value(format!("{text:.40?} is no thread state"));
                thread.state = Some(State::named(text).ok_or_else(unknown)?);
            }
            "stack" => self.items(|parser| {
                let text = parser.json.next_str()?;
                let unknown = || Damage::Value(format!("{text:.80?} is no Java frame"));
                let frame = parser.builder.frame(text, Element::parse);
                thread.frames.push(frame.ok_or_else(unknown)?);
                Ok(())
            })?,
            "blockedOn" | "waitingOn" => thread.awaited = Some(self.lock()?),
            "parkBlocker" => self.members(|parser, name| {
                match name {
                    "object" => thread.park_blocker = Some(parser.lock()?),
                    "owner" => thread.owner = Some(ThreadRef::Id(parser.number("id")?)),
                    _ => parser.skip()?,
                }
                Ok(())
            })?,
            "monitorsOwned" => self.items(|parser| parser.monitors(thread))?,
            _ => self.skip()?,
        }
        Ok(())
    }

    /// The monitors of one frame.
    fn monitors(&mut self, thread: &mut ParsedThread) -> Result<()> {
        let (mut depth, mut locks) = (0, Vec::new());
        self.members(|parser, name| match name {
            "depth" => parser.number("depth").map(|it| depth = it),
            "locks" => parser.items(|parser| {
                let lock = match parser.json.peek()? {
                    ValueType::Null => parser.skip().map(|()| None)?,
                    _ => Some(parser.lock()?),
                };
                locks.push(lock);
                Ok(())
            }),
            _ => parser.skip(),
        })?;
        thread
            .monitors
            .extend(locks.into_iter().map(|lock| (depth, lock)));
        Ok(())
    }
}

/// Gives each container its parent, kind and name. A parent that doesn't come before its child is taken as the root.
fn link_containers(containers: &mut [Container], parents: &[Option<String>]) {
    let mut known = FxHashMap::default();
    for (index, (container, parent)) in containers.iter_mut().zip(parents).enumerate() {
        let found = parent
            .as_ref()
            .and_then(|parent| known.get(parent).copied());
        container.parent = found.or((index > 0).then_some(0));
        // An identity is `name/class@hash`, or `class@hash` alone.
        let (name, class) = (container.identity.rsplit_once('/'))
            .map_or((None, &*container.identity), |(name, class)| {
                (Some(name), class)
            });
        let class = class.split('@').next().unwrap_or(class);
        container.kind = ContainerKind::of(class, index > 0, container.owner.is_some());
        container.name = name.map(String::from);
        known.insert(container.identity.clone(), index);
    }
}
