//! The verdict as the page shows it: the paragraphs of `why`, with links to the threads and resources that they name.

mod drawing;
mod executors;
mod links;
mod resources;
mod transcript;
mod waits;

use jweft_analysis::{Diagnosis, diagnose};
use jweft_snapshot::{Snapshot, WaitGraph};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use self::drawing::Drawing;
use self::executors::Executors;
use self::links::{Cast, Span, Targets};
use self::resources::PageResource;
use self::transcript::Transcript;
pub use self::waits::{PageWaits, WaitColumns};
use super::chain::ChainText;
use super::phrases;
use super::verdict_text::{Part, Verdict, is_about};
use super::why::note_unsought_tasks;
use crate::context::Context;
use crate::crash;
use crate::failure::Result;
use crate::jheap::Account;
use crate::limit::Limit;
use crate::page::for_readers;

/// Findings, bottlenecks and so on, of each kind.
const MOST_CARDS: usize = 100;
/// Links of one chain. More can't be taken in at a glance.
const MOST_LINKS: usize = 24;

const NO_LOCKS: &str =
    "This thread dump has no locks, so it can't show a hang. The stacks are all that it tells.";

/// A card's number, and the part that a thread has in it.
pub type Role = (usize, &'static str);

/// The verdict, which is of all threads, whatever the filters.
#[derive(Default, Serialize)]
pub struct PageVerdict {
    /// As in the `verdict` record, if the source allows one.
    outcome: Option<&'static str>,
    shows_only_locks: bool,
    cards: Vec<Card>,
    /// The findings and bottlenecks that have no card.
    causes_left_out: usize,
    resources: Vec<PageResource>,
    resources_left_out: usize,
    /// What `why` would print.
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    targets: Targets,
    #[serde(skip)]
    executors: Executors,
    #[serde(skip)]
    roles: FxHashMap<usize, Vec<Role>>,
}

/// One paragraph.
#[derive(Serialize)]
struct Card {
    kind: &'static str,
    lines: Vec<Vec<Span>>,
    /// Each part that some have in it, and how many they are, as in `40 tasks`.
    roles: Vec<(&'static str, String)>,
    drawing: Option<Drawing>,
}

impl PageVerdict {
    pub fn new(snapshot: &Snapshot, heap: Option<Account>, cx: &mut Context) -> Result<Self> {
        let mut page = Self::default();
        let Some(graph) = &snapshot.waits else {
            page.text = format!("No verdict: {NO_LOCKS}\n");
            return Ok(page);
        };
        note_unsought_tasks(graph, cx);
        let (diagnosis, is_partial) = (diagnose(graph), cx.warnings.has_gaps());
        let verdict = Verdict {
            chain: chain_text(graph, snapshot),
            diagnosis: &diagnosis,
            outcome: diagnosis.outcome(is_partial),
            unexplained: diagnosis.unexplained.iter().map(Vec::len).sum(),
            is_partial,
        };
        (page.outcome, page.shows_only_locks) =
            (Some(verdict.outcome.name()), graph.shows_only_locks);

        let causes = [diagnosis.findings.len(), diagnosis.bottlenecks.len()];
        page.causes_left_out = causes.iter().map(|it| it.saturating_sub(MOST_CARDS)).sum();
        page.executors = Executors::new(graph);

        if let Some(crash) = &snapshot.crash {
            let text = Transcript::of(|out| crash::print(crash, &snapshot.stacks, out))?;
            let object = crash.thread.as_ref().and_then(|it| it.object);
            let thread =
                (snapshot.threads.iter()).position(|it| object.is_some() && it.object == object);
            let mut cast = Cast::new("crash");
            // The thread that allocated last need not have used up the memory.
            let role = if crash.is_out_of_memory() {
                "last to allocate"
            } else {
                "crashed"
            };
            cast.roles.push((role, Vec::from_iter(thread)));
            // The text ends in a command, which is of no use to the page's readers.
            let text = text.rsplit_once("  cstack ").map_or(&*text, |it| it.0);
            page.add(text, cast, verdict.chain);
        }
        let (transcript, mut paragraphs) = (Transcript::default(), Vec::new());
        let mut out = transcript.output();
        verdict.write_parts(&Limit::of(MOST_CARDS), &mut out, |part, out| {
            paragraphs.push((transcript.length(out)?, cast_of(part, &diagnosis, graph)));
            Ok(())
        })?;
        out.finish()?;
        let text = transcript.into_text();
        let ends = Vec::from_iter(paragraphs.iter().skip(1).map(|it| it.0).chain([text.len()]));
        for ((start, cast), end) in paragraphs.into_iter().zip(ends) {
            page.add(&text[start..end], cast, verdict.chain);
        }
        if let Some(account) = heap {
            let text = Transcript::of(|out| account.print(out))?;
            page.add(&text, Cast::new("heap"), verdict.chain);
        }
        (page.resources, page.resources_left_out) =
            resources::list(graph, &page.executors, &mut page.targets);
        Ok(page)
    }

    fn add(&mut self, text: &str, cast: Cast, chain: ChainText) {
        let (text, number) = (for_readers(text.trim_matches('\n')), self.cards.len());
        if text.is_empty() {
            return;
        }
        self.text += &format!("{}{text}\n", if number == 0 { "" } else { "\n" });
        let names = cast.names(chain.graph);
        let lines = text.lines().map(|line| names.link(line, &mut self.targets));
        let roles = cast.roles.iter().filter(|it| !it.1.is_empty());
        self.cards.push(Card {
            kind: cast.kind,
            lines: lines.collect(),
            roles: roles
                .map(|(role, threads)| (*role, phrases::crowd(chain.graph, threads, "")))
                .collect(),
            drawing: Drawing::new(chain, &self.executors, &cast, number, &mut self.targets),
        });
        for (role, threads) in &cast.roles {
            for &thread in threads {
                self.roles.entry(thread).or_default().push((number, role));
            }
        }
    }

    /// The threads that it links to, which take the page's first rows in this order.
    pub fn named(&self) -> &[usize] {
        &self.targets.threads.values
    }

    /// A thread's place among [`PageVerdict::named`].
    pub fn row_of(&self, thread: usize) -> Option<usize> {
        self.targets.threads.get(&thread)
    }

    pub fn roles_of(&self, thread: usize) -> &[Role] {
        self.roles.get(&thread).map_or(&[], Vec::as_slice)
    }
}

fn chain_text<'a>(graph: &'a WaitGraph, snapshot: &'a Snapshot) -> ChainText<'a> {
    ChainText {
        graph,
        stacks: &snapshot.stacks,
        context: Some(&snapshot.context),
        are_in_tasks: false,
        most_links: MOST_LINKS,
    }
}

/// Whom a paragraph is about.
fn cast_of(part: Part, diagnosis: &Diagnosis, graph: &WaitGraph) -> Cast {
    match part {
        Part::Heading => Cast::new("heading"),
        Part::FullHeap => Cast::new("bottleneck"),
        Part::Finding(it) => {
            let kind = if it.proven { "proven" } else { "suspected" };
            Cast::of_chain(kind, &it.threads, &it.behind, it.resources.clone())
        }
        // Threads that wait for input, with nobody behind them, cause nothing.
        Part::Bottleneck(it)
            if it.behind.is_empty() && graph.resources[it.resource].kind.is_outside() =>
        {
            Cast {
                roles: vec![("held up", it.threads.clone())],
                resources: vec![it.resource],
                ..Cast::new("bottleneck")
            }
        }
        Part::Bottleneck(it) => Cast {
            leads_to: (it.resource != it.head).then_some((it.resource, it.head)),
            ..Cast::of_chain(
                "bottleneck",
                &it.threads,
                &it.behind,
                vec![it.resource, it.head],
            )
        },
        Part::Observation(observation) => {
            let told = diagnosis
                .bottlenecks
                .iter()
                .find(|it| is_about(observation, it));
            let own = FxHashSet::from_iter(&observation.threads);
            let behind = told
                .iter()
                .flat_map(|it| &it.behind)
                .filter(|it| !own.contains(it));
            let mut cast = Cast::of_chain(
                "observation",
                &observation.threads,
                &Vec::from_iter(behind.copied()),
                Vec::new(),
            );
            cast.roles[0].0 = "worth a look";
            cast
        }
        Part::Unexplained(groups) => Cast {
            roles: vec![(
                "not understood",
                groups.iter().copied().flatten().copied().collect(),
            )],
            mentioned: groups.iter().map(|it| it[0]).collect(),
            ..Cast::new("unexplained")
        },
        Part::Rest => Cast {
            mentioned: graph.keep_alive.clone(),
            ..Cast::new("rest")
        },
    }
}
