//! A `ForkJoinPool`'s figures, which tell whether queued work can get a worker.

/// A scheduler's own figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolCounts {
    /// How many workers it wants to keep active.
    pub parallelism: usize,
    /// How many workers it may have, with the spares that stand in for blocked ones.
    pub ceiling: usize,
    /// How many workers it has, any that is just starting included.
    pub workers: usize,
    /// Workers that it counts as running. One that blocks without telling it is among them.
    pub active: usize,
    /// Workers that sleep until there is work.
    pub idle: usize,
}

impl PoolCounts {
    /// Whether a queued thread must wait for one of the `mounted` threads to leave its carrier.
    ///
    /// The pool wakes an idle worker only while fewer than `parallelism` are active, and starts a new one for
    /// queued work only while it has fewer than that in all.
    pub fn is_exhausted(&self, mounted: usize) -> bool {
        let counted = if self.idle == 0 {
            self.workers
        } else {
            self.active
        };
        mounted + self.idle == self.workers && counted >= self.parallelism
    }

    /// Whether it has added every spare worker that it may.
    pub fn is_at_ceiling(&self) -> bool {
        self.workers >= self.ceiling
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(workers: usize, active: usize, idle: usize) -> PoolCounts {
        PoolCounts {
            parallelism: 2,
            ceiling: 256,
            workers,
            active,
            idle,
        }
    }

    #[test]
    fn idle_spares_are_no_help_while_pinned_workers_count_as_active() {
        assert!(pool(5, 2, 3).is_exhausted(2));
        assert!(!pool(5, 1, 3).is_exhausted(2));
    }

    #[test]
    fn a_worker_that_is_starting_or_searching_will_take_the_work() {
        assert!(!pool(3, 3, 0).is_exhausted(2));
        assert!(!pool(1, 1, 0).is_exhausted(1));
    }
}
