//! The text formats that list frames and locks under each thread's header.

use jweft_model::text::Plural;
use jweft_model::{Object, State};
use jweft_snapshot::{Columns, Fact, Key};
use jweft_target::Address;
use rustc_hash::FxHashSet;

use super::builder::Builder;
use super::element::Element;
use super::parsed_thread::{Lock, ParsedThread, ThreadRef};
use super::thread_header::{Dialect, Header};
use crate::jdk_dump::OMITS;

/// Where in a dump the next line is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Frames,
    /// After a blank line, which ends a thread's frames unless the text is double-spaced.
    AfterBlank,
    /// In a thread's list of `java.util.concurrent` locks.
    Synchronizers,
    BetweenThreads,
    /// After the line that ends `jstack`'s threads.
    Trailer,
}

const STATE: &str = "java.lang.Thread.State: ";
const DEADLOCK_REPORT: &str = "Found one Java-level deadlock";
const END_OF_THREADS: [&str; 2] = ["JNI global ref", DEADLOCK_REPORT];
const SYNCHRONIZERS: [&str; 3] = [
    "Locked ownable synchronizers:",
    "Locked synchronizers:",
    "Number of locked synchronizers",
];
/// Every update of this release names the class that a thread waits for in `jstack`.
const NAMES_CLASS_WAITS: u32 = 17;

fn starts_with_any(line: &str, words: &[&str]) -> bool {
    words.iter().any(|word| line.starts_with(word))
}

/// Whether a word is the name of an exception's class.
fn is_exception(word: &str) -> bool {
    word.contains('.')
        && ["Exception", "Error", "Throwable"]
            .iter()
            .any(|it| word.ends_with(it))
}

/// A dump that lists frames and locks under each thread's header.
pub struct ThreadList {
    pub builder: Builder,
    pub dialect: Option<Dialect>,
    /// The text ends in the middle of a line or of a header.
    pub ends_in_half_a_line: bool,
    place: Place,
    thread: Option<ParsedThread>,
    /// So far, the open thread may be one of HotSpot's own, which is no Java thread.
    may_be_native: bool,
    /// Threads have lines for their states, as from JDK 6 on.
    has_state_lines: bool,
    /// The frames are the Serviceability Agent's, whose dump has no end mark.
    is_from_agent: bool,
    /// Other output has named an exception since the open thread's header, so the next frames may be its trace.
    follows_exception: bool,
    /// The threads whose header could not be read.
    skipped: usize,
    /// The platform threads so far. One that comes again starts another dump.
    ids: FxHashSet<i64>,
    /// The synchronizer of which the JVM's report of a deadlock is about to name the owner.
    reported: Option<Lock>,
}

impl ThreadList {
    pub fn new(columns: Columns) -> Self {
        Self {
            builder: Builder::new(columns, &[]),
            dialect: None,
            ends_in_half_a_line: false,
            may_be_native: false,
            has_state_lines: false,
            is_from_agent: false,
            follows_exception: false,
            skipped: 0,
            place: Place::BetweenThreads,
            thread: None,
            ids: FxHashSet::default(),
            reported: None,
        }
    }

    /// Whether a line is the first under a thread's header.
    pub fn starts_stack(line: &str) -> bool {
        starts_with_any(line, &["at ", STATE])
    }

    /// Whether a line starts as those under a header do, so that it has no logger's prefix.
    pub fn is_body(line: &str) -> bool {
        Self::starts_stack(line)
            || starts_with_any(line, &["- ", "..."])
            || starts_with_any(line, &SYNCHRONIZERS)
    }

    /// Whether a line ends as it can't if it is cut short.
    pub fn is_whole_line(&self, line: &str) -> bool {
        self.place == Place::Trailer
            || starts_with_any(line, &END_OF_THREADS)
            || matches!(line, "- None" | "...")
            || line.ends_with(')') && !Header::may_start(line)
    }

    pub fn goes_on_with(&self, header: &Header) -> bool {
        self.dialect.is_none_or(|it| it == header.dialect)
            && self.place != Place::Trailer
            && header.thread.id.is_none_or(|id| !self.ids.contains(&id))
    }

    pub fn open(&mut self, header: Header) {
        self.close_thread();
        (self.dialect, self.may_be_native) = (Some(header.dialect), header.may_be_native);
        (header.dialect.facts().iter()).for_each(|&fact| self.builder.tells(fact));
        let mut thread = header.thread;
        if header.dialect == Dialect::DumpToFile && thread.state.is_some() {
            self.builder.tells(Fact::Locks);
        }
        thread.awaited = header.awaited.and_then(|it| self.builder.named_lock(it));
        self.ids
            .extend(thread.id.filter(|_| thread.is_virtual != Some(true)));
        (self.thread, self.place) = (Some(thread), Place::Frames);
        self.follows_exception = false;
    }

    /// Drops the open thread, whose header turned out to be the start of a longer one.
    pub fn discard_thread(&mut self) {
        if let Some(id) = self.thread.take().and_then(|it| it.id) {
            self.ids.remove(&id);
        }
    }

    /// Passes over the lines of a thread whose header could not be read.
    pub fn skip_thread(&mut self) {
        if self.place != Place::Trailer {
            self.close_thread();
            (self.skipped, self.place) = (self.skipped + 1, Place::BetweenThreads);
        }
    }

    fn close_thread(&mut self) {
        if let Some(mut thread) = self.thread.take().filter(|_| !self.may_be_native) {
            // JDK 5 says "waiting on condition" of a compiler's thread, which Java calls runnable.
            if thread.may_be_timed && thread.frames.is_empty() {
                thread.state = thread.error.is_none().then_some(State::Runnable);
            }
            self.builder.add(thread);
        }
    }

    /// Takes a line that belongs to the open thread, and tells whether it did.
    pub fn body_line(&mut self, line: &str) -> bool {
        if starts_with_any(line, &END_OF_THREADS) && self.dialect.is_some() {
            self.place = Place::Trailer;
        }
        if line.starts_with(DEADLOCK_REPORT) {
            self.builder.reports_deadlock();
        }
        if let Some(what) = line.strip_prefix(OMITS) {
            self.builder.omits(what);
            return true;
        }
        // A state comes straight after a header. Any other has lost its header among other output.
        let is_after_header =
            matches!(self.place, Place::Frames | Place::AfterBlank) && !self.has_frames();
        if line.starts_with(STATE) && self.thread.is_some() && !is_after_header {
            self.skip_thread();
        }
        match self.place {
            Place::Trailer => self.trailer_line(line),
            Place::Frames if line.is_empty() => !self.move_to(Place::AfterBlank),
            _ if line.is_empty() => false,
            _ if starts_with_any(line, &SYNCHRONIZERS) => self.move_to(Place::Synchronizers),
            Place::Frames => self.frame_line(line).is_some(),
            Place::AfterBlank if Self::is_body(line) => {
                self.move_to(Place::Frames) && self.frame_line(line).is_some()
            }
            Place::Synchronizers if line.starts_with('-') => {
                let lock = self.lock_in(line);
                self.thread
                    .iter_mut()
                    .for_each(|it| it.synchronizers.extend(lock.clone()));
                true
            }
            Place::AfterBlank => !self.move_to(Place::BetweenThreads),
            _ => false,
        }
    }

    fn has_frames(&self) -> bool {
        self.thread.as_ref().is_some_and(|it| !it.frames.is_empty())
    }

    fn move_to(&mut self, place: Place) -> bool {
        self.place = place;
        true
    }

    fn frame_line(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix('-') {
            if !rest.contains(" @bci=") {
                return self.lock_line(rest.trim_start());
            }
            (self.is_from_agent, self.may_be_native) = (true, false);
            return self.add_frame(rest.trim_start(), Element::parse_agent);
        }
        let thread = self.thread.as_mut()?;
        let id_at_end = || line.rsplit_once('#')?.1.parse::<i64>().ok();
        if let Some(frame) = line.strip_prefix("at ") {
            self.may_be_native = false;
            let parse = match self.dialect? {
                Dialect::Jstack => Element::parse_jstack,
                Dialect::ThreadInfo | Dialect::VisualVm => Element::parse_jmx,
                Dialect::DumpToFile | Dialect::Forced => Element::parse,
            };
            if self.follows_exception {
                (thread.error)
                    .get_or_insert_with(|| "a logged exception is mixed with its frames".into());
            }
            self.add_frame(frame, parse)?;
        } else if let Some(state) = line.strip_prefix(STATE) {
            (thread.state, thread.may_be_timed) = (State::named(state.split(' ').next()?), false);
            (self.has_state_lines, self.may_be_native) = (true, false);
            // Early VisualVM goes on with `on Class@1b6d owned by: name`.
            if let Some((_, lock)) = state.split_once(" on ") {
                thread.awaited = self.builder.named_lock(lock.split(' ').next()?);
                let owner = lock.split_once(" owned by: ");
                thread.owner = owner.map(|(_, name)| ThreadRef::Name(name.into()));
            }
        } else if let Some(owner) = line.strip_prefix("owned by ") {
            thread.owner = Some(ThreadRef::Id(owner.rsplit_once("d=")?.1.parse().ok()?));
        } else if line.starts_with("Carrying virtual thread") {
            // `getState()` says this of a carrier, and jstack leaves it out.
            (thread.state, thread.may_be_timed) = (Some(State::Waiting), false);
            thread.carries = id_at_end();
        } else if let Some(rest) = line.strip_prefix("Mounted virtual thread ") {
            let name = rest
                .rsplit_once('"')
                .and_then(|(name, _)| name.strip_prefix('"'));
            let mounted = ParsedThread {
                id: id_at_end(),
                name: name.unwrap_or_default().into(),
                is_virtual: Some(true),
                os_tid: thread.os_tid,
                carrier: thread.id,
                ..ParsedThread::default()
            };
            self.close_thread();
            self.thread = Some(mounted);
        } else if line == "..." {
            thread.error = Some("ThreadInfo.toString() prints 8 frames at most".into());
        } else if self.dialect == Some(Dialect::DumpToFile) && !Header::may_start(line) {
            // Before JDK 25 its frames have no "at".
            thread
                .frames
                .push(self.builder.frame(line, Element::parse)?);
        } else {
            self.follows_exception |= line.split([' ', ':']).any(is_exception);
            return None;
        }
        Some(())
    }

    fn add_frame(&mut self, text: &str, parse: fn(&str) -> Option<Element>) -> Option<()> {
        let thread = self.thread.as_mut()?;
        match self.builder.frame(text, parse) {
            Some(frame) if thread.error.is_none() => thread.frames.push(frame),
            _ => drop(
                (thread.error)
                    .get_or_insert_with(|| format!("{text:.80?} is no Java frame").into()),
            ),
        }
        Some(())
    }

    fn lock_line(&mut self, line: &str) -> Option<()> {
        let lock = self.lock_in(line);
        let thread = self.thread.as_mut()?;
        let frame = thread.frames.len().saturating_sub(1);
        let starts = |words: &[&str]| starts_with_any(line, words);
        if let Some(error) = line.strip_prefix("incomplete: ") {
            thread.error = Some(error.into());
        } else if line == "[approximate]" {
            thread.frames[frame] = self.builder.approximate(*thread.frames.last()?);
        } else if let Some((_, class)) = line.split_once("Class initialization monitor for ") {
            thread.awaited_class = Some(class.into());
        } else if starts(&["eliminated", "lock is eliminated"]) {
            thread.monitors.push((frame, None));
        } else if starts(&["locked"]) {
            thread.monitors.push((frame, lock));
        } else if starts(&["parking to wait for"]) {
            thread.park_blocker = lock;
        } else if starts(&["waiting", "blocked on"]) {
            thread.awaited = lock.or(thread.awaited.take());
            // A mounted virtual thread has no line for its state.
            if starts(&["waiting to lock"]) {
                thread.state.get_or_insert(State::Blocked);
            }
        } else {
            return None;
        }
        let owner = line.rsplit_once(", owner #").or(line.rsplit_once("\" t@"));
        if let Some(id) = owner.and_then(|(_, id)| id.parse().ok()) {
            thread.owner = Some(ThreadRef::Id(id));
        }
        Some(())
    }

    /// The object in `<0x7f…> (a Class)`, `<1b6d> (a Class)`, `<Class@1b6d>` or a final `Class@1b6d`.
    fn lock_in(&mut self, line: &str) -> Option<Lock> {
        let Some((_, rest)) = line.split_once('<') else {
            return self.builder.named_lock(line.rsplit(' ').next()?);
        };
        let (inside, after) = rest.split_once('>')?;
        if inside.contains('@') {
            return self.builder.named_lock(inside);
        }
        self.described_lock(inside, after)
    }

    fn described_lock(&mut self, number: &str, description: &str) -> Option<Lock> {
        let number = u64::from_str_radix(number.trim_start_matches("0x"), 16).ok()?;
        // Only the JVM itself knows addresses, and it doesn't write `0x` on every platform.
        let key = match self.dialect? {
            Dialect::Jstack => Key::Object(Object::at(Address(number))?),
            _ => Key::Hash(number.try_into().ok()?),
        };
        let class = description.split_once("(a ")?.1.split([')', ' ']).next()?;
        Some(self.builder.lock(class, key))
    }

    /// Without `-l`, only the JVM's own report of a deadlock names the owners of synchronizers.
    fn trailer_line(&mut self, line: &str) -> bool {
        if let Some(rest) = line.strip_prefix("waiting for ownable synchronizer ") {
            self.reported = (rest.split_once(','))
                .and_then(|(number, class)| self.described_lock(number, class));
        } else if let Some(name) = line.strip_prefix("which is held by \"")
            && let (Some(lock), Some(name)) = (self.reported.take(), name.strip_suffix('"'))
            && let Some(graph) = &mut self.builder.graph
        {
            graph.name_owner(lock, ThreadRef::Name(name.into()));
        }
        false
    }

    pub fn finish(mut self) -> Builder {
        let is_in_frames = (self.thread.as_ref()).is_some_and(|it| {
            // Half a line may be one more frame under `Thread.run`, or more of a name that has a blank line in it.
            let is_open = self.place == Place::Frames
                || self.ends_in_half_a_line
                    && self.dialect == Some(Dialect::DumpToFile)
                    && it.state.is_none()
                    && it.frames.is_empty();
            let has_ended = it.error.is_some()
                || !self.ends_in_half_a_line && self.builder.reaches_bottom(&it.frames);
            is_open && !self.may_be_native && !has_ended
        });
        if let Some(thread) = self.thread.as_mut().filter(|_| is_in_frames) {
            thread.error = Some("the dump ends here".into());
        }
        // Only jstack's format has an end that can be missed. In JDK 5 it is HotSpot's own threads.
        let is_jstack = self.dialect == Some(Dialect::Jstack) && !self.is_from_agent;
        let has_end = self.place == Place::Trailer || self.may_be_native && !self.has_state_lines;
        self.builder.is_cut = !has_end && (is_jstack || is_in_frames || self.ends_in_half_a_line);
        self.close_thread();
        if is_jstack
            && self
                .builder
                .release()
                .is_some_and(|it| it >= NAMES_CLASS_WAITS)
        {
            self.builder.names_class_waits();
        }
        if self.skipped > 0 {
            self.builder.warnings.gap(format!(
                "the dump has {} whose first line is damaged or in an unknown form",
                Plural(self.skipped, "more thread")
            ));
        }
        self.builder
    }
}
