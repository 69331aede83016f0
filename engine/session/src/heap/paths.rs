//! The shortest chain of references from a root to an object.

use std::collections::VecDeque;
use std::rc::Rc;

use jweft_model::{Error, FrameId, Object, Result, RootKind, SlotKind, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Anchor, Graph};
use super::references::{Place, RUN, Strength};
use crate::Session;

/// The links that are kept of each end of a longer path.
const END: usize = 5000;

/// Where a path starts. The names are untrusted text.
pub enum Root {
    /// A loaded class, whose static fields are its links.
    Class(Rc<str>),
    /// The strings and call sites of a class's code.
    Constants(Rc<str>),
    /// A JNI global reference.
    JniGlobal,
    /// An exception that is being thrown.
    Thrown,
    /// The VM itself.
    Internal,
    /// The VM's list of the objects whose finalizers have yet to run.
    Finalizer,
    /// A live thread.
    Thread(Box<Thread>),
}

/// How one object refers to the next. The names are untrusted text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Link {
    /// By a field, static or not.
    Field(Rc<str>),
    /// As an element.
    Element(u32),
    /// By a slot of one of its frames, with the slot's name or number.
    Slot(FrameId, SlotKind, String),
    /// By a JNI local reference that belongs to no frame.
    Handle,
    /// Perhaps by a register or a word of a frame that is running.
    Loose,
    /// By so many links that are left out.
    Omitted(usize),
}

/// A chain of references.
pub struct Path {
    /// Why the first object is alive.
    pub root: Root,
    /// That object, and its class.
    pub start: (Object, Rc<str>),
    /// Each link, with the object that it leads to and that one's class.
    pub links: Vec<(Link, Object, Rc<str>)>,
    /// The method that each lambda among these objects runs.
    lambdas: FxHashMap<Object, String>,
}

impl Path {
    /// The object that it leads to, and its class.
    pub fn end(&self) -> (Object, &str) {
        (self.links.last()).map_or((self.start.0, &self.start.1), |it| (it.1, &it.2))
    }

    /// For a lambda on the path, the method that it runs. Untrusted text.
    pub fn lambda(&self, object: Object) -> Option<&str> {
        self.lambdas.get(&object).map(String::as_str)
    }
}

/// What keeps an object alive.
pub struct Reachability {
    /// The object.
    pub object: Object,
    /// `None` for garbage.
    pub path: Option<Path>,
    /// Whether every path has a soft or a weak reference in it, or a finalizer's.
    pub is_weak: bool,
}

/// The object from which a search first came to each, plus one. So pages that it never comes to cost no memory.
struct Parents(Vec<u32>);

impl Parents {
    /// A root is its own.
    fn of(&self, number: u32) -> Option<u32> {
        self.0[number as usize].checked_sub(1)
    }

    /// Whether it had none.
    #[inline]
    fn offer(&mut self, number: u32, parent: u32) -> bool {
        let known = &mut self.0[number as usize];
        let is_first = *known == 0;
        if is_first {
            *known = parent + 1;
        }
        is_first
    }
}

impl Graph<'_> {
    /// The shortest path to each of `targets`. Each of the `rounds` of roots is tried only once those before have failed.
    pub(super) fn paths(
        &self,
        rounds: &[&[u32]],
        targets: &[u32],
        weakest: Strength,
    ) -> Result<Vec<Option<Path>>> {
        let (mut pass, mut parents) = (
            self.pass("seeking paths", weakest),
            Parents(vec![0; self.index.len()]),
        );
        let mut sought = FxHashSet::from_iter(
            targets
                .iter()
                .copied()
                .filter(|it| !self.anchors.contains_key(it)),
        );
        self.roots.iter().for_each(|&it| _ = parents.offer(it, it));
        for roots in rounds {
            let mut queue = VecDeque::new();
            for &root in *roots {
                if parents.offer(root, root) {
                    sought.remove(&root);
                }
                queue.push_back((root, self.index.object(root)));
            }
            while let Some((number, object)) = queue.pop_front().filter(|_| !sought.is_empty()) {
                pass.follow(number, object, |_, next, target| {
                    if parents.offer(next, number) {
                        queue.push_back((next, target));
                        sought.remove(&next);
                    }
                })?;
            }
        }
        pass.finish();
        let path =
            |&target: &u32| (parents.of(target)).map(|_| self.path(target, &parents, weakest));
        targets.iter().map(|it| path(it).transpose()).collect()
    }

    fn path(&self, target: u32, parents: &Parents, weakest: Strength) -> Result<Path> {
        let heap = self.session.vm().heap();
        let parent = |&it: &u32| parents.of(it).filter(|&parent| parent != it);
        let mut chain = Vec::from_iter(std::iter::successors(Some(target), parent));
        chain.reverse();
        let named = |number| {
            let object = self.index.object(number);
            Ok::<_, Error>((object, heap.name_of(heap.class_of(object)?)?))
        };
        let start = named(chain[0])?;
        let root = match self.anchors.get(&chain[0]).copied() {
            None => Root::Finalizer,
            Some(Anchor::Thread(index)) => {
                Root::Thread(self.threads[index as usize].clone().into())
            }
            Some(Anchor::Vm(RootKind::JniGlobal)) => Root::JniGlobal,
            Some(Anchor::Vm(RootKind::Thrown)) => Root::Thrown,
            Some(Anchor::Vm(RootKind::Internal)) => Root::Internal,
            Some(Anchor::Vm(RootKind::Constants(class))) => Root::Constants(heap.name_of(class)?),
            Some(Anchor::Vm(RootKind::Mirror)) => Root::Class(
                heap.mirrored(start.0)?
                    .map_or(Ok(start.1.clone()), |it| heap.name_of(it))?,
            ),
        };
        let (mut pass, mut links, mut at) = (self.pass("naming a path", weakest), Vec::new(), 1);
        while at < chain.len() {
            let omitted = if at == END + 1 {
                chain.len().saturating_sub(2 * END + 1)
            } else {
                0
            };
            let (from, mut link) = (self.index.object(chain[at - 1]), None::<(Link, bool)>);
            at += omitted.saturating_sub(1);
            let (object, class) = named(chain[at])?;
            match omitted {
                0 => pass
                    .follow(chain[at - 1], from, |place, number, _| {
                        // A variable with a name says more than an operand.
                        let is_named =
                            matches!(place, Place::Frame(_, slot) if slot.name.is_some());
                        if number == chain[at]
                            && link
                                .as_ref()
                                .is_none_or(|&(_, was_named)| is_named && !was_named)
                        {
                            link = Some((self.link(from, place, object), is_named));
                        }
                    })
                    .map(drop)?,
                count => link = Some((Link::Omitted(count), false)),
            }
            links.push((link.map_or(Link::Omitted(1), |it| it.0), object, class));
            at += 1;
        }
        let mut lambdas = FxHashMap::default();
        for object in links.iter().map(|it| it.1).chain([start.0]) {
            let method = self.session.lambda_name(heap.class_of(object)?)?;
            lambdas.extend(method.map(|it| (object, it)));
        }
        Ok(Path {
            root,
            start,
            links,
            lambdas,
        })
    }

    fn link(&self, from: Object, place: Place, to: Object) -> Link {
        match place {
            Place::Handle => Link::Handle,
            Place::Loose => Link::Loose,
            Place::Field(field)
                if !field.is_static
                    && self
                        .session
                        .objects()
                        .at(from)
                        .is_a("java.lang.Class")
                        .unwrap_or(false) =>
            {
                Link::Field(format!("class.{}", field.name).into())
            }
            Place::Field(field) => Link::Field(field.name.clone()),
            Place::Frame(frame, slot) => Link::Slot(
                frame,
                slot.kind,
                slot.name
                    .as_deref()
                    .map_or(slot.index.to_string(), String::from),
            ),
            Place::Elements(first) => {
                let is_there = |&index: &u32| matches!(self.session.vm().heap().element(from, index), Ok(Some(it)) if it == to);
                Link::Element((first..first + RUN).find(is_there).unwrap_or(first))
            }
        }
    }
}

impl Session {
    /// The shortest strong path to an object or, without one, the shortest of any strength.
    pub fn reachability(&self, object: Object) -> Result<Reachability> {
        let graph = Graph::read(self)?;
        let find = |rounds: &[&[u32]], weakest| match graph.index.number(object) {
            Some(number) => Ok(graph.paths(rounds, &[number], weakest)?.pop().flatten()),
            None => Result::Ok(None),
        };
        let (usual, internal) = graph.roots_by_interest();
        let (path, is_weak) = match find(&[&usual, &internal], Strength::Strong)? {
            Some(path) => (Some(path), false),
            None => (
                find(&[&usual, &internal, &graph.unfinalized], Strength::Weak)?,
                true,
            ),
        };
        Ok(Reachability {
            object,
            is_weak: is_weak && path.is_some(),
            path,
        })
    }
}
