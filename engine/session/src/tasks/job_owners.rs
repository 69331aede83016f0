//! The coroutine that each job belongs to.

use jweft_model::Object;

/// Indexes of coroutines by job. The jobs come nearly in order, so sorting a million costs far less than hashing them.
#[derive(Default)]
pub struct JobOwners(Vec<(Object, u32)>);

impl JobOwners {
    /// Adds a job that it lacks. Nothing can be looked up until [`JobOwners::complete`].
    pub(super) fn add(&mut self, job: Object, owner: u32) {
        self.0.push((job, owner));
    }

    pub(super) fn complete(&mut self) {
        self.0.sort_by_key(|it| it.0);
    }

    pub fn get(&self, job: &Object) -> Option<&u32> {
        let at = self.0.binary_search_by_key(job, |it| it.0).ok()?;
        Some(&self.0[at].1)
    }

    pub fn contains_key(&self, job: &Object) -> bool {
        self.get(job).is_some()
    }
}
