//! Which threads a command is about.

use std::sync::{Mutex, OnceLock, PoisonError};

use jweft_model::{Name, Reach, StackId, Stacks, State, Thread, VmState, frames, memo};
use jweft_snapshot::Fact;
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

/// The bytes from which a name is matched once, however many threads have it.
const LONG_NAME: usize = 1024;

/// Which threads to list, as the user gave it. Each field is the option of that name.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "`vthreads --help` describes each")]
pub struct Criteria {
    pub platform: bool,
    pub terminated: bool,
    pub scan: bool,
    pub hidden: bool,
    /// `--async`.
    pub tasks: bool,
    pub name: Vec<String>,
    pub frame: Vec<String>,
    pub without: Vec<String>,
    pub state: Vec<String>,
    pub id: Vec<i64>,
    pub tid: Vec<u32>,
    pub about: Vec<String>,
    pub mounted: bool,
    pub pinned: bool,
}

/// Why criteria can't be meant. Untrusted text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(String);

type Result<T> = std::result::Result<T, FilterError>;

/// The filters of one command, which all must hold. Patterns are tried once on each distinct frame.
#[derive(Clone)]
pub struct Filter {
    criteria: Criteria,
    names: Vec<Pattern>,
    states: Vec<StateName>,
    patterns: Vec<FramePattern>,
    about: Vec<Pattern>,
    /// The ids of the threads that those match, once a JVM has told.
    about_ids: OnceLock<FxHashSet<i64>>,
    /// The OS threads as the target numbers them, once it has told.
    tids: OnceLock<Vec<u32>>,
    matched: MatchCache,
    platform: bool,
    unstarted: bool,
}

/// A regular expression that also matches its own text, since a pasted frame is full of `$`, `(` and `)`.
#[derive(Clone)]
struct Pattern(Regex);

impl Pattern {
    fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text) || text.contains(self.0.as_str())
    }
}

#[derive(Clone)]
struct FramePattern {
    regex: Pattern,
    /// Whether some frame must match, or none may.
    wanted: bool,
}

/// Its ids are those of one snapshot, so each snapshot needs its own clone of a filter. A clone starts empty.
#[derive(Default)]
struct MatchCache(Mutex<Matched>);

impl Clone for MatchCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What the patterns have made of stacks, frames and names so far.
#[derive(Default)]
struct Matched {
    by_stack: Vec<Option<bool>>,
    /// For each pattern.
    by_frame: Vec<Vec<Option<bool>>>,
    /// By the address of the text, which threads with one name share. The kept name holds that address.
    by_long_name: FxHashMap<usize, (Name, bool)>,
}

impl Filter {
    /// Checks and compiles the criteria.
    pub fn new(criteria: &Criteria) -> Result<Self> {
        let wanted = criteria.frame.iter().map(|text| ("--frame", text, true));
        let unwanted = criteria
            .without
            .iter()
            .map(|text| ("--without", text, false));
        let patterns = wanted.chain(unwanted).map(|(flag, text, wanted)| {
            Ok(FramePattern {
                regex: compile(flag, text)?,
                wanted,
            })
        });
        Ok(Self {
            criteria: criteria.clone(),
            names: criteria
                .name
                .iter()
                .map(|text| compile("--name", text))
                .collect::<Result<_>>()?,
            states: criteria
                .state
                .iter()
                .map(|state| parse_state(state))
                .collect::<Result<_>>()?,
            patterns: patterns.collect::<Result<_>>()?,
            about: criteria
                .about
                .iter()
                .map(|text| compile("--about", text))
                .collect::<Result<_>>()?,
            about_ids: OnceLock::new(),
            tids: OnceLock::new(),
            matched: MatchCache::default(),
            // Whoever asks for one thread by its request or its OS thread doesn't care which kind it is.
            platform: criteria.platform || !criteria.about.is_empty() || !criteria.tid.is_empty(),
            unstarted: true,
        })
    }

    /// For a form that covers platform threads whether asked to or not.
    pub fn with_platform(self) -> Self {
        Self {
            platform: true,
            ..self
        }
    }

    /// For a form that leaves out threads not yet started, unless they were asked for.
    pub fn without_unstarted(self) -> Self {
        Self {
            unstarted: self.reach() == Reach::Heap || self.criteria.tasks,
            ..self
        }
    }

    /// Turns the ids of OS threads as this machine's tools show them into the target's own.
    pub fn translate_tids(&self, inner: impl Fn(u32) -> u32) {
        self.tids
            .get_or_init(|| self.criteria.tid.iter().map(|&tid| inner(tid)).collect());
    }

    /// Whether it has yet to be told which threads are about what it asks for. Until then all pass.
    pub fn asks_about(&self) -> bool {
        !self.about.is_empty() && self.about_ids.get().is_none()
    }

    /// Whether each pattern of `--about` matches one of these texts.
    pub fn is_about(&self, texts: &[String]) -> bool {
        self.about
            .iter()
            .all(|pattern| texts.iter().any(|text| pattern.is_match(text)))
    }

    /// Tells it which threads [`Filter::is_about`] holds for.
    pub fn set_about(&self, ids: FxHashSet<i64>) {
        self.about_ids.get_or_init(|| ids);
    }

    /// What [`Filter::set_about`] told it.
    pub fn about_ids(&self) -> Option<&FxHashSet<i64>> {
        self.about_ids.get()
    }

    /// Whether platform threads are in scope.
    pub fn lists_platform(&self) -> bool {
        self.platform
    }

    /// Whether tasks were asked for.
    pub fn lists_tasks(&self) -> bool {
        self.criteria.tasks
    }

    /// Whether hidden frames are shown and matched.
    pub fn hidden(&self) -> bool {
        self.criteria.hidden
    }

    /// What a source must tell for these filters to be applied.
    pub fn needs(&self) -> impl Iterator<Item = Fact> {
        let facts = [
            (Fact::States, !self.states.is_empty()),
            (Fact::Carriers, self.criteria.mounted),
            (Fact::Context, !self.about.is_empty()),
            (Fact::Tasks, self.criteria.tasks),
            (Fact::Pins, self.criteria.pinned),
        ];
        facts
            .into_iter()
            .filter_map(|(fact, is_needed)| is_needed.then_some(fact))
    }

    /// Whether showing `limit` threads takes the stacks of all that may pass.
    pub fn traces_all(&self, limit: Option<usize>) -> bool {
        limit.is_none() || self.reads_stacks()
    }

    /// How hard to look for the threads that were asked for.
    pub fn reach(&self) -> Reach {
        let wants_unstarted = self.names_state(State::New) && !self.criteria.tasks;
        if self.criteria.scan || self.wants_ended() || wants_unstarted {
            Reach::Heap
        } else {
            Reach::Alive
        }
    }

    /// Whether any filter was given.
    pub fn narrows(&self) -> bool {
        self.reads_stacks()
            || self.criteria.mounted
            || self.names.len()
                + self.states.len()
                + self.criteria.id.len()
                + self.criteria.tid.len()
                + self.about.len()
                > 0
    }

    /// What it was made from.
    pub fn criteria(&self) -> &Criteria {
        &self.criteria
    }

    /// Whether [`Filter::matches`] looks at stacks.
    pub fn reads_stacks(&self) -> bool {
        self.criteria.pinned || !self.patterns.is_empty()
    }

    /// Whether the thread is of a kind that a listing shows, filters apart.
    #[inline]
    pub fn in_scope(&self, thread: &Thread) -> bool {
        (thread.is_virtual || self.platform || thread.task_kind().is_some())
            && (thread.state != Some(State::New) || self.unstarted)
            && (thread.state != Some(State::Terminated) || self.wants_ended())
    }

    /// Whether the thread passes the filters that need no stack.
    #[inline]
    pub fn may_match(&self, thread: &Thread) -> bool {
        let mounted = thread.is_mounted() || thread.carrier().is_some();
        (!self.criteria.pinned || mounted)
            && (!self.criteria.mounted || mounted || thread.carries().is_some())
            && (self.criteria.id.is_empty()
                || thread.id.is_some_and(|id| self.criteria.id.contains(&id)))
            && (self.criteria.tid.is_empty()
                || thread.os_tid().is_some_and(|tid| {
                    self.tids.get().unwrap_or(&self.criteria.tid).contains(&tid)
                }))
            && (self.about_ids.get())
                .is_none_or(|ids| thread.id.is_some_and(|id| ids.contains(&id)))
            && (self.states.is_empty() || self.states.iter().any(|state| state.is_of(thread)))
            && (self.names.is_empty() || self.name_matches(&thread.name))
    }

    /// Whether the thread, of whatever kind, passes every filter. It must be traced if the filter reads stacks.
    pub fn matches(&self, thread: &Thread, stacks: &Stacks) -> bool {
        self.may_match(thread)
            && (!self.criteria.pinned || thread.pin().is_some())
            && (self.patterns.is_empty()
                || thread
                    .stack
                    .is_some_and(|stack| self.stack_matches(stack, stacks)))
    }

    /// Refuses SLEEPING where no thread has it. Only OpenJ9 has such a state, so it would hide HotSpot's sleepers.
    pub fn check_states(&self, threads: &[Thread]) -> Result<()> {
        let sleeping = StateName::Finer(VmState::Sleeping);
        if self.states.contains(&sleeping) && !threads.iter().any(|it| sleeping.is_of(it)) {
            return Err(FilterError(
                "no thread has the state SLEEPING. One in Thread.sleep is TIMED_WAITING, and --frame Thread.sleep finds it".into(),
            ));
        }
        Ok(())
    }

    /// Whether what has ended is listed too.
    pub fn wants_ended(&self) -> bool {
        self.criteria.terminated || self.names_state(State::Terminated)
    }

    fn name_matches(&self, name: &Name) -> bool {
        let matches = || self.names.iter().all(|pattern| pattern.is_match(name));
        if name.len() < LONG_NAME {
            return matches();
        }
        let mut matched = self
            .matched
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let known = matched.by_long_name.entry(name.as_ptr().addr());
        known.or_insert_with(|| (name.clone(), matches())).1
    }

    fn names_state(&self, state: State) -> bool {
        self.states.contains(&StateName::Java(state))
            || self.states.contains(&StateName::OfTask(state))
    }

    fn stack_matches(&self, stack: StackId, stacks: &Stacks) -> bool {
        let mut matched = self
            .matched
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let Matched {
            by_stack, by_frame, ..
        } = &mut *matched;
        *memo(by_stack, stack.index(), || {
            by_frame.resize(self.patterns.len(), Vec::new());
            self.patterns
                .iter()
                .zip(by_frame)
                .all(|(pattern, by_frame)| {
                    let found = frames::shown(stacks, stack, self.criteria.hidden).any(|frame| {
                        *memo(by_frame, frame.index(), || {
                            // Each form, so that `take$` finds a method and `Pool.java:12` a line.
                            let forms = [
                                frames::Element(stacks, frame).to_string(),
                                frames::Text(stacks, frame).to_string(),
                                frames::method_name(stacks, frame),
                            ];
                            forms.iter().any(|text| pattern.regex.is_match(text))
                        })
                    });
                    found == pattern.wanted
                })
        })
    }
}

/// A state that `--state` names.
#[derive(PartialEq, Clone)]
enum StateName {
    Java(State),
    Finer(VmState),
    /// One that only a task has, by what stands for it.
    OfTask(State),
}

impl StateName {
    fn is_of(&self, thread: &Thread) -> bool {
        match *self {
            Self::Java(state) => thread.state == Some(state),
            Self::Finer(VmState::Running) if thread.task_kind().is_some() => {
                thread.state == Some(State::Runnable)
            }
            Self::Finer(state) => thread.vm_state == Some(state),
            Self::OfTask(state) => thread.task_kind().is_some() && thread.state == Some(state),
        }
    }
}

fn parse_state(text: &str) -> Result<StateName> {
    let name = text.trim().to_uppercase().replace(['-', ' '], "_");
    let finer = VmState::ALL.iter().copied().find(|it| it.name() == name);
    let of_task = [State::Waiting, State::Terminated]
        .into_iter()
        .find(|it| it.name_for_task() == name);
    let named = State::named(&name)
        .map(StateName::Java)
        .or(finer.map(StateName::Finer));
    (named.or(of_task.map(StateName::OfTask))).ok_or_else(|| {
        FilterError(format!(
            "--state {name} is no thread state. Give one of {}, or a finer one of the VM's, such as PARKED",
            State::ALL.map(State::name).join(", ")
        ))
    })
}

fn compile(flag: &str, text: &str) -> Result<Pattern> {
    regex_of(flag, text).map(Pattern)
}

/// The regular expression that the user gave to `flag`.
pub fn regex_of(flag: &str, text: &str) -> Result<Regex> {
    Regex::new(text).map_err(|error| {
        // The crate draws the pattern over several lines, and gives the cause on the last.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        FilterError(format!(
            "{flag} '{text}' is no regular expression: {cause}. Put \\ before a character that stands for itself"
        ))
    })
}
