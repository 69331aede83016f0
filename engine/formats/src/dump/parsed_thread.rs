//! What a dump says of one thread, in the words that all the parsers share.

use std::rc::Rc;
use std::sync::Arc;

use jweft_model::{FrameId, Name, State};
use jweft_snapshot::{Identity, Key};

/// An object that a dump names as a lock.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lock {
    pub class: Arc<String>,
    pub key: Key,
}

impl Lock {
    pub fn identity(&self) -> Identity {
        Identity {
            class: self.class.clone(),
            hash: match self.key {
                Key::Hash(hash) => hash,
                _ => self.key.object().map_or(0, Identity::hash_for),
            },
        }
    }
}

/// How a dump refers to another thread.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ThreadRef {
    Id(i64),
    /// The address of its `java.lang.Thread`.
    Address(u64),
    Name(Name),
}

/// What a dump says of one thread.
#[derive(Default)]
pub struct ParsedThread {
    pub id: Option<i64>,
    pub name: Name,
    /// `None` where the format doesn't say, so that the frames must.
    pub is_virtual: Option<bool>,
    pub state: Option<State>,
    /// The format doesn't tell `WAITING` from `TIMED_WAITING`, so the frames must.
    pub may_be_timed: bool,
    pub is_daemon: Option<bool>,
    pub os_tid: Option<u32>,
    pub address: Option<u64>,
    pub carrier: Option<i64>,
    pub carries: Option<i64>,
    pub container: u32,
    /// Innermost first.
    pub frames: Vec<FrameId>,
    /// Why frames are missing.
    pub error: Option<Rc<str>>,
    /// The format prints every frame, however many there are.
    pub is_uncut: bool,
    pub park_blocker: Option<Lock>,
    /// What it waits to enter or waits on. Its state and its top frame tell which.
    pub awaited: Option<Lock>,
    /// It is in `Object.wait` on one of its monitors, and the dump doesn't say which.
    pub awaits_unnamed: bool,
    /// The class whose initialiser it waits for.
    pub awaited_class: Option<String>,
    /// Who holds what it waits for.
    pub owner: Option<ThreadRef>,
    /// Each monitor with the index of its frame. `None` is a lock that the compiler eliminated.
    pub monitors: Vec<(usize, Option<Lock>)>,
    /// The `java.util.concurrent` locks that it holds.
    pub synchronizers: Vec<Lock>,
}
