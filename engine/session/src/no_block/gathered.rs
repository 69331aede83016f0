//! Makes one snapshot of many, each of some of the threads.

use std::rc::Rc;

use jweft_analysis::Filter;
use jweft_model::{Thread, Warnings};
use jweft_snapshot::{Container, Containers, Snapshot};
use rustc_hash::{FxHashMap, FxHashSet};

/// The snapshot of some threads.
pub struct Part {
    pub snapshot: Snapshot,
    /// The ids of those that `--about` means.
    pub about: FxHashSet<i64>,
}

/// What a container keeps when it moves: its parent's index, its registration, its owner and its name; and how
/// many before it have all those, as a scope that has just closed may.
type ContainerKey = (Option<usize>, Option<u32>, Option<i64>, Option<String>, u32);

pub struct Gathered {
    /// All but its threads.
    whole: Snapshot,
    threads: Vec<Thread>,
    about: FxHashSet<i64>,
    /// The virtual threads that a later share may have too.
    known_ids: FxHashSet<i64>,
    containers: FxHashMap<ContainerKey, u32>,
}

impl Gathered {
    pub fn new(first: Part) -> Self {
        let Part {
            mut snapshot,
            about,
        } = first;
        let threads = Rc::unwrap_or_clone(std::mem::take(&mut snapshot.threads));
        let containers = snapshot.containers.take();
        let mut gathered = Self {
            known_ids: threads
                .iter()
                .filter(|it| it.is_virtual)
                .filter_map(|it| it.id)
                .collect(),
            whole: snapshot,
            threads,
            about,
            containers: FxHashMap::default(),
        };
        containers.into_iter().for_each(|it| gathered.place(0, it));
        gathered
    }

    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    pub fn len(&self) -> usize {
        self.threads.len()
    }

    pub fn reserve(&mut self, more: usize) {
        self.threads.reserve(more);
    }

    /// Takes back the threads that `work` has added, if it fails.
    pub fn all_or_nothing<T, E>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let (length, warnings) = (self.len(), self.whole.warnings.clone());
        work(self).inspect_err(|_| {
            self.threads.truncate(length);
            self.whole
                .locks
                .iter_mut()
                .for_each(|it| it.truncate(length));
            self.whole.warnings = warnings;
        })
    }

    /// Lets no later share add the threads from `start` on again. Two shares may lead to one scope.
    pub fn settle(&mut self, start: usize) {
        self.known_ids
            .extend(self.threads[start..].iter().filter_map(|it| it.id));
    }

    /// Adds one of a part's threads.
    pub fn add(&mut self, part: &Part, index: usize) {
        if !(part.snapshot.threads[index].id).is_some_and(|id| self.known_ids.contains(&id)) {
            self.threads.push(Thread::default());
            self.replace(self.len() - 1, part, index);
        }
    }

    /// Puts one of a part's threads in the place of another.
    pub fn replace(&mut self, place: usize, part: &Part, index: usize) {
        fn copy<T: Clone>(to: &mut FxHashMap<usize, T>, place: usize, value: Option<&T>) {
            match value {
                Some(value) => to.insert(place, value.clone()),
                None => to.remove(&place),
            };
        }
        let (whole, from) = (&mut self.whole, &part.snapshot);
        self.threads[place] = from.threads[index].clone();
        match from.awaited.get(index) {
            Some(awaited) => whole.awaited.set(place, awaited.clone()),
            None => whole.awaited.clear(place),
        }
        copy(&mut whole.context, place, from.context.get(&index));
        copy(&mut whole.waited, place, from.waited.get(&index));
        copy(&mut whole.details, place, from.details.get(&index));
        if let (Some(to), Some(locks)) = (&mut whole.locks, &from.locks) {
            to.resize(self.threads.len(), Default::default());
            to[place] = locks[index].clone();
        }
        match self.threads[place].id {
            Some(id) if part.about.contains(&id) => drop(self.about.insert(id)),
            Some(id) => drop(self.about.remove(&id)),
            None => {}
        }
    }

    /// Adds what a part has that is no one thread's.
    pub fn add_common(&mut self, part: &Part) {
        self.whole.warnings.absorb(&part.snapshot.warnings);
        for (method, origin) in &part.snapshot.origins {
            self.whole
                .origins
                .entry(*method)
                .or_insert_with(|| origin.clone());
        }
    }

    /// Enters the containers of the threads from `start` on.
    pub fn place(&mut self, start: usize, found: Containers) {
        let whole = self.whole.containers.get_or_insert_with(|| Containers {
            all: Vec::new(),
            of_thread: Vec::new(),
        });
        let mut ours = Vec::<u32>::with_capacity(found.all.len());
        let mut twins = FxHashMap::<_, u32>::default();
        for container in found.all {
            let parent = container.parent.map(|it| ours[it] as usize);
            let name = container.name.clone().filter(|_| parent.is_some());
            let (hash, owner) = (container.registration, container.owner);
            let twin = twins
                .entry((parent, hash, owner, name.clone()))
                .or_default();
            *twin += 1;
            let key = (parent, hash, owner, name, *twin);
            ours.push(*self.containers.entry(key).or_insert_with(|| {
                whole.all.push(Container {
                    parent,
                    ..container
                });
                whole.all.len() as u32 - 1
            }));
        }
        whole.of_thread.truncate(start);
        whole
            .of_thread
            .extend(found.of_thread.iter().map(|&it| ours[it as usize]));
    }

    pub fn into_threads(self) -> (Vec<Thread>, Warnings) {
        (self.threads, self.whole.warnings)
    }

    pub fn finish(mut self, filter: &Filter) -> Snapshot {
        if filter.asks_about() {
            filter.set_about(self.about);
        }
        self.whole.threads = Rc::new(self.threads);
        self.whole
    }
}
