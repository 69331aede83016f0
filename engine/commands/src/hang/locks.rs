//! `vthreads locks`: what threads wait for, the most contended first.

use std::cmp::Reverse;
use std::io::Write;

use jweft_analysis::Filter;
use jweft_model::Stacks;
use jweft_model::text::{Count, Label, Plural};
use jweft_snapshot::{ResourceKind, WaitGraph};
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

/// A resource, and its waiters with the first in its queue in front.
struct Entry {
    resource: usize,
    waiters: Vec<usize>,
}

#[derive(Serialize)]
struct Record {
    r#type: &'static str,
    #[serde(flatten)]
    resource: ResourceRecord,
}

pub fn locks(limit: &Limit, filter: &Filter, cx: &mut Context) -> Result<()> {
    let (graph, stacks) = read_graph(filter, cx)?;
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
        for entry in entries.iter().take(limit) {
            write_entry(out, chain, entry)?;
        }
        end_part(entries.len(), limit, out)?;
    }
    Ok(())
}

fn entries(graph: &WaitGraph, filter: &Filter, stacks: &Stacks) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (index, resource) in graph.resources.iter().enumerate() {
        let mut waiters = resource.waiters.clone();
        // Every JVM has idle platform threads that wait for a signal. A lock concerns all threads alike.
        waiters.retain(|&thread| resource.kind.is_lock() || filter.in_scope(graph.thread(thread)));
        let matches = |&thread: &usize| filter.matches(graph.thread(thread), stacks);
        let is_listed = !resource.class.is_empty()
            && resource.kind != ResourceKind::Carriers
            && !waiters.is_empty();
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
