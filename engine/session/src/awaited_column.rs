//! What threads wait for, as lists and groups say it: without a search for who holds that.

use std::rc::Rc;

use jweft_classlib::CompletableFuture;
use jweft_model::{Method, Object, Result, StackId, State, Thread, memo};
use jweft_snapshot::{Awaited, AwaitedColumn, Key, KnownWait, ResourceKind};
use rustc_hash::FxHashSet;

use crate::Session;
use crate::awaited::{Blocked, LastWaits, WaitReader, Wanted};
use crate::waits::overdue_sleepers;

/// The frames at the top of a stack in which a wait for other threads is sought.
const TOP_FRAMES: usize = 12;

/// What a stack's frames alone tell.
#[derive(Clone, Copy)]
enum ByFrames {
    Nothing,
    /// It is idle or asleep.
    NoResource,
    Kind(ResourceKind),
}

/// Reads the waits of one thread after another.
pub(crate) struct AwaitedReader<'a> {
    reader: WaitReader<'a>,
    by_stack: Vec<Option<ByFrames>>,
    overdue: FxHashSet<Object>,
    no_class: Rc<str>,
}

/// The waits that are built on a private latch or monitor, whose own kind would say little.
fn awaits_threads(method: &Method) -> Option<ResourceKind> {
    match (&*method.class, &*method.name) {
        ("java.lang.Thread", "join") => Some(ResourceKind::Join),
        ("java.lang.ApplicationShutdownHooks", "runHooks") => Some(ResourceKind::Exit),
        ("java.util.concurrent.ThreadPerTaskExecutor", "awaitTermination")
        | ("jdk.internal.misc.ThreadFlock", "awaitAll" | "close") => Some(ResourceKind::Subtasks),
        (CompletableFuture::CLASS, "waitingGet" | "timedGet") => Some(ResourceKind::Future),
        _ => None,
    }
}

impl<'a> AwaitedReader<'a> {
    pub fn new(session: &'a Session) -> Result<Self> {
        let overdue = session.warnings().survive(
            "an overdue sleeper would be missed",
            overdue_sleepers(session.objects()),
        )?;
        Ok(Self {
            reader: WaitReader::new(session.vm(), session.objects()),
            by_stack: Vec::new(),
            overdue: overdue.unwrap_or_default(),
            no_class: "".into(),
        })
    }

    fn by_frames(&mut self, stack: StackId) -> ByFrames {
        let stacks = self.reader.vm.stacks();
        *memo(&mut self.by_stack, stack.index(), || {
            let methods = stacks
                .frames(stack)
                .take(TOP_FRAMES)
                .map(|frame| stacks.method_of(frame));
            let top = methods.take_while(|method| jweft_model::frames::is_jdk(&method.class));
            match (
                top.filter_map(|method| awaits_threads(&method)).last(),
                KnownWait::of_waiting(stacks, stack),
            ) {
                (Some(kind), _) => ByFrames::Kind(kind),
                (_, None | Some(KnownWait::InputOutput(_))) => ByFrames::Nothing,
                _ => ByFrames::NoResource,
            }
        })
    }

    fn unnamed(&self, kind: ResourceKind) -> Awaited {
        Awaited {
            kind,
            key: Key::Unnamed,
            class: self.no_class.clone(),
            facts: None,
        }
    }

    fn is_queued(&self, thread: &Thread) -> bool {
        let is_overdue = || {
            !self.overdue.is_empty() && thread.object.is_some_and(|it| self.overdue.contains(&it))
        };
        thread.is_virtual
            && thread.on_os.is_none()
            && (thread.state == Some(State::Runnable) || is_overdue())
    }

    /// What one thread waits for.
    pub fn read(&mut self, thread: &Thread) -> Result<Option<Awaited>> {
        if self.is_queued(thread) {
            return Ok(Some(self.unnamed(ResourceKind::Carriers)));
        }
        let blocked = self.reader.blocked_or_in_native(thread)?;
        blocked.map_or(Ok(None), |blocked| self.read_blocked(thread, blocked))
    }

    fn read_blocked(&mut self, thread: &Thread, blocked: Blocked) -> Result<Option<Awaited>> {
        let by_frames = thread
            .stack
            .filter(|_| thread.state != Some(State::Blocked))
            .map(|it| self.by_frames(it));
        Ok(match by_frames {
            Some(ByFrames::NoResource) => None,
            Some(ByFrames::Kind(kind)) => Some(self.unnamed(kind)),
            _ => match self.reader.wanted(thread, blocked)? {
                Wanted::Object(subject) => Some(self.reader.describe(subject)?),
                Wanted::Outside(kind, facts) => Some(Awaited {
                    facts: Some(facts),
                    ..self.unnamed(kind)
                }),
                Wanted::Work | Wanted::Unknown => None,
            },
        })
    }
}

/// The waits of the threads at `indexes`. If `sampled`, only the first few of each stack are read.
pub(crate) fn read(
    session: &Session,
    threads: &[Thread],
    indexes: impl Iterator<Item = usize>,
    sampled: bool,
) -> Result<AwaitedColumn> {
    let (mut column, mut reader) = (AwaitedColumn::default(), AwaitedReader::new(session)?);
    let (memory, total) = (session.process().memory(), threads.len() as u64);
    let (mut counts, mut last) = (Vec::<usize>::new(), LastWaits::default());
    for (done, index) in indexes.enumerate() {
        let thread = &threads[index];
        if done % 4096 == 0 {
            memory.progress("reading waits", done as u64, total);
            memory.check_cancelled()?;
        }
        if let Some(stack) = thread.stack.filter(|_| sampled) {
            counts.resize(counts.len().max(stack.index() + 1), 0);
            counts[stack.index()] += 1;
            if counts[stack.index()] > AwaitedColumn::SAMPLE {
                continue;
            }
        }
        if thread.error.is_some() {
            continue;
        }
        let mut read = || {
            let blocked = reader
                .reader
                .blocked_or_in_native(thread)?
                .filter(|_| !reader.is_queued(thread));
            let Some(blocked) = blocked else {
                if reader.is_queued(thread) {
                    column.set(index, reader.unnamed(ResourceKind::Carriers));
                }
                return Ok(());
            };
            if let Some(other) = last.get(thread, blocked) {
                column.set_like(index, other);
            } else if let Some(awaited) = reader.read_blocked(thread, blocked)? {
                column.set(index, awaited);
                last.keep(&reader.reader, thread, blocked, index);
            }
            Ok(())
        };
        session
            .warnings()
            .survive("what a thread waits for is missing", read())?;
    }
    Ok(column)
}
