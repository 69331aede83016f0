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

/// The children of one node, by their shape: the first that has it, and how many do.
type Children = BTreeMap<usize, (usize, usize)>;

/// The first of some equal siblings. Its children are its own, so every path through the tree is a real one.
struct Node {
    item: Item,
    children: Children,
    threads: usize,
}

/// What equal subtrees share: a label, and a count of children for each shape.
type Shape<K> = (Label<K>, Vec<(usize, usize)>);

struct Forest<K> {
    shapes: FxHashMap<Shape<K>, usize>,
    nodes: Vec<Node>,
}

impl<K: Eq + Hash> Forest<K> {
    fn add(&mut self, siblings: &mut Children, label: Label<K>, item: Item, children: Children) {
        let counts = Vec::from_iter(children.iter().map(|(&shape, &(_, count))| (shape, count)));
        let fresh = self.shapes.len();
        let shape = *self.shapes.entry((label, counts)).or_insert(fresh);
        let (_, count) = siblings.entry(shape).or_insert_with(|| {
            let below: usize = children
                .values()
                .map(|&(node, count)| self.nodes[node].threads * count)
                .sum();
            let threads = below + usize::from(matches!(item, Item::Thread(_)));
            self.nodes.push(Node {
                item,
                children,
                threads,
            });
            (self.nodes.len() - 1, 0)
        });
        *count += 1;
    }

    fn unfold(&self, roots: &Children) -> Vec<Branch> {
        let (mut branches, mut pending) = (Vec::new(), Vec::new());
        let (mut children, mut depth) = (roots, 0);
        loop {
            let first = pending.len();
            pending.extend(children.values().map(|&(node, count)| (node, count, depth)));
            pending[first..].sort_by_key(|&(node, count, _)| {
                (self.nodes[node].threads * count, count, Reverse(node))
            });
            let Some((node, count, level)) = pending.pop() else {
                return branches;
            };
            let node = &self.nodes[node];
            branches.push(Branch {
                depth: level,
                item: node.item.clone(),
                count,
                threads: node.threads,
            });
            (children, depth) = (&node.children, level + 1);
        }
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

    let mut forest = Forest {
        shapes: FxHashMap::default(),
        nodes: Vec::new(),
    };
    let mut within = vec![Children::new(); members.len()];
    let mut opened: FxHashMap<Object, Children> = FxHashMap::default();
    let mut roots = Children::new();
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
                forest.add(
                    &mut children,
                    Label::Thread(likeness(thread)),
                    Item::Thread(member),
                    scopes,
                );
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
        let siblings = match container.map(|container| (container.parent, container.owner)) {
            Some((Some(parent), Some(owner))) if homes[&owner] == Some(parent) => {
                opened.entry(owner).or_default()
            }
            Some((Some(parent), _)) => &mut within[parent],
            _ => &mut roots,
        };
        forest.add(
            siblings,
            Label::Group(group.kind),
            Item::Group(group),
            children,
        );
    }
    Ok(forest.unfold(&roots))
}

fn group_of(container: &Container) -> Group {
    let kind = match container {
        Container { parent: None, .. } => GroupKind::Root,
        Container { owner: Some(_), .. } => GroupKind::Scope,
        _ if container.class.ends_with("ThreadPerTaskExecutor") => GroupKind::Executor,
        _ => GroupKind::Pool,
    };
    // A scope that was given no name takes its own identity string.
    let is_given = |name: &String| !name.starts_with("java.util.concurrent.StructuredTaskScope");
    let name = container
        .name
        .clone()
        .filter(|name| kind != GroupKind::Root && is_given(name));
    Group {
        kind,
        object: Some(container.object),
        name,
    }
}
