//! What the JDK's thread dumps say beyond threads and frames: each thread's locks, and each frame's module.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use jweft_analysis::Filter;
use jweft_classlib::Synchronizer;
use jweft_model::{
    Class, Detail, Heap, MethodId, Object, Result, SlotKind, State, Thread, Wait as VmWait, memo,
};
use jweft_snapshot::{DumpForm, Identity, RareLocks, Snapshot, ThreadLocks};
use rustc_hash::FxHashMap;

use crate::awaited::{Blocked, WaitReader};
use crate::{Session, parallel};

/// Names objects, and shares each class's name among them.
#[derive(Default)]
pub(crate) struct Identities(FxHashMap<Class, Arc<String>>);

impl Identities {
    pub fn read(&mut self, heap: &dyn Heap, object: Object) -> Result<Identity> {
        let hash = heap
            .identity_hash(object)?
            .unwrap_or(Identity::hash_for(object));
        let class = heap.class_of(object)?;
        let class = match self.0.entry(class) {
            Entry::Occupied(name) => name.get().clone(),
            Entry::Vacant(name) => name
                .insert(Arc::new(heap.class(class)?.name.to_string()))
                .clone(),
        };
        Ok(Identity { class, hash })
    }
}

/// Fills the snapshot's `origins` and, if its release's dumps have them, its `locks`, for the threads that pass.
pub(crate) fn read(session: &Session, filter: &Filter, snapshot: &mut Snapshot) -> Result<()> {
    let (vm, threads) = (session.vm(), &snapshot.threads[..]);
    let is_wanted = |thread| filter.in_scope(thread) && filter.matches(thread, vm.stacks());
    let wanted = Vec::from_iter(threads.iter().map(is_wanted));
    // Whether each stack may hold a monitor.
    let mut may_lock = Vec::new();
    for (thread, _) in threads.iter().zip(&wanted).filter(|it| *it.1) {
        let Some(stack) = thread.stack else { continue };
        if may_lock.get(stack.index()).is_none_or(Option::is_none) {
            for frame in vm.stacks().frames(stack) {
                read_origin(
                    session,
                    vm.stacks().frame(frame).method,
                    &mut snapshot.origins,
                )?;
            }
            memo(&mut may_lock, stack.index(), || vm.may_hold_monitors(stack));
        }
    }
    let form = snapshot.source.dump_form();
    if !form.has_locks {
        return Ok(());
    }
    let read_range =
        |session: &Session, range: Range<usize>, on_os: bool| -> Result<Vec<ThreadLocks>> {
            let mut reader = LockReader {
                waits: WaitReader::new(session.vm(), session.objects()),
                identities: Identities::default(),
                form,
            };
            let read = |index: usize| {
                let (thread, mut locks) = (&threads[index], ThreadLocks::default());
                if wanted[index] && thread.on_os.is_some() == on_os {
                    let may_lock =
                        (thread.stack).is_none_or(|stack| may_lock[stack.index()] == Some(true));
                    let read = reader.read(thread, may_lock, &mut locks);
                    session
                        .warnings()
                        .survive("a thread's locks are missing", read)?;
                }
                Ok(locks)
            };
            range.map(read).collect()
        };
    let mut all = Vec::with_capacity(threads.len());
    let work = |session: &Session, range| read_range(session, range, false);
    parallel::read(
        session,
        "reading threads",
        threads.len(),
        &work,
        |mut batch| {
            all.append(&mut batch.items);
            for index in batch.range.filter(|&index| threads[index].on_os.is_some()) {
                all[index] = read_range(session, index..index + 1, true)?.remove(0);
            }
            Ok(())
        },
    )?;
    snapshot.locks = Some(all);
    Ok(())
}

fn read_origin(
    session: &Session,
    method: MethodId,
    origins: &mut FxHashMap<MethodId, Box<str>>,
) -> Result<()> {
    if let (Entry::Vacant(entry), Some(class)) = (
        origins.entry(method),
        session.vm().stacks().method(method).holder,
    ) {
        let origin = session.objects().origin(class);
        let origin = session
            .warnings()
            .survive("the module of a frame is missing", origin)?;
        entry.insert(origin.unwrap_or_default().to_string().into());
    }
    Ok(())
}

struct LockReader<'a> {
    waits: WaitReader<'a>,
    identities: Identities,
    form: DumpForm,
}

impl LockReader<'_> {
    fn read(&mut self, thread: &Thread, may_lock: bool, locks: &mut ThreadLocks) -> Result<()> {
        let (vm, objects) = (self.waits.vm, self.waits.objects);
        let mut identity = |object| self.identities.read(objects.heap, object);
        let (mut rest, mut released) = (RareLocks::default(), None);
        let blocked = self.waits.blocked(thread)?;
        let blocker = match blocked {
            Some(Blocked::Parked(blocker)) => Some(blocker),
            Some(Blocked::Bare) => None,
            // The JDK prints a blocker whether or not the thread is parked.
            _ => self.waits.park_blocker(thread)?,
        };
        locks.park_blocker = blocker.map(&mut identity).transpose()?;
        if let Some(blocker) = blocker.filter(|_| self.form.names_owners)
            && let Some(owner) = Synchronizer(objects.at(blocker)).owner()?
        {
            rest.park_blocker_owner = Some(objects.library.thread_id(objects.heap, owner)?);
        }
        match (blocked, thread.state) {
            (Some(Blocked::InVm(VmWait::Enter(object))), Some(State::Blocked)) => {
                rest.blocked_on = Some(identity(object)?);
            }
            (
                Some(Blocked::InVm(VmWait::Notify(object))),
                Some(State::Waiting | State::TimedWaiting),
            ) => {
                rest.waiting_on = Some(identity(object)?);
                released = Some(object).filter(|_| self.form.omits_released);
            }
            _ => {}
        }
        let walk = may_lock.then(|| vm.walk(thread, Detail::Monitors));
        for (frame, activation) in walk.iter().flat_map(|walk| &walk.activations).enumerate() {
            // The JDK lists a frame's latest monitor first.
            for slot in activation
                .slots
                .iter()
                .rev()
                .filter(|it| it.kind == SlotKind::Monitor)
            {
                let object = slot.value.as_ref().ok().and_then(|value| value.object());
                if released.is_none() || object != released {
                    rest.owned
                        .push((frame, object.map(&mut identity).transpose()?));
                }
            }
        }
        locks.rest = rest.boxed();
        Ok(())
    }
}
