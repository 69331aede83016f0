//! Passes the objects that a trace has yet to follow from busy threads to idle ones.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use jweft_model::Object;

use crate::parallel::PATIENCE;

/// Fewer objects are not worth waking a thread.
const WORTH_SHARING: usize = 16;

#[derive(Default)]
struct State {
    /// For whoever is idle.
    shares: Vec<Vec<Object>>,
    /// For the command's own thread alone.
    handed_back: Vec<Object>,
    busy_helpers: usize,
    is_closed: bool,
}

/// What the threads of one trace have in common.
#[derive(Default)]
pub struct WorkPool {
    state: Mutex<State>,
    changed: Condvar,
    idle: AtomicUsize,
    followed: AtomicU64,
    has_failed: AtomicBool,
}

/// A helper's time of being busy. It ends however the helper does.
pub struct Turn<'a>(&'a WorkPool);

/// Sends the helpers home when it is dropped.
pub struct Closer<'a>(&'a WorkPool);

impl WorkPool {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    /// Waits until `is_over`, or for [`PATIENCE`].
    fn idle_until(&self, is_over: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.idle.fetch_add(1, Relaxed);
        let woken = (self.changed).wait_timeout_while(self.lock(), PATIENCE, |it| !is_over(it));
        self.idle.fetch_sub(1, Relaxed);
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn closer(&self) -> Closer<'_> {
        Closer(self)
    }

    /// Counts objects that have been followed.
    pub fn count(&self, followed: u64) {
        self.followed.fetch_add(followed, Relaxed);
    }

    pub fn counted(&self) -> u64 {
        self.followed.load(Relaxed)
    }

    /// Says that a helper has left its share unfinished. It must say so before its turn ends.
    pub fn fail(&self) {
        self.has_failed.store(true, Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Gives the older half of `pending` to a thread that is idle, if one is. That half tends to lead to the most.
    pub fn share(&self, pending: &mut Vec<Object>) {
        let idle = self.idle.load(Relaxed);
        if idle > 0 && pending.len() >= WORTH_SHARING {
            self.change(|state| {
                if state.shares.len() < idle {
                    let newer = pending.split_off(pending.len() / 2);
                    state.shares.push(std::mem::replace(pending, newer));
                }
            });
        }
    }

    /// Has a helper wait for a share, which goes into its empty `pending`. `None` once the trace is over.
    pub fn take_turn(&self, pending: &mut Vec<Object>) -> Option<Turn<'_>> {
        loop {
            let mut state = self.idle_until(|it| it.is_closed || !it.shares.is_empty());
            if state.is_closed {
                return None;
            }
            if let Some(share) = state.shares.pop() {
                (*pending, state.busy_helpers) = (share, state.busy_helpers + 1);
                return Some(Turn(self));
            }
        }
    }

    /// Has the command's own thread wait a moment for work, which goes into its empty `pending`. Returns whether nobody
    /// has any left.
    pub fn wait(&self, pending: &mut Vec<Object>) -> bool {
        let mut state = self.idle_until(|it| {
            it.busy_helpers == 0 || !it.shares.is_empty() || !it.handed_back.is_empty()
        });
        *pending = (state.shares.pop()).unwrap_or_else(|| std::mem::take(&mut state.handed_back));
        pending.is_empty() && state.busy_helpers == 0
    }
}

impl Turn<'_> {
    /// Leaves objects to the command's own thread.
    pub fn hand_back(&self, objects: &mut Vec<Object>) {
        if !objects.is_empty() {
            self.0.change(|state| state.handed_back.append(objects));
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.busy_helpers -= 1);
    }
}

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.is_closed = true);
    }
}
