//! What a running command has at hand, and the one way in which it reads its target.

use std::path::Path;
use std::rc::Rc;
use std::time::SystemTime;

use jweft_analysis::Filter;
use jweft_model::text::Bytes;
use jweft_model::{Reach, Severity, Topic, Warning, Warnings, searches};
use jweft_session::{LiveJvm, Request, Session};
use jweft_snapshot::{Fact, Snapshot};
use jweft_target::{Address, Process};

use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::inputs;
use crate::options::Options;
use crate::output::Output;

/// The bytes of a heap whose scan takes about a second.
const LONG_SCAN: u64 = 256 << 20;

pub type Opener<'a> = &'a dyn Fn() -> Result<Rc<Session>>;

/// What a command reads.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Jvm(Opener<'a>),
    /// A JVM whose snapshots are read while it runs.
    Running(&'a LiveJvm, Opener<'a>),
    /// A snapshot with no JVM behind it, such as a thread dump.
    Saved(&'a dyn Fn(&Request) -> Result<Snapshot>),
}

/// How much of the JVM a read goes through, which tells whether a live one will stand still for long.
#[derive(Clone, Copy)]
pub enum Extent {
    /// A few threads or objects.
    Little,
    /// All the threads or objects within this reach.
    All(Reach),
    /// The thread or the task at this address. Some tasks take a trace of the heap.
    StackAt(Address),
}

impl Extent {
    pub const HEAP: Self = Self::All(Reach::Heap);

    /// The bytes of the heap, if that is large and all of it will be read.
    fn long_scan(self, session: &Session) -> Option<u64> {
        let vm = session.vm();
        let bytes = || vm.heap().used_bytes().ok().filter(|&it| it > LONG_SCAN);
        match self {
            Self::Little => None,
            Self::All(Reach::Heap) => bytes(),
            Self::All(_) => bytes().filter(|_| vm.must_scan().unwrap_or(false)),
            Self::StackAt(address) => bytes().filter(|_| session.task_takes_trace(address)),
        }
    }
}

/// What a running command has at hand.
pub struct Context<'a> {
    pub out: Output<'a>,
    pub console: &'a dyn Console,
    pub options: &'a Options,
    /// Shown after the answer. A gap makes it partial.
    pub warnings: Warnings,
    /// Whether the answer would show threads that were never started or have ended.
    pub lists_unstarted: bool,
    /// Whether the answer shows what `--fail-on` was asked to look for.
    pub fails: bool,
    target: Target<'a>,
    session: Option<Rc<Session>>,
}

/// Lets a process that this command has stopped run on, however the reading ends.
struct Resume<'a>(&'a Process);

impl Drop for Resume<'_> {
    fn drop(&mut self) {
        self.0.resume();
    }
}

impl<'a> Context<'a> {
    pub fn new(
        out: Output<'a>,
        console: &'a dyn Console,
        target: Target<'a>,
        options: &'a Options,
    ) -> Self {
        Self {
            out,
            console,
            options,
            warnings: Warnings::default(),
            lists_unstarted: false,
            fails: false,
            target,
            session: None,
        }
    }

    /// Opens the JVM, runs `work` on it, and lets a live process run on. Check the arguments first.
    /// `needs` names what the work reads that a thread dump lacks.
    pub fn read<T>(
        &mut self,
        needs: &str,
        extent: Extent,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        self.read_even_without_jvm(needs, extent, |session| {
            require_jvm(session)?;
            work(session)
        })
    }

    /// [`Context::read`] for a command that has something to show of a core that has lost its JVM.
    pub fn read_even_without_jvm<T>(
        &mut self,
        needs: &str,
        extent: Extent,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        let session = &self.open(needs, extent)?;
        self.session = Some(session.clone());
        let resume = self.stops_target().then(|| Resume(session.process()));
        if let Some(output) = &self.options.output {
            inputs::protect_mapped(output, session.process())?;
        }
        let result = work(session);
        drop(resume);
        if let Target::Running(jvm, _) = self.target {
            jvm.count_pause(session.process());
        }
        // The failure of a lost JVM says all that its warnings would.
        if result.is_ok() || session.loss().is_none() {
            self.warnings.absorb(&session.take_warnings());
        }
        result
    }

    /// Opens the JVM. If a live one is to stand still for long, it first runs on while the user is told.
    fn open(&self, needs: &str, extent: Extent) -> Result<Rc<Session>> {
        let open = self.jvm(needs)?;
        if matches!(extent, Extent::All(_)) && matches!(self.target, Target::Running(..)) {
            return Err(Failure::Usage(
                "this needs every thread at one instant, so it can't be done with --no-block"
                    .into(),
            ));
        }
        // A core is opened once: it may have to be unpacked, or come through a pipe.
        let same_core = self.session.clone().filter(|_| self.options.core.is_some());
        let session = same_core.map_or_else(open, Ok)?;
        let long_scan = self.stops_target().then(|| extent.long_scan(&session));
        let Some(bytes) = long_scan.flatten() else {
            return Ok(session);
        };
        session.process().resume();
        self.console.warn(&format!(
            "note: this reads the whole heap, {}, and the JVM may stand still for seconds. Ctrl-C lets it run on",
            Bytes(bytes)
        ));
        open()
    }

    /// [`Context::read`] for work on all that the threads that pass `filter` refer to. The filter is refused if it can't
    /// mean what it says.
    pub fn read_filtered<T>(
        &mut self,
        needs: &str,
        filter: &Filter,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        self.read(needs, Extent::All(filter.reach()), |session| {
            searches::require_whole(session.vm().heap())?;
            session.prepare(filter)?;
            let result = work(session)?;
            filter.check_states(&session.threads(filter.reach(), &|_| false)?)?;
            Ok(result)
        })
    }

    /// What opens the JVM. A thread dump is refused, for lack of `needs`.
    pub fn jvm(&self, needs: &str) -> Result<Opener<'a>> {
        match self.target {
            Target::Jvm(open) | Target::Running(_, open) => Ok(open),
            Target::Saved(_) => Err(dump_lacks(needs)),
        }
    }

    /// Reads a snapshot of the JVM or the dump, which must tell the filter's facts and those that `needs` names.
    pub fn snapshot(&mut self, request: &Request, needs: &[Fact]) -> Result<Snapshot> {
        let snapshot = match self.target {
            Target::Saved(read) => read(request)?,
            Target::Running(jvm, _) => {
                let (snapshot, process) = jvm.snapshot(request, self.time())?;
                (self.options.output.iter())
                    .try_for_each(|it| inputs::protect_mapped(it, &process))?;
                snapshot
            }
            Target::Jvm(_) => {
                let time = self.time();
                let extent = Extent::All(request.filter.reach());
                self.read("", extent, |session| Ok(session.snapshot(request, time)?))?
            }
        };
        let mut needs = needs.iter().copied().chain(request.filter.needs());
        if let Some(fact) = needs.find(|&fact| !snapshot.source.tells(fact)) {
            return Err(dump_lacks(&format!("{} in this format", fact.noun())));
        }
        request.filter.check_states(&snapshot.threads)?;
        self.warnings.absorb(&snapshot.warnings);
        Ok(snapshot)
    }

    /// Whether the user has agreed to a JVM's standing still for as long as it takes.
    pub fn may_read_heap(&self) -> bool {
        matches!(self.target, Target::Jvm(_))
    }

    /// Whether the target stands still for as long as [`Context::read`] takes.
    pub fn stops_target(&self) -> bool {
        self.options.pid.is_some()
    }

    /// The session, if the command has opened one. Its process may be running again.
    pub fn opened(&self) -> Option<&Rc<Session>> {
        self.session.as_ref()
    }

    /// When the target was as it is.
    pub fn time(&self) -> SystemTime {
        let core = (self.options.core.clone()).or_else(|| self.console.debugger_files().core);
        written_at(core.as_deref())
    }

    /// The address that the user's words stand for: a hexadecimal number or, in a debugger, any expression.
    pub fn address(&self, words: &[String]) -> Result<Address> {
        let text = words.join(" ");
        let text = text.trim();
        match text.parse::<Address>() {
            Ok(address) if text.starts_with("0x") || text.starts_with("0X") => Ok(address),
            parsed => match self.console.evaluate(text) {
                Some(value) => value
                    .or_else(|why| parsed.map_err(|_| format!("cannot evaluate `{text}`: {why}"))),
                None => parsed.map_err(|_| {
                    format!("`{text}` is no address: give one in hexadecimal, as in 0x7f3a10c04e18")
                }),
            }
            .map_err(Failure::Usage),
        }
    }

    /// What must follow a statement that there is none of something, if the answer is partial.
    pub fn proviso(&self) -> &'static str {
        if self.warnings.has_gaps() {
            " in what could be read"
        } else {
            ""
        }
    }

    /// The warnings so far that concern this answer, the gaps last.
    pub fn shown_warnings(&self) -> Vec<Warning> {
        let mut all = self.warnings.list();
        all.retain(|warning| self.lists_unstarted || warning.topic != Topic::Unstarted);
        all.sort_by_key(|warning| warning.severity == Severity::Gap);
        all
    }
}

/// A core records no time, so its file's stands in. Without a core, it is now.
pub fn written_at(core: Option<&Path>) -> SystemTime {
    core.and_then(|core| core.metadata().ok()?.modified().ok())
        .filter(|&time| (SystemTime::UNIX_EPOCH..SystemTime::now()).contains(&time))
        .unwrap_or_else(SystemTime::now)
}

/// Fails for a core that has lost its JVM.
pub fn require_jvm(session: &Session) -> Result<()> {
    session
        .loss()
        .map_or(Ok(()), |loss| Err(Failure::NoAnswer(loss.to_owned())))
}

fn dump_lacks(what: &str) -> Failure {
    Failure::Usage(format!("a thread dump has no {what}; use --core or --pid"))
}
