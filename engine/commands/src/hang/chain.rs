//! The threads of a hang, line by line: what each waits for, where, and what pins it.

use std::io::{self, Write};

use jweft_model::text::{Count, Label, Quoted};
use jweft_model::{FrameId, PinReason, Stacks, frames};
use jweft_snapshot::{ResourceKind, WaitGraph};
use rustc_hash::FxHashMap;

use super::phrases::{self, agree};
use crate::thread_place;

/// Links of one chain, and carriers of one link, that are shown before the rest are counted.
pub const USUAL_LINKS: usize = 8;

/// Threads of a chain that wait for the same thing at the same place, and are pinned alike.
pub struct Link {
    pub threads: Vec<usize>,
    pub resource: Option<usize>,
    place: Option<FrameId>,
    pin: Option<(PinReason, Option<FrameId>)>,
}

/// Writes what the threads of a chain do.
#[derive(Clone, Copy)]
pub struct ChainText<'a> {
    pub graph: &'a WaitGraph,
    pub stacks: &'a Stacks,
    /// [`USUAL_LINKS`], or more if the user asked for all.
    pub most_links: usize,
}

impl ChainText<'_> {
    pub fn links(self, threads: &[usize]) -> Vec<Link> {
        let line = |frame| thread_place::line(self.stacks, frame);
        let (mut links, mut known) = (Vec::new(), FxHashMap::default());
        for &index in threads {
            let (thread, edge) = (self.graph.thread(index), self.graph.edge(index));
            let place = thread_place::place(self.stacks, thread);
            let pinned_at =
                frames::pinning_frame(thread, self.stacks, false).map(|(_, frame)| frame);
            let likeness = (
                edge,
                thread.state,
                place.map(line),
                pinned_at.map(line),
                thread.carrier().is_some(),
                self.graph.long_wait(index).map(phrases::at_least),
            );
            let at = *known.entry(likeness).or_insert_with(|| {
                links.push(Link {
                    threads: Vec::new(),
                    resource: edge.map(|edge| edge.resource),
                    place,
                    pin: thread.pin().map(|pin| (pin.reason, pinned_at)),
                });
                links.len() - 1
            });
            links[at].threads.push(index);
        }
        links
    }

    pub fn write(self, out: &mut impl Write, threads: &[usize]) -> io::Result<()> {
        let links = self.links(threads);
        for link in links.iter().take(self.most_links) {
            writeln!(
                out,
                "  {} {}",
                phrases::list(self.graph, &link.threads),
                self.predicate(link.threads[0], link.threads.len())
            )?;
            if let Some(frame) = link.place {
                writeln!(out, "      at {}", frames::Text(self.stacks, frame))?;
            }
            if let Some((reason, frame)) = link.pin {
                let place = frame.map(|frame| format!(" in {}", frames::Text(self.stacks, frame)));
                writeln!(
                    out,
                    "      pinned by a {reason}{}",
                    place.unwrap_or_default()
                )?;
            }
            let carriers = link
                .threads
                .iter()
                .filter_map(|&thread| self.graph.thread(thread).carrier());
            let names = phrases::join(
                carriers.map(|carrier| Quoted(&carrier.name)),
                self.most_links,
            );
            if !names.is_empty() {
                writeln!(out, "      on {names}")?;
            }
        }
        if links.len() > self.most_links {
            let more = Count((links.len() - self.most_links) as u64);
            writeln!(out, "  The chain has {more} more links; --all shows them.")?;
        }
        Ok(())
    }

    /// What one thread does and where, in one line.
    pub fn whereabouts(self, index: usize) -> String {
        let thread = self.graph.thread(index);
        let at = thread_place::at(self.stacks, thread);
        let comma = if at.is_empty() || self.graph.edge(index).is_none() {
            ""
        } else {
            ","
        };
        format!(
            "{} {}{comma}{at}",
            Label::of(thread),
            self.predicate(index, 1)
        )
    }

    /// What `count` threads do that are like `first`.
    fn predicate(self, first: usize, count: usize) -> String {
        let graph = self.graph;
        let is = agree(count, "is", "are");
        let doing = match graph
            .edge(first)
            .map(|edge| (edge, &graph.resources[edge.resource]))
        {
            None if graph.has_ended(first) => format!("{} ended", agree(count, "has", "have")),
            None if graph.is_suspended(first) => format!("{is} suspended"),
            None => format!("{is} {}", thread_place::state(graph.thread(first))),
            Some((_, resource)) if resource.kind == ResourceKind::Carriers => {
                format!(
                    "{is} ready to run, and {} no carrier",
                    agree(count, "has", "have")
                )
            }
            Some((edge, resource)) => {
                let role = match resource.kind {
                    ResourceKind::ReadWriteLock if edge.shared => " as a reader",
                    ResourceKind::ReadWriteLock => " as a writer",
                    _ => "",
                };
                let limit = match graph.long_wait(first) {
                    Some(length) => {
                        format!(", with a time limit of {},", phrases::at_least(length))
                    }
                    None if edge.timed => ", with a time limit,".into(),
                    None => String::new(),
                };
                let mut what = phrases::with_standing(graph, resource);
                if let Some(writer) = resource
                    .front
                    .filter(|_| edge.shared && resource.read_locked && !resource.front_woken)
                {
                    what += &format!("; {} is queued ahead", phrases::ids(graph, &[writer]));
                }
                format!("{}{role}{limit} for {what}", agree(count, "waits", "wait"))
            }
        };
        match graph.carriers_needed(first) {
            Some(_) => format!("{doing}, and will then need a carrier"),
            None => doing,
        }
    }
}
