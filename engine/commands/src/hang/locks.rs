//! `vthreads locks`: what threads wait for, the most contended first.

use std::cmp::Reverse;
use std::io::Write;

use jweft_hang::{Graph, ResourceKind};
use jweft_model::Stacks;
use serde::Serialize;

use super::chain::{TOLD, Teller};
use super::records::ResourceRecord;
use super::{Limit, words};
use crate::context::Context;
use crate::failure::Result;
use crate::filter::Filter;
use crate::output::Output;
use crate::style::{Count, Label, Plural, Style};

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
    let session = cx.session()?;
    let (vm, limit) = (session.vm(), limit.or(USUAL_LIMIT));
    let mut graph = super::graph(&session, filter)?;
    let (locks, waits): (Vec<_>, Vec<_>) = entries(&graph, filter, vm.stacks())
        .into_iter()
        .partition(|entry| graph.resources[entry.resource].kind.is_lock());
    if cx.out.json {
        cx.resume();
        for (r#type, entries) in [("lock", &locks), ("wait", &waits)] {
            for entry in entries {
                let resource =
                    ResourceRecord::new(&graph, &graph.resources[entry.resource], &entry.waiters);
                cx.out.record(&Record { r#type, resource })?;
            }
        }
        return Ok(());
    }

    for entry in locks.iter().take(limit).chain(waits.iter().take(limit)) {
        let holders = graph.resources[entry.resource].holders.iter().take(HOLDERS);
        for thread in Vec::from_iter(holders.chain(entry.waiters.first()).copied()) {
            graph.trace(vm, thread)?;
        }
    }
    cx.resume();
    let proviso = cx.proviso();
    let out = &mut cx.out;
    let teller = Teller {
        graph: &graph,
        stacks: vm.stacks(),
        told: TOLD,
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
            write_entry(out, teller, entry)?;
        }
        super::write_left_out(out, entries.len(), limit)?;
    }
    Ok(())
}

fn entries(graph: &Graph, filter: &Filter, stacks: &Stacks) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (index, resource) in graph.resources.iter().enumerate() {
        let mut waiters = resource.waiters.clone();
        // Every JVM has idle platform threads that wait for a signal. A lock concerns all threads alike.
        waiters.retain(|&thread| resource.kind.is_lock() || filter.in_scope(graph.thread(thread)));
        let matches = |&thread: &usize| filter.matches(graph.thread(thread), stacks);
        let is_listed = resource.object.is_some()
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

fn write_entry(out: &mut Output, teller: Teller, entry: &Entry) -> Result<()> {
    let Teller { graph, stacks, .. } = teller;
    let resource = &graph.resources[entry.resource];
    let count = Plural(entry.waiters.len(), "waiter").to_string();
    let count = out.palette.paint(Style::Notice, count);
    writeln!(
        out,
        "  {count} for {}",
        words::with_standing(graph, resource)
    )?;
    for &holder in resource.holders.iter().take(HOLDERS) {
        writeln!(out, "      {}", teller.whereabouts(holder))?;
    }
    if let Some((&first, others)) = entry.waiters.split_first() {
        let first = graph.thread(first);
        writeln!(
            out,
            "      {} waits{}",
            Label::of(first),
            words::at(stacks, first)
        )?;
        if !others.is_empty() {
            writeln!(out, "      also waiting: {}", words::ids(graph, others))?;
        }
    }
    Ok(())
}
