//! The verdict for the Python API, which has a session and no command line.

use std::rc::Rc;
use std::time::SystemTime;

use jweft_analysis::{Criteria, Filter, Finding, diagnose};
use jweft_model::Stacks;
use jweft_session::{Request, Session, StacksWanted};
use jweft_snapshot::{Columns, WaitGraph};

use super::chain::{ChainText, USUAL_LINKS};
use super::finding_text::FindingText;
use super::records;
use crate::failure::{Failure, Result};

/// Who waits for what in a JVM.
pub struct Verdict {
    /// Every wait.
    pub graph: WaitGraph,
    stacks: Rc<Stacks>,
}

impl Verdict {
    /// Its gaps stay among the session's warnings.
    pub fn read(session: &Session) -> Result<Self> {
        let request = Request {
            filter: &Filter::new(&Criteria::default())?,
            stacks: StacksWanted::All,
            columns: Columns {
                waits: true,
                tasks: true,
                crash: true,
                ..Columns::default()
            },
        };
        let snapshot = session.snapshot(&request, SystemTime::now())?;
        session.warnings().absorb(&snapshot.warnings);
        let graph = (snapshot.waits)
            .ok_or_else(|| Failure::NoAnswer("the waits could not be read".into()))?;
        Ok(Self {
            graph,
            stacks: snapshot.stacks,
        })
    }

    /// Each finding with its explanation.
    pub fn findings(&self) -> Vec<(Finding, String)> {
        let chain = ChainText {
            graph: &self.graph,
            stacks: &self.stacks,
            context: None,
            are_in_tasks: false,
            most_links: USUAL_LINKS,
        };
        let explained = |finding: Finding| {
            let text = FindingText {
                chain,
                finding: &finding,
            }
            .explanation();
            (finding, text)
        };
        diagnose(&self.graph)
            .findings
            .into_iter()
            .map(explained)
            .collect()
    }

    /// The Java ids of some of the graph's threads, as far as they are known.
    pub fn ids(&self, threads: &[usize]) -> Vec<i64> {
        records::ids(&self.graph, threads)
            .into_iter()
            .flatten()
            .collect()
    }
}
