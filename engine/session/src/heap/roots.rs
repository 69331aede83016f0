//! The objects that are alive although nothing need refer to them.

use std::rc::Rc;

use jweft_model::{Object, Reach, Result, RootKind, State, Thread};

use crate::Session;

/// Where a trace of the heap starts.
pub struct Roots {
    /// The classes first, then the VM's other roots.
    pub of_vm: Vec<(Object, RootKind)>,
    /// Every thread, with its stack.
    pub threads: Rc<Vec<Thread>>,
    /// What the VM keeps until its finalizer has run, where no reference in the heap says so.
    pub unfinalized: Vec<Object>,
}

impl Roots {
    pub fn read(session: &Session) -> Result<Self> {
        let (heap, mut of_vm) = (session.vm().heap(), Vec::new());
        let threads = session.threads(Reach::Alive, &|_| true)?;
        heap.roots(&mut |object, kind| {
            of_vm.push((object, kind));
            Ok(())
        })?;
        of_vm.sort_by_key(|it| it.1 != RootKind::Mirror);
        let unfinalized = (session.warnings())
            .survive("what awaits its finalizer is missing", heap.unfinalized())?;
        Ok(Self {
            of_vm,
            threads,
            unfinalized: unfinalized.unwrap_or_default(),
        })
    }

    /// The object of each thread that has started and not ended, and its index.
    pub fn live_threads(&self) -> impl Iterator<Item = (Object, u32)> {
        let is_alive = |it: &(u32, &Thread)| {
            it.1.on_os.is_some() || !matches!(it.1.state, Some(State::New | State::Terminated))
        };
        let alive = (0..).zip(self.threads.iter()).filter(is_alive);
        alive.filter_map(|(index, it)| Some((it.object?, index)))
    }
}
