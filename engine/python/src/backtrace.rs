//! What gdb's unwinder and frame filter need: the caller of a frame of generated code, and the Java methods in it.
//!
//! They run while gdb is building its frames, when it can't switch threads. So they have a session of their own, which
//! learns each thread's registers from the first frame that gdb shows it.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use jweft_commands::{Safe, Session};
use jweft_model::{Detail, FrameKind, Result, Thread};
use jweft_target::{Address, Arch, Registers, Search};
use pyo3::prelude::*;

use crate::callback::{call, enter};
use crate::target::{self, KnownRegisters};

/// A line of a backtrace: its function, source file and line number.
type Line = (String, Option<String>, Option<i32>);

/// The caller's registers by name. Without any, the stack ends here.
type Caller = Vec<(&'static str, u64)>;

fn file_name(library: &std::path::Path) -> &str {
    (library.file_name().and_then(|name| name.to_str())).unwrap_or_default()
}

/// Whether a process that loads this library has a JVM.
#[pyfunction]
pub(crate) fn is_jvm_library(library: PathBuf) -> bool {
    file_name(&library) == "libjvm.so"
}

/// Whether code in this library can stand for Java frames. No other needs the VM to be opened.
#[pyfunction]
pub(crate) fn may_run_java(library: PathBuf) -> bool {
    file_name(&library).starts_with("libj9")
}

/// The registers that [`Backtraces`] takes, in order.
#[pyfunction]
pub(crate) fn register_names(processor: &str) -> PyResult<&'static [&'static str]> {
    Ok(target::arch(processor)?.register_names())
}

/// What is known of one OS thread.
#[derive(Default)]
struct Descent {
    /// As the VM knows the thread.
    os_tid: u32,
    /// Its Java frames, each with its place on the OS stack.
    lines: Vec<(Address, Line)>,
    /// The frames stepped over, by pc and stack pointer: the VM's name for each, and where it ends.
    frames: HashMap<(u64, u64), (String, Address)>,
    ends: BTreeSet<Address>,
}

/// The OS threads' backtraces at one stop.
#[pyclass(unsendable, frozen)]
pub(crate) struct Backtraces {
    host: Py<PyAny>,
    arch: Arch,
    tops: KnownRegisters,
    /// `None` where no JVM can be read, and gdb is left to itself.
    session: OnceCell<Option<Session>>,
    /// By OS thread, so that `thread apply all bt` lists them once and not once each.
    platform: OnceCell<HashMap<u32, Thread>>,
    descents: RefCell<HashMap<u32, Descent>>,
}

#[pymethods]
impl Backtraces {
    #[new]
    fn new(target: Py<PyAny>, processor: &str) -> PyResult<Self> {
        Ok(Self {
            host: target,
            arch: target::arch(processor)?,
            tops: KnownRegisters::default(),
            session: OnceCell::new(),
            platform: OnceCell::new(),
            descents: RefCell::default(),
        })
    }

    fn has_top(&self, tid: u32) -> bool {
        self.tops.borrow().contains_key(&tid)
    }

    /// Records the registers of a thread's innermost frame.
    fn set_top(&self, tid: u32, registers: Vec<Option<u64>>) {
        let registers = target::registers(self.arch, registers);
        self.tops.borrow_mut().insert(tid, registers);
    }

    /// Steps over a frame, unless gdb can do so by itself.
    fn step(&self, tid: u32, registers: Vec<Option<u64>>) -> PyResult<Option<Caller>> {
        enter(|| self.step_over(tid, &target::registers(self.arch, registers)))
    }

    /// What to show for a frame; nothing unless [`Self::step`] has stepped over it.
    fn lines(&self, tid: u32, pc: u64, sp: u64) -> Vec<Line> {
        let descents = self.descents.borrow();
        let found = (descents.get(&tid)).and_then(|it| Some((it, it.frames.get(&(pc, sp))?)));
        let Some((descent, (name, end))) = found else {
            return Vec::new();
        };
        let above = |limit: &Address| descent.lines.partition_point(|(at, _)| at < limit);
        let first = descent.ends.range(..end).next_back().map_or(0, above);
        let inside = descent.lines.get(first..above(end)).unwrap_or_default();
        let mut lines: Vec<_> = inside.iter().map(|(_, line)| line.clone()).collect();
        if lines.is_empty() || *end == NO_END {
            lines.push(remark(name));
        }
        lines
    }
}

/// The end of a frame that can't be stepped over. All the remaining Java frames are shown in it.
const NO_END: Address = Address(u64::MAX);

impl Backtraces {
    fn session(&self) -> Option<&Session> {
        let open = |py: Python<'_>| {
            let tops = Some(self.tops.clone());
            match target::open(self.host.bind(py), &Search::default(), tops) {
                Err(raised) if raised.is_instance_of::<crate::Error>(py) => Ok(None),
                opened => opened.map(Some),
            }
        };
        self.session
            .get_or_init(|| Session::open(call(open)??).ok())
            .as_ref()
    }

    fn step_over(&self, tid: u32, registers: &Registers) -> Option<Caller> {
        let (pc, sp) = registers.pc().zip(registers.sp())?;
        let session = self.session()?;
        let mut descents = self.descents.borrow_mut();
        let descent = (descents.entry(tid)).or_insert_with(|| self.descend(session, tid));
        let is_top = (self.tops.borrow().get(&tid)).is_some_and(|top| top.sp() == Some(sp));
        let (name, caller) = match session.vm().step(descent.os_tid, registers, is_top) {
            Ok(step) => step.map(|step| (step.name.to_string(), step.caller))?,
            Err(_) if session.process().module_at(pc).is_some() => return None,
            // gdb would go on by guesswork.
            Err(error) => (error.to_string(), Registers::new(self.arch)),
        };
        let end = caller.sp().unwrap_or(NO_END);
        descent.frames.insert((pc.0, sp.0), (name, end));
        descent.ends.insert(end);
        let names = self.arch.register_names();
        let named = |(number, value)| (names[usize::from(number)], value);
        Some(caller.iter().map(named).collect())
    }

    fn descend(&self, session: &Session, tid: u32) -> Descent {
        let mut descent = Descent {
            os_tid: session.process().inner_tid(tid),
            ..Descent::default()
        };
        let read = match self.thread_on(session, descent.os_tid) {
            Ok(Some(thread)) => descent.read(session, &thread),
            absent => absent.map(drop),
        };
        if let Err(error) = read {
            descent.remark(&format!("Java frames are missing: {error}"));
        }
        descent
    }

    fn thread_on(&self, session: &Session, os_tid: u32) -> Result<Option<Thread>> {
        let platform = self.platform.get_or_init(|| {
            let threads = session.vm().platform_threads().into_iter().flatten();
            threads.filter_map(|it| Some((it.os_tid()?, it))).collect()
        });
        match platform.get(&os_tid) {
            Some(thread) if thread.carries().is_none() => Ok(Some(thread.clone())),
            _ => session.thread_on(os_tid),
        }
    }
}

impl Descent {
    fn read(&mut self, session: &Session, thread: &Thread) -> Result<()> {
        self.os_tid = thread.os_tid().unwrap_or(self.os_tid);
        self.add(session, thread);
        if let Some(carrier) = thread.carrier() {
            self.remark(&format!(
                "virtual thread {} above, its carrier {} below",
                label(thread.id, &thread.name),
                label(carrier.id, &carrier.name)
            ));
            self.add(session, &session.vm().thread_at(carrier.object.address())?);
        }
        Ok(())
    }

    fn add(&mut self, session: &Session, thread: &Thread) {
        let stacks = session.vm().stacks();
        let walk = session.vm().walk(thread, Detail::Frames);
        for activation in &walk.activations {
            let frame = stacks.frame(activation.frame);
            let method = stacks.method(frame.method);
            let mut name = match frame.kind {
                FrameKind::Stub => format!("<{}>", method.name),
                _ => format!("{}.{}", method.class, method.name),
            };
            let how = frame.kind.name().filter(|_| frame.kind != FrameKind::Stub);
            match (how, frame.approximate) {
                (Some(how), true) => name += &format!(" [{how}, approximate]"),
                (Some(how), false) => name += &format!(" [{how}]"),
                (None, _) => {}
            }
            let line = (frame.line >= 0).then_some(frame.line);
            let file = method.file.as_deref().map(|file| Safe(file).to_string());
            let place = activation.os_position.unwrap_or_else(|| self.last_place());
            self.lines
                .push((place, (Safe(&name).to_string(), file, line)));
        }
        if let Some(error) = walk.end.error() {
            self.remark(&format!("Java frames are missing: {error}"));
        }
    }

    fn last_place(&self) -> Address {
        self.lines.last().map_or(Address::NULL, |(place, _)| *place)
    }

    fn remark(&mut self, text: &str) {
        self.lines.push((self.last_place(), remark(text)));
    }
}

/// A line that is no method.
fn remark(text: &str) -> Line {
    (format!("<{}>", Safe(text)), None, None)
}

fn label(id: Option<i64>, name: &str) -> String {
    let id = id.map_or("?".to_owned(), |id| id.to_string());
    match name {
        "" => format!("#{id}"),
        name => format!("#{id} \"{name}\""),
    }
}
