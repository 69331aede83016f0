//! What a frame is to a semaphore, a queue or a latch, by where it stands in its code.

use std::rc::Rc;

use jweft_model::{Loop, Result, StackId};
use rustc_hash::FxHashSet;

use super::Search;
use crate::waits::code_index::{Act, Body, Receiver, Site};
use crate::waits::verbs::{self, Family, Verb};

/// What a frame is to an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It has taken and has yet to give back, or nothing is given until it goes on.
    Holds,
    /// It will do what frees the waiters.
    Frees,
    /// It has taken, and leaves the giving back to other code.
    HasTaken,
    /// It is in the middle of taking.
    Takes,
    /// The object is a queue, whose elements it handles one after another.
    Drains,
}

/// How one frame stands to one object.
pub struct Use {
    pub depth: usize,
    pub body: Rc<Body>,
    pub act: Act,
    pub role: Role,
}

/// Whether a frame must go on before a signal comes, so that its own thread may wait for that further up the stack.
fn gives_only_later(body: &Body, act: &Act, here: u32) -> bool {
    let calls = |verb| {
        body.code
            .calls()
            .filter(move |it| verbs::of_call(it) == Some((act.family, verb)))
            .map(|it| it.bci)
    };
    // The loop that hands out replies has called code that waits for a later one.
    let is_around = |it: &Loop| {
        !it.counts
            && it.range.contains(&here)
            && body
                .places(act, Verb::Give)
                .any(|at| it.range.contains(&at))
    };
    if body.code.loops.iter().any(is_around)
        && (act.source.is_some()
            || body.code.calls().any(verbs::is_select)
            || act.family == Family::Latch && matches!(act.receiver, Receiver::Field(_))
            || act.family == Family::Future && calls(Verb::Give).any(|at| at == here))
    {
        return true;
    }
    match act.family {
        // A pool or a lock that is built on a monitor has been waited for, and is yet to be given back: in this very
        // method, or through a call in a `finally` block, which the compiler writes twice.
        Family::Monitor | Family::Condition => {
            let (takes, gives) = (body.places(act, Verb::Take), body.places(act, Verb::Give));
            calls(Verb::Take).max().is_some_and(|at| at < here)
                && calls(Verb::Give).any(|at| at > here)
                || takes.max().is_some_and(|at| at < here)
                    && gives.filter(|&at| at > here).count() > 1
        }
        _ => false,
    }
}

/// Whether the future that a frame will complete is one that it has yet to make.
fn completes_a_new_future(site: &Site, act: &Act) -> bool {
    let completion = site.body.places(act, Verb::Give).min();
    act.family == Family::Future
        && site.body.code.calls().any(|it| {
            &*it.name == "<init>"
                && it.class.ends_with("CompletableFuture")
                && site.bci.is_some_and(|here| here < it.bci)
                && Some(it.bci) < completion
        })
}

/// How a frame stands to the object of one of its acts, whose verb is the one that frees.
fn role(site: &Site, act: &Act) -> Option<Role> {
    let body = &site.body;
    let frees = body.places(act, act.verb).any(|at| site.will_reach(at));
    let mut takes = body.places(act, Verb::Take);
    let lends = act.verb == Verb::Give && (act.family.is_held() || body.is_balanced(act));
    if !lends
        && act.verb == Verb::Give
        && site
            .bci
            .is_some_and(|here| gives_only_later(body, act, here))
    {
        return Some(Role::Holds);
    }
    // A borrower that has yet to get its element has none to give back.
    if (act.family, act.verb) == (Family::Queue, Verb::Give)
        && takes.clone().min().is_some_and(|at| {
            Some(at) >= site.bci && body.places(act, Verb::Give).all(|give| give > at)
        })
        && body.code.loops.is_empty()
    {
        return Some(Role::Takes);
    }
    let (Some(here), true, Some(first)) = (site.bci, lends, takes.clone().next()) else {
        return (frees || lends && site.bci.is_none()).then_some(Role::Frees);
    };
    if takes.any(|at| at == here) {
        // An attempt that came before has failed, or else the frame would not be here.
        let is_attempt = |at: u32| {
            body.code
                .calls()
                .any(|it| it.bci == at && it.name.starts_with("try"))
        };
        let taken = body
            .places(act, Verb::Take)
            .filter(|&at| at < here && !is_attempt(at))
            .count();
        let holds = taken > body.returns(act).filter(|&at| at < here).count();
        return Some(if holds { Role::Holds } else { Role::Takes });
    }
    match body.returns(act).max() {
        None => Some(Role::HasTaken),
        Some(last) => (last >= here).then_some(Role::Holds),
    }
    .filter(|_| first < here)
}

impl Search<'_, '_> {
    /// The frames of a stack that stand in some way to an object that may be sought.
    pub fn roles(&self, stack: StackId) -> Result<Vec<Use>> {
        let mut found = Vec::new();
        // A caller has its callee's acts too, and only the callee's frame shows how far they have come.
        let mut on_new_futures = FxHashSet::default();
        for site in self.code.sites(stack, usize::MAX)? {
            let mut seen = FxHashSet::default();
            for (at, act) in &site.body.acts {
                let is_round = |it: &Loop| {
                    it.range.contains(at) && site.bci.is_some_and(|here| it.range.contains(&here))
                };
                if (act.family, act.verb) == (Family::Queue, Verb::Take)
                    && site.body.code.loops.iter().any(is_round)
                {
                    found.push(Use {
                        depth: site.depth,
                        body: site.body.clone(),
                        act: act.clone(),
                        role: Role::Drains,
                    });
                }
                // A frame that only takes a permit holds it too.
                let verb = if act.family.is_held() {
                    Verb::Give
                } else {
                    act.verb
                };
                let act = Act {
                    verb,
                    ..act.clone()
                };
                if completes_a_new_future(&site, &act) {
                    on_new_futures.insert(act);
                } else if self.may_be_sought(&act)
                    && !on_new_futures.contains(&act)
                    && seen.insert(act.clone())
                {
                    found.extend(role(&site, &act).map(|role| Use {
                        depth: site.depth,
                        body: site.body.clone(),
                        act,
                        role,
                    }));
                }
            }
        }
        Ok(found)
    }
}
