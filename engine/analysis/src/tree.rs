//! Who started whom: executors and scopes with their threads, equal siblings folded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use jweft_model::{Object, Thread};
use jweft_snapshot::{ContainerKind, Containers, Tasks};
use rustc_hash::FxHashMap;

/// What a [`Branch`] shows: the first of the equal siblings.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// An index into the threads.
    Thread(usize),
    /// An index into the containers.
    Container(usize),
    /// The job of a scope that coroutines were launched in.
    Job(Object),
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
    Container(ContainerKind),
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
                item: node.item,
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
    threads: &[Thread],
    containers: &Containers,
    wanted: impl Fn(&Thread) -> bool,
    mut likeness: impl FnMut(&Thread) -> K,
) -> Vec<Branch> {
    let mut members = vec![Vec::new(); containers.all.len()];
    // The container of each thread that owns a scope, by its id.
    let mut homes = FxHashMap::from_iter(
        containers
            .all
            .iter()
            .filter_map(|it| Some((it.owner?, None))),
    );
    for (index, (thread, &home)) in threads.iter().zip(&containers.of_thread).enumerate() {
        members[home as usize].push(index);
        if let Some(slot) = thread.id.and_then(|id| homes.get_mut(&id)) {
            *slot = Some(home as usize);
        }
    }

    let mut forest = Forest {
        shapes: FxHashMap::default(),
        nodes: Vec::new(),
    };
    let mut within = vec![Children::new(); members.len()];
    let mut opened: FxHashMap<i64, Children> = FxHashMap::default();
    let mut roots = Children::new();
    // A container comes after its parent, so going backwards meets children first.
    for (index, members) in members.into_iter().enumerate().rev() {
        let mut children = std::mem::take(&mut within[index]);
        for member in members {
            let thread = &threads[member];
            let scopes = thread
                .id
                .and_then(|id| opened.remove(&id))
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
        let container = &containers.all[index];
        let siblings = match (container.parent, container.owner) {
            (Some(parent), Some(owner)) if homes[&owner] == Some(parent) => {
                opened.entry(owner).or_default()
            }
            (Some(parent), _) => &mut within[parent],
            (None, _) => &mut roots,
        };
        forest.add(
            siblings,
            Label::Container(container.kind),
            Item::Container(index),
            children,
        );
    }
    forest.unfold(&roots)
}

/// The same for tasks: each is beneath its parent or, without one, beneath its scope.
pub fn task_tree<K: Eq + Hash>(
    tasks: &Tasks,
    wanted: impl Fn(&Thread) -> bool,
    mut likeness: impl FnMut(&Thread) -> K,
) -> Vec<Branch> {
    let all = tasks.all.iter().enumerate();
    let indexes = FxHashMap::from_iter(all.filter_map(|(at, it)| Some((it.continuation?, at))));
    let parent_of = |task: usize| indexes.get(&tasks.parents[task]?).copied();
    let mut unplaced = vec![0_u32; tasks.all.len()];
    (0..tasks.all.len())
        .filter_map(parent_of)
        .for_each(|parent| unplaced[parent] += 1);
    // A task is placed once all its children are.
    let mut ready = Vec::from_iter((0..tasks.all.len()).rev().filter(|&it| unplaced[it] == 0));
    let mut forest = Forest {
        shapes: FxHashMap::default(),
        nodes: Vec::new(),
    };
    let (mut beneath, mut roots) = (FxHashMap::<usize, Children>::default(), Children::new());
    let mut scopes = BTreeMap::<Object, Children>::new();
    while let Some(index) = ready.pop() {
        let (task, children) = (
            &tasks.all[index],
            beneath.remove(&index).unwrap_or_default(),
        );
        let siblings = match (parent_of(index), task.container) {
            (Some(parent), _) => {
                unplaced[parent] -= 1;
                ready.extend((unplaced[parent] == 0).then_some(parent));
                beneath.entry(parent).or_default()
            }
            (None, Some(scope)) => scopes.entry(scope).or_default(),
            (None, None) => &mut roots,
        };
        if wanted(task) || !children.is_empty() {
            forest.add(
                siblings,
                Label::Thread(likeness(task)),
                Item::Thread(index),
                children,
            );
        }
    }
    for (job, children) in scopes.into_iter().filter(|it| !it.1.is_empty()) {
        forest.add(
            &mut roots,
            Label::Container(ContainerKind::Scope),
            Item::Job(job),
            children,
        );
    }
    forest.unfold(&roots)
}
