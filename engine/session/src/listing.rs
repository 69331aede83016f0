//! Lists every thread of a JVM, once for each stop.

use std::ops::Range;
use std::rc::Rc;

use jweft_model::{End, Error, Reach, Result, StackId, Thread, Warnings};
use rustc_hash::FxHashMap;

use crate::parallel::{self, Batch};
use crate::session::{Listing, Session};

/// Says which threads a command needs the stacks of.
pub type NeedsStack<'a> = &'a (dyn Fn(&Thread) -> bool + Sync);

impl Session {
    /// The platform threads, then the virtual ones, with a stack for at least each that `needs_stack`.
    /// The threads are found once for the stop, and each is traced at most once.
    pub fn threads(&self, reach: Reach, needs_stack: NeedsStack) -> Result<Rc<Vec<Thread>>> {
        let mut cached = self.listing.borrow_mut();
        cached.take_if(|listing| listing.reach == Reach::Alive && reach == Reach::Heap);
        let (listing, fresh) = self.warnings().capture(|| match &mut *cached {
            Some(listing) => {
                let threads = listing.threads.iter().enumerate();
                let wanted = threads.filter(|(_, it)| it.stack.is_none() && needs_stack(it));
                let wanted = Vec::from_iter(wanted.map(|(index, _)| index));
                self.trace_in(listing, &wanted).map(|()| listing)
            }
            empty => read(self, reach, needs_stack).map(|threads| {
                empty.insert(Listing {
                    reach,
                    threads: Rc::new(threads),
                    warnings: Warnings::default(),
                })
            }),
        });
        let listing = listing?;
        listing.warnings.absorb(&fresh);
        self.warnings().absorb(&listing.warnings);
        Ok(listing.threads.clone())
    }

    /// Makes these all the threads that the session knows of.
    pub(crate) fn list_only(&self, threads: Vec<Thread>) {
        self.listing.replace(Some(Listing {
            reach: Reach::Heap,
            threads: Rc::new(threads),
            warnings: Warnings::default(),
        }));
    }

    /// The platform threads, then the mounted virtual ones, without their stacks.
    pub(crate) fn threads_on_os(&self) -> Result<Vec<Thread>> {
        let mut threads = self.vm().platform_threads()?;
        let mounted = threads
            .iter()
            .filter_map(Thread::carries)
            .map(|it| self.peer(it));
        threads.append(&mut mounted.collect::<Result<_>>()?);
        Ok(threads)
    }

    /// Gives the threads at these indexes of [`Session::threads`] their stacks, and returns all again.
    pub(crate) fn trace_listed(&self, indexes: &[usize]) -> Result<Rc<Vec<Thread>>> {
        let mut listing = self.listing.borrow_mut();
        let Some(listing) = listing.as_mut() else {
            return Ok(Rc::default());
        };
        self.trace_in(listing, indexes)?;
        Ok(listing.threads.clone())
    }

    /// Whether the threads that were found at this stop may not be all.
    pub(crate) fn listing_has_gaps(&self) -> bool {
        (self.listing.borrow().as_ref()).is_none_or(|it| it.warnings.has_gaps())
    }

    /// The thread with this Java id, without its stack. The virtual threads are listed only if no platform thread has it.
    pub fn thread_with_id(&self, id: i64) -> Result<Thread> {
        let platform = self.warnings().survive(
            "the platform threads are missing",
            self.vm().platform_threads(),
        )?;
        for thread in platform.into_iter().flatten() {
            match thread.carries() {
                Some(mounted) if mounted.id == Some(id) => {
                    return self.peer(mounted);
                }
                _ if thread.id == Some(id) => return Ok(thread),
                _ => {}
            }
        }
        for reach in [Reach::Alive, Reach::Heap] {
            if let Some(thread) = self
                .threads(reach, &|_| false)?
                .iter()
                .find(|thread| thread.id == Some(id))
            {
                return Ok(thread.clone());
            }
        }
        let proviso = if self.listing_has_gaps() {
            " that could be read"
        } else {
            ""
        };
        Err(Error::not_found(format!(
            "no thread{proviso} has the Java id {id}; `vthreads --all --platform` lists the ids"
        )))
    }

    fn trace_in(&self, listing: &mut Listing, indexes: &[usize]) -> Result<()> {
        for (done, &index) in indexes.iter().enumerate() {
            if done % 256 == 0 {
                let memory = self.process().memory();
                memory.progress("walking stacks", done as u64, indexes.len() as u64);
                memory.check_cancelled()?;
            }
            if listing.threads[index].stack.is_none() {
                self.trace(&mut Rc::make_mut(&mut listing.threads)[index])?;
            }
        }
        Ok(())
    }
}

/// The platform threads, then the virtual ones.
fn read(session: &Session, reach: Reach, needs_stack: NeedsStack) -> Result<Vec<Thread>> {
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
