//! [`Vm`] for HotSpot: layouts from the VM's exported tables, its heap, stack chunks and frames.
//!
//! It may depend on `jweft-classlib`, `jweft-model`, `jweft-unwind` and `jweft-target`.

use std::rc::Rc;

use jweft_model::{Error, LayoutCache, Result, Stacks, Vm};
use jweft_target::{Module, Process};

mod backtrace;
mod breakpoints;
mod class;
mod class_attributes;
mod code;
mod constants;
mod cpu;
mod cursor;
mod frames;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod heap;
mod identify;
mod jni;
mod mentions;
mod method;
mod monitor;
mod nmt;
mod opcode;
mod os_frames;
mod os_stacks;
mod perf_counters;
mod pins;
mod settings;
mod slot_layout;
mod slots;
mod stack;
mod stall;
mod step;
mod stream;
mod tables;
mod threads;
mod vm;

/// What holds for a HotSpot process's whole life: the tables of its libjvm.
#[derive(Default)]
pub struct Layouts(LayoutCache<tables::Tables>);

/// Opens the HotSpot VM in `process`, if it has one. Its stacks are interned in `stacks`.
pub fn open(
    process: Rc<Process>,
    layouts: &Layouts,
    stacks: &Rc<Stacks>,
) -> Result<Option<Box<dyn Vm>>> {
    // Nearly always that library; a VM that is linked into its program exports the tables from there.
    let mut modules = process.module_named("libjvm.so").into_iter().chain(
        process
            .modules()
            .iter()
            .filter(|module| !module.name().contains(".so")),
    );
    let Some(libjvm) = modules.find(|module| module.symbol("gHotSpotVMStructs").is_some()) else {
        let problem = process
            .module_named("libjvm.so")
            .and_then(Module::symbol_problem);
        return problem.map_or(Ok(None), |problem| Err(Error::not_found(problem)));
    };
    let read = || tables::Tables::read(process.memory(), &|name| libjvm.symbol(name));
    let vm = (layouts.0).open(&process, libjvm, read, |tables| {
        vm::Handle::open(process.clone(), tables, stacks.clone())
    })?;
    Ok(Some(Box::new(vm)))
}
