//! What the JDK's thread dumps say beyond threads and frames: containers, modules and locks.

use std::fmt::{self, Display};
use std::rc::Rc;
use std::time::SystemTime;

use jweft_model::{Detail, MethodId, Object, SlotKind, State, Thread, Wait};
use rustc_hash::FxHashMap;

use crate::Session;
use crate::failure::Result;
use crate::filter::memo;
use crate::selection::Selection;

/// The release whose dumps first gave states, locks and carriers. Only the dump's writer knows its own format.
const FIRST_DETAILED: u32 = 25;

#[derive(Default)]
pub struct Roster {
    pub process_id: Option<i64>,
    pub time: String,
    pub version: String,
    /// Whether the dump is in the newer form, with states, locks and carriers.
    pub detailed: bool,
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
    pub class: Rc<str>,
    pub hash: u32,
}

impl Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:x}", self.class, self.hash)
    }
}

impl Identity {
    fn read(session: &Session, object: Object) -> jweft_model::Result<Self> {
        let heap = session.vm().heap();
        // The JVM would give the object a hash now. We write nothing, so its address stands in, with the
        // bit set that HotSpot's own hashes lack.
        let stand_in = (object.address().0 >> 3) as u32 | 1 << 31;
        let hash = heap.identity_hash(object)?.unwrap_or(stand_in);
        Ok(Self {
            class: heap.class(heap.class_of(object)?)?.name.clone(),
            hash,
        })
    }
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
            detailed: vm
                .description()
                .release
                .is_some_and(|release| release >= FIRST_DETAILED),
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
        let mut seen_stacks = Vec::new();
        roster.members.resize_with(selection.len(), Member::default);
        selection.each_by_address(session, "reading threads", |position, thread| {
            let mut member = Member::default();
            if let Some(object) = thread.object.filter(|_| indexes.len() > 1) {
                let container = warnings.survive(
                    "a thread's container is missing",
                    session.library().container_of(vm.heap(), object),
                )?;
                member.container = container
                    .flatten()
                    .and_then(|container| indexes.get(&container).copied())
                    .unwrap_or(0);
            }
            let may_lock = match thread.stack {
                Some(stack) => memo(&mut seen_stacks, stack.index(), || {
                    let mut methods = vm
                        .stacks()
                        .frames(stack)
                        .map(|frame| vm.stacks().frame(frame).method);
                    methods.try_for_each(|method| roster.read_origin(session, method))?;
                    Ok::<_, jweft_model::Error>(vm.may_hold_monitors(stack))
                })
                .clone()?,
                None => true,
            };
            if roster.detailed {
                warnings.survive(
                    "a thread's locks are missing",
                    member.read_locks(session, thread, may_lock, selection.hidden),
                )?;
            }
            roster.members[position] = member;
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
        let mut indexes = FxHashMap::default();
        for (index, found) in (0..).zip(library.containers(heap, &objects)?) {
            let name = match found.name {
                Some(name) if found.parent.is_none() || name.contains('@') => name,
                Some(name) => format!("{name}/{}", Identity::read(session, found.object)?),
                None => Identity::read(session, found.object)?.to_string(),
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

impl Member {
    fn read_locks(
        &mut self,
        session: &Session,
        thread: &Thread,
        may_lock: bool,
        hidden: bool,
    ) -> jweft_model::Result<()> {
        let (vm, identity) = (session.vm(), |object| Identity::read(session, object));
        if let Some(object) = thread.object {
            self.park_blocker = session
                .library()
                .park_blocker(vm.heap(), object)?
                .map(identity)
                .transpose()?;
        }
        let mut monitors = Monitors::default();
        match (vm.wait(thread)?, thread.state) {
            (Some(Wait::Enter(object)), Some(State::Blocked)) => {
                monitors.blocked_on = Some(identity(object)?)
            }
            (Some(Wait::Notify(object)), Some(State::Waiting | State::TimedWaiting)) => {
                monitors.waiting_on = Some(identity(object)?)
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
                monitors
                    .owned
                    .push((depth, object.map(identity).transpose()?));
            }
            depth += usize::from(hidden || !vm.stacks().frame(activation.frame).hidden);
        }
        self.monitors = monitors.boxed();
        Ok(())
    }
}
