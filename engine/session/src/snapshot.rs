//! The one place where a JVM becomes a [`Snapshot`].

use std::rc::Rc;
use std::time::SystemTime;

use jweft_analysis::{Filter, Selection};
use jweft_model::{Result, Thread};
use jweft_snapshot::{Columns, Details, Snapshot, Source, SourceKind, Time};
use rustc_hash::FxHashSet;

use crate::awaited_column::{self, AwaitedReader};
use crate::request_context::ContextReader;
use crate::{Session, containers, tasks, thread_locks, timed_parks, waits};

/// The threads of a verdict whose context is read.
const MOST_CONTEXTS: usize = 10_000;

/// What a command needs of a JVM.
pub struct Request<'a> {
    /// The threads that it is about. The snapshot lists the others too.
    pub filter: &'a Filter,
    /// Whose stacks to walk.
    pub stacks: StacksWanted,
    /// The optional parts.
    pub columns: Columns,
}

type Threads = Rc<Vec<Thread>>;

/// Whose stacks a command needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StacksWanted {
    /// Those of the threads that pass the filters, or of the first so many of them.
    Selected(Option<usize>),
    /// Every thread's, since a chain of waits or of scopes may pass through any.
    All,
}

impl Session {
    /// Reads what `request` asks for. `time` is when the target was as it is, unless that says so itself.
    pub fn snapshot(&self, request: &Request, time: SystemTime) -> Result<Snapshot> {
        let Request {
            filter, columns, ..
        } = *request;
        let (vm, warnings) = (self.vm(), self.warnings());
        self.prepare(filter)?;
        let limit = match request.stacks {
            StacksWanted::Selected(limit) => limit,
            StacksWanted::All => None,
        };
        let (threads, first) = match request.stacks {
            StacksWanted::Selected(limit) if !columns.waits => {
                self.selected_threads(filter, limit)?
            }
            _ => (self.threads(filter.reach(), &|_| true)?, None),
        };
        let description = vm.description();
        let source = Source {
            kind: SourceKind::Jvm {
                name: description.name,
                collector: description.collector,
            },
            version: Some(description.version.clone()),
            release: description.release,
            pid: self.process().pid().map(i64::from),
            time: Some(Time::Exact(self.process().time().unwrap_or(time))),
        };
        let mut snapshot = Snapshot::new(source, vm.stacks().clone(), threads.clone());
        if columns.waits && columns.tasks {
            let reader = tasks::TaskReader::new(self, threads.clone())?;
            let found = reader.for_verdict(filter.lists_tasks(), columns.is_brief)?;
            snapshot.waits = Some(waits::read(
                self,
                &threads,
                Some((&reader, &found)),
                columns,
            )?);
            snapshot.tasks = reader.finish(found, columns.sampled)?;
        } else if columns.waits {
            snapshot.waits = Some(waits::read(self, &threads, None, columns)?);
        } else if columns.tasks {
            snapshot.tasks = tasks::list(self, filter, columns)?;
        }
        if columns.containers {
            snapshot.containers = Some(containers::read(self, &threads)?);
        }
        if columns.locks {
            thread_locks::read(self, filter, &mut snapshot)?;
        }
        if columns.awaited {
            // The order of a listing costs a sort, and is of no use when every thread is shown.
            let indexes = match (first, limit) {
                (Some(first), Some(_)) => first,
                (None, Some(_)) => {
                    Vec::from_iter(Selection::new(&threads, vm.stacks(), filter, limit).indexes())
                }
                (_, None) => Vec::new(),
            };
            let passes = |&index: &usize| {
                filter.in_scope(&threads[index]) && filter.matches(&threads[index], vm.stacks())
            };
            let all = (0..if limit.is_none() { threads.len() } else { 0 }).filter(passes);
            snapshot.awaited = awaited_column::read(
                self,
                &threads,
                indexes.into_iter().chain(all),
                columns.sampled,
            )?;
        }
        if columns.details || columns.context && (!columns.waits || columns.every_context) {
            let (selection, mut contexts) = (
                Selection::new(&threads, vm.stacks(), filter, limit),
                ContextReader::new(self),
            );
            self.each(&selection, "reading threads", |position, thread| {
                let index = selection.index(position);
                if columns.details {
                    snapshot.details.insert(index, self.details(thread)?);
                }
                if columns.context {
                    snapshot.context.insert(index, contexts.read(thread)?);
                }
                Result::Ok(())
            })?;
        }
        if let Some(graph) = snapshot.waits.as_ref().filter(|_| columns.context) {
            let mut contexts = ContextReader::new(self);
            for index in jweft_analysis::diagnose(graph)
                .named_threads()
                .filter(|&it| !graph.is_task(it))
                .take(MOST_CONTEXTS)
            {
                snapshot
                    .context
                    .insert(index, contexts.read(graph.thread(index))?);
            }
        }
        if columns.waited {
            snapshot.waited = timed_parks::waited(self, &threads, filter)?;
        }
        if columns.process {
            snapshot.process = Some(self.process_info()?);
        }
        if columns.crash {
            snapshot.crash = self.crash()?;
            (snapshot.waits.iter_mut())
                .for_each(|graph| graph.process_crashed = snapshot.crash.is_some());
        }
        if columns.stack_memory {
            snapshot.stack_memory =
                warnings.survive("the stack memory is missing", self.stack_memory())?;
        }
        snapshot.warnings = self.take_warnings();
        Ok(snapshot)
    }

    /// Gives a filter what only the JVM can tell it: which threads are about a request, and its own ids of OS threads.
    pub fn prepare(&self, filter: &Filter) -> Result<()> {
        filter.translate_tids(|tid| self.process().inner_tid(tid));
        if !filter.asks_about() {
            return Ok(());
        }
        let threads = self.threads(filter.reach(), &|thread| {
            filter.in_scope(thread) && filter.may_match(thread)
        })?;
        let (mut contexts, mut waits, mut ids) = (
            ContextReader::new(self),
            AwaitedReader::new(self)?,
            FxHashSet::default(),
        );
        let selection = Selection::new(&threads, self.vm().stacks(), filter, None);
        self.each(&selection, "reading contexts", |_, thread| {
            let awaited = self
                .warnings()
                .survive("a thread's peer is missing", waits.read(thread))?
                .flatten();
            let facts = awaited.iter().map(|it| it.facts());
            let with_peer = facts.filter(|it| it.peer.is_some());
            let peer = with_peer
                .flat_map(|it| it.peer.iter().chain(&it.name))
                .cloned();
            let texts = contexts
                .read(thread)?
                .into_iter()
                .map(|(name, text)| format!("{name}={text}"));
            if filter.is_about(&Vec::from_iter(texts.chain(peer))) {
                ids.extend(thread.id);
            }
            Result::Ok(())
        })?;
        filter.set_about(ids);
        Ok(())
    }

    /// Every thread, with a stack for the first `limit` that pass. No other is walked unless a filter needs it.
    /// If none does, the indexes of those first come too.
    pub(crate) fn selected_threads(
        &self,
        filter: &Filter,
        limit: Option<usize>,
    ) -> Result<(Threads, Option<Vec<usize>>)> {
        let traces_all = filter.traces_all(limit);
        let threads = self.threads(filter.reach(), &|thread| {
            filter.in_scope(thread)
                && (traces_all || thread.is_mounted())
                && filter.may_match(thread)
        })?;
        if traces_all {
            return Ok((threads, None));
        }
        let first =
            Vec::from_iter(Selection::new(&threads, self.vm().stacks(), filter, limit).indexes());
        // With no other reference to the listing, the stacks go into it without a copy.
        drop(threads);
        Ok((self.trace_listed(&first)?, Some(first)))
    }

    /// Visits each thread with its position, showing progress and stopping for Ctrl-C.
    pub fn each<E: From<jweft_model::Error>>(
        &self,
        selection: &Selection,
        what: &'static str,
        mut visit: impl FnMut(usize, &Thread) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let memory = self.process().memory();
        let check = || {
            memory
                .check_cancelled()
                .map_err(|fault| E::from(fault.into()))
        };
        for (position, thread) in selection.iter().enumerate() {
            if position % 64 == 0 {
                memory.progress(what, position as u64, selection.len() as u64);
                check()?;
            }
            visit(position, thread)?;
        }
        check()
    }

    fn details(&self, thread: &Thread) -> Result<Details> {
        let details = self.vm().details(thread);
        let details = self
            .warnings()
            .survive("details of a thread are missing", details)?;
        let mut details = details.unwrap_or_default();
        // The VM may have given it already, under its own name.
        if let Some(structure) = thread.structure.map(|address| address.to_string())
            && details.iter().all(|(_, value)| *value != structure)
        {
            details.insert(0, ("structure", structure));
        }
        Ok(details)
    }
}
