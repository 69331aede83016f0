//! The `jweft` command as one binary, which needs no Python and so has no debugger plugin.

use std::process::ExitCode;

fn main() -> ExitCode {
    jweft_cli::main(std::env::args_os().collect(), None).into()
}
