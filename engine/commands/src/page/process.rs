//! Which process the page is about.

use std::fmt;
use std::time::Duration;

use jweft_model::frames;
use jweft_model::text::{Bytes, Safe};
use jweft_session::Session;
use jweft_snapshot::{Snapshot, Source, SourceKind, Time};
use jweft_target::Origin;
use serde::Serialize;

use crate::context::Context;
use crate::failure::{Failure, Result};

/// Each text is safe to show, and is `None` if the source doesn't tell it.
#[derive(Default, Serialize)]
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
    /// What can't be read here says nothing of the threads, so it is a note and leaves the verdict whole.
    pub fn read(snapshot: &Snapshot, cx: &mut Context) -> Result<Self> {
        let source = &snapshot.source;
        let here = nix::unistd::gethostname().ok();
        let mut facts = Self {
            main: main_on_stack(snapshot).map(safe),
            pid: source.pid,
            time: source.time.as_ref().map(|it| safe(format!("{it:#}"))),
            jvm: safe(source),
            exported_on: here.map(|it| safe(it.to_string_lossy())),
            exported_by: concat!("jweft ", env!("CARGO_PKG_VERSION")),
            ..Self::default()
        };
        if matches!(source.kind, SourceKind::Dump { .. }) {
            facts.source = Some("a thread dump");
            return Ok(facts);
        }
        let earlier = cx.warnings.take();
        let read = match cx.opened().filter(|_| !cx.stops_target()) {
            Some(session) => {
                (session.warnings())
                    .capture(|| facts.add(session, source))
                    .0
            }
            None => cx.read("settings", |session| facts.add(session, source)),
        };
        cx.warnings = earlier;
        match read {
            Err(Failure::Cancelled) => return Err(Failure::Cancelled),
            Err(failure) => {
                (cx.warnings).note(format!("how the JVM was started is not known: {failure}"))
            }
            Ok(()) => {}
        }
        Ok(facts)
    }

    fn add(&mut self, session: &Session, source: &Source) -> Result<()> {
        let origin = session.process().origin();
        self.source = Some(match origin {
            Origin::Core(_) => "a core",
            Origin::Local { .. } | Origin::Remote => "a live process",
        });
        self.host = session.host_name().map(safe);
        let info = session.info(false)?;
        let settings = info.settings;
        let main = settings.command.as_deref().and_then(main_of);
        self.main = main.map(safe).or(self.main.take());
        if let (Some(Time::Exact(now)), Some(started)) = (&source.time, settings.started) {
            let seconds = now.duration_since(started).ok().map(|it| it.as_secs());
            self.uptime =
                seconds.map(|it| safe(humantime::format_duration(Duration::from_secs(it))));
        }
        self.heap = settings.heap_used.map(|used| match settings.heap_limit {
            Some(limit) => format!("{} of {}", Bytes(used), Bytes(limit)),
            None => Bytes(used).to_string(),
        });
        Ok(())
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
