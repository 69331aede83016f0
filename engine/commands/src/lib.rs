//! The commands `vthreads`, `cstack`, `nmt-stacks` and `jobject`: one grammar for the shell and the debuggers,
//! answered as text or as JSON.
//!
//! A command asks the `Vm` trait and never which VM it has. Only [`Session::open`] names the back ends.

mod attach;
mod console;
mod context;
mod continuations;
mod crash;
mod crew;
mod cstack;
mod cut_core;
mod destination;
mod dump;
mod export;
mod failure;
mod filter;
mod frames;
mod grammar;
mod groups;
mod hang;
mod inputs;
mod jobject;
mod listing;
mod native;
mod nmt;
mod order;
mod output;
mod records;
mod recursion;
mod rendered;
mod roster;
mod run;
mod selection;
mod session;
mod stats;
mod style;
mod values;
mod vthreads;
mod weave;
mod write_behind;

pub use attach::attach;
pub use console::{Console, DebuggerFiles};
pub use cstack::thread_record;
pub use failure::{Failure, Status};
pub use grammar::{Command, debugger_grammar};
pub use run::{run_in_debugger, run_in_shell};
pub use session::Session;
pub use style::Safe;
