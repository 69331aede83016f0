//! The text formats that list frames and locks under each thread's header.

use jweft_model::{Object, State};
use jweft_snapshot::{Columns, Fact, Key};
use jweft_target::Address;
use rustc_hash::FxHashSet;

use super::builder::{Builder, Lock, ParsedThread, ThreadRef};
use super::element::Element;
use super::thread_header::{Dialect, Header};

/// Where in a dump the next line is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Frames,
    /// After the blank line that ends a thread's frames.
    AfterFrames,
    /// In a thread's list of `java.util.concurrent` locks.
    Synchronizers,
    /// After the last Java thread.
    Trailer,
}

/// A dump that lists frames and locks under each thread's header.
pub struct ThreadList {
    pub builder: Builder,
    pub dialect: Option<Dialect>,
    place: Place,
    thread: Option<ParsedThread>,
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
            place: Place::AfterFrames,
            thread: None,
            ids: FxHashSet::default(),
            reported: None,
        }
    }

    pub fn goes_on_with(&self, header: &Header) -> bool {
        let is_new = |thread: &ParsedThread| {
            self.place != Place::Trailer && thread.id.is_none_or(|id| !self.ids.contains(&id))
        };
        self.dialect.is_none_or(|it| it == header.dialect)
            && header.thread.as_ref().is_none_or(is_new)
    }

    pub fn open(&mut self, header: Header) {
        self.close_thread();
        self.dialect = Some(header.dialect);
        (header.dialect.facts().iter()).for_each(|&fact| self.builder.tells(fact));
        let Some(mut thread) = header.thread else {
            self.place = Place::Trailer;
            return;
        };
        if header.dialect == Dialect::DumpToFile && thread.state.is_some() {
            self.builder.tells(Fact::Locks);
        }
        thread.awaited = header.awaited.and_then(|it| self.builder.named_lock(it));
        self.ids
            .extend(thread.id.filter(|_| thread.is_virtual != Some(true)));
        (self.thread, self.place) = (Some(thread), Place::Frames);
    }

    fn close_thread(&mut self) {
        if let Some(mut thread) = self.thread.take() {
            // JDK 5 says "waiting on condition" of a compiler's thread, which Java calls runnable.
            if thread.may_be_timed && thread.frames.is_empty() {
                thread.state = Some(State::Runnable);
            }
            self.builder.add(thread);
        }
    }

    /// Takes a line that belongs to the open thread or to the trailer, and tells whether it did.
    pub fn body_line(&mut self, line: &str) -> bool {
        if line.starts_with("JNI global ref") {
            self.place = Place::Trailer;
        }
        match (self.place, line) {
            (Place::Trailer, _) => self.trailer_line(line),
            (_, "") => {
                self.place = Place::AfterFrames;
                false
            }
            (_, "Locked ownable synchronizers:") => self.move_to(Place::Synchronizers),
            _ if line.starts_with("Number of locked synchronizers") => {
                self.move_to(Place::Synchronizers)
            }
            (Place::Frames, _) => self.frame_line(line).is_some(),
            (Place::Synchronizers, _) if line.starts_with('-') => {
                let lock = self.lock_in(line);
                self.thread
                    .iter_mut()
                    .for_each(|it| it.synchronizers.extend(lock.clone()));
                true
            }
            _ => false,
        }
    }

    fn move_to(&mut self, place: Place) -> bool {
        self.place = place;
        true
    }

    fn frame_line(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix('-') {
            return self.lock_line(rest.trim_start());
        }
        let thread = self.thread.as_mut()?;
        let id_at_end = || line.rsplit_once('#')?.1.parse::<i64>().ok();
        if let Some(frame) = line.strip_prefix("at ") {
            let is_jstack = self.dialect == Some(Dialect::Jstack);
            let parse = if is_jstack {
                Element::parse_jstack
            } else {
                Element::parse
            };
            match self.builder.frame(frame, parse) {
                Some(frame) if thread.error.is_none() => thread.frames.push(frame),
                _ => drop(
                    thread
                        .error
                        .get_or_insert_with(|| format!("{line:.80?} is no Java frame").into()),
                ),
            }
        } else if let Some(state) = line.strip_prefix("java.lang.Thread.State: ") {
            (thread.state, thread.may_be_timed) = (State::named(state.split(' ').next()?), false);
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
            return None;
        }
        Some(())
    }

    fn lock_line(&mut self, line: &str) -> Option<()> {
        let lock = self.lock_in(line);
        let thread = self.thread.as_mut()?;
        let frame = thread.frames.len().saturating_sub(1);
        let starts = |words: &[&str]| words.iter().any(|word| line.starts_with(word));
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
            thread.awaits_unnamed = thread.awaited.is_none();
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
        let key = match number.strip_prefix("0x") {
            Some(hex) => Key::Object(Object::at(Address(u64::from_str_radix(hex, 16).ok()?))?),
            None => Key::Hash(u32::from_str_radix(number, 16).ok()?),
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
            self.place == Place::Frames && !self.builder.reaches_bottom(&it.frames)
        });
        if let Some(thread) = self.thread.as_mut().filter(|_| is_in_frames) {
            thread.error = Some("the dump ends here".into());
        }
        // Only jstack's format has an end that can be missed.
        self.builder.is_cut =
            is_in_frames || self.dialect == Some(Dialect::Jstack) && self.place != Place::Trailer;
        self.close_thread();
        self.builder
    }
}
