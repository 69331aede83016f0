//! The arguments of every command, the same in a shell and in a debugger.

use clap::{Args, Subcommand};

use crate::options::Options;
use crate::{cstack, jobject, nmt, vthreads};

/// A command, parsed.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Command {
    /// List, group, explain and export the virtual threads
    Vthreads(Arguments<vthreads::Args>),
    /// Show one thread's stack
    Cstack(Arguments<cstack::Args>),
    /// Show the memory that each thread's stack reserves, commits and uses
    NmtStacks(Arguments<nmt::Args>),
    /// Show an object's class and fields
    Jobject(Arguments<jobject::Args>),
}

impl Command {
    pub(crate) fn options(&self) -> &Options {
        match self {
            Self::Vthreads(given) => &given.options,
            Self::Cstack(given) => &given.options,
            Self::NmtStacks(given) => &given.options,
            Self::Jobject(given) => &given.options,
        }
    }
}

// The arguments of one command, and the options that all share. A doc comment here would become help text.
#[derive(Args)]
pub struct Arguments<A: Args> {
    #[command(flatten)]
    pub args: A,
    #[command(flatten)]
    pub options: Options,
}

/// The commands as the subcommands of one nameless command, for a debugger's help and completion.
/// `--core` and `--pid` are hidden, since the debugger has the target.
pub fn debugger_grammar() -> clap::Command {
    let root = clap::Command::new("jweft")
        .multicall(true)
        .subcommand_required(true)
        .disable_help_subcommand(true);
    Command::augment_subcommands(root).mut_subcommands(|command| {
        command
            .mut_arg("core", |arg| arg.hide(true))
            .mut_arg("pid", |arg| arg.hide(true))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_options_clash() {
        super::debugger_grammar().debug_assert();
    }
}
