//! The few things that keep most of the heap alive.
//!
//! What something *retains* is what would be garbage without it: all that it dominates. The threads of one stack count
//! as one thing, so that a million small leaks read as a large one.

use std::cmp::Reverse;
use std::rc::Rc;

use jweft_model::{Class, Object, Result, StackId, Thread, frames};
use rustc_hash::FxHashMap;

use super::dominators::{Builder, Retained};
use super::graph::{Graph, likeness};
use super::paths::{Link, Path};
use super::references::Strength;
use crate::Session;

const UNSEEN: u32 = u32::MAX;
/// A retainer keeps at least one part in this many of what is alive.
const LEAST_SHARE: u64 = 100;
/// The percentage of what something keeps that its large parts must make up, for them to be named in its place.
const MOSTLY: u64 = 80;
/// How far below a root a retainer is sought.
const DEEPEST: usize = 32;

/// What a retainer is.
pub enum Kept {
    /// An object, with the way to it. A static field's is preferred to a shorter one from a thread.
    Object(Path),
    /// The live threads with one stack: how many, and the oldest.
    Threads(usize, Box<Thread>),
    /// The objects of one class that several things keep together: how many, and the way to one.
    Shared(usize, Path),
    /// The finalizers that have yet to run.
    Finalizers,
    /// The soft references.
    Soft,
}

/// Something that keeps much of the heap alive.
pub struct Retainer {
    /// What it is.
    pub by: Kept,
    /// What it retains, with itself.
    pub bytes: u64,
    /// How many objects that is.
    pub objects: u64,
}

/// The largest retainers. None is part of another.
pub struct Retainers {
    /// The largest first.
    pub all: Vec<Retainer>,
    /// All that a collection would leave.
    pub bytes: u64,
}

/// The dominator tree. Node zero stands for all roots, and one node for each stack's threads.
struct Tree {
    retained: Retained,
    /// Each object's node, by its number.
    nodes: Vec<u32>,
    /// The numbers of each crowd's threads, by its node.
    crowds: FxHashMap<u32, Vec<u32>>,
    /// The soft references and finalizers in it.
    deferred: Vec<Object>,
}

/// A node that retains much.
struct Large {
    bytes: u64,
    parts: Vec<u32>,
    /// Its number and its class, if it is an object.
    object: Option<(u32, Rc<str>)>,
}

/// Objects of one class, and what they retain.
struct Shared {
    /// The number of one.
    first: u32,
    nodes: Vec<u32>,
    bytes: u64,
}

fn tree(graph: &Graph) -> Result<Tree> {
    let (heap, count) = (
        graph.session.vm().heap(),
        graph.index.len() + graph.threads.len() + 1,
    );
    let (mut builder, mut words) = (Builder::new(count), Vec::with_capacity(count));
    words.push(0);
    let (mut pass, mut nodes) = (
        graph.pass("finding retainers", Strength::Strong),
        vec![UNSEEN; graph.index.len()],
    );
    let mut by_stack = FxHashMap::<Option<StackId>, Vec<u32>>::default();
    let mut likeness = likeness(graph.session.vm().stacks());
    for &root in &graph.roots {
        let stack = graph.thread(root).and_then(&mut likeness);
        by_stack.entry(stack).or_default().push(root);
    }
    let mut crowds = FxHashMap::default();
    for (stack, roots) in by_stack {
        let is_crowd = stack.is_some() && roots.len() > 1;
        let top = if is_crowd { builder.add(0) } else { 0 };
        words.extend(is_crowd.then_some(0));
        let mut pending = Vec::from_iter(roots.iter().map(|&it| (top, it, graph.index.object(it))));
        while let Some((from, number, object)) = pending.pop() {
            if nodes[number as usize] != UNSEEN {
                builder.link(from, nodes[number as usize]);
                continue;
            }
            let node = builder.add(from);
            nodes[number as usize] = node;
            let measured = pass.follow(number, object, |_, next, target| {
                match nodes[next as usize] {
                    UNSEEN => pending.push((node, next, target)),
                    known => builder.link(node, known),
                }
            })?;
            words.push((measured.size / 8) as u32);
        }
        crowds.extend(is_crowd.then_some((top, roots)));
    }
    Ok(Tree {
        deferred: pass.finish(),
        retained: (builder.finish(|| heap.memory().check_cancelled())?).retained(&words),
        nodes,
        crowds,
    })
}

impl Tree {
    /// The objects that only the roots together dominate and that are small one by one, by their class.
    fn shared(&self, graph: &Graph) -> Result<Vec<Shared>> {
        let Retained {
            dominators, bytes, ..
        } = &self.retained;
        let (heap, mut by_class) = (
            graph.session.vm().heap(),
            FxHashMap::<Class, Shared>::default(),
        );
        for (number, &node) in (0..).zip(&self.nodes) {
            let is_top = node != UNSEEN && dominators[node as usize] == 0;
            if is_top && bytes[node as usize] * LEAST_SHARE < bytes[0] && !graph.is_root(number) {
                let new = || Shared {
                    first: number,
                    nodes: Vec::new(),
                    bytes: 0,
                };
                let shared = by_class
                    .entry(heap.class_of(graph.index.object(number))?)
                    .or_insert_with(new);
                shared.nodes.push(node);
                shared.bytes += bytes[node as usize];
            }
        }
        Ok(by_class
            .into_values()
            .filter(|it| it.bytes * LEAST_SHARE >= bytes[0])
            .collect())
    }

    /// Marks what only references of this strength keep besides, and gives its bytes and objects.
    fn extend(&mut self, graph: &Graph, strength: Strength) -> Result<(u64, u64)> {
        let mut pass = graph.pass("finding retainers", strength);
        let starts = std::mem::take(&mut self.deferred).into_iter();
        let mut pending =
            Vec::from_iter(starts.filter_map(|it| Some((graph.index.number(it)?, it, false))));
        let mut reach = |number: u32, object, pending: &mut Vec<_>| {
            if self.nodes[number as usize] == UNSEEN {
                self.nodes[number as usize] = 0;
                pending.push((number, object, true));
            }
        };
        for &number in graph
            .unfinalized
            .iter()
            .filter(|_| strength == Strength::Final)
        {
            reach(number, graph.index.object(number), &mut pending);
        }
        let (mut bytes, mut objects) = (0, 0);
        while let Some((number, object, is_new)) = pending.pop() {
            let measured =
                pass.follow(number, object, |_, next, it| reach(next, it, &mut pending))?;
            if is_new {
                (bytes, objects) = (bytes + measured.size, objects + 1);
            }
        }
        self.deferred = pass.finish();
        Ok((bytes, objects))
    }

    /// The top of the tree, as far as it retains much.
    fn large(&self, graph: &Graph) -> Result<FxHashMap<u32, Large>> {
        let Retained {
            dominators, bytes, ..
        } = &self.retained;
        let heap = graph.session.vm().heap();
        let (mut large, mut depths) = (FxHashMap::<u32, Large>::default(), FxHashMap::default());
        for (node, &size) in (0..)
            .zip(bytes)
            .filter(|it| *it.1 * LEAST_SHARE >= bytes[0])
        {
            let dominator = dominators[node as usize];
            let depth = depths.get(&dominator).map(|it| it + 1);
            if let Some(depth) = depth
                .filter(|&it| it <= DEEPEST)
                .or((node == 0).then_some(0))
            {
                large.entry(dominator).and_modify(|it| it.parts.push(node));
                large.insert(
                    node,
                    Large {
                        bytes: size,
                        parts: Vec::new(),
                        object: None,
                    },
                );
                depths.insert(node, depth);
            }
        }
        for (number, &node) in (0..).zip(&self.nodes) {
            if node != UNSEEN
                && bytes[node as usize] * LEAST_SHARE >= bytes[0]
                && let Some(it) = large.get_mut(&node)
            {
                let object = graph.index.object(number);
                it.object = Some((number, heap.name_of(heap.class_of(object)?)?));
            }
        }
        Ok(large)
    }
}

/// The parts of `node` that say better than itself where its bytes are, if any do. Those are in a class's static fields,
/// a thread's frames or an application's own objects, and not inside the JDK's collections. `passed` has the classes above.
fn parts_to_name<'a>(
    large: &'a FxHashMap<u32, Large>,
    graph: &Graph,
    node: u32,
    passed: &mut Vec<&'a str>,
) -> Option<Vec<u32>> {
    let Large {
        bytes,
        parts,
        object,
    } = &large[&node];
    let (number, class) = object.as_ref()?;
    let of_parts: u64 = parts.iter().map(|it| large[it].bytes).sum();
    // A linked list would be followed link by link, and a collection of large things would be named by each.
    let classes = Vec::from_iter(
        parts
            .iter()
            .filter_map(|it| Some(&*large[it].object.as_ref()?.1)),
    );
    let is_own =
        graph.anchors.contains_key(number) || !(frames::is_jdk(class) || class.starts_with('['));
    let repeats = classes
        .iter()
        .any(|it| !frames::is_jdk(it) && (**it == **class || passed.contains(it)));
    if of_parts * 100 < bytes * MOSTLY || repeats || !is_own && parts.len() > 1 {
        return None;
    }
    passed.push(class);
    let deeper = Vec::from_iter(
        parts
            .iter()
            .map(|&it| parts_to_name(large, graph, it, passed)),
    );
    passed.pop();
    let is_better = is_own || deeper.iter().any(Option::is_some);
    let named = parts
        .iter()
        .zip(deeper)
        .flat_map(|(&part, deeper)| deeper.unwrap_or(vec![part]));
    is_better.then(|| named.collect())
}

/// A collection is named in place of its array, which stands alone only because a running method has it too.
fn without_storage(mut path: Path) -> Path {
    if let [.., (_, _, owner), (Link::Field(_), _, class)] = &path.links[..]
        && class.starts_with('[')
        && owner.starts_with("java.util.")
    {
        path.links.pop();
    }
    path
}

impl Session {
    /// Those that keep at least a hundredth of what is alive.
    pub fn retainers(&self) -> Result<Retainers> {
        let graph = Graph::read(self)?;
        let mut tree = tree(&graph)?;
        let (large, shared) = (tree.large(&graph)?, tree.shared(&graph)?);
        let count = |node: u32| u64::from(tree.retained.objects[node as usize]);

        let name =
            |&top: &u32| parts_to_name(&large, &graph, top, &mut Vec::new()).unwrap_or(vec![top]);
        // Each with the object to seek a path to, and how many there are if it stands for several.
        let (mut all, mut sought) = (Vec::new(), Vec::new());
        for node in large[&0].parts.iter().flat_map(name) {
            let (bytes, objects) = (large[&node].bytes, count(node));
            let crowd = tree.crowds.get(&node).map_or(&[][..], Vec::as_slice);
            let oldest = crowd
                .iter()
                .filter_map(|&it| graph.thread(it))
                .min_by_key(|it| it.id);
            let by = oldest.map(|it| Kept::Threads(crowd.len(), it.clone().into()));
            all.extend(by.map(|by| Retainer { by, bytes, objects }));
            sought.extend(
                large[&node]
                    .object
                    .as_ref()
                    .map(|it| (it.0, None, bytes, objects)),
            );
        }
        for it in shared {
            let objects = it.nodes.iter().map(|&node| count(node)).sum();
            sought.push((it.first, Some(it.nodes.len()), it.bytes, objects));
        }
        let mut total = large[&0].bytes;
        for (by, strength) in [
            (Kept::Finalizers, Strength::Final),
            (Kept::Soft, Strength::Soft),
        ] {
            let (bytes, objects) = tree.extend(&graph, strength)?;
            all.push(Retainer { by, bytes, objects });
            total += bytes;
        }
        drop(tree);

        let (usual, internal) = graph.roots_by_interest();
        let (of_threads, of_vm): (Vec<u32>, Vec<u32>) =
            usual.iter().partition(|&&it| graph.thread(it).is_some());
        let targets = Vec::from_iter(sought.iter().map(|it| it.0));
        let paths = graph.paths(
            &[&of_vm, &of_threads, &internal],
            &targets,
            Strength::Strong,
        )?;
        for ((_, count, bytes, objects), path) in sought.into_iter().zip(paths) {
            let by = path.map(|path| match count {
                Some(count) => Kept::Shared(count, path),
                None => Kept::Object(without_storage(path)),
            });
            all.extend(by.map(|by| Retainer { by, bytes, objects }));
        }
        all.retain(|it| it.bytes * LEAST_SHARE >= total);
        all.sort_by_key(|it| Reverse(it.bytes));
        Ok(Retainers { all, bytes: total })
    }
}
