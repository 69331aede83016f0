//! What each of the page's rows waits for, in `why`'s words.

use std::time::Duration;

use jweft_formats::html::{Packed, TextColumn};
use jweft_snapshot::{Edge, Snapshot, Wait};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::executors::Executors;
use super::{PageVerdict, chain_text};
use crate::failure::Result;
use crate::hang::chain::ChainText;
use crate::hang::phrases;
use crate::page::Numbering;
use crate::thread_place;

/// The compressed bytes that a page has for the texts. Later waits are told by their kind alone.
const TEXT_BYTES: usize = 500_000;

/// A wait's text, the listed resource that it is on, and the listed executor behind that.
type Entry = (String, Option<usize>, Option<usize>);

/// Gathers the waits, a row at a time.
pub struct PageWaits<'a> {
    chain: Option<ChainText<'a>>,
    listed: &'a Numbering<usize>,
    executors: &'a Executors,
    entries: Numbering<Entry>,
    texts: TextColumn,
    /// The entry of each wait on a resource, with all else that its text depends on.
    known: FxHashMap<(Edge, Option<usize>, Option<Duration>), usize>,
    of_row: Vec<i64>,
    left_out: usize,
}

#[derive(Serialize)]
pub struct WaitColumns {
    /// For each row, an index into the next three.
    wait: Packed,
    wait_text: Packed,
    wait_on: Packed,
    wait_behind: Packed,
    /// The rows whose wait is told by its kind alone.
    waits_left_out: usize,
}

impl<'a> PageWaits<'a> {
    pub fn new(snapshot: &'a Snapshot, verdict: &'a PageVerdict) -> Self {
        Self {
            chain: snapshot
                .waits
                .as_ref()
                .map(|graph| chain_text(graph, snapshot)),
            listed: &verdict.targets.resources,
            executors: &verdict.executors,
            entries: Numbering::default(),
            texts: TextColumn::new(TEXT_BYTES),
            known: FxHashMap::default(),
            of_row: Vec::new(),
            left_out: 0,
        }
    }

    /// Adds the next row, which has this index in the graph, if it is there.
    pub fn push(&mut self, index: Option<usize>) -> Result<()> {
        let number = match self.chain.zip(index) {
            None => self.number((String::new(), None, None))?,
            Some((chain, thread)) => match chain.graph.edge(thread) {
                Some(edge) => self.on_resource(chain, thread, edge)?,
                None => self.number((self.without_resource(chain, thread), None, None))?,
            },
        };
        self.of_row.push(number as i64);
        Ok(())
    }

    fn on_resource(&mut self, chain: ChainText, thread: usize, edge: Edge) -> Result<usize> {
        let (graph, resource) = (chain.graph, &chain.graph.resources[edge.resource]);
        let key = (edge, graph.carriers_needed(thread), graph.long_wait(thread));
        if let Some(&number) = self.known.get(&key) {
            return Ok(number);
        }
        let on = self.listed.get(&edge.resource);
        let behind = self
            .executors
            .behind(graph, edge.resource)
            .and_then(|it| self.listed.get(&it));
        if on.is_none() && self.texts.is_full() {
            self.left_out += 1;
            let text = format!("waits for something of the kind {}", resource.kind.name());
            return self.number((text, on, behind));
        }
        let number = self.number((chain.predicate(thread, 1), on, behind))?;
        self.known.insert(key, number);
        Ok(number)
    }

    fn without_resource(&self, chain: ChainText, thread: usize) -> String {
        let (graph, text) = (chain.graph, chain.predicate(thread, 1));
        match graph.waits[thread] {
            Wait::Idle(Some(index)) if !self.texts.is_full() => {
                let resource = phrases::resource(graph, &graph.resources[index as usize]);
                format!("{text}, and waits for {resource}")
            }
            // The page shows the state anyway.
            _ if text.strip_prefix("is ") == Some(thread_place::state(graph.thread(thread))) => {
                String::new()
            }
            _ => text,
        }
    }

    fn number(&mut self, entry: Entry) -> Result<usize> {
        let known = self.entries.values.len();
        let number = self.entries.number(entry);
        if number == known {
            self.texts.push(&self.entries.values[number].0)?;
        }
        Ok(number)
    }

    pub fn pack(self) -> Result<WaitColumns> {
        let resources = |of: fn(&Entry) -> Option<usize>| {
            Packed::numbers(
                self.entries
                    .values
                    .iter()
                    .map(|it| of(it).map_or(-1, |it| it as i64)),
            )
        };
        Ok(WaitColumns {
            wait: Packed::numbers(self.of_row)?,
            wait_on: resources(|it| it.1)?,
            wait_behind: resources(|it| it.2)?,
            wait_text: self.texts.pack()?,
            waits_left_out: self.left_out,
        })
    }
}
