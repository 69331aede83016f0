//! The sentences that explain the figures of `nmt-stacks`.

use std::collections::BTreeMap;

use jweft_model::text::{Bytes, Plural};
use jweft_snapshot::{OsStackUse, Sizes};
use jweft_target::Evidence;

/// Why the figures are inexact, or not what a reader would expect.
pub fn of(rows: &[OsStackUse], totals: &Sizes) -> Vec<String> {
    let mut found = Vec::new();
    let mut explain = |applies: fn(&OsStackUse) -> bool, text: &dyn Fn(Plural) -> String| {
        if let count @ 1.. = rows.iter().filter(|row| applies(row)).count() {
            found.push(text(Plural(count, "stack")));
        }
    };
    let size = |bytes: Option<u64>| Bytes(bytes.unwrap_or(0));
    explain(|row| row.sizes.huge > Some(0), &|stacks| {
        format!(
            "Transparent huge pages make up {} of what is resident, in {stacks}: one touch brings in a whole huge page. \
             Set /sys/kernel/mm/transparent_hugepage/enabled to madvise, or keep -Xss under 2m.",
            size(totals.huge)
        )
    });
    explain(|row| row.sizes.swapped > Some(0), &|stacks| {
        format!(
            "Swap holds {} of {stacks}, which counts as committed and not as resident.",
            size(totals.swapped)
        )
    });
    explain(
        |row| {
            row.sizes
                .nmt_committed
                .zip(row.sizes.committed)
                .is_some_and(|(nmt, ours)| {
                    nmt.saturating_sub(row.sizes.guard.unwrap_or(0)) / 2 > ours
                })
        },
        &|stacks| {
            format!(
                "Native memory tracking counts far more as committed than has been touched, for {stacks}. Untouched pages cost no RAM."
            )
        },
    );
    explain(|row| row.sizes.nmt_committed.is_some(), &|_| {
        "NMT is what native memory tracking has on record as committed, as of its last report. It counts the JVM's guard pages.".to_owned()
    });
    explain(|row| row.evidence == Some(Evidence::CoreScan), &|_| {
        "A core doesn't record which pages were in RAM. Committed and resident are estimated from the pages that are not all zeros.".to_owned()
    });
    explain(
        |row| row.evidence == Some(Evidence::StackPointer),
        &|stacks| {
            format!(
                "The target shows nothing below the stack pointer of {stacks}, so committed is a lower bound and resident is unknown."
            )
        },
    );
    explain(
        |row| row.evidence == Some(Evidence::Pagemap) && !row.exact,
        &|stacks| {
            format!(
                "For {stacks} the top is taken from the mapping, which may hold other memory too."
            )
        },
    );
    explain(
        |row| row.evidence.is_some() && row.sizes.used.is_none(),
        &|stacks| {
            format!("Used is unknown for {stacks}: the target has no stack pointer inside them.")
        },
    );
    let mut untracked = BTreeMap::new();
    for reason in rows.iter().filter_map(|row| row.untracked) {
        *untracked.entry(reason).or_insert(0) += 1;
    }
    found.extend(untracked.into_iter().map(|(reason, count)| {
        let stacks = Plural(count, "stack");
        format!("Native memory tracking is on, but gives no figure for {stacks}: {reason}.")
    }));
    found
}
