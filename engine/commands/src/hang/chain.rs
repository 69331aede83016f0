//! The threads of a hang, line by line: what each waits for, where, and what pins it.

use std::io::{self, Write};

use jweft_model::text::{Count, Label, Quoted, Safe};
use jweft_model::{FrameId, PinReason, Stacks, State, frames};
use jweft_snapshot::{Action, Context, ResourceKind, Wait, WaitGraph};
use rustc_hash::FxHashMap;

use super::phrases::{self, agree};
use crate::{resource_names, thread_place};

/// Links of one chain, and carriers of one link, that are shown before the rest are counted.
pub const USUAL_LINKS: usize = 8;
/// The frames that are shown beneath the place of a task.
const CALLERS: usize = 3;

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
    /// The requests of the threads that are named, if they were asked for.
    pub context: Option<&'a FxHashMap<usize, Context>>,
    /// [`USUAL_LINKS`], or more if the user asked for all.
    pub most_links: usize,
    /// Whether the threads are an executor's busy workers. One that waits for work then does so inside its task.
    pub are_in_tasks: bool,
}

impl<'a> ChainText<'a> {
    pub fn context_of(self, thread: usize) -> Option<&'a Context> {
        self.context?.get(&thread)
    }

    pub fn links(self, threads: &[usize]) -> Vec<Link> {
        let line = |frame| thread_place::line(self.stacks, frame);
        let (mut links, mut known) = (Vec::new(), FxHashMap::default());
        for &index in threads {
            let (thread, edge) = (self.graph.thread(index), self.graph.edge(index));
            let place = thread_place::place(self.stacks, thread);
            let pinned_at =
                frames::pinning_frame(thread, self.stacks, false).map(|(_, frame)| frame);
            // The futures of one executor's tasks read alike.
            let behind = self
                .graph
                .awaited(index)
                .filter(|it| it.holders.is_empty())
                .and_then(|it| it.behind);
            let likeness = (
                edge.map(|edge| (behind.unwrap_or(edge.resource), edge.timed, edge.shared)),
                thread.state.filter(|_| edge.is_none()),
                place.map(line),
                pinned_at.map(line),
                thread.carrier().is_some(),
                self.graph.long_wait(index).map(phrases::time_limit),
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
                self.predicate_of_all(&link.threads)
            )?;
            for frame in link.place.into_iter().chain(self.callers(link)) {
                writeln!(out, "      at {}", frames::Text(self.stacks, frame))?;
            }
            let running = link
                .threads
                .iter()
                .filter_map(|it| self.graph.running_tasks.get(it));
            if let tasks @ [_, ..] = &Vec::from_iter(running.flatten().copied())[..] {
                writeln!(out, "      in {}", phrases::list(self.graph, tasks))?;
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
            self.write_contexts(out, &link.threads)?;
        }
        if links.len() > self.most_links {
            let more = Count((links.len() - self.most_links) as u64);
            writeln!(out, "  The chain has {more} more links; --all shows them.")?;
        }
        Ok(())
    }

    /// For a task, the application's next few frames beneath its place. No thread dump would show them.
    fn callers(self, link: &Link) -> Vec<FrameId> {
        let first = self.graph.thread(link.threads[0]);
        let is_alike =
            |&it: &usize| self.graph.is_task(it) && self.graph.thread(it).stack == first.stack;
        let stack = first.stack.filter(|_| link.threads.iter().all(is_alike));
        let beneath = frames::shown_of(self.stacks, stack, false)
            .skip_while(|&it| Some(it) != link.place)
            .skip(1);
        beneath
            .filter(|&it| !frames::is_library(&self.stacks.method_of(it).class))
            .take(CALLERS)
            .collect()
    }

    /// Writes what threads with one stack do, whether or not they wait for the same thing.
    pub fn write_alike(self, out: &mut impl Write, threads: &[usize]) -> io::Result<()> {
        let who = match threads.len() {
            1 => phrases::list(self.graph, threads),
            _ => format!(
                "{}, such as {},",
                phrases::crowd(self.graph, threads, ""),
                phrases::list(self.graph, &threads[..1])
            ),
        };
        writeln!(out, "  {who} {}", self.predicate_of_all(threads))?;
        if let Some(frame) = thread_place::place(self.stacks, self.graph.thread(threads[0])) {
            writeln!(out, "      at {}", frames::Text(self.stacks, frame))?;
        }
        self.write_contexts(out, &threads[..1])
    }

    /// Writes how many threads a cause holds up, and where the first of them is.
    pub fn write_crowd(self, out: &mut impl Write, behind: &[usize]) -> io::Result<()> {
        let Some(&first) = behind.first() else {
            return Ok(());
        };
        writeln!(
            out,
            "  Stuck behind it: {}, {}{}{}",
            phrases::crowd(self.graph, behind, ""),
            agree(behind.len(), "", "such as "),
            phrases::list(self.graph, &[first]),
            thread_place::at(self.stacks, self.graph.thread(first))
        )?;
        self.write_contexts(out, &[first])
    }

    fn write_contexts(self, out: &mut impl Write, threads: &[usize]) -> io::Result<()> {
        let contexts = threads
            .iter()
            .filter_map(|&it| Some((it, self.context_of(it).filter(|it| !it.is_empty())?)));
        for (thread, context) in contexts.take(self.most_links) {
            let texts = context
                .iter()
                .map(|(name, text)| format!("{}={}", Safe(name), Quoted(text)));
            writeln!(
                out,
                "      {} serves {}",
                phrases::ids(self.graph, &[thread]),
                Vec::from_iter(texts).join(", ")
            )?;
        }
        Ok(())
    }

    /// Writes what a pool has lent: each holder's statement, and what no thread holds.
    pub fn write_loans(self, out: &mut impl Write, pool: usize, indent: usize) -> io::Result<()> {
        let facts = self.graph.resources[pool].facts();
        let statements = facts
            .loans
            .iter()
            .filter_map(|loan| Some((loan.thread, loan.sql.as_ref()?)));
        for (thread, sql) in statements.take(self.most_links) {
            writeln!(
                out,
                "{:indent$}{} runs {}",
                "",
                phrases::ids(self.graph, &[thread]),
                Quoted(sql)
            )?;
        }
        match facts.unheld {
            Some(count @ 1..) => writeln!(
                out,
                "{:indent$}{} in use that no thread holds: leaked, or kept for a callback.",
                "",
                agree(count, "1 is", &format!("{} are", Count(count as u64)))
            ),
            _ => Ok(()),
        }
    }

    /// [`ChainText::predicate`] for threads that may each wait for a thing of their own.
    pub fn predicate_of_all(self, threads: &[usize]) -> String {
        let resource = |thread: usize| self.graph.edge(thread).map(|edge| edge.resource);
        let predicate = self.predicate(threads[0], threads.len());
        if threads
            .iter()
            .all(|&it| resource(it) == resource(threads[0]))
        {
            predicate
        } else {
            format!("{predicate}, or for others like it")
        }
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
    pub fn predicate(self, first: usize, count: usize) -> String {
        let graph = self.graph;
        let is = agree(count, "is", "are");
        let doing = match graph
            .edge(first)
            .map(|edge| (edge, &graph.resources[edge.resource]))
        {
            None if graph.has_ended(first) => format!("{} ended", agree(count, "has", "have")),
            None if graph.is_suspended(first) => format!("{is} suspended"),
            None if graph.is_idle(first) && self.are_in_tasks => {
                format!(
                    "{} for more work",
                    agree(count, "waits inside its task", "wait inside their tasks")
                )
            }
            None if graph.is_idle(first) => format!("{is} idle"),
            None if graph.waits[first] != Wait::None
                && graph
                    .thread(first)
                    .stack
                    .is_some_and(|it| graph.pollers.contains(&it)) =>
            {
                format!("{} in a loop, polling", agree(count, "sleeps", "sleep"))
            }
            None if graph.waits[first] == Wait::Outside => agree(count, "sleeps", "sleep").into(),
            None if graph.waits[first] == Wait::Unknown
                && graph.thread(first).state == Some(State::Runnable) =>
            {
                format!("{is} blocked in native code")
            }
            None if graph.waits[first] == Wait::Unknown && graph.is_task(first) => match graph
                .thread(first)
                .state
            {
                Some(State::New) => format!("{} yet to be started", agree(count, "has", "have")),
                _ => format!(
                    "{is} suspended until something resumes {}",
                    agree(count, "it", "them")
                ),
            },
            None if graph.waits[first] == Wait::None && graph.is_task(first) => {
                format!("{is} about to run")
            }
            None if graph.waits[first] == Wait::Unknown && !graph.shows_only_locks => {
                format!("{is} parked, on no object")
            }
            None => format!("{is} {}", thread_place::state(graph.thread(first))),
            Some((_, resource))
                if resource.kind.is_outside() && resource.facts().action == Some(Action::Write) =>
            {
                resource_names::doing(&resource.awaited(), count)
            }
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
                        format!(", with a time limit of {},", phrases::time_limit(length))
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
            Some(executor) if graph.is_task(first) => {
                format!(
                    "{doing}, and will then need {}",
                    phrases::resource(graph, &graph.resources[executor])
                )
            }
            Some(_) => format!("{doing}, and will then need a carrier"),
            None => doing,
        }
    }
}
