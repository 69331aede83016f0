//! What is known of a resource beyond its kind and its holders.

/// What threads wait to do with a resource that can be used in several ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the word used in records")]
pub enum Action {
    Read,
    Write,
    Connect,
    Resolve,
    Open,
    Lock,
    Put,
    Take,
}

impl Action {
    /// The word used in records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Connect => "connect",
            Self::Resolve => "resolve",
            Self::Open => "open",
            Self::Lock => "lock",
            Self::Put => "put",
            Self::Take => "take",
        }
    }
}

/// Something about a resource that may explain why its waiters wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Remark {
    /// The output of a child process is a pipe that no thread is reading.
    OutputUnread,
    /// An executor whose end is awaited has not been shut down.
    NotShutDown,
    /// A task has not started, and is in no queue that jweft knows.
    NeverQueued,
    /// No live thread runs code that would free it.
    NoUser,
    /// Nothing refers to it but those that wait for it.
    Unreachable,
    /// Only a message in the mailbox of the actor that waits for it leads to it.
    InOwnMailbox,
}

/// One thing that a pool has lent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loan {
    /// The thread that refers to it.
    pub thread: usize,
    /// The statement that it runs, cut short and without passwords.
    pub sql: Option<String>,
}

/// Each fact is `None` where it doesn't apply or could not be read. The texts are untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// What the application, the library or the OS calls it.
    pub name: Option<String>,
    /// The field that holds it, as in `shop.Orders.queue`.
    pub field: Option<String>,
    /// The other end of a socket, or where a pool's connections lead.
    pub peer: Option<String>,
    /// A file's path.
    pub path: Option<String>,
    /// What its waiters want of it.
    pub action: Option<Action>,
    /// Its most workers, connections, elements or parties.
    pub capacity: Option<usize>,
    /// How many of those are taken.
    pub in_use: Option<usize>,
    /// The tasks or elements in its queue.
    pub queued: Option<usize>,
    /// What a latch has yet to count.
    pub remaining: Option<usize>,
    /// What a pool has lent to threads.
    pub loans: Vec<Loan>,
    /// What a pool has lent, and no thread refers to.
    pub unheld: Option<usize>,
    /// The file descriptors through which a file or a child process is read.
    pub descriptors: Vec<i64>,
    /// The one method that would free it, as in `shop.Pool.release`, if no thread is on its way there.
    pub freed_in: Option<String>,
    /// The coroutine that holds it, or that computes it, with that one's name.
    pub holder: Option<(jweft_model::Object, jweft_model::Name)>,
    /// See [`Remark`].
    pub remark: Option<Remark>,
}

/// The facts of a resource that has none.
pub(crate) static NO_FACTS: std::sync::LazyLock<Facts> = std::sync::LazyLock::new(Facts::default);
