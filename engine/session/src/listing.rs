//! Reads every thread of a JVM.

use std::ops::Range;

use jweft_model::{End, Reach, Result, StackId, Thread};
use rustc_hash::FxHashMap;

use crate::Session;
use crate::parallel::{self, Batch};

/// Says which threads a command needs the stacks of.
pub type NeedsStack<'a> = &'a (dyn Fn(&Thread) -> bool + Sync);

/// The platform threads, then the virtual ones.
pub fn read(session: &Session, reach: Reach, needs_stack: NeedsStack) -> Result<Vec<Thread>> {
    let mut threads = Vec::new();
    let platform = session.vm().platform_threads().and_then(|found| {
        found
            .into_iter()
            .try_for_each(|thread| add(session, thread, needs_stack, &mut threads))
    });
    let warnings = session.warnings();
    warnings.survive("the platform threads are missing", platform.clone())?;
    let read = read_virtual(session, reach, needs_stack, &mut threads);
    if threads.is_empty() {
        platform?;
    }
    warnings.survive("virtual threads are missing", read)?;
    Ok(threads)
}

#[inline]
fn add(
    session: &Session,
    mut thread: Thread,
    needs_stack: NeedsStack,
    threads: &mut Vec<Thread>,
) -> Result<()> {
    if thread.stack.is_none() && needs_stack(&thread) {
        session.trace(&mut thread)?;
    }
    threads.push(thread);
    Ok(())
}

fn read_virtual(
    session: &Session,
    reach: Reach,
    needs_stack: NeedsStack,
    threads: &mut Vec<Thread>,
) -> Result<()> {
    let found = session.vm().find_virtual_threads(reach)?;
    let objects = &found.objects;
    threads.reserve_exact(objects.len() + found.unreadable.len());
    let work = |reader: &Session, range: Range<usize>| {
        let mut batch = Vec::with_capacity(range.len());
        // Tracing from inside the visit reads a thread's frames while its memory is still at hand.
        let vm = reader.vm();
        vm.read_virtual_threads(&objects[range], &mut |mut thread| {
            if thread.on_os.is_none() && needs_stack(&thread) {
                reader.trace(&mut thread)?;
                // Threads that differ may share a broken stack, so `take` walks each of them again.
                thread
                    .stack
                    .take_if(|stack| vm.stacks().end(*stack) != End::Bottom);
            }
            batch.push(thread);
            Ok(())
        })?;
        Ok(batch)
    };
    let mut ours = FxHashMap::default();
    let take = |batch: Batch<Thread>| {
        for (mut thread, object) in batch.items.into_iter().zip(&objects[batch.range]) {
            match batch.helper {
                Some(_) if thread.on_os.is_some() || thread.error.is_some() => {
                    let mut again = |thread| add(session, thread, needs_stack, threads);
                    session.vm().read_virtual_threads(&[*object], &mut again)?;
                    continue;
                }
                Some(helper) => adopt_stack(session, helper, &mut thread, &mut ours)?,
                None => {}
            }
            add(session, thread, needs_stack, threads)?;
        }
        Ok(())
    };
    parallel::read(
        session,
        "reading virtual threads",
        objects.len(),
        &work,
        take,
    )?;
    let mut unreadable = found.unreadable.into_iter();
    unreadable.try_for_each(|thread| add(session, thread, needs_stack, threads))
}

/// Replaces a helper's id of a thread's stack with ours, which comes from walking the first thread that has it.
#[inline]
fn adopt_stack(
    session: &Session,
    helper: usize,
    thread: &mut Thread,
    ours: &mut FxHashMap<(usize, StackId), StackId>,
) -> Result<()> {
    let Some(theirs) = thread.stack else {
        return Ok(());
    };
    thread.stack = ours.get(&(helper, theirs)).copied();
    if thread.stack.is_none() {
        session.trace(thread)?;
        ours.extend(thread.stack.map(|stack| ((helper, theirs), stack)));
    }
    Ok(())
}
