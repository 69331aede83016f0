//! The table of `nmt-stacks`.

use std::io::{self, Write};

use jweft_model::text::{Bytes, Count, Plural, Shortened};
use jweft_snapshot::{Role, Sizes, StackMemory};

use super::explanations;
use crate::output::Output;
use crate::palette::Style;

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

pub fn write(out: &mut Output, memory: &StackMemory) -> io::Result<()> {
    let (rows, sizes) = (&memory.stacks, Sizes::sum(memory.stacks.iter()));
    let optional = OPTIONAL
        .into_iter()
        .filter(|(_, field)| field(&sizes).is_some_and(|size| size > 0));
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
            row.role.name(),
            figures(&row.sizes)
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out)?;
    for role in Role::ALL {
        let members = rows.iter().filter(|row| row.role == role);
        if let count @ 1.. = members.clone().count() {
            writeln!(
                out,
                "{:>7}  {:<10}{}",
                Count(count as u64),
                role.name(),
                figures(&Sizes::sum(members))
            )?;
        }
    }
    let total = format!(
        "{:>7}  {:<10}{}",
        Count(rows.len() as u64),
        "in all",
        figures(&sizes)
    );
    writeln!(out, "{}\n", palette.paint(Style::Heading, total))?;

    let stacks = &memory.virtual_stacks;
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
    for pool in memory.pools.iter().filter(|pool| pool.count > 0) {
        writeln!(
            out,
            "{} {} hold {}.",
            Count(pool.count),
            pool.name,
            Bytes(pool.bytes)
        )?;
    }
    explanations::of(rows, &sizes)
        .iter()
        .try_for_each(|text| writeln!(out, "{}", palette.paint(Style::Notice, text)))
}
