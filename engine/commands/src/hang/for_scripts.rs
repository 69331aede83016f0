//! The verdict for the Python API, which has a session and no command line.

use std::rc::Rc;
use std::time::SystemTime;

use jweft_analysis::{Criteria, Filter, diagnose};
use jweft_model::{Object, Stacks};
use jweft_session::{Request, Session, StacksWanted};
use jweft_snapshot::{Columns, Snapshot, Tasks, WaitGraph};

use super::bottleneck_text::BottleneckText;
use super::chain::{ChainText, USUAL_LINKS};
use super::finding_text::FindingText;
use super::records;
use super::snapshot::take_graph;
use super::verdict_text::heap_text;
use crate::failure::Result;
use crate::jheap::Account;

/// Who waits for what in a JVM.
pub struct Verdict {
    /// Every wait.
    pub graph: WaitGraph,
    stacks: Rc<Stacks>,
}

/// A finding or a bottleneck.
pub struct Cause {
    /// As in its record.
    pub kind: &'static str,
    /// Never so for a bottleneck.
    pub proven: bool,
    /// In words.
    pub explanation: String,
    /// The graph's threads and tasks that are to blame.
    pub threads: Vec<usize>,
    /// Those that are held up.
    pub behind: Vec<usize>,
}

/// Its gaps stay among the session's warnings.
fn snapshot(session: &Session, criteria: &Criteria, columns: Columns) -> Result<Snapshot> {
    let request = Request {
        filter: &Filter::new(criteria)?,
        stacks: StacksWanted::All,
        columns: Columns {
            tasks: true,
            ..columns
        },
    };
    let snapshot = session.snapshot(&request, SystemTime::now())?;
    session.warnings().absorb(&snapshot.warnings);
    Ok(snapshot)
}

/// What `vthreads --async` lists.
pub fn read_tasks(session: &Session) -> Result<Tasks> {
    let criteria = Criteria {
        tasks: true,
        ..Criteria::default()
    };
    let columns = Columns {
        sampled: true,
        ..Columns::default()
    };
    Ok(snapshot(session, &criteria, columns)?.tasks)
}

impl Verdict {
    /// Its gaps stay among the session's warnings.
    pub fn read(session: &Session) -> Result<Self> {
        let columns = Columns {
            waits: true,
            crash: true,
            ..Columns::default()
        };
        let (mut graph, snapshot) = take_graph(snapshot(session, &Criteria::default(), columns)?)?;
        match graph.full_heap.map(|_| Account::read(session)) {
            Some(Ok(account)) => account.correct(&mut graph),
            Some(Err(error)) if error.is_cancelled() => return Err(error.into()),
            // The verdict stands without it.
            _ => {}
        }
        Ok(Self {
            graph,
            stacks: snapshot.stacks,
        })
    }

    fn chain(&self) -> ChainText<'_> {
        ChainText {
            graph: &self.graph,
            stacks: &self.stacks,
            context: None,
            are_in_tasks: false,
            most_links: USUAL_LINKS,
        }
    }

    /// The hangs.
    pub fn findings(&self) -> Vec<Cause> {
        let (chain, all) = (self.chain(), diagnose(&self.graph).findings.into_iter());
        Vec::from_iter(all.map(|finding| {
            Cause {
                explanation: FindingText {
                    chain,
                    finding: &finding,
                }
                .explanation(),
                kind: finding.kind.name(),
                proven: finding.proven,
                threads: finding.threads,
                behind: finding.behind,
            }
        }))
    }

    /// Where threads wait behind others that may yet move.
    pub fn bottlenecks(&self) -> Vec<Cause> {
        let (chain, all) = (self.chain(), diagnose(&self.graph).bottlenecks.into_iter());
        let heap = self.graph.full_heap.map(|heap| Cause {
            kind: "heap",
            proven: false,
            explanation: heap_text(heap),
            threads: Vec::new(),
            behind: Vec::new(),
        });
        Vec::from_iter(heap.into_iter().chain(all.map(|bottleneck| {
            Cause {
                explanation: BottleneckText {
                    chain,
                    bottleneck: &bottleneck,
                }
                .explanation(),
                kind: self.graph.resources[bottleneck.resource].kind.name(),
                proven: false,
                threads: bottleneck.threads,
                behind: bottleneck.behind,
            }
        })))
    }

    /// The addresses of the tasks among some of the graph's threads, and of those that the others run.
    pub fn tasks(&self, threads: &[usize]) -> impl Iterator<Item = Object> {
        records::tasks(&self.graph, threads)
            .into_iter()
            .map(|it| it.0)
    }

    /// The Java ids of some of the graph's threads, as far as they are known.
    pub fn ids(&self, threads: &[usize]) -> Vec<i64> {
        records::ids(&self.graph, threads)
            .into_iter()
            .flatten()
            .collect()
    }
}
