//! What a debugger's own backtraces need: the caller of a frame of generated code, and the Java methods in it with
//! their variables.
//!
//! This runs while the debugger is building its frames, when it can't switch threads. So it has a session of its own,
//! which learns each thread's registers from the first frame that the debugger shows it.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use jweft_commands::{jni_text, variable_texts};
use jweft_model::text::Safe;
use jweft_model::{Activation, Detail, FrameKind, JavaFrames, Thread};
use jweft_session::Session;
use jweft_target::{Address, Arch, Process, Registers, Search};
use pyo3::prelude::*;

use crate::callback::{call, enter};
use crate::stop::open_session;
use crate::target::{self, KnownRegisters};

/// A line of a backtrace: its function, source file and line number, and which of the thread's Java frames it is.
type Line = (String, Option<String>, Option<i32>, Option<usize>);

/// A frame's pc and stack pointer, whether that pc is a return address, and its line unless it is a native function's.
type Row = (Option<u64>, Option<u64>, bool, Option<Line>);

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

/// One OS thread's backtrace, as far as gdb has unwound it.
struct Backtrace {
    /// As the VM knows the thread.
    os_tid: u32,
    /// The Java threads on it: a mounted one, and then its carrier.
    threads: Vec<Thread>,
    /// Theirs, in that order, with their slots once a variable has been asked for.
    activations: Vec<Activation>,
    has_slots: bool,
    java: JavaFrames,
    /// For each of the Java frames, its line and any remarks that follow it.
    lines: Vec<Vec<Line>>,
    /// The remarks that come before any Java frame.
    leading: Vec<Line>,
    /// By pc and stack pointer. gdb asks again whenever it has dropped its own frames.
    frames: HashMap<(u64, u64), Frame>,
}

/// A frame that the VM has stepped over.
struct Frame {
    lines: Vec<Line>,
    caller: Caller,
}

/// The OS threads' backtraces at one stop.
#[pyclass(unsendable, frozen)]
pub(crate) struct Backtraces {
    host: Py<PyAny>,
    arch: Arch,
    tops: KnownRegisters,
    process: OnceCell<Result<Rc<Process>, String>>,
    session: OnceCell<Result<Session, String>>,
    /// By OS thread, so that `thread apply all bt` lists them once and not once each.
    platform: OnceCell<HashMap<u32, Thread>>,
    threads: RefCell<HashMap<u32, Backtrace>>,
}

#[pymethods]
impl Backtraces {
    #[new]
    fn new(target: Py<PyAny>, processor: &str) -> PyResult<Self> {
        Ok(Self {
            host: target,
            arch: target::arch(processor)?,
            tops: KnownRegisters::default(),
            process: OnceCell::new(),
            session: OnceCell::new(),
            platform: OnceCell::new(),
            threads: RefCell::default(),
        })
    }

    /// Records the registers of a thread's innermost frame.
    fn set_top(&self, tid: u32, registers: Vec<Option<u64>>) {
        let registers = target::registers(self.arch, registers);
        self.tops.borrow_mut().insert(tid, registers);
    }

    /// Steps over a frame, unless gdb can do so by itself. Raises `Error` if the frame needs a JVM that can't be read.
    fn step(&self, tid: u32, registers: Vec<Option<u64>>) -> PyResult<Option<Caller>> {
        let registers = target::registers(self.arch, registers);
        enter(|| self.step_over(tid, &registers))?.map_err(crate::error)
    }

    /// What to show for a frame; nothing unless [`Self::step`] has stepped over it.
    fn lines(&self, tid: u32, pc: u64, sp: u64) -> Vec<Line> {
        let threads = self.threads.borrow();
        let frame = threads.get(&tid).and_then(|it| it.frames.get(&(pc, sp)));
        frame.map_or_else(Vec::new, |frame| frame.lines.clone())
    }

    /// The name and the text of each variable of the Java frame that a [`Line`] numbers.
    fn variables(&self, tid: u32, number: usize) -> PyResult<Vec<(String, String)>> {
        self.ask(|session| {
            let mut threads = self.threads.borrow_mut();
            let Some(thread) = threads.get_mut(&tid) else {
                return Ok(Vec::new());
            };
            if !std::mem::replace(&mut thread.has_slots, true) {
                let walks = thread
                    .threads
                    .iter()
                    .map(|it| session.vm().walk(it, Detail::Slots));
                thread.activations = walks.flat_map(|walk| walk.activations).collect();
            }
            let slots = thread
                .activations
                .get(number)
                .map_or(&[][..], |it| &it.slots);
            variable_texts(session, slots).map_err(|failure| failure.to_string())
        })
    }

    /// What a value of one of JNI's types stands for.
    fn jni_text(&self, pointee: &str, word: u64, tid: u32) -> PyResult<String> {
        self.ask(|session| Ok(jni_text(session, pointee, Address(word), Some(tid))))
    }

    /// A thread's whole stack, for a debugger that takes no help with single frames.
    fn unwind(&self, tid: u32) -> PyResult<Vec<Row>> {
        self.ask(|session| {
            let (mut thread, mut rows) = (self.read_thread(session, tid), Vec::new());
            let frames = session.unwind(thread.os_tid, &thread.activations);
            for frame in frames.map_err(|error| error.to_string())? {
                let word = |get: fn(&Registers) -> Option<Address>| {
                    Some(get(frame.registers.as_ref()?)?.0)
                };
                let row = |line| {
                    (
                        word(Registers::pc),
                        word(Registers::sp),
                        !frame.interrupted,
                        line,
                    )
                };
                let Some(name) = &frame.remark else {
                    rows.push(row(None));
                    continue;
                };
                let mut lines = thread.lines(frame.java.clone());
                if lines.is_empty() || frame.registers.is_none() {
                    lines.insert(0, remark(name));
                }
                rows.extend(lines.into_iter().map(Some).map(row));
            }
            Ok(rows)
        })
    }
}

impl Backtraces {
    fn process(&self) -> Result<&Rc<Process>, &String> {
        let open = |py: Python<'_>| {
            let tops = Some(self.tops.clone());
            match target::open(self.host.bind(py), &Search::default(), tops) {
                Err(raised) if raised.is_instance_of::<crate::Error>(py) => {
                    Ok(Err(raised.value(py).to_string()))
                }
                opened => opened.map(Ok),
            }
        };
        // If the callback raised anything else, `enter` raises that in place of this text.
        (self.process)
            .get_or_init(|| call(open).unwrap_or_else(|| Err("interrupted".into())))
            .as_ref()
    }

    fn session(&self) -> Result<&Session, &String> {
        let process = self.process()?;
        let open = || {
            let session = open_session(process.clone()).map_err(|error| error.to_string())?;
            let loss = session.loss().map(str::to_owned);
            loss.map_or(Ok(session), Err)
        };
        self.session.get_or_init(open).as_ref()
    }

    fn ask<T>(&self, work: impl FnOnce(&Session) -> Result<T, String>) -> PyResult<T> {
        enter(|| work(self.session()?))?.map_err(crate::error)
    }

    fn step_over(&self, tid: u32, registers: &Registers) -> Result<Option<Caller>, &String> {
        let Some((pc, sp)) = registers.pc().zip(registers.sp()) else {
            return Ok(None);
        };
        let process = self.process()?;
        let module = process.module_at(pc);
        if module.is_some_and(|module| !may_run_java(module.path().into())) {
            return Ok(None);
        }
        let session = self.session()?;
        let mut threads = self.threads.borrow_mut();
        let thread = (threads.entry(tid)).or_insert_with(|| self.read_thread(session, tid));
        if let Some(frame) = thread.frames.get(&(pc.0, sp.0)) {
            return Ok(Some(frame.caller.clone()));
        }
        let is_top = (self.tops.borrow().get(&tid)).is_some_and(|top| top.sp() == Some(sp));
        let frame = match thread.java.step(session.vm(), registers, is_top) {
            Ok(None) => return Ok(None),
            Ok(Some(step)) => {
                let mut lines = thread.lines(step.java);
                if lines.is_empty() {
                    lines.push(remark(&step.name));
                }
                let names = self.arch.register_names();
                let named = |(number, value)| (names[usize::from(number)], value);
                let caller = step.caller.iter().map(named).collect();
                Frame { lines, caller }
            }
            // gdb has unwind tables for a library.
            Err(_) if module.is_some() => return Ok(None),
            // gdb would go on by guesswork, so the stack ends here, with all the Java frames that are left.
            Err(error) => {
                let rest = thread.java.take_rest();
                let mut lines = thread.lines(rest);
                lines.push(remark(&error.to_string()));
                let caller = Caller::new();
                Frame { lines, caller }
            }
        };
        let caller = frame.caller.clone();
        thread.frames.insert((pc.0, sp.0), frame);
        Ok(Some(caller))
    }

    fn read_thread(&self, session: &Session, tid: u32) -> Backtrace {
        let os_tid = session.process().inner_tid(tid);
        let thread = self.thread_on(session, os_tid);
        let known_as = thread.iter().flatten().find_map(Thread::os_tid);
        let os_tid = known_as.unwrap_or(os_tid);
        let mut backtrace = Backtrace {
            os_tid,
            threads: Vec::new(),
            activations: Vec::new(),
            has_slots: false,
            java: JavaFrames::new(os_tid),
            lines: Vec::new(),
            leading: Vec::new(),
            frames: HashMap::new(),
        };
        let read = thread.and_then(|it| it.map_or(Ok(()), |it| backtrace.read(session, &it)));
        if let Err(error) = read {
            backtrace.remark(&format!("Java frames are missing: {error}"));
        }
        backtrace
    }

    fn thread_on(&self, session: &Session, os_tid: u32) -> jweft_model::Result<Option<Thread>> {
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

impl Backtrace {
    fn read(&mut self, session: &Session, thread: &Thread) -> jweft_model::Result<()> {
        self.add(session, thread);
        if let Some(carrier) = thread.carrier() {
            self.remark(&format!(
                "virtual thread {} above, its carrier {} below",
                label(thread.id, &thread.name),
                label(carrier.id, &carrier.name)
            ));
            self.add(session, &session.peer(carrier)?);
        }
        Ok(())
    }

    fn add(&mut self, session: &Session, thread: &Thread) {
        let stacks = session.vm().stacks();
        let walk = session.vm().walk(thread, Detail::Frames);
        self.java.extend(&walk.activations);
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
            let line = Some(stacks.source_line(activation.frame)).filter(|&it| it >= 0);
            let file = method.file.as_deref().map(|file| Safe(file).to_string());
            let number = Some(self.lines.len());
            self.lines
                .push(vec![(Safe(&name).to_string(), file, line, number)]);
        }
        self.threads.push(thread.clone());
        self.activations.extend(walk.activations);
        if let Some(error) = walk.end.error() {
            self.remark(&format!("Java frames are missing: {error}"));
        }
    }

    /// Adds a remark beneath the frames that have been read.
    fn remark(&mut self, text: &str) {
        let last = self.lines.last_mut().unwrap_or(&mut self.leading);
        last.push(remark(text));
    }

    /// The lines of the next frame, in which the Java frames `java` run.
    fn lines(&mut self, java: Range<usize>) -> Vec<Line> {
        let own = self.lines[java].iter_mut().flat_map(std::mem::take);
        self.leading.drain(..).chain(own).collect()
    }
}

/// A line that is no method.
fn remark(text: &str) -> Line {
    (format!("<{}>", Safe(text)), None, None, None)
}

fn label(id: Option<i64>, name: &str) -> String {
    let id = id.map_or("?".to_owned(), |id| id.to_string());
    match name {
        "" => format!("#{id}"),
        name => format!("#{id} \"{name}\""),
    }
}
