//! What samples over time add to one look: who used the processor, and whether some threads keep every carrier.

use std::cmp::Reverse;
use std::time::Duration;

use jweft_model::Name;
use jweft_snapshot::{ResourceKind, Sample, WaitGraph};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Diagnosis, Finding, FindingKind, ObservationKind};

/// A thread that gets less of a processor than one part in this many is not spinning, however crowded the machine.
const SPIN_SHARE: u32 = 50;

/// A platform thread, or the virtual threads that were seen in one method.
pub struct ProcessorUse<'a> {
    /// Their Java ids, as first seen.
    pub ids: Vec<i64>,
    /// The first one's.
    pub name: &'a Name,
    /// `None` for virtual threads.
    pub os_tid: Option<u32>,
    /// Where it was most often seen running.
    pub method: Option<&'a str>,
    /// All of it.
    pub time: Duration,
}

/// The users of the processor, the largest first.
pub fn processor_use(samples: &[Sample]) -> Vec<ProcessorUse<'_>> {
    let mut by_user = FxHashMap::<_, Vec<_>>::default();
    for user in samples.iter().flat_map(|it| &it.users) {
        let key = match user.is_virtual {
            true => (None, user.method.as_deref()),
            false => (Some(user.os_tid), None),
        };
        by_user.entry(key).or_default().push(user);
    }
    let mut all = Vec::from_iter(by_user.into_iter().map(|((os_tid, _), seen)| {
        let (mut by_method, mut known) =
            (FxHashMap::<_, Duration>::default(), FxHashSet::default());
        for user in &seen {
            *by_method.entry(user.method.as_deref()).or_default() += user.time;
        }
        let ids = seen.iter().filter_map(|it| it.id);
        ProcessorUse {
            ids: ids.filter(|&id| known.insert(id)).collect(),
            name: &seen[0].name,
            os_tid,
            time: by_method.values().sum(),
            method: (by_method
                .into_iter()
                .max_by_key(|&(method, time)| (method.is_some(), time, method)))
            .and_then(|it| it.0),
        }
    }));
    all.sort_by_key(|it| (Reverse(it.time), it.os_tid, it.method));
    all
}

/// How many virtual threads were seen on the carriers, if those were all taken at the `last` look and had changed hands.
pub fn turns_taken(last: &WaitGraph, samples: &[Sample]) -> Option<usize> {
    let mut carriers = last.resources.iter();
    let full = carriers.find(|it| it.kind == ResourceKind::Carriers && it.is_exhausted())?;
    let mut keepers = full.holders.iter().filter_map(|&it| last.thread(it).id);
    let seen = FxHashSet::from_iter(samples.iter().flat_map(|it| &it.mounted));
    (keepers.any(|id| samples.iter().any(|it| !it.mounted.contains(&id)))).then_some(seen.len())
}

/// Adds a finding for each scheduler whose carriers were kept by the same threads from the `first` look to the `last`,
/// some of them running, while another thread was queued at both. `diagnosis` is that of the last.
pub fn add_spins(
    diagnosis: &mut Diagnosis,
    [first, last]: [&WaitGraph; 2],
    samples: &[Sample],
    length: Duration,
) {
    let ids = |graph: &WaitGraph, threads: &[usize]| {
        FxHashSet::from_iter(threads.iter().filter_map(|&it| graph.thread(it).id))
    };
    for (index, carriers) in last.resources.iter().enumerate() {
        let is_told = diagnosis
            .findings
            .iter()
            .any(|it| it.resources.contains(&index));
        if carriers.kind != ResourceKind::Carriers || !carriers.is_exhausted() || is_told {
            continue;
        }
        let (keepers, queued) = (ids(last, &carriers.holders), ids(last, &carriers.waiters));
        let was_so = first.resources.iter().any(|it| {
            it.kind == ResourceKind::Carriers
                && ids(first, &it.holders) == keepers
                && !ids(first, &it.waiters).is_disjoint(&queued)
        });
        let stayed = |sample: &Sample| keepers.iter().all(|id| sample.mounted.contains(id));
        let users = samples.iter().flat_map(|it| &it.users);
        let theirs = users.filter(|it| it.id.is_some_and(|id| keepers.contains(&id)));
        let ran = theirs.map(|it| it.time).sum::<Duration>() > length / SPIN_SHARE;
        if !(was_so && ran && samples.iter().all(stayed)) {
            continue;
        }
        let told = diagnosis.bottlenecks.extract_if(.., |it| it.head == index);
        let mut behind = carriers.waiters.clone();
        let mut seen = FxHashSet::from_iter(behind.iter().chain(&carriers.holders).copied());
        behind.extend(told.flat_map(|it| it.behind).filter(|&it| seen.insert(it)));
        (diagnosis.observations).retain(|it| it.kind != ObservationKind::CarriersBlocked(index));
        let mut threads = carriers.holders.clone();
        threads.sort_by_key(|&it| last.thread(it).id);
        diagnosis.findings.push(Finding {
            behind,
            ..Finding::new(FindingKind::Spin, false, threads, vec![index])
        });
    }
}
