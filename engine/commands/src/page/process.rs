//! Which process the page is about.

use std::fmt;
use std::time::Duration;

use jweft_model::frames;
use jweft_model::text::{Bytes, Safe};
use jweft_snapshot::{Snapshot, SourceKind, Time};
use serde::Serialize;

/// Each text is safe to show, and is `None` if the source doesn't tell it.
#[derive(Serialize)]
pub struct ProcessFacts {
    /// The main class or jar. The program's arguments are left out, since they may be anybody's data.
    main: Option<String>,
    pid: Option<i64>,
    host: Option<String>,
    time: Option<String>,
    jvm: String,
    /// "a live process", "a core" or "a thread dump".
    source: Option<&'static str>,
    uptime: Option<String>,
    heap: Option<String>,
    /// The machine that made the page, which for a core or a dump need not be the JVM's.
    exported_on: Option<String>,
    exported_by: &'static str,
}

impl ProcessFacts {
    pub fn new(snapshot: &Snapshot) -> Self {
        let (source, process) = (&snapshot.source, snapshot.process.as_ref());
        let main = process.and_then(|it| main_of(it.command.as_deref()?));
        let uptime = match (&source.time, process.and_then(|it| it.started)) {
            (Some(Time::Exact(now)), Some(started)) => now.duration_since(started).ok(),
            _ => None,
        };
        let limit = process.and_then(|it| Some(format!(" of {}", Bytes(it.heap_limit?))));
        Self {
            main: (main.map(String::from).or_else(|| main_on_stack(snapshot))).map(safe),
            pid: source.pid,
            host: process.and_then(|it| it.host.as_ref()).map(safe),
            time: source.time.as_ref().map(|it| safe(format!("{it:#}"))),
            jvm: safe(source),
            source: match source.kind {
                SourceKind::Dump { .. } => Some("a thread dump"),
                SourceKind::Jvm { .. } => process.map(|it| {
                    if it.is_core {
                        "a core"
                    } else {
                        "a live process"
                    }
                }),
            },
            uptime: uptime.map(|it| {
                safe(humantime::format_duration(Duration::from_secs(
                    it.as_secs(),
                )))
            }),
            heap: process.and_then(|it| {
                Some(format!(
                    "{}{}",
                    Bytes(it.heap_used?),
                    limit.unwrap_or_default()
                ))
            }),
            exported_on: nix::unistd::gethostname()
                .ok()
                .map(|it| safe(it.to_string_lossy())),
            exported_by: concat!("jweft ", env!("CARGO_PKG_VERSION")),
        }
    }
}

fn safe(text: impl ToString) -> String {
    Safe(&text.to_string()).to_string()
}

/// The class of the outermost `main` method that the main thread runs, for a source that has no command line.
fn main_on_stack(snapshot: &Snapshot) -> Option<String> {
    let thread = (snapshot.threads.iter()).find(|it| it.name == "main" && !it.is_virtual)?;
    let methods = (snapshot.stacks.frames(thread.stack?)).map(|it| snapshot.stacks.method_of(it));
    let mains = methods.filter(|it| &*it.name == "main" && !frames::is_jdk(&it.class));
    Some(mains.last()?.class.to_string())
}

/// The first word of a command line. For `java Main.java` that is the JDK's launcher, and the source file follows.
fn main_of(command: &str) -> Option<&str> {
    (command.split_whitespace())
        .find(|it| !it.starts_with("jdk.compiler/com.sun.tools.javac.launcher."))
}

/// As in `shop.Main, pid 4242, on web-1, at 2026-01-01T00:00:00Z, HotSpot 25.0.2, G1`.
impl fmt::Display for ProcessFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.main.clone(),
            self.pid.map(|it| format!("pid {it}")),
            self.host.as_ref().map(|it| format!("on {it}")),
            self.time.as_ref().map(|it| format!("at {it}")),
            Some(self.jvm.clone()),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
