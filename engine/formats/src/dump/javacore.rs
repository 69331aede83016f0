//! OpenJ9's javacore. Each line starts with a tag that says what it holds.

use jweft_model::{Object, State};
use jweft_snapshot::{Columns, Fact, Key};
use jweft_target::Address;
use rustc_hash::FxHashSet;

use super::builder::Builder;
use super::element::{Element, dotted};
use super::parsed_thread::{Lock, ParsedThread, ThreadRef};
use super::thread_header::NAME_LINES;

/// A javacore, as far as it has been read.
pub struct Javacore {
    builder: Builder,
    thread: Option<ParsedThread>,
    /// The lines so far of a header whose name has newlines in it.
    header: Vec<String>,
    /// The threads so far, since the one that caused the dump may be listed twice.
    addresses: FxHashSet<u64>,
    is_in_threads: bool,
    has_all_threads: bool,
    has_ended: bool,
}

impl Javacore {
    /// If a line is a javacore's first, what comes before its tag.
    pub fn starts(line: &str) -> Option<&str> {
        let (prefix, rest) = line.split_once("0SECTION ")?;
        rest.trim_start().starts_with("TITLE").then_some(prefix)
    }

    pub fn new(columns: Columns) -> Self {
        let mut builder = Builder::new(columns, &[Fact::Locks]);
        builder.names_class_waits();
        Self {
            builder,
            header: Vec::new(),
            thread: None,
            addresses: FxHashSet::default(),
            is_in_threads: false,
            has_all_threads: false,
            has_ended: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn line(&mut self, line: &str) {
        if !self.header.is_empty() {
            return self.header_line(line);
        }
        let (tag, rest) = line.split_once(' ').unwrap_or((line, ""));
        let rest = rest.trim_start();
        match tag {
            "0SECTION" => {
                self.close_thread();
                self.has_all_threads |= self.is_in_threads;
                self.is_in_threads = rest.starts_with("THREADS") || rest.starts_with("XM ");
                self.has_ended = rest.starts_with("Javadump End");
            }
            "1TIDATETIME" => self.builder.time = rest.strip_prefix("Date: ").map(String::from),
            // Without exclusive access, the other threads ran on while the dump was written.
            "1TIPREPSTATE" if rest.contains("exclusive_vm_access") => {
                self.builder.tells(Fact::OneInstant)
            }
            "1CIJAVAVERSION" => self.builder.version = word_after(rest, "JRE ").map(String::from),
            "1CIPROCESSID" => {
                self.builder.pid = word_after(rest, "ID: ").and_then(|it| it.parse().ok())
            }
            "1LKDEADLOCK" => self.builder.reports_deadlock(),
            "1XMVTHDINFO" => self.builder.tells(Fact::VirtualThreads),
            "3XMTHREADINFO" | "3XMVTHDINFO" => {
                self.close_thread();
                // A thread that the VM doesn't know has no name.
                if rest.starts_with('"') {
                    self.header_line(rest);
                }
            }
            "NULL" if self.thread.as_ref().is_some_and(|it| !it.frames.is_empty()) => {
                self.close_thread()
            }
            _ => drop(self.thread_line(tag, rest)),
        }
    }

    fn header_line(&mut self, line: &str) {
        self.header.push(line.into());
        let after_name = line.rsplit_once('"').map_or("", |(_, rest)| rest);
        if after_name.contains(":0x") {
            self.thread = open_thread(&std::mem::take(&mut self.header).join("\n"));
        } else if self.header.len() == NAME_LINES {
            self.header.clear();
            (self.builder.warnings).gap("the dump has a thread whose first line is damaged");
        }
    }

    fn thread_line(&mut self, tag: &str, rest: &str) -> Option<()> {
        let thread = self.thread.as_mut()?;
        match tag {
            "3XMJAVALTHREAD" => thread.id = hex_after(rest, "getId:").map(|id| id as i64),
            "3XMTHREADINFO1" => thread.os_tid = hex_after(rest, "ID:")?.try_into().ok(),
            "3XMVTHDINFO1" | "3XMTHREADINFO4" => {
                thread.is_virtual = Some(rest.contains("Type: Virtual"))
            }
            "3XMTHREADINFO3" if rest.contains("without taking locks") => {
                thread.error = Some("the VM could not walk it when it wrote the dump".into());
            }
            "3XMTHREADBLOCK" => {
                let lock = word_after(rest, " on: ").and_then(|it| lock(&mut self.builder, it));
                thread.owner = owner(rest);
                if rest.starts_with("Parked") {
                    thread.park_blocker = lock;
                } else {
                    thread.awaited = lock;
                }
            }
            "4XESTACKERR" => thread.error = Some(rest.into()),
            "4XESTACKTRACE" if thread.error.is_none() => {
                let text = rest.strip_prefix("at ")?;
                match self.builder.frame(text, Element::parse_javacore) {
                    Some(frame) => thread.frames.push(frame),
                    None => thread.error = Some(format!("{text:.80?} is no Java frame").into()),
                }
            }
            "5XESTACKTRACE" => {
                let lock = lock(&mut self.builder, word_after(rest, "entered lock: ")?);
                (thread.monitors).push((thread.frames.len().saturating_sub(1), lock));
            }
            _ => {}
        }
        Some(())
    }

    fn close_thread(&mut self) {
        if let Some(mut thread) = self.thread.take()
            && thread.address.is_none_or(|it| self.addresses.insert(it))
        {
            // The VM's own threads wait outside Java, which calls them runnable.
            if thread.frames.is_empty()
                && thread.error.is_none()
                && thread.state == Some(State::Waiting)
            {
                thread.state = Some(State::Runnable);
            }
            self.builder.add(thread);
        }
    }

    pub fn finish(mut self) -> Builder {
        if let Some(thread) = &mut self.thread
            && !self.builder.reaches_bottom(&thread.frames)
        {
            thread.error = Some("the dump ends here".into());
        }
        self.close_thread();
        self.builder.is_cut = !self.has_all_threads;
        self.builder
    }
}

const THREAD_OBJECT: &str = "java/lang/Thread:";

/// The bits of `rawStateValue` for a sleep, a timed `Object.wait` and a timed park.
const TIMED: u64 = 0x8 | 0x40 | 0x100;

/// The thread that holds a lock, or runs the initialiser that is awaited.
fn owner(line: &str) -> Option<ThreadRef> {
    let owner = line.split_once(" Owned by: ")?.1;
    match owner.strip_prefix("<unowned> Initializing thread: \"") {
        Some(name) => Some(ThreadRef::Name(name.strip_suffix('"')?.into())),
        None => hex_after(owner.rsplit_once('"')?.1, THREAD_OBJECT).map(ThreadRef::Address),
    }
}

fn open_thread(header: &str) -> Option<ParsedThread> {
    let (name, rest) = header.strip_prefix('"')?.rsplit_once('"')?;
    let raw_state = hex_after(rest, "rawStateValue:");
    Some(ParsedThread {
        name: name.into(),
        is_virtual: Some(false),
        address: hex_after(rest, THREAD_OBJECT).filter(|&it| it != 0),
        state: match word_after(rest, "state:") {
            Some("R") => Some(State::Runnable),
            Some("B") => Some(State::Blocked),
            Some("CW" | "P") if raw_state.is_some_and(|it| it & TIMED != 0) => {
                Some(State::TimedWaiting)
            }
            Some("CW" | "P") => Some(State::Waiting),
            Some("Z") => Some(State::Terminated),
            _ => None,
        },
        may_be_timed: raw_state.is_none(),
        is_uncut: true,
        ..ParsedThread::default()
    })
}

/// The lock that `java/lang/Object@0x00000000FFF90B20` names.
fn lock(builder: &mut Builder, text: &str) -> Option<Lock> {
    let object = Object::at(Address(hex_after(text, "@")?))?;
    Some(builder.lock(&dotted(text.split('@').next()?), Key::Object(object)))
}

fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.split_once(label)?.1.split([' ', ',', ')']).next()
}

fn hex_after(text: &str, label: &str) -> Option<u64> {
    u64::from_str_radix(word_after(text, label)?.strip_prefix("0x")?, 16).ok()
}
