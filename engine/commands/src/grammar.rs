//! The arguments of every command, the same in a shell and in a debugger.

use clap::{Args, Subcommand};

use crate::frame_args::FrameArgs;
use crate::options::Options;
use crate::{
    cstack, jcrash, jheap, jinfo, jlist, jobject, jprint, jwhatis, nmt, selection, vthreads,
};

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
    /// Show an object's class and contents
    Jobject(Arguments<jobject::Args>),
    /// Show a Java variable, field, element or map entry
    Jprint(Arguments<jprint::Args>),
    /// Show a Java frame's variables
    Jlocals(Arguments<FrameArgs>),
    /// Show a Java frame's source
    Jlist(Arguments<jlist::Args>),
    /// Say what is at an address: code, a stub, an object, a handle, a stack or a file
    Jwhatis(Arguments<jwhatis::Args>),
    /// Show a crash's cause, registers and innermost frames
    Jcrash(Arguments<jcrash::Args>),
    /// Show what fills the heap, and what keeps it
    Jheap(Arguments<jheap::Args>),
    /// Show how the JVM was started, its properties, and its use of memory
    Jinfo(Arguments<jinfo::Args>),
    /// Select a Java thread, mounted or not
    #[command(hide = true)]
    Jthread(Arguments<selection::ThreadArgs>),
    /// Select a Java frame of the selected thread
    #[command(hide = true)]
    Jframe(Arguments<selection::NumberArgs>),
    /// Select the Java frame's caller
    #[command(hide = true)]
    Jup(Arguments<selection::StepArgs>),
    /// Select the Java frame's callee
    #[command(hide = true)]
    Jdown(Arguments<selection::StepArgs>),
}

impl Command {
    pub(crate) fn options(&self) -> &Options {
        match self {
            Self::Vthreads(given) => &given.options,
            Self::Cstack(given) => &given.options,
            Self::NmtStacks(given) => &given.options,
            Self::Jobject(given) => &given.options,
            Self::Jprint(given) => &given.options,
            Self::Jlocals(given) => &given.options,
            Self::Jlist(given) => &given.options,
            Self::Jwhatis(given) => &given.options,
            Self::Jcrash(given) => &given.options,
            Self::Jheap(given) => &given.options,
            Self::Jinfo(given) => &given.options,
            Self::Jthread(given) => &given.options,
            Self::Jframe(given) => &given.options,
            Self::Jup(given) | Self::Jdown(given) => &given.options,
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
/// `--core` and `--pid` are hidden, since the debugger has the target, and the commands that select are not.
pub fn debugger_grammar() -> clap::Command {
    let root = clap::Command::new("jweft")
        .multicall(true)
        .subcommand_required(true)
        .disable_help_subcommand(true);
    Command::augment_subcommands(root).mut_subcommands(|command| {
        command
            .hide(false)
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
