//! The words of every command, the same in a shell and in a debugger.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jweft_target::Search;

use crate::{cstack, jobject, nmt, vthreads};

/// A command, parsed.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Command {
    /// List, group, explain and export the virtual threads
    Vthreads(Words<vthreads::Args>),
    /// Show one thread's stack
    Cstack(Words<cstack::Args>),
    /// Show the memory that each thread's stack reserves, commits and uses
    NmtStacks(Words<nmt::Args>),
    /// Show an object's class and fields
    Jobject(Words<jobject::Args>),
}

impl Command {
    pub(crate) fn options(&self) -> &Options {
        match self {
            Self::Vthreads(words) => &words.options,
            Self::Cstack(words) => &words.options,
            Self::NmtStacks(words) => &words.options,
            Self::Jobject(words) => &words.options,
        }
    }
}

#[derive(Args)]
pub struct Words<A: Args> {
    #[command(flatten)]
    pub args: A,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Options {
    /// Print JSON Lines, never cut short
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// Write the answer to a file, whole or not at all
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        help_heading = "Output"
    )]
    pub output: Option<PathBuf>,
    /// Report time, bytes read and cache figures on standard error
    #[arg(long, global = true, help_heading = "Output")]
    pub stats: bool,
    /// Read a core file
    #[arg(long, global = true, value_name = "FILE", help_heading = "Target")]
    pub core: Option<PathBuf>,
    /// Read a live process, which stands still meanwhile
    #[arg(long, global = true, value_parser = clap::value_parser!(u32).range(1..), help_heading = "Target")]
    pub pid: Option<u32>,
    /// A copy of the JDK that the target ran
    #[arg(long, global = true, value_name = "DIR", help_heading = "Target")]
    pub jdk: Option<PathBuf>,
    /// A copy of the target's root folder
    #[arg(long, global = true, value_name = "DIR", help_heading = "Target")]
    pub sysroot: Option<PathBuf>,
}

impl Options {
    pub fn search(&self) -> Search {
        Search {
            jdk: self.jdk.clone(),
            sysroot: self.sysroot.clone(),
        }
    }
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
