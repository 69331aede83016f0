//! The line that opens a thread, in each of the text formats.

use std::sync::LazyLock;

use jweft_model::State;
use jweft_snapshot::Fact;
use regex::{Captures, Regex};

use super::parsed_thread::{ParsedThread, ThreadRef};

/// The lines that a thread's name may take.
pub const NAME_LINES: usize = 16;

/// The text formats that share one grammar of frames and locks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// HotSpot's `jstack`, `jcmd Thread.print` and `kill -3`.
    Jstack,
    /// `ThreadInfo.toString()`, and the forms that OpenJ9's `jstack` and monitoring libraries make of it.
    ThreadInfo,
    /// VisualVM over JMX, and Spring Boot's actuator.
    VisualVm,
    /// `jcmd Thread.dump_to_file`, and jweft's own text export.
    DumpToFile,
    /// `jstack -F` up to JDK 8, and JDK 5's `jstack`, which have no names, Java states or locks.
    Forced,
}

impl Dialect {
    /// What every dump in this format tells.
    pub fn facts(self) -> &'static [Fact] {
        match self {
            Self::Jstack => &[Fact::Locks, Fact::Carriers, Fact::OneInstant],
            // A program may have asked for each thread in turn, and the text doesn't show whether it did.
            Self::ThreadInfo => &[Fact::Locks],
            Self::VisualVm => &[Fact::Locks, Fact::OneInstant],
            Self::DumpToFile => &[Fact::VirtualThreads],
            Self::Forced => &[Fact::OneInstant],
        }
    }
}

/// A thread's first line.
pub struct Header<'a> {
    pub dialect: Dialect,
    pub thread: ParsedThread,
    /// Nothing in it marks a Java thread. HotSpot's own threads have such a line and no more.
    pub may_be_native: bool,
    /// The object that it waits for, as `class@hash`.
    pub awaited: Option<&'a str>,
}

static PATTERNS: LazyLock<[(Dialect, Regex); 5]> = LazyLock::new(|| {
    [
        (
            Dialect::DumpToFile,
            r#"^#(?<id>-?[0-9]+) "(?<name>.*)"(?<virtual> virtual)?(?: (?<state>[A-Z_]+)(?: [^"]+)?)?$"#,
        ),
        (
            Dialect::Jstack,
            r#"^"(?<name>.*)" (?:#(?<id>[0-9]+) )?(?:\[(?<os>[0-9]+)\] )?[^"]*\btid=(?:0x)?[0-9a-fA-F]+(?: +nid=(?<nid>0x[0-9a-fA-F]+|[0-9]+)(?: lwp_id=[0-9]+)?(?<status>[^"\[]*)| +)(?<stack>\[[0-9a-fA-F][^"]*)?$"#,
        ),
        (
            Dialect::Forced,
            r"^Thread (?:t@)?(?<os>[0-9]+)(?<name>): \(state = [A-Z_]+\)$",
        ),
        (
            Dialect::VisualVm,
            r#"^"(?<name>.*)" - Thread t@(?<id>[0-9]+)$"#,
        ),
        (
            Dialect::ThreadInfo,
            r#"^"(?<name>.*?)"(?: daemon)?(?: prio=[0-9]+)? [Ii]d=(?<id>[0-9]+) (?:in |state=)?(?<state>[A-Z_]+)(?: on (?:lock=)?(?<lock>[^ ]+))?(?: owned by ".*" Id=(?<owner>-?[0-9]+))?(?: \([a-z ]+\))*$"#,
        ),
    ]
    .map(|(dialect, pattern)| {
        let regex = Regex::new(&format!("(?s){pattern}"));
        (dialect, regex.expect("the pattern is a constant"))
    })
});

impl<'a> Header<'a> {
    /// Whether a line starts as a header does. A name with a newline in it takes more lines to end.
    pub fn may_start(line: &str) -> bool {
        line.starts_with('"')
            || line.starts_with('#') && line.contains(" \"")
            || line.starts_with("Thread ") && line.contains(": (state = ")
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let mut patterns = PATTERNS.iter();
        let (dialect, parts) =
            patterns.find_map(|(it, regex)| Some((*it, regex.captures(text)?)))?;
        let part = |name| parts.name(name).map(|found| found.as_str());
        let mut thread = ParsedThread {
            id: part("id")
                .and_then(|id| id.parse().ok())
                .filter(|&id| id >= 0),
            name: part("name")?.into(),
            is_virtual: Some(part("virtual").is_some()),
            state: part("state").and_then(State::named),
            owner: part("owner")
                .and_then(|id| id.parse().ok())
                .map(ThreadRef::Id),
            os_tid: part("os").and_then(|it| it.parse().ok()),
            is_uncut: !matches!(dialect, Dialect::Jstack | Dialect::DumpToFile),
            ..ParsedThread::default()
        };
        if dialect == Dialect::Forced {
            thread.name = format!("OS thread {}", part("os")?).as_str().into();
        }
        if dialect == Dialect::Jstack {
            read_jstack(&parts, &mut thread);
            thread.is_daemon = Some(text[parts.name("name")?.end()..].contains(" daemon "));
        }
        Some(Self {
            dialect,
            thread,
            may_be_native: dialect == Dialect::Jstack && part("id").or(part("stack")).is_none(),
            awaited: part("lock"),
        })
    }
}

/// The OS thread, and the state for JDK 5, which has no line for it.
fn read_jstack(parts: &Captures, thread: &mut ParsedThread) {
    let os_tid = parts.name("os").or(parts.name("nid"));
    thread.os_tid = os_tid.and_then(|it| match it.as_str().strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => it.as_str().parse().ok(),
    });
    thread.may_be_timed = true;
    thread.state = match parts.name("status").map_or("", |it| it.as_str().trim()) {
        "runnable" => Some(State::Runnable),
        "waiting for monitor entry" => Some(State::Blocked),
        "in Object.wait()" | "waiting on condition" | "sleeping" => Some(State::Waiting),
        _ => None,
    };
}
