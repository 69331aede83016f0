//! The table of `nmt-stacks`, and the sentences that explain its figures.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jweft_target::Evidence;

use super::{Row, Sizes, Totals};
use crate::output::Output;
use crate::style::{Bytes, Count, Plural, Shortened, Style};

type Column = (&'static str, fn(&Sizes) -> Option<u64>);

const ALWAYS: [Column; 5] = [
    ("RESERVED", |it| it.reserved),
    ("GUARD", |it| it.guard),
    ("COMMITTED", |it| it.committed),
    ("RESIDENT", |it| it.resident),
    ("USED", |it| it.used),
];

/// Shown if any thread has some.
const OPTIONAL: [Column; 5] = [
    ("SWAPPED", |it| it.swapped),
    ("HUGE", |it| it.huge),
    ("NMT", |it| it.nmt_committed),
    ("JAVA STACK", |it| it.java_stack),
    ("JAVA USED", |it| it.java_stack_used),
];

const WIDTH: usize = 11;

pub(super) fn write(out: &mut Output, rows: &[Row], totals: &Totals) -> io::Result<()> {
    let optional = OPTIONAL
        .into_iter()
        .filter(|(_, field)| field(&totals.sizes).is_some_and(|size| size > 0));
    let columns: Vec<_> = ALWAYS.into_iter().chain(optional).collect();
    let figures = |sizes: &Sizes| -> String {
        let cell = |size: Option<u64>| {
            size.map_or("?".to_owned(), |size| {
                Count(size.div_ceil(1024)).to_string()
            })
        };
        columns
            .iter()
            .map(|(_, field)| format!("{:>WIDTH$}", cell(field(sizes))))
            .collect()
    };
    let palette = out.palette;
    let titles: String = columns
        .iter()
        .map(|(title, _)| format!("{title:>WIDTH$}"))
        .collect();
    writeln!(
        out,
        "{}",
        palette.paint(
            Style::Heading,
            format!(" OS TID  ROLE      {titles}  NAME   (sizes in KiB)")
        )
    )?;
    for row in rows {
        let name = Shortened {
            name: row.name.as_deref().unwrap_or_default(),
            quoted: false,
        };
        let line = format!(
            "{:>7}  {:<10}{}  {name}",
            row.os_tid,
            row.role,
            figures(&row.sizes)
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out)?;
    for role in ["java", "compiler", "collector", "vm", "other", "primordial"] {
        let members = rows.iter().filter(|row| row.role == role);
        if let count @ 1.. = members.clone().count() {
            writeln!(
                out,
                "{:>7}  {role:<10}{}",
                Count(count as u64),
                figures(&Sizes::sum(members))
            )?;
        }
    }
    let total = format!(
        "{:>7}  {:<10}{}",
        Count(rows.len() as u64),
        "in all",
        figures(&totals.sizes)
    );
    writeln!(out, "{}\n", palette.paint(Style::Heading, total))?;

    let stacks = &totals.virtual_stacks;
    let place = if stacks.in_heap {
        "the Java heap"
    } else {
        "native memory"
    };
    match stacks.count.zip(stacks.bytes) {
        Some((count, bytes)) => writeln!(
            out,
            "Virtual threads hold {} of {place} in {}.",
            Bytes(bytes),
            Plural(count, "stack")
        )?,
        None => writeln!(out, "How much of {place} virtual threads hold is unknown.")?,
    }
    for pool in totals.pools.iter().filter(|pool| pool.count > 0) {
        writeln!(
            out,
            "{} {} hold {}.",
            Count(pool.count),
            pool.name,
            Bytes(pool.bytes)
        )?;
    }
    totals
        .explanations
        .iter()
        .try_for_each(|text| writeln!(out, "{}", palette.paint(Style::Notice, text)))
}

/// Why the figures are inexact, or not what a reader would expect.
pub(super) fn explanations(rows: &[Row], totals: &Sizes) -> Vec<String> {
    let mut found = Vec::new();
    let mut explain = |applies: fn(&Row) -> bool, text: &dyn Fn(Plural) -> String| {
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
