//! The options that every command takes.

use std::path::PathBuf;

use clap::Args;
use jweft_target::Search;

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
