//! The unwinder of one stop, with its caches.

use std::cell::RefCell;
use std::rc::Rc;

use jweft_target::{Address, Module, Process};
use rustc_hash::FxHashMap;

use crate::cfi::{Problem, Rule, Table};
use crate::names::Namer;
use crate::{Found, Frame, Name, Step, Stop, tableless};

type Cache<T> = RefCell<FxHashMap<Address, T>>;

/// Steps over and names native frames. Tables, rules and names are each worked out once.
pub struct Unwinder {
    process: Rc<Process>,
    /// By the module's start.
    tables: Cache<Result<Rc<Table>, Problem>>,
    namers: Cache<Namer>,
    /// By instruction.
    rules: Cache<Rc<Rule>>,
    names: Cache<Rc<[Name]>>,
}

impl Unwinder {
    /// An unwinder that has read nothing yet.
    pub fn new(process: Rc<Process>) -> Self {
        Self {
            process,
            tables: Cache::default(),
            namers: Cache::default(),
            rules: Cache::default(),
            names: Cache::default(),
        }
    }

    /// The innermost frame of a thread.
    pub fn top(&self, tid: u32) -> Result<Frame, Stop> {
        let registers = self.process.registers(tid).ok_or(Stop::NoRegisters)?;
        let frame = Frame::new(registers.clone(), Found::Registers)?;
        // The rest of a sleeping thread's registers cost it its system call, so they are fetched only when needed.
        if registers.fp().is_none()
            && self.needs_more_registers(&frame)
            && let Some(all) = self.process.all_registers(tid)
        {
            return Frame::new(all, Found::Registers);
        }
        Ok(frame)
    }

    /// Whether the native frames from `top` down can't be stepped over with the registers that it has.
    fn needs_more_registers(&self, top: &Frame) -> bool {
        /// By this depth the frames have saved the registers that matter.
        const DEPTH: usize = 256;
        let mut frame = top.clone();
        for _ in 0..DEPTH {
            frame = match self.step(&frame) {
                Ok(Step::Caller(next) | Step::Signal(_, next)) => next,
                Ok(Step::Bottom) | Err(Stop::NoModule(_)) => return false,
                Err(_) => break,
            };
        }
        frame.registers.fp().is_none()
    }

    /// Finds what lies beneath `frame`. [`Stop::NotCode`] means that `frame` itself is not real.
    pub fn step(&self, frame: &Frame) -> Result<Step, Stop> {
        let (arch, memory) = (self.process.arch(), self.process.memory());
        if self.is_signal_frame(frame.pc) {
            return tableless::interrupted(arch, memory, frame.sp);
        }
        let module = self.process.module_at(frame.instruction());
        // gdb's cores give no permissions for the parts of files that they leave out.
        let executable = self
            .process
            .mapping_at(frame.instruction())
            .is_some_and(|it| it.executable);
        let module = match module.filter(|module| executable || module.is_code(frame.instruction()))
        {
            Some(module) => module,
            None if executable => {
                return tableless::thunk_caller(memory, frame)
                    .map(Step::Caller)
                    .ok_or(Stop::NoModule(frame.pc));
            }
            None if frame.interrupted() => {
                return tableless::wild_caller(memory, frame)
                    .map(Step::Caller)
                    .ok_or(Stop::NotCode(frame.pc));
            }
            None => return Err(Stop::NotCode(frame.pc)),
        };
        let explain = |problem: Problem| match problem {
            Problem::Fault(fault) if fault.is_cancelled() => Stop::Fault(fault),
            problem => Stop::Table {
                module: module.name().to_owned(),
                pc: frame.pc,
                reason: problem.to_string(),
            },
        };
        let table = self.table(module).map_err(explain)?;
        let rule = self.rule(&table, frame.instruction()).map_err(explain)?;
        if rule.is_signal_frame {
            return tableless::interrupted(arch, memory, frame.sp);
        }
        let Some(caller) = table
            .apply(&rule, &frame.registers, memory)
            .map_err(explain)?
        else {
            return Ok(Step::Bottom);
        };
        frame
            .checked_caller(Frame::new(caller, Found::Cfi)?)
            .map(Step::Caller)
    }

    /// Whether `pc` is in the code to which signal handlers return.
    pub fn is_signal_frame(&self, pc: Address) -> bool {
        tableless::is_trampoline(self.process.arch(), self.process.memory(), pc)
    }

    /// The functions at an instruction: those inlined there, innermost first, and last the one that holds them.
    /// After [`Name::of_symbol`] for the same module, it reads nothing more from the target.
    pub fn names(&self, instruction: Address) -> Rc<[Name]> {
        let look_up = || match self.process.module_at(instruction) {
            Some(module) => {
                let mut namers = self.namers.borrow_mut();
                let namer = namers
                    .entry(module.range().start)
                    .or_insert_with(|| Namer::new(&self.process, module));
                namer.names(module, instruction).into()
            }
            None => Rc::from([Name::default()]),
        };
        self.names
            .borrow_mut()
            .entry(instruction)
            .or_insert_with(look_up)
            .clone()
    }

    fn table(&self, module: &Module) -> Result<Rc<Table>, Problem> {
        if let Some(table) = self.tables.borrow().get(&module.range().start) {
            return table.clone();
        }
        let table = Table::read(module, self.process.memory(), self.process.arch()).map(Rc::new);
        if !matches!(&table, Err(Problem::Fault(fault)) if fault.is_cancelled()) {
            self.tables
                .borrow_mut()
                .insert(module.range().start, table.clone());
        }
        table
    }

    fn rule(&self, table: &Table, instruction: Address) -> Result<Rc<Rule>, Problem> {
        if let Some(rule) = self.rules.borrow().get(&instruction) {
            return Ok(rule.clone());
        }
        let rule = Rc::new(table.rule(instruction)?);
        self.rules.borrow_mut().insert(instruction, rule.clone());
        Ok(rule)
    }
}
