//! What the JDK's thread dumps say beyond threads and frames: containers, modules and locks.

use std::collections::hash_map::Entry;
use std::fmt::{self, Display};
use std::num::NonZeroI64;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use jweft_model::{Class, Detail, MethodId, Object, SlotKind, State, Thread, Value, Wait};
use rustc_hash::FxHashMap;

use crate::failure::Result;
use crate::filter::memo;
use crate::selection::Selection;
use crate::{Session, crew};

/// The release whose dumps first gave states, locks and carriers. Only the dump's writer knows its own format.
const FIRST_DETAILED: u32 = 25;
/// The first to name the thread that owns a park blocker.
const FIRST_WITH_OWNERS: u32 = 26;
/// The first whose JSON says `"formatVersion": 2`, and has numbers where older ones have strings of digits.
const FIRST_NUMERIC: u32 = 27;
/// The first that doesn't list a monitor as held while `Object.wait` has given it up.
const FIRST_WITHOUT_RELEASED: u32 = 28;

#[derive(Default)]
pub struct Roster {
    pub process_id: Option<i64>,
    pub time: String,
    pub version: String,
    /// Whether the dump is in the newer form, with states, locks and carriers.
    pub detailed: bool,
    /// The JSON's `formatVersion`, which older dumps lack. With one, ids and counts are numbers.
    pub format_version: Option<u32>,
    /// Parents come first.
    pub containers: Vec<Container>,
    /// The loader and module before a method's class, as in `java.base/`.
    pub origins: FxHashMap<MethodId, Box<str>>,
    /// One for each thread of the selection.
    pub members: Vec<Member>,
}

pub struct Container {
    pub name: String,
    pub parent: Option<String>,
    pub owner: Option<i64>,
}

#[derive(Default)]
pub struct Member {
    pub container: u32,
    pub park_blocker: Option<Identity>,
    /// The id of the thread that has the blocker to itself.
    pub blocker_owner: Option<NonZeroI64>,
    pub monitors: Option<Box<Monitors>>,
}

#[derive(Default)]
pub struct Monitors {
    pub blocked_on: Option<Identity>,
    pub waiting_on: Option<Identity>,
    /// Each with the depth of the frame that holds it. `None` is a lock that the compiler eliminated.
    pub owned: Vec<(usize, Option<Identity>)>,
}

impl Monitors {
    /// Few threads have any, so the rest pay for a pointer only.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self.blocked_on.is_some() || self.waiting_on.is_some() || !self.owned.is_empty())
            .then(|| Box::new(self))
    }
}

/// An object as `Objects.toIdentityString` names it.
pub struct Identity {
    /// Behind a thin pointer, since there may be one for each of a million threads.
    pub class: Arc<String>,
    pub hash: u32,
}

impl Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:x}", self.class, self.hash)
    }
}

/// The names of the classes met so far.
type Names = FxHashMap<Class, Arc<String>>;

impl Identity {
    fn read(session: &Session, object: Object, names: &mut Names) -> jweft_model::Result<Self> {
        let heap = session.vm().heap();
        // The JVM would give the object a hash now. We write nothing, so its address stands in, with the
        // bit set that HotSpot's own hashes lack.
        let stand_in = (object.address().0 >> 3) as u32 | 1 << 31;
        let hash = heap.identity_hash(object)?.unwrap_or(stand_in);
        let class = heap.class_of(object)?;
        let class = match names.entry(class) {
            Entry::Occupied(name) => name.get().clone(),
            Entry::Vacant(name) => name
                .insert(Arc::new(heap.class(class)?.name.to_string()))
                .clone(),
        };
        Ok(Self { class, hash })
    }
}

/// Whether the target is of that Java release or a later one.
fn is_since(session: &Session, first: u32) -> bool {
    let release = session.vm().description().release;
    release.is_some_and(|release| release >= first)
}

impl Roster {
    /// Which JVM wrote the dump that this was read from. Untrusted text.
    pub fn source(&self) -> String {
        format!("thread dump of Java {}", self.version)
    }

    pub fn read(session: &Session, selection: &Selection, taken: SystemTime) -> Result<Self> {
        let (vm, warnings) = (session.vm(), session.warnings());
        let mut roster = Self {
            process_id: session.process().pid().map(i64::from),
            time: humantime::format_rfc3339_nanos(taken).to_string(),
            version: vm.description().version.clone(),
            detailed: is_since(session, FIRST_DETAILED),
            format_version: is_since(session, FIRST_NUMERIC).then_some(2),
            ..Self::default()
        };
        let indexes = warnings
            .survive(
                "the thread containers are missing",
                roster.read_containers(session),
            )?
            .unwrap_or_default();
        if roster.containers.is_empty() {
            roster.containers.push(Container {
                name: "<root>".into(),
                parent: None,
                owner: None,
            });
        }
        let (threads, positions) = selection.by_address();
        // Whether each stack may hold a monitor.
        let mut may_lock = Vec::new();
        for (thread, _) in threads.iter().zip(&positions).filter(|it| it.1.is_some()) {
            let Some(stack) = thread.stack else { continue };
            if may_lock.get(stack.index()).is_none_or(Option::is_none) {
                let frames = vm.stacks().frames(stack);
                frames
                    .map(|frame| vm.stacks().frame(frame).method)
                    .try_for_each(|method| roster.read_origin(session, method))?;
                memo(&mut may_lock, stack.index(), || vm.may_hold_monitors(stack));
            }
        }
        roster.members.resize_with(selection.len(), Member::default);
        if indexes.len() <= 1 && !roster.detailed {
            return Ok(roster);
        }
        let reader = MemberReader {
            containers: &indexes,
            may_lock: &may_lock,
            detailed: roster.detailed,
            hidden: selection.hidden,
        };
        let work = |session: &Session, range: Range<usize>| {
            let mut names = Names::default();
            let read = |index: usize| {
                let is_wanted = positions[index].is_some() && threads[index].on_os.is_none();
                is_wanted
                    .then(|| reader.read(session, &threads[index], &mut names))
                    .transpose()
            };
            range.map(read).collect()
        };
        crew::read(session, "reading threads", threads.len(), &work, |batch| {
            for (index, member) in batch.range.zip(batch.items) {
                if let Some(position) = positions[index] {
                    let on_os = || reader.read(session, &threads[index], &mut Names::default());
                    roster.members[position as usize] = member.map_or_else(on_os, Ok)?;
                }
            }
            Ok(())
        })?;
        Ok(roster)
    }

    /// Fills `containers`, and returns the index of each by its object.
    fn read_containers(
        &mut self,
        session: &Session,
    ) -> jweft_model::Result<FxHashMap<Object, u32>> {
        let (heap, library) = (session.vm().heap(), session.library());
        let threads = session.threads(jweft_model::Reach::Alive, &|_| false)?;
        let objects: Vec<_> = threads.iter().filter_map(|thread| thread.object).collect();
        let (mut indexes, mut names) = (FxHashMap::default(), Names::default());
        for (index, found) in (0..).zip(library.containers(heap, &objects)?) {
            let name = match found.name {
                Some(name) if found.parent.is_none() || name.contains('@') => name,
                Some(name) => format!(
                    "{name}/{}",
                    Identity::read(session, found.object, &mut names)?
                ),
                None => Identity::read(session, found.object, &mut names)?.to_string(),
            };
            let parent = found
                .parent
                .map(|parent| self.containers[parent].name.clone());
            let owner = found
                .owner
                .map(|owner| library.thread_id(heap, owner))
                .transpose()?;
            self.containers.push(Container {
                name,
                parent,
                owner,
            });
            indexes.insert(found.object, index);
        }
        Ok(indexes)
    }

    fn read_origin(&mut self, session: &Session, method: MethodId) -> jweft_model::Result<()> {
        if let Some(class) = session
            .vm()
            .stacks()
            .method(method)
            .holder
            .filter(|_| !self.origins.contains_key(&method))
        {
            let origin = session.library().origin(session.vm().heap(), class);
            let origin = session
                .warnings()
                .survive("the module of a frame is missing", origin)?;
            self.origins
                .insert(method, origin.unwrap_or_default().to_string().into());
        }
        Ok(())
    }
}

/// Reads what a dump says of one thread.
struct MemberReader<'a> {
    containers: &'a FxHashMap<Object, u32>,
    may_lock: &'a [Option<bool>],
    detailed: bool,
    hidden: bool,
}

impl MemberReader<'_> {
    fn read(
        &self,
        session: &Session,
        thread: &Thread,
        names: &mut Names,
    ) -> jweft_model::Result<Member> {
        let (mut member, warnings) = (Member::default(), session.warnings());
        if let Some(object) = thread.object.filter(|_| self.containers.len() > 1) {
            let container = match thread.container {
                None => session.library().container_of(session.vm().heap(), object),
                known => Ok(known),
            };
            member.container = warnings
                .survive("a thread's container is missing", container)?
                .flatten()
                .and_then(|container| self.containers.get(&container).copied())
                .unwrap_or(0);
        }
        if self.detailed {
            let may_lock = thread
                .stack
                .is_none_or(|stack| self.may_lock[stack.index()] == Some(true));
            let read = member.read_locks(session, thread, names, may_lock, self.hidden);
            warnings.survive("a thread's locks are missing", read)?;
        }
        Ok(member)
    }
}

impl Member {
    fn read_locks(
        &mut self,
        session: &Session,
        thread: &Thread,
        names: &mut Names,
        may_lock: bool,
        hidden: bool,
    ) -> jweft_model::Result<()> {
        let (vm, mut identity) = (session.vm(), |object| {
            Identity::read(session, object, names)
        });
        if let Some(object) = thread.object.filter(|_| !thread.lacks_park_blocker) {
            let (heap, library) = (vm.heap(), session.library());
            let blocker = library.park_blocker(heap, object)?;
            self.park_blocker = blocker.map(&mut identity).transpose()?;
            if let Some(blocker) = blocker.filter(|_| is_since(session, FIRST_WITH_OWNERS))
                && let Some(Value::Reference(Some(owner))) =
                    library.try_get(heap, blocker, "exclusiveOwnerThread")?
            {
                self.blocker_owner = NonZeroI64::new(library.thread_id(heap, owner)?);
            }
        }
        let mut released = None;
        let mut monitors = Monitors::default();
        match (vm.wait(thread)?, thread.state) {
            (Some(Wait::Enter(object)), Some(State::Blocked)) => {
                monitors.blocked_on = Some(identity(object)?)
            }
            (Some(Wait::Notify(object)), Some(State::Waiting | State::TimedWaiting)) => {
                monitors.waiting_on = Some(identity(object)?);
                released = is_since(session, FIRST_WITHOUT_RELEASED).then_some(object);
            }
            _ => {}
        }
        let mut depth = 0;
        let walk = may_lock.then(|| vm.walk(thread, Detail::Monitors));
        for activation in walk.into_iter().flat_map(|walk| walk.activations) {
            for slot in activation
                .slots
                .iter()
                // The JDK lists a frame's latest monitor first.
                .rev()
                .filter(|slot| slot.kind == SlotKind::Monitor)
            {
                let object = slot.value.as_ref().ok().and_then(|value| value.object());
                if released.is_some() && object == released {
                    continue;
                }
                monitors
                    .owned
                    .push((depth, object.map(&mut identity).transpose()?));
            }
            depth += usize::from(hidden || !vm.stacks().frame(activation.frame).hidden);
        }
        self.monitors = monitors.boxed();
        Ok(())
    }
}
