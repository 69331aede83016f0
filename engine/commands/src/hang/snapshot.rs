//! The snapshot that `why` and `locks` are answered from.

use std::rc::Rc;

use jweft_analysis::Filter;
use jweft_model::Stacks;
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Fact, WaitGraph};

use crate::context::Context;
use crate::failure::{Failure, Result};

/// The graph always holds every thread, since a chain may pass through any. Filters choose what is shown of it.
pub fn read_graph(filter: &Filter, cx: &mut Context) -> Result<(WaitGraph, Rc<Stacks>)> {
    let request = Request {
        filter,
        stacks: StacksWanted::All,
        columns: Columns {
            waits: true,
            ..Columns::default()
        },
    };
    let snapshot = cx.snapshot(&request, &[Fact::Locks])?;
    let missing = || Failure::NoAnswer("the waits could not be read".into());
    Ok((snapshot.waits.ok_or_else(missing)?, snapshot.stacks))
}
