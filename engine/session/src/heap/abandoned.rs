//! What the heap would be without the threads and frames that stand still: which objects nothing else refers to, so
//! that nothing can ever signal them, and what does refer to others.

use std::collections::VecDeque;

use jweft_model::{Object, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::Graph;
use super::references::Strength;
use crate::Session;

/// The references that are remembered in a search for referrers, at 8 bytes each.
const MOST_REFERENCES: usize = 1 << 26;
const NO_REFERENCE: u32 = u32::MAX;

/// Something that is waited for, and the threads and frames that stand still until it is signalled.
pub(crate) type Waited = (Object, Vec<Object>);

/// Where a trace begins that goes through none of `still`, and which objects it has seen by then.
fn start(graph: &Graph, still: impl Iterator<Item = u32>) -> (VecDeque<(u32, Object)>, Vec<bool>) {
    let mut seen = vec![false; graph.index.len()];
    still.for_each(|it| seen[it as usize] = true);
    let starts = (graph.roots.iter().chain(&graph.unfinalized))
        .filter(|&&it| !std::mem::replace(&mut seen[it as usize], true));
    let pending = starts.map(|&it| (it, graph.index.object(it))).collect();
    (pending, seen)
}

impl Session {
    /// Traces the heap, and goes through the waiters of an object only once that object has been reached, since they
    /// may then go on. Returns the objects that were never reached: none, if any reference could not be followed.
    pub(crate) fn abandoned(&self, waited: &[Waited]) -> Result<Vec<Object>> {
        let (found, warnings) = self.warnings().capture(|| {
            let graph = Graph::read(self)?;
            let number = |object: &Object| graph.index.number(*object);
            let mut unreached =
                FxHashMap::from_iter(waited.iter().filter_map(|it| Some((number(&it.0)?, it))));
            unreached.retain(|&number, _| !graph.is_root(number));
            let waiters = unreached.values().flat_map(|it| &it.1).filter_map(number);
            let (mut pending, mut seen) = start(&graph, waiters);
            // A weak reference is enough to signal through.
            let mut pass = graph.pass("seeking who could wake the waiters", Strength::Weak);
            while let Some((at, object)) = pending.pop_front().filter(|_| !unreached.is_empty()) {
                if let Some((_, waiters)) = unreached.remove(&at) {
                    pending.extend(waiters.iter().filter_map(|it| Some((number(it)?, *it))));
                }
                pass.follow(at, object, |_, next, target| {
                    if !std::mem::replace(&mut seen[next as usize], true) {
                        pending.push_back((next, target));
                    }
                })?;
            }
            pass.finish();
            Ok(Vec::from_iter(unreached.into_values().map(|it| it.0)))
        });
        if warnings.has_gaps() {
            Ok(Vec::new())
        } else {
            found
        }
    }

    /// The references to `targets` from what the roots and `alive` lead to without `still`, and in turn those to each
    /// referrer that `is_container`. Each is a pair of a referrer and its target. `None` if some may be missing.
    pub(crate) fn referrers(
        &self,
        targets: &[Object],
        (still, alive): (&[Object], &[Object]),
        mut is_container: impl FnMut(Object) -> Result<bool>,
    ) -> Result<Option<Vec<(Object, Object)>>> {
        let (found, warnings) = self.warnings().capture(|| {
            let graph = Graph::read(self)?;
            let number = |object: &Object| graph.index.number(*object);
            let (mut pending, mut seen) = start(&graph, still.iter().filter_map(number));
            let alive = alive.iter().filter_map(|it| Some((number(it)?, *it)));
            pending.extend(alive.filter(|it| !std::mem::replace(&mut seen[it.0 as usize], true)));
            // Each object's references are a list: its last, and for each the referrer and the one before.
            let (mut last, mut references) = (vec![NO_REFERENCE; seen.len()], Vec::new());
            let mut pass = graph.pass("seeking who could cancel the waiters", Strength::Weak);
            while let Some((at, object)) = pending.pop_front() {
                pass.follow(at, object, |_, next, target| {
                    if references.len() < MOST_REFERENCES {
                        let place = references.len() as u32;
                        references.push((at, std::mem::replace(&mut last[next as usize], place)));
                    }
                    if !std::mem::replace(&mut seen[next as usize], true) {
                        pending.push_back((next, target));
                    }
                })?;
                if references.len() == MOST_REFERENCES {
                    return Ok(None);
                }
            }
            pass.finish();
            let mut met = FxHashSet::from_iter(targets.iter().filter_map(number));
            let (mut pending, mut found) = (Vec::from_iter(met.iter().copied()), Vec::new());
            while let Some(at) = pending.pop() {
                let (target, mut next) = (graph.index.object(at), last[at as usize]);
                while let Some(&(from, before)) = references.get(next as usize) {
                    let referrer = graph.index.object(from);
                    found.push((referrer, target));
                    if met.insert(from) && is_container(referrer)? {
                        pending.push(from);
                    }
                    next = before;
                }
            }
            Result::Ok(Some(found))
        });
        Ok(found?.filter(|_| !warnings.has_gaps()))
    }
}
