//! Says which Java threads the OS threads' time went to.

use std::time::Duration;

use jweft_model::{Result, State, Thread, frames};
use jweft_snapshot::{ProcessorUser, Sample};
use rustc_hash::FxHashMap;

use crate::Session;

const CARRIER: &str = "jdk.internal.misc.CarrierThread";

impl Session {
    /// `used` has each OS thread that has run, as this machine numbers it. Only those stacks are walked.
    pub fn sample(&self, used: &[(u32, Duration)]) -> Result<Sample> {
        let (process, stacks) = (self.process(), self.vm().stacks());
        let platform = self.vm().platform_threads()?;
        let by_tid = FxHashMap::from_iter(platform.iter().map(|it| (it.os_tid(), it)));
        let user = |&(tid, time): &(u32, Duration)| {
            let os_tid = process.inner_tid(tid);
            let mut thread = match by_tid.get(&Some(os_tid)) {
                Some(&host) => (host.carries()).map_or(Ok(host.clone()), |it| self.peer(it))?,
                None => Thread::of_os(os_tid, process.thread_name(os_tid).unwrap_or_default()),
            };
            let runs = thread.state == Some(State::Runnable);
            let is_carrier = match thread.object {
                Some(object) => thread.is_virtual || self.objects().at(object).is_a(CARRIER)?,
                None => false,
            };
            if is_carrier && !(thread.is_virtual && runs) {
                thread = Thread::default();
            } else if runs && thread.object.is_some() {
                self.trace(&mut thread)?;
            }
            let top = (thread.stack).and_then(|it| frames::top_of_application(stacks, it));
            Ok(ProcessorUser {
                id: thread.id,
                name: thread.name,
                os_tid,
                is_virtual: is_carrier,
                method: top.map(|it| frames::method_name(stacks, it)),
                time,
            })
        };
        Ok(Sample {
            mounted: platform.iter().filter_map(|it| it.carries()?.id).collect(),
            users: used.iter().map(user).collect::<Result<_>>()?,
        })
    }
}
