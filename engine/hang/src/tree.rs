//! Who started whom: executors and scopes with their threads, equal siblings folded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use jweft_classlib::{Container, Library};
use jweft_model::{Object, Result, Thread, Vm};
use rustc_hash::FxHashMap;

/// The kinds of [`Group`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupKind {
    /// Threads that were started directly.
    Root,
    /// A thread-per-task executor.
    Executor,
    /// A pool of workers.
    Pool,
    /// A structured-concurrency scope.
    Scope,
}

impl GroupKind {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Executor => "executor",
            Self::Pool => "pool",
            Self::Scope => "scope",
        }
    }
}

/// A thread container.
#[derive(Clone, Debug)]
pub struct Group {
    /// What it is.
    pub kind: GroupKind,
    /// The container; `None` for the root of a JVM that has none.
    pub object: Option<Object>,
    /// Its name. Untrusted text.
    pub name: Option<String>,
}

/// What a [`Branch`] shows: the first of the equal siblings.
#[derive(Clone, Debug)]
pub enum Item {
    /// An index into the threads.
    Thread(usize),
    /// A container.
    Group(Group),
}

/// One line of the tree.
#[derive(Clone, Debug)]
pub struct Branch {
    /// Zero for the root.
    pub depth: usize,
    /// One of the siblings.
    pub item: Item,
    /// How many equal siblings each parent has.
    pub count: usize,
    /// The threads in and below one of them.
    pub threads: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Label<K> {
    Thread(K),
    Group(GroupKind),
}

/// The children of one node, as a count for each shape.
type Children = BTreeMap<usize, usize>;

/// Subtrees that look alike.
struct Shape {
    sample: Item,
    children: Children,
    threads: usize,
}

struct Shapes<K> {
    ids: FxHashMap<(Label<K>, Children), usize>,
    all: Vec<Shape>,
}

impl<K: Eq + Hash> Shapes<K> {
    fn intern(&mut self, label: Label<K>, children: Children, sample: Item) -> usize {
        *self
            .ids
            .entry((label, children))
            .or_insert_with_key(|(_, children)| {
                let below: usize = children
                    .iter()
                    .map(|(&shape, count)| self.all[shape].threads * count)
                    .sum();
                let threads = below + usize::from(matches!(sample, Item::Thread(_)));
                self.all.push(Shape {
                    sample,
                    children: children.clone(),
                    threads,
                });
                self.all.len() - 1
            })
    }

    fn unfold(&self, root: usize) -> Vec<Branch> {
        let (mut branches, mut pending) = (Vec::new(), vec![(root, 1, 0)]);
        while let Some((shape, count, depth)) = pending.pop() {
            let Shape {
                sample,
                children,
                threads,
            } = &self.all[shape];
            branches.push(Branch {
                depth,
                item: sample.clone(),
                count,
                threads: *threads,
            });
            let mut children = Vec::from_iter(
                children
                    .iter()
                    .map(|(&child, &count)| (child, count, depth + 1)),
            );
            children.sort_by_key(|&(child, count, _)| {
                Reverse((self.all[child].threads * count, count))
            });
            pending.extend(children.into_iter().rev());
        }
        branches
    }
}

/// The tree in reading order, the largest siblings first.
///
/// It holds the threads that are `wanted`, and those that opened a scope above one. Threads are equal if their
/// `likeness` is, and so are their scopes.
pub fn tree<K: Eq + Hash>(
    vm: &dyn Vm,
    threads: &[Thread],
    wanted: impl Fn(&Thread) -> bool,
    mut likeness: impl FnMut(&Thread) -> K,
) -> Result<Vec<Branch>> {
    let (library, heap) = (Library::default(), vm.heap());
    let objects = Vec::from_iter(threads.iter().filter_map(|thread| thread.object));
    let containers = library.containers(heap, &objects)?;
    let by_object = FxHashMap::from_iter(
        containers
            .iter()
            .enumerate()
            .map(|(index, container)| (container.object, index)),
    );
    let mut members = vec![Vec::new(); containers.len().max(1)];
    let mut homes = FxHashMap::from_iter(
        containers
            .iter()
            .filter_map(|container| Some((container.owner?, None))),
    );
    for (index, thread) in threads.iter().enumerate() {
        let container = thread
            .object
            .map(|object| library.container_of(heap, object))
            .transpose();
        let container = heap
            .warnings()
            .survive("a thread is shown outside its container", container)?;
        let home = container
            .flatten()
            .flatten()
            .and_then(|container| by_object.get(&container).copied())
            .unwrap_or(0);
        members[home].push(index);
        if let Some(slot) = thread.object.and_then(|object| homes.get_mut(&object)) {
            *slot = Some(home);
        }
    }

    let mut shapes = Shapes {
        ids: FxHashMap::default(),
        all: Vec::new(),
    };
    let mut within = vec![Children::new(); members.len()];
    let mut opened: FxHashMap<Object, Children> = FxHashMap::default();
    let mut shape = 0;
    // A container comes after its parent, so going backwards meets children first.
    for (index, members) in members.into_iter().enumerate().rev() {
        let mut children = std::mem::take(&mut within[index]);
        for member in members {
            let thread = &threads[member];
            let scopes = thread
                .object
                .and_then(|object| opened.remove(&object))
                .unwrap_or_default();
            if wanted(thread) || !scopes.is_empty() {
                let shape = shapes.intern(
                    Label::Thread(likeness(thread)),
                    scopes,
                    Item::Thread(member),
                );
                *children.entry(shape).or_default() += 1;
            }
        }
        if children.is_empty() && index > 0 {
            continue;
        }
        let container = containers.get(index);
        let group = container.map_or(
            Group {
                kind: GroupKind::Root,
                object: None,
                name: None,
            },
            group_of,
        );
        shape = shapes.intern(Label::Group(group.kind), children, Item::Group(group));
        let siblings = match container.map(|container| (container.parent, container.owner)) {
            Some((Some(parent), Some(owner))) if homes[&owner] == Some(parent) => {
                opened.entry(owner).or_default()
            }
            Some((Some(parent), _)) => &mut within[parent],
            _ => continue,
        };
        *siblings.entry(shape).or_default() += 1;
    }
    Ok(shapes.unfold(shape))
}

fn group_of(container: &Container) -> Group {
    let kind = match container {
        Container { parent: None, .. } => GroupKind::Root,
        Container { owner: Some(_), .. } => GroupKind::Scope,
        _ if container.class.ends_with("ThreadPerTaskExecutor") => GroupKind::Executor,
        _ => GroupKind::Pool,
    };
    let name = container.name.clone().filter(|_| kind != GroupKind::Root);
    Group {
        kind,
        object: Some(container.object),
        name,
    }
}
