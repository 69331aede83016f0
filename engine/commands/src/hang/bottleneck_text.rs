//! A bottleneck in plain words: who waits for what, and what its holders are doing.

use std::io::{self, Write};

use jweft_analysis::Bottleneck;
use jweft_model::text::Count;
use jweft_snapshot::{Action, Key, ResourceKind};

use super::chain::ChainText;
use super::cures;
use super::phrases::{self, agree};
use crate::palette::{Palette, Style};

/// Words one bottleneck.
pub struct BottleneckText<'a> {
    pub chain: ChainText<'a>,
    pub bottleneck: &'a Bottleneck,
}

impl BottleneckText<'_> {
    /// The writer for the threads at its root.
    fn root_chain(&self) -> ChainText<'_> {
        let head = &self.chain.graph.resources[self.bottleneck.head];
        ChainText {
            are_in_tasks: head.kind == ResourceKind::Executor,
            ..self.chain
        }
    }

    /// The largest group of the threads at its root that do one thing.
    fn most_alike(&self) -> Option<Vec<usize>> {
        let graph = self.chain.graph;
        let mut threads = self.bottleneck.threads.clone();
        let doing = |&thread: &usize| match graph.awaited(thread) {
            Some(it) if it.waiters.len() > 1 => (
                graph.edge(thread).map(|it| it.resource),
                Some(it.kind.name()),
                None,
            ),
            Some(it) => (None, Some(it.kind.name()), None),
            None => (None, None, graph.thread(thread).state),
        };
        threads.sort_by_key(doing);
        threads
            .chunk_by(|a, b| doing(a) == doing(b))
            .rev()
            .max_by_key(|alike| alike.len())
            .map(Vec::from)
    }

    pub fn explanation(&self) -> String {
        let (graph, bottleneck) = (self.chain.graph, self.bottleneck);
        let (resource, threads) = (&graph.resources[bottleneck.resource], &bottleneck.threads);
        let (guilty, crowd) = (
            phrases::list(graph, threads),
            phrases::crowd(graph, &bottleneck.behind, ""),
        );
        let wait = agree(bottleneck.behind.len(), "waits", "wait");
        let mut name = phrases::with_figures(graph, resource);
        let start = match resource.kind {
            kind if kind.is_outside() => {
                return format!(
                    "{} {}.",
                    phrases::crowd(graph, threads, ""),
                    self.chain.predicate(threads[0], threads.len())
                );
            }
            ResourceKind::Exit if resource.key == Key::Unnamed => {
                return format!(
                    "`main` has ended, and {guilty}, idle and no daemon, {} the JVM alive.",
                    agree(threads.len(), "keeps", "keep")
                );
            }
            ResourceKind::Safepoint if !threads.is_empty() => {
                return format!(
                    "{name} waits for {guilty} to reach a safepoint, and {crowd} {wait} for that."
                );
            }
            ResourceKind::CriticalRegion => {
                return format!(
                    "{crowd} {wait} for a collection, which {guilty} {} off from inside a JNI critical region.",
                    agree(threads.len(), "holds", "hold")
                );
            }
            ResourceKind::Carriers => {
                return format!(
                    "{guilty} {} every carrier busy, and {crowd} {wait} for one.",
                    agree(threads.len(), "keeps", "keep")
                );
            }
            ResourceKind::Exit => format!("the JVM is exiting, and waits for {name}"),
            ResourceKind::Executor if bottleneck.behind.is_empty() => {
                format!("tasks wait for {name}")
            }
            _ => {
                if bottleneck.alike > 1 && !resource.kind.is_lock() {
                    name += &format!(
                        ", or for {} more like it",
                        Count(bottleneck.alike as u64 - 1)
                    );
                }
                // In a longer chain, most wait behind those that wait for this.
                let own = rustc_hash::FxHashSet::from_iter(threads);
                let direct = resource
                    .waiters
                    .iter()
                    .filter(|it| !own.contains(it))
                    .count();
                match direct {
                    1.. if direct < bottleneck.behind.len()
                        && bottleneck.alike == 1
                        && resource.kind != ResourceKind::Executor =>
                    {
                        format!(
                            "{crowd} are held up, {} of them by {name}",
                            Count(direct as u64)
                        )
                    }
                    _ if bottleneck.behind.is_empty() => {
                        format!("only its own holders wait for {name}")
                    }
                    _ => format!("{crowd} {wait} for {name}"),
                }
            }
        };
        let exits = |thread: &usize| {
            graph
                .awaited(*thread)
                .is_some_and(|it| it.kind == ResourceKind::Exit)
        };
        let start = match resource.kind != ResourceKind::Exit && bottleneck.behind.iter().any(exits)
        {
            true => format!("the JVM is exiting, and {start}"),
            false => start,
        };
        let Some(alike) = self.most_alike() else {
            if let Some(executor) = graph.resources[bottleneck.head].behind {
                let executor = phrases::resource(graph, &graph.resources[executor]);
                return format!("{start}; a task that {executor} has yet to start would free it.");
            }
            let unheld = resource
                .facts()
                .unheld
                .is_some_and(|it| it > 0 && Some(it) == resource.facts().in_use);
            return format!(
                "{start}{}.",
                if unheld { "; no thread holds any" } else { "" }
            );
        };
        let noun = match resource.kind {
            ResourceKind::Executor => "worker",
            ResourceKind::Queue if resource.facts().action == Some(Action::Put) => "consumer",
            ResourceKind::Queue => "producer",
            kind if kind.is_lock() || kind == ResourceKind::Pool => "holder",
            _ => "",
        };
        let who = match (alike.len(), threads.len()) {
            _ if bottleneck.head != bottleneck.resource => {
                format!("the chain ends at {}, which", phrases::brief(graph, &alike))
            }
            (_, 1) if !noun.is_empty() => format!("its {noun} {guilty}"),
            _ if noun.is_empty() => phrases::brief(graph, &alike),
            (some, all) if some == all => format!("its {noun}s"),
            (some, _) => format!("{} of its {noun}s", Count(some as u64)),
        };
        let asks_again = graph
            .edge(alike[0])
            .is_some_and(|edge| edge.resource == bottleneck.resource);
        let doing = if asks_again {
            format!("{} for it again", agree(alike.len(), "waits", "wait"))
        } else {
            self.root_chain().predicate_of_all(&alike)
        };
        format!("{start}; {who} {doing}.")
    }

    pub fn write(&self, out: &mut impl Write, palette: Palette) -> io::Result<()> {
        let (chain, bottleneck) = (self.root_chain(), self.bottleneck);
        writeln!(
            out,
            "{} {}",
            palette.paint(Style::Notice, "Held up:"),
            self.explanation()
        )?;
        if bottleneck.head != bottleneck.resource {
            writeln!(
                out,
                "  Last in the chain: {}",
                phrases::with_standing(chain.graph, &chain.graph.resources[bottleneck.head])
            )?;
        }
        if bottleneck.alike > 1 && !bottleneck.threads.is_empty() {
            chain.write_alike(out, &bottleneck.threads)?;
        } else {
            chain.write(out, &bottleneck.threads)?;
        }
        chain.write_loans(out, bottleneck.head, 2)?;
        if bottleneck.head != bottleneck.resource {
            chain.write_loans(out, bottleneck.resource, 2)?;
        }
        chain.write_crowd(out, &bottleneck.behind)?;
        writeln!(
            out,
            "  {} {}",
            palette.paint(Style::Heading, "Usual cure:"),
            cures::of_bottleneck(chain.graph, bottleneck)
        )
    }
}
