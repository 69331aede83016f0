//! The snapshot that `why` and `locks` are answered from.

use jweft_analysis::Filter;
use jweft_session::{Request, StacksWanted};
use jweft_snapshot::{Columns, Fact, Snapshot, WaitGraph};

use crate::context::Context;
use crate::failure::{Failure, Result};

/// The graph always holds every thread, since a chain may pass through any. Filters choose what is shown of it.
pub fn read_graph(
    filter: &Filter,
    columns: Columns,
    cx: &mut Context,
) -> Result<(WaitGraph, Snapshot)> {
    take_graph(read_waits(filter, columns, cx)?)
}

pub fn read_waits(filter: &Filter, columns: Columns, cx: &mut Context) -> Result<Snapshot> {
    let request = Request {
        filter,
        stacks: StacksWanted::All,
        columns: Columns {
            waits: true,
            values: true,
            ..columns
        },
    };
    let needs = [Fact::Locks, Fact::Context];
    cx.snapshot(&request, &needs[..1 + usize::from(columns.context)])
}

pub fn take_graph(mut snapshot: Snapshot) -> Result<(WaitGraph, Snapshot)> {
    let missing = || Failure::NoAnswer("the waits could not be read".into());
    Ok((snapshot.waits.take().ok_or_else(missing)?, snapshot))
}
