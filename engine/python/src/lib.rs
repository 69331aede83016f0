//! The extension module `jweft._engine`: the commands and the Python API over a debugger's target or our own.
//!
//! `python/jweft/_engine.pyi` declares what it exports, and `_host.py` what it asks of a debugger.

mod api;
mod backtrace;
mod callback;
mod completion;
mod console;
mod stop;
mod target;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    jweft,
    Error,
    PyException,
    "There is no answer. The message names the cause."
);

/// The exception for one of the engine's errors, whose text may quote the target.
fn error(cause: impl std::fmt::Display) -> PyErr {
    Error::new_err(jweft_model::text::Safe(&cause.to_string()).to_string())
}

/// Runs the `jweft` command, and returns its exit status.
#[pyfunction]
fn main(arguments: Vec<OsString>, loader: PathBuf) -> u8 {
    jweft_cli::main(arguments, Some(&loader))
}

/// Each command's name and help.
#[pyfunction]
fn commands() -> Vec<(String, String)> {
    jweft_commands::debugger_grammar()
        .get_subcommands()
        .map(|command| {
            let help = command.clone().render_help().to_string();
            (command.get_name().to_owned(), help)
        })
        .collect()
}

#[pymodule]
fn _engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<backtrace::Backtraces>()?;
    module.add_class::<stop::Stop>()?;
    api::register(module)?;
    module.add_function(wrap_pyfunction!(backtrace::is_jvm_library, module)?)?;
    module.add_function(wrap_pyfunction!(backtrace::may_run_java, module)?)?;
    module.add_function(wrap_pyfunction!(backtrace::register_names, module)?)?;
    module.add_function(wrap_pyfunction!(commands, module)?)?;
    module.add_function(wrap_pyfunction!(completion::all_flags, module)?)?;
    module.add_function(wrap_pyfunction!(completion::complete, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
