//! The tree of thread containers: the root, executors, pools and structured-concurrency scopes.

use std::rc::Rc;

use jweft_model::{Error, Heap, Object, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Library, ObjectRef, Objects, Share};

const CONTAINER: &str = "jdk.internal.vm.ThreadContainer";
const CONTAINERS: &str = "jdk.internal.vm.ThreadContainers";
const TRACKING_ROOT: &str = "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer";
/// The only kind of container that belongs to a thread.
const FLOCK: &str = "jdk.internal.misc.ThreadFlock";
const VIRTUAL_FACTORY: &str = "java.lang.ThreadBuilders$VirtualThreadFactory";
/// How often a running thread's scopes are read before it counts as too restless.
const TRIES: usize = 1000;
const MISSING: &str = "some threads of a thread container may be missing";

/// A `jdk.internal.vm.ThreadContainer`.
#[derive(Clone, Debug)]
pub struct Container {
    /// The container itself, as [`Library::container_of`] gives it.
    pub object: Object,
    /// Its class's name.
    pub class: Rc<str>,
    /// Its `name()`; `<root>` for the root.
    pub name: Option<String>,
    /// The thread that opened it, for a structured-concurrency scope.
    pub owner: Option<Object>,
    /// Its parent's index, which is lower than its own. `None` for the root.
    pub parent: Option<usize>,
    /// The weak reference by which the JDK keeps track of it. Unlike the container, that has an identity hash.
    pub registration: Option<Object>,
}

/// The containers found so far.
struct Tree<'a> {
    library: &'a Library,
    heap: &'a dyn Heap,
    found: Vec<Container>,
    index: FxHashMap<Object, usize>,
    /// The containers' sets of threads, if those are wanted.
    members: Option<Vec<Members>>,
    /// Which of the members. A scope has all, since only its owner leads to it.
    share: Share,
    whole: bool,
}

/// The threads that one container keeps a set of. The root and the pools keep none of their platform threads.
pub(crate) struct Members {
    /// In the order of their addresses.
    pub threads: Vec<Object>,
    /// Whether they are known to be virtual without a look at them.
    pub all_virtual: bool,
}

impl Tree<'_> {
    fn survive<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        self.whole &= result.is_ok();
        self.heap.warnings().survive(MISSING, result)
    }

    fn link(&self, object: Object, field: &str) -> Result<Option<Object>> {
        Ok(self
            .library
            .at(self.heap, object)
            .field(field)?
            .value()
            .object())
    }

    fn keys(&mut self, set: Option<Object>, share: Share) -> Result<Vec<Object>> {
        let mut keys = Vec::new();
        if let Some(set) = set {
            let walked = self.library.key_set(self.heap, set, share, &mut keys);
            self.survive(walked)?;
        }
        // The threads are read next, and in this order they share cached blocks.
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    fn add_members(&mut self, set: Option<Object>, share: Share, all_virtual: bool) -> Result<()> {
        let threads = self.keys(set.filter(|_| self.members.is_some()), share)?;
        if let Some(members) = &mut self.members {
            members.push(Members {
                threads,
                all_virtual,
            });
        }
        Ok(())
    }

    /// Adds a container after its ancestors. Nothing but the heap's size bounds how deep they nest.
    fn add(&mut self, object: Object) -> Result<()> {
        let (mut unknown, mut met, mut next) = (Vec::new(), FxHashSet::default(), Some(object));
        while let Some(container) = next.filter(|it| !self.index.contains_key(it)) {
            if !met.insert(container) {
                return Err(Error::corrupt(
                    "the thread container",
                    container.address(),
                    "its parents form a cycle",
                ));
            }
            let owner = self.link(container, "owner")?;
            unknown.push((container, owner));
            next = match owner {
                Some(owner) => self.parent_of_scope(container, owner)?,
                None => None,
            };
        }
        let mut parent = next.map_or(0, |known| self.index[&known]);
        for (container, owner) in unknown.into_iter().rev() {
            parent = self.add_child(container, owner, parent)?;
        }
        Ok(())
    }

    /// The container that `owner` opened before `scope` or, without one, that which `owner` was started in.
    fn parent_of_scope(&self, scope: Object, owner: Object) -> Result<Option<Object>> {
        let previous = self.link(scope, "previous")?;
        match self.containers_from(previous).next().transpose()? {
            None => self.library.container_of(self.heap, owner),
            found => Ok(found),
        }
    }

    /// Adds a container whose parent is known, and returns its index.
    fn add_child(&mut self, object: Object, owner: Option<Object>, parent: usize) -> Result<usize> {
        let fields = self.library.at(self.heap, object);
        let keeper = fields.get("flock")?.unwrap_or(fields);
        let mixed = keeper.get("threads")?;
        let all_virtual = match keeper.get("factory")? {
            Some(factory) => &*factory.class_name()? == VIRTUAL_FACTORY,
            None => mixed.is_none(),
        };
        // A search for members needs no names.
        let name = keeper.get("name")?.filter(|_| self.members.is_none());
        let container = Container {
            object,
            class: fields.class_name()?,
            name: name.map(ObjectRef::string).transpose()?,
            owner,
            parent: Some(parent),
            registration: None,
        };
        let members = mixed.or(keeper.get("virtualThreads")?);
        let share = owner.map_or(self.share, |_| Share::ALL);
        self.add_members(members.map(ObjectRef::object), share, all_virtual)?;
        self.index.insert(object, self.found.len());
        self.found.push(container);
        Ok(self.found.len() - 1)
    }

    /// The containers in a thread's stack of scopes, from `head` outwards.
    fn containers_from(&self, head: Option<Object>) -> impl Iterator<Item = Result<Object>> {
        let (mut passed, mut next) = (FxHashSet::default(), head);
        let mut step = move || {
            while let Some(scope) = next.take() {
                if !passed.insert(scope) {
                    return Err(Error::corrupt(
                        "the scope",
                        scope.address(),
                        "the scopes around it form a cycle",
                    ));
                }
                next = self.link(scope, "previous")?;
                if self.library.at(self.heap, scope).is_a(CONTAINER)? {
                    return Ok(Some(scope));
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || step().transpose())
    }

    /// Adds the scopes that `thread` has opened. They are in no registry.
    fn add_opened_by(&mut self, thread: Object, scopes: u32) -> Result<()> {
        let (heap, memory) = (self.heap, self.heap.memory());
        let mut head = heap.reference(thread, scopes)?;
        // In a target that runs, a scope that closes forgets the one around it. It is never the head again.
        for _ in 0..TRIES {
            if head.is_none() {
                return Ok(());
            }
            memory.refresh();
            let opened = self.containers_from(head).collect::<Result<Vec<_>>>();
            memory.refresh();
            if std::mem::replace(&mut head, heap.reference(thread, scopes)?) == head {
                return opened?.into_iter().rev().try_for_each(|it| self.add(it));
            }
        }
        Err(Error::corrupt(
            "the thread",
            thread.address(),
            "its scopes change faster than they can be read",
        ))
    }

    fn add_registered(&mut self, weak: Object) -> Result<()> {
        if let Some(container) = self.link(weak, "referent")? {
            self.add(container)?;
            self.found[self.index[&container]].registration = Some(weak);
        }
        Ok(())
    }

    fn grow(&mut self, threads: &[Object]) -> Result<()> {
        let (library, heap) = (self.library, self.heap);
        let object = |class, name| {
            let found = Objects { library, heap }.static_object(class, name);
            found.map(|it| it.map(ObjectRef::object))
        };
        let Some(root) = object(CONTAINERS, "ROOT_CONTAINER")? else {
            return Ok(());
        };
        let container = Container {
            object: root,
            class: heap.class(heap.class_of(root)?)?.name.clone(),
            name: Some("<root>".into()),
            owner: None,
            parent: None,
            registration: None,
        };
        self.add_members(object(TRACKING_ROOT, "VTHREADS")?, self.share, true)?;
        self.index.insert(root, 0);
        self.found.push(container);

        for weak in self.keys(object(CONTAINERS, "CONTAINER_REGISTRY")?, Share::ALL)? {
            let added = self.add_registered(weak);
            self.survive(added)?;
        }
        // Looking at every thread is a pass over the heap, which a program without such scopes is spared.
        let (Some(scopes), Some(_)) =
            (library.thread_layout(heap)?.scopes, heap.boot_class(FLOCK)?)
        else {
            return Ok(());
        };
        for &thread in threads {
            let added = self.add_opened_by(thread, scopes);
            self.survive(added)?;
        }
        let mut next = 0;
        while let Some(members) = self.members.as_ref().and_then(|all| all.get(next)) {
            for thread in members.threads.clone() {
                let added = self.add_opened_by(thread, scopes);
                self.survive(added)?;
            }
            next += 1;
        }
        Ok(())
    }
}

impl Library {
    /// Every thread container, the root first; none if the JVM has not made the root. What is broken is a gap.
    ///
    /// A scope is in no registry. It is found if its owner is among `threads`, or it is among `known`.
    pub fn containers(
        &self,
        heap: &dyn Heap,
        threads: &[Object],
        known: &[Object],
    ) -> Result<Vec<Container>> {
        let mut tree = self.tree(heap, threads, None, Share::ALL)?;
        let has_root = !tree.found.is_empty();
        for &container in known.iter().filter(|_| has_root) {
            let added = tree.add(container);
            tree.survive(added)?;
        }
        Ok(tree.found)
    }

    /// Whether the containers are meant to hold every virtual thread, as they do unless that is turned off.
    pub fn tracks_all(&self, heap: &dyn Heap) -> Result<bool> {
        let root = Objects {
            library: self,
            heap,
        }
        .static_object(CONTAINERS, "ROOT_CONTAINER")?;
        root.map_or(Ok(true), |it| Ok(&*it.class_name()? == TRACKING_ROOT))
    }

    /// The threads in the containers, and whether those are every virtual thread that is alive.
    /// `running` holds the threads on the VM's own list.
    pub(crate) fn members(
        &self,
        heap: &dyn Heap,
        running: &[Object],
        share: Share,
    ) -> Result<(Vec<Members>, bool)> {
        let tree = self.tree(heap, running, Some(Vec::new()), share)?;
        // Starting a virtual thread makes the root, so without a root there is nothing to track.
        let tracks_all = tree
            .found
            .first()
            .is_none_or(|root| &*root.class == TRACKING_ROOT);
        Ok((tree.members.unwrap_or_default(), tree.whole && tracks_all))
    }

    fn tree<'a>(
        &'a self,
        heap: &'a dyn Heap,
        threads: &[Object],
        members: Option<Vec<Members>>,
        share: Share,
    ) -> Result<Tree<'a>> {
        let mut tree = Tree {
            library: self,
            heap,
            found: Vec::new(),
            index: FxHashMap::default(),
            members,
            share,
            whole: true,
        };
        let grown = tree.grow(threads);
        tree.survive(grown)?;
        Ok(tree)
    }
}
