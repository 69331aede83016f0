//! The commands: one grammar for the shell and the debuggers, and their answers as text and as records.
//!
//! A command reads its target once, through `Context`, and then only prints. The crate may depend on all that are
//! beneath it but the two back ends.

mod changes;
mod console;
mod context;
mod crash;
mod cstack;
mod destination;
mod dump_file;
mod failure;
mod filter_args;
mod frame_args;
mod grammar;
mod hang;
mod heap_paths;
mod inputs;
mod jcrash;
mod jheap;
mod jinfo;
mod jlist;
mod jlocals;
mod jni_values;
mod jobject;
mod jprint;
mod jwhatis;
mod limit;
mod native;
mod nmt;
mod objects;
mod options;
mod output;
mod page;
mod palette;
mod records;
mod recursion;
mod resource_names;
mod run;
mod selection;
mod source_files;
mod stack_text;
mod stats;
mod tasks;
mod thread_place;
mod values;
mod vthreads;
#[cfg(test)]
mod whole_output;
mod write_behind;

pub use console::{Chosen, Console, DebuggerFiles, Selection};
pub use failure::{Failure, Status};
pub use grammar::{Command, debugger_grammar};
pub use hang::{Cause, Verdict, read_tasks};
pub use heap_paths::path_text;
pub use jheap::{class_pattern, retainer_name};
pub use jlocals::variable_texts;
pub use jni_values::jni_text;
pub use jprint::complete_expression;
pub use run::{run_in_debugger, run_in_shell};
