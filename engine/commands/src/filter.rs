//! Which threads a command is about.

use std::sync::{Mutex, PoisonError};

use jweft_model::{Name, Reach, StackId, Stacks, State, Thread};
use regex::Regex;
use rustc_hash::FxHashMap;

use crate::failure::{Failure, Result};
use crate::frames;

/// The finer states that `--state` takes even when no thread is in them.
const FINER_STATES: &str = "STARTED RUNNING PARKING PARKED PINNED TIMED_PARKING TIMED_PARKED TIMED_PINNED UNPARKED \
    YIELDING YIELDED BLOCKING UNBLOCKED WAIT TIMED_WAIT IN_JAVA IN_NATIVE IN_VM";

/// The bytes from which a name is matched once, however many threads have it.
const LONG_NAME: usize = 1024;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Platform threads too, carriers included
    #[arg(long, global = true, help_heading = "Threads")]
    pub platform: bool,
    /// Ended threads that are still in the heap too (implies --scan)
    #[arg(long, global = true, help_heading = "Threads")]
    terminated: bool,
    /// Search the whole heap, which also finds threads not yet started
    #[arg(long, global = true, help_heading = "Threads")]
    scan: bool,
    /// Show and match the frames that the JVM hides too
    #[arg(long, global = true, help_heading = "Threads")]
    pub hidden: bool,
    /// Only threads whose name matches
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    name: Vec<String>,
    /// Only threads with a frame that matches, as in 'Pool\.take'
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    frame: Vec<String>,
    /// Only threads with no frame that matches
    #[arg(long, global = true, value_name = "RE", help_heading = "Filters")]
    without: Vec<String>,
    /// Only threads in one of these states: Java's, as in BLOCKED, or the VM's, as in PARKED
    #[arg(
        long,
        global = true,
        value_name = "S",
        value_delimiter = ',',
        help_heading = "Filters"
    )]
    state: Vec<String>,
    /// Only threads with one of these Java ids
    #[arg(long, global = true, value_name = "N", value_delimiter = ',', value_parser = parse_id, help_heading = "Filters")]
    id: Vec<i64>,
    /// Only mounted virtual threads and, with --platform, their carriers
    #[arg(long, global = true, help_heading = "Filters")]
    pub mounted: bool,
    /// Only virtual threads that can't leave their carrier
    #[arg(long, global = true, help_heading = "Filters")]
    pub pinned: bool,
}

/// A Java thread id, with or without the `#` that listings put before it.
pub fn parse_id(text: &str) -> Result<i64, &'static str> {
    text.trim()
        .trim_start_matches('#')
        .parse()
        .map_err(|_| "a thread id is a whole number, as in 31")
}

/// The filters of one command, which all must hold. Patterns are tried once on each distinct frame.
pub struct Filter<'a> {
    pub args: &'a Args,
    names: Vec<Pattern>,
    states: Vec<String>,
    patterns: Vec<FramePattern>,
    verdicts: Mutex<Verdicts>,
    platform: bool,
    unstarted: bool,
}

/// A regular expression that also matches its own text, since a pasted frame is full of `$`, `(` and `)`.
struct Pattern(Regex);

impl Pattern {
    fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text) || text.contains(self.0.as_str())
    }
}

struct FramePattern {
    regex: Pattern,
    /// Whether some frame must match, or none may.
    wanted: bool,
}

/// What the patterns have made of stacks, frames and names so far.
#[derive(Default)]
struct Verdicts {
    by_stack: Vec<Option<bool>>,
    /// For each pattern.
    by_frame: Vec<Vec<Option<bool>>>,
    /// By the address of the text, which threads with one name share. The kept name holds that address.
    by_long_name: FxHashMap<usize, (Name, bool)>,
}

impl<'a> Filter<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        let wanted = args.frame.iter().map(|text| ("--frame", text, true));
        let unwanted = args.without.iter().map(|text| ("--without", text, false));
        let patterns = wanted.chain(unwanted).map(|(flag, text, wanted)| {
            Ok(FramePattern {
                regex: compile(flag, text)?,
                wanted,
            })
        });
        Ok(Self {
            args,
            names: args
                .name
                .iter()
                .map(|text| compile("--name", text))
                .collect::<Result<_>>()?,
            states: args
                .state
                .iter()
                .map(|state| state.trim().to_uppercase().replace(['-', ' '], "_"))
                .collect(),
            patterns: patterns.collect::<Result<_>>()?,
            verdicts: Mutex::default(),
            platform: args.platform,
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
            unstarted: self.reach() == Reach::Heap,
            ..self
        }
    }

    pub fn lists_platform(&self) -> bool {
        self.platform
    }

    /// Whether hidden frames are shown and matched.
    pub fn hidden(&self) -> bool {
        self.args.hidden
    }

    pub fn wants_pinned(&self) -> bool {
        self.args.pinned
    }

    /// Whether a filter asks about states or carriers.
    pub fn needs_states(&self) -> bool {
        self.args.mounted || !self.states.is_empty()
    }

    /// How hard to look for the threads that were asked for.
    pub fn reach(&self) -> Reach {
        if self.args.scan || self.wants_ended() || self.names_state(State::New) {
            Reach::Heap
        } else {
            Reach::Alive
        }
    }

    /// Whether any filter was given.
    pub fn narrows(&self) -> bool {
        self.reads_stacks()
            || self.args.mounted
            || self.names.len() + self.states.len() + self.args.id.len() > 0
    }

    /// Whether [`Filter::matches`] looks at stacks.
    pub fn reads_stacks(&self) -> bool {
        self.args.pinned || !self.patterns.is_empty()
    }

    /// Whether the thread is of a kind that a listing shows, filters apart.
    #[inline]
    pub fn in_scope(&self, thread: &Thread) -> bool {
        (thread.is_virtual || self.platform)
            && (thread.state != Some(State::New) || self.unstarted)
            && (thread.state != Some(State::Terminated) || self.wants_ended())
    }

    /// Whether the thread passes the filters that need no stack.
    #[inline]
    pub fn may_match(&self, thread: &Thread) -> bool {
        let mounted = is_mounted(thread);
        (!self.args.pinned || mounted)
            && (!self.args.mounted || mounted || thread.carries().is_some())
            && (self.args.id.is_empty() || thread.id.is_some_and(|id| self.args.id.contains(&id)))
            && (self.states.is_empty() || self.states.iter().any(|state| has_state(thread, state)))
            && (self.names.is_empty() || self.name_matches(&thread.name))
    }

    /// Whether the thread, of whatever kind, passes every filter. It must be traced if the filter reads stacks.
    pub fn matches(&self, thread: &Thread, stacks: &Stacks) -> bool {
        self.may_match(thread)
            && (!self.args.pinned || thread.pin().is_some())
            && (self.patterns.is_empty()
                || thread
                    .stack
                    .is_some_and(|stack| self.stack_matches(stack, stacks)))
    }

    /// Refuses a state that neither Java nor a VM has, since it is most likely a slip.
    pub fn check_states(&self, threads: &[Thread]) -> Result<()> {
        let java = State::ALL.map(State::name);
        let is_known = |state: &str| {
            java.contains(&state)
                || FINER_STATES.split(' ').any(|finer| finer == state)
                || threads.iter().any(|thread| has_state(thread, state))
        };
        match self.states.iter().find(|state| !is_known(state)) {
            Some(state) if state == "SLEEPING" => Err(Failure::Usage(
                "no thread has the state SLEEPING. One in Thread.sleep is TIMED_WAITING, and --frame Thread.sleep finds it".into(),
            )),
            Some(state) => Err(Failure::Usage(format!(
                "--state {state} is no thread state. Give one of {}, or a finer one of the VM's, such as PARKED",
                java.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// Whether what has ended is listed too.
    pub fn wants_ended(&self) -> bool {
        self.args.terminated || self.names_state(State::Terminated)
    }

    fn name_matches(&self, name: &Name) -> bool {
        let matches = || self.names.iter().all(|pattern| pattern.is_match(name));
        if name.len() < LONG_NAME {
            return matches();
        }
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        let known = verdicts.by_long_name.entry(name.as_ptr().addr());
        known.or_insert_with(|| (name.clone(), matches())).1
    }

    fn names_state(&self, state: State) -> bool {
        self.states.iter().any(|name| name == state.name())
    }

    fn stack_matches(&self, stack: StackId, stacks: &Stacks) -> bool {
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        let Verdicts {
            by_stack, by_frame, ..
        } = &mut *verdicts;
        *memo(by_stack, stack.index(), || {
            by_frame.resize(self.patterns.len(), Vec::new());
            self.patterns
                .iter()
                .zip(by_frame)
                .all(|(pattern, by_frame)| {
                    let found = frames::shown(stacks, stack, self.args.hidden).any(|frame| {
                        *memo(by_frame, frame.index(), || {
                            // Both forms, so that `take$` finds a method and `Pool.java:12` a line.
                            let forms = [
                                frames::Element(stacks, frame).to_string(),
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

/// Whether this is a virtual thread that an OS thread runs.
pub fn is_mounted(thread: &Thread) -> bool {
    thread.is_virtual && thread.on_os.is_some()
}

/// The entry for an interned id in a table that grows on demand, computed on first use.
pub fn memo<T>(table: &mut Vec<Option<T>>, index: usize, compute: impl FnOnce() -> T) -> &T {
    if table.len() <= index {
        table.resize_with(index + 1, || None);
    }
    table[index].get_or_insert_with(compute)
}

/// The VM's state, unless it has the name of one of Java's, where it can mean something else: to HotSpot, every
/// platform thread that waits is BLOCKED.
pub fn finer_state(thread: &Thread) -> Option<&'static str> {
    thread
        .vm_state
        .filter(|&finer| State::ALL.iter().all(|state| state.name() != finer))
}

fn has_state(thread: &Thread, name: &str) -> bool {
    thread.state.map(State::name) == Some(name) || finer_state(thread) == Some(name)
}

fn compile(flag: &str, text: &str) -> Result<Pattern> {
    Regex::new(text).map(Pattern).map_err(|error| {
        // The crate draws the pattern over several lines, and gives the cause on the last.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        Failure::Usage(format!(
            "{flag} '{text}' is no regular expression: {cause}. Put \\ before a character that stands for itself"
        ))
    })
}
