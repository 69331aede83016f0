//! What each thread waits for, apart from the wait-for graph.

use std::rc::Rc;

use crate::facts::NO_FACTS;
use crate::{Facts, Key, Resource, ResourceKind};

/// What one thread waits for, without who holds that or who else waits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Awaited {
    /// What it is.
    pub kind: ResourceKind,
    /// Which one it is.
    pub key: Key,
    /// Its object's class; for class initialisation, the class that is initialised.
    pub class: Rc<str>,
    /// What else is known.
    pub facts: Option<Rc<Facts>>,
}

impl Awaited {
    /// Its facts, which may all be absent.
    pub fn facts(&self) -> &Facts {
        self.facts.as_deref().unwrap_or(&NO_FACTS)
    }
}

impl Resource {
    /// What it is, without its threads.
    pub fn awaited(&self) -> Awaited {
        Awaited {
            kind: self.kind,
            key: self.key,
            class: self.class.clone(),
            facts: self.facts.clone(),
        }
    }
}

impl From<Awaited> for Resource {
    fn from(awaited: Awaited) -> Self {
        Self {
            facts: awaited.facts,
            ..Self::new(awaited.kind, awaited.key, awaited.class)
        }
    }
}

/// What each of a snapshot's threads waits for. Threads that wait for one thing share an entry.
#[derive(Default)]
pub struct AwaitedColumn {
    all: Vec<Awaited>,
    /// One more than an index into `all`; or zero.
    of_thread: Vec<u32>,
}

impl AwaitedColumn {
    /// The threads of one stack whose waits a group reads.
    pub const SAMPLE: usize = 1000;

    /// Records a thread's wait.
    pub fn set(&mut self, thread: usize, awaited: Awaited) {
        if self.all.last() != Some(&awaited) {
            self.all.push(awaited);
        }
        self.point(thread, self.all.len() as u32);
    }

    /// Forgets a thread's wait.
    pub fn clear(&mut self, thread: usize) {
        self.of_thread
            .get_mut(thread)
            .into_iter()
            .for_each(|it| *it = 0);
    }

    /// Gives a thread the wait of another, which has been recorded.
    pub fn set_like(&mut self, thread: usize, other: usize) {
        self.point(thread, self.of_thread[other]);
    }

    fn point(&mut self, thread: usize, number: u32) {
        if self.of_thread.len() <= thread {
            self.of_thread.resize(thread + 1, 0);
        }
        self.of_thread[thread] = number;
    }

    /// What a thread waits for, if that was read.
    pub fn get(&self, thread: usize) -> Option<&Awaited> {
        self.all
            .get((*self.of_thread.get(thread)? as usize).checked_sub(1)?)
    }
}
