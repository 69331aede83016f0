//! The objects that nothing refers to but those who wait for them. Nothing can ever signal such an object.

use jweft_model::{Object, Result};
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::references::Strength;
use crate::Session;

/// Something that is waited for, and the threads and frames that stand still until it is signalled.
pub(crate) type Waited = (Object, Vec<Object>);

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
            let mut seen = vec![false; graph.index.len()];
            let waiters = unreached.values().flat_map(|it| &it.1).filter_map(number);
            waiters.for_each(|it| seen[it as usize] = true);
            let roots = graph.roots.iter().filter(|&&it| !seen[it as usize]);
            let mut pending = std::collections::VecDeque::from_iter(
                roots.map(|&it| (it, graph.index.object(it))),
            );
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
}
