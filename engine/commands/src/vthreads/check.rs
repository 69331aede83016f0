//! `vthreads check`: whether the JVM's records of its threads agree with each other.

use std::io::Write;

use jweft_analysis::Filter;
use jweft_formats::AsText;
use jweft_model::text::{Label, Plural, Safe};
use jweft_session::{Checked, ProblemKind};
use jweft_target::Address;
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::limit::{Limit, end_list};
use crate::output::Output;
use crate::palette::Style;

#[derive(Serialize)]
#[serde(tag = "type", rename = "problem")]
struct ProblemRecord<'a> {
    kind: &'static str,
    id: Option<i64>,
    name: &'a str,
    address: Option<AsText<Address>>,
    explanation: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary")]
struct SummaryRecord {
    threads: usize,
    frames: usize,
    references: usize,
    problems: usize,
    unchecked: usize,
}

pub fn run(limit: &Limit, filter: &Filter, cx: &mut Context) -> Result<()> {
    let limit = limit.of_list(cx.out.json).unwrap_or(usize::MAX);
    let checked = cx.read_filtered("slots or addresses to check", filter, |session| {
        Ok(session.check(filter, limit)?)
    })?;
    if checked.found > 0 {
        cx.warnings.gap(format!(
            "{} found; take no other answer about those threads on trust",
            Plural(checked.found, "problem")
        ));
    }
    print(&checked, &mut cx.out)
}

fn name(kind: ProblemKind) -> &'static str {
    match kind {
        ProblemKind::Thread => "thread",
        ProblemKind::Links => "links",
        ProblemKind::Walk => "walk",
        ProblemKind::Reference => "reference",
    }
}

pub fn print(checked: &Checked, out: &mut Output) -> Result<()> {
    if out.json {
        return records(checked, out);
    }
    let palette = out.palette;
    let verdict = match checked.found {
        0 => palette.paint(Style::Good, "No problems".to_owned()),
        count => palette.paint(Style::Bad, Plural(count, "problem").to_string()),
    };
    writeln!(
        out,
        "{verdict} in {}, {} and {}.",
        Plural(checked.threads, "thread"),
        Plural(checked.frames, "frame"),
        Plural(checked.references, "reference")
    )?;
    if checked.unchecked > 0 {
        let count = Plural(checked.unchecked, "running thread");
        writeln!(out, "{count} could not be checked at this instant.")?;
    }
    for problem in &checked.problems {
        write!(
            out,
            "\n{}",
            palette.paint(Style::Heading, Label::of(&problem.thread))
        )?;
        if let Some(address) = problem.thread.address() {
            write!(out, "  {}", palette.cstack(address))?;
        }
        writeln!(
            out,
            "\n    {}: {}",
            name(problem.kind),
            Safe(&problem.explanation)
        )?;
    }
    match checked.found - checked.problems.len() {
        0 => Ok(()),
        more => end_list(Plural(more, "more problem"), "", out),
    }
}

fn records(checked: &Checked, out: &mut Output) -> Result<()> {
    for problem in &checked.problems {
        out.record(&ProblemRecord {
            kind: name(problem.kind),
            id: problem.thread.id,
            name: &problem.thread.name,
            address: problem.thread.address().map(AsText),
            explanation: &problem.explanation,
        })?;
    }
    out.record(&SummaryRecord {
        threads: checked.threads,
        frames: checked.frames,
        references: checked.references,
        problems: checked.found,
        unchecked: checked.unchecked,
    })
}
