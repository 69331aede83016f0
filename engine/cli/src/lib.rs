//! The `jweft` command: the target commands in a shell, and the commands that set up the debuggers.
//!
//! It also lends the debuggers' module what they share with a shell: the progress line and the guard against panics.

mod debugger;
mod doctor;
mod guard;
mod install;
mod progress;
mod terminal;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::{CommandFactory, Parser, ValueEnum};
use jweft_commands::Status;
use jweft_model::text::Safe;

use debugger::Debugger;
pub use guard::guard;
pub use progress::Progress;

/// See a JVM's virtual threads, stacks and stack memory, in a live process or a core file.
#[derive(Parser)]
#[command(
    name = "jweft",
    bin_name = "jweft",
    version,
    after_help = "\
Examples:
  jweft vthreads --group --pid 4242
  jweft vthreads why --core core.4242
  jweft gdb -p 4242        then: vthreads, jthread, bt, jlocals, jprint

Exit status: 0 complete, 1 no answer, 2 wrong usage, 3 a partial answer, 4 a hang (with --fail-on)."
)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
enum Words {
    #[command(flatten)]
    Target(jweft_commands::Command),
    /// Short for `vthreads why`: give the verdict on a hang
    Why(Passed),
    /// Run gdb with the plugin loaded; JWEFT_GDB names another binary
    Gdb(Passed),
    /// Run lldb with the plugin loaded; JWEFT_LLDB names another binary
    Lldb(Passed),
    /// Make the debuggers load the plugin at every start, through .gdbinit and .lldbinit
    Install(Chosen),
    /// Undo `jweft install`
    Uninstall(Chosen),
    /// Check the debuggers, the right to attach and the core settings
    Doctor,
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct Passed {
    /// The debugger's own arguments
    #[arg(allow_hyphen_values = true, value_hint = clap::ValueHint::AnyPath)]
    arguments: Vec<OsString>,
}

#[derive(clap::Args)]
struct Chosen {
    /// Only this debugger
    debugger: Option<Debugger>,
}

impl Chosen {
    /// Does `step` for each chosen debugger, and prints what it says.
    fn each(&self, step: impl Fn(Debugger) -> Result<String, String>) -> Result<Status, String> {
        for debugger in self
            .debugger
            .as_ref()
            .map_or(&Debugger::ALL[..], std::slice::from_ref)
        {
            print(format!("{}\n", step(*debugger)?).as_bytes())?;
        }
        Ok(Status::Complete)
    }
}

/// Runs the command line, and returns the exit status. `loader` is the script that loads the plugin into a debugger.
pub fn main(arguments: Vec<OsString>, loader: Option<&Path>) -> u8 {
    let words = match parse(&arguments) {
        Ok(words) => words,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let status = guard(|| run(words, loader))
        .and_then(|ran| ran)
        .unwrap_or_else(|message| {
            terminal::complain(Safe(&message));
            Status::NoAnswer
        });
    status as u8
}

/// Everything after a debugger's name is the debugger's, `--` and `--help` included, which clap would take.
fn parse(arguments: &[OsString]) -> Result<Words, clap::Error> {
    let passed = || Passed {
        arguments: arguments[2..].to_vec(),
    };
    match arguments
        .get(1)
        .and_then(|word| Debugger::from_str(word.to_str()?, false).ok())
    {
        Some(Debugger::Gdb) => Ok(Words::Gdb(passed())),
        Some(Debugger::Lldb) => Ok(Words::Lldb(passed())),
        None if arguments.get(1).is_some_and(|word| word == "why") => {
            let (program, rest) = arguments.split_at(1);
            Words::try_parse_from([program, &["vthreads".into()], rest].concat())
        }
        None => Words::try_parse_from(arguments),
    }
}

fn run(words: Words, loader: Option<&Path>) -> Result<Status, String> {
    let loader = loader.ok_or_else(|| {
        "this jweft is the single binary, which has no debugger plugin. Install jweft's wheel with pip".to_owned()
    });
    match words {
        Words::Target(command) => Ok(terminal::run(&command)),
        Words::Why(_) => unreachable!("it is parsed as the long form"),
        Words::Gdb(passed) => Err(Debugger::Gdb.launch(loader?, &passed.arguments)),
        Words::Lldb(passed) => Err(Debugger::Lldb.launch(loader?, &passed.arguments)),
        Words::Install(chosen) => {
            chosen.each(|debugger| install::install(debugger, loader.clone()?))
        }
        Words::Uninstall(chosen) => chosen.each(install::uninstall),
        Words::Doctor => {
            let checks = doctor::checks(loader);
            print(
                checks
                    .iter()
                    .map(|check| format!("{check}\n"))
                    .collect::<String>()
                    .as_bytes(),
            )?;
            Ok(if checks.iter().any(doctor::Check::is_problem) {
                Status::NoAnswer
            } else {
                Status::Complete
            })
        }
        Words::Completions { shell } => {
            // The generator panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Words::command(), "jweft", &mut script);
            print(&script).map(|()| Status::Complete)
        }
    }
}

/// Writes to standard output, whose reader may have seen enough.
fn print(text: &[u8]) -> Result<(), String> {
    match io::stdout().write_all(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the answer: {error}"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Words::command().debug_assert();
    }
}
