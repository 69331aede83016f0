//! A `ForkJoinPool` as the scheduler of virtual threads.

use jweft_model::{Error, Object, Result};

use crate::reader::Reader;

/// A scheduler's own figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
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

impl Pool {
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

/// One of the four 16-bit parts of a control word.
fn part(word: i64, index: u32) -> usize {
    ((word >> (16 * index)) as i16).max(0) as usize
}

impl Reader<'_> {
    /// `None` for a scheduler of another class.
    pub fn pool(&self, scheduler: Object) -> Result<Option<Pool>> {
        if !self
            .library
            .is_a(self.heap, scheduler, "java.util.concurrent.ForkJoinPool")?
        {
            return Ok(None);
        }
        let control = self.number(scheduler, "ctl")?;
        let parallelism = self.number(scheduler, "parallelism")?.max(0) as usize;
        let spares = match self.optional(scheduler, "bounds")? {
            Some(_) => part(self.number(scheduler, "bounds")?, 1),
            None => part(self.number(scheduler, "config")?, 2),
        };
        Ok(Some(Pool {
            parallelism,
            ceiling: parallelism + spares,
            workers: part(control, 2),
            active: part(control, 3),
            idle: self.idle_workers(scheduler, control as u32)?,
        }))
    }

    /// The length of the pool's stack of idle workers. One that has been woken is off it before it runs.
    fn idle_workers(&self, scheduler: Object, mut top: u32) -> Result<usize> {
        let corrupt = || {
            Error::corrupt(
                "the scheduler",
                scheduler.address(),
                "its list of idle workers is broken",
            )
        };
        let queues = self.object(scheduler, "queues")?.ok_or_else(corrupt)?;
        let length = self.heap.array(queues)?.length.min(1 << 16);
        for idle in 0..=length {
            let index = top & 0xffff;
            if top == 0 {
                return Ok(idle as usize);
            } else if index >= length {
                break;
            }
            let worker = self.heap.element(queues, index)?.ok_or_else(corrupt)?;
            top = self.number(worker, "stackPred")? as u32;
        }
        Err(corrupt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(workers: usize, active: usize, idle: usize) -> Pool {
        Pool {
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
