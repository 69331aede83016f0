//! The heap as a graph: its numbered objects, its roots, and the references between them.

use std::rc::Rc;

use jweft_analysis::Shapes;
use jweft_model::text::Plural;
use jweft_model::{Error, Measured, Object, Result, RootKind, StackId, Stacks, Thread, memo};
use rustc_hash::FxHashMap;

use super::object_index::ObjectIndex;
use super::references::{Place, References, Strength};
use super::roots::Roots;
use crate::Session;

/// Why an object is alive although nothing need refer to it.
#[derive(Clone, Copy)]
pub enum Anchor {
    Vm(RootKind),
    /// It is the live thread with this index.
    Thread(u32),
}

/// Gives one key to the threads whose stacks read alike.
pub fn likeness(stacks: &Stacks) -> impl FnMut(&Thread) -> Option<StackId> {
    let (mut shapes, mut known) = (Shapes::default(), Vec::new());
    move |thread| {
        (thread.stack).map(|it| *memo(&mut known, it.index(), || shapes.of(stacks, it, false)))
    }
}

pub struct Graph<'a> {
    pub session: &'a Session,
    pub index: Rc<ObjectIndex>,
    pub threads: Rc<Vec<Thread>>,
    /// The classes first, then the VM's other roots, then the threads.
    pub roots: Vec<u32>,
    pub anchors: FxHashMap<u32, Anchor>,
    /// What the VM keeps until its finalizer has run, where no reference in the heap says so.
    pub unfinalized: Vec<u32>,
    /// One bit for each object, which spares most a look at `anchors`.
    is_root: Vec<u64>,
}

/// One pass through the graph, which counts what it could not follow.
pub struct Pass<'a> {
    graph: &'a Graph<'a>,
    references: References<'a>,
    what: &'static str,
    done: u64,
    failures: usize,
    first_failure: Option<Error>,
}

impl<'a> Graph<'a> {
    pub fn read(session: &'a Session) -> Result<Self> {
        let (index, found) = (session.object_index()?, Roots::read(session)?);
        let of_vm = found.of_vm.iter().map(|it| (it.0, Anchor::Vm(it.1)));
        let alive = found.live_threads().map(|it| (it.0, Anchor::Thread(it.1)));
        let (mut roots, mut anchors, mut is_root) = (
            Vec::new(),
            FxHashMap::default(),
            vec![0; index.len().div_ceil(64)],
        );
        for (object, anchor) in of_vm.chain(alive) {
            let Some(number) = index.number(object) else {
                continue;
            };
            // A thread that is a JNI reference too must stay a thread, for its frames.
            if !anchors.contains_key(&number) || matches!(anchor, Anchor::Thread(_)) {
                roots.extend(anchors.insert(number, anchor).is_none().then_some(number));
                is_root[number as usize / 64] |= 1 << (number % 64);
            }
        }
        let unfinalized = found.unfinalized.iter().filter_map(|&it| index.number(it));
        Ok(Self {
            unfinalized: unfinalized.collect(),
            session,
            index,
            threads: found.threads,
            roots,
            anchors,
            is_root,
        })
    }

    #[inline]
    pub fn is_root(&self, number: u32) -> bool {
        self.is_root[number as usize / 64] >> (number % 64) & 1 != 0
    }

    /// The roots of which users know, and then those that the VM has for its own use.
    pub fn roots_by_interest(&self) -> (Vec<u32>, Vec<u32>) {
        (self.roots.iter())
            .partition(|it| !matches!(self.anchors[it], Anchor::Vm(RootKind::Internal)))
    }

    /// The live thread that an object is.
    #[inline]
    pub fn thread(&self, number: u32) -> Option<&Thread> {
        match self.is_root(number).then(|| self.anchors[&number])? {
            Anchor::Thread(index) => Some(&self.threads[index as usize]),
            Anchor::Vm(_) => None,
        }
    }

    pub fn pass(&'a self, what: &'static str, weakest: Strength) -> Pass<'a> {
        Pass {
            graph: self,
            references: References::new(self.session.vm(), weakest),
            what,
            done: 0,
            failures: 0,
            first_failure: None,
        }
    }

    /// Visits each object that references of up to this strength lead to.
    pub fn each_reachable(
        &self,
        weakest: Strength,
        mut visit: impl FnMut(Measured) -> Result<()>,
    ) -> Result<()> {
        let (mut pass, mut seen) = (self.pass("tracing the heap", weakest), self.is_root.clone());
        let mut is_new = |number: u32| {
            let (word, bit) = (&mut seen[number as usize / 64], 1 << (number % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        let unfinalized =
            (self.unfinalized.iter()).filter(|&&it| weakest >= Strength::Final && is_new(it));
        let starts = self.roots.iter().chain(unfinalized);
        let mut pending = Vec::from_iter(starts.map(|&it| (it, self.index.object(it))));
        while let Some((number, object)) = pending.pop() {
            visit(pass.follow(number, object, |_, number, target| {
                if is_new(number) {
                    pending.push((number, target));
                }
            })?)?;
        }
        pass.finish();
        Ok(())
    }
}

impl Pass<'_> {
    /// Measures an object, and visits what it refers to, with its number. Roots are left out, since nothing but their
    /// anchor keeps them.
    #[inline]
    pub fn follow(
        &mut self,
        number: u32,
        object: Object,
        mut visit: impl FnMut(Place, u32, Object),
    ) -> Result<Measured> {
        let (graph, mut stray) = (self.graph, None);
        self.done += 1;
        if self.done.is_multiple_of(4096) {
            let memory = graph.session.process().memory();
            memory.progress(self.what, self.done, graph.index.len() as u64);
            memory.check_cancelled()?;
        }
        let measured = self.references.heap.measure(object)?;
        let followed = self.references.each(
            measured,
            graph.thread(number),
            #[inline(always)]
            |place, target| match graph.index.number(target) {
                Some(number) if graph.is_root(number) => {}
                Some(number) => visit(place, number, target),
                None if graph.index.rules_out(place, target) => {}
                None => stray = Some(target),
            },
        );
        if followed.is_err() || stray.is_some() {
            self.fail(object, followed, stray)?;
        }
        Ok(measured)
    }

    #[cold]
    fn fail(&mut self, object: Object, followed: Result<()>, stray: Option<Object>) -> Result<()> {
        let stray = stray.map(|it| {
            let detail = format!("it refers to {it}, where the scan found no object");
            Error::corrupt("the object", object.address(), detail)
        });
        match followed.err().or(stray) {
            Some(error) if error.is_cancelled() => return Err(error),
            error => self.first_failure = self.first_failure.take().or(error),
        }
        self.failures += 1;
        Ok(())
    }

    /// Reports what could not be followed, and returns the references that were too weak to be.
    pub fn finish(self) -> Vec<Object> {
        let warnings = self.graph.session.warnings();
        self.references.damage.report(warnings);
        if let Some(error) = self.first_failure {
            let objects = Plural(self.failures, "object");
            warnings.gap(format!(
                "some references of {objects} could not be followed; the first: {error}"
            ));
        }
        self.references.deferred
    }
}
