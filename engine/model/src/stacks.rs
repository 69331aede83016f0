//! Interned methods, frames and stacks: equal ones get one id, and stacks share the storage of a common bottom.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Class, Error, Frame, FrameId, FrameKind, Inlined, Method, MethodId, SourceMap, StackId,
};

/// Why a walk ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// It reached the thread's first frame. A thread that hasn't started, or has ended, has no frames and ends here.
    Bottom,
    /// Frames are missing, for this reason. Those that were found are right.
    Broken(Rc<str>),
}

impl End {
    /// The reason that frames are missing, if any are.
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Bottom => None,
            Self::Broken(reason) => Some(reason),
        }
    }
}

impl From<crate::Result<()>> for End {
    fn from(walked: crate::Result<()>) -> Self {
        walked.map_or_else(
            |error: Error| Self::Broken(error.to_string().into()),
            |()| Self::Bottom,
        )
    }
}

struct Table<T> {
    items: Vec<T>,
    ids: FxHashMap<T, u32>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            ids: FxHashMap::default(),
        }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    #[inline]
    fn intern(&mut self, item: T) -> u32 {
        if let Some(&id) = self.ids.get(&item) {
            return id;
        }
        let id = self.items.len() as u32;
        self.items.push(item.clone());
        self.ids.insert(item, id);
        id
    }
}

/// The caller of a stack's outermost frame.
const ROOT: u32 = u32::MAX;

/// The methods, frames and stacks of one look at a JVM. It holds no reference to the target, so it outlives a resume.
#[derive(Default)]
pub struct Stacks {
    methods: RefCell<Table<Rc<Method>>>,
    frames: RefCell<Table<Frame>>,
    /// A tree grown from the outermost frame: (caller's node, frame).
    nodes: RefCell<Table<(u32, FrameId)>>,
    /// (innermost node, end).
    stacks: RefCell<Table<(u32, End)>>,
    locking: RefCell<FxHashSet<MethodId>>,
    source_maps: RefCell<FxHashMap<Class, SourceMap>>,
}

impl Stacks {
    /// The id of `method`.
    pub fn intern_method(&self, method: Method) -> MethodId {
        MethodId::new(self.methods.borrow_mut().intern(Rc::new(method)))
    }

    /// Notes that a method is synchronized, or has such a block.
    pub fn mark_locking(&self, method: MethodId) {
        self.locking.borrow_mut().insert(method);
    }

    /// Whether a stack has a method that was marked so.
    pub fn has_locking(&self, stack: StackId) -> bool {
        let locking = self.locking.borrow();
        (self.frames(stack)).any(|frame| locking.contains(&self.frame(frame).method))
    }

    /// Has `read` give the source map of a method's class, if that is Kotlin's and has none yet.
    pub fn map_source(&self, method: &Method, read: impl FnOnce(Class) -> SourceMap) {
        let is_kotlin = |file: &str| file.ends_with(".kt") || file.ends_with(".kts");
        if let Some(class) = method
            .holder
            .filter(|_| method.file.as_deref().is_some_and(is_kotlin))
        {
            (self.source_maps.borrow_mut().entry(class)).or_insert_with(|| read(class));
        }
    }

    /// Where a frame's line came from, if it is an inline function's.
    pub fn inlined(&self, frame: FrameId) -> Option<Inlined> {
        let maps = self.source_maps.borrow();
        maps.get(&self.method_of(frame).holder?)?
            .inlined(self.frame(frame).line)
    }

    /// A frame's line in its method's file. For an inline function's code, it is that of the call.
    pub fn source_line(&self, frame: FrameId) -> i32 {
        let own = self.frame(frame).line;
        self.inlined(frame)
            .map_or(own, |it| it.call_line.unwrap_or(Frame::NO_LINE))
    }

    /// The id of `frame`.
    pub fn intern_frame(&self, frame: Frame) -> FrameId {
        FrameId::new(self.frames.borrow_mut().intern(frame))
    }

    /// The id of the hidden frame that stands for the VM's stub of that name.
    pub fn intern_stub(&self, name: &str) -> FrameId {
        self.intern_frame(Frame {
            method: self.intern_method(Method::stub(name)),
            line: Frame::NO_LINE,
            kind: FrameKind::Stub,
            hidden: true,
            approximate: false,
        })
    }

    /// The id of the stack with these frames, innermost first.
    pub fn intern(&self, frames: &[FrameId], end: End) -> StackId {
        let mut nodes = self.nodes.borrow_mut();
        let top = frames
            .iter()
            .rev()
            .fold(ROOT, |caller, &frame| nodes.intern((caller, frame)));
        StackId::new(self.stacks.borrow_mut().intern((top, end)))
    }

    /// The method behind an id.
    pub fn method(&self, id: MethodId) -> Rc<Method> {
        self.methods.borrow().items[id.index()].clone()
    }

    /// The method that a frame runs.
    pub fn method_of(&self, frame: FrameId) -> Rc<Method> {
        self.method(self.frame(frame).method)
    }

    /// The frame behind an id.
    pub fn frame(&self, id: FrameId) -> Frame {
        self.frames.borrow().items[id.index()]
    }

    /// A stack's frames, innermost first, hidden ones included.
    pub fn frames(&self, id: StackId) -> impl Iterator<Item = FrameId> + '_ {
        let mut node = self.stacks.borrow().items[id.index()].0;
        std::iter::from_fn(move || {
            let &(caller, frame) = self.nodes.borrow().items.get(node as usize)?;
            node = caller;
            Some(frame)
        })
    }

    /// Why the walk of a stack ended.
    pub fn end(&self, id: StackId) -> End {
        self.stacks.borrow().items[id.index()].1.clone()
    }

    /// Whether any stack so far lacks frames.
    pub fn any_broken(&self) -> bool {
        let stacks = self.stacks.borrow();
        stacks.items.iter().any(|(_, end)| *end != End::Bottom)
    }

    /// How many distinct methods, frames, tree nodes and stacks there are.
    pub fn sizes(&self) -> [(&'static str, usize); 4] {
        [
            ("methods", self.methods.borrow().items.len()),
            ("frames", self.frames.borrow().items.len()),
            ("stack nodes", self.nodes.borrow().items.len()),
            ("stacks", self.stacks.borrow().items.len()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(stacks: &Stacks, names: &[&str]) -> Vec<FrameId> {
        names.iter().map(|name| stacks.intern_stub(name)).collect()
    }

    #[test]
    fn equal_stacks_get_one_id_and_come_back_in_order() {
        let stacks = Stacks::default();
        let walked = frames(&stacks, &["park", "work", "run"]);
        let id = stacks.intern(&walked, End::Bottom);
        assert_eq!(
            id,
            stacks.intern(&frames(&stacks, &["park", "work", "run"]), End::Bottom)
        );
        assert_eq!(stacks.frames(id).collect::<Vec<_>>(), walked);
    }

    #[test]
    fn a_broken_stack_differs_from_a_whole_one_with_the_same_frames() {
        let stacks = Stacks::default();
        let walked = frames(&stacks, &["park"]);
        let broken = stacks.intern(&walked, End::Broken("torn".into()));
        assert_ne!(broken, stacks.intern(&walked, End::Bottom));
        assert_eq!(stacks.end(broken).error(), Some("torn"));
    }

    #[test]
    fn stacks_with_one_bottom_share_its_nodes() {
        let stacks = Stacks::default();
        stacks.intern(&frames(&stacks, &["park", "work", "run"]), End::Bottom);
        stacks.intern(&frames(&stacks, &["sleep", "work", "run"]), End::Bottom);
        assert_eq!(stacks.sizes()[2], ("stack nodes", 4));
    }
}
