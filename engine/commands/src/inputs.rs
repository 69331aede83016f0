//! The files that a command reads, none of which `--output` may name.

use std::collections::BTreeSet;
use std::path::Path;

use jweft_target::Process;

use crate::destination::is_same_file;
use crate::failure::{Failure, Result};

/// Refuses an output that is one of `inputs` under any name.
pub fn protect(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    // A terminal or `/dev/null` may well be both read and written.
    let Some(written) = output.metadata().ok().filter(|it| it.is_file()) else {
        return Ok(());
    };
    let is_output = |input: &Path| {
        let input = if input == Path::new("-") {
            Path::new("/dev/stdin")
        } else {
            input
        };
        input.metadata().is_ok_and(|it| is_same_file(&it, &written))
    };
    match inputs.into_iter().find(|input| is_output(input.as_ref())) {
        Some(input) => Err(Failure::Usage(format!(
            "--output names a file that is being read ({}); give it another",
            input.as_ref().display()
        ))),
        None => Ok(()),
    }
}

/// Refuses an output that the target has mapped, or that is this machine's copy of such a file.
pub fn protect_mapped(output: &Path, process: &Process) -> Result<()> {
    let mapped: BTreeSet<_> = (process.mappings().iter())
        .filter_map(|mapping| mapping.path.as_deref())
        .filter(|path| path.is_absolute())
        .collect();
    let copies = mapped
        .into_iter()
        .flat_map(|path| process.local_paths(path));
    protect(output, copies)
}
