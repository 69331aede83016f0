//! Thread dumps in every format, and the analysis of their locks.
#![no_main]

use jweft_formats::{DumpRequest, read_dump};
use jweft_snapshot::Columns;
use jweft_target::Observer;

struct Unwatched;

impl Observer for Unwatched {
    fn cancelled(&self) -> bool {
        false
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let request = DumpRequest {
        name: "it",
        size: 0,
        number: None,
        columns: Columns {
            waits: true,
            containers: true,
            locks: true,
            ..Columns::default()
        },
    };
    if let Some(graph) = read_dump(bytes, &request, &Unwatched)
        .ok()
        .and_then(|it| it.waits)
    {
        jweft_analysis::diagnose(&graph);
    }
});
