//! Waits beneath Java: for a pthread mutex, for a safepoint, for a collection that JNI holds off, or in some system call.

use std::collections::hash_map::Entry;

use jweft_model::{Frame, Result, Stall, State, Thread, VmState, frames};
use jweft_snapshot::{Edge, Key, Resource, ResourceKind, Supply, Wait};
use jweft_target::MutexWait;
use jweft_unwind::Name;
use rustc_hash::FxHashMap;

use super::GraphBuilder;

/// The frames at the top of a native stack among which the C library's locking function must be.
const LOCKING_FRAMES: usize = 4;

/// The Java threads that OS threads run, a mounted virtual thread in its carrier's place.
#[derive(Default)]
struct Running {
    by_tid: FxHashMap<u32, usize>,
    /// What the VM says of each OS thread.
    states: FxHashMap<u32, VmState>,
}

impl GraphBuilder<'_> {
    /// The waits that frames tell must be known.
    pub fn read_native_waits(&mut self) -> Result<()> {
        let mut running = Running::default();
        for index in 0..self.graph.thread_count() {
            let thread = self.graph.thread(index);
            if let Some(tid) = thread.os_tid() {
                running
                    .by_tid
                    .extend(thread.carries().is_none().then_some((tid, index)));
                running.states.extend(
                    thread
                        .vm_state
                        .filter(|_| !thread.is_virtual)
                        .map(|it| (tid, it)),
                );
            }
        }
        let mut unexplained =
            Vec::from_iter(running.by_tid.iter().map(|(&tid, &index)| (index, tid)));
        unexplained.retain(|&(index, _)| {
            self.graph.waits[index] == Wait::None
                && self.graph.thread(index).state == Some(State::Runnable)
        });
        unexplained.sort_unstable();
        let (stacks, mut in_vm, mut in_native) = (self.vm.stacks(), Vec::new(), Vec::new());
        for (index, tid) in unexplained {
            let top = frames::shown_of(stacks, self.graph.thread(index).stack, false).next();
            match (top, running.states.get(&tid)) {
                (None, _) => {}
                (_, Some(VmState::Blocked)) => in_vm.push(index),
                (Some(top), state)
                    if state == Some(&VmState::InNative)
                        || stacks.frame(top).line == Frame::NATIVE_LINE =>
                {
                    in_native.push((index, tid))
                }
                _ => {}
            }
        }
        self.attempt("a wait for a native lock would be missed", |it| {
            it.read_mutexes(in_native, &mut running)
        })?;
        let stall = self
            .warnings
            .survive("a wait for the VM would be missed", self.vm.stall())?;
        self.link_to_stall(stall.flatten(), &in_vm, &running);
        Ok(())
    }

    fn mutex_wait(&self, tid: u32) -> Result<Option<MutexWait>> {
        let Some(wait) = self.session.process().mutex_wait(tid) else {
            return Ok(None);
        };
        let frames = self.session.mixed_stacks().native_frames(self.vm, tid)?;
        let mut names = frames
            .iter()
            .take(LOCKING_FRAMES)
            .filter_map(|frame| frame.symbol.as_deref());
        Ok(names
            .any(|name| name.contains("pthread_mutex_") && name.contains("lock"))
            .then_some(wait))
    }

    fn read_mutexes(
        &mut self,
        mut pending: Vec<(usize, u32)>,
        running: &mut Running,
    ) -> Result<()> {
        let (process, mut mutexes) = (self.session.process(), FxHashMap::default());
        while let Some((thread, tid)) = pending.pop() {
            let Some(wait) = self.mutex_wait(tid)? else {
                let is_own =
                    frames::shown_of(self.vm.stacks(), self.graph.thread(thread).stack, false)
                        .next();
                let is_own = is_own
                    .is_some_and(|top| !frames::is_jdk(&self.vm.stacks().method_of(top).class));
                if is_own && process.is_in_system_call(tid) {
                    self.graph.waits[thread] = Wait::Unknown;
                }
                continue;
            };
            if let Entry::Vacant(unknown) = mutexes.entry(wait.mutex) {
                let mut mutex = Resource::new(
                    ResourceKind::NativeMutex,
                    Key::Native(wait.mutex),
                    "pthread_mutex_t".into(),
                );
                let module = process.module_at(wait.mutex);
                mutex.facts_mut().name =
                    module.and_then(|module| Name::of_symbol(module, wait.mutex).function);
                let is_alive = process.thread(wait.owner).is_some();
                let owner = running.by_tid.get(&wait.owner).copied().or_else(|| {
                    let state = Some(if is_alive {
                        State::Runnable
                    } else {
                        State::Terminated
                    });
                    let owner = Thread {
                        state,
                        ..Thread::of_os(wait.owner, format!("OS thread {}", wait.owner))
                    };
                    let owner =
                        (is_alive || !wait.is_shared).then(|| self.graph.add_thread(owner))?;
                    running.by_tid.insert(wait.owner, owner);
                    pending.extend(is_alive.then_some((owner, wait.owner)));
                    Some(owner)
                });
                match owner {
                    Some(owner) => {
                        (mutex.supply, mutex.holders) = (Supply::AllHolders, vec![owner])
                    }
                    None => mutex.held_by_unknown = true,
                }
                unknown.insert(self.add_resource(mutex));
            }
            self.graph.waits[thread] = Wait::On(Edge {
                resource: mutexes[&wait.mutex],
                timed: wait.timed,
                shared: false,
            });
        }
        Ok(())
    }

    fn link_to_stall(&mut self, stall: Option<Stall>, waiters: &[usize], running: &Running) {
        let (kind, name, tids) = match stall {
            Some(Stall::Safepoint {
                operation,
                laggards,
            }) => (ResourceKind::Safepoint, operation, laggards),
            Some(Stall::CriticalRegion(inside)) if !waiters.is_empty() => {
                (ResourceKind::CriticalRegion, None, inside)
            }
            _ => {
                return waiters
                    .iter()
                    .for_each(|&it| self.graph.waits[it] = Wait::Unknown);
            }
        };
        let mut resource = Resource::new(kind, Key::Unnamed, "".into());
        resource.facts_mut().name = name;
        resource.holders = tids
            .iter()
            .filter_map(|tid| running.by_tid.get(tid).copied())
            .collect();
        resource.supply = if resource.holders.is_empty() {
            Supply::Outside
        } else {
            Supply::LikelyHolder
        };
        let waiters = Vec::from_iter(waiters.iter().filter(|it| !resource.holders.contains(it)));
        let resource = self.add_resource(resource);
        waiters
            .into_iter()
            .for_each(|&thread| self.link(thread, resource));
    }
}
