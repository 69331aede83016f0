//! Opens the file that `--dump` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use jweft_formats::{DumpRequest, read_dump};
use jweft_session::Request;
use jweft_snapshot::Snapshot;

use crate::console::Console;
use crate::failure::{Failure, Result};

/// `number` picks one of several dumps in the file. The path `-` is standard input.
pub fn read(
    path: &Path,
    number: Option<usize>,
    request: &Request,
    console: &dyn Console,
) -> Result<Snapshot> {
    let (name, size, bytes): (_, _, Box<dyn Read>) = if path == Path::new("-") {
        ("standard input".into(), 0, Box::new(io::stdin()))
    } else {
        let name = path.to_string_lossy();
        let file = File::open(path)
            .map_err(|error| Failure::NoAnswer(format!("cannot open {name}: {error}")))?;
        (
            name,
            file.metadata().map_or(0, |it| it.len()),
            Box::new(file),
        )
    };
    let request = DumpRequest {
        name: &name,
        size,
        number,
        columns: request.columns,
    };
    Ok(read_dump(bytes, &request, console)?)
}
