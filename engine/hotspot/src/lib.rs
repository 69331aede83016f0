//! [`Vm`](jweft_model::Vm) for HotSpot: layouts from the VM's exported tables, its heap, stack chunks and frames.
//!
//! It may depend on `jweft-classlib`, `jweft-model` and `jweft-target`.

use std::rc::Rc;

use jweft_model::{Error, Result, Vm};
use jweft_target::Process;

mod class;
mod heap;
mod stream;
mod tables;

/// Opens the HotSpot VM in `process`, if it has one.
pub fn open(process: Rc<Process>) -> Result<Option<Box<dyn Vm>>> {
    let Some(libjvm) = process
        .modules()
        .iter()
        .find(|module| module.symbol("gHotSpotVMStructs").is_some())
    else {
        return Ok(None);
    };
    tables::Tables::read(process.memory(), &|name| libjvm.symbol(name))?;
    Err(Error::unsupported("jweft can't walk HotSpot's threads yet"))
}
