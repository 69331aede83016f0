//! The executors, pools and scopes that threads were started in.

use jweft_model::Object;

/// The kinds of [`Container`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ContainerKind {
    /// Threads that were started directly.
    Root,
    /// A thread-per-task executor.
    Executor,
    /// A pool of workers.
    Pool,
    /// A structured-concurrency scope.
    Scope,
}

impl ContainerKind {
    /// The kind of a container of this class.
    pub fn of(class: &str, has_parent: bool, has_owner: bool) -> Self {
        match (has_parent, has_owner) {
            (false, _) => Self::Root,
            (_, true) => Self::Scope,
            _ if class.ends_with("ThreadPerTaskExecutor") => Self::Executor,
            _ => Self::Pool,
        }
    }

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

/// A `jdk.internal.vm.ThreadContainer`.
#[derive(Clone, Debug)]
pub struct Container {
    /// What it is.
    pub kind: ContainerKind,
    /// Its `toString()`, by which the JDK's thread dumps name it. Untrusted text.
    pub identity: String,
    /// Its `name()`. Untrusted text.
    pub name: Option<String>,
    /// The container itself.
    pub object: Option<Object>,
    /// Its parent's index, which is lower than its own. `None` for the root.
    pub parent: Option<usize>,
    /// The id of the thread that opened it, for a scope.
    pub owner: Option<i64>,
    /// For an executor or a pool, a hash that it keeps when it moves.
    pub registration: Option<u32>,
}

impl Container {
    /// The root of a source that names none.
    pub fn root() -> Self {
        Self {
            kind: ContainerKind::Root,
            identity: "<root>".into(),
            name: None,
            object: None,
            parent: None,
            owner: None,
            registration: None,
        }
    }

    /// The name that the application gave it. A scope without one takes its own identity string.
    pub fn given_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| {
            self.kind != ContainerKind::Root
                && !name.starts_with("java.util.concurrent.StructuredTaskScope")
        })
    }
}

/// The tree of containers, and where each thread is in it.
#[derive(Clone, Debug)]
pub struct Containers {
    /// The root first.
    pub all: Vec<Container>,
    /// For each of the snapshot's threads, an index into `all`.
    pub of_thread: Vec<u32>,
}
