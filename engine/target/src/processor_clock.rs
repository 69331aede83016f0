//! The processor time that each thread of a local process uses.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::procfs;

/// A stopwatch for every thread of a process. It never stops the process.
pub struct ProcessorClock {
    pid: u32,
    totals: FxHashMap<u32, Duration>,
    at_start: Duration,
}

impl ProcessorClock {
    /// Starts it.
    pub fn start(pid: u32) -> Self {
        let mut clock = Self {
            pid,
            totals: FxHashMap::default(),
            at_start: procfs::processor_time(pid, None).unwrap_or_default(),
        };
        clock.lap();
        clock
    }

    /// What the whole process has used since the start, with the threads that have ended.
    pub fn total(&self) -> Duration {
        let now = procfs::processor_time(self.pid, None);
        now.unwrap_or_default().saturating_sub(self.at_start)
    }

    /// The threads that have run since the last lap, and for how long. One that has ended meanwhile is missed.
    pub fn lap(&mut self) -> Vec<(u32, Duration)> {
        let threads = procfs::thread_ids(self.pid).unwrap_or_default().into_iter();
        let totals =
            threads.filter_map(|tid| Some((tid, procfs::processor_time(self.pid, Some(tid))?)));
        let before = std::mem::replace(&mut self.totals, totals.collect());
        let laps = (self.totals.iter()).map(|(tid, total)| {
            (
                *tid,
                total.saturating_sub(before.get(tid).copied().unwrap_or_default()),
            )
        });
        laps.filter(|it| !it.1.is_zero()).collect()
    }
}
