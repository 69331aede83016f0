//! The [`Vm`] for Eclipse OpenJ9 and IBM Semeru. Every layout comes from the VM's DDR blob, and the few facts that
//! the blob lacks are in `linkage`.
//!
//! This crate depends on `jweft-model`, `jweft-classlib` and `jweft-target`, and knows no other JVM.

mod blob;
mod bytecode;
mod class_attributes;
mod classes;
mod compiled_slots;
mod continuations;
mod conventions;
mod crash;
mod debug_info;
mod fields;
mod frame;
mod fullness;
mod hash;
mod heap;
mod identify;
mod image;
mod jit;
mod layout;
mod linkage;
mod locate;
mod mentions;
mod methods;
mod monitors;
mod native;
mod opcode;
mod pins;
mod regions;
mod roots;
mod running;
mod scopes;
mod settings;
mod slots;
mod stack_memory;
mod suspension;
#[cfg(test)]
mod synthetic;
mod threads;
mod vm;
mod vm_threads;
mod walkback;
mod walker;

use std::rc::Rc;

use jweft_model::{LayoutCache, Result, Vm};
use jweft_target::Process;

/// What holds for an OpenJ9 process's whole life: the layouts in its DDR blob.
#[derive(Default)]
pub struct Layouts(LayoutCache<layout::Layout>);

/// Opens the OpenJ9 VM in `process`, or returns `None` if it has none.
pub fn open(process: Rc<Process>, layouts: &Layouts) -> Result<Option<Box<dyn Vm>>> {
    let Some(image) = locate::find(process, layouts)? else {
        return Ok(None);
    };
    Ok(Some(Box::new(vm::OpenJ9::new(image)?)))
}

/// Parses `bytes` as a DDR blob and resolves every layout from it. This is the fuzzer's entry point.
#[doc(hidden)]
pub fn check_blob(bytes: &[u8]) -> Result<()> {
    layout::Layout::resolve(&blob::Blob::parse(bytes)?).map(drop)
}
