//! The commands `vthreads`, `cstack`, `nmt-stacks` and `jobject`: one grammar for the shell and the debuggers, and
//! their answers as text and as records.
//!
//! A command reads its target once, through `Context`, and then only prints. The crate may depend on all that are
//! beneath it but the two back ends.

mod console;
mod context;
mod crash;
mod cstack;
mod destination;
mod dump_file;
mod failure;
mod filter_args;
mod grammar;
mod hang;
mod inputs;
mod jobject;
mod limit;
mod native;
mod nmt;
mod options;
mod output;
mod palette;
mod records;
mod recursion;
mod resource_names;
mod run;
mod stack_text;
mod stats;
mod tasks;
mod thread_place;
mod values;
mod vthreads;
#[cfg(test)]
mod whole_output;
mod write_behind;

pub use console::{Console, DebuggerFiles};
pub use cstack::thread_record;
pub use failure::{Failure, Status};
pub use grammar::{Command, debugger_grammar};
pub use run::{run_in_debugger, run_in_shell};
