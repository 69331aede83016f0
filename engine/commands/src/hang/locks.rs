//! `vthreads locks`: what threads wait for, the most contended first.

use std::cmp::Reverse;
use std::io::Write;

use jweft_analysis::Filter;
use jweft_model::Stacks;
use jweft_model::text::{Count, Label, Plural};
use jweft_snapshot::{Columns, ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::chain::{ChainText, USUAL_LINKS};
use super::phrases;
use super::records::ResourceRecord;
use super::snapshot::read_graph;
use crate::context::Context;
use crate::failure::Result;
use crate::limit::{Limit, end_part};
use crate::output::Output;
use crate::palette::Style;
use crate::thread_place;

const USUAL_LIMIT: usize = 20;
/// Holders of one resource whose place is shown.
const HOLDERS: usize = 3;
/// The most entries that are alike and still shown one by one.
const UNFOLDED: usize = 4;

/// A resource, and its waiters with the first in its queue in front.
struct Entry {
    resource: usize,
    waiters: Vec<usize>,
}

#[derive(Serialize)]
struct Record<'a> {
    r#type: &'static str,
    #[serde(flatten)]
    resource: ResourceRecord<'a>,
}

pub fn locks(limit: &Limit, filter: &Filter, cx: &mut Context) -> Result<()> {
    let (graph, snapshot) = read_graph(
        filter,
        Columns {
            tasks: filter.lists_tasks(),
            ..Columns::default()
        },
        cx,
    )?;
    let stacks = snapshot.stacks;
    let limit = limit.or(USUAL_LIMIT);
    let (locks, waits): (Vec<_>, Vec<_>) = entries(&graph, filter, &stacks)
        .into_iter()
        .partition(|entry| graph.resources[entry.resource].kind.is_lock());
    if cx.out.json {
        for (r#type, entries) in [("lock", &locks), ("wait", &waits)] {
            for entry in entries {
                let resource =
                    ResourceRecord::new(&graph, &graph.resources[entry.resource], &entry.waiters);
                cx.out.record(&Record { r#type, resource })?;
            }
        }
        return Ok(());
    }

    let proviso = cx.proviso();
    let out = &mut cx.out;
    let chain = ChainText {
        graph: &graph,
        stacks: &stacks,
        context: None,
        are_in_tasks: false,
        most_links: USUAL_LINKS,
    };
    if locks.is_empty() {
        writeln!(
            out,
            "No {}thread waits for a lock{proviso}.",
            if filter.narrows() { "matching " } else { "" }
        )?;
    }
    for (entries, title) in [(&locks, "Contended locks"), (&waits, "Other waits")] {
        if !entries.is_empty() {
            let waiting = entries.iter().map(|entry| entry.waiters.len()).sum();
            let heading = format!(
                "{title}: {}, with {}",
                Count(entries.len() as u64),
                Plural(waiting, "waiter")
            );
            writeln!(out, "{}", out.palette.paint(Style::Heading, heading))?;
        }
        let folded = fold(&graph, entries);
        for &(entry, alike) in folded.iter().take(limit) {
            write_entry(out, chain, entry)?;
            if let (others @ 1.., waiters) = alike {
                writeln!(
                    out,
                    "      and {} more like it, with {}",
                    Count(others as u64),
                    Plural(waiters, "waiter")
                )?;
            }
        }
        end_part(folded.len(), limit, out)?;
    }
    Ok(())
}

/// Each entry with how many like it, and how many waiters of those, it stands for. A few alike are shown one by one.
fn fold<'a>(graph: &WaitGraph, entries: &'a [Entry]) -> Vec<(&'a Entry, (usize, usize))> {
    let likeness = |entry: &Entry| {
        let resource = &graph.resources[entry.resource];
        let stack = |&thread: &usize| graph.thread(thread).stack;
        (
            resource.kind,
            resource.class.clone(),
            resource.behind,
            entry.waiters.first().map(stack),
            resource.holders.first().map(stack),
        )
    };
    let mut counts = FxHashMap::<_, usize>::default();
    entries
        .iter()
        .for_each(|entry| *counts.entry(likeness(entry)).or_default() += 1);
    let (mut folded, mut positions) =
        (Vec::<(&Entry, (usize, usize))>::new(), FxHashMap::default());
    for entry in entries {
        let likeness = likeness(entry);
        let position = if counts[&likeness] > UNFOLDED {
            *positions.entry(likeness).or_insert(folded.len())
        } else {
            folded.len()
        };
        match folded.get_mut(position) {
            Some((_, alike)) => *alike = (alike.0 + 1, alike.1 + entry.waiters.len()),
            None => folded.push((entry, (0, 0))),
        }
    }
    folded.sort_by_key(|(entry, alike)| Reverse(entry.waiters.len() + alike.1));
    folded
}

fn entries(graph: &WaitGraph, filter: &Filter, stacks: &Stacks) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (index, resource) in graph.resources.iter().enumerate() {
        let mut waiters = resource.waiters.clone();
        // Every JVM has idle platform threads, which wait for a signal.
        waiters.retain(|&thread| !graph.is_idle(thread) || filter.in_scope(graph.thread(thread)));
        let matches = |&thread: &usize| filter.matches(graph.thread(thread), stacks);
        let is_listed = resource.kind != ResourceKind::Carriers && !waiters.is_empty();
        if is_listed && waiters.iter().chain(&resource.holders).any(matches) {
            waiters.sort_by_cached_key(|&thread| graph.thread(thread).id);
            if let Some(front) = waiters
                .iter()
                .position(|&thread| Some(thread) == resource.front)
            {
                waiters[..=front].rotate_right(1);
            }
            entries.push(Entry {
                resource: index,
                waiters,
            });
        }
    }
    entries.sort_by_key(|entry| Reverse(entry.waiters.len()));
    entries
}

fn write_entry(out: &mut Output, chain: ChainText, entry: &Entry) -> Result<()> {
    let ChainText { graph, stacks, .. } = chain;
    let resource = &graph.resources[entry.resource];
    let count = Plural(entry.waiters.len(), "waiter").to_string();
    let count = out.palette.paint(Style::Notice, count);
    writeln!(
        out,
        "  {count} for {}",
        phrases::with_standing(graph, resource)
    )?;
    for &holder in resource.holders.iter().take(HOLDERS) {
        writeln!(out, "      {}", chain.whereabouts(holder))?;
    }
    chain.write_loans(out, entry.resource, 6)?;
    if let Some((&first, others)) = entry.waiters.split_first() {
        let first = graph.thread(first);
        writeln!(
            out,
            "      {} waits{}",
            Label::of(first),
            thread_place::at(stacks, first)
        )?;
        if !others.is_empty() {
            writeln!(out, "      also waiting: {}", phrases::ids(graph, others))?;
        }
    }
    Ok(())
}
